//! Reads messages in OpenAI's chat format.

use handover_core::{
    AssistantMessage, Attachment, Code, Error, Json, Message, ToolCall, ToolResult, UserMessage,
};
use serde::Deserialize;
use serde_json::Value;

/// Reads messages in OpenAI's chat format, and leaves out the system and developer messages.
pub fn parse_chat(list: &[Value]) -> Result<Vec<Message>, Error> {
    let mut messages = Vec::with_capacity(list.len());
    for (number, json) in (1..).zip(list) {
        match parse_message(json) {
            Ok(Some(message)) => messages.push(message),
            Ok(None) => {}
            Err(why) => {
                let message = format!("message {number}: {why}");
                let hint = "use OpenAI's chat format";
                return Err(Error::new(Code::InvalidInput, message, hint));
            }
        }
    }
    Ok(messages)
}

/// Why a message cannot be read.
#[derive(Debug, thiserror::Error)]
enum InvalidMessage {
    #[error(transparent)]
    Json(#[from] serde_json::Error),
    #[error("{}", .0.message())]
    Attachment(#[from] Error),
    #[error("only a user's message can have images or files")]
    MisplacedAttachment,
    #[error("the role `{0}` is none of system, user, assistant and tool")]
    UnknownRole(String),
}

/// Reads one message. Returns `None` for a message that is left out.
fn parse_message(json: &Value) -> Result<Option<Message>, InvalidMessage> {
    let chat = ChatMessage::deserialize(json)?;
    let role = chat.role.trim().to_lowercase();

    let mut content = Content::default();
    if let Some(refusal) = chat.refusal {
        content.texts.push(refusal);
    }
    content.add(chat.content)?;
    if !content.attachments.is_empty() && role != "user" {
        return Err(InvalidMessage::MisplacedAttachment);
    }
    let text = content.texts.join("\n\n");

    let message = match role.as_str() {
        "system" | "developer" => return Ok(None),
        "user" => Message::User(UserMessage {
            text: text.into(),
            attachments: content.attachments,
        }),
        "assistant" => {
            let calls = chat.tool_calls.unwrap_or_default();
            Message::Assistant(AssistantMessage {
                text: text.into(),
                calls: calls.into_iter().map(ChatCall::into_tool_call).collect(),
                ..AssistantMessage::default()
            })
        }
        "tool" => Message::Tool(ToolResult {
            id: chat.tool_call_id.unwrap_or_default().into(),
            output: Json::string(&text),
            error: false,
        }),
        _ => return Err(InvalidMessage::UnknownRole(chat.role)),
    };
    Ok(Some(message))
}

/// The texts and attachments of one message.
#[derive(Default)]
struct Content {
    texts: Vec<String>,
    attachments: Vec<Attachment>,
}

impl Content {
    /// Adds a message's `content`, which is usually a text or a list of parts.
    fn add(&mut self, content: Value) -> Result<(), InvalidMessage> {
        match content {
            Value::Null => {}
            Value::String(text) => self.texts.push(text),
            Value::Array(parts) => {
                for part in parts {
                    self.add_part(serde_json::from_value(part)?)?;
                }
            }
            other => self.texts.push(other.to_string()),
        }
        Ok(())
    }

    fn add_part(&mut self, part: Part) -> Result<(), Error> {
        match part {
            Part::Text { text } => self.texts.push(text),
            Part::Refusal { refusal } => self.texts.push(refusal),
            Part::ImageUrl { image_url } => {
                let image = Attachment::parse("image", "image/jpeg", &image_url.url)?;
                self.attachments.push(image);
            }
            Part::File { file } => {
                let name = file.filename.as_deref().unwrap_or("file");
                let file = Attachment::parse(name, "application/pdf", &file.file_data)?;
                self.attachments.push(file);
            }
        }
        Ok(())
    }
}

#[derive(Deserialize)]
struct ChatMessage {
    role: String,
    #[serde(default)]
    content: Value,
    refusal: Option<String>,
    tool_calls: Option<Vec<ChatCall>>,
    tool_call_id: Option<String>,
}

#[derive(Deserialize)]
struct ChatCall {
    id: Option<String>,
    function: Function,
}

#[derive(Deserialize)]
struct Function {
    name: String,
    #[serde(default)]
    arguments: Value,
}

impl ChatCall {
    fn into_tool_call(self) -> ToolCall {
        // The format has the arguments as JSON in a string, but people also save them as an object.
        let arguments = match self.function.arguments {
            Value::String(text) => text,
            other => other.to_string(),
        };
        ToolCall::new(self.id.unwrap_or_default(), self.function.name, &arguments)
    }
}

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Part {
    Text { text: String },
    Refusal { refusal: String },
    ImageUrl { image_url: Image },
    File { file: File },
}

#[derive(Deserialize)]
struct Image {
    url: String,
}

#[derive(Deserialize)]
struct File {
    filename: Option<String>,
    file_data: String,
}
