//! HTTPS, directly and through a proxy, against a server with a certificate made for the test.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::sync::Arc;

use rustls::{ServerConfig, ServerConnection, StreamOwned};

use crate::sandbox::*;

fn read_head(stream: impl Read) -> Vec<String> {
    BufReader::with_capacity(1, stream)
        .lines()
        .map_while(Result::ok)
        .take_while(|line| !line.is_empty())
        .collect()
}

/// Runs a team against a server that presents a certificate for `localhost` and `model.invalid`.
fn run(trusted: bool, through_proxy: bool) -> Finished {
    let [ours, other] = [(); 2].map(|()| {
        rcgen::generate_simple_self_signed(["localhost", "model.invalid"].map(String::from))
            .unwrap()
    });
    let (it, listener) = (Sandbox::empty(), TcpListener::bind("127.0.0.1:0").unwrap());
    let address = listener.local_addr().unwrap();
    let host = if through_proxy {
        "model.invalid".into()
    } else {
        format!("localhost:{}", address.port())
    };
    it.write(
        "roots.pem",
        &if trusted { &ours } else { &other }.cert.pem(),
    );
    it.write(
        "team.toml",
        &format!("model = 'p/m'\nproviders.p = {{ base_url = 'https://{host}/v1', retries = 0 }}\n[agents.a]"),
    );
    let mut command = it.command(&["run", "team.toml", "Hi."]);
    let child = command
        .env("SSL_CERT_FILE", it.path("roots.pem"))
        .env("HTTPS_PROXY", format!("http://{address}"))
        .spawn()
        .unwrap();

    let mut connection = listener.accept().unwrap().0;
    if through_proxy {
        assert_eq!(
            read_head(&connection)[0],
            "CONNECT model.invalid:443 HTTP/1.1"
        );
        connection.write_all(b"HTTP/1.1 200 OK\r\n\r\n").unwrap();
    }
    let config =
        ServerConfig::builder_with_provider(rustls::crypto::aws_lc_rs::default_provider().into())
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_no_client_auth()
            .with_single_cert(vec![ours.cert.der().clone()], ours.signing_key.into());
    let mut tls = StreamOwned::new(
        ServerConnection::new(Arc::new(config.unwrap())).unwrap(),
        connection,
    );
    if !read_head(&mut tls).is_empty() {
        let body = r#"{"choices": [{"message": {"content": "Hello."}}]}"#;
        write!(
            tls,
            "HTTP/1.1 200 OK\r\ncontent-length: {}\r\n\r\n{body}",
            body.len()
        )
        .unwrap();
    }
    finish(child)
}

#[test]
fn a_trusted_server_answers_directly_and_through_a_proxy() {
    for through_proxy in [false, true] {
        assert_eq!(run(true, through_proxy).exits(0).stdout, "Hello.\n");
    }
}

#[test]
fn an_untrusted_server_is_refused() {
    run(false, false).exits(1).complains("certificate");
}
