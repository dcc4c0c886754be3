//! Regenerating and editing messages through AG-UI.

use reqwest::RequestBuilder;
use serde_json::{Value, json};

use crate::support::{APP, RequestExt, Shop};

fn user(id: &str, text: &str) -> Value {
    json!({"id": id, "role": "user", "content": text})
}

fn request(shop: &Shop, run_id: &str, messages: &[Value]) -> RequestBuilder {
    let input = json!({"threadId": "t", "runId": run_id, "messages": messages});
    shop.server.post(APP, "/ag-ui", input)
}

/// Runs the agent on the thread `t`, and returns the events.
async fn run(shop: &Shop, run_id: &str, messages: &[Value]) -> Value {
    let mut stream = request(shop, run_id, messages).events().await;
    let events = stream.read_run().await;

    let last_event = events.as_array().unwrap().last().unwrap();
    assert_eq!(last_event["type"], "RUN_FINISHED", "{events}");
    events
}

/// Says "Hi", "pay" and "Thanks" under the ids `m0` to `m2`, and returns those messages.
async fn hold_conversation(shop: &Shop) -> Vec<Value> {
    let mut messages = Vec::new();
    for (number, text) in ["Hi", "pay", "Thanks"].into_iter().enumerate() {
        messages.push(user(&format!("m{number}"), text));
        run(shop, &format!("r{number}"), &messages).await;
    }
    messages
}

#[tokio::test]
async fn a_message_under_a_new_run_id_is_regenerated_and_pays_once() {
    let shop = Shop::open().await;

    for run_id in ["r1", "r2", "r3"] {
        run(&shop, run_id, &[user("m", "pay")]).await;
    }

    assert_eq!(shop.payments(), 1);
    let conversation = shop.server.conversation().await;
    assert_eq!(conversation, ["pay", "One moment.", "It is done."]);
}

#[tokio::test]
async fn an_edit_under_the_same_id_or_a_new_one_drops_what_came_after() {
    for id in ["m1", "new"] {
        let shop = Shop::open().await;
        let messages = hold_conversation(&shop).await;

        run(&shop, "edit", &[messages[0].clone(), user(id, "Do pay")]).await;

        assert_eq!(shop.last_seen(), ["Hi", "Do pay"]);
        assert_eq!(shop.payments(), 1);
    }
}

#[tokio::test]
async fn a_resend_under_an_old_run_id_changes_nothing() {
    let shop = Shop::open().await;
    let messages = hold_conversation(&shop).await;
    run(&shop, "edit", &[messages[0].clone(), user("m1", "Bye")]).await;
    let before = shop.server.conversation().await;

    run(&shop, "r0", &messages[..1]).await;
    run(&shop, "r1", &messages[..2]).await;

    assert_eq!(shop.server.conversation().await, before);
    assert_eq!(shop.payments(), 1);
}

#[tokio::test]
async fn a_client_that_sends_only_its_last_message_edits_nothing() {
    let shop = Shop::open().await;

    // These ids look like those of a snapshot.
    for id in ["t-1", "t-2", "t-3"] {
        run(&shop, id, &[user(id, "yes")]).await;
    }

    assert_eq!(shop.last_seen(), ["yes"; 3]);
}

#[tokio::test]
async fn a_message_that_came_by_another_route_is_not_taken_for_one_that_was_removed() {
    let shop = Shop::open().await;
    run(&shop, "r1", &[user("m1", "one")]).await;
    shop.server.message("two").expect_json(200).await;

    run(&shop, "r2", &[user("m1", "one"), user("m2", "three")]).await;

    assert_eq!(shop.last_seen(), ["one", "two", "three"]);
}

#[tokio::test]
async fn a_message_is_known_by_the_id_that_a_snapshot_gave_it() {
    let shop = Shop::open().await;
    hold_conversation(&shop).await;
    let snapshot = run(&shop, "fetch", &[]).await;
    let messages = snapshot[1]["messages"].as_array().unwrap();

    run(&shop, "regenerate", &messages[..3]).await;

    assert_eq!(shop.last_seen(), ["Hi", "pay"]);
    assert_eq!(shop.payments(), 1);
}

#[tokio::test]
async fn a_regenerate_waits_for_a_first_version_that_is_still_at_work() {
    let shop = Shop::open().await;
    let messages = [user("m", "pay slowly")];
    shop.give_up_on(request(&shop, "r1", &messages)).await;

    let open_gate = async {
        shop.server.wait_for_active_runs(2).await;
        shop.open_gate();
    };
    tokio::join!(run(&shop, "r2", &messages), open_gate);

    assert_eq!(shop.last_seen(), ["pay slowly"]);
    assert_eq!(shop.payments(), 1);
}

#[tokio::test]
async fn a_regenerate_while_an_approval_waits_leaves_one_approval() {
    let shop = Shop::open().await;

    for run_id in ["r1", "r2"] {
        run(&shop, run_id, &[user("m", "refund")]).await;
    }

    let thread = shop.server.thread().await;
    assert_eq!(thread["pending"].as_array().unwrap().len(), 1);
    shop.approve("t").await;
    assert_eq!(shop.payments(), 1);
}
