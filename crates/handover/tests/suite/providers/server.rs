//! A model server on loopback that gives prepared responses and keeps the requests that it gets.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::net::SocketAddr;
use std::sync::Arc;

use axum::Router;
use axum::body::{Body, Bytes};
use axum::extract::State;
use axum::http::{HeaderMap, Uri};
use axum::response::Response;
use axum::serve::ListenerExt;
use futures_util::{Stream, StreamExt, stream};
use handover::{Protocol, Provider};
use parking_lot::Mutex;
use serde_json::Value;
use tokio::net::TcpListener;

pub const JSON: &str = "application/json";
pub const EVENT_STREAM: &str = "text/event-stream";

/// A request that the server got.
pub struct Received {
    pub uri: String,
    pub headers: HeaderMap,
    pub body: Value,
}

#[derive(Clone)]
pub struct Server {
    /// The base URL for a provider.
    pub url: String,
    responses: Arc<Mutex<VecDeque<Response>>>,
    received: Arc<Mutex<Vec<Received>>>,
}

impl Server {
    pub async fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let server = Self {
            url: format!("http://{}/v1", listener.local_addr().unwrap()),
            responses: Arc::default(),
            received: Arc::default(),
        };

        // Small chunks should arrive one by one. This fails only on a connection that has closed.
        let listener = listener.tap_io(|connection| {
            let _ = connection.set_nodelay(true);
        });
        let router = Router::new().fallback(respond).with_state(server.clone());
        tokio::spawn(axum::serve(listener, router).into_future());
        server
    }

    /// Adds responses for the coming requests, in order.
    pub fn prepare(&self, responses: impl IntoIterator<Item = Response>) {
        self.responses.lock().extend(responses);
    }

    /// Returns a provider at this server, which is named after its protocol.
    pub fn provider(&self, protocol: Protocol) -> Provider {
        Provider::new(&format!("{protocol:?}"), protocol, &self.url).unwrap()
    }

    /// Returns a built-in provider that has been moved to this server.
    pub fn builtin_provider(&self, name: &str) -> Provider {
        let provider = Provider::builtin(name).unwrap();
        provider.base_url(&self.url).unwrap()
    }

    /// Removes and returns the requests so far.
    pub fn take_requests(&self) -> Vec<Received> {
        std::mem::take(&mut self.received.lock())
    }

    /// Removes the requests so far, and returns their bodies.
    pub fn take_bodies(&self) -> Vec<Value> {
        let requests = self.take_requests();
        requests.into_iter().map(|request| request.body).collect()
    }
}

async fn respond(
    State(server): State<Server>,
    uri: Uri,
    headers: HeaderMap,
    body: Bytes,
) -> Response {
    server.received.lock().push(Received {
        uri: uri.to_string(),
        headers,
        body: if body.is_empty() {
            Value::Null
        } else {
            serde_json::from_slice(&body).unwrap()
        },
    });

    let prepared = server.responses.lock().pop_front();
    prepared.unwrap_or_else(|| response(418, "no response was prepared"))
}

/// Returns a local address at which nothing listens.
pub fn vacant_address() -> SocketAddr {
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    listener.local_addr().unwrap()
}

/// Returns a response that declares its body to be JSON.
pub fn response(status: u16, body: impl ToString) -> Response {
    Response::builder()
        .status(status)
        .header("content-type", JSON)
        .body(body.to_string().into())
        .unwrap()
}

pub fn with_header(mut response: Response, name: &'static str, value: &str) -> Response {
    response.headers_mut().insert(name, value.parse().unwrap());
    response
}

/// Returns a successful response whose body is sent in these chunks.
pub fn chunked(
    content_type: &str,
    chunks: impl Stream<Item = Vec<u8>> + Send + 'static,
) -> Response {
    Response::builder()
        .header("content-type", content_type)
        .body(Body::from_stream(chunks.map(Ok::<_, Infallible>)))
        .unwrap()
}

/// Returns a stream of server-sent events that have this data.
pub fn event_stream(events: impl IntoIterator<Item = impl ToString>) -> Response {
    let chunks: Vec<Vec<u8>> = events
        .into_iter()
        .map(|data| format!("data: {}\n\n", data.to_string()).into_bytes())
        .collect();
    chunked(EVENT_STREAM, stream::iter(chunks))
}
