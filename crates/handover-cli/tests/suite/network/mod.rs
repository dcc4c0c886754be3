//! The rules that all requests share: for certificates, proxies, redirects and HTTP/2.

mod http2;
mod hub;
mod proxies;
mod redirects;
mod tls;

use std::process::Command;
use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::request::Parts;
use axum::middleware::{Next, from_fn_with_state};
use axum::{Json, Router};
use parking_lot::Mutex;
use rcgen::{CertifiedKey, KeyPair};
use rustls::ServerConfig;
use rustls::crypto::aws_lc_rs;
use serde_json::{Value, json};
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::TlsAcceptor;

use crate::support::process::Finished;
use crate::support::sandbox::Sandbox;

/// A host that no DNS server knows, so that only a proxy can reach it.
const PROXIED_HOST: &str = "shop.invalid";

/// A certificate for `localhost` and [`PROXIED_HOST`], and its private key.
struct Identity(CertifiedKey<KeyPair>);

impl Identity {
    fn new() -> Self {
        let hosts = ["localhost".to_owned(), PROXIED_HOST.to_owned()];
        Self(rcgen::generate_simple_self_signed(hosts).unwrap())
    }

    /// Returns the server's side of TLS, which offers only `protocol`.
    fn acceptor(&self, protocol: &str) -> TlsAcceptor {
        let chain = vec![self.0.cert.der().clone()];
        let key = self.0.signing_key.serialize_der().try_into().unwrap();
        let mut config = ServerConfig::builder_with_provider(aws_lc_rs::default_provider().into())
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_no_client_auth()
            .with_single_cert(chain, key)
            .unwrap();
        config.alpn_protocols = vec![protocol.into()];
        Arc::new(config).into()
    }

    /// Makes a command trust this certificate and no other.
    fn be_trusted_by(&self, command: &mut Command, sandbox: &Sandbox) {
        sandbox.write("roots.pem", &self.0.cert.pem());
        command.env("SSL_CERT_FILE", sandbox.path("roots.pem"));
    }
}

/// Has each connection to a free port handled in a task of its own, and returns that port.
async fn listen<F>(handle: impl Fn(TcpStream) -> F + Send + 'static) -> u16
where
    F: Future<Output = std::io::Result<()>> + Send + 'static,
{
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let port = listener.local_addr().unwrap().port();
    tokio::spawn(async move {
        loop {
            let (connection, _peer) = listener.accept().await.unwrap();
            tokio::spawn(handle(connection));
        }
    });
    port
}

/// Runs a command to its end, while the servers of the test go on.
async fn finish(command: &mut Command) -> Finished {
    let child = command.spawn().unwrap();
    let waiting = tokio::task::spawn_blocking(|| Finished::wait_for(child));
    waiting.await.unwrap()
}

/// Returns a model's reply in the form of Chat Completions.
fn completion(message: &Value) -> Json<Value> {
    Json(json!({"choices": [{"message": message, "finish_reason": "stop"}]}))
}

async fn greeting() -> Json<Value> {
    completion(&json!({"content": "Hello."}))
}

/// The heads of the requests that a server has had.
#[derive(Clone, Default)]
struct Requests(Arc<Mutex<Vec<Parts>>>);

impl Requests {
    /// Returns `router` with its requests recorded here.
    fn record(&self, router: Router) -> Router {
        let record = async |State(requests): State<Self>, request: Request, next: Next| {
            let (head, body) = request.into_parts();
            requests.0.lock().push(head.clone());
            next.run(Request::from_parts(head, body)).await
        };
        router.layer(from_fn_with_state(self.clone(), record))
    }

    fn all(&self) -> Vec<Parts> {
        self.0.lock().clone()
    }

    fn has_path(&self, end: &str) -> bool {
        self.all().iter().any(|head| head.uri.path().ends_with(end))
    }
}
