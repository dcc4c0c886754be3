//! Endless input, under a cap on memory and time. Each refusal must name its limit.

use std::io::Write;
use std::thread;

use serde_json::json;

use crate::support::http::RawServer;
use crate::support::process::Finish;
use crate::support::sandbox::{BINARY, Sandbox};

/// The address space that the binary gets, in KiB: 2 GiB.
const MAX_MEMORY_KIB: usize = 2 * 1024 * 1024;

/// The processor time that the binary gets.
const MAX_CPU_SECONDS: usize = 20;

/// A depth of nesting that would overflow the stack of a parser with no limit.
const DEPTH: usize = 50_000;

/// Runs a line of shell in which `handover` is capped, and asserts that its output names `limit`.
#[track_caller]
fn assert_refused(sandbox: &Sandbox, line: &str, limit: &str) {
    let script = format!(
        r#"
        handover() (
            ulimit -v {MAX_MEMORY_KIB}
            ulimit -t {MAX_CPU_SECONDS}
            exec {BINARY} "$@"
        )
        {line} 2>&1
        "#
    );

    let output = sandbox.shell(&script).finish().stdout;
    assert!(
        output.contains(limit),
        "{line}: no {limit:?} in {output:.2000}"
    );
}

#[test]
fn no_file_or_stream_is_read_without_end() {
    let sandbox = Sandbox::starter();
    let routed_team = "
        model = 'ollama/m'
        agents.a = { handoffs = ['b'], router.examples = '/dev/zero' }
        agents.b = {}
    ";
    sandbox.write("routed.toml", routed_team);
    let cases = [
        ("yes | handover run team.toml -", 1),
        ("yes | handover reply team.toml --thread t -", 1),
        ("handover run team.toml Hello --attach /dev/zero", 20),
        ("handover threads import t /dev/zero", 256),
        ("handover check /dev/zero", 8),
        ("handover check team.toml --model script:/dev/zero", 8),
        ("handover check routed.toml", 64),
        ("handover eval team.toml /dev/zero", 64),
    ];

    for (line, mebibytes) in cases {
        assert_refused(&sandbox, line, &format!("limit of {mebibytes} MiB"));
    }
}

#[test]
fn a_tool_that_never_stops_writing_is_stopped() {
    let sandbox = Sandbox::with_one_tool("command = ['yes']");

    assert_refused(&sandbox, "handover run team.toml t", "limit of 1 MiB");
}

#[test]
fn a_guardrail_that_never_stops_writing_is_stopped() {
    let team = "
        input_guardrails = ['g']
        [guardrails.g]
        command = ['yes']
    ";
    let sandbox = Sandbox::with_tools(&[], team);

    assert_refused(&sandbox, "handover run team.toml Hello", "limit of");
}

/// Starts a model server whose response repeats `piece` until the client hangs up. Returns its URL.
fn endless_model_server(media_type: &str, piece: String) -> String {
    let server = RawServer::bind();
    let base_url = format!("{}/v1", server.url());
    let head = format!("HTTP/1.1 200 OK\r\ncontent-type: {media_type}\r\n\r\n");

    thread::spawn(move || {
        let mut connection = server.accept();
        // A client rejects a response that arrives before it has begun its request.
        connection.peek(&mut [0]).unwrap();
        connection.write_all(head.as_bytes()).unwrap();
        while connection.write_all(piece.as_bytes()).is_ok() {}
    });
    base_url
}

#[test]
fn a_reply_that_never_ends_is_cut_off() {
    let delta = json!({"choices": [{"delta": {"content": "a".repeat(4000)}}]});
    let whole_event = format!("data: {delta}\n\n");
    let cases = [
        ("application/json", " ".repeat(4096), "limit of 16 MiB"),
        ("text/event-stream", "a".repeat(4096), "limit of 64 MiB"),
        ("text/event-stream", whole_event, "limit of 64 MiB"),
    ];

    for (media_type, piece, limit) in cases {
        let sandbox = Sandbox::with_provider(&endless_model_server(media_type, piece));

        let line = "handover run team.toml Hello --json | tail -c 2000";
        assert_refused(&sandbox, line, limit);
    }
}

/// Returns arrays inside arrays, which are both JSON and TOML.
fn nested_arrays() -> String {
    format!("{}{}", "[".repeat(DEPTH), "]".repeat(DEPTH))
}

#[test]
fn nesting_has_a_limit_in_a_context_and_in_imported_messages() {
    let sandbox = Sandbox::starter();
    let json = format!(r#"{{"messages": {}}}"#, nested_arrays());
    sandbox.write("deep.json", &json);

    let as_context = r#"handover run team.toml Hello --context "$(cat deep.json)""#;
    assert_refused(&sandbox, as_context, "100 levels");

    let as_messages = "handover threads import t deep.json";
    assert_refused(&sandbox, as_messages, "limit of 128 levels");
}

#[test]
fn nesting_has_a_limit_in_an_imported_log() {
    let sandbox = Sandbox::empty();
    let valid_record = r#"{"v":1,"at":0,"entry":{"run_resumed":{}}}"#;
    let record_start = r#"{"v":1,"at":0,"entry":"#;
    let nested_entries = r#"{"delegated":{"call":0,"entry":"#.repeat(DEPTH);
    let log = format!("{valid_record}\n{record_start}{nested_entries}");
    sandbox.write("deep.jsonl", &log);

    let line = "handover threads import t deep.jsonl";
    assert_refused(&sandbox, line, "limit of 128 levels");
}

#[test]
fn nesting_has_a_limit_in_a_team_file() {
    let sandbox = Sandbox::empty();
    let team = format!("[agents.a]\nbody.a = {}", nested_arrays());
    sandbox.write("deep.toml", &team);

    assert_refused(&sandbox, "handover check deep.toml", "limit of 80 levels");
}
