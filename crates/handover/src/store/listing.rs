//! Lists of threads: which threads to ask for, and what a list says about each.

use handover_core::{Name, Status, ThreadState, Timestamp};
use schemars::JsonSchema;
use serde::Serialize;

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
    /// Lists only the threads that follow the one with this [`ThreadInfo::cursor`].
    pub after: Option<(Timestamp, Name)>,
    /// Lists at most this many threads.
    pub limit: Option<usize>,
}

impl Listing {
    /// Returns whether a thread meets all of the conditions. The limit is not one of them.
    pub(super) fn matches(&self, thread: &ThreadInfo) -> bool {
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
        if let Some(cursor) = &self.after
            && thread.cursor() >= *cursor
        {
            return false;
        }
        thread.id.starts_with(&self.prefix)
    }

    /// Returns whether the prefix or the cursor has a control character, which no id has.
    pub(super) fn has_control_character(&self) -> bool {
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
    /// Returns the thread's place in a list, for [`Listing::after`]. Ids compare by their bytes.
    pub fn cursor(&self) -> (Timestamp, Name) {
        (self.updated, self.id.clone())
    }
}

/// Where a thread stands. It is stored beside the log, so that a list need not read any log.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, JsonSchema)]
pub struct Summary {
    /// The status of the latest run. It is `with_human` only while a person holds the thread.
    pub status: Option<Status>,
    /// The agent that gets the next message.
    pub agent: Option<Name>,
    /// The name of the team that appended last. It is empty for a thread that was imported, and
    /// there is none if the writer did not say.
    pub team: Option<Name>,
    /// The number of things that need a person and have not been settled.
    pub incidents: usize,
}

impl Summary {
    pub(crate) fn of(state: &ThreadState, team: Option<Name>) -> Self {
        Self {
            status: state.status(),
            agent: state.active().cloned(),
            team,
            incidents: state.incidents().len(),
        }
    }

    /// Returns whether a team may take the thread for its own.
    pub(super) fn belongs_to(&self, team: &str) -> bool {
        self.team.as_ref().is_none_or(|own| own == team)
    }
}
