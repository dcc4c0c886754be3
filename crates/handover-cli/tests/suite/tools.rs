//! Command and URL tools.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;

use serde_json::json;

use crate::sandbox::*;

fn with_command(script: &str, more: &str) -> Sandbox {
    Sandbox::with_tools(
        &["t"],
        &format!("tools = ['t']\n[tools.t]\ncommand = ['sh', '-c', '''{script}''']\n{more}"),
    )
}

#[test]
fn a_command_gets_its_arguments_context_and_key_but_no_providers_key() {
    let script = r#"echo "[$(cat), $HANDOVER_CONTEXT, ${#HANDOVER_CALL_KEY}, \"$OPENAI_API_KEY$MY_KEY\", \"$OTHER $GROQ_API_KEY\"]""#;
    let it = with_command(
        script,
        "pass_env = ['GROQ_API_KEY']\n[providers.mine]\nbase_url = 'http://127.0.0.1:9/v1'\napi_key_env = 'MY_KEY'",
    );
    let mut command = it.command(&[
        "run",
        "team.toml",
        "t",
        "--json",
        "--context",
        r#"{"a": "$(b)"}"#,
    ]);
    command.envs([
        ("OPENAI_API_KEY", "one"),
        ("MY_KEY", "two"),
        ("OTHER", "three"),
        ("GROQ_API_KEY", "four"),
    ]);
    assert_eq!(
        finish(command.spawn().unwrap()).result(),
        json!([{"message": "hello"}, {"a": "$(b)"}, 26, "", "three four"])
    );
}

#[test]
fn a_command_that_fails_dies_or_floods_is_a_result() {
    let cases = [
        ("echo no >&2; exit 3", "tool_error", "status 3: no"),
        ("kill -9 $$", "outcome_unknown", "killed"),
        ("yes", "outcome_unknown", "1 MiB"),
    ];
    for (script, code, words) in cases {
        let result = with_command(script, "").send("t").exits(0).result();
        assert!(
            result["code"] == code && result["error"].as_str().unwrap().contains(words),
            "{result}"
        );
    }
}

#[test]
fn a_timeout_kills_all_that_a_command_started_and_its_next_call_needs_approval() {
    let it = with_command("sleep 60 & echo $! > pid; wait", "timeout = '500ms'");
    assert_eq!(it.send("t").exits(0).result()["code"], "outcome_unknown");
    wait_until(|| !is_running(&it.read("pid")));
    it.send("t").exits(3);
}

#[test]
fn a_command_transfers_only_if_it_may() {
    for (setting, agent) in [("transfers = true", "b"), ("", "a")] {
        let it = with_command(
            r#"echo '{"transfer_to": "b"}' "#,
            &format!("{setting}\n[agents.b]\nhuman = true"),
        );
        assert_eq!(it.send("t").json()["agent"], agent);
    }
}

/// Calls a URL tool whose server sends this, and returns the result and the request's head.
fn post(response: &'static str) -> (serde_json::Value, String) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let headers = "headers = { authorization = { env = 'TOKEN', prefix = 'Bearer ' } }";
    let it = Sandbox::with_tools(
        &["t"],
        &format!(
            "tools = ['t']\n[tools.t]\nurl = 'http://{}/t'\n{headers}",
            listener.local_addr().unwrap()
        ),
    );
    let mut command = it.command(&[
        "run",
        "team.toml",
        "t",
        "--json",
        "--context",
        r#"{"city": "Köln"}"#,
    ]);
    let child = command.env("TOKEN", "tulip-tulip").spawn().unwrap();

    let mut connection = BufReader::new(listener.accept().unwrap().0);
    let head: Vec<_> = (&mut connection)
        .lines()
        .map(Result::unwrap)
        .take_while(|line| !line.is_empty())
        .collect();
    connection.read_until(b'}', &mut Vec::new()).unwrap();
    connection
        .into_inner()
        .write_all(response.as_bytes())
        .unwrap();
    (finish(child).exits(0).result(), head.join("\n"))
}

#[test]
fn a_url_tool_gets_its_key_context_and_headers_and_an_echoed_key_is_masked() {
    let (result, head) = post("HTTP/1.1 200 OK\r\n\r\n{\"seen\": \"tulip-tulip\"}");
    assert_eq!(result, json!({"seen": "[key]"}));
    assert!(
        [
            "idempotency-key: ",
            r#"handover-context: {"city":"K\u00f6ln"}"#,
            "authorization: Bearer tulip-tulip"
        ]
        .iter()
        .all(|it| head.contains(it)),
        "{head}"
    );
}

#[test]
fn a_lost_connection_or_a_gateways_timeout_is_an_unknown_outcome() {
    for (response, code) in [
        ("", "outcome_unknown"),
        ("HTTP/1.1 504 No\r\n\r\n", "outcome_unknown"),
        ("HTTP/1.1 409 No\r\n\r\n", "tool_error"),
    ] {
        assert_eq!(post(response).0["code"], code);
    }
}

#[test]
fn a_command_is_done_when_it_exits_even_if_its_output_stays_open() {
    assert_eq!(
        with_command("sleep 5 & echo paid", "timeout = '3s'")
            .send("t")
            .result(),
        "paid"
    );
}
