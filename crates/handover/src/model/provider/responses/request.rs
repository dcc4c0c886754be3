//! Writes the requests of OpenAI's Responses.

use handover_core::{Attachment, Json, Source, ToolChoice, ToolSpec};
use serde::Serialize;
use serde_json::value::RawValue;
use serde_json::{Map, Value, json};

use crate::model::provider::encode::{AsString, AsUrl, ListedTool, Outgoing, Quoted, is_strict};
use crate::model::provider::history::{CallPart, Part, ResultPart, Role, WireMessage, is_image};

/// The lowest limit on a reply's tokens that the API accepts.
const MIN_OUTPUT_TOKENS: u32 = 16;

/// Returns the body of a request.
pub(in crate::model::provider) fn encode(outgoing: &Outgoing<'_>) -> Vec<u8> {
    outgoing.serialize(&Body {
        settings: settings(outgoing),
        instructions: outgoing.instructions(),
        tools: outgoing.tool_list(outgoing.tools().map(Tool::new)),
        input: input(outgoing),
    })
}

/// Returns the fields of the body other than the conversation and the tools.
fn settings(outgoing: &Outgoing<'_>) -> Map<String, Value> {
    let mut settings = outgoing.model_settings();
    settings.set("store", false);
    if outgoing.dialect.quirks.encrypted_reasoning {
        // The server stores nothing, so the reasoning must come with the reply.
        settings.set("include", json!(["reasoning.encrypted_content"]));
    }

    settings.set_optional("temperature", outgoing.temperature());
    if let Some(max_tokens) = outgoing.max_tokens() {
        settings.set("max_output_tokens", max_tokens.max(MIN_OUTPUT_TOKENS));
    }
    settings.set_optional("tool_choice", tool_choice(outgoing.tool_choice()));
    if let Some(schema) = outgoing.output_schema() {
        let format = json!({
            "type": "json_schema",
            "name": "output",
            "strict": is_strict(&schema),
            "schema": schema,
        });
        settings.set("text", json!({"format": format}));
    }

    let mut settings = outgoing.with_extra_fields(settings);
    move_reasoning_effort(&mut settings);
    settings
}

/// Puts Chat's `reasoning_effort` where Responses has it, since one provider may speak both.
fn move_reasoning_effort(settings: &mut Map<String, Value>) {
    let Some(effort) = settings.shift_remove("reasoning_effort") else {
        return;
    };
    let reasoning = settings.entry("reasoning").or_insert_with(|| json!({}));
    if let Some(reasoning) = reasoning.as_object_mut() {
        reasoning.entry("effort").or_insert(effort);
    }
}

fn tool_choice(choice: &ToolChoice) -> Option<Value> {
    match choice {
        ToolChoice::Auto => None,
        ToolChoice::None => Some(json!("none")),
        ToolChoice::Required => Some(json!("required")),
        ToolChoice::Tool(name) => Some(json!({"type": "function", "name": name})),
    }
}

/// Returns the conversation as a flat list, in which each call and result is an item of its own.
fn input<'a>(outgoing: &'a Outgoing<'_>) -> Vec<Item<'a>> {
    // There is room for a filler message at either end.
    let mut input = Vec::with_capacity(outgoing.request.messages.len() + 2);
    for message in outgoing.history.messages() {
        // A reply's items are sent back all together with their ids, or else they are rebuilt with
        // neither reasoning nor ids.
        if let Some(items) = message.read_native::<Vec<&RawValue>>() {
            input.extend(items.into_iter().map(Item::Native));
            continue;
        }

        if let Some(item) = Item::message(&message) {
            input.push(item);
        }
        input.extend(message.calls().map(Item::call));
        input.extend(message.results().map(Item::result));
    }
    input
}

#[derive(Serialize)]
struct Body<'a> {
    #[serde(flatten)]
    settings: Map<String, Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    instructions: Option<Quoted<'a>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tools: Vec<ListedTool<'a, Tool<'a>>>,
    input: Vec<Item<'a>>,
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "function")]
struct Tool<'a> {
    name: &'a str,
    description: Quoted<'a>,
    parameters: &'a Json,
    strict: bool,
}

impl<'a> Tool<'a> {
    fn new(tool: &'a ToolSpec) -> Self {
        Self {
            name: &tool.name,
            description: Quoted::of(&tool.description),
            parameters: tool.parameters.portable_json(),
            // If this were left out, the API would take it as true and rewrite the schema.
            strict: false,
        }
    }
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
    /// An item of a reply, as the API gave it.
    #[serde(untagged)]
    Native(&'a RawValue),
}

impl<'a> Item<'a> {
    /// Returns the item for a message's texts and files, or `None` if it has neither.
    fn message(message: &WireMessage<'a>) -> Option<Self> {
        let role = match message.role {
            Role::Assistant => "assistant",
            Role::User | Role::Tool => "user",
        };
        let content = if message.has_files() {
            let parts = message.parts.iter().filter_map(ContentPart::new);
            Content::Parts(parts.collect())
        } else {
            Content::Text(Quoted(message.joined_text()?))
        };
        Some(Self::Message { role, content })
    }

    fn call(call: &'a CallPart<'a>) -> Self {
        Self::FunctionCall {
            call_id: &call.id,
            name: &call.name,
            arguments: call.arguments.as_str(),
        }
    }

    fn result(result: &'a ResultPart<'a>) -> Self {
        Self::FunctionCallOutput {
            call_id: &result.id,
            output: AsString(result.output),
        }
    }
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
    InlineFile {
        filename: &'a str,
        file_data: AsUrl<'a>,
    },
    #[serde(rename = "input_file")]
    LinkedFile { file_url: AsUrl<'a> },
}

impl<'a> ContentPart<'a> {
    /// Converts a text or a file. Calls and results are not part of a message's content.
    fn new(part: &'a Part<'a>) -> Option<Self> {
        match part {
            Part::Text(text) => Some(Self::Text {
                text: Quoted::of(text),
            }),
            Part::File(file) => Some(Self::file(file)),
            Part::Call(_) | Part::Result(_) => None,
        }
    }

    fn file(file: &'a Attachment) -> Self {
        let url = AsUrl(file);
        if is_image(file) {
            Self::Image {
                image_url: url,
                detail: "auto",
            }
        } else if matches!(file.source, Source::Url(_)) {
            Self::LinkedFile { file_url: url }
        } else {
            Self::InlineFile {
                filename: &file.name,
                file_data: url,
            }
        }
    }
}
