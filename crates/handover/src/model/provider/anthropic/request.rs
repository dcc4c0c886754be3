//! Writes the requests of Anthropic's Messages.

use handover_core::{Attachment, Json, Source, ToolChoice, ToolSpec};
use serde::{Serialize, Serializer};
use serde_json::{Map, Value, json};

use crate::model::provider::encode::{AsString, ListedTool, Outgoing, Quoted, is_strict};
use crate::model::provider::history::{
    Part, Role, WireHistory, WireMessage, is_image, media_type_of,
};

/// The limit of a reply if the agent sets none, since the API demands one. The current models think
/// unasked, and their thinking counts against it.
pub(in crate::model::provider) const DEFAULT_MAX_TOKENS: u32 = 32_000;

/// The least that the default limit leaves for the answer, beyond a fixed budget for thinking.
pub(in crate::model::provider) const ROOM_FOR_ANSWER: u32 = 8192;

/// Returns the body of a request.
pub(in crate::model::provider) fn encode(outgoing: &Outgoing<'_>) -> Vec<u8> {
    let settings = settings(outgoing);
    let system = outgoing.instructions().map(|text| {
        let cache_control = settings.get("cache_control").cloned();
        [SystemBlock {
            text,
            cache_control,
        }]
    });

    let mut messages: Vec<_> = outgoing.history.messages().map(Message::new).collect();
    if let Some(blocks) = outgoing.paused_reply
        && blocks.as_str() != "[]"
    {
        messages.push(Message {
            role: "assistant",
            content: Content::Native(blocks),
        });
    }

    outgoing.serialize(&Body {
        settings,
        tools: outgoing.tool_list(outgoing.tools().map(Tool::new)),
        system,
        messages,
    })
}

/// Returns the fields of the body other than the conversation and the tools.
fn settings(outgoing: &Outgoing<'_>) -> Map<String, Value> {
    let mut settings = outgoing.model_settings();
    settings.set_optional("max_tokens", outgoing.max_tokens());
    settings.set_optional("temperature", outgoing.temperature());
    settings.set_optional("tool_choice", tool_choice(outgoing.tool_choice()));
    if let Some(schema) = outgoing.output_schema().filter(is_strict) {
        let format = json!({"type": "json_schema", "schema": schema});
        settings.set("output_config", json!({"format": format}));
    }
    if outgoing.dialect.quirks.cache_control {
        // At the top level, this follows the end of the history, so no earlier block has to change.
        settings.set("cache_control", json!({"type": "ephemeral"}));
    }

    // Thinking is turned on by the user's extra fields, so the rest depends on those.
    let mut settings = outgoing.with_extra_fields(settings);
    let budget = thinking_budget(&settings);
    if budget.is_some() && tool_use_lacks_thinking(outgoing.history) {
        settings.shift_remove("thinking");
    }
    let with_budget = ROOM_FOR_ANSWER.saturating_add(budget.unwrap_or(0));
    let max_tokens = outgoing.capped(DEFAULT_MAX_TOKENS.max(with_budget));
    settings.entry("max_tokens").or_insert(max_tokens.into());
    settings
}

fn tool_choice(choice: &ToolChoice) -> Option<Value> {
    match choice {
        ToolChoice::Auto => None,
        ToolChoice::None => Some(json!({"type": "none"})),
        ToolChoice::Required => Some(json!({"type": "any"})),
        ToolChoice::Tool(name) => Some(json!({"type": "tool", "name": name})),
    }
}

/// Returns the number of tokens for thinking, if thinking is on and has a fixed budget.
fn thinking_budget(settings: &Map<String, Value>) -> Option<u32> {
    let thinking = settings.get("thinking")?;
    if thinking["type"] != "enabled" {
        return None;
    }
    thinking["budget_tokens"].as_u64()?.try_into().ok()
}

/// Returns whether the first reply since the last user message is sent without its thinking.
///
/// The API refuses such a request if thinking has a fixed budget.
fn tool_use_lacks_thinking(history: &WireHistory<'_>) -> bool {
    let first_reply = history
        .messages()
        .rev()
        .take_while(|message| message.role != Role::User)
        .last();
    first_reply.is_some_and(|reply| reply.native.is_none())
}

#[derive(Serialize)]
struct Body<'a> {
    #[serde(flatten)]
    settings: Map<String, Value>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tools: Vec<ListedTool<'a, Tool<'a>>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    system: Option<[SystemBlock<'a>; 1]>,
    messages: Vec<Message<'a>>,
}

#[derive(Serialize)]
struct Tool<'a> {
    name: &'a str,
    description: Quoted<'a>,
    input_schema: &'a Json,
}

impl<'a> Tool<'a> {
    fn new(tool: &'a ToolSpec) -> Self {
        Self {
            name: &tool.name,
            description: Quoted::of(&tool.description),
            input_schema: tool.parameters.portable_json(),
        }
    }
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "text")]
struct SystemBlock<'a> {
    text: Quoted<'a>,
    /// A cache mark here lets all threads share the cached tools and instructions.
    #[serde(skip_serializing_if = "Option::is_none")]
    cache_control: Option<Value>,
}

#[derive(Serialize)]
struct Message<'a> {
    role: &'static str,
    content: Content<'a>,
}

impl<'a> Message<'a> {
    fn new(message: WireMessage<'a>) -> Self {
        let role = match message.role {
            Role::Assistant => "assistant",
            Role::User | Role::Tool => "user",
        };
        let content = match message.native {
            Some(blocks) => Content::Native(blocks),
            None => Content::Parts(message.parts),
        };
        Self { role, content }
    }
}

/// The blocks of a message.
enum Content<'a> {
    /// Each part becomes a block while it is written, so no list of blocks is allocated.
    Parts(&'a [Part<'a>]),
    /// The blocks of a reply, as the API gave them.
    Native(&'a Json),
}

impl Serialize for Content<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Parts(parts) => serializer.collect_seq(parts.iter().map(Block::new)),
            Self::Native(blocks) => blocks.serialize(serializer),
        }
    }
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

impl<'a> Block<'a> {
    fn new(part: &'a Part<'a>) -> Self {
        match part {
            Part::Text(text) => Self::Text {
                text: Quoted::of(text),
            },
            Part::File(file) if is_image(file) => Self::Image {
                source: FileSource::new(file),
            },
            Part::File(file) => Self::Document {
                source: FileSource::new(file),
            },
            Part::Call(call) => Self::ToolUse {
                id: &call.id,
                name: &call.name,
                input: call.arguments,
            },
            Part::Result(result) => Self::ToolResult {
                tool_use_id: &result.id,
                content: AsString(result.output),
                is_error: result.is_error,
            },
        }
    }
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum FileSource<'a> {
    Base64 {
        media_type: String,
        data: Quoted<'a>,
    },
    Url {
        url: &'a str,
    },
}

impl<'a> FileSource<'a> {
    fn new(file: &'a Attachment) -> Self {
        match &file.source {
            Source::Url(url) => Self::Url { url },
            Source::Base64(data) | Source::Text(data) | Source::Stored { digest: data, .. } => {
                Self::Base64 {
                    media_type: media_type_of(file),
                    data: Quoted::of(data),
                }
            }
        }
    }
}
