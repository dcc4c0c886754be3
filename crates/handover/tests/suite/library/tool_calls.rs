//! The calls of a reply run at once, and a tool that misbehaves gives the model an error to read.

use std::time::Duration;

use handover::{Code, OnToolError, Tool};
use tokio::time::Instant;

use crate::support::{Scenario, assert_contains, call, say};

const TWO_MIB: usize = 2 * 1024 * 1024;

/// Returns a scenario in which triage has the tools `fails`, `panics`, `hangs` and `floods`.
fn triage_has_bad_tools() -> Scenario {
    async fn fails() -> Result<(), &'static str> {
        Err("no such invoice")
    }

    async fn panics() {
        panic!("a bug");
    }

    async fn hangs() {
        std::future::pending::<()>().await;
    }

    async fn floods() -> String {
        "x".repeat(TWO_MIB)
    }

    Scenario::new().agent("triage", |triage| {
        triage
            .tool(Tool::new("fails", fails))
            .tool(Tool::new("panics", panics))
            .tool(Tool::new("hangs", hangs).idempotent())
            .tool(Tool::new("floods", floods).idempotent())
    })
}

#[tokio::test(start_paused = true)]
async fn errors_panics_timeouts_and_floods_are_results() {
    let four_calls = call("fails")
        .and_call("panics", "")
        .and_call("hangs", "")
        .and_call("floods", "");
    let scenario = triage_has_bad_tools().replies("triage", [four_calls, say("Sorry.")]);

    let outcome = scenario.send("Hi.").await;

    let results = &outcome.steps[0].tool_results;
    assert!(results.iter().all(|result| result.error), "{results:?}");
    assert_contains(results[0].output.as_str(), "no such invoice");
    assert_contains(results[1].output.as_str(), "panicked");
    assert_contains(results[2].output.as_str(), "timed out after 30s");
    assert_contains(results[3].output.as_str(), "1 MiB");
}

#[tokio::test]
async fn a_tools_error_can_fail_the_run_and_resuming_lets_the_model_read_it() {
    let failure_and_transfer = call("fails").and_call("transfer_to_billing", "");
    let scenario = triage_has_bad_tools()
        .team(|team| team.on_tool_error(OnToolError::Fail))
        .replies("triage", [failure_and_transfer, say("Sorry.")]);

    // The run fails, and the transfer beside the failed call is not made.
    let error = scenario.thread().send("Hi.").await.unwrap_err();
    assert_eq!(error.code(), Code::Tool);
    assert_eq!(error.outcome().unwrap().agent, "triage");

    let outcome = scenario.thread().resume().await.unwrap();
    assert_eq!(outcome.text(), "Sorry.");
}

#[tokio::test(start_paused = true)]
async fn the_calls_of_a_reply_run_at_once() {
    let slow = Tool::new("slow", || tokio::time::sleep(Duration::from_secs(1)));
    let three_calls = call("slow").and_call("slow", "").and_call("slow", "");
    let scenario = Scenario::new()
        .agent("triage", |triage| triage.tool(slow))
        .replies("triage", [three_calls, say("Done.")]);
    let start = Instant::now();

    scenario.send("Hi.").await;

    assert_eq!(start.elapsed().as_secs(), 1);
}
