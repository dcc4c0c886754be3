//! How long to wait between the tries of something that keeps failing.

use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};

/// A schedule of pauses, each twice as long as the one before, up to a limit.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Backoff {
    schedule: ExponentialBuilder,
    longest: Duration,
}

impl Backoff {
    /// Creates a schedule that starts at `first` and stops growing at `longest`.
    pub(crate) const fn new(first: Duration, longest: Duration) -> Self {
        let schedule = ExponentialBuilder::new()
            .with_min_delay(first)
            .with_max_delay(longest)
            .without_max_times();
        Self { schedule, longest }
    }

    /// Lengthens each pause by a random share, so that clients that failed together do not all
    /// try again together.
    pub(crate) const fn with_jitter(mut self) -> Self {
        self.schedule = self.schedule.with_jitter();
        self
    }

    /// Returns the pauses, without end.
    pub(crate) fn pauses(self) -> impl Iterator<Item = Duration> + Send {
        self.schedule.build()
    }

    /// Returns the pause that follows this many failures.
    pub(crate) fn pause_after(self, failures: u32) -> Duration {
        // Any schedule has reached its limit after this many doublings.
        const MOST_DOUBLINGS: u32 = 64;

        let doublings = failures.saturating_sub(1).min(MOST_DOUBLINGS);
        let pause = self.pauses().nth(doublings as usize);
        pause.unwrap_or(self.longest)
    }
}
