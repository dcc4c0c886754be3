//! A delegate that fails or is cut off does not cause a side effect to be repeated.

use std::time::Duration;

use handover::{CancellationToken, OnToolError, Status, Tool};

use super::{ask, ask_billing_and_technical, slow_tool, triage_delegates};
use crate::support::{QUESTION, assert_contains, call, results, say};

#[tokio::test]
async fn a_delegates_failure_is_a_result_that_names_what_it_had_done() {
    // Billing's model has no reply to the refund's result, so billing fails after the refund. That
    // is no tool error, or else this policy would fail the whole run.
    let scenario = triage_delegates()
        .team(|team| team.on_tool_error(OnToolError::Fail))
        .replies("triage", [ask("billing", "Refund."), say("Sorry.")])
        .replies("billing", [call("refund")]);
    scenario.send(QUESTION).await;

    let outcome = scenario.thread().approve().await.unwrap();

    assert_eq!(outcome.text(), "Sorry.");
    assert_eq!(results(&outcome, 0), ["delegate_failed"]);
    let failure = &outcome.steps[0].tool_results[0];
    assert_contains(failure.output.as_str(), "already called `refund`");
}

#[tokio::test]
async fn cancelling_reaches_a_delegate_and_the_next_one_may_not_simply_pay_again() {
    let token = CancellationToken::new();
    let tools_token = token.clone();
    let pay = Tool::new("pay", move || {
        tools_token.cancel();
        std::future::pending::<()>()
    });
    let scenario = triage_delegates()
        .agent("billing", |billing| billing.tool(pay))
        .replies("triage", [ask("billing", "Pay."), ask("billing", "Pay.")])
        .replies("billing", [call("pay"), call("pay")]);

    // The run is cancelled in the middle of the delegate's payment.
    let run = scenario.thread().send(QUESTION).cancel_on(token);
    let cancelled = scenario.watch(run).await.unwrap();
    assert_eq!(cancelled.status, Status::Cancelled);
    let finish = &scenario.events_of("delegate.finish")[0];
    assert_eq!(finish["status"], "cancelled");

    // The delegate of the next run needs approval to make the same payment.
    let suspended = scenario.send("Try again.").await;
    let payment = &suspended.pending[0];
    assert_contains(&payment.reason, "may already have taken effect");

    // Cancelling that run leaves nothing pending.
    let cancelled = scenario.thread().cancel().await.unwrap();
    assert_eq!(cancelled.pending, []);
}

#[tokio::test(start_paused = true)]
async fn a_delegate_needs_approval_to_repeat_anothers_call_whose_outcome_is_unknown() {
    // Billing's payment times out after one second. Technical tries the same one after two.
    let pay = Tool::new("pay", std::future::pending::<()>).timeout(Duration::from_secs(1));
    let slow = slow_tool(Duration::from_secs(2));
    let scenario = triage_delegates()
        .agent("billing", |billing| billing.tool(pay.clone()))
        .agent("technical", |technical| technical.tool(pay).tool(slow))
        .replies("triage", [ask_billing_and_technical()])
        .replies("billing", [call("pay"), say("I do not know.")])
        .replies("technical", [call("slow"), call("pay")]);

    let outcome = scenario.send(QUESTION).await;

    assert_contains(&outcome.pending[0].reason, "may already have taken effect");
}
