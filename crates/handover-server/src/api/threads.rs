//! The route that reads one thread.

use axum::Json;
use handover::store::{QueuedMessage, Snapshot};
use handover::{
    Context, Event, Incident, Name, Outcome, Pending, Status, Text, Timestamp, Version,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::auth::Visibility;
use crate::conversation::{self, ChatMessage};
use crate::error::ApiError;
use crate::extract::{ApiRequest, Path, Query, ThreadPath};

/// The current state of a thread.
#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Standing")]
pub(crate) struct ThreadSummary {
    thread: String,
    /// Stands for the thread as it is shown here. Pass it as a command's `seen`.
    version: Version,
    /// The customer whom the thread belongs to.
    user: Option<Name>,
    /// The status of the latest run, or `with_human` for as long as a person holds the thread.
    status: Option<Status>,
    /// The agent that gets the next message.
    agent: Option<Name>,
    /// The operator who has taken the thread over. It is null where the names of staff are left out.
    holder: Option<Name>,
    /// Since when the thread has needed a person.
    waiting_since: Option<Timestamp>,
    pending: Vec<Pending>,
    /// What needs a person. It is shown only to callers who may see what tools are given.
    #[serde(skip_serializing_if = "Option::is_none")]
    incidents: Option<Vec<Incident>>,
    /// The outcome of the latest run.
    outcome: Option<Outcome>,
}

impl ThreadSummary {
    pub fn new(
        id: &str,
        snapshot: &Snapshot,
        queued: &[QueuedMessage],
        visibility: Visibility,
    ) -> Self {
        let sees_all = visibility == Visibility::Full;
        let mut summary = Self {
            thread: id.to_owned(),
            version: snapshot.version(queued),
            user: snapshot.user().cloned(),
            status: snapshot.status(),
            agent: snapshot.agent().map(Name::from),
            holder: snapshot.holder().filter(|_| sees_all).cloned(),
            waiting_since: snapshot.waiting_since(),
            pending: Vec::new(),
            incidents: sees_all.then(|| snapshot.incidents()),
            outcome: None,
        };
        if let Some(outcome) = snapshot.outcome() {
            let mut outcome = visibility.outcome(outcome);
            outcome.thread = Some(id.into());
            summary.pending = outcome.pending.clone();
            summary.outcome = Some(outcome);
        }
        summary
    }
}

/// A thread, with its messages and events.
#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Thread")]
pub(crate) struct ThreadDetails {
    #[serde(flatten)]
    summary: ThreadSummary,
    /// The messages that the user wrote and was sent.
    messages: Vec<ChatMessage>,
    /// The messages that are stored and wait for their turn.
    queued: Vec<Queued>,
    /// The context. It is shown only to callers who may see what tools are given.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<handover::Json>")]
    context: Option<Context>,
    /// All events but the text deltas.
    events: Vec<Event>,
}

/// A user's message that has neither begun a run nor joined one.
#[derive(Serialize, JsonSchema)]
struct Queued {
    /// The id that its run will have, or its `message.joined` event if it joins another.
    run: Name,
    text: Text,
    /// The names of its files.
    attachments: Vec<Text>,
    /// When it was sent.
    at: Timestamp,
}

impl From<QueuedMessage> for Queued {
    fn from(queued: QueuedMessage) -> Self {
        let files = queued.message.attachments.into_iter();
        Self {
            run: queued.run,
            text: queued.message.text,
            attachments: files.map(|file| file.name).collect(),
            at: queued.at,
        }
    }
}

/// The query of a request to read a thread.
#[derive(Deserialize, JsonSchema)]
pub(crate) struct ReadQuery {
    /// Returns only this many of the latest messages, and as many of the latest events.
    last: Option<usize>,
}

/// Returns one thread.
pub(crate) async fn read(
    request: ApiRequest,
    Path(ThreadPath { id }): Path<ThreadPath>,
    Query(query): Query<ReadQuery>,
) -> Result<Json<ThreadDetails>, ApiError> {
    let (snapshot, queued) = request.snapshot_with_queue(&id).await?;
    let visibility = request.caller.visibility;
    let limit = query.last.unwrap_or(usize::MAX);

    let messages = conversation::last_messages(&snapshot, limit);

    let first_event = snapshot.events().len().saturating_sub(limit);
    let events = snapshot.events()[first_event..]
        .iter()
        .map(|event| visibility.event(event.clone()))
        .collect();

    let context = match visibility {
        Visibility::Full => Some(snapshot.context().clone()),
        Visibility::Redacted => None,
    };

    Ok(Json(ThreadDetails {
        summary: ThreadSummary::new(&id, &snapshot, &queued, visibility),
        messages,
        queued: queued.into_iter().map(Queued::from).collect(),
        context,
        events,
    }))
}
