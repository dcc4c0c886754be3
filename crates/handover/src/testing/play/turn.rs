//! One thing that a user or an operator does to a conversation.

use handover_core::{Context, Decision, Message, Name, RunOptions, Text, UserMessage};

use super::CallPattern;

/// A `Turn` is an action, and what happens to the run that the action sets going.
#[derive(Clone)]
pub(crate) struct Turn {
    pub action: Action,
    /// The messages that the user adds while the run is at work.
    pub joined: Vec<Joining>,
    /// If this names tools, the run is cancelled once each has been called as often as it is named.
    pub stop_after: Vec<Name>,
}

#[derive(Clone)]
pub(crate) enum Action {
    /// The user writes.
    Send(Box<Sent>),
    /// Someone decides the pending calls that fit `only`, or all of them if that is empty.
    Decide {
        decision: Decision,
        only: Vec<CallPattern>,
    },
    /// The person who holds the thread writes.
    Reply(Text),
    /// An operator gives the thread to this agent.
    Reassign(Name),
    /// An operator cancels the run that waits.
    Cancel,
}

/// A user's message, with all that its caller sends along.
#[derive(Clone, Default)]
pub(crate) struct Sent {
    pub message: UserMessage,
    pub history: Vec<Message>,
    pub context: Option<Context>,
    pub overrides: Option<Context>,
    pub to: Option<Name>,
    pub options: RunOptions,
}

/// A message that joins a run.
#[derive(Clone)]
pub(crate) struct Joining {
    pub sent: Sent,
    /// The number of the turn's model calls that come before the message.
    pub after: usize,
}

impl Turn {
    pub fn new(action: Action) -> Self {
        Self {
            action,
            joined: Vec::new(),
            stop_after: Vec::new(),
        }
    }

    /// Returns the message that begins the turn, if one does.
    pub fn sent(&self) -> Option<&Sent> {
        match &self.action {
            Action::Send(sent) => Some(sent),
            _ => None,
        }
    }

    /// Returns each of the user's messages in this turn.
    pub fn messages(&self) -> impl Iterator<Item = &Sent> {
        let joined = self.joined.iter().map(|joining| &joining.sent);
        self.sent().into_iter().chain(joined)
    }
}

impl Sent {
    pub fn new(message: UserMessage) -> Self {
        Self {
            message,
            ..Self::default()
        }
    }
}
