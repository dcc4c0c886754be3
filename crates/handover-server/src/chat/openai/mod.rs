//! The team as one model behind OpenAI's Chat Completions API.
//!
//! Only what users and assistants said is taken from a client. Its system messages, tools, calls
//! and results are left out.

mod completion;

use aws_lc_rs::digest::{SHA256, digest};
use axum::Json;
use axum::http::HeaderValue;
use axum::response::{IntoResponse, Response};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use handover::Error;
use handover::store::parse_chat;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use self::completion::{ChunkWriter, Completion};
use crate::chat::{pop_new_message, stream_run};
use crate::error::{ApiError, invalid_input};
use crate::extract::{ApiRequest, JsonBody};

/// The name of the one model that the server lists.
const MODEL: &str = "handover";

/// How many bytes of a key's digest go into the id of its thread.
const KEY_DIGEST_BYTES: usize = 18;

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
    let mut history = parse_chat(&body.messages)?;
    let message = pop_new_message(&mut history)?;

    let has_key = request.idempotency_key()?.is_some();
    let stored_thread = stored_thread(&request)?;
    let run = match &stored_thread {
        Some(thread_id) => request.state.thread(thread_id).send(message),
        None => request.state.team.run(message),
    };
    let run = request.configure(run.client_history(history))?;

    let id = handover::new_id();
    let launch = match &stored_thread {
        Some(thread_id) => request.launch(thread_id, run),
        None => request.launch(&id, run).store_if_unfinished(),
    };
    let model = body.model.unwrap_or_else(|| MODEL.to_owned());
    let completion = Completion::new(&id, model);

    if body.stream == Some(true) {
        let writer = ChunkWriter::new(completion, body.stream_options.unwrap_or_default());
        return Ok(stream_run(&request, launch, writer).await?);
    }

    // If the run is not admitted then nothing has run, so a client may always repeat the request.
    let task = launch.spawn()?;
    let mut response = match task.outcome().await {
        Ok(outcome) => completion.response(&request.caller.visibility.outcome(outcome)),
        Err(error) => ApiError::from(error).into_response(),
    };

    // The official clients repeat a request after any 5xx. Without a key, tools would run again.
    if response.status().is_server_error() && !has_key {
        let headers = response.headers_mut();
        headers.insert("x-should-retry", HeaderValue::from_static("false"));
    }
    Ok(response)
}

/// Returns the id of the thread in which the run is stored, if it is stored from its start.
fn stored_thread(request: &ApiRequest) -> Result<Option<String>, Error> {
    if let Some(thread_id) = request.header("x-thread-id")? {
        return Ok(Some(thread_id.to_owned()));
    }
    // A key can only be recognized again if its run is stored, so it gets a thread of its own.
    Ok(request.idempotency_key()?.map(thread_for_key))
}

fn thread_for_key(key: &str) -> String {
    let digest = digest(&SHA256, key.as_bytes());
    let prefix = &digest.as_ref()[..KEY_DIGEST_BYTES];
    format!("chatcmpl-{}", BASE64_URL_SAFE_NO_PAD.encode(prefix))
}
