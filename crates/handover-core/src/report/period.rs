//! When a report begins, and which day a run belongs to.

use std::str::FromStr;
use std::time::{Duration, UNIX_EPOCH};

use crate::error::{Code, Error};
use crate::log::Timestamp;

const DAY_MS: u64 = 24 * 60 * 60 * 1000;

/// The end of the year 9999. An imported log can claim a later time, which has no date.
pub(super) const LATEST_TIME: Timestamp = 253_402_300_799_999;

/// `Since` says when the period of a report or a replay begins.
///
/// It is parsed from a duration such as `7d`, a date such as `2026-01-31`, or a time such as
/// `2026-01-31T12:00:00Z`. Dates and times are in UTC.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Since {
    /// The period begins this long before the report is made.
    Ago(Duration),
    /// The period begins at this time.
    Time(Timestamp),
}

impl Since {
    /// Returns when the period begins, for a report that is made at the time `now`.
    pub fn resolve(self, now: Timestamp) -> Timestamp {
        match self {
            Self::Ago(duration) => now.saturating_sub(millis(duration)),
            Self::Time(time) => time.min(LATEST_TIME),
        }
    }
}

impl From<Duration> for Since {
    fn from(age: Duration) -> Self {
        Self::Ago(age)
    }
}

impl FromStr for Since {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let text = text.trim();
        if let Ok(duration) = humantime::parse_duration(text) {
            return Ok(Self::Ago(duration));
        }

        let midnight = format!("{text}T00:00:00Z");
        match parse_time(text).or_else(|| parse_time(&midnight)) {
            Some(time) => Ok(Self::Time(time)),
            None => Err(Error::new(
                Code::InvalidInput,
                "`since` is neither a duration nor a date",
                "write it as 7d, 12h, 2026-01-31 or 2026-01-31T12:00:00Z",
            )),
        }
    }
}

fn parse_time(text: &str) -> Option<Timestamp> {
    let time = humantime::parse_rfc3339_weak(text).ok()?;
    time.duration_since(UNIX_EPOCH).ok().map(millis)
}

fn millis(duration: Duration) -> u64 {
    u64::try_from(duration.as_millis()).unwrap_or(u64::MAX)
}

/// A `Day` counts the days since the Unix epoch, in UTC.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Day(u64);

impl Day {
    pub fn of(time: Timestamp) -> Self {
        Self(time.min(LATEST_TIME) / DAY_MS)
    }

    /// Returns the date in the form `2026-01-31`.
    pub fn date(self) -> String {
        let midnight = UNIX_EPOCH + Duration::from_millis(self.0 * DAY_MS);
        let mut text = humantime::format_rfc3339_seconds(midnight).to_string();
        text.truncate("2026-01-31".len());
        text
    }
}
