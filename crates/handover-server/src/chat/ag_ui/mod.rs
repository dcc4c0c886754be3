//! The AG-UI protocol, for chat front ends.
//!
//! Only what users and assistants said is taken from a client. Its tools, state, context and
//! answers to interrupts are left out, because they come from the user's browser.

mod input;
mod writer;

use axum::response::Response;
use futures_util::stream;
use handover::{Code, Error};

pub(crate) use self::input::RunAgentInput;
use self::writer::{EventWriter, RunIds};
use crate::chat::{pop_new_message, stream_run};
use crate::error::ApiError;
use crate::extract::{ApiRequest, JsonBody, with_key};
use crate::{conversation, sse};

/// Answers the user's new message, or sends the thread's messages if there is no new one.
pub(crate) async fn run(
    request: ApiRequest,
    JsonBody(input): JsonBody<RunAgentInput>,
) -> Result<Response, ApiError> {
    let ids = RunIds {
        thread_id: input.thread_id.clone(),
        run_id: input.run_id.clone(),
    };
    let Some(key) = input.key_of_new_message() else {
        return Ok(send_snapshot(&request, &ids).await?);
    };

    let mut history = input::parse_messages(input.messages)?;
    let message = pop_new_message(&mut history)?;

    let run = request.state.thread(&input.thread_id).send(message);
    let run = with_key(run.client_history(history), &key)?;
    let run = request.configure(run)?;

    let launch = request.launch(&input.thread_id, run);
    let writer = EventWriter::new(ids, request.caller.visibility);
    Ok(stream_run(&request, launch, writer).await?)
}

/// Sends all of a thread's messages.
///
/// This is how a client learns what was added since its last run, by a person or after an approval.
async fn send_snapshot(request: &ApiRequest, ids: &RunIds) -> Result<Response, Error> {
    let permit = request.state.runs.admit_stream()?;

    let messages = match request.state.store.snapshot(&ids.thread_id).await {
        Ok(snapshot) => conversation::messages(&snapshot),
        Err(error) if error.code() == Code::UnknownThread => Vec::new(),
        Err(error) => return Err(error),
    };

    let frames = writer::snapshot_frames(ids, &messages);
    Ok(sse::respond(permit, stream::iter(frames)))
}
