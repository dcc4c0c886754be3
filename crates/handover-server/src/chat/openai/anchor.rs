//! Lets a client name an earlier answer by its id, in place of sending the conversation again.
//!
//! An anchor holds no text, so it keeps nothing that a guardrail has masked or blocked. It says
//! where the answer is, and the thread there has the conversation.

use std::time::Duration;

use handover::store::{Memo, MemoQuery};
use handover::{Error, Message, Name};
use serde::{Deserialize, Serialize};

use super::digests::{Digest, Digests};
use super::{Chat, digest_of, identity_parts};
use crate::extract::ApiRequest;

/// An `Anchor` ties the id of one answer to its place in a thread.
#[derive(Serialize, Deserialize)]
pub(super) struct Anchor {
    /// The random part of the ids that the client was given.
    pub id: Name,
    pub thread: Name,
    /// Whether the client named that thread.
    pub is_named: bool,
    /// The conversation that was answered.
    request: Digest,
}

impl Anchor {
    /// Creates the anchor for the answer to a chat. Set its thread once the chat has been placed.
    pub fn new(chat: &Chat) -> Self {
        Self {
            id: handover::new_id(),
            thread: Name::default(),
            is_named: chat.named_thread.is_some(),
            request: chat.digests.request.clone(),
        }
    }

    /// Returns the anchor with this id, if it was given to the same caller and its thread is there.
    pub async fn find(request: &ApiRequest, id: &str) -> Result<Option<Self>, Error> {
        let query = MemoQuery {
            key: memo_key(request, id)?,
            limit: Some(1),
            ..MemoQuery::default()
        };
        let Some(stored) = request.state.store.memos(&query).await?.pop() else {
            return Ok(None);
        };
        Ok(serde_json::from_str(&stored.memo.body).ok())
    }

    /// Stores the anchor beside its thread. Do this before the client learns its id.
    pub async fn save(&self, request: &ApiRequest) -> Result<(), Error> {
        let key = memo_key(request, &self.id)?;
        let memo = Memo {
            id: key.as_str().into(),
            key,
            thread: self.thread.clone(),
            body: serde_json::to_string(self).unwrap_or_default(),
        };
        request.state.store.put_memo(&memo, Duration::ZERO).await
    }

    /// Digests the messages that follow this answer.
    ///
    /// The id is part of each digest, so no stranger who wrote the same words has the same ones.
    pub fn digests(&self, scope: &Digest, messages: &[Message]) -> Digests {
        let mut digests = Digests::new(&scope.then(&["after", &self.id]), messages);
        if digests.is_first_message() {
            digests.previous = Some(self.request.clone());
            digests.previous_thread = Some(self.thread.clone());
        }
        digests
    }
}

fn memo_key(request: &ApiRequest, id: &str) -> Result<String, Error> {
    let caller = digest_of(identity_parts(request)?);
    let digest = caller.then(&[request.state.team().name(), id]);
    Ok(format!("chat/anchor/{}", digest.as_str()))
}
