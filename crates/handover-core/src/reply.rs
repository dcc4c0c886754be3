//! What comes back from one model call.

use std::iter::Sum;
use std::ops::Add;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::text::is_default;
use crate::{AssistantMessage, Error, Name, Rejection, Text, ToolCall};

/// A model's answer to one request.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Reply {
    /// What it said.
    pub message: AssistantMessage,
    /// Why it stopped.
    pub finish: Finish,
    /// The tokens that it took.
    pub usage: Usage,
    /// What those cost, if the model has a price.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cost: Option<f64>,
    /// Whether a script gave it, and no real model.
    #[serde(default, skip_serializing_if = "is_default")]
    pub scripted: bool,
}

impl Reply {
    /// A reply of text.
    pub fn say(text: impl Into<Text>) -> Self {
        Self {
            message: AssistantMessage {
                text: text.into(),
                ..Default::default()
            },
            ..Default::default()
        }
    }

    /// A reply that calls a tool. The arguments are anything that prints as JSON, such as `json!({…})` or a `&str`.
    pub fn call(tool: &str, arguments: impl ToString) -> Self {
        Self::default().and_call(tool, arguments)
    }

    /// A reply that transfers to an agent, under the default tool name.
    pub fn transfer(to: &str) -> Self {
        Self::call(&format!("transfer_to_{to}"), "")
    }

    /// Adds a call to the reply.
    #[must_use]
    pub fn and_call(mut self, tool: &str, arguments: impl ToString) -> Self {
        self.message
            .calls
            .push(ToolCall::new(Name::default(), tool, &arguments.to_string()));
        self.finish = Finish::ToolCalls;
        self
    }

    /// Sets the tokens that it took.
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

/// Why a model stopped. The last three fail the run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Finish {
    /// It was done.
    #[default]
    Stop,
    /// It wants tools to run.
    ToolCalls,
    /// It reached its token limit.
    Length,
    /// It, or its provider's filter, refused.
    Refusal,
    /// The reply broke off.
    Error,
}

impl Finish {
    /// Whether the reply is whole.
    pub fn is_ok(self) -> bool {
        matches!(self, Self::Stop | Self::ToolCalls)
    }
}

/// Token counts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Usage {
    /// Tokens sent, the cached ones included.
    pub input: u64,
    /// Tokens received, reasoning included.
    pub output: u64,
    /// The part of `input` that was read from the provider's cache.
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

/// A model call that gave no whole reply.
#[derive(Clone, Debug)]
pub struct ModelError {
    /// What to tell the caller.
    pub error: Error,
    /// Set if the provider found fault with the request itself, so that the thread can be mended.
    pub rejection: Option<Rejection>,
    /// What had arrived when the reply broke off. It is listed as a step, and is never an answer.
    pub partial: Option<Box<Reply>>,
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
