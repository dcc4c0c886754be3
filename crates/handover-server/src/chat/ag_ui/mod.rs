//! The AG-UI protocol, for chat front ends.
//!
//! Only what users and assistants said is taken from a client. Its tools, state, context and
//! answers to interrupts are left out, because they come from the user's browser.

mod edits;
mod input;
mod writer;

use axum::response::Response;
use futures_util::{StreamExt, stream};
use handover::{Code, Error, WhenBusy};

pub(crate) use self::input::RunAgentInput;
use self::writer::{EventWriter, RunIds};
use crate::chat::runs::ThreadRuns;
use crate::chat::{Translator, answer_last_message};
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

    let state = &request.state;
    let permit = state.runs.admit_stream()?;

    let runs = ThreadRuns::read(&state.store, &input.thread_id).await?;
    let replaced_run = edits::replaced_run(&input, &key, &runs);
    drop(runs);

    let conversation = input::parse_messages(input.messages)?;
    let run = answer_last_message(&state.thread(&input.thread_id), &conversation)?;
    let mut run = with_key(request.configure(run)?, &key)?;
    if let Some(replaced) = &replaced_run {
        // A user who has pressed "stop" may regenerate while the first version is still at work.
        run = run.replacing(replaced).when_busy(WhenBusy::Queue);
    }
    let updates = request.launch(&input.thread_id, run).stream().await?;

    let visibility = request.caller.visibility;
    let mut translator = Translator::new(EventWriter::new(ids, visibility), visibility);
    let frames = updates.flat_map(move |update| stream::iter(translator.translate(update)));
    Ok(sse::respond(permit, frames))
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
