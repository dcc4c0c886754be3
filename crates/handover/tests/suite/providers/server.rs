//! A model server on loopback that gives prepared answers and keeps what it is sent.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::sync::Arc;

use axum::body::{Body, Bytes};
use axum::http::{HeaderMap, Uri};
use axum::response::Response;
use futures_util::{Stream, StreamExt};
use handover::{Protocol, Provider};
use parking_lot::Mutex;
use serde_json::Value;

#[derive(Clone)]
pub struct Received {
    pub uri: String,
    pub headers: HeaderMap,
    pub body: Value,
}

#[derive(Clone)]
pub struct Server {
    pub url: String,
    answers: Arc<Mutex<VecDeque<Response>>>,
    received: Arc<Mutex<Vec<Received>>>,
}

impl Server {
    pub async fn start() -> Self {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let server = Self {
            url: format!("http://{}/v1", listener.local_addr().unwrap()),
            answers: Arc::default(),
            received: Arc::default(),
        };
        let state = server.clone();
        let answer = async move |uri: Uri, headers: HeaderMap, body: Bytes| {
            state.received.lock().push(Received {
                uri: uri.to_string(),
                headers,
                body: serde_json::from_slice(&body).unwrap(),
            });
            state
                .answers
                .lock()
                .pop_front()
                .unwrap_or_else(|| status(418, "no answer was prepared"))
        };
        let listener = axum::serve::ListenerExt::tap_io(listener, |connection| {
            drop(connection.set_nodelay(true))
        });
        tokio::spawn(axum::serve(listener, axum::Router::new().fallback(answer)).into_future());
        server
    }

    pub fn answers(&self, answers: impl IntoIterator<Item = Response>) -> &Self {
        self.answers.lock().extend(answers);
        self
    }

    pub fn provider(&self, protocol: Protocol) -> Provider {
        Provider::new(&format!("{protocol:?}"), protocol, &self.url).unwrap()
    }

    /// What it was sent since this was last called.
    pub fn take(&self) -> Vec<Received> {
        std::mem::take(&mut self.received.lock())
    }

    pub fn bodies(&self) -> Vec<Value> {
        self.take()
            .into_iter()
            .map(|received| received.body)
            .collect()
    }
}

pub fn status(status: u16, body: impl ToString) -> Response {
    Response::builder()
        .status(status)
        .header("content-type", "application/json")
        .body(body.to_string().into())
        .unwrap()
}

pub fn chunks(
    content_type: &str,
    chunks: impl Stream<Item = Vec<u8>> + Send + 'static,
) -> Response {
    Response::builder()
        .header("content-type", content_type)
        .body(Body::from_stream(chunks.map(Ok::<_, Infallible>)))
        .unwrap()
}

pub fn events(events: impl IntoIterator<Item = Value>) -> Response {
    let events: Vec<_> = events
        .into_iter()
        .map(|event| format!("data: {event}\n\n").into_bytes())
        .collect();
    chunks("text/event-stream", futures_util::stream::iter(events))
}
