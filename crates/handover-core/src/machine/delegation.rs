//! Tasks that one agent gives to another.
//!
//! A delegate runs on a machine and a thread of its own. Its records are stored inside its parent's
//! log, so one lease, one export and one deletion cover both.
//!
//! Delegates of one reply work side by side, but they share nothing. Their parent owns the turns
//! that are left and the ledger of calls, and a delegate asks for those by message. So every
//! decision follows from the order of one machine's inputs.

use crate::error::{Code, Error};
use crate::json::Json;
use crate::log::{Entry, Record, RunOptions};
use crate::machine::calls::RunningCalls;
use crate::machine::toolset::OpenCall;
use crate::machine::{Awaiting, Command, Effect, Machine, NewRun, Progress, unexpected_input};
use crate::message::ToolCall;
use crate::outcome::{Outcome, Output, Status};
use crate::team::{Delegate, Member, TeamSpec, read_plain_task};
use crate::text::{Name, Text};
use crate::thread::{Ledger, RunState, ThreadState};

/// The most levels of delegates. Those on the last level are offered no delegates.
const MAX_DEPTH: usize = 3;

/// Whose thread a machine runs.
#[derive(Clone, Copy)]
pub(super) enum Role<'t> {
    /// The conversation with the user.
    Main,
    /// The child thread of a delegate.
    Delegate {
        agent: &'t Member,
        /// The agent that holds the conversation with the user.
        speaker: &'t Member,
        /// The level of the delegate, which is 1 directly below the conversation.
        depth: usize,
        /// The step for which the parent last granted a turn. Asking the model again with a
        /// shorter view is the same step, and takes no second turn.
        granted_step: Option<usize>,
    },
}

impl Role<'_> {
    pub fn is_delegate(self) -> bool {
        matches!(self, Self::Delegate { .. })
    }

    pub fn may_delegate(self) -> bool {
        self.depth() < MAX_DEPTH
    }

    pub fn needs_turn_from_parent(self, step: usize) -> bool {
        match self {
            Self::Main => false,
            Self::Delegate { granted_step, .. } => granted_step != Some(step),
        }
    }

    fn depth(self) -> usize {
        match self {
            Self::Main => 0,
            Self::Delegate { depth, .. } => depth,
        }
    }
}

/// A `Delegation` is the work of one call to a delegate, to begin or to take up again.
#[derive(Debug)]
pub struct Delegation {
    agent: Name,
    speaker: Name,
    depth: usize,
    thread: ThreadState,
    command: Command,
    records_offers: bool,
}

impl Delegation {
    /// Returns the machine that does the work, and the command to give it.
    ///
    /// The driver passes that machine's records to the parent as [`DelegateMessage::Records`].
    pub fn into_machine(self, team: &TeamSpec) -> Result<(Machine<'_>, Command), Error> {
        let mut machine = Machine::new(team, self.thread);
        machine.records_offers = self.records_offers;
        machine.role = Role::Delegate {
            agent: team.member(&self.agent)?,
            speaker: team.member(&self.speaker)?,
            depth: self.depth,
            granted_step: None,
        };
        Ok((machine, self.command))
    }
}

/// What a delegate tells its parent. It waits for a [`ParentAnswer`] before it goes on.
#[derive(Debug)]
pub enum DelegateMessage {
    /// The delegate has these records to store.
    Records(Vec<Record>),
    /// The delegate came to an [`Effect::AskParent`].
    Request(DelegateRequest),
    /// The delegate came to an [`Effect::Stall`]. Its call ends next.
    Stalled(Error),
}

/// What a delegate needs from its parent.
#[derive(Clone, Debug, PartialEq)]
pub enum DelegateRequest {
    /// It needs a turn, to call its model.
    Turn,
    /// It needs the ledger, to decide which of its calls may run.
    Ledger {
        /// The calls that it is about to start, and that must not run twice.
        intended: Vec<ToolCall>,
    },
}

/// A parent's answer to a [`DelegateMessage`].
#[derive(Debug, PartialEq)]
pub enum ParentAnswer {
    /// The message has been taken in, and any records are stored.
    Received,
    /// The delegate may call its model once.
    TurnGranted,
    /// No turn is left.
    TurnDenied,
    /// This is the ledger of the whole conversation.
    Ledger(Box<Ledger>),
}

// The delegate's side.
impl<'t> Machine<'t> {
    /// Returns the report in a delegate's outcome, or tells its parent why there is none.
    pub fn report(&self, outcome: &Outcome) -> Result<Json, String> {
        match (outcome.status, &outcome.output) {
            (Status::Completed, Some(Output::Json(report))) => Ok(report.clone()),
            (Status::Completed, Some(Output::Text(report))) => Ok(Json::string(report)),
            _ => Err(format!(
                "`{}` gave no report: {}.",
                self.root().id(),
                why_no_report(outcome)
            )),
        }
    }

    pub(super) fn ask_parent(&mut self, request: DelegateRequest) -> Progress {
        self.perform(Effect::AskParent(request), Awaiting::Parent)
    }

    pub(super) fn on_parent_answer(&mut self, answer: ParentAnswer) -> Progress {
        match answer {
            ParentAnswer::TurnGranted => {
                let step = self.run().steps.len();
                if let Role::Delegate { granted_step, .. } = &mut self.role {
                    *granted_step = Some(step);
                }
                self.call_model()
            }
            ParentAnswer::TurnDenied => self.finish_run(Status::TurnLimit, None),
            ParentAnswer::Ledger(ledger) => self.approve_and_run_given(self.open_calls(), &ledger),
            ParentAnswer::Received => Err(unexpected_input()),
        }
    }
}

// The parent's side.
impl<'t> Machine<'t> {
    /// Returns the work of a call to a delegate. One that has begun goes on from its own records.
    pub(super) fn delegation(
        &self,
        call: &OpenCall<'_>,
        delegate: &Delegate,
        key: &Name,
    ) -> Delegation {
        let state = self.state_of(call);
        let (thread, command) = match state.child() {
            Some(child) if child.run().is_some() => (child.clone(), Command::Resume),
            _ => {
                let thread = ThreadState::child(self.thread().context_for_delegates().clone());
                let task = task_of(&state.call.arguments, delegate);
                (thread, self.command_for_task(task, key))
            }
        };
        let speaker = match self.role {
            Role::Main => self.run().agent(),
            Role::Delegate { speaker, .. } => speaker.id(),
        };
        Delegation {
            agent: delegate.spec.to.clone(),
            speaker: speaker.clone(),
            depth: self.role.depth() + 1,
            thread,
            command,
            records_offers: self.records_offers,
        }
    }

    fn command_for_task(&self, task: Text, key: &Name) -> Command {
        let own_options = self.run().options();
        Command::Send(Box::new(NewRun {
            id: key.clone(),
            message: task.into(),
            options: RunOptions {
                max_turns: own_options.max_turns,
                max_handoffs: own_options.max_handoffs,
                ..RunOptions::default()
            },
            ..NewRun::default()
        }))
    }

    pub(super) fn on_delegate_message(
        &mut self,
        mut running: RunningCalls<'t>,
        call: usize,
        message: DelegateMessage,
    ) -> Progress {
        // What this delegate intended to start is in the ledger by now, or has come to nothing.
        running.intended.retain(|(owner, _)| *owner != call);

        match message {
            DelegateMessage::Request(request) => {
                return self.on_delegate_request(running, call, request);
            }
            DelegateMessage::Records(records) => self.record_for_delegate(call, records)?,
            DelegateMessage::Stalled(error) => running.stalled.push((call, error)),
        }
        self.answer_delegate(running, ParentAnswer::Received)
    }

    fn on_delegate_request(
        &mut self,
        mut running: RunningCalls<'t>,
        call: usize,
        request: DelegateRequest,
    ) -> Progress {
        if request == DelegateRequest::Turn {
            if running.delegate_turns_left == 0 {
                return self.answer_delegate(running, ParentAnswer::TurnDenied);
            }
            running.delegate_turns_left -= 1;
        }

        // A turn comes out of every ancestor's budget, and the outermost run has the last word.
        if self.role.is_delegate() {
            let awaiting = Awaiting::ParentForDelegate(running);
            return self.perform(Effect::AskParent(request), awaiting);
        }

        let answer = match request {
            DelegateRequest::Turn => ParentAnswer::TurnGranted,
            DelegateRequest::Ledger { intended } => {
                // Two delegates can ask before either has started, so an intention counts as a start.
                let mut ledger = Box::new(self.thread().ledger.clone());
                for (_, other) in &running.intended {
                    ledger.start(other, &Name::default());
                }
                running
                    .intended
                    .extend(intended.into_iter().map(|own| (call, own)));
                ParentAnswer::Ledger(ledger)
            }
        };
        self.answer_delegate(running, answer)
    }

    pub(super) fn answer_delegate(
        &mut self,
        running: RunningCalls<'t>,
        answer: ParentAnswer,
    ) -> Progress {
        self.perform(Effect::AnswerDelegate(answer), Awaiting::Calls(running))
    }

    /// Logs a delegate's records inside this thread's log.
    fn record_for_delegate(&mut self, call: usize, records: Vec<Record>) -> Result<(), Error> {
        for record in records {
            let entry = Box::new(record.entry);
            self.record(Entry::Delegated { call, entry })?;
        }
        Ok(())
    }

    pub(super) fn delegate_awaits_approval(&self, call: &OpenCall<'_>) -> bool {
        let Some(child) = self.state_of(call).child_run() else {
            return false;
        };
        child.status == Status::Suspended && !child.calls.awaiting_approval().is_empty()
    }

    /// Refuses to go on with a run whose delegate is an agent that the team has since lost.
    pub(super) fn check_delegates_exist(&self, run: &RunState) -> Result<(), Error> {
        for child in run.calls.child_runs().filter(|child| child.is_open()) {
            let id = child.agent();
            if self.team.find(id).is_none() {
                return Err(Error::new(
                    Code::UnknownAgent,
                    format!(
                        "a task of the thread is with the agent `{id}`, which is no longer in the team"
                    ),
                    format!(
                        "add `{id}` to the `aliases` of the agent that took its place, or cancel the run"
                    ),
                ));
            }
            self.check_delegates_exist(child)?;
        }
        Ok(())
    }

    /// Ends the run of a call's delegate, if that run is still open.
    pub(super) fn end_delegates_run(
        &mut self,
        call: &OpenCall<'_>,
        why: &str,
    ) -> Result<(), Error> {
        self.change_idle_delegate(call, |child| child.end_open_run(why))
    }

    /// Ends the calls that a delegate, at any depth, was running when its process died.
    ///
    /// This happens before any delegate goes on, so that each of them knows those outcomes to be
    /// unknown.
    pub(super) fn cut_off_delegates_calls(&mut self, call: &OpenCall<'_>) -> Result<(), Error> {
        self.change_idle_delegate(call, |child| {
            for call in child.open_calls() {
                if child.state_of(&call).may_have_had_effect() {
                    child.cut_off(&call, "its process stopped")?;
                } else {
                    child.cut_off_delegates_calls(&call)?;
                }
            }
            Ok(())
        })
    }

    /// Changes the open run of a delegate that no driver is running, and logs the change.
    fn change_idle_delegate(
        &mut self,
        call: &OpenCall<'_>,
        change: impl FnOnce(&mut Self) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let thread = match self.state_of(call).child() {
            Some(thread) if thread.has_open_run() => thread.clone(),
            _ => return Ok(()),
        };

        let mut child = Self::new(self.team, thread);
        child.journal.set_time(self.journal.now());
        change(&mut child)?;
        self.record_for_delegate(call.index, child.take_records())
    }
}

/// Returns what a delegate is sent: its task in words, or the JSON of a typed task.
fn task_of(arguments: &Json, delegate: &Delegate) -> Text {
    if delegate.spec.task.is_none()
        && let Ok(task) = read_plain_task(arguments)
    {
        return task;
    }
    arguments.as_str().into()
}

fn why_no_report(outcome: &Outcome) -> String {
    if let Some(block) = &outcome.blocked {
        return format!(
            "the guardrail `{}` blocked it: {}",
            block.guardrail, block.reason
        );
    }
    if let Some(error) = &outcome.error {
        return error.message().into();
    }
    match outcome.status {
        Status::TurnLimit => "it ran out of turns".into(),
        status => format!("it is {status}"),
    }
}
