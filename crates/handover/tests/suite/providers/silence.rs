//! The limit on a request is one on silence, and not on the length of the reply.

use std::time::Duration;

use axum::response::Response;
use futures_util::{StreamExt, stream};
use handover::{Deltas, Model, Protocol};

use super::replies::{says, text_chunk};
use super::server::{EVENT_STREAM, JSON, Server, chunked};
use super::{greet, greet_and_listen};
use crate::support::assert_contains;

const TIMEOUT: Duration = Duration::from_secs(1);

/// The pieces of a slow reply, which together take longer than [`TIMEOUT`].
const PIECES: usize = 30;
const PAUSE: Duration = Duration::from_millis(50);

fn model_at(server: &Server, retries: usize) -> Model {
    let provider = server.provider(Protocol::Chat).timeout(TIMEOUT);
    provider.retries(retries).model("m").into()
}

/// Returns a response that sends `piece` again and again, and then `end`.
fn slowly(content_type: &str, piece: &str, end: &str) -> Response {
    let mut chunks = vec![piece.as_bytes().to_vec(); PIECES];
    chunks.push(end.into());
    let chunks = stream::iter(chunks).then(async |chunk| {
        tokio::time::sleep(PAUSE).await;
        chunk
    });
    chunked(content_type, chunks)
}

#[tokio::test]
async fn a_reply_that_keeps_arriving_outlasts_the_timeout_and_is_paid_for_once() {
    let server = Server::start().await;
    let token = format!("data: {}\n\n", text_chunk("a"));
    let end = format!("{token}data: [DONE]\n\n");
    let whole = says("a").body(Protocol::Chat).to_string();
    let cases = [
        (slowly(EVENT_STREAM, &token, &end), PIECES + 1),
        (slowly(EVENT_STREAM, ": ping\n\n", &end), 1),
        (slowly(JSON, "\n", &whole), 1),
    ];

    for (response, length) in cases {
        server.prepare([response]);

        let (reply, _) = greet_and_listen(&model_at(&server, 2)).await;

        assert_eq!(reply.unwrap().message.text.len(), length);
        assert_eq!(server.take_requests().len(), 1);
    }
}

#[tokio::test]
async fn a_stream_that_falls_silent_times_out() {
    let server = Server::start().await;
    let token = format!("data: {}\n\n", text_chunk("a")).into_bytes();
    let chunks = stream::iter([token]).chain(stream::pending());
    server.prepare([chunked(EVENT_STREAM, chunks)]);

    let (reply, _) = greet_and_listen(&model_at(&server, 0)).await;

    assert_contains(reply.unwrap_err().error.message(), "1s of silence");
}

#[tokio::test]
async fn a_model_that_is_too_slow_for_a_whole_reply_is_asked_to_stream() {
    let server = Server::start().await;
    let answer = says("Hi.").streamed(Protocol::Chat);
    server.prepare([chunked(JSON, stream::pending()), answer]);

    greet(&model_at(&server, 1), &Deltas::none()).await.unwrap();

    let [first, second] = server.take_bodies().try_into().unwrap();
    assert_eq!(first.get("stream"), None);
    assert_eq!(second["stream"], true);
}
