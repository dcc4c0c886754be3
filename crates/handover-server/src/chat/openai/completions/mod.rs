//! OpenAI's Chat Completions API.

mod writer;

use axum::response::Response;
use handover::store::parse_chat;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use self::writer::{ChunkWriter, Completion};
use super::models::MODEL;
use super::{Chat, ChatInput, EndUser, answer, place, thread_in_header};
use crate::error::{ApiError, invalid_input};
use crate::extract::{ApiRequest, JsonBody};
use crate::sse;

/// A request in OpenAI's chat format.
///
/// Other fields are ignored, because the team has its own tools and settings.
#[derive(Deserialize, JsonSchema)]
pub(crate) struct ChatRequest {
    /// The model's name, which may be anything. The response repeats it.
    model: Option<String>,
    /// The conversation. The last message must be the user's.
    messages: Vec<Value>,
    stream: Option<bool>,
    stream_options: Option<StreamOptions>,
    /// The number of answers, which must be 1.
    n: Option<u32>,
    #[serde(flatten)]
    end_user: EndUser,
}

/// The options for a streamed response.
#[derive(Default, Deserialize, JsonSchema)]
struct StreamOptions {
    /// Whether a last chunk reports the tokens that were used.
    include_usage: Option<bool>,
}

/// Answers the last message of a conversation.
pub(crate) async fn create(
    request: ApiRequest,
    JsonBody(body): JsonBody<ChatRequest>,
) -> Result<Response, ApiError> {
    if body.n.is_some_and(|choices| choices != 1) {
        let message = "`n` is not 1, and a team answers once";
        return Err(invalid_input(message, "leave it out").into());
    }
    let input = ChatInput {
        conversation: parse_chat(&body.messages)?,
        anchor: None,
        named_thread: thread_in_header(&request)?,
        end_user: &body.end_user,
    };
    let chat = Chat::new(&request, input)?;
    let completion = Completion::new(body.model.unwrap_or_else(|| MODEL.to_owned()));
    drop(body.messages);

    // A request may have to wait for an equal one, and counts towards the limits while it does.
    let run_permit = request.state.runs.admit_run()?;
    if body.stream == Some(true) {
        let stream_permit = request.admit_stream()?;
        let placement = place(&request, chat).await?;
        let writer = ChunkWriter::new(completion, body.stream_options.unwrap_or_default());
        let frames = answer::in_chunks(&request, placement, run_permit, writer).await?;
        return Ok(sse::respond(stream_permit, frames));
    }

    let placement = place(&request, chat).await?;
    let outcome = answer::whole(&request, placement, run_permit).await?;
    Ok(completion.response(&request.caller.visibility.outcome(outcome)))
}
