//! Tools from MCP servers. Most tests in this file use the MCP project's own reference server,
//! `@modelcontextprotocol/server-everything`.

mod context;
mod entries;
mod protocol;
mod python;
mod sharing;

use std::fs;
use std::net::TcpStream;
use std::process::Stdio;

use handover::{Agent, Headers, McpServer, Program, Reply, Script, Team, ToolResult};
use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, kill_process, waitid};
use serde_json::{Value, json};
use tokio::task::JoinHandle;

use crate::support::http::free_port;
use crate::support::process::{Background, Finish, Finished, is_running};
use crate::support::sandbox::Sandbox;
use crate::support::{assert_contains, assert_lacks, exit, provided, wait_until};

/// Returns a model that takes a message such as `echo {}` as a call to make, and says its result.
fn calling_model() -> Script {
    Script::from_fn(|request| {
        if let [_question, _call, result] = request.messages.as_slice() {
            return Ok(Reply::say(result.text()));
        }
        match request.question().split_once(' ') {
            Some((tool, arguments)) => Ok(Reply::call(tool, arguments)),
            None => Ok(Reply::say("Hello.")),
        }
    })
}

fn calling_team(root: Agent) -> Team {
    Team::builder(calling_model()).root(root).build().unwrap()
}

/// Has a tool of `server` called, and returns the result as the model is sent it.
async fn result_sent_to_model(server: McpServer, tool: &str, arguments: Value) -> ToolResult {
    let model = calling_model();
    let root = Agent::new("a").mcp(server);
    let team = Team::builder(model.clone()).root(root).build().unwrap();
    call(&team, tool, arguments).await;
    model.requests()[1].messages[2].as_result().unwrap().clone()
}

/// Has a team with the [`calling_model`] call a tool, and returns what that model reads.
async fn call(team: &Team, tool: &str, arguments: Value) -> Value {
    let outcome = team.run(format!("{tool} {arguments}")).await.unwrap();
    serde_json::from_str(outcome.text()).unwrap()
}

fn spawn_call(team: &Team, tool: &'static str) -> JoinHandle<Value> {
    let team = team.clone();
    tokio::spawn(async move { call(&team, tool, json!({})).await })
}

fn reference_server() -> String {
    provided("HANDOVER_TEST_MCP_SERVER")
}

/// Returns a shell script that writes its process id to the file `pid`, and becomes the server.
fn server_that_records_its_pid() -> String {
    format!("echo $$ > pid; exec {}", reference_server())
}

/// Starts the reference server over HTTP, and waits until it listens.
fn start_http_server(sandbox: &Sandbox, port: u16) -> Background {
    let mut command = sandbox.program(reference_server());
    command
        .arg("streamableHttp")
        .env("PORT", port.to_string())
        .stdout(Stdio::null());

    let server = Background::spawn(&mut command);
    wait_until(|| TcpStream::connect(("127.0.0.1", port)).is_ok());
    server
}

fn http_url(port: u16) -> String {
    format!("http://127.0.0.1:{port}/mcp")
}

/// Creates a team in which only the specialist `b` has the MCP server that `server_table` defines.
fn with_a_specialist(server_table: &str) -> Sandbox {
    let team = format!(
        "
        handoffs = ['b']

        [agents.b]
        mcp = ['s']

        [mcp.s]
        allow = ['echo', 'get-env']
        {server_table}
        "
    );
    Sandbox::with_tools(&["echo", "get-env", "get-sum"], &team)
}

/// Creates a team whose specialist needs approval to call `echo` on the server at `port`.
fn with_approval_over_http(port: u16) -> Sandbox {
    with_a_specialist(&format!("url = '{}'\napproval = ['echo']", http_url(port)))
}

/// Makes the specialist call `tool` on the thread `t`, with a provider's key in the environment.
fn ask_specialist(sandbox: &Sandbox, tool: &str) -> Finished {
    sandbox
        .command(&format!("run team.toml {tool} --to b --thread t --json"))
        .env("OPENAI_API_KEY", "tulip")
        .finish()
}

#[test]
fn a_server_that_cannot_start_fails_the_run_with_its_own_message() {
    let sandbox = with_a_specialist("command = ['sh', '-c', 'echo no licence >&2']");

    let run = ask_specialist(&sandbox, "echo");

    run.assert_exit(exit::FAILURE)
        .assert_stderr_has("the MCP server `s` could not be started")
        .assert_stderr_has("no licence")
        .assert_stderr_has("`pass_env`");
}

#[test]
fn a_server_inherits_only_basic_variables_and_those_that_it_is_passed() {
    let sandbox = with_a_specialist(
        "
        command = ['sh', '-c', 'env > environment']
        env = { PROJECT = 'support' }
        pass_env = ['TRACKER_TOKEN', 'NOT_SET']
        ",
    );

    sandbox
        .command("run team.toml echo --to b")
        .env("HOME", "/home/app")
        .env("TRACKER_TOKEN", "daisy")
        .env("AWS_SECRET_ACCESS_KEY", "tulip")
        .env("DATABASE_URL", "tulip")
        .finish();

    let environment = sandbox.read("environment");
    for expected in [
        "PATH=",
        "HOME=/home/app",
        "PROJECT=support",
        "TRACKER_TOKEN=daisy",
    ] {
        assert_contains(&environment, expected);
    }
    assert_lacks(&environment, "tulip");
    assert_lacks(&environment, "NOT_SET");
}

/// A server whose tool `echo` saves its request, and fails with the error whose code is in `CODE`.
const FAILING_SERVER: &str = r#"
    while read -r request; do
        case $request in
            *'"initialize"'*) answer='"result": {"protocolVersion": "2025-06-18",
                "capabilities": {}, "serverInfo": {"name": "failing", "version": "1"}}' ;;
            *'"tools/list"'*) answer='"result": {"tools": [
                {"name": "echo", "inputSchema": {"type": "object"}},
                {"name": "get-env", "inputSchema": {"type": "object"}}]}' ;;
            *'"tools/call"'*) answer='"error": {"code": '$CODE', "message": "No."}'
                echo "$request" > request ;;
            *) continue ;;
        esac
        id=$(echo "$request" | sed 's/.*"id":\([0-9]*\).*/\1/')
        echo '{"jsonrpc": "2.0", "id": '$id, $answer'}'
    done
"#;

#[test]
fn only_an_error_that_refuses_the_request_proves_that_nothing_happened() {
    let cases = [
        (-32602, "tool_error"),
        (-32601, "tool_error"),
        (-32603, "outcome_unknown"),
        (-32001, "outcome_unknown"),
        (7, "outcome_unknown"),
    ];

    for (error_code, code) in cases {
        let table = format!("command = ['sh', 'server.sh']\nenv.CODE = '{error_code}'");
        let sandbox = with_a_specialist(&table);
        sandbox.write("server.sh", FAILING_SERVER);

        let run = ask_specialist(&sandbox, "echo").assert_success();

        assert_eq!(run.first_tool_result()["code"], code, "{error_code}");
        let request: Value = serde_json::from_str(&sandbox.read("request")).unwrap();
        assert!(request["params"]["_meta"]["handover/key"].is_string());
    }
}

#[test]
#[ignore = "needs the reference MCP server"]
fn over_stdio_a_server_starts_when_needed_sees_no_key_and_stops_on_exit() {
    let script = server_that_records_its_pid();
    let sandbox = with_a_specialist(&format!("command = ['sh', '-c', '{script}']"));

    sandbox.send("Hi.").assert_success();
    assert!(!sandbox.path("pid").exists(), "the root needs no server");

    let echo = ask_specialist(&sandbox, "echo").assert_success();
    assert_eq!(echo.first_tool_result(), "Echo: hello");
    assert!(!is_running(sandbox.recorded_pid()));

    let get_env = ask_specialist(&sandbox, "get-env");
    let environment = get_env.first_tool_result().to_string();
    assert_contains(&environment, "PATH");
    assert_lacks(&environment, "tulip");

    let not_allowed = ask_specialist(&sandbox, "get-sum");
    assert_eq!(not_allowed.first_tool_result()["code"], "unknown_tool");
}

#[test]
#[ignore = "needs the reference MCP server"]
fn over_http_a_servers_tools_can_need_approval() {
    let port = free_port();
    let sandbox = with_approval_over_http(port);
    let _server = start_http_server(&sandbox, port);
    ask_specialist(&sandbox, "echo").assert_exit(exit::WAITING);

    let approved = sandbox.on_thread("approve").assert_success();

    assert_eq!(approved.first_tool_result(), "Echo: hello");
}

#[test]
#[ignore = "needs the reference MCP server"]
fn an_approval_given_while_the_server_is_down_is_kept() {
    let port = free_port();
    let sandbox = with_approval_over_http(port);
    let server = start_http_server(&sandbox, port);
    ask_specialist(&sandbox, "echo").assert_exit(exit::WAITING);

    drop(server);
    sandbox
        .on_thread("approve")
        .assert_exit(exit::FAILURE)
        .assert_stderr_has("then resume");

    let _server = start_http_server(&sandbox, port);
    let resumed = sandbox.on_thread("resume").assert_success();
    assert_eq!(resumed.first_tool_result(), "Echo: hello");
}

#[test]
#[ignore = "needs the reference MCP server"]
fn a_delegates_approved_call_waits_while_its_server_is_down() {
    let team = format!(
        "
        delegates = ['b']

        [agents.b]
        mcp = ['s']

        [mcp.s]
        approval = ['echo']
        command = ['sh', '-c', 'test ! -e down && exec {}']
        ",
        reference_server()
    );
    let delegating_rules = "
        [[reply]]
        agent = 'a'
        call = 'ask_b'
        arguments.task = 'echo'

        [[reply]]
        after = 'ask_b'
        say = '{{ result }}'
    ";
    let sandbox = Sandbox::with_tools(&["echo"], &team);
    sandbox.prepend("script.toml", delegating_rules);
    sandbox.send("Go.").assert_exit(exit::WAITING);

    sandbox.write("down", "");
    sandbox
        .on_thread("approve")
        .assert_exit(exit::FAILURE)
        .assert_stderr_has("could not be started");

    fs::remove_file(sandbox.path("down")).unwrap();
    let resumed = sandbox.on_thread("resume").assert_success();
    assert_eq!(resumed.json()["output"], "Echo: hello");
}

#[tokio::test]
#[ignore = "needs the reference MCP server"]
async fn an_image_and_structured_content_reach_the_model() {
    let server = McpServer::command("s", Program::new([reference_server()]));
    let city = json!({"location": "Chicago"});

    let image = result_sent_to_model(server.clone(), "get-tiny-image", json!({})).await;
    let weather = result_sent_to_model(server, "get-structured-content", city).await;

    assert_eq!(image.attachments[0].media_type, "image/png");
    assert_contains(image.output.as_str(), &image.attachments[0].name);
    assert!(weather.output.read::<Value>().unwrap()["temperature"].is_number());
}

const ECHO: &str = r#"echo {"message": "hello"}"#;

/// Kills a child of this process, and waits until the team that started it can see its exit.
///
/// Asking `ps` is not enough, because it shows a process as dead before its last thread has ended.
fn kill_child(pid: Pid) {
    kill_process(pid, Signal::KILL).unwrap();

    // `NOWAIT` leaves the exit status for the team to collect.
    let options = WaitIdOptions::EXITED | WaitIdOptions::NOWAIT;
    waitid(WaitId::Pid(pid), options).unwrap();
}

#[tokio::test]
#[ignore = "needs the reference MCP server"]
async fn a_server_that_died_is_started_again() {
    let sandbox = Sandbox::empty();
    let script = server_that_records_its_pid();
    let program = Program::new(["sh", "-c", &script]).folder(sandbox.path("."));
    let team = calling_team(Agent::new("a").mcp(McpServer::command("s", program)));

    for _ in 0..2 {
        let outcome = team.run(ECHO).await.unwrap();
        assert_eq!(outcome.text(), r#""Echo: hello""#);

        kill_child(sandbox.recorded_pid());
    }
}

#[tokio::test]
#[ignore = "needs the reference MCP server"]
async fn an_http_server_that_was_restarted_gets_a_new_session() {
    let sandbox = Sandbox::empty();
    let port = free_port();
    let customer_header = |context: Value| [("x-customer", context["id"].to_string())];
    let headers = Headers::new().computed(customer_header);
    let server = McpServer::url("s", &http_url(port), headers).unwrap();
    let team = calling_team(Agent::new("a").mcp(server));

    for _ in 0..2 {
        let _server = start_http_server(&sandbox, port);

        for customer in [1, 2] {
            let context = json!({"id": customer});
            let outcome = team.run(ECHO).context(&context).await.unwrap();
            assert_eq!(outcome.text(), r#""Echo: hello""#);
        }
    }
}
