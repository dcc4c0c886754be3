//! Where to cut a history that is too long for a model.

use crate::message::Message;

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
