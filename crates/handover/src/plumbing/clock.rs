//! The time of day. The core never reads it; the driver passes it in.

use std::time::{Duration, Instant, UNIX_EPOCH};

use handover_core::Timestamp;

/// Returns the milliseconds since the Unix epoch, or 0 if the clock is set before it.
pub(crate) fn now() -> Timestamp {
    let since_epoch = UNIX_EPOCH.elapsed().unwrap_or_default();
    (since_epoch + skipped_time()).as_millis() as u64
}

/// Returns how far tokio's clock is ahead of the machine's, which it is only if a test paused it.
///
/// With this added, leases and approvals run out in step with that test's sleeps.
pub(crate) fn skipped_time() -> Duration {
    let on_tokios_clock = tokio::time::Instant::now().into_std();
    on_tokios_clock.saturating_duration_since(Instant::now())
}
