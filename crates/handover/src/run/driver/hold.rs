//! A run's lease on a stored thread: getting it, keeping it, writing under it, and letting it go.

use std::time::Duration;

use handover_core::{Command, Contention, Error, Event, Outcome, Record, ThreadState, WhenBusy};
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use super::queue::Ticket;
use crate::Code;
use crate::run::thread::Place;
use crate::store::{Acquired, Batch, Head, Lease, Signal, Summary, Warm, unknown_thread};

/// How often a command that waits for another process looks again.
pub(super) const POLL: Duration = Duration::from_millis(50);
/// Renewals in one lease time. Each also hears of a request to cancel.
const RENEWALS: u32 = 10;

pub(super) struct Hold {
    pub place: Place,
    lease: Lease,
    cancel: CancellationToken,
    progress: Mutex<Progress>,
}

struct Progress {
    /// The size of the log.
    bytes: usize,
    has_acknowledged: bool,
    is_releasing: bool,
    is_released: bool,
}

pub(super) enum Claim {
    Held(Hold, Box<ThreadState>),
    Done(Box<(Outcome, Event)>),
}

impl Hold {
    pub async fn claim(
        place: &Place,
        command: &mut Command,
        cancel: CancellationToken,
    ) -> Result<Claim, Error> {
        let Place { store, id, .. } = place;
        let mut ticket = None;
        if let Command::Send(new) = command {
            // A message that will be refused must not wait, or interrupt anything.
            new.validate()?;
            if new.when_busy != WhenBusy::Reject {
                ticket = Some(Ticket::join(place, new.when_busy == WhenBusy::Interrupt).await?);
            }
        }
        let (mut first_expiry, mut judged) = (None, None);
        let lease = loop {
            if let Some(ticket) = &mut ticket {
                cancel
                    .run_until_cancelled(ticket.reach_the_front())
                    .await
                    .ok_or_else(Command::busy)??;
            }
            let (expires, len) = match store.acquire(id).await? {
                Acquired::Granted(lease) => break lease,
                Acquired::Held { expires, len } => (expires, len),
            };
            let contention = match judged.take() {
                Some((judged_len, contention)) if judged_len == len => contention,
                _ => command.contend(&ThreadState::fold(&store.records(id, 0).await?.0)?)?,
            };
            match contention {
                Contention::Done(done) => return Ok(Claim::Done(done)),
                Contention::WaitIfDead if *first_expiry.get_or_insert(expires) != expires => {
                    return Err(Command::busy());
                }
                Contention::Interrupt => store.request_cancel(id).await?,
                Contention::Wait | Contention::WaitIfDead => {}
            }
            judged = Some((len, contention));
            cancel
                .run_until_cancelled(tokio::time::sleep(POLL))
                .await
                .ok_or_else(Command::busy)?;
            if let Some(ticket) = &mut ticket {
                ticket.renew().await?;
            }
        };
        let progress = Mutex::new(Progress {
            bytes: 0,
            has_acknowledged: false,
            is_releasing: false,
            is_released: false,
        });
        store.enrol(&lease, cancel.clone());
        let hold = Self {
            place: place.clone(),
            lease,
            cancel,
            progress,
        };
        let loaded = match (hold.lease.len, command) {
            (1.., _) | (0, Command::Send(_)) => store.load(&hold.lease).await,
            _ => Err(unknown_thread(id)),
        };
        match loaded {
            Ok(Warm { thread, bytes }) => {
                hold.progress.lock().bytes = bytes;
                Ok(Claim::Held(hold, Box::new(thread)))
            }
            Err(error) => {
                hold.let_go(None).await;
                Err(error)
            }
        }
    }

    /// Stores the records that brought `thread` to where it is. Before a stop, the lease goes with them.
    pub async fn append(
        &self,
        records: &[Record],
        thread: &ThreadState,
        release: bool,
        notice: Option<String>,
    ) -> Result<(), Error> {
        if records.is_empty() {
            return Ok(());
        }
        let needs_sync = release || records.iter().any(|record| record.entry.needs_sync());
        let records: Vec<_> = records.iter().map(Record::encode).collect();
        let is_acknowledgement = {
            let mut progress = self.progress.lock();
            progress.bytes += records.iter().map(String::len).sum::<usize>();
            progress.is_releasing = release;
            // A command's first records are the message or the decision itself.
            !std::mem::replace(&mut progress.has_acknowledged, true)
        };
        let (at, sync) = (
            thread.len() - records.len(),
            is_acknowledgement || needs_sync,
        );
        let batch = Batch {
            at,
            records,
            summary: Summary::of(thread),
            sync,
            notice,
            release,
        };
        self.heed(
            self.place
                .store
                .backend()
                .append(&self.lease, batch)
                .await?,
        );
        self.progress.lock().is_released = release;
        self.place.store.announce(
            &self.place.id,
            Head {
                incarnation: self.lease.incarnation,
                len: thread.len(),
            },
        );
        Ok(())
    }

    /// Renews the lease for as long as it is polled, and returns only if it was lost.
    pub async fn keep_alive(&self) -> Error {
        let backend = self.place.store.backend();
        loop {
            tokio::time::sleep(backend.lease_time() / RENEWALS).await;
            match backend.renew(&self.lease).await {
                Ok(signal) => self.heed(signal),
                // The last append may have released the lease before the run has heard back from it.
                Err(error)
                    if error.code() == Code::LeaseLost && !self.progress.lock().is_releasing =>
                {
                    return error;
                }
                // The next renewal may get through, and every append checks the lease anyway.
                Err(_) => {}
            }
        }
    }

    fn heed(&self, signal: Signal) {
        if signal == Signal::Cancel {
            self.cancel.cancel();
        }
    }

    /// Releases the lease, and keeps the folded thread for its next run if all of it was stored.
    pub async fn let_go(self, thread: Option<ThreadState>) {
        let Progress {
            bytes, is_released, ..
        } = *self.progress.lock();
        if let Some(thread) = thread {
            self.place
                .store
                .keep_warm(&self.lease, Warm { thread, bytes });
        }
        if !is_released {
            self.place.store.backend().release(&self.lease).await;
            self.progress.lock().is_released = true;
        }
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        self.place.store.dismiss(&self.lease);
        if !self.progress.get_mut().is_released {
            // A release takes effect even if no one waits for it.
            drop(self.place.store.backend().release(&self.lease));
        }
    }
}
