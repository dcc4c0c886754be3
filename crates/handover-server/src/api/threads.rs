//! The routes that read one thread, and that list threads.

use axum::Json;
use handover::store::{Listing, QueuedMessage, Snapshot, ThreadInfo};
use handover::{Context, Error, Event, Incident, Name, Outcome, Pending, Status, Text, Timestamp};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::auth::Visibility;
use crate::conversation::{self, ChatMessage};
use crate::error::{ApiError, invalid_input};
use crate::extract::{ApiRequest, Path, Query, ThreadPath};

const DEFAULT_PAGE_SIZE: usize = 100;
const MAX_PAGE_SIZE: usize = 1000;

/// The current state of a thread.
#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Standing")]
pub(crate) struct ThreadSummary {
    thread: String,
    /// The status of the latest run, or `with_human` for as long as a person holds the thread.
    status: Option<Status>,
    /// The agent that gets the next message.
    agent: Option<Name>,
    pending: Vec<Pending>,
    /// What needs a person. It is shown only to callers who may see what tools are given.
    #[serde(skip_serializing_if = "Option::is_none")]
    incidents: Option<Vec<Incident>>,
    /// The outcome of the latest run.
    outcome: Option<Outcome>,
}

impl ThreadSummary {
    pub fn new(id: &str, snapshot: &Snapshot, visibility: Visibility) -> Self {
        let mut summary = Self {
            thread: id.to_owned(),
            status: snapshot.status(),
            agent: snapshot.agent().map(Name::from),
            pending: Vec::new(),
            incidents: (visibility == Visibility::Full).then(|| snapshot.incidents()),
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
    // In this order, a message whose run begins meanwhile is shown twice rather than not at all.
    let queued = request.state.store.queued(&id).await?;
    let snapshot = request.state.store.snapshot(&id).await?;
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
        summary: ThreadSummary::new(&id, &snapshot, visibility),
        messages,
        queued: queued.into_iter().map(Queued::from).collect(),
        context,
        events,
    }))
}

/// The query of a request to list threads.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct ListQuery {
    status: Option<Status>,
    /// With `true`, lists only the threads that have incidents.
    incidents: Option<bool>,
    /// Lists only the threads whose id begins with this.
    prefix: Option<String>,
    /// The most threads on the page. The default is 100.
    #[schemars(range(min = 1, max = MAX_PAGE_SIZE))]
    limit: Option<usize>,
    /// The `next` of the page before.
    cursor: Option<String>,
}

/// One page of threads, of which the most recently changed comes first.
#[derive(Serialize, JsonSchema)]
pub(crate) struct Page {
    threads: Vec<ThreadInfo>,
    /// The `cursor` of the next page, if there is one.
    next: Option<String>,
}

/// Returns one page of threads.
pub(crate) async fn list(
    request: ApiRequest,
    Query(query): Query<ListQuery>,
) -> Result<Json<Page>, ApiError> {
    let page_size = query.limit.unwrap_or(DEFAULT_PAGE_SIZE);
    if !(1..=MAX_PAGE_SIZE).contains(&page_size) {
        let message = format!("`limit` is not from 1 to {MAX_PAGE_SIZE}");
        return Err(invalid_input(message, "page on with `cursor`").into());
    }

    let mut listing = Listing {
        status: query.status,
        has_incidents: query.incidents == Some(true),
        prefix: query.prefix.unwrap_or_default(),
        // One thread more than fits shows whether there is a next page.
        limit: Some(page_size + 1),
        ..Listing::default()
    };
    if let Some(cursor) = &query.cursor {
        listing.after = Some(parse_cursor(cursor)?);
    }
    let mut threads = request.state.store.page(&listing).await?;

    let mut next = None;
    if threads.len() > page_size {
        threads.truncate(page_size);
        next = threads.last().map(format_cursor);
    }
    Ok(Json(Page { threads, next }))
}

/// Returns the cursor for the threads that come after this one.
fn format_cursor(thread: &ThreadInfo) -> String {
    format!("{}:{}", thread.updated, thread.id)
}

/// Returns the time and the id that [`format_cursor`] wrote.
fn parse_cursor(cursor: &str) -> Result<(Timestamp, Name), Error> {
    if let Some((updated, id)) = cursor.split_once(':')
        && let Ok(updated) = updated.parse()
    {
        return Ok((updated, id.into()));
    }

    let hint = "pass the `next` of the page before";
    Err(invalid_input("`cursor` is not valid", hint))
}
