//! Keeps a process that has lost its thread from starting a tool.
//!
//! The store refuses the records of such a process. But a process can also freeze after a tool's
//! start was stored, and wake when another has long finished the run without that tool.

use std::time::{Duration, SystemTime};

use handover_core::Error;
use parking_lot::Mutex;
use tokio::time::Instant;

use crate::store::{Lease, Signal, Store};

/// A `Fence` knows for how long a lease is sure to last.
pub(in crate::run) struct Fence {
    store: Store,
    lease: Lease,
    /// When the last request that extended the lease was sent.
    confirmed_at: Mutex<Option<Moment>>,
}

/// A time on both of this machine's clocks.
///
/// The steady clock stands still while the machine is suspended, and the other can be set back.
#[derive(Clone, Copy)]
pub(super) struct Moment {
    steady: Instant,
    wall: SystemTime,
}

impl Fence {
    pub(super) fn new(store: Store, lease: Lease) -> Self {
        Self {
            store,
            lease,
            confirmed_at: Mutex::new(None),
        }
    }

    /// Notes that a request which was sent at `asked_at` has extended the lease.
    pub(super) fn confirm(&self, asked_at: Moment) {
        *self.confirmed_at.lock() = Some(asked_at);
    }

    pub(super) async fn renew(&self) -> Result<Signal, Error> {
        let asked_at = Moment::now();
        let signal = self.store.renew(&self.lease).await?;
        self.confirm(asked_at);
        Ok(signal)
    }

    /// Returns once no other process can have the thread, which usually takes no request.
    pub(super) async fn ensure_held(&self) -> Result<(), Error> {
        while !self.is_sure_to_last() {
            self.renew().await?;
        }
        Ok(())
    }

    fn is_sure_to_last(&self) -> bool {
        // The other half is the margin for the tool to get going.
        let trusted_time = self.store.lease_time() / 2;
        let confirmed_at = *self.confirmed_at.lock();
        confirmed_at.is_some_and(|moment| moment.elapsed() < trusted_time)
    }
}

impl Moment {
    pub(super) fn now() -> Self {
        Self {
            steady: Instant::now(),
            wall: SystemTime::now(),
        }
    }

    fn elapsed(self) -> Duration {
        let on_the_wall = self.wall.elapsed().unwrap_or_default();
        self.steady.elapsed().max(on_the_wall)
    }
}
