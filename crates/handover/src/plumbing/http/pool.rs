//! The connections to one server.
//!
//! A request that has left is never sent again, since it may have had its effect.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http_body_util::Full;
use hyper::Uri;
use hyper::header::{HeaderValue, PROXY_AUTHORIZATION};
use hyper_util::client::legacy;
use hyper_util::rt::{TokioExecutor, TokioTimer};
use parking_lot::Mutex;

use super::body::Body;
use super::cause::{BoxError, Cause, causes};
use super::connect::{self, Connector};
use super::proxy;

/// The largest size of a connection's buffer, in which a response's headers must fit.
///
/// A buffer grows with a burst and never shrinks, and there may be thousands of them. At 16 KiB, a
/// few bytes left over would make a buffer double.
const MAX_BUFFER_BYTES: usize = 15 * 1024;

/// The most requests on one HTTP/2 connection. RFC 9113 asks servers to allow at least this many.
const MAX_STREAMS: u32 = 100;
/// The most bytes of one response that a server may send ahead of its reader.
const STREAM_WINDOW: u32 = 1024 * 1024;

/// The silence after which a busy HTTP/2 connection is pinged, and the time for the answer.
///
/// A connection that died without a word would otherwise go on swallowing every new request.
const PING_INTERVAL: Duration = Duration::from_secs(20);

pub(super) type Request = hyper::Request<Full<Bytes>>;

/// A response whose body has not been read yet.
pub(crate) type Response = hyper::Response<Body>;

type Client = legacy::Client<Connector, Full<Bytes>>;

/// The reason why a request got no response.
#[derive(Debug, thiserror::Error)]
pub(crate) enum SendError {
    /// The request was not sent, or the server has said that it did not take it.
    #[error("{0}")]
    Unreachable(Cause),
    /// The request may have arrived.
    #[error("{0}")]
    Lost(Cause),
}

impl From<legacy::Error> for SendError {
    fn from(error: legacy::Error) -> Self {
        if error.is_connect() || is_refusal(&error) {
            Self::Unreachable(Cause::new(error))
        } else {
            Self::Lost(Cause::new(error))
        }
    }
}

/// Returns whether an HTTP/2 server has promised that it did no work for a request.
///
/// It does so by refusing the stream, or by an orderly goodbye that leaves the stream out.
fn is_refusal(error: &legacy::Error) -> bool {
    let Some(error) = causes(error).find_map(|cause| cause.downcast_ref::<h2::Error>()) else {
        return false;
    };
    let is_refused = error.is_reset() && error.reason() == Some(h2::Reason::REFUSED_STREAM);
    let is_left_out = error.is_go_away() && error.reason() == Some(h2::Reason::NO_ERROR);
    error.is_remote() && (is_refused || is_left_out)
}

/// A pool of connections to one server.
pub(super) struct Pool {
    clients: Clients,
    /// The credentials for a proxy that passes plain requests on. A tunnel has its own.
    proxy_credentials: Option<HeaderValue>,
}

enum Clients {
    /// Without TLS there is only HTTP/1.1, where each request has a connection to itself.
    Plain(Box<Client>),
    /// One of hyper's clients keeps one HTTP/2 connection, on which requests past the server's
    /// limit would wait. So there are as many clients as the requests under way need.
    Tls {
        connector: Connector,
        lanes: Mutex<Vec<Arc<Client>>>,
    },
}

/// A request's place on a connection, which is free again once this is dropped.
pub(super) struct Seat {
    _lane: Arc<Client>,
}

impl Pool {
    /// Creates a pool for a server, with the proxy that the environment names for it.
    pub fn new(server: &Uri) -> Result<Self, BoxError> {
        let proxy = proxy::for_server(server)?;
        let credentials = proxy.as_ref().and_then(|proxy| proxy.basic_auth().cloned());
        let connector = connect::connector(server, proxy)?;

        if connect::is_https(server) {
            let lanes = Mutex::default();
            return Ok(Self {
                clients: Clients::Tls { connector, lanes },
                proxy_credentials: None,
            });
        }
        Ok(Self {
            clients: Clients::Plain(Box::new(builder().build(connector))),
            proxy_credentials: credentials,
        })
    }

    /// Sends a request, and waits for the response's status and headers.
    pub fn send(
        &self,
        mut request: Request,
    ) -> impl Future<Output = Result<Response, SendError>> + use<> {
        if let Some(credentials) = &self.proxy_credentials {
            let headers = request.headers_mut();
            headers.insert(PROXY_AUTHORIZATION, credentials.clone());
        }

        let (pending, seat) = match &self.clients {
            Clients::Plain(client) => (client.request(request), None),
            Clients::Tls { connector, lanes } => {
                let lane = lane_with_room(&mut lanes.lock(), connector);
                (lane.request(request), Some(Seat { _lane: lane }))
            }
        };
        async {
            let response = pending.await?;
            let version = response.version();
            Ok(response.map(|incoming| Body::new(incoming, version, seat)))
        }
    }
}

fn lane_with_room(lanes: &mut Vec<Arc<Client>>, connector: &Connector) -> Arc<Client> {
    for lane in &*lanes {
        // The list holds one reference, and each request under way another.
        if Arc::strong_count(lane) <= MAX_STREAMS as usize {
            return Arc::clone(lane);
        }
    }

    let client = builder()
        .timer(TokioTimer::new())
        .http2_keep_alive_interval(PING_INTERVAL)
        .http2_keep_alive_timeout(PING_INTERVAL)
        // Until the server has named its limit, a second stream might be past it.
        .http2_initial_max_send_streams(1)
        // The connection has room for every stream's window, so a slow reader holds up no other.
        .http2_initial_stream_window_size(STREAM_WINDOW)
        .http2_initial_connection_window_size(STREAM_WINDOW * MAX_STREAMS)
        .build(connector.clone());
    let lane = Arc::new(client);
    lanes.push(Arc::clone(&lane));
    lane
}

fn builder() -> legacy::Builder {
    let mut builder = legacy::Client::builder(TokioExecutor::new());
    builder
        .http1_max_buf_size(MAX_BUFFER_BYTES)
        .pool_timer(TokioTimer::new());
    builder
}
