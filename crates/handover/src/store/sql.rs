//! What the SQLite and Postgres backends have in common.

use std::fmt::Display;
use std::time::Duration;

use handover_core::{Code, Error, Name, Status};

use super::listing::Summary;

const UPGRADE_HINT: &str = "upgrade handover; nothing was changed";

/// The longest duration that is stored. It is centuries, and leaves room to add the time of day.
const MAX_MILLIS: u128 = 1 << 44;

/// Returns a duration as the databases store it.
pub(super) fn millis(duration: Duration) -> i64 {
    duration.as_millis().min(MAX_MILLIS) as i64
}

/// Returns a number of rows as `LIMIT` takes it.
pub(super) fn row_limit(limit: usize) -> i64 {
    i64::try_from(limit).unwrap_or(i64::MAX)
}

/// The columns of a thread's row that hold its summary.
pub(super) struct SummaryColumns {
    pub status: Option<String>,
    pub agent: Option<String>,
    pub team: Option<String>,
    pub incidents: i64,
}

impl SummaryColumns {
    pub(super) fn parse(self, thread: &str) -> Result<Summary, Error> {
        let status = match &self.status {
            Some(status) => Some(parse_status(thread, status)?),
            None => None,
        };
        Ok(Summary {
            status,
            agent: self.agent.map(Name::from),
            team: self.team.map(Name::from),
            incidents: self.incidents as usize,
        })
    }
}

/// Reads a status. One that this version does not know was written by a later version.
fn parse_status(thread: &str, status: &str) -> Result<Status, Error> {
    serde_json::from_value(status.into()).map_err(|error| {
        let message = format!("the thread `{thread}` has the status {status:?} of a later version");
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
