//! The routes that only read.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use axum::response::{Response, sse};
use futures_util::stream;
use handover::store::{Follower, Listing, Snapshot, ThreadInfo};
use handover::{
    AgentInfo, Error, Event, Exposure, Message, Name, Outcome, Pending, Status, Text, ToolCall,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::App;
use crate::extract::{self, OnThread, Path, Query};
use crate::failure::{Failure, for_client, invalid};
use crate::runs::data;
use crate::speech::{Line, conversation};

const DEFAULT_PAGE: usize = 100;
const LARGEST_PAGE: usize = 1000;

/// Where a thread stands.
#[derive(Serialize, JsonSchema)]
pub(crate) struct Standing {
    thread: String,
    /// That of the latest run; `with_human` for as long as a person holds the thread.
    status: Option<Status>,
    /// The agent that gets the next message.
    agent: Option<Name>,
    pending: Vec<Pending>,
    /// The latest run.
    outcome: Option<Outcome>,
}

impl Standing {
    pub fn of(on: &OnThread, thread: &Snapshot) -> Self {
        let outcome = thread.outcome().map(|mut outcome| {
            outcome.thread = Some(on.id.as_str().into());
            on.caller.outcome(outcome)
        });
        let pending = outcome
            .iter()
            .flat_map(|outcome| outcome.pending.clone())
            .collect();
        Self {
            thread: on.id.clone(),
            status: thread.status(),
            agent: thread.agent().map(Name::from),
            pending,
            outcome,
        }
    }
}

/// A whole thread.
#[derive(Serialize, JsonSchema)]
pub(crate) struct Thread {
    #[serde(flatten)]
    standing: Standing,
    /// What the user wrote and was told.
    messages: Vec<Line>,
    /// Only for those who see what tools are given.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<handover::Json>")]
    context: Option<handover::Context>,
    /// All but the text deltas.
    events: Vec<Event>,
}

#[derive(Deserialize, JsonSchema)]
pub(crate) struct Tail {
    /// Only the last so many messages, and as many events.
    last: Option<usize>,
}

pub(crate) async fn thread(
    on: OnThread,
    Query(Tail { last }): Query<Tail>,
) -> Result<Json<Thread>, Failure> {
    let thread = on.app.store.snapshot(&on.id).await?;
    let (mut messages, events) = (conversation(&thread), thread.events());
    let first = |length: usize| last.map_or(0, |last| length.saturating_sub(last));
    Ok(Json(Thread {
        standing: Standing::of(&on, &thread),
        messages: messages.split_off(first(messages.len())),
        context: on.caller.sees_tools.then(|| thread.context().clone()),
        events: events[first(events.len())..]
            .iter()
            .map(|event| on.caller.event(event.clone()))
            .collect(),
    }))
}

#[derive(Deserialize, JsonSchema)]
pub(crate) struct Following {
    /// Begins after the event with this `seq`. `Last-Event-ID` wins over it.
    after: Option<usize>,
    /// With `false`, the stream ends after the events that are stored.
    follow: Option<bool>,
}

pub(crate) async fn events(
    on: OnThread,
    Query(query): Query<Following>,
) -> Result<Response, Failure> {
    let last = extract::header(&on.headers, "last-event-id")?
        .map(str::parse)
        .transpose();
    let last = last.map_err(|_| {
        invalid(
            "`Last-Event-ID` is not a number",
            "send the `id` of an event",
        )
    })?;
    let permit = on.app.runs.admit_stream()?;
    let follower = on
        .app
        .store
        .follow(&on.id, last.or(query.after).unwrap_or(0))
        .await?;
    let (caller, follows, stopped) = (
        on.caller,
        query.follow.unwrap_or(true),
        on.app.runs.stopped.child_token(),
    );
    let next = async move |follower: &mut Follower| {
        tokio::select! {
            biased;
            next = follower.next(), if follows => next,
            () = stopped.cancelled(), if follows => follower.next_stored().await,
            else => follower.next_stored().await,
        }
    };
    Ok(permit.respond(stream::unfold(
        Some((follower, next)),
        move |state| async move {
            let (mut follower, next) = state?;
            match next(&mut follower).await {
                Ok(event) => Some((stored_event(&caller.event(event?)), Some((follower, next)))),
                Err(error) => Some((broke_off(&for_client(error)), None)),
            }
        },
    )))
}

/// An event, with the id that a client can resume from.
pub(crate) fn stored_event(event: &Event) -> sse::Event {
    event
        .seq
        .iter()
        .fold(data(event), |frame, seq| frame.id(seq.to_string()))
}

/// The last event of a stream that cannot go on.
pub(crate) fn broke_off(error: &Error) -> sse::Event {
    data(&json!({"type": "error", "error": error}))
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Narrowing {
    status: Option<Status>,
    /// Only threads whose id begins with this.
    prefix: Option<String>,
    /// 100 by default.
    #[schemars(range(min = 1, max = LARGEST_PAGE))]
    limit: Option<usize>,
    /// The `next` of the page before.
    cursor: Option<String>,
}

/// Some threads, the latest changed first.
#[derive(Serialize, JsonSchema)]
pub(crate) struct Page {
    threads: Vec<ThreadInfo>,
    /// The `cursor` of the next page, if there is one.
    next: Option<String>,
}

pub(crate) async fn list(
    State(app): State<Arc<App>>,
    Query(query): Query<Narrowing>,
) -> Result<Json<Page>, Failure> {
    let limit = query.limit.unwrap_or(DEFAULT_PAGE);
    if !(1..=LARGEST_PAGE).contains(&limit) {
        return Err(invalid(
            format!("`limit` is not from 1 to {LARGEST_PAGE}"),
            "page on with `cursor`",
        )
        .into());
    }
    let after = query.cursor.map(|cursor| {
        let after = cursor
            .split_once(':')
            .and_then(|(updated, id)| Some((updated.parse().ok()?, id.into())));
        after.ok_or_else(|| {
            invalid(
                "`cursor` is not valid",
                "pass the `next` of the page before",
            )
        })
    });
    let (status, prefix, after) = (
        query.status,
        query.prefix.unwrap_or_default(),
        after.transpose()?,
    );
    let mut threads = app
        .store
        .page(&Listing {
            status,
            prefix,
            after,
            limit: Some(limit + 1),
            unheld: false,
        })
        .await?;
    let next = threads
        .split_off(limit.min(threads.len()))
        .pop()
        .and(threads.last());
    Ok(Json(Page {
        next: next.map(|last| format!("{}:{}", last.updated, last.id)),
        threads,
    }))
}

/// The team's agents, the root first.
#[derive(Serialize, JsonSchema)]
pub(crate) struct Team {
    agents: Vec<AgentInfo>,
}

pub(crate) async fn team(State(app): State<Arc<App>>) -> Json<Team> {
    Json(Team {
        agents: app.team.describe(),
    })
}

/// What an agent's model was sent in one step, before any middleware.
#[derive(Serialize, JsonSchema)]
pub(crate) struct Prompt {
    agent: Name,
    /// As they are now: instructions are never stored.
    instructions: Option<Text>,
    /// As they are now, and without those of MCP servers.
    tools: Vec<String>,
    messages: Vec<Shown>,
}

/// A message, and whether the agent got it.
#[derive(Serialize, JsonSchema)]
struct Shown {
    exposure: Exposure,
    /// `user`, `assistant`, `tool` or `note`.
    role: &'static str,
    text: String,
    tool_calls: Vec<ToolCall>,
    /// Their names.
    attachments: Vec<Text>,
}

#[derive(Deserialize)]
pub(crate) struct Step {
    seq: usize,
}

pub(crate) async fn prompt(on: OnThread, Path(step): Path<Step>) -> Result<Json<Prompt>, Failure> {
    let (team, prompt) = (&on.app.team, on.app.store.prompt(&on.id, step.seq).await?);
    let show = |(exposure, message): &(Exposure, Message)| {
        let (role, text) = match message {
            Message::User(_) => ("user", message.text().into()),
            Message::Assistant(_) => ("assistant", message.text().into()),
            Message::Note(_) => ("note", message.text().into()),
            Message::Tool(result) => ("tool", result.output.to_text().into()),
        };
        let attachments = message
            .attachments()
            .iter()
            .map(|file| file.name.clone())
            .collect();
        Shown {
            exposure: *exposure,
            role,
            text,
            tool_calls: message.calls().to_vec(),
            attachments,
        }
    };
    Ok(Json(Prompt {
        instructions: team.instructions(&prompt.agent, &prompt.context),
        tools: team
            .tool_names(&prompt.agent)
            .into_iter()
            .map(String::from)
            .collect(),
        messages: prompt.messages.iter().map(show).collect(),
        agent: prompt.agent,
    }))
}

/// The server takes work.
#[derive(Serialize, JsonSchema)]
pub(crate) struct Health {
    /// Always `ok`.
    status: &'static str,
}

pub(crate) async fn health(State(app): State<Arc<App>>) -> Result<Json<Health>, Failure> {
    Ok(app
        .runs
        .check_open()
        .map(|()| Json(Health { status: "ok" }))?)
}
