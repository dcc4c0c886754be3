//! Requests in OpenAI's format that name their thread.

use crate::support::{Chat, RequestExt, Shop};

fn named_chat(shop: &Shop) -> Chat<'_> {
    Chat::new(shop).header("x-thread-id", "t")
}

#[tokio::test]
async fn a_request_whose_client_left_is_joined_by_its_retry() {
    for is_streamed in [false, true] {
        let shop = Shop::open().await;
        let mut chat = named_chat(&shop).field("stream", is_streamed);
        chat.push("user", "pay slowly");
        shop.give_up_on(chat.request()).await;
        shop.open_gate();

        assert_eq!(chat.send().await.text, "It is done.");
        assert_eq!(shop.last_seen(), ["pay slowly"]);
        assert_eq!(shop.payments(), 1);
    }
}

#[tokio::test]
async fn a_failed_run_is_resumed_by_an_equal_request_unless_the_thread_has_gone_on() {
    let resumed = vec!["pay"];
    let sent_anew = vec!["pay", "Something else", "pay"];
    for (others, seen) in [(0, resumed), (1, sent_anew)] {
        let shop = Shop::open().await;
        let mut chat = named_chat(&shop);
        shop.fail_after_tools(true);
        chat.push("user", "pay");
        chat.request().expect_error(424, "provider").await;
        shop.fail_after_tools(false);
        for _ in 0..others {
            shop.server.message("Something else").expect_json(200).await;
        }

        assert_eq!(chat.send().await.text, "It is done.");
        assert_eq!(shop.last_seen(), seen);
        assert_eq!(shop.payments(), 1);
    }
}

#[tokio::test]
async fn a_client_that_sends_only_its_last_message_may_say_the_same_twice() {
    let shop = Shop::open().await;

    for text in ["Hi", "yes, pay", "yes, pay"] {
        named_chat(&shop).say(text).await;
    }

    assert_eq!(shop.last_seen(), ["Hi", "yes, pay", "yes, pay"]);
    assert_eq!(shop.payments(), 2);
}

#[tokio::test]
async fn a_regenerate_of_the_first_message_pays_once() {
    let shop = Shop::open().await;
    let mut chat = named_chat(&shop);
    chat.say("pay").await;

    for _ in 0..3 {
        assert_eq!(chat.regenerate().await.text, "It is done.");
    }

    assert_eq!(shop.payments(), 1);
}

#[tokio::test]
async fn an_edit_of_the_first_message_pays_once_if_the_client_has_sent_a_history() {
    let shop = Shop::open().await;
    let mut chat = named_chat(&shop);
    chat.say("pay").await;
    chat.say("Thanks").await;

    assert_eq!(chat.edit(0, "Please pay").await.text, "It is done.");

    assert_eq!(shop.payments(), 1);
}

#[tokio::test]
async fn a_client_that_always_puts_the_same_example_first_edits_nothing() {
    let shop = Shop::open().await;

    for text in ["one", "two", "three"] {
        let mut chat = named_chat(&shop);
        chat.push("user", "example");
        chat.push("assistant", "answer");
        chat.say(text).await;
    }

    assert_eq!(shop.last_seen(), ["example", "one", "two", "three"]);
}

#[tokio::test]
async fn a_regenerate_takes_the_place_of_its_first_version() {
    let shop = Shop::open().await;
    let mut chat = named_chat(&shop);
    chat.say("Hi").await;
    chat.say("pay").await;

    for _ in 0..3 {
        assert_eq!(chat.regenerate().await.text, "It is done.");
    }

    assert_eq!(shop.last_seen(), ["Hi", "pay"]);
    assert_eq!(shop.payments(), 1);
}

#[tokio::test]
async fn a_regenerate_of_a_message_that_came_with_the_history_pays_once() {
    let shop = Shop::open().await;
    let mut chat = named_chat(&shop);
    chat.push("user", "Earlier");
    chat.push("assistant", "Yes");
    chat.say("pay").await;

    for _ in 0..3 {
        chat.regenerate().await;
    }

    assert_eq!(shop.payments(), 1);
}

#[tokio::test]
async fn an_edit_takes_the_place_of_all_that_came_after_it() {
    let shop = Shop::open().await;
    let mut chat = named_chat(&shop);
    for text in ["Hi", "I have a question", "pay"] {
        chat.say(text).await;
    }

    chat.edit(1, "Please pay").await;

    assert_eq!(shop.payments(), 1);
    assert_eq!(
        shop.server.conversation().await,
        [
            "Hi",
            "You said Hi",
            "Please pay",
            "One moment.",
            "It is done."
        ]
    );
}

#[tokio::test]
async fn a_regenerate_while_an_approval_waits_keeps_that_approval() {
    let shop = Shop::open().await;
    let mut chat = named_chat(&shop);
    chat.say("refund").await;
    let pending = shop.server.thread().await["pending"].clone();

    assert_eq!(chat.regenerate().await.status, "suspended");

    assert_eq!(shop.server.thread().await["pending"], pending);
}

#[tokio::test]
async fn an_edit_can_go_back_to_a_version_whose_run_failed() {
    let shop = Shop::open().await;
    let mut chat = named_chat(&shop);
    chat.say("Hi").await;
    shop.fail_after_tools(true);
    chat.push("user", "pay");
    chat.request().expect_error(424, "provider").await;
    shop.fail_after_tools(false);
    chat.edit(1, "Never mind").await;

    assert_eq!(chat.edit(1, "pay").await.text, "It is done.");

    assert_eq!(shop.last_seen(), ["Hi", "pay"]);
    assert_eq!(shop.payments(), 1);
}
