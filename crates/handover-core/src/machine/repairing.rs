//! Has a reply repaired, unless it is plainly in order.

use crate::error::Error;
use crate::json::Json;
use crate::log::ReplyFault;
use crate::machine::Machine;
use crate::machine::answer::without_code_fence;
use crate::machine::toolset::CallKind;
use crate::message::{AssistantMessage, ToolCall};
use crate::repair::{self, AsOutput};
use crate::team::ToolSpec;

impl Machine<'_> {
    /// Repairs a whole reply.
    pub(super) fn repair(&mut self, message: &mut AssistantMessage) -> Result<(), Error> {
        let has_valid_calls = message.calls.iter().all(|call| self.is_valid(call));
        if has_valid_calls && !repair::may_hold_calls(&message.text) {
            return Ok(());
        }

        let agent = self.acting()?;
        let tools = self.offered_tools(agent)?;
        repair::keep_final_message(message);
        let output = self.as_output(&message.text)?;
        let doubtful = repair::repair(message, &tools, output, |tool| self.is_harmless(tool));

        // If the model cannot be asked what it meant, its whole text is the answer.
        let can_ask = self.turns_left(agent) > 1 && !self.was_sent_back(ReplyFault::DoubtfulCall);
        if can_ask && let Some(call) = doubtful {
            let prose = message.text.get(..call.start).unwrap_or_default();
            message.replace_text(prose.into());
            self.agent_cache.doubtful_call = Some(call.tool);
        }
        Ok(())
    }

    /// Returns whether a call that the model did not mean could be borne, or would be stopped.
    fn is_harmless(&self, tool: &ToolSpec) -> bool {
        let asks_a_person = tool.approval || tool.confirm.is_some();
        match self.kind_of(&tool.name) {
            CallKind::Transfer(_) => true,
            CallKind::Tool(_) => asks_a_person || tool.idempotent,
            // A delegate is safe to resume, but its own tools may have any effect.
            CallKind::Delegate(_) | CallKind::Unknown => asks_a_person,
        }
    }

    /// Keeps the start of a call out of the text of a reply that broke off.
    pub(super) fn drop_unfinished_call(&self, message: &mut AssistantMessage) -> Result<(), Error> {
        if repair::may_hold_calls(&message.text) {
            let tools = self.offered_tools(self.acting()?)?;
            repair::drop_unfinished_call(message, &tools);
        }
        Ok(())
    }

    fn is_valid(&self, call: &ToolCall) -> bool {
        let kind = self.kind_of(&call.name);
        let tool = kind.tool();
        tool.is_some_and(|tool| repair::are_valid(call, tool))
    }

    fn as_output(&mut self, text: &str) -> Result<AsOutput, Error> {
        if !self.must_route(self.acting()?)
            && let Some(schema) = self.output_schema()?
            && let Ok(output) = Json::parse(without_code_fence(text))
        {
            return Ok(match schema.check(&output) {
                Ok(()) => AsOutput::Valid,
                Err(_) => AsOutput::Invalid,
            });
        }
        Ok(AsOutput::None)
    }
}
