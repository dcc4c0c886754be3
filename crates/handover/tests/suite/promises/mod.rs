//! What holds under default settings: nothing is paid twice, lost or leaked.

mod edits;
mod incidents;
mod keys;
mod masking;
mod outages;
mod rejections;
mod repeats;
mod turned_away;
mod unanswered;
mod waiting;

use std::sync::Arc;

use handover::{Call, Reply, Tool, ToolError};
use parking_lot::Mutex;
use serde_json::json;

use crate::support::{Anything, Scenario};

/// A `Till` makes tools that are not idempotent, and remembers each call that reaches them.
#[derive(Clone, Default)]
struct Till {
    calls: Arc<Mutex<Vec<Call>>>,
}

impl Till {
    /// Creates a tool that returns the number of calls so far, as in `receipt 1`.
    fn tool(&self, name: &str) -> Tool {
        self.failing_tool(name, [])
    }

    /// Creates a tool that fails with each of these errors, and then works as [`Till::tool`] does.
    fn failing_tool(&self, name: &str, errors: impl IntoIterator<Item = ToolError>) -> Tool {
        let calls = Arc::clone(&self.calls);
        let errors = Mutex::new(Vec::from_iter(errors).into_iter());
        Tool::new(name, move |_: Anything, call: Call| {
            calls.lock().push(call);
            let receipt = format!("receipt {}", calls.lock().len());
            std::future::ready(errors.lock().next().map_or(Ok(receipt), Err))
        })
    }

    /// Returns each call as its tool and its arguments.
    fn calls(&self) -> Vec<String> {
        let calls = self.calls.lock();
        let describe = |call: &Call| format!("{} {}", call.tool, call.arguments);
        calls.iter().map(describe).collect()
    }

    fn keys(&self) -> Vec<String> {
        let calls = self.calls.lock();
        calls.iter().map(|call| call.key.to_string()).collect()
    }
}

/// Creates a scenario in which triage has these tools and gives these replies.
fn triage_with(
    tools: impl IntoIterator<Item = Tool>,
    replies: impl IntoIterator<Item = Reply>,
) -> Scenario {
    let mut scenario = Scenario::new().replies("triage", replies);
    for tool in tools {
        scenario = scenario.agent("triage", |triage| triage.tool(tool));
    }
    scenario
}

/// Returns a reply that calls the tool `pay` for one charge.
fn pay(charge: &str) -> Reply {
    Reply::call("pay", json!({"charge": charge}))
}
