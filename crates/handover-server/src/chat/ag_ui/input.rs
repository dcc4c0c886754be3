//! Reads what an AG-UI client sends.

use handover::{Error, Message};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::interrupts::ResumeEntry;
use super::parts;
use crate::chat::unanswered;

/// AG-UI's input to a run. Other fields are ignored.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct RunAgentInput {
    /// The id of the stored thread.
    pub(super) thread_id: String,
    /// The client's id for the run. With the id of the last message, it makes a repeat harmless.
    pub(super) run_id: String,
    /// The conversation. If the last message is the user's, it is answered. If not, the client is
    /// sent the thread's messages.
    pub(super) messages: Vec<ClientMessage>,
    /// The answers to the interrupts that the last run ended with.
    resume: Option<Vec<ResumeEntry>>,
}

impl RunAgentInput {
    pub(super) fn resume(&self) -> &[ResumeEntry] {
        self.resume.as_deref().unwrap_or_default()
    }

    /// Returns the messages of users and assistants.
    pub(super) fn said(&self) -> Vec<&ClientMessage> {
        self.messages
            .iter()
            .filter(|message| message.is_said())
            .collect()
    }

    /// Returns the idempotency key of the user's new message, if the conversation ends with one.
    pub(super) fn key_of_new_message(&self) -> Option<String> {
        let mut messages = self.messages.iter();
        let last = messages.rfind(|message| !message.is_instruction())?;
        if last.role != "user" {
            return None;
        }
        Some(format!("{}/{}", self.run_id, last.id))
    }
}

/// A message in AG-UI's format.
#[derive(Deserialize, JsonSchema)]
pub(super) struct ClientMessage {
    #[serde(default)]
    pub id: String,
    pub role: String,
    #[serde(default)]
    content: Value,
}

impl ClientMessage {
    /// Returns whether the message is the user's or an assistant's.
    fn is_said(&self) -> bool {
        matches!(self.role.as_str(), "user" | "assistant")
    }

    /// Returns the message's text, unless it is in parts.
    pub fn text(&self) -> Option<&str> {
        self.content.as_str()
    }

    fn is_instruction(&self) -> bool {
        matches!(self.role.as_str(), "system" | "developer")
    }
}

/// Returns what users and assistants said, and leaves out all other messages.
///
/// Only the last of the user's messages must be valid. A client keeps one that was refused, and
/// sends it again with each later one. The `unsent` messages before the last become a part of it.
pub(super) fn parse_messages(
    messages: Vec<ClientMessage>,
    unsent: usize,
) -> Result<Vec<Message>, Error> {
    let newest = messages.iter().rposition(|message| message.role == "user");
    let questions = messages
        .iter()
        .enumerate()
        .filter(|(_, message)| message.role == "user");
    let first_new = questions.map(|(index, _)| index).nth_back(unsent);

    let mut parsed = Vec::new();
    let mut history_length = 0;
    for (index, ClientMessage { id, role, content }) in messages.into_iter().enumerate() {
        if first_new == Some(index) {
            history_length = parsed.len();
        }
        match (role.as_str(), content) {
            ("assistant", Value::String(text)) => parsed.push(Message::assistant(text)),
            ("user", Value::String(text)) => parsed.push(Message::user(text)),
            ("user", content) => match parts::parse(content) {
                Ok(message) => parsed.push(Message::User(message)),
                Err(error) if newest == Some(index) => {
                    return Err(error.within(format_args!("the message `{id}` is not valid")));
                }
                Err(_) => {}
            },
            _ => {}
        }
    }

    let count = unanswered::count(&parsed[history_length..]);
    unanswered::merge_last(&mut parsed, count);
    Ok(parsed)
}
