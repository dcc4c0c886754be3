//! Tasks lent to other agents.
//!
//! A delegate is driven by a machine of its own, on a thread of its own. Its records are stored inside its parent's
//! log, so one lease, one export and one deletion cover the family, and the parent always knows what a child waits for.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::{Command, Machine, NewRun};
use crate::team::{Member, read_plain_task};
use crate::{Blueprint, DelegateSpec, Entry, Error, Json, Name, Output, Record, Status, Thread};

/// How many levels of delegates there may be. Those on the last are offered none.
pub const MAX_DELEGATION_DEPTH: usize = 3;

/// The work of one call to a delegate, to begin or to take up again.
#[derive(Debug)]
pub struct Delegation {
    agent: Name,
    thread: Thread,
    command: Command,
    errand: Errand,
}

/// The turns that are left to all the delegates at work for one run.
type Budget = Arc<AtomicUsize>;

#[derive(Debug)]
pub(super) struct Errand {
    depth: usize,
    budget: Budget,
    /// The step that has its turn already, so that asking again with a shorter view takes no second one.
    paid_for: Option<usize>,
}

impl Delegation {
    /// The machine that does the work, and its command. Its records go to the parent as [`Input::Delegated`](super::Input).
    pub fn into_machine(self, team: &Blueprint) -> Result<(Machine<'_>, Command), Error> {
        let (root, errand) = (team.member(&self.agent)?, Some(self.errand));
        Ok((Machine { root, errand, ..Machine::new(team, self.thread, false) }, self.command))
    }
}

impl<'t> Machine<'t> {
    /// Of a delegate that has stopped: its report, or the words for its parent on why there is none.
    pub fn report(&self) -> Result<Json, String> {
        let outcome = self.thread.outcome().ok_or("The delegate never began.")?;
        let why = match (outcome.status, outcome.output, outcome.blocked, outcome.error) {
            (Status::Completed, Some(Output::Json(report)), ..) => return Ok(report),
            (Status::Completed, Some(Output::Text(report)), ..) => return Ok(Json::string(&report)),
            (_, _, Some(block), _) => format!("the guardrail `{}` blocked it: {}", block.guardrail, block.reason),
            (.., Some(error)) => error.message().into(),
            (Status::TurnLimit, ..) => "it ran out of turns".into(),
            (status, ..) => format!("it is {status}"),
        };
        Err(format!("`{}` gave no report: {why}.", self.root.spec.id))
    }

    pub(super) fn may_delegate(&self) -> bool {
        self.errand.as_ref().is_none_or(|errand| errand.depth < MAX_DELEGATION_DEPTH)
    }

    pub(super) fn delegate_of(&self, index: usize) -> Option<&'t DelegateSpec> {
        let mut delegates = self.acting().ok()?.delegates();
        delegates.find(|(_, tool)| tool.name == self.call(index).call.name).map(|(delegate, _)| delegate)
    }

    /// The work of a call, if it is one to a delegate. Those of one reply share `budget`.
    pub(super) fn delegation(
        &self,
        index: usize,
        key: &Name,
        budget: &mut Option<Budget>,
    ) -> Result<Option<Box<Delegation>>, Error> {
        let Some(delegate) = self.delegate_of(index) else { return Ok(None) };
        let (call, agent) = (self.call(index), self.acting()?);
        let (mut thread, command) = match call.child.as_deref().filter(|child| child.run().is_some()) {
            Some(child) => (child.clone(), Command::Resume),
            None => {
                let plain = read_plain_task(&call.call.arguments).ok().filter(|_| delegate.task.is_none());
                let message = plain.unwrap_or_else(|| call.call.arguments.as_str().into()).into();
                let task = NewRun { id: key.clone(), message, ..NewRun::default() };
                (Thread::with_context(self.thread.context.clone()), Command::Send(Box::new(task)))
            }
        };
        thread.doubts = self.thread.doubts.clone();
        let (depth, budget) = match &self.errand {
            Some(errand) => (errand.depth + 1, &errand.budget),
            None => (1, &*budget.get_or_insert_with(|| Arc::new(self.turns_left(agent).into()))),
        };
        let errand = Errand { depth, budget: budget.clone(), paid_for: None };
        Ok(Some(Box::new(Delegation { agent: delegate.to.clone(), thread, command, errand })))
    }

    /// By this run's own limits. The team's limit reaches a child through its budget.
    fn turns_left(&self, agent: &Member) -> usize {
        let teams = if self.errand.is_some() { usize::MAX } else { self.team.settings().max_turns };
        let run = self.run();
        run.options.max_turns.or(agent.spec.max_turns).unwrap_or(teams).saturating_sub(run.turns())
    }

    /// Whether the agent's model may be asked once more. A child takes that turn from its budget.
    pub(super) fn take_turn(&mut self, agent: &Member) -> bool {
        let step = self.run().steps.len();
        self.turns_left(agent) > 0
            && self.errand.as_mut().is_none_or(|Errand { budget, paid_for, .. }| {
                paid_for.replace(step) == Some(step)
                    || budget.fetch_update(Relaxed, Relaxed, |left| left.checked_sub(1)).is_ok()
            })
    }

    pub(super) fn adopt(&mut self, call: usize, records: Vec<Record>) -> Result<(), Error> {
        records.into_iter().try_for_each(|record| self.record(Entry::Delegated { call, entry: record.entry.into() }))
    }

    /// Ends the run of a call's delegate, if that is still open.
    pub(super) fn close_child(&mut self, call: usize, why: &str) -> Result<(), Error> {
        let Some(child) = self.call(call).child.as_deref() else { return Ok(()) };
        if !child.run().is_some_and(|run| run.is_open()) {
            return Ok(());
        }
        let mut machine = Self { now: self.now, ..Self::new(self.team, child.clone(), false) };
        machine.end_open_run(why)?;
        self.adopt(call, machine.take_records())
    }
}
