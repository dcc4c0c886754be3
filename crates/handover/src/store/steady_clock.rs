//! The clock by which leases, tickets, notices and holds run out in this process's memory.
//!
//! It starts at the time of day, and then ignores every change to the machine's clock.

use std::sync::LazyLock;
use std::time::{Duration, Instant};

use handover_core::Timestamp;

use crate::plumbing::clock::{now, skipped_time};

/// One moment, on the machine's monotonic clock and as the time of day.
static START: LazyLock<(Instant, Timestamp)> = LazyLock::new(|| (Instant::now(), now()));

/// Returns the present time.
pub(super) fn steady_now() -> Timestamp {
    time_after(Duration::ZERO)
}

/// Returns the time that lies `duration` ahead.
pub(super) fn time_after(duration: Duration) -> Timestamp {
    let (instant, time_of_day) = *START;
    let since_start = (instant.elapsed() + skipped_time()).saturating_add(duration);
    let millis = u64::try_from(since_start.as_millis()).unwrap_or(u64::MAX);
    time_of_day.saturating_add(millis)
}
