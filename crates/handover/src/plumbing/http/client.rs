//! A pooled client for one address. It never follows a redirect, which would take keys to another host, and never
//! sends a request again that may have arrived.

use std::error::Error as StdError;
use std::net::IpAddr;
use std::sync::{Arc, OnceLock};
use std::task::{Context, Poll};
use std::time::Duration;

use bytes::Bytes;
use futures_util::future::BoxFuture;
use futures_util::{FutureExt, Stream, TryFutureExt};
use handover_core::{Code, Error};
use http_body_util::{BodyExt, Full, LengthLimitError, Limited};
use hyper::body::Incoming;
use hyper::{HeaderMap, Method, Request, Uri};
use hyper_rustls::{HttpsConnector, HttpsConnectorBuilder};
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::client::legacy::connect::proxy::Tunnel;
use hyper_util::client::proxy::matcher::Matcher;
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use rustls_platform_verifier::BuilderVerifierExt;
use tokio_util::task::AbortOnDropHandle;
use tower_service::Service;
use url::Url;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// Keeps routers on the way from forgetting a connection while a model thinks.
const KEEP_ALIVE: Duration = Duration::from_secs(15);
/// A connection's buffer grows with a burst and stays so, and there may be thousands. Headers must fit in it.
/// At 16 KiB, a few bytes left over would make it double.
const MAX_BUFFER: usize = 15 << 10;

pub(crate) type Response = hyper::Response<Incoming>;
type Client = hyper_util::client::legacy::Client<HttpsConnector<Route>, Full<Bytes>>;

/// An address. Its client is made on first use, since loading the system's TLS roots takes milliseconds.
#[derive(Clone)]
pub(crate) struct Endpoint {
    url: Url,
    uri: Uri,
    client: Arc<OnceLock<Result<Client, String>>>,
}

pub(crate) enum SendError {
    /// The request did not leave.
    Unreachable(String),
    /// It may have arrived.
    Lost(String),
}

impl Endpoint {
    pub fn parse(url: &str) -> Result<Self, Error> {
        let hint = "write it as https://host/path, and put any credentials into a header";
        let invalid = |why: &dyn std::fmt::Display| {
            Error::new(
                Code::InvalidTeam,
                format!("the URL is not valid: {why}"),
                hint,
            )
        };
        let url = Url::parse(url.trim()).map_err(|error| invalid(&error))?;
        if !matches!(url.scheme(), "http" | "https") {
            return Err(invalid(&"it must begin with http:// or https://"));
        }
        if !url.username().is_empty() || url.password().is_some() {
            return Err(invalid(&"it holds a user name or a password"));
        }
        Ok(Self {
            uri: url.as_str().parse().map_err(|error| invalid(&error))?,
            url,
            client: Arc::default(),
        })
    }

    /// Another address on the same server, which shares the connections. Any query is kept.
    pub fn join(&self, segments: &[&str], query: Option<(&str, &str)>) -> Self {
        let mut url = self.url.clone();
        if let Ok(mut path) = url.path_segments_mut() {
            path.pop_if_empty().extend(segments);
        }
        if let Some((name, value)) = query {
            url.query_pairs_mut().append_pair(name, value);
        }
        // Only an absurd length makes a valid URL an invalid URI, and the server's 404 then says so.
        Self {
            uri: url.as_str().parse().unwrap_or_else(|_| self.uri.clone()),
            url,
            client: self.client.clone(),
        }
    }

    #[cfg(feature = "mcp")]
    pub fn as_str(&self) -> &str {
        self.url.as_str()
    }

    /// The scheme, host and port: the rest of a URL may hold a key.
    pub fn origin(&self) -> String {
        self.url.origin().ascii_serialization()
    }

    pub fn post(
        &self,
        headers: HeaderMap,
        body: Vec<u8>,
    ) -> impl Future<Output = Result<Response, SendError>> + use<> {
        let mut request = Request::new(Full::from(body));
        (
            *request.method_mut(),
            *request.uri_mut(),
            *request.headers_mut(),
        ) = (Method::POST, self.uri.clone(), headers);
        let response = self
            .client
            .get_or_init(|| self.connect())
            .as_ref()
            .map(|client| client.request(request))
            .map_err(Clone::clone);
        async {
            response
                .map_err(SendError::Unreachable)?
                .await
                .map_err(|error| match error.is_connect() {
                    true => SendError::Unreachable(describe(&error)),
                    false => SendError::Lost(describe(&error)),
                })
        }
    }

    /// Plain HTTP and this machine's own servers are never reached through a proxy.
    pub fn may_use_proxy(&self) -> bool {
        let host = self.url.host_str().unwrap_or_default();
        let is_local = host == "localhost"
            || host
                .trim_matches(['[', ']'])
                .parse()
                .is_ok_and(|ip: IpAddr| ip.is_loopback());
        self.url.scheme() == "https" && !is_local
    }

    fn connect(&self) -> Result<Client, String> {
        let mut tcp = HttpConnector::new();
        tcp.enforce_http(false);
        tcp.set_nodelay(true);
        tcp.set_keepalive(Some(KEEP_ALIVE));
        tcp.set_connect_timeout(Some(CONNECT_TIMEOUT));
        let route = match self
            .may_use_proxy()
            .then(|| Matcher::from_env().intercept(&self.uri))
            .flatten()
        {
            None => Route::Direct(tcp),
            Some(proxy) if proxy.uri().scheme_str() == Some("http") => Route::Proxy(
                proxy
                    .basic_auth()
                    .cloned()
                    .into_iter()
                    .fold(Tunnel::new(proxy.uri().clone(), tcp), Tunnel::with_auth),
            ),
            Some(_) => {
                return Err("the proxy in HTTPS_PROXY or ALL_PROXY is not an http:// one".into());
            }
        };
        let tls = rustls::ClientConfig::builder_with_provider(
            rustls::crypto::aws_lc_rs::default_provider().into(),
        );
        let tls =
            tls.with_safe_default_protocol_versions()
                .and_then(|tls| match self.url.scheme() {
                    "https" => tls.with_platform_verifier(),
                    _ => Ok(tls.with_root_certificates(rustls::RootCertStore::empty())),
                });
        let tls = tls.map_err(|error| describe(&error))?.with_no_client_auth();
        let connector = HttpsConnectorBuilder::new()
            .with_tls_config(tls)
            .https_or_http()
            .enable_http1()
            .wrap_connector(route);
        Ok(
            hyper_util::client::legacy::Client::builder(TokioExecutor::new())
                .http1_max_buf_size(MAX_BUFFER)
                .pool_timer(TokioTimer::new())
                .build(connector),
        )
    }
}

#[derive(Clone)]
enum Route {
    Direct(HttpConnector),
    Proxy(Tunnel<HttpConnector>),
}

impl Service<Uri> for Route {
    type Response = TokioIo<tokio::net::TcpStream>;
    type Error = Box<dyn StdError + Send + Sync>;
    type Future = BoxFuture<'static, Result<Self::Response, Self::Error>>;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), Self::Error>> {
        match self {
            Self::Direct(tcp) => tcp.poll_ready(cx).map_err(Into::into),
            Self::Proxy(tunnel) => tunnel.poll_ready(cx).map_err(Into::into),
        }
    }

    fn call(&mut self, uri: Uri) -> Self::Future {
        match self {
            Self::Direct(tcp) => tcp.call(uri).err_into().boxed(),
            Self::Proxy(tunnel) => tunnel.call(uri).err_into().boxed(),
        }
    }
}

/// The root cause, which says more than "client error (Connect)".
pub(crate) fn describe(error: &(dyn StdError + 'static)) -> String {
    std::iter::successors(Some(error), |cause| (*cause).source())
        .last()
        .unwrap_or(error)
        .to_string()
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum BodyError {
    #[error("it is too large")]
    TooLarge,
    #[error("{0}")]
    Broken(String),
}

async fn next_chunk(body: &mut Limited<Incoming>) -> Option<Result<Bytes, BodyError>> {
    Some(match body.frame().await? {
        Ok(frame) => Ok(frame.into_data().unwrap_or_default()),
        Err(error) if error.is::<LengthLimitError>() => Err(BodyError::TooLarge),
        Err(error) => Err(BodyError::Broken(describe(&*error))),
    })
}

pub(crate) async fn read_body(body: Incoming, limit: usize) -> Result<Vec<u8>, BodyError> {
    let (mut body, mut bytes) = (Limited::new(body, limit), Vec::new());
    while let Some(chunk) = next_chunk(&mut body).await {
        bytes.extend_from_slice(&chunk?);
    }
    Ok(bytes)
}

/// The chunks of a body, read ahead by a task of their own.
///
/// A connection hands over one chunk at a time and waits until it is taken. If a run took them itself, each would
/// cost a wake-up of the whole run and often a system call; this way it is woken once for all that have arrived.
pub(crate) fn read_ahead(
    body: Incoming,
    limit: usize,
) -> impl Stream<Item = Result<Bytes, BodyError>> {
    const AHEAD: usize = 32;
    let (sender, mut chunks) = tokio::sync::mpsc::channel(AHEAD);
    let reader = AbortOnDropHandle::new(tokio::spawn(async move {
        let mut body = Limited::new(body, limit);
        while let Some(chunk) = next_chunk(&mut body).await {
            if sender.send(chunk).await.is_err() {
                break;
            }
        }
    }));
    futures_util::stream::poll_fn(move |cx| {
        let _lives_as_long_as_the_stream = &reader;
        chunks.poll_recv(cx)
    })
}
