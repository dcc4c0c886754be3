//! Tells which errors from Postgres are transient, and describes each for the user.

use std::error::Error as _;
use std::io;
use std::time::Duration;

use deadpool_postgres::PoolError;
use handover_core::{Code, Error};
use tokio_postgres::error::{DbError, SqlState};

const CONNECTION_HINT: &str =
    "check that Postgres is running, and the URL's user, password, database and `sslmode`";
const SCHEMA_HINT: &str =
    "make the schema with `CREATE SCHEMA`, and `GRANT` the user `USAGE` and `CREATE` on it";

/// The server's errors that a later try may not meet.
const TRANSIENT_STATES: [SqlState; 7] = [
    SqlState::ADMIN_SHUTDOWN,
    SqlState::CRASH_SHUTDOWN,
    SqlState::CANNOT_CONNECT_NOW,
    SqlState::IDLE_SESSION_TIMEOUT,
    SqlState::TOO_MANY_CONNECTIONS,
    SqlState::T_R_DEADLOCK_DETECTED,
    SqlState::T_R_SERIALIZATION_FAILURE,
];

/// Returns whether the same statement may succeed if it is tried again.
pub(super) fn is_transient(error: &PoolError) -> bool {
    let PoolError::Backend(error) = error else {
        return false;
    };
    match error.code() {
        Some(state) => TRANSIENT_STATES.contains(state),
        None => error.is_closed() || io_error_kind(error).is_some(),
    }
}

/// Returns whether the TLS handshake refused the server, as it does for an untrusted certificate.
fn is_tls_refusal(error: &PoolError) -> bool {
    let PoolError::Backend(error) = error else {
        return false;
    };
    io_error_kind(error) == Some(io::ErrorKind::InvalidData)
}

fn io_error_kind(error: &tokio_postgres::Error) -> Option<io::ErrorKind> {
    let io_error = error.source()?.downcast_ref::<io::Error>()?;
    Some(io_error.kind())
}

/// Turns an error from the pool or the driver into one that names the database and the remedy.
///
/// Those errors never hold the URL or its password, so they are safe to keep as the source.
pub(super) fn describe(error: PoolError, location: &str) -> Error {
    let is_retryable = is_transient(&error) && !is_tls_refusal(&error);
    let described = match error {
        PoolError::Backend(error) => describe_driver_error(error, location),
        other => failure(location, &other.to_string(), CONNECTION_HINT).with_source(other),
    };
    described.with_retryable(is_retryable)
}

/// Creates the error for a database that did not answer in time.
pub(super) fn timed_out(timeout: Duration, location: &str) -> Error {
    let why = format!("it did not answer in {timeout:?}");
    failure(location, &why, CONNECTION_HINT).with_retryable(true)
}

fn describe_driver_error(error: tokio_postgres::Error, location: &str) -> Error {
    let Some(refusal) = error.as_db_error() else {
        let why = match error.source() {
            Some(source) => format!("{error}: {source}"),
            None => error.to_string(),
        };
        return failure(location, &why, CONNECTION_HINT).with_source(error);
    };

    let described = failure(location, refusal.message(), hint_for(refusal));
    // The detail may quote a row, and what customers wrote must stay out of logs.
    if refusal.detail().is_some() {
        return described;
    }
    described.with_source(error)
}

fn hint_for(refusal: &DbError) -> &'static str {
    let state = refusal.code();
    if *state == SqlState::INVALID_SCHEMA_NAME || *state == SqlState::INSUFFICIENT_PRIVILEGE {
        SCHEMA_HINT
    } else {
        CONNECTION_HINT
    }
}

fn failure(location: &str, why: &str, hint: &str) -> Error {
    let message = format!("the store {location} failed: {why}");
    Error::new(Code::Store, message, hint)
}
