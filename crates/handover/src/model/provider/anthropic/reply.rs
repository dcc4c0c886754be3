//! Reads the replies of Anthropic's Messages.

use handover_core::{Finish, Json, ToolCall, Usage};
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::model::provider::decode::{
    DecodeError, Flow, ReplyReader, Str, check_part_count, or_empty,
};
use crate::model::provider::draft::{Draft, DraftCall};

/// One event of a stream. Its kind decides which of the other fields it has.
#[derive(Deserialize)]
struct Event<'a> {
    #[serde(borrow, rename = "type")]
    kind: Option<Str<'a>>,
    index: Option<u64>,
    #[serde(borrow)]
    delta: Option<Fragment<'a>>,
    // These two are boxed, since few events have them and every event is moved.
    #[serde(borrow)]
    content_block: Option<Box<Fragment<'a>>>,
    #[serde(borrow)]
    message: Option<Box<Message<'a>>>,
    usage: Option<Tokens>,
    error: Option<IgnoredAny>,
}

/// A whole reply, or the start of a streamed one.
#[derive(Deserialize)]
struct Message<'a> {
    #[serde(borrow)]
    content: Option<Vec<Fragment<'a>>>,
    #[serde(borrow)]
    stop_reason: Option<Str<'a>>,
    usage: Option<Tokens>,
    error: Option<IgnoredAny>,
}

/// A content block, an addition to a block, or an addition to the message.
#[derive(Deserialize)]
struct Fragment<'a> {
    #[serde(borrow, rename = "type")]
    kind: Option<Str<'a>>,
    /// Each kind of block has one main text, under a name of its own.
    #[serde(borrow, alias = "thinking", alias = "data", alias = "partial_json")]
    text: Option<Str<'a>>,
    #[serde(borrow)]
    signature: Option<Str<'a>>,
    #[serde(borrow)]
    id: Option<Str<'a>>,
    #[serde(borrow)]
    name: Option<Str<'a>>,
    #[serde(borrow)]
    input: Option<&'a RawValue>,
    #[serde(borrow)]
    stop_reason: Option<Str<'a>>,
}

/// The token counts of a reply. `input_tokens` leaves out the two counts for the cache.
#[derive(Clone, Copy, Default, Deserialize)]
struct Tokens {
    input_tokens: Option<u64>,
    output_tokens: Option<u64>,
    cache_read_input_tokens: Option<u64>,
    cache_creation_input_tokens: Option<u64>,
}

impl Tokens {
    /// Fills the counts that are missing here from an earlier report.
    fn or(self, earlier: Self) -> Self {
        Self {
            input_tokens: self.input_tokens.or(earlier.input_tokens),
            output_tokens: self.output_tokens.or(earlier.output_tokens),
            cache_read_input_tokens: self
                .cache_read_input_tokens
                .or(earlier.cache_read_input_tokens),
            cache_creation_input_tokens: self
                .cache_creation_input_tokens
                .or(earlier.cache_creation_input_tokens),
        }
    }

    fn write_to(self, draft: &mut Draft) {
        let uncached = self.input_tokens.unwrap_or(0);
        let cached = self.cache_read_input_tokens.unwrap_or(0);
        let written = self.cache_creation_input_tokens.unwrap_or(0);
        draft.usage = Usage {
            input: uncached.saturating_add(cached).saturating_add(written),
            output: self.output_tokens.unwrap_or(0),
            cached,
        };
        draft.cache_write_tokens = written;
    }
}

/// A content block, in the form in which it is sent back to the API.
#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Block {
    Text { text: String },
    Thinking { thinking: String, signature: String },
    RedactedThinking { data: String },
    ToolUse(ToolUse),
}

#[derive(Serialize)]
struct ToolUse {
    id: String,
    name: String,
    input: Json,
    /// The JSON text of the input, which a stream sends in pieces after an empty `input`.
    #[serde(skip)]
    streamed_input: String,
}

impl Block {
    /// Returns a block without text of the fragment's kind, or `None` if that kind is unknown.
    fn start(fragment: &Fragment<'_>) -> Result<Option<Self>, DecodeError> {
        let block = match or_empty(&fragment.kind) {
            "text" => Self::Text {
                text: String::new(),
            },
            "thinking" => Self::Thinking {
                thinking: String::new(),
                signature: String::new(),
            },
            "redacted_thinking" => Self::RedactedThinking {
                data: String::new(),
            },
            "tool_use" => Self::ToolUse(ToolUse::start(fragment)?),
            _ => return Ok(None),
        };
        Ok(Some(block))
    }

    fn append(&mut self, fragment: &Fragment<'_>, draft: &mut Draft) {
        let more = or_empty(&fragment.text);
        match self {
            Self::Text { text } => {
                text.push_str(more);
                draft.text.push_str(more);
            }
            Self::Thinking {
                thinking,
                signature,
            } => {
                thinking.push_str(more);
                signature.push_str(or_empty(&fragment.signature));
            }
            Self::RedactedThinking { data } => data.push_str(more),
            Self::ToolUse(tool_use) => tool_use.streamed_input.push_str(more),
        }
    }

    fn is_thinking(&self) -> bool {
        matches!(self, Self::Thinking { .. } | Self::RedactedThinking { .. })
    }

    fn is_blank_text(&self) -> bool {
        matches!(self, Self::Text { text } if text.trim().is_empty())
    }
}

impl ToolUse {
    fn start(fragment: &Fragment<'_>) -> Result<Self, DecodeError> {
        let input = match fragment.input {
            Some(input) => Json::of(input)?,
            None => Json::empty_object(),
        };
        Ok(Self {
            id: or_empty(&fragment.id).to_owned(),
            name: or_empty(&fragment.name).to_owned(),
            input,
            streamed_input: String::new(),
        })
    }

    /// Returns the whole call, and sets `input` to the arguments that the thread will have.
    fn finish(&mut self) -> DraftCall {
        let arguments = if self.streamed_input.is_empty() {
            self.input.to_string()
        } else {
            std::mem::take(&mut self.streamed_input)
        };

        // The API takes back only an object, and `ToolCall` turns anything else into an empty one.
        self.input = ToolCall::new("", "", &arguments).arguments;
        DraftCall {
            id: self.id.as_str().into(),
            name: self.name.as_str().into(),
            arguments,
        }
    }
}

/// A block, with the index by which the stream refers to it.
#[derive(Serialize)]
#[serde(transparent)]
struct IndexedBlock {
    #[serde(skip)]
    index: u64,
    block: Block,
}

/// The reader of one reply.
#[derive(Default)]
pub(in crate::model::provider) struct AnthropicReader {
    /// The blocks so far. Those of unknown kinds are left out.
    blocks: Vec<IndexedBlock>,
    tokens: Tokens,
}

impl ReplyReader for AnthropicReader {
    fn read_body(&mut self, body: &str, draft: &mut Draft) -> Result<(), DecodeError> {
        let message = serde_json::from_str(body)?;
        self.read_message(&message, draft)
    }

    fn read_event(&mut self, data: &str, draft: &mut Draft) -> Result<Flow, DecodeError> {
        let event: Event<'_> = serde_json::from_str(data)?;
        let index = event.index.unwrap_or(0);

        match or_empty(&event.kind) {
            "content_block_delta" if let Some(delta) = &event.delta => {
                self.append_to_block(index, delta, draft);
            }
            "content_block_start" if let Some(block) = &event.content_block => {
                self.start_block(index, block, draft)?;
            }
            "message_start" if let Some(message) = &event.message => {
                self.read_message(message, draft)?;
            }
            "message_delta" if let Some(delta) = &event.delta => {
                self.read_tokens(event.usage, draft);
                read_stop_reason(or_empty(&delta.stop_reason), draft);
            }
            "message_stop" => return Ok(Flow::Done),
            kind => {
                if kind == "error" || event.error.is_some() {
                    return Err(DecodeError::Reported);
                }
            }
        }
        Ok(Flow::More)
    }

    fn finish(&mut self, draft: &mut Draft) {
        for entry in &mut self.blocks {
            if let Block::ToolUse(tool_use) = &mut entry.block {
                draft.calls.push(tool_use.finish());
            }
        }

        // The blocks are kept only for the sake of their thinking. The API would refuse them if a
        // call had no id, or if a text were blank.
        let has_thinking = self.blocks.iter().any(|entry| entry.block.is_thinking());
        let calls_have_ids = draft.calls.iter().all(|call| !call.id.is_empty());
        if has_thinking && calls_have_ids {
            self.blocks.retain(|entry| !entry.block.is_blank_text());
            draft.native = Json::of(&self.blocks).ok();
        }
    }
}

impl AnthropicReader {
    fn read_message(
        &mut self,
        message: &Message<'_>,
        draft: &mut Draft,
    ) -> Result<(), DecodeError> {
        if message.error.is_some() {
            return Err(DecodeError::Reported);
        }
        self.read_tokens(message.usage, draft);
        read_stop_reason(or_empty(&message.stop_reason), draft);

        let blocks = message.content.as_deref().unwrap_or_default();
        for (index, block) in blocks.iter().enumerate() {
            self.start_block(index as u64, block, draft)?;
        }
        Ok(())
    }

    fn start_block(
        &mut self,
        index: u64,
        fragment: &Fragment<'_>,
        draft: &mut Draft,
    ) -> Result<(), DecodeError> {
        check_part_count(self.blocks.len())?;
        if let Some(mut block) = Block::start(fragment)? {
            block.append(fragment, draft);
            self.blocks.push(IndexedBlock { index, block });
        }
        Ok(())
    }

    fn append_to_block(&mut self, index: u64, fragment: &Fragment<'_>, draft: &mut Draft) {
        if let Some(entry) = self.blocks.iter_mut().rfind(|entry| entry.index == index) {
            entry.block.append(fragment, draft);
        }
    }

    /// Takes a report of tokens. Later counts replace earlier ones, field by field.
    fn read_tokens(&mut self, tokens: Option<Tokens>, draft: &mut Draft) {
        if let Some(tokens) = tokens {
            self.tokens = tokens.or(self.tokens);
            self.tokens.write_to(draft);
        }
    }
}

fn read_stop_reason(reason: &str, draft: &mut Draft) {
    let finish = match reason {
        "" => return,
        "max_tokens" | "model_context_window_exceeded" => Finish::Length,
        "refusal" => Finish::Refusal,
        _ => Finish::Stop,
    };
    draft.finish = Some(finish);
}
