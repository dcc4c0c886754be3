//! `handover serve` reads its team again, on SIGHUP or with `--watch`.

use std::fs;

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::support::http::client;
use crate::support::mcp_server::{Mock, MockServer};
use crate::support::process::is_running;
use crate::support::sandbox::Sandbox;
use crate::support::server::{APP_TOKEN, OPERATOR_TOKEN, Server, serve_command};
use crate::support::{assert_contains, assert_lacks, provided, wait_until};

const RELOADED: &str = "reloaded the team";
const NOT_RELOADED: &str = "the old one goes on serving";

/// Sends a message to a new thread, and returns the answer.
async fn ask(server: &Server, text: &str) -> String {
    let url = format!("{}/threads/{}/messages", server.url, handover::new_id());
    let request = client().post(url).bearer_auth(APP_TOKEN);
    let response = request.json(&json!({"text": text})).send().await.unwrap();
    let outcome: Value = response.json().await.unwrap();
    outcome["output"].as_str().expect("an answer").to_owned()
}

/// Does something, and waits until the server has printed `message` once more.
fn expect_after(server: &Server, message: &str, action: impl FnOnce()) {
    let count = || server.later_messages().matches(message).count();
    let before = count();
    action();
    wait_until(|| count() > before);
}

fn reload(server: &Server) {
    expect_after(server, RELOADED, || server.signal(Signal::HUP));
}

#[tokio::test]
async fn after_sighup_new_runs_get_the_new_team_and_one_at_work_finishes_with_the_old() {
    let waits =
        "command = ['sh', '-c', 'touch began; until [ -e go ]; do sleep 0.02; done; echo old']";
    let sandbox = Sandbox::with_one_tool(waits);
    let server = Server::start(&mut serve_command(&sandbox));
    let request = server
        .message_request("t")
        .header("accept", "text/event-stream");
    let at_work = request.send().await.unwrap();
    wait_until(|| sandbox.path("began").exists());

    sandbox.replace("team.toml", waits, "command = ['echo', 'new']");
    sandbox.replace("script.toml", "{{ result }}", "It is {{ result }}");
    reload(&server);

    assert_eq!(ask(&server, "t").await.trim(), "It is new");
    sandbox.write("go", "");
    assert_contains(&at_work.text().await.unwrap(), r#""output":"old"#);
}

#[tokio::test]
async fn a_broken_file_leaves_the_old_team_serving_and_says_why() {
    let sandbox = Sandbox::with_tools(&[], "");
    let server = Server::start(&mut serve_command(&sandbox));

    sandbox.replace("team.toml", "[agents.a]", "[agents.a]\nhandoffs = ['b']");
    expect_after(&server, NOT_RELOADED, || server.signal(Signal::HUP));

    assert_contains(&server.later_messages(), "team.toml:3:13:");
    assert_eq!(ask(&server, "Hi").await, "Hello.");
}

#[tokio::test]
async fn watch_follows_a_save_by_rename_and_a_save_in_two_steps() {
    let sandbox = Sandbox::with_tools(&[], "");
    let server = Server::start(serve_command(&sandbox).arg("--watch"));

    expect_after(&server, RELOADED, || {
        sandbox.write("script.new", "[[reply]]\nsay = 'First.'");
        fs::rename(sandbox.path("script.new"), sandbox.path("script.toml")).unwrap();
    });
    assert_eq!(ask(&server, "Hi").await, "First.");

    let team = sandbox.read("team.toml");
    expect_after(&server, RELOADED, || {
        fs::remove_file(sandbox.path("team.toml")).unwrap();
        sandbox.write("team.toml", "");
        sandbox.write("team.toml", &format!("{team}\n[agents.b]"));
    });
    let request = client().get(format!("{}/team", server.url));
    let response = request.bearer_auth(OPERATOR_TOKEN).send().await.unwrap();
    let team: Value = response.json().await.unwrap();
    assert_eq!(team["agents"][1]["id"], "b");
    assert_lacks(&server.later_messages(), NOT_RELOADED);
}

#[tokio::test]
async fn watch_reloads_once_a_file_that_was_missing_is_there() {
    let sandbox = Sandbox::with_tools(&[], "");
    let server = Server::start(serve_command(&sandbox).arg("--watch"));

    expect_after(&server, NOT_RELOADED, || {
        sandbox.replace(
            "team.toml",
            "[agents.a]",
            "[agents.a]\ninstructions_file = 'a.md'",
        );
    });
    expect_after(&server, RELOADED, || sandbox.write("a.md", "Help."));

    assert_eq!(ask(&server, "Hi").await, "Hello.");
}

#[tokio::test(flavor = "multi_thread")]
async fn watch_follows_the_file_of_mcp_servers() {
    let old = MockServer::start(Mock::default()).await;
    let new = MockServer::start(Mock::default()).await;
    let sandbox = Sandbox::with_tools(&["echo"], "mcp = ['s']");
    sandbox.prepend("team.toml", "mcp_file = 'servers.json'");
    let point_to = |mock: &MockServer| {
        let servers = json!({"mcpServers": {"s": {"url": mock.url()}}});
        sandbox.write("servers.json", &servers.to_string());
    };
    point_to(&old);
    let server = Server::start(serve_command(&sandbox).arg("--watch"));
    ask(&server, "echo").await;

    expect_after(&server, RELOADED, || point_to(&new));
    ask(&server, "echo").await;

    assert_eq!((old.calls().len(), new.calls().len()), (1, 1));
}

#[test]
fn a_router_learns_again_only_if_its_examples_or_settings_have_changed() {
    let table = "handoffs = ['b']\nrouter = { examples = 'routes.csv' }\n[agents.b]";
    let sandbox = Sandbox::with_tools(&[], table);
    sandbox.write("routes.csv", "text,agent\nMy invoice?,b");
    let server = Server::start(&mut serve_command(&sandbox));
    // The sandbox has no embedding model, so each router that tries to learn says so.
    let notice = "the router is off";
    assert_contains(&server.start_message, notice);

    sandbox.replace(
        "team.toml",
        "[agents.b]",
        "[agents.b]\ninstructions = 'Help.'",
    );
    reload(&server);
    assert_lacks(&server.later_messages(), notice);

    sandbox.write("routes.csv", "text,agent\nMy bill?,b");
    reload(&server);
    assert_contains(&server.later_messages(), notice);
}

#[tokio::test]
#[ignore = "needs the reference MCP server"]
async fn an_unchanged_mcp_server_is_kept_and_a_changed_one_ends_once_its_runs_have() {
    let table = format!(
        "
        mcp = ['s']
        tools = ['t']
        [tools.t]
        command = ['sh', '-c', 'touch began; until [ -e go ]; do sleep 0.02; done']
        [mcp.s]
        command = ['sh', '-c', 'echo $$ > pid; exec {}']
        ",
        provided("HANDOVER_TEST_MCP_SERVER")
    );
    let sandbox = Sandbox::with_tools(&["t", "echo"], &table);
    let server = Server::start(&mut serve_command(&sandbox));
    ask(&server, "echo").await;
    let first = sandbox.recorded_pid();

    sandbox.replace(
        "team.toml",
        "[agents.a]",
        "[agents.a]\ninstructions = 'Help.'",
    );
    reload(&server);
    assert_eq!(ask(&server, "echo").await, "Echo: hello");
    assert_eq!(sandbox.recorded_pid(), first);

    let request = server
        .message_request("t")
        .header("accept", "text/event-stream");
    let at_work = request.send().await.unwrap();
    wait_until(|| sandbox.path("began").exists());
    sandbox.replace("team.toml", "[mcp.s]", "[mcp.s]\nenv = { EDITION = '2' }");
    reload(&server);
    ask(&server, "echo").await;
    assert_ne!(sandbox.recorded_pid(), first);
    assert!(is_running(first));

    sandbox.write("go", "");
    at_work.text().await.unwrap();
    wait_until(|| !is_running(first));
}
