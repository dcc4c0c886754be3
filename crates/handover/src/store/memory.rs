//! Threads in memory.

use std::collections::HashMap;
use std::time::Duration;

use async_trait::async_trait;
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use handover_core::{Error, Name, Timestamp};
use parking_lot::Mutex;

use super::{
    Acquired, Backend, Batch, Head, LEASE_TIME, Lease, Listing, Notice, Signal, Summary, ThreadInfo,
};
use crate::plumbing::clock::now;

/// The backend of [`Store::memory`](super::Store::memory).
pub struct Memory {
    threads: Mutex<HashMap<Name, Slot>>,
    queue: Mutex<Vec<Ticket>>,
    notices: Mutex<Vec<Kept>>,
    lease_time: Duration,
}

struct Ticket {
    id: i64,
    thread: Name,
    expires: Timestamp,
    is_urgent: bool,
}

struct Kept {
    notice: Notice,
    thread: Name,
    due: Timestamp,
}

#[derive(Default)]
struct Slot {
    records: Vec<String>,
    summary: Summary,
    updated: Timestamp,
    incarnation: i64,
    epoch: i64,
    /// None while no lease is out.
    expires: Option<Timestamp>,
    cancel: bool,
}

impl Default for Memory {
    fn default() -> Self {
        Self {
            threads: Mutex::default(),
            queue: Mutex::default(),
            notices: Mutex::default(),
            lease_time: LEASE_TIME,
        }
    }
}

impl Memory {
    /// Changes how long a lease lasts without renewal.
    #[must_use]
    pub fn with_lease_time(self, lease_time: Duration) -> Self {
        Self { lease_time, ..self }
    }

    pub(super) fn holding(id: &Name, records: Vec<String>, summary: Summary) -> Self {
        let slot = Slot {
            records,
            summary,
            ..Slot::default()
        };
        Self {
            threads: Mutex::new([(id.clone(), slot)].into()),
            ..Self::default()
        }
    }

    fn expiry(&self) -> Option<Timestamp> {
        Some(after(self.lease_time))
    }
}

fn after(time: Duration) -> Timestamp {
    now().saturating_add(time.as_millis() as u64)
}

fn leased<'a>(threads: &'a mut HashMap<Name, Slot>, lease: &Lease) -> Result<&'a mut Slot, Error> {
    let is_good = |slot: &&mut Slot| {
        (slot.incarnation, slot.epoch) == (lease.incarnation, lease.epoch) && slot.expires.is_some()
    };
    threads
        .get_mut(&lease.thread)
        .filter(is_good)
        .ok_or_else(|| lease.lost())
}

impl Slot {
    fn signal(&self) -> Signal {
        if self.cancel {
            Signal::Cancel
        } else {
            Signal::Continue
        }
    }

    fn held_until(&self) -> Option<Timestamp> {
        self.expires.filter(|expires| *expires > now())
    }
}

#[async_trait]
impl Backend for Memory {
    fn lease_time(&self) -> Duration {
        self.lease_time
    }

    async fn acquire(&self, thread: &str) -> Result<Acquired, Error> {
        let mut threads = self.threads.lock();
        let slot = threads.entry(thread.into()).or_insert_with(|| Slot {
            incarnation: crate::plumbing::id::random().cast_signed(),
            ..Slot::default()
        });
        let len = slot.records.len();
        if let Some(expires) = slot.held_until() {
            return Ok(Acquired::Held { expires, len });
        }
        (slot.epoch, slot.expires, slot.cancel) = (slot.epoch + 1, self.expiry(), false);
        Ok(Acquired::Granted(Lease {
            thread: thread.into(),
            incarnation: slot.incarnation,
            epoch: slot.epoch,
            len,
        }))
    }

    async fn renew(&self, lease: &Lease) -> Result<Signal, Error> {
        let mut threads = self.threads.lock();
        let slot = leased(&mut threads, lease)?;
        slot.expires = self.expiry();
        Ok(slot.signal())
    }

    async fn append(&self, lease: &Lease, batch: Batch) -> Result<Signal, Error> {
        let mut threads = self.threads.lock();
        let slot = leased(&mut threads, lease)?;
        if slot.records.len() != batch.at {
            return Err(lease.lost());
        }
        slot.records.extend(batch.records);
        if let Some(body) = batch.notice {
            let notice = Notice {
                id: crate::plumbing::id::random().cast_signed(),
                body,
                tries: 0,
            };
            self.notices.lock().push(Kept {
                notice,
                thread: lease.thread.clone(),
                due: now(),
            });
        }
        (slot.summary, slot.updated, slot.expires) = (
            batch.summary,
            now(),
            self.expiry().filter(|_| !batch.release),
        );
        Ok(slot.signal())
    }

    fn release(&self, lease: &Lease) -> BoxFuture<'static, ()> {
        let mut threads = self.threads.lock();
        match leased(&mut threads, lease) {
            Ok(slot) if slot.records.is_empty() => drop(threads.remove(&lease.thread)),
            Ok(slot) => slot.expires = None,
            Err(_) => {}
        }
        std::future::ready(()).boxed()
    }

    async fn read(&self, thread: &str, from: usize) -> Result<Vec<String>, Error> {
        Ok(self
            .threads
            .lock()
            .get(thread)
            .and_then(|slot| slot.records.get(from..))
            .unwrap_or_default()
            .to_vec())
    }

    async fn request_cancel(&self, thread: &str) -> Result<(), Error> {
        self.threads
            .lock()
            .get_mut(thread)
            .into_iter()
            .for_each(|slot| slot.cancel = true);
        Ok(())
    }

    async fn list(&self, listing: &Listing) -> Result<Vec<ThreadInfo>, Error> {
        let threads = self.threads.lock();
        let all = threads.iter().map(|(id, slot)| ThreadInfo {
            id: id.clone(),
            summary: slot.summary.clone(),
            records: slot.records.len(),
            updated: slot.updated,
            held: slot.held_until().is_some(),
        });
        let mut list = Vec::from_iter(all.filter(|it| {
            it.records > 0
                && listing
                    .status
                    .is_none_or(|status| it.summary.status == Some(status))
                && !(listing.unheld && it.held)
                && it.id.starts_with(&listing.prefix)
                && listing
                    .after
                    .as_ref()
                    .is_none_or(|cursor| it.cursor() < *cursor)
        }));
        list.sort_unstable_by_key(|info| std::cmp::Reverse(info.cursor()));
        list.truncate(listing.limit.unwrap_or(usize::MAX));
        Ok(list)
    }

    async fn heads(&self, ids: &[Name]) -> Result<Vec<Option<Head>>, Error> {
        let threads = self.threads.lock();
        let head = |id| {
            threads.get(id).map(|slot| Head {
                incarnation: slot.incarnation,
                len: slot.records.len(),
            })
        };
        Ok(ids
            .iter()
            .map(|id| head(id).filter(|head| head.len > 0))
            .collect())
    }

    async fn delete(&self, lease: &Lease) -> Result<(), Error> {
        let mut threads = self.threads.lock();
        leased(&mut threads, lease)?;
        threads.remove(&lease.thread);
        self.notices
            .lock()
            .retain(|kept| kept.thread != lease.thread);
        Ok(())
    }

    async fn queue(&self, thread: &str, ticket: i64, is_urgent: bool) -> Result<usize, Error> {
        let (mut queue, now, expires) = (self.queue.lock(), now(), after(self.lease_time));
        queue.retain(|it| it.expires > now || it.id == ticket);
        match queue.iter_mut().find(|it| it.id == ticket) {
            Some(known) => known.expires = expires,
            None => queue.push(Ticket {
                id: ticket,
                thread: thread.into(),
                expires,
                is_urgent,
            }),
        }
        queue.sort_by_key(|it| !it.is_urgent);
        Ok(queue
            .iter()
            .take_while(|it| it.id != ticket)
            .filter(|it| it.thread == thread)
            .count())
    }

    fn leave_queue(&self, ticket: i64) -> BoxFuture<'static, ()> {
        self.queue.lock().retain(|it| it.id != ticket);
        std::future::ready(()).boxed()
    }

    async fn claim_notices(&self, limit: usize, claim: Duration) -> Result<Vec<Notice>, Error> {
        let (mut notices, now) = (self.notices.lock(), now());
        notices.sort_by_key(|kept| kept.due);
        let claimed = notices
            .iter_mut()
            .take_while(|kept| kept.due <= now)
            .take(limit)
            .map(|kept| {
                (kept.due, kept.notice.tries) = (after(claim), kept.notice.tries + 1);
                kept.notice.clone()
            });
        Ok(claimed.collect())
    }

    async fn settle_notice(&self, id: i64, retry_in: Option<Duration>) -> Result<(), Error> {
        let mut notices = self.notices.lock();
        notices.retain_mut(|kept| {
            kept.notice.id != id || retry_in.map(|wait| kept.due = after(wait)).is_some()
        });
        Ok(())
    }
}
