//! A run's lease on a stored thread: getting it, keeping it, writing under it, and giving it up.

use std::time::Duration;

use handover_core::{
    Code, Command, Contention, Error, FinishedRun, Record, ThreadState, Timestamp, WhenBusy,
};
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use crate::run::driver::queue::Ticket;
use crate::run::thread::Location;
use crate::store::{Acquired, Batch, CachedThread, Head, Lease, Signal, Summary, unknown_thread};

/// How often a command that waits for another process looks again.
pub(super) const POLL_INTERVAL: Duration = Duration::from_millis(50);

/// How often a lease is renewed within its lifetime. Each renewal also learns of a cancel.
const RENEWALS_PER_LEASE: u32 = 10;

/// A `ThreadLease` is a run's right to append to its thread. Dropping it gives that right up.
pub(in crate::run) struct ThreadLease {
    pub(super) location: Location,
    lease: Lease,
    /// The run's token, which is cancelled when another process asks the run to stop.
    cancel: CancellationToken,
    progress: Mutex<Progress>,
}

struct Progress {
    stage: Stage,
    /// The size of the log, by which the store's cache is limited.
    log_bytes: usize,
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

/// What comes of asking for a thread.
pub(in crate::run) enum Claim {
    /// The command has the thread, whose state this is.
    Granted(ThreadLease, Box<ThreadState>),
    /// Another process has the thread, and an earlier run has done the command's work.
    AlreadyDone(Box<FinishedRun>),
}

impl ThreadLease {
    /// Gets the thread for a command, waiting for it or interrupting as the command asks.
    pub(in crate::run) async fn claim(
        location: &Location,
        command: &mut Command,
        cancel: &CancellationToken,
    ) -> Result<Claim, Error> {
        let mut ticket = join_queue(location, command).await?;
        let mut waiter = Waiter::default();

        loop {
            if let Some(ticket) = &mut ticket {
                unless_cancelled(cancel, ticket.wait_for_turn()).await??;
            }
            let holder = match location.store.acquire(&location.id).await? {
                Acquired::Granted(lease) => {
                    let lease = Self::new(location.clone(), lease, cancel.clone());
                    return lease.load(command).await;
                }
                Acquired::Held { expires, len } => Holder {
                    expires,
                    records: len,
                },
            };

            if let Some(finished) = waiter.contend(location, command, holder).await? {
                return Ok(Claim::AlreadyDone(finished));
            }
            unless_cancelled(cancel, tokio::time::sleep(POLL_INTERVAL)).await?;
            if let Some(ticket) = &mut ticket {
                ticket.renew().await?;
            }
        }
    }

    fn new(location: Location, lease: Lease, cancel: CancellationToken) -> Self {
        location.store.register_run(&lease, cancel.clone());
        let progress = Progress {
            stage: Stage::Unused,
            log_bytes: 0,
        };
        Self {
            location,
            lease,
            cancel,
            progress: Mutex::new(progress),
        }
    }

    /// Reads the thread's state, or gives the lease up if that fails.
    async fn load(self, command: &Command) -> Result<Claim, Error> {
        // Only a message makes a new thread.
        let loaded = if self.lease.len == 0 && !matches!(command, Command::Send(_)) {
            Err(unknown_thread(&self.location.id))
        } else {
            self.location.store.load_thread(&self.lease).await
        };

        match loaded {
            Ok(CachedThread { state, log_bytes }) => {
                self.progress.lock().log_bytes = log_bytes;
                Ok(Claim::Granted(self, Box::new(state)))
            }
            Err(error) => {
                self.release(None).await;
                Err(error)
            }
        }
    }

    /// Stores the records that brought `thread` to its present state.
    pub(super) async fn append(
        &self,
        records: &[Record],
        thread: &ThreadState,
    ) -> Result<(), Error> {
        let batch = self.batch(records, thread);
        self.progress.lock().stage = Stage::InUse;
        self.write(batch).await
    }

    /// Stores a command's last records together with any notice, and gives the lease up with them.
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

        self.progress.lock().stage = Stage::Releasing;
        self.write(batch).await?;
        self.progress.lock().stage = Stage::Released;
        Ok(())
    }

    fn batch(&self, records: &[Record], thread: &ThreadState) -> Batch {
        // A command's first records hold the message or the decision itself, which must not be lost.
        let is_first = self.progress.lock().stage == Stage::Unused;
        let needs_sync = records.iter().any(|record| record.entry.needs_sync());
        Batch {
            at: thread.len() - records.len(),
            records: records.iter().map(Record::encode).collect(),
            summary: Summary::of(thread, None),
            sync: is_first || needs_sync,
            notice: None,
            release: false,
        }
    }

    async fn write(&self, batch: Batch) -> Result<(), Error> {
        let store = &self.location.store;
        let head = Head {
            incarnation: self.lease.incarnation,
            len: batch.at + batch.records.len(),
        };
        let added_bytes: usize = batch.records.iter().map(String::len).sum();
        self.progress.lock().log_bytes += added_bytes;

        let signal = store.append(&self.lease, batch).await?;
        self.on_signal(signal);
        store.publish_head(&self.location.id, head);
        Ok(())
    }

    /// Renews the lease for as long as it is polled. It returns only if the lease was lost.
    pub(in crate::run) async fn keep_alive(&self) -> Error {
        let store = &self.location.store;
        loop {
            tokio::time::sleep(store.lease_time() / RENEWALS_PER_LEASE).await;
            match store.renew(&self.lease).await {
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
        let Progress { stage, log_bytes } = *self.progress.lock();

        if let Some(state) = state {
            store.cache_thread(&self.lease, CachedThread { state, log_bytes });
        }
        if stage != Stage::Released {
            store.release(&self.lease).await;
            self.progress.lock().stage = Stage::Released;
        }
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

/// Gives a message a place in its thread's queue, if it is one that waits.
async fn join_queue<'a>(
    location: &'a Location,
    command: &Command,
) -> Result<Option<Ticket<'a>>, Error> {
    let Command::Send(new) = command else {
        return Ok(None);
    };
    // A message that will be refused must not wait, or interrupt anything.
    new.validate()?;
    if new.when_busy == WhenBusy::Reject {
        return Ok(None);
    }
    let ticket = Ticket::join(location, new.when_busy).await?;
    Ok(Some(ticket))
}

/// Waits for something, unless the run is cancelled first. Then the thread counts as busy.
async fn unless_cancelled<T>(
    cancel: &CancellationToken,
    wait: impl Future<Output = T>,
) -> Result<T, Error> {
    let finished = cancel.run_until_cancelled(wait).await;
    finished.ok_or_else(Command::busy)
}

/// What the store says of the process that holds a thread.
struct Holder {
    /// When its lease runs out, unless it is renewed.
    expires: Timestamp,
    records: usize,
}

/// What a command remembers while it waits for another process.
#[derive(Default)]
struct Waiter {
    /// What the command last decided, and how long the log was. It holds until the log grows.
    decided: Option<(usize, Contention)>,
    /// The first expiry that was seen. A later one shows that the holder is alive.
    first_expiry: Option<Timestamp>,
}

impl Waiter {
    /// Does what the command does about a holder. Returns the run that has done its work, if any.
    async fn contend(
        &mut self,
        location: &Location,
        command: &mut Command,
        holder: Holder,
    ) -> Result<Option<Box<FinishedRun>>, Error> {
        let contention = match self.decided.take() {
            Some((records, contention)) if records == holder.records => contention,
            _ => command.contend(&*location.store.read_state(&location.id).await?)?,
        };

        match contention {
            Contention::Done(finished) => return Ok(Some(finished)),
            Contention::Interrupt => location.store.request_cancel(&location.id).await?,
            Contention::WaitIfDead => {
                let first_expiry = *self.first_expiry.get_or_insert(holder.expires);
                if holder.expires != first_expiry {
                    return Err(Command::busy());
                }
            }
            Contention::Wait => {}
        }
        self.decided = Some((holder.records, contention));
        Ok(None)
    }
}
