//! The mock's HTTP server, which picks one of the replies that were written beforehand.

use std::convert::Infallible;
use std::sync::LazyLock;
use std::time::Duration;

use axum::Router;
use axum::body::{Body, Bytes};
use axum::extract::DefaultBodyLimit;
use axum::http::Uri;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use axum::serve::ListenerExt;
use common::WORK;
use futures_util::{StreamExt, stream};
use serde_json::Value;
use tokio::net::TcpListener;

use super::protocols::{self, Reply, Turn};
use super::{HOLD, Pace};

/// The pause before each event at [`Pace::Slow`].
const SLOW_PAUSE: Duration = Duration::from_micros(100);

/// The number of the answer's events that are sent before the pause at [`Pace::Held`].
const EVENTS_BEFORE_HOLD: usize = 20;

static ENDPOINTS: LazyLock<[Endpoint; 4]> = LazyLock::new(|| {
    [
        Endpoint::new("/chat/completions", protocols::chat),
        Endpoint::new("/responses", protocols::responses),
        Endpoint::new("/messages", protocols::anthropic),
        Endpoint::new("/models/", protocols::gemini),
    ]
});

/// An `Endpoint` holds one protocol's reply for each turn.
struct Endpoint {
    /// A part of the path that only this protocol's requests have.
    path: &'static str,
    transfer: EncodedReply,
    lookup: EncodedReply,
    answer: EncodedReply,
}

impl Endpoint {
    fn new(path: &'static str, write_reply: fn(Turn) -> Reply) -> Self {
        Self {
            path,
            transfer: EncodedReply::new(&write_reply(Turn::Transfer)),
            lookup: EncodedReply::new(&write_reply(Turn::Lookup)),
            answer: EncodedReply::new(&write_reply(Turn::Answer)),
        }
    }

    fn reply(&self, turn: Turn) -> &EncodedReply {
        match turn {
            Turn::Transfer => &self.transfer,
            Turn::Lookup => &self.lookup,
            Turn::Answer => &self.answer,
        }
    }
}

/// An `EncodedReply` is a [`Reply`] as the bytes that are sent.
struct EncodedReply {
    whole: Bytes,
    events: Vec<Bytes>,
}

impl EncodedReply {
    fn new(reply: &Reply) -> Self {
        Self {
            whole: reply.whole.to_string().into(),
            events: reply.events.iter().map(encode_event).collect(),
        }
    }
}

fn encode_event(event: &Value) -> Bytes {
    match event["type"].as_str() {
        Some(kind) => format!("event: {kind}\ndata: {event}\n\n").into(),
        None => format!("data: {event}\n\n").into(),
    }
}

/// Listens on a free port of loopback, prints the URL, and serves until the process is killed.
pub async fn serve() -> common::Result<()> {
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    println!("http://{}", listener.local_addr()?);

    let listener = listener.tap_io(|connection| {
        let _ = connection.set_nodelay(true);
    });
    let routes = Router::new()
        .fallback(respond)
        .layer(DefaultBodyLimit::disable());
    axum::serve(listener, routes).await?;
    Ok(())
}

async fn respond(uri: Uri, body: String) -> Response {
    let path = uri.path();
    let endpoint = ENDPOINTS
        .iter()
        .find(|endpoint| path.contains(endpoint.path));
    let Some(endpoint) = endpoint else {
        // Any other request is a call of the team file's tool.
        return WORK.invoice.as_str().into_response();
    };

    let turn = turn_of_request(&body);
    let reply = endpoint.reply(turn);

    // Gemini's protocol asks for a stream in the query, and the others ask in the body.
    let is_streamed = body.contains(r#""stream":true"#) || uri.query().is_some();
    if !is_streamed {
        return ([(CONTENT_TYPE, "application/json")], reply.whole.clone()).into_response();
    }

    let pace = Pace::of_path(path);
    let numbered_events = stream::iter(&reply.events).enumerate();
    let paced_events = numbered_events.then(move |(index, event)| async move {
        if let Some(pause) = pause_before_event(pace, turn, index) {
            tokio::time::sleep(pause).await;
        }
        Ok::<Bytes, Infallible>(event.clone())
    });
    let body = Body::from_stream(paced_events);
    ([(CONTENT_TYPE, "text/event-stream")], body).into_response()
}

/// Tells the turn from the workload's texts in a request, which works in every protocol.
fn turn_of_request(body: &str) -> Turn {
    if body.contains(&WORK.instructions["triage"]) {
        return Turn::Transfer;
    }

    // An invoice before the last question belongs to an earlier run.
    if let Some((_, since_question)) = body.rsplit_once(&WORK.question)
        && since_question.contains(&WORK.invoice)
    {
        return Turn::Answer;
    }
    Turn::Lookup
}

fn pause_before_event(pace: Pace, turn: Turn, index: usize) -> Option<Duration> {
    match pace {
        Pace::Slow => Some(SLOW_PAUSE),
        Pace::Held if turn == Turn::Answer && index == EVENTS_BEFORE_HOLD => Some(HOLD),
        Pace::Held | Pace::Fast => None,
    }
}
