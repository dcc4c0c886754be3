//! OpenAI's Responses API.

mod input;
mod writer;

use axum::response::Response;
use handover::{Code, Error, Name};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use self::input::Items;
use self::writer::{EventWriter, ResponseObject};
use super::anchor::Anchor;
use super::models::MODEL;
use super::unnamed::follows_request;
use super::{Chat, ChatInput, EndUser, answer, place, thread_in_header};
use crate::chat::unanswered;
use crate::error::{ApiError, invalid_input};
use crate::extract::{ApiRequest, JsonBody};
use crate::sse;

/// What the id of a response begins with. The rest is the id of its anchor.
const RESPONSE_PREFIX: &str = "resp_";

/// What the id of a response's message begins with. The rest is the same.
const MESSAGE_PREFIX: &str = "msg_";

/// A request in the format of OpenAI's Responses API.
///
/// Other fields are ignored, because the team has its own instructions, tools and settings.
#[derive(Deserialize, JsonSchema)]
pub(crate) struct ResponseRequest {
    /// The model's name, which may be anything. The response repeats it.
    model: Option<String>,
    /// The user's message as text, or a list of items that ends with it.
    input: Value,
    /// The id of the response that `input` follows.
    previous_response_id: Option<String>,
    /// The id of the stored thread to go on with, as in `X-Thread-Id`.
    conversation: Option<Conversation>,
    stream: Option<bool>,
    /// This must not be true.
    background: Option<bool>,
    #[serde(flatten)]
    end_user: EndUser,
}

/// The id of a thread, by itself or in an object.
#[derive(Deserialize, JsonSchema)]
#[serde(untagged)]
enum Conversation {
    Id(Name),
    Object { id: Name },
}

/// Answers the last message of a request's input.
pub(crate) async fn create(
    request: ApiRequest,
    JsonBody(mut body): JsonBody<ResponseRequest>,
) -> Result<Response, ApiError> {
    if body.background == Some(true) {
        let hint = "leave it out; a run goes on if its client leaves, and a repeat joins it";
        return Err(invalid_input("`background` is not supported", hint).into());
    }

    // A request may have to wait for an equal one, and counts towards the limits while it does.
    let run_permit = request.state.runs.admit_run()?;
    let chat = read_chat(&request, &mut body).await?;
    let mut anchor = Anchor::new(&chat);
    let model = body.model.unwrap_or_else(|| MODEL.to_owned());
    let object = ResponseObject::new(&anchor.id, model, body.previous_response_id);

    if body.stream == Some(true) {
        let stream_permit = request.admit_stream()?;
        let placement = place(&request, chat).await?;
        anchor.thread = placement.thread();
        let writer = EventWriter::new(object);
        let frames = answer::in_chunks(&request, placement, run_permit, writer).await?;

        // A client that stops the stream keeps the id, and may go on from there.
        save(&anchor, &request).await;
        return Ok(sse::respond(stream_permit, frames));
    }

    let placement = place(&request, chat).await?;
    anchor.thread = placement.thread();
    let outcome = answer::whole(&request, placement, run_permit).await?;
    save(&anchor, &request).await;
    Ok(object.response(&request.caller.visibility.outcome(outcome)))
}

/// Stores an anchor. A failure is only reported, since the client must still get its answer.
async fn save(anchor: &Anchor, request: &ApiRequest) {
    if let Err(error) = anchor.save(request).await {
        request.state.report(&error);
    }
}

async fn read_chat(request: &ApiRequest, body: &mut ResponseRequest) -> Result<Chat, Error> {
    let mut items = Items::read(body.input.take())?;

    // A reference that is unknown, such as to another provider's answer, only leaves a gap.
    let mut anchor = None;
    if let Some(id) = items.last_reference() {
        anchor = Anchor::find(request, id).await?;
    }
    if anchor.is_some() {
        items.start_after_last_reference();
    } else if let Some(id) = &body.previous_response_id {
        anchor = Some(find_response(request, id).await?);
    }

    let named_thread = named_thread(request, body, anchor.as_ref())?;
    let chat_of = |conversation| {
        let input = ChatInput {
            conversation,
            named_thread: named_thread.clone(),
            anchor: anchor.as_ref(),
            end_user: &body.end_user,
        };
        Chat::new(request, input)
    };
    let mut chat = chat_of(items.into_conversation())?;

    // The thread has none of the messages after an answer, unless they come as a burst.
    let count = unanswered::count(&chat.conversation);
    if anchor.is_none() || count < 2 || follows_request(&request.state.store, &chat).await? {
        return Ok(chat);
    }
    unanswered::merge_last(&mut chat.conversation, count);
    chat_of(chat.conversation)
}

async fn find_response(request: &ApiRequest, id: &str) -> Result<Anchor, Error> {
    if let Some(id) = id.strip_prefix(RESPONSE_PREFIX)
        && let Some(anchor) = Anchor::find(request, id).await?
    {
        return Ok(anchor);
    }
    Err(Error::new(
        Code::NotFound,
        "`previous_response_id` names no response that this caller was given, or its thread is gone",
        "send the whole conversation in `input` instead",
    ))
}

/// Returns the thread that a request names, or that the request before it named.
fn named_thread(
    request: &ApiRequest,
    body: &ResponseRequest,
    anchor: Option<&Anchor>,
) -> Result<Option<Name>, Error> {
    let mut threads = Vec::from_iter(thread_in_header(request)?);
    if let Some(Conversation::Id(id) | Conversation::Object { id }) = &body.conversation {
        threads.push(id.clone());
    }
    if let Some(anchor) = anchor
        && (anchor.is_named || !threads.is_empty())
    {
        threads.push(anchor.thread.clone());
    }

    threads.dedup();
    if threads.len() > 1 {
        return Err(invalid_input(
            "`X-Thread-Id`, `conversation` and the earlier response name different threads",
            "send only one of them",
        ));
    }
    Ok(threads.pop())
}
