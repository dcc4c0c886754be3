use handover_core::{Finish, Json, ToolCall, Usage};
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::model::provider::wire::{
    self, Draft, DraftCall, Fault, Flow, Str, check_count, or_empty,
};

#[derive(Deserialize)]
struct Event<'a> {
    #[serde(borrow, rename = "type")]
    kind: Option<Str<'a>>,
    index: Option<u64>,
    #[serde(borrow)]
    delta: Option<Piece<'a>>,
    // Boxed, since few events have them and every event is moved.
    #[serde(borrow)]
    content_block: Option<Box<Piece<'a>>>,
    #[serde(borrow)]
    message: Option<Box<Message<'a>>>,
    usage: Option<Tokens>,
    error: Option<IgnoredAny>,
}

#[derive(Deserialize)]
struct Message<'a> {
    #[serde(borrow)]
    content: Option<Vec<Piece<'a>>>,
    #[serde(borrow)]
    stop_reason: Option<Str<'a>>,
    usage: Option<Tokens>,
    error: Option<IgnoredAny>,
}

/// A content block, or a delta to one or to the message.
#[derive(Deserialize)]
struct Piece<'a> {
    #[serde(borrow, rename = "type")]
    kind: Option<Str<'a>>,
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

#[derive(Default, Deserialize)]
struct Tokens {
    input_tokens: Option<u64>,
    output_tokens: Option<u64>,
    cache_read_input_tokens: Option<u64>,
    cache_creation_input_tokens: Option<u64>,
}

/// A block as it goes back to the API.
#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Block {
    Text {
        text: String,
    },
    Thinking {
        thinking: String,
        signature: String,
    },
    RedactedThinking {
        data: String,
    },
    ToolUse {
        id: String,
        name: String,
        input: Json,
        /// The input as it streams in.
        #[serde(skip)]
        partial: String,
    },
}

#[derive(Default)]
pub(in crate::model::provider) struct Reader {
    /// By the stream's index. Blocks of unknown kinds are left out.
    blocks: Vec<(u64, Block)>,
    tokens: Tokens,
    stop: Option<Finish>,
}

impl Reader {
    fn start_block(
        &mut self,
        index: u64,
        piece: &Piece<'_>,
        draft: &mut Draft,
    ) -> Result<(), Fault> {
        check_count(self.blocks.len())?;
        let own = |text| or_empty(text).to_owned();
        let block = match or_empty(&piece.kind) {
            "text" => Block::Text {
                text: String::new(),
            },
            "thinking" => Block::Thinking {
                thinking: String::new(),
                signature: String::new(),
            },
            "redacted_thinking" => Block::RedactedThinking {
                data: String::new(),
            },
            "tool_use" => {
                let input = piece.input.map_or(Ok(Json::empty_object()), Json::of)?;
                Block::ToolUse {
                    id: own(&piece.id),
                    name: own(&piece.name),
                    input,
                    partial: String::new(),
                }
            }
            _ => return Ok(()),
        };
        self.blocks.push((index, block));
        self.extend_block(index, piece, draft);
        Ok(())
    }

    fn extend_block(&mut self, index: u64, piece: &Piece<'_>, draft: &mut Draft) {
        let more = or_empty(&piece.text);
        match self
            .blocks
            .iter_mut()
            .rfind(|(at, _)| *at == index)
            .map(|(_, block)| block)
        {
            Some(Block::Text { text }) => {
                text.push_str(more);
                draft.text.push_str(more);
            }
            Some(Block::Thinking {
                thinking,
                signature,
            }) => {
                thinking.push_str(more);
                signature.push_str(or_empty(&piece.signature));
            }
            Some(Block::RedactedThinking { data: text } | Block::ToolUse { partial: text, .. }) => {
                text.push_str(more)
            }
            None => {}
        }
    }

    fn read_message(&mut self, message: Message<'_>, draft: &mut Draft) -> Result<(), Fault> {
        if message.error.is_some() {
            return Err(Fault::Reported);
        }
        self.read_totals(or_empty(&message.stop_reason), message.usage, draft);
        (0..)
            .zip(message.content.iter().flatten())
            .try_for_each(|(index, block)| self.start_block(index, block, draft))
    }

    /// Later counts replace earlier ones, field by field.
    fn read_totals(&mut self, stop_reason: &str, tokens: Option<Tokens>, draft: &mut Draft) {
        let (new, old) = (tokens.unwrap_or_default(), &mut self.tokens);
        let update =
            |old: &mut Option<u64>, new: Option<u64>| *old.insert(new.or(*old).unwrap_or(0));
        let cached = update(
            &mut old.cache_read_input_tokens,
            new.cache_read_input_tokens,
        );
        draft.cache_written = update(
            &mut old.cache_creation_input_tokens,
            new.cache_creation_input_tokens,
        );
        let input = update(&mut old.input_tokens, new.input_tokens)
            .saturating_add(cached)
            .saturating_add(draft.cache_written);
        draft.usage = Usage {
            input,
            output: update(&mut old.output_tokens, new.output_tokens),
            cached,
        };
        self.stop = match stop_reason {
            "" => self.stop,
            "max_tokens" | "model_context_window_exceeded" => Some(Finish::Length),
            "refusal" => Some(Finish::Refusal),
            _ => Some(Finish::Stop),
        };
    }
}

impl wire::Reader for Reader {
    fn whole(&mut self, body: &str, draft: &mut Draft) -> Result<(), Fault> {
        self.read_message(serde_json::from_str(body)?, draft)
    }

    fn event(&mut self, data: &str, draft: &mut Draft) -> Result<Flow, Fault> {
        if data.trim_end() == "[DONE]" {
            return Ok(Flow::Done);
        }
        let Event {
            kind,
            index,
            delta,
            content_block,
            message,
            usage,
            error,
        } = serde_json::from_str(data)?;
        match (or_empty(&kind), delta, content_block, message) {
            ("content_block_delta", Some(delta), ..) => {
                self.extend_block(index.unwrap_or(0), &delta, draft)
            }
            ("content_block_start", _, Some(block), _) => {
                self.start_block(index.unwrap_or(0), &block, draft)?
            }
            ("message_start", _, _, Some(message)) => self.read_message(*message, draft)?,
            ("message_delta", Some(delta), ..) => {
                self.read_totals(or_empty(&delta.stop_reason), usage, draft)
            }
            ("message_stop", ..) => return Ok(Flow::Done),
            (kind, ..) if kind == "error" || error.is_some() => return Err(Fault::Reported),
            _ => {}
        }
        Ok(Flow::More)
    }

    fn finish(&mut self, draft: &mut Draft) {
        draft.finish = self.stop;
        let mut blocks: Vec<_> = self.blocks.drain(..).map(|(_, block)| block).collect();
        for block in &mut blocks {
            if let Block::ToolUse {
                id,
                name,
                input,
                partial,
            } = block
            {
                let arguments = if partial.is_empty() {
                    input.to_string()
                } else {
                    std::mem::take(partial)
                };
                *input = ToolCall::new("", "", &arguments).arguments;
                draft.calls.push(DraftCall {
                    id: id.as_str().into(),
                    name: name.as_str().into(),
                    arguments,
                });
            }
        }
        let has_ids = draft.calls.iter().all(|call| !call.id.is_empty());
        if has_ids
            && blocks
                .iter()
                .any(|it| matches!(it, Block::Thinking { .. } | Block::RedactedThinking { .. }))
        {
            blocks.retain(|block| !matches!(block, Block::Text { text } if text.trim().is_empty()));
            draft.native = Json::of(&blocks).ok();
        }
    }
}
