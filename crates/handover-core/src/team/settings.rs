//! The rules of a whole team.

use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;

use crate::machine::WhenBusy;
use crate::team::phrases::Phrases;
use crate::text::Name;

const CONFIRM_WORDS: [&str; 10] = [
    "yes",
    "y",
    "yes please",
    "yeah",
    "yep",
    "ok",
    "okay",
    "sure",
    "confirm",
    "go ahead",
];

/// The rules of a whole team.
#[derive(Clone, Debug)]
pub struct Settings {
    /// The most model calls in one run.
    pub max_turns: usize,
    /// The most transfers in one run.
    pub max_handoffs: usize,
    /// What the name of a transfer tool begins with.
    pub transfer_prefix: Name,
    /// What becomes of a transfer beside other calls.
    pub mixed_calls: MixedCalls,
    /// Whether a receiver sees the call that transferred to it.
    pub show_transfers: bool,
    /// What becomes of a tool's error.
    pub on_tool_error: OnToolError,
    /// How long a call may wait for approval.
    pub approval_timeout: Duration,
    /// What a message does if the thread is not free, unless its sender chooses.
    pub when_busy: WhenBusy,
    /// The messages with which a user confirms a call.
    pub confirm_words: Vec<Name>,
    /// What a user is told when a run stops without an answer.
    pub phrases: Phrases,
    /// The placeholders, such as `[email]`, that the team's masks write and that nothing restores.
    pub placeholders: Vec<Name>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            max_turns: 10,
            max_handoffs: 5,
            transfer_prefix: "transfer_to_".into(),
            mixed_calls: MixedCalls::default(),
            show_transfers: false,
            on_tool_error: OnToolError::default(),
            approval_timeout: Duration::from_hours(24),
            when_busy: WhenBusy::default(),
            confirm_words: CONFIRM_WORDS.map(Name::new_static).into(),
            phrases: Phrases::default(),
            placeholders: Vec::new(),
        }
    }
}

/// What becomes of a transfer that a reply makes beside other calls.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum MixedCalls {
    /// The other calls run first, and then the transfer is applied.
    #[default]
    Settle,
    /// Every call gets an error, and the agent is asked again.
    Refuse,
}

/// What becomes of a tool's error, panic or timeout.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum OnToolError {
    /// The model reads the error as the call's result.
    #[default]
    Report,
    /// The run fails.
    Fail,
}
