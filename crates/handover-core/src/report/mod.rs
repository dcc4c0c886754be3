//! What a team did, summed up over many threads.
//!
//! Reading every log would take too long. So each run is boiled down to a [`Tally`] of about a
//! hundred bytes, which a store can keep beside the log, and a [`ReportBuilder`] adds tallies up.

mod builder;
mod figures;
mod period;
mod tally;

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use self::builder::ReportBuilder;
pub use self::figures::{Counts, Decisions, Figures, Waits};
pub use self::period::Since;
pub use self::tally::Tally;
use crate::log::Timestamp;
use crate::outcome::Status;
use crate::text::Name;

/// A `Report` says what the runs that began in some period did.
#[derive(Clone, Debug, Default, PartialEq, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Report {
    /// When the period begins. There is no beginning if the report covers all runs.
    pub since: Option<Timestamp>,
    /// The number of threads that had a run, and of imported chats that have had none yet.
    pub threads: u64,
    /// The number of runs that last stopped with each status. A status with none is left out.
    pub runs: BTreeMap<Status, u64>,
    /// The figures of all runs.
    pub totals: Figures,
    /// The figures of each agent, by its id.
    pub agents: BTreeMap<Name, Figures>,
    /// The days that had a run, the earliest first.
    pub days: Vec<DayReport>,
    /// The versions of the team, in the order of their first runs.
    pub versions: Vec<VersionReport>,
    /// The steps on the runs' paths, the commonest first.
    pub handoffs: Vec<HandoffCount>,
    /// The tasks that agents gave to delegates, the commonest first.
    pub delegations: Vec<DelegationCount>,
    /// The threads that are worth a look.
    pub conversations: Conversations,
    /// The number of threads that count only in part, because their logs are damaged or are of a
    /// later release.
    pub unreadable: u64,
    /// Whether the store cannot list its threads, so that only those count which this process has
    /// written to.
    pub partial: bool,
}

/// A `DayReport` covers the runs that began on one day.
#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct DayReport {
    /// The date in UTC, such as `2026-01-31`.
    pub day: String,
    /// The figures of the day's runs.
    #[serde(flatten)]
    pub totals: Figures,
    /// The figures of each agent on that day.
    pub agents: BTreeMap<Name, Figures>,
}

/// A `VersionReport` covers the runs that began under one version of a team.
#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct VersionReport {
    /// The digest of the team's prompts and models. The runs of 0.1.0 have none.
    pub version: Option<Name>,
    /// When the first of the runs began.
    pub first_run: Timestamp,
    /// When the last of them began.
    pub last_run: Timestamp,
    /// The models that answered, those of guardrails included.
    pub models: Vec<Name>,
    /// The figures of the version's runs.
    #[serde(flatten)]
    pub totals: Figures,
    /// The figures of each agent under that version.
    pub agents: BTreeMap<Name, Figures>,
}

/// A `HandoffCount` says how often conversations went from one agent to another.
#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct HandoffCount {
    /// The sender.
    pub from: Name,
    /// The receiver.
    pub to: Name,
    /// The number of transfers.
    pub count: u64,
}

/// A `DelegationCount` says how often one agent gave another a task.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct DelegationCount {
    /// The agent that gave the tasks.
    pub from: Name,
    /// The delegate.
    pub to: Name,
    /// The number of tasks.
    pub count: u64,
    /// The tasks on which the delegate failed, was blocked or used up its turns.
    pub failed: u64,
}

impl DelegationCount {
    pub(crate) fn new(from: &Name, to: &Name) -> Self {
        Self {
            from: from.clone(),
            to: to.clone(),
            count: 0,
            failed: 0,
        }
    }
}

/// `Conversations` lists the threads that did not go straight to an answer.
#[derive(Clone, Debug, Default, PartialEq, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Conversations {
    /// Those that came back to an agent which had passed them on, with the same message or the next.
    pub bounced: ConversationList,
    /// Those in which a transfer was refused.
    pub refused: ConversationList,
    /// Those in which a run ended with a person, or which an operator took over.
    pub with_human: ConversationList,
}

/// A `ConversationList` has the threads to which one kind of thing happened.
#[derive(Clone, Debug, Default, PartialEq, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct ConversationList {
    /// The number of such threads.
    pub count: u64,
    /// The latest of them, the newest first.
    pub latest: Vec<Conversation>,
}

/// A `Conversation` is a thread, with the last of its runs that a list is about.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Conversation {
    /// When the run began.
    pub at: Timestamp,
    /// The thread's id.
    pub thread: Name,
    /// The agents that acted in the run, in order.
    pub path: Vec<Name>,
}
