//! Replies that real providers gave.

use std::fs;
use std::path::Path;
use std::time::Duration;

use fastrand::Rng;
use futures_util::stream;
use handover::{Deltas, Finish, Model, Protocol, Reply, Usage};
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::server::{JSON, Server, chunked, response, with_header};
use super::{PROTOCOLS, greet};
use crate::support::{assert_contains, shared};

/// The folder of each protocol's recordings, in the order of [`PROTOCOLS`].
const FOLDERS: [&str; 4] = ["chat", "responses", "anthropic", "gemini"];

/// The largest sizes of the chunks into which a recording is split. The first leaves it whole.
const CHUNK_LIMITS: [usize; 4] = [1 << 30, 300, 17, 2];

/// The body of one response, and what it should be read as.
struct Recording {
    protocol: Protocol,
    body: Vec<u8>,
    is_stream: bool,
    expected: Value,
}

impl Recording {
    fn load(protocol: Protocol, folder: &Path) -> Self {
        let is_stream = !folder.join("reply.json").exists();
        let file = if is_stream { "reply.sse" } else { "reply.json" };
        let expected = fs::read(folder.join("expect.json")).unwrap();
        Self {
            protocol,
            body: fs::read(folder.join(file)).unwrap(),
            is_stream,
            expected: serde_json::from_slice(&expected).unwrap(),
        }
    }
}

#[tokio::test]
#[ignore = "reads outside data"]
async fn every_recording_reads_as_expected_however_it_is_split() {
    let server = Server::start().await;
    let mut recordings = 0;

    for (protocol, folder) in PROTOCOLS.into_iter().zip(FOLDERS) {
        for entry in fs::read_dir(shared("providers/recordings").join(folder)).unwrap() {
            let path = entry.unwrap().path();
            let recording = Recording::load(protocol, &path);
            recordings += 1;

            if recording.expected["status"] != 200 {
                check_error(&server, &recording).await;
                continue;
            }
            for chunk_limit in CHUNK_LIMITS {
                let reply = read_reply(&server, &recording, chunk_limit).await;
                assert_eq!(summary(&reply), recording.expected, "{}", path.display());
            }
        }
    }

    assert_eq!(recordings, 96);
}

/// Checks the message of a recorded error, and whether the request is retried.
async fn check_error(server: &Server, recording: &Recording) {
    let expected = &recording.expected;
    let status = expected["status"].as_u64().unwrap() as u16;
    let should_retry = expected["retry"].as_bool().unwrap();
    let attempts = if should_retry { 2 } else { 1 };
    for _ in 0..attempts {
        let failure = response(status, str::from_utf8(&recording.body).unwrap());
        server.prepare([with_header(failure, "retry-after-ms", "1")]);
    }
    let model = Model::from(server.provider(recording.protocol).retries(1).model("m"));

    let error = greet(&model, &Deltas::none()).await.unwrap_err().error;

    let phrase = expected["error_contains"].as_str().unwrap();
    assert_contains(error.message(), phrase);
    assert_eq!(error.provider_status(), Some(status));
    assert_eq!(error.is_retryable(), should_retry);
    assert_eq!(server.take_requests().len(), attempts);
}

/// Reads a reply that arrives in chunks. Of a reply that fails, it returns what had arrived.
async fn read_reply(server: &Server, recording: &Recording, chunk_limit: usize) -> Reply {
    let content_type = if recording.is_stream {
        "text/event-stream; charset=utf-8"
    } else {
        JSON
    };
    let chunks = split_at_random(&recording.body, chunk_limit);
    server.prepare([chunked(content_type, stream::iter(chunks))]);
    let provider = server
        .provider(recording.protocol)
        .retries(0)
        .timeout(Duration::from_secs(60));

    let streamed = Mutex::new(String::new());
    let sink = |text: String| streamed.lock().push_str(&text);
    let reply = match greet(&provider.model("m").into(), &Deltas::to(&sink)).await {
        Ok(reply) => reply,
        Err(error) => Reply {
            finish: Finish::Error,
            ..*error.partial.unwrap_or_default()
        },
    };
    server.take_requests();

    if recording.is_stream {
        assert_eq!(reply.message.text, streamed.lock().as_str());
    }
    reply
}

fn split_at_random(bytes: &[u8], chunk_limit: usize) -> Vec<Vec<u8>> {
    let mut rng = Rng::with_seed(chunk_limit as u64);
    let mut chunks = Vec::new();
    let mut rest = bytes;
    while !rest.is_empty() {
        let length = rng.usize(1..=chunk_limit).min(rest.len());
        chunks.push(rest[..length].to_vec());
        rest = &rest[length..];
    }
    chunks
}

/// Returns a reply in the form of a recording's `expect.json`.
fn summary(reply: &Reply) -> Value {
    let calls: Vec<Value> = reply
        .message
        .calls
        .iter()
        .filter(|call| call.malformed.is_none())
        .map(|call| json!({"name": call.name, "arguments": call.arguments}))
        .collect();
    let usage = if reply.usage == Usage::default() {
        None
    } else {
        Some(reply.usage)
    };

    json!({
        "status": 200,
        "text": reply.message.text,
        "tool_calls": calls,
        "usage": usage,
        "finish": reply.finish,
    })
}
