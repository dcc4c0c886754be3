//! Endless input, under a cap on memory and time: each refusal names its limit.

use std::io::Write;
use std::net::TcpListener;

use crate::sandbox::*;

/// Runs a shell line in which `handover` has 2 GiB of address space and 20 s of CPU.
fn capped(it: &Sandbox, line: &str) -> String {
    let script = format!(
        "handover() {{ (ulimit -v 2097152; ulimit -t 20; exec {BINARY} \"$@\"); }}; {line} 2>&1"
    );
    finish(it.program("sh", &["-c", &script]).spawn().unwrap()).stdout
}

#[track_caller]
fn is_refused(it: &Sandbox, line: &str, limit: &str) {
    let said = capped(it, line);
    assert!(said.contains(limit), "{line}: no {limit:?} in {said:.2000}");
}

#[test]
fn no_file_or_stream_is_read_without_end() {
    let it = Sandbox::new();
    it.write(
        "routed.toml",
        "model = 'ollama/m'\nagents.a = { handoffs = ['b'], router.examples = '/dev/zero' }\nagents.b = {}",
    );
    for (line, limit) in [
        ("yes | handover run team.toml -", "limit of 1 MiB"),
        (
            "yes | handover reply team.toml --thread t -",
            "limit of 1 MiB",
        ),
        (
            "handover run team.toml Hello --attach /dev/zero",
            "limit of 20 MiB",
        ),
        ("handover threads import t /dev/zero", "limit of 256 MiB"),
        ("handover check /dev/zero", "limit of 8 MiB"),
        (
            "handover check team.toml --model script:/dev/zero",
            "limit of 8 MiB",
        ),
        ("handover check routed.toml", "limit of 64 MiB"),
        ("handover eval team.toml /dev/zero", "limit of 64 MiB"),
    ] {
        is_refused(&it, line, limit);
    }
}

#[test]
fn a_tool_or_a_guardrail_that_never_stops_writing_is_stopped() {
    let it = Sandbox::with_tools(&["t"], "tools = ['t']\n[tools.t]\ncommand = ['yes']");
    is_refused(&it, "handover run team.toml t", "limit of 1 MiB");
    let it = Sandbox::with_tools(
        &[],
        "input_guardrails = ['g']\n[guardrails.g]\ncommand = ['yes']",
    );
    is_refused(&it, "handover run team.toml Hello", "limit of");
}

#[test]
fn a_reply_that_never_ends_is_cut_off() {
    let delta = format!(
        "data: {{\"choices\":[{{\"delta\":{{\"content\":\"{}\"}}}}]}}\n\n",
        "a".repeat(4000)
    );
    let cases = [
        ("application/json", " ".repeat(4096), "limit of 16 MiB"),
        ("text/event-stream", "a".repeat(4096), "limit of 64 MiB"),
        ("text/event-stream", delta, "limit of 64 MiB"),
    ];
    for (media_type, piece, limit) in cases {
        let (it, listener) = (Sandbox::empty(), TcpListener::bind("127.0.0.1:0").unwrap());
        let url = format!("http://{}/v1", listener.local_addr().unwrap());
        it.write(
            "team.toml",
            &format!(
                "model = 'p/m'\nproviders.p = {{ base_url = '{url}', retries = 0 }}\n[agents.a]"
            ),
        );
        std::thread::spawn(move || {
            let mut connection = listener.accept().unwrap().0;
            connection.peek(&mut [0]).unwrap();
            write!(
                connection,
                "HTTP/1.1 200 OK\r\ncontent-type: {media_type}\r\n\r\n"
            )
            .unwrap();
            while connection.write_all(piece.as_bytes()).is_ok() {}
        });
        is_refused(
            &it,
            "handover run team.toml Hello --json | tail -c 2000",
            limit,
        );
    }
}

#[test]
fn nesting_has_an_end_wherever_it_comes_in() {
    let (it, deep) = (Sandbox::new(), "[".repeat(50_000) + &"]".repeat(50_000));
    it.write("deep.json", &format!(r#"{{"messages": {deep}}}"#));
    it.write("deep.toml", &format!("[agents.a]\nbody.a = {deep}"));
    let log = format!(
        r#"{{"v":1,"at":0,"entry":{}"#,
        r#"{"delegated":{"call":0,"entry":"#.repeat(50_000)
    );
    it.write(
        "deep.jsonl",
        &format!("{{\"v\":1,\"at\":0,\"entry\":{{\"run_resumed\":{{}}}}}}\n{log}"),
    );
    for (line, limit) in [
        (
            r#"handover run team.toml Hello --context "$(cat deep.json)""#,
            "100 levels",
        ),
        ("handover threads import t deep.json", "limit of 128 levels"),
        (
            "handover threads import t deep.jsonl",
            "limit of 128 levels",
        ),
        ("handover check deep.toml", "limit of 80 levels"),
    ] {
        is_refused(&it, line, limit);
    }
}
