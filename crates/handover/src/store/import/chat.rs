//! Reads messages in OpenAI's chat format.

use handover_core::{
    AssistantMessage, Attachment, Code, Error, Json, Message, ToolCall, ToolResult, UserMessage,
};
use serde::Deserialize;
use serde_json::Value;

use super::omissions::{Omissions, Omitted};
use super::pairing::OpenCalls;

// The fields that are read of a call, and of a part of a message's content.
const CALL_FIELDS: &[&str] = &["id", "type", "index", "function"];
const PART_FIELDS: &[&str] = &["type", "text", "refusal", "image_url", "file"];

/// Reads messages in OpenAI's chat format, and leaves out the system and developer messages.
///
/// Calls may also be in the older form, with `function_call` and the role `function`.
pub fn parse_chat(list: &[Value]) -> Result<Vec<Message>, Error> {
    read_chat(list, &mut Omissions::default())
}

/// Reads messages like [`parse_chat`], and adds all that no agent will see to `omissions`.
pub(super) fn read_chat(list: &[Value], omissions: &mut Omissions) -> Result<Vec<Message>, Error> {
    let mut messages = Vec::with_capacity(list.len());
    let mut open_calls = OpenCalls::default();

    for (number, json) in (1..).zip(list) {
        match parse_message(json, &open_calls) {
            Ok(Some(message)) => {
                note_unread_fields(json, &message, number, omissions);
                open_calls.follow(&message, number, omissions);
                messages.push(message);
            }
            Ok(None) => omissions.add(Omitted::SystemMessage, number),
            Err(why) => {
                let message = format!("message {number}: {why}");
                let hint = "use OpenAI's chat format";
                return Err(Error::new(Code::InvalidInput, message, hint));
            }
        }
    }
    open_calls.close(omissions);
    Ok(messages)
}

/// Notes the fields of `json` that did not become part of `message`.
fn note_unread_fields(json: &Value, message: &Message, number: usize, omissions: &mut Omissions) {
    let mut read = vec!["role", "content", "refusal"];
    match message {
        Message::Assistant(_) => {
            read.push("tool_calls");
            if Function::from_older_call(&json["function_call"]).is_some() {
                read.push("function_call");
            }
        }
        Message::Tool(_) => read.extend(["tool_call_id", "name"]),
        _ => {}
    }
    omissions.add_unread_fields(json, &read, number);

    for (list, read) in [("content", PART_FIELDS), ("tool_calls", CALL_FIELDS)] {
        if let Some(items) = json[list].as_array() {
            for item in items {
                omissions.add_unread_fields(item, read, number);
            }
        }
    }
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
    #[error("the role `{0}` is none of system, user, assistant, tool and function")]
    UnknownRole(String),
}

/// Reads one message. Returns `None` for a message that is left out.
fn parse_message(json: &Value, open_calls: &OpenCalls) -> Result<Option<Message>, InvalidMessage> {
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
        "assistant" => Message::Assistant(AssistantMessage {
            text: text.into(),
            calls: read_calls(chat.tool_calls.unwrap_or_default(), &json["function_call"]),
            ..AssistantMessage::default()
        }),
        "tool" | "function" => {
            let id = match (chat.tool_call_id, json["name"].as_str()) {
                (Some(id), _) => Some(id.into()),
                (None, Some(tool)) => open_calls.id_for(tool),
                (None, None) => None,
            };
            Message::Tool(ToolResult {
                id: id.unwrap_or_default(),
                output: Json::string(&text),
                error: false,
                attachments: Vec::new(),
            })
        }
        _ => return Err(InvalidMessage::UnknownRole(chat.role)),
    };
    Ok(Some(message))
}

/// Returns a reply's calls, in the present form and in the older one.
fn read_calls(mut calls: Vec<ChatCall>, older_call: &Value) -> Vec<ToolCall> {
    // Some clients save one call in both forms.
    if let Some(function) = Function::from_older_call(older_call)
        && !calls.iter().any(|call| call.function == function)
    {
        calls.push(ChatCall { id: None, function });
    }
    calls.into_iter().map(ChatCall::into_tool_call).collect()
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

#[derive(Deserialize, PartialEq)]
struct Function {
    name: String,
    #[serde(default)]
    arguments: Value,
}

impl Function {
    /// Reads a `function_call`, which is an object, or the JSON of one in a string.
    fn from_older_call(json: &Value) -> Option<Self> {
        let function: Self = match json {
            Value::String(text) => Json::parse(text).ok()?.read().ok()?,
            Value::Object(_) => Self::deserialize(json).ok()?,
            _ => return None,
        };
        if function.name.is_empty() {
            return None;
        }
        Some(function)
    }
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
