//! A pool of connections that rides out a short outage.

use std::sync::Arc;
use std::time::Duration;

use deadpool_postgres::{Manager, Object, Pool, PoolError};
use handover_core::{Code, Error};
use tokio::time::{Instant, sleep, timeout};
use tokio_postgres::Row;
use tokio_postgres::types::ToSql;

use super::error::{describe, is_transient, timed_out};
use super::target::Target;
use crate::plumbing::backoff::Backoff;

const MAX_CONNECTIONS: usize = 16;
/// How long a statement is tried again while the database cannot be reached.
const RETRY_TIME: Duration = Duration::from_secs(20);
/// The pauses between those tries.
const RETRY_BACKOFF: Backoff = Backoff::new(Duration::from_millis(5), Duration::from_millis(500));
/// How long one try may take, the wait for a connection included.
const TRY_TIMEOUT: Duration = Duration::from_secs(60);

/// The values of a statement's parameters.
pub(super) type Params<'a> = &'a [&'a (dyn ToSql + Sync)];

/// A handle to the pool, which is cheap to clone.
#[derive(Clone)]
pub(super) struct Database {
    pool: Pool,
    /// Where the database is, for error messages.
    location: Arc<str>,
}

impl Database {
    /// Creates the pool. It connects when it is first used.
    pub(super) fn new(target: Target) -> Result<Self, Error> {
        let manager = Manager::new(target.config, target.tls);
        let builder = Pool::builder(manager).max_size(MAX_CONNECTIONS);
        let pool = builder.build().map_err(|error| {
            Error::new(Code::Store, error.to_string(), "report this as a bug").with_source(error)
        })?;

        Ok(Self {
            pool,
            location: target.location.into(),
        })
    }

    /// Returns a connection, with no second try if the database cannot be reached.
    pub(super) async fn connection(&self) -> Result<Object, Error> {
        let connection = self.with_timeout(self.pool.get()).await?;
        connection.map_err(|error| self.describe(error))
    }

    /// Runs a statement, and repeats it while the database is down. It must be safe to repeat.
    pub(super) async fn query(&self, sql: &str, params: Params<'_>) -> Result<Vec<Row>, Error> {
        let deadline = Instant::now() + RETRY_TIME;
        let mut failures = 0;
        loop {
            let error = match self.with_timeout(self.try_query(sql, params)).await? {
                Ok(rows) => return Ok(rows),
                Err(error) => error,
            };
            if !is_transient(&error) || Instant::now() >= deadline {
                return Err(self.describe(error));
            }

            failures += 1;
            sleep(RETRY_BACKOFF.pause_after(failures)).await;
        }
    }

    /// Turns an error from the pool or the driver into one that names this database.
    pub(super) fn describe(&self, error: impl Into<PoolError>) -> Error {
        describe(error.into(), &self.location)
    }

    async fn try_query(&self, sql: &str, params: Params<'_>) -> Result<Vec<Row>, PoolError> {
        let connection = self.pool.get().await?;
        let statement = connection.prepare_cached(sql).await?;
        Ok(connection.query(&statement, params).await?)
    }

    async fn with_timeout<T>(&self, work: impl Future<Output = T>) -> Result<T, Error> {
        let result = timeout(TRY_TIMEOUT, work).await;
        result.map_err(|_| timed_out(TRY_TIMEOUT, &self.location))
    }
}
