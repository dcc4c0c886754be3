//! Follows which calls of a chat have their results, by the rule that a thread pairs them by.

use handover_core::{Message, Name, ToolResult};

use super::omissions::{Omissions, Omitted};

/// The calls of the latest reply that have no result yet.
#[derive(Default)]
pub(super) struct OpenCalls {
    calls: Vec<OpenCall>,
    /// The number of the reply that made them.
    reply_number: usize,
}

struct OpenCall {
    id: Name,
    tool: Name,
}

impl OpenCalls {
    /// Returns the id of the first open call to a tool. Older results name only the tool.
    pub fn id_for(&self, tool: &str) -> Option<Name> {
        let call = self.calls.iter().find(|call| call.tool == tool)?;
        Some(call.id.clone())
    }

    /// Takes the next message, and notes each call or result that it leaves without its partner.
    pub fn follow(&mut self, message: &Message, number: usize, omissions: &mut Omissions) {
        if let Message::Tool(result) = message {
            self.answer(result, number, omissions);
            return;
        }

        self.close(omissions);
        if let Message::Assistant(reply) = message {
            self.reply_number = number;
            self.calls.extend(reply.calls.iter().map(|call| OpenCall {
                id: call.id.clone(),
                tool: call.name.clone(),
            }));
        }
    }

    /// Gives up on the calls that are still open.
    pub fn close(&mut self, omissions: &mut Omissions) {
        if !self.calls.is_empty() {
            omissions.add(Omitted::CallWithoutResult, self.reply_number);
            self.calls.clear();
        }
    }

    fn answer(&mut self, result: &ToolResult, number: usize, omissions: &mut Omissions) {
        if let Some(index) = self.calls.iter().position(|call| call.id == result.id) {
            self.calls.remove(index);
        } else {
            omissions.add(Omitted::ResultWithoutCall, number);
        }
    }
}
