//! What comes back from one model call.

use std::iter::Sum;
use std::ops::Add;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::error::Error;
use crate::json::is_default;
use crate::log::{Rejection, Timestamp};
use crate::message::{AssistantMessage, ToolCall};
use crate::text::{Name, Text};

/// A `Reply` is a model's answer to one request.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Reply {
    /// What the model said.
    pub message: AssistantMessage,
    /// Why the model stopped.
    pub finish: Finish,
    /// The tokens that the call took.
    pub usage: Usage,
    /// The cost of those tokens, if the model has a price.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cost: Option<f64>,
    /// Whether a script gave the reply in place of a real model.
    #[serde(default, skip_serializing_if = "is_default")]
    pub scripted: bool,
    /// The name that the provider gave to the model which answered, such as that of a dated version.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub response_model: Option<Name>,
    /// When the user saw the first piece of the text, if it was streamed. The engine sets this.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub first_shown_at: Option<Timestamp>,
}

impl Reply {
    /// Creates a reply of text.
    pub fn say(text: impl Into<Text>) -> Self {
        let mut reply = Self::default();
        reply.message.text = text.into();
        reply
    }

    /// Creates a reply that calls a tool.
    ///
    /// The arguments are anything that prints as JSON, such as `json!({…})` or a `&str`.
    pub fn call(tool: &str, arguments: impl ToString) -> Self {
        Self::default().and_call(tool, arguments)
    }

    /// Creates a reply that transfers to an agent, under the default name of that tool.
    pub fn transfer(to: &str) -> Self {
        Self::call(&format!("transfer_to_{to}"), "")
    }

    /// Adds a call to the reply.
    #[must_use]
    pub fn and_call(mut self, tool: &str, arguments: impl ToString) -> Self {
        let call = ToolCall::new(Name::default(), tool, &arguments.to_string());
        self.message.calls.push(call);
        self.finish = Finish::ToolCalls;
        self
    }

    /// Sets the tokens that the reply took.
    #[must_use]
    pub fn using(mut self, input: u64, output: u64) -> Self {
        self.usage = Usage {
            input,
            output,
            cached: 0,
        };
        self
    }
}

/// A `Finish` says why a model stopped.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Finish {
    /// The model was done.
    #[default]
    Stop,
    /// The model wants tools to run.
    ToolCalls,
    /// The model reached its token limit. This fails the run.
    Length,
    /// The model, or its provider's filter, refused to answer. This fails the run.
    Refusal,
    /// The reply broke off. This fails the run.
    Error,
    /// The run was cancelled while the user was reading the reply.
    Cancelled,
}

impl Finish {
    /// Returns whether the reply stopped before the model was done with it.
    pub fn is_cut(self) -> bool {
        matches!(self, Self::Length | Self::Error | Self::Cancelled)
    }

    /// Returns whether the reply is whole.
    pub fn is_ok(self) -> bool {
        matches!(self, Self::Stop | Self::ToolCalls)
    }
}

/// A `Usage` counts tokens.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Usage {
    /// The tokens that were sent, including the cached ones.
    pub input: u64,
    /// The tokens that were received, including reasoning.
    pub output: u64,
    /// The part of `input` that the provider read from its cache.
    pub cached: u64,
}

impl Add for Usage {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            input: self.input.saturating_add(other.input),
            output: self.output.saturating_add(other.output),
            cached: self.cached.saturating_add(other.cached),
        }
    }
}

impl Sum for Usage {
    fn sum<I: Iterator<Item = Self>>(usages: I) -> Self {
        usages.fold(Self::default(), Add::add)
    }
}

/// A `ModelError` describes a model call that gave no whole reply.
#[derive(Clone, Debug)]
pub struct ModelError {
    /// The error to give the caller.
    pub error: Error,
    /// What the provider held against the request itself, if anything. The model is then asked
    /// again with less.
    pub rejection: Option<Rejection>,
    /// What had arrived when the reply broke off. It is listed as a step, and is never an answer.
    pub partial: Option<Box<Reply>>,
}

impl ModelError {
    /// Makes a fallback's failure also tell of the failure that led to it.
    #[must_use]
    #[doc(hidden)]
    pub fn after(mut self, earlier: &Self) -> Self {
        let lead_in = format!("{}; then its fallback failed too", earlier.error.message());

        // Another try may get through on either model.
        let is_retryable = self.error.is_retryable() || earlier.error.is_retryable();
        self.error = self.error.within(lead_in).with_retryable(is_retryable);
        self
    }

    /// Returns whether both requests were rejected, and for the same kind of fault.
    pub(crate) fn is_rejected_like(&self, other: &Self) -> bool {
        self.rejection.is_some() && self.rejection == other.rejection
    }
}

impl From<Error> for ModelError {
    fn from(error: Error) -> Self {
        Self {
            error,
            rejection: None,
            partial: None,
        }
    }
}
