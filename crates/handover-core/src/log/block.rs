//! What the log keeps of a guardrail's objection.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::text::{Name, Text};

/// A `Block` is a guardrail's objection.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Block {
    /// The guardrail's name.
    pub guardrail: Name,
    /// What the guardrail was checking.
    pub stage: Stage,
    /// Why the guardrail objected.
    pub reason: Text,
}

/// A `Stage` says what a guardrail checks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Stage {
    /// The guardrail checks the user's message.
    Input,
    /// The guardrail checks a model's text for the user.
    Output,
    /// The guardrail checks the arguments of a call.
    Tool,
    /// The guardrail checks the result of a call.
    Result,
}

impl fmt::Display for Stage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}
