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
//! 4. `confirmation.rs` and `approval.rs` suspend the run if the user or an operator must decide.
//! 5. `calls.rs` has the driver run the calls, and `results.rs` logs what came of them.
//! 6. `transfer.rs` logs the move, once the receiver's tool in `arrival_tool.rs` has succeeded, and
//!    with the view that `receiver_view.rs` works out.
//! 7. `arrival.rs` has the receiver's input guardrails check what it is about to be sent.
//! 8. `turn.rs` builds the receiver's request.

mod amendment;
mod answer;
mod approval;
mod arrival;
mod arrival_tool;
mod attempts;
mod call_loops;
mod calls;
mod command;
mod confirmation;
mod contention;
mod delegation;
mod finish;
mod guardrails;
mod interface;
mod joining;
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
mod terms;
mod toolset;
mod transfer;
mod turn;
mod version;

use std::collections::VecDeque;
use std::sync::Arc;

use self::amendment::Amendment;
use self::arrival::Carried;
use self::attempts::Attempts;
use self::calls::RunningCalls;
pub use self::command::Command;
pub use self::contention::{Contention, FinishedRun};
use self::delegation::Role;
pub use self::delegation::{DelegateMessage, DelegateRequest, Delegation, ParentAnswer};
pub use self::interface::{
    Check, CheckFailure, CheckResult, Draft, Effect, FailedModel, Input, Invocation, ModelCall,
    ModelEnd, OnBlock, RouterCall, RouterChoice, Subject, Target, ToolEnd, Withheld,
};
use self::journal::Journal;
pub use self::new_run::{NewRun, Precheck, WhenBusy};
use self::results::UncheckedResult;
use self::routing::WhoseRouter;
use self::send::IncomingMessage;
pub use self::terms::Terms;
use self::toolset::{Listing, OpenCall};
pub(crate) use self::transfer::Rule;
pub use self::version::Version;
use crate::error::{Code, Error};
use crate::event::Event;
use crate::log::{Entry, Record, Timestamp};
use crate::message::UserMessage;
use crate::outcome::{Outcome, Status};
use crate::reply::Reply;
use crate::team::{AgentIndex, Member, Schema, TeamSpec, ToolSpec};
use crate::text::{Name, Text};
use crate::thread::{GivenContext, Phase, RunState, ThreadState};

/// A `Machine` carries out one [`Command`] on a thread.
///
/// The driver calls [`step`](Self::step) with the command, stores the new records, performs the
/// effect, and calls `step` again with what came of that, until the effect is [`Effect::Stop`].
pub struct Machine<'t> {
    team: &'t TeamSpec,
    role: Role<'t>,
    journal: Journal,
    awaiting: Awaiting<'t>,
    terms: Option<Box<Terms>>,
    agent_cache: AgentCache,
    /// The checker for the output schema that the caller gave this run, once it is known.
    run_output: Option<Schema>,
    /// Whether a message that was to join the run has turned out not to. Those behind it must wait.
    has_stopped_joining: bool,
    records_offers: bool,
    /// When the caller gave the command, if the driver has said so.
    received_at: Option<Timestamp>,
}

/// What has been worked out for the acting agent since it received the conversation.
#[derive(Default)]
struct AgentCache {
    last_asked_router: Option<WhoseRouter>,
    /// Whether this machine has given an arrival tool its chance. If that failed, it fails the run.
    has_tried_arrival_tool: bool,
    /// The last part of what came with the conversation that the agent's guardrails have checked.
    checked: Option<Carried>,
    instructions: Option<Text>,
    /// The digest of the agent's own part of them, if the machine records offers.
    instructions_digest: Option<Name>,
    /// The tools that the agent's sources offer.
    listed_tools: Option<Vec<Arc<ToolSpec>>>,
    listing: Listing,
    /// The tool of a call that was cut from the latest reply, since it may only have been quoted.
    doubtful_call: Option<Name>,
}

/// The input that the machine waits for, with what must not be logged until that input comes.
enum Awaiting<'t> {
    Command,
    /// The verdict on a new message, or on a message of the history that a client sent with it.
    InputCheck(Box<IncomingMessage>),
    /// The verdict on a message that was sent again, to compare it with the first one.
    ResendCheck(Box<IncomingMessage>),
    /// The tools among which is the one that an approver has given other arguments.
    AmendedTool(Box<Amendment>),
    /// The verdict on those arguments.
    AmendmentCheck(Box<Amendment>),
    /// The verdict of a receiver's input guardrails.
    ArrivalCheck,
    /// That verdict for a run that was cut short, and whose place a checked message is to take.
    LateArrivalCheck(Box<IncomingMessage>, UserMessage),
    /// Their verdict on what came with the user's message.
    CarriedCheck(Carried),
    ToolList,
    RouterChoice(WhoseRouter),
    Reply(Attempts),
    /// The verdict on a reply, of which the user has already seen `shown`.
    OutputCheck {
        reply: Box<Reply>,
        shown: Text,
    },
    /// The messages that wait for the thread.
    Messages,
    /// The verdict on the first of these messages, which are to join the run.
    JoinCheck(VecDeque<NewRun>),
    CallCheck(OpenCall<'t>),
    /// The verdict on the question that the user is to be asked about a call.
    QuestionCheck(OpenCall<'t>),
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
            terms: None,
            agent_cache: AgentCache::default(),
            run_output: None,
            has_stopped_joining: false,
            records_offers: false,
            received_at: None,
        }
    }

    /// Makes the machine derive events from its records, for [`Machine::take_events`].
    pub fn enable_events(&mut self) {
        self.journal.enable_events();
    }

    /// Has the command meet these terms.
    pub fn set_terms(&mut self, terms: Box<Terms>) {
        self.terms = Some(terms);
    }

    /// Makes the record of each request say what the model was offered, for those who read it later.
    pub fn record_offers(&mut self) {
        self.records_offers = true;
    }

    /// Says when the caller gave the command, so that a run can log how long its message waited.
    pub fn set_received_at(&mut self, time: Timestamp) {
        self.received_at = Some(time);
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
            Awaiting::AmendedTool(amendment) => Ok(self.on_amended_tool(*amendment, input)?),
            Awaiting::AmendmentCheck(amendment) => Ok(self.on_amendment_check(*amendment, input)?),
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
            | Awaiting::AmendedTool(_)
            | Awaiting::AmendmentCheck(_)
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
            (Awaiting::RouterChoice(whose), Input::Routed(choice)) => {
                self.on_router_choice(whose, choice)
            }
            (Awaiting::Reply(attempts), Input::ModelEnded { end, shown, failed }) => {
                self.on_model_end(attempts, end, shown, &failed)
            }
            (Awaiting::OutputCheck { reply, .. }, Input::Checked(result)) => {
                self.on_output_check(*reply, result)
            }
            (Awaiting::Messages, Input::Messages(waiting)) => self.on_messages(waiting),
            (Awaiting::JoinCheck(waiting), Input::Checked(result)) => {
                self.on_join_check(waiting, result)
            }
            (Awaiting::QuestionCheck(call), Input::Checked(result)) => {
                self.on_question_check(&call, result)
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
            Phase::Arriving => self.settle_arrival_call(),
            Phase::Ready if self.is_arrival_tool_due(agent) => self.call_due_arrival_tool(agent),
            Phase::Arrived | Phase::Ready | Phase::Answered(_) if agent.is_human() => {
                self.finish_run(Status::WithHuman, None)
            }
            Phase::Arrived => self.check_arrival(),
            Phase::Ready if let Some(whose) = self.due_router(agent) => {
                self.ask_router(agent, whose)
            }
            Phase::Ready if self.must_check_carried(agent) => self.check_carried(agent),
            Phase::Ready if let Some(handoff) = self.onward_handoff(agent) => {
                self.route_onward(handoff)
            }
            Phase::Ready if self.must_list_tools(agent) => self.list_tools(agent),
            Phase::Ready => self.call_model(),
            Phase::Answered(_) => self.judge_answer(),
        }
    }

    /// Logs an entry.
    fn record(&mut self, entry: Entry) -> Result<(), Error> {
        if entry.may_change_context() {
            self.agent_cache.instructions = None;
            self.agent_cache.listing = Listing::OfEarlierContext;
        }
        self.journal.record(entry)
    }

    /// Logs an entry, and has the thread looked at again.
    fn record_and_continue(&mut self, entry: Entry) -> Progress {
        self.record(entry)?;
        Ok(Next::Continue)
    }

    fn change_context(&mut self, given: GivenContext) -> Result<(), Error> {
        self.record(Entry::ContextChanged {
            context: given.base,
            overrides: given.overrides,
        })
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
}

/// The error for a driver that answers an effect which the machine did not ask for.
fn unexpected_input() -> Error {
    Error::new(
        Code::Internal,
        "the input answers no effect",
        "report this as a bug",
    )
}
