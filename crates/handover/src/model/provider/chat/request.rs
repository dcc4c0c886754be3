//! Writes the requests of Chat Completions.

use handover_core::{Attachment, Json, Source, ToolChoice, ToolSpec};
use serde::Serialize;
use serde_json::{Map, Value, json};

use super::reasoning::ChatReasoning;
use crate::model::Quirks;
use crate::model::provider::encode::{AsString, AsUrl, ListedTool, Outgoing, Quoted, is_strict};
use crate::model::provider::gemini::STAND_IN_SIGNATURE;
use crate::model::provider::history::{
    CallPart, Part, ResultPart, Role, WireMessage, chat_audio_format, is_image,
};

/// Returns the body of a request.
pub(in crate::model::provider) fn encode(outgoing: &Outgoing<'_>) -> Vec<u8> {
    outgoing.serialize(&Body {
        settings: settings(outgoing),
        tools: outgoing.tool_list(outgoing.tools().map(Tool::new)),
        messages: messages(outgoing),
    })
}

/// Returns the fields of the body other than the conversation and the tools.
fn settings(outgoing: &Outgoing<'_>) -> Map<String, Value> {
    let quirks = outgoing.dialect.quirks;
    let limit_name = if quirks.max_completion_tokens {
        "max_completion_tokens"
    } else {
        "max_tokens"
    };

    let mut settings = outgoing.model_settings();
    if outgoing.is_streamed && quirks.stream_options {
        settings.set("stream_options", json!({"include_usage": true}));
    }
    settings.set_optional("temperature", outgoing.temperature());
    settings.set_optional(limit_name, outgoing.max_tokens());
    settings.set_optional("tool_choice", tool_choice(outgoing.tool_choice()));
    if let Some(schema) = outgoing.output_schema() {
        let output = json!({"name": "output", "strict": is_strict(&schema), "schema": schema});
        let format = json!({"type": "json_schema", "json_schema": output});
        settings.set("response_format", format);
    }
    if quirks.cache_control && outgoing.model.starts_with("anthropic/") {
        settings.set("cache_control", json!({"type": "ephemeral"}));
    }

    let mut settings = outgoing.with_extra_fields(settings);
    if !quirks.reasoning_with_tools && !outgoing.request.tools.is_empty() {
        settings.insert("reasoning_effort".into(), "none".into());
    }
    settings
}

fn tool_choice(choice: &ToolChoice) -> Option<Value> {
    match choice {
        ToolChoice::Auto => None,
        ToolChoice::None => Some(json!("none")),
        ToolChoice::Required => Some(json!("required")),
        ToolChoice::Tool(name) => Some(json!({"type": "function", "function": {"name": name}})),
    }
}

fn messages<'a>(outgoing: &'a Outgoing<'_>) -> Vec<Message<'a>> {
    // There is room for the system prompt, and for a filler message at either end.
    let mut messages = Vec::with_capacity(outgoing.request.messages.len() + 3);
    if let Some(content) = outgoing.instructions() {
        messages.push(Message::System { content });
    }

    let quirks = outgoing.dialect.quirks;
    for message in outgoing.history.messages() {
        match message.role {
            Role::User => messages.push(Message::user(&message, quirks)),
            Role::Assistant => messages.push(Message::assistant(&message, quirks)),
            Role::Tool => messages.extend(message.results().map(Message::tool)),
        }
    }
    messages
}

#[derive(Serialize)]
struct Body<'a> {
    #[serde(flatten)]
    settings: Map<String, Value>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tools: Vec<ListedTool<'a, Tool<'a>>>,
    messages: Vec<Message<'a>>,
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "function")]
struct Tool<'a> {
    function: Function<'a>,
}

#[derive(Serialize)]
struct Function<'a> {
    name: &'a str,
    description: Quoted<'a>,
    parameters: &'a Json,
}

impl<'a> Tool<'a> {
    fn new(tool: &'a ToolSpec) -> Self {
        let function = Function {
            name: &tool.name,
            description: Quoted::of(&tool.description),
            parameters: tool.parameters.portable_json(),
        };
        Self { function }
    }
}

#[derive(Serialize)]
#[serde(tag = "role", rename_all = "snake_case")]
enum Message<'a> {
    System {
        content: Quoted<'a>,
    },
    User {
        content: UserContent<'a>,
    },
    Assistant {
        content: Option<Quoted<'a>>,
        #[serde(skip_serializing_if = "Vec::is_empty")]
        tool_calls: Vec<Call<'a>>,
        #[serde(skip_serializing_if = "Option::is_none")]
        reasoning_content: Option<String>,
        #[serde(skip_serializing_if = "Vec::is_empty")]
        reasoning_details: Vec<Value>,
        #[serde(skip_serializing_if = "Option::is_none")]
        extra_content: Option<Box<Value>>,
    },
    Tool {
        tool_call_id: &'a str,
        content: AsString<'a>,
    },
}

impl<'a> Message<'a> {
    fn user(message: &WireMessage<'a>, quirks: Quirks) -> Self {
        let content = if message.has_files() {
            let parts = message
                .parts
                .iter()
                .filter_map(|part| ContentPart::new(part, quirks));
            UserContent::Parts(parts.collect())
        } else {
            UserContent::Text(message.joined_text().map(Quoted))
        };
        Self::User { content }
    }

    fn assistant(message: &WireMessage<'a>, quirks: Quirks) -> Self {
        let mut reasoning: ChatReasoning = message.read_native().unwrap_or_default();

        let mut tool_calls: Vec<Call<'_>> = message.calls().map(Call::new).collect();
        for (position, call) in tool_calls.iter_mut().enumerate() {
            call.extra_content = reasoning.call_signatures.remove(&position).map(Box::new);
        }
        // Only the first call of a message must be signed.
        if quirks.thought_signatures
            && let Some(first) = tool_calls.first_mut()
            && first.extra_content.is_none()
        {
            let stand_in = json!({"google": {"thought_signature": STAND_IN_SIGNATURE}});
            first.extra_content = Some(Box::new(stand_in));
        }

        // A server that wants the field demands it on every reply, even if it is empty.
        let reasoning_content = quirks
            .reasoning_content
            .then_some(reasoning.reasoning_content);

        Self::Assistant {
            content: message.joined_text().map(Quoted),
            tool_calls,
            reasoning_content,
            reasoning_details: reasoning.reasoning_details,
            extra_content: reasoning.signature.map(Box::new),
        }
    }

    fn tool(result: &'a ResultPart<'a>) -> Self {
        Self::Tool {
            tool_call_id: &result.id,
            content: AsString(result.output),
        }
    }
}

#[derive(Serialize)]
#[serde(untagged)]
enum UserContent<'a> {
    Text(Option<Quoted<'a>>),
    Parts(Vec<ContentPart<'a>>),
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum ContentPart<'a> {
    Text {
        text: Quoted<'a>,
    },
    ImageUrl {
        image_url: Image<'a>,
    },
    File {
        file: File<'a>,
    },
    DocumentUrl {
        document_url: AsUrl<'a>,
        document_name: &'a str,
    },
    InputAudio {
        input_audio: Audio<'a>,
    },
}

impl<'a> ContentPart<'a> {
    /// Converts a text or a file. Calls and results are not part of a message's content.
    fn new(part: &'a Part<'a>, quirks: Quirks) -> Option<Self> {
        match part {
            Part::Text(text) => Some(Self::Text {
                text: Quoted::of(text),
            }),
            Part::File(file) => Some(Self::file(file, quirks)),
            Part::Call(_) | Part::Result(_) => None,
        }
    }

    fn file(file: &'a Attachment, quirks: Quirks) -> Self {
        let url = AsUrl(file);
        if is_image(file) {
            Self::ImageUrl {
                image_url: Image { url },
            }
        } else if let Some(format) = chat_audio_format(file)
            && let Source::Base64(data) = &file.source
        {
            let data = Quoted::of(data);
            Self::InputAudio {
                input_audio: Audio { data, format },
            }
        } else if quirks.document_url {
            Self::DocumentUrl {
                document_url: url,
                document_name: &file.name,
            }
        } else {
            Self::File {
                file: File {
                    filename: &file.name,
                    file_data: url,
                },
            }
        }
    }
}

#[derive(Serialize)]
struct Audio<'a> {
    data: Quoted<'a>,
    format: &'static str,
}

#[derive(Serialize)]
struct Image<'a> {
    url: AsUrl<'a>,
}

#[derive(Serialize)]
struct File<'a> {
    filename: &'a str,
    file_data: AsUrl<'a>,
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "function")]
struct Call<'a> {
    id: &'a str,
    function: CalledFunction<'a>,
    #[serde(skip_serializing_if = "Option::is_none")]
    extra_content: Option<Box<Value>>,
}

#[derive(Serialize)]
struct CalledFunction<'a> {
    name: &'a str,
    arguments: &'a str,
}

impl<'a> Call<'a> {
    fn new(call: &'a CallPart<'a>) -> Self {
        let function = CalledFunction {
            name: &call.name,
            arguments: call.arguments.as_str(),
        };
        Self {
            id: &call.id,
            function,
            extra_content: None,
        }
    }
}
