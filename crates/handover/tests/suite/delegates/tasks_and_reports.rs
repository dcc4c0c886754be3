//! Only a task goes to a delegate, and only a report comes back.

use std::time::Duration;

use handover::{Agent, Delegate, Reply};
use serde_json::json;
use tokio::time::Instant;

use super::{ask_billing_and_technical, slow_tool, triage_delegates};
use crate::support::{QUESTION, Scenario, call, results, say, transfer};

/// Returns a scenario in which triage asks three delegates in one reply, and says "All is well."
///
/// Each delegate calls a tool that takes a second, and then reports that it is fine. Each of those
/// six model calls uses 5 input tokens.
fn triage_asks_three_delegates() -> Scenario {
    let three_tasks =
        ask_billing_and_technical().and_call("ask_sales", json!({"task": "Check the plan."}));
    let mut scenario = triage_delegates()
        .add_agent(Agent::new("sales"))
        .agent("triage", |triage| triage.delegate("sales"))
        .replies("triage", [three_tasks, say("All is well.")]);

    for id in ["billing", "technical", "sales"] {
        let slow = slow_tool(Duration::from_secs(1));
        let report = say(&format!("{id} is fine"));
        scenario = scenario
            .agent(id, |delegate| delegate.tool(slow))
            .replies(id, [call("slow").using(5, 1), report.using(5, 1)]);
    }
    scenario
}

#[tokio::test(start_paused = true)]
async fn three_delegates_work_at_once() {
    let scenario = triage_asks_three_delegates();
    let start = Instant::now();

    scenario.send(QUESTION).await;

    assert_eq!(start.elapsed().as_secs(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_delegate_sees_only_its_task_and_the_parent_only_the_reports() {
    let scenario = triage_asks_three_delegates();

    scenario.send(QUESTION).await;

    assert_eq!(
        scenario.sent_to("billing"),
        ["user: Check March.", "call: slow", "result: null"]
    );
    assert_eq!(
        scenario.sent_to("triage"),
        [
            "user: I was charged twice.",
            "call: ask_billing",
            "call: ask_technical",
            "call: ask_sales",
            "result: billing is fine",
            "result: technical is fine",
            "result: sales is fine"
        ]
    );
}

#[tokio::test(start_paused = true)]
async fn only_the_parent_answers_the_user() {
    let scenario = triage_asks_three_delegates();

    let outcome = scenario.send(QUESTION).await;

    assert_eq!(outcome.text(), "All is well.");
    assert_eq!(outcome.path, ["triage"]);
    assert_eq!(scenario.streamed(), "All is well.");
}

#[tokio::test(start_paused = true)]
async fn the_work_of_delegates_counts_as_part_of_the_parents_run() {
    let scenario = triage_asks_three_delegates();

    let outcome = scenario.send(QUESTION).await;

    assert_eq!(outcome.usage.input, 30);
    let finishes = scenario.events_of("run.finish");
    assert_eq!(finishes.len(), 1);
    assert_eq!(finishes[0]["turns"], 8);
    let starts = scenario.events_of("delegate.start");
    assert_eq!(starts[0]["child"]["parent"], "triage");
}

#[tokio::test]
async fn a_typed_task_goes_in_and_a_typed_report_comes_out_through_a_handoff() {
    #[derive(serde::Deserialize, schemars::JsonSchema)]
    struct Count {
        n: u32,
    }

    // The task and the report must each be a `Count`, and each is wrong at the first attempt.
    let triage = Agent::new("triage").delegate(Delegate::to("billing").task::<Count>());
    let empty_task = call("ask_billing");
    let valid_task = Reply::call("ask_billing", r#"{"n":1}"#);
    let scenario = Scenario::new()
        .replace_agent("triage", triage)
        .agent("billing", |billing| {
            billing.output::<Count>().handoff("technical")
        })
        .replies("triage", [empty_task, valid_task, say("Two.")])
        .replies("billing", [transfer("technical")])
        .replies("technical", [say("two"), say(r#"{"n":2}"#)]);

    let outcome = scenario.send(QUESTION).await;

    assert_eq!(results(&outcome, 0), ["invalid_arguments"]);
    assert_eq!(scenario.sent_to("billing"), [r#"user: {"n":1}"#]);
    let report: Count = outcome.steps[1].tool_results[0].output.read().unwrap();
    assert_eq!(report.n, 2);

    // The delegate's transfer moved its task, and not the user's thread.
    let snapshot = scenario.store.snapshot("t").await.unwrap();
    assert_eq!(snapshot.agent(), Some("triage"));
}
