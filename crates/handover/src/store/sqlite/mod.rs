//! Threads in a SQLite file.

mod open;
mod worker;

use std::path::Path;
use std::time::Duration;

use async_trait::async_trait;
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use handover_core::{Error, Name, Status};
use rusqlite::{Connection, OptionalExtension, params};
use serde::Deserialize;
use serde::de::IntoDeserializer;

use self::worker::{Access, Worker};
use super::{Acquired, Backend, Batch, LEASE_TIME, Lease, Signal, Summary, ThreadInfo};
use crate::now;

/// The backend of [`Store::sqlite`](super::Store::sqlite).
pub struct Sqlite {
    worker: Worker,
    lease_time: Duration,
}

impl Sqlite {
    /// Opens a database, or makes one that only its owner can read.
    pub fn open(path: impl AsRef<Path>) -> Result<Self, Error> {
        let path = path.as_ref();
        Ok(Self { worker: Worker::start(open::open(path)?, path)?, lease_time: LEASE_TIME })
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
    fn under<T, F>(&self, lease: &Lease, access: Access, job: F) -> impl Future<Output = Result<T, Error>> + use<T, F>
    where
        T: Send + 'static,
        F: FnMut(&Connection, Row) -> rusqlite::Result<Option<T>> + Send + 'static,
    {
        let (lease, mut job) = (lease.clone(), job);
        let result = self.worker.submit(access, move |db| {
            let is_good =
                |row: &Row| (row.incarnation, row.epoch) == (lease.incarnation, lease.epoch) && row.expires.is_some();
            let done = Row::find(db, &lease.thread)?.filter(is_good).map(|row| job(db, row)).transpose()?;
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
        let mut select =
            db.prepare_cached("SELECT key, incarnation, epoch, len, expires, cancel FROM threads WHERE id = ?")?;
        let row = select.query_row([thread], |row| {
            let (key, incarnation, epoch, len, expires, cancel) = row.try_into()?;
            Ok(Self { key, incarnation, epoch, len, expires, cancel })
        });
        row.optional()
    }

    /// The key of this thread's record at an index.
    fn position(&self, index: i64) -> i64 {
        self.key << 32 | index
    }

    fn signal(&self) -> Signal {
        if self.cancel { Signal::Cancel } else { Signal::Continue }
    }

    fn set_expiry(&self, db: &Connection, expires: Option<i64>) -> rusqlite::Result<usize> {
        db.prepare_cached("UPDATE threads SET expires = ? WHERE key = ?")?.execute(params![expires, self.key])
    }

    fn delete(&self, db: &Connection) -> rusqlite::Result<usize> {
        db.execute(
            "DELETE FROM records WHERE position BETWEEN ? AND ?",
            [self.position(0), self.position(u32::MAX.into())],
        )?;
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
                Some(Row { expires: Some(expires), len, .. }) if expires > clock() => {
                    return Ok(Acquired::Held { expires: expires.cast_unsigned(), len: len as usize });
                }
                Some(row) => {
                    let sql = "UPDATE threads SET epoch = epoch + 1, expires = ?, cancel = 0 WHERE key = ?";
                    db.prepare_cached(sql)?.execute([clock() + lease_millis, row.key])?;
                    (row.incarnation, row.epoch + 1, row.len as usize)
                }
                None => {
                    let incarnation = crate::random().cast_signed();
                    let sql = "INSERT INTO threads (id, incarnation, expires) VALUES (?, ?, ?)";
                    db.prepare_cached(sql)?.execute(params![thread.as_str(), incarnation, clock() + lease_millis])?;
                    (incarnation, 0, 0)
                }
            };
            Ok(Acquired::Granted(Lease { thread: thread.clone(), incarnation, epoch, len }))
        };
        self.worker.submit(Access::Write, job).await
    }

    async fn renew(&self, lease: &Lease) -> Result<Signal, Error> {
        let lease_millis = self.lease_millis();
        let job = move |db: &Connection, row: Row| {
            row.set_expiry(db, Some(clock() + lease_millis)).map(|_| Some(row.signal()))
        };
        self.under(lease, Access::Write, job).await
    }

    async fn append(&self, lease: &Lease, batch: Batch) -> Result<Signal, Error> {
        let (lease_millis, access) = (self.lease_millis(), if batch.sync { Access::Sync } else { Access::Write });
        let job = move |db: &Connection, row: Row| {
            if row.len != batch.at as i64 {
                return Ok(None);
            }
            let mut insert = db.prepare_cached("INSERT INTO records (position, body) VALUES (?, ?)")?;
            for (index, record) in (row.len..).zip(&batch.records) {
                insert.execute(params![row.position(index), record])?;
            }
            let (Summary { status, agent }, now) = (&batch.summary, clock());
            let (len, expires) = (row.len + batch.records.len() as i64, (!batch.release).then_some(now + lease_millis));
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
        let job =
            |db: &Connection, row: Row| if row.len == 0 { row.delete(db) } else { row.set_expiry(db, None) }.map(Some);
        self.under(lease, Access::Write, job).map(drop).boxed()
    }

    async fn read(&self, thread: &str, from: usize) -> Result<Vec<String>, Error> {
        let thread = Name::from(thread);
        let job = move |db: &Connection| {
            let Some(row) = Row::find(db, &thread)?.filter(|row| (from as i64) < row.len) else {
                return Ok(Ok(Vec::new()));
            };
            let mut select =
                db.prepare_cached("SELECT body FROM records WHERE position >= ? AND position < ? ORDER BY position")?;
            let records = select.query_map([row.position(from as i64), row.position(row.len)], |row| row.get(0))?;
            let records: Vec<String> = records.collect::<Result<_, _>>()?;
            let is_whole = (from + records.len()) as i64 == row.len;
            Ok(if is_whole { Ok(records) } else { Err(Error::damaged(format!("records of `{thread}` are missing"))) })
        };
        self.worker.submit(Access::Read, job).await?
    }

    async fn request_cancel(&self, thread: &str) -> Result<(), Error> {
        let thread = Name::from(thread);
        let job = move |db: &Connection| {
            db.execute("UPDATE threads SET cancel = 1 WHERE id = ?", [thread.as_str()]).map(drop)
        };
        self.worker.submit(Access::Write, job).await
    }

    async fn list(&self, status: Option<Status>) -> Result<Vec<ThreadInfo>, Error> {
        let job = move |db: &Connection| {
            let mut select = db.prepare(
                "SELECT id, status, agent, len, updated, coalesce(expires, 0) > ?1 FROM threads
                 WHERE len > 0 AND (?2 IS NULL OR status = ?2) ORDER BY updated DESC, key DESC",
            )?;
            let rows = select.query_map(params![clock(), status.map(|status| status.to_string())], |row| {
                let (id, status, agent, len, updated, held): (String, Option<String>, Option<String>, i64, i64, bool) =
                    row.try_into()?;
                let status = status
                    .map(|it| Status::deserialize(it.into_deserializer()))
                    .and_then(Result::<_, serde::de::value::Error>::ok);
                let summary = Summary { status, agent: agent.map(Name::from) };
                Ok(ThreadInfo { id: id.into(), summary, records: len as usize, updated: updated.cast_unsigned(), held })
            })?;
            rows.collect()
        };
        self.worker.submit(Access::Read, job).await
    }

    async fn delete(&self, lease: &Lease) -> Result<(), Error> {
        self.under(lease, Access::Erase, |db, row| row.delete(db).map(|_| Some(()))).await
    }
}
