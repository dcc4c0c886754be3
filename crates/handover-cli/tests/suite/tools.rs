//! Command tools and URL tools.

use std::io::{BufRead, BufReader, Write};

use serde_json::{Value, json};

use crate::support::http::{RawServer, read_head};
use crate::support::process::{Finish, Finished, is_running};
use crate::support::sandbox::Sandbox;
use crate::support::{assert_contains, exit, wait_until};

/// Creates a sandbox whose tool `t` runs a shell script. `more_toml` follows the tool's `command`.
fn with_shell_tool(script: &str, more_toml: &str) -> Sandbox {
    let tool_table = format!("command = ['sh', '-c', '''{script}''']\n{more_toml}");
    Sandbox::with_one_tool(&tool_table)
}

#[test]
fn a_command_gets_its_arguments_context_and_key_but_no_providers_key() {
    let script = r#"echo "{
        \"arguments\": $(cat),
        \"context\": $HANDOVER_CONTEXT,
        \"key_length\": ${#HANDOVER_CALL_KEY},
        \"withheld\": \"$OPENAI_API_KEY$MY_KEY\",
        \"inherited\": \"$OTHER $GROQ_API_KEY\"
    }""#;
    let more_toml = "
        pass_env = ['GROQ_API_KEY']
        [providers.mine]
        base_url = 'http://127.0.0.1:9/v1'
        api_key_env = 'MY_KEY'
    ";
    let sandbox = with_shell_tool(script, more_toml);

    let run = sandbox
        .command(r#"run team.toml t --json --context '{"a": "$(b)"}'"#)
        .env("OPENAI_API_KEY", "one")
        .env("MY_KEY", "two")
        .env("OTHER", "three")
        .env("GROQ_API_KEY", "four")
        .finish();

    let expected = json!({
        "arguments": {"message": "hello"},
        "context": {"a": "$(b)"},
        "key_length": 26,
        "withheld": "",
        "inherited": "three four",
    });
    assert_eq!(run.first_tool_result(), expected);
}

#[test]
fn a_command_that_fails_dies_or_floods_is_a_result() {
    let cases = [
        ("echo no >&2; exit 3", "tool_error", "status 3: no"),
        ("kill -9 $$", "outcome_unknown", "killed"),
        ("sh -c 'kill -9 $$'; exit", "outcome_unknown", "status 137"),
        ("exit 124", "outcome_unknown", "status 124. It may"),
        ("exit 255", "outcome_unknown", "status 255"),
        ("exit 127", "tool_error", "status 127"),
        ("yes", "outcome_unknown", "1 MiB"),
    ];

    for (script, code, explanation) in cases {
        let run = with_shell_tool(script, "").send("t").assert_success();

        let result = run.first_tool_result();
        assert_eq!(result["code"], code, "{result}");
        assert_contains(result["error"].as_str().unwrap(), explanation);
    }
}

#[test]
fn a_timeout_kills_all_that_a_command_started_and_its_next_call_needs_approval() {
    let sandbox = with_shell_tool("sleep 60 & echo $! > pid; wait", "timeout = '500ms'");

    let run = sandbox.send("t").assert_success();

    assert_eq!(run.first_tool_result()["code"], "outcome_unknown");
    wait_until(|| !is_running(sandbox.recorded_pid()));
    sandbox.send("t").assert_exit(exit::WAITING);
}

#[test]
fn a_command_is_done_when_it_exits_even_if_its_output_stays_open() {
    let sandbox = with_shell_tool("sleep 5 & echo paid", "timeout = '3s'");

    let run = sandbox.send("t");

    assert_eq!(run.first_tool_result(), "paid");
}

#[test]
fn a_command_transfers_only_if_it_may() {
    let script = r#"echo '{"transfer_to": "b"}' "#;

    for (setting, final_agent) in [("transfers = true", "b"), ("", "a")] {
        let more_toml = format!("{setting}\n[agents.b]\nhuman = true");
        let run = with_shell_tool(script, &more_toml).send("t");

        assert_eq!(run.json()["agent"], final_agent);
    }
}

/// One call of a URL tool, as the server and the model saw it.
struct UrlCall {
    /// The request's first line and its headers.
    request_head: String,
    /// The result that the model got.
    result: Value,
}

/// Calls a URL tool whose server sends `response` and then closes the connection.
fn call_url_tool(response: &str) -> UrlCall {
    let server = RawServer::bind();
    let sandbox = Sandbox::with_one_tool(&format!(
        "
        url = '{}/t'
        headers.authorization = {{ env = 'TOKEN', prefix = 'Bearer ' }}
        headers.x-tenant = 'acme-corp'
        headers.cookie = 'session=daisy/daisy; theme=dark'
        ",
        server.url()
    ));
    let child = sandbox
        .command(r#"run team.toml t --json --context '{"city": "Köln"}'"#)
        .env("TOKEN", "tulip-tulip")
        .spawn()
        .unwrap();

    // The body is a flat JSON object, so its first closing brace is its end.
    let mut connection = server.accept();
    let request_head = read_head(&connection).join("\n");
    BufReader::new(&connection).skip_until(b'}').unwrap();
    connection.write_all(response.as_bytes()).unwrap();
    drop(connection);

    let run = Finished::wait_for(child).assert_success();
    UrlCall {
        request_head,
        result: run.first_tool_result(),
    }
}

#[test]
fn a_url_tool_gets_its_key_context_and_headers_and_an_echoed_key_is_masked() {
    let call = call_url_tool("HTTP/1.1 200 OK\r\n\r\n{\"seen\": \"tulip-tulip\"}");

    let head = &call.request_head;
    assert_contains(head, "idempotency-key: ");
    assert_contains(head, r#"handover-context: {"city":"K\u00f6ln"}"#);
    assert_contains(head, "authorization: Bearer tulip-tulip");
    assert_eq!(call.result, json!({"seen": "[key]"}));
}

#[test]
fn only_keys_are_masked_in_a_result_and_in_an_error() {
    let body = r"acme-corp dark ****4242 tulip-tulip daisy/daisy daisy\/daisy";
    let masked = "acme-corp dark ****4242 [key] [key] [key]";

    let success = call_url_tool(&format!("HTTP/1.1 200 OK\r\n\r\n{body}"));
    let failure = call_url_tool(&format!("HTTP/1.1 400 No\r\n\r\n{body}"));

    assert_eq!(success.result, masked);
    assert_contains(failure.result["error"].as_str().unwrap(), masked);
}

#[test]
fn a_lost_connection_is_an_unknown_outcome() {
    assert_eq!(call_url_tool("").result["code"], "outcome_unknown");
}

#[test]
fn only_a_status_that_proves_that_nothing_happened_is_a_plain_error() {
    let unknown =
        [303, 408, 499, 500, 502, 503, 504, 524].map(|status| (status, "outcome_unknown"));
    let refused = [308, 400, 409, 429, 501].map(|status| (status, "tool_error"));

    for (status, code) in unknown.into_iter().chain(refused) {
        let call = call_url_tool(&format!("HTTP/1.1 {status} No\r\n\r\n"));

        assert_eq!(call.result["code"], code, "{status}");
    }
}

#[test]
fn a_result_with_half_an_emoji_is_still_json() {
    let sandbox = Sandbox::with_one_tool("command = ['cat', 'result.json']");
    sandbox.write("result.json", r#"{"note": "Cut \ud83d"}"#);

    let run = sandbox.send("t").assert_success();

    assert_eq!(run.first_tool_result(), json!({"note": "Cut \u{fffd}"}));
}
