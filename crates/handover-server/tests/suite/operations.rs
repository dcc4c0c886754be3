//! Replicas, draining, notices and metrics.

use std::time::Duration;

use axum::http::StatusCode;
use handover::{Headers, Notify, Store};
use serde_json::{Value, json};

use crate::support::*;

/// Two servers that share a database and nothing else.
async fn replicas(folder: &tempfile::TempDir) -> (Desk, Desk) {
    let open = || {
        Desk::with(
            Store::sqlite(folder.path().join("threads.db")).unwrap(),
            |it| it,
            |it| it,
        )
    };
    (open().await, open().await)
}

#[tokio::test]
async fn any_replica_follows_queues_for_and_cancels_anothers_run() {
    let folder = tempfile::tempdir().unwrap();
    let (one, other) = replicas(&folder).await;
    let _held = one.hold_a_run().await;
    let mut follower = other.get(APP, "/threads/t/events").stream().await;
    other.send("now").fails_with(409, "busy").await;
    for (desk, text) in [(&other, "first"), (&one, "second"), (&other, "third")] {
        tokio::spawn(
            desk.post(
                APP,
                "/threads/t/messages",
                json!({"text": text, "when_busy": "queue"}),
            )
            .send(),
        );
        tokio::time::sleep(Duration::from_millis(300)).await;
    }
    other
        .post(APP, "/threads/t/cancel", json!({}))
        .gives(200)
        .await;

    assert_eq!(follower.run().await.last().unwrap()["status"], "cancelled");
    for text in ["first", "second", "third"] {
        assert_eq!(deltas(&follower.run().await), format!("You said {text}"));
    }
}

#[tokio::test]
async fn a_draining_server_takes_no_new_run_and_finishes_those_at_work() {
    let desk = Desk::open().await;
    let mut held = desk.hold_a_run().await;
    let meanwhile = async {
        desk.get(APP, "/healthz")
            .fails_with(503, "unavailable")
            .await;
        desk.post(APP, "/threads/other/messages", json!({"text": "hello"}))
            .fails_with(503, "unavailable")
            .await;
        desk.gate.add_permits(1);
    };
    tokio::join!(desk.server.drain(Duration::from_secs(30)), meanwhile);
    assert_eq!(held.run().await.last().unwrap()["status"], "completed");
}

#[tokio::test]
async fn a_run_that_outlasts_the_drain_is_finished_by_another_replica_unasked() {
    let folder = tempfile::tempdir().unwrap();
    let (one, other) = replicas(&folder).await;
    let mut held = one.hold_a_run().await;
    one.server.drain(Duration::ZERO).await;
    assert_eq!(held.run().await[0]["error"]["code"], "unavailable");

    other.gate.add_permits(1);
    other.until("completed").await;
    assert_eq!(other.script.requests().len(), 1);
}

#[tokio::test]
async fn openai_clients_are_told_not_to_repeat_a_chat_that_a_drain_cut_off() {
    let desk = Desk::open().await;
    let chat = desk
        .post(
            APP,
            "/v1/chat/completions",
            json!({"messages": [{"role": "user", "content": "wait"}]}),
        )
        .send();
    let drain = async {
        while desk.script.requests().len() < 2 {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
        desk.server.drain(Duration::ZERO).await;
    };
    assert_eq!(
        tokio::join!(chat, drain).0.unwrap().headers()["x-should-retry"],
        "false"
    );
}

#[tokio::test]
async fn a_notice_is_sent_until_it_is_taken() {
    let (heard, mut notices) = tokio::sync::mpsc::unbounded_channel();
    let is_up = std::sync::Arc::new(std::sync::atomic::AtomicBool::new(false));
    let hook = axum::routing::post(async move |axum::Json(notice): axum::Json<Value>| {
        heard.send(notice).unwrap();
        if is_up.swap(true, std::sync::atomic::Ordering::Relaxed) {
            StatusCode::OK
        } else {
            StatusCode::BAD_GATEWAY
        }
    });
    let notify = Notify::url(
        &listen(axum::Router::new().route("/", hook)).await,
        Headers::new(),
    )
    .unwrap();
    let desk = Desk::with(Store::memory(), |team| team.notify(notify), |server| server).await;

    desk.send("hello").gives(200).await;
    desk.send("refund").gives(200).await;
    let refused = notices.recv().await.unwrap();
    assert_eq!(
        (&refused["thread"], &refused["pending"][0]["tool"]),
        (&json!("t"), &json!("refund"))
    );
    assert_eq!(notices.recv().await.unwrap(), refused);

    desk.post(
        APP,
        "/v1/chat/completions",
        json!({"messages": [{"role": "user", "content": "person"}]}),
    )
    .gives(200)
    .await;
    assert_eq!(notices.recv().await.unwrap()["status"], "with_human");
}

#[tokio::test]
async fn metrics_count_handoffs_by_edge_and_a_resend_not_at_all() {
    let desk = Desk::open().await;
    for _ in 0..2 {
        desk.send("hello")
            .header("idempotency-key", "k")
            .gives(200)
            .await;
    }
    let metrics = desk
        .get(OPERATOR, "/metrics")
        .send()
        .await
        .unwrap()
        .text()
        .await
        .unwrap();
    for line in [
        r#"handover_handoffs_total{by="model",from="triage",to="billing"} 1"#,
        r#"handover_runs_total{status="completed"} 1"#,
        r#"handover_tokens_total{agent="billing",model="script",type="input"} 10"#,
    ] {
        assert!(
            metrics.lines().any(|it| it == line),
            "no {line} in {metrics}"
        );
    }
}
