//! The run loop's decisions.
//!
//! Whatever comes in is first written down as records and folded into the thread. What to do next is then read from
//! the thread alone, so going on after a pause, a crash or a move to another machine needs no code of its own.

mod calls;
mod command;
mod delegation;
mod guard;
mod interface;
mod routing;
mod send;
mod transfer;
mod turn;

use std::sync::Arc;

pub use self::command::{Command, Contention};
pub use self::delegation::Delegation;
use self::delegation::{Errand, Family};
pub use self::interface::{
    Check, CheckResult, Effect, Input, Invocation, ModelCall, Route, Subject, ToolEnd,
};
pub use self::send::{NewRun, WhenBusy};
pub(crate) use self::transfer::ALREADY_TRANSFERRING;
use crate::team::Member;
use crate::thread::{Phase, Run};
use crate::{
    AfterAnswer, Blueprint, Code, Entry, Error, Event, Json, Mover, Outcome, Record, Reply, Spend,
    Status, Text, ThreadState, Timestamp, ToolSpec,
};

/// Carries out one [`Command`] on a thread. Equal inputs at equal times give equal records and effects.
pub struct Machine<'t> {
    team: &'t Blueprint,
    /// The agent whose guardrails and output schema govern: the team's root, or on a child thread the delegate.
    root: &'t Member,
    errand: Option<Errand>,
    family: Family,
    thread: ThreadState,
    now: Timestamp,
    unsaved: Vec<Record>,
    /// The events of the unsaved records, if anyone listens.
    events: Option<Vec<Event>>,
    awaiting: Awaiting,
    /// The run whose outcome answers the command, if not the latest.
    replayed: Option<usize>,
    /// What has been worked out for the acting agent since it received the conversation.
    stretch: Stretch,
    /// What guardrails spent before there was a run to book it to.
    unbooked: Vec<Spend>,
}

#[derive(Default)]
struct Stretch {
    has_asked_router: bool,
    instructions: Option<Text>,
    remote_tools: Option<Vec<Arc<ToolSpec>>>,
}

/// The effect in flight, with what must not be logged before it is answered.
enum Awaiting {
    Command,
    InputVerdict(Box<NewRun>),
    RepeatVerdict(Box<NewRun>),
    ArrivalVerdict,
    RemoteTools,
    Route,
    Reply,
    OutputVerdict(Box<Reply>),
    CallVerdict(usize),
    Tools(Vec<usize>),
    Nothing,
}

/// The next effect, or none if records were added and the thread must be looked at again.
type Progress = Result<Option<Effect>, Error>;

impl<'t> Machine<'t> {
    /// With `observed`, it also collects events.
    pub fn new(team: &'t Blueprint, thread: ThreadState, observed: bool) -> Self {
        Self {
            team,
            root: team.root(),
            errand: None,
            family: Family::default(),
            thread,
            now: 0,
            unsaved: Vec::new(),
            events: observed.then(Vec::new),
            awaiting: Awaiting::Command,
            replayed: None,
            stretch: Stretch::default(),
            unbooked: Vec::new(),
        }
    }

    /// Takes the command, or the answer to the last effect. The driver must store [`Machine::take_records`] before it
    /// performs the effect. After an error nothing more is to be stored.
    pub fn step(&mut self, input: Input, now: Timestamp) -> Result<Effect, Error> {
        self.now = now;
        if self.errand.is_some() {
            self.share_doubts();
        }
        let effect = self.decide_next(input);
        if self.errand.is_none() {
            self.share_doubts();
        }
        effect
    }

    fn decide_next(&mut self, input: Input) -> Result<Effect, Error> {
        let mut progress = match (
            std::mem::replace(&mut self.awaiting, Awaiting::Nothing),
            input,
        ) {
            (Awaiting::Command, Input::Command(command)) => Ok(self.begin(command)?),
            (Awaiting::InputVerdict(run), Input::Verdict(verdict)) => {
                Ok(self.on_input_verdict(run, verdict)?)
            }
            (Awaiting::RepeatVerdict(run), Input::Verdict(verdict)) => {
                Ok(self.on_repeat_verdict(run, verdict)?)
            }
            (Awaiting::RepeatVerdict(_), Input::Cancel) => return Err(Command::busy()),
            (Awaiting::InputVerdict(run), Input::Cancel) => Ok(self.start_cancelled(*run)?),
            (Awaiting::ArrivalVerdict, Input::Verdict(verdict)) => self.on_arrival_verdict(verdict),
            // Failing would close calls that may have been approved. Left as if interrupted, the run can be resumed.
            (Awaiting::RemoteTools, Input::RemoteTools(Err(error)))
                if matches!(self.run().phase, Phase::Calling(_)) =>
            {
                return Ok(Effect::Stall(error));
            }
            (Awaiting::RemoteTools, Input::RemoteTools(tools)) => self.on_remote_tools(tools),
            (Awaiting::Route, Input::Routed(choice)) => self.on_route(choice),
            (Awaiting::Reply, Input::Reply(Ok(reply))) => self.on_reply(reply),
            (Awaiting::Reply, Input::Reply(Err(error))) => self.on_model_error(error),
            (Awaiting::OutputVerdict(reply), Input::Verdict(verdict)) => {
                self.on_output_verdict(*reply, verdict)
            }
            (Awaiting::OutputVerdict(reply), Input::Cancel) => {
                self.withhold(*reply).and_then(|()| self.cancel())
            }
            (Awaiting::CallVerdict(call), Input::Verdict(verdict)) => {
                self.on_call_verdict(call, verdict)
            }
            (Awaiting::Tools(running), Input::ToolEnded(call, end)) => {
                self.on_tool_end(running, call, end)
            }
            (Awaiting::Tools(running), Input::Delegated(call, records)) => self
                .adopt(call, records)
                .and_then(|()| self.wait_for_tools(running)),
            (Awaiting::Tools(running), Input::Stalled(call, error)) => {
                self.family.stalled.push((call, error));
                self.wait_for_tools(running)
            }
            (Awaiting::Command | Awaiting::Nothing, Input::Cancel) => Ok(Some(Effect::Stop)),
            (_, Input::Cancel) => self.cancel(),
            _ => {
                return Err(Error::new(
                    Code::WrongState,
                    "the input answers no effect",
                    "report this as a bug",
                ));
            }
        };
        loop {
            progress = match progress {
                Ok(Some(effect)) => return Ok(effect),
                Ok(None) => self.advance(),
                Err(error) => Ok(self.fail(error)?),
            };
        }
    }

    /// The records added since the last call. They must be stored all or none.
    pub fn take_records(&mut self) -> Vec<Record> {
        std::mem::take(&mut self.unsaved)
    }

    /// The events of those records, to pass on once they are stored.
    pub fn take_events(&mut self) -> Vec<Event> {
        self.events.as_mut().map(std::mem::take).unwrap_or_default()
    }

    /// The thread with all records so far.
    pub fn thread(&self) -> &ThreadState {
        &self.thread
    }

    /// The outcome that answers the command, if the thread has a run, and the thread.
    pub fn finish(self) -> (Option<Outcome>, ThreadState) {
        let run = self
            .replayed
            .and_then(|index| self.thread.runs().get(index))
            .or(self.thread.run());
        (run.map(Run::outcome), self.thread)
    }

    fn advance(&mut self) -> Progress {
        let Some(run) = self
            .thread
            .run()
            .filter(|run| run.status == Status::Running)
        else {
            return Ok(Some(Effect::Stop));
        };
        let agent = self.acting()?;
        match run.phase {
            _ if run.block.is_some() => self.finish_run(Status::Blocked, None),
            _ if agent.spec.human && !matches!(run.phase, Phase::Calling(_)) => {
                self.finish_run(Status::WithHuman, None)
            }
            Phase::Arrived => self.check_arrival(),
            Phase::Answered(_) => self.judge_answer(),
            Phase::Ready if self.may_ask_router(agent) => self.ask_router(agent),
            _ if agent.spec.has_remote_tools && self.stretch.remote_tools.is_none() => self
                .request(
                    Awaiting::RemoteTools,
                    Effect::ListTools { agent: agent.index },
                ),
            Phase::Ready => self.ask_model(),
            Phase::Calling(by) => self.settle_calls(by),
        }
    }

    fn record(&mut self, entry: Entry) -> Result<(), Error> {
        let record = Record::new(self.now, entry);
        self.thread.apply(&record)?;
        if let Some(events) = &mut self.events {
            events.extend(Event::of(&record, &self.thread));
        }
        self.unsaved.push(record);
        Ok(())
    }

    fn proceed(&mut self, entry: Entry) -> Progress {
        self.record(entry).map(|()| None)
    }

    fn request(&mut self, awaiting: Awaiting, effect: Effect) -> Progress {
        self.awaiting = awaiting;
        Ok(Some(effect))
    }

    fn run(&self) -> &Run {
        self.thread
            .run()
            .expect("only commands are handled before the first run")
    }

    fn acting(&self) -> Result<&'t Member, Error> {
        self.team.member(self.run().agent())
    }

    fn finish_run(&mut self, status: Status, output: Option<Json>) -> Progress {
        self.record(Entry::RunFinished {
            status,
            error: None,
            output,
        })?;
        let (agent, root) = (self.acting()?, self.root);
        let returns = agent.spec.after_answer == AfterAnswer::Return && self.errand.is_none();
        if status == Status::Completed && returns && agent.index != root.index {
            self.move_to(
                root,
                Mover::Return,
                agent.edge_to(&root.spec.id),
                Text::default(),
            )?;
        }
        Ok(None)
    }

    fn fail(&mut self, error: Error) -> Progress {
        if self.thread.run().is_none_or(|run| !run.is_open()) {
            return Err(error);
        }
        self.close_calls("the run failed")?;
        self.proceed(Entry::RunFinished {
            status: Status::Failed,
            error: Some(error),
            output: None,
        })
    }

    fn cancel(&mut self) -> Progress {
        self.end_open_run("the run was cancelled").map(|()| None)
    }

    /// Ends a run that is at work, waits, or was cut short by a crash.
    fn end_open_run(&mut self, why: &str) -> Result<(), Error> {
        if self.thread.run().is_some_and(Run::is_open) {
            self.close_calls(why)?;
            self.record(Entry::RunFinished {
                status: Status::Cancelled,
                error: None,
                output: None,
            })?;
        }
        Ok(())
    }
}
