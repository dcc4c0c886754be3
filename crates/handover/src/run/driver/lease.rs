//! A run's lease on a stored thread: keeping it, writing under it, and giving it up.

use std::sync::Arc;

use handover_core::{Code, Error, Name, Record, ThreadState};
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use crate::run::driver::fence::{Fence, Moment};
use crate::run::thread::Location;
use crate::run::ticket::{Ticket, give_up};
use crate::store::{Batch, CachedThread, Head, Lease, Signal, Summary, WordCollector};

/// How often a lease is renewed within its lifetime. Each renewal also learns of a cancel.
const RENEWALS_PER_LEASE: u32 = 10;

/// A `ThreadLease` is a run's right to append to its thread. Dropping it gives that right up.
pub(in crate::run) struct ThreadLease {
    pub(in crate::run) location: Location,
    lease: Lease,
    team: Name,
    pub(in crate::run) fence: Arc<Fence>,
    /// The run's token, which is cancelled when another process asks the run to stop.
    cancel: CancellationToken,
    progress: Mutex<Progress>,
    ticket: Mutex<Option<Ticket>>,
    /// The words of what was appended, which go to the store's index with the last append.
    words: Mutex<Option<WordCollector>>,
}

struct Progress {
    stage: Stage,
    /// The size of the log, by which the store's cache is limited.
    log_bytes: usize,
    /// Whether the run's state holds files that the log only refers to. It is then not cached.
    holds_files: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Stage {
    /// Nothing has been appended under the lease.
    Unused,
    InUse,
    /// The last append is under way, and releases the lease.
    Releasing,
    Released,
}

impl ThreadLease {
    pub(in crate::run) fn new(
        location: Location,
        lease: Lease,
        team: Name,
        cancel: CancellationToken,
    ) -> Self {
        location.store.register_run(&lease, cancel.clone());
        let progress = Progress {
            stage: Stage::Unused,
            log_bytes: 0,
            holds_files: false,
        };
        let fence = Fence::new(location.store.clone(), lease.clone());
        let words = location.store.word_collector(lease.len);
        Self {
            location,
            lease,
            team,
            fence: Arc::new(fence),
            cancel,
            progress: Mutex::new(progress),
            ticket: Mutex::new(None),
            words: Mutex::new(words),
        }
    }

    /// Returns the lease as the store granted it.
    pub(in crate::run) fn granted(&self) -> &Lease {
        &self.lease
    }

    /// Keeps those behind this ticket waiting until the log shows what the lease is for.
    pub(in crate::run) fn keep_until_first_append(&self, ticket: Ticket) {
        *self.ticket.lock() = Some(ticket);
    }

    /// Reads the thread's state.
    pub(in crate::run) async fn load(&self) -> Result<ThreadState, Error> {
        let loaded = self.location.store.load_thread(&self.lease).await?;
        self.progress.lock().log_bytes = loaded.log_bytes;
        Ok(loaded.state)
    }

    /// Stores the records that brought `thread` to its present state, together with any notice.
    pub(in crate::run) async fn append(
        &self,
        records: &[Record],
        thread: &ThreadState,
        notice: Option<String>,
    ) -> Result<(), Error> {
        let mut batch = self.batch(records, thread);
        batch.notice = notice;

        self.progress.lock().stage = Stage::InUse;
        self.write(batch).await
    }

    /// Stores a command's last records as [`append`](Self::append) does, and gives the lease up.
    pub(super) async fn append_last(
        &self,
        records: &[Record],
        thread: &ThreadState,
        notice: Option<String>,
    ) -> Result<(), Error> {
        let mut batch = self.batch(records, thread);
        batch.sync = true;
        batch.release = true;
        batch.notice = notice;
        // The collector stays, because a failed append may be tried again.
        if let Some(words) = self.words.lock().clone() {
            batch.words = Some(Box::new(words.finish(&self.location.id, thread)));
            batch.tallies = thread.tallies(&self.location.id, self.lease.len);
        }

        self.progress.lock().stage = Stage::Releasing;
        self.write(batch).await?;
        self.progress.lock().stage = Stage::Released;
        Ok(())
    }

    fn batch(&self, records: &[Record], thread: &ThreadState) -> Batch {
        if let Some(words) = &mut *self.words.lock() {
            words.add(records);
        }

        // A command's first records hold the message or the decision itself, which must not be lost.
        let is_first = self.progress.lock().stage == Stage::Unused;
        let needs_sync = records.iter().any(|record| record.entry.needs_sync());
        Batch {
            at: thread.len() - records.len(),
            summary: Summary::of(thread, Some(self.team.clone())),
            sync: is_first || needs_sync,
            ..self.location.store.encode(records)
        }
    }

    async fn write(&self, batch: Batch) -> Result<(), Error> {
        let store = &self.location.store;
        let head = Head {
            incarnation: self.lease.incarnation,
            len: batch.at + batch.records.len(),
        };
        let added_bytes: usize = batch.records.iter().map(String::len).sum();
        self.progress.lock().holds_files |= !batch.attachments.is_empty();

        let asked_at = Moment::now();
        let signal = store.append(&self.lease, batch).await?;
        self.fence.confirm(asked_at);
        self.progress.lock().log_bytes += added_bytes;
        self.on_signal(signal);
        store.publish_head(&self.location.id, head);
        self.give_up_ticket().await;
        Ok(())
    }

    async fn give_up_ticket(&self) {
        let mut ticket = self.ticket.lock().take();
        give_up(&mut ticket).await;
    }

    /// Returns whether an append of these records was stored although its answer was an error.
    ///
    /// If so, the lease is still valid and the run can go on.
    pub(super) async fn has_stored(
        &self,
        records: &[Record],
        thread: &ThreadState,
    ) -> Result<bool, Error> {
        let Location { store, id, .. } = &self.location;
        let at = thread.len() - records.len();
        if store.count_records(id, at).await? != records.len() {
            return Ok(false);
        }

        // No one else can have written them if the lease has been valid all along.
        self.on_signal(self.fence.renew().await?);
        Ok(true)
    }

    /// Renews the lease for as long as it is polled. It returns only if the lease was lost.
    pub(in crate::run) async fn keep_alive(&self) -> Error {
        let store = &self.location.store;
        loop {
            tokio::time::sleep(store.lease_time() / RENEWALS_PER_LEASE).await;
            match self.fence.renew().await {
                Ok(signal) => self.on_signal(signal),
                Err(error) if error.code() == Code::LeaseLost && self.is_needed() => return error,
                // The next renewal may get through, and every append checks the lease anyway.
                Err(_) => {}
            }
        }
    }

    /// The last append may release the lease before the run has heard back from the store.
    fn is_needed(&self) -> bool {
        matches!(self.progress.lock().stage, Stage::Unused | Stage::InUse)
    }

    fn on_signal(&self, signal: Signal) {
        if signal == Signal::Cancel {
            self.cancel.cancel();
        }
    }

    /// Gives the lease up, and caches the thread's state for its next run if there is one.
    pub(in crate::run) async fn release(self, state: Option<ThreadState>) {
        let store = &self.location.store;
        let Progress {
            stage,
            log_bytes,
            holds_files,
        } = *self.progress.lock();

        if let Some(state) = state
            && !holds_files
        {
            store.cache_thread(&self.lease, CachedThread { state, log_bytes });
        }
        if stage != Stage::Released {
            store.release(&self.lease).await;
            self.progress.lock().stage = Stage::Released;
        }
        self.give_up_ticket().await;
    }
}

impl Drop for ThreadLease {
    fn drop(&mut self) {
        let store = &self.location.store;
        store.unregister_run(&self.lease);
        if self.progress.get_mut().stage != Stage::Released {
            // A release takes effect even if no one awaits it.
            drop(store.release(&self.lease));
        }
    }
}
