//! The time of day. The core never reads it; the driver passes it in.

use std::time::UNIX_EPOCH;

use handover_core::Timestamp;

/// Returns the milliseconds since the Unix epoch, or 0 if the clock is set before it.
pub(crate) fn now() -> Timestamp {
    let since_epoch = UNIX_EPOCH.elapsed().unwrap_or_default();
    since_epoch.as_millis() as u64
}
