//! What the log keeps of a change of agent, and of the steps that lead to one.

use std::ops::Range;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::json::is_default;
use crate::message::{Message, ToolCall};
use crate::text::{Name, Text};

/// A `Move` is a change of the active agent, with the receiver's view as it was worked out then.
///
/// The view is logged so that a filter runs only once, and so that the fold needs no team.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Move {
    /// The sender.
    pub from: Name,
    /// The receiver.
    pub to: Name,
    /// Who chose the receiver.
    pub by: Mover,
    /// The reason that they gave.
    #[serde(default, skip_serializing_if = "str::is_empty")]
    pub reason: Text,
    /// The note that the receiver is shown.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub note: Option<Text>,
    /// How many ranges of the receiver's earlier view it keeps, counted from the first.
    #[serde(default, skip_serializing_if = "is_default")]
    pub kept: usize,
    /// The ranges of positions that the receiver sees after those.
    pub view: Vec<Range<usize>>,
    /// The number of messages in the receiver's whole view.
    pub messages: usize,
    /// The messages that the filter changed, by position.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub rewrites: Vec<(usize, Message)>,
    /// Whether no handoffs led from the root to the receiver at that time. If so, that is no
    /// reason to refuse the thread later.
    #[serde(default, skip_serializing_if = "is_default")]
    pub detached: bool,
    /// Whether the receiver is a person.
    #[serde(default, skip_serializing_if = "is_default")]
    pub human: bool,
}

/// A `Mover` says who moved a conversation to another agent.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Mover {
    /// The sender's model called a transfer tool.
    Model,
    /// A tool asked for the transfer with its result.
    Tool,
    /// The code that sent the message named the agent.
    Caller,
    /// The sender's router chose the agent.
    Router,
    /// The sender must route and did not, so its `fallback` was taken.
    Fallback,
    /// The sender has answered, and has `after_answer = "return"`.
    Return,
    /// An operator reassigned the thread.
    Operator,
}

impl Mover {
    /// Returns whether such a move happens while no run is open.
    pub(crate) fn is_between_runs(self) -> bool {
        matches!(self, Self::Return | Self::Operator)
    }
}

/// A transfer that a tool asks for with its result. The log holds it as a pair.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(from = "(Name, Text)", into = "(Name, Text)")]
pub struct RequestedTransfer {
    /// The receiver.
    pub to: Name,
    /// What the receiver is told.
    pub reason: Text,
}

impl From<(Name, Text)> for RequestedTransfer {
    fn from((to, reason): (Name, Text)) -> Self {
        Self { to, reason }
    }
}

impl From<RequestedTransfer> for (Name, Text) {
    fn from(transfer: RequestedTransfer) -> Self {
        (transfer.to, transfer.reason)
    }
}

/// The contents of [`Entry::Arriving`](super::Entry::Arriving).
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ArrivalCall {
    /// The agent whose tool is called.
    pub agent: Name,
    /// The call, which no model sees.
    pub call: ToolCall,
    /// The transfer that waits for the call. There is none if the agent has the thread already.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub transfer: Option<PlannedTransfer>,
}

impl ArrivalCall {
    /// The id that each such call has.
    pub(crate) const ID: &str = "arrival00";
}

/// A transfer that is made if the receiver's arrival tool succeeds.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct PlannedTransfer {
    /// Who chose the receiver.
    pub by: Mover,
    /// The reason that they gave.
    pub reason: Text,
    /// The name of the transfer tool of the handoff that is taken, if one is.
    pub handoff: Option<Name>,
}

/// An `Audit` is a choice that a router was sure of, and that it held back to see what the model does.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Audit {
    /// The agent that the router would have chosen.
    pub to: Name,
    /// How sure the router was.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub confidence: Option<f64>,
}
