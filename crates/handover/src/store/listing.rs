//! Lists of threads: which threads to ask for, and what a list says about each.

use handover_core::{Decider, Name, Status, Timestamp};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::summary::Summary;

/// A `Listing` says which threads to list. The default lists all of them.
#[derive(Clone, Debug, Default)]
pub struct Listing {
    /// Lists only the threads with this status.
    pub status: Option<Status>,
    /// Lists only the threads whose [`Summary::team`] is this one, and those that have none.
    pub team: Option<Name>,
    /// Lists only the threads that have [incidents](Summary::incidents).
    pub has_incidents: bool,
    /// Lists only the threads on which no one holds a lease.
    pub unheld: bool,
    /// Lists only the threads whose id begins with this text.
    pub prefix: String,
    /// Lists only the threads of this user.
    pub user: Option<Name>,
    /// Lists only the threads that wait for a decision of this kind of person.
    pub waits_for: Option<Decider>,
    /// Lists only the threads that have all of these words, whatever their case and accents.
    ///
    /// A thread has the words that were said in it, and those of its id and its user. It also has
    /// those of its context's values, its staff's notes and the calls that waited for a decision.
    pub words: String,
    /// Lets `words` match only what the thread's user may see: what was said, the id and the user.
    pub as_customer: bool,
    /// Which threads come first.
    pub order: Order,
    /// Lists only the threads that follow the one with this [cursor](Order::cursor).
    pub after: Option<(Timestamp, Name)>,
    /// Lists at most this many threads.
    pub limit: Option<usize>,
}

/// The order of a list of threads.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Order {
    /// The thread that changed last comes first.
    #[default]
    Updated,
    /// Only the threads that need a person are listed, and the longest wait comes first.
    Waiting,
}

impl Order {
    /// Returns a thread's place in a list of this order, for [`Listing::after`].
    pub fn cursor(self, thread: &ThreadInfo) -> (Timestamp, Name) {
        let time = match self {
            Self::Updated => thread.updated,
            Self::Waiting => thread.summary.waiting_since.unwrap_or_default(),
        };
        (time, thread.id.clone())
    }
}

impl Listing {
    /// Returns whether only [`Backend::search`](super::Backend::search) can answer the listing.
    pub(super) fn needs_index(&self) -> bool {
        let is_narrowed = self.user.is_some() || self.waits_for.is_some() || self.has_words();
        is_narrowed || self.order == Order::Waiting
    }

    pub(super) fn has_words(&self) -> bool {
        !self.words.trim().is_empty()
    }

    /// Returns whether a thread meets all of the conditions but the words and the limit.
    pub(super) fn matches(&self, thread: &ThreadInfo) -> bool {
        if self.user.is_some() && thread.summary.user != self.user {
            return false;
        }
        if self.waits_for.is_some() && thread.summary.waits_for != self.waits_for {
            return false;
        }
        if self.order == Order::Waiting && thread.summary.waiting_since.is_none() {
            return false;
        }
        if self.status.is_some() && thread.summary.status != self.status {
            return false;
        }
        if let Some(team) = &self.team
            && !thread.summary.belongs_to(team)
        {
            return false;
        }
        if self.has_incidents && thread.summary.incidents == 0 {
            return false;
        }
        if self.unheld && thread.held {
            return false;
        }
        let is_past_cursor = match (&self.after, self.order) {
            (None, _) => true,
            (Some(cursor), Order::Updated) => self.order.cursor(thread) < *cursor,
            (Some(cursor), Order::Waiting) => self.order.cursor(thread) > *cursor,
        };
        is_past_cursor && thread.id.starts_with(&self.prefix)
    }

    /// Returns whether the listing has a control character where no thread has one.
    pub(super) fn has_control_character(&self) -> bool {
        if self.user.as_ref().is_some_and(|user| user.contains('\0')) {
            return true;
        }
        if let Some((_, id)) = &self.after
            && id.contains(char::is_control)
        {
            return true;
        }
        self.prefix.contains(char::is_control)
    }
}

/// One thread in a list of threads.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, JsonSchema)]
pub struct ThreadInfo {
    /// The thread's id.
    pub id: Name,
    /// Where the thread stands.
    #[serde(flatten)]
    pub summary: Summary,
    /// The number of records in the thread's log.
    pub records: usize,
    /// When the last record was appended.
    pub updated: Timestamp,
    /// Whether someone holds a lease on the thread that has not expired. A `running` thread that is
    /// not held was interrupted, and can be resumed.
    pub held: bool,
}

impl ThreadInfo {
    /// Returns the thread's place in a list of the default order. Ids compare by their bytes.
    pub fn cursor(&self) -> (Timestamp, Name) {
        Order::Updated.cursor(self)
    }
}
