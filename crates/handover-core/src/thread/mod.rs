//! A log, folded. Nothing here needs the team, so a thread can be read without one.

mod doubts;
mod fold;
mod run;
mod sight;
mod transcript;

use std::borrow::Cow;

pub(crate) use self::doubts::Doubts;
pub(crate) use self::run::{Call, Phase, Run};
pub use self::sight::Exposure;
pub(crate) use self::sight::Sight;
use self::transcript::Transcript;
use crate::{Context, Entry, Error, Message, Name, Outcome, Pending, Record, Rejection, Status};

/// The state of one conversation.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ThreadState {
    records: usize,
    runs: Vec<Run>,
    pub(crate) transcript: Transcript,
    pub(crate) context: Context,
    pub(crate) doubts: Doubts,
    /// Agents that were given the thread although no handoff led to them.
    pub(crate) detached: Vec<Name>,
    /// Messages to leave out once the run in which a provider rejected them is over.
    suspects: Vec<(usize, Rejection)>,
}

impl ThreadState {
    /// Folds a whole log.
    pub fn fold<'a>(records: impl IntoIterator<Item = &'a Record>) -> Result<Self, Error> {
        let mut thread = Self::default();
        records
            .into_iter()
            .try_for_each(|record| thread.apply(record))?;
        Ok(thread)
    }

    pub(crate) fn with_context(context: Context) -> Self {
        Self {
            context,
            ..Self::default()
        }
    }

    /// The thread that an entry which was just applied is about: this one, or a delegate's.
    pub fn subject_of(&self, entry: &Entry) -> Option<&Self> {
        match entry {
            Entry::Delegated { call, entry } => self
                .run()?
                .calls
                .get(*call)?
                .child
                .as_ref()?
                .subject_of(entry),
            _ => Some(self),
        }
    }

    /// How many records it has applied.
    pub fn len(&self) -> usize {
        self.records
    }

    /// Whether it has applied none.
    pub fn is_empty(&self) -> bool {
        self.records == 0
    }

    /// The agent that gets the next message. None until the first run, which starts with the root.
    pub fn active(&self) -> Option<&Name> {
        self.transcript.active()
    }

    /// The agents that have held the thread.
    pub fn agents(&self) -> Vec<Name> {
        let mut agents: Vec<_> = self.transcript.agents().cloned().collect();
        agents.sort_unstable();
        agents.dedup();
        agents
    }

    /// The status of the latest run, except that it is `with_human` for just as long as a person holds the thread.
    pub fn status(&self) -> Option<Status> {
        match self.run().map(|run| run.status) {
            Some(Status::Running) => Some(Status::Running),
            _ if self.transcript.is_with_human() => Some(Status::WithHuman),
            Some(Status::WithHuman) => Some(Status::Completed),
            status => status,
        }
    }

    /// The calls that wait for approval.
    pub fn pending(&self) -> Vec<Pending> {
        self.run().map(Run::pending).unwrap_or_default()
    }

    /// The context that the next run has, unless its caller gives another.
    pub fn context(&self) -> &Context {
        &self.context
    }

    /// Where the latest run stands.
    pub fn outcome(&self) -> Option<Outcome> {
        self.run().map(Run::outcome)
    }

    /// The messages that an agent is sent; for one that is not active, those it saw when it last was.
    pub fn view(&self, agent: &str) -> Vec<Cow<'_, Message>> {
        self.transcript
            .view(agent)
            .into_iter()
            .map(|(_, message)| message)
            .collect()
    }

    /// An agent's view, and in their places the messages that it leaves out or shows changed.
    pub fn exposure(&self, agent: &str) -> Vec<(Exposure, Cow<'_, Message>)> {
        self.transcript.exposure(agent)
    }

    pub(crate) fn run(&self) -> Option<&Run> {
        self.runs.last()
    }

    pub(crate) fn runs(&self) -> &[Run] {
        &self.runs
    }
}
