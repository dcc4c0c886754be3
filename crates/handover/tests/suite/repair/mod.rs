//! The slips of a model that have one meaning are repaired, and no others.

mod after_prose;
mod arguments;
mod harmony;
mod loops;
mod properties;
mod streams;
mod text_calls;

use handover::{Call, Outcome, Reply, Tool};
use serde_json::{Value, json};

use crate::support::{Anything, Scenario, say};

/// Creates a tool that takes these parameters, and returns its arguments.
fn echo(name: &str, parameters: Value) -> Tool {
    let tool = Tool::new(name, async |_: Anything, call: Call| {
        call.arguments.to_string()
    });
    tool.parameters(parameters)
}

/// Creates the tool `pay_out`, which needs a number of `cents` and may have a `memo`.
fn pay_out() -> Tool {
    let parameters = json!({
        "properties": {"cents": {"type": "integer"}, "memo": {"type": "string"}},
        "required": ["cents"],
    });
    echo("pay_out", parameters)
}

/// Creates a scenario in which triage has a tool and gives a reply. Any next reply is "Done."
fn triage_with(tool: Tool, reply: Reply) -> Scenario {
    Scenario::new()
        .agent("triage", |triage| triage.tool(tool))
        .replies("triage", [reply, say("Done.")])
        .replies("billing", [say("Done.")])
}

/// Returns each call of a run's first reply, as its tool and its arguments.
fn first_calls(outcome: &Outcome) -> Vec<String> {
    let calls = outcome.steps[0].tool_calls.iter();
    calls
        .map(|call| format!("{} {}", call.name, call.arguments))
        .collect()
}
