//! A user writes several messages before any of them is answered.

use handover::{Status, WhenBusy};
use serde_json::{Value, json};

use crate::support::{APP, AgUiRun, Chat, RequestExt, Shop, from_user, wait_until};

async fn shops() -> [Shop; 2] {
    let joining = Shop::with_team(|team| team.when_busy(WhenBusy::Join));
    [Shop::open().await, joining.await]
}

/// Waits until the shop's only thread has this many messages in its queue.
async fn wait_for_queue(shop: &Shop, length: usize) {
    let store = &shop.server.store;
    wait_until(async || {
        let threads = store.list(None).await.unwrap();
        assert!(threads.len() <= 1, "the burst has a second thread");
        match threads.first() {
            Some(thread) => store.queued(&thread.id).await.unwrap().len() == length,
            None => false,
        }
    })
    .await;
}

/// Sends three messages, each while the first one's tool is at work, and then one more.
///
/// The last request has the roles in `layout`: `u` is a message of the burst, and `a` its answer.
async fn burst(shop: &Shop, is_streamed: bool, placeholder: Option<&str>, layout: &str) {
    let replica = shop.replica().await;
    let chat_with = |shop| {
        Chat::new(shop)
            .field("user", "u1")
            .field("stream", is_streamed)
    };
    let mut first = chat_with(shop);
    if is_streamed {
        first.say("Hi").await;
    }
    let mut next = first.clone();

    let texts = ["pay slowly", "Hello?", "Anyone?"];
    let mut second = chat_with(&replica);
    second.messages = first.messages.clone();
    second.push("user", texts[0]);
    if let Some(text) = placeholder {
        second.push("assistant", text);
    }
    let mut third = first.clone();
    third.messages = second.messages.clone();
    third.push("user", texts[1]);

    let (_, _, answer, ()) = tokio::join!(
        first.say(texts[0]),
        async {
            wait_until(async || shop.payments() == 1).await;
            second.say(texts[1]).await
        },
        async {
            wait_for_queue(shop, 1).await;
            third.say(texts[2]).await
        },
        async {
            wait_for_queue(shop, 2).await;
            shop.open_gate();
        },
    );

    let mut texts = texts.into_iter();
    for role in layout.chars() {
        match role {
            'u' => next.push("user", texts.next().unwrap()),
            _ => next.push("assistant", &answer.text),
        }
    }
    assert_eq!(next.say("Thanks").await.thread, answer.thread);
    assert_eq!(next.say("Bye").await.thread, answer.thread);

    let seen = shop.last_seen();
    let expected = ["pay slowly", "Hello?", "Anyone?", "Thanks", "Bye"];
    assert_eq!(seen[usize::from(is_streamed)..], expected);
    assert_eq!((shop.payments(), shop.threads(None).await), (1, 1));
}

#[tokio::test]
async fn a_burst_stays_in_one_thread_however_its_client_keeps_the_answers() {
    let clients = [
        (false, None, "uuua"),
        (false, Some(""), "uauaua"),
        (true, None, "uuuaaa"),
        (true, Some("One mom"), "uauua"),
    ];
    for (is_streamed, placeholder, layout) in clients {
        for shop in shops().await {
            burst(&shop, is_streamed, placeholder, layout).await;
        }
    }
}

#[tokio::test]
async fn a_burst_that_is_sent_all_at_once_keeps_its_order_and_opens_one_approval() {
    for shop in shops().await {
        let mut first = Chat::new(&shop).field("user", "u1");
        let mut second = first.clone();
        second.push("user", "refund");

        let (second, first) = tokio::join!(second.say("any news?"), first.say("refund"));

        assert_eq!(first.thread, second.thread);
        assert_eq!(shop.threads(Some(Status::Suspended)).await, 1);
        assert_eq!(
            shop.server.store.queued(&first.thread).await.unwrap().len(),
            1
        );
    }
}

#[tokio::test]
async fn a_stranger_with_the_same_first_words_does_not_get_into_a_running_thread() {
    let shop = Shop::open().await;
    let (mut one, mut other) = (Chat::new(&shop), Chat::new(&shop));
    other.push("user", "pay slowly");

    let (one, other) = tokio::join!(one.say("pay slowly"), async {
        wait_until(async || shop.payments() == 1).await;
        let answer = other.say("I am the other").await;
        shop.open_gate();
        answer
    });

    assert_ne!(one.thread, other.thread);
}

#[tokio::test]
async fn a_burst_after_the_id_of_a_response_stays_in_its_thread() {
    let shop = Shop::open().await;
    let respond = async |previous: &Value, texts: &[&str]| {
        let input = texts
            .iter()
            .map(|text| json!({"role": "user", "content": text}));
        let input: Value = input.collect();
        let body = json!({"user": "u1", "previous_response_id": previous["id"], "input": input});
        shop.server
            .post(APP, "/v1/responses", body)
            .expect_json(200)
            .await
    };
    let greeting = respond(&Value::Null, &["Hi"]).await;

    let (_, second, ()) = tokio::join!(
        respond(&greeting, &["pay slowly"]),
        async {
            wait_until(async || shop.payments() == 1).await;
            respond(&greeting, &["pay slowly", "Hello?"]).await
        },
        async {
            wait_for_queue(&shop, 1).await;
            shop.open_gate();
        },
    );
    respond(&second, &["Thanks"]).await;

    assert_eq!(shop.last_seen(), ["Hi", "pay slowly", "Hello?", "Thanks"]);
    assert_eq!((shop.payments(), shop.threads(None).await), (1, 1));
}

#[tokio::test]
async fn a_named_chat_loses_none_of_several_new_messages_and_takes_them_once() {
    let shop = Shop::open().await;
    let mut chat = Chat::new(&shop).header("x-thread-id", "t");
    chat.say("Hi").await;
    chat.push("user", "pay");

    chat.say("Thanks").await;
    chat.regenerate().await;
    assert_eq!(shop.last_seen(), ["Hi", "pay\n\nThanks"]);

    chat.messages.pop();
    chat.push("user", "One");
    chat.push("assistant", "");
    chat.say("Two").await;
    assert_eq!(shop.last_seen(), ["Hi", "pay\n\nThanks", "One\n\nTwo"]);
    assert_eq!(shop.payments(), 1);
}

#[tokio::test]
async fn a_late_retry_of_a_message_that_came_along_with_the_next_takes_nothing_back() {
    let shop = Shop::open().await;
    let mut chat = Chat::new(&shop).header("x-thread-id", "t");
    chat.say("Hi").await;
    chat.push("user", "One");
    let mut retry = chat.clone();
    let answer = chat.say("Two").await;

    assert_eq!(retry.send().await.text, answer.text);

    assert_eq!(shop.last_seen(), ["Hi", "One\n\nTwo"]);
}

#[tokio::test]
async fn a_named_chat_that_sends_only_its_last_two_messages_repeats_none() {
    let shop = Shop::open().await;

    for [earlier, new] in [["a", "b"], ["b", "c"], ["c", "d"]] {
        let mut chat = Chat::new(&shop).header("x-thread-id", "t");
        chat.push("user", earlier);
        chat.say(new).await;
    }

    assert_eq!(shop.last_seen(), ["a\n\nb", "c", "d"]);
}

#[tokio::test]
async fn ag_ui_loses_none_of_several_new_messages_and_takes_them_once() {
    let shop = Shop::open().await;
    let run_agent = |texts: &[&str]| {
        let messages = texts.iter().map(|text| from_user(text, *text));
        AgUiRun::start(&shop.server, messages.collect(), Value::Null)
    };
    run_agent(&["Hi"]).await;

    for _ in 0..2 {
        run_agent(&["Hi", "pay", "Thanks"]).await;
        assert_eq!(shop.last_seen(), ["Hi", "pay\n\nThanks"]);
    }
    run_agent(&["Hi", "pay", "Edited"]).await;
    run_agent(&["Hi", "pay", "Edited", "Bye"]).await;

    assert_eq!(shop.last_seen(), ["Hi", "pay\n\nEdited", "Bye"]);
    assert_eq!(shop.payments(), 1);
}
