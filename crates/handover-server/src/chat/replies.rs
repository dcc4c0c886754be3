//! The text that a chat client shows its user, during a run and at the end of it.

use handover::{Event, EventKind, Message, Outcome, Status};

const AWAITS_APPROVAL: &str =
    "This needs a person's approval first. It goes on once they have decided.";
const AWAITS_PERSON: &str = "A person will answer you.";
const BLOCKED: &str = "I cannot help with that.";
const OUT_OF_TURNS: &str = "I could not finish that. Write again to have me go on.";

/// Returns a run's answer, or else a sentence that tells the user why there is none.
///
/// The text is empty if there is nothing to say, as for a run that was cancelled.
pub(super) fn final_text(outcome: &Outcome) -> &str {
    explanation(outcome).unwrap_or(outcome.text())
}

/// Returns the sentence for a run that stopped without an answer.
fn explanation(outcome: &Outcome) -> Option<&'static str> {
    match outcome.status {
        Status::Suspended => Some(AWAITS_APPROVAL),
        Status::WithHuman if outcome.text().is_empty() => Some(AWAITS_PERSON),
        Status::Blocked => Some(BLOCKED),
        Status::TurnLimit => Some(OUT_OF_TURNS),
        _ => None,
    }
}

/// Returns the sentence for a run without an answer, if a text ends with one.
pub(super) fn closing_explanation(text: &str) -> Option<&'static str> {
    let sentences = [AWAITS_APPROVAL, AWAITS_PERSON, BLOCKED, OUT_OF_TURNS];
    let text = text.trim_end();
    sentences
        .into_iter()
        .find(|sentence| text.ends_with(sentence))
}

/// Takes out of a client's history each message that it was told is blocked, and that answer.
///
/// The guardrails that check a history are the first agent's, and another agent's may have blocked it.
pub(super) fn drop_blocked_messages(history: Vec<Message>) -> Vec<Message> {
    let mut kept = Vec::new();
    for message in history {
        let is_refusal = matches!(message, Message::Assistant(_))
            && closing_explanation(message.text()) == Some(BLOCKED);
        if !is_refusal {
            kept.push(message);
            continue;
        }
        let is_question = |message: &Message| matches!(message, Message::User(_));
        if let Some(question) = kept.iter().rposition(is_question) {
            kept.truncate(question);
        }
    }
    kept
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

    /// Returns the run's [`final_text`] as a reply of its own, unless the user has been sent it.
    pub fn last_piece<'a>(&self, outcome: &'a Outcome) -> Option<TextPiece<'a>> {
        let text = final_text(outcome);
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
