//! Decides whether a failed request to a model is tried again, and when.

use std::time::Duration;

use handover_core::{Code, Error};
use tokio::time::Instant;

use super::deltas::Deltas;
use crate::plumbing::backoff::Backoff;

/// The number of retries of a model for which none is set.
pub(super) const DEFAULT_RETRIES: usize = 2;

/// How long a model with no set number of retries goes on trying while it is rate limited.
const RATE_LIMIT_PATIENCE: Duration = Duration::from_secs(40);

/// The statuses with which a provider asks for fewer requests. 529 is Anthropic's "overloaded".
const RATE_LIMIT_STATUSES: [u16; 2] = [429, 529];

/// The shortest pauses between attempts. A provider may ask for longer ones.
const BACKOFF: Backoff =
    Backoff::new(Duration::from_millis(250), Duration::from_secs(8)).with_jitter();

/// A provider that asks for a longer pause is not waited for. Its error goes to the caller.
const LONGEST_PAUSE: Duration = Duration::from_secs(60);

/// Counts the retries of one request.
pub(super) struct Retries<'a> {
    /// The model's name, for the tracing event.
    model: &'a str,
    made: u32,
    /// The number of retries that was set, if any was.
    limit: Option<usize>,
    /// How many of the retries were for anything but a rate limit.
    made_for_faults: usize,
    first_rate_limit: Option<Instant>,
}

impl<'a> Retries<'a> {
    pub(super) fn new(model: &'a str, limit: Option<usize>) -> Self {
        Self {
            model,
            made: 0,
            limit,
            made_for_faults: 0,
            first_rate_limit: None,
        }
    }

    /// Counts a retry and returns the pause before it, or returns `None` if the error is final.
    pub(super) fn next_pause(&mut self, error: &Error, deltas: &Deltas<'_>) -> Option<Duration> {
        // Errors of other codes, such as `Busy`, can be retryable too, but they are the caller's.
        let is_transient = error.code() == Code::Provider && error.is_retryable();
        if !is_transient || !deltas.allows_retry() || !self.take_retry(error) {
            return None;
        }

        let retry = self.made.saturating_add(1);
        let backoff = BACKOFF.pause_after(retry);
        let pause = match error.retry_after() {
            Some(asked) if asked > LONGEST_PAUSE => return None,
            Some(asked) => asked.max(backoff),
            None => backoff,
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

    /// Counts a transient error against its allowance, and returns whether that covers a retry.
    fn take_retry(&mut self, error: &Error) -> bool {
        let made = self.made as usize;
        if let Some(limit) = self.limit {
            return made < limit;
        }

        // A rate limit passes by itself, so it is allowed a time and not a number of tries.
        if let Some(status) = error.provider_status()
            && RATE_LIMIT_STATUSES.contains(&status)
        {
            let since = self.first_rate_limit.get_or_insert_with(Instant::now);
            return since.elapsed() < RATE_LIMIT_PATIENCE || made < DEFAULT_RETRIES;
        }

        self.made_for_faults += 1;
        self.made_for_faults <= DEFAULT_RETRIES
    }
}
