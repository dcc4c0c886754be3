//! The event that each record gives.

use crate::event::{Child, Event, EventKind};
use crate::log::{Entry, Move, Mover, Record, Timestamp};
use crate::message::{ToolCall, UserMessage};
use crate::text::Text;
use crate::thread::{RunState, ThreadState};

impl Event {
    /// Returns the event of the record that `thread` applied last, if that record has one.
    #[doc(hidden)]
    pub fn of(record: &Record, thread: &ThreadState) -> Option<Self> {
        let mut event = event_of(&record.entry, record.at, thread)?;
        event.seq = Some(thread.len());
        Some(event)
    }

    /// Creates the event that reports how a run stopped.
    pub(crate) fn run_finish(run: &RunState) -> Self {
        let outcome = run.outcome();
        let kind = EventKind::RunFinish {
            status: outcome.status,
            path: outcome.path,
            output: outcome.output,
            phrase: outcome.phrase,
            turns: run.turns(),
            usage: outcome.usage,
            elapsed_ms: run.result.stopped_at.saturating_sub(run.resumed_at),
            cost: outcome.cost,
            error: outcome.error,
        };
        Self::new(kind, outcome.run, outcome.agent, run.result.stopped_at)
    }
}

fn event_of(entry: &Entry, at: Timestamp, thread: &ThreadState) -> Option<Event> {
    let (kind, agent) = match entry {
        Entry::RunFinished { .. } => return thread.run().map(Event::run_finish),
        Entry::Delegated { call, entry } => {
            let run = thread.run()?;
            let state = run.calls.get(*call)?;
            let event = event_of(entry, at, state.child()?)?;
            return Some(as_seen_by_parent(event, run, &state.call));
        }
        Entry::Moved(moved) => (kind_of_move(moved, thread)?, &moved.from),
        Entry::HumanReplied { text, by } => {
            let kind = EventKind::HumanReply {
                text: text.clone(),
                by: by.clone(),
            };
            (kind, thread.active()?)
        }
        Entry::Held { by } => {
            let by = Some(by.clone());
            (EventKind::ThreadHeld { by }, thread.active()?)
        }
        _ => (kind_in_run(entry, thread)?, thread.run()?.agent()),
    };

    // A thread can be reassigned, and a person can write, before its first run.
    let run_id = thread.run().map(|run| run.id.clone()).unwrap_or_default();
    let mut event = Event::new(kind, run_id, agent.clone(), at);
    if let Entry::ToolStarted { show, .. } | Entry::ToolEnded { show, .. } = entry {
        event.show = *show;
    }
    Some(event)
}

fn kind_of_move(moved: &Move, thread: &ThreadState) -> Option<EventKind> {
    let from = moved.from.clone();
    let to = moved.to.clone();
    let confidence = match moved.by {
        Mover::Return => return None,
        Mover::Operator => return Some(EventKind::ThreadReassigned { from, to }),
        Mover::Router => thread.run()?.route.confidence,
        Mover::Model | Mover::Tool | Mover::Caller | Mover::Fallback => None,
    };
    Some(EventKind::HandoffStart {
        from,
        to,
        by: moved.by,
        reason: moved.reason.clone(),
        messages: moved.messages,
        confidence,
    })
}

/// Returns the kind of event for something that the acting agent did or met.
fn kind_in_run(entry: &Entry, thread: &ThreadState) -> Option<EventKind> {
    let run = thread.run()?;
    let kind = match entry {
        Entry::RunStarted(start) => EventKind::RunStart {
            message: start.message.text.clone(),
            attachments: file_names(&start.message),
        },
        Entry::Joined(joined) => EventKind::MessageJoined {
            id: joined.id.clone(),
            message: joined.message.text.clone(),
            attachments: file_names(&joined.message),
        },
        Entry::RunResumed { .. } | Entry::HandedBack {} => EventKind::RunResume,
        Entry::Rewound { run, .. } => EventKind::ThreadRewound {
            from_run: run.clone(),
        },
        Entry::Settled { id, by, note } => EventKind::IncidentSettled {
            id: id.clone(),
            by: by.clone(),
            note: note.clone(),
        },
        Entry::ModelRequested { model, looping, .. } => EventKind::ModelRequest {
            model: model.clone(),
            looping: *looping,
        },
        Entry::FellBack { from, to, status } => EventKind::ModelFallback {
            from: from.clone(),
            to: to.clone(),
            status: *status,
        },
        // The records of 0.1.0 name no guardrail, and its threads keep the events that they had.
        Entry::Spent(spend) => EventKind::GuardrailUsage {
            guardrail: spend.guardrail.clone()?,
            model: spend.model.clone(),
            usage: spend.usage,
        },
        Entry::ModelReplied(reply) => EventKind::ModelResponse {
            model: reply.message.model.clone(),
            text: reply.message.text.clone(),
            finish: reply.finish,
            tool_calls: reply.message.calls.clone(),
            usage: reply.usage,
            scripted: reply.scripted,
            response_model: reply.response_model.clone(),
        },
        Entry::TrimTried { .. } | Entry::Trimmed { .. } => EventKind::ContextTrimmed {
            messages: thread.view(run.agent()).len(),
        },
        Entry::LeftToModel {
            audit: Some(audit), ..
        } => EventKind::RouterAudit {
            to: audit.to.clone(),
            confidence: audit.confidence,
        },
        Entry::Blocked(block) => EventKind::GuardrailBlocked(block.clone()),
        _ => return kind_of_call(entry, run),
    };
    Some(kind)
}

fn file_names(message: &UserMessage) -> Vec<Text> {
    let files = message.attachments.iter();
    files.map(|file| file.name.clone()).collect()
}

/// Returns the kind of event for something that happened to a call. Other entries have none.
fn kind_of_call(entry: &Entry, run: &RunState) -> Option<EventKind> {
    let kind = match entry {
        Entry::ToolStarted { call, .. } => {
            let call = &run.calls.get(*call)?.call;
            EventKind::ToolStart {
                id: call.id.clone(),
                tool: call.name.clone(),
                arguments: call.arguments.clone(),
                repaired: call.repaired,
            }
        }
        Entry::ToolEnded { call, .. } => {
            let state = run.calls.get(*call)?;
            let result = state.result()?;
            EventKind::ToolEnd {
                id: result.id,
                tool: state.call.name.clone(),
                output: result.output,
                error: result.error,
            }
        }
        Entry::HandoffRefused { to, rule, why, .. } => EventKind::HandoffRefused {
            from: run.agent().clone(),
            to: to.clone(),
            code: rule.clone(),
            reason: why.clone(),
        },
        Entry::ApprovalRequired { call, .. } | Entry::ConfirmationRequired { call, .. } => {
            let pending = run.calls.get(*call)?.pending()?;
            EventKind::ApprovalRequired(pending)
        }
        Entry::ApprovalDecided { id, decision } => EventKind::ApprovalDecided {
            id: id.clone(),
            approve: decision.approve,
            by: decision.by.clone(),
            reason: decision.reason.clone(),
            arguments: decision.arguments.clone(),
        },
        _ => return None,
    };
    Some(kind)
}

/// Turns a delegate's event into an event of its parent's run.
fn as_seen_by_parent(mut event: Event, parent: &RunState, call: &ToolCall) -> Event {
    let child_run = std::mem::replace(&mut event.run, parent.id.clone());
    match &mut event.child {
        // The event comes from further down, and has been marked there.
        Some(child) => {
            child.within.get_or_insert(child_run);
            child.depth += 1;
        }
        None => {
            event.child = Some(Child {
                id: child_run,
                call: call.id.clone(),
                parent: parent.agent().clone(),
                within: None,
                depth: 1,
            });
        }
    }

    // Only the outermost run speaks to the user, and only it starts and finishes.
    if let EventKind::ModelResponse { text, .. } = &mut event.kind {
        *text = Text::default();
    }
    event.kind = match event.kind {
        EventKind::RunStart { message, .. } => EventKind::DelegateStart { task: message },
        EventKind::RunFinish {
            status,
            path,
            turns,
            usage,
            ..
        } => EventKind::DelegateFinish {
            status,
            path,
            turns,
            usage,
        },
        other => other,
    };
    event
}
