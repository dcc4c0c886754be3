//! `handover serve` with more connections than it may open files.

use std::net::TcpStream;
use std::time::Duration;

use reqwest::StatusCode;

use crate::support::http::client;
use crate::support::sandbox::{BINARY, Sandbox};
use crate::support::server::{APP_TOKEN, Server};

const OPEN_FILES: usize = 128;

fn start_with_few_files(sandbox: &Sandbox) -> Server {
    let serve = format!("exec '{BINARY}' serve team.toml --listen 127.0.0.1:0");
    let mut command = sandbox.shell(&format!("ulimit -n {OPEN_FILES} && {serve}"));
    Server::start(command.env("HANDOVER_TOKEN", APP_TOKEN))
}

async fn health(server: &Server) -> StatusCode {
    let request = client().get(format!("{}/healthz", server.url));
    // The answer must not have to wait for the other connections to time out.
    let response = request.timeout(Duration::from_secs(20)).send().await;
    response.unwrap().status()
}

#[tokio::test]
async fn connections_that_send_nothing_make_room_for_requests() {
    let sandbox = Sandbox::starter();
    let server = start_with_few_files(&sandbox);
    let address = server.url.trim_start_matches("http://");

    let connect = |_| TcpStream::connect(address).unwrap();
    let _silent: Vec<_> = (0..3 * OPEN_FILES).map(connect).collect();

    assert_eq!(health(&server).await, StatusCode::OK);
    let response = server.message_request("Hello.").send().await.unwrap();
    assert_eq!(response.status(), StatusCode::OK);
}

#[tokio::test]
async fn streams_are_refused_before_they_leave_no_room_for_a_health_check() {
    let sandbox = Sandbox::starter();
    let server = start_with_few_files(&sandbox);
    server.message_request("Hello.").send().await.unwrap();

    let client = client();
    let mut streams = Vec::new();
    for _ in 0..OPEN_FILES {
        let follow = client.get(format!("{}/threads/t/events", server.url));
        streams.push(follow.bearer_auth(APP_TOKEN).send().await.unwrap());
    }

    assert_eq!(streams[OPEN_FILES / 2].status(), StatusCode::OK);
    let last_status = streams[OPEN_FILES - 1].status();
    assert_eq!(last_status, StatusCode::TOO_MANY_REQUESTS);
    assert_eq!(health(&server).await, StatusCode::OK);
}
