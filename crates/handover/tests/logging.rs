//! What a service's `tracing` subscriber gets.
//!
//! This is a program of its own, because it installs the subscriber for the whole process.

use std::io::Write;
use std::sync::Arc;

use handover::{Agent, Model, ProviderFailure, Reply, Script, Store, Team};
use parking_lot::Mutex;
use serde_json::json;
use tracing::{Instrument, Level, info, info_span};

/// Collects what the subscriber writes.
#[derive(Clone, Default)]
struct Captured(Arc<Mutex<Vec<u8>>>);

impl Write for Captured {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        self.0.lock().write(bytes)
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}

fn capture_logs() -> Captured {
    let captured = Captured::default();
    let writer = captured.clone();
    let subscriber = tracing_subscriber::fmt()
        .with_max_level(Level::TRACE)
        .with_ansi(false)
        .with_writer(move || writer.clone())
        .finish();
    tracing::subscriber::set_global_default(subscriber).unwrap();
    captured
}

async fn refund() -> &'static str {
    info!("inside the tool");
    "private result"
}

#[track_caller]
fn line_with<'a>(logs: &'a str, text: &str) -> &'a str {
    let line = logs.lines().find(|line| line.contains(text));
    line.unwrap_or_else(|| panic!("no line has {text:?} in:\n{logs}"))
}

#[tokio::test(flavor = "multi_thread")]
async fn a_run_and_its_tools_log_inside_the_callers_span_and_quote_nothing() {
    let captured = capture_logs();
    let script = Script::new()
        .agent(
            "triage",
            [Reply::call(
                "transfer_to_billing",
                r#"{"reason": "private reason"}"#,
            )],
        )
        .agent(
            "billing",
            [
                Reply::call("refund", r#"{"card": "private"}"#),
                Reply::say("private answer"),
            ],
        );
    let down = Script::from_fn(|_| Err(ProviderFailure::from_status(503, "private").into()));
    let billing = Agent::new("billing")
        .tool(refund)
        .model(Model::custom("main", down).retries(0))
        .fallback_model(script.clone());
    let team = Team::builder(script)
        .root(Agent::new("triage").handoff("billing"))
        .agent(billing)
        .build()
        .unwrap();
    let thread = team.thread(&Store::memory(), "t1");

    let run = thread
        .send("private question")
        .context(&json!({"user": "private"}));
    let handle = run.start().instrument(info_span!("request")).await.unwrap();
    let outcome = handle.await.unwrap();
    thread
        .send("The script has no reply for this.")
        .await
        .unwrap_err();

    let logs = String::from_utf8(captured.0.lock().clone()).unwrap();
    let run_span = format!(r#"request:run{{thread="t1" run="{}"}}"#, outcome.run);
    let tool_span = format!(r#"{run_span}:tool_call{{agent="billing" tool="refund""#);
    assert!(
        line_with(&logs, "inside the tool").contains(&tool_span),
        "{logs}"
    );
    assert!(line_with(&logs, r#"handoff from="triage" to="billing""#).contains(&run_span));
    assert!(line_with(&logs, "run finished").contains("status=completed"));
    assert!(line_with(&logs, "run failed").contains("code=provider"));
    assert!(line_with(&logs, "fallback").contains(r#"from="main" to="script" status=503"#));
    assert!(!logs.contains("private"), "{logs}");
}
