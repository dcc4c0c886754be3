//! Repairs the slips of a model that have one possible meaning.
//!
//! This happens before a reply is logged, so the repaired call is the one that is validated,
//! guarded and approved. A valid call is never changed, and nothing becomes a call to a tool that
//! is not on offer.
//!
//! | Slip | File |
//! | --- | --- |
//! | A call is written as text | `text.rs` finds it, and `syntax.rs` reads it |
//! | Reasoning and the answer come in Harmony's tokens | `harmony.rs` |
//! | A name has stray tokens | `names.rs` |
//! | Arguments are wrapped, or are not quite JSON | `arguments.rs`, `literal.rs` |
//! | A value has the wrong type | `coerce.rs` |

mod arguments;
mod coerce;
mod cursor;
mod harmony;
mod literal;
mod names;
mod syntax;
mod text;
mod tokens;

use std::sync::Arc;

pub(crate) use self::arguments::are_valid;
pub(crate) use self::harmony::keep_final_message;
use self::syntax::{Arguments, Start, WrittenCall};
pub use self::text::CallFilter;
pub(crate) use self::text::may_hold_calls;
use crate::json::Json;
use crate::message::{AssistantMessage, ToolCall};
use crate::team::ToolSpec;
use crate::text::Name;

/// What a reply's text is as an answer under an output schema.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum AsOutput {
    /// There is no schema, or the text is not JSON.
    None,
    Invalid,
    Valid,
}

/// A call that follows prose, and that the model may only have quoted or asked about.
pub(crate) struct DoubtfulCall {
    pub tool: Name,
    /// The number of bytes of prose before it.
    pub start: usize,
}

/// Repairs a whole reply, given the tools on offer and a test for those that do no harm by mistake.
///
/// A doubtful call is left in the text, and returned.
pub(crate) fn repair(
    message: &mut AssistantMessage,
    tools: &[Arc<ToolSpec>],
    output: AsOutput,
    is_harmless: impl Fn(&ToolSpec) -> bool,
) -> Option<DoubtfulCall> {
    let mut doubtful = None;
    // An answer that matches the output schema stays one, however much it looks like a call.
    if output != AsOutput::Valid && may_hold_calls(&message.text) {
        doubtful = take_calls_from_text(message, tools, output, is_harmless);
        harmony::drop_reasoning(message);
    }

    for call in &mut message.calls {
        let has_new_name = repair_name(call, tools);
        let was_malformed = call.malformed.is_some();
        repair_arguments(call, tools);

        // Some providers' reasoning comes with a copy of the calls, which they would now refuse.
        if has_new_name || (was_malformed && call.repaired) {
            message.reasoning = None;
        }
    }
    doubtful
}

/// Removes what may be the start of a call from the text of a reply that broke off.
pub(crate) fn drop_unfinished_call(message: &mut AssistantMessage, tools: &[Arc<ToolSpec>]) {
    keep_final_message(message);
    harmony::drop_reasoning(message);
    let start = text::find_tail(&message.text, tools).start;
    message.text = message.text[..start].into();
}

fn take_calls_from_text(
    message: &mut AssistantMessage,
    tools: &[Arc<ToolSpec>],
    output: AsOutput,
    is_harmless: impl Fn(&ToolSpec) -> bool,
) -> Option<DoubtfulCall> {
    let tail = text::find_tail(&message.text, tools);
    let first = tail.calls.first()?;
    // An object with only a `name` is more likely a poor answer than a call.
    if output == AsOutput::Invalid && matches!(first.arguments, Arguments::Absent) {
        return None;
    }

    // Prose may announce a call or quote it, and only its words could tell which.
    let prose = &message.text[..tail.start];
    if message.calls.is_empty() && !prose.trim().is_empty() {
        let is_question = text::ends_in_question(prose);
        let mut called = tail.calls.iter().map(|call| call.tool);
        if let Some(tool) = called.find(|tool| is_question || !is_harmless(tool)) {
            return Some(DoubtfulCall {
                tool: tool.name.clone(),
                start: tail.start,
            });
        }
    }

    message.replace_text(prose.into());
    // A server that has parsed the calls may leave their text too. They must not run twice.
    if message.calls.is_empty() {
        message.calls = tail.calls.into_iter().map(as_tool_call).collect();
    }
    None
}

fn as_tool_call(written: WrittenCall<'_>) -> ToolCall {
    let name = &written.tool.name;
    let mut call = match written.arguments {
        Arguments::Absent => ToolCall::new(Name::default(), name.clone(), "{}"),
        Arguments::Value(mut value) => {
            // Tags have no types, so even a call that is refused gets them as far as it can.
            arguments::make_valid(&mut value, written.tool);
            ToolCall::new(Name::default(), name.clone(), &value.to_string())
        }
        Arguments::Broken(text) => ToolCall {
            malformed: Some(text.into()),
            ..ToolCall::new(Name::default(), name.clone(), "{}")
        },
    };
    call.repaired = true;
    call
}

/// Gives a call the name of the tool that it means. Returns whether the name has changed.
fn repair_name(call: &mut ToolCall, tools: &[Arc<ToolSpec>]) -> bool {
    if names::named(&call.name, tools).is_some() {
        return false;
    }
    if let Some(tool) = names::resolve(&call.name, tools) {
        call.name = tool.name.clone();
        call.repaired = true;
        return true;
    }

    // A server that misreads a template may put the whole call into the name.
    let has_arguments = call.malformed.is_some() || call.arguments != Json::empty_object();
    let mut written = syntax::parse(&call.name, tools, Start::AnyForm).calls;
    if has_arguments || written.len() != 1 {
        return false;
    }
    *call = ToolCall {
        id: call.id.clone(),
        ..as_tool_call(written.remove(0))
    };
    true
}

fn repair_arguments(call: &mut ToolCall, tools: &[Arc<ToolSpec>]) {
    if let Some(tool) = names::named(&call.name, tools)
        && !are_valid(call, tool)
        && let Some(arguments) = arguments::repaired(call, tool)
    {
        call.arguments = arguments;
        call.malformed = None;
        call.repaired = true;
    }
    if let Some(written) = &call.malformed {
        call.arguments = arguments::as_shown_to_model(written);
    }
}
