//! What applications are told of errors that stop a run, and of the people on duty.

use std::sync::atomic::{AtomicBool, Ordering};

use handover::{
    Agent, Code, Error, Reply, Script, Team, Tool, ToolSource, ToolsRequest, async_trait,
};
use serde_json::json;

use crate::support::{APP, OPERATOR, RequestExt, Shop, TestServer};

/// A tool server that lists its one tool once, and is down from then on.
#[derive(Default)]
struct DyingSource {
    is_down: AtomicBool,
}

#[async_trait]
impl ToolSource for DyingSource {
    async fn tools(&self, _request: &ToolsRequest) -> Result<Vec<Tool>, Error> {
        if self.is_down.swap(true, Ordering::SeqCst) {
            return Err(Error::new(Code::Tool, "its stderr is secret", "restart it"));
        }
        Ok(vec![Tool::new("refund", async || "done").needs_approval()])
    }
}

/// Starts a server whose thread `t` has an approved call, for which the tool server is needed.
async fn server_with_stalled_run() -> TestServer {
    let script = Script::from_fn(|_| Ok(Reply::call("refund", "{}")));
    let agent = Agent::new("billing").tool_source(DyingSource::default());
    let team = Team::builder(script).root(agent);
    let server = TestServer::builder().team(team).start().await;

    let chat = json!([{"role": "user", "content": "refund"}]);
    let first = server.chat(chat).header("x-thread-id", "t");
    first.header("idempotency-key", "r/m").text().await;

    let call = &server.thread().await["pending"][0]["id"];
    let decision = json!({"approve": true, "calls": [call]});
    let told = server.post(OPERATOR, "/threads/t/decisions", decision);
    assert!(told.text().await.contains("its stderr is secret"));
    server
}

#[tokio::test]
async fn the_cause_of_a_stalled_run_reaches_no_application_by_any_route() {
    let server = server_with_stalled_run().await;
    let messages = json!([{"id": "m", "role": "user", "content": "refund"}]);
    let run_input = json!({"threadId": "t", "runId": "r", "messages": messages});
    let routes = [
        ("/threads/t/resume", json!({})),
        ("/threads/t/messages", json!({"text": "refund"})),
        ("/v1/chat/completions", json!({"messages": messages})),
        (
            "/v1/chat/completions",
            json!({"messages": messages, "stream": true}),
        ),
        ("/ag-ui", run_input),
    ];

    for (path, body) in routes {
        for accepted in ["application/json", "text/event-stream"] {
            let request = server.post(APP, path, body.clone());
            let mut request = request
                .header("accept", accepted)
                .header("x-thread-id", "t");
            // A message finishes its run under the same key, while a repeated resume does nothing.
            if !path.ends_with("resume") {
                request = request.header("idempotency-key", "r/m");
            }
            let told = request.text().await;

            assert!(told.contains("a tool failed"), "{path}: {told}");
            assert!(!told.contains("secret"), "{path}: {told}");
        }
    }
}

#[tokio::test]
async fn the_names_of_staff_reach_operators_only() {
    let Shop { server, .. } = Shop::open().await;
    let outcome = server.message("refund").expect_json(200).await;
    let call = &outcome["pending"][0]["id"];
    let decision = json!({"approve": false, "calls": [call], "by": "operator-17"});
    let decide = server.post(OPERATOR, "/threads/t/decisions", decision);
    decide.expect_json(200).await;

    for path in ["/threads/t", "/threads/t/events?follow=false"] {
        let for_operators = server.get(OPERATOR, path).text().await;
        let for_applications = server.get(APP, path).text().await;

        assert!(for_operators.contains("operator-17"));
        assert!(!for_applications.contains("operator-17"));
    }
}
