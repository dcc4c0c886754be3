//! A reply while it arrives, in the form that all protocols share.

use handover_core::{
    AssistantMessage, Finish, Json, MAX_MESSAGE_BYTES, Name, Reasoning, Reply, ToolCall, Usage,
};
use serde_json::value::RawValue;

use super::history::WireHistory;
use super::price::Price;
use super::think_tags::answer_in;

/// A longer name is left out, so that no provider can swell the log with it.
const MAX_MODEL_NAME_BYTES: usize = 256;

/// A `Draft` is a reply as far as it has arrived.
#[derive(Default)]
pub(super) struct Draft {
    /// The reply's text. Readers only append to it, so what an event adds can be shown at once.
    pub(super) text: String,
    pub(super) calls: Vec<DraftCall>,
    /// The reason why the model stopped, once the provider has given one.
    ///
    /// Readers never set [`Finish::ToolCalls`]. The calls decide whether tools are wanted.
    pub(super) finish: Option<Finish>,
    /// Whether the reply holds a refusal, which overrides the reason that the provider gives.
    pub(super) has_refusal: bool,
    /// Whether the stream had its protocol's mark of an orderly end.
    pub(super) has_end_mark: bool,
    /// The reply so far in the provider's own form, if the provider wants it back to go on with it.
    pub(super) paused_reply: Option<Json>,
    /// The name that the provider gives to the model which answers.
    pub(super) model: Option<Name>,
    pub(super) usage: Usage,
    /// The number of input tokens that were written to the provider's cache.
    pub(super) cache_write_tokens: u64,
    /// What the provider wants back with this reply in later requests, such as its reasoning.
    pub(super) native: Option<Json>,
}

/// A tool call as far as it has arrived.
#[derive(Default)]
pub(super) struct DraftCall {
    pub(super) id: Name,
    pub(super) name: Name,
    pub(super) arguments: String,
    /// The places in `arguments` at which a piece began as if it were the first.
    pub(super) restarts: Vec<usize>,
}

impl Draft {
    /// Takes the model's name from the first event that has one. Any other value there is ignored.
    pub(super) fn name_model(&mut self, field: Option<&RawValue>) {
        if self.model.is_none()
            && let Some(field) = field
            && field.get().len() <= MAX_MODEL_NAME_BYTES
        {
            let name = serde_json::from_str::<Name>(field.get()).ok();
            self.model = name.filter(|name| !name.is_empty());
        }
    }

    /// Takes a response to have ended, and returns whether its reply reached an end or a pause.
    pub(super) fn conclude(&mut self) -> bool {
        for call in &mut self.calls {
            call.drop_repeated_arguments();
        }
        if self.paused_reply.is_some() {
            return true;
        }

        // Some servers end a stream in order, and never say why the model stopped.
        if self.finish.is_none() && self.has_end_mark && self.looks_whole() {
            self.finish = Some(Finish::Stop);
        }
        self.finish.is_some() || self.has_refusal
    }

    fn looks_whole(&self) -> bool {
        let is_empty = answer_in(&self.text).is_empty() && self.calls.is_empty();
        !is_empty && self.calls.iter().all(DraftCall::has_whole_arguments)
    }

    /// Returns the reply to the request that was made of `history`.
    pub(super) fn into_reply(self, history: &mut WireHistory<'_>, price: Option<Price>) -> Reply {
        let finish = self.final_finish();
        let cost = price.map(|price| price.cost(self.usage, self.cache_write_tokens));
        let calls = self
            .calls
            .into_iter()
            .map(|call| ToolCall::new(call.id, call.name, &call.arguments))
            .collect();

        let mut message = AssistantMessage {
            text: self.text.into(),
            calls,
            ..AssistantMessage::default()
        };
        if let Some(native) = self.native {
            let stamp = history.stamp();
            message.reasoning = Some(Reasoning { stamp, native });
        }

        Reply {
            message,
            finish,
            usage: self.usage,
            cost,
            scripted: false,
            response_model: self.model,
            first_shown_at: None,
        }
    }

    /// Returns the text and usage of a reply that failed, or `None` if neither had arrived.
    pub(super) fn into_partial_reply(
        mut self,
        history: &mut WireHistory<'_>,
        price: Option<Price>,
    ) -> Option<Box<Reply>> {
        if self.text.is_empty() && self.usage == Usage::default() {
            return None;
        }

        // The whole text of a runaway reply is of no use to anyone.
        let end = self.text.floor_char_boundary(MAX_MESSAGE_BYTES);
        self.text.truncate(end);
        self.calls.clear();

        let mut reply = self.into_reply(history, price);
        reply.finish = Finish::Error;
        Some(Box::new(reply))
    }

    fn final_finish(&self) -> Finish {
        if self.has_refusal {
            return Finish::Refusal;
        }
        match self.finish {
            Some(Finish::Stop) if !self.calls.is_empty() => Finish::ToolCalls,
            Some(finish) => finish,
            None => Finish::Error,
        }
    }
}
