//! A pool of connections that rides out a short outage.

use std::error::Error as _;
use std::time::Duration;

use deadpool_postgres::{Manager, Object, Pool, PoolError};
use handover_core::{Code, Error};
use tokio::runtime::Handle;
use tokio::time::{Instant, sleep, timeout};
use tokio_postgres::Row;
use tokio_postgres::error::SqlState;
use tokio_postgres::types::ToSql;

use super::connect::Target;

const CONNECTIONS: usize = 16;
/// How long a statement is tried again while the database cannot be reached.
const PATIENCE: Duration = Duration::from_secs(20);
/// How long one try may take, the wait for a connection included.
const TIMEOUT: Duration = Duration::from_secs(60);

pub(super) type Values<'a> = &'a [&'a (dyn ToSql + Sync)];

#[derive(Clone)]
pub(super) struct Database {
    pool: Pool,
    /// Its host and name, for errors.
    name: std::sync::Arc<str>,
    pub runtime: Handle,
}

impl Database {
    pub fn new(Target { config, tls, name }: Target) -> Result<Self, Error> {
        let pool = Pool::builder(Manager::new(config, tls))
            .max_size(CONNECTIONS)
            .build();
        let pool = pool
            .map_err(|error| Error::new(Code::Store, error.to_string(), "report this as a bug"))?;
        Ok(Self {
            pool,
            name: name.into(),
            runtime: Handle::current(),
        })
    }

    /// A connection, at the first try.
    pub async fn connection(&self) -> Result<Object, Error> {
        self.in_time(self.pool.get())
            .await?
            .map_err(|error| self.describe(&error))
    }

    /// Runs a statement that is safe to repeat.
    pub async fn query(&self, sql: &str, values: Values<'_>) -> Result<Vec<Row>, Error> {
        let (start, mut pause) = (Instant::now(), Duration::from_millis(5));
        loop {
            let attempt = async {
                let connection = self.pool.get().await?;
                Ok(connection
                    .query(&connection.prepare_cached(sql).await?, values)
                    .await?)
            };
            match self.in_time(attempt).await? {
                Err(error) if may_pass(&error) && start.elapsed() < PATIENCE => sleep(pause).await,
                result => return result.map_err(|error| self.describe(&error)),
            }
            pause = (pause * 2).min(Duration::from_millis(500));
        }
    }

    async fn in_time<T>(&self, work: impl Future<Output = T>) -> Result<T, Error> {
        timeout(TIMEOUT, work)
            .await
            .map_err(|_| self.failure(&format!("it did not answer in {TIMEOUT:?}")))
    }

    pub fn describe(&self, error: &PoolError) -> Error {
        match error {
            PoolError::Backend(error) => match error.as_db_error() {
                Some(refusal)
                    if [
                        SqlState::INVALID_SCHEMA_NAME,
                        SqlState::INSUFFICIENT_PRIVILEGE,
                    ]
                    .contains(refusal.code()) =>
                {
                    let hint = "make the schema with `CREATE SCHEMA`, and `GRANT` the user `USAGE` and `CREATE` on it";
                    Error::new(Code::Store, self.failure(refusal.message()).message(), hint)
                }
                // The detail may quote a row.
                Some(refusal) => self.failure(refusal.message()),
                None => self.failure(
                    &error
                        .source()
                        .map_or(error.to_string(), |cause| format!("{error}: {cause}")),
                ),
            },
            other => self.failure(&other.to_string()),
        }
    }

    fn failure(&self, why: &str) -> Error {
        let hint =
            "check that Postgres is running, and the URL's user, password, database and `sslmode`";
        Error::new(
            Code::Store,
            format!("the store {} failed: {why}", self.name),
            hint,
        )
    }
}

fn may_pass(error: &PoolError) -> bool {
    const PASSING: [SqlState; 7] = [
        SqlState::ADMIN_SHUTDOWN,
        SqlState::CRASH_SHUTDOWN,
        SqlState::CANNOT_CONNECT_NOW,
        SqlState::IDLE_SESSION_TIMEOUT,
        SqlState::TOO_MANY_CONNECTIONS,
        SqlState::T_R_DEADLOCK_DETECTED,
        SqlState::T_R_SERIALIZATION_FAILURE,
    ];
    let PoolError::Backend(error) = error else {
        return false;
    };
    error.is_closed()
        || error.code().is_some_and(|code| PASSING.contains(code))
        || error
            .source()
            .is_some_and(|cause| cause.is::<std::io::Error>())
}
