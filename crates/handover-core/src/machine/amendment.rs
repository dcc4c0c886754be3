//! An approval that gives a call other arguments.
//!
//! They pass all that the model's arguments had to. Nothing is logged until they have, so a mistake
//! leaves the call pending.

use crate::error::{Code, Error};
use crate::json::Json;
use crate::log::{Decision, Entry};
use crate::machine::guardrails::{arguments_after_check, only_text};
use crate::machine::{
    Awaiting, CheckFailure, Command, Effect, Input, Machine, Progress, unexpected_input,
};
use crate::message::MAX_MESSAGE_BYTES;
use crate::team::{Member, ToolSpec};
use crate::text::{Name, list_names};

/// An approval whose arguments are being checked.
pub(super) struct Amendment {
    /// The id of the pending call.
    id: Name,
    /// The agent that the call is for, which may be a delegate.
    agent: Name,
    tool: Name,
    arguments: Json,
    decision: Decision,
}

impl<'t> Machine<'t> {
    pub(super) fn decide_with_other_arguments(
        &mut self,
        ids: &[Name],
        decision: Decision,
    ) -> Progress {
        let amendment = self.amendment_of(ids, decision)?;
        let agent = self.team.member(&amendment.agent)?;

        let mut own_tools = agent.tools().chain(&agent.spec.on_arrival);
        match own_tools.find(|tool| tool.name == amendment.tool) {
            Some(tool) => self.check_amendment(amendment, agent, tool),
            None => {
                let awaiting = Awaiting::AmendedTool(Box::new(amendment));
                self.perform(Effect::ListTools(agent.index), awaiting)
            }
        }
    }

    /// Refuses all but an approval of one call that waits for an operator.
    fn amendment_of(&self, ids: &[Name], mut decision: Decision) -> Result<Amendment, Error> {
        let [id] = ids else {
            let hint = format!("name the call that they are for: {}", list_names(ids));
            return Err(invalid("several calls would get the same arguments", hint));
        };
        let (run, state) = self.run().find_awaiting(id).ok_or_else(unexpected_input)?;
        let arguments = decision.arguments.take().ok_or_else(unexpected_input)?;

        let request = state.approval_request();
        if request.is_some_and(|request| request.question.is_some()) {
            let message = "the call waits for the user, who can only agree to it as it is";
            return Err(invalid(message, "change it once the user has confirmed"));
        }
        if !decision.approve {
            let message = "a denial cannot give a call other arguments";
            return Err(invalid(message, "approve it, or leave the arguments out"));
        }
        if arguments.as_str().len() > MAX_MESSAGE_BYTES {
            return Err(Error::too_large("the arguments", MAX_MESSAGE_BYTES));
        }
        if !arguments.is_object() {
            let message = "the arguments are not a JSON object";
            return Err(invalid(message, "give all of the call's arguments"));
        }

        let agent = run.arriving().map_or(run.agent(), |arrival| &arrival.agent);
        Ok(Amendment {
            id: id.clone(),
            agent: agent.clone(),
            tool: state.call.name.clone(),
            arguments,
            decision,
        })
    }

    pub(super) fn on_amended_tool(&mut self, amendment: Amendment, input: Input) -> Progress {
        let listed = match input {
            Input::ToolsListed(listed) => listed?,
            Input::Cancel => return Err(Command::busy()),
            _ => return Err(unexpected_input()),
        };
        let Some(tool) = listed.iter().find(|tool| tool.name == amendment.tool) else {
            let message = format!("`{}` no longer has `{}`", amendment.agent, amendment.tool);
            return Err(invalid(message, "deny the call"));
        };

        let agent = self.team.member(&amendment.agent)?;
        self.check_amendment(amendment, agent, tool)
    }

    fn check_amendment(
        &mut self,
        amendment: Amendment,
        agent: &'t Member,
        tool: &ToolSpec,
    ) -> Progress {
        if let Err(fault) = tool.parameters.check(&amendment.arguments) {
            let message = format!("the arguments do not fit `{}`: {fault}", tool.name);
            let hint = "give all of the call's arguments; it is still pending";
            return Err(invalid(message, hint));
        }
        if let Some(placeholder) = self.placeholder_in(&amendment.arguments) {
            let message = format!("the arguments hold `{placeholder}`, which no tool can use");
            return Err(invalid(message, "leave it out; the call is still pending"));
        }

        match self.arguments_check(agent, &amendment.tool, &amendment.arguments) {
            Some(check) => {
                let awaiting = Awaiting::AmendmentCheck(Box::new(amendment));
                self.perform(Effect::Check(check), awaiting)
            }
            None => {
                self.record(Entry::RunResumed { recovery: false })?;
                self.record_amendment(amendment)
            }
        }
    }

    /// Logs the approval if the guardrails let its arguments through.
    ///
    /// A guardrail that asks for approval has it.
    pub(super) fn on_amendment_check(
        &mut self,
        mut amendment: Amendment,
        input: Input,
    ) -> Progress {
        const HINT: &str = "give other arguments, or deny the call; it is still pending";

        let result = match input {
            Input::Checked(result) => result,
            Input::Cancel => return Err(Command::busy()),
            _ => return Err(unexpected_input()),
        };
        let text = match only_text(result.texts) {
            Ok(text) => text,
            Err(CheckFailure::NoVerdict(error)) => {
                return Err(error.with_hint("approve the call again; it is still pending"));
            }
            Err(CheckFailure::Blocked(block)) => {
                let message = format!(
                    "the guardrail `{}` rejected the arguments: {}",
                    block.guardrail, block.reason
                );
                return Err(invalid(message, HINT));
            }
        };
        amendment.arguments = arguments_after_check(&text).map_err(|why| invalid(why, HINT))?;

        self.record(Entry::RunResumed { recovery: false })?;
        self.record_spending(result.spent)?;
        self.record_amendment(amendment)
    }

    fn record_amendment(&mut self, amendment: Amendment) -> Progress {
        let awaiting = self.run().find_awaiting(&amendment.id);
        let (_, state) = awaiting.ok_or_else(unexpected_input)?;
        let is_unchanged = amendment.arguments.has_same_value_as(&state.call.arguments);

        let mut decision = amendment.decision;
        if !is_unchanged {
            decision.arguments = Some(amendment.arguments);
        }
        self.record_decision(vec![amendment.id], &decision)
    }
}

fn invalid(message: impl Into<String>, hint: impl Into<String>) -> Error {
    Error::new(Code::InvalidInput, message, hint)
}
