//! Rust functions as tools, and sources of tools.

mod compiler_messages;
mod context;
mod parameters;
mod results;
mod sources;

use handover::{IntoTool, Outcome, Reply};

use crate::support::{QUESTION, Scenario, results, say};

/// Look up the charges of one month.
#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Month {
    month: String,
}

/// The type that tools take the run's context as.
#[derive(serde::Serialize, serde::Deserialize)]
struct Customer {
    id: u32,
}

const CUSTOMER: Customer = Customer { id: 7 };

/// Returns a reply that calls the tool `lookup` for the month of March.
fn call_lookup() -> Reply {
    Reply::call("lookup", r#"{"month": "March"}"#)
}

/// Returns a scenario in which triage calls its tool `lookup` once, and then answers.
fn scenario_with<Shape>(lookup: impl IntoTool<Shape>) -> Scenario {
    Scenario::new()
        .agent("triage", |triage| triage.tool(lookup))
        .replies("triage", [call_lookup(), say("Done.")])
}

/// Sends a message with [`CUSTOMER`] as its context.
async fn send_as_customer(scenario: &Scenario) -> Outcome {
    let run = scenario.thread().send(QUESTION).context(&CUSTOMER);
    run.await.unwrap()
}

/// Has the tool `lookup` called once, and returns its result. A failure is given by its code.
async fn result_of<Shape>(lookup: impl IntoTool<Shape>) -> String {
    let outcome = send_as_customer(&scenario_with(lookup)).await;
    results(&outcome, 0).remove(0)
}
