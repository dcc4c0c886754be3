//! Digests of conversations, by which a request finds the thread that it belongs to.

use aws_lc_rs::digest::{Context, SHA256};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use handover::{Message, Name};
use serde::{Deserialize, Serialize};

/// How many bytes of a hash make a digest.
const DIGEST_BYTES: usize = 18;

/// A `Digest` stands for a sequence of texts.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Digest(String);

impl Digest {
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// Returns the digest of this sequence with more texts after it.
    pub fn then(&self, texts: &[&str]) -> Self {
        let mut hash = Context::new(&SHA256);
        hash.update(self.0.as_bytes());
        for text in texts {
            // The length keeps the end of one text from passing for the start of the next.
            hash.update(&(text.len() as u64).to_le_bytes());
            hash.update(text.as_bytes());
        }
        Self(BASE64_URL_SAFE_NO_PAD.encode(&hash.finish().as_ref()[..DIGEST_BYTES]))
    }

    /// Returns the digest of this conversation with an answer after it.
    pub fn then_answer(&self, text: &str) -> Self {
        self.then(&["assistant", &single_spaced(text)])
    }

    fn then_question(&self, message: &Message) -> Self {
        let mut digest = self.then(&["user", &single_spaced(message.text())]);
        for attachment in message.attachments() {
            let data = serde_json::to_string(&attachment.source).unwrap_or_default();
            digest = digest.then(&["attachment", &attachment.media_type, &data]);
        }
        digest
    }
}

/// Clients trim texts, and join their parts in different ways.
fn single_spaced(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

/// The digests of one request's conversation, up to each point that matters.
#[derive(Clone, Default)]
pub(super) struct Digests {
    /// The conversation up to the user's previous message, which was the client's last request.
    pub previous: Option<Digest>,
    /// The conversation before the new message.
    pub history: Digest,
    /// The whole conversation.
    pub request: Digest,
    /// The new message by itself.
    pub message: Digest,
    /// The user's messages, without the answers.
    pub questions: Digest,
    /// The same up to the user's previous message.
    pub previous_questions: Option<Digest>,
    /// The thread of the previous message, if the client has named that message's answer by its id.
    pub previous_thread: Option<Name>,
}

impl Digests {
    /// Digests a conversation that ends with the user's new message.
    ///
    /// Conversations under different scopes have different digests.
    pub fn new(scope: &Digest, conversation: &[Message]) -> Self {
        let mut last = Self::default();
        Self::for_each(scope, conversation, |digests| last = digests);
        last
    }

    /// Digests a conversation up to each of the user's messages in turn.
    pub fn for_each(scope: &Digest, conversation: &[Message], mut visit: impl FnMut(Self)) {
        let mut previous = None;
        let mut previous_questions: Option<Digest> = None;
        let mut so_far = scope.clone();

        for message in conversation {
            match message {
                Message::User(_) => {
                    let history = so_far;
                    so_far = history.then_question(message);
                    let message = Digest::default().then_question(message);
                    let before = previous_questions.as_ref().unwrap_or(scope);
                    let questions = before.then(&[message.as_str()]);
                    visit(Self {
                        previous: previous.replace(so_far.clone()),
                        history,
                        request: so_far.clone(),
                        message,
                        previous_questions: previous_questions.replace(questions.clone()),
                        questions,
                        previous_thread: None,
                    });
                }
                Message::Assistant(reply) if !reply.text.is_blank() => {
                    so_far = so_far.then_answer(&reply.text);
                }
                _ => {}
            }
        }
    }

    /// Returns whether the new message is the user's first.
    pub fn is_first_message(&self) -> bool {
        self.previous.is_none()
    }

    /// Returns whether the history has no text of an answer to the user's previous message.
    pub fn lacks_last_answer(&self) -> bool {
        self.previous_thread.is_some() || self.previous.as_ref() == Some(&self.history)
    }
}
