//! A delegate's call that needs approval is decided on the parent's thread.

use handover::Status;

use super::{ask, ask_billing_and_technical, triage_delegates};
use crate::support::{QUESTION, call, results, say};

#[tokio::test]
async fn a_delegates_approval_suspends_the_parent_and_is_decided_there() {
    let refund = call("refund").using(7, 0);
    let scenario = triage_delegates()
        .replies("triage", [ask_billing_and_technical(), say("Refunded.")])
        .replies("billing", [refund, say("I refunded it.")])
        .replies("technical", [say("No fault.")]);

    let suspended = scenario.send(QUESTION).await;

    assert_eq!(suspended.status, Status::Suspended);
    assert_eq!(suspended.pending[0].tool, "refund");
    assert_eq!(suspended.usage.input, 7);
    assert!(scenario.ran().is_empty());

    let scenario = scenario.restart();
    let approval = scenario.thread().approve().call(&suspended.pending[0].id);
    let outcome = approval.await.unwrap();

    assert_eq!(results(&outcome, 0), ["I refunded it.", "No fault."]);
    assert_eq!(scenario.ran(), ["refund"]);
    // No model call from before the pause is counted or made again.
    assert_eq!(outcome.usage.input, 7);
    assert_eq!(scenario.callers().len(), 5);
}

#[tokio::test]
async fn a_delegates_approval_can_be_carried_with_no_store() {
    let scenario = triage_delegates()
        .replies("triage", [ask("billing", "Refund."), say("No.")])
        .replies("billing", [call("refund"), say("Denied.")]);
    let suspended = scenario.team.run(QUESTION).await.unwrap();

    let thread = scenario.team.carry(&suspended.log).unwrap();
    let outcome = thread.deny().await.unwrap();

    assert_eq!(outcome.text(), "No.");
    assert!(scenario.ran().is_empty());
    assert_eq!(scenario.sent_to("billing")[2], "result: denied");
}
