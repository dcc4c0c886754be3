//! What a run needs from the store: a thread's lease, its folded state, its queue and its notices.
//!
//! Runs never call the backend themselves, so the store can stand in for parts that it lacks.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use handover_core::{Error, ThreadState};

use super::Store;
use super::backend::{Batch, Notice, is_missing_method};
use super::cache::{CachedThread, MAX_LOG_BYTES};
use super::lease::{Acquired, Lease, Signal};
use super::threads::check_id;

impl Store {
    /// Returns how long a lease lasts without renewal.
    pub(crate) fn lease_time(&self) -> Duration {
        self.inner.backend.lease_time()
    }

    /// Takes a thread's lease, unless someone else holds it.
    pub(crate) async fn acquire(&self, thread: &str) -> Result<Acquired, Error> {
        check_id(thread)?;
        self.wait_for_live_holders(thread).await?;
        self.note_health(self.inner.backend.acquire(thread).await)
    }

    /// Extends a lease by the lease time.
    pub(crate) async fn renew(&self, lease: &Lease) -> Result<Signal, Error> {
        self.note_health(self.inner.backend.renew(lease).await)
    }

    /// Adds all of a batch to the leased thread's log, or none of it.
    pub(crate) async fn append(&self, lease: &Lease, batch: Batch) -> Result<Signal, Error> {
        // A backend with an index can list its threads. Of any other, that is not known.
        if batch.at == lease.len && !self.inner.backend.keeps_index() {
            let team = batch.summary.team.as_ref();
            self.inner.written.insert(&lease.thread, team);
        }
        self.note_health(self.inner.backend.append(lease, batch).await)
    }

    /// Returns the number of records that a thread has from the index `from` on.
    pub(crate) async fn count_records(&self, thread: &str, from: usize) -> Result<usize, Error> {
        Ok(self.inner.backend.read(thread, from).await?.len())
    }

    /// Gives up a lease. This takes effect even if the future is dropped.
    pub(crate) fn release(&self, lease: &Lease) -> BoxFuture<'static, ()> {
        self.inner.backend.release(lease)
    }

    /// Folds a leased thread, reading only what was added since this process last held it.
    pub(crate) async fn load_thread(&self, lease: &Lease) -> Result<CachedThread, Error> {
        let mut thread = match self.inner.cache.take(&lease.thread, lease.incarnation) {
            Some(cached) if cached.state.len() <= lease.len => cached,
            _ => CachedThread::default(),
        };

        if thread.state.len() < lease.len {
            let tail = self.read_log(&lease.thread, thread.state.len()).await?;
            for record in &tail.records {
                thread.state.apply(record)?;
            }
            thread.log_bytes += tail.bytes;
        }

        let found = thread.state.len();
        if found > lease.len {
            // This process has stalled since it got the lease, and another has written meanwhile.
            return Err(lease.lost());
        }
        if found < lease.len {
            let why = format!("it has {found} of its {} records", lease.len);
            return Err(Error::damaged(why));
        }
        Ok(thread)
    }

    /// Keeps a folded thread for its next run. All of its records must have been stored.
    pub(crate) fn cache_thread(&self, lease: &Lease, thread: CachedThread) {
        let log_bytes = thread.log_bytes;
        if log_bytes <= MAX_LOG_BYTES {
            let cache = &self.inner.cache;
            cache.insert(&lease.thread, lease.incarnation, thread, log_bytes);
        }
    }

    /// Returns a thread's state without taking its lease. An unknown thread has the empty state.
    pub(crate) async fn read_state(&self, thread: &str) -> Result<Arc<ThreadState>, Error> {
        let snapshot = self.read_snapshot(thread).await?;
        Ok(snapshot.into_state())
    }

    /// Puts a ticket in a thread's queue, or keeps its place there. Returns the number of tickets
    /// that are ahead of it.
    pub(crate) async fn queue(
        &self,
        thread: &str,
        ticket: i64,
        is_urgent: bool,
    ) -> Result<usize, Error> {
        match self.inner.backend.queue(thread, ticket, is_urgent).await {
            // The lease still keeps runs apart. Only the order between processes is lost.
            Err(error) if is_missing_method(&error) => {
                let queue = &self.inner.local_queue;
                Ok(queue.join(thread, ticket, is_urgent, self.lease_time()))
            }
            result => result,
        }
    }

    /// Takes a ticket out of its queue. This takes effect even if the future is dropped.
    pub(crate) fn leave_queue(&self, ticket: i64) -> BoxFuture<'static, ()> {
        self.inner.local_queue.leave(ticket);
        self.inner.backend.leave_queue(ticket)
    }

    /// Claims up to `limit` of a team's notices that are due, for the time `claim`.
    ///
    /// Nothing stands in for a backend without notices, because notices in memory would be lost in
    /// a crash with no one told.
    pub(crate) async fn claim_notices(
        &self,
        team: &str,
        limit: usize,
        claim: Duration,
    ) -> Result<Vec<Notice>, Error> {
        self.inner.backend.claim_notices(team, limit, claim).await
    }

    /// Makes a notice due again after `retry_in`, or removes the notice if that is `None`.
    pub(crate) async fn settle_notice(
        &self,
        id: i64,
        retry_in: Option<Duration>,
    ) -> Result<(), Error> {
        self.inner.backend.settle_notice(id, retry_in).await
    }
}
