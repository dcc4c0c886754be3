//! Limits, replicas, draining, notices and metrics.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use axum::http::StatusCode;
use axum::routing::post;
use axum::{Json, Router};
use handover::{Agent, Guardrail, Headers, Model, Notify, Reply, Script, Store, Team};
use serde_json::{Value, json};
use tempfile::{TempDir, tempdir};
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};
use tokio::time::sleep;

use crate::support::{APP, RequestExt, TestServer, deltas, listen};

#[tokio::test]
async fn a_full_server_refuses_runs_but_not_a_cancel() {
    let builder = TestServer::builder().configure(|server| server.max_runs(1));
    let server = builder.start().await;
    let mut waiting = server.start_waiting_run().await;

    let refused = server.message_to("other", "hello");
    refused.expect_error(429, "overloaded").await;

    server.cancel().expect_json(200).await;
    // The run's stream ends only after its permit is released.
    while waiting.next().await.is_some() {}

    server.message_to("other", "hello").expect_json(200).await;
}

/// Starts a server that shares the database in this folder, and nothing else, with other replicas.
async fn start_replica(folder: &TempDir) -> TestServer {
    let store = Store::sqlite(folder.path().join("threads.db")).unwrap();
    TestServer::builder().store(store).start().await
}

#[tokio::test]
async fn any_replica_follows_queues_for_and_cancels_anothers_run() {
    let folder = tempdir().unwrap();
    let one = start_replica(&folder).await;
    let other = start_replica(&folder).await;
    let _waiting = one.start_waiting_run().await;

    let mut follower = other.get(APP, "/threads/t/events").events().await;
    other.message("now").expect_error(409, "busy").await;
    for (replica, text) in [(&other, "first"), (&one, "second"), (&other, "third")] {
        tokio::spawn(replica.queued_message(text).send());
        sleep(Duration::from_millis(300)).await;
    }
    other.cancel().expect_json(200).await;

    assert_eq!(follower.last_of_run().await["status"], "cancelled");
    for text in ["first", "second", "third"] {
        let events = follower.read_run().await;
        assert_eq!(deltas(&events), format!("You said {text}"));
    }
}

#[tokio::test]
async fn a_draining_server_takes_no_new_run_and_finishes_those_at_work() {
    let server = TestServer::start().await;
    let mut waiting = server.start_waiting_run().await;

    let drain = server.server.drain(Duration::from_secs(30));
    let during_the_drain = async {
        let health = server.get(APP, "/healthz");
        health.expect_error(503, "unavailable").await;

        let new_run = server.message_to("other", "hello");
        new_run.expect_error(503, "unavailable").await;

        server.open_gate(1);
    };
    tokio::join!(drain, during_the_drain);

    assert_eq!(waiting.last_of_run().await["status"], "completed");
}

#[tokio::test]
async fn a_run_that_outlasts_the_drain_is_finished_by_another_replica_unasked() {
    let folder = tempdir().unwrap();
    let one = start_replica(&folder).await;
    let other = start_replica(&folder).await;
    let mut waiting = one.start_waiting_run().await;

    one.server.drain(Duration::ZERO).await;
    let next_event = waiting.next().await.unwrap();
    assert_eq!(next_event["error"]["code"], "unavailable");

    other.open_gate(1);
    other.wait_for_status("completed").await;
    assert_eq!(other.script.requests().len(), 1);
}

#[tokio::test]
async fn a_chat_that_a_drain_cut_off_is_finished_by_its_retry_on_another_replica() {
    let server = TestServer::start().await;
    let messages = json!([{"role": "user", "content": "wait"}]);
    let response = tokio::spawn(server.chat(messages.clone()).send());
    // The second request to the model is the one that calls the tool.
    while server.script.requests().len() < 2 {
        sleep(Duration::from_millis(5)).await;
    }

    server.server.drain(Duration::ZERO).await;

    assert_eq!(response.await.unwrap().unwrap().status(), 503);
    let store = server.store.clone();
    let other = TestServer::builder().store(store).start().await;
    other.open_gate(1);
    other.chat(messages).expect_json(200).await;
    assert_eq!(other.script.requests().len(), 1);
}

/// Starts a webhook that fails its first request and accepts the rest. It passes on every notice.
async fn start_flaky_webhook() -> (Notify, UnboundedReceiver<Value>) {
    let (sender, notices) = unbounded_channel();
    let requests = Arc::new(AtomicUsize::new(0));

    let handler = async move |Json(notice): Json<Value>| {
        sender.send(notice).unwrap();
        match requests.fetch_add(1, Ordering::Relaxed) {
            0 => StatusCode::BAD_GATEWAY,
            _ => StatusCode::OK,
        }
    };
    let url = listen(Router::new().route("/", post(handler))).await;

    (Notify::url(&url, Headers::new()).unwrap(), notices)
}

#[tokio::test]
async fn a_notice_is_sent_until_it_is_accepted() {
    let (webhook, mut notices) = start_flaky_webhook().await;
    let server = TestServer::builder().notify(webhook).start().await;

    server.message("hello").expect_json(200).await;
    server.message("refund").expect_json(200).await;

    let refused = notices.recv().await.unwrap();
    assert_eq!(refused["thread"], "t");
    assert_eq!(refused["pending"][0]["tool"], "refund");
    assert_eq!(notices.recv().await.unwrap(), refused);

    // The next notice is a new one, and a chat with no thread sends one too.
    let chat = server.chat(json!([{"role": "user", "content": "person"}]));
    chat.expect_json(200).await;
    assert_eq!(notices.recv().await.unwrap()["status"], "with_human");
}

#[tokio::test]
async fn metrics_count_handoffs_by_edge_and_a_resend_not_at_all() {
    let server = TestServer::start().await;
    for _ in 0..2 {
        let message = server.message("hello").header("idempotency-key", "k");
        message.expect_json(200).await;
    }

    let metrics = server.metrics().await;

    let expected_lines = [
        r#"handover_handoffs_total{by="model",from="triage",to="billing"} 1"#,
        r#"handover_runs_total{status="completed"} 1"#,
        r#"handover_tokens_total{agent="billing",model="script",type="input"} 10"#,
    ];
    for expected in expected_lines {
        let is_present = metrics.lines().any(|line| line == expected);
        assert!(is_present, "no {expected} in {metrics}");
    }
}

#[tokio::test]
async fn metrics_count_the_tokens_of_judges_and_each_fallback() {
    let allows = || Script::from_fn(|_| Ok(Reply::say("ALLOW").using(7, 1)));
    let judge = Guardrail::judge("kind", Model::custom("judge", allows()), "Be kind.");
    let agent = Agent::new("triage")
        .input_guardrail(judge.clone())
        .output_guardrail(judge)
        .fallback_model(Model::custom("spare", allows()));
    let team = Team::builder(Script::new()).root(agent);
    let server = TestServer::builder().team(team).start().await;
    server.message("hello").expect_json(200).await;

    let metrics = server.metrics().await;

    let expected_lines = [
        r#"handover_tokens_total{agent="triage",model="judge",type="input"} 14"#,
        r#"handover_model_fallbacks_total{agent="triage",from="script",to="spare"} 1"#,
    ];
    for expected in expected_lines {
        assert!(metrics.contains(expected), "no {expected} in {metrics}");
    }
}
