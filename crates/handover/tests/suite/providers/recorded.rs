//! Replies that real providers gave.

use std::path::Path;
use std::time::Duration;

use futures_util::StreamExt;
use handover::{Deltas, Finish, Message, Model, Protocol, Request};
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::PROTOCOLS;
use super::server::{Server, chunks, status};
use crate::support::shared;

async fn check_error(server: &Server, protocol: Protocol, body: &str, expected: &Value) {
    let answer = || {
        let mut answer = status(expected["status"].as_u64().unwrap() as u16, body);
        answer.headers_mut().insert("retry-after-ms", 1.into());
        answer
    };
    server.answers((0..=usize::from(expected["retry"] == true)).map(|_| answer()));
    let model = Model::from(server.provider(protocol).retries(1).model("m"));
    let error = model
        .complete(&Request::new("", [Message::user("Hi.")]), &Deltas::none())
        .await
        .unwrap_err()
        .error;
    assert!(
        error
            .message()
            .contains(expected["error_contains"].as_str().unwrap()),
        "{error}"
    );
    assert_eq!(server.take().len() == 2, expected["retry"]);
}

/// Reads a reply that arrives in pieces of at most so many bytes.
async fn read(server: &Server, protocol: Protocol, file: &Path, most: usize) -> Value {
    let (bytes, mut rng) = (
        std::fs::read(file).unwrap(),
        fastrand::Rng::with_seed(most as u64),
    );
    let mut rest = &bytes[..];
    let pieces: Vec<_> = std::iter::from_fn(|| {
        rest.split_off(..rng.usize(1..=most).min(rest.len().max(1)))
            .map(Vec::from)
    })
    .collect();
    let content_type = if file.ends_with("reply.sse") {
        "text/event-stream; charset=utf-8"
    } else {
        "application/json"
    };
    server.answers([chunks(
        content_type,
        futures_util::stream::iter(pieces).boxed(),
    )]);

    let (streamed, request) = (
        Mutex::new(String::new()),
        Request::new("", [Message::user("Hi.")]),
    );
    let model = Model::from(
        server
            .provider(protocol)
            .retries(0)
            .timeout(Duration::from_secs(60))
            .model("m"),
    );
    let result = model
        .complete(
            &request,
            &Deltas::to(&|text| streamed.lock().push_str(&text)),
        )
        .await;
    let reply = result.unwrap_or_else(|error| handover::Reply {
        finish: Finish::Error,
        ..*error.partial.unwrap_or_default()
    });
    if file.ends_with("reply.sse") {
        assert_eq!(reply.message.text, streamed.lock().as_str());
    }
    server.take();
    let calls = reply
        .message
        .calls
        .iter()
        .filter(|call| call.malformed.is_none());
    let calls: Vec<_> = calls
        .map(|call| json!({"name": call.name, "arguments": call.arguments}))
        .collect();
    let usage = Some(reply.usage).filter(|usage| *usage != Default::default());
    json!({"status": 200, "text": reply.message.text, "tool_calls": calls, "usage": usage, "finish": reply.finish})
}

#[tokio::test]
#[ignore = "reads outside data"]
async fn every_recording_reads_as_expected_however_it_is_split() {
    let (server, mut cases) = (Server::start().await, 0);
    for (protocol, folder) in
        PROTOCOLS
            .into_iter()
            .zip(["chat", "responses", "anthropic", "gemini"])
    {
        for case in std::fs::read_dir(shared("providers/recordings").join(folder))
            .unwrap()
            .map(|entry| entry.unwrap().path())
        {
            let expected: Value =
                serde_json::from_slice(&std::fs::read(case.join("expect.json")).unwrap()).unwrap();
            let file = ["reply.json", "reply.sse"]
                .map(|name| case.join(name))
                .into_iter()
                .find(|it| it.exists())
                .unwrap();
            cases += 1;
            if expected["status"] != 200 {
                check_error(
                    &server,
                    protocol,
                    &std::fs::read_to_string(file).unwrap(),
                    &expected,
                )
                .await;
                continue;
            }
            for most in [1 << 30, 300, 17, 2] {
                assert_eq!(
                    read(&server, protocol, &file, most).await,
                    expected,
                    "{}",
                    case.display()
                );
            }
        }
    }
    assert_eq!(cases, 96);
}
