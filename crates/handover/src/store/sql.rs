//! What the SQLite and Postgres backends have in common.

use std::fmt::Display;
use std::time::Duration;

use handover_core::{Code, Error, Name, Status};

use super::listing::Summary;

const UPGRADE_HINT: &str = "upgrade handover; nothing was changed";

/// Returns a duration as the databases store it.
pub(super) fn millis(duration: Duration) -> i64 {
    duration.as_millis() as i64
}

/// Reads a thread's summary from its columns `status` and `agent`.
pub(super) fn parse_summary(
    thread: &str,
    status: Option<&str>,
    agent: Option<&str>,
) -> Result<Summary, Error> {
    let status = match status {
        Some(status) => Some(parse_status(thread, status)?),
        None => None,
    };
    let agent = agent.map(Name::from);
    Ok(Summary { status, agent })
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
