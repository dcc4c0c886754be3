use std::collections::BTreeMap;

use handover_core::{Finish, Json, Usage};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;
use serde_json::value::RawValue;

use super::Native;
use super::think_tags::ThinkTags;
use crate::model::provider::Quirks;
use crate::model::provider::wire::{
    self, Draft, DraftCall, Fault, First, Flow, InputDetails, Str, check_count, or_empty, unquote,
};

/// A whole reply, or one chunk of a stream.
#[derive(Deserialize)]
struct Chunk<'a> {
    #[serde(borrow)]
    choices: Option<First<Choice<'a>>>,
    // What few chunks have is boxed, since every chunk is moved several times.
    usage: Option<Box<Tokens>>,
    x_groq: Option<Groq>,
    error: Option<IgnoredAny>,
}

#[derive(Deserialize)]
struct Groq {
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
    #[serde(borrow)]
    native_finish_reason: Option<Str<'a>>,
}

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
    tool_calls: Option<Vec<Call<'a>>>,
}

#[derive(Deserialize)]
struct ContentPart<'a> {
    #[serde(borrow)]
    text: Option<Str<'a>>,
}

#[derive(Deserialize)]
struct Call<'a> {
    index: Option<u64>,
    #[serde(borrow)]
    id: Option<Str<'a>>,
    #[serde(borrow)]
    function: Option<Function<'a>>,
}

#[derive(Default, Deserialize)]
struct Function<'a> {
    #[serde(borrow)]
    name: Option<Str<'a>>,
    /// A string of JSON; some servers send the object itself.
    #[serde(borrow)]
    arguments: Option<&'a RawValue>,
}

#[derive(Deserialize)]
struct Tokens {
    prompt_tokens: Option<u64>,
    completion_tokens: Option<u64>,
    total_tokens: Option<u64>,
    prompt_tokens_details: Option<InputDetails>,
    /// DeepSeek's count of cached tokens.
    prompt_cache_hit_tokens: Option<u64>,
    /// Mistral's.
    num_cached_tokens: Option<u64>,
}

pub(in crate::model::provider) struct Reader {
    keeps_reasoning_content: bool,
    native: Native,
    /// From the stream's index of a call to its place in the draft.
    calls: BTreeMap<u64, usize>,
    refused: bool,
    thinking: ThinkTags,
}

impl Reader {
    pub fn new(quirks: Quirks) -> Self {
        let (native, calls, thinking) = Default::default();
        Self {
            keeps_reasoning_content: quirks.reasoning_content,
            native,
            calls,
            refused: false,
            thinking,
        }
    }

    fn read(&mut self, chunk: Chunk<'_>, is_whole: bool, draft: &mut Draft) -> Result<(), Fault> {
        if let Some(tokens) = chunk.usage.or(chunk.x_groq.and_then(|groq| groq.usage)) {
            let (input, details) = (
                tokens.prompt_tokens.unwrap_or(0),
                tokens.prompt_tokens_details.unwrap_or_default(),
            );
            // Some servers count reasoning only in the total.
            let output = tokens
                .completion_tokens
                .unwrap_or(0)
                .max(tokens.total_tokens.unwrap_or(0).saturating_sub(input));
            let cached = details
                .cached_tokens
                .or(tokens.prompt_cache_hit_tokens)
                .or(tokens.num_cached_tokens)
                .unwrap_or(0);
            (draft.usage, draft.cache_written) = (
                Usage {
                    input,
                    output,
                    cached,
                },
                details.cache_write_tokens.unwrap_or(0),
            );
        }
        if chunk.error.is_some() {
            return Err(Fault::Reported);
        }
        let Some(choice) = chunk.choices.and_then(|first| first.0) else {
            return Ok(());
        };
        // Some servers fill in both.
        let message = choice.message.map(|whole| *whole);
        if let Some(delta) = if is_whole {
            message
        } else {
            choice.delta.or(message)
        } {
            self.read_delta(delta, is_whole, draft)?;
        }
        draft.finish = match (
            or_empty(&choice.finish_reason),
            or_empty(&choice.native_finish_reason),
        ) {
            ("error" | "insufficient_system_resource", _) => return Err(Fault::Reported),
            ("content_filter", _) => Some(Finish::Refusal),
            ("length" | "model_length", _) | (_, "length" | "max_tokens") => Some(Finish::Length),
            ("", _) => draft.finish,
            _ => draft.finish.or(Some(Finish::Stop)),
        };
        Ok(())
    }

    fn read_delta(
        &mut self,
        delta: Delta<'_>,
        is_whole: bool,
        draft: &mut Draft,
    ) -> Result<(), Fault> {
        match delta.content.map(RawValue::get) {
            Some(parts) if parts.starts_with('[') => {
                for part in serde_json::from_str::<Vec<ContentPart<'_>>>(parts)? {
                    self.thinking.pass(or_empty(&part.text), &mut draft.text);
                }
            }
            Some(text) => self.thinking.pass(&unquote(text)?, &mut draft.text),
            None => {}
        }
        self.refused |= !or_empty(&delta.refusal).is_empty();
        if self.keeps_reasoning_content {
            self.native
                .reasoning_content
                .push_str(or_empty(&delta.reasoning_content));
        }
        delta
            .reasoning_details
            .into_iter()
            .flatten()
            .try_for_each(|detail| self.read_reasoning_detail(detail, is_whole))?;
        delta
            .tool_calls
            .into_iter()
            .flatten()
            .try_for_each(|call| self.read_call(call, is_whole, draft))
    }

    fn read_call(
        &mut self,
        call: Call<'_>,
        is_whole: bool,
        draft: &mut Draft,
    ) -> Result<(), Fault> {
        let (id, function) = (or_empty(&call.id), call.function.unwrap_or_default());
        let name = or_empty(&function.name);
        let continued =
            match call.index {
                _ if is_whole => None,
                Some(index) => self.calls.get(&index).copied(),
                None => draft.calls.len().checked_sub(1).filter(|last| {
                    name.is_empty() || !id.is_empty() && draft.calls[*last].id == id
                }),
            };
        // Some servers give every call the index 0, so a new name under a new id starts another call.
        let starts_another = |known: &DraftCall| {
            !name.is_empty() && !id.is_empty() && !known.id.is_empty() && known.id != id
        };
        let place = continued
            .filter(|place| !starts_another(&draft.calls[*place]))
            .unwrap_or(draft.calls.len());
        if place == draft.calls.len() {
            check_count(place)?;
            draft.calls.push(DraftCall::default());
            self.calls.extend(call.index.map(|index| (index, place)));
        }
        let known = &mut draft.calls[place];
        for (field, value) in [(&mut known.id, id), (&mut known.name, name)] {
            if field.is_empty() {
                *field = value.into();
            }
        }
        match function.arguments.map(RawValue::get) {
            Some(text) if text.starts_with('"') => known.arguments.push_str(&unquote(text)?),
            object => known.arguments.push_str(object.unwrap_or_default()),
        }
        Ok(())
    }

    /// A stream sends each of OpenRouter's reasoning blocks in pieces, with its signature last.
    fn read_reasoning_detail(&mut self, piece: Value, is_whole: bool) -> Result<(), Fault> {
        let details = &mut self.native.reasoning_details;
        let continues = |last: &&mut Value| {
            !is_whole
                && last["type"] == piece["type"]
                && last["index"] == piece["index"]
                && piece["data"].is_null()
        };
        match (details.last_mut().filter(continues), piece) {
            (Some(Value::Object(block)), Value::Object(piece)) => {
                for (field, value) in piece.into_iter().filter(|(_, value)| !value.is_null()) {
                    match (block.get_mut(&field), value) {
                        (Some(Value::String(text)), Value::String(more))
                            if matches!(&*field, "text" | "summary" | "signature") =>
                        {
                            text.push_str(&more)
                        }
                        (_, value) => drop(block.insert(field, value)),
                    }
                }
            }
            (_, block) => details.push(block),
        }
        check_count(details.len())
    }
}

impl wire::Reader for Reader {
    fn whole(&mut self, body: &str, draft: &mut Draft) -> Result<(), Fault> {
        let chunk: Chunk<'_> = serde_json::from_str(body)?;
        let has_message = matches!(
            chunk.choices,
            Some(First(Some(Choice {
                message: Some(_),
                ..
            })))
        );
        self.read(chunk, true, draft)?;
        if has_message {
            draft.finish.get_or_insert(Finish::Stop);
        }
        Ok(())
    }

    fn event(&mut self, data: &str, draft: &mut Draft) -> Result<Flow, Fault> {
        if data.trim_end() == "[DONE]" {
            return Ok(Flow::Done);
        }
        self.read(serde_json::from_str(data)?, false, draft)
            .map(|()| Flow::More)
    }

    fn finish(&mut self, draft: &mut Draft) {
        self.thinking.finish(&mut draft.text);
        if self.refused {
            draft.finish = Some(Finish::Refusal);
        }
        if !self.native.reasoning_content.is_empty() || !self.native.reasoning_details.is_empty() {
            draft.native = Json::of(&self.native).ok();
        }
    }
}
