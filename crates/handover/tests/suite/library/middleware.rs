//! Middleware wraps an agent's model calls and tool calls, and the root's wraps each run.

use std::sync::Arc;

use handover::{
    Call, ContextWindow, Error, Message, Middleware, ModelError, NextModel, NextRun, NextTool,
    Outcome, Reply, Request, RunInfo, ToolError, ToolOutput, async_trait,
};
use parking_lot::Mutex;

use crate::support::{QUESTION, Scenario, say, transfer};

/// A `Recorder` is middleware that notes all that it wraps, and refuses transfers to technical.
struct Recorder {
    name: &'static str,
    /// A line for each thing that was wrapped, such as `root model`. Recorders share this list.
    seen: Arc<Mutex<Vec<String>>>,
}

impl Recorder {
    fn new(name: &'static str, seen: &Arc<Mutex<Vec<String>>>) -> Self {
        Self {
            name,
            seen: Arc::clone(seen),
        }
    }

    fn record(&self, what: &str) {
        self.seen.lock().push(format!("{} {what}", self.name));
    }
}

#[async_trait]
impl Middleware for Recorder {
    async fn model_call(
        &self,
        request: Request<'_>,
        next: NextModel<'_>,
    ) -> Result<Reply, ModelError> {
        self.record("model");
        next.run(request).await
    }

    async fn tool_call(&self, call: Call, next: NextTool<'_>) -> Result<ToolOutput, ToolError> {
        self.record(&call.tool);
        if call.tool == "transfer_to_technical" {
            return Err(ToolError::Failed("closed".into()));
        }
        next.run(call).await
    }

    async fn run(&self, _: &RunInfo, next: NextRun<'_>) -> Result<Outcome, Error> {
        self.record("run");
        next.run().await
    }
}

#[tokio::test]
async fn middleware_belongs_to_one_agent_sees_transfers_and_the_roots_wraps_the_run() {
    let seen = Arc::default();
    let root = Recorder::new("root", &seen);
    let outer = Recorder::new("outer", &seen);
    let inner = Recorder::new("inner", &seen);
    let scenario = Scenario::new()
        .agent("triage", |triage| triage.middleware(root))
        .agent("billing", |billing| {
            billing.middleware(outer).middleware(inner)
        })
        .replies("triage", [transfer("technical"), transfer("billing")])
        .replies("billing", [say("One."), say("Two.")]);

    // The root's middleware refuses the transfer to technical, and allows the one to billing.
    let outcome = scenario.send(QUESTION).await;
    assert_eq!(outcome.path, ["triage", "billing"]);
    assert_eq!(
        *seen.lock(),
        [
            "root run",
            "root model",
            "root transfer_to_technical",
            "root model",
            "root transfer_to_billing",
            "outer run",
            "inner run",
            "outer model",
            "inner model",
        ]
    );

    // The next run starts with billing, and the root's middleware still wraps it.
    seen.lock().clear();
    scenario.send("More.").await;
    assert_eq!(
        *seen.lock(),
        [
            "root run",
            "outer run",
            "inner run",
            "outer model",
            "inner model"
        ]
    );
}

#[tokio::test]
async fn a_context_window_keeps_to_its_budget_in_few_large_steps() {
    const BUDGET: usize = 2000;
    let window = ContextWindow::new(BUDGET);
    let scenario = Scenario::new()
        .agent("triage", |triage| triage.middleware(window))
        .replies("triage", vec![say("Yes."); 100]);

    let filler = "word ".repeat(50);
    for number in 0..100 {
        scenario.send(&format!("{number} {filler}")).await;
    }

    let requests = scenario.script.requests();
    for request in &requests {
        let tokens = estimated_tokens(request);
        assert!(tokens <= BUDGET, "a request has {tokens} tokens");
        assert!(matches!(*request.messages[0], Message::User(_)));
    }
    // Each trim spoils the provider's cache of the prompt, so most requests must only add messages.
    let trims = count_trims(&requests);
    assert!((5..=10).contains(&trims), "{trims} trims");
}

fn estimated_tokens(request: &Request<'_>) -> usize {
    let messages = request.messages.iter();
    messages.map(|message| message.estimated_tokens()).sum()
}

/// Returns the number of requests that do not begin with the messages of the request before.
fn count_trims(requests: &[Request<'_>]) -> usize {
    requests
        .array_windows()
        .filter(|[earlier, later]| !later.messages.starts_with(&earlier.messages))
        .count()
}
