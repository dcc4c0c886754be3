//! Keeps recently used threads in their folded form, so that a thread's next run reads only the
//! records that were added since its last one.
//!
//! A log only grows, so a cached thread can be behind its log but never wrong.

use handover_core::{Name, ThreadState};
use lru::LruCache;
use parking_lot::Mutex;

use super::lease::Lease;

/// The most threads that the cache holds.
const MAX_THREADS: usize = 256;
/// The most bytes that the logs of all cached threads may have together.
const MAX_LOG_BYTES: usize = 64 * 1024 * 1024;

/// A thread's folded state, and the size of the log that it was folded from.
#[derive(Default)]
pub(crate) struct CachedThread {
    pub state: ThreadState,
    pub log_bytes: usize,
}

/// A cache of folded threads, which evicts those that were used least recently.
pub(super) struct ThreadCache {
    contents: Mutex<Contents>,
}

struct Contents {
    threads: LruCache<Key, CachedThread>,
    /// The sum of `log_bytes` over `threads`.
    log_bytes: usize,
}

/// The incarnation is part of the key because a deleted thread's id can be used again.
#[derive(PartialEq, Eq, Hash)]
struct Key {
    thread: Name,
    incarnation: i64,
}

impl ThreadCache {
    pub(super) fn new() -> Self {
        let contents = Contents {
            threads: LruCache::unbounded(),
            log_bytes: 0,
        };
        Self {
            contents: Mutex::new(contents),
        }
    }

    /// Removes the leased thread from the cache and returns it, if it was there.
    pub(super) fn take(&self, lease: &Lease) -> Option<CachedThread> {
        let mut contents = self.contents.lock();
        let thread = contents.threads.pop(&Key::of(lease))?;
        contents.log_bytes -= thread.log_bytes;
        Some(thread)
    }

    /// Adds the leased thread, and evicts others until the cache is within its limits.
    pub(super) fn insert(&self, lease: &Lease, thread: CachedThread) {
        let mut evicted = Vec::new();
        let mut contents = self.contents.lock();

        contents.log_bytes += thread.log_bytes;
        if let Some(replaced) = contents.threads.put(Key::of(lease), thread) {
            contents.log_bytes -= replaced.log_bytes;
            evicted.push(replaced);
        }

        while contents.threads.len() > MAX_THREADS || contents.log_bytes > MAX_LOG_BYTES {
            let Some((_, oldest)) = contents.threads.pop_lru() else {
                break;
            };
            contents.log_bytes -= oldest.log_bytes;
            evicted.push(oldest);
        }

        // Freeing a long thread takes a while, so the lock is released first.
        drop(contents);
        drop(evicted);
    }
}

impl Key {
    fn of(lease: &Lease) -> Self {
        Self {
            thread: lease.thread.clone(),
            incarnation: lease.incarnation,
        }
    }
}
