//! Tools from the MCP project's own reference server, `@modelcontextprotocol/server-everything`.

use std::net::TcpStream;
use std::process::Stdio;

use handover::{Agent, Headers, McpServer, Program, Reply, Script, Team};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use crate::sandbox::*;

/// A command for the server that also notes its process id.
fn command() -> [String; 3] {
    [
        "sh".into(),
        "-c".into(),
        format!(
            "echo $$ > pid; exec {}",
            provided("HANDOVER_TEST_MCP_SERVER")
        ),
    ]
}

fn serve_http(it: &Sandbox, port: u16) -> Background {
    let mut command = it.program(&provided("HANDOVER_TEST_MCP_SERVER"), &["streamableHttp"]);
    let server = Background(
        command
            .env("PORT", port.to_string())
            .stdout(Stdio::null())
            .spawn()
            .unwrap(),
    );
    wait_until(|| TcpStream::connect(("127.0.0.1", port)).is_ok());
    server
}

fn with_a_specialist(server: &str) -> Sandbox {
    Sandbox::with_tools(
        &["echo", "get-env", "get-sum"],
        &format!(
            "handoffs = ['b']\n[agents.b]\nmcp = ['s']\n[mcp.s]\nallow = ['echo', 'get-env']\n{server}"
        ),
    )
}

fn ask_specialist(it: &Sandbox, tool: &str) -> Finished {
    let mut command = it.command(&[
        "run",
        "team.toml",
        tool,
        "--to",
        "b",
        "--thread",
        "t",
        "--json",
    ]);
    finish(command.env("OPENAI_API_KEY", "tulip").spawn().unwrap())
}

#[test]
fn a_server_that_cannot_start_fails_the_run_with_its_words() {
    let it = with_a_specialist("command = ['sh', '-c', 'echo no licence >&2']");
    ask_specialist(&it, "echo")
        .exits(1)
        .complains("the MCP server `s` could not be started")
        .complains("no licence");
}

#[test]
#[ignore = "needs the reference MCP server"]
fn over_stdio_it_starts_when_needed_sees_no_key_and_stops_on_exit() {
    let it = with_a_specialist(&format!("command = {:?}", command()));
    it.send("Hi.").exits(0);
    assert!(!it.path("pid").exists());
    assert_eq!(ask_specialist(&it, "echo").exits(0).result(), "Echo: hello");
    assert!(!is_running(&it.read("pid")));
    let environment = ask_specialist(&it, "get-env").result().to_string();
    assert!(environment.contains("PATH") && !environment.contains("tulip"));
    assert_eq!(
        ask_specialist(&it, "get-sum").result()["code"],
        "unknown_tool"
    );
}

#[test]
#[ignore = "needs the reference MCP server"]
fn over_http_its_tools_can_need_approval() {
    let port = free_port();
    let it = with_a_specialist(&format!(
        "url = 'http://127.0.0.1:{port}/mcp'\napproval = ['echo']"
    ));
    let _server = serve_http(&it, port);
    ask_specialist(&it, "echo").exits(3);
    assert_eq!(
        it.on_thread("approve", &[]).exits(0).result(),
        "Echo: hello"
    );
}

fn echoing_team(server: McpServer) -> Team {
    let model = Script::from_fn(|request| match request.messages.len() {
        1 => Ok(Reply::call("echo", json!({"message": "hello"}))),
        _ => Ok(Reply::say(request.messages[2].text())),
    });
    Team::builder(model)
        .root(Agent::new("a").mcp(server))
        .build()
        .unwrap()
}

#[tokio::test]
#[ignore = "needs the reference MCP server"]
async fn a_server_that_died_is_started_again() {
    let it = Sandbox::empty();
    let team = echoing_team(McpServer::command(
        "s",
        Program::new(command()).folder(it.path("")),
    ));
    for _ in 0..2 {
        assert_eq!(team.run("Hi.").await.unwrap().text(), r#""Echo: hello""#);
        let pid = it.read("pid");
        kill_process(
            Pid::from_raw(pid.trim().parse().unwrap()).unwrap(),
            Signal::KILL,
        )
        .unwrap();
        wait_until(|| !is_running(&pid));
    }
}

#[tokio::test]
#[ignore = "needs the reference MCP server"]
async fn an_http_server_that_was_restarted_gets_a_new_session() {
    let (it, port) = (Sandbox::empty(), free_port());
    let headers =
        Headers::new().computed(|context: Value| [("x-customer", context["id"].to_string())]);
    let team = echoing_team(
        McpServer::url("s", &format!("http://127.0.0.1:{port}/mcp"), headers).unwrap(),
    );
    for _ in 0..2 {
        let _server = serve_http(&it, port);
        for id in [1, 2] {
            assert_eq!(
                team.run("Hi.")
                    .context(&json!({"id": id}))
                    .await
                    .unwrap()
                    .text(),
                r#""Echo: hello""#
            );
        }
    }
}

#[test]
#[ignore = "needs the reference MCP server"]
fn an_approval_given_while_the_server_is_down_is_kept() {
    let port = free_port();
    let it = with_a_specialist(&format!(
        "url = 'http://127.0.0.1:{port}/mcp'\napproval = ['echo']"
    ));
    let server = serve_http(&it, port);
    ask_specialist(&it, "echo").exits(3);
    drop(server);
    it.on_thread("approve", &[])
        .exits(1)
        .complains("then resume");
    let _server = serve_http(&it, port);
    assert_eq!(it.on_thread("resume", &[]).exits(0).result(), "Echo: hello");
}

#[test]
#[ignore = "needs the reference MCP server"]
fn a_delegates_approved_call_waits_while_its_server_is_down() {
    let command = [
        "sh".into(),
        "-c".into(),
        format!(
            "test ! -e down && exec {}",
            provided("HANDOVER_TEST_MCP_SERVER")
        ),
    ];
    let team = format!(
        "delegates = ['b']\n[agents.b]\nmcp = ['s']\n[mcp.s]\napproval = ['echo']\ncommand = {command:?}"
    );
    let it = Sandbox::with_tools(&["echo"], &team);
    let rules = "[[reply]]\nagent = 'a'\ncall = 'ask_b'\narguments.task = 'echo'\n[[reply]]\nafter = 'ask_b'\nsay = '{{ result }}'\n";
    it.write("script.toml", &format!("{rules}{}", it.read("script.toml")));
    it.send("Go.").exits(3);

    it.write("down", "");
    it.on_thread("approve", &[])
        .exits(1)
        .complains("could not be started");
    std::fs::remove_file(it.path("down")).unwrap();
    assert_eq!(
        it.on_thread("resume", &[]).exits(0).json()["output"],
        "Echo: hello"
    );
}
