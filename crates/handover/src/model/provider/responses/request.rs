use handover_core::{Json, Source, ToolChoice};
use serde::Serialize;
use serde_json::value::RawValue;
use serde_json::{Map, Value, json};

use crate::model::provider::history::{Part, Role};
use crate::model::provider::wire::{AsString, AsUrl, Outgoing, Quoted, is_strict};

/// The API refuses a lower limit.
const FEWEST_OUTPUT_TOKENS: u32 = 16;

#[derive(Serialize)]
struct Body<'a> {
    #[serde(flatten)]
    settings: Map<String, Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    instructions: Option<Quoted<'a>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tools: Vec<Tool<'a>>,
    input: Vec<Item<'a>>,
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "function")]
struct Tool<'a> {
    name: &'a str,
    description: Quoted<'a>,
    parameters: &'a Json,
    /// Left out, it would be taken as true, and the schema rewritten.
    strict: bool,
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Item<'a> {
    Message {
        role: &'static str,
        content: Content<'a>,
    },
    FunctionCall {
        call_id: &'a str,
        name: &'a str,
        arguments: &'a str,
    },
    FunctionCallOutput {
        call_id: &'a str,
        output: AsString<'a>,
    },
    #[serde(untagged)]
    Native(&'a RawValue),
}

#[derive(Serialize)]
#[serde(untagged)]
enum Content<'a> {
    Text(Quoted<'a>),
    Parts(Vec<ContentPart<'a>>),
}

#[derive(Serialize)]
#[serde(tag = "type")]
enum ContentPart<'a> {
    #[serde(rename = "input_text")]
    Text { text: Quoted<'a> },
    #[serde(rename = "input_image")]
    Image {
        image_url: AsUrl<'a>,
        detail: &'static str,
    },
    #[serde(rename = "input_file")]
    File {
        filename: &'a str,
        file_data: AsUrl<'a>,
    },
    #[serde(rename = "input_file")]
    Link { file_url: AsUrl<'a> },
}

pub(in crate::model::provider) fn encode(outgoing: &Outgoing<'_>) -> Vec<u8> {
    let mut input = Vec::with_capacity(outgoing.request.messages.len() + 2);
    for turn in outgoing.history.turns() {
        // A reply's items go back all together with their ids, or rebuilt with neither reasoning nor ids.
        if let Some(Ok(items)) = turn
            .native
            .map(|native| serde_json::from_str::<Vec<_>>(native.as_str()))
        {
            input.extend(items.into_iter().map(Item::Native));
            continue;
        }
        let content = match turn.has_files() {
            true => Some(Content::Parts(turn.parts.iter().filter_map(part).collect())),
            false => turn.joined_text().map(|text| Content::Text(Quoted(text))),
        };
        let role = if turn.role == Role::Assistant {
            "assistant"
        } else {
            "user"
        };
        input.extend(content.map(|content| Item::Message { role, content }));
        input.extend(turn.parts.iter().filter_map(|part| match part {
            Part::Call {
                id,
                name,
                arguments,
            } => Some(Item::FunctionCall {
                call_id: id,
                name,
                arguments: arguments.as_str(),
            }),
            Part::Result { id, result, .. } => Some(Item::FunctionCallOutput {
                call_id: id,
                output: AsString(&result.output),
            }),
            _ => None,
        }));
    }
    let tools = outgoing.request.tools.iter().map(|tool| Tool {
        name: &tool.name,
        description: Quoted::of(&tool.description),
        parameters: tool.parameters.json(),
        strict: false,
    });
    outgoing.write(&Body {
        settings: settings(outgoing),
        instructions: outgoing.instructions(),
        tools: tools.collect(),
        input,
    })
}

fn part<'a>(part: &'a Part<'_>) -> Option<ContentPart<'a>> {
    Some(match part {
        Part::Text(text) => ContentPart::Text {
            text: Quoted::of(text),
        },
        Part::File(file) if file.is_image() => ContentPart::Image {
            image_url: AsUrl(file),
            detail: "auto",
        },
        Part::File(file) if matches!(file.source, Source::Url(_)) => ContentPart::Link {
            file_url: AsUrl(file),
        },
        Part::File(file) => ContentPart::File {
            filename: &file.name,
            file_data: AsUrl(file),
        },
        _ => return None,
    })
}

fn settings(outgoing: &Outgoing<'_>) -> Map<String, Value> {
    let tool_choice = match outgoing.tool_choice() {
        ToolChoice::Auto => None,
        ToolChoice::None => Some(json!("none")),
        ToolChoice::Required => Some(json!("required")),
        ToolChoice::Tool(name) => Some(json!({"type": "function", "name": name})),
    };
    let text = outgoing.output_schema().map(|schema| {
        json!({"format": {"type": "json_schema", "name": "output", "strict": is_strict(&schema), "schema": schema}})
    });
    let settings = &outgoing.request.settings;
    outgoing.settings([
        ("model", Some(outgoing.model.into())),
        ("stream", outgoing.stream.then(|| true.into())),
        ("store", Some(false.into())),
        ("include", Some(json!(["reasoning.encrypted_content"]))),
        ("temperature", settings.temperature.map(Value::from)),
        (
            "max_output_tokens",
            settings
                .max_tokens
                .map(|limit| limit.max(FEWEST_OUTPUT_TOKENS).into()),
        ),
        ("tool_choice", tool_choice),
        ("text", text),
    ])
}
