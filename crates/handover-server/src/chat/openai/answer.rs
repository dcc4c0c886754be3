//! Runs a request that has been placed, and notes what its client is told.

use std::future::ready;
use std::sync::Arc;

use axum::http::StatusCode;
use futures_util::stream::{self, BoxStream};
use futures_util::{Stream, StreamExt};
use handover::{Error, Name, Outcome, Run, Sending};
use tokio::sync::OwnedSemaphorePermit;

use super::named::Ticket;
use super::unnamed::Seat;
use super::wire::{RUN_FAILED, SingleMessage};
use crate::chat::Translator;
use crate::error::{ApiError, status_of};
use crate::extract::ApiRequest;
use crate::runs::Update;
use crate::sse::Frame;
use crate::state::ServerState;

/// How a request is to be answered.
pub(super) enum Placement {
    /// By this run, which may have begun already.
    Run {
        thread: Name,
        run: Box<Run<Sending>>,
        receipt: Receipt,
    },
    /// With the outcome of an earlier request that had its message, so that nothing runs.
    Known(Box<Outcome>),
}

impl Placement {
    /// Returns the thread that the answer comes from.
    pub fn thread(&self) -> Name {
        match self {
            Self::Run { thread, .. } => thread.clone(),
            Self::Known(outcome) => outcome.thread.clone().unwrap_or_default(),
        }
    }
}

/// A `Receipt` records that a client has had its answer. Until then an equal request joins its run.
pub(super) enum Receipt {
    Named(Box<Ticket>),
    Unnamed(Box<Seat>),
}

impl Receipt {
    fn start(&mut self) {
        if let Self::Unnamed(seat) = self {
            seat.start();
        }
    }

    /// Records a run's end, just before its client is told this text.
    async fn deliver(self, state: &ServerState, outcome: &Outcome, text: &str) {
        // A failed run has given no answer, so an equal request resumes it.
        if outcome.error.is_some() {
            return self.give_up(state).await;
        }
        let result = match self {
            Self::Named(ticket) => ticket.deliver().await,
            Self::Unnamed(seat) => seat.deliver(outcome, text).await,
        };
        // The client still gets its answer. Its next message finds the thread by the question.
        report_failure(state, result);
    }

    /// Records an error, just before the client is told of it.
    async fn fail(self, state: &ServerState, error: &Error) {
        let is_refusal = error.run().is_none() && status_of(error).is_client_error();
        if !is_refusal {
            return self.give_up(state).await;
        }
        let result = match self {
            Self::Named(ticket) => ticket.refuse().await,
            Self::Unnamed(seat) => seat.refuse().await,
        };
        report_failure(state, result);
    }

    async fn give_up(self, state: &ServerState) {
        if let Self::Unnamed(seat) = self {
            report_failure(state, seat.release().await);
        }
    }
}

fn report_failure(state: &ServerState, result: Result<(), Error>) {
    if let Err(error) = result {
        state.report(&error);
    }
}

/// Returns the outcome for a response that is not streamed.
pub(super) async fn whole(
    request: &ApiRequest,
    placement: Placement,
    permit: OwnedSemaphorePermit,
) -> Result<Outcome, ApiError> {
    let (thread, run, mut receipt) = match placement {
        Placement::Run {
            thread,
            run,
            receipt,
        } => (thread, run, receipt),
        Placement::Known(outcome) => return Ok(*outcome),
    };

    let task = request.launch(&thread, *run).admitted(permit).spawn()?;
    receipt.start();
    match task.outcome().await {
        Ok(outcome) => {
            let text = outcome.text_for_user();
            receipt.deliver(&request.state, &outcome, text).await;
            Ok(outcome)
        }
        Err(error) => {
            receipt.fail(&request.state, &error).await;
            Err(api_error(error))
        }
    }
}

/// Returns the frames of a streamed response.
pub(super) async fn in_chunks<Writer: SingleMessage>(
    request: &ApiRequest,
    placement: Placement,
    permit: OwnedSemaphorePermit,
    writer: Writer,
) -> Result<impl Stream<Item = Frame> + use<Writer>, ApiError> {
    let (updates, receipt) = match placement {
        Placement::Run {
            thread,
            run,
            mut receipt,
        } => {
            receipt.start();
            match request
                .launch(&thread, *run)
                .admitted(permit)
                .stream()
                .await
            {
                Ok(updates) => (updates.boxed(), Some(receipt)),
                Err(error) => {
                    receipt.fail(&request.state, &error).await;
                    return Err(api_error(error));
                }
            }
        }
        Placement::Known(outcome) => {
            let end = Update::End(Ok(*outcome));
            (stream::once(ready(end)).boxed(), None)
        }
    };

    let chunks = Chunks {
        state: request.state.clone(),
        updates,
        translator: Translator::new(writer, request.caller.visibility),
        receipt,
    };
    let batches = stream::unfold(chunks, async |mut chunks| {
        let frames = chunks.next_frames().await?;
        Some((stream::iter(frames), chunks))
    });
    Ok(batches.flatten())
}

/// A streamed response on its way to the client.
struct Chunks<P> {
    state: Arc<ServerState>,
    updates: BoxStream<'static, Update>,
    translator: Translator<P>,
    receipt: Option<Receipt>,
}

impl<P: SingleMessage> Chunks<P> {
    async fn next_frames(&mut self) -> Option<Vec<Frame>> {
        let update = self.updates.next().await?;
        let Update::End(result) = update else {
            return Some(self.translator.translate(update));
        };

        // The client may send its next request as soon as it has these frames.
        let frames = self.translator.translate(Update::End(result.clone()));
        match (self.receipt.take(), result) {
            (Some(receipt), Ok(outcome)) => {
                let text = self.translator.protocol.content();
                receipt.deliver(&self.state, &outcome, text).await;
            }
            // Whatever ended the stream, its run may be going on.
            (Some(receipt), Err(_)) => receipt.give_up(&self.state).await,
            (None, _) => {}
        }
        Some(frames)
    }
}

/// Gives an error that stopped a run the status of a failed run.
///
/// A 503 stays as it is. The server or its store is away for now, and a retry joins the run.
fn api_error(error: Error) -> ApiError {
    let status = status_of(&error);
    let error = ApiError::from(error);
    if status.is_server_error() && status != StatusCode::SERVICE_UNAVAILABLE {
        return error.with_status(RUN_FAILED);
    }
    error
}
