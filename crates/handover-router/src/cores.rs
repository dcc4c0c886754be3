//! Keeps a piece of work on one core.
//!
//! The libraries for matrices spread each product over all threads of the pool that they find
//! themselves in. For one short text, waking those threads costs more than they save.

use std::num::NonZero;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread::available_parallelism;

use rayon::{ThreadPool, ThreadPoolBuilder};

use crate::Error;

/// `Cores` holds a pool of one thread for each of the machine's cores.
pub(crate) struct Cores {
    pools: Vec<ThreadPool>,
    next: AtomicUsize,
}

impl Cores {
    pub fn new() -> Result<Self, Error> {
        let count = available_parallelism().map_or(1, NonZero::get);
        let pools: Result<_, _> = (0..count).map(|_| pool_of_one_thread()).collect();
        Ok(Self {
            pools: pools?,
            next: AtomicUsize::new(0),
        })
    }

    pub fn count(&self) -> usize {
        self.pools.len()
    }

    /// Does `work` on the core whose turn it is, and waits for the result.
    pub fn run<T: Send>(&self, work: impl FnOnce() -> T + Send) -> T {
        let turn = self.next.fetch_add(1, Ordering::Relaxed);
        self.run_on(turn % self.count(), work)
    }

    /// Does `work` on the core with this index, and waits for the result.
    pub fn run_on<T: Send>(&self, core: usize, work: impl FnOnce() -> T + Send) -> T {
        self.pools[core].install(work)
    }
}

/// Does `work` on one core. Learning would otherwise take all of them, also from a server.
pub fn on_one_core<T: Send>(work: impl FnOnce() -> T + Send) -> Result<T, Error> {
    Ok(pool_of_one_thread()?.install(work))
}

fn pool_of_one_thread() -> Result<ThreadPool, Error> {
    Ok(ThreadPoolBuilder::new().num_threads(1).build()?)
}
