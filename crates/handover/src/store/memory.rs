//! Threads in memory.

use std::collections::HashMap;
use std::time::Duration;

use async_trait::async_trait;
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use handover_core::{Error, Name, Status, Timestamp};
use parking_lot::Mutex;

use super::{Acquired, Backend, Batch, LEASE_TIME, Lease, Signal, Summary, ThreadInfo};
use crate::now;

/// The backend of [`Store::memory`](super::Store::memory).
pub struct Memory {
    threads: Mutex<HashMap<Name, Slot>>,
    lease_time: Duration,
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
        Self { threads: Mutex::default(), lease_time: LEASE_TIME }
    }
}

impl Memory {
    /// Changes how long a lease lasts without renewal.
    #[must_use]
    pub fn with_lease_time(self, lease_time: Duration) -> Self {
        Self { lease_time, ..self }
    }

    pub(super) fn holding(id: &Name, records: Vec<String>, summary: Summary) -> Self {
        let slot = Slot { records, summary, ..Slot::default() };
        Self { threads: Mutex::new([(id.clone(), slot)].into()), ..Self::default() }
    }

    fn expiry(&self) -> Option<Timestamp> {
        Some(now().saturating_add(self.lease_time.as_millis() as u64))
    }
}

fn leased<'a>(threads: &'a mut HashMap<Name, Slot>, lease: &Lease) -> Result<&'a mut Slot, Error> {
    let is_good =
        |slot: &&mut Slot| (slot.incarnation, slot.epoch) == (lease.incarnation, lease.epoch) && slot.expires.is_some();
    threads.get_mut(&lease.thread).filter(is_good).ok_or_else(|| lease.lost())
}

impl Slot {
    fn signal(&self) -> Signal {
        if self.cancel { Signal::Cancel } else { Signal::Continue }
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
        let slot = threads
            .entry(thread.into())
            .or_insert_with(|| Slot { incarnation: crate::random().cast_signed(), ..Slot::default() });
        let len = slot.records.len();
        if let Some(expires) = slot.held_until() {
            return Ok(Acquired::Held { expires, len });
        }
        (slot.epoch, slot.expires, slot.cancel) = (slot.epoch + 1, self.expiry(), false);
        Ok(Acquired::Granted(Lease { thread: thread.into(), incarnation: slot.incarnation, epoch: slot.epoch, len }))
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
        (slot.summary, slot.updated, slot.expires) = (batch.summary, now(), self.expiry().filter(|_| !batch.release));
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
        Ok(self.threads.lock().get(thread).and_then(|slot| slot.records.get(from..)).unwrap_or_default().to_vec())
    }

    async fn request_cancel(&self, thread: &str) -> Result<(), Error> {
        self.threads.lock().get_mut(thread).into_iter().for_each(|slot| slot.cancel = true);
        Ok(())
    }

    async fn list(&self, status: Option<Status>) -> Result<Vec<ThreadInfo>, Error> {
        let threads = self.threads.lock();
        let matching = threads
            .iter()
            .filter(|(_, it)| !it.records.is_empty() && (status.is_none() || it.summary.status == status));
        let mut list = Vec::from_iter(matching.map(|(id, slot)| ThreadInfo {
            id: id.clone(),
            summary: slot.summary.clone(),
            records: slot.records.len(),
            updated: slot.updated,
            held: slot.held_until().is_some(),
        }));
        list.sort_by_key(|info| std::cmp::Reverse(info.updated));
        Ok(list)
    }

    async fn delete(&self, lease: &Lease) -> Result<(), Error> {
        let mut threads = self.threads.lock();
        leased(&mut threads, lease)?;
        threads.remove(&lease.thread);
        Ok(())
    }
}
