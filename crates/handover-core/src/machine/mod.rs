//! The run loop's decisions.
//!
//! Whatever comes in is first written down as records and folded into the thread. What to do next
//! is then read from the thread alone, so going on after a pause, a crash or a move to another
//! process needs no code of its own.
//!
//! A transfer passes through these files in order:
//!
//! 1. `turn.rs` takes the model's reply, has `repairing.rs` mend its slips, and logs it.
//! 2. `screening.rs` checks each call against its schema, the loop rules and the guardrails.
//! 3. `repeats.rs` answers the calls that would only repeat an earlier one.
//! 4. `approval.rs` suspends the run if a call needs a person's decision.
//! 5. `calls.rs` has the driver run the calls, and `results.rs` logs what came of them.
//! 6. `transfer.rs` logs the move, with the view that `receiver_view.rs` works out.
//! 7. `arrival.rs` has the receiver's input guardrails check what it is about to be sent.
//! 8. `turn.rs` builds the receiver's request.

mod answer;
mod approval;
mod arrival;
mod attempts;
mod call_loops;
mod calls;
mod command;
mod contention;
mod delegation;
mod guardrails;
mod interface;
mod journal;
mod narrowing;
mod new_run;
mod people;
mod precheck;
mod receiver_view;
mod recovery;
mod repairing;
mod repeats;
mod resend;
mod results;
mod routing;
mod screening;
mod send;
mod start;
mod toolset;
mod transfer;
mod turn;

use std::sync::Arc;

use self::arrival::Carried;
use self::attempts::Attempts;
use self::calls::RunningCalls;
pub use self::command::Command;
pub use self::contention::{Contention, FinishedRun};
use self::delegation::Role;
pub use self::delegation::{DelegateMessage, DelegateRequest, Delegation, ParentAnswer};
pub use self::interface::{
    Check, CheckFailure, CheckResult, Effect, FailedModel, Input, Invocation, ModelCall, ModelEnd,
    OnBlock, RouterCall, RouterChoice, Subject, Target, ToolEnd, Withheld,
};
use self::journal::Journal;
pub use self::new_run::{NewRun, Precheck, WhenBusy};
use self::results::UncheckedResult;
use self::send::IncomingMessage;
use self::toolset::OpenCall;
pub(crate) use self::transfer::Rule;
use crate::error::{Code, Error};
use crate::event::Event;
use crate::json::Json;
use crate::log::{Entry, Mover, Record, Stage, Timestamp};
use crate::message::UserMessage;
use crate::outcome::{Outcome, Status};
use crate::reply::Reply;
use crate::team::{AfterAnswer, AgentIndex, Member, Schema, TeamSpec, ToolSpec};
use crate::text::{Name, Text};
use crate::thread::{Phase, RunState, ThreadState};

/// A `Machine` carries out one [`Command`] on a thread.
///
/// The driver calls [`step`](Self::step) with the command, stores the new records, performs the
/// effect, and calls `step` again with what came of that, until the effect is [`Effect::Stop`].
pub struct Machine<'t> {
    team: &'t TeamSpec,
    role: Role<'t>,
    journal: Journal,
    awaiting: Awaiting<'t>,
    agent_cache: AgentCache,
    /// The checker for the output schema that the caller gave this run, once it is known.
    run_output: Option<Schema>,
}

/// What has been worked out for the acting agent since it received the conversation.
#[derive(Default)]
struct AgentCache {
    has_asked_router: bool,
    /// The last part of what came with the conversation that the agent's guardrails have checked.
    checked: Option<Carried>,
    instructions: Option<Text>,
    /// The tools that the agent's sources offer.
    listed_tools: Option<Vec<Arc<ToolSpec>>>,
    /// Whether one of those has run since they were listed, and so may have changed them.
    has_called_listed_tools: bool,
}

/// The input that the machine waits for, with what must not be logged until that input comes.
enum Awaiting<'t> {
    Command,
    /// The verdict on a new message, or on a message of the history that a client sent with it.
    InputCheck(Box<IncomingMessage>),
    /// The verdict on a message that was sent again, to compare it with the first one.
    ResendCheck(Box<IncomingMessage>),
    /// The verdict of a receiver's input guardrails.
    ArrivalCheck,
    /// That verdict for a run that was cut short, and whose place a checked message is to take.
    LateArrivalCheck(Box<IncomingMessage>, UserMessage),
    /// Their verdict on what came with the user's message.
    CarriedCheck(Carried),
    ToolList,
    RouterChoice,
    Reply(Attempts),
    /// The verdict on a reply, of which the user has already seen `shown`.
    OutputCheck {
        reply: Box<Reply>,
        shown: Text,
    },
    CallCheck(OpenCall<'t>),
    /// The end of a running call, or a message from a delegate.
    Calls(RunningCalls<'t>),
    /// The verdict on the result of one call, while the others go on.
    ResultCheck(RunningCalls<'t>, Box<UncheckedResult<'t>>),
    /// The parent's answer to a request of this delegate.
    Parent,
    /// The parent's answer to a request that this delegate passed up for a delegate of its own.
    ParentForDelegate(RunningCalls<'t>),
    /// Nothing, because the command is done. Its outcome is that of the latest run.
    Nothing,
    /// Nothing, because the run with this index did the command's work before.
    NothingSince(usize),
    /// Nothing, because the message was turned away with this outcome, which is not logged.
    NothingLogged(Box<Outcome>),
}

/// What a part of the machine wants to happen next.
enum Next {
    /// The driver is to perform this effect.
    Perform(Effect),
    /// The thread is to be looked at again, since records may have been added.
    Continue,
}

/// What happens next, or why the command cannot go on.
type Progress = Result<Next, Error>;

impl<'t> Machine<'t> {
    /// Creates a machine that waits for its command.
    pub fn new(team: &'t TeamSpec, thread: ThreadState) -> Self {
        Self {
            team,
            role: Role::Main,
            journal: Journal::new(thread),
            awaiting: Awaiting::Command,
            agent_cache: AgentCache::default(),
            run_output: None,
        }
    }

    /// Makes the machine derive events from its records, for [`Machine::take_events`].
    pub fn enable_events(&mut self) {
        self.journal.enable_events();
    }

    /// Takes the command, or the answer to the last effect, and returns the next effect.
    ///
    /// The driver must store [`Machine::take_records`] before it performs that effect.
    ///
    /// # Errors
    ///
    /// Returns an error if the command is refused. Nothing more is to be stored after that. A run
    /// that fails is no error here: its failure is logged, and shows in its outcome.
    pub fn step(&mut self, input: Input, now: Timestamp) -> Result<Effect, Error> {
        self.journal.set_time(now);

        let mut progress = match std::mem::replace(&mut self.awaiting, Awaiting::Nothing) {
            // No run has begun in these states, so an error refuses the command.
            Awaiting::Command => Ok(self.on_command(input)?),
            Awaiting::InputCheck(message) => Ok(self.on_input_check(message, input)?),
            Awaiting::ResendCheck(message) => Ok(self.on_resend_check(message, input)?),
            Awaiting::LateArrivalCheck(message, checked) => {
                Ok(self.on_late_arrival_check(*message, checked, input)?)
            }
            Awaiting::Nothing | Awaiting::NothingSince(_) | Awaiting::NothingLogged(_) => {
                return Err(unexpected_input());
            }
            awaiting => self.on_input_in_run(awaiting, input),
        };

        loop {
            progress = match progress {
                Ok(Next::Perform(effect)) => return Ok(effect),
                Ok(Next::Continue) => self.advance(),
                Err(error) => Ok(self.fail_run(error)?),
            };
        }
    }

    /// Returns the records that were added since the last call. They must be stored all or none.
    pub fn take_records(&mut self) -> Vec<Record> {
        self.journal.take_records()
    }

    /// Returns the events of those records, which are to be passed on once the records are stored.
    pub fn take_events(&mut self) -> Vec<Event> {
        self.journal.take_events()
    }

    /// Returns the thread with all records so far.
    pub fn thread(&self) -> &ThreadState {
        self.journal.thread()
    }

    /// Returns the thread, for a later command to start from.
    pub fn into_thread(self) -> ThreadState {
        self.journal.into_thread()
    }

    /// Returns the outcome that answers the command, if the thread has a run.
    pub fn outcome(&self) -> Option<Outcome> {
        match &self.awaiting {
            Awaiting::NothingLogged(outcome) => Some(Outcome::clone(outcome)),
            _ => self.commands_run().map(RunState::outcome),
        }
    }

    /// Returns the id of the run that the command is about, once that is known.
    pub fn run_id(&self) -> Option<&Name> {
        match &self.awaiting {
            Awaiting::Command
            | Awaiting::InputCheck(_)
            | Awaiting::ResendCheck(_)
            | Awaiting::LateArrivalCheck(..) => None,
            Awaiting::NothingLogged(outcome) => Some(&outcome.run),
            _ => Some(&self.commands_run()?.id),
        }
    }

    fn commands_run(&self) -> Option<&RunState> {
        match self.awaiting {
            Awaiting::NothingSince(index) => self.thread().runs().get(index),
            _ => self.thread().run(),
        }
    }

    /// Returns the agent for which the last effect is performed.
    ///
    /// There is none before a run has begun, and none while a receiver's input guardrails have yet
    /// to admit the conversation.
    pub fn acting_agent(&self) -> Option<AgentIndex> {
        match self.awaiting {
            Awaiting::Command
            | Awaiting::InputCheck(_)
            | Awaiting::ResendCheck(_)
            | Awaiting::ArrivalCheck
            | Awaiting::LateArrivalCheck(..)
            | Awaiting::Nothing
            | Awaiting::NothingSince(_)
            | Awaiting::NothingLogged(_) => None,
            _ => Some(self.acting().ok()?.index),
        }
    }

    /// Passes the answer to an effect to the part of the machine that asked for it.
    fn on_input_in_run(&mut self, awaiting: Awaiting<'t>, input: Input) -> Progress {
        match (awaiting, input) {
            (Awaiting::ArrivalCheck, Input::Checked(result)) => self.on_arrival_check(result),
            (Awaiting::CarriedCheck(part), Input::Checked(result)) => {
                self.on_carried_check(part, result)
            }
            (Awaiting::ToolList, Input::ToolsListed(tools)) => self.on_tools_listed(tools),
            (Awaiting::RouterChoice, Input::Routed(choice)) => self.on_router_choice(choice),
            (Awaiting::Reply(attempts), Input::ModelEnded { end, shown, failed }) => {
                self.on_model_end(attempts, end, shown, &failed)
            }
            (Awaiting::OutputCheck { reply, .. }, Input::Checked(result)) => {
                self.on_output_check(*reply, result)
            }
            (Awaiting::CallCheck(call), Input::Checked(result)) => {
                self.on_call_check(&call, result)
            }
            (Awaiting::Calls(running), Input::ToolEnded { call, end }) => {
                self.on_tool_end(running, call, end)
            }
            (Awaiting::Calls(running), Input::FromDelegate { call, message }) => {
                self.on_delegate_message(running, call, message)
            }
            (Awaiting::ResultCheck(running, unchecked), Input::Checked(result)) => {
                self.on_result_check(running, *unchecked, result)
            }
            (Awaiting::Parent, Input::FromParent(answer)) => self.on_parent_answer(answer),
            (Awaiting::ParentForDelegate(running), Input::FromParent(answer)) => {
                self.answer_delegate(running, answer)
            }
            (Awaiting::OutputCheck { reply, shown }, Input::Cancel) => {
                self.cancel_reply(*reply, shown)
            }
            (Awaiting::Calls(running), Input::CancelUnstarted) => self.cancel_unstarted(&running),
            (_, Input::Cancel) => self.cancel_run(),
            (_, Input::Fail(error)) => Err(error),
            _ => Err(unexpected_input()),
        }
    }

    /// Reads from the thread what the run has to do next.
    fn advance(&mut self) -> Progress {
        if self
            .thread()
            .run()
            .is_none_or(|run| run.status != Status::Running)
        {
            return Ok(Next::Perform(Effect::Stop));
        }
        let agent = self.acting()?;
        let run = self.run();

        if run.result.block.is_some() {
            return self.finish_blocked_run();
        }
        match run.phase {
            Phase::Calling(_) if self.must_list_tools(agent) => self.list_tools(agent),
            Phase::Calling(_) => self.settle_calls(),
            Phase::Arrived | Phase::Ready | Phase::Answered(_) if agent.is_human() => {
                self.finish_run(Status::WithHuman, None)
            }
            Phase::Arrived => self.check_arrival(),
            Phase::Ready if self.may_ask_router(agent) => self.ask_router(agent),
            Phase::Ready if self.must_check_carried(agent) => self.check_carried(agent),
            Phase::Ready if self.must_list_tools(agent) => self.list_tools(agent),
            Phase::Ready => self.call_model(),
            Phase::Answered(_) => self.judge_answer(),
        }
    }

    /// Logs an entry.
    fn record(&mut self, entry: Entry) -> Result<(), Error> {
        self.journal.record(entry)
    }

    /// Logs an entry, and has the thread looked at again.
    fn record_and_continue(&mut self, entry: Entry) -> Progress {
        self.record(entry)?;
        Ok(Next::Continue)
    }

    /// Hands an effect to the driver, and notes which input must answer it.
    fn perform(&mut self, effect: Effect, awaiting: Awaiting<'t>) -> Progress {
        self.awaiting = awaiting;
        Ok(Next::Perform(effect))
    }

    /// Returns the latest run.
    fn run(&self) -> &RunState {
        let run = self.thread().run();
        run.expect("only commands are handled before the first run")
    }

    /// Returns the agent that the latest run is with.
    fn acting(&self) -> Result<&'t Member, Error> {
        self.team.member(self.run().agent())
    }

    /// Returns the agent whose guardrails and output schema govern the whole run.
    ///
    /// That is the team's root, or on a child thread the delegate.
    fn root(&self) -> &'t Member {
        match self.role {
            Role::Main => self.team.root(),
            Role::Delegate { agent, .. } => agent,
        }
    }

    fn finish_run(&mut self, status: Status, output: Option<Json>) -> Progress {
        self.record(Entry::RunFinished {
            status,
            error: None,
            output,
        })?;
        if status != Status::Suspended && !self.role.is_delegate() {
            self.pass_thread_on(status)?;
        }
        Ok(Next::Continue)
    }

    fn finish_blocked_run(&mut self) -> Progress {
        let request = &self.run().request;
        let block = self.run().result.block.as_ref();
        let was_message_blocked = block.is_some_and(|block| block.stage == Stage::Input);

        // A blocked message changes nothing, so the context that came with it goes too.
        if was_message_blocked && request.context != request.earlier_context {
            let context = request.earlier_context.clone();
            self.record(Entry::ContextChanged { context })?;
        }
        self.finish_run(Status::Blocked, None)
    }

    /// Gives the thread to the agent that is to get the next message, if that is another one.
    fn pass_thread_on(&mut self, status: Status) -> Result<(), Error> {
        if self.run().options().alone {
            return self.return_to_owner();
        }

        let agent = self.acting()?;
        let root = self.root();
        let returns = status == Status::Completed && agent.spec.after_answer == AfterAnswer::Return;
        if !returns || agent.index == root.index {
            return Ok(());
        }
        let handoff = agent.handoff_to(root.id());
        self.move_to(root, Mover::Return, handoff, Text::default())
    }

    /// Ends the open run as failed. With no open run, the error refuses the command.
    fn fail_run(&mut self, error: Error) -> Progress {
        if !self.thread().has_open_run() {
            return Err(error);
        }
        self.close_calls("the run failed")?;
        self.record_and_continue(Entry::RunFinished {
            status: Status::Failed,
            error: Some(error),
            output: None,
        })
    }

    fn cancel_run(&mut self) -> Progress {
        if self.thread().has_open_run() {
            self.move_on_from_run("the run was cancelled")?;
            self.return_to_owner()?;
        }
        Ok(Next::Continue)
    }

    /// Ends the run as cancelled, if it is at work, waits, or was cut short by a crash.
    fn end_open_run(&mut self, why: &str) -> Result<(), Error> {
        if self.thread().has_open_run() {
            self.close_calls(why)?;
            self.record(Entry::RunFinished {
                status: Status::Cancelled,
                error: None,
                output: None,
            })?;
        }
        Ok(())
    }

    /// Ends the open run, and shows the agent any reply that was cut off, since the thread moves on.
    fn move_on_from_run(&mut self, why: &str) -> Result<(), Error> {
        self.end_open_run(why)?;

        let run = self.thread().run();
        if run.is_some_and(|run| !run.unkept_cut_reply().is_empty()) {
            self.record(Entry::CutReplyKept {})?;
        }
        Ok(())
    }
}

/// The error for a driver that answers an effect which the machine did not ask for.
fn unexpected_input() -> Error {
    Error::new(
        Code::Internal,
        "the input answers no effect",
        "report this as a bug",
    )
}
