//! The one run loop. It asks the core what to do, stores what the core wrote, and does it.
//!
//! The library, the command, the server and every delegate run through [`Driver::drive`].

mod agent_middleware;
mod calls;
mod delegates;
mod fence;
mod joining;
mod lease;
mod model_call;
mod storing;
mod unstored_results;

use std::pin::{Pin, pin};
use std::sync::Arc;

use handover_core::{
    AgentIndex, Check, CheckResult, Command, Draft, Effect, Error, EventKind, Input, Machine,
    ModelEnd, Name, Outcome, Record, RouterCall, RouterChoice, Stage, Text, ThreadState,
};
use tokio_util::sync::CancellationToken;
use tracing::{Instrument, Span};

use self::calls::CallRunner;
use self::delegates::ParentLink;
use self::fence::Fence;
pub(super) use self::lease::ThreadLease;
use self::unstored_results::UnstoredResults;
use crate::guardrail::{self, Vault};
use crate::model::Request;
use crate::plumbing::clock::now;
use crate::router::RouteRequest;
use crate::run::listeners::{Listeners, RequestObserver};
use crate::run::logging;
use crate::team::Team;

/// What a run shares with its calls and its delegates.
#[derive(Clone, Default)]
pub(super) struct Scope {
    /// The stored thread, if any.
    pub thread: Option<Name>,
    /// The id of the outermost run, once it has started a call.
    pub run: Option<Name>,
    pub fence: Option<Arc<Fence>>,
    /// The thread's masked values, if the team restores any.
    pub vault: Option<Arc<Vault>>,
    pub request_observer: Option<RequestObserver>,
    /// The id of the delegate's thread, for a delegate.
    pub child: Option<Name>,
    /// Only a delegate has these.
    pub unstored_results: Option<Arc<UnstoredResults>>,
}

impl Scope {
    /// Shows a request to the run's observer of requests, if it has one.
    fn show_request(&self, request: &Request<'_>) {
        if let Some(observer) = &self.request_observer {
            observer(request, self.child.as_ref());
        }
    }
}

/// The tokens that stop a run.
#[derive(Clone, Copy, Default)]
pub(super) struct Cancellation<'a> {
    /// This is cancelled by the caller, by an operator, or by a message that interrupts.
    pub by_anyone: Option<&'a CancellationToken>,
    pub by_caller: Option<&'a CancellationToken>,
}

/// Where a driver's records go.
pub(super) enum Storage<'a> {
    /// Into the outcome, for a run with no store.
    Memory(Vec<Record>),
    /// Into the store, under this lease.
    Store(&'a ThreadLease),
    /// To the parent of this delegate, which stores them in its own log.
    Parent(ParentLink),
}

/// A `Driver` performs the effects of one machine.
pub(super) struct Driver<'a> {
    team: &'a Team,
    machine: Machine<'a>,
    storage: Storage<'a>,
    /// A delegate has no listeners. Its parent reports its events.
    listeners: Option<&'a Listeners>,
    /// The run's span, until the run's id has been recorded in it.
    unnamed_span: Option<&'a Span>,
    cancel: Cancellation<'a>,
    scope: Scope,
    /// The run that the command has stored records of, once it has.
    stored_run: Option<Name>,
    calls: CallRunner,
    state: State,
    /// The text that the user has seen of the current reply, if that reply is being streamed.
    shown_text: Option<Text>,
}

/// Where the loop stands.
enum State {
    /// The machine is to be given this input.
    HasInput(Input),
    /// This effect is to be performed. The records that led to it are stored.
    HasEffect(Effect),
    /// The loop is in the middle of a step, or an error or a drop left it there.
    Busy,
    /// The command is done, and all its records are stored.
    Stopped,
}

impl<'a> Driver<'a> {
    pub fn new(team: &'a Team, machine: Machine<'a>, storage: Storage<'a>, scope: Scope) -> Self {
        Self {
            team,
            machine,
            storage,
            listeners: None,
            unnamed_span: None,
            cancel: Cancellation::default(),
            scope,
            stored_run: None,
            calls: CallRunner::default(),
            state: State::Busy,
            shown_text: None,
        }
    }

    /// Has the run's events go to these listeners, and its id to this span.
    pub fn listeners(mut self, listeners: &'a Listeners, span: &'a Span) -> Self {
        if listeners.want_events() {
            self.machine.enable_events();
        }
        self.scope.request_observer = listeners.request_observer.clone();
        self.listeners = Some(listeners);
        self.unnamed_span = Some(span);
        self
    }

    pub fn cancel_on(mut self, cancel: Cancellation<'a>) -> Self {
        self.cancel = cancel;
        self
    }

    /// Performs a command to its end, and returns the outcome if the thread has had a run.
    pub async fn run(&mut self, command: Command) -> Result<Option<Outcome>, Error> {
        let info = self.run_info(&command);
        let mut agent = self.first_agent_for(&command);
        self.state = State::HasInput(Input::Command(command));

        // Each round covers one agent, so that its middleware can wrap just that part of the run.
        loop {
            if let Some(agent) = agent
                && !self.team.agent_middleware(agent).is_empty()
            {
                if let Some(result) = Box::pin(self.drive_in_middleware(agent, &info)).await {
                    return result.map(Some);
                }
            } else {
                self.drive(agent).await?;
            }

            if let State::Stopped = self.state {
                return self.outcome().await;
            }
            agent = self.machine.acting_agent();
        }
    }

    /// Runs the loop until the command is done, or until an agent other than `agent` is to act.
    async fn drive(&mut self, agent: Option<AgentIndex>) -> Result<(), Error> {
        loop {
            self.state = match std::mem::replace(&mut self.state, State::Busy) {
                State::HasInput(input) => self.step(input).await?,
                State::HasEffect(effect) => State::HasInput(self.perform_or_cancel(effect).await),
                State::Busy | State::Stopped => unreachable!("the loop has work whenever it runs"),
            };

            let acting = self.machine.acting_agent();
            let has_new_agent = acting.is_some() && acting != agent;
            if has_new_agent || matches!(self.state, State::Stopped) {
                return Ok(());
            }
        }
    }

    /// Gives the machine an input, stores what it wrote, and only then tells anyone of that.
    async fn step(&mut self, input: Input) -> Result<State, Error> {
        let effect = self.machine.step(input, now())?;
        let is_last = matches!(effect, Effect::Stop);
        self.store_records(is_last).await?;
        self.report_events();
        if !is_result_check(&effect) {
            self.calls.note_result_stored();
        }

        match effect {
            Effect::Stop => Ok(State::Stopped),
            Effect::Stall(error) => {
                if let Storage::Parent(parent) = &self.storage {
                    parent.report_stall(error.clone()).await;
                }
                Err(error)
            }
            effect => Ok(State::HasEffect(effect)),
        }
    }

    fn report_events(&mut self) {
        let Some(listeners) = self.listeners else {
            return;
        };
        if let Some(run) = self.machine.run_id()
            && let Some(span) = self.unnamed_span.take()
        {
            logging::record_run_id(span, run);
        }

        for event in self.machine.take_events() {
            // Text that was not streamed, or was held back for a guardrail, precedes its reply.
            if let EventKind::ModelResponse { .. } = event.kind
                && let Some(shown) = self.shown_text.take()
                && let Some(last_delta) = event.rest_of_text(&shown)
            {
                listeners.tell(last_delta);
            }
            listeners.tell(event);
        }
    }

    async fn perform_or_cancel(&mut self, effect: Effect) -> Input {
        let cancel = match &effect {
            // Only its sender may give a message up. Anyone else waits until it is stored.
            Effect::Check(check) if check.subject.stage == Stage::Input => self.cancel.by_caller,
            // A result that has come must not be lost.
            _ if is_result_check(&effect) => None,
            // A model call watches the token itself, so as to keep the text that the user has seen.
            Effect::CallModel(_) => None,
            _ => self.cancel.by_anyone,
        };
        let is_cancelled = cancel.is_some_and(CancellationToken::is_cancelled);
        if is_cancelled && matches!(effect, Effect::StartCalls(_)) {
            return Input::CancelUnstarted;
        }
        if !is_cancelled {
            if let Some(input) = unless_cancelled(cancel, pin!(self.perform(effect))).await {
                return input;
            }
        } else if let Effect::AnswerDelegate(answer) = effect {
            // That delegate may have a result to pass on.
            self.calls.answer_delegate(answer);
        }

        // A result that has already come is worth more than an unknown outcome, so it goes first.
        if let Some(input) = Box::pin(self.calls.next_while_results_are_unstored()).await {
            return input;
        }
        self.calls.stop().await.unwrap_or(Input::Cancel)
    }

    async fn perform(&mut self, effect: Effect) -> Input {
        let context = self.machine.thread().context();
        // The rare effects are boxed, so that every run does not carry the room for them.
        match effect {
            Effect::Check(check) => {
                let checking = run_guardrails(self.team, check, self.scope.vault.as_ref());
                Input::Checked(Box::pin(checking).await)
            }
            Effect::ListTools(agent) => {
                let listing = self.calls.list_tools(self.team, agent, context);
                Input::ToolsListed(Box::pin(listing).await)
            }
            Effect::UpdateTools(agent) => {
                let listing = self.calls.update_tools(self.team, agent, context);
                Input::ToolsListed(Box::pin(listing).await)
            }
            Effect::Route(call) => Input::Routed(Box::pin(self.ask_router(call)).await),
            Effect::CallModel(_) if self.has_waiting_message().await => Input::ModelEnded {
                end: ModelEnd::Superseded(Draft::Unsent),
                shown: Text::default(),
                failed: Vec::new(),
            },
            Effect::CallModel(call) => self.call_model(call).await,
            Effect::ReadMessages => Input::Messages(Box::pin(self.read_messages()).await),
            Effect::StartCalls(invocations) => {
                if self.scope.run.is_none() {
                    self.scope.run = self.machine.run_id().cloned();
                }
                self.calls
                    .start(self.team, invocations, context, &self.scope)
                    .await
            }
            Effect::AwaitCalls => self.calls.next().await,
            Effect::AnswerDelegate(answer) => {
                self.calls.answer_delegate(answer);
                self.calls.next().await
            }
            Effect::AskParent(request) => match &self.storage {
                Storage::Parent(parent) => Input::FromParent(parent.ask(request).await),
                _ => unreachable!("only a delegate's machine asks its parent"),
            },
            Effect::Stop | Effect::Stall(_) => unreachable!("`step` ends the loop on these"),
        }
    }

    async fn ask_router(&self, call: RouterCall) -> Option<RouterChoice> {
        let agent = self.team.agent(call.agent);
        if let Storage::Store(lease) = &self.storage
            && !lease.location.is_carried
        {
            self.team.keep_learning(&lease.location.store);
        }

        let request = RouteRequest {
            holder: call.holder,
            agent: agent.spec.id.clone(),
            message: call.message,
            has_earlier_messages: call.has_earlier_messages,
            handoffs: call.handoffs,
            context: self.machine.thread().context().clone(),
        };
        let choice = agent.router.as_ref()?.route(&request).await?;
        Some(RouterChoice {
            to: choice.to,
            confidence: choice.confidence,
            is_audit: choice.is_audit,
        })
    }

    /// Returns where the run stands, with the thread's id or its log.
    async fn outcome(&mut self) -> Result<Option<Outcome>, Error> {
        let Some(mut outcome) = self.machine.outcome() else {
            return Ok(None);
        };
        match (&mut self.storage, &self.state) {
            (Storage::Store(lease), _) => outcome = lease.location.complete(outcome).await?,
            (Storage::Memory(log), State::Stopped) => outcome.log = std::mem::take(log),
            (Storage::Memory(log), _) => outcome.log = log.clone(),
            (Storage::Parent(_), _) => {}
        }
        Ok(Some(outcome))
    }

    /// Stops any calls that are still running. Returns the thread's state if all of it is stored.
    pub async fn shut_down(mut self) -> Option<ThreadState> {
        self.calls.stop().await;
        match self.state {
            State::Stopped => Some(self.machine.into_thread()),
            _ => None,
        }
    }
}

fn is_result_check(effect: &Effect) -> bool {
    matches!(effect, Effect::Check(check) if check.subject.stage == Stage::Result)
}

/// Awaits some work, or returns `None` if the token is cancelled first.
///
/// The work is borrowed, because a future that is passed by value takes its room once more.
async fn unless_cancelled<T>(
    cancel: Option<&CancellationToken>,
    work: Pin<&mut impl Future<Output = T>>,
) -> Option<T> {
    match cancel {
        Some(cancel) => cancel.run_until_cancelled(work).await,
        None => Some(work.await),
    }
}

pub(super) async fn run_guardrails(
    team: &Team,
    check: Check,
    vault: Option<&Arc<Vault>>,
) -> CheckResult {
    let span = logging::guardrails_span(&check.subject.agent);
    let checking = guardrail::run_check(check, team.guardrails(), team.secrets(), vault);
    checking.instrument(span).await
}
