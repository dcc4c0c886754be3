use handover_core::{Finish, Json, Usage};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use crate::model::provider::wire::{
    self, Draft, DraftCall, Fault, Flow, InputDetails, Str, check_count, object, or_empty, unquote,
};

#[derive(Deserialize)]
struct Event<'a> {
    #[serde(borrow, rename = "type")]
    kind: Option<Str<'a>>,
    // Their shapes depend on the kind, and unknown kinds must pass.
    #[serde(borrow)]
    delta: Option<&'a RawValue>,
    #[serde(borrow)]
    item: Option<&'a RawValue>,
    #[serde(borrow)]
    response: Option<&'a RawValue>,
    error: Option<IgnoredAny>,
}

#[derive(Deserialize)]
struct Response<'a> {
    #[serde(borrow)]
    status: Option<Str<'a>>,
    #[serde(borrow)]
    incomplete_details: Option<Incomplete<'a>>,
    #[serde(borrow)]
    output: Option<Vec<Item<'a>>>,
    usage: Option<Tokens>,
    error: Option<IgnoredAny>,
}

#[derive(Deserialize)]
struct Incomplete<'a> {
    #[serde(borrow)]
    reason: Option<Str<'a>>,
}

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
    input_tokens_details: Option<InputDetails>,
}

#[derive(Default)]
pub(in crate::model::provider) struct Reader {
    /// The reply's items, with what is needed to send them back.
    items: Vec<Kept>,
    /// The text of finished items. Deltas run ahead of it.
    text: String,
    refused: bool,
}

enum Kept {
    Reasoning(Value),
    /// Reasoning that only a server which stores replies could take back.
    LostReasoning,
    Message {
        id: String,
        phase: Option<String>,
        text: std::ops::Range<usize>,
    },
    Call {
        id: String,
        call: usize,
    },
}

impl Reader {
    fn read_item(&mut self, item: &Item<'_>, draft: &mut Draft) -> Result<(), Fault> {
        check_count(self.items.len())?;
        let id = or_empty(&item.id).to_owned();
        let parts = item.content.as_deref().unwrap_or_default();
        let texts = |kind: &'static str| {
            parts
                .iter()
                .filter(move |part| *part.kind == *kind)
                .map(|part| or_empty(&part.text))
        };
        self.items.push(match &*item.kind {
            "message" => {
                let start = self.text.len();
                self.text.extend(texts("output_text"));
                self.refused |= texts("refusal").next().is_some();
                draft
                    .text
                    .push_str(self.text.strip_prefix(&draft.text).unwrap_or_default());
                Kept::Message {
                    id,
                    phase: item.phase.as_deref().map(String::from),
                    text: start..self.text.len(),
                }
            }
            "function_call" => {
                let arguments = unquote(item.arguments.map_or(r#""""#, RawValue::get))?;
                let (call_id, name) = (or_empty(&item.call_id).into(), or_empty(&item.name).into());
                draft.calls.push(DraftCall {
                    id: call_id,
                    name,
                    arguments: arguments.into_owned(),
                });
                Kept::Call {
                    id,
                    call: draft.calls.len() - 1,
                }
            }
            "reasoning" if parts.is_empty() && or_empty(&item.encrypted_content).is_empty() => {
                Kept::LostReasoning
            }
            "reasoning" => {
                let content: Vec<_> = texts("reasoning_text")
                    .map(|text| json!({"type": "reasoning_text", "text": text}))
                    .collect();
                Kept::Reasoning(Value::Object(object([
                    ("type", Some("reasoning".into())),
                    ("id", Some(id.into())),
                    (
                        "summary",
                        Some(item.summary.clone().unwrap_or_else(|| json!([]))),
                    ),
                    ("content", (!content.is_empty()).then(|| content.into())),
                    (
                        "encrypted_content",
                        item.encrypted_content.as_deref().map(Value::from),
                    ),
                ])))
            }
            _ => return Ok(()),
        });
        Ok(())
    }

    fn read_response(&mut self, response: &Response<'_>, draft: &mut Draft) -> Result<(), Fault> {
        if let Some(tokens) = &response.usage {
            let details = tokens.input_tokens_details.unwrap_or_default();
            let [input, output, cached, written] = [
                tokens.input_tokens,
                tokens.output_tokens,
                details.cached_tokens,
                details.cache_write_tokens,
            ]
            .map(Option::unwrap_or_default);
            (draft.usage, draft.cache_written) = (
                Usage {
                    input,
                    output,
                    cached,
                },
                written,
            );
        }
        if response.error.is_some() || or_empty(&response.status) == "failed" {
            return Err(Fault::Reported);
        }
        // A stream has delivered its items already, and may leave them out here.
        if self.items.is_empty() {
            response
                .output
                .iter()
                .flatten()
                .try_for_each(|item| self.read_item(item, draft))?;
        }
        let reason = response
            .incomplete_details
            .as_ref()
            .map_or("", |details| or_empty(&details.reason));
        draft.finish = match (or_empty(&response.status), reason) {
            (_, "content_filter") => Some(Finish::Refusal),
            ("incomplete", _) => Some(Finish::Length),
            ("completed", _) => Some(Finish::Stop),
            ("", _) if response.output.is_some() => Some(Finish::Stop),
            _ => None,
        };
        Ok(())
    }

    /// The items to send back, if there is a reason to and the server would accept them.
    fn native(&self, draft: &Draft) -> Option<Vec<Value>> {
        let is_worth_it = self.items.iter().any(|it| {
            matches!(
                it,
                Kept::Reasoning(_) | Kept::Message { phase: Some(_), .. }
            )
        });
        let mut from_first_call = self
            .items
            .iter()
            .skip_while(|it| !matches!(it, Kept::Call { .. }));
        let is_in_order = !from_first_call.any(|it| matches!(it, Kept::Message { .. }));
        if !is_worth_it || !is_in_order || matches!(self.items.last(), Some(Kept::Reasoning(_))) {
            return None;
        }
        let item = |kept: &Kept| match kept {
            Kept::Reasoning(item) => Some(item.clone()),
            Kept::LostReasoning => None,
            Kept::Message { id, phase, text } => {
                let part = json!({"type": "output_text", "text": self.text[text.clone()], "annotations": [], "logprobs": []});
                let mut item = json!({"type": "message", "id": id, "role": "assistant", "status": "completed", "content": [part]});
                phase
                    .iter()
                    .for_each(|phase| item["phase"] = phase.as_str().into());
                Some(item)
            }
            Kept::Call { id, call } => {
                let DraftCall {
                    id: call_id,
                    name,
                    arguments,
                } = &draft.calls[*call];
                let arguments = if arguments.trim().is_empty() {
                    "{}"
                } else {
                    arguments
                };
                let mut item = json!({"type": "function_call", "call_id": call_id, "name": name, "arguments": arguments});
                if !id.is_empty() {
                    item["id"] = id.as_str().into();
                }
                (!call_id.is_empty()).then_some(item)
            }
        };
        self.items.iter().map(item).collect()
    }
}

impl wire::Reader for Reader {
    fn whole(&mut self, body: &str, draft: &mut Draft) -> Result<(), Fault> {
        self.read_response(&serde_json::from_str(body)?, draft)
    }

    fn event(&mut self, data: &str, draft: &mut Draft) -> Result<Flow, Fault> {
        if data.trim_end() == "[DONE]" {
            return Ok(Flow::Done);
        }
        let event: Event<'_> = serde_json::from_str(data)?;
        fn field<'a, T: Deserialize<'a>>(field: Option<&'a RawValue>) -> serde_json::Result<T> {
            serde_json::from_str(field.map_or("null", RawValue::get))
        }
        match or_empty(&event.kind) {
            "response.output_text.delta" => draft
                .text
                .push_str(&unquote(event.delta.map_or("null", RawValue::get))?),
            "response.output_item.done" => self.read_item(&field(event.item)?, draft)?,
            "response.completed" | "response.incomplete" | "response.failed" => {
                self.read_response(&field(event.response)?, draft)?;
                return Ok(Flow::Done);
            }
            kind if kind == "error" || event.error.is_some() => return Err(Fault::Reported),
            _ => {}
        }
        Ok(Flow::More)
    }

    fn finish(&mut self, draft: &mut Draft) {
        if self.refused {
            draft.finish = Some(Finish::Refusal);
        }
        draft.native = self.native(draft).and_then(|items| Json::of(&items).ok());
    }
}
