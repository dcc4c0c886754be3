//! What callers asked of a run: the message that began it, and those that joined it.

use crate::log::RunOptions;
use crate::message::UserMessage;
use crate::text::Name;
use crate::thread::Position;
use crate::thread::layers::GivenContext;
use crate::thread::run::RunState;

/// What the caller asked for.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct RunRequest {
    /// The user's message, as the input guardrails let it through.
    pub question: UserMessage,
    pub question_position: Position,
    /// Whether those guardrails changed the message.
    pub question_was_altered: bool,
    /// The caller's idempotency key.
    pub key: Option<Name>,
    /// The context that callers had given once the run had started.
    pub context: GivenContext,
    /// The context that they had given before it.
    pub earlier_context: GivenContext,
    pub options: RunOptions,
    /// Whether the caller named the agent that is to get the message.
    pub is_directed: bool,
    pub show_transfers: bool,
    pub joined: Vec<Joined>,
}

/// A message that joined a run. Most fields are as in [`RunRequest`].
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Joined {
    pub id: Name,
    pub message: UserMessage,
    /// A message that only confirms a call is not in the transcript.
    pub position: Option<Position>,
    pub was_altered: bool,
    pub key: Option<Name>,
    pub context: GivenContext,
    /// The agent that was acting.
    pub agent: Name,
    /// The number of the run's steps that came before the message.
    pub steps_before: usize,
}

/// Any message of a run, with all that is needed to recognize a second copy of it.
pub(crate) struct SentMessage<'a> {
    pub id: &'a Name,
    pub key: Option<&'a Name>,
    pub content: &'a UserMessage,
    pub was_altered: bool,
    pub context: &'a GivenContext,
    /// The agent whose input guardrails the message passed.
    pub agent: &'a Name,
}

impl RunState {
    /// Returns the message that began the run, and then those that joined it.
    pub fn sent_messages(&self) -> impl Iterator<Item = SentMessage<'_>> {
        let request = &self.request;
        let first = SentMessage {
            id: &self.id,
            key: request.key.as_ref(),
            content: &request.question,
            was_altered: request.question_was_altered,
            context: &request.context,
            agent: self.first_agent(),
        };
        let joined = request.joined.iter().map(|joined| SentMessage {
            id: &joined.id,
            key: joined.key.as_ref(),
            content: &joined.message,
            was_altered: joined.was_altered,
            context: &joined.context,
            agent: &joined.agent,
        });
        std::iter::once(first).chain(joined)
    }

    /// Returns the positions of the user's messages that the run has to answer.
    pub fn pending_positions(&self) -> impl Iterator<Item = Position> {
        let joined = self.request.joined.iter();
        let later = joined.filter_map(|joined| joined.position);
        std::iter::once(self.request.question_position).chain(later)
    }

    /// Returns the last of those messages.
    pub fn last_pending_message(&self) -> &UserMessage {
        let mut joined = self.request.joined.iter();
        match joined.rfind(|joined| joined.position.is_some()) {
            Some(last) => &last.message,
            None => &self.request.question,
        }
    }
}
