use handover_core::{Json, ToolChoice};
use serde::Serialize;
use serde_json::{Map, Value, json};

use super::Native;
use crate::model::provider::history::{Part, Role, Turn};
use crate::model::provider::wire::{AsString, AsUrl, Outgoing, Quoted, is_strict};

#[derive(Serialize)]
struct Body<'a> {
    #[serde(flatten)]
    settings: Map<String, Value>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tools: Vec<Tool<'a>>,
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

#[derive(Serialize)]
#[serde(tag = "role", rename_all = "snake_case")]
enum Message<'a> {
    System {
        content: Quoted<'a>,
    },
    User {
        content: Content<'a>,
    },
    Assistant {
        content: Option<Quoted<'a>>,
        #[serde(skip_serializing_if = "Vec::is_empty")]
        tool_calls: Vec<Call<'a>>,
        #[serde(skip_serializing_if = "Option::is_none")]
        reasoning_content: Option<String>,
        #[serde(skip_serializing_if = "Vec::is_empty")]
        reasoning_details: Vec<Value>,
    },
    Tool {
        tool_call_id: &'a str,
        content: AsString<'a>,
    },
}

#[derive(Serialize)]
#[serde(untagged)]
enum Content<'a> {
    Text(Option<Quoted<'a>>),
    Parts(Vec<ContentPart<'a>>),
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum ContentPart<'a> {
    Text { text: Quoted<'a> },
    ImageUrl { image_url: Image<'a> },
    File { file: File<'a> },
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
    function: Called<'a>,
}

#[derive(Serialize)]
struct Called<'a> {
    name: &'a str,
    arguments: &'a str,
}

pub(in crate::model::provider) fn encode(outgoing: &Outgoing<'_>) -> Vec<u8> {
    let mut messages = Vec::with_capacity(outgoing.request.messages.len() + 3);
    messages.extend(
        outgoing
            .instructions()
            .map(|content| Message::System { content }),
    );
    for turn in outgoing.history.turns() {
        match turn.role {
            Role::User if turn.has_files() => {
                messages.push(Message::User {
                    content: Content::Parts(turn.parts.iter().filter_map(part).collect()),
                });
            }
            Role::User => messages.push(Message::User {
                content: Content::Text(turn.joined_text().map(Quoted)),
            }),
            Role::Assistant => messages.push(assistant(&turn, outgoing.quirks.reasoning_content)),
            Role::Tool => messages.extend(turn.parts.iter().filter_map(|part| match part {
                Part::Result { id, result, .. } => Some(Message::Tool {
                    tool_call_id: id,
                    content: AsString(&result.output),
                }),
                _ => None,
            })),
        }
    }
    let tools = outgoing.request.tools.iter().map(|tool| Tool {
        function: Function {
            name: &tool.name,
            description: Quoted::of(&tool.description),
            parameters: tool.parameters.json(),
        },
    });
    outgoing.write(&Body {
        settings: settings(outgoing),
        tools: tools.collect(),
        messages,
    })
}

fn part<'a>(part: &'a Part<'_>) -> Option<ContentPart<'a>> {
    Some(match part {
        Part::Text(text) => ContentPart::Text {
            text: Quoted::of(text),
        },
        Part::File(file) if file.is_image() => ContentPart::ImageUrl {
            image_url: Image { url: AsUrl(file) },
        },
        Part::File(file) => ContentPart::File {
            file: File {
                filename: &file.name,
                file_data: AsUrl(file),
            },
        },
        _ => return None,
    })
}

fn assistant<'a>(turn: &Turn<'a, '_>, wants_reasoning: bool) -> Message<'a> {
    let calls = turn.parts.iter().filter_map(|part| match part {
        Part::Call {
            id,
            name,
            arguments,
        } => Some(Call {
            id,
            function: Called {
                name,
                arguments: arguments.as_str(),
            },
        }),
        _ => None,
    });
    let tool_calls: Vec<_> = calls.collect();
    let Native {
        reasoning_content,
        reasoning_details,
    } = turn
        .native
        .and_then(|it| it.read().ok())
        .unwrap_or_default();
    let has_reasoning = wants_reasoning && !(tool_calls.is_empty() && reasoning_content.is_empty());
    let reasoning_content = has_reasoning.then_some(reasoning_content);
    Message::Assistant {
        content: turn.joined_text().map(Quoted),
        tool_calls,
        reasoning_content,
        reasoning_details,
    }
}

fn settings(outgoing: &Outgoing<'_>) -> Map<String, Value> {
    let Outgoing {
        model,
        quirks,
        stream,
        ..
    } = *outgoing;
    let limit = if quirks.max_completion_tokens {
        "max_completion_tokens"
    } else {
        "max_tokens"
    };
    let tool_choice = match outgoing.tool_choice() {
        ToolChoice::Auto => None,
        ToolChoice::None => Some(json!("none")),
        ToolChoice::Required => Some(json!("required")),
        ToolChoice::Tool(name) => Some(json!({"type": "function", "function": {"name": name}})),
    };
    let format = outgoing.output_schema().map(|schema| {
        json!({"type": "json_schema", "json_schema": {"name": "output", "strict": is_strict(&schema), "schema": schema}})
    });
    let is_cached_on_request = quirks.cache_control && model.starts_with("anthropic/");
    outgoing.settings([
        ("model", Some(model.into())),
        ("stream", stream.then(|| true.into())),
        (
            "stream_options",
            (stream && quirks.stream_options).then(|| json!({"include_usage": true})),
        ),
        (
            "temperature",
            outgoing.request.settings.temperature.map(Value::from),
        ),
        (limit, outgoing.request.settings.max_tokens.map(Value::from)),
        ("tool_choice", tool_choice),
        ("response_format", format),
        (
            "cache_control",
            is_cached_on_request.then(|| json!({"type": "ephemeral"})),
        ),
    ])
}
