//! What the log keeps of a user's message, and of the choices that came with it.

use serde::{Deserialize, Serialize};

use crate::context::Context;
use crate::effects::Effects;
use crate::json::{Json, is_default};
use crate::message::UserMessage;
use crate::text::Name;

/// The contents of [`Entry::RunStarted`](super::Entry::RunStarted).
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct RunStart {
    /// The run's id.
    pub run: Name,
    /// The agent that held the thread.
    pub agent: Name,
    /// The message as the input guardrails let it through. It is empty if they blocked it.
    pub message: UserMessage,
    /// Whether the guardrails changed the message.
    #[serde(default, skip_serializing_if = "is_default")]
    pub altered: bool,
    /// The caller's idempotency key.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub key: Option<Name>,
    /// The context that replaces the one that an earlier caller gave.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub context: Option<Context>,
    /// The keys that win over all others of the context, in place of any earlier such keys.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub overrides: Option<Context>,
    /// The user whom the thread belongs to from now on.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub user: Option<Name>,
    /// The caller's choices.
    #[serde(default, skip_serializing_if = "is_default")]
    pub options: RunOptions,
    /// Whether the caller named the agent that is to get the message.
    #[serde(default, skip_serializing_if = "is_default")]
    pub directed: bool,
    /// The team's setting of this name, which the fold needs.
    #[serde(default, skip_serializing_if = "is_default")]
    pub show_transfers: bool,
    /// What an earlier version of the message did on another thread.
    #[serde(default, skip_serializing_if = "Effects::is_empty")]
    pub effects: Effects,
    /// The digest of the team's prompts and models. A delegate's run has none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub team_version: Option<Name>,
    /// The milliseconds that the message had spent in a queue and with its guardrails.
    #[serde(default, skip_serializing_if = "is_default")]
    pub waited_ms: u64,
}

/// The contents of [`Entry::Joined`](super::Entry::Joined).
///
/// Most fields are as in [`RunStart`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct JoinedMessage {
    /// The id that the message's own run would have had.
    pub id: Name,
    /// The message as the input guardrails let it through.
    pub message: UserMessage,
    /// Whether the guardrails changed the message.
    #[serde(default, skip_serializing_if = "is_default")]
    pub altered: bool,
    /// The caller's idempotency key.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub key: Option<Name>,
    /// The context that came with the message.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub context: Option<Context>,
    /// The overrides that came with the message.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub overrides: Option<Context>,
    /// The user whom the thread belongs to from now on.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub user: Option<Name>,
    /// Whether the message only confirms the pending calls. No model is sent such a message, and its
    /// context does not apply.
    #[serde(default, skip_serializing_if = "is_default")]
    pub confirms: bool,
}

/// The caller's choices for one run. They are logged, so that they hold when the run is resumed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct RunOptions {
    /// The most model calls, in place of the team's and the agents' limits.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_turns: Option<usize>,
    /// The most transfers, in place of the team's and the agents' limits.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_handoffs: Option<usize>,
    /// Whether the first turn must call a tool.
    #[serde(skip_serializing_if = "is_default")]
    pub tool_choice: ToolChoice,
    /// Whether the agent is offered no handoffs, and answers under its own output schema.
    #[serde(skip_serializing_if = "is_default")]
    pub alone: bool,
    /// The JSON Schema of the answer, in place of any agent's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub output_schema: Option<Json>,
}

/// A `ToolChoice` says whether a model must call a tool.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ToolChoice {
    /// The model decides.
    #[default]
    Auto,
    /// The model may call no tool.
    None,
    /// The model must call a tool.
    Required,
    /// The model must call this tool.
    Tool(Name),
}

impl ToolChoice {
    pub(crate) fn forces_a_call(&self) -> bool {
        matches!(self, Self::Required | Self::Tool(_))
    }
}
