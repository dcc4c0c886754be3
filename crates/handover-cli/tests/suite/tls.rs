//! HTTPS, directly and through a proxy, against a server with a certificate made for the test.

use std::io::Write;
use std::net::TcpStream;
use std::process::Child;
use std::sync::Arc;

use rcgen::{CertifiedKey, KeyPair};
use rustls::crypto::aws_lc_rs;
use rustls::{ServerConfig, ServerConnection, StreamOwned};

use crate::support::exit;
use crate::support::http::{RawServer, read_head};
use crate::support::process::Finished;
use crate::support::sandbox::Sandbox;

/// A host that no DNS server knows, so that only the proxy can reach it.
const PROXIED_HOST: &str = "model.invalid";

/// A certificate and its private key.
type Identity = CertifiedKey<KeyPair>;

fn new_identity() -> Identity {
    let hosts = ["localhost".to_owned(), PROXIED_HOST.to_owned()];
    rcgen::generate_simple_self_signed(hosts).unwrap()
}

/// Starts a run that trusts only `trusted`. It must use `proxy` for every host but `localhost`.
fn start_run(sandbox: &Sandbox, trusted: &Identity, proxy: &RawServer) -> Child {
    sandbox.write("roots.pem", &trusted.cert.pem());
    sandbox
        .command("run team.toml Hi.")
        .env("SSL_CERT_FILE", sandbox.path("roots.pem"))
        .env("HTTPS_PROXY", proxy.url())
        .spawn()
        .unwrap()
}

/// Presents `identity` on a connection, and answers the model request if the client sends one.
///
/// Returns the stream, which must stay open until the client has read the reply.
fn answer(connection: TcpStream, identity: &Identity) -> StreamOwned<ServerConnection, TcpStream> {
    let chain = vec![identity.cert.der().clone()];
    let key = identity.signing_key.serialize_der().try_into().unwrap();
    let config = ServerConfig::builder_with_provider(Arc::new(aws_lc_rs::default_provider()))
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_no_client_auth()
        .with_single_cert(chain, key)
        .unwrap();
    let session = ServerConnection::new(Arc::new(config)).unwrap();
    let mut stream = StreamOwned::new(session, connection);

    let request_head = read_head(&mut stream);
    if !request_head.is_empty() {
        let body = r#"{"choices": [{"message": {"content": "Hello."}}]}"#;
        let length = body.len();
        write!(
            stream,
            "HTTP/1.1 200 OK\r\ncontent-length: {length}\r\n\r\n{body}"
        )
        .unwrap();
    }
    stream
}

/// Runs a team whose model server on `localhost` has the identity `presented`.
fn run_directly(presented: &Identity, trusted: &Identity) -> Finished {
    let server = RawServer::bind();
    let port = server.address().port();
    let sandbox = Sandbox::with_provider(&format!("https://localhost:{port}/v1"));
    let child = start_run(&sandbox, trusted, &server);

    let _stream = answer(server.accept(), presented);
    Finished::wait_for(child)
}

#[test]
fn a_trusted_server_answers() {
    let identity = new_identity();

    let run = run_directly(&identity, &identity).assert_success();

    assert_eq!(run.stdout, "Hello.\n");
}

#[test]
fn an_untrusted_server_is_refused() {
    let run = run_directly(&new_identity(), &new_identity());

    run.assert_exit(exit::FAILURE)
        .assert_stderr_has("certificate");
}

#[test]
fn a_trusted_server_answers_through_a_proxy() {
    let identity = new_identity();
    let proxy = RawServer::bind();
    let sandbox = Sandbox::with_provider(&format!("https://{PROXIED_HOST}/v1"));
    let child = start_run(&sandbox, &identity, &proxy);

    let mut tunnel = proxy.accept();
    let request_head = read_head(&tunnel);
    assert_eq!(request_head[0], "CONNECT model.invalid:443 HTTP/1.1");
    tunnel.write_all(b"HTTP/1.1 200 OK\r\n\r\n").unwrap();
    let _stream = answer(tunnel, &identity);

    let run = Finished::wait_for(child).assert_success();
    assert_eq!(run.stdout, "Hello.\n");
}
