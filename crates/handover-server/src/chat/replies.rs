//! The text that a chat client shows its user, during a run and at the end of it.

use handover::{Error, Event, EventKind, Message, Outcome, Text};

/// What a client is told of a run that failed, or of a stream that cannot go on.
pub(super) struct Failure<'a> {
    pub error: &'a Error,
    /// The text that a chat shows its user.
    pub message: String,
}

impl<'a> Failure<'a> {
    /// Returns the failure of a run, if it has failed. The user reads the team's phrase for it.
    pub fn of_run(outcome: &'a Outcome) -> Option<Self> {
        let error = outcome.error.as_ref()?;
        let message = match &outcome.phrase {
            Some(phrase) => phrase.to_string(),
            // Clients put words of their own in place of an empty message.
            None => error.code().to_string(),
        };
        Some(Self { error, message })
    }

    pub fn of_stream(error: &'a Error) -> Self {
        let message = error.message().to_owned();
        Self { error, message }
    }
}

/// Takes out of a client's history each message that it was told is blocked, and that answer.
///
/// The guardrails that check a history are the first agent's, and another agent's may have blocked it.
pub(super) fn drop_blocked_messages(history: &[Message], refusals: &[Text]) -> Vec<Message> {
    let mut kept = Vec::new();
    for message in history {
        let is_refusal = matches!(message, Message::Assistant(_))
            && refusals
                .iter()
                .any(|refusal| ends_with_reply(message.text(), refusal));
        if !is_refusal {
            kept.push(message.clone());
            continue;
        }
        let is_question = |message: &Message| matches!(message, Message::User(_));
        if let Some(question) = kept.iter().rposition(is_question) {
            kept.truncate(question);
        }
    }
    kept
}

/// Returns whether `reply` is all of a text, or comes on lines of its own after earlier replies.
fn ends_with_reply(text: &str, reply: &str) -> bool {
    let before = text.trim().strip_suffix(reply);
    before.is_some_and(|before| before.is_empty() || before.ends_with('\n'))
}

/// A piece of one reply to the user.
pub(super) struct TextPiece<'a> {
    pub agent: &'a str,
    pub text: &'a str,
    /// Whether this is the first piece of its reply.
    pub starts_reply: bool,
}

/// A `ReplyTracker` follows the text that a run streams, to know what is left to send at its end.
#[derive(Default)]
pub(super) struct ReplyTracker {
    /// The text of the latest reply that had any.
    latest_reply: String,
    /// Whether the last event was a piece of that reply.
    is_in_reply: bool,
}

impl ReplyTracker {
    /// Takes note of the run's next event, and returns its text if it is a delta.
    pub fn track<'a>(&mut self, event: &'a Event) -> Option<TextPiece<'a>> {
        let EventKind::TextDelta { text, .. } = &event.kind else {
            self.is_in_reply = false;
            return None;
        };

        let starts_reply = !self.is_in_reply;
        if starts_reply {
            self.latest_reply.clear();
        }
        self.latest_reply.push_str(text);
        self.is_in_reply = true;

        Some(TextPiece {
            agent: &event.agent,
            text,
            starts_reply,
        })
    }

    /// Returns the run's answer, question or phrase as a reply of its own, unless the user has been sent it.
    pub fn last_piece<'a>(&self, outcome: &'a Outcome) -> Option<TextPiece<'a>> {
        let text = outcome.text_for_user();
        if text.is_empty() || text == self.latest_reply {
            return None;
        }
        Some(TextPiece {
            agent: &outcome.agent,
            text,
            starts_reply: true,
        })
    }
}
