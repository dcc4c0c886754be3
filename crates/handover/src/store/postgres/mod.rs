//! Threads in Postgres.
//!
//! Every operation is one statement, so a process that freezes holds no lock. Each is also safe to repeat, so one whose
//! connection broke is simply tried again, and a run outlives a restart of the database.

mod connect;
mod database;
mod migrate;

use std::time::Duration;

use async_trait::async_trait;
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use handover_core::{Error, Name};
use tokio_postgres::Row;

use self::database::Database;
use super::{
    Acquired, Backend, Batch, Head, LEASE_TIME, Lease, Listing, Notice, Signal, Summary, ThreadInfo,
};

/// The database's clock, in milliseconds.
macro_rules! now {
    () => {
        "(extract(epoch FROM clock_timestamp()) * 1000)::bigint"
    };
}

/// The condition that the lease in the first three parameters is still good.
macro_rules! leased {
    () => {
        "id = $1 AND incarnation = $2 AND epoch = $3 AND expires IS NOT NULL"
    };
}

/// The backend of [`Store::postgres`](super::Store::postgres). It waits for every commit to reach the disk.
pub struct Postgres {
    db: Database,
    lease_time: Duration,
}

impl Postgres {
    /// Connects to `postgres://user:password@host:port/database`, and makes or migrates the tables `handover_*`.
    ///
    /// `sslmode`, `sslrootcert` and the variables `PGSSLMODE`, `PGSSLROOTCERT` and `PGPASSWORD` mean what they do to
    /// `psql`: only `sslmode=verify-full` checks who is at the other end.
    pub async fn connect(url: &str) -> Result<Self, Error> {
        let db = Database::new(connect::Target::parse(url)?)?;
        migrate::run(&db).await?;
        Ok(Self {
            db,
            lease_time: LEASE_TIME,
        })
    }

    /// Changes how long a lease lasts without renewal.
    #[must_use]
    pub fn with_lease_time(self, lease_time: Duration) -> Self {
        Self { lease_time, ..self }
    }

    /// Runs it even if no one waits for it.
    fn detach(&self, work: impl Future<Output = ()> + Send + 'static) -> BoxFuture<'static, ()> {
        self.db.runtime.spawn(work).map(drop).boxed()
    }
}

fn millis(time: Duration) -> i64 {
    time.as_millis() as i64
}

fn count(row: &Row, column: usize) -> usize {
    row.get::<_, i64>(column) as usize
}

fn signal(rows: &[Row], lease: &Lease) -> Result<Signal, Error> {
    rows.first()
        .map(|row| {
            if row.get(0) {
                Signal::Cancel
            } else {
                Signal::Continue
            }
        })
        .ok_or_else(|| lease.lost())
}

const ACQUIRE: &str = concat!(
    "INSERT INTO handover_threads AS it (id, incarnation, epoch, expires) VALUES ($1, $2, $2, ",
    now!(),
    " + $3)
     ON CONFLICT (id) DO UPDATE SET epoch = $2, expires = excluded.expires, cancel = false
     WHERE it.expires IS NULL OR it.expires <= ",
    now!(),
    " OR it.epoch = $2 RETURNING incarnation, len"
);

const APPEND: &str = concat!(
    "WITH thread AS (
         UPDATE handover_threads SET len = len + cardinality($5::text[]), status = $6, agent = $7,
             updated = ",
    now!(),
    ", expires = ",
    now!(),
    " + $8
         WHERE ",
    leased!(),
    " AND len = $4 RETURNING key, cancel, updated
     ), records AS (
         INSERT INTO handover_records SELECT key, $4 + number - 1, body
         FROM thread, unnest($5::text[]) WITH ORDINALITY AS new (body, number)
     ), notice AS (
         INSERT INTO handover_notices (thread, body, due) SELECT key, $9, updated FROM thread WHERE $9::text IS NOT NULL
     )
     SELECT cancel FROM thread"
);

/// Whether these very records are where an append was to put them.
const WAS_APPENDED: &str = "SELECT cancel FROM handover_threads WHERE id = $1 AND incarnation = $2 AND epoch = $3
     AND $5::text[] = array(SELECT body FROM handover_records WHERE thread = key AND position >= $4 ORDER BY position)";

const RELEASE: &str = concat!(
    "WITH unused AS (DELETE FROM handover_threads WHERE ",
    leased!(),
    " AND len = 0)
     UPDATE handover_threads SET expires = NULL WHERE ",
    leased!(),
    " AND len > 0"
);

const QUEUE: &str = concat!(
    "WITH expired AS (
         DELETE FROM handover_queue WHERE ticket IN (
             SELECT ticket FROM handover_queue WHERE thread = $1 AND ticket <> $2 AND expires <= ",
    now!(),
    "
             FOR UPDATE SKIP LOCKED)
     ), own AS (
         INSERT INTO handover_queue (ticket, thread, urgent, expires) VALUES ($2, $1, $4, ",
    now!(),
    " + $3)
         ON CONFLICT (ticket) DO UPDATE SET expires = excluded.expires RETURNING place
     )
     SELECT count(*) FROM handover_queue AS it, own
     WHERE thread = $1 AND (NOT urgent, it.place) < (NOT $4, own.place) AND expires > ",
    now!()
);

const CLAIM_NOTICES: &str = concat!(
    "WITH claimed AS MATERIALIZED (
         SELECT id FROM handover_notices WHERE due <= (SELECT ",
    now!(),
    ") ORDER BY due LIMIT $1 FOR UPDATE SKIP LOCKED
     )
     UPDATE handover_notices AS it SET due = ",
    now!(),
    " + $2, tries = tries + 1 FROM claimed WHERE it.id = claimed.id
     RETURNING it.id, body, tries"
);

#[async_trait]
impl Backend for Postgres {
    fn lease_time(&self) -> Duration {
        self.lease_time
    }

    async fn acquire(&self, thread: &str) -> Result<Acquired, Error> {
        // The epoch is chosen here, so that a second try knows the lease that the first was granted.
        let epoch = crate::plumbing::id::random().cast_signed();
        loop {
            if let [row] = &self
                .db
                .query(ACQUIRE, &[&thread, &epoch, &millis(self.lease_time)])
                .await?[..]
            {
                let lease = Lease {
                    thread: thread.into(),
                    incarnation: row.get(0),
                    epoch,
                    len: count(row, 1),
                };
                return Ok(Acquired::Granted(lease));
            }
            let holder =
                "SELECT expires, len FROM handover_threads WHERE id = $1 AND expires IS NOT NULL";
            if let [row] = &self.db.query(holder, &[&thread]).await?[..] {
                return Ok(Acquired::Held {
                    expires: row.get::<_, i64>(0).cast_unsigned(),
                    len: count(row, 1),
                });
            }
        }
    }

    async fn renew(
        &self,
        lease @ Lease {
            thread,
            incarnation,
            epoch,
            ..
        }: &Lease,
    ) -> Result<Signal, Error> {
        let sql = concat!(
            "UPDATE handover_threads SET expires = ",
            now!(),
            " + $4 WHERE ",
            leased!(),
            " RETURNING cancel"
        );
        signal(
            &self
                .db
                .query(
                    sql,
                    &[
                        &thread.as_str(),
                        incarnation,
                        epoch,
                        &millis(self.lease_time),
                    ],
                )
                .await?,
            lease,
        )
    }

    async fn append(&self, lease: &Lease, batch: Batch) -> Result<Signal, Error> {
        let Batch {
            at,
            records,
            summary: Summary { status, agent },
            notice,
            release,
            ..
        } = batch;
        let (id, at, status) = (
            lease.thread.as_str(),
            at as i64,
            status.map(|it| it.to_string()),
        );
        let (agent, extension) = (
            agent.as_deref(),
            (!release).then(|| millis(self.lease_time)),
        );
        let values: database::Values<'_> = &[
            &id,
            &lease.incarnation,
            &lease.epoch,
            &at,
            &records,
            &status,
            &agent,
            &extension,
            &notice,
        ];
        let mut rows = self.db.query(APPEND, values).await?;
        if rows.is_empty() {
            // A try whose answer was lost may have done it.
            rows = self.db.query(WAS_APPENDED, &values[..5]).await?;
        }
        signal(&rows, lease)
    }

    fn release(&self, lease: &Lease) -> BoxFuture<'static, ()> {
        let (
            db,
            Lease {
                thread,
                incarnation,
                epoch,
                ..
            },
        ) = (self.db.clone(), lease.clone());
        self.detach(async move {
            drop(
                db.query(RELEASE, &[&thread.as_str(), &incarnation, &epoch])
                    .await,
            )
        })
    }

    async fn read(&self, thread: &str, from: usize) -> Result<Vec<String>, Error> {
        let sql = "SELECT body, len FROM handover_threads JOIN handover_records ON thread = key
                   WHERE id = $1 AND position >= $2 ORDER BY position";
        let rows = self.db.query(sql, &[&thread, &(from as i64)]).await?;
        if rows
            .first()
            .is_some_and(|row| count(row, 1) != from + rows.len())
        {
            return Err(Error::damaged(format!("records of `{thread}` are missing")));
        }
        Ok(rows.into_iter().map(|row| row.get(0)).collect())
    }

    async fn request_cancel(&self, thread: &str) -> Result<(), Error> {
        self.db
            .query(
                "UPDATE handover_threads SET cancel = true WHERE id = $1",
                &[&thread],
            )
            .await
            .map(drop)
    }

    async fn list(
        &self,
        Listing {
            status,
            unheld,
            prefix,
            after,
            limit,
        }: &Listing,
    ) -> Result<Vec<ThreadInfo>, Error> {
        // A condition that is there only when it is meant lets the planner use its index.
        let sql = format!(
            "SELECT id, status, agent, len, updated, coalesce(expires, 0) > {now} FROM handover_threads
             WHERE len > 0 AND NOT ($1 AND coalesce(expires, 0) > {now}) AND {} AND {} AND (updated, id) < ($4, $5)
             ORDER BY updated DESC, id DESC LIMIT $6",
            if status.is_some() { "status = $2" } else { "$2::text IS NULL" },
            if prefix.is_empty() { "$3 = ''" } else { "id >= $3 AND id < $3 || chr(1114111)" },
            now = now!(),
        );
        let (updated, id) = after
            .as_ref()
            .map_or((i64::MAX, ""), |(updated, id)| (updated.cast_signed(), id));
        let (status, limit) = (
            status.map(|it| it.to_string()),
            limit.map(|limit| limit as i64),
        );
        let rows = self
            .db
            .query(&sql, &[unheld, &status, prefix, &updated, &id, &limit])
            .await?;
        let info = |row: &Row| ThreadInfo {
            id: row.get::<_, &str>(0).into(),
            summary: Summary::from_columns(row.get(1), row.get(2)),
            records: count(row, 3),
            updated: row.get::<_, i64>(4).cast_unsigned(),
            held: row.get(5),
        };
        Ok(rows.iter().map(info).collect())
    }

    async fn heads(&self, threads: &[Name]) -> Result<Vec<Option<Head>>, Error> {
        let sql = "SELECT incarnation, len FROM unnest($1::text[]) WITH ORDINALITY AS asked (name, number)
                   LEFT JOIN handover_threads ON id = name AND len > 0 ORDER BY number";
        let rows = self
            .db
            .query(sql, &[&Vec::from_iter(threads.iter().map(Name::as_str))])
            .await?;
        let head = |row: &Row| {
            Some(Head {
                incarnation: row.get::<_, Option<_>>(0)?,
                len: count(row, 1),
            })
        };
        Ok(rows.iter().map(head).collect())
    }

    async fn delete(
        &self,
        lease @ Lease {
            thread,
            incarnation,
            epoch,
            ..
        }: &Lease,
    ) -> Result<(), Error> {
        let sql = concat!(
            "DELETE FROM handover_threads WHERE ",
            leased!(),
            " RETURNING cancel"
        );
        signal(
            &self
                .db
                .query(sql, &[&thread.as_str(), incarnation, epoch])
                .await?,
            lease,
        )
        .map(drop)
    }

    async fn queue(&self, thread: &str, ticket: i64, is_urgent: bool) -> Result<usize, Error> {
        let rows = self
            .db
            .query(
                QUEUE,
                &[&thread, &ticket, &millis(self.lease_time), &is_urgent],
            )
            .await?;
        Ok(rows.first().map_or(0, |row| count(row, 0)))
    }

    fn leave_queue(&self, ticket: i64) -> BoxFuture<'static, ()> {
        let db = self.db.clone();
        self.detach(async move {
            drop(
                db.query("DELETE FROM handover_queue WHERE ticket = $1", &[&ticket])
                    .await,
            )
        })
    }

    async fn claim_notices(&self, limit: usize, claim: Duration) -> Result<Vec<Notice>, Error> {
        let rows = self
            .db
            .query(CLAIM_NOTICES, &[&(limit as i64), &millis(claim)])
            .await?;
        Ok(rows
            .iter()
            .map(|row| Notice {
                id: row.get(0),
                body: row.get(1),
                tries: count(row, 2) as u32,
            })
            .collect())
    }

    async fn settle_notice(&self, id: i64, retry_in: Option<Duration>) -> Result<(), Error> {
        let postpone = concat!(
            "UPDATE handover_notices SET due = ",
            now!(),
            " + $2 WHERE id = $1"
        );
        match retry_in {
            Some(wait) => self
                .db
                .query(postpone, &[&id, &millis(wait)])
                .await
                .map(drop),
            None => self
                .db
                .query("DELETE FROM handover_notices WHERE id = $1", &[&id])
                .await
                .map(drop),
        }
    }
}
