//! Keeps recently used threads in their folded form, so that only their new records are read.
//!
//! A log only grows, so a cached thread can be behind its log but never wrong.

use handover_core::{Name, ThreadState};
use lru::LruCache;
use parking_lot::Mutex;

/// The most threads that a cache holds.
const MAX_THREADS: usize = 256;
/// The most bytes that the logs of all threads in a cache may have together.
pub(super) const MAX_LOG_BYTES: usize = 64 * 1024 * 1024;

/// A thread's folded state, and the size of the log that it was folded from.
#[derive(Default)]
pub(crate) struct CachedThread {
    pub state: ThreadState,
    pub log_bytes: usize,
}

/// A cache with one value for each thread, which evicts those that were used least recently.
///
/// Each value belongs to one incarnation, because a deleted thread's id can be used again.
pub(super) struct ThreadCache<T> {
    contents: Mutex<Contents<T>>,
}

struct Contents<T> {
    threads: LruCache<Name, Slot<T>>,
    /// The sum of `log_bytes` over `threads`.
    log_bytes: usize,
}

struct Slot<T> {
    value: T,
    incarnation: i64,
    log_bytes: usize,
}

impl<T> ThreadCache<T> {
    pub(super) fn new() -> Self {
        let contents = Contents {
            threads: LruCache::unbounded(),
            log_bytes: 0,
        };
        Self {
            contents: Mutex::new(contents),
        }
    }

    /// Removes a thread, and returns its value if that belongs to this incarnation.
    pub(super) fn take(&self, thread: &str, incarnation: i64) -> Option<T> {
        let slot = self.contents.lock().remove(thread)?;
        (slot.incarnation == incarnation).then_some(slot.value)
    }

    /// Removes a thread, whichever its incarnation.
    pub(super) fn remove(&self, thread: &str) {
        // Freeing a long thread takes a while, so the lock is released first.
        let removed = self.contents.lock().remove(thread);
        drop(removed);
    }

    /// Adds a thread, and evicts others until the cache is within its limits or has no others.
    pub(super) fn insert(&self, thread: &str, incarnation: i64, value: T, log_bytes: usize) {
        let slot = Slot {
            value,
            incarnation,
            log_bytes,
        };
        let evicted = self.contents.lock().insert(thread, slot);
        drop(evicted);
    }

    /// Returns a thread's value, after adding an empty one if this incarnation has none.
    pub(super) fn get_or_default(&self, thread: &str, incarnation: i64) -> T
    where
        T: Clone + Default,
    {
        let mut contents = self.contents.lock();
        if let Some(slot) = contents.threads.get(thread)
            && slot.incarnation == incarnation
        {
            return slot.value.clone();
        }

        let value = T::default();
        let slot = Slot {
            value: value.clone(),
            incarnation,
            log_bytes: 0,
        };
        let evicted = contents.insert(thread, slot);
        drop(contents);
        drop(evicted);
        value
    }

    /// Notes the new size of a thread's log, if this incarnation is still in the cache.
    pub(super) fn resize(&self, thread: &str, incarnation: i64, log_bytes: usize) {
        let mut contents = self.contents.lock();
        let Some(slot) = contents.threads.get_mut(thread) else {
            return;
        };
        if slot.incarnation != incarnation {
            return;
        }

        let old_bytes = std::mem::replace(&mut slot.log_bytes, log_bytes);
        contents.log_bytes = contents.log_bytes - old_bytes + log_bytes;
        let evicted = contents.evict();
        drop(contents);
        drop(evicted);
    }
}

impl<T> Contents<T> {
    fn remove(&mut self, thread: &str) -> Option<Slot<T>> {
        let slot = self.threads.pop(thread)?;
        self.log_bytes -= slot.log_bytes;
        Some(slot)
    }

    /// Adds a slot, and returns those that made room for it.
    fn insert(&mut self, thread: &str, slot: Slot<T>) -> Vec<Slot<T>> {
        let replaced = self.remove(thread);
        self.log_bytes += slot.log_bytes;
        self.threads.put(thread.into(), slot);

        let mut evicted = self.evict();
        evicted.extend(replaced);
        evicted
    }

    /// Removes and returns the slots that are over the limits. The one that was used last stays.
    fn evict(&mut self) -> Vec<Slot<T>> {
        let mut evicted = Vec::new();
        while self.threads.len() > 1
            && (self.threads.len() > MAX_THREADS || self.log_bytes > MAX_LOG_BYTES)
            && let Some((_, oldest)) = self.threads.pop_lru()
        {
            self.log_bytes -= oldest.log_bytes;
            evicted.push(oldest);
        }
        evicted
    }
}
