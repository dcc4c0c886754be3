//! The runs of a server: how many there may be, how they are started, and how they are drained.
//!
//! Each run is detached with [`Run::spawn`](handover::Run::spawn), so it goes on when its client
//! leaves. [`Launch`] admits and starts a run, and a supervisor does the work that follows it.

mod launch;
mod supervisor;
mod updates;

use std::sync::Arc;
use std::time::Duration;

use handover::{CancellationToken, Code, Error};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::timeout;
use tokio_util::task::TaskTracker;

pub(crate) use self::launch::Launch;
pub(crate) use self::updates::Update;

/// How many streams may be open for each run that a server allows.
const STREAMS_PER_RUN: usize = 2;

/// `Runs` limits a server's runs and streams, and winds them up when the server drains.
pub(crate) struct Runs {
    run_limit: Limit,
    stream_limit: Limit,
    /// The supervisor of each run. The tracker is closed when a drain begins.
    supervisors: TaskTracker,
    drained: CancellationToken,
}

impl Runs {
    pub fn new(max_runs: usize) -> Self {
        let max_runs = max_runs.min(Semaphore::MAX_PERMITS / STREAMS_PER_RUN);
        Self {
            run_limit: Limit::new(max_runs, "runs at once"),
            stream_limit: Limit::new(max_runs * STREAMS_PER_RUN, "open streams"),
            supervisors: TaskTracker::new(),
            drained: CancellationToken::new(),
        }
    }

    /// Returns the number of runs that are at work or queued.
    pub fn active(&self) -> usize {
        self.run_limit.in_use()
    }

    /// Returns an error if a drain has begun.
    pub fn ensure_open(&self) -> Result<(), Error> {
        if self.supervisors.is_closed() {
            return Err(shutting_down());
        }
        Ok(())
    }

    /// Returns a permit to keep one stream open.
    pub fn admit_stream(&self) -> Result<OwnedSemaphorePermit, Error> {
        self.ensure_open()?;
        self.stream_limit.acquire()
    }

    /// Returns a permit for one run.
    pub fn admit_run(&self) -> Result<OwnedSemaphorePermit, Error> {
        self.ensure_open()?;
        self.run_limit.acquire()
    }

    /// Returns the token that is cancelled when a drain stops waiting for runs.
    pub fn drained(&self) -> &CancellationToken {
        &self.drained
    }

    /// Refuses new runs, waits up to `patience` for the active ones, and then aborts the rest.
    pub async fn drain(&self, patience: Duration) {
        self.supervisors.close();
        let _ = timeout(patience, self.supervisors.wait()).await;

        self.drained.cancel();
        self.supervisors.wait().await;
    }
}

/// A `Limit` caps how many of something a server has at once.
struct Limit {
    max: usize,
    permits: Arc<Semaphore>,
    /// What is limited, in the words of the error message.
    description: &'static str,
}

impl Limit {
    fn new(max: usize, description: &'static str) -> Self {
        Self {
            max,
            permits: Arc::new(Semaphore::new(max)),
            description,
        }
    }

    fn in_use(&self) -> usize {
        self.max - self.permits.available_permits()
    }

    /// Returns a permit, or an error at once if none is left.
    fn acquire(&self) -> Result<OwnedSemaphorePermit, Error> {
        if let Ok(permit) = self.permits.clone().try_acquire_owned() {
            return Ok(permit);
        }

        let Self {
            max, description, ..
        } = self;
        Err(Error::new(
            Code::Overloaded,
            format!("the server is at its limit of {max} {description}"),
            "try again shortly, raise `--max-runs`, or add a replica",
        ))
    }
}

fn shutting_down() -> Error {
    Error::new(
        Code::Unavailable,
        "the server is shutting down",
        "send it again under the same key, to another replica",
    )
}
