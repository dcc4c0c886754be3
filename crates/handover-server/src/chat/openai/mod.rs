//! The team as one model behind OpenAI's Chat Completions API.
//!
//! Only what users and assistants said is taken from a client. Its system messages, tools, calls
//! and results are left out.

mod answer;
mod completion;
mod digests;
mod named;
mod unnamed;

use axum::Json;
use axum::response::Response;
use handover::store::parse_chat;
use handover::{Context, Error, Message, Run, Sending, Timestamp};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use self::answer::{Placement, Receipt};
use self::completion::{ChunkWriter, Completion};
use self::digests::Digest;
pub(crate) use self::unnamed::{LocalRequests, expire_idle_chats};
use crate::auth::Role;
use crate::chat::{answer_last_message, no_new_message};
use crate::clock::unix_millis;
use crate::error::{ApiError, invalid_input, status_of};
use crate::extract::{ApiRequest, JsonBody};
use crate::sse;

/// The name of the one model that the server lists.
const MODEL: &str = "handover";

/// For how long an equal request may be taken for a repeat of an earlier one without proof.
const RECENT_MILLIS: Timestamp = 3600 * 1000;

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
    /// The end user's id. Chats of different users are never taken for each other.
    user: Option<Value>,
    /// The same as `user`, under its newer name.
    safety_identifier: Option<Value>,
}

/// The options for a streamed response.
#[derive(Default, Deserialize, JsonSchema)]
struct StreamOptions {
    /// Whether a last chunk reports the tokens that were used.
    include_usage: Option<bool>,
}

/// Lists the team as the only model.
pub(crate) async fn list_models() -> Json<Value> {
    let model = json!({"id": MODEL, "object": "model", "created": 0, "owned_by": MODEL});
    Json(json!({"object": "list", "data": [model]}))
}

/// Answers the last message of a conversation.
pub(crate) async fn complete(
    request: ApiRequest,
    JsonBody(body): JsonBody<ChatRequest>,
) -> Result<Response, ApiError> {
    if body.n.is_some_and(|choices| choices != 1) {
        let message = "`n` is not 1, and a team answers once";
        return Err(invalid_input(message, "leave it out").into());
    }
    let chat = Chat::read(&request, &body)?;
    let completion = Completion::new(body.model.unwrap_or_else(|| MODEL.to_owned()));
    drop(body.messages);

    // A request may have to wait for an equal one, and counts towards the limits while it does.
    let run_permit = request.state.runs.admit_run()?;
    if body.stream == Some(true) {
        let stream_permit = request.state.runs.admit_stream()?;
        let placement = place(&request, chat).await?;
        let writer = ChunkWriter::new(completion, body.stream_options.unwrap_or_default());
        let frames = answer::in_chunks(&request, placement, run_permit, writer).await?;
        return Ok(sse::respond(stream_permit, frames));
    }

    let placement = place(&request, chat).await?;
    let outcome = answer::whole(&request, placement, run_permit).await?;
    Ok(completion.response(&request.caller.visibility.outcome(outcome)))
}

async fn place(request: &ApiRequest, chat: Chat) -> Result<Placement, Error> {
    let placement = match request.header("x-thread-id")? {
        Some(thread) => named::place(request, chat, thread.into()).await,
        None => unnamed::place(request, chat).await,
    };
    if let Err(error) = &placement
        && status_of(error).is_server_error()
    {
        request.state.report(error);
    }
    placement
}

/// A client's conversation, and what is known of who sent it.
struct Chat {
    /// The messages, of which the last is the user's.
    conversation: Vec<Message>,
    /// Stands for the caller, the end user and the context.
    sender: Digest,
    /// Whether the request says who its end user is.
    names_user: bool,
    /// Whether the client says that it has sent this request before, as OpenAI's own clients do.
    is_retry: bool,
}

impl Chat {
    fn read(request: &ApiRequest, body: &ChatRequest) -> Result<Self, Error> {
        let conversation = parse_chat(&body.messages)?;
        let Some(Message::User(_)) = conversation.last() else {
            return Err(no_new_message());
        };

        let identity = &request.caller.identity;
        let mut sender = json!([
            identity.role == Role::Operator,
            identity.user,
            context_value(identity.context.as_ref())?,
            context_value(request.context()?.as_ref())?,
            body.user,
            body.safety_identifier,
        ]);
        sender.sort_all_objects();

        let mut users = [&body.user, &body.safety_identifier].into_iter().flatten();
        let retries = request.header("x-stainless-retry-count")?;
        Ok(Self {
            conversation,
            sender: Digest::default().then(&[&sender.to_string()]),
            names_user: users.any(|user| user != ""),
            is_retry: retries.is_some_and(|count| count != "0"),
        })
    }

    /// Returns the text of the user's new message.
    fn new_text(&self) -> &str {
        self.conversation.last().map_or("", Message::text)
    }

    /// Prepares the run that answers the new message on a thread.
    fn send_to(&self, request: &ApiRequest, thread: &str) -> Result<Run<Sending>, Error> {
        let thread = request.state.thread(thread);
        request.configure(answer_last_message(&thread, &self.conversation)?)
    }
}

fn context_value(context: Option<&Context>) -> Result<Value, Error> {
    match context {
        Some(context) => context.read(),
        None => Ok(json!({})),
    }
}

fn is_recent(time: Timestamp) -> bool {
    unix_millis().saturating_sub(time) < RECENT_MILLIS
}
