//! A thread as its user sees it: the messages that they wrote, and those that they were sent.

use handover::store::Snapshot;
use handover::{Event, EventKind, Finish, Message, Name, Status, Text};
use schemars::JsonSchema;
use serde::Serialize;

const USER: &str = "user";
const ASSISTANT: &str = "assistant";

/// One message between the user and the team.
#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Line")]
pub(crate) struct ChatMessage {
    /// This is `user` or `assistant`.
    pub role: &'static str,
    /// The agent that wrote the message, which may be a person.
    #[serde(skip_serializing_if = "Option::is_none")]
    agent: Option<Name>,
    pub text: Text,
    /// Whether the message was imported or passed in as history, and so comes from no run.
    imported: bool,
    /// The run that a user's message began.
    #[serde(skip)]
    pub run: Option<Name>,
}

impl ChatMessage {
    fn from_user(run: &Name, text: &Text) -> Self {
        Self {
            role: USER,
            agent: None,
            text: text.clone(),
            imported: false,
            run: Some(run.clone()),
        }
    }

    fn from_agent(agent: &Name, text: &Text) -> Self {
        Self {
            role: ASSISTANT,
            agent: Some(agent.clone()),
            text: text.clone(),
            imported: false,
            run: None,
        }
    }

    /// Converts an imported message, unless it is a tool's result or a note.
    fn from_import(message: &Message) -> Option<Self> {
        let (role, text) = match message {
            Message::User(message) => (USER, &message.text),
            Message::Assistant(message) => (ASSISTANT, &message.text),
            _ => return None,
        };
        Some(Self {
            role,
            agent: None,
            text: text.clone(),
            imported: true,
            run: None,
        })
    }
}

/// Returns a thread's messages, without those of the runs that were blocked or replaced.
pub(crate) fn messages(thread: &Snapshot) -> Vec<ChatMessage> {
    last_messages(thread, usize::MAX)
}

/// Returns up to `limit` of the latest of those messages. It reads no further back than it must.
pub(crate) fn last_messages(thread: &Snapshot, limit: usize) -> Vec<ChatMessage> {
    let mut retracted_from = None;
    let events = thread.events().iter().rev();
    let from_runs = events.filter_map(|event| message_of(event, &mut retracted_from));

    let imported = thread.imported().iter().rev();
    let newest_first = from_runs.chain(imported.filter_map(ChatMessage::from_import));
    let shown = newest_first.filter(|message| !message.text.is_blank());

    let mut messages: Vec<_> = shown.take(limit).collect();
    messages.reverse();
    messages
}

/// Returns an event's message, on a walk from a thread's end to its start.
///
/// While the walk is among runs that were taken back, `retracted_from` names the first of them.
fn message_of<'a>(event: &'a Event, retracted_from: &mut Option<&'a Name>) -> Option<ChatMessage> {
    if let Some(run) = retracted_from {
        if matches!(event.kind, EventKind::RunStart { .. }) && event.run == **run {
            *retracted_from = None;
        }
        return None;
    }

    match &event.kind {
        EventKind::RunStart { message, .. } => Some(ChatMessage::from_user(&event.run, message)),
        EventKind::ModelResponse { text, finish, .. } if was_shown(*finish) => {
            Some(ChatMessage::from_agent(&event.agent, text))
        }
        EventKind::HumanReply { text, .. } => Some(ChatMessage::from_agent(&event.agent, text)),
        EventKind::RunFinish { status, .. } if *status == Status::Blocked => {
            *retracted_from = Some(&event.run);
            None
        }
        EventKind::ThreadRewound { from_run } => {
            *retracted_from = Some(from_run);
            None
        }
        _ => None,
    }
}

/// Returns whether the user was sent a reply's text. A reply that was cut has what they were sent.
fn was_shown(finish: Finish) -> bool {
    finish.is_ok() || matches!(finish, Finish::Length | Finish::Error | Finish::Cancelled)
}
