//! Requests in OpenAI's format that name no thread.

use std::collections::HashSet;
use std::time::Duration;

use futures_util::future::join_all;
use handover::{Status, Store};
use serde_json::json;
use tokio::time::sleep;

use crate::support::{Chat, RequestExt, Shop, wait_until};

/// Time enough for the server to notice a request, or that its client has left.
const PAUSE: Duration = Duration::from_millis(400);

/// Runs a scenario with plain responses, and again with streamed ones.
async fn plain_and_streamed(scenario: impl AsyncFn(&Shop, Chat<'_>)) {
    for is_streamed in [false, true] {
        let shop = Shop::open().await;
        scenario(&shop, Chat::new(&shop).field("stream", is_streamed)).await;
    }
}

#[tokio::test]
async fn a_conversation_stays_in_one_thread_and_its_history_is_not_checked_again() {
    plain_and_streamed(async |shop, mut chat| {
        let first = chat.say("pay 4242 4242 4242 4242").await;
        for number in 0..49 {
            assert_eq!(chat.say(&number.to_string()).await.thread, first.thread);
        }

        assert_eq!(shop.checks(), 50);
        assert_eq!(shop.last_seen().len(), 50);
        assert_eq!(shop.last_seen()[0], "pay [card]");
    })
    .await;
}

#[tokio::test]
async fn spacing_content_parts_and_system_messages_do_not_lose_the_thread() {
    let shop = Shop::open().await;
    let mut chat = Chat::new(&shop);
    chat.push("system", "It is 9:00.");
    let first = chat.say("Hi\nthere").await;

    chat.messages = vec![
        json!({"role": "system", "content": "It is 9:01."}),
        json!({"role": "user", "content": [{"type": "text", "text": "Hi there "}]}),
        json!({"role": "assistant", "content": format!(" {}\n", first.text)}),
    ];

    assert_eq!(chat.say("More").await.thread, first.thread);
}

#[tokio::test]
async fn another_user_context_or_history_does_not_get_the_thread() {
    let shop = Shop::open().await;
    let mut chat = Chat::new(&shop);
    let first = chat.say("Hi").await;

    let mut misquoting = chat.clone();
    misquoting.messages[1]["content"] = "Welcome".into();
    let others = [
        chat.clone().field("user", "u2"),
        chat.clone().field("safety_identifier", "u2"),
        chat.clone().header("handover-context", r#"{"id": 2}"#),
        misquoting,
    ];

    for mut other in others {
        assert_ne!(other.say("More").await.thread, first.thread);
    }
    assert_eq!(chat.say("Still me").await.thread, first.thread);
}

#[tokio::test]
async fn strangers_who_say_the_same_one_after_the_other_never_share_a_thread() {
    plain_and_streamed(async |shop, chat| {
        let (mut one, mut other) = (chat.clone(), chat);
        assert_ne!(one.say("Hi").await.thread, other.say("Hi").await.thread);

        let ones_thread = one.say("I am one").await.thread;
        let others_thread = other.say("I am the other").await.thread;

        assert_ne!(ones_thread, others_thread);
        assert_eq!(shop.last_seen(), ["Hi", "I am the other"]);
        assert_eq!(shop.threads(None).await, 2);
    })
    .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn strangers_who_say_the_same_at_once_to_two_replicas_never_share_a_thread() {
    const STRANGERS: usize = 40;
    let folder = tempfile::tempdir().unwrap();
    let store = Store::sqlite(folder.path().join("threads.db"));
    let shop = Shop::with_store(store.unwrap()).await;
    let replicas = [&shop, &shop.replica().await];

    let chats = replicas.into_iter().cycle().take(STRANGERS).map(Chat::new);
    let mut chats: Vec<_> = chats.collect();
    for text in ["Hi", "How are you?"] {
        let answers = join_all(chats.iter_mut().map(|chat| chat.say(text))).await;

        let threads: HashSet<_> = answers.iter().map(|answer| &answer.thread).collect();
        assert_eq!(threads.len(), STRANGERS);
        assert_eq!(shop.threads(None).await, STRANGERS);
    }
}

#[tokio::test]
async fn a_thread_that_went_on_by_its_id_is_not_given_to_a_stranger() {
    let shop = Shop::open().await;
    let mut chat = Chat::new(&shop);
    let thread = chat.say("Hi").await.thread;
    let private = shop.server.message_to(&thread, "My address is private");
    private.expect_json(200).await;

    let answer = chat.say("What do you know?").await;

    assert_ne!(answer.thread, thread);
    assert_eq!(shop.last_seen(), ["Hi", "What do you know?"]);
}

#[tokio::test]
async fn a_strangers_later_calls_do_not_count_for_someone_who_began_the_same_way() {
    let shop = Shop::open().await;
    let (mut one, mut other) = (Chat::new(&shop), Chat::new(&shop));
    one.say("Hi").await;
    one.say("This gets lost").await;

    other.say("Hi").await;
    let answer = other.say("Mine gets lost too").await;

    assert_eq!(answer.status, "completed");
    assert_eq!(shop.payments(), 2);
}

#[tokio::test]
async fn a_request_whose_client_left_is_joined_by_its_retry_on_any_replica() {
    plain_and_streamed(async |shop, mut chat| {
        chat.push("user", "pay slowly");
        shop.give_up_on(chat.request()).await;

        let replica = shop.replica().await;
        let mut retry = Chat::new(&replica);
        retry.messages = chat.messages.clone();
        let open_gate = async {
            replica.server.wait_for_active_runs(1).await;
            shop.open_gate();
        };
        let (answer, ()) = tokio::join!(retry.send(), open_gate);

        assert_eq!(answer.text, "It is done.");
        assert_eq!(retry.say("Thanks").await.thread, answer.thread);
        assert_eq!((shop.payments(), shop.threads(None).await), (1, 1));
    })
    .await;
}

#[tokio::test]
async fn a_client_that_kept_part_of_a_stream_goes_on_in_its_thread() {
    let shop = Shop::open().await;
    let mut chat = Chat::new(&shop).field("stream", true);
    chat.push("user", "pay slowly");
    shop.give_up_on(chat.request()).await;
    shop.open_gate();

    chat.push("assistant", "One mom");
    chat.say("Go on").await;

    assert_eq!(shop.threads(None).await, 1);
}

#[tokio::test]
async fn a_request_that_is_sent_twice_at_once_pays_once() {
    let shop = Shop::open().await;
    let (mut one, mut other) = (Chat::new(&shop), Chat::new(&shop));

    let open_gate = async {
        shop.server.wait_for_active_runs(2).await;
        shop.open_gate();
    };
    let (one, other, ()) = tokio::join!(one.say("pay slowly"), other.say("pay slowly"), open_gate);

    assert_eq!([one.status, other.status], ["completed"; 2]);
    assert_eq!(shop.payments(), 1);
}

#[tokio::test]
async fn a_failed_run_is_resumed_by_an_equal_request() {
    let shop = Shop::open().await;
    let mut chat = Chat::new(&shop);
    shop.fail_after_tools(true);
    chat.push("user", "pay");
    chat.request().expect_error(424, "provider").await;

    shop.fail_after_tools(false);

    assert_eq!(chat.send().await.text, "It is done.");
    assert_eq!((shop.payments(), shop.threads(None).await), (1, 1));
}

#[tokio::test]
async fn a_conversation_goes_on_in_its_thread_after_a_failed_run() {
    for apology in [None, Some("Something went wrong.")] {
        let shop = Shop::open().await;
        let mut chat = Chat::new(&shop);
        shop.fail_after_tools(true);
        chat.push("user", "pay");
        chat.request().expect_error(424, "provider").await;

        if let Some(apology) = apology {
            chat.push("assistant", apology);
        }
        chat.say("Hello?").await;

        assert_eq!(shop.threads(None).await, 1);
    }
}

#[tokio::test]
async fn a_refused_message_leaves_the_conversation_where_it_was() {
    let shop = Shop::open().await;
    let mut chat = Chat::new(&shop);
    let thread = chat.say("Hi").await.thread;

    chat.push("user", &"x".repeat(handover::MAX_MESSAGE_BYTES + 1));
    chat.request().expect_error(413, "too_large").await;

    assert_eq!(chat.edit(1, "Shorter").await.thread, thread);
}

#[tokio::test]
async fn trying_again_after_an_unknown_outcome_needs_an_approval() {
    plain_and_streamed(async |shop, mut chat| {
        chat.say("This gets lost").await;

        assert_eq!(chat.say("try again").await.status, "suspended");
        assert_eq!(shop.payments(), 1);
    })
    .await;
}

#[tokio::test]
async fn asking_for_news_or_regenerating_while_an_approval_waits_makes_no_second_one() {
    plain_and_streamed(async |shop, mut chat| {
        let thread = chat.say("refund").await.thread;

        assert_eq!(chat.regenerate().await.status, "suspended");
        for text in ["any news?", "any news now?"] {
            let answer = chat.say(text).await;
            assert!(answer.text.contains("approval"), "{answer:?}");
            assert_eq!(answer.thread, thread);
        }
        assert_eq!(chat.regenerate().await.status, "suspended");

        assert_eq!(shop.threads(None).await, 1);
        assert_eq!(shop.server.store.queued(&thread).await.unwrap().len(), 2);
        shop.approve(&thread).await;
        assert_eq!(shop.payments(), 1);
    })
    .await;
}

#[tokio::test]
async fn a_conversation_goes_on_in_its_thread_after_an_approval() {
    let shop = Shop::open().await;
    let mut chat = Chat::new(&shop);
    let thread = chat.say("refund").await.thread;
    chat.say("Hello?").await;
    shop.approve(&thread).await;
    wait_until(async || shop.last_seen() == ["refund", "Hello?"]).await;

    let answer = chat.say("Thanks").await;

    assert_eq!(answer.thread, thread);
    assert_eq!(shop.last_seen(), ["refund", "Hello?", "Thanks"]);
}

#[tokio::test]
async fn regenerating_again_and_again_pays_once() {
    for greetings in 0..2 {
        plain_and_streamed(async |shop, mut chat| {
            for _ in 0..greetings {
                chat.say("Hi").await;
            }
            chat.say("pay").await;

            for _ in 0..20 {
                assert!(chat.regenerate().await.text.ends_with("It is done."));
            }

            assert_eq!(shop.payments(), 1);
        })
        .await;
    }
}

#[tokio::test]
async fn an_edit_gets_a_copy_of_the_history_and_repeats_no_call_of_what_it_replaces() {
    let shop = Shop::open().await;
    let mut chat = Chat::new(&shop);
    let original = chat.say("Hi").await.thread;
    chat.say("I have a question").await;
    chat.say("pay").await;
    let checks = shop.checks();

    let edited = chat.edit(1, "Please pay").await.thread;

    assert_ne!(edited, original);
    assert_eq!(shop.last_seen(), ["Hi", "Please pay"]);
    assert_eq!((shop.payments(), shop.checks()), (1, checks + 1));
    assert_eq!(chat.say("Thanks").await.thread, edited);
}

#[tokio::test]
async fn an_edit_of_the_first_message_repeats_no_call_if_the_request_names_its_user() {
    let shop = Shop::open().await;
    let mut chat = Chat::new(&shop).field("user", "u1");
    chat.say("pay").await;

    chat.edit(0, "Please pay").await;
    assert_eq!(shop.payments(), 1);

    Chat::new(&shop).field("user", "u2").say("pay").await;
    assert_eq!(shop.payments(), 2);
}

#[tokio::test]
async fn an_edit_that_corrects_a_masked_value_is_another_call_and_a_regenerate_is_not() {
    let shop = Shop::open().await;
    let mut chat = Chat::new(&shop).field("user", "u1");
    chat.say("mail typo@example.com").await;

    chat.edit(0, "mail right@example.com").await;
    chat.regenerate().await;

    assert_eq!(shop.mailed(), ["typo@example.com", "right@example.com"]);
}

#[tokio::test]
async fn an_edit_back_to_an_earlier_masked_value_is_the_same_call() {
    let shop = Shop::open().await;
    let mut chat = Chat::new(&shop).field("user", "u1");
    chat.say("mail a@example.com").await;

    for address in ["b@example.com", "a@example.com", "b@example.com"] {
        chat.edit(0, &format!("mail {address}")).await;
    }

    assert_eq!(shop.mailed(), ["a@example.com", "b@example.com"]);
}

#[tokio::test]
async fn a_user_who_stops_an_answer_and_edits_the_message_pays_once() {
    let shop = Shop::open().await;
    let mut chat = Chat::new(&shop).field("user", "u1");
    chat.push("user", "ponder, and pay");
    let has_begun = wait_until(async || shop.threads(Some(Status::Running)).await == 1);
    tokio::select! {
        text = chat.request().text() => panic!("it was answered: {text}"),
        () = has_begun => {}
    }
    sleep(PAUSE).await;

    let open_later = async {
        sleep(PAUSE).await;
        shop.open_gate();
    };
    tokio::join!(chat.edit(0, "Please pay"), open_later);

    wait_until(async || shop.threads(Some(Status::Completed)).await == 2).await;
    assert_eq!(shop.payments(), 1);
}

#[tokio::test]
async fn going_back_to_a_version_that_failed_does_not_repeat_what_the_edit_did() {
    let shop = Shop::open().await;
    let mut chat = Chat::new(&shop).field("user", "u1");
    chat.push("user", "risky, but pay");
    chat.request().expect_error(424, "guardrail").await;
    shop.open_gate();
    chat.edit(0, "Please pay").await;

    assert_eq!(chat.edit(0, "risky, but pay").await.text, "It is done.");

    assert_eq!(shop.payments(), 1);
}

#[tokio::test]
async fn a_copy_can_restore_the_masked_values_of_its_history_and_no_later_ones() {
    let shop = Shop::open().await;
    let mut chat = Chat::new(&shop);
    chat.say("I am first@example.com").await;
    chat.say("Or second@example.com").await;

    chat.edit(1, "mail [email]").await;
    chat.say("mail [email_2]").await;

    assert_eq!(shop.mailed()[0], "first@example.com");
    assert!(!shop.mailed().concat().contains("second"));
}

#[tokio::test]
async fn a_copy_does_not_list_the_incidents_of_its_original_again() {
    let shop = Shop::open().await;
    let mut chat = Chat::new(&shop);
    chat.say("This gets lost").await;
    chat.say("Hello?").await;

    let answer = chat.edit(1, "try again").await;

    let threads = shop.server.store.list(None).await.unwrap();
    let incidents = threads.iter().map(|thread| thread.summary.incidents);
    assert_eq!(incidents.sum::<usize>(), 1);
    assert_eq!(answer.status, "suspended");
    assert_eq!(shop.payments(), 1);
}

#[tokio::test]
async fn an_edit_behind_an_approval_leaves_that_approval_alone() {
    let shop = Shop::open().await;
    let mut chat = Chat::new(&shop);
    chat.say("refund").await;
    chat.say("Helo?").await;

    let answer = chat.edit(1, "Hello?").await;

    assert_eq!(answer.text, "You said Hello?");
    assert_eq!(shop.threads(Some(Status::Suspended)).await, 1);
}

#[tokio::test]
async fn a_message_that_the_receiver_blocked_never_comes_back_as_history() {
    let ways_to_go_on: [fn(&mut Chat<'_>); 4] = [
        |_| {},
        |chat| chat.messages.truncate(1),
        |chat| chat.messages[1]["content"] = "[filtered]".into(),
        |chat| {
            chat.messages
                .insert(0, json!({"role": "assistant", "content": "Welcome"}));
        },
    ];
    for change_history in ways_to_go_on {
        plain_and_streamed(async |shop, mut chat| {
            assert_eq!(chat.say("forbidden").await.status, "blocked");

            change_history(&mut chat);
            chat.say("Hi").await;

            assert_eq!(shop.last_seen(), ["Hi"]);
        })
        .await;
    }
}

#[tokio::test]
async fn a_history_that_came_with_a_blocked_message_is_not_lost() {
    let shop = Shop::open().await;
    let mut chat = Chat::new(&shop);
    chat.push("user", "Earlier");
    chat.push("assistant", "Yes");
    assert_eq!(chat.say("password").await.status, "blocked");

    chat.say("Hi").await;

    assert_eq!(shop.last_seen(), ["Earlier", "Hi"]);
}

#[tokio::test]
async fn a_key_covers_the_context_and_the_whole_conversation() {
    let shop = Shop::open().await;
    let customers = [("ann", "{}"), ("bob", "{}"), ("ann", r#"{"id": 2}"#)];

    for (name, context) in customers {
        let chat = Chat::new(&shop).header("idempotency-key", "k");
        let mut chat = chat.header("handover-context", context);
        chat.push("user", name);
        chat.push("assistant", "Shall I?");

        chat.say("yes").await;

        assert_eq!(shop.last_seen(), [name, "yes"]);
    }
    assert_eq!(shop.threads(None).await, customers.len());
}

#[tokio::test]
async fn a_conversation_with_keys_stays_in_one_thread_however_often_each_is_sent() {
    let shop = Shop::open().await;
    let mut chat = Chat::new(&shop);

    for text in ["Hi", "pay", "Thanks"] {
        let mut first = chat.clone().header("idempotency-key", text);
        let (mut second, mut third) = (first.clone(), first.clone());
        tokio::join!(first.say(text), second.say(text));
        third.say(text).await;
        chat.messages = third.messages;
    }

    assert_eq!(shop.last_seen(), ["Hi", "pay", "Thanks"]);
    assert_eq!((shop.payments(), shop.threads(None).await), (1, 1));
}
