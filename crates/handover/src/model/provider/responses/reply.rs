//! Reads the replies of OpenAI's Responses.

use handover_core::{Finish, Usage};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::native::{KeptItem, native_form};
use crate::model::provider::decode::{
    DecodeError, Flow, InputTokenDetails, ReplyReader, Str, check_part_count, or_empty, unquote,
};
use crate::model::provider::draft::{Draft, DraftCall};

/// One event of a stream.
///
/// The shapes of its fields depend on its kind, and unknown kinds must pass. So a field is parsed
/// only once the kind is known.
#[derive(Deserialize)]
struct Event<'a> {
    #[serde(borrow, rename = "type")]
    kind: Option<Str<'a>>,
    #[serde(borrow)]
    delta: Option<&'a RawValue>,
    #[serde(borrow)]
    item: Option<&'a RawValue>,
    #[serde(borrow)]
    response: Option<&'a RawValue>,
    error: Option<IgnoredAny>,
}

/// A whole reply, or the summary at the end of a stream.
#[derive(Deserialize)]
struct Response<'a> {
    #[serde(borrow)]
    status: Option<Str<'a>>,
    #[serde(borrow)]
    incomplete_details: Option<IncompleteDetails<'a>>,
    #[serde(borrow)]
    output: Option<Vec<Item<'a>>>,
    #[serde(borrow)]
    model: Option<&'a RawValue>,
    usage: Option<Tokens>,
    error: Option<IgnoredAny>,
}

impl Response<'_> {
    /// Returns the reason why the model stopped, or `None` if it has not stopped.
    fn finish(&self) -> Result<Option<Finish>, DecodeError> {
        let reason = match &self.incomplete_details {
            Some(details) => or_empty(&details.reason),
            None => "",
        };
        let finish = match (or_empty(&self.status), reason) {
            (_, "content_filter") => Finish::Refusal,
            ("incomplete", "" | "max_output_tokens" | "max_tokens") => Finish::Length,
            ("incomplete", reason) => return Err(DecodeError::UnknownStop(reason.into())),
            ("completed", _) => Finish::Stop,
            ("", _) if self.output.is_some() => Finish::Stop,
            _ => return Ok(None),
        };
        Ok(Some(finish))
    }
}

#[derive(Deserialize)]
struct IncompleteDetails<'a> {
    #[serde(borrow)]
    reason: Option<Str<'a>>,
}

/// An output item: a message, a call or reasoning. Its kind decides which other fields it has.
#[derive(Deserialize)]
struct Item<'a> {
    #[serde(borrow, rename = "type")]
    kind: Str<'a>,
    #[serde(borrow)]
    id: Option<Str<'a>>,
    #[serde(borrow)]
    content: Option<Vec<ContentPart<'a>>>,
    #[serde(borrow)]
    phase: Option<Str<'a>>,
    #[serde(borrow)]
    call_id: Option<Str<'a>>,
    #[serde(borrow)]
    name: Option<Str<'a>>,
    #[serde(borrow)]
    arguments: Option<&'a RawValue>,
    summary: Option<Value>,
    #[serde(borrow)]
    encrypted_content: Option<Str<'a>>,
}

impl<'a> Item<'a> {
    fn parts(&self) -> &[ContentPart<'a>] {
        self.content.as_deref().unwrap_or_default()
    }
}

#[derive(Deserialize)]
struct ContentPart<'a> {
    #[serde(borrow, rename = "type")]
    kind: Str<'a>,
    #[serde(borrow)]
    text: Option<Str<'a>>,
}

#[derive(Deserialize)]
struct Tokens {
    input_tokens: Option<u64>,
    output_tokens: Option<u64>,
    input_tokens_details: Option<InputTokenDetails>,
}

impl Tokens {
    fn write_to(&self, draft: &mut Draft) {
        let details = self.input_tokens_details.unwrap_or_default();
        draft.usage = Usage {
            input: self.input_tokens.unwrap_or(0),
            output: self.output_tokens.unwrap_or(0),
            cached: details.cached_tokens.unwrap_or(0),
        };
        draft.cache_write_tokens = details.cache_write_tokens.unwrap_or(0);
    }
}

/// The reader of one reply.
#[derive(Default)]
pub(in crate::model::provider) struct ResponsesReader {
    /// The finished items so far.
    items: Vec<KeptItem>,
    /// The text of the finished messages. In a stream, the draft's text runs ahead of this.
    finished_text: String,
}

impl ReplyReader for ResponsesReader {
    fn read_body(&mut self, body: &str, draft: &mut Draft) -> Result<(), DecodeError> {
        let response = serde_json::from_str(body)?;
        self.read_response(&response, draft)
    }

    fn read_event(&mut self, data: &str, draft: &mut Draft) -> Result<Flow, DecodeError> {
        let event: Event<'_> = serde_json::from_str(data)?;
        match or_empty(&event.kind) {
            "response.output_text.delta" => {
                let text = unquote(or_null(event.delta))?;
                draft.text.push_str(&text);
            }
            "response.output_item.done" => {
                let item = serde_json::from_str(or_null(event.item))?;
                self.read_item(&item, draft)?;
            }
            "response.completed" | "response.incomplete" | "response.failed" => {
                self.read_body(or_null(event.response), draft)?;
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
        draft.native = native_form(&self.items, &self.finished_text, &draft.calls);
    }
}

impl ResponsesReader {
    fn read_response(
        &mut self,
        response: &Response<'_>,
        draft: &mut Draft,
    ) -> Result<(), DecodeError> {
        draft.name_model(response.model);
        if let Some(tokens) = &response.usage {
            tokens.write_to(draft);
        }
        if response.error.is_some() || or_empty(&response.status) == "failed" {
            return Err(DecodeError::Reported);
        }

        // A stream has delivered its items already, and may or may not repeat them here.
        if self.items.iter().all(|item| matches!(item, KeptItem::Lost)) {
            for item in response.output.as_deref().unwrap_or_default() {
                self.read_item(item, draft)?;
            }
        }
        draft.finish = response.finish()?;
        Ok(())
    }

    fn read_item(&mut self, item: &Item<'_>, draft: &mut Draft) -> Result<(), DecodeError> {
        check_part_count(self.items.len())?;
        let kept = match &*item.kind {
            "message" => self.read_message(item, draft),
            "function_call" => read_call(item, draft)?,
            "reasoning" => read_reasoning(item),
            _ => KeptItem::Lost,
        };
        self.items.push(kept);
        Ok(())
    }

    fn read_message(&mut self, item: &Item<'_>, draft: &mut Draft) -> KeptItem {
        let start = self.finished_text.len();
        for part in item.parts() {
            match &*part.kind {
                "output_text" => self.finished_text.push_str(or_empty(&part.text)),
                "refusal" => draft.has_refusal = true,
                _ => {}
            }
        }

        // The draft gets whatever part of the text no delta has brought.
        if let Some(rest) = self.finished_text.strip_prefix(&draft.text) {
            draft.text.push_str(rest);
        }

        KeptItem::Message {
            id: or_empty(&item.id).to_owned(),
            phase: item.phase.as_deref().map(String::from),
            text: start..self.finished_text.len(),
        }
    }
}

fn read_call(item: &Item<'_>, draft: &mut Draft) -> Result<KeptItem, DecodeError> {
    let arguments = match item.arguments {
        Some(arguments) => unquote(arguments.get())?.into_owned(),
        None => String::new(),
    };

    let position = draft.calls.len();
    draft.calls.push(DraftCall {
        id: or_empty(&item.call_id).into(),
        name: or_empty(&item.name).into(),
        arguments,
        ..DraftCall::default()
    });
    Ok(KeptItem::Call {
        id: or_empty(&item.id).to_owned(),
        position,
    })
}

fn read_reasoning(item: &Item<'_>) -> KeptItem {
    if item.parts().is_empty() && or_empty(&item.encrypted_content).is_empty() {
        return KeptItem::Lost;
    }

    let summary = item.summary.clone().unwrap_or_else(|| json!([]));
    let mut reasoning = json!({"type": "reasoning", "id": or_empty(&item.id), "summary": summary});

    let content: Vec<Value> = item
        .parts()
        .iter()
        .filter(|part| &*part.kind == "reasoning_text")
        .map(|part| json!({"type": "reasoning_text", "text": or_empty(&part.text)}))
        .collect();
    if !content.is_empty() {
        reasoning["content"] = content.into();
    }
    if let Some(encrypted) = item.encrypted_content.as_deref() {
        reasoning["encrypted_content"] = encrypted.into();
    }
    KeptItem::Reasoning(reasoning)
}

/// Returns the JSON text of a field. A missing field is `null`, which its parser then refuses.
fn or_null(field: Option<&RawValue>) -> &str {
    field.unwrap_or(RawValue::NULL).get()
}
