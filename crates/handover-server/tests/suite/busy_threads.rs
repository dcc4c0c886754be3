//! What a message or a cancel does while another run holds its thread.

use std::time::Duration;

use futures_util::future::try_join_all;
use reqwest::RequestBuilder;
use serde_json::json;
use tokio::time::sleep;

use crate::support::{APP, RequestExt, TestServer};

/// The most messages that may wait for one thread.
const MAX_QUEUED: usize = 32;

fn interrupt(server: &TestServer, text: &str) -> RequestBuilder {
    let body = json!({"text": text, "when_busy": "interrupt"});
    server.post(APP, "/threads/t/messages", body)
}

#[tokio::test]
async fn a_message_is_refused_by_default_and_may_be_sent_again() {
    let server = TestServer::start().await;
    let _waiting = server.start_waiting_run().await;

    let refusal = server.message("now").expect_json(409).await;

    assert_eq!(refusal["error"]["code"], "busy");
    assert_eq!(refusal["error"]["retryable"], true);
}

#[tokio::test]
async fn messages_queue_in_order_up_to_the_limit() {
    let server = TestServer::start().await;
    let _waiting = server.start_waiting_run().await;
    let texts: Vec<String> = (0..MAX_QUEUED).map(|number| number.to_string()).collect();

    let mut queued = Vec::new();
    for text in &texts {
        queued.push(tokio::spawn(server.queued_message(text).expect_json(200)));
        server.wait_for_active_runs(1 + queued.len()).await;
    }
    let one_too_many = server.queued_message("one too many");
    one_too_many.expect_error(429, "overloaded").await;

    server.open_gate(1);
    try_join_all(queued).await.unwrap();

    // The first three requests are those of the run that waited.
    let requests = &server.script.requests()[3..];
    let questions: Vec<_> = requests.iter().map(|request| request.question()).collect();
    assert_eq!(questions, texts);
}

#[tokio::test]
async fn an_interrupt_that_is_not_valid_leaves_the_run_alone() {
    let server = TestServer::start().await;
    let _waiting = server.start_waiting_run().await;

    let blank = interrupt(&server, " ");
    blank.expect_error(400, "invalid_input").await;

    assert_eq!(server.thread().await["status"], "running");
}

#[tokio::test]
async fn an_interrupt_cancels_the_run_or_denies_what_is_pending() {
    let server = TestServer::start().await;
    let mut waiting = server.start_waiting_run().await;

    let refund = interrupt(&server, "refund").expect_json(200).await;
    assert_eq!(refund["status"], "suspended");
    assert_eq!(waiting.last_of_run().await["status"], "cancelled");

    let next = interrupt(&server, "never mind").expect_json(200).await;
    assert_eq!(next["output"], "You said never mind");
}

#[tokio::test]
async fn an_interrupt_goes_ahead_of_the_queue_and_leaves_it_alone() {
    let server = TestServer::start().await;
    let _waiting = server.start_waiting_run().await;
    let mut queued = Vec::new();
    for _ in 0..3 {
        queued.push(tokio::spawn(server.queued_message("wait").expect_json(200)));
    }
    sleep(Duration::from_millis(200)).await;

    let outcome = interrupt(&server, "first").expect_json(200).await;
    assert_eq!(outcome["output"], "You said first");

    server.open_gate(3);
    for outcome in queued {
        assert_eq!(outcome.await.unwrap()["status"], "completed");
    }
}

#[tokio::test]
async fn a_cancel_stops_the_run_at_work_and_not_the_one_queued_behind_it() {
    let server = TestServer::start().await;
    let _waiting = server.start_waiting_run().await;
    let queued = tokio::spawn(server.queued_message("wait").expect_json(200));
    sleep(Duration::from_millis(100)).await;

    let cancelled = server.cancel().expect_json(200).await;
    assert_eq!(cancelled["status"], "cancelled");

    server.open_gate(1);
    assert_eq!(queued.await.unwrap()["status"], "completed");
}
