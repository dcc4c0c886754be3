//! Messages that have been accepted, and wait for their turn.
//!
//! Only the run that holds a thread can write to its log, so each such message is a memo until its
//! own run has begun, or it has joined another. Its large files are in a second memo, which is read only to answer it.

use std::time::Duration;

use handover_core::{Attachment, Error, Name, NewRun, Timestamp, UserMessage};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::attachments::set_apart_file;
use super::{Memo, MemoQuery, Store, StoredMemo};

const KEY: &str = "queued";

/// How long a server leaves a message alone, once it is stored or a server has looked at it.
const HOLD: Duration = Duration::from_secs(10);

/// The most messages that a server looks at in one go.
const CLAIM_LIMIT: usize = 1000;

/// A `QueuedMessage` is a user's message that is stored, and whose run has not begun.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct QueuedMessage {
    /// The id that its run will have.
    pub run: Name,
    /// The key that the message was sent with.
    pub key: Option<Name>,
    /// The message as the input guardrails let it through. Its large files are only
    /// [listed](crate::Source::Stored), and cannot be read until its run has begun.
    pub message: UserMessage,
    /// When the message was sent.
    pub at: Timestamp,
}

/// A queued message with all that is needed to answer it.
#[derive(Serialize, Deserialize)]
pub(crate) struct StoredMessage {
    pub team: Name,
    pub at: Timestamp,
    pub new: NewRun,
    /// The incarnation of the thread that the message was sent to, if that is known.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub incarnation: Option<i64>,
}

impl StoredMessage {
    fn lacks_files(&self) -> bool {
        let files = &self.new.message.attachments;
        files.iter().any(Attachment::is_stored)
    }
}

/// The part of a [`StoredMessage`] that says whose it is.
#[derive(Deserialize)]
struct Owner {
    team: Name,
}

impl Store {
    /// Returns the messages that wait for their turn on a thread, the oldest first.
    pub async fn queued(&self, thread: &str) -> Result<Vec<QueuedMessage>, Error> {
        let stored = self.stored_messages(thread).await?;
        let queued = stored.into_iter().map(|stored| QueuedMessage {
            run: stored.new.id,
            key: stored.new.key,
            message: stored.new.message,
            at: stored.at,
        });
        Ok(queued.collect())
    }

    /// Returns the threads of a team that have queued messages which no one has looked at lately.
    ///
    /// Call [`Thread::recover`](crate::Thread::recover) on each, since the process that took the
    /// message may have died. Other callers do not get those threads for some seconds.
    pub async fn claim_queued_threads(&self, team: &str) -> Result<Vec<Name>, Error> {
        let query = MemoQuery {
            key: KEY.into(),
            unheld: true,
            limit: Some(CLAIM_LIMIT),
            ..MemoQuery::default()
        };

        let mut threads = Vec::new();
        for stored in self.memos(&query).await? {
            let memo = stored.memo;
            let owner = serde_json::from_str::<Owner>(&memo.body);
            let is_ours = owner.is_ok_and(|owner| owner.team == team);
            if is_ours && self.claim_memo(&memo.id, HOLD).await? {
                threads.push(memo.thread);
            }
        }
        threads.sort_unstable();
        threads.dedup();
        Ok(threads)
    }

    pub(crate) async fn store_message(
        &self,
        thread: &Name,
        mut message: StoredMessage,
    ) -> Result<(), Error> {
        let files = message.new.message.attachments.clone();
        for file in &mut message.new.message.attachments {
            set_apart_file(file);
        }

        // The files go in first and come out first, so a message that lacks them is done with.
        if message.lacks_files() {
            let id = files_id(&message.new.id);
            let memo = Memo {
                key: id.to_string(),
                id,
                thread: thread.clone(),
                body: encode(&files),
            };
            self.put_memo(&memo, HOLD).await?;
        }

        let memo = Memo {
            id: memo_id(&message.new.id),
            key: KEY.into(),
            thread: thread.clone(),
            body: encode(&message),
        };
        self.put_memo(&memo, HOLD).await
    }

    /// Gives a message its large files back. Returns `None` if someone has dealt with it meanwhile.
    pub(crate) async fn with_files(
        &self,
        mut message: StoredMessage,
    ) -> Result<Option<StoredMessage>, Error> {
        if !message.lacks_files() {
            return Ok(Some(message));
        }

        let query = MemoQuery {
            key: files_id(&message.new.id).to_string(),
            ..MemoQuery::default()
        };
        let Some(files) = self.memos(&query).await?.pop() else {
            self.remove_message(&message.new.id).await?;
            return Ok(None);
        };
        message.new.message.attachments = decode(&files)?;
        Ok(Some(message))
    }

    /// Returns the messages that wait on a thread, the oldest first, without their large files.
    pub(crate) async fn stored_messages(&self, thread: &str) -> Result<Vec<StoredMessage>, Error> {
        let query = MemoQuery {
            key: KEY.into(),
            thread: Some(thread.into()),
            ..MemoQuery::default()
        };
        let memos = self.memos(&query).await?;
        if memos.is_empty() {
            return Ok(Vec::new());
        }

        let state = self.read_state(thread).await?;
        let mut messages = Vec::new();
        for stored in memos {
            let message: StoredMessage = decode(&stored)?;

            // Once the log has the message, its memo is left over.
            if state.has_message(&message.new.id) {
                self.remove_message(&message.new.id).await?;
            } else {
                messages.push(message);
            }
        }
        messages.sort_by_key(|message| message.at);
        Ok(messages)
    }

    pub(crate) async fn remove_message(&self, run: &str) -> Result<(), Error> {
        self.remove_memo(&files_id(run)).await?;
        self.remove_memo(&memo_id(run)).await?;
        Ok(())
    }
}

fn memo_id(run: &str) -> Name {
    format!("{KEY}/{run}").into()
}

fn files_id(run: &str) -> Name {
    format!("{KEY}/{run}/files").into()
}

fn encode(body: &impl Serialize) -> String {
    serde_json::to_string(body).expect("a message holds nothing that JSON cannot")
}

fn decode<T: DeserializeOwned>(stored: &StoredMemo) -> Result<T, Error> {
    serde_json::from_str(&stored.memo.body)
        .map_err(|error| Error::damaged(format!("a queued message is not valid: {error}")))
}
