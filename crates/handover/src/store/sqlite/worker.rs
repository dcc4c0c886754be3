//! The operating-system thread that owns the connection.
//!
//! Jobs that arrive together share one transaction, and so one sync of the disk.

use std::path::{Path, PathBuf};
use std::sync::mpsc;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use futures_util::future::BoxFuture;
use handover_core::{Code, Error};
use rusqlite::Connection;
use tokio::sync::oneshot;

use super::error::{Failure, describe, is_busy, journal_in_use};

/// The most jobs that join the first one in a transaction. This keeps a transaction from locking
/// other processes out for long.
const MAX_EXTRA_JOBS: usize = 256;

/// How long emptying the journal is tried again, while another process is at it too.
const CHECKPOINT_TIME: Duration = Duration::from_secs(2);
const CHECKPOINT_PAUSE: Duration = Duration::from_millis(10);

/// What a job needs of its transaction, from least to most.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Access {
    /// The job only reads.
    Read,
    /// The job's writes must survive the death of the process.
    Write,
    /// The job's writes must survive a power cut too.
    SyncedWrite,
    /// The job's writes must be synced, and what they delete should leave the journal as well.
    Erase,
    /// As `Erase`, and the job fails if another program keeps the journal from being emptied.
    EraseOrFail,
}

/// A handle that sends jobs to the worker thread.
pub(super) struct Worker {
    // Fields are dropped in order. Closing the channel is what lets the thread end.
    jobs: mpsc::Sender<Box<dyn Job>>,
    _thread: JoinOnDrop,
}

impl Worker {
    pub(super) fn start(db: Connection, path: &Path) -> Result<Self, Error> {
        let database = Database {
            db,
            path: path.into(),
            is_syncing: None,
        };
        let (jobs, queue) = mpsc::channel();
        let thread = thread::Builder::new()
            .name("handover-sqlite".into())
            .spawn(move || database.serve(&queue))
            .map_err(|error| not_running().with_source(error))?;

        Ok(Self {
            jobs,
            _thread: JoinOnDrop(Some(thread)),
        })
    }

    /// Queues a job at once. The returned future only waits for the result.
    ///
    /// The job runs a second time if another job made their shared transaction fail.
    pub(super) fn submit<T, F>(
        &self,
        access: Access,
        work: F,
    ) -> impl Future<Output = Result<T, Error>> + use<T, F>
    where
        T: Send + 'static,
        F: Fn(&Connection) -> Result<T, Failure> + Send + 'static,
    {
        let (reply, receiver) = oneshot::channel();
        let job = TypedJob {
            access,
            work,
            result: None,
            reply,
        };
        // If the thread is gone, the job is dropped, and the receiver learns of that.
        let _ = self.jobs.send(Box::new(job));

        async move { receiver.await.map_err(|_| not_running())? }
    }

    /// Queues a job whose failure does not matter. It runs even if the future is dropped.
    pub(super) fn submit_detached<F>(&self, access: Access, work: F) -> BoxFuture<'static, ()>
    where
        F: Fn(&Connection) -> Result<(), Failure> + Send + 'static,
    {
        let done = self.submit(access, work);
        Box::pin(async move {
            let _ = done.await;
        })
    }
}

/// Waits for the worker thread, so that queued releases finish and the database closes properly.
struct JoinOnDrop(Option<JoinHandle<()>>);

impl Drop for JoinOnDrop {
    fn drop(&mut self) {
        if let Some(thread) = self.0.take() {
            let _ = thread.join();
        }
    }
}

/// A job as the worker thread sees it, whatever the type of its result.
trait Job: Send {
    fn access(&self) -> Access;

    /// Does the work, and keeps its result until the transaction has ended.
    fn run(&mut self, db: &Connection) -> rusqlite::Result<()>;

    /// Answers the caller, given how the transaction ended.
    fn finish(self: Box<Self>, committed: Result<(), Error>);
}

struct TypedJob<T, F> {
    access: Access,
    work: F,
    result: Option<Result<T, Error>>,
    reply: oneshot::Sender<Result<T, Error>>,
}

impl<T, F> Job for TypedJob<T, F>
where
    T: Send,
    F: Fn(&Connection) -> Result<T, Failure> + Send,
{
    fn access(&self) -> Access {
        self.access
    }

    fn run(&mut self, db: &Connection) -> rusqlite::Result<()> {
        let result = match (self.work)(db) {
            Ok(value) => Ok(value),
            Err(Failure::Refused(error)) => Err(error),
            Err(Failure::Sqlite(error)) => return Err(error),
        };
        self.result = Some(result);
        Ok(())
    }

    fn finish(self: Box<Self>, committed: Result<(), Error>) {
        let result = match committed {
            Ok(()) => self.result.unwrap_or_else(|| Err(not_running())),
            Err(error) => Err(error),
        };
        // The caller may have stopped waiting.
        let _ = self.reply.send(result);
    }
}

/// What the worker thread owns.
struct Database {
    db: Connection,
    path: PathBuf,
    /// Whether the connection syncs its commits, or `None` if that has not been set yet.
    is_syncing: Option<bool>,
}

impl Database {
    /// Runs jobs until the [`Worker`] is dropped.
    fn serve(mut self, queue: &mpsc::Receiver<Box<dyn Job>>) {
        while let Ok(first) = queue.recv() {
            let mut jobs = vec![first];
            jobs.extend(queue.try_iter().take(MAX_EXTRA_JOBS));
            self.run_and_answer(jobs);
        }
    }

    fn run_and_answer(&mut self, mut jobs: Vec<Box<dyn Job>>) {
        let committed = self.run_in_transaction(&mut jobs);

        // One job's damaged page must not fail the others, so each is tried again alone.
        if let Err(error) = &committed
            && !is_busy(error)
            && jobs.len() > 1
        {
            for job in jobs {
                self.run_and_answer(vec![job]);
            }
            return;
        }

        let committed = committed.map_err(|error| describe(error, &self.path));
        let erases = jobs.iter().any(|job| job.access() >= Access::Erase);
        let erased = match committed {
            Ok(()) if erases => self.empty_journal(),
            _ => committed.clone(),
        };
        for job in jobs {
            if job.access() == Access::EraseOrFail {
                job.finish(erased.clone());
            } else {
                job.finish(committed.clone());
            }
        }
    }

    fn empty_journal(&self) -> Result<(), Error> {
        let deadline = Instant::now() + CHECKPOINT_TIME;
        loop {
            let sql = "PRAGMA wal_checkpoint(TRUNCATE)";
            let is_blocked = self.db.query_row(sql, [], |row| row.get::<_, bool>(0));
            if !is_blocked.map_err(|error| describe(error, &self.path))? {
                return Ok(());
            }
            if Instant::now() >= deadline {
                return Err(journal_in_use(&self.path));
            }
            thread::sleep(CHECKPOINT_PAUSE);
        }
    }

    fn run_in_transaction(&mut self, jobs: &mut [Box<dyn Job>]) -> rusqlite::Result<()> {
        let needs = jobs.iter().map(|job| job.access());
        let access = needs.max().unwrap_or(Access::Read);
        self.begin(access)?;

        let committed = self.run_and_commit(jobs);
        // After some errors, SQLite has rolled back by itself.
        if !self.db.is_autocommit() {
            let _ = self.execute("ROLLBACK");
        }
        committed
    }

    fn begin(&mut self, access: Access) -> rusqlite::Result<()> {
        let must_sync = access >= Access::SyncedWrite;
        if self.is_syncing != Some(must_sync) {
            // A synced commit takes all earlier commits in the journal to disk with it.
            let pragma = if must_sync {
                "PRAGMA synchronous = FULL"
            } else {
                "PRAGMA synchronous = NORMAL"
            };
            self.db.execute_batch(pragma)?;
            self.is_syncing = Some(must_sync);
        }

        if access == Access::Read {
            self.execute("BEGIN")
        } else {
            self.execute("BEGIN IMMEDIATE")
        }
    }

    fn run_and_commit(&self, jobs: &mut [Box<dyn Job>]) -> rusqlite::Result<()> {
        for job in jobs {
            job.run(&self.db)?;
        }
        self.execute("COMMIT")
    }

    fn execute(&self, sql: &str) -> rusqlite::Result<()> {
        self.db.prepare_cached(sql)?.execute([])?;
        Ok(())
    }
}

fn not_running() -> Error {
    Error::new(
        Code::Store,
        "the store's worker thread is not running",
        "open the store again",
    )
}
