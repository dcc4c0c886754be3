//! The routes that change a thread.

use axum::Json;
use axum::response::{IntoResponse, Response};
use handover::{Attachment, Error, Run, Text, UserMessage, WhenBusy};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::extract::{self, Body, OnThread};
use crate::failure::{Failure, invalid};
use crate::feed::Item;
use crate::queries::{Standing, broke_off, stored_event};
use crate::runs::Launch;

/// Who did it, if the request does not say.
const OPERATOR: &str = "operator";
const MAX_NAME_BYTES: usize = 256;

/// A user's message.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct NewMessage {
    /// What the user wrote.
    #[serde(default)]
    text: Text,
    /// Images and files.
    #[serde(default)]
    attachments: Vec<File>,
    /// An object for tools, conditions and instructions. It carries over to later messages.
    context: Option<handover::Json>,
    when_busy: Option<WhenBusy>,
}

/// An image or a file.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct File {
    name: String,
    /// Such as `image/png`.
    media_type: String,
    /// Its bytes in Base64, or a URL that the model's provider fetches.
    data: String,
}

/// A decision on pending calls.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Decision {
    approve: bool,
    /// Their ids.
    #[schemars(length(min = 1))]
    calls: Vec<String>,
    /// On a denial the agent reads it.
    reason: Option<Text>,
    /// Who decided, for the record.
    by: Option<String>,
}

/// A person's answer to the user.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Reply {
    text: Text,
    /// The agent to give the thread to afterwards.
    to: Option<String>,
    /// Who answered, for the record.
    by: Option<String>,
}

/// The agent that is to get the next message.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Reassignment {
    #[serde(alias = "to")]
    agent: String,
}

/// A thread that is gone.
#[derive(Serialize, JsonSchema)]
pub(crate) struct Deleted {
    thread: String,
    deleted: bool,
}

pub(crate) async fn send(on: OnThread, Body(body): Body<NewMessage>) -> Result<Response, Failure> {
    let files = body
        .attachments
        .into_iter()
        .map(|file| Attachment::parse(&file.name, &file.media_type, &file.data));
    let message = UserMessage {
        text: body.text,
        attachments: files.collect::<Result<_, _>>()?,
    };
    let run = extract::with_headers(on.thread().send(message), &on.headers)?
        .when_busy(body.when_busy.unwrap_or_default());
    answer(&on, body.context.iter().fold(run, Run::context)).await
}

pub(crate) async fn resume(on: OnThread) -> Result<Response, Failure> {
    answer(&on, on.thread().resume()).await
}

/// It takes no place among the runs, since it must work when there is none left.
pub(crate) async fn cancel(on: OnThread) -> Result<Response, Failure> {
    let run = on.thread().cancel();
    let outcome = Launch::new(run, &on.id, &on.headers)
        .beyond_the_limit()
        .outcome(&on.app)
        .await?;
    Ok(Json(on.caller.outcome(outcome)).into_response())
}

pub(crate) async fn decide(on: OnThread, Body(body): Body<Decision>) -> Result<Response, Failure> {
    if body.calls.is_empty() {
        return Err(invalid(
            "`calls` is empty",
            "list the ids of the pending calls that you have seen",
        )
        .into());
    }
    let run = if body.approve {
        on.thread().approve()
    } else {
        on.thread().deny()
    }
    .by(name(&body.by)?);
    let run = body.calls.iter().fold(run, |run, id| run.call(id));
    answer(&on, body.reason.into_iter().fold(run, Run::reason)).await
}

pub(crate) async fn reply(
    on: OnThread,
    Body(body): Body<Reply>,
) -> Result<Json<Standing>, Failure> {
    on.thread()
        .reply_then(body.text, Some(name(&body.by)?), body.to.as_deref())
        .await?;
    Ok(Json(Standing::of(
        &on,
        &on.app.store.snapshot(&on.id).await?,
    )))
}

pub(crate) async fn reassign(
    on: OnThread,
    Body(body): Body<Reassignment>,
) -> Result<Json<Standing>, Failure> {
    on.thread().reassign(&body.agent).await?;
    Ok(Json(Standing::of(
        &on,
        &on.app.store.snapshot(&on.id).await?,
    )))
}

pub(crate) async fn delete(on: OnThread) -> Result<Json<Deleted>, Failure> {
    on.app.store.delete(&on.id).await?;
    Ok(Json(Deleted {
        thread: on.id,
        deleted: true,
    }))
}

fn name(by: &Option<String>) -> Result<&str, Error> {
    let name = Some(by.as_deref().unwrap_or(OPERATOR)).filter(|name| name.len() <= MAX_NAME_BYTES);
    name.ok_or_else(|| {
        invalid(
            format!("`by` is longer than the limit of {MAX_NAME_BYTES} bytes"),
            "shorten it",
        )
    })
}

/// With the outcome, or with events if the client accepts those.
async fn answer<Kind>(on: &OnThread, run: Run<Kind>) -> Result<Response, Failure> {
    let (launch, caller) = (Launch::new(run, &on.id, &on.headers), on.caller);
    if !extract::wants_events(&on.headers) {
        return Ok(Json(caller.outcome(launch.outcome(&on.app).await?)).into_response());
    }
    let translate = move |item| match item {
        Item::Event(event) => vec![stored_event(&caller.event(event))],
        Item::End(result) => result.err().iter().map(broke_off).collect(),
    };
    Ok(launch.stream(&on.app, translate).await?)
}
