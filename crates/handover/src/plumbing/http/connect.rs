//! Opens connections: TCP, a proxy if there is one, and TLS.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::sync::{Arc, LazyLock};
use std::task::{Context, Poll};
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use hyper::Uri;
use hyper::rt::{Read, ReadBufCursor, Write};
use hyper_rustls::{HttpsConnector, MaybeHttpsStream};
use hyper_util::client::legacy::connect::proxy::{SocksV4, SocksV5, Tunnel};
use hyper_util::client::legacy::connect::{Connected, Connection, HttpConnector};
use hyper_util::client::proxy::matcher::Intercept;
use rustls::{ClientConfig, RootCertStore};
use rustls_platform_verifier::BuilderVerifierExt;
use tower::{Service, ServiceExt};

use super::cause::{BoxError, describe};

/// The time for a TCP connection, which is shared out among the addresses of a host.
const TCP_TIMEOUT: Duration = Duration::from_secs(10);
/// The time for a connection together with its proxy's and its TLS handshake.
const TOTAL_TIMEOUT: Duration = Duration::from_secs(20);

/// The pause between keep-alive probes. They stop the network from dropping an idle connection
/// while a model thinks.
const KEEP_ALIVE: Duration = Duration::from_secs(15);

const SOCKS_PORT: u16 = 1080;

/// Loading the system's roots takes milliseconds, so it is done once, and only for HTTPS.
static VERIFYING_TLS: LazyLock<Result<ClientConfig, rustls::Error>> = LazyLock::new(|| {
    Ok(tls_builder()?
        .with_platform_verifier()?
        .with_no_client_auth())
});

/// Opens the connections to one server.
#[derive(Clone)]
pub(super) struct Connector(Arc<HttpsConnector<Route>>);

impl Service<Uri> for Connector {
    type Response = Socket;
    type Error = BoxError;
    type Future = BoxFuture<'static, Result<Self::Response, BoxError>>;

    fn poll_ready(&mut self, _cx: &mut Context<'_>) -> Poll<Result<(), BoxError>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, server: Uri) -> Self::Future {
        let connecting = HttpsConnector::clone(&self.0).call(server);
        Box::pin(async {
            let result = tokio::time::timeout(TOTAL_TIMEOUT, connecting).await;
            let result = result.map_err(|_| format!("no connection was made in {TOTAL_TIMEOUT:?}"));
            match result?? {
                MaybeHttpsStream::Http(socket) => Ok(socket),
                secured @ MaybeHttpsStream::Https(_) => Ok(Socket::over_tls(secured)),
            }
        })
    }
}

/// Returns a connector for a server. Over TLS, it offers HTTP/2 and HTTP/1.1.
pub(super) fn connector(server: &Uri, proxy: Option<Intercept>) -> Result<Connector, BoxError> {
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    tcp.set_keepalive(Some(KEEP_ALIVE));
    tcp.set_connect_timeout(Some(TCP_TIMEOUT));

    let route = match proxy {
        None => Route::Direct(tcp),
        Some(intercept) => {
            let connector = HttpsConnector::from((tcp, tls_config(intercept.uri())?));
            Route::Proxy(Arc::new(Proxy {
                intercept,
                connector,
            }))
        }
    };

    let mut tls = tls_config(server)?;
    tls.alpn_protocols = vec![b"h2".into(), b"http/1.1".into()];
    let connector = HttpsConnector::from((route, tls));
    Ok(Connector(Arc::new(connector)))
}

fn tls_config(peer: &Uri) -> Result<ClientConfig, rustls::Error> {
    if is_https(peer) {
        return VERIFYING_TLS.clone();
    }
    let builder = tls_builder()?.with_root_certificates(RootCertStore::empty());
    Ok(builder.with_no_client_auth())
}

fn tls_builder() -> Result<rustls::ConfigBuilder<ClientConfig, rustls::WantsVerifier>, rustls::Error>
{
    let cryptography = rustls::crypto::aws_lc_rs::default_provider();
    ClientConfig::builder_with_provider(cryptography.into()).with_safe_default_protocol_versions()
}

pub(super) fn is_https(uri: &Uri) -> bool {
    uri.scheme_str() == Some("https")
}

/// The way to a server, beneath the server's own TLS.
#[derive(Clone)]
enum Route {
    Direct(HttpConnector),
    Proxy(Arc<Proxy>),
}

impl Service<Uri> for Route {
    type Response = Socket;
    type Error = BoxError;
    type Future = BoxFuture<'static, Result<Socket, BoxError>>;

    fn poll_ready(&mut self, _cx: &mut Context<'_>) -> Poll<Result<(), BoxError>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, server: Uri) -> Self::Future {
        match self.clone() {
            Self::Direct(tcp) => async { Ok(Socket::new(tcp.oneshot(server).await?)) }.boxed(),
            Self::Proxy(proxy) => async move {
                let connected = proxy.connect(server).await;
                connected.map_err(|cause| proxy.explain(&cause))
            }
            .boxed(),
        }
    }
}

/// A proxy, and the means to connect to it.
struct Proxy {
    intercept: Intercept,
    connector: HttpsConnector<HttpConnector>,
}

impl Proxy {
    async fn connect(&self, server: Uri) -> Result<Socket, BoxError> {
        let address = self.intercept.uri().clone();
        let connector = self.connector.clone();
        if !matches!(address.scheme_str(), Some("http" | "https")) {
            return self.connect_by_socks(server).await;
        }

        // Many proxies open tunnels only to the port of HTTPS, and pass plain requests on.
        if !is_https(&server) {
            let mut socket = Socket::new(connector.oneshot(address).await?);
            socket.is_forwarded = true;
            return Ok(socket);
        }

        let mut tunnel = Tunnel::new(address, connector);
        if let Some(credentials) = self.intercept.basic_auth() {
            tunnel = tunnel.with_auth(credentials.clone());
        }
        Ok(Socket::new(tunnel.oneshot(server).await?))
    }

    async fn connect_by_socks(&self, server: Uri) -> Result<Socket, BoxError> {
        let proxy = self.intercept.uri();
        let host = proxy.host().unwrap_or_default();
        let port = proxy.port_u16().unwrap_or(SOCKS_PORT);
        // The connector takes only the schemes of HTTP, and for this one it speaks plain TCP.
        let address: Uri = format!("http://{host}:{port}").parse()?;
        let connector = self.connector.clone();

        // With `socks4a` and `socks5h`, it is the proxy that looks the server's name up.
        let scheme = proxy.scheme_str().unwrap_or_default();
        let resolves_here = matches!(scheme, "socks4" | "socks5");
        if scheme.starts_with("socks4") {
            let socks = SocksV4::new(address, connector).local_dns(resolves_here);
            return Ok(Socket::new(socks.oneshot(server).await?));
        }

        let mut socks = SocksV5::new(address, connector).local_dns(resolves_here);
        if let Some((user, password)) = self.intercept.raw_auth() {
            socks = socks.with_auth(user.into(), password.into());
        }
        Ok(Socket::new(socks.oneshot(server).await?))
    }

    /// Returns an error that blames the proxy. Its address holds no credentials.
    fn explain(&self, cause: &BoxError) -> BoxError {
        let address = self.intercept.uri().to_string();
        let address = address.trim_end_matches('/');
        format!(
            "the proxy {address} gave no connection: {}",
            describe(&**cause)
        )
        .into()
    }
}

trait Io: Read + Write + Send + Unpin {}

impl<T: Read + Write + Send + Unpin> Io for T {}

/// A connection by any route, with or without TLS.
///
/// The box keeps the state of TLS, which is large, out of each future that hyper makes for a request.
pub(super) struct Socket {
    io: Box<dyn Io>,
    /// Whether it ends at a proxy that passes each request on, and so needs the whole URL.
    is_forwarded: bool,
    is_http2: bool,
}

impl Socket {
    fn new(io: impl Io + 'static) -> Self {
        Self {
            io: Box::new(io),
            is_forwarded: false,
            is_http2: false,
        }
    }

    fn over_tls(secured: MaybeHttpsStream<Self>) -> Self {
        Self {
            is_http2: secured.connected().is_negotiated_h2(),
            ..Self::new(secured)
        }
    }

    fn io(self: Pin<&mut Self>) -> Pin<&mut Box<dyn Io>> {
        Pin::new(&mut self.get_mut().io)
    }
}

impl Connection for Socket {
    fn connected(&self) -> Connected {
        let connected = Connected::new().proxy(self.is_forwarded);
        if self.is_http2 {
            return connected.negotiated_h2();
        }
        connected
    }
}

impl Read for Socket {
    fn poll_read(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: ReadBufCursor<'_>,
    ) -> Poll<io::Result<()>> {
        self.io().poll_read(cx, buffer)
    }
}

impl Write for Socket {
    fn poll_write(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.io().poll_write(cx, bytes)
    }

    fn poll_write_vectored(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        self.io().poll_write_vectored(cx, slices)
    }

    fn is_write_vectored(&self) -> bool {
        self.io.is_write_vectored()
    }

    fn poll_flush(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.io().poll_flush(cx)
    }

    fn poll_shutdown(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.io().poll_shutdown(cx)
    }
}
