//! Reads what an AG-UI client sends.

use handover::{Attachment, Error, Message, UserMessage};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use crate::error::invalid_input;

/// The media type of an attachment whose client does not give one.
const DEFAULT_MEDIA_TYPE: &str = "image/jpeg";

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
}

impl RunAgentInput {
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
    pub fn is_said(&self) -> bool {
        matches!(self.role.as_str(), "user" | "assistant")
    }

    fn is_instruction(&self) -> bool {
        matches!(self.role.as_str(), "system" | "developer")
    }
}

/// One part of a user's message that is more than plain text.
#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Part {
    Text {
        text: String,
    },
    #[serde(alias = "document")]
    Image {
        source: Source,
    },
}

/// The contents of an image or a document.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Source {
    /// The bytes in Base64, or a URL.
    value: String,
    mime_type: Option<String>,
}

/// Returns what users and assistants said, and leaves out all other messages.
pub(super) fn parse_messages(messages: Vec<ClientMessage>) -> Result<Vec<Message>, Error> {
    let mut parsed = Vec::new();
    for ClientMessage { id, role, content } in messages {
        match (role.as_str(), content) {
            ("assistant", Value::String(text)) => parsed.push(Message::assistant(text)),
            ("user", Value::String(text)) => parsed.push(Message::user(text)),
            ("user", parts) => parsed.push(Message::User(parse_parts(&id, parts)?)),
            _ => {}
        }
    }
    Ok(parsed)
}

/// Joins the parts of a user's message into one text with attachments.
fn parse_parts(message_id: &str, parts: Value) -> Result<UserMessage, Error> {
    let parts: Vec<Part> = serde_json::from_value(parts).map_err(|error| {
        let message = format!("the message `{message_id}` is not valid: {error}");
        invalid_input(message, "send text, images and documents")
    })?;

    let mut texts = Vec::new();
    let mut attachments = Vec::new();
    for part in parts {
        match part {
            Part::Text { text } => texts.push(text),
            Part::Image { source } => {
                let media_type = source.mime_type.as_deref().unwrap_or(DEFAULT_MEDIA_TYPE);
                attachments.push(Attachment::parse("file", media_type, &source.value)?);
            }
        }
    }

    let mut message = UserMessage::new(texts.join("\n\n"));
    message.attachments = attachments;
    Ok(message)
}
