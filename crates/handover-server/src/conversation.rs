//! A thread as its user sees it: the messages that they wrote, and those that they were sent.

use handover::store::Snapshot;
use handover::{EventKind, Message, Name, Status, Text};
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
}

impl ChatMessage {
    fn from_user(text: &Text) -> Self {
        Self {
            role: USER,
            agent: None,
            text: text.clone(),
            imported: false,
        }
    }

    fn from_agent(agent: &Name, text: &Text) -> Self {
        Self {
            role: ASSISTANT,
            agent: Some(agent.clone()),
            text: text.clone(),
            imported: false,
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
        })
    }
}

/// Returns a thread's messages, without those of the runs that a guardrail retracted.
pub(crate) fn messages(thread: &Snapshot) -> Vec<ChatMessage> {
    let imported = thread.imported().iter();
    let mut messages: Vec<_> = imported.filter_map(ChatMessage::from_import).collect();

    let mut start_of_run = 0;
    for event in thread.events() {
        match &event.kind {
            EventKind::RunStart { message, .. } => {
                start_of_run = messages.len();
                messages.push(ChatMessage::from_user(message));
            }
            EventKind::ModelResponse { text, finish, .. } if finish.is_ok() => {
                messages.push(ChatMessage::from_agent(&event.agent, text));
            }
            EventKind::HumanReply { text, .. } => {
                messages.push(ChatMessage::from_agent(&event.agent, text));
            }
            EventKind::RunFinish { status, .. } if *status == Status::Blocked => {
                messages.truncate(start_of_run);
            }
            _ => {}
        }
    }

    messages.retain(|message| !message.text.is_blank());
    messages
}
