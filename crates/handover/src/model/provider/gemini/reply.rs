use handover_core::{Finish, Json, Usage};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::value::RawValue;

use super::Signatures;
use crate::model::provider::wire::{
    self, Draft, DraftCall, Fault, First, Flow, Str, check_count, or_empty,
};

/// A whole reply, or one event of a stream with the parts that are new.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Response<'a> {
    #[serde(borrow)]
    candidates: Option<First<Candidate<'a>>>,
    prompt_feedback: Option<Feedback>,
    usage_metadata: Option<Tokens>,
    error: Option<IgnoredAny>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Feedback {
    block_reason: Option<IgnoredAny>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Candidate<'a> {
    #[serde(borrow)]
    content: Option<Content<'a>>,
    #[serde(borrow)]
    finish_reason: Option<Str<'a>>,
}

#[derive(Deserialize)]
struct Content<'a> {
    #[serde(borrow)]
    parts: Option<Vec<Part<'a>>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Part<'a> {
    #[serde(borrow)]
    text: Option<Str<'a>>,
    thought: Option<bool>,
    thought_signature: Option<String>,
    #[serde(borrow)]
    function_call: Option<Call<'a>>,
}

#[derive(Deserialize)]
struct Call<'a> {
    #[serde(borrow)]
    id: Option<Str<'a>>,
    #[serde(borrow)]
    name: Option<Str<'a>>,
    #[serde(borrow)]
    args: Option<&'a RawValue>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Tokens {
    prompt_token_count: u64,
    cached_content_token_count: u64,
    candidates_token_count: u64,
    thoughts_token_count: u64,
}

#[derive(Default)]
pub(in crate::model::provider) struct Reader {
    signatures: Signatures,
}

impl wire::Reader for Reader {
    fn whole(&mut self, body: &str, draft: &mut Draft) -> Result<(), Fault> {
        let response: Response<'_> = serde_json::from_str(body)?;
        if let Some(tokens) = response.usage_metadata {
            let output = tokens
                .candidates_token_count
                .saturating_add(tokens.thoughts_token_count);
            draft.usage = Usage {
                input: tokens.prompt_token_count,
                output,
                cached: tokens.cached_content_token_count,
            };
        }
        if response.error.is_some() {
            return Err(Fault::Reported);
        }
        if response
            .prompt_feedback
            .is_some_and(|feedback| feedback.block_reason.is_some())
        {
            draft.finish = Some(Finish::Refusal);
        }
        let Some(candidate) = response.candidates.and_then(|first| first.0) else {
            return Ok(());
        };
        for part in candidate
            .content
            .and_then(|content| content.parts)
            .into_iter()
            .flatten()
        {
            if let Some(call) = part.function_call {
                check_count(draft.calls.len())?;
                let arguments = call.args.map_or("", RawValue::get).to_owned();
                draft.calls.push(DraftCall {
                    id: or_empty(&call.id).into(),
                    name: or_empty(&call.name).into(),
                    arguments,
                });
                self.signatures.calls.push(part.thought_signature);
                continue;
            }
            if part.thought != Some(true) {
                draft.text.push_str(or_empty(&part.text));
            }
            self.signatures.text = part.thought_signature.or(self.signatures.text.take());
        }
        draft.finish = match or_empty(&candidate.finish_reason) {
            "" | "FINISH_REASON_UNSPECIFIED" => draft.finish,
            "STOP" => Some(Finish::Stop),
            "MAX_TOKENS" => Some(Finish::Length),
            "SAFETY" | "RECITATION" | "BLOCKLIST" | "PROHIBITED_CONTENT" | "SPII"
            | "IMAGE_SAFETY" => Some(Finish::Refusal),
            _ => return Err(Fault::Reported),
        };
        Ok(())
    }

    fn event(&mut self, data: &str, draft: &mut Draft) -> Result<Flow, Fault> {
        self.whole(data, draft).map(|()| Flow::More)
    }

    fn finish(&mut self, draft: &mut Draft) {
        if self
            .signatures
            .calls
            .iter()
            .chain([&self.signatures.text])
            .any(Option::is_some)
        {
            draft.native = Json::of(&self.signatures).ok();
        }
    }
}
