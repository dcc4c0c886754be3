//! What can go wrong in the database, and how that is described for the user.

use std::path::Path;

use handover_core::{Code, Error};
use rusqlite::ErrorCode;

/// Why some work on the database has no result.
pub(super) enum Failure {
    /// SQLite failed, so the transaction cannot go on.
    Sqlite(rusqlite::Error),
    /// The work was refused before it changed anything, so the transaction can go on.
    Refused(Error),
}

impl From<rusqlite::Error> for Failure {
    fn from(error: rusqlite::Error) -> Self {
        Self::Sqlite(error)
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Refused(error)
    }
}

/// Returns whether SQLite failed because another connection holds the lock.
pub(super) fn is_busy(error: &rusqlite::Error) -> bool {
    error.sqlite_error_code() == Some(ErrorCode::DatabaseBusy)
}

/// Returns whether the same work may succeed once a lock is released or room is made.
fn is_transient(error: &rusqlite::Error) -> bool {
    matches!(
        error.sqlite_error_code(),
        Some(
            ErrorCode::DatabaseBusy
                | ErrorCode::DiskFull
                | ErrorCode::SystemIoFailure
                | ErrorCode::OutOfMemory
        )
    )
}

/// Turns an error from SQLite into one that names the file and the remedy.
pub(super) fn describe(error: rusqlite::Error, path: &Path) -> Error {
    let (code, hint) = match error.sqlite_error_code() {
        // An error with no code is about a value that has the wrong type.
        Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase) | None => (
            Code::Damaged,
            "it is damaged or no store: restore it from a backup, or choose another path",
        ),
        Some(ErrorCode::DiskFull | ErrorCode::SystemIoFailure) => (
            Code::Store,
            "the disk may be full: make room, then resume; what was acknowledged is still there",
        ),
        Some(ErrorCode::DatabaseBusy) => (
            Code::Store,
            "another program keeps it locked: close that, and try again",
        ),
        Some(_) => (
            Code::Store,
            "check that it is a file that you may read and write",
        ),
    };

    let message = format!("the store {} failed: {error}", path.display());
    Error::new(code, message, hint)
        .with_retryable(is_transient(&error))
        .with_source(error)
}

/// Creates the error for a journal that still holds what has been deleted.
pub(super) fn journal_in_use(path: &Path) -> Error {
    let path = path.display();
    let message = format!("the threads are deleted, but the journal of {path} still has copies");
    let hint = "another program is reading the store: let it finish, and do this again";
    Error::new(Code::Store, message, hint).with_retryable(true)
}
