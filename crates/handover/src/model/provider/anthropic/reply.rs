//! Reads the replies of Anthropic's Messages.

use handover_core::{Finish, Json, Usage};
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;

use super::blocks::{Block, Fragment};
use crate::model::provider::decode::{
    DecodeError, Flow, ReplyReader, Str, check_part_count, or_empty,
};
use crate::model::provider::draft::Draft;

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
    #[serde(borrow)]
    model: Option<&'a RawValue>,
    usage: Option<Tokens>,
    error: Option<IgnoredAny>,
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

    fn usage(self) -> Usage {
        let uncached = self.input_tokens.unwrap_or(0);
        let cached = self.cache_read_input_tokens.unwrap_or(0);
        Usage {
            input: uncached
                .saturating_add(cached)
                .saturating_add(self.cache_writes()),
            output: self.output_tokens.unwrap_or(0),
            cached,
        }
    }

    fn cache_writes(self) -> u64 {
        self.cache_creation_input_tokens.unwrap_or(0)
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

/// The reader of one reply, which comes in several responses if the API pauses it.
#[derive(Default)]
pub(in crate::model::provider) struct AnthropicReader {
    blocks: Vec<IndexedBlock>,
    /// The tokens of the current response.
    tokens: Tokens,
    /// The tokens of the responses that ended in a pause.
    earlier_tokens: Vec<Tokens>,
    is_paused: bool,
}

impl ReplyReader for AnthropicReader {
    fn read_body(&mut self, body: &str, draft: &mut Draft) -> Result<(), DecodeError> {
        let message = serde_json::from_str(body)?;
        self.read_message(&message, body, "/content", draft)
    }

    fn read_event(&mut self, data: &str, draft: &mut Draft) -> Result<Flow, DecodeError> {
        let event: Event<'_> = serde_json::from_str(data)?;
        let index = event.index.unwrap_or(0);

        match or_empty(&event.kind) {
            "content_block_delta" if let Some(delta) = &event.delta => {
                self.append_to_block(index, delta, draft);
            }
            "content_block_start" if let Some(block) = &event.content_block => {
                if let Block::Other(other) = self.start_block(index, block, draft)? {
                    other.json = value_at(data, "/content_block")?;
                }
            }
            "message_start" if let Some(message) = &event.message => {
                self.read_message(message, data, "/message/content", draft)?;
            }
            "message_delta" if let Some(delta) = &event.delta => {
                self.read_tokens(event.usage, draft);
                self.read_stop_reason(or_empty(&delta.stop_reason), draft)?;
            }
            "message_stop" => {
                draft.has_end_mark = true;
                return Ok(Flow::Done);
            }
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
            entry.block.finish(draft);
        }
        // The API would refuse a blank text.
        self.blocks.retain(|entry| !entry.block.is_blank_text());

        if std::mem::take(&mut self.is_paused) {
            if draft.calls.is_empty() {
                draft.paused_reply = Json::of(&self.blocks).ok();
                self.earlier_tokens.push(std::mem::take(&mut self.tokens));
                return;
            }
            // The results of the calls will continue the turn.
            draft.finish = Some(Finish::Stop);
        }

        // The API would also refuse the blocks if a call had no id.
        let calls_have_ids = draft.calls.iter().all(|call| !call.id.is_empty());
        let are_needed = self
            .blocks
            .iter()
            .any(|entry| entry.block.adds_to_plain_reply());
        if are_needed && calls_have_ids {
            draft.native = Json::of(&self.blocks).ok();
        }
    }
}

impl AnthropicReader {
    /// Reads a message that was parsed from `json`, in which its blocks are at `pointer`.
    fn read_message(
        &mut self,
        message: &Message<'_>,
        json: &str,
        pointer: &str,
        draft: &mut Draft,
    ) -> Result<(), DecodeError> {
        if message.error.is_some() {
            return Err(DecodeError::Reported);
        }
        self.read_tokens(message.usage, draft);
        draft.name_model(message.model);

        // Few replies have blocks of other kinds, so only those are parsed a second time.
        let mut content = Value::Null;
        let blocks = message.content.as_deref().unwrap_or_default();
        for (index, block) in blocks.iter().enumerate() {
            if let Block::Other(other) = self.start_block(index as u64, block, draft)? {
                if content.is_null() {
                    content = value_at(json, pointer)?;
                }
                other.json = content.get(index).cloned().unwrap_or_default();
            }
        }
        self.read_stop_reason(or_empty(&message.stop_reason), draft)
    }

    fn start_block(
        &mut self,
        index: u64,
        fragment: &Fragment<'_>,
        draft: &mut Draft,
    ) -> Result<&mut Block, DecodeError> {
        check_part_count(self.blocks.len())?;
        let mut block = Block::start(fragment)?;
        block.append(fragment, draft);
        Ok(&mut self.blocks.push_mut(IndexedBlock { index, block }).block)
    }

    fn append_to_block(&mut self, index: u64, fragment: &Fragment<'_>, draft: &mut Draft) {
        if let Some(entry) = self.blocks.iter_mut().rfind(|entry| entry.index == index) {
            entry.block.append(fragment, draft);
        }
    }

    /// Takes a report of tokens. Later counts of one response replace earlier ones, field by field.
    fn read_tokens(&mut self, tokens: Option<Tokens>, draft: &mut Draft) {
        let Some(tokens) = tokens else {
            return;
        };
        self.tokens = tokens.or(self.tokens);

        let responses = self.earlier_tokens.iter().copied().chain([self.tokens]);
        draft.usage = responses.clone().map(Tokens::usage).sum();
        let cache_writes = responses.map(Tokens::cache_writes);
        draft.cache_write_tokens = cache_writes.fold(0, u64::saturating_add);
    }

    fn read_stop_reason(&mut self, reason: &str, draft: &mut Draft) -> Result<(), DecodeError> {
        match reason {
            "" => {}
            "end_turn" | "stop_sequence" | "tool_use" => draft.finish = Some(Finish::Stop),
            "max_tokens" | "model_context_window_exceeded" => draft.finish = Some(Finish::Length),
            "refusal" => draft.finish = Some(Finish::Refusal),
            "pause_turn" => self.is_paused = true,
            _ => return Err(DecodeError::UnknownStop(reason.into())),
        }
        Ok(())
    }
}

fn value_at(json: &str, pointer: &str) -> Result<Value, DecodeError> {
    let mut whole: Value = serde_json::from_str(json)?;
    Ok(whole
        .pointer_mut(pointer)
        .map(Value::take)
        .unwrap_or_default())
}
