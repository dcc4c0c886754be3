//! Tells a regenerated or edited message from a new one, by the ids of the client's messages.
//!
//! The key of each run that came through this protocol is its `runId`, a slash, and its message's id.

use handover::{Name, RunSummary, Status};

use super::input::{ClientMessage, RunAgentInput};
use super::snapshot;
use crate::chat::runs::{ThreadRuns, keys_of};
use crate::conversation::{self, Origin};

/// What the user's message at the end of a client's list is to the thread.
pub(super) enum LastMessage {
    /// It is to be sent. It may be a resend, which its key makes harmless.
    New,
    /// It takes the place of the run with this id.
    Replaces(Name),
    /// The thread has it, and the client asks for no other answer.
    Old,
}

/// Returns how many of the user's messages the thread lacks just before the client's last one.
pub(super) fn count_unsent(input: &RunAgentInput, runs: &ThreadRuns) -> usize {
    let said = input.said();
    let mut count = 0;
    for (index, message) in said.iter().enumerate().rev().skip(1) {
        if message.role != "user" {
            if message.text().is_some_and(|text| !text.trim().is_empty()) {
                break;
            }
            continue;
        }
        if find_message(&input.thread_id, message, index, runs).is_some() {
            break;
        }
        count += 1;
    }
    count
}

/// Says what the client's last message is, which has this key and brings `unsent` others along.
pub(super) fn classify(
    input: &RunAgentInput,
    key: &str,
    unsent: usize,
    runs: &ThreadRuns,
) -> LastMessage {
    let key = Name::from(key);
    if runs.with_key(&key).is_some() || runs.is_queued(&key) {
        return LastMessage::New;
    }

    let said = input.said();
    let mut questions = (0..said.len()).filter(|index| said[*index].role == "user");
    let find = |index: usize| find_message(&input.thread_id, said[index], index, runs);

    let Some(last) = questions.next_back() else {
        return LastMessage::New;
    };
    match find(last) {
        // A client that answers an interrupt sends the conversation as it was.
        Some(Place::Began(_)) if !input.resume().is_empty() => return LastMessage::Old,
        Some(Place::Began(position)) => return again(said[last], &runs.all()[position]),
        // Such a message has no answer of its own to regenerate, and a "yes" must count only once.
        Some(Place::Joined(_) | Place::Queued) => return LastMessage::Old,
        None => {}
    }

    // The message has a new id, but the list before it may have been cut back.
    let Some(Place::Began(previous) | Place::Joined(previous)) =
        questions.nth_back(unsent).and_then(find)
    else {
        return LastMessage::New;
    };
    let left_out = &runs.all()[previous + 1..];
    match left_out.first() {
        // The client may simply not know of what came by another route.
        Some(run) if left_out.iter().all(came_from_ag_ui) => LastMessage::Replaces(run.id.clone()),
        _ => LastMessage::New,
    }
}

/// Says what it means that a client ends its list with the message which began this run.
fn again(message: &ClientMessage, run: &RunSummary) -> LastMessage {
    // A message for a person gets no reply, so it is still the last when the client looks for one.
    let is_unchanged = run.altered
        || message
            .text()
            .is_none_or(|text| text == run.message.text.as_str());
    if run.status == Status::WithHuman && is_unchanged {
        return LastMessage::Old;
    }
    LastMessage::Replaces(run.id.clone())
}

/// Where a thread has one of the user's messages.
enum Place {
    /// It began the run at this position.
    Began(usize),
    /// It joined the run at this position, or confirmed its calls.
    Joined(usize),
    /// It waits for its turn, or did when the client last looked.
    Queued,
}

/// Finds a user's message, which has this index in the client's list.
fn find_message(
    thread_id: &str,
    message: &ClientMessage,
    index: usize,
    runs: &ThreadRuns,
) -> Option<Place> {
    if message.id.is_empty() {
        return None;
    }
    let ending = format!("/{}", message.id);
    let is_its_key = |key: Option<&Name>| key.is_some_and(|key| key.ends_with(&ending));

    for (position, run) in runs.all().iter().enumerate().rev() {
        if is_its_key(run.key.as_ref()) {
            return Some(Place::Began(position));
        }
        if keys_of(run).any(|key| is_its_key(key.as_ref())) {
            return Some(Place::Joined(position));
        }
    }
    if runs.keys().any(is_its_key) || snapshot::is_queued_id(thread_id, &message.id) {
        return Some(Place::Queued);
    }

    // A client that has taken a snapshot knows the messages by the ids that it gave them.
    if message.id != snapshot::message_id(thread_id, index) {
        return None;
    }
    let messages = conversation::messages_and_phrases(runs.snapshot()?);
    let position_of = |id: &Name| runs.all().iter().position(|run| run.id == *id);
    match &messages.get(index)?.origin {
        Origin::Began(run) => position_of(run).map(Place::Began),
        Origin::Joined(run) => position_of(run).map(Place::Joined),
        Origin::Phrase | Origin::Other => None,
    }
}

fn came_from_ag_ui(run: &RunSummary) -> bool {
    run.key.as_ref().is_some_and(|key| key.contains('/'))
}
