//! Ends a request on which the server has gone silent. A slow reply may take as long as it needs.

use std::pin::Pin;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::{Instant, timeout};

use crate::model::ProviderFailure;
use crate::model::failure::FailureKind;

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(120);

/// For how many timeouts a server may send nothing but signs of life, such as pings.
const TIMEOUTS_WITHOUT_PROGRESS: u32 = 5;

/// A `SilenceLimit` knows when the server of one request was last heard from.
pub(super) struct SilenceLimit {
    max_silence: Duration,
    max_without_progress: Duration,
    heard: Mutex<Heard>,
}

#[derive(Clone, Copy)]
struct Heard {
    anything: Instant,
    progress: Instant,
}

impl SilenceLimit {
    /// Starts the clock for a request. `timeout` is the provider's, if one was set.
    pub(super) fn start(timeout: Option<Duration>, is_streamed: bool) -> Self {
        let usual = timeout.unwrap_or(DEFAULT_TIMEOUT);
        let max_without_progress = usual.saturating_mul(TIMEOUTS_WITHOUT_PROGRESS);

        // A server is silent for all the time in which it writes a reply that is not streamed.
        let max_silence = if is_streamed || timeout.is_some() {
            usual
        } else {
            max_without_progress
        };

        let now = Instant::now();
        let heard = Heard {
            anything: now,
            progress: now,
        };
        Self {
            max_silence,
            max_without_progress,
            heard: Mutex::new(heard),
        }
    }

    /// Notes that bytes have arrived.
    pub(super) fn note_bytes(&self) {
        self.heard.lock().anything = Instant::now();
    }

    /// Notes that the last bytes held a part of the reply.
    pub(super) fn note_progress(&self) {
        let mut heard = self.heard.lock();
        heard.progress = heard.anything;
    }

    /// Waits for the reading of a reply, unless the limit is reached first.
    pub(super) async fn watch(
        &self,
        mut reading: Pin<&mut impl Future<Output = Result<(), ProviderFailure>>>,
    ) -> Result<(), ProviderFailure> {
        let mut time_left = self.max_silence;
        loop {
            let elapsed = match timeout(time_left, &mut reading).await {
                Ok(result) => return result,
                Err(elapsed) => elapsed,
            };
            time_left = self.time_left().map_err(|description| {
                ProviderFailure::new(FailureKind::TimedOut, description).with_source(elapsed)
            })?;
        }
    }

    /// Returns the time until the limit is reached, or else says how it was reached.
    fn time_left(&self) -> Result<Duration, String> {
        let Self {
            max_silence,
            max_without_progress,
            ..
        } = *self;
        let heard = *self.heard.lock();

        let for_bytes = max_silence.saturating_sub(heard.anything.elapsed());
        if for_bytes.is_zero() {
            return Err(format!("timed out after {max_silence:?} of silence"));
        }
        let for_progress = max_without_progress.saturating_sub(heard.progress.elapsed());
        if for_progress.is_zero() {
            return Err(format!(
                "timed out after {max_without_progress:?} in which its reply did not go on"
            ));
        }
        Ok(for_bytes.min(for_progress))
    }
}
