//! A transfer beside other calls.

use handover::{MixedCalls, Status};

use crate::support::*;

const TO_TECHNICAL: &str = r#"{"transferred_to":"technical"}"#;

fn billing_may_transfer() -> Scenario {
    Scenario::new()
        .agent("billing", |it| it.handoff("technical"))
        .replies("technical", [say("Fixed.")])
}

#[tokio::test]
async fn a_call_beside_a_transfer_runs_first_in_either_order() {
    let orders = [
        call("lookup_invoice").and_call("transfer_to_technical", ""),
        transfer("technical").and_call("lookup_invoice", ""),
    ];
    for reply in orders {
        let it = billing_may_transfer().billing([reply]);
        assert_eq!(
            it.send(QUESTION).await.path,
            ["triage", "billing", "technical"]
        );
        assert_eq!(it.ran(), ["lookup_invoice"]);
        assert_eq!(
            it.sent_to("technical")[2..],
            [
                "call: lookup_invoice",
                "result: 49 USD",
                r#"[Handed off from "billing"]"#
            ]
        );
    }
}

#[tokio::test]
async fn of_two_transfers_the_first_wins_and_the_receiver_hears_of_the_second() {
    let it = Scenario::new()
        .replies(
            "triage",
            [transfer("billing").and_call("transfer_to_technical", "")],
        )
        .replies("billing", [say("Hi.")]);
    let outcome = it.send(QUESTION).await;
    assert_eq!(outcome.agent, "billing");
    assert_eq!(
        results(&outcome, 0),
        [r#"{"transferred_to":"billing"}"#, "handoff_refused"]
    );
    assert_eq!(
        it.events_of("handoff.refused")[0]["code"],
        "already_transferring"
    );
    assert_eq!(
        it.sent_to("billing")[1..],
        [r#"[Handed off from "triage"] (triage also wanted to transfer to "technical".)"#]
    );
}

#[tokio::test]
async fn the_same_transfer_twice_is_one_handoff() {
    let it = Scenario::new()
        .replies(
            "triage",
            [transfer("billing").and_call("transfer_to_billing", "")],
        )
        .replies("billing", [say("Hi.")]);
    assert_eq!(results(&it.send(QUESTION).await, 0)[1], "handoff_refused");
    assert_eq!(it.events_of("handoff.start").len(), 1);
}

#[tokio::test]
async fn a_refund_beside_a_transfer_pauses_with_billing_and_then_both_happen() {
    let it = billing_may_transfer().billing([call("refund").and_call("transfer_to_technical", "")]);
    let paused = it.send(QUESTION).await;
    assert_eq!(
        (paused.status, paused.agent.as_str(), it.ran().len()),
        (Status::Suspended, "billing", 0)
    );

    let outcome = it.thread().approve().await.unwrap();
    assert_eq!(results(&outcome, 1), ["refunded", TO_TECHNICAL]);
    assert_eq!(
        (outcome.text(), it.ran()),
        ("Fixed.", vec!["refund".into()])
    );
}

#[tokio::test]
async fn where_mixed_calls_are_refused_none_runs_and_the_agent_is_asked_again() {
    let it = billing_may_transfer().team(|team| team.mixed_calls(MixedCalls::Refuse));
    let it = it.billing([
        call("lookup_invoice").and_call("transfer_to_technical", ""),
        transfer("technical"),
    ]);
    let outcome = it.send(QUESTION).await;
    assert_eq!(results(&outcome, 1), ["mixed_calls", "mixed_calls"]);
    assert_eq!(results(&outcome, 2), [TO_TECHNICAL]);
    assert!(it.ran().is_empty());
}
