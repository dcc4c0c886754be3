//! Reads the replies of Chat Completions.

use handover_core::{Finish, Json, Usage};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;
use serde_json::value::RawValue;

use super::Delivery;
use super::calls::{CallAssembler, CallPiece};
use super::reasoning::{ChatReasoning, signature_in};
use crate::model::Quirks;
use crate::model::provider::decode::{
    DecodeError, FirstOf, Flow, InputTokenDetails, ReplyReader, Str, or_empty, unquote,
};
use crate::model::provider::draft::Draft;

// Beside OpenAI's own reasons, gateways pass on those of the models behind them.
const ORDINARY_REASONS: [&str; 10] = [
    "stop",
    "tool_calls",
    "function_call",
    "end_turn",
    "stop_sequence",
    "tool_use",
    "tool_call",
    "complete",
    "eos",
    "eos_token",
];
const REFUSAL_REASONS: [&str; 6] = [
    "content_filter",
    "content_filtered",
    "guardrail_intervened",
    "refusal",
    "safety",
    "sensitive",
];

/// A whole reply, or one chunk of a stream.
///
/// The fields that few chunks have are boxed, since every chunk is moved several times.
#[derive(Deserialize)]
struct Chunk<'a> {
    #[serde(borrow)]
    choices: Option<FirstOf<Choice<'a>>>,
    #[serde(borrow)]
    model: Option<&'a RawValue>,
    usage: Option<Box<Tokens>>,
    x_groq: Option<GroqExtension>,
    error: Option<IgnoredAny>,
}

impl<'a> Chunk<'a> {
    fn tokens(&self) -> Option<&Tokens> {
        if let Some(tokens) = &self.usage {
            return Some(tokens);
        }
        self.x_groq.as_ref()?.usage.as_deref()
    }

    fn into_choice(self) -> Option<Choice<'a>> {
        self.choices?.first
    }
}

/// The object in which Groq reports the usage of a stream.
#[derive(Deserialize)]
struct GroqExtension {
    usage: Option<Box<Tokens>>,
}

#[derive(Deserialize)]
struct Choice<'a> {
    #[serde(borrow)]
    message: Option<Box<Delta<'a>>>,
    #[serde(borrow)]
    delta: Option<Delta<'a>>,
    #[serde(borrow)]
    finish_reason: Option<Str<'a>>,
    /// The reason that the model's own provider gave, behind OpenRouter.
    #[serde(borrow)]
    native_finish_reason: Option<Str<'a>>,
}

/// A whole message, or what one chunk adds to it.
#[derive(Deserialize)]
struct Delta<'a> {
    /// A string, or at Mistral a list of parts.
    #[serde(borrow)]
    content: Option<&'a RawValue>,
    #[serde(borrow)]
    refusal: Option<Str<'a>>,
    #[serde(borrow)]
    reasoning_content: Option<Str<'a>>,
    reasoning_details: Option<Vec<Value>>,
    #[serde(borrow)]
    tool_calls: Option<Vec<CallPiece<'a>>>,
    #[serde(borrow)]
    extra_content: Option<&'a RawValue>,
}

#[derive(Deserialize)]
struct ContentPart<'a> {
    #[serde(borrow)]
    text: Option<Str<'a>>,
}

#[derive(Deserialize)]
struct Tokens {
    prompt_tokens: Option<u64>,
    completion_tokens: Option<u64>,
    total_tokens: Option<u64>,
    prompt_tokens_details: Option<InputTokenDetails>,
    /// DeepSeek's count of cached tokens.
    prompt_cache_hit_tokens: Option<u64>,
    /// Mistral's count of cached tokens.
    num_cached_tokens: Option<u64>,
}

impl Tokens {
    fn write_to(&self, draft: &mut Draft) {
        let input = self.prompt_tokens.unwrap_or(0);

        // Some servers count reasoning only in the total.
        let rest_of_total = self.total_tokens.unwrap_or(0).saturating_sub(input);
        let output = self.completion_tokens.unwrap_or(0).max(rest_of_total);

        let details = self.prompt_tokens_details.unwrap_or_default();
        let cached = details
            .cached_tokens
            .or(self.prompt_cache_hit_tokens)
            .or(self.num_cached_tokens)
            .unwrap_or(0);

        draft.usage = Usage {
            input,
            output,
            cached,
        };
        draft.cache_write_tokens = details.cache_write_tokens.unwrap_or(0);
    }
}

/// The reader of one reply.
pub(in crate::model::provider) struct ChatReader {
    /// Whether the server wants `reasoning_content` back. If not, that field is not stored.
    keeps_reasoning_content: bool,
    reasoning: ChatReasoning,
    calls: CallAssembler,
}

impl ReplyReader for ChatReader {
    fn read_body(&mut self, body: &str, draft: &mut Draft) -> Result<(), DecodeError> {
        let Some(choice) = read_chunk(body, draft)? else {
            return Ok(());
        };

        if let Some(message) = choice.message {
            self.read_delta(*message, Delivery::Whole, draft)?;
            // A whole message is finished even if the server gives no reason.
            draft.finish = Some(Finish::Stop);
        }
        read_finish_reason(&choice.finish_reason, &choice.native_finish_reason, draft)
    }

    fn read_event(&mut self, data: &str, draft: &mut Draft) -> Result<Flow, DecodeError> {
        let Some(choice) = read_chunk(data, draft)? else {
            return Ok(Flow::More);
        };

        // Some servers stream a `message` in place of a `delta`, and some fill in both.
        if let Some(delta) = choice.delta {
            self.read_delta(delta, Delivery::Streamed, draft)?;
        } else if let Some(message) = choice.message {
            self.read_delta(*message, Delivery::Streamed, draft)?;
        }
        read_finish_reason(&choice.finish_reason, &choice.native_finish_reason, draft)?;
        Ok(Flow::More)
    }

    fn read_done(&mut self, draft: &mut Draft) {
        draft.has_end_mark = true;
    }

    fn finish(&mut self, draft: &mut Draft) {
        if !self.reasoning.is_empty() {
            draft.native = Json::of(&self.reasoning).ok();
        }
    }
}

impl ChatReader {
    pub(in crate::model::provider) fn new(quirks: Quirks) -> Self {
        Self {
            keeps_reasoning_content: quirks.reasoning_content,
            reasoning: ChatReasoning::default(),
            calls: CallAssembler::default(),
        }
    }

    fn read_delta(
        &mut self,
        delta: Delta<'_>,
        delivery: Delivery,
        draft: &mut Draft,
    ) -> Result<(), DecodeError> {
        if let Some(content) = delta.content {
            read_content(content.get(), draft)?;
        }
        if !or_empty(&delta.refusal).is_empty() {
            draft.has_refusal = true;
        }

        if self.keeps_reasoning_content {
            let more = or_empty(&delta.reasoning_content);
            self.reasoning.reasoning_content.push_str(more);
        }
        for detail in delta.reasoning_details.unwrap_or_default() {
            self.reasoning.add_detail(detail, delivery)?;
        }
        if let Some(signature) = signature_in(delta.extra_content) {
            self.reasoning.signature = Some(signature);
        }

        for piece in delta.tool_calls.as_deref().unwrap_or_default() {
            let position = self.calls.add(piece, delivery, &mut draft.calls)?;
            if let Some(signature) = signature_in(piece.extra_content) {
                self.reasoning.call_signatures.insert(position, signature);
            }
        }
        Ok(())
    }
}

/// Reads the JSON text of a `content` field.
fn read_content(content: &str, draft: &mut Draft) -> Result<(), DecodeError> {
    if content.starts_with('[') {
        let parts: Vec<ContentPart<'_>> = serde_json::from_str(content)?;
        for part in parts {
            draft.text.push_str(or_empty(&part.text));
        }
    } else {
        draft.text.push_str(&unquote(content)?);
    }
    Ok(())
}

/// Parses a chunk, takes its token counts, and returns its choice if it has one.
fn read_chunk<'a>(json: &'a str, draft: &mut Draft) -> Result<Option<Choice<'a>>, DecodeError> {
    let chunk: Chunk<'_> = serde_json::from_str(json)?;
    draft.name_model(chunk.model);
    // A reply that fails has used tokens too.
    if let Some(tokens) = chunk.tokens() {
        tokens.write_to(draft);
    }
    if chunk.error.is_some() {
        return Err(DecodeError::Reported);
    }
    Ok(chunk.into_choice())
}

fn read_finish_reason(
    reason: &Option<Str<'_>>,
    native_reason: &Option<Str<'_>>,
    draft: &mut Draft,
) -> Result<(), DecodeError> {
    let reason = or_empty(reason).to_ascii_lowercase();
    let finish = match (reason.as_str(), or_empty(native_reason)) {
        ("error" | "insufficient_system_resource", _) => return Err(DecodeError::Reported),
        (reason, _) if REFUSAL_REASONS.contains(&reason) => Finish::Refusal,
        ("length" | "model_length" | "max_tokens", _) | (_, "length" | "max_tokens") => {
            Finish::Length
        }
        ("" | "null", _) => return Ok(()),
        // An ordinary reason does not undo an earlier one, such as `length`.
        (reason, _) if ORDINARY_REASONS.contains(&reason) => draft.finish.unwrap_or(Finish::Stop),
        // Gemini reports a call that it could not parse in this field.
        (reason, _) if reason.contains("function_call") => return Err(DecodeError::Reported),
        _ => return Err(DecodeError::UnknownStop(reason)),
    };
    draft.finish = Some(finish);
    Ok(())
}
