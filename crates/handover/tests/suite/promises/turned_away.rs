//! A message that is not let through changes nothing, and says why.

use std::time::Duration;

use handover::{Code, Guardrail, Script, Status, Tool, WhenBusy};
use serde_json::json;
use tokio::time::sleep;

use super::triage_with;
use crate::support::{QUESTION, Scenario, assert_lacks, call, say, transfer};

fn no_passwords() -> Guardrail {
    Guardrail::deny("no", "password").unwrap()
}

/// Creates a judge that says "uh" once, and then allows everything.
fn judge_that_stumbles() -> Guardrail {
    let answers = ["uh", "ALLOW", "ALLOW", "ALLOW"].map(say);
    Guardrail::judge("judge", Script::new().agent("judge", answers), "Be kind.")
}

#[tokio::test]
async fn a_message_that_gets_no_verdict_fails_and_can_be_sent_again_under_its_key() {
    let scenario = triage_with([], [say("Hello.")]).agent("triage", |triage| {
        triage.input_guardrail(judge_that_stumbles())
    });
    let send = || scenario.thread().send(QUESTION).key("k");

    let error = send().await.unwrap_err();
    assert_eq!(error.outcome().unwrap().status, Status::Failed);
    assert_lacks(&scenario.log().await, QUESTION);
    scenario.thread().resume().await.unwrap_err();
    assert!(scenario.callers().is_empty());

    assert_eq!(send().await.unwrap().text(), "Hello.");
    assert!(
        scenario
            .store
            .snapshot("t")
            .await
            .unwrap()
            .incidents()
            .is_empty()
    );
}

#[tokio::test]
async fn a_reply_that_gets_no_verdict_is_not_shown_and_the_run_can_be_resumed() {
    let scenario = triage_with([], [say("A secret."), say("Hello.")]).agent("triage", |triage| {
        triage.output_guardrail(judge_that_stumbles())
    });

    let run = scenario.watch(scenario.thread().send(QUESTION));

    assert_eq!(run.await.unwrap_err().code(), Code::Guardrail);
    assert_eq!(scenario.streamed(), "");
    assert_lacks(&scenario.log().await, "A secret.");
    assert_eq!(scenario.thread().resume().await.unwrap().text(), "Hello.");
}

#[tokio::test]
async fn a_message_that_a_receiver_never_passed_does_not_reach_it_with_the_next_one() {
    let scenario = triage_with([], [transfer("billing")])
        .agent("billing", |billing| {
            billing.input_guardrail(judge_that_stumbles())
        })
        .replies("billing", [say("Hello.")]);
    scenario.thread().send("Unchecked.").await.unwrap_err();

    scenario.send("Hello?").await;

    assert_lacks(&scenario.sent_to("billing").join("\n"), "Unchecked.");
}

#[tokio::test]
async fn resuming_a_run_asks_the_receivers_guardrail_again() {
    let judge = Script::new().agent("judge", [say("uh"), say("BLOCK")]);
    let guardrail = Guardrail::judge("judge", judge, "Be kind.");
    let scenario = triage_with([], [transfer("billing")])
        .agent("billing", |billing| billing.input_guardrail(guardrail));
    scenario.thread().send(QUESTION).await.unwrap_err();

    let outcome = scenario.thread().resume().await.unwrap();

    assert_eq!(outcome.status, Status::Blocked);
}

#[tokio::test]
async fn a_blocked_message_does_not_deny_the_call_that_it_would_interrupt() {
    let scenario = Scenario::new()
        .agent("triage", |triage| triage.input_guardrail(no_passwords()))
        .billing([call("refund"), say("Done.")]);
    scenario.send(QUESTION).await;
    let log_before = scenario.log().await;

    let blocked = scenario
        .thread()
        .send("My password!")
        .when_busy(WhenBusy::Interrupt);

    assert_eq!(blocked.await.unwrap().status, Status::Blocked);
    assert_eq!(scenario.log().await, log_before);
    assert_eq!(scenario.thread().approve().await.unwrap().text(), "Done.");
}

#[tokio::test]
async fn a_blocked_message_does_not_replace_the_context() {
    // The root blocks the message before it is stored, and billing only after the transfer.
    for agent in ["triage", "billing"] {
        let scenario = triage_with([], [say("Hello."), transfer("billing")])
            .agent(agent, |agent| agent.input_guardrail(no_passwords()));
        let send =
            |text: &str, plan: &str| scenario.thread().send(text).context(&json!({"plan": plan}));
        send("Hi.", "free").await.unwrap();

        let outcome = send("My password!", "pro").await.unwrap();

        assert_eq!(outcome.status, Status::Blocked);
        let snapshot = scenario.store.snapshot("t").await.unwrap();
        assert_eq!(snapshot.context().as_str(), r#"{"plan":"free"}"#, "{agent}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_blocked_or_refused_message_does_not_cancel_the_run_at_work() {
    let slow = Tool::new("slow", || sleep(Duration::from_secs(5)));
    let scenario = triage_with([slow], [call("slow"), say("Done.")])
        .agent("triage", |triage| triage.input_guardrail(no_passwords()));
    let at_work = scenario.thread().send(QUESTION).start().await.unwrap();
    let interrupt = |text: &str| scenario.thread().send(text).when_busy(WhenBusy::Interrupt);

    let blocked = interrupt("My password!").await.unwrap();
    let refused = interrupt("Hello?").to("typo").await.unwrap_err();

    assert_eq!(blocked.status, Status::Blocked);
    assert_eq!(refused.code(), Code::UnknownAgent);
    assert_eq!(at_work.await.unwrap().text(), "Done.");
}
