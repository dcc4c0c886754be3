//! A side effect happens once, even if a crash or a timeout leaves its outcome unknown.

use std::sync::Arc;
use std::time::Duration;

use handover::{Call, Code, Name, Reply, Status, Tool, ToolError};
use parking_lot::Mutex;

use crate::support::{Anything, QUESTION, Scenario, call, results, say, transfer};

/// Arguments that make either of billing's tools hang forever.
const HANG: &str = r#"{"hang": true}"#;

/// The idempotency key of each call of a tool, in order.
type Keys = Arc<Mutex<Vec<Name>>>;

/// Creates the tool `pay`, whose first call outlasts its timeout and whose later calls succeed.
fn pay_that_times_out_once(keys: Keys) -> Tool {
    Tool::new("pay", move |_: Anything, call: Call| {
        let mut keys = keys.lock();
        let seconds = if keys.is_empty() { 60 } else { 0 };
        keys.push(call.key);
        tokio::time::sleep(Duration::from_secs(seconds))
    })
}

/// Creates the tool `pay`, whose first call has an unknown outcome and whose later calls fail.
fn pay_that_is_unsure_and_then_fails(keys: Keys) -> Tool {
    Tool::new("pay", move |_: Anything, call: Call| {
        let mut keys = keys.lock();
        let error = if keys.is_empty() {
            ToolError::Unknown("no answer".into())
        } else {
            ToolError::Failed("no answer".into())
        };
        keys.push(call.key);
        std::future::ready(Err::<(), _>(error))
    })
}

#[tokio::test]
async fn a_tool_whose_result_is_stored_does_not_run_again() {
    // The model has no reply to the refund's result, so the run fails once the refund is done.
    let scenario = Scenario::new()
        .replies("triage", [transfer("billing")])
        .replies("billing", [call("refund")]);
    scenario.send(QUESTION).await;
    let error = scenario.thread().approve().await.unwrap_err();
    assert_eq!(error.code(), Code::Provider);

    let scenario = scenario.restart().replies("billing", [say("Done.")]);
    let outcome = scenario.thread().resume().await.unwrap();

    assert_eq!(outcome.text(), "Done.");
    assert_eq!(scenario.ran(), ["refund"]);
}

#[tokio::test(start_paused = true)]
async fn after_a_crash_a_lookup_runs_again_under_its_key_and_a_refund_does_not() {
    let lookup_and_refund = Reply::call("lookup_invoice", HANG).and_call("refund", HANG);
    let scenario = Scenario::new()
        .replies("triage", [transfer("billing")])
        .replies("billing", [lookup_and_refund, say("I will check.")]);
    scenario.send(QUESTION).await;

    // The process dies once both calls have started.
    scenario.crash_after(scenario.thread().approve(), 2).await;
    let scenario = scenario.restart();
    let outcome = scenario.thread().resume().await.unwrap();

    // The lookup is idempotent, so it runs again, and this time hangs until its timeout.
    assert_eq!(results(&outcome, 1), ["tool_error", "outcome_unknown"]);
    assert_eq!(
        scenario.ran(),
        ["lookup_invoice", "refund", "lookup_invoice"]
    );
    let keys = scenario.keys();
    assert_eq!(keys[2], keys[0], "the repeated lookup keeps its key");
}

#[tokio::test]
async fn a_new_message_after_a_crash_first_closes_the_open_calls() {
    let scenario = Scenario::new()
        .replies("triage", [transfer("billing")])
        .replies("billing", [Reply::call("refund", HANG), say("Unsure.")]);
    scenario.send(QUESTION).await;

    // The process dies once the refund has started.
    scenario.crash_after(scenario.thread().approve(), 1).await;
    scenario.send("Hello?").await;

    assert_eq!(
        scenario.sent_to("billing")[2..],
        ["call: refund", "result: outcome_unknown", "user: Hello?"]
    );
}

#[tokio::test(start_paused = true)]
async fn after_an_unknown_outcome_the_next_call_needs_approval_and_a_repeat_keeps_its_key() {
    let keys = Keys::default();
    let pay = pay_that_times_out_once(Arc::clone(&keys));
    let first_try = Reply::call("pay", r#"{"a":1,"b":2}"#);
    let other_payment = Reply::call("pay", "{}");
    let reordered_repeat = Reply::call("pay", r#"{"b": 2, "a": 1}"#);
    let later_payment = first_try.clone();
    let scenario = Scenario::new()
        .agent("triage", |triage| triage.tool(pay.repeatable()))
        .replies("triage", [first_try, other_payment, reordered_repeat])
        .replies("triage", [later_payment, say("Done.")]);

    // The first try times out, so the other payment waits for approval.
    let outcome = scenario.send(QUESTION).await;
    assert_eq!(results(&outcome, 0), ["outcome_unknown"]);
    assert_eq!(outcome.status, Status::Suspended);

    // The other payment says nothing about the first try, so the repeat waits too.
    let outcome = scenario.thread().approve().await.unwrap();
    assert_eq!(outcome.status, Status::Suspended);

    // The repeat succeeds, so the later payment needs no approval.
    let outcome = scenario.thread().approve().await.unwrap();
    assert_eq!(outcome.text(), "Done.");

    let keys = keys.lock();
    assert_ne!(keys[1], keys[0], "the other payment has its own key");
    assert_eq!(keys[2], keys[0], "the repeat has the key of the first try");
    assert_ne!(keys[3], keys[0], "the later payment has its own key");
}

#[tokio::test]
async fn a_repeat_that_fails_leaves_the_outcome_of_the_first_try_unknown() {
    let keys = Keys::default();
    let pay = pay_that_is_unsure_and_then_fails(Arc::clone(&keys));
    let same_payment_three_times = [
        Reply::call("pay", r#"{"usd": 49}"#),
        Reply::call("pay", r#"{"usd": 49.0}"#),
        Reply::call("pay", r#"{"usd": 49}"#),
    ];
    let scenario = Scenario::new()
        .agent("triage", |triage| triage.tool(pay))
        .replies("triage", same_payment_three_times)
        .replies("triage", [say("Sorry.")]);
    scenario.send(QUESTION).await;

    // The second try is approved and fails, so the third needs approval too.
    let outcome = scenario.thread().approve().await.unwrap();
    assert_eq!(outcome.status, Status::Suspended);
    scenario.thread().approve().await.unwrap();

    let keys = keys.lock();
    assert_eq!(keys.len(), 3);
    assert_eq!(keys[1], keys[0]);
    assert_eq!(keys[2], keys[0]);
}
