//! Calls that may or may not have had their effect.
//!
//! A model that is told so tends to try again, so further calls to that tool need approval.

use crate::message::ToolCall;
use crate::text::Name;

/// The calls of a thread, and of its delegates, whose outcome nobody knows.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct UnknownOutcomes {
    calls: Vec<UnknownCall>,
}

#[derive(Clone, Debug, PartialEq)]
struct UnknownCall {
    call: ToolCall,
    key: Name,
    /// Whether a person has since approved another call to this tool, and that call succeeded.
    /// Then only an exact repeat of this call still needs approval.
    is_acknowledged: bool,
}

impl UnknownOutcomes {
    pub(crate) fn add(&mut self, call: ToolCall, key: Name) {
        self.calls.retain(|unknown| unknown.key != key);
        self.calls.push(UnknownCall {
            call,
            key,
            is_acknowledged: false,
        });
    }

    /// Returns whether `call` might repeat an effect, so that a person must approve it.
    pub(crate) fn may_be_repeated_by(&self, call: &ToolCall) -> bool {
        self.calls.iter().any(|unknown| {
            let is_same_tool = unknown.call.name == call.name;
            (is_same_tool && !unknown.is_acknowledged) || unknown.equals(call)
        })
    }

    /// Returns the idempotency key of the earlier call that `call` repeats exactly.
    pub(crate) fn key_for(&self, call: &ToolCall) -> Option<&Name> {
        let repeated = self.calls.iter().find(|unknown| unknown.equals(call))?;
        Some(&repeated.key)
    }

    /// Notes that an approved call has succeeded.
    ///
    /// A repeat that fails says nothing about the first try, so only success settles an outcome.
    pub(crate) fn settle(&mut self, tool: &Name, key: &Name) {
        self.calls.retain(|unknown| unknown.key != *key);
        for unknown in &mut self.calls {
            if unknown.call.name == *tool {
                unknown.is_acknowledged = true;
            }
        }
    }
}

impl UnknownCall {
    fn equals(&self, other: &ToolCall) -> bool {
        self.call.name == other.name && self.call.arguments.has_same_value_as(&other.arguments)
    }
}
