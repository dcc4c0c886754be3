//! Reads the replies of `generateContent`.

use handover_core::{Finish, Json, Usage};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::value::RawValue;

use super::Signatures;
use crate::model::provider::decode::{
    DecodeError, FirstOf, Flow, ReplyReader, Str, check_part_count, or_empty,
};
use crate::model::provider::draft::{Draft, DraftCall};

/// A whole reply, or one event of a stream with the parts that are new.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Response<'a> {
    #[serde(borrow)]
    candidates: Option<FirstOf<Candidate<'a>>>,
    #[serde(borrow)]
    model_version: Option<&'a RawValue>,
    prompt_feedback: Option<PromptFeedback>,
    usage_metadata: Option<Tokens>,
    error: Option<IgnoredAny>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct PromptFeedback {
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
    /// Whether the text is reasoning, which the user is not shown.
    thought: Option<bool>,
    thought_signature: Option<String>,
    #[serde(borrow)]
    function_call: Option<FunctionCall<'a>>,
}

#[derive(Deserialize)]
struct FunctionCall<'a> {
    #[serde(borrow)]
    id: Option<Str<'a>>,
    #[serde(borrow)]
    name: Option<Str<'a>>,
    #[serde(borrow)]
    args: Option<&'a RawValue>,
}

impl FunctionCall<'_> {
    fn to_draft_call(&self) -> DraftCall {
        let arguments = self.args.map(RawValue::get).unwrap_or_default();
        DraftCall {
            id: or_empty(&self.id).into(),
            name: or_empty(&self.name).into(),
            arguments: arguments.to_owned(),
            ..DraftCall::default()
        }
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Tokens {
    prompt_token_count: u64,
    /// The results of the provider's own tools, which the model read too.
    tool_use_prompt_token_count: u64,
    cached_content_token_count: u64,
    candidates_token_count: u64,
    thoughts_token_count: u64,
}

impl Tokens {
    fn to_usage(&self) -> Usage {
        let prompt = self.prompt_token_count;
        let answer = self.candidates_token_count;
        Usage {
            input: prompt.saturating_add(self.tool_use_prompt_token_count),
            output: answer.saturating_add(self.thoughts_token_count),
            cached: self.cached_content_token_count,
        }
    }
}

/// The reader of one reply.
#[derive(Default)]
pub(in crate::model::provider) struct GeminiReader {
    signatures: Signatures,
}

impl ReplyReader for GeminiReader {
    fn read_body(&mut self, body: &str, draft: &mut Draft) -> Result<(), DecodeError> {
        let response: Response<'_> = serde_json::from_str(body)?;
        draft.name_model(response.model_version);
        if let Some(tokens) = &response.usage_metadata {
            draft.usage = tokens.to_usage();
        }
        if response.error.is_some() {
            return Err(DecodeError::Reported);
        }

        if let Some(feedback) = response.prompt_feedback
            && feedback.block_reason.is_some()
        {
            draft.finish = Some(Finish::Refusal);
        }
        if let Some(candidates) = response.candidates
            && let Some(candidate) = candidates.first
        {
            self.read_candidate(candidate, draft)?;
        }
        Ok(())
    }

    fn read_event(&mut self, data: &str, draft: &mut Draft) -> Result<Flow, DecodeError> {
        // An event has the shape of a whole reply, and none of them marks the end of the stream.
        self.read_body(data, draft)?;
        Ok(Flow::More)
    }

    fn finish(&mut self, draft: &mut Draft) {
        if !self.signatures.is_empty() {
            draft.native = Json::of(&self.signatures).ok();
        }
    }
}

impl GeminiReader {
    fn read_candidate(
        &mut self,
        candidate: Candidate<'_>,
        draft: &mut Draft,
    ) -> Result<(), DecodeError> {
        if let Some(content) = candidate.content {
            for part in content.parts.unwrap_or_default() {
                self.read_part(part, draft)?;
            }
        }
        read_finish_reason(or_empty(&candidate.finish_reason), draft)
    }

    fn read_part(&mut self, part: Part<'_>, draft: &mut Draft) -> Result<(), DecodeError> {
        if let Some(call) = &part.function_call {
            check_part_count(draft.calls.len())?;
            draft.calls.push(call.to_draft_call());
            self.signatures.calls.push(part.thought_signature);
            return Ok(());
        }

        if part.thought != Some(true) {
            draft.text.push_str(or_empty(&part.text));
        }
        if let Some(signature) = part.thought_signature {
            self.signatures.text = Some(signature);
        }
        Ok(())
    }
}

fn read_finish_reason(reason: &str, draft: &mut Draft) -> Result<(), DecodeError> {
    let finish = match reason {
        "" | "FINISH_REASON_UNSPECIFIED" => return Ok(()),
        "STOP" => Finish::Stop,
        "MAX_TOKENS" => Finish::Length,
        "SAFETY" | "RECITATION" | "BLOCKLIST" | "PROHIBITED_CONTENT" | "SPII" | "IMAGE_SAFETY" => {
            Finish::Refusal
        }
        // Any other reason, such as `MALFORMED_FUNCTION_CALL`, names an error.
        _ => return Err(DecodeError::Reported),
    };
    draft.finish = Some(finish);
    Ok(())
}
