//! Where to cut a history that is too long for a model, and how to shorten a result.

use crate::json::Json;
use crate::message::{Message, ToolResult};
use crate::note;

/// A result is never shortened to fewer bytes, since it would then tell nothing.
pub(crate) const MIN_RESULT_BYTES: usize = 500;

/// Returns the start of a result that has more than `bytes` of text, with a note that says so.
pub fn shorten_result(result: &ToolResult, bytes: usize) -> Option<ToolResult> {
    let text = result.output.to_text();
    let end = text.floor_char_boundary(bytes.max(MIN_RESULT_BYTES));
    if end == text.len() {
        return None;
    }

    let note = note::system(&format!(
        "This result was too long for you, and was shortened to the first {end} of its {} bytes.",
        text.len()
    ));
    let mut shortened = result.clone();
    shortened.output = Json::string(&format!("{}\n{note}", &text[..end]));
    Some(shortened)
}

/// Returns the index of the first user message that has at least `tokens` tokens before it.
///
/// Dropping all messages before that index drops only whole exchanges, so no call loses its
/// result. It returns `None` if no user message comes that late.
pub fn cut_for_tokens<'a>(
    messages: impl IntoIterator<Item = &'a Message>,
    tokens: usize,
) -> Option<usize> {
    let mut tokens_before = 0;
    for (index, message) in messages.into_iter().enumerate() {
        if tokens_before >= tokens && matches!(message, Message::User(_)) {
            return Some(index);
        }
        tokens_before += message.estimated_tokens();
    }
    None
}
