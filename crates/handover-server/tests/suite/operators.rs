//! Operators' commands: under whose name, how often, and on what they have seen.

use std::time::Duration;

use reqwest::Method;
use serde_json::{Value, json};
use tokio::time::sleep;

use crate::support::{OPERATOR, RequestExt, TestServer, strings_at};

/// Each command, with the message that prepares the thread `t` for it.
const COMMANDS: [(&str, &str); 6] = [
    ("decisions", "refund"),
    ("cancel", "refund"),
    ("reply", "person"),
    ("reassign", "hello"),
    ("settle", "fail"),
    ("resume", "fail"),
];

/// Returns the body of a command that someone gives who is looking at this thread.
fn body_of(command: &str, thread: &Value) -> Value {
    let mut body = match command {
        "decisions" => json!({"approve": true, "calls": [thread["pending"][0]["id"]]}),
        "reply" => json!({"text": "Hello."}),
        "reassign" => json!({"agent": "desk"}),
        "settle" => json!({"incidents": [thread["incidents"][0]["id"]]}),
        _ => json!({}),
    };
    body["seen"] = thread["version"].clone();
    body
}

#[tokio::test]
async fn every_command_is_carried_out_once_under_its_key() {
    for (command, message) in COMMANDS {
        let server = TestServer::start().await;
        server.message(message).expect_json(200).await;
        let before = server.thread().await;
        let give = || {
            let path = format!("/threads/t/{command}");
            let request = server.post(OPERATOR, &path, body_of(command, &before));
            request.header("idempotency-key", "one click")
        };

        give().expect_json(200).await;
        let after = server.thread().await;
        give().expect_json(200).await;

        assert_ne!(after["events"], before["events"], "{command}");
        assert_eq!(server.thread().await, after, "{command}");
    }
}

#[tokio::test]
async fn every_command_is_refused_if_its_operator_has_missed_a_message() {
    for (command, message) in COMMANDS {
        let server = TestServer::start().await;
        server.message(message).expect_json(200).await;
        let outdated = server.thread().await;
        let missed = json!({"text": message, "when_busy": "interrupt"});
        server
            .post(OPERATOR, "/threads/t/messages", missed)
            .expect_json(200)
            .await;
        let before = server.thread().await;

        let path = format!("/threads/t/{command}");
        let request = server.post(OPERATOR, &path, body_of(command, &outdated));

        request.expect_error(409, "stale").await;
        assert_eq!(server.thread().await, before, "{command}");
    }
}

#[tokio::test]
async fn a_named_operator_is_recorded_whoever_the_body_claims() {
    for (command, message) in COMMANDS {
        if ["cancel", "resume"].contains(&command) {
            continue;
        }
        let server = TestServer::start().await;
        let dana = server.operator("dana").await;
        server.message(message).expect_json(200).await;

        let mut body = body_of(command, &server.thread().await);
        body["by"] = "someone else".into();
        let path = format!("/threads/t/{command}");
        server.post(&dana, &path, body).expect_json(200).await;

        let names = strings_at(&server.thread().await["events"], "/by");
        assert_eq!(names.last().unwrap(), "dana", "{command}");
    }
}

#[tokio::test]
async fn a_commands_answer_has_the_version_for_the_next_one() {
    let server = TestServer::start().await;
    server.message("hello").expect_json(200).await;

    let mut thread = server.thread().await;
    for command in ["reassign", "reply", "reply"] {
        let path = format!("/threads/t/{command}");
        let request = server.post(OPERATOR, &path, body_of(command, &thread));
        thread = request.expect_json(200).await;
    }

    assert_eq!(thread["holder"], "operator");
}

#[tokio::test]
async fn a_cancel_needs_no_body() {
    let server = TestServer::start().await;
    server.message("refund").expect_json(200).await;

    let cancel = server.request(OPERATOR, Method::POST, "/threads/t/cancel");

    assert_eq!(cancel.expect_json(200).await["status"], "cancelled");
}

#[tokio::test]
async fn the_inbox_pages_through_all_that_need_a_person_from_the_longest_wait() {
    let server = TestServer::start().await;
    let messages = [
        ("a", "person"),
        ("b", "hello"),
        ("c", "refund"),
        ("d", "fail"),
        ("a", "hey"),
    ];
    for (thread, text) in messages {
        server.message_to(thread, text).expect_json(200).await;
        // Waits are measured in milliseconds.
        sleep(Duration::from_millis(2)).await;
    }

    let mut inbox = Vec::new();
    let mut cursor = String::new();
    loop {
        let path = format!("/threads?order=waiting&limit=1{cursor}");
        let page = server.get(OPERATOR, &path).expect_json(200).await;
        inbox.extend(strings_at(&page["threads"], "/id"));
        match page["next"].as_str() {
            Some(next) => cursor = format!("&cursor={next}"),
            None => break,
        }
    }

    assert_eq!(inbox, ["a", "c", "d"]);
}
