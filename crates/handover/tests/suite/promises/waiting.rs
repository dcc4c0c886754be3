//! A message that must wait is stored first, and is answered whatever becomes of its sender.

use std::time::Duration;

use handover::{
    Attachment, Code, EventKind, Guardrail, Inspection, Personal, Reply, Run, Script, Sending,
    Status, UserMessage, Verdict, WhenBusy,
};
use tokio::time::sleep;

use super::triage_with;
use crate::support::{QUESTION, Scenario, assert_lacks, call, say};

fn queue(scenario: &Scenario, text: &str) -> Run<Sending> {
    scenario.thread().send(text).when_busy(WhenBusy::Queue)
}

async fn queued_texts(scenario: &Scenario) -> Vec<String> {
    let queued = scenario.store.queued("t").await.unwrap().into_iter();
    queued
        .map(|queued| queued.message.text.to_string())
        .collect()
}

fn user_lines(scenario: &Scenario, agent: &str) -> Vec<String> {
    let mut lines = scenario.sent_to(agent);
    lines.retain(|line| line.starts_with("user: "));
    lines
}

#[tokio::test(start_paused = true)]
async fn messages_that_interrupt_each_others_guardrails_all_reach_the_model() {
    let slow = Guardrail::new("slow", async |_: Inspection| {
        sleep(Duration::from_secs(1)).await;
        Verdict::Allow
    });
    let scenario = triage_with([], vec![say("Noted."); 3])
        .agent("triage", |triage| triage.input_guardrail(slow));

    let mut runs = Vec::new();
    for text in ["One.", "Two.", "Three."] {
        let run = scenario.thread().send(text).when_busy(WhenBusy::Interrupt);
        runs.push(run.spawn());
        sleep(Duration::from_millis(400)).await;
    }
    for run in runs {
        run.await.unwrap();
    }

    let expected = ["user: One.", "user: Two.", "user: Three."];
    assert_eq!(user_lines(&scenario, "triage"), expected);
}

#[tokio::test]
async fn messages_behind_an_approval_are_stored_masked_and_answered_in_order_afterwards() {
    let mask = Guardrail::mask("pii", [Personal::Email]);
    let scenario = Scenario::new()
        .agent("triage", |triage| triage.input_guardrail(mask))
        .billing([call("refund"), say("Denied."), say("Fine."), say("Noted.")]);
    let suspended = scenario.send(QUESTION).await;

    for text in ["No wait!", "I am a@example.com."] {
        let outcome = queue(&scenario, text).await.unwrap();
        assert_eq!(outcome.pending, suspended.pending);
    }
    let scenario = scenario.restart();
    assert_eq!(queued_texts(&scenario).await, ["No wait!", "I am [email]."]);

    assert_eq!(scenario.thread().deny().await.unwrap().text(), "Denied.");
    let expected = ["user: No wait!", "user: I am [email]."];
    assert_eq!(user_lines(&scenario, "billing")[1..], expected);
    assert!(queued_texts(&scenario).await.is_empty());
}

#[tokio::test]
async fn a_queued_message_that_is_sent_again_under_its_key_waits_once() {
    let scenario = Scenario::new().billing([call("refund")]);
    scenario.send(QUESTION).await;

    queue(&scenario, "No wait!").key("k").await.unwrap();
    queue(&scenario, "No wait!").key("k").await.unwrap();
    let other = queue(&scenario, "Go ahead.").key("k").await;

    assert_eq!(other.unwrap_err().code(), Code::KeyReused);
    assert_eq!(queued_texts(&scenario).await, ["No wait!"]);
}

#[tokio::test]
async fn a_queued_image_is_not_read_until_its_message_is_answered() {
    let scenario = Scenario::new().billing([call("refund"), say("Denied."), say("I see.")]);
    scenario.send(QUESTION).await;
    let image = Attachment::bytes("bill.png", "image/png", &[7; 100_000]);
    let message = UserMessage::from("Look.").attach(image);

    for _ in 0..2 {
        let sending = scenario.thread().send(message.clone()).key("k");
        sending.when_busy(WhenBusy::Queue).await.unwrap();
    }
    let queued = scenario.store.queued("t").await.unwrap();
    assert_eq!(queued.len(), 1);
    assert!(queued[0].message.attachments[0].is_stored());

    let scenario = scenario.restart();
    scenario.thread().deny().await.unwrap();
    let request = scenario.last_request("billing");
    let received = request.messages.last().unwrap().attachments();
    assert!(!received[0].is_stored());
    assert_eq!(received, message.attachments);
}

#[tokio::test]
async fn a_blocked_message_is_never_queued() {
    let deny = Guardrail::deny("no", "password").unwrap();
    let scenario = Scenario::new()
        .agent("triage", |triage| triage.input_guardrail(deny))
        .billing([call("refund")]);
    scenario.send(QUESTION).await;

    let outcome = queue(&scenario, "My password is x.").await.unwrap();

    assert_eq!(outcome.status, Status::Blocked);
    assert!(queued_texts(&scenario).await.is_empty());
    assert_lacks(&scenario.log().await, "password");
}

#[tokio::test]
async fn a_judge_sees_a_queued_message_once() {
    let judge = Script::from_fn(|_| Ok(say("ALLOW")));
    let guardrail = Guardrail::judge("judge", judge.clone(), "Be kind.");
    let scenario = Scenario::new()
        .agent("triage", |triage| triage.input_guardrail(guardrail))
        .billing([call("refund"), say("Done."), say("Noted.")]);
    scenario.send(QUESTION).await;
    queue(&scenario, "Thanks.").await.unwrap();

    scenario.thread().approve().await.unwrap();

    assert_eq!(user_lines(&scenario, "billing").len(), 2);
    assert_eq!(judge.requests().len(), 2);
}

/// Leaves a run cut off in a tool, and the message "Also this." queued behind it with no sender.
async fn crash_with_a_queued_message(replies: impl IntoIterator<Item = Reply>) -> Scenario {
    let hanging = Reply::call("refund", r#"{"hang": true}"#);
    let scenario = Scenario::new()
        .billing([hanging])
        .replies("billing", replies);
    scenario.send(QUESTION).await;

    let mut ahead = scenario.thread().approve().start().await.unwrap();
    while !matches!(
        ahead.next().await.unwrap().kind,
        EventKind::ToolStart { .. }
    ) {}
    let behind = queue(&scenario, "Also this.").start().await.unwrap();
    for run in [behind, ahead] {
        run.control().abort();
        run.await.unwrap_err();
    }
    scenario.restart()
}

#[tokio::test]
async fn resuming_after_a_crash_answers_the_queued_message_too() {
    let scenario = crash_with_a_queued_message([say("I am not sure."), say("Noted.")]).await;

    let outcome = scenario.thread().resume().await.unwrap();

    assert_eq!(outcome.text(), "I am not sure.");
    assert_eq!(user_lines(&scenario, "billing")[1], "user: Also this.");
}

#[tokio::test]
async fn a_later_message_does_not_overtake_one_whose_sender_died() {
    let scenario = crash_with_a_queued_message([say("Noted."), say("Noted too.")]).await;

    let outcome = queue(&scenario, "And that.").await.unwrap();

    assert_eq!(outcome.text(), "Noted too.");
    let expected = ["user: Also this.", "user: And that."];
    assert_eq!(user_lines(&scenario, "billing")[1..], expected);
}
