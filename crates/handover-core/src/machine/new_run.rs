//! A user's message, with the caller's choices for its run.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::context::Context;
use crate::effects::Effects;
use crate::error::Error;
use crate::log::RunOptions;
use crate::machine::send::Claim;
use crate::message::{Message, UserMessage};
use crate::outcome::Spend;
use crate::team::Schema;
use crate::text::Name;

/// A `NewRun` is a user's message, with the caller's choices for its run.
///
/// A message that must wait is stored in this form, so a later release must be able to read it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct NewRun {
    /// An id that no other run has.
    pub id: Name,
    /// The user's message.
    pub message: UserMessage,
    /// Trusted messages to add before it.
    pub history: Vec<Message>,
    /// What a client says came before it. Only a new thread takes this, and only the texts that
    /// pass the guardrails. It is never stored unchecked.
    #[serde(skip)]
    pub client_history: Vec<Message>,
    /// The idempotency key, which makes it harmless to send the message again.
    pub key: Option<Name>,
    /// Whether an earlier run with this key must also have had this agent, and no context if this
    /// run has none.
    pub must_match_exactly: bool,
    /// What the message does if another run holds the thread.
    pub when_busy: WhenBusy,
    /// The context that replaces the thread's.
    pub context: Option<Context>,
    /// Keys that win over those of `context`, or over the thread's if there is no `context`.
    pub context_overrides: Option<Context>,
    /// The agent to transfer to first.
    pub to: Option<Name>,
    /// The run whose message this one regenerates or edits.
    pub replaces: Option<Name>,
    /// What an earlier version of the message did on another thread.
    pub effects: Effects,
    /// The checker for the output schema in `options`, which spares compiling that schema.
    #[serde(skip)]
    pub output: Option<Schema>,
    /// The run's limits, tool choice and output schema.
    pub options: RunOptions,
    /// What the guardrails did before the message waited for its turn.
    pub precheck: Precheck,
}

/// A `Precheck` is what input guardrails did to a message while another run held its thread.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Precheck {
    /// Whether there was such a check, after which the message was stored.
    pub(super) is_done: bool,
    /// The guardrails that have passed the message, and need not see it again.
    pub(super) passed: Vec<Name>,
    /// Whether they changed the message.
    pub(super) altered: bool,
    pub(super) spent: Vec<Spend>,
}

/// What a message does while another run holds its thread.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum WhenBusy {
    /// The message is refused as `busy`.
    #[default]
    Reject,
    /// The message is stored, and waits behind those that came before it and behind any approval.
    Queue,
    /// The message cancels that run, or denies the calls that are pending.
    Interrupt,
}

impl NewRun {
    /// Refuses a message that no thread would take.
    pub fn validate(&self) -> Result<(), Error> {
        for claim in self.client_history.iter().filter_map(Claim::of) {
            claim.content.validate()?;
        }
        for attachment in self.history.iter().flat_map(Message::attachments) {
            attachment.check_loaded()?;
        }
        self.message.validate()
    }

    /// Returns the context that the caller asks for, on a thread whose context is `current`.
    pub(super) fn context_on(&self, current: &Context) -> Result<Context, Error> {
        let context = self.context.as_ref().unwrap_or(current);
        match &self.context_overrides {
            Some(overrides) => context.with_overrides(overrides),
            None => Ok(context.clone()),
        }
    }

    pub(super) fn sets_context(&self) -> bool {
        self.context.is_some() || self.context_overrides.is_some()
    }
}
