//! Finds the answer in a reply that a server has left in Harmony, the format of gpt-oss.
//!
//! Such a reply is a row of messages, each on a channel. Only `final` is meant for the user.

use super::cursor::Cursor;
use super::tokens::REASONING;
use crate::message::AssistantMessage;
use crate::text::Text;

const ROLE: &str = "<|start|>assistant";

/// The tokens that may end the final message.
const ENDS: [&str; 2] = ["<|return|>", "<|end|>"];

/// What the start of a reply shows of its format.
pub(super) enum Opening {
    /// The reply is not in Harmony.
    Plain,
    /// A final message may yet come.
    Undecided,
    /// The text of the final message begins at this byte.
    Final(usize),
}

pub(super) fn read_opening(text: &str) -> Opening {
    let mut cursor = Cursor::new(text);
    let is_harmony = cursor.sees_any(&[ROLE, "<|channel|>"]);
    if is_harmony
        && cursor.take_until("<|channel|>final").is_some()
        && cursor.take_until("<|message|>").is_some()
    {
        return Opening::Final(cursor.position());
    }
    if cursor.has_seen_end() {
        return Opening::Undecided;
    }
    Opening::Plain
}

/// Returns a final message that is still arriving, without what may be the token that ends it.
pub(super) fn before_possible_end(text: &str) -> &str {
    match text.rfind('<') {
        Some(start) if ENDS.iter().any(|end| end.starts_with(&text[start..])) => &text[..start],
        _ => text,
    }
}

/// Reduces a reply's text to its final message, if it has one.
pub(crate) fn keep_final_message(message: &mut AssistantMessage) {
    let Opening::Final(start) = read_opening(&message.text) else {
        return;
    };
    let text = &message.text[start..];
    let without_end = ENDS.iter().find_map(|end| text.strip_suffix(end));
    message.replace_text(without_end.unwrap_or(text).into());
}

/// Empties a text that begins with reasoning, and that has led to neither an answer nor a call.
pub(super) fn drop_reasoning(message: &mut AssistantMessage) {
    let mut cursor = Cursor::new(&message.text);
    cursor.eat(ROLE);
    if cursor.eat(REASONING.0) {
        message.replace_text(Text::default());
    }
}
