//! Reads a conversation from a file: an exported log, or messages in OpenAI's chat format.

use handover_core::{
    AssistantMessage, Attachment, Code, Entry, Error, Json, Message, Record, ToolCall, ToolResult,
    UserMessage,
};
use serde::Deserialize;
use serde_json::Value;

/// The most bytes in a file to import.
pub const MAX_IMPORT_BYTES: usize = 256 << 20;

/// Reads an exported log (JSON Lines), or OpenAI chat messages as `{"messages": […]}` or as a bare list.
///
/// System and developer messages are left out, since each agent has its own instructions. Calls stay ordinary calls,
/// whatever their names.
pub fn parse_import(text: &str) -> Result<Vec<Record>, Error> {
    parse(text).map_err(|error| match error.message().contains("recursion limit") {
        true => error.within("it is nested past the limit of 128 levels"),
        false => error,
    })
}

fn parse(text: &str) -> Result<Vec<Record>, Error> {
    if text.len() > MAX_IMPORT_BYTES {
        return Err(Error::too_large("the file", MAX_IMPORT_BYTES));
    }
    let text = text.trim_start_matches('\u{feff}');
    let mut documents = serde_json::Deserializer::from_str(text).into_iter::<Value>();
    let first = documents
        .next()
        .ok_or_else(|| invalid("it is empty"))?
        .map_err(invalid)?;
    if first.get("v").is_some() {
        let lines = (1..)
            .zip(text.lines())
            .filter(|(_, line)| !line.trim().is_empty());
        // A record keeps a tool's JSON unread, so that is checked here.
        let decode = |line| {
            Record::decode(line).and_then(|it| {
                serde_json::from_str::<Value>(line)
                    .map(|_| it)
                    .map_err(Error::damaged)
            })
        };
        return lines
            .map(|(number, line)| {
                decode(line).map_err(|it| it.within(format_args!("line {number}")))
            })
            .collect();
    }
    if documents.next().is_some() {
        return Err(invalid(
            "it holds more than one conversation, and a thread is one",
        ));
    }
    let list = first
        .get("messages")
        .unwrap_or(&first)
        .as_array()
        .ok_or_else(|| invalid("it has no list of `messages`"))?;
    let messages = parse_chat(list).map_err(|error| invalid(error.message()))?;
    if messages.is_empty() {
        return Err(invalid("it has no messages but system ones"));
    }
    Ok(vec![Record::new(
        crate::plumbing::clock::now(),
        Entry::Imported { messages },
    )])
}

/// Reads messages in OpenAI's chat format, without the system and developer ones.
pub fn parse_chat(list: &[Value]) -> Result<Vec<Message>, Error> {
    let mut messages = Vec::with_capacity(list.len());
    for (number, json) in (1..).zip(list) {
        let message = ChatMessage::deserialize(json)
            .map_err(|error| error.to_string())
            .and_then(ChatMessage::convert);
        let invalid = |why| {
            Error::new(
                Code::InvalidInput,
                format!("message {number}: {why}"),
                "use OpenAI's chat format",
            )
        };
        messages.extend(message.map_err(invalid)?);
    }
    Ok(messages)
}

fn invalid(why: impl std::fmt::Display) -> Error {
    let hint = r#"give an exported log, or one {"messages": […]} in OpenAI's chat format"#;
    Error::new(
        Code::InvalidInput,
        format!("the file cannot be imported: {why}"),
        hint,
    )
}

#[derive(Deserialize)]
struct ChatMessage {
    role: String,
    #[serde(default)]
    content: Value,
    refusal: Option<String>,
    tool_calls: Option<Vec<Call>>,
    tool_call_id: Option<String>,
}

#[derive(Deserialize)]
struct Call {
    id: Option<String>,
    function: Function,
}

#[derive(Deserialize)]
struct Function {
    name: String,
    #[serde(default)]
    arguments: Value,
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

impl ChatMessage {
    fn convert(self) -> Result<Option<Message>, String> {
        let role = self.role.trim().to_lowercase();
        let (mut texts, mut attachments) = (Vec::from_iter(self.refusal), Vec::new());
        match self.content {
            Value::Null => {}
            Value::String(text) => texts.push(text),
            Value::Array(parts) => {
                for part in parts {
                    match serde_json::from_value(part).map_err(|error| error.to_string())? {
                        Part::Text { text } | Part::Refusal { refusal: text } => texts.push(text),
                        Part::ImageUrl { image_url } => {
                            attachments.push(attachment("image", "image/jpeg", &image_url.url)?)
                        }
                        Part::File { file } => {
                            attachments.push(attachment(
                                file.filename.as_deref().unwrap_or("file"),
                                "application/pdf",
                                &file.file_data,
                            )?);
                        }
                    }
                }
            }
            other => texts.push(other.to_string()),
        }
        if !attachments.is_empty() && role != "user" {
            return Err("only a user's message can have images or files".into());
        }
        let text = texts.join("\n\n");
        Ok(Some(match role.as_str() {
            "system" | "developer" => return Ok(None),
            "user" => Message::User(UserMessage {
                text: text.into(),
                attachments,
            }),
            "assistant" => {
                let calls = self
                    .tool_calls
                    .into_iter()
                    .flatten()
                    .map(|Call { id, function }| {
                        let arguments = function
                            .arguments
                            .as_str()
                            .map_or_else(|| function.arguments.to_string(), String::from);
                        ToolCall::new(id.unwrap_or_default(), function.name, &arguments)
                    });
                Message::Assistant(AssistantMessage {
                    text: text.into(),
                    calls: calls.collect(),
                    ..Default::default()
                })
            }
            "tool" => Message::Tool(ToolResult {
                id: self.tool_call_id.unwrap_or_default().into(),
                output: Json::string(&text),
                error: false,
            }),
            _ => {
                return Err(format!(
                    "the role `{}` is none of system, user, assistant and tool",
                    self.role
                ));
            }
        }))
    }
}

fn attachment(name: &str, usual_type: &str, url: &str) -> Result<Attachment, String> {
    Attachment::parse(name, usual_type, url).map_err(|error| error.message().into())
}
