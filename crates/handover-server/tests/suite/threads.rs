//! Sending, following, queueing and taking over.

use std::time::Duration;

use reqwest::Method;
use serde_json::{Value, json};

use crate::support::*;

#[tokio::test]
async fn a_message_is_handed_off_and_its_key_makes_a_resend_harmless() {
    let desk = Desk::open().await;
    let outcome = desk
        .send("hello")
        .header("idempotency-key", "k")
        .gives(200)
        .await;
    assert_eq!(
        (&outcome["output"], &outcome["path"]),
        (&json!("You said hello"), &json!(["triage", "billing"]))
    );

    assert_eq!(
        desk.send("hello")
            .header("idempotency-key", "k")
            .gives(200)
            .await,
        outcome
    );
    desk.send("another")
        .header("idempotency-key", "k")
        .fails_with(409, "key_reused")
        .await;
    assert_eq!(desk.script.requests().len(), 2);
    assert_eq!(
        texts(desk.thread().await["messages"].as_array().unwrap(), "/text"),
        ["hello", "You said hello"]
    );
}

#[tokio::test]
async fn a_run_goes_on_when_its_client_leaves_and_the_stream_is_taken_up_where_it_broke() {
    let desk = Desk::open().await;
    let last_id = desk.hold_a_run().await.last_id;
    desk.gate.add_permits(1);
    desk.until("completed").await;

    let mut stream = desk
        .get(APP, "/threads/t/events")
        .header("last-event-id", last_id)
        .stream()
        .await;
    assert_eq!(
        texts(&stream.run().await, "/type"),
        ["tool.end", "model.request", "model.response", "run.finish"]
    );

    desk.send("and now").gives(200).await;
    assert_eq!(deltas(&stream.run().await), "You said and now");
    desk.request(OPERATOR, Method::DELETE, "/threads/t")
        .gives(200)
        .await;
    assert_eq!(stream.next().await, None);
}

#[tokio::test]
async fn a_busy_thread_rejects_or_queues_in_order_up_to_its_limit() {
    let desk = Desk::open().await;
    let _held = desk.hold_a_run().await;
    desk.send("now").fails_with(409, "busy").await;

    let queue = |number: usize| {
        desk.post(
            APP,
            "/threads/t/messages",
            json!({"text": number.to_string(), "when_busy": "queue"}),
        )
    };
    let mut waiting = Vec::new();
    for number in 0..32 {
        waiting.push(tokio::spawn(queue(number).gives(200)));
        let admitted = format!("handover_active_runs {}\n", number + 2);
        while !desk
            .get(OPERATOR, "/metrics")
            .send()
            .await
            .unwrap()
            .text()
            .await
            .unwrap()
            .contains(&admitted)
        {}
    }
    queue(32).fails_with(429, "overloaded").await;
    desk.gate.add_permits(1);
    futures_util::future::try_join_all(waiting).await.unwrap();

    let asked: Vec<_> = desk.script.requests()[3..]
        .iter()
        .map(|request| request.question().to_owned())
        .collect();
    assert_eq!(
        asked,
        Vec::from_iter((0..32).map(|number| number.to_string()))
    );
}

#[tokio::test]
async fn an_interrupt_cancels_the_run_or_denies_what_is_pending_unless_it_fails_with_itself() {
    let desk = Desk::open().await;
    let interrupt = |text| {
        desk.post(
            APP,
            "/threads/t/messages",
            json!({"text": text, "when_busy": "interrupt"}),
        )
    };
    let mut held = desk.hold_a_run().await;
    interrupt(" ").fails_with(400, "invalid_input").await;
    assert_eq!(desk.thread().await["status"], "running");

    assert_eq!(interrupt("refund").gives(200).await["status"], "suspended");
    assert_eq!(held.run().await.last().unwrap()["status"], "cancelled");
    assert_eq!(
        interrupt("never mind").gives(200).await["output"],
        "You said never mind"
    );
}

#[tokio::test]
async fn an_interrupt_goes_ahead_of_the_queue_and_leaves_it_alone() {
    let desk = Desk::open().await;
    let _held = desk.hold_a_run().await;
    let send = |text, policy| {
        desk.post(
            APP,
            "/threads/t/messages",
            json!({"text": text, "when_busy": policy}),
        )
        .gives(200)
    };
    let queued = [(); 3].map(|()| tokio::spawn(send("wait", "queue")));
    tokio::time::sleep(Duration::from_millis(200)).await;
    assert_eq!(send("first", "interrupt").await["output"], "You said first");
    desk.gate.add_permits(3);
    for outcome in queued {
        assert_eq!(outcome.await.unwrap()["status"], "completed");
    }
}

#[tokio::test]
async fn a_cancel_stops_the_run_at_work_and_not_the_one_queued_behind_it() {
    let desk = Desk::open().await;
    let _held = desk.hold_a_run().await;
    let queued = tokio::spawn(
        desk.post(
            APP,
            "/threads/t/messages",
            json!({"text": "wait", "when_busy": "queue"}),
        )
        .gives(200),
    );
    tokio::time::sleep(Duration::from_millis(100)).await;
    assert_eq!(
        desk.post(APP, "/threads/t/cancel", json!({}))
            .gives(200)
            .await["status"],
        "cancelled"
    );
    desk.gate.add_permits(1);
    assert_eq!(queued.await.unwrap()["status"], "completed");
}

#[tokio::test]
async fn a_decision_names_its_calls_and_counts_once() {
    let desk = Desk::open().await;
    let id = desk.send("refund").gives(200).await["pending"][0]["id"].take();
    let decide = |calls: Value| {
        desk.post(
            OPERATOR,
            "/threads/t/decisions",
            json!({"approve": true, "calls": calls}),
        )
    };
    decide(json!([])).fails_with(400, "invalid_input").await;
    let wordy = json!({"approve": false, "calls": [id], "reason": "x".repeat(2 << 20)});
    desk.post(OPERATOR, "/threads/t/decisions", wordy)
        .fails_with(413, "too_large")
        .await;
    decide(json!([id, "other"]))
        .fails_with(409, "not_pending")
        .await;
    assert_eq!(
        decide(json!([id])).gives(200).await["output"],
        "It is done."
    );
    decide(json!([id])).fails_with(409, "not_pending").await;
}

#[tokio::test]
async fn a_person_replies_and_hands_back_or_does_neither() {
    let desk = Desk::open().await;
    desk.send("person please").gives(200).await;
    assert_eq!(
        desk.get(OPERATOR, "/threads?status=with_human")
            .gives(200)
            .await["threads"][0]["id"],
        "t"
    );

    let reply = |to| {
        desk.post(
            OPERATOR,
            "/threads/t/reply",
            json!({"text": "Hello.", "to": to}),
        )
    };
    reply("nobody").fails_with(400, "unknown_agent").await;
    assert_eq!(reply("billing").gives(200).await["agent"], "billing");
    assert_eq!(
        texts(desk.thread().await["messages"].as_array().unwrap(), "/text"),
        ["person please", "Hello."]
    );
}

#[tokio::test]
async fn a_step_shows_what_was_sent_and_what_a_filter_hid() {
    let desk = Desk::open().await;
    let history = handover::store::parse_import(
        r#"[{"role":"user","content":"old"},{"role":"user","content":"recent"}]"#,
    );
    desk.store.import("t", &history.unwrap()).await.unwrap();
    let events = desk.send("ask_clerk").stream().await.run().await;
    let prompt = async |agent: &str| {
        let seq = &events
            .iter()
            .find(|it| it["type"] == "model.request" && it["agent"] == agent)
            .unwrap()["seq"];
        desk.get(OPERATOR, &format!("/threads/t/prompts/{seq}"))
            .gives(200)
            .await
    };
    let billing = prompt("billing").await;
    assert_eq!(
        texts(billing["messages"].as_array().unwrap(), "/exposure"),
        ["hidden", "sent", "sent", "sent"]
    );
    assert_eq!(billing["instructions"], "Bill.");
    assert_eq!(
        texts(
            prompt("clerk").await["messages"].as_array().unwrap(),
            "/text"
        ),
        ["secret task"]
    );
    desk.get(OPERATOR, "/threads/t/prompts/999")
        .fails_with(400, "invalid_input")
        .await;
}

#[tokio::test]
async fn threads_are_paged_and_an_id_may_hold_any_text() {
    let desk = Desk::open().await;
    for id in ["a", "b%2Fc:%C3%BC", "d"] {
        desk.post(
            APP,
            &format!("/threads/{id}/messages"),
            json!({"text": "hello"}),
        )
        .gives(200)
        .await;
    }
    let first = desk.get(OPERATOR, "/threads?limit=2").gives(200).await;
    assert_eq!(
        texts(first["threads"].as_array().unwrap(), "/id"),
        ["d", "b/c:ü"]
    );
    let rest = desk
        .get(
            OPERATOR,
            &format!("/threads?cursor={}", first["next"].as_str().unwrap()),
        )
        .gives(200)
        .await;
    assert_eq!(
        (
            texts(rest["threads"].as_array().unwrap(), "/id"),
            &rest["next"]
        ),
        (vec!["a"], &Value::Null)
    );
}
