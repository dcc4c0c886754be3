//! The fixed texts that a user is told when a run stops without an answer.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use serde::de::DeserializeOwned;

use crate::context::{Context, ContextFn};
use crate::error::Error;
use crate::outcome::Status;
use crate::text::{Name, Text};

/// The statuses that have a phrase, each with its default.
const DEFAULTS: [(Status, &str); 5] = [
    (Status::Blocked, "I cannot help with that."),
    (
        Status::Suspended,
        "This needs a person's approval first. It goes on once they have decided.",
    ),
    (Status::WithHuman, "A person will answer you."),
    (
        Status::Failed,
        "Something went wrong, and I could not answer.",
    ),
    (
        Status::TurnLimit,
        "I could not finish that. Write again to have me go on.",
    ),
];

/// A `Phrase` is a text for the user that no model writes. A string converts into a fixed one.
///
/// A phrase that is empty says nothing.
#[derive(Clone)]
pub struct Phrase(ContextFn<String>);

impl Phrase {
    /// Has the phrase written from the context. It says nothing if the context is not a `C`.
    pub fn from_context<C: DeserializeOwned>(
        write: impl Fn(C) -> String + Send + Sync + 'static,
    ) -> Self {
        Self::try_from_context(move |context| Ok(write(context.read()?)))
    }

    /// Has the phrase written from the untyped context. After an error it says nothing.
    pub fn try_from_context(
        write: impl Fn(&Context) -> Result<String, Error> + Send + Sync + 'static,
    ) -> Self {
        Self(Arc::new(write))
    }

    fn write(&self, context: &Context) -> Option<Text> {
        // The run is stopping already, and the default may be in the wrong language.
        let text = (self.0)(context).ok()?;
        let text = text.trim();
        (!text.is_empty()).then(|| text.into())
    }
}

impl From<&str> for Phrase {
    fn from(text: &str) -> Self {
        let text = text.to_owned();
        Self::try_from_context(move |_| Ok(text.clone()))
    }
}

impl fmt::Debug for Phrase {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Phrase").finish_non_exhaustive()
    }
}

/// `Phrases` are what a user is told when a run stops without an answer. The defaults are English.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Phrases {
    blocked: Option<Phrase>,
    waiting: Option<Phrase>,
    with_human: Option<Phrase>,
    failed: Option<Phrase>,
    turn_limit: Option<Phrase>,
    /// What stands in for `blocked`, by the name of the guardrail.
    of_guardrails: BTreeMap<Name, Phrase>,
}

impl Phrases {
    /// Creates the default phrases.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets what is said when a guardrail blocks a message or a reply, and has no message of its own.
    pub fn blocked(mut self, phrase: impl Into<Phrase>) -> Self {
        self.blocked = Some(phrase.into());
        self
    }

    /// Sets what is said when a call waits for an operator's approval.
    pub fn waiting(mut self, phrase: impl Into<Phrase>) -> Self {
        self.waiting = Some(phrase.into());
        self
    }

    /// Sets what is said, once, when a person has got the thread.
    pub fn with_human(mut self, phrase: impl Into<Phrase>) -> Self {
        self.with_human = Some(phrase.into());
        self
    }

    /// Sets what is said when a run fails.
    pub fn failed(mut self, phrase: impl Into<Phrase>) -> Self {
        self.failed = Some(phrase.into());
        self
    }

    /// Sets what is said when a run uses up its turns. Without this, your `failed` is said.
    pub fn turn_limit(mut self, phrase: impl Into<Phrase>) -> Self {
        self.turn_limit = Some(phrase.into());
        self
    }

    /// Sets what is said when the guardrail of this name blocks.
    #[doc(hidden)]
    pub fn add_guardrail(&mut self, guardrail: Name, message: Phrase) {
        self.of_guardrails.insert(guardrail, message);
    }

    /// Returns all that a user with this context can be told, each with the status that it is for.
    #[doc(hidden)]
    pub fn all(&self, context: &Context) -> Vec<(Status, Text)> {
        let mut all = Vec::new();
        for (status, _) in DEFAULTS {
            if let Some(text) = self.for_status(status, context) {
                all.push((status, text));
            }
        }
        for message in self.of_guardrails.values() {
            if let Some(text) = message.write(context) {
                all.push((Status::Blocked, text));
            }
        }
        all
    }

    pub(crate) fn for_block(&self, guardrail: &str, context: &Context) -> Option<Text> {
        match self.of_guardrails.get(guardrail) {
            Some(message) => message.write(context),
            None => self.for_status(Status::Blocked, context),
        }
    }

    pub(crate) fn for_status(&self, status: Status, context: &Context) -> Option<Text> {
        let own = match status {
            Status::Blocked => self.blocked.as_ref(),
            Status::Suspended => self.waiting.as_ref(),
            Status::WithHuman => self.with_human.as_ref(),
            Status::Failed => self.failed.as_ref(),
            Status::TurnLimit => self.turn_limit.as_ref().or(self.failed.as_ref()),
            Status::Running | Status::Completed | Status::Cancelled => None,
        };
        if let Some(phrase) = own {
            return phrase.write(context);
        }
        let (_, default) = DEFAULTS.into_iter().find(|(other, _)| *other == status)?;
        Some(default.into())
    }
}
