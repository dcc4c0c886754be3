//! Approval, crash and redeploy.

use std::time::Duration;

use handover::{Agent, Call, Code, Handoff, Record, Reply, Status, Team, Tool, ToolError};

use crate::support::*;

const HANGS: &str = r#"{"hang": true}"#;

#[tokio::test]
async fn an_approved_transfer_is_applied_once_after_a_restart() {
    let it = Scenario::new()
        .edge(Handoff::to("billing").needs_approval())
        .billing([say("Hi.")]);
    assert_eq!(
        it.send(QUESTION).await.pending[0].tool,
        "transfer_to_billing"
    );
    let it = it.restart();
    assert_eq!(
        it.watch(it.thread().approve().by("ops"))
            .await
            .unwrap()
            .path,
        ["triage", "billing"]
    );
    assert_eq!(it.callers(), ["triage", "billing"]);
    assert_eq!(it.events_of("approval.decided")[0]["by"], "ops");
}

#[tokio::test]
async fn no_one_is_asked_to_approve_a_transfer_that_would_be_refused() {
    let it = Scenario::new()
        .agent("billing", |it| {
            it.handoff(Handoff::to("triage").needs_approval())
        })
        .billing([transfer("triage"), say("Hi.")]);
    assert_eq!(it.send(QUESTION).await.status, Status::Completed);
}

#[tokio::test]
async fn a_denial_is_a_result_and_a_second_transfer_stays_refused() {
    let it = Scenario::new().edge(Handoff::to("billing").needs_approval());
    let it = it.replies(
        "triage",
        [
            transfer("billing").and_call("transfer_to_technical", ""),
            say("Me, then."),
        ],
    );
    it.send(QUESTION).await;
    let outcome = it.thread().deny().reason("not today").await.unwrap();
    assert_eq!(
        (outcome.agent.as_str(), results(&outcome, 0)),
        ("triage", vec!["denied".into(), "handoff_refused".into()])
    );
    assert!(
        outcome.steps[0].tool_results[0]
            .output
            .as_str()
            .contains("not today")
    );
}

#[tokio::test]
async fn no_call_runs_until_each_is_decided() {
    let it = Scenario::new().billing([
        call("refund")
            .and_call("lookup_invoice", "")
            .and_call("refund", ""),
        say("Done."),
    ]);
    let pending = it.send(QUESTION).await.pending;
    let halfway = it.thread().approve().call(&pending[1].id).await.unwrap();
    assert_eq!((&halfway.pending[..], it.ran().len()), (&pending[..1], 0));
    for id in [&pending[1].id, "nonsense"] {
        assert_eq!(
            it.thread().deny().call(id).await.unwrap_err().code(),
            Code::NotPending
        );
    }
    assert_eq!(
        results(&it.thread().deny().await.unwrap(), 1),
        ["denied", "49 USD", "refunded"]
    );
}

#[tokio::test]
async fn a_stored_result_is_not_worked_out_again() {
    let it = Scenario::new().billing([call("refund")]);
    it.send(QUESTION).await;
    assert_eq!(
        it.thread().approve().await.unwrap_err().code(),
        Code::Provider
    );
    let it = it.restart().replies("billing", [say("Done.")]);
    assert_eq!(it.thread().resume().await.unwrap().text(), "Done.");
    assert_eq!(it.ran(), ["refund"]);
}

#[tokio::test(start_paused = true)]
async fn after_a_crash_a_lookup_runs_again_under_its_key_and_a_refund_does_not() {
    let it = Scenario::new().billing([
        Reply::call("lookup_invoice", HANGS).and_call("refund", HANGS),
        say("I will check."),
    ]);
    it.send(QUESTION).await;
    it.crash_after(it.thread().approve(), 2).await;
    let it = it.restart();
    assert_eq!(
        results(&it.thread().resume().await.unwrap(), 1),
        ["tool_error", "outcome_unknown"]
    );
    assert_eq!(it.ran(), ["lookup_invoice", "refund", "lookup_invoice"]);
    assert_eq!(it.keys()[0], it.keys()[2]);
}

#[tokio::test(start_paused = true)]
async fn after_an_unknown_outcome_the_next_call_needs_approval_and_a_repeat_keeps_its_key() {
    let keys = std::sync::Arc::<parking_lot::Mutex<Vec<_>>>::default();
    let seen = keys.clone();
    let pay = Tool::new("pay", move |_: Anything, call: Call| {
        seen.lock().push(call.key);
        tokio::time::sleep(Duration::from_secs(if seen.lock().len() == 1 {
            60
        } else {
            0
        }))
    });
    let it = Scenario::new().agent("triage", |it| it.tool(pay));
    let pay = |arguments| Reply::call("pay", arguments);
    let it = it.replies(
        "triage",
        [
            pay(r#"{"a":1,"b":2}"#),
            pay("{}"),
            pay(r#"{"b": 2, "a": 1}"#),
            pay(r#"{"a":1,"b":2}"#),
            say("Done."),
        ],
    );

    let outcome = it.send(QUESTION).await;
    assert_eq!(
        (outcome.status, results(&outcome, 0)),
        (Status::Suspended, vec!["outcome_unknown".into()])
    );
    assert_eq!(
        it.thread().approve().await.unwrap().status,
        Status::Suspended,
        "the exact repeat is still in doubt"
    );
    assert_eq!(it.thread().approve().await.unwrap().text(), "Done.");
    let keys = keys.lock();
    assert!(
        keys[2] == keys[0] && keys[1] != keys[0] && keys[3] != keys[0],
        "{keys:?}"
    );
}

#[tokio::test]
async fn a_new_message_after_a_crash_first_closes_the_open_calls() {
    let it = Scenario::new().billing([Reply::call("refund", HANGS), say("Unsure.")]);
    it.send(QUESTION).await;
    it.crash_after(it.thread().approve(), 1).await;
    it.send("Hello?").await;
    assert_eq!(
        it.sent_to("billing")[2..],
        ["call: refund", "result: outcome_unknown", "user: Hello?"]
    );
}

#[tokio::test]
async fn a_renamed_agent_is_refused_by_name_until_an_alias_or_a_reassignment_maps_it() {
    let it = Scenario::new()
        .billing([call("refund")])
        .replies("payments", [say("One."), say("Two.")]);
    it.send(QUESTION).await;
    let redeploy = |payments| {
        Team::builder(it.script.clone())
            .root(Agent::new("triage").handoff("payments"))
            .agent(payments)
            .build()
            .unwrap()
    };
    let before = it.log().await;

    let renamed = redeploy(Agent::new("payments")).thread(&it.store, "t");
    let error = renamed.approve().await.unwrap_err();
    assert!(error.code() == Code::UnknownAgent && error.message().contains("`billing`"));
    assert_eq!(it.log().await, before);

    let outcome = redeploy(Agent::new("payments").alias("billing"))
        .thread(&it.store, "t")
        .approve()
        .await
        .unwrap();
    assert_eq!(
        (outcome.agent.as_str(), results(&outcome, 1)),
        ("payments", vec!["unknown_tool".into()])
    );
    assert_eq!(it.sent_to("payments")[0], "user: I was charged twice.");

    assert_eq!(
        it.thread().send("Hi.").await.unwrap_err().code(),
        Code::UnknownAgent
    );
    it.thread().reassign("technical").await.unwrap();
    assert_eq!(
        it.replies("technical", [say("Hi.")])
            .send("Hi.")
            .await
            .agent,
        "technical"
    );
}

#[tokio::test]
async fn an_agent_that_can_no_longer_be_reached_is_refused() {
    let it = Scenario::new().billing([say("Hi.")]);
    it.send(QUESTION).await;
    let it = it.agent("triage", |_| Agent::new("triage"));
    assert!(
        it.thread()
            .send("Hi.")
            .await
            .unwrap_err()
            .message()
            .contains("no longer be reached")
    );
}

#[tokio::test]
async fn of_two_approvals_at_once_one_counts() {
    let it = Scenario::new().billing([call("refund"), say("Done.")]);
    it.send(QUESTION).await;
    let (first, second) = tokio::join!(
        it.thread().approve().into_future(),
        it.thread().approve().into_future()
    );
    assert_eq!(
        (first.unwrap().text(), second.unwrap_err().code()),
        ("Done.", Code::NotPending)
    );
    assert_eq!(it.ran(), ["refund"]);
}

#[tokio::test]
async fn a_message_is_told_busy_until_the_approval_times_out() {
    let it = Scenario::new().billing([call("refund"), say("It was not approved.")]);
    it.send(QUESTION).await;
    let before = it.log().await;
    assert_eq!(
        it.thread().send("Well?").await.unwrap_err().code(),
        Code::Busy
    );
    assert_eq!(it.log().await, before);

    let it = it.team(|team| team.approval_timeout(Duration::ZERO));
    assert_eq!(
        it.thread().approve().await.unwrap_err().code(),
        Code::ApprovalExpired
    );
    it.send("Well?").await;
    assert_eq!(
        it.sent_to("billing")[2..],
        ["call: refund", "result: denied", "user: Well?"]
    );
}

#[tokio::test]
async fn a_cancel_or_a_reassignment_denies_what_is_pending() {
    let it = Scenario::new().billing([call("refund"), call("refund")]);
    it.send(QUESTION).await;
    let outcome = it.thread().cancel().await.unwrap();
    assert_eq!(
        (outcome.status, results(&outcome, 1)),
        (Status::Cancelled, vec!["denied".into()])
    );
    it.send("Again.").await;
    it.thread().reassign("technical").await.unwrap();
    assert_eq!(
        it.thread().approve().await.unwrap_err().code(),
        Code::NotPending
    );
    assert!(it.ran().is_empty());
}

#[tokio::test]
async fn a_suspended_run_can_be_carried_as_json_with_no_store() {
    let it = Scenario::new().billing([call("refund"), say("Done."), say("Bye.")]);
    let json = serde_json::to_string_pretty(&it.team.run(QUESTION).await.unwrap().log).unwrap();
    let log: Vec<Record> = serde_json::from_str(&json).unwrap();
    let outcome = it.team.carry(&log).unwrap().approve().await.unwrap();
    assert_eq!((outcome.text(), it.ran().len()), ("Done.", 1));
    assert_eq!(
        it.team
            .carry(&outcome.log)
            .unwrap()
            .send("Thanks.")
            .await
            .unwrap()
            .path,
        ["billing"]
    );
}

#[tokio::test]
async fn a_repeat_that_fails_leaves_the_first_try_in_doubt() {
    let keys = std::sync::Arc::<parking_lot::Mutex<Vec<_>>>::default();
    let seen = keys.clone();
    let pay = Tool::new("pay", move |_: Anything, call: Call| {
        seen.lock().push(call.key);
        let error = if seen.lock().len() == 1 {
            ToolError::Unknown
        } else {
            ToolError::Failed
        };
        std::future::ready(Err::<(), _>(error("no answer".into())))
    });
    let amounts =
        [r#"{"usd": 49}"#, r#"{"usd": 49.0}"#, r#"{"usd": 49}"#].map(|it| Reply::call("pay", it));
    let it = Scenario::new()
        .agent("triage", |it| it.tool(pay))
        .replies("triage", amounts)
        .replies("triage", [say("Sorry.")]);
    it.send(QUESTION).await;
    assert_eq!(
        it.thread().approve().await.unwrap().status,
        Status::Suspended
    );
    it.thread().approve().await.unwrap();
    assert!(keys.lock().len() == 3 && keys.lock().windows(2).all(|pair| pair[0] == pair[1]));
}
