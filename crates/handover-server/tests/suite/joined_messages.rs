//! Messages that join the run at work.

use std::future::Future;

use handover::WhenBusy;
use serde_json::{Value, json};

use crate::support::{APP, AgUiRun, Chat, RequestExt, Shop, from_user, wait_until};

async fn joining_shop() -> Shop {
    Shop::with_team(|team| team.when_busy(WhenBusy::Join)).await
}

/// Sends the second request while the first one's tool is at work, and returns both results.
async fn overlap<A: Future, B: Future>(shop: &Shop, first: A, second: B) -> (A::Output, B::Output) {
    let second = async {
        wait_until(async || shop.payments() == 1).await;
        second.await
    };
    let open_gate = async {
        wait_until(async || {
            !shop
                .server
                .store
                .queued("t")
                .await
                .unwrap_or_default()
                .is_empty()
        })
        .await;
        shop.open_gate();
    };
    let (first, second, ()) = tokio::join!(first, second, open_gate);
    (first, second)
}

#[tokio::test]
async fn a_message_that_asks_to_join_gets_the_outcome_of_the_run_at_work() {
    let shop = Shop::open().await;
    let first = shop.server.message("pay slowly").expect_json(200);
    let body = json!({"text": "Thanks", "when_busy": "join"});
    let second = shop.server.post(APP, "/threads/t/messages", body);

    let (first, second) = overlap(&shop, first, second.expect_json(200)).await;

    assert_eq!(first, second);
    let conversation = ["pay slowly", "One moment.", "Thanks", "You said Thanks"];
    assert_eq!(shop.server.conversation().await, conversation);
}

#[tokio::test]
async fn a_named_chat_follows_the_teams_default_and_the_message_counts_once() {
    let shop = joining_shop().await;
    let mut early = Chat::new(&shop).header("x-thread-id", "t");
    let mut late = early.clone();
    late.push("user", "pay slowly");

    let (first, second) = overlap(&shop, early.say("pay slowly"), late.say("Thanks")).await;

    assert_eq!(first.text, second.text);
    assert_eq!(late.regenerate().await.text, second.text);
    assert_eq!(shop.last_seen(), ["pay slowly", "Thanks"]);
}

#[tokio::test]
async fn in_ag_ui_a_message_that_has_joined_is_not_taken_for_an_edit() {
    let shop = joining_shop().await;
    let run_agent = |texts: &[&str]| {
        let messages = texts.iter().map(|text| from_user(text, *text));
        AgUiRun::start(&shop.server, messages.collect(), Value::Null)
    };
    overlap(
        &shop,
        run_agent(&["pay slowly"]),
        run_agent(&["pay slowly", "Thanks"]),
    )
    .await;

    run_agent(&["pay slowly", "Thanks", "Bye"]).await;

    assert_eq!(shop.last_seen(), ["pay slowly", "Thanks", "Bye"]);
}

#[tokio::test]
async fn a_message_joins_a_run_that_waits_for_an_approval_and_the_approver_can_read_it() {
    let shop = joining_shop().await;
    shop.server.message("refund").expect_json(200).await;

    let waiting = shop.server.message("Hurry").expect_json(200).await;

    assert_eq!(waiting["status"], "suspended");
    let details = shop.server.thread().await;
    assert_eq!(details["queued"][0]["text"], "Hurry", "{details}");
    shop.approve("t").await;
    assert_eq!(shop.last_seen(), ["refund", "Hurry"]);
}
