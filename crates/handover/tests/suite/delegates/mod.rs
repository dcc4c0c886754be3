//! An agent gives a task to a delegate and gets a report back, while it keeps the conversation.

mod approvals;
mod budgets;
mod failures;
mod guardrails_and_middleware;
mod redeploys;
mod tasks_and_reports;
mod validation;

use std::time::Duration;

use handover::{Agent, Reply, Tool};
use serde_json::json;

use crate::support::Scenario;

/// Returns a scenario in which triage has no handoffs, but has billing and technical as delegates.
fn triage_delegates() -> Scenario {
    let triage = Agent::new("triage")
        .delegate("billing")
        .delegate("technical");
    Scenario::new().replace_agent("triage", triage)
}

/// Returns a reply in which the model gives a task to a delegate.
fn ask(delegate: &str, task: &str) -> Reply {
    Reply::call(&format!("ask_{delegate}"), json!({"task": task}))
}

/// Returns a reply with two tasks: "Check March." for billing, "Check the login." for technical.
fn ask_billing_and_technical() -> Reply {
    ask("billing", "Check March.").and_call("ask_technical", json!({"task": "Check the login."}))
}

/// Creates the tool `slow`, which takes this long and returns nothing.
fn slow_tool(duration: Duration) -> Tool {
    Tool::new("slow", move || tokio::time::sleep(duration))
}
