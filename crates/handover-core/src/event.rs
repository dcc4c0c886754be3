//! What observers are told. Every event but a text delta is derived from one record, so it can be replayed.

use schemars::JsonSchema;
use serde::Serialize;

use crate::text::is_default;
use crate::thread::{Call, Run};
use crate::{
    Block, Ending, Entry, Error, Finish, Json, Mover, Name, Output, Pending, Record, Status, Text,
    ThreadState, Timestamp, ToolCall, Usage,
};

/// Something that happened in a run.
#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Event {
    /// What happened.
    #[serde(flatten)]
    pub kind: EventKind,
    /// The stored thread that it happened on, if any. It is not part of the JSON.
    #[serde(skip)]
    pub thread: Option<Name>,
    /// The run.
    pub run: Name,
    /// The agent that was acting.
    pub agent: Name,
    /// When. A text delta has the time of its request.
    pub at: Timestamp,
    /// The number of its record in the thread's log, from 1. A text delta has none, and nor has the end of an earlier
    /// run when that is told again.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub seq: Option<usize>,
    /// The delegate's thread that it happened on, if any.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub child: Option<Child>,
}

/// A thread on which a delegate works.
#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Child {
    /// The key of the call that began it.
    pub id: Name,
    /// That call's `id`, as in its `tool.start`.
    pub call: Name,
    /// The agent that made that call.
    pub parent: Name,
    /// The id of that agent's own child thread, if it is a delegate too.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub within: Option<Name>,
    /// 1 for a delegate of the thread itself.
    pub depth: usize,
}

/// The kinds of [`Event`]. In JSON the kind is under `type`.
#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
#[serde(tag = "type")]
#[non_exhaustive]
#[expect(
    missing_docs,
    reason = "an event's fields are described with the event"
)]
pub enum EventKind {
    /// The user's `message` is stored, with the files that `attachments` names.
    #[serde(rename = "run.start")]
    RunStart {
        message: Text,
        attachments: Vec<Text>,
    },
    /// The run goes on after a pause, a failure or a crash.
    #[serde(rename = "run.resume")]
    RunResume,
    /// A model is asked.
    #[serde(rename = "model.request")]
    ModelRequest { model: Name },
    /// A piece of text for the user.
    #[serde(rename = "text.delta")]
    TextDelta { text: String },
    /// A model answered. `text` is the whole of its deltas; a delegate's is empty, since it is not meant for the user.
    #[serde(rename = "model.response")]
    ModelResponse {
        model: Name,
        text: Text,
        finish: Finish,
        tool_calls: Vec<ToolCall>,
        usage: Usage,
        #[serde(skip_serializing_if = "is_default")]
        scripted: bool,
    },
    /// A tool or a transfer starts.
    #[serde(rename = "tool.start")]
    ToolStart {
        id: Name,
        tool: Name,
        arguments: Json,
    },
    /// A call has its result. One that never started has this event alone.
    #[serde(rename = "tool.end")]
    ToolEnd {
        id: Name,
        tool: Name,
        output: Json,
        error: bool,
    },
    /// The conversation passes on, with this many `messages` before the note. If a router chose, `confidence` is the
    /// precision that it can promise for choices as sure as this one.
    #[serde(rename = "handoff.start")]
    HandoffStart {
        from: Name,
        to: Name,
        by: Mover,
        reason: Text,
        messages: usize,
        #[serde(skip_serializing_if = "Option::is_none")]
        confidence: Option<f64>,
    },
    /// A transfer broke the rule that `code` names.
    #[serde(rename = "handoff.refused")]
    HandoffRefused {
        from: Name,
        to: Name,
        code: Name,
        reason: Text,
    },
    /// A delegate has its `task`.
    #[serde(rename = "delegate.start")]
    DelegateStart { task: Text },
    /// A delegate stopped. Its report is the result of the call.
    #[serde(rename = "delegate.finish")]
    DelegateFinish {
        status: Status,
        path: Vec<Name>,
        turns: usize,
        usage: Usage,
    },
    /// The context was too long, and the view is down to this many `messages`.
    #[serde(rename = "context.trimmed")]
    ContextTrimmed { messages: usize },
    /// A call waits for a decision.
    #[serde(rename = "approval.required")]
    ApprovalRequired(Pending),
    /// A pending call was decided.
    #[serde(rename = "approval.decided")]
    ApprovalDecided {
        id: Name,
        approve: bool,
        by: Option<Name>,
        reason: Option<Text>,
    },
    /// A guardrail objected. At the `tool` stage the run goes on.
    #[serde(rename = "guardrail.blocked")]
    GuardrailBlocked(Block),
    /// The person who holds the thread wrote to the user.
    #[serde(rename = "human.reply")]
    HumanReply { text: Text, by: Option<Name> },
    /// The thread was given to another agent between runs.
    #[serde(rename = "thread.reassigned")]
    ThreadReassigned { from: Name, to: Name },
    /// The run stopped, `elapsed_ms` after it started or last went on.
    #[serde(rename = "run.finish")]
    RunFinish {
        status: Status,
        path: Vec<Name>,
        output: Option<Output>,
        turns: usize,
        usage: Usage,
        elapsed_ms: u64,
        #[serde(skip_serializing_if = "Option::is_none")]
        cost: Option<f64>,
        #[serde(skip_serializing_if = "Option::is_none")]
        error: Option<Error>,
    },
}

impl Event {
    /// A piece of text for the user.
    #[doc(hidden)]
    pub fn delta(run: Name, agent: Name, at: Timestamp, text: String) -> Self {
        Self::new(EventKind::TextDelta { text }, run, agent, at)
    }

    /// For a `model.response`, the delta with what is left of its text after the part that was `shown`.
    #[doc(hidden)]
    pub fn rest_of_text(&self, shown: &str) -> Option<Self> {
        let EventKind::ModelResponse { text, finish, .. } = &self.kind else {
            return None;
        };
        let rest = text
            .strip_prefix(shown)
            .filter(|rest| finish.is_ok() && !rest.is_empty())?;
        Some(Self::delta(
            self.run.clone(),
            self.agent.clone(),
            self.at,
            rest.into(),
        ))
    }

    pub(crate) fn new(kind: EventKind, run: Name, agent: Name, at: Timestamp) -> Self {
        Self {
            kind,
            run,
            agent,
            at,
            thread: None,
            seq: None,
            child: None,
        }
    }

    /// The event of the record that `thread` applied last, if it has one.
    #[doc(hidden)]
    pub fn of(record: &Record, thread: &ThreadState) -> Option<Self> {
        Self::of_entry(&record.entry, record.at, thread).map(|event| Self {
            seq: Some(thread.len()),
            ..event
        })
    }

    fn of_entry(entry: &Entry, at: Timestamp, thread: &ThreadState) -> Option<Self> {
        let run = thread.run();
        let call = |index: &usize| run?.calls.get(*index);
        let mut agent = run.map(|run| run.agent());
        let kind = match entry {
            Entry::RunStarted(start) => EventKind::RunStart {
                message: start.message.text.clone(),
                attachments: start
                    .message
                    .attachments
                    .iter()
                    .map(|file| file.name.clone())
                    .collect(),
            },
            Entry::RunResumed {} => EventKind::RunResume,
            Entry::ModelRequested { model, .. } => EventKind::ModelRequest {
                model: model.clone(),
            },
            Entry::ModelReplied(reply) => EventKind::ModelResponse {
                model: reply.message.model.clone(),
                text: reply.message.text.clone(),
                finish: reply.finish,
                tool_calls: reply.message.calls.clone(),
                usage: reply.usage,
                scripted: reply.scripted,
            },
            Entry::ToolStarted { call: index, .. } => {
                let ToolCall {
                    id,
                    name,
                    arguments,
                    ..
                } = call(index)?.call.clone();
                EventKind::ToolStart {
                    id,
                    tool: name,
                    arguments,
                }
            }
            Entry::Delegated { call: index, entry } => {
                let Call { call, child, .. } = call(index)?;
                return Some(Self::of_entry(entry, at, child.as_ref()?)?.seen_from(run?, call));
            }
            Entry::ToolEnded {
                call: index,
                ending,
                output,
                ..
            } => {
                let ToolCall { id, name, .. } = call(index)?.call.clone();
                EventKind::ToolEnd {
                    id,
                    tool: name,
                    output: output.clone(),
                    error: ending.is_error(),
                }
            }
            Entry::HandoffRefused { to, rule, why, .. } => EventKind::HandoffRefused {
                from: agent?.clone(),
                to: to.clone(),
                code: rule.clone(),
                reason: why.clone(),
            },
            Entry::Moved(moved) => {
                agent = Some(&moved.from);
                let (from, to, reason) =
                    (moved.from.clone(), moved.to.clone(), moved.reason.clone());
                let messages = moved.messages;
                match moved.by {
                    Mover::Return => return None,
                    Mover::Operator => EventKind::ThreadReassigned { from, to },
                    by => {
                        let confidence = run?.confidence.filter(|_| by == Mover::Router);
                        EventKind::HandoffStart {
                            from,
                            to,
                            by,
                            reason,
                            messages,
                            confidence,
                        }
                    }
                }
            }
            Entry::Trimmed { .. } => EventKind::ContextTrimmed {
                messages: thread.view(agent?).len(),
            },
            Entry::ApprovalRequired { call: index, .. } => {
                EventKind::ApprovalRequired(call(index)?.pending()?)
            }
            Entry::ApprovalDecided { id, decision } => EventKind::ApprovalDecided {
                id: id.clone(),
                approve: decision.approve,
                by: decision.by.clone(),
                reason: decision.reason.clone(),
            },
            Entry::Blocked(block) => EventKind::GuardrailBlocked(block.clone()),
            Entry::HumanReplied { text, by } => {
                agent = thread.active();
                EventKind::HumanReply {
                    text: text.clone(),
                    by: by.clone(),
                }
            }
            Entry::RunFinished { .. } => return run.map(|run| run.finish_event()),
            Entry::Imported { .. }
            | Entry::AskedAgain { .. }
            | Entry::Routed { .. }
            | Entry::CallChecked { .. }
            | Entry::Admitted { .. }
            | Entry::Rejected { .. }
            | Entry::Spent(_)
            | Entry::Renamed { .. } => return None,
        };
        Some(Self::new(
            kind,
            run.map(|run| run.id.clone()).unwrap_or_default(),
            agent?.clone(),
            at,
        ))
    }

    /// A child's event as one of its parent's run. Only the outermost run starts and finishes, and speaks to the user.
    fn seen_from(mut self, parent: &Run, call: &ToolCall) -> Self {
        let id = std::mem::replace(&mut self.run, parent.id.clone());
        match &mut self.child {
            Some(child) => (_, child.depth) = (child.within.get_or_insert(id), child.depth + 1),
            None => {
                self.child = Some(Child {
                    id,
                    call: call.id.clone(),
                    parent: parent.agent().clone(),
                    within: None,
                    depth: 1,
                })
            }
        }
        if let EventKind::ModelResponse { text, .. } = &mut self.kind {
            *text = Text::default();
        }
        self.kind = match self.kind {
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
            kind => kind,
        };
        self
    }
}

impl Ending {
    pub(crate) fn is_error(self) -> bool {
        !matches!(self, Self::Done | Self::Transferred)
    }
}
