//! A server written with the official Python package, over both transports and in both eras.

use std::net::TcpStream;
use std::process::Stdio;
use std::time::Duration;

use handover::{Agent, Headers, McpServer, Program};
use serde_json::json;

use super::{call, calling_team, http_url, result_sent_to_model};
use crate::support::http::free_port;
use crate::support::process::Background;
use crate::support::sandbox::Sandbox;
use crate::support::{crate_path, eventually, provided};

const SCRIPT: &str = "tests/clients/mcp_server.py";

/// Each value of the script's `NEWEST_ONLY`, with the version that is then spoken.
const ERAS: [(&str, &str); 2] = [("false", "2025-11-25"), ("true", "2026-07-28")];

async fn assert_works(server: McpServer, version: &str) {
    let team = calling_team(Agent::new("a").mcp(server.clone()));
    let photo = result_sent_to_model(server.clone(), "photo", json!({})).await;
    assert_eq!(photo.attachments[0].media_type, "image/png");

    let impatient = calling_team(Agent::new("a").mcp(server.timeout(Duration::from_millis(200))));

    assert_eq!(call(&team, "version", json!({})).await, version);
    let orders = call(&team, "orders", json!({})).await;
    assert_eq!(orders, json!([{"id": 1}, {"id": 2}]));

    let timed_out = call(&impatient, "sleep", json!({})).await;
    assert_eq!(timed_out["code"], "outcome_unknown");

    assert_eq!(call(&team, "unlock", json!({})).await, "done");
    assert_eq!(call(&team, "unlocked", json!({})).await, "open");
    team.shutdown().await;
}

#[tokio::test]
#[ignore = "needs Python with mcp"]
async fn the_python_server_works_over_stdio() {
    for (newest_only, version) in ERAS {
        let python = provided("HANDOVER_TEST_PYTHON");
        let program = Program::new([python.into(), crate_path(SCRIPT)]);
        let program = program.env("NEWEST_ONLY", newest_only);

        assert_works(McpServer::command("s", program), version).await;
    }
}

#[tokio::test]
#[ignore = "needs Python with mcp"]
async fn the_python_server_works_over_http_at_the_url_that_it_redirects_from() {
    for (newest_only, version) in ERAS {
        let port = free_port();
        let sandbox = Sandbox::empty();
        let mut command = sandbox.program(provided("HANDOVER_TEST_PYTHON"));
        command.arg(crate_path(SCRIPT)).arg(port.to_string());
        command.env("NEWEST_ONLY", newest_only);
        let _process = Background::spawn(command.stdout(Stdio::null()).stderr(Stdio::null()));
        eventually(|| TcpStream::connect(("127.0.0.1", port)).is_ok()).await;

        let url = format!("{}/", http_url(port));
        assert_works(McpServer::url("s", &url, Headers::new()).unwrap(), version).await;
    }
}
