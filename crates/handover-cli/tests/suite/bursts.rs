//! Bursts of messages that join their runs, through two servers on one Postgres.

use std::time::Duration;

use axum::routing::post;
use axum::{Json, Router};
use futures_util::{StreamExt, stream};
use handover::{EventKind, Status, Store};
use reqwest::{Client, Response};
use serde_json::{Value, json};
use tokio::time::sleep;

use crate::support::assert_contains;
use crate::support::cluster::Cluster;
use crate::support::http::{client, spawn_server};
use crate::support::sandbox::Sandbox;
use crate::support::server::{APP_TOKEN, Server, serve_command};

/// The number of bursts. Each has a thread of its own.
const BURSTS: usize = 1_000;

/// The number of customers who write at once.
const CUSTOMERS: usize = 24;

const MESSAGES: [&str; 3] = ["one", "two", "three"];

/// A model that takes its time, and answers with all that the user has said.
async fn repeat_the_user(Json(request): Json<Value>) -> Json<Value> {
    sleep(Duration::from_millis(60)).await;

    let messages = request["messages"].as_array().unwrap().iter();
    let from_user = messages.filter(|message| message["role"] == "user");
    let texts: Vec<&str> = from_user
        .map(|message| message["content"].as_str().unwrap())
        .collect();
    let words: Vec<&str> = texts
        .iter()
        .flat_map(|text| text.split_whitespace())
        .collect();
    let message = json!({"role": "assistant", "content": words.join(" ")});
    Json(json!({"choices": [{"message": message, "finish_reason": "stop"}]}))
}

/// Sends a message, and returns its stream once the first event says that it is stored.
async fn send(client: &Client, replica: &Server, thread: usize, text: &str) -> (String, Response) {
    let request = client
        .post(format!("{}/threads/t{thread}/messages", replica.url))
        .bearer_auth(APP_TOKEN)
        .header("accept", "text/event-stream")
        .json(&json!({"text": text, "when_busy": "join"}));
    let mut response = request.send().await.unwrap().error_for_status().unwrap();

    let mut events = String::new();
    while !events.contains("data:") {
        let chunk = response.chunk().await.unwrap().expect("an event");
        events.push_str(&String::from_utf8_lossy(&chunk));
    }
    (events, response)
}

/// Sends three messages to the replicas in turn, and waits until each sender has an answer.
async fn send_burst(client: &Client, replicas: &[Server], thread: usize) {
    let mut streams = Vec::new();
    for (index, text) in MESSAGES.into_iter().enumerate() {
        let replica = &replicas[(thread + index) % replicas.len()];
        streams.push(send(client, replica, thread, text).await);
        // The pauses differ, so that messages come before, at and after the end of a run.
        sleep(Duration::from_millis(10 * (thread % 10) as u64)).await;
    }

    for (first_events, response) in streams {
        let events = first_events + &response.text().await.unwrap();
        assert_contains(&events, r#""status":"completed""#);
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Postgres"]
async fn a_thousand_bursts_of_three_messages_lose_none_and_keep_their_order() {
    let cluster = Cluster::start();
    let model = spawn_server(Router::new().fallback(post(repeat_the_user))).await;
    let sandbox = Sandbox::with_provider(&model);
    let start = || Server::start(serve_command(&sandbox).args(["--store", &cluster.url()]));
    let replicas = [start(), start()];
    let client = client();

    stream::iter(0..BURSTS)
        .for_each_concurrent(CUSTOMERS, |thread| send_burst(&client, &replicas, thread))
        .await;

    let store = Store::postgres(&cluster.url()).await.unwrap();
    let mut joined = 0;
    for thread in 0..BURSTS {
        let snapshot = store.snapshot(&format!("t{thread}")).await.unwrap();
        let mut stored = Vec::new();
        for event in snapshot.events() {
            joined += usize::from(matches!(event.kind, EventKind::MessageJoined { .. }));
            if let EventKind::RunStart { message, .. } | EventKind::MessageJoined { message, .. } =
                &event.kind
            {
                stored.push(message.to_string());
            }
        }
        assert_eq!(stored, MESSAGES, "t{thread}");

        let outcome = snapshot.outcome().unwrap();
        assert_eq!(outcome.status, Status::Completed, "t{thread}");
        assert_eq!(outcome.text(), MESSAGES.join(" "), "t{thread}");
    }
    println!("{joined} of {} later messages joined a run", 2 * BURSTS);
    assert!(joined > 0);
}
