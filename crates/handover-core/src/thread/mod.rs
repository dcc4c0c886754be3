//! A thread's log, folded into its state.
//!
//! Nothing here needs the team, so a thread can be read without one. Stored views are positions in
//! the transcript, so what this folder does with a record is part of the log's format.

mod activity;
mod calls;
mod desk;
mod fold;
mod fold_arrival;
mod fold_between_runs;
mod fold_messages;
mod fold_run;
mod layers;
mod ledger;
mod request;
mod run;
mod spending;
mod transcript;
mod trims;
mod view;
mod visibility;

use std::borrow::Cow;

pub(crate) use self::activity::{Activity, FirstWord, find_or_push};
pub(crate) use self::calls::{CallState, CallStatus, Denial, Screening};
use self::desk::Desk;
pub(crate) use self::fold_arrival::DueArrival;
pub(crate) use self::layers::{GivenContext, LayeredContext};
pub use self::ledger::Ledger;
pub(crate) use self::ledger::Success;
pub(crate) use self::request::SentMessage;
pub(crate) use self::run::{Aftermath, Phase, RunState};
pub use self::spending::add_costs;
pub(crate) use self::transcript::Transcript;
pub use self::view::Exposure;
pub(crate) use self::view::{View, ViewItem};
pub(crate) use self::visibility::Visibility;
use crate::context::Context;
use crate::effects::Effects;
use crate::error::Error;
use crate::incident::Incident;
use crate::log::{Entry, Record, Rejection, Timestamp};
use crate::message::{Message, UserMessage};
use crate::outcome::{Decider, Outcome, Pending, RunSummary, Status};
use crate::text::Name;

/// An index into all the messages that a thread has had.
pub(crate) type Position = usize;

/// A `ThreadState` is the state of one conversation, as its log leaves it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ThreadState {
    /// The number of records that have been applied.
    records: usize,
    runs: Vec<RunState>,
    /// What each of the runs did. A delegate's thread has none, since its parent keeps count.
    activities: Vec<Activity>,
    pub(crate) transcript: Transcript,
    pub(crate) context: LayeredContext,
    pub(crate) ledger: Ledger,
    /// The incidents that ended a run. The ledger has those that are unknown outcomes.
    run_incidents: Vec<Incident>,
    /// When the last record was written.
    pub(crate) updated_at: Timestamp,
    /// Whether this is the thread of a delegate.
    is_child: bool,
    /// Where the next run's part of the ledger starts, if that run replaces another.
    replaced_ledger_start: Option<usize>,
    /// The agents that were given the thread although no handoff led to them.
    pub(crate) detached_agents: Vec<Name>,
    /// The agent that got the thread while no run was at work, until its arrival tool has run or
    /// it has taken a turn.
    pub(crate) due_arrival: Option<Box<DueArrival>>,
    /// The user whom the thread belongs to.
    user: Option<Name>,
    pub(crate) desk: Desk,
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
    pub(crate) fn child(context: LayeredContext) -> Self {
        Self {
            context,
            is_child: true,
            ..Self::default()
        }
    }

    /// Returns the context that a delegate of the latest reply starts with.
    pub(crate) fn context_for_delegates(&self) -> &LayeredContext {
        let at_start = self
            .run()
            .and_then(|run| run.calls.context_at_start.as_deref());
        at_start.unwrap_or(&self.context)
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

    /// Returns the user whom the thread belongs to, if a message has named one.
    pub fn user(&self) -> Option<&Name> {
        self.user.as_ref()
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

    /// Returns the calls that wait for a decision.
    pub fn pending(&self) -> Vec<Pending> {
        self.run().map(RunState::pending).unwrap_or_default()
    }

    /// Returns whose decision the thread waits for, if it is suspended.
    pub fn waits_for(&self) -> Option<Decider> {
        if self.run()?.status != Status::Suspended {
            return None;
        }
        Decider::next_of(&self.pending())
    }

    /// Returns what needs a person and has not been settled, the oldest first.
    pub fn incidents(&self) -> Vec<Incident> {
        let all = self.ledger.incidents().chain(&self.run_incidents);
        let mut incidents: Vec<Incident> = all.cloned().collect();
        incidents.sort_by_key(|incident| incident.at);
        incidents
    }

    /// Returns whether a person holds the thread, and has not answered the user's last message.
    pub fn awaits_staff_reply(&self) -> bool {
        let is_unanswered =
            |run: &RunState| run.status == Status::WithHuman && run.aftermath == Aftermath::None;
        self.transcript.is_with_human() && self.run().is_some_and(is_unanswered)
    }

    /// Returns whether the message with this id has begun a run, or has joined one.
    pub fn has_message(&self, id: &str) -> bool {
        let mut messages = self.runs.iter().rev().flat_map(RunState::sent_messages);
        messages.any(|sent| sent.id == id)
    }

    /// Returns the user's last message that the latest run has to answer.
    pub fn last_message(&self) -> Option<&UserMessage> {
        self.run().map(RunState::last_pending_message)
    }

    /// Describes each run that no later one has replaced, the oldest first.
    pub fn run_summaries(&self) -> Vec<RunSummary> {
        let runs = self.runs.iter();
        runs.filter(|run| run.aftermath != Aftermath::Replaced)
            .map(RunState::summary)
            .collect()
    }

    /// Returns what the run with this id and its delegates did, or may yet do.
    pub fn effects_of(&self, run: &str) -> Effects {
        let mut effects = self.ledger.effects_of(run);
        if let Some(latest) = self.run().filter(|latest| latest.id == run) {
            for state in latest.calls.awaiting_approval() {
                // A call that waits for the user runs only if the user agrees to it once more.
                if let Some(request) = state.approval_request()
                    && request.question.is_none()
                {
                    effects.add_unknown(&state.call, &request.id);
                }
            }
        }
        effects
    }

    /// Returns the context that the next run has, unless its caller gives another.
    pub fn context(&self) -> &Context {
        self.context.merged()
    }

    /// Returns where the latest run stands.
    pub fn outcome(&self) -> Option<Outcome> {
        self.run().map(RunState::outcome)
    }

    /// Returns the messages that an agent is sent.
    ///
    /// For an agent that is not active, those are the messages that it saw when it last was.
    pub fn view(&self, agent: &str) -> Vec<Cow<'_, Message>> {
        self.view_without(agent, &[])
    }

    /// Returns an agent's view without the results at these positions, and without their calls.
    pub fn view_without(&self, agent: &str, left_out: &[usize]) -> Vec<Cow<'_, Message>> {
        let view = self.transcript.view_without(agent, left_out);

        // `collect` would reuse the view's block and shrink it. With glibc, the sliver that is cut
        // off then keeps the block from serving the next view, and the heap grows quadratically.
        let mut messages = Vec::with_capacity(view.len());
        messages.extend(view.into_iter().map(|item| item.message));
        messages
    }

    /// Returns an agent's view, together with the messages that it leaves out or shows changed.
    pub fn exposure(&self, agent: &str) -> Vec<(Exposure, Cow<'_, Message>)> {
        self.transcript.exposure(agent)
    }

    /// Returns the latest run.
    pub(crate) fn run(&self) -> Option<&RunState> {
        self.runs.last()
    }

    pub(crate) fn find_run(&self, id: &str) -> Option<&RunState> {
        self.runs.iter().rfind(|run| run.id == id)
    }

    /// Returns all runs, the oldest first.
    pub(crate) fn runs(&self) -> &[RunState] {
        &self.runs
    }

    /// Returns what each of the runs did, in their order.
    pub(crate) fn activities(&self) -> &[Activity] {
        &self.activities
    }

    /// Returns whether a run is at work or waits, so that it must end before another begins.
    pub(crate) fn has_open_run(&self) -> bool {
        self.run().is_some_and(RunState::is_open)
    }
}
