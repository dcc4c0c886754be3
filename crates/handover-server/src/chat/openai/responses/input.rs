//! Reads the `input` of a request to the Responses API.

use handover::{Attachment, Error, Message, UserMessage};
use serde::Deserialize;
use serde_json::Value;

use super::MESSAGE_PREFIX;
use crate::error::invalid_input;

/// What users and assistants said in an `input`. All other items are left out.
#[derive(Default)]
pub(super) struct Items {
    messages: Vec<Message>,
    /// The id in the last reference to an answer, and the number of messages before that.
    last_reference: Option<(String, usize)>,
    /// Whether the input ends with something that answers the user's last message.
    is_answered: bool,
}

/// One item of an `input`.
#[derive(Deserialize)]
struct Item {
    #[serde(rename = "type")]
    kind: Option<String>,
    id: Option<String>,
    role: Option<String>,
    #[serde(default)]
    content: Value,
}

/// One part of a message's content.
#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Part {
    #[serde(alias = "output_text", alias = "text")]
    InputText {
        text: String,
    },
    Refusal {
        refusal: String,
    },
    InputImage {
        image_url: Option<String>,
    },
    InputFile {
        filename: Option<String>,
        file_data: Option<String>,
        file_url: Option<String>,
    },
}

impl Items {
    pub fn read(input: Value) -> Result<Self, Error> {
        let mut items = Self::default();
        match input {
            Value::String(text) => items.messages.push(Message::user(text)),
            Value::Array(list) => {
                for (number, item) in (1..).zip(list) {
                    let added = items.add(item);
                    added.map_err(|error| error.within(format_args!("item {number}")))?;
                }
            }
            _ => return Err(invalid("`input` is neither text nor a list")),
        }
        Ok(items)
    }

    fn add(&mut self, item: Value) -> Result<(), Error> {
        let item: Item = serde_json::from_value(item).map_err(invalid)?;
        match (item.role.as_deref(), item.kind.as_deref()) {
            (Some("system" | "developer"), _) => return Ok(()),
            (Some("user"), _) => self
                .messages
                .push(Message::User(read_content(item.content)?)),
            (Some("assistant"), _) => {
                let text = read_content(item.content)?.text;
                self.messages.push(Message::assistant(text));
            }
            (Some(_), _) => {
                return Err(invalid(
                    "its role is none of user, assistant, system and developer",
                ));
            }
            (None, Some("item_reference") | None) => {
                let id = item.id.unwrap_or_default();
                if let Some(id) = id.strip_prefix(MESSAGE_PREFIX) {
                    self.last_reference = Some((id.to_owned(), self.messages.len()));
                }
            }
            (None, Some(_)) => {}
        }
        self.is_answered = item.role.as_deref() != Some("user");
        Ok(())
    }

    /// Returns the id of the last answer that the input only refers to, without its prefix.
    pub fn last_reference(&self) -> Option<&str> {
        self.last_reference.as_ref().map(|(id, _)| id.as_str())
    }

    /// Drops the messages before that answer, which its thread has.
    pub fn start_after_last_reference(&mut self) {
        if let Some((_, position)) = self.last_reference.take() {
            self.messages.drain(..position);
        }
    }

    /// Returns the messages, or none if there is no new one to answer.
    pub fn into_conversation(self) -> Vec<Message> {
        if self.is_answered {
            return Vec::new();
        }
        self.messages
    }
}

/// Reads a message's content, which is text or a list of parts.
fn read_content(content: Value) -> Result<UserMessage, Error> {
    if let Value::String(text) = content {
        return Ok(UserMessage::new(text));
    }
    let parts: Vec<Part> = serde_json::from_value(content).map_err(invalid)?;

    let mut texts = Vec::new();
    let mut attachments = Vec::new();
    for part in parts {
        match part {
            Part::InputText { text } | Part::Refusal { refusal: text } => texts.push(text),
            Part::InputImage { image_url } => {
                attachments.push(read_file("image", "image/jpeg", image_url)?);
            }
            Part::InputFile {
                filename,
                file_data,
                file_url,
            } => {
                let name = filename.as_deref().unwrap_or("file");
                attachments.push(read_file(name, "application/pdf", file_data.or(file_url))?);
            }
        }
    }

    let mut message = UserMessage::new(texts.join("\n\n"));
    message.attachments = attachments;
    Ok(message)
}

fn read_file(name: &str, media_type: &str, source: Option<String>) -> Result<Attachment, Error> {
    let Some(source) = source else {
        let hint = "send its data or its URL; this server knows no `file_id`";
        return Err(invalid_input("a file has no contents", hint));
    };
    Attachment::parse(name, media_type, &source)
}

fn invalid(cause: impl ToString) -> Error {
    invalid_input(
        cause.to_string(),
        "use the format of OpenAI's Responses API",
    )
}
