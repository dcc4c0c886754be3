//! The routes that change a thread.

use std::future::ready;

use axum::Json;
use axum::response::{IntoResponse, Response};
use futures_util::StreamExt;
use handover::{
    Attachment, Code, Deciding, Error, Name, Outcome, Run, Text, Thread, UserMessage, Version,
    WhenBusy,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::api::threads::ThreadSummary;
use crate::auth::{Role, Visibility};
use crate::error::{ApiError, invalid_input};
use crate::extract::{ApiRequest, JsonBody, OptionalBody, Path, ThreadPath};
use crate::runs::{Launch, Update};
use crate::sse::{self, Frame};

/// The name of an operator, if neither the identity nor the request has one.
const DEFAULT_AUTHOR: &str = "operator";

/// A user's message.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct NewMessage {
    /// The text that the user wrote.
    #[serde(default)]
    text: Text,
    /// The images and files that the user attached.
    #[serde(default)]
    attachments: Vec<File>,
    /// An object for tools, conditions and instructions. It carries over to later messages.
    context: Option<handover::Json>,
    /// The customer whom the thread belongs to. A thread of another one gives 403.
    user: Option<Name>,
    /// What the message does if the thread is not free. The default is the team's `when_busy`.
    when_busy: Option<WhenBusy>,
}

/// An image or a file.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct File {
    name: String,
    /// The media type, such as `image/png`.
    media_type: String,
    /// The file's bytes in Base64, or a URL that the model's provider fetches.
    data: String,
}

/// Answers a user's message.
pub(crate) async fn send(
    request: ApiRequest,
    Path(ThreadPath { id }): Path<ThreadPath>,
    JsonBody(body): JsonBody<NewMessage>,
) -> Result<Response, ApiError> {
    if body.context.is_some() {
        request.caller.identity.check_may_send("context")?;
    }
    if body.user.is_some() {
        request.caller.identity.check_may_send("user")?;
    }

    let mut message = UserMessage::new(body.text);
    for file in body.attachments {
        let attachment = Attachment::parse(&file.name, &file.media_type, &file.data)?;
        message.attachments.push(attachment);
    }

    let run = request.thread(&id).send(message);
    let mut run = request.configure(run)?;
    // The context in the body replaces one in the headers.
    if let Some(context) = &body.context {
        run = run.context(context);
    }
    if let Some(user) = &body.user {
        run = run.user(user);
    }
    if let Some(policy) = body.when_busy {
        run = run.when_busy(policy);
    }

    respond(&request, request.launch(&id, run)).await
}

/// The body of a command that needs none.
#[derive(Default, Deserialize, JsonSchema)]
pub(crate) struct Condition {
    /// The thread's `version` as the sender last saw it. If they have missed anything, it gives 409.
    seen: Option<Version>,
}

/// Finishes a run that failed or whose process died.
pub(crate) async fn resume(
    request: ApiRequest,
    Path(ThreadPath { id }): Path<ThreadPath>,
    OptionalBody(Condition { seen }): OptionalBody<Condition>,
) -> Result<Response, ApiError> {
    let run = request.thread_to_command(&id, seen)?.resume();
    respond(&request, request.launch(&id, run)).await
}

/// Stops the current run, or denies the pending calls.
pub(crate) async fn cancel(
    request: ApiRequest,
    Path(ThreadPath { id }): Path<ThreadPath>,
    OptionalBody(Condition { seen }): OptionalBody<Condition>,
) -> Result<Json<Outcome>, ApiError> {
    let run = request.thread_to_command(&id, seen)?.cancel();

    // A cancel must work even when the server has no room for another run.
    let task = request.launch(&id, run).exempt_from_limit().spawn()?;
    let outcome = task.outcome().await?;

    Ok(Json(request.caller.visibility.outcome(outcome)))
}

/// A decision on pending calls.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Decision {
    approve: bool,
    /// The ids of the calls.
    #[schemars(length(min = 1))]
    calls: Vec<String>,
    /// The arguments for the one call that an operator approves, in place of all that it has.
    arguments: Option<handover::Json>,
    /// An operator's reason for the decision. On a denial the agent reads it.
    reason: Option<Text>,
    /// The operator who decided. It is ignored if the request's credentials name a user.
    by: Option<String>,
    /// The thread's `version` as the sender last saw it. If they have missed anything, it gives 409.
    seen: Option<Version>,
}

/// Decides pending calls, and goes on with their run.
pub(crate) async fn decide(
    request: ApiRequest,
    Path(ThreadPath { id }): Path<ThreadPath>,
    JsonBody(decision): JsonBody<Decision>,
) -> Result<Response, ApiError> {
    if decision.calls.is_empty() {
        let hint = "list the ids of the pending calls that you have seen";
        return Err(invalid_input("`calls` is empty", hint).into());
    }

    let mut run = match request.caller.identity.role {
        Role::Operator => operator_decision(&request, &id, &decision)?,
        Role::Application | Role::Customer => user_decision(&request, &id, &decision)?,
    };
    for call in &decision.calls {
        run = run.call(call);
    }
    respond(&request, request.launch(&id, run)).await
}

fn user_decision(
    request: &ApiRequest,
    id: &str,
    decision: &Decision,
) -> Result<Run<Deciding>, Error> {
    if decision.arguments.is_some() {
        let message = "only an operator can change a call's arguments";
        let hint = "decline the call, and send what the user wants as a message";
        return Err(Error::new(Code::Forbidden, message, hint));
    }

    // A reason is left out, because it would reach the agent past the input guardrails.
    let thread = request.thread_to_command(id, decision.seen)?;
    Ok(request.user_decision(&thread, decision.approve))
}

fn operator_decision(
    request: &ApiRequest,
    id: &str,
    decision: &Decision,
) -> Result<Run<Deciding>, Error> {
    let thread = as_operator(request, id, decision.by.as_deref(), decision.seen)?;
    let mut run = if decision.approve {
        thread.approve()
    } else {
        thread.deny()
    };

    if let Some(arguments) = &decision.arguments {
        run = run.arguments(arguments);
    }
    if let Some(reason) = &decision.reason {
        run = run.reason(reason.clone());
    }
    Ok(run)
}

/// A person's answer to the user.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Reply {
    text: Text,
    /// The agent to give the thread to afterwards.
    to: Option<String>,
    /// The person who answered. It is ignored if the request's credentials name a user.
    by: Option<String>,
    /// The thread's `version` as the sender last saw it. If they have missed anything, it gives 409.
    seen: Option<Version>,
}

/// Answers the user as the person who holds the thread.
pub(crate) async fn reply(
    request: ApiRequest,
    Path(ThreadPath { id }): Path<ThreadPath>,
    JsonBody(reply): JsonBody<Reply>,
) -> Result<Json<ThreadSummary>, ApiError> {
    let thread = as_operator(&request, &id, reply.by.as_deref(), reply.seen)?;
    let next_agent = reply.to.as_deref();
    thread.reply_then(reply.text, None, next_agent).await?;

    summarize(&request, &id).await
}

/// The agent that is to get the next message.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Reassignment {
    #[serde(alias = "to")]
    agent: String,
    /// The person who moves the thread. It is ignored if the request's credentials name a user.
    by: Option<String>,
    /// The thread's `version` as the sender last saw it. If they have missed anything, it gives 409.
    seen: Option<Version>,
}

/// Makes an agent the active one.
pub(crate) async fn reassign(
    request: ApiRequest,
    Path(ThreadPath { id }): Path<ThreadPath>,
    JsonBody(Reassignment { agent, by, seen }): JsonBody<Reassignment>,
) -> Result<Json<ThreadSummary>, ApiError> {
    let thread = as_operator(&request, &id, by.as_deref(), seen)?;
    let snapshot = thread.snapshot().await?;

    // The agent may go on to answer a message, and that must not stop if the operator leaves.
    let has_had_a_run = snapshot.outcome().is_some();
    drop(snapshot);
    if has_had_a_run {
        let launch = request.launch(&id, thread.hand_back(&agent));
        launch.exempt_from_limit().spawn()?.outcome().await?;
    } else {
        thread.reassign(&agent).await?;
    }
    summarize(&request, &id).await
}

/// A person's word that incidents have been dealt with.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Settlement {
    /// The ids of the incidents.
    #[schemars(length(min = 1))]
    incidents: Vec<String>,
    /// What the person found or did.
    note: Option<String>,
    /// The person. It is ignored if the request's credentials name a user.
    by: Option<String>,
    /// The thread's `version` as the sender last saw it. If they have missed anything, it gives 409.
    seen: Option<Version>,
}

/// Takes incidents off the operators' list.
pub(crate) async fn settle(
    request: ApiRequest,
    Path(ThreadPath { id }): Path<ThreadPath>,
    JsonBody(settlement): JsonBody<Settlement>,
) -> Result<Json<ThreadSummary>, ApiError> {
    if settlement.incidents.is_empty() {
        let hint = "list the ids of the incidents that you have dealt with";
        return Err(invalid_input("`incidents` is empty", hint).into());
    }
    let incidents: Vec<&str> = settlement.incidents.iter().map(String::as_str).collect();

    let thread = as_operator(&request, &id, settlement.by.as_deref(), settlement.seen)?;
    let note = settlement.note.as_deref();
    thread.settle(&incidents, None, note).await?;

    summarize(&request, &id).await
}

/// The confirmation that a thread was deleted.
#[derive(Serialize, JsonSchema)]
pub(crate) struct Deleted {
    thread: String,
    deleted: bool,
}

/// Removes a thread from the store.
pub(crate) async fn delete(
    request: ApiRequest,
    Path(ThreadPath { id }): Path<ThreadPath>,
) -> Result<Json<Deleted>, ApiError> {
    request.state.store.delete(&id).await?;
    Ok(Json(Deleted {
        thread: id,
        deleted: true,
    }))
}

/// Returns a handle whose command is recorded under the operator's name.
///
/// The identity's user wins over the name that the request claims.
fn as_operator(
    request: &ApiRequest,
    id: &str,
    claimed_name: Option<&str>,
    seen: Option<Version>,
) -> Result<Thread, Error> {
    let name = request.caller.identity.user.as_deref().or(claimed_name);
    let thread = request.thread_to_command(id, seen)?;
    Ok(thread.by_operator(name.unwrap_or(DEFAULT_AUTHOR)))
}

/// Reads a thread back from the store, to show the caller what their command has changed.
async fn summarize(request: &ApiRequest, id: &str) -> Result<Json<ThreadSummary>, ApiError> {
    let (snapshot, queued) = request.snapshot_with_queue(id).await?;
    let summary = ThreadSummary::new(id, &snapshot, &queued, request.caller.visibility);
    Ok(Json(summary))
}

/// Starts a run, and answers with its events if the client accepts those, or else with its outcome.
async fn respond<Kind>(
    request: &ApiRequest,
    launch: Launch<'_, Kind>,
) -> Result<Response, ApiError> {
    let visibility = request.caller.visibility;

    if request.accepts_events() {
        let permit = request.admit_stream()?;
        let updates = launch.stream().await?;
        let frames = updates.filter_map(move |update| ready(frame_for(update, visibility)));
        return Ok(sse::respond(permit, frames));
    }

    let outcome = launch.spawn()?.outcome().await?;
    Ok(Json(visibility.outcome(outcome)).into_response())
}

fn frame_for(update: Update, visibility: Visibility) -> Option<Frame> {
    match update {
        Update::Event(event) => Some(sse::event_frame(&visibility.event(event))),
        // The `run.finish` event has already told the client the outcome.
        Update::End(Ok(_)) => None,
        Update::End(Err(error)) => Some(sse::error_frame(&visibility.error(error))),
    }
}
