//! Has a reply repaired, unless it is plainly in order.

use crate::error::Error;
use crate::json::Json;
use crate::machine::Machine;
use crate::machine::answer::without_code_fence;
use crate::message::{AssistantMessage, ToolCall};
use crate::repair::{self, AsOutput};

impl Machine<'_> {
    /// Repairs a whole reply.
    pub(super) fn repair(&mut self, message: &mut AssistantMessage) -> Result<(), Error> {
        let has_valid_calls = message.calls.iter().all(|call| self.is_valid(call));
        if has_valid_calls && !repair::may_hold_calls(&message.text) {
            return Ok(());
        }

        let tools = self.offered_tools(self.acting()?)?;
        let output = self.as_output(&message.text)?;
        repair::repair(message, &tools, output);
        Ok(())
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
