//! Messages in OpenAI's chat format, which is how Python code reads and writes them.

use std::borrow::Cow;

use handover::store::parse_chat;
use handover::{Attachment, Error, Message, Source, ToolCall};
use serde::Deserialize;
use serde_json::{Value, json};

/// Writes messages in the chat format. A note of the engine is a user's message named `note`.
pub fn write_all<'a>(messages: impl IntoIterator<Item = &'a Message>) -> Vec<Value> {
    messages.into_iter().map(write).collect()
}

fn write(message: &Message) -> Value {
    match message {
        Message::User(user) => {
            json!({"role": "user", "content": content(&user.text, &user.attachments)})
        }
        Message::Note(text) => json!({"role": "user", "name": "note", "content": text}),
        Message::Assistant(reply) => {
            let mut json = json!({"role": "assistant", "content": reply.text});
            if !reply.calls.is_empty() {
                json["tool_calls"] = reply.calls.iter().map(write_call).collect();
            }
            json
        }
        Message::Tool(result) => {
            json!({"role": "tool", "tool_call_id": result.id, "content": result.output.to_text()})
        }
    }
}

fn write_call(call: &ToolCall) -> Value {
    let function = json!({"name": call.name, "arguments": call.arguments.as_str()});
    json!({"id": call.id, "type": "function", "function": function})
}

fn content(text: &str, attachments: &[Attachment]) -> Value {
    if attachments.is_empty() {
        return text.into();
    }
    let mut parts = vec![text_part(text)];
    parts.extend(attachments.iter().map(attachment_part));
    parts.into()
}

fn text_part(text: &str) -> Value {
    json!({"type": "text", "text": text})
}

fn attachment_part(file: &Attachment) -> Value {
    let url = match &file.source {
        Source::Url(url) => url.to_string(),
        Source::Base64(base64) => format!("data:{};base64,{base64}", file.media_type),
        Source::Text(text) => return text_part(&format!("[{}]\n{text}", file.name)),
        Source::Stored { .. } => return text_part(&format!("[{}]", file.name)),
    };
    if file.is_image() {
        return json!({"type": "image_url", "image_url": {"url": url}});
    }
    json!({"type": "file", "file": {"filename": file.name, "file_data": url}})
}

/// One message of a list that a function has changed.
///
/// The chat format has no room for all that a message holds, such as a model's reasoning. So a
/// message that stays is named by its position, and is not read back.
#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Edit {
    Keep(usize),
    /// The message at a position stays, with another text.
    Rewrite(usize, String),
    Add(Value),
}

/// Returns the list that `edits` make of `messages`.
pub fn apply<'a>(
    edits: Vec<Edit>,
    messages: &[Cow<'a, Message>],
) -> Result<Vec<Cow<'a, Message>>, Error> {
    let mut edited = Vec::with_capacity(edits.len());
    for edit in edits {
        match edit {
            Edit::Keep(position) => edited.extend(messages.get(position).cloned()),
            Edit::Rewrite(position, text) => {
                if let Some(mut message) = messages.get(position).cloned() {
                    message.to_mut().set_text(text);
                    edited.push(message);
                }
            }
            Edit::Add(json) => edited.extend(parse_chat(&[json])?.into_iter().map(Cow::Owned)),
        }
    }
    Ok(edited)
}

/// An `Attachment` of the package.
#[derive(Deserialize)]
pub struct File {
    name: String,
    media_type: String,
    /// The contents in Base64, or a URL.
    source: String,
}

impl File {
    /// Decodes the file.
    pub fn into_attachment(self) -> Result<Attachment, Error> {
        Attachment::parse(&self.name, &self.media_type, &self.source)
    }
}
