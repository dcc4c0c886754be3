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
    #[serde(skip)]
    pub origin: Origin,
}

/// How a message came into the conversation.
#[derive(PartialEq)]
pub(crate) enum Origin {
    /// The user's message began the run with this id.
    Began(Name),
    /// The user's message joined the run with this id, or confirmed its calls.
    Joined(Name),
    /// It is one of the team's phrases, which no agent wrote.
    Phrase,
    Other,
}

impl ChatMessage {
    fn from_user(origin: Origin, text: &Text) -> Self {
        Self {
            role: USER,
            agent: None,
            text: text.clone(),
            imported: false,
            origin,
        }
    }

    fn from_agent(agent: &Name, text: &Text) -> Self {
        Self {
            role: ASSISTANT,
            agent: Some(agent.clone()),
            text: text.clone(),
            imported: false,
            origin: Origin::Other,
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
            origin: Origin::Other,
        })
    }
}

/// Returns a thread's messages, with the phrases that told the user to wait for someone.
pub(crate) fn messages_and_phrases(thread: &Snapshot) -> Vec<ChatMessage> {
    let mut messages: Vec<_> = newest_first(thread).collect();
    messages.reverse();
    messages
}

/// Returns up to `limit` of a thread's latest messages. It reads no further back than it must.
pub(crate) fn last_messages(thread: &Snapshot, limit: usize) -> Vec<ChatMessage> {
    let written = newest_first(thread).filter(|message| message.origin != Origin::Phrase);
    let mut messages: Vec<_> = written.take(limit).collect();
    messages.reverse();
    messages
}

/// Walks through a thread's messages, without those of the runs that were blocked or replaced.
fn newest_first(thread: &Snapshot) -> impl Iterator<Item = ChatMessage> {
    let mut retracted_from = None;
    let events = thread.events().iter().rev();
    let from_runs = events.filter_map(move |event| message_of(event, &mut retracted_from));

    let imported = thread.imported().iter().rev();
    let all = from_runs.chain(imported.filter_map(ChatMessage::from_import));
    all.filter(|message| !message.text.is_blank())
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
        EventKind::RunStart { message, .. } => {
            let origin = Origin::Began(event.run.clone());
            Some(ChatMessage::from_user(origin, message))
        }
        EventKind::MessageJoined { message, .. } => {
            let origin = Origin::Joined(event.run.clone());
            Some(ChatMessage::from_user(origin, message))
        }
        EventKind::RunFinish {
            status: Status::Suspended,
            output: Some(question),
            ..
        } => Some(ChatMessage::from_agent(
            &event.agent,
            &question.as_str().into(),
        )),
        EventKind::RunFinish {
            status: Status::Suspended | Status::WithHuman,
            phrase: Some(phrase),
            ..
        } => Some(ChatMessage {
            origin: Origin::Phrase,
            ..ChatMessage::from_agent(&event.agent, phrase)
        }),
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
