//! Admits a run, and starts it under a supervisor.

use std::sync::Arc;
use std::time::Duration;

use axum::http::HeaderMap;
use futures_util::StreamExt;
use futures_util::stream::{self, BoxStream};
use handover::{Error, Run, RunHandle, Timestamp};
use parking_lot::Mutex;
use tokio::sync::OwnedSemaphorePermit;
use tokio::time::timeout;

use crate::auth::expiry;
use crate::runs::shutting_down;
use crate::runs::supervisor::{Supervisor, SupervisorTask};
use crate::runs::updates::{StallGuard, Update};
use crate::state::ServerState;
use crate::telemetry::RunSpans;

/// How long a streamed response waits for its run to be accepted before it sends its headers.
///
/// A queued run can wait much longer, and a proxy would give up on a response with no headers.
const HEADERS_TIMEOUT: Duration = Duration::from_secs(10);

/// A `Launch` is a run that the server is about to start, with the options for starting it.
#[must_use = "a run does nothing until it is spawned or streamed"]
pub(crate) struct Launch<'a, Kind> {
    state: &'a Arc<ServerState>,
    thread_id: &'a str,
    run: Run<Kind>,
    /// The headers of the request that asked for the run, if a request did.
    headers: Option<&'a HeaderMap>,
    /// The run's permit, if its request has taken one already.
    permit: Option<OwnedSemaphorePermit>,
    counts_towards_limit: bool,
    /// When the client's token expires, if it does.
    expires_at: Option<Timestamp>,
}

impl<'a, Kind> Launch<'a, Kind> {
    pub fn new(state: &'a Arc<ServerState>, thread_id: &'a str, run: Run<Kind>) -> Self {
        Self {
            state,
            thread_id,
            run,
            headers: None,
            permit: None,
            counts_towards_limit: true,
            expires_at: None,
        }
    }

    /// Makes the run's spans part of the trace that a request's headers name.
    pub fn continue_trace(mut self, headers: &'a HeaderMap) -> Self {
        self.headers = Some(headers);
        self
    }

    /// Ends the run's stream with an error when its client's token expires. The run goes on.
    pub fn stream_until(mut self, expires_at: Option<Timestamp>) -> Self {
        self.expires_at = expires_at;
        self
    }

    /// Has the run use a permit that its request has taken already.
    pub fn admitted(mut self, permit: OwnedSemaphorePermit) -> Self {
        self.permit = Some(permit);
        self
    }

    /// Lets the run start even if the server is full, or is waiting for its runs in a drain.
    pub fn exempt_from_limit(mut self) -> Self {
        self.counts_towards_limit = false;
        self
    }

    /// Starts a run whose events no client reads. After an error, nothing has run.
    pub fn spawn(mut self) -> Result<SupervisorTask, Error> {
        self.run = self.run.without_deltas();
        let (_handle, supervisor) = self.start()?;
        Ok(supervisor)
    }

    /// Starts the run, and returns its updates once it is accepted. A refusal is an error.
    pub async fn stream(self) -> Result<StallGuard, Error> {
        let expires_at = self.expires_at;
        let (handle, supervisor) = self.start()?;

        let acceptance = timeout(HEADERS_TIMEOUT, handle.accepted()).await;
        if let Ok(Err(refusal)) = acceptance {
            // The supervisor releases the run's permit, and words the refusal for the client.
            supervisor.outcome().await?;
            return Err(refusal);
        }

        let events = handle.map(Update::Event);
        let end = stream::once(supervisor.outcome()).map(Update::End);
        let mut updates = events.chain(end).boxed();
        if let Some(expires_at) = expires_at {
            updates = end_at_expiry(updates, expires_at);
        }
        Ok(StallGuard::new(updates))
    }

    fn start(mut self) -> Result<(RunHandle, SupervisorTask), Error> {
        let permit = self.admit()?;

        let state = self.state.clone();
        let mut run = self.run.on_event(move |event| state.metrics.record(event));
        if let Some(settings) = &self.state.span_settings {
            let spans = RunSpans::new(settings.clone(), self.thread_id, self.headers);
            let spans = Arc::new(Mutex::new(spans));
            let same_spans = spans.clone();
            run = run
                .on_event(move |event| spans.lock().record(event))
                .on_model_request(move |request, child| {
                    same_spans.lock().record_request(request, child);
                });
        }

        let handle = run.spawn();
        let supervisor = Supervisor {
            state: self.state.clone(),
            thread_id: self.thread_id.into(),
            control: handle.control(),
            _permit: permit,
        };
        Ok((handle, supervisor.spawn()))
    }

    /// Returns the run's permit if it needs one, or an error if the run may not start.
    fn admit(&mut self) -> Result<Option<OwnedSemaphorePermit>, Error> {
        let runs = &self.state.runs;
        if runs.drained().is_cancelled() {
            return Err(shutting_down());
        }
        if !self.counts_towards_limit {
            return Ok(None);
        }
        match self.permit.take() {
            Some(permit) => Ok(Some(permit)),
            None => Ok(Some(runs.admit_run()?)),
        }
    }
}

/// Passes a run's updates on until a token expires, and then ends with the error that says so.
fn end_at_expiry(
    updates: BoxStream<'static, Update>,
    expires_at: Timestamp,
) -> BoxStream<'static, Update> {
    let expired = Box::pin(expiry(Some(expires_at)));
    let until_expiry = stream::unfold(Some((updates, expired)), async |open| {
        let (mut updates, mut expired) = open?;
        let update = tokio::select! {
            biased;
            error = &mut expired => Update::End(Err(error)),
            update = updates.next() => update?,
        };
        let is_last = matches!(update, Update::End(_));
        Some((update, (!is_last).then_some((updates, expired))))
    });
    until_expiry.fuse().boxed()
}
