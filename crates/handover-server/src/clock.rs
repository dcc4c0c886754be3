//! The system's clock.

use std::time::UNIX_EPOCH;

use handover::Timestamp;

/// Returns the number of seconds since 1970, or zero if the clock is set to an earlier time.
pub(crate) fn unix_seconds() -> u64 {
    UNIX_EPOCH.elapsed().unwrap_or_default().as_secs()
}

/// Returns the number of milliseconds since 1970, or zero if the clock is set to an earlier time.
pub(crate) fn unix_millis() -> Timestamp {
    let millis = UNIX_EPOCH.elapsed().unwrap_or_default().as_millis();
    millis.try_into().unwrap_or(Timestamp::MAX)
}
