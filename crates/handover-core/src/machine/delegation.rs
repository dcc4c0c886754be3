//! Tasks lent to other agents.
//!
//! A delegate is driven by a machine of its own, on a thread of its own. Its records are stored inside its parent's
//! log, so one lease, one export and one deletion cover the family, and the parent always knows what a child waits for.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, PoisonError};

use super::{Command, Machine, NewRun};
use crate::team::{Member, read_plain_task};
use crate::thread::{Doubts, Run};
use crate::{
    Blueprint, Code, DelegateSpec, Entry, Error, Json, Name, Output, Record, RunOptions, Status,
    ThreadState,
};

/// How many levels of delegates there may be. Those on the last are offered none.
const MAX_DELEGATION_DEPTH: usize = 3;

/// The work of one call to a delegate, to begin or to take up again.
#[derive(Debug)]
pub struct Delegation {
    agent: Name,
    thread: ThreadState,
    command: Command,
    errand: Errand,
    family: Family,
}

/// The turns that are left to the delegates of one reply, and to theirs.
type Budget = Arc<AtomicUsize>;

/// What a child has from its parent.
#[derive(Debug)]
pub(super) struct Errand {
    /// One from each of its ancestors, the outermost first. A turn is taken from all.
    budgets: Vec<Budget>,
    /// The step that has its turn already, so that asking again with a shorter view takes no second one.
    paid_for: Option<usize>,
}

/// What a machine shares with the delegates that are at work below it.
#[derive(Debug, Default)]
pub(super) struct Family {
    /// As the outermost machine last knew them, so that one delegate does not repeat another's doubtful call.
    doubts: Option<Arc<Mutex<Doubts>>>,
    /// The calls whose delegates cannot go on just now, and why.
    pub stalled: Vec<(usize, Error)>,
}

impl Delegation {
    /// The machine that does the work, and its command. Its records go to the parent as [`Input::Delegated`](super::Input).
    pub fn into_machine(self, team: &Blueprint) -> Result<(Machine<'_>, Command), Error> {
        let (root, errand) = (team.member(&self.agent)?, Some(self.errand));
        Ok((
            Machine {
                root,
                errand,
                family: self.family,
                ..Machine::new(team, self.thread, false)
            },
            self.command,
        ))
    }
}

impl<'t> Machine<'t> {
    /// Of a delegate that has stopped: its report, or the words for its parent on why there is none.
    pub fn report(&self) -> Result<Json, String> {
        let outcome = self.thread.outcome().ok_or("The delegate never began.")?;
        let why = match (
            outcome.status,
            outcome.output,
            outcome.blocked,
            outcome.error,
        ) {
            (Status::Completed, Some(Output::Json(report)), ..) => return Ok(report),
            (Status::Completed, Some(Output::Text(report)), ..) => {
                return Ok(Json::string(&report));
            }
            (_, _, Some(block), _) => format!(
                "the guardrail `{}` blocked it: {}",
                block.guardrail, block.reason
            ),
            (.., Some(error)) => error.message().into(),
            (Status::TurnLimit, ..) => "it ran out of turns".into(),
            (status, ..) => format!("it is {status}"),
        };
        Err(format!("`{}` gave no report: {why}.", self.root.spec.id))
    }

    pub(super) fn may_delegate(&self) -> bool {
        self.errand
            .as_ref()
            .is_none_or(|errand| errand.budgets.len() < MAX_DELEGATION_DEPTH)
    }

    pub(super) fn delegate_of(&self, index: usize) -> Option<&'t DelegateSpec> {
        let mut delegates = self.acting().ok()?.delegates();
        delegates
            .find(|(_, tool)| tool.name == self.call(index).call.name)
            .map(|(delegate, _)| delegate)
    }

    /// The work of a call, if it is one to a delegate. Those of one reply share `budget`.
    pub(super) fn delegation(
        &mut self,
        index: usize,
        key: &Name,
        budget: &mut Option<Budget>,
    ) -> Result<Option<Box<Delegation>>, Error> {
        let Some(delegate) = self.delegate_of(index) else {
            return Ok(None);
        };
        let family = Family {
            doubts: Some(self.family.doubts.get_or_insert_default().clone()),
            stalled: Vec::new(),
        };
        let (call, agent) = (self.call(index), self.acting()?);
        let (thread, command) = match call.child.as_deref().filter(|child| child.run().is_some()) {
            Some(child) => (child.clone(), Command::Resume),
            None => {
                let plain = read_plain_task(&call.call.arguments)
                    .ok()
                    .filter(|_| delegate.task.is_none());
                let message = plain
                    .unwrap_or_else(|| call.call.arguments.as_str().into())
                    .into();
                let RunOptions {
                    max_turns,
                    max_handoffs,
                    ..
                } = self.run().options;
                let options = RunOptions {
                    max_turns,
                    max_handoffs,
                    ..RunOptions::default()
                };
                let task = NewRun {
                    id: key.clone(),
                    message,
                    options,
                    ..NewRun::default()
                };
                (
                    ThreadState::with_context(self.thread.context.clone()),
                    Command::Send(Box::new(task)),
                )
            }
        };
        let own = &*budget.get_or_insert_with(|| Arc::new(self.turns_left(agent).into()));
        let budgets = self
            .errand
            .iter()
            .flat_map(|errand| &errand.budgets)
            .chain([own])
            .cloned()
            .collect();
        let errand = Errand {
            budgets,
            paid_for: None,
        };
        Ok(Some(Box::new(Delegation {
            agent: delegate.to.clone(),
            thread,
            command,
            errand,
            family,
        })))
    }

    /// Before a step of a child, and after one of the outermost machine.
    pub(super) fn share_doubts(&mut self) {
        let Some(shared) = &self.family.doubts else {
            return;
        };
        let mut shared = shared.lock().unwrap_or_else(PoisonError::into_inner);
        match self.errand {
            Some(_) => self.thread.doubts.clone_from(&shared),
            None => shared.clone_from(&self.thread.doubts),
        }
    }

    /// Refuses to go on with a run whose delegate has handed off to an agent that the team has since lost.
    pub(super) fn check_children(&self, run: &Run) -> Result<(), Error> {
        for child in run.children().filter(|child| child.is_open()) {
            if let Some(id) = Some(child.agent()).filter(|id| self.team.find(id).is_none()) {
                let message = format!(
                    "a task of the thread is with the agent `{id}`, which is no longer in the team"
                );
                let hint = format!(
                    "add `{id}` to the `aliases` of the agent that took its place, or cancel the run"
                );
                return Err(Error::new(Code::UnknownAgent, message, hint));
            }
            self.check_children(child)?;
        }
        Ok(())
    }

    /// By this run's own limits. The team's limit reaches a child through its budget.
    fn turns_left(&self, agent: &Member) -> usize {
        let teams = if self.errand.is_some() {
            usize::MAX
        } else {
            self.team.settings().max_turns
        };
        let run = self.run();
        run.options
            .max_turns
            .or(agent.spec.max_turns)
            .unwrap_or(teams)
            .saturating_sub(run.turns())
    }

    /// Whether the agent's model may be asked once more. A child takes that turn from its budget.
    pub(super) fn take_turn(&mut self, agent: &Member) -> bool {
        let step = self.run().steps.len();
        self.turns_left(agent) > 0
            && self
                .errand
                .as_mut()
                .is_none_or(|Errand { budgets, paid_for }| {
                    let take = |budget: &Budget| {
                        budget
                            .fetch_update(Relaxed, Relaxed, |left| left.checked_sub(1))
                            .is_ok()
                    };
                    paid_for.replace(step) == Some(step) || budgets.iter().rev().all(take)
                })
    }

    pub(super) fn adopt(&mut self, call: usize, records: Vec<Record>) -> Result<(), Error> {
        records.into_iter().try_for_each(|record| {
            self.record(Entry::Delegated {
                call,
                entry: record.entry.into(),
            })
        })
    }

    /// Ends the run of a call's delegate, if that is still open.
    pub(super) fn close_child(&mut self, call: usize, why: &str) -> Result<(), Error> {
        self.in_child(call, |child| child.end_open_run(why))
    }

    /// Settles the calls that were running below a call when its process died, before any delegate goes on.
    pub(super) fn cut_off_below(&mut self, call: usize) -> Result<(), Error> {
        self.in_child(call, |child| {
            child
                .open_calls()
                .into_iter()
                .try_for_each(|index| match &child.call(index).start {
                    Some(start) if !start.idempotent => child.cut_off(index, "its process stopped"),
                    _ => child.cut_off_below(index),
                })
        })
    }

    /// Changes the open run of a delegate that is not at work.
    fn in_child(
        &mut self,
        call: usize,
        change: impl FnOnce(&mut Self) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let Some(child) = self
            .call(call)
            .child
            .as_deref()
            .filter(|it| it.run().is_some_and(Run::is_open))
        else {
            return Ok(());
        };
        let mut machine = Self {
            now: self.now,
            ..Self::new(self.team, child.clone(), false)
        };
        change(&mut machine)?;
        self.adopt(call, machine.take_records())
    }
}
