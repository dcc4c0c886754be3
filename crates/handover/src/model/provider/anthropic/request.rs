use handover_core::{Attachment, Json, Source, ToolChoice};
use serde::Serialize;
use serde_json::{Map, Value, json};

use crate::model::provider::history::{Part, Role, Turn};
use crate::model::provider::wire::{AsString, Outgoing, Quoted, is_strict};

/// The API demands a limit. Any budget for thinking comes on top.
const DEFAULT_MAX_TOKENS: u64 = 8192;

#[derive(Serialize)]
struct Body<'a> {
    #[serde(flatten)]
    settings: Map<String, Value>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tools: Vec<Tool<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    system: Option<[System<'a>; 1]>,
    messages: Vec<Message<'a>>,
}

#[derive(Serialize)]
struct Tool<'a> {
    name: &'a str,
    description: Quoted<'a>,
    input_schema: &'a Json,
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "text")]
struct System<'a> {
    text: Quoted<'a>,
    /// Lets all threads share the cached tools and instructions.
    #[serde(skip_serializing_if = "Option::is_none")]
    cache_control: Option<Value>,
}

#[derive(Serialize)]
struct Message<'a> {
    role: &'static str,
    content: Content<'a>,
}

#[derive(Serialize)]
#[serde(untagged)]
enum Content<'a> {
    Blocks(#[serde(serialize_with = "blocks")] &'a [Part<'a>]),
    Native(&'a Json),
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Block<'a> {
    Text {
        text: Quoted<'a>,
    },
    Image {
        source: FileSource<'a>,
    },
    Document {
        source: FileSource<'a>,
    },
    ToolUse {
        id: &'a str,
        name: &'a str,
        input: &'a Json,
    },
    ToolResult {
        tool_use_id: &'a str,
        content: AsString<'a>,
        #[serde(skip_serializing_if = "std::ops::Not::not")]
        is_error: bool,
    },
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum FileSource<'a> {
    Base64 {
        media_type: &'a str,
        data: Quoted<'a>,
    },
    Url {
        url: &'a str,
    },
}

pub(in crate::model::provider) fn encode(outgoing: &Outgoing<'_>) -> Vec<u8> {
    let messages = outgoing.history.turns().map(|turn| Message {
        role: if turn.role == Role::Assistant {
            "assistant"
        } else {
            "user"
        },
        content: turn
            .native
            .map_or(Content::Blocks(turn.parts), Content::Native),
    });
    let tools = outgoing.request.tools.iter().map(|tool| Tool {
        name: &tool.name,
        description: Quoted::of(&tool.description),
        input_schema: tool.parameters.json(),
    });
    let settings = settings(outgoing);
    let system = outgoing.instructions().map(|text| {
        [System {
            text,
            cache_control: settings.get("cache_control").cloned(),
        }]
    });
    outgoing.write(&Body {
        settings,
        tools: tools.collect(),
        system,
        messages: messages.collect(),
    })
}

fn blocks<S: serde::Serializer>(parts: &&[Part<'_>], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(parts.iter().map(|part| match part {
        Part::Text(text) => Block::Text {
            text: Quoted::of(text),
        },
        Part::File(file) if file.is_image() => Block::Image {
            source: source(file),
        },
        Part::File(file) => Block::Document {
            source: source(file),
        },
        Part::Call {
            id,
            name,
            arguments,
        } => Block::ToolUse {
            id,
            name,
            input: arguments,
        },
        Part::Result { id, result, .. } => Block::ToolResult {
            tool_use_id: id,
            content: AsString(&result.output),
            is_error: result.error,
        },
    }))
}

fn source(file: &Attachment) -> FileSource<'_> {
    match &file.source {
        Source::Url(url) => FileSource::Url { url },
        Source::Base64(data) | Source::Text(data) => FileSource::Base64 {
            media_type: &file.media_type,
            data: Quoted::of(data),
        },
    }
}

fn settings(outgoing: &Outgoing<'_>) -> Map<String, Value> {
    let tool_choice = match outgoing.tool_choice() {
        ToolChoice::Auto => None,
        ToolChoice::None => Some(json!({"type": "none"})),
        ToolChoice::Required => Some(json!({"type": "any"})),
        ToolChoice::Tool(name) => Some(json!({"type": "tool", "name": name})),
    };
    let schema = outgoing.output_schema().filter(is_strict);
    let mut settings = outgoing.settings([
        ("model", Some(outgoing.model.into())),
        ("stream", outgoing.stream.then(|| true.into())),
        (
            "max_tokens",
            outgoing.request.settings.max_tokens.map(Value::from),
        ),
        (
            "temperature",
            outgoing.request.settings.temperature.map(Value::from),
        ),
        ("tool_choice", tool_choice),
        (
            "output_config",
            schema.map(|schema| json!({"format": {"type": "json_schema", "schema": schema}})),
        ),
        // At the top level it follows the end of the history, so no earlier block has to change.
        (
            "cache_control",
            outgoing
                .quirks
                .cache_control
                .then(|| json!({"type": "ephemeral"})),
        ),
    ]);
    let thinking = settings
        .get("thinking")
        .filter(|thinking| thinking["type"] == "enabled");
    let budget = thinking.and_then(|thinking| thinking["budget_tokens"].as_u64());
    if budget.is_some() && open_tool_turn_lacks_thinking(outgoing) {
        settings.shift_remove("thinking");
    }
    settings.entry("max_tokens").or_insert(
        DEFAULT_MAX_TOKENS
            .saturating_add(budget.unwrap_or(0))
            .into(),
    );
    settings
}

/// With a fixed budget for thinking, the replies since the last user message must begin with a thinking block.
fn open_tool_turn_lacks_thinking(outgoing: &Outgoing<'_>) -> bool {
    let open = outgoing
        .history
        .turns()
        .rev()
        .take_while(|turn| turn.role != Role::User);
    open.last()
        .is_some_and(|first: Turn<'_, '_>| first.native.is_none())
}
