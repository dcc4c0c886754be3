//! Decides whether a failed request to a model is tried again, and when.

use std::time::Duration;

use handover_core::{Code, Error};

use super::deltas::Deltas;
use crate::plumbing::backoff::Backoff;

/// The number of retries of a model for which none is set.
pub(super) const DEFAULT_RETRIES: usize = 2;

/// The pauses between attempts, where the provider asks for none.
const BACKOFF: Backoff =
    Backoff::new(Duration::from_millis(250), Duration::from_secs(8)).with_jitter();

/// A provider that asks for a longer pause is not waited for. Its error goes to the caller.
const LONGEST_PAUSE: Duration = Duration::from_secs(60);

/// Counts the retries of one request.
pub(super) struct Retries<'a> {
    /// The model's name, for the tracing event.
    model: &'a str,
    made: u32,
    allowed: usize,
}

impl<'a> Retries<'a> {
    pub(super) fn new(model: &'a str, allowed: usize) -> Self {
        Self {
            model,
            made: 0,
            allowed,
        }
    }

    /// Counts a retry and returns the pause before it, or returns `None` if the error is final.
    pub(super) fn next_pause(&mut self, error: &Error, deltas: &Deltas<'_>) -> Option<Duration> {
        // Errors of other codes, such as `Busy`, can be retryable too, but they are the caller's.
        let is_transient = error.code() == Code::Provider && error.is_retryable();
        let has_retries_left = (self.made as usize) < self.allowed;
        if !is_transient || !has_retries_left || !deltas.allows_retry() {
            return None;
        }

        let retry = self.made.saturating_add(1);
        let pause = match error.retry_after() {
            Some(asked) if asked > LONGEST_PAUSE => return None,
            Some(asked) => asked,
            None => BACKOFF.pause_after(retry),
        };
        self.made = retry;

        // The error's message is left out, since a provider may quote the conversation in it.
        tracing::warn!(
            model = self.model,
            retry,
            status = error.provider_status(),
            ?pause,
            "retrying a request to a model"
        );
        Some(pause)
    }
}
