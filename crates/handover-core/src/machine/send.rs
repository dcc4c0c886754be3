//! How a user's message becomes a run.
//!
//! Nothing is logged until the input guardrails have given their verdict, so that what they block
//! or mask is never stored.

use std::collections::VecDeque;

use schemars::JsonSchema;
use serde::Deserialize;

use crate::context::Context;
use crate::error::{Code, Error};
use crate::log::{Block, Entry, Mover, RunOptions, RunStart, Stage, ToolChoice};
use crate::machine::guardrails::message_after_check;
use crate::machine::{
    Awaiting, Check, Command, Effect, Input, Machine, Next, Progress, unexpected_input,
};
use crate::message::{Message, UserMessage};
use crate::outcome::{Spend, Status};
use crate::team::{Member, Schema};
use crate::text::{Name, Text, list_names};
use crate::thread::ThreadState;

/// A `NewRun` is a user's message, with the caller's choices for its run.
#[derive(Clone, Debug, Default)]
pub struct NewRun {
    /// An id that no other run has.
    pub id: Name,
    /// The user's message.
    pub message: UserMessage,
    /// Trusted messages to add before it.
    pub history: Vec<Message>,
    /// What a client says came before it. Only a new thread takes this, and only the texts that
    /// pass the guardrails.
    pub client_history: Vec<Message>,
    /// The idempotency key, which makes it harmless to send the message again.
    pub key: Option<Name>,
    /// Whether an earlier run with this key must also have had this agent and this context. If
    /// guardrails changed that run's message, they must change this one in the same way.
    pub must_match_exactly: bool,
    /// What the message does if another run holds the thread.
    pub when_busy: WhenBusy,
    /// The context that replaces the thread's.
    pub context: Option<Context>,
    /// Keys that win over those of `context`, or over the thread's if there is no `context`.
    pub context_overrides: Option<Context>,
    /// The agent to transfer to first.
    pub to: Option<Name>,
    /// The shape of the answer, in place of any agent's output schema.
    pub output: Option<Schema>,
    /// The run's limits and tool choice.
    pub options: RunOptions,
}

/// What a message does while another run holds its thread.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum WhenBusy {
    /// The message is refused as `busy`.
    #[default]
    Reject,
    /// The message waits behind those that came before it. A wait for approval still refuses it.
    Queue,
    /// The message cancels that run, or denies the calls that are pending.
    Interrupt,
}

impl NewRun {
    /// Refuses a message that no thread would take.
    pub fn validate(&self) -> Result<(), Error> {
        for claim in self.client_history.iter().filter_map(Claim::of) {
            claim.content.validate()?;
        }
        self.message.validate()
    }

    /// Returns the index of the run that already has this key.
    pub(super) fn run_with_same_key(&self, thread: &ThreadState) -> Result<Option<usize>, Error> {
        if self.key.is_none() {
            return Ok(None);
        }
        let Some(index) = thread
            .runs()
            .iter()
            .rposition(|run| run.request.key == self.key)
        else {
            return Ok(None);
        };

        // What a guardrail changed is gone for good, so then there is nothing to compare.
        let earlier = &thread.runs()[index].request;
        if earlier.question != self.message && !earlier.question_was_altered {
            return Err(self.key_reused());
        }
        Ok(Some(index))
    }

    fn key_reused(&self) -> Error {
        let key = self.key.as_deref().unwrap_or_default();
        Error::new(
            Code::KeyReused,
            format!("the key `{key}` was already used on this thread for another message"),
            "give each message its own key, and repeat a key only to retry",
        )
    }
}

/// A new message on its way through the input guardrails.
pub(super) struct IncomingMessage {
    new: NewRun,
    /// The client's history, as far as it is still unchecked.
    claims: VecDeque<Claim>,
    /// What the guardrails have spent. It is logged once there is a run to book it to.
    spent: Vec<Spend>,
}

/// A message that a client says was part of the conversation.
struct Claim {
    /// `Input` for a user's message, and `Output` for an assistant's.
    stage: Stage,
    content: UserMessage,
}

impl Claim {
    /// Returns `None` for calls, results and notes, which are not a client's to give.
    fn of(message: &Message) -> Option<Self> {
        let (stage, content) = match message {
            Message::User(user) => (Stage::Input, user.clone()),
            Message::Assistant(reply) => (Stage::Output, UserMessage::new(reply.text.clone())),
            Message::Tool(_) | Message::Note(_) => return None,
        };
        if content.is_blank() {
            return None;
        }
        Some(Self { stage, content })
    }

    fn into_message(self) -> Message {
        match self.stage {
            Stage::Output => Message::assistant(self.content.text),
            _ => Message::User(self.content),
        }
    }
}

impl IncomingMessage {
    fn new(new: NewRun) -> Box<Self> {
        Box::new(Self {
            new,
            claims: VecDeque::new(),
            spent: Vec::new(),
        })
    }
}

impl<'t> Machine<'t> {
    pub(super) fn send(&mut self, mut new: NewRun) -> Progress {
        new.validate()?;
        if let Some(overrides) = new.context_overrides.take() {
            new.context = Some(self.context_for(&new).with_overrides(&overrides)?);
        }
        if let Some(earlier) = new.run_with_same_key(self.thread())? {
            return self.resend(new, earlier);
        }
        self.refuse_if_suspended(&new)?;
        self.validate_tool_choice(&new)?;

        let mut incoming = IncomingMessage::new(new);
        if self.thread().is_empty() {
            let client_history = incoming.new.client_history.iter();
            incoming.claims = client_history.filter_map(Claim::of).collect();
        }
        self.check_next_input(incoming)
    }

    fn refuse_if_suspended(&self, new: &NewRun) -> Result<(), Error> {
        let is_suspended = self.thread().status() == Some(Status::Suspended);
        let may_deny = new.when_busy == WhenBusy::Interrupt || self.approvals_have_expired();
        if !is_suspended || may_deny {
            return Ok(());
        }

        let tools = list_names(self.thread().pending().into_iter().map(|call| call.tool));
        Err(Error::new(
            Code::Busy,
            format!("the thread waits for approval of {tools}"),
            "approve, deny or cancel that first",
        ))
    }

    /// Refuses a forced tool choice that the first agent could not meet.
    fn validate_tool_choice(&self, new: &NewRun) -> Result<(), Error> {
        let agent = self.first_agent(new)?;
        let choice = &new.options.tool_choice;
        // The tools of a source are not known until the run has begun.
        if !choice.forces_a_call() || agent.spec.has_tool_sources {
            return Ok(());
        }

        let mut tools: Vec<&Name> = agent.tools().map(|tool| &tool.name).collect();
        if new.options.alone {
            // The transfers come last, and an agent that runs alone is offered none.
            tools.truncate(tools.len() - agent.handoffs.len());
        }
        let can_be_met = match choice {
            ToolChoice::Tool(name) => tools.contains(&name),
            _ => !tools.is_empty(),
        };
        if can_be_met {
            return Ok(());
        }
        Err(Error::new(
            Code::InvalidInput,
            format!(
                "`{}` has no tool to meet the tool choice {choice:?}",
                agent.id()
            ),
            format!("its tools: {}", list_names(tools)),
        ))
    }

    /// Returns the agent that gets the message: the one that the caller named, or the active one.
    pub(super) fn first_agent(&self, new: &NewRun) -> Result<&'t Member, Error> {
        let active = self.active()?;
        match &new.to {
            Some(agent) => self.team.member(agent),
            None => Ok(active),
        }
    }

    fn context_for<'a>(&'a self, new: &'a NewRun) -> &'a Context {
        new.context.as_ref().unwrap_or(self.thread().context())
    }

    // A message that was sent before.

    /// Answers a message with the run that has its key, and finishes that run if need be.
    fn resend(&mut self, new: NewRun, earlier: usize) -> Progress {
        if !new.must_match_exactly {
            return self.continue_earlier_run(earlier);
        }

        let run = &self.thread().runs()[earlier];
        let context = new.context.clone().unwrap_or_default();
        let has_same_agent = new.to.as_ref() == Some(run.agent());
        if !has_same_agent || !context.has_same_value_as(self.thread().context()) {
            return Err(new.key_reused());
        }

        // The log has only what the guardrails left, so this message must pass them too.
        if run.request.question_was_altered && !run.request.question.is_blank() {
            let check = self.input_check(&new, Stage::Input, &new.message)?;
            let awaiting = Awaiting::ResendCheck(IncomingMessage::new(new));
            return self.perform(Effect::Check(check), awaiting);
        }
        self.continue_earlier_run(earlier)
    }

    pub(super) fn on_resend_check(
        &mut self,
        incoming: Box<IncomingMessage>,
        input: Input,
    ) -> Progress {
        let result = match input {
            Input::Checked(result) => result,
            Input::Cancel => return Err(Command::busy()),
            _ => return Err(unexpected_input()),
        };

        let new = incoming.new;
        if let Some(earlier) = new.run_with_same_key(self.thread())?
            && let Ok(checked) = message_after_check(&new.message, result.texts)
            && checked == self.thread().runs()[earlier].request.question
        {
            return self.continue_earlier_run(earlier);
        }
        Err(new.key_reused())
    }

    fn continue_earlier_run(&mut self, index: usize) -> Progress {
        let is_latest = index + 1 == self.thread().runs().len();
        if is_latest {
            return self.resume();
        }
        self.repeat_outcome(index)
    }

    // The input guardrails.

    /// Has the guardrails check each message of the client's history, and then the new message.
    fn check_next_input(&mut self, mut incoming: Box<IncomingMessage>) -> Progress {
        while let Some(claim) = incoming.claims.pop_front() {
            let check = self.input_check(&incoming.new, claim.stage, &claim.content)?;
            if check.guardrails.is_empty() {
                incoming.new.history.push(claim.into_message());
            } else {
                incoming.claims.push_front(claim);
                return self.perform(Effect::Check(check), Awaiting::InputCheck(incoming));
            }
        }

        let check = self.input_check(&incoming.new, Stage::Input, &incoming.new.message)?;
        if check.guardrails.is_empty() {
            let message = incoming.new.message.clone();
            return self.start_run(*incoming, message);
        }
        self.perform(Effect::Check(check), Awaiting::InputCheck(incoming))
    }

    fn input_check(
        &self,
        new: &NewRun,
        stage: Stage,
        message: &UserMessage,
    ) -> Result<Check, Error> {
        let agent = self.first_agent(new)?;
        let guardrails = match stage {
            // What the team really said has passed these, while a limit on users might drop it.
            Stage::Output => self.output_guardrails(self.root()),
            _ => self.input_guardrails(agent),
        };

        let mut check = self.message_check(guardrails, message, agent);
        check.subject.stage = stage;
        check.subject.context = self.context_for(new).clone();
        Ok(check)
    }

    pub(super) fn on_input_check(
        &mut self,
        mut incoming: Box<IncomingMessage>,
        input: Input,
    ) -> Progress {
        let result = match input {
            Input::Checked(result) => result,
            Input::Cancel => return self.start_cancelled_run(*incoming),
            _ => return Err(unexpected_input()),
        };
        incoming.spent.extend(result.spent);

        if let Some(mut claim) = incoming.claims.pop_front() {
            // A client sends a blocked message along with every later one, so it is only dropped.
            if let Ok(checked) = message_after_check(&claim.content, result.texts) {
                claim.content = checked;
                incoming.new.history.push(claim.into_message());
            }
            return self.check_next_input(incoming);
        }

        match message_after_check(&incoming.new.message, result.texts) {
            Ok(checked) => self.start_run(*incoming, checked),
            Err(block) => self.start_blocked_run(*incoming, block),
        }
    }

    // The start of the run.

    fn start_run(&mut self, incoming: IncomingMessage, checked: UserMessage) -> Progress {
        let first = self.first_agent(&incoming.new)?;
        self.open_run(incoming, checked)?;

        let holder = self.acting()?;
        if holder.index != first.index {
            let handoff = holder.handoff_to(first.id());
            self.move_to(first, Mover::Caller, handoff, Text::default())?;
        }
        Ok(Next::Continue)
    }

    /// Logs a run that holds nothing of its message or its history.
    fn start_blocked_run(&mut self, mut incoming: IncomingMessage, block: Block) -> Progress {
        incoming.new.history.clear();
        self.open_run(incoming, UserMessage::default())?;
        self.record_and_continue(Entry::Blocked(block))
    }

    /// Logs a run whose message never passed its guardrails. Not even the message's key is kept.
    fn start_cancelled_run(&mut self, mut incoming: IncomingMessage) -> Progress {
        incoming.new = NewRun {
            id: incoming.new.id,
            message: incoming.new.message,
            ..NewRun::default()
        };
        self.open_run(incoming, UserMessage::default())?;
        self.cancel_run()
    }

    /// Ends the run before it, and logs the start of a run with what the guardrails let through.
    fn open_run(&mut self, incoming: IncomingMessage, checked: UserMessage) -> Result<(), Error> {
        let IncomingMessage { new, spent, .. } = incoming;

        // An agent that runs alone on a new thread has no sender, so the run simply starts with it.
        let agent = if new.options.alone && self.thread().active().is_none() {
            self.first_agent(&new)?
        } else {
            self.active()?
        };

        self.deny_expired_approvals()?;
        self.end_open_run("the user sent a new message")?;
        if !new.history.is_empty() {
            self.record(Entry::Imported {
                messages: new.history,
            })?;
        }

        let options = RunOptions {
            output_schema: new.output.as_ref().map(|schema| schema.json().clone()),
            ..new.options
        };
        self.run_output = new.output;
        self.record(Entry::RunStarted(Box::new(RunStart {
            run: new.id,
            agent: agent.id().clone(),
            altered: checked != new.message,
            message: checked,
            key: new.key,
            context: new.context,
            options,
            show_transfers: self.team.settings().show_transfers,
        })))?;
        self.record_spending(spent)
    }
}
