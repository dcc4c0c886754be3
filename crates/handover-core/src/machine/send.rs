//! How a user's message gets through the input guardrails.
//!
//! Nothing is logged until they have given their verdict, so that what they block or mask is never
//! stored, and so that a message which they turn away changes nothing.

use std::collections::VecDeque;

use crate::error::{Code, Error};
use crate::log::{Stage, ToolChoice};
use crate::machine::guardrails::message_after_check;
use crate::machine::{
    Awaiting, Check, CheckFailure, Effect, Input, Machine, NewRun, Progress, WhenBusy,
    unexpected_input,
};
use crate::message::{Message, UserMessage};
use crate::outcome::{Decider, Spend};
use crate::team::Member;
use crate::text::{Name, list_names};

/// A new message on its way through the input guardrails.
pub(super) struct IncomingMessage {
    pub new: NewRun,
    /// The client's history, as far as it is still unchecked.
    claims: VecDeque<Claim>,
    /// What the guardrails have spent. It is logged once there is a run to book it to.
    pub spent: Vec<Spend>,
}

/// A message that a client says was part of the conversation.
pub(super) struct Claim {
    /// `Input` for a user's message, and `Output` for an assistant's.
    stage: Stage,
    pub content: UserMessage,
}

impl Claim {
    /// Returns `None` for calls, results and notes, which are not a client's to give.
    pub fn of(message: &Message) -> Option<Self> {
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
    pub fn new(mut new: NewRun) -> Box<Self> {
        Box::new(Self {
            claims: VecDeque::new(),
            spent: std::mem::take(&mut new.precheck.spent),
            new,
        })
    }
}

impl<'t> Machine<'t> {
    pub(super) fn send(&mut self, new: NewRun) -> Progress {
        new.validate()?;
        new.check_owner(self.thread())?;
        if new.earlier_copy(self.thread())?.is_some() {
            return self.resend(new);
        }
        if !self.calls_confirmed_by(&new).is_empty() {
            return self.confirm_by_message(new);
        }
        self.refuse_if_suspended(&new)?;
        self.validate_choices(&new)?;

        let mut incoming = IncomingMessage::new(new);
        if self.has_no_conversation() {
            let client_history = incoming.new.client_history.iter();
            incoming.claims = client_history.filter_map(Claim::of).collect();
        }
        self.check_next_input(incoming)
    }

    /// Returns whether the thread is new, or has only had messages that were never let through.
    fn has_no_conversation(&self) -> bool {
        let runs = self.thread().runs();
        let has_only_blank_messages = self.thread().transcript.len() == runs.len();
        has_only_blank_messages && runs.iter().all(|run| run.request.question.is_blank())
    }

    /// Returns whether calls wait for an operator, and a message like this may not deny them.
    pub(super) fn is_behind_approval(&self, new: &NewRun) -> bool {
        let is_suspended = self.thread().waits_for() == Some(Decider::Operator);
        let takes_their_place = new.when_busy == WhenBusy::Interrupt || new.replaces.is_some();
        is_suspended && !takes_their_place && !self.approvals_have_expired()
    }

    fn refuse_if_suspended(&self, new: &NewRun) -> Result<(), Error> {
        if !self.is_behind_approval(new) {
            return Ok(());
        }

        let tools = list_names(self.thread().pending().into_iter().map(|call| call.tool));
        Err(Error::new(
            Code::Busy,
            format!("the thread waits for approval of {tools}"),
            "approve, deny or cancel that first",
        ))
    }

    /// Refuses a message whose agent, replaced run or tool choice the thread cannot provide.
    pub(super) fn validate_choices(&self, new: &NewRun) -> Result<(), Error> {
        if let Some(run) = &new.replaces
            && self.thread().find_run(run).is_none()
        {
            return Err(Error::new(
                Code::InvalidInput,
                format!("the thread has no run `{run}` to replace"),
                "use the `run` of an earlier outcome",
            ));
        }
        self.validate_tool_choice(new)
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

    /// Returns the agent that gets the message: the one that the caller named, or the thread's.
    pub(super) fn first_agent(&self, new: &NewRun) -> Result<&'t Member, Error> {
        let owner = match self.agent_before_replaced_run(new) {
            Some(agent) => agent,
            None => self.owner()?,
        };
        match &new.to {
            Some(agent) => self.team.member(agent),
            None => Ok(owner),
        }
    }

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

        let check = self.new_message_check(&incoming.new)?;
        if check.guardrails.is_empty() {
            let message = incoming.new.message.clone();
            return self.admit_and_start_run(incoming, message);
        }
        self.perform(Effect::Check(check), Awaiting::InputCheck(incoming))
    }

    /// Returns the check that a new message has yet to pass.
    pub(super) fn new_message_check(&self, new: &NewRun) -> Result<Check, Error> {
        let mut check = self.input_check(new, Stage::Input, &new.message)?;
        let passed = &new.precheck.passed;
        check.guardrails.retain(|name| !passed.contains(name));

        // No model reads a word that confirms, and a judge of topics might well block it.
        if !self.calls_confirmed_by(new).is_empty() {
            check.guardrails.clear();
        }
        Ok(check)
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

        let mut check = self.message_check(guardrails, [message], agent);
        check.subject.stage = stage;
        check.subject.context = new.context_on(self.thread())?;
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
            match message_after_check(&claim.content, result.texts) {
                Ok(checked) => {
                    claim.content = checked;
                    incoming.new.history.push(claim.into_message());
                }
                // A client sends a blocked message with every later one, so it is only dropped.
                Err(CheckFailure::Blocked(_)) => {}
                Err(no_verdict) => return self.turn_away(*incoming, no_verdict),
            }
            return self.check_next_input(incoming);
        }

        match message_after_check(&incoming.new.message, result.texts) {
            Ok(checked) => self.admit_and_start_run(incoming, checked),
            Err(CheckFailure::NoVerdict(error)) if incoming.new.precheck.is_done => {
                self.hold_back(*incoming, error)
            }
            Err(failure) => self.turn_away(*incoming, failure),
        }
    }
}
