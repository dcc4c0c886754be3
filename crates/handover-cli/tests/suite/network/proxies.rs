//! Every kind of request goes through the proxy that the environment names.

use std::io;
use std::sync::Arc;

use axum::http::{StatusCode, Version};
use axum::routing::post;
use axum::{Json, Router};
use parking_lot::Mutex;
use rustix::process::Signal;
use serde_json::{Value, json};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, copy_bidirectional};
use tokio::net::TcpStream;

use super::{Identity, PROXIED_HOST, Requests, completion, finish, greeting, http2, listen};
use crate::support::http::{free_port, spawn_server};
use crate::support::mcp_server::{Mock, MockServer};
use crate::support::sandbox::Sandbox;
use crate::support::server::{Server, serve_command};
use crate::support::{assert_lacks, eventually};

/// The user `ada` with the password `p@ss`, as in a URL and as in a header.
const CREDENTIALS: &str = "ada:p%40ss";
const BASIC_CREDENTIALS: &str = "Basic YWRhOnBAc3M=";

/// Acts as an HTTP proxy on one connection. Whatever the host, the server is at `port`.
async fn relay(mut client: impl AsyncRead + AsyncWrite + Unpin, port: u16) -> io::Result<()> {
    let mut head = String::new();
    while !head.ends_with("\r\n\r\n") {
        head.push(client.read_u8().await?.into());
    }
    if !head.contains(BASIC_CREDENTIALS) {
        return client.write_all(b"HTTP/1.1 407 Who?\r\n\r\n").await;
    }

    let mut server = TcpStream::connect(("127.0.0.1", port)).await?;
    if head.starts_with(&format!("CONNECT {PROXIED_HOST}:443 ")) {
        client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await?;
    } else {
        server.write_all(head.as_bytes()).await?;
    }
    copy_bidirectional(&mut client, &mut server).await?;
    Ok(())
}

async fn start_proxy(server_port: u16) -> String {
    let port = listen(move |client| relay(client, server_port)).await;
    format!("{CREDENTIALS}@127.0.0.1:{port}")
}

async fn serve_plainly(router: Router) -> u16 {
    let url = spawn_server(router).await;
    url.rsplit(':').next().unwrap().parse().unwrap()
}

/// Returns a server that is a model, a tool, an MCP server, a hub, a collector and a pager.
///
/// The model calls the two tools, and then hands the thread to a person.
async fn server_of_everything(requests: &Requests) -> Router {
    let model = async |Json(request): Json<Value>| {
        let mut messages = request["messages"].as_array().unwrap().iter();
        let mut tools = ["pay", "echo"].as_slice();
        if messages.any(|message| message["role"] == "tool") {
            tools = &["transfer_to_person"];
        }
        let call = |tool| json!({"id": tool, "function": {"name": tool, "arguments": "{}"}});
        let calls: Vec<Value> = tools.iter().map(call).collect();
        completion(&json!({"tool_calls": calls}))
    };
    let mcp = MockServer::start(Mock::default()).await;
    let router = mcp.router().route("/chat/completions", post(model));
    requests.record(router.fallback(async || StatusCode::OK))
}

/// Serves one message with a team that has all its servers at `origin`, until each has been asked.
async fn use_everything(origin: &str, proxy: (&str, &str), identity: &Identity, seen: &Requests) {
    let team = format!(
        "
        model = 'mock/model'
        notify = '{origin}/notice'
        providers.mock.base_url = '{origin}'
        tools.pay.url = '{origin}/pay'
        mcp.s.url = '{origin}/mcp'

        [agents.a]
        tools = ['pay']
        mcp = ['s']
        handoffs = ['person']
        router.examples = 'routes.csv'

        [agents.person]
        human = true
        "
    );
    let sandbox = Sandbox::empty();
    sandbox.write("team.toml", &team);
    sandbox.write("routes.csv", "text,agent\nA person!,person\nHi.,none");

    let mut command = serve_command(&sandbox);
    identity.be_trusted_by(&mut command, &sandbox);
    command
        .env(proxy.0, proxy.1)
        .env("HF_HUB_OFFLINE", "0")
        .env("HF_ENDPOINT", origin)
        .env("OTEL_EXPORTER_OTLP_ENDPOINT", origin);
    let starting = tokio::task::spawn_blocking(move || Server::start(&mut command));
    let server = starting.await.unwrap();

    server.message_request("Go.").send().await.unwrap();
    for path in ["/completions", "/pay", "/mcp", "/notice", "/config.json"] {
        eventually(|| seen.has_path(path)).await;
    }
    server.signal(Signal::TERM);
    eventually(|| seen.has_path("/v1/traces")).await;
}

#[tokio::test]
async fn every_kind_of_request_speaks_http2_through_a_tunnel() {
    let requests = Requests::default();
    let identity = Identity::new();
    let port = http2::serve(server_of_everything(&requests).await, &identity, 100).await;
    let proxy = format!("http://{}", start_proxy(port).await);

    let origin = format!("https://{PROXIED_HOST}");
    use_everything(&origin, ("https_proxy", &proxy), &identity, &requests).await;

    for head in requests.all() {
        assert_eq!(head.version, Version::HTTP_2);
        assert!(!head.headers.contains_key("proxy-authorization"));
    }
}

#[tokio::test]
async fn every_kind_of_plain_request_is_passed_on_with_its_whole_url() {
    let requests = Requests::default();
    let port = serve_plainly(server_of_everything(&requests).await).await;
    let proxy = start_proxy(port).await;

    let origin = format!("http://{PROXIED_HOST}");
    use_everything(&origin, ("HTTP_PROXY", &proxy), &Identity::new(), &requests).await;

    for head in requests.all() {
        assert_eq!(head.uri.host(), Some(PROXIED_HOST));
        assert_eq!(head.headers["proxy-authorization"], BASIC_CREDENTIALS);
    }
}

#[tokio::test]
async fn the_proxy_itself_may_speak_tls() {
    let identity = Identity::new();
    let server_port = http2::serve(Router::new().fallback(greeting), &identity, 100).await;
    let acceptor = identity.acceptor("http/1.1");
    let port = listen(move |client| {
        let accepting = acceptor.accept(client);
        async move { relay(accepting.await?, server_port).await }
    });
    let proxy = format!("https://{CREDENTIALS}@localhost:{}", port.await);

    let sandbox = Sandbox::with_provider(&format!("https://{PROXIED_HOST}"));
    let mut command = sandbox.command("run team.toml Hi.");
    identity.be_trusted_by(&mut command, &sandbox);
    let run = finish(command.env("HTTPS_PROXY", proxy)).await;

    assert_eq!(run.assert_success().stdout, "Hello.\n");
}

#[tokio::test]
async fn a_socks_proxy_gets_the_credentials_and_the_servers_name() {
    /// The length of each message of the client, and the proxy's answer.
    const HANDSHAKE: [(usize, &[u8]); 3] = [
        (3, &[5, 2]),
        (10, &[1, 0]),
        (7 + PROXIED_HOST.len(), &[5, 0, 0, 1, 0, 0, 0, 0, 0, 0]),
    ];
    let server_port = serve_plainly(Router::new().fallback(greeting)).await;
    let heard = Arc::new(Mutex::new(Vec::new()));
    let messages = Arc::clone(&heard);
    let port = listen(move |mut client| {
        let messages = Arc::clone(&messages);
        async move {
            for (length, answer) in HANDSHAKE {
                let mut message = vec![0; length];
                client.read_exact(&mut message).await?;
                messages.lock().push(message);
                client.write_all(answer).await?;
            }
            let mut server = TcpStream::connect(("127.0.0.1", server_port)).await?;
            copy_bidirectional(&mut client, &mut server).await.map(drop)
        }
    });
    let proxy = format!("socks5h://{CREDENTIALS}@127.0.0.1:{}", port.await);

    let sandbox = Sandbox::with_provider(&format!("http://{PROXIED_HOST}"));
    let run = finish(sandbox.command("run team.toml Hi.").env("ALL_PROXY", proxy)).await;

    assert_eq!(run.assert_success().stdout, "Hello.\n");
    assert_eq!(heard.lock()[1], b"\x01\x03ada\x04p@ss");
    assert!(heard.lock()[2][5..].starts_with(PROXIED_HOST.as_bytes()));
}

#[tokio::test]
async fn a_proxy_that_fails_is_named_without_its_password_and_no_call_is_in_doubt() {
    let wrong_password = start_proxy(free_port()).await.replace("p%40ss", "tulip");
    let not_running = format!("ada:tulip@127.0.0.1:{}", free_port());
    let sandbox = Sandbox::with_one_tool(&format!("url = 'https://{PROXIED_HOST}'"));

    for (proxy, cause) in [(wrong_password, "authorization"), (not_running, "refused")] {
        let mut command = sandbox.command("run team.toml t --json");
        let run = finish(command.env("HTTPS_PROXY", proxy)).await;

        assert_eq!(run.first_tool_result()["code"], "tool_error");
        assert_lacks(&run.stdout, "tulip");
        run.assert_stdout_has("the proxy http://127.0.0.1:")
            .assert_stdout_has(cause);
    }
}
