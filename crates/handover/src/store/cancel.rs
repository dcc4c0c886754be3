//! Asking the run that holds a thread to stop.
//!
//! A run of this process is stopped at once, through its token. A run of another process hears of
//! the request from the backend, when it next renews its lease or appends.

use std::collections::HashMap;
use std::time::Duration;

use handover_core::{Error, Name};
use parking_lot::Mutex;
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;

use super::Store;
use super::backend::is_missing_method;
use super::lease::{Acquired, Lease};

/// How often a lease is looked at, to learn whether its holder still renews it.
const POLL_INTERVAL: Duration = Duration::from_millis(50);

/// The runs of this process that hold a lease, by their thread.
#[derive(Default)]
pub(super) struct LocalRuns {
    runs: Mutex<HashMap<Name, LocalRun>>,
}

struct LocalRun {
    /// The epoch of the run's lease.
    epoch: i64,
    cancel: CancellationToken,
}

impl LocalRuns {
    /// Returns the token that stops this process's run on a thread, if it has one there.
    fn token(&self, thread: &str) -> Option<CancellationToken> {
        let runs = self.runs.lock();
        runs.get(thread).map(|run| run.cancel.clone())
    }

    /// Stops this process's run on a thread, if it has one there.
    pub(super) fn cancel(&self, thread: &str) {
        if let Some(token) = self.token(thread) {
            token.cancel();
        }
    }
}

impl Store {
    /// Remembers how to stop the run that holds a lease, until [`Store::unregister_run`].
    pub(crate) fn register_run(&self, lease: &Lease, cancel: CancellationToken) {
        let run = LocalRun {
            epoch: lease.epoch,
            cancel,
        };
        let mut runs = self.inner.local_runs.runs.lock();
        runs.insert(lease.thread.clone(), run);
    }

    /// Forgets the run that held a lease, unless a later run has taken its place.
    pub(crate) fn unregister_run(&self, lease: &Lease) {
        let mut runs = self.inner.local_runs.runs.lock();
        if let Some(run) = runs.get(&lease.thread)
            && run.epoch == lease.epoch
        {
            runs.remove(&lease.thread);
        }
    }

    /// Asks the holder of a thread to stop. The caller repeats this until the thread is free.
    pub(crate) async fn request_cancel(&self, thread: &str) -> Result<(), Error> {
        // A local run that was cancelled before may have stalled and lost the thread to another
        // process, so a repeated request goes to the backend.
        if let Some(token) = self.inner.local_runs.token(thread)
            && !token.is_cancelled()
        {
            token.cancel();
            return Ok(());
        }

        let Err(error) = self.inner.backend.request_cancel(thread).await else {
            return Ok(());
        };
        // A local run, or the lease of a dead process, ends without the backend's help.
        if is_missing_method(&error) && !self.is_running_elsewhere(thread).await? {
            return Ok(());
        }
        Err(error)
    }

    /// Returns whether a run of another process is seen to renew its lease on a thread.
    async fn is_running_elsewhere(&self, thread: &str) -> Result<bool, Error> {
        // A live holder renews at least twice in this time.
        let deadline = Instant::now() + self.lease_time() / 4;
        let mut last_expiry = None;

        loop {
            let expiry = match self.acquire(thread).await? {
                Acquired::Held { expires, .. } => expires,
                Acquired::Granted(lease) => {
                    self.release(&lease).await;
                    return Ok(false);
                }
            };
            if self.inner.local_runs.token(thread).is_some() {
                return Ok(false);
            }
            if last_expiry.is_some_and(|last| last != expiry) {
                return Ok(true);
            }
            if Instant::now() >= deadline {
                return Ok(false);
            }

            last_expiry = Some(expiry);
            sleep(POLL_INTERVAL).await;
        }
    }
}
