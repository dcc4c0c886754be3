//! Several messages that a user has written with no answer between them.
//!
//! A run begins with one message, so those that a thread lacks are sent as one.

use handover::{MAX_MESSAGE_BYTES, Message, UserMessage};

/// Returns how many of the user's messages end a conversation with no answer between them.
pub(super) fn count(conversation: &[Message]) -> usize {
    let mut count = 0;
    for message in conversation.iter().rev() {
        match message {
            Message::User(_) => count += 1,
            Message::Assistant(reply) if !reply.text.is_blank() => break,
            _ => {}
        }
    }
    count
}

/// Makes one message of the user's last `count`, with an empty line between their texts.
pub(super) fn merge_last(conversation: &mut Vec<Message>, count: usize) {
    if count < 2 {
        return;
    }

    let mut messages = Vec::new();
    while messages.len() < count
        && let Some(message) = conversation.pop()
    {
        if let Message::User(message) = message {
            messages.push(message);
        }
    }

    let mut texts = Vec::new();
    let mut attachments = Vec::new();
    for (age, message) in messages.iter().enumerate().rev() {
        // A client keeps a message that was refused, which must not spoil the later ones.
        if age > 0 && message.text.len() > MAX_MESSAGE_BYTES {
            continue;
        }
        texts.push(message.text.as_str());
        attachments.extend_from_slice(&message.attachments);
    }

    let mut merged = UserMessage::new(texts.join("\n\n"));
    merged.attachments = attachments;
    conversation.push(Message::User(merged));
}
