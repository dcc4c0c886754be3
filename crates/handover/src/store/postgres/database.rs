//! A pool of connections that rides out a short outage.
//!
//! Behind a pooler in transaction mode, each statement may run in another session. So there no
//! statement is prepared, and nowhere does one depend on the session's search path.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use deadpool_postgres::{Manager, Object, Pool, PoolError};
use handover_core::{Code, Error};
use tokio::time::{Instant, sleep, timeout};
use tokio_postgres::Row;

use super::error::{
    describe, is_from_shared_session, is_read_only, is_transient, no_schema, timed_out,
    wrong_encoding,
};
use super::param::Params;
use super::session::Session;
use super::target::Target;
use crate::plumbing::backoff::Backoff;

const MAX_CONNECTIONS: usize = 16;
/// How long a statement is tried again while the database cannot be reached.
const RETRY_TIME: Duration = Duration::from_secs(20);
/// The pauses between those tries.
const RETRY_BACKOFF: Backoff = Backoff::new(Duration::from_millis(5), Duration::from_millis(500));
/// How long one try may take, the wait for a connection included.
const TRY_TIMEOUT: Duration = Duration::from_secs(60);

/// How the name of each table begins. Nothing else in a statement has this text.
const TABLE_PREFIX: &str = "handover_";

/// What a statement is for, which decides how it is sent.
#[derive(Clone, Copy, PartialEq)]
enum Kind {
    /// Its text comes again and again, so it is worth preparing.
    Routine,
    /// Its text holds the terms of one search.
    Search,
}

/// A handle to the pool, which is cheap to clone.
#[derive(Clone)]
pub(super) struct Database {
    pool: Pool,
    /// Where the database is, for error messages.
    location: Arc<str>,
    /// The schema that holds the tables, as SQL writes its name.
    schema: Arc<str>,
    /// Whether each connection keeps its session, and with it the statements that it has prepared.
    is_direct: Arc<AtomicBool>,
}

impl Database {
    /// Connects, with no second try if the database cannot be reached.
    pub(super) async fn connect(target: Target) -> Result<Self, Error> {
        let location = target.location;
        let manager = Manager::new(target.config.clone(), target.tls);
        let builder = Pool::builder(manager).max_size(MAX_CONNECTIONS);
        let pool = builder.build().map_err(|error| {
            Error::new(Code::Store, error.to_string(), "report this as a bug").with_source(error)
        })?;

        let search_path = target.search_path.as_deref();
        let application_name = target.config.get_application_name();
        let describing = async {
            let connection = pool.get().await?;
            Ok(Session::describe(&connection, search_path, application_name).await?)
        };
        let session = with_timeout(describing, &location).await?;
        let session = session.map_err(|error| describe(error, &location))?;

        if session.encoding != "UTF8" {
            return Err(wrong_encoding(&session.encoding));
        }
        let Some(schema) = session.schema else {
            return Err(no_schema(&location));
        };
        Ok(Self {
            pool,
            location: location.into(),
            schema: schema.into(),
            is_direct: Arc::new(AtomicBool::new(session.is_direct)),
        })
    }

    pub(super) fn schema(&self) -> &str {
        &self.schema
    }

    /// Runs a statement, and repeats it while the database is down. It must be safe to repeat.
    pub(super) async fn query(&self, sql: &str, params: Params<'_>) -> Result<Vec<Row>, Error> {
        self.query_patiently(sql, params, Kind::Routine).await
    }

    /// Does what [`query`](Self::query) does, for a search by words.
    pub(super) async fn query_search(
        &self,
        sql: &str,
        params: Params<'_>,
    ) -> Result<Vec<Row>, Error> {
        self.query_patiently(sql, params, Kind::Search).await
    }

    async fn query_patiently(
        &self,
        sql: &str,
        params: Params<'_>,
        kind: Kind,
    ) -> Result<Vec<Row>, Error> {
        let sql = sql.replace(TABLE_PREFIX, &format!("{}.{TABLE_PREFIX}", self.schema));
        let deadline = Instant::now() + RETRY_TIME;
        let mut failures = 0;
        loop {
            let trying = self.try_query(&sql, params, kind);
            let error = match with_timeout(trying, &self.location).await? {
                Ok(rows) => return Ok(rows),
                Err(error) => error,
            };
            if !is_transient(&error) || Instant::now() >= deadline {
                return Err(describe(error, &self.location));
            }

            failures += 1;
            sleep(RETRY_BACKOFF.pause_after(failures)).await;
        }
    }

    /// Runs several statements as one transaction, once and for as long as they take.
    pub(super) async fn run_script(&self, script: &str) -> Result<(), Error> {
        let connection = with_timeout(self.pool.get(), &self.location).await?;
        let connection = connection.map_err(|error| describe(error, &self.location))?;
        let result = connection.batch_execute(script).await;
        result.map_err(|error| describe(error.into(), &self.location))
    }

    async fn try_query(
        &self,
        sql: &str,
        params: Params<'_>,
        kind: Kind,
    ) -> Result<Vec<Row>, PoolError> {
        let mut connection = self.pool.get().await?;
        let error = match self.send(&mut connection, sql, params, kind).await {
            Ok(rows) => return Ok(rows),
            Err(error) => error,
        };

        if is_read_only(&error) {
            // After a failover, only new connections reach the server that takes writes.
            drop(Object::take(connection));
            self.pool.retain(|_, _| false);
        } else if is_from_shared_session(&error) {
            self.is_direct.store(false, Ordering::Relaxed);
        }
        Err(error.into())
    }

    async fn send(
        &self,
        connection: &mut Object,
        sql: &str,
        params: Params<'_>,
        kind: Kind,
    ) -> Result<Vec<Row>, tokio_postgres::Error> {
        let typed_values: Vec<_> = params.iter().map(|param| param.with_type()).collect();
        if kind == Kind::Search {
            // The planner overrates a search, and would spend far longer compiling than running it.
            let transaction = connection.transaction().await?;
            transaction.batch_execute("SET LOCAL jit = off").await?;
            let rows = transaction.query_typed(sql, &typed_values).await?;
            transaction.commit().await?;
            return Ok(rows);
        }
        if !self.is_direct.load(Ordering::Relaxed) {
            return connection.query_typed(sql, &typed_values).await;
        }

        let (values, types): (Vec<_>, Vec<_>) = typed_values.into_iter().unzip();
        let statement = connection.prepare_typed_cached(sql, &types).await?;
        connection.query(&statement, &values).await
    }
}

async fn with_timeout<T>(work: impl Future<Output = T>, location: &str) -> Result<T, Error> {
    let result = timeout(TRY_TIMEOUT, work).await;
    result.map_err(|_| timed_out(TRY_TIMEOUT, location))
}
