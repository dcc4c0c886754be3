//! A model's reply as Python writes it.

use handover::{Finish, Reply, Text, ToolCall, Usage};
use serde::Deserialize;

/// A `Reply` of the package.
#[derive(Deserialize)]
pub(super) struct WrittenReply {
    text: Text,
    calls: Vec<WrittenCall>,
    usage: Usage,
    cost: Option<f64>,
    finish: Option<Finish>,
}

#[derive(Deserialize)]
struct WrittenCall {
    id: String,
    name: String,
    /// The arguments as text, since a model may write what is not JSON.
    arguments: String,
}

impl From<WrittenReply> for Reply {
    fn from(written: WrittenReply) -> Self {
        let mut reply = Self::say(written.text);
        for call in written.calls {
            let call = ToolCall::new(call.id, call.name, &call.arguments);
            reply.message.calls.push(call);
            reply.finish = Finish::ToolCalls;
        }

        reply.finish = written.finish.unwrap_or(reply.finish);
        reply.usage = written.usage;
        reply.cost = written.cost;
        reply
    }
}
