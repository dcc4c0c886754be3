//! A user's message, with the caller's choices for its run.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::context::Context;
use crate::effects::Effects;
use crate::error::{Code, Error};
use crate::log::RunOptions;
use crate::machine::send::Claim;
use crate::machine::terms::{check_given_name, not_their_thread};
use crate::message::{Message, UserMessage};
use crate::outcome::Spend;
use crate::team::Schema;
use crate::text::Name;
use crate::thread::{GivenContext, ThreadState};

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
    /// The user who wrote the message, and whom the thread is to belong to.
    pub user: Option<Name>,
    /// Whether that user sent the message, and so may reach only a thread that is new or theirs.
    pub is_limited_to_user: bool,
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
    /// The context that replaces the one that an earlier caller gave.
    pub context: Option<Context>,
    /// Keys that win over all others of the context, in place of any earlier such keys.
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
    /// The ids of the calls that the message confirms, which the user had been asked about by then.
    pub(super) confirmed: Vec<Name>,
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
    /// The message is stored, and the run that holds the thread takes it in at its next turn.
    Join,
}

impl WhenBusy {
    /// Returns whether such a message waits in line, also behind an approval.
    pub fn waits_in_line(self) -> bool {
        matches!(self, Self::Queue | Self::Join)
    }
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
        check_given_name("the user's id", self.user.as_ref())?;
        self.message.validate()
    }

    /// Refuses a message for a thread that is not its user's.
    pub(super) fn check_owner(&self, thread: &ThreadState) -> Result<(), Error> {
        if self.user.is_none() || thread.is_empty() || thread.user() == self.user.as_ref() {
            return Ok(());
        }
        if self.is_limited_to_user {
            return Err(not_their_thread());
        }
        if thread.user().is_some() {
            let hint = "give each user threads of their own";
            let message = "the thread belongs to another user";
            return Err(Error::new(Code::Forbidden, message, hint));
        }
        Ok(())
    }

    /// Returns the callers' layers of the context, once this message has replaced what it brings.
    pub(super) fn given_context_on(&self, current: &GivenContext) -> GivenContext {
        current.updated(self.context.as_ref(), self.context_overrides.as_ref())
    }

    /// Returns the context that the message would give a thread, unless that is too large.
    pub(super) fn context_on(&self, thread: &ThreadState) -> Result<Context, Error> {
        if !self.sets_context() {
            return Ok(thread.context().clone());
        }
        let given = self.given_context_on(thread.context.given());
        let layers = thread.context.with_given(given);
        layers.merged().clone().within_limit()
    }

    /// Returns whether the message simply goes on with the conversation, and needs no run of its own.
    pub(super) fn is_plain(&self) -> bool {
        let changes_thread = self.replaces.is_some() || !self.history.is_empty();
        self.to.is_none() && !changes_thread && self.effects.is_empty()
    }

    pub(super) fn sets_context(&self) -> bool {
        self.context.is_some() || self.context_overrides.is_some()
    }
}
