//! Whatever needs a person is listed until it is settled, and no message waits for ever.

use std::time::Duration;

use handover::Store;
use serde_json::{Value, json};

use crate::support::{APP, OPERATOR, RequestExt, TestServer, strings_at};

async fn threads_with_incidents(server: &TestServer) -> Vec<String> {
    let listing = server.get(OPERATOR, "/threads?incidents=true");
    strings_at(&listing.expect_json(200).await["threads"], "/id")
}

async fn approve_all(server: &TestServer) -> Value {
    let calls = strings_at(&server.thread().await["pending"], "/id");
    let decision = json!({"approve": true, "calls": calls});
    let request = server.post(OPERATOR, "/threads/t/decisions", decision);
    request.expect_json(200).await
}

#[tokio::test]
async fn a_failed_run_is_listed_until_an_operator_settles_it() {
    let server = TestServer::start().await;
    server.message("fail").expect_json(200).await;
    server.message("hello").expect_json(200).await;
    server.message_to("fine", "hello").expect_json(200).await;

    assert_eq!(threads_with_incidents(&server).await, ["t"]);
    let incident = server.thread().await["incidents"][0].clone();
    assert_eq!(incident["kind"], "failed");
    assert_eq!(incident["error"]["code"], "provider");

    let body = json!({"incidents": [incident["id"]], "note": "I phoned them."});
    let by_application = server.post(APP, "/threads/t/settle", body.clone());
    by_application.expect_error(403, "forbidden").await;
    let settle = || server.post(OPERATOR, "/threads/t/settle", body.clone());
    assert_eq!(settle().expect_json(200).await["incidents"], json!([]));

    assert!(threads_with_incidents(&server).await.is_empty());
    settle().expect_error(409, "not_pending").await;
}

#[tokio::test]
async fn applications_are_not_shown_incidents() {
    let server = TestServer::start().await;
    server.message("fail").expect_json(200).await;

    let thread = server.get(APP, "/threads/t").expect_json(200).await;

    assert_eq!(thread.get("incidents"), None);
}

#[tokio::test]
async fn a_message_behind_an_approval_is_shown_to_the_approver_and_answered_afterwards() {
    let server = TestServer::start().await;
    server.message("refund").expect_json(200).await;

    let waiting = server.queued_message("no wait").expect_json(200).await;
    assert_eq!(waiting["status"], "suspended");
    assert_eq!(server.thread().await["queued"][0]["text"], "no wait");

    assert_eq!(approve_all(&server).await["output"], "It is done.");
    let conversation = server.conversation().await;
    assert_eq!(conversation[2..], ["no wait", "You said no wait"]);
    assert_eq!(server.thread().await["queued"], json!([]));
}

#[tokio::test]
async fn a_queued_message_outlives_its_server() {
    let store = Store::memory();
    let first = TestServer::builder().store(store.clone()).start().await;
    let _waiting = first.start_waiting_run().await;
    let mut queued = first.queued_message("also this").events().await;
    assert_eq!(queued.next().await.unwrap()["type"], "message.queued");

    first.server.drain(Duration::ZERO).await;
    let second = TestServer::builder().store(store).start().await;
    second.open_gate(1);

    let mut follower = second.get(APP, "/threads/t/events").events().await;
    assert_eq!(follower.last_of_run().await["output"], "It is done.");
    assert_eq!(follower.last_of_run().await["output"], "You said also this");
}

#[tokio::test]
async fn a_message_that_a_person_left_unanswered_is_answered_when_they_hand_back() {
    let server = TestServer::start().await;
    server.message("person").expect_json(200).await;
    server.message("anyone?").expect_json(200).await;

    let hand_back = server.post(OPERATOR, "/threads/t/reassign", json!({"agent": "billing"}));
    let thread = hand_back.expect_json(200).await;

    assert_eq!(thread["outcome"]["output"], "You said anyone?");
}
