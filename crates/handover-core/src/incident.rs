//! What a person must look at.

use schemars::JsonSchema;
use serde::Serialize;

use crate::error::Error;
use crate::json::Json;
use crate::log::Timestamp;
use crate::text::Name;

/// An `Incident` is something that went wrong on a thread, and that needs a person.
///
/// It stays with its thread until someone settles it.
#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Incident {
    /// The id to settle the incident by.
    pub id: Name,
    /// What went wrong.
    #[serde(flatten)]
    pub kind: IncidentKind,
    /// The run in which it happened.
    pub run: Name,
    /// The agent that was acting.
    pub agent: Name,
    /// When it happened.
    pub at: Timestamp,
}

/// The kinds of [`Incident`]. In JSON the kind is under `kind`.
#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
#[serde(tag = "kind", rename_all = "snake_case")]
#[non_exhaustive]
pub enum IncidentKind {
    /// A call may or may not have had its effect.
    UnknownOutcome {
        /// The tool's name.
        tool: Name,
        /// The arguments that the tool ran with.
        arguments: Json,
        /// The idempotency key that the tool was given.
        key: Name,
    },
    /// A run failed, or its recovery was given up.
    Failed {
        /// The cause.
        error: Error,
    },
    /// A run used up its turns without an answer.
    TurnLimit,
}
