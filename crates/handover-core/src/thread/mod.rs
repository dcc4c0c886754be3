//! A thread's log, folded into its state.
//!
//! Nothing here needs the team, so a thread can be read without one. Stored views are positions in
//! the transcript, so what this folder does with a record is part of the log's format.

mod calls;
mod fold;
mod fold_run;
mod run;
mod spending;
mod transcript;
mod unknown_outcomes;
mod view;
mod visibility;

use std::borrow::Cow;

pub(crate) use self::calls::{CallState, CallStatus, Screening};
pub(crate) use self::run::{Phase, RunState};
pub(crate) use self::transcript::Transcript;
pub use self::unknown_outcomes::UnknownOutcomes;
pub use self::view::Exposure;
pub(crate) use self::view::{View, ViewItem};
pub(crate) use self::visibility::Visibility;
use crate::context::Context;
use crate::error::Error;
use crate::log::{Entry, Record, Rejection};
use crate::message::Message;
use crate::outcome::{Outcome, Pending, Status};
use crate::text::Name;

/// An index into all the messages that a thread has had.
pub(crate) type Position = usize;

/// A `ThreadState` is the state of one conversation, as its log leaves it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ThreadState {
    /// The number of records that have been applied.
    records: usize,
    runs: Vec<RunState>,
    pub(crate) transcript: Transcript,
    pub(crate) context: Context,
    pub(crate) unknown_outcomes: UnknownOutcomes,
    /// The agents that were given the thread although no handoff led to them.
    pub(crate) detached_agents: Vec<Name>,
    /// The messages that may have made a provider reject the latest run. The next run goes without
    /// them, but a resumed run tries them again.
    rejected_messages: Vec<(Position, Rejection)>,
}

impl ThreadState {
    /// Folds a whole log.
    pub fn fold<'a>(records: impl IntoIterator<Item = &'a Record>) -> Result<Self, Error> {
        let mut thread = Self::default();
        for record in records {
            thread.apply(record)?;
        }
        Ok(thread)
    }

    /// Creates the empty thread of a delegate, which inherits its parent's context.
    pub(crate) fn with_context(context: Context) -> Self {
        Self {
            context,
            ..Self::default()
        }
    }

    /// Returns the thread that the entry just applied is about: this one, or a delegate's.
    pub fn subject_of(&self, entry: &Entry) -> Option<&Self> {
        let Entry::Delegated { call, entry } = entry else {
            return Some(self);
        };
        let child = self.run()?.calls.get(*call)?.child()?;
        child.subject_of(entry)
    }

    /// Returns the number of records that have been applied.
    pub fn len(&self) -> usize {
        self.records
    }

    /// Returns whether no record has been applied.
    pub fn is_empty(&self) -> bool {
        self.records == 0
    }

    /// Returns the agent that gets the next message.
    ///
    /// There is none until the first run, which starts with the root.
    pub fn active(&self) -> Option<&Name> {
        self.transcript.active()
    }

    /// Returns the agents that have held the thread, in the order of their ids.
    pub fn agents(&self) -> Vec<Name> {
        let mut agents: Vec<Name> = self.transcript.agents().cloned().collect();
        agents.sort_unstable();
        agents.dedup();
        agents
    }

    /// Returns the status of the latest run.
    ///
    /// The exception is `with_human`, which holds for exactly as long as a person has the thread.
    pub fn status(&self) -> Option<Status> {
        let run_status = self.run().map(|run| run.status);
        if run_status == Some(Status::Running) {
            return run_status;
        }
        if self.transcript.is_with_human() {
            return Some(Status::WithHuman);
        }
        if run_status == Some(Status::WithHuman) {
            // The person has handed the thread back.
            return Some(Status::Completed);
        }
        run_status
    }

    /// Returns the calls that wait for approval.
    pub fn pending(&self) -> Vec<Pending> {
        self.run().map(RunState::pending).unwrap_or_default()
    }

    /// Returns the context that the next run has, unless its caller gives another.
    pub fn context(&self) -> &Context {
        &self.context
    }

    /// Returns where the latest run stands.
    pub fn outcome(&self) -> Option<Outcome> {
        self.run().map(RunState::outcome)
    }

    /// Returns the messages that an agent is sent.
    ///
    /// For an agent that is not active, those are the messages that it saw when it last was.
    pub fn view(&self, agent: &str) -> Vec<Cow<'_, Message>> {
        let view = self.transcript.view(agent);
        view.into_iter().map(|item| item.message).collect()
    }

    /// Returns an agent's view, together with the messages that it leaves out or shows changed.
    pub fn exposure(&self, agent: &str) -> Vec<(Exposure, Cow<'_, Message>)> {
        self.transcript.exposure(agent)
    }

    /// Returns the latest run.
    pub(crate) fn run(&self) -> Option<&RunState> {
        self.runs.last()
    }

    /// Returns all runs, the oldest first.
    pub(crate) fn runs(&self) -> &[RunState] {
        &self.runs
    }

    /// Returns whether a run is at work or waits, so that it must end before another begins.
    pub(crate) fn has_open_run(&self) -> bool {
        self.run().is_some_and(RunState::is_open)
    }
}
