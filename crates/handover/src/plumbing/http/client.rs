//! Builds a pooled client: TCP, a proxy if there is one, and TLS.
//!
//! The client never follows a redirect, which would take keys to another host. Nor does it send a
//! request again that may have arrived.

use std::task::{Context, Poll};
use std::time::Duration;

use bytes::Bytes;
use futures_util::future::BoxFuture;
use futures_util::{FutureExt, TryFutureExt};
use http_body_util::Full;
use hyper::Uri;
use hyper_rustls::{HttpsConnector, HttpsConnectorBuilder};
use hyper_util::client::legacy;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::client::legacy::connect::proxy::Tunnel;
use hyper_util::client::proxy::matcher::Intercept;
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use rustls::{ClientConfig, RootCertStore};
use rustls_platform_verifier::BuilderVerifierExt;
use tokio::net::TcpStream;
use tower_service::Service;

use super::cause::{BoxError, describe};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

/// The pause between keep-alive probes. They stop the network from dropping an idle connection
/// while a model thinks.
const KEEP_ALIVE: Duration = Duration::from_secs(15);

/// The largest size of a connection's buffer, in which a response's headers must fit.
///
/// A buffer grows with a burst and never shrinks, and there may be thousands of them. At 16 KiB, a
/// few bytes left over would make a buffer double.
const MAX_BUFFER_BYTES: usize = 15 * 1024;

pub(super) type Client = legacy::Client<HttpsConnector<Connector>, Full<Bytes>>;

/// Builds a client for the server at `uri`, or says why none can be built.
pub(super) fn build(uri: &Uri, proxy: Option<&Intercept>) -> Result<Client, String> {
    let connector = Connector::new(proxy)?;
    let tls = tls_config(uri).map_err(|error| describe(&error))?;
    let connector = HttpsConnectorBuilder::new()
        .with_tls_config(tls)
        .https_or_http()
        .enable_http1()
        .wrap_connector(connector);

    let client = legacy::Client::builder(TokioExecutor::new())
        .http1_max_buf_size(MAX_BUFFER_BYTES)
        .pool_timer(TokioTimer::new())
        .build(connector);
    Ok(client)
}

/// Returns the TLS settings for a server. The system's roots are loaded only for HTTPS.
fn tls_config(uri: &Uri) -> Result<ClientConfig, rustls::Error> {
    let cryptography = rustls::crypto::aws_lc_rs::default_provider();
    let builder = ClientConfig::builder_with_provider(cryptography.into())
        .with_safe_default_protocol_versions()?;
    let builder = if uri.scheme_str() == Some("https") {
        builder.with_platform_verifier()?
    } else {
        builder.with_root_certificates(RootCertStore::empty())
    };
    Ok(builder.with_no_client_auth())
}

/// Opens TCP connections, either directly or through a proxy's tunnel.
#[derive(Clone)]
pub(super) enum Connector {
    Direct(HttpConnector),
    Proxy(Tunnel<HttpConnector>),
}

impl Connector {
    fn new(proxy: Option<&Intercept>) -> Result<Self, String> {
        let mut tcp = HttpConnector::new();
        tcp.enforce_http(false);
        tcp.set_nodelay(true);
        tcp.set_keepalive(Some(KEEP_ALIVE));
        tcp.set_connect_timeout(Some(CONNECT_TIMEOUT));

        let Some(proxy) = proxy else {
            return Ok(Self::Direct(tcp));
        };
        if proxy.uri().scheme_str() != Some("http") {
            return Err("the proxy in HTTPS_PROXY or ALL_PROXY is not an http:// one".into());
        }

        let mut tunnel = Tunnel::new(proxy.uri().clone(), tcp);
        if let Some(credentials) = proxy.basic_auth() {
            tunnel = tunnel.with_auth(credentials.clone());
        }
        Ok(Self::Proxy(tunnel))
    }
}

impl Service<Uri> for Connector {
    type Response = TokioIo<TcpStream>;
    type Error = BoxError;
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
