//! Tells a regenerated or edited message from a new one, by the ids of the client's messages.
//!
//! The key of each run that came through this protocol is its `runId`, a slash, and its message's id.

use handover::{Name, RunSummary};

use super::input::{ClientMessage, RunAgentInput};
use super::snapshot;
use crate::chat::runs::ThreadRuns;
use crate::conversation;

/// What the user's message at the end of a client's list is to the thread.
pub(super) enum LastMessage {
    /// It is to be sent. It may be a resend, which its key makes harmless.
    New,
    /// It takes the place of the run with this id.
    Replaces(Name),
    /// The thread has it, and the client asks for no other answer.
    Old,
}

/// Says what the client's last message, which has this key, is.
pub(super) fn classify(input: &RunAgentInput, key: &str, runs: &ThreadRuns) -> LastMessage {
    if runs.with_key(&key.into()).is_some() {
        return LastMessage::New;
    }

    let said: Vec<_> = input
        .messages
        .iter()
        .filter(|message| message.is_said())
        .collect();
    let mut questions = (0..said.len()).filter(|index| said[*index].role == "user");
    let find = |index: usize| find_run(&input.thread_id, said[index], index, runs);

    if let Some(position) = questions.next_back().and_then(find) {
        // A client that answers an interrupt sends the conversation as it was.
        if !input.resume().is_empty() {
            return LastMessage::Old;
        }
        return LastMessage::Replaces(runs.all()[position].id.clone());
    }

    // The message has a new id, but the list before it may have been cut back.
    let Some(previous) = questions.next_back().and_then(find) else {
        return LastMessage::New;
    };
    let left_out = &runs.all()[previous + 1..];
    match left_out.first() {
        // The client may simply not know of what came by another route.
        Some(run) if left_out.iter().all(came_from_ag_ui) => LastMessage::Replaces(run.id.clone()),
        _ => LastMessage::New,
    }
}

/// Returns the position of the run of a user's message, which has this index in the client's list.
fn find_run(
    thread_id: &str,
    message: &ClientMessage,
    index: usize,
    runs: &ThreadRuns,
) -> Option<usize> {
    if message.id.is_empty() {
        return None;
    }
    let ending = format!("/{}", message.id);
    let has_id = |run: &RunSummary| run.key.as_ref().is_some_and(|key| key.ends_with(&ending));
    if let Some(position) = runs.all().iter().rposition(has_id) {
        return Some(position);
    }

    // A client that has taken a snapshot knows the messages by the ids that it gave them.
    if message.id != snapshot::message_id(thread_id, index) {
        return None;
    }
    let messages = conversation::messages(runs.snapshot()?);
    let run_id = messages.get(index)?.run.as_ref()?;
    runs.all().iter().position(|run| run.id == *run_id)
}

fn came_from_ag_ui(run: &RunSummary) -> bool {
    run.key.as_ref().is_some_and(|key| key.contains('/'))
}
