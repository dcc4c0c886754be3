//! Sending messages, following a thread, and what operators do with one.

use handover::store::parse_import;
use reqwest::{Method, RequestBuilder};
use serde_json::{Value, json};

use crate::support::{APP, OPERATOR, RequestExt, TestServer, deltas, strings_at};

#[tokio::test]
async fn a_message_is_answered_after_a_transfer() {
    let server = TestServer::start().await;

    let outcome = server.message("hello").expect_json(200).await;

    assert_eq!(outcome["output"], "You said hello");
    assert_eq!(outcome["path"], json!(["triage", "billing"]));
}

#[tokio::test]
async fn a_key_makes_a_resend_harmless_and_fits_no_other_message() {
    let server = TestServer::start().await;
    let with_key = |text| server.message(text).header("idempotency-key", "k");
    let first = with_key("hello").expect_json(200).await;

    let resent = with_key("hello").expect_json(200).await;
    with_key("another").expect_error(409, "key_reused").await;

    assert_eq!(resent, first);
    assert_eq!(server.script.requests().len(), 2);
    assert_eq!(server.conversation().await, ["hello", "You said hello"]);
}

#[tokio::test]
async fn a_run_goes_on_when_its_client_leaves_and_the_stream_resumes_where_it_broke() {
    let server = TestServer::start().await;
    let stream = server.start_waiting_run().await;
    let last_id = stream.last_id.clone();

    drop(stream);
    server.open_gate(1);
    server.wait_for_status("completed").await;

    let request = server.get(APP, "/threads/t/events");
    let mut resumed = request.header("last-event-id", last_id).events().await;
    assert_eq!(
        strings_at(&resumed.read_run().await, "/type"),
        ["tool.end", "model.request", "model.response", "run.finish"]
    );
}

#[tokio::test]
async fn a_follower_gets_new_runs_until_the_thread_is_deleted() {
    let server = TestServer::start().await;
    server.message("hello").expect_json(200).await;
    let mut follower = server.get(APP, "/threads/t/events").events().await;
    follower.read_run().await;

    server.message("and now").expect_json(200).await;
    assert_eq!(deltas(&follower.read_run().await), "You said and now");

    let delete = server.request(OPERATOR, Method::DELETE, "/threads/t");
    delete.expect_json(200).await;
    assert_eq!(follower.next().await, None);
}

#[tokio::test]
async fn a_streamed_message_that_is_refused_gets_the_status_of_its_error() {
    let server = TestServer::start().await;
    let _waiting = server.start_waiting_run().await;

    let streamed = server.message("now").header("accept", "text/event-stream");

    streamed.expect_error(409, "busy").await;
}

/// Has the thread `t` wait for the approval of a refund, and returns the id of that call.
async fn request_refund(server: &TestServer) -> Value {
    let outcome = server.message("refund").expect_json(200).await;
    outcome["pending"][0]["id"].clone()
}

fn approve(server: &TestServer, calls: Value) -> RequestBuilder {
    let decision = json!({"approve": true, "calls": calls});
    server.post(OPERATOR, "/threads/t/decisions", decision)
}

#[tokio::test]
async fn a_decision_must_name_only_pending_calls_and_counts_once() {
    let server = TestServer::start().await;
    let call = request_refund(&server).await;

    let no_calls = approve(&server, json!([]));
    no_calls.expect_error(400, "invalid_input").await;

    let unknown_call = approve(&server, json!([call, "other"]));
    unknown_call.expect_error(409, "not_pending").await;

    let outcome = approve(&server, json!([call])).expect_json(200).await;
    assert_eq!(outcome["output"], "It is done.");

    let repeat = approve(&server, json!([call]));
    repeat.expect_error(409, "not_pending").await;
}

#[tokio::test]
async fn a_decision_with_too_long_a_reason_decides_nothing() {
    let server = TestServer::start().await;
    let call = request_refund(&server).await;
    let reason = "x".repeat(2 * 1024 * 1024);

    let decision = json!({"approve": false, "calls": [call], "reason": reason});
    let denial = server.post(OPERATOR, "/threads/t/decisions", decision);
    denial.expect_error(413, "too_large").await;

    let outcome = approve(&server, json!([call])).expect_json(200).await;
    assert_eq!(outcome["output"], "It is done.");
}

#[tokio::test]
async fn a_person_replies_and_hands_back_or_does_neither() {
    let server = TestServer::start().await;
    server.message("person please").expect_json(200).await;
    let inbox = server.get(OPERATOR, "/threads?status=with_human");
    assert_eq!(inbox.expect_json(200).await["threads"][0]["id"], "t");

    let reply_then = |agent| {
        let reply = json!({"text": "Hello.", "to": agent});
        server.post(OPERATOR, "/threads/t/reply", reply)
    };
    reply_then("nobody")
        .expect_error(400, "unknown_agent")
        .await;
    let thread = reply_then("billing").expect_json(200).await;

    assert_eq!(thread["agent"], "billing");
    assert_eq!(server.conversation().await, ["person please", "Hello."]);
}

/// Returns the prompt of an agent's first turn among these events of the thread `t`.
async fn first_prompt(server: &TestServer, events: &Value, agent: &str) -> Value {
    let mut events = events.as_array().unwrap().iter();
    let request = events.find(|event| event["type"] == "model.request" && event["agent"] == agent);

    let path = format!("/threads/t/prompts/{}", request.unwrap()["seq"]);
    server.get(OPERATOR, &path).expect_json(200).await
}

#[tokio::test]
async fn a_prompt_shows_what_was_sent_and_what_a_filter_hid() {
    let server = TestServer::start().await;
    let history = r#"[{"role":"user","content":"old"},{"role":"user","content":"recent"}]"#;
    let log = parse_import(history).unwrap();
    server.store.import("t", &log).await.unwrap();

    let events = server.message("ask_clerk").events().await.read_run().await;

    let billing = first_prompt(&server, &events, "billing").await;
    assert_eq!(billing["instructions"], "Bill.");
    assert_eq!(
        strings_at(&billing["messages"], "/exposure"),
        ["hidden", "sent", "sent", "sent"]
    );

    let clerk = first_prompt(&server, &events, "clerk").await;
    assert_eq!(strings_at(&clerk["messages"], "/text"), ["secret task"]);

    let past_the_end = server.get(OPERATOR, "/threads/t/prompts/999");
    past_the_end.expect_error(400, "invalid_input").await;
}

#[tokio::test]
async fn threads_are_paged_and_an_id_may_hold_any_text() {
    let server = TestServer::start().await;
    for id in ["a", "b%2Fc:%C3%BC", "d"] {
        server.message_to(id, "hello").expect_json(200).await;
    }

    let first = server
        .get(OPERATOR, "/threads?limit=2")
        .expect_json(200)
        .await;
    assert_eq!(strings_at(&first["threads"], "/id"), ["d", "b/c:ü"]);

    let path = format!("/threads?cursor={}", first["next"].as_str().unwrap());
    let second = server.get(OPERATOR, &path).expect_json(200).await;
    assert_eq!(strings_at(&second["threads"], "/id"), ["a"]);
    assert_eq!(second["next"], Value::Null);
}
