//! The thread that owns the connection. Jobs that arrive together share one transaction, and so one sync.

use std::path::{Path, PathBuf};
use std::sync::mpsc;
use std::thread::JoinHandle;

use futures_util::FutureExt;
use handover_core::{Code, Error};
use rusqlite::Connection;
use tokio::sync::oneshot;

use super::open::describe;

/// Keeps one transaction from locking other processes out for long.
const MAX_JOBS: usize = 256;

/// What a job needs of its transaction, from least to most.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Access {
    Read,
    /// Its writes survive the process.
    Write,
    /// They survive a power cut too.
    Sync,
    /// And what they delete leaves the journal as well.
    Erase,
}

trait Job: Send {
    fn access(&self) -> Access;

    fn run(&mut self, db: &Connection) -> rusqlite::Result<()>;

    /// Answers once the transaction has ended.
    fn settle(self: Box<Self>, committed: Result<(), Error>);
}

struct Task<T, F> {
    access: Access,
    work: F,
    value: Option<T>,
    reply: oneshot::Sender<Result<T, Error>>,
}

impl<T: Send, F: FnMut(&Connection) -> rusqlite::Result<T> + Send> Job for Task<T, F> {
    fn access(&self) -> Access {
        self.access
    }

    fn run(&mut self, db: &Connection) -> rusqlite::Result<()> {
        (self.work)(db).map(|value| self.value = Some(value))
    }

    fn settle(self: Box<Self>, committed: Result<(), Error>) {
        let Self { reply, value, .. } = *self;
        let _ = reply.send(committed.and_then(|()| value.ok_or_else(stopped)));
    }
}

type Jobs = mpsc::Sender<Box<dyn Job>>;

pub(super) struct Worker(Option<(Jobs, JoinHandle<()>)>);

impl Worker {
    pub fn start(db: Connection, path: &Path) -> Result<Self, Error> {
        let (jobs, queue) = mpsc::channel::<Box<dyn Job>>();
        let mut database = Database {
            db,
            path: path.into(),
            syncs: None,
        };
        let serve = move || {
            while let Ok(first) = queue.recv() {
                database.serve(
                    std::iter::once(first)
                        .chain(queue.try_iter().take(MAX_JOBS))
                        .collect(),
                );
            }
        };
        let thread = std::thread::Builder::new()
            .name("handover-sqlite".into())
            .spawn(serve)
            .map_err(|_| stopped())?;
        Ok(Self(Some((jobs, thread))))
    }

    /// Queues the job at once; the future only waits for its result.
    pub fn submit<T, F>(
        &self,
        access: Access,
        work: F,
    ) -> impl Future<Output = Result<T, Error>> + use<T, F>
    where
        T: Send + 'static,
        F: FnMut(&Connection) -> rusqlite::Result<T> + Send + 'static,
    {
        let (reply, result) = oneshot::channel();
        if let Some((jobs, _)) = &self.0 {
            let _ = jobs.send(Box::new(Task {
                access,
                work,
                value: None,
                reply,
            }));
        }
        result.map(|result| result.unwrap_or_else(|_| Err(stopped())))
    }
}

impl Drop for Worker {
    /// Lets queued releases finish, and closes the database properly.
    fn drop(&mut self) {
        if let Some((jobs, thread)) = self.0.take() {
            drop(jobs);
            let _ = thread.join();
        }
    }
}

struct Database {
    db: Connection,
    path: PathBuf,
    /// Whether commits are synced at present.
    syncs: Option<bool>,
}

impl Database {
    fn serve(&mut self, mut jobs: Vec<Box<dyn Job>>) {
        match self.transact(&mut jobs) {
            // One thread's damaged page must not fail the others.
            Err(error)
                if jobs.len() > 1
                    && error.sqlite_error_code() != Some(rusqlite::ErrorCode::DatabaseBusy) =>
            {
                jobs.into_iter().for_each(|job| self.serve(vec![job]));
            }
            result => {
                let result = result.map_err(|error| describe(&error, &self.path));
                jobs.into_iter().for_each(|job| job.settle(result.clone()));
            }
        }
    }

    fn transact(&mut self, jobs: &mut [Box<dyn Job>]) -> rusqlite::Result<()> {
        let (db, access) = (
            &self.db,
            jobs.iter()
                .map(|job| job.access())
                .max()
                .unwrap_or(Access::Read),
        );
        let syncs = access >= Access::Sync;
        if self.syncs != Some(syncs) {
            // A synced commit takes all earlier ones in the journal to disk with it.
            db.execute_batch(if syncs {
                "PRAGMA synchronous = FULL"
            } else {
                "PRAGMA synchronous = NORMAL"
            })?;
            self.syncs = Some(syncs);
        }
        let execute = |sql| db.prepare_cached(sql)?.execute([]).map(drop);
        execute(if access == Access::Read {
            "BEGIN"
        } else {
            "BEGIN IMMEDIATE"
        })?;
        let result = jobs
            .iter_mut()
            .try_for_each(|job| job.run(db))
            .and_then(|()| execute("COMMIT"));
        if !db.is_autocommit() {
            let _ = execute("ROLLBACK");
        }
        if access == Access::Erase {
            let _ = db.execute_batch("PRAGMA wal_checkpoint(TRUNCATE)");
        }
        result
    }
}

fn stopped() -> Error {
    Error::new(
        Code::Store,
        "the store's worker thread is not running",
        "open the store again",
    )
}
