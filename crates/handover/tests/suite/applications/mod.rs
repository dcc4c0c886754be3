//! What a support application needs: shared state, the user's consent, and users who keep typing.

mod amendments;
mod arrivals;
mod confirmations;
mod context_writes;
mod desk;
mod joining;
mod owners;
mod phrases;
mod shown_tools;

use std::sync::Arc;
use std::time::Duration;

use handover::{Call, Tool, ToolError};
use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::support::{Anything, Scenario};

/// A `Backend` makes tools, and remembers each call that reaches them.
#[derive(Clone, Default)]
struct Backend {
    calls: Arc<Mutex<Vec<Call>>>,
}

impl Backend {
    /// Creates a tool that returns its arguments, after as many seconds as their `wait` says.
    fn echo(&self, name: &str) -> Tool {
        self.tool(name, |call| Ok(call.arguments.read().unwrap()))
    }

    /// Creates a tool that fails for the first few times, and then returns `{"plan": "pro"}`.
    fn failing(&self, name: &str, times: usize) -> Tool {
        let backend = self.clone();
        self.tool(name, move |call| {
            if backend.calls_to(&call.tool).len() <= times {
                return Err(ToolError::Failed("the account is locked".into()));
            }
            Ok(json!({"plan": "pro"}))
        })
    }

    fn tool(
        &self,
        name: &str,
        answer: impl Fn(&Call) -> Result<Value, ToolError> + Send + Sync + 'static,
    ) -> Tool {
        let calls = Arc::clone(&self.calls);
        Tool::new(name, move |_: Anything, call: Call| {
            calls.lock().push(call.clone());
            let arguments: Value = call.arguments.read().unwrap();
            let wait = Duration::from_secs(arguments["wait"].as_u64().unwrap_or_default());
            let result = answer(&call);
            async move {
                tokio::time::sleep(wait).await;
                result
            }
        })
    }

    fn calls_to(&self, tool: &str) -> Vec<Call> {
        let calls = self.calls.lock();
        let matching = calls.iter().filter(|call| call.tool == tool);
        matching.cloned().collect()
    }

    /// Returns the arguments of each call to a tool.
    fn arguments_of(&self, tool: &str) -> Vec<Value> {
        let calls = self.calls_to(tool).into_iter();
        calls.map(|call| call.arguments.read().unwrap()).collect()
    }
}

/// Returns the context that the store has for a scenario's thread.
async fn stored_context(scenario: &Scenario) -> Value {
    let snapshot = scenario.store.snapshot("t").await.unwrap();
    snapshot.context().read().unwrap()
}
