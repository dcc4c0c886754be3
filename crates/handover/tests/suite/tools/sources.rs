//! Sources of tools that an application writes itself.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use handover::{Code, Error, Program, Tool, ToolSource, ToolsRequest, async_trait};
use parking_lot::Mutex;
use serde_json::json;

use super::{Customer, call_lookup, send_as_customer};
use crate::support::{QUESTION, Scenario, assert_contains, results, say};

/// A source that always gives the same answer, and records how it is used.
#[derive(Clone)]
struct FixedSource {
    answer: Result<Vec<Tool>, Error>,
    secret_variables: Vec<String>,
    requests: Arc<Mutex<Vec<ToolsRequest>>>,
    shutdowns: Arc<AtomicUsize>,
}

impl FixedSource {
    fn answering(answer: Result<Vec<Tool>, Error>) -> Self {
        Self {
            answer,
            secret_variables: Vec::new(),
            requests: Arc::default(),
            shutdowns: Arc::default(),
        }
    }

    fn offering(tool: Tool) -> Self {
        Self::answering(Ok(vec![tool]))
    }
}

#[async_trait]
impl ToolSource for FixedSource {
    async fn tools(&self, request: &ToolsRequest) -> Result<Vec<Tool>, Error> {
        self.requests.lock().push(request.clone());
        self.answer.clone()
    }

    async fn shutdown(&self) {
        self.shutdowns.fetch_add(1, Ordering::Relaxed);
    }

    fn secret_variables(&self) -> Vec<String> {
        self.secret_variables.clone()
    }
}

fn lookup() -> Tool {
    Tool::new("lookup", async || "49 USD")
}

/// Returns a scenario in which billing gets the message, calls `lookup` from `source`, and answers.
fn billing_with(source: &FixedSource) -> Scenario {
    Scenario::new()
        .agent("billing", |billing| billing.tool_source(source.clone()))
        .billing([call_lookup(), say("Done.")])
}

#[tokio::test]
async fn an_agent_can_call_the_tools_of_its_source() {
    let scenario = billing_with(&FixedSource::offering(lookup()));

    let outcome = send_as_customer(&scenario).await;

    assert_eq!(results(&outcome, 1), ["49 USD"]);
}

#[tokio::test]
async fn a_source_is_asked_once_in_a_run_and_told_the_agent_and_the_context() {
    let source = FixedSource::offering(lookup());

    send_as_customer(&billing_with(&source)).await;

    let requests = source.requests.lock();
    assert_eq!(requests.len(), 1);
    assert_eq!(requests[0].agent, "billing");
    assert_eq!(requests[0].context.read::<Customer>().unwrap().id, 7);
}

#[tokio::test]
async fn a_source_is_not_asked_until_a_run_reaches_its_agent() {
    let source = FixedSource::offering(lookup());
    let scenario = Scenario::new()
        .agent("billing", |billing| billing.tool_source(source.clone()))
        .replies("triage", [say("Hello.")]);

    scenario.send("Hi.").await;

    assert!(source.requests.lock().is_empty());
}

#[tokio::test]
async fn the_settings_of_a_listed_tool_apply() {
    let scenario = billing_with(&FixedSource::offering(lookup().needs_approval()));

    let paused = scenario.send(QUESTION).await;
    let approved = scenario.thread().approve().await.unwrap();

    assert_eq!(paused.pending[0].tool, "lookup");
    assert_eq!(approved.text(), "Done.");
}

#[tokio::test]
async fn an_error_of_a_source_fails_the_run() {
    let outage = Error::new(Code::Tool, "the catalog is down", "resume later");
    let scenario = billing_with(&FixedSource::answering(Err(outage)));

    let error = scenario.thread().send(QUESTION).await.unwrap_err();

    assert_eq!(error.code(), Code::Tool);
    assert_contains(error.message(), "the catalog is down");
}

#[tokio::test]
async fn a_listed_tool_with_an_invalid_schema_fails_the_run() {
    let broken = lookup().parameters(json!({ "type": "string" }));
    let scenario = billing_with(&FixedSource::offering(broken));

    let error = scenario.thread().send(QUESTION).await.unwrap_err();

    assert_eq!(error.code(), Code::InvalidTeam);
    assert_contains(error.message(), "`lookup`");
}

#[tokio::test]
async fn programs_do_not_inherit_the_secret_variables_of_a_source() {
    // Cargo sets this variable for each test that it runs.
    const VARIABLE: &str = "CARGO_PKG_NAME";
    assert!(std::env::var_os(VARIABLE).is_some());
    let script = format!("echo ${{{VARIABLE}:-unset}}");
    let program = Program::new(["sh", "-c", &script]);
    let mut source = FixedSource::offering(Tool::command("lookup", program));
    source.secret_variables.push(VARIABLE.into());

    let outcome = send_as_customer(&billing_with(&source)).await;

    assert_eq!(results(&outcome, 1), ["unset"]);
}

#[tokio::test]
async fn shutting_the_team_down_shuts_its_sources_down() {
    let source = FixedSource::offering(lookup());
    let scenario = billing_with(&source);

    scenario.team.shutdown().await;

    assert_eq!(source.shutdowns.load(Ordering::Relaxed), 1);
}
