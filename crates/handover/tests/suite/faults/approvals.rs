//! A call that needs approval waits for one decision, and runs at most once.

use std::time::Duration;

use handover::{Code, Handoff, Record, Status};

use crate::support::{QUESTION, Scenario, assert_contains, call, results, say, transfer};

#[tokio::test]
async fn an_approved_transfer_is_applied_once_after_a_restart() {
    let scenario = Scenario::new()
        .edge(Handoff::to("billing").needs_approval())
        .replies("triage", [transfer("billing")])
        .replies("billing", [say("Hi.")]);
    let suspended = scenario.send(QUESTION).await;
    assert_eq!(suspended.pending[0].tool, "transfer_to_billing");

    let scenario = scenario.restart();
    let approval = scenario.thread().approve().by("ops");
    let outcome = scenario.watch(approval).await.unwrap();

    assert_eq!(outcome.path, ["triage", "billing"]);
    assert_eq!(scenario.callers(), ["triage", "billing"]);
    assert_eq!(scenario.events_of("approval.decided")[0]["by"], "ops");
}

#[tokio::test]
async fn no_one_is_asked_to_approve_a_transfer_that_would_be_refused() {
    // The transfer back to triage would be a cycle.
    let back_to_triage = Handoff::to("triage").needs_approval();
    let scenario = Scenario::new()
        .agent("billing", |billing| billing.handoff(back_to_triage))
        .replies("triage", [transfer("billing")])
        .replies("billing", [transfer("triage"), say("Hi.")]);

    let outcome = scenario.send(QUESTION).await;

    assert_eq!(outcome.status, Status::Completed);
}

#[tokio::test]
async fn a_denial_is_a_result_and_a_second_transfer_stays_refused() {
    let two_transfers = transfer("billing").and_call("transfer_to_technical", "");
    let scenario = Scenario::new()
        .edge(Handoff::to("billing").needs_approval())
        .replies("triage", [two_transfers, say("Me, then.")]);
    scenario.send(QUESTION).await;

    let outcome = scenario.thread().deny().reason("not today").await.unwrap();

    assert_eq!(outcome.agent, "triage");
    assert_eq!(results(&outcome, 0), ["denied", "handoff_refused"]);
    let denial = &outcome.steps[0].tool_results[0];
    assert_contains(denial.output.as_str(), "not today");
}

#[tokio::test]
async fn no_call_runs_until_each_is_decided() {
    let two_refunds_and_a_lookup = call("refund")
        .and_call("lookup_invoice", "")
        .and_call("refund", r#"{"charge": "ch_2"}"#);
    let scenario = Scenario::new()
        .replies("triage", [transfer("billing")])
        .replies("billing", [two_refunds_and_a_lookup, say("Done.")]);
    let thread = scenario.thread();
    let suspended = scenario.send(QUESTION).await;
    let first_refund = &suspended.pending[0];
    let second_refund = &suspended.pending[1];

    // Approving one of the refunds runs nothing, not even the lookup.
    let halfway = thread.approve().call(&second_refund.id).await.unwrap();
    assert_eq!(halfway.pending, std::slice::from_ref(first_refund));
    assert!(scenario.ran().is_empty());

    // A call that has been decided is no more pending than one that never existed.
    for id in [&second_refund.id, "nonsense"] {
        let error = thread.deny().call(id).await.unwrap_err();
        assert_eq!(error.code(), Code::NotPending);
    }

    // Denying the other refund lets the remaining calls run.
    let outcome = thread.deny().await.unwrap();
    assert_eq!(results(&outcome, 1), ["denied", "49 USD", "refunded"]);
}

#[tokio::test]
async fn of_two_approvals_at_once_one_counts() {
    let scenario = Scenario::new()
        .replies("triage", [transfer("billing")])
        .replies("billing", [call("refund"), say("Done.")]);
    scenario.send(QUESTION).await;

    let (first, second) = tokio::join!(
        scenario.thread().approve().into_future(),
        scenario.thread().approve().into_future()
    );

    assert_eq!(first.unwrap().text(), "Done.");
    assert_eq!(second.unwrap_err().code(), Code::NotPending);
    assert_eq!(scenario.ran(), ["refund"]);
}

#[tokio::test]
async fn a_message_is_refused_as_busy_until_the_approval_times_out() {
    let scenario = Scenario::new()
        .replies("triage", [transfer("billing")])
        .replies("billing", [call("refund"), say("It was not approved.")]);
    scenario.send(QUESTION).await;
    let log_before = scenario.log().await;

    // While the refund may still be approved, a message is refused and leaves no trace.
    let error = scenario.thread().send("Well?").await.unwrap_err();
    assert_eq!(error.code(), Code::Busy);
    assert_eq!(scenario.log().await, log_before);

    // Once the time is up, it is the approval that is refused.
    let scenario = scenario.team(|team| team.approval_timeout(Duration::ZERO));
    let error = scenario.thread().approve().await.unwrap_err();
    assert_eq!(error.code(), Code::ApprovalExpired);

    // The next message denies the refund.
    scenario.send("Well?").await;
    assert_eq!(
        scenario.sent_to("billing")[2..],
        ["call: refund", "result: denied", "user: Well?"]
    );
}

#[tokio::test]
async fn a_cancellation_or_a_reassignment_denies_what_is_pending() {
    let scenario = Scenario::new()
        .replies("triage", [transfer("billing")])
        .replies("billing", [call("refund"), call("refund")]);
    let thread = scenario.thread();

    // The first refund is pending when its run is cancelled.
    scenario.send(QUESTION).await;
    let cancelled = thread.cancel().await.unwrap();
    assert_eq!(cancelled.status, Status::Cancelled);
    assert_eq!(results(&cancelled, 1), ["denied"]);

    // The second refund is pending when the thread is given to another agent.
    scenario.send("Again.").await;
    thread.reassign("technical").await.unwrap();
    let error = thread.approve().await.unwrap_err();
    assert_eq!(error.code(), Code::NotPending);

    assert!(scenario.ran().is_empty());
}

#[tokio::test]
async fn a_suspended_run_can_be_carried_as_json_with_no_store() {
    let scenario = Scenario::new()
        .replies("triage", [transfer("billing")])
        .replies("billing", [call("refund"), say("Done."), say("Bye.")]);
    let suspended = scenario.team.run(QUESTION).await.unwrap();
    let json = serde_json::to_string_pretty(&suspended.log).unwrap();

    // The JSON is enough to approve the refund.
    let log: Vec<Record> = serde_json::from_str(&json).unwrap();
    let thread = scenario.team.carry(&log).unwrap();
    let approved = thread.approve().await.unwrap();
    assert_eq!(approved.text(), "Done.");
    assert_eq!(scenario.ran(), ["refund"]);

    // The log of that outcome can be carried in turn, and billing still holds the conversation.
    let thread = scenario.team.carry(&approved.log).unwrap();
    let next = thread.send("Thanks.").await.unwrap();
    assert_eq!(next.path, ["billing"]);
}
