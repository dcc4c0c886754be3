//! Tells which errors from Postgres are transient, and describes each for the user.

use std::error::Error as _;
use std::io;
use std::time::Duration;

use deadpool_postgres::PoolError;
use handover_core::{Code, Error};
use tokio_postgres::error::{DbError, SqlState};

const CONNECTION_HINT: &str =
    "check that Postgres is running, and the URL's host, port and `sslmode`";
const LOGIN_HINT: &str = "check the URL's user, password, database and `sslmode`";
const SCHEMA_HINT: &str =
    "make the schema with `CREATE SCHEMA`, and `GRANT` the user `USAGE` and `CREATE` on it";
const PRIVILEGE_HINT: &str = "`GRANT` the user `USAGE` and `CREATE` on the schema, and all rights to \
    the tables `handover_*`; the first start after an upgrade must be as their owner";
const READ_ONLY_HINT: &str =
    "wait for the failover to end, or point the URL at the server that takes writes";
const OPTIONS_HINT: &str =
    "the pooler takes no such option: remove it from the URL, and set it with `ALTER ROLE`";
const OUTAGE_HINT: &str = "try again; if it lasts, see the log of Postgres and of any pooler";
const LOG_HINT: &str = "see the log of Postgres";

/// The server's errors that a later try may not meet, besides those in [`TRANSIENT_CLASSES`].
const TRANSIENT_STATES: [SqlState; 9] = [
    SqlState::ADMIN_SHUTDOWN,
    SqlState::CRASH_SHUTDOWN,
    SqlState::CANNOT_CONNECT_NOW,
    SqlState::IDLE_SESSION_TIMEOUT,
    SqlState::QUERY_CANCELED,
    SqlState::LOCK_NOT_AVAILABLE,
    SqlState::READ_ONLY_SQL_TRANSACTION,
    SqlState::T_R_DEADLOCK_DETECTED,
    SqlState::T_R_SERIALIZATION_FAILURE,
];

/// The classes of errors about the connection, and about a lack of disk, memory or connections.
const TRANSIENT_CLASSES: [&str; 2] = ["08", "53"];

/// The errors of a prepared statement that another session has, or that this one lacks.
const SHARED_SESSION_STATES: [SqlState; 2] = [
    SqlState::DUPLICATE_PSTATEMENT,
    SqlState::INVALID_SQL_STATEMENT_NAME,
];

/// What PgBouncer says when no later try will help, each with its hint.
///
/// It gives every error the same code, so only the words tell these from an outage.
const POOLER_REFUSALS: [(&str, &str); 7] = [
    ("unsupported startup parameter", OPTIONS_HINT),
    ("authentication failed", LOGIN_HINT),
    ("no such user", LOGIN_HINT),
    ("no such database", LOGIN_HINT),
    ("login rejected", LOGIN_HINT),
    ("SSL required", LOGIN_HINT),
    ("wrong password type", LOGIN_HINT),
];

/// Returns whether the same statement may succeed if it is tried again.
pub(super) fn is_transient(error: &PoolError) -> bool {
    let PoolError::Backend(error) = error else {
        return false;
    };
    match error.as_db_error() {
        Some(refusal) => is_transient_refusal(refusal),
        None => error.is_closed() || io_error_kind(error).is_some(),
    }
}

fn is_transient_refusal(refusal: &DbError) -> bool {
    if hint_for_pooler_refusal(refusal).is_some() {
        return false;
    }
    let state = refusal.code();
    let mut classes = TRANSIENT_CLASSES.into_iter();
    TRANSIENT_STATES.contains(state)
        || SHARED_SESSION_STATES.contains(state)
        || classes.any(|class| state.code().starts_with(class))
}

/// Returns whether the session refuses to write, as that of a standby does.
pub(super) fn is_read_only(error: &tokio_postgres::Error) -> bool {
    error.code() == Some(&SqlState::READ_ONLY_SQL_TRANSACTION)
}

/// Returns whether the error shows that a pooler passes the session from client to client.
pub(super) fn is_from_shared_session(error: &tokio_postgres::Error) -> bool {
    error
        .code()
        .is_some_and(|state| SHARED_SESSION_STATES.contains(state))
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

/// Creates the error for a search path on which the user can use no schema.
pub(super) fn no_schema(location: &str) -> Error {
    failure(location, "no schema on the search path exists", SCHEMA_HINT)
}

/// Creates the error for a database whose encoding is not UTF-8.
pub(super) fn wrong_encoding(encoding: &str) -> Error {
    Error::new(
        Code::Store,
        format!("the database's encoding is {encoding}, which cannot be trusted with every text"),
        "use one made with `createdb --encoding UTF8 --template template0`",
    )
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
    if let Some(hint) = hint_for_pooler_refusal(refusal) {
        return hint;
    }
    match *refusal.code() {
        SqlState::INVALID_PASSWORD
        | SqlState::INVALID_AUTHORIZATION_SPECIFICATION
        | SqlState::INVALID_CATALOG_NAME => LOGIN_HINT,
        SqlState::INVALID_SCHEMA_NAME => SCHEMA_HINT,
        SqlState::INSUFFICIENT_PRIVILEGE => PRIVILEGE_HINT,
        SqlState::READ_ONLY_SQL_TRANSACTION => READ_ONLY_HINT,
        _ if is_transient_refusal(refusal) => OUTAGE_HINT,
        _ => LOG_HINT,
    }
}

fn hint_for_pooler_refusal(refusal: &DbError) -> Option<&'static str> {
    if *refusal.code() != SqlState::PROTOCOL_VIOLATION {
        return None;
    }
    let mut known = POOLER_REFUSALS.into_iter();
    let (_, hint) = known.find(|(words, _)| refusal.message().contains(words))?;
    Some(hint)
}

fn failure(location: &str, why: &str, hint: &str) -> Error {
    let message = format!("the store {location} failed: {why}");
    Error::new(Code::Store, message, hint)
}
