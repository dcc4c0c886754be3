//! Operators click twice, race each other, and act on pages that are out of date.

use std::time::Duration;

use handover::store::Snapshot;
use handover::{Agent, Code, Reply, Status, Thread, WhenBusy};
use tokio::time::sleep;

use crate::support::{QUESTION, Scenario, call, say, transfer};

fn with_a_desk() -> Scenario {
    Scenario::new()
        .add_agent(Agent::human("desk"))
        .agent("triage", |triage| triage.handoff("desk"))
}

async fn snapshot(scenario: &Scenario) -> Snapshot {
    scenario.store.snapshot("t").await.unwrap()
}

/// Returns the thread as an operator has it who loads the page now.
async fn page_of(scenario: &Scenario, operator: &str) -> Thread {
    let queued = scenario.store.queued("t").await.unwrap();
    let seen = snapshot(scenario).await.version(&queued);
    scenario.thread().by_operator(operator).if_unchanged(seen)
}

#[tokio::test]
async fn a_double_click_approves_only_the_call_that_was_seen() {
    let second = Reply::call("refund", r#"{"charge": 2}"#);
    let scenario = Scenario::new().billing([call("refund"), second]);
    scenario.send(QUESTION).await;
    let page = page_of(&scenario, "op1").await;

    page.clone().once("k1").approve().await.unwrap();
    let repeated = page.clone().once("k1").approve().await;
    let clicked_again = page.clone().once("k2").approve().await;
    let other_command = page.once("k1").deny().await;

    assert_eq!(repeated.unwrap().status, Status::Suspended);
    assert_eq!(clicked_again.unwrap_err().code(), Code::Stale);
    assert_eq!(other_command.unwrap_err().code(), Code::KeyReused);
    assert_eq!(scenario.ran(), ["refund"]);
}

#[tokio::test]
async fn no_one_approves_without_having_seen_what_the_user_wrote_meanwhile() {
    let scenario = Scenario::new().billing([call("refund"), say("As you wish.")]);
    scenario.send(QUESTION).await;
    let old_page = page_of(&scenario, "op1").await.once("k");

    let objection = scenario.thread().send("No, wait.");
    objection.when_busy(WhenBusy::Join).await.unwrap();

    assert_eq!(old_page.approve().await.unwrap_err().code(), Code::Stale);
    // The refusal has not used the key up.
    let new_page = page_of(&scenario, "op1").await.once("k");
    assert_eq!(new_page.deny().await.unwrap().text(), "As you wish.");
}

#[tokio::test]
async fn a_reply_that_is_sent_again_is_stored_once_under_its_operators_name() {
    let scenario = with_a_desk().replies("triage", [transfer("desk")]);
    scenario.send(QUESTION).await;
    let page = page_of(&scenario, "op1").await.once("k");

    for _ in 0..2 {
        page.reply("Looking into it.", Some("someone else"))
            .await
            .unwrap();
    }

    assert_eq!(scenario.log().await.matches("Looking into it.").count(), 1);
    assert_eq!(snapshot(&scenario).await.holder().unwrap(), "op1");
}

#[tokio::test]
async fn of_two_who_take_over_at_once_the_second_is_told() {
    let scenario = with_a_desk().replies("triage", [transfer("desk")]);
    scenario.send(QUESTION).await;
    let first = page_of(&scenario, "op1").await;
    let second = page_of(&scenario, "op2").await;

    first.reassign("desk").await.unwrap();

    assert_eq!(
        second.reassign("desk").await.unwrap_err().code(),
        Code::Stale
    );
    assert_eq!(snapshot(&scenario).await.holder().unwrap(), "op1");
    page_of(&scenario, "op2")
        .await
        .reassign("desk")
        .await
        .unwrap();
    assert_eq!(snapshot(&scenario).await.holder().unwrap(), "op2");
}

#[tokio::test]
async fn an_old_page_can_neither_hand_back_nor_stop_what_came_later() {
    let scenario = with_a_desk()
        .replies("triage", [transfer("desk")])
        .replies("billing", [call("refund")]);
    scenario.send("A person, please.").await;
    let old_page = page_of(&scenario, "op1").await;

    let thread = scenario.thread();
    thread
        .reply_then("Done.", None, Some("billing"))
        .await
        .unwrap();
    scenario.send(QUESTION).await;

    assert_eq!(
        old_page.reassign("triage").await.unwrap_err().code(),
        Code::Stale
    );
    assert_eq!(old_page.cancel().await.unwrap_err().code(), Code::Stale);
    assert_eq!(snapshot(&scenario).await.status(), Some(Status::Suspended));
}

#[tokio::test(start_paused = true)]
async fn a_wait_counts_from_the_first_message_that_no_one_has_answered() {
    let scenario = with_a_desk().replies("triage", [transfer("desk")]);
    scenario.send(QUESTION).await;
    let since = snapshot(&scenario).await.waiting_since().unwrap();

    sleep(Duration::from_hours(1)).await;
    scenario.send("Hello?").await;
    assert_eq!(snapshot(&scenario).await.waiting_since(), Some(since));

    scenario.thread().reply("Here I am.", None).await.unwrap();
    assert_eq!(snapshot(&scenario).await.waiting_since(), None);

    scenario.send("Thanks.").await;
    assert!(snapshot(&scenario).await.waiting_since() > Some(since));
}

#[tokio::test]
async fn a_cancel_that_is_sent_again_under_its_key_spares_the_next_run() {
    let hanging = Reply::call("lookup_invoice", r#"{"hang": true}"#);
    let scenario = Scenario::new().billing([hanging, call("refund")]);
    let first = scenario.thread().send(QUESTION).start().await.unwrap();
    let stop = scenario.thread().once("k");

    stop.cancel().await.unwrap();
    assert_eq!(first.await.unwrap().status, Status::Cancelled);
    scenario.send("Refund it.").await;

    assert_eq!(stop.cancel().await.unwrap().status, Status::Suspended);
}
