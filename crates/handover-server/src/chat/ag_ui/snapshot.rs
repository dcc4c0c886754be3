//! A run that does nothing but report a thread's messages, and what the thread waits for.
//!
//! This is how a client learns what was added since its last run, by a person or after an approval.

use handover::store::Snapshot;
use handover::{Code, Error};
use serde_json::json;

use super::writer::{self, RunIds};
use crate::conversation;
use crate::extract::ApiRequest;
use crate::sse::Frame;

/// Returns the frames of such a run.
pub(super) async fn frames(request: &ApiRequest, ids: &RunIds) -> Result<[Frame; 3], Error> {
    let thread = match request.state.store.snapshot(&ids.thread_id).await {
        Ok(thread) => thread,
        Err(error) if error.code() == Code::UnknownThread => Snapshot::default(),
        Err(error) => return Err(error),
    };

    let mut messages = Vec::new();
    for (index, message) in conversation::messages(&thread).iter().enumerate() {
        let id = message_id(&ids.thread_id, index);
        messages.push(json!({"id": id, "role": message.role, "content": message.text}));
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
