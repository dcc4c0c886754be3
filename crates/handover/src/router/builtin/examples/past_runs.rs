//! Finds out how models have routed in the threads of a store.

use std::collections::HashSet;

use handover_core::{Code, Error, Event, EventKind, Mover, Name, Status};

use super::Example;
use crate::router::builtin::wording;
use crate::store::{Snapshot, Store};

/// A message, and what a model did with it.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Decision {
    pub message: String,
    /// The agent that the model transferred to, or `none` if the model answered.
    pub label: Name,
}

/// Returns the decisions of an agent's model in all threads, oldest first and without repeats.
///
/// Without `agent`, the agent is the one that each thread began with.
pub(super) async fn decisions(store: &Store, agent: Option<&str>) -> Result<Vec<Decision>, Error> {
    let mut decisions = Vec::new();
    let mut seen = HashSet::new();

    for info in store.list(None).await?.iter().rev() {
        let thread = match store.snapshot(&info.id).await {
            Ok(thread) => thread,
            // The thread was deleted after it was listed.
            Err(error) if error.code() == Code::UnknownThread => continue,
            Err(error) => return Err(error),
        };
        for decision in decisions_in(&thread, agent) {
            if seen.insert(decision.clone()) {
                decisions.push(decision);
            }
        }
    }
    Ok(decisions)
}

fn decisions_in(thread: &Snapshot, agent: Option<&str>) -> Vec<Decision> {
    let events = thread.events();
    let Some(first_event) = events.first() else {
        return Vec::new();
    };
    let agent = agent.unwrap_or(&first_event.agent);
    let runs = events.chunk_by(|earlier, later| earlier.run == later.run);

    let mut decisions = Vec::new();
    for (index, run) in runs.enumerate() {
        let start = &run[0];
        let EventKind::RunStart {
            message,
            attachments,
            ..
        } = &start.kind
        else {
            continue;
        };
        if start.agent != agent || run.iter().any(is_blocked_finish) {
            continue;
        }

        // A router would not have decided these messages, so it has nothing to learn from them.
        let has_earlier_messages = index > 0 || !thread.imported().is_empty();
        if !attachments.is_empty() || (has_earlier_messages && wording::is_follow_up(message)) {
            continue;
        }

        if let Some(label) = label_of(run) {
            decisions.push(Decision {
                message: message.to_string(),
                label,
            });
        }
    }
    decisions
}

fn is_blocked_finish(event: &Event) -> bool {
    matches!(
        event.kind,
        EventKind::RunFinish {
            status: Status::Blocked,
            ..
        }
    )
}

/// Returns the agent that the model first transferred to in a run, or `none` if the model answered.
///
/// There is no label if something else moved the conversation, or if a transfer or a call was
/// refused first.
fn label_of(run: &[Event]) -> Option<Name> {
    let own_events = run.iter().filter(|event| event.child.is_none());
    for event in own_events {
        match &event.kind {
            EventKind::HandoffStart {
                to,
                by: Mover::Model,
                ..
            } => return Some(to.clone()),
            EventKind::RunFinish {
                status: Status::Completed,
                ..
            } => return Some(Example::NO_AGENT.into()),
            EventKind::HandoffStart { .. }
            | EventKind::HandoffRefused { .. }
            | EventKind::ApprovalDecided { approve: false, .. } => return None,
            _ => {}
        }
    }
    None
}
