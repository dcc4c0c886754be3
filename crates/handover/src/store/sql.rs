//! What the SQLite and Postgres backends have in common.

use std::fmt::Display;
use std::time::Duration;

use handover_core::{Code, Error, Name};
use serde::de::DeserializeOwned;

use super::summary::Summary;

const UPGRADE_HINT: &str = "upgrade handover; nothing was changed";

/// The longest duration that is stored. It is centuries, and leaves room to add the time of day.
const MAX_MILLIS: u128 = 1 << 44;

/// How many tallies a report reads at once. Runs get their turn between two pages.
pub(super) const TALLIES_PER_PAGE: usize = 5000;

/// Returns a duration as the databases store it.
pub(super) fn millis(duration: Duration) -> i64 {
    duration.as_millis().min(MAX_MILLIS) as i64
}

/// Returns a number of rows as `LIMIT` takes it.
pub(super) fn row_limit(limit: usize) -> i64 {
    i64::try_from(limit).unwrap_or(i64::MAX)
}

/// The names of the [`SummaryColumns`], in their order.
pub(super) const SUMMARY_COLUMNS: &str =
    "status, agent, team, incidents, owner, waits_for, waiting_since, holder, preview";

/// The columns of a thread's row that hold its summary.
pub(super) struct SummaryColumns {
    pub status: Option<String>,
    pub agent: Option<String>,
    pub team: Option<String>,
    pub incidents: i64,
    /// The user, which is a reserved word in Postgres.
    pub owner: Option<String>,
    pub waits_for: Option<String>,
    pub waiting_since: Option<i64>,
    pub holder: Option<String>,
    /// The preview as JSON.
    pub preview: Option<String>,
}

impl SummaryColumns {
    pub(super) fn of(summary: &Summary) -> Self {
        Self {
            status: summary.status.map(|status| status.to_string()),
            agent: summary.agent.as_deref().map(String::from),
            team: summary.team.as_deref().map(String::from),
            incidents: summary.incidents as i64,
            owner: summary.user.as_deref().map(String::from),
            waits_for: summary.waits_for.map(|decider| decider.to_string()),
            waiting_since: summary.waiting_since.map(u64::cast_signed),
            holder: summary.holder.as_deref().map(String::from),
            preview: serde_json::to_string(&summary.preview).ok(),
        }
    }

    pub(super) fn parse(self, thread: &str) -> Result<Summary, Error> {
        // A thread of 0.1.0 has no preview until it is indexed.
        let preview = self.preview.unwrap_or_default();
        Ok(Summary {
            status: parse_state(thread, self.status)?,
            agent: self.agent.map(Name::from),
            team: self.team.map(Name::from),
            incidents: self.incidents as usize,
            user: self.owner.map(Name::from),
            waits_for: parse_state(thread, self.waits_for)?,
            waiting_since: self.waiting_since.map(i64::cast_unsigned),
            holder: self.holder.map(Name::from),
            preview: serde_json::from_str(&preview).unwrap_or_default(),
        })
    }
}

/// Reads a status or a decider. One that this version does not know was written by a later version.
fn parse_state<T: DeserializeOwned>(
    thread: &str,
    name: Option<String>,
) -> Result<Option<T>, Error> {
    let Some(name) = name else {
        return Ok(None);
    };
    serde_json::from_value(name.as_str().into()).map_err(|error| {
        let message = format!("the thread `{thread}` has the status {name:?} of a later version");
        Error::new(Code::NewerFormat, message, UPGRADE_HINT).with_source(error)
    })
}

/// Creates the error for a log that has fewer records than its thread's row says.
pub(super) fn missing_records(thread: &str) -> Error {
    Error::damaged(format!("records of `{thread}` are missing"))
}

/// Creates the error for a database that a later version has migrated.
pub(super) fn newer_schema(store: impl Display, version: i64, known: usize) -> Error {
    let message =
        format!("{store} has schema version {version}, and this version reads up to {known}");
    Error::new(Code::NewerFormat, message, UPGRADE_HINT)
}
