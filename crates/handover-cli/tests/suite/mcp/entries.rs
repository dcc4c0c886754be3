//! Servers in the team file, and in the `mcpServers` JSON of other clients.

use std::fs;

use serde_json::{Value, json};

use crate::support::mcp_server::{Mock, MockServer};
use crate::support::process::{Finish, Finished};
use crate::support::sandbox::Sandbox;
use crate::support::{assert_contains, assert_lacks, exit};

/// A program that writes its folder, its arguments and `TOKEN` to a file and to standard error.
const REPORTER: &str = r#"echo "$(basename "$PWD") $* $TOKEN" | tee ../report >&2"#;

/// Creates a team whose root lists the server `s`, with `servers` in its `mcp_file`.
fn with_mcp_file(servers: &Value, tables: &str) -> Sandbox {
    let tools = ["echo", "shop_echo", "shop_destroy"];
    let sandbox = Sandbox::with_tools(&tools, &format!("mcp = ['s']\n{tables}"));
    sandbox.prepend("team.toml", "mcp_file = 'servers.json'");
    sandbox.write("servers.json", &json!({"mcpServers": servers}).to_string());
    sandbox
}

fn run_reporter(sandbox: &Sandbox) -> Finished {
    fs::create_dir(sandbox.path("server")).unwrap();
    sandbox.write("server/report.sh", REPORTER);
    let mut command = sandbox.command("run team.toml Hi.");
    let command = command.env("REGION", "europe");
    command.env("SHOP_TOKEN", "tulip-tulip").finish()
}

#[test]
fn an_entry_means_the_same_in_a_table_and_in_a_file() {
    let entry = json!({
        "type": "stdio",
        "command": "sh",
        "args": ["report.sh", "--region=${REGION}", "${PORT:-80}"],
        "cwd": "${workspaceFolder}/server",
        "env": {"TOKEN": "${env:SHOP_TOKEN}"},
        "disabled": false,
    });
    let table = "
        mcp = ['s']

        [mcp.s]
        type = 'stdio'
        command = 'sh'
        args = ['report.sh', '--region=${REGION}', '${PORT:-80}']
        cwd = 'server'
        env = { TOKEN = '${SHOP_TOKEN}' }
        disabled = false
    ";

    for sandbox in [
        with_mcp_file(&json!({"s": entry}), ""),
        Sandbox::with_tools(&[], table),
    ] {
        let run = run_reporter(&sandbox);

        let report = sandbox.read("report");
        assert_eq!(report, "server --region=europe 80 tulip-tulip\n");
        run.assert_stderr_has("--region=europe 80 [key]");
    }
}

#[tokio::test]
async fn a_table_adds_its_settings_to_the_entry_of_its_name() {
    let server = MockServer::start(Mock::default()).await;
    let entry = json!({"type": "streamable-http", "url": server.url()});
    let table = "[mcp.s]\nprefix = 'shop_'\napproval = ['destroy']\nsend_context = true";
    let team = with_mcp_file(&json!({"s": entry}), table).team();

    let context = json!({"plan": "pro"});
    team.run("shop_echo").context(&context).await.unwrap();
    let suspended = team.run("shop_destroy").await.unwrap();

    assert_eq!(server.calls()[0]["_meta"]["handover/context"], context);
    assert_eq!(suspended.pending[0].tool, "shop_destroy");
}

#[test]
fn a_variable_that_is_not_set_is_a_warning_and_then_stops_the_server() {
    let entry = json!({"url": "${SHOP_URL}/mcp"});
    let sandbox = with_mcp_file(&json!({"s": entry}), "");

    let check = sandbox.handover("check team.toml").assert_success();
    let run = sandbox.send("Hi.");

    check.assert_stderr_has("`s` needs SHOP_URL, which is not set");
    assert_eq!(run.error_code(), "missing_key");
}

#[test]
fn a_disabled_server_has_no_tools_and_unused_entries_are_not_read() {
    let servers = json!({
        "s": {"command": "no-such-program", "disabled": true},
        "of_an_editor": {"type": "sse", "url": "${input:url}", "args": 7},
    });

    let run = with_mcp_file(&servers, "").send("echo").assert_success();

    assert_eq!(run.first_tool_result()["code"], "unknown_tool");
    assert_eq!(run.stderr, "");
}

#[test]
fn a_key_that_might_hide_tools_is_not_ignored_in_silence() {
    let entry = json!({"command": "sh", "disabledTools": ["x"], "autoApprove": []});

    let check = with_mcp_file(&json!({"s": entry}), "").handover("check team.toml");

    assert_contains(&check.stderr, "`disabledTools` of `s`");
    assert_lacks(&check.stderr, "autoApprove");
}

#[test]
fn a_mistake_in_the_file_is_named_and_no_value_is_shown() {
    let cases = [
        (r#"{"mcpServers": {"s": {},}}"#, "line 1 column 25"),
        (r#"{"mcpServers": "tulip"}"#, "has no object `mcpServers`"),
        (r#"{"servers": {"t": {}}}"#, "there is no [mcp.s]"),
        (r#"{"servers": {"s": {}}}"#, "exactly one of"),
        (r#"{"servers": {"s": {"env": "tulip"}}}"#, "`env` of `s`"),
        (r#"{"servers": {"s": {"url": "${input:u}"}}}"#, "input `u`"),
        (r#"{"servers": {"s": {"type": "sse", "url": ""}}}"#, "/mcp"),
    ];

    for (file, cause) in cases {
        let sandbox = with_mcp_file(&Value::Null, "");
        sandbox.write("servers.json", file);

        let check = sandbox.handover("check team.toml").assert_exit(exit::USAGE);

        assert_contains(&check.stderr, cause);
        assert_lacks(&check.stderr, "tulip");
    }
}
