//! Leases, which give one run at a time the right to write to a thread.

use std::time::Duration;

use handover_core::{Code, Error, Name, Timestamp};

/// How long a lease lasts without renewal, in the stores that come with handover.
pub const LEASE_TIME: Duration = Duration::from_secs(10);

/// A `Lease` is the right to append to one thread.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Lease {
    /// The thread's id.
    pub thread: Name,
    /// A number that tells this thread from a deleted one with the same id.
    ///
    /// It can be a constant in a database from which no thread is ever removed.
    pub incarnation: i64,
    /// A number that differs from that of every earlier lease on this incarnation.
    pub epoch: i64,
    /// The number of records that the log had when the lease was granted.
    pub len: usize,
}

impl Lease {
    /// Creates the error for using this lease when it is no longer valid.
    pub fn lost(&self) -> Error {
        let thread = &self.thread;
        Error::new(
            Code::LeaseLost,
            format!("another process took over the thread `{thread}` while this one stalled"),
            "look at the thread: that process finishes the run",
        )
    }
}

/// The result of asking for a lease with [`Backend::acquire`](super::Backend::acquire).
#[derive(Debug)]
pub enum Acquired {
    /// The caller now holds the thread.
    Granted(Lease),
    /// Someone else holds the thread.
    Held {
        /// When the holder's lease expires, unless it is renewed.
        expires: Timestamp,
        /// The number of records in the log.
        len: usize,
    },
}

/// A `Signal` is what a backend tells the holder of a lease at each renewal and append.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Signal {
    /// The run may go on.
    Continue,
    /// Someone asked for the run to stop.
    Cancel,
}

impl Signal {
    /// Returns the signal for a thread's stored flag that says whether a cancel was requested.
    pub(super) fn from_cancel_flag(is_requested: bool) -> Self {
        if is_requested {
            Self::Cancel
        } else {
            Self::Continue
        }
    }
}
