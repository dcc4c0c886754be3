//! The memos that say where in which thread a conversation is.

use handover::store::{Memo, MemoQuery, StoredMemo};
use handover::{Error, Name, Status, Store, Timestamp};
use serde::{Deserialize, Serialize};

use crate::chat::openai::digests::{Digest, Digests};
use crate::chat::openai::is_recent;

/// What a mark says of the conversation whose digest it is found by.
#[derive(Clone, Copy)]
pub(super) enum Kind {
    /// The thread ends with this conversation, and whoever claims the mark may go on there.
    ///
    /// If the conversation ends with a question, its answer has reached no client. The mark is then
    /// held for as long as one waits for it.
    End,
    /// The run answered this conversation, or its client went on without an answer.
    Asked,
    /// The run came next after this conversation.
    Next,
    /// The run belongs to this conversation and idempotency key.
    Keyed,
    /// The run has these messages of a named user, and whoever claims the mark may send the next.
    Turn,
}

impl Kind {
    fn key(self, digest: &Digest) -> String {
        let kind = match self {
            Self::End => "end",
            Self::Asked => "asked",
            Self::Next => "next",
            Self::Keyed => "keyed",
            Self::Turn => "turn",
        };
        format!("chat/{kind}/{}", digest.as_str())
    }
}

/// One version of a user's message: a run, which may not have begun yet.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Version {
    pub thread: Name,
    /// The run's idempotency key.
    pub key: Name,
    pub sent_at: Timestamp,
}

impl Version {
    pub fn is_recent(&self) -> bool {
        is_recent(self.sent_at)
    }

    /// Returns the id of one of this version's marks.
    pub fn mark_id(&self, purpose: &str) -> Name {
        format!("{}/{purpose}", self.key).into()
    }

    pub fn turn_id(&self) -> Name {
        self.mark_id("turn")
    }
}

/// A `Mark` ties a conversation to a run.
#[derive(Clone, Serialize, Deserialize)]
#[expect(clippy::struct_excessive_bools, reason = "each is a fact of its own")]
pub(super) struct Mark {
    #[serde(skip)]
    pub id: Name,
    #[serde(skip)]
    pub is_held: bool,
    pub version: Version,
    /// Whether the run went on at the end of a thread, and did not begin one.
    pub continues_thread: bool,
    /// The status that the run's client was told.
    pub status: Option<Status>,
    /// The conversation with the answer that the run's client was told.
    pub answered: Option<Digest>,
    /// The same with only the question or the phrase, if the run waited for a decision.
    ///
    /// That is all that an equal request is told, while a stream had the agents' words before it.
    pub answered_briefly: Option<Digest>,
    /// Whether the run is known to have called no tool.
    pub is_only_talk: bool,
    /// The earlier versions whose calls the run was not to repeat.
    pub earlier: Vec<Version>,
    /// The conversation that the run answers, if it has a [turn](super::burst).
    pub request: Option<Digest>,
    /// Whether the client may yet move or add answers before the run's message.
    #[serde(default)]
    pub is_in_burst: bool,
}

impl Mark {
    pub fn new(version: Version) -> Self {
        Self {
            id: Name::default(),
            is_held: false,
            version,
            continues_thread: false,
            status: None,
            answered: None,
            answered_briefly: None,
            is_only_talk: false,
            earlier: Vec::new(),
            request: None,
            is_in_burst: false,
        }
    }

    pub fn has_turn(&self) -> bool {
        self.request.is_some()
    }

    /// Returns whether a request's history has this run's answer, or may have gone on without it.
    pub fn is_followed_by(&self, digests: &Digests) -> bool {
        let history = Some(&digests.history);
        let is_quoted =
            self.answered.as_ref() == history || self.answered_briefly.as_ref() == history;
        is_quoted || digests.lacks_last_answer() || self.status == Some(Status::Blocked)
    }

    fn read(stored: StoredMemo) -> Option<Self> {
        let mut mark: Self = serde_json::from_str(&stored.memo.body).ok()?;
        mark.id = stored.memo.id;
        mark.is_held = stored.held;
        Some(mark)
    }

    /// Returns the memo that stores this mark under an id.
    pub fn memo(&self, id: Name, kind: Kind, digest: &Digest) -> Memo {
        Memo {
            id,
            key: kind.key(digest),
            thread: self.version.thread.clone(),
            body: serde_json::to_string(self).unwrap_or_default(),
        }
    }
}

/// A `Search` asks for a few of the marks of one kind and conversation, the newest first.
pub(super) struct Search(MemoQuery);

impl Search {
    pub fn new(kind: Kind, digest: &Digest, limit: usize) -> Self {
        Self(MemoQuery {
            key: kind.key(digest),
            newest_first: true,
            limit: Some(limit),
            ..MemoQuery::default()
        })
    }

    pub fn oldest_first(mut self) -> Self {
        self.0.newest_first = false;
        self
    }

    pub fn unheld(mut self) -> Self {
        self.0.unheld = true;
        self
    }

    pub fn in_thread(mut self, thread: &Name) -> Self {
        self.0.thread = Some(thread.clone());
        self
    }

    /// Creates a search for marks of a request's previous message, in its thread if that is known.
    pub fn of_previous(kind: Kind, digests: &Digests, limit: usize) -> Option<Self> {
        let mut search = Self::new(kind, digests.previous.as_ref()?, limit);
        search.0.thread = digests.previous_thread.clone();
        Some(search)
    }

    pub async fn find(&self, store: &Store) -> Result<Vec<Mark>, Error> {
        let memos = store.memos(&self.0).await?;
        Ok(memos.into_iter().filter_map(Mark::read).collect())
    }
}
