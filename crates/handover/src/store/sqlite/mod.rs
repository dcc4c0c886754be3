//! Threads in a SQLite file.

mod open;
mod worker;

use std::path::Path;
use std::time::Duration;

use async_trait::async_trait;
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use handover_core::{Error, Name};
use rusqlite::{Connection, OptionalExtension, params};

use self::worker::{Access, Worker};
use super::{
    Acquired, Backend, Batch, Head, LEASE_TIME, Lease, Listing, Notice, Signal, Summary, ThreadInfo,
};
use crate::plumbing::clock::now;

/// The backend of [`Store::sqlite`](super::Store::sqlite).
pub struct Sqlite {
    worker: Worker,
    lease_time: Duration,
}

impl Sqlite {
    /// Opens a database, or makes one that only its owner can read.
    pub fn open(path: impl AsRef<Path>) -> Result<Self, Error> {
        let path = path.as_ref();
        Ok(Self {
            worker: Worker::start(open::open(path)?, path)?,
            lease_time: LEASE_TIME,
        })
    }

    /// Changes how long a lease lasts without renewal.
    #[must_use]
    pub fn with_lease_time(self, lease_time: Duration) -> Self {
        Self { lease_time, ..self }
    }

    fn lease_millis(&self) -> i64 {
        self.lease_time.as_millis() as i64
    }

    /// Runs a job on the row of a thread whose lease is still good.
    fn under<T, F>(
        &self,
        lease: &Lease,
        access: Access,
        job: F,
    ) -> impl Future<Output = Result<T, Error>> + use<T, F>
    where
        T: Send + 'static,
        F: FnMut(&Connection, Row) -> rusqlite::Result<Option<T>> + Send + 'static,
    {
        let (lease, mut job) = (lease.clone(), job);
        let result = self.worker.submit(access, move |db| {
            let is_good = |row: &Row| {
                (row.incarnation, row.epoch) == (lease.incarnation, lease.epoch)
                    && row.expires.is_some()
            };
            let done = Row::find(db, &lease.thread)?
                .filter(is_good)
                .map(|row| job(db, row))
                .transpose()?;
            Ok(done.flatten().ok_or_else(|| lease.lost()))
        });
        result.map(Result::flatten)
    }
}

struct Row {
    key: i64,
    incarnation: i64,
    epoch: i64,
    len: i64,
    expires: Option<i64>,
    cancel: bool,
}

impl Row {
    fn find(db: &Connection, thread: &str) -> rusqlite::Result<Option<Self>> {
        let mut select = db.prepare_cached(
            "SELECT key, incarnation, epoch, len, expires, cancel FROM threads WHERE id = ?",
        )?;
        let row = select.query_row([thread], |row| {
            let (key, incarnation, epoch, len, expires, cancel) = row.try_into()?;
            Ok(Self {
                key,
                incarnation,
                epoch,
                len,
                expires,
                cancel,
            })
        });
        row.optional()
    }

    /// The key of this thread's record at an index.
    fn position(&self, index: i64) -> i64 {
        self.key << 32 | index
    }

    fn signal(&self) -> Signal {
        if self.cancel {
            Signal::Cancel
        } else {
            Signal::Continue
        }
    }

    fn set_expiry(&self, db: &Connection, expires: Option<i64>) -> rusqlite::Result<usize> {
        db.prepare_cached("UPDATE threads SET expires = ? WHERE key = ?")?
            .execute(params![expires, self.key])
    }

    fn delete(&self, db: &Connection) -> rusqlite::Result<usize> {
        db.execute(
            "DELETE FROM records WHERE position BETWEEN ? AND ?",
            [self.position(0), self.position(u32::MAX.into())],
        )?;
        db.execute("DELETE FROM notices WHERE thread = ?", [self.key])?;
        db.execute("DELETE FROM threads WHERE key = ?", [self.key])
    }
}

fn clock() -> i64 {
    now().cast_signed()
}

#[async_trait]
impl Backend for Sqlite {
    fn lease_time(&self) -> Duration {
        self.lease_time
    }

    async fn acquire(&self, thread: &str) -> Result<Acquired, Error> {
        let (thread, lease_millis) = (Name::from(thread), self.lease_millis());
        let job = move |db: &Connection| {
            let (incarnation, epoch, len) = match Row::find(db, &thread)? {
                Some(Row {
                    expires: Some(expires),
                    len,
                    ..
                }) if expires > clock() => {
                    return Ok(Acquired::Held {
                        expires: expires.cast_unsigned(),
                        len: len as usize,
                    });
                }
                Some(row) => {
                    let sql = "UPDATE threads SET epoch = epoch + 1, expires = ?, cancel = 0 WHERE key = ?";
                    db.prepare_cached(sql)?
                        .execute([clock() + lease_millis, row.key])?;
                    (row.incarnation, row.epoch + 1, row.len as usize)
                }
                None => {
                    let incarnation = crate::plumbing::id::random().cast_signed();
                    let sql = "INSERT INTO threads (id, incarnation, expires) VALUES (?, ?, ?)";
                    db.prepare_cached(sql)?.execute(params![
                        thread.as_str(),
                        incarnation,
                        clock() + lease_millis
                    ])?;
                    (incarnation, 0, 0)
                }
            };
            Ok(Acquired::Granted(Lease {
                thread: thread.clone(),
                incarnation,
                epoch,
                len,
            }))
        };
        self.worker.submit(Access::Write, job).await
    }

    async fn renew(&self, lease: &Lease) -> Result<Signal, Error> {
        let lease_millis = self.lease_millis();
        let job = move |db: &Connection, row: Row| {
            row.set_expiry(db, Some(clock() + lease_millis))
                .map(|_| Some(row.signal()))
        };
        self.under(lease, Access::Write, job).await
    }

    async fn append(&self, lease: &Lease, batch: Batch) -> Result<Signal, Error> {
        let (lease_millis, access) = (
            self.lease_millis(),
            if batch.sync {
                Access::Sync
            } else {
                Access::Write
            },
        );
        let job = move |db: &Connection, row: Row| {
            if row.len != batch.at as i64 {
                return Ok(None);
            }
            let mut insert =
                db.prepare_cached("INSERT INTO records (position, body) VALUES (?, ?)")?;
            for (index, record) in (row.len..).zip(&batch.records) {
                insert.execute(params![row.position(index), record])?;
            }
            let (Summary { status, agent }, now) = (&batch.summary, clock());
            if let Some(body) = &batch.notice {
                db.execute(
                    "INSERT INTO notices (thread, body, due) VALUES (?, ?, ?)",
                    params![row.key, body, now],
                )?;
            }
            let (len, expires) = (
                row.len + batch.records.len() as i64,
                (!batch.release).then_some(now + lease_millis),
            );
            let sql = "UPDATE threads SET len = ?, status = ?, agent = ?, updated = ?, expires = ? WHERE key = ?";
            db.prepare_cached(sql)?.execute(params![
                len,
                status.map(|it| it.to_string()),
                agent.as_deref(),
                now,
                expires,
                row.key
            ])?;
            Ok(Some(row.signal()))
        };
        self.under(lease, access, job).await
    }

    fn release(&self, lease: &Lease) -> BoxFuture<'static, ()> {
        let job = |db: &Connection, row: Row| {
            if row.len == 0 {
                row.delete(db)
            } else {
                row.set_expiry(db, None)
            }
            .map(Some)
        };
        self.under(lease, Access::Write, job).map(drop).boxed()
    }

    async fn read(&self, thread: &str, from: usize) -> Result<Vec<String>, Error> {
        let thread = Name::from(thread);
        let job = move |db: &Connection| {
            let Some(row) = Row::find(db, &thread)?.filter(|row| (from as i64) < row.len) else {
                return Ok(Ok(Vec::new()));
            };
            let mut select = db.prepare_cached(
                "SELECT body FROM records WHERE position >= ? AND position < ? ORDER BY position",
            )?;
            let records = select
                .query_map([row.position(from as i64), row.position(row.len)], |row| {
                    row.get(0)
                })?;
            let records: Vec<String> = records.collect::<Result<_, _>>()?;
            let is_whole = (from + records.len()) as i64 == row.len;
            Ok(if is_whole {
                Ok(records)
            } else {
                Err(Error::damaged(format!("records of `{thread}` are missing")))
            })
        };
        self.worker.submit(Access::Read, job).await?
    }

    async fn request_cancel(&self, thread: &str) -> Result<(), Error> {
        let thread = Name::from(thread);
        let job = move |db: &Connection| {
            db.execute(
                "UPDATE threads SET cancel = 1 WHERE id = ?",
                [thread.as_str()],
            )
            .map(drop)
        };
        self.worker.submit(Access::Write, job).await
    }

    async fn list(&self, listing: &Listing) -> Result<Vec<ThreadInfo>, Error> {
        let Listing {
            status,
            unheld,
            prefix,
            after,
            limit,
        } = listing.clone();
        // A condition that is there only when it is meant lets the planner use its index.
        let sql =
            format!(
            "SELECT id, status, agent, len, updated, coalesce(expires, 0) > ?1 AS held FROM threads
             WHERE len > 0 AND NOT (?2 AND held) {} {} {} ORDER BY updated DESC, id DESC LIMIT ?7",
            if status.is_some() { "AND status = ?3" } else { "" },
            if prefix.is_empty() { "" } else { "AND id >= ?4 AND id < ?4 || x'ff'" },
            if after.is_some() { "AND updated <= ?5 AND (updated, id) < (?5, ?6)" } else { "" },
        );
        let (status, (updated, id)) = (status.map(|it| it.to_string()), after.unwrap_or_default());
        let job = move |db: &Connection| {
            let limit = limit.map_or(-1, |limit| limit as i64);
            let values = params![
                clock(),
                unheld,
                status,
                prefix,
                updated.cast_signed(),
                id.as_str(),
                limit
            ];
            let mut select = db.prepare_cached(&sql)?;
            let rows = select.query_map(values, |row| {
                let (id, status, agent, len, updated, held): (
                    String,
                    Option<String>,
                    Option<String>,
                    i64,
                    i64,
                    bool,
                ) = row.try_into()?;
                let summary = Summary::from_columns(status.as_deref(), agent.as_deref());
                Ok(ThreadInfo {
                    id: id.into(),
                    summary,
                    records: len as usize,
                    updated: updated.cast_unsigned(),
                    held,
                })
            })?;
            rows.collect()
        };
        self.worker.submit(Access::Read, job).await
    }

    async fn heads(&self, threads: &[Name]) -> Result<Vec<Option<Head>>, Error> {
        let threads = threads.to_vec();
        let head = |row: Row| {
            (row.len > 0).then_some(Head {
                incarnation: row.incarnation,
                len: row.len as usize,
            })
        };
        let job = move |db: &Connection| {
            threads
                .iter()
                .map(|id| Ok(Row::find(db, id)?.and_then(head)))
                .collect()
        };
        self.worker.submit(Access::Read, job).await
    }

    async fn delete(&self, lease: &Lease) -> Result<(), Error> {
        self.under(lease, Access::Erase, |db, row| {
            row.delete(db).map(|_| Some(()))
        })
        .await
    }

    async fn queue(&self, thread: &str, ticket: i64, is_urgent: bool) -> Result<usize, Error> {
        let (thread, lease_millis) = (Name::from(thread), self.lease_millis());
        let job = move |db: &Connection| {
            let join = "INSERT INTO queue (ticket, thread, expires, urgent) VALUES (?1, ?2, ?3, ?4)
                        ON CONFLICT (ticket) DO UPDATE SET expires = ?3 RETURNING place";
            let (thread, now) = (thread.as_str(), clock());
            let place: i64 = db.prepare_cached(join)?.query_row(
                params![ticket, thread, now + lease_millis, is_urgent],
                |it| it.get(0),
            )?;
            db.prepare_cached("DELETE FROM queue WHERE thread = ? AND expires <= ?")?
                .execute(params![thread, now])?;
            let mut count = db.prepare_cached(
                "SELECT count(*) FROM queue WHERE thread = ? AND (NOT urgent, place) < (?, ?)",
            )?;
            count.query_row(params![thread, !is_urgent, place], |row| {
                row.get(0).map(|ahead: i64| ahead as usize)
            })
        };
        self.worker.submit(Access::Write, job).await
    }

    fn leave_queue(&self, ticket: i64) -> BoxFuture<'static, ()> {
        let job = move |db: &Connection| {
            db.prepare_cached("DELETE FROM queue WHERE ticket = ?")?
                .execute([ticket])
        };
        self.worker.submit(Access::Write, job).map(drop).boxed()
    }

    async fn claim_notices(&self, limit: usize, claim: Duration) -> Result<Vec<Notice>, Error> {
        let job = move |db: &Connection| {
            let mut update = db.prepare_cached(
                "UPDATE notices SET due = ?1 + ?2, tries = tries + 1
                 WHERE id IN (SELECT id FROM notices WHERE due <= ?1 ORDER BY due LIMIT ?3) RETURNING id, body, tries",
            )?;
            let claimed =
                update.query_map([clock(), claim.as_millis() as i64, limit as i64], |row| {
                    row.try_into()
                        .map(|(id, body, tries)| Notice { id, body, tries })
                })?;
            claimed.collect()
        };
        self.worker.submit(Access::Write, job).await
    }

    async fn settle_notice(&self, id: i64, retry_in: Option<Duration>) -> Result<(), Error> {
        let job = move |db: &Connection| match retry_in {
            Some(wait) => db.execute(
                "UPDATE notices SET due = ? WHERE id = ?",
                [clock() + wait.as_millis() as i64, id],
            ),
            None => db.execute("DELETE FROM notices WHERE id = ?", [id]),
        };
        self.worker.submit(Access::Write, job).await.map(drop)
    }
}
