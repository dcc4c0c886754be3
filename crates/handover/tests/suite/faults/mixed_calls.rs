//! A model puts a transfer beside other calls in one reply, and none of them is silently dropped.

use handover::{MixedCalls, Status};

use crate::support::{QUESTION, Scenario, call, results, say, transfer};

/// The result of a transfer to technical that was applied.
const TRANSFERRED_TO_TECHNICAL: &str = r#"{"transferred_to":"technical"}"#;

/// Returns a scenario in which triage transfers to billing, which has a handoff to technical.
///
/// If the conversation reaches technical, it answers "Fixed."
fn billing_may_transfer_to_technical() -> Scenario {
    Scenario::new()
        .agent("billing", |billing| billing.handoff("technical"))
        .replies("triage", [transfer("billing")])
        .replies("technical", [say("Fixed.")])
}

#[tokio::test]
async fn a_call_beside_a_transfer_runs_first_in_either_order() {
    let call_first = call("lookup_invoice").and_call("transfer_to_technical", "");
    let transfer_first = transfer("technical").and_call("lookup_invoice", "");

    for reply in [call_first, transfer_first] {
        let scenario = billing_may_transfer_to_technical().replies("billing", [reply]);

        let outcome = scenario.send(QUESTION).await;

        assert_eq!(outcome.path, ["triage", "billing", "technical"]);
        assert_eq!(scenario.ran(), ["lookup_invoice"]);
        assert_eq!(
            scenario.sent_to("technical")[2..],
            [
                "call: lookup_invoice",
                "result: 49 USD",
                r#"[Handed off from "billing"]"#
            ]
        );
    }
}

#[tokio::test]
async fn of_two_transfers_the_first_wins_and_the_receiver_is_told_of_the_second() {
    let two_transfers = transfer("billing").and_call("transfer_to_technical", "");
    let scenario = Scenario::new()
        .replies("triage", [two_transfers])
        .replies("billing", [say("Hi.")]);

    let outcome = scenario.send(QUESTION).await;

    assert_eq!(outcome.agent, "billing");
    assert_eq!(
        results(&outcome, 0),
        [r#"{"transferred_to":"billing"}"#, "handoff_refused"]
    );
    let refusal = &scenario.events_of("handoff.refused")[0];
    assert_eq!(refusal["code"], "already_transferring");
    assert_eq!(
        scenario.sent_to("billing")[1..],
        [r#"[Handed off from "triage"] (triage also wanted to transfer to "technical".)"#]
    );
}

#[tokio::test]
async fn the_same_transfer_twice_is_applied_once() {
    let same_transfer_twice = transfer("billing").and_call("transfer_to_billing", "");
    let scenario = Scenario::new()
        .replies("triage", [same_transfer_twice])
        .replies("billing", [say("Hi.")]);

    let outcome = scenario.send(QUESTION).await;

    assert_eq!(results(&outcome, 0)[1], "handoff_refused");
    assert_eq!(scenario.events_of("handoff.start").len(), 1);
}

#[tokio::test]
async fn a_refund_beside_a_transfer_pauses_with_billing_and_then_both_happen() {
    let refund_and_transfer = call("refund").and_call("transfer_to_technical", "");
    let scenario = billing_may_transfer_to_technical().replies("billing", [refund_and_transfer]);

    let suspended = scenario.send(QUESTION).await;

    assert_eq!(suspended.status, Status::Suspended);
    assert_eq!(suspended.agent, "billing");
    assert!(scenario.ran().is_empty());

    let outcome = scenario.thread().approve().await.unwrap();

    assert_eq!(results(&outcome, 1), ["refunded", TRANSFERRED_TO_TECHNICAL]);
    assert_eq!(outcome.text(), "Fixed.");
    assert_eq!(scenario.ran(), ["refund"]);
}

#[tokio::test]
async fn where_mixed_calls_are_refused_none_runs_and_the_agent_is_asked_again() {
    let lookup_and_transfer = call("lookup_invoice").and_call("transfer_to_technical", "");
    let scenario = billing_may_transfer_to_technical()
        .team(|team| team.mixed_calls(MixedCalls::Refuse))
        .replies("billing", [lookup_and_transfer, transfer("technical")]);

    let outcome = scenario.send(QUESTION).await;

    assert_eq!(results(&outcome, 1), ["mixed_calls", "mixed_calls"]);
    assert_eq!(results(&outcome, 2), [TRANSFERRED_TO_TECHNICAL]);
    assert!(scenario.ran().is_empty());
}
