//! A run that does nothing but report a thread's messages, and what the thread waits for.
//!
//! This is how a client learns what was added since its last run, by a person or after an approval.

use std::time::Duration;

use handover::{Error, Name};
use serde_json::json;
use tokio::time::{Instant, sleep};

use super::writer::{self, RunIds};
use crate::chat::runs::ThreadRuns;
use crate::conversation;
use crate::extract::ApiRequest;
use crate::sse::Frame;

/// How long a client that repeats its answers waits for the run that they have started.
const MAX_WAIT: Duration = Duration::from_secs(30);

const POLL_INTERVAL: Duration = Duration::from_millis(100);

/// Waits for a thread's run to stop, so that a snapshot has its answer.
pub(super) async fn wait_for_run(request: &ApiRequest, thread_id: &str) -> Result<(), Error> {
    let deadline = Instant::now() + MAX_WAIT;
    while Instant::now() < deadline {
        let runs = ThreadRuns::read_named(request, thread_id).await?;
        if !runs.is_running() {
            break;
        }
        sleep(POLL_INTERVAL).await;
    }
    Ok(())
}

/// Returns the frames of such a run.
pub(super) async fn frames(request: &ApiRequest, ids: &RunIds) -> Result<[Frame; 3], Error> {
    let runs = ThreadRuns::read_named(request, &ids.thread_id).await?;
    let thread = runs.snapshot().cloned().unwrap_or_default();

    let mut messages = Vec::new();
    for (index, message) in conversation::messages_and_phrases(&thread)
        .iter()
        .enumerate()
    {
        let id = message_id(&ids.thread_id, index);
        messages.push(json!({"id": id, "role": message.role, "content": message.text}));
    }
    for waiting in runs.queued() {
        let id = queued_id(&ids.thread_id, &waiting.run);
        messages.push(json!({"id": id, "role": "user", "content": waiting.message.text}));
    }
    let outcome = thread.outcome();
    let outcome = outcome.map(|outcome| request.caller.visibility.outcome(outcome));

    Ok([
        writer::start_frame(ids),
        writer::frame("MESSAGES_SNAPSHOT", json!({"messages": messages})),
        writer::finish_frame(ids, outcome.as_ref()),
    ])
}

/// Returns the id that a snapshot gives to the message at this index.
pub(super) fn message_id(thread_id: &str, index: usize) -> String {
    format!("{thread_id}-{}", index + 1)
}

/// Returns the id that a snapshot gives to a message which waits for its turn.
fn queued_id(thread_id: &str, run: &Name) -> String {
    format!("{thread_id}-queued-{run}")
}

/// Returns whether a snapshot gave this id to a message that was waiting.
pub(super) fn is_queued_id(thread_id: &str, id: &str) -> bool {
    id.starts_with(&queued_id(thread_id, &Name::default()))
}
