//! Lets runs that are alive keep their threads after the database has been away.
//!
//! Every lease runs out in a long outage. A run that waits to store a tool's result would lose that
//! result to whoever asked for its thread first, such as a client that has been retrying.

use handover_core::{Code, Error};
use parking_lot::Mutex;
use tokio::time::{Instant, sleep_until};

use super::Store;
use super::backend::is_missing_method;

/// An index that no log reaches, and that every database can represent.
const PAST_ANY_LOG: usize = i32::MAX as usize;

/// What this process has seen of the database's health.
#[derive(Default)]
pub(super) struct Outages {
    seen: Mutex<Seen>,
}

#[derive(Clone, Copy, Default)]
struct Seen {
    /// When a request first failed, if none has succeeded since.
    failing_since: Option<Instant>,
    /// When the holders of leases will have had time to renew them, after the last long outage.
    grace_ends: Option<Instant>,
}

impl Store {
    /// Notes whether a request got through to the database, and returns its result.
    pub(super) fn note_health<T>(&self, result: Result<T, Error>) -> Result<T, Error> {
        let mut seen = self.inner.outages.seen.lock();
        if let Err(error) = &result {
            if error.code() == Code::Store && !is_missing_method(error) {
                seen.failing_since.get_or_insert_with(Instant::now);
            }
        } else if let Some(since) = seen.failing_since.take()
            && since.elapsed() >= self.lease_time() / 2
        {
            // A live holder tries to renew twice in this time.
            seen.grace_ends = Some(Instant::now() + self.lease_time() / 5);
        }
        result
    }

    /// Returns once it is fair to take a lease that has run out, which is usually at once.
    pub(super) async fn wait_for_live_holders(&self, thread: &str) -> Result<(), Error> {
        let is_failing = self.inner.outages.seen.lock().failing_since.is_some();
        if is_failing {
            // The request that finds the database back must not be one that takes a lease.
            let probe = self.inner.backend.read(thread, PAST_ANY_LOG).await;
            self.note_health(probe)?;
        }

        let grace_ends = self.inner.outages.seen.lock().grace_ends;
        if let Some(grace_ends) = grace_ends
            && Instant::now() < grace_ends
        {
            sleep_until(grace_ends).await;
        }
        Ok(())
    }
}
