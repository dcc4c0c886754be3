//! Guardrails that ask a server.

use axum::Router;
use axum::http::{HeaderMap, StatusCode};
use axum::routing::{MethodRouter, post};
use handover::{Guardrail, Headers};
use serde_json::json;
use tokio::net::TcpListener;

use super::{block_reason, failure_of};
use crate::support::assert_contains;

const KEY: &str = "tulip-tulip-tulip";

async fn guardrail_with(handler: MethodRouter) -> Guardrail {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(axum::serve(listener, Router::new().route("/", handler)).into_future());

    Guardrail::url("policy", &url, Headers::new().set("x-api-key", KEY)).unwrap()
}

async fn answering(status: u16, body: &'static str) -> Guardrail {
    let status = StatusCode::from_u16(status).unwrap();
    guardrail_with(post(async move || (status, body))).await
}

#[tokio::test]
async fn a_server_gets_the_text_and_where_it_comes_from_and_its_key_is_not_kept() {
    let handler = post(async |headers: HeaderMap, text: String| {
        let names = ["handover-stage", "handover-agent", "x-api-key"];
        let values = names.map(|name| headers[name].to_str().unwrap());
        json!({"verdict": "block", "reason": format!("{text} {}", values.join(" "))}).to_string()
    });

    let reason = block_reason(guardrail_with(handler).await, "Hé").await;

    assert_eq!(reason.unwrap(), "Hé input triage [key]");
}

#[tokio::test]
async fn a_server_allows_by_a_verdict_or_by_silence() {
    for (status, body) in [(200, r#"{"verdict": "allow"}"#), (204, "")] {
        let guardrail = answering(status, body).await;

        assert_eq!(block_reason(guardrail, "Hi.").await, None);
    }
}

#[tokio::test]
async fn a_block_counts_under_any_status() {
    let guardrail = answering(403, r#"{"verdict": "block", "reason": "no"}"#).await;

    assert_eq!(block_reason(guardrail, "Hi.").await.unwrap(), "no");
}

#[tokio::test]
async fn any_other_answer_lets_nothing_through_and_fails_the_run() {
    let answers = [
        (200, "<html>Sign in</html>", "no verdict such as"),
        (401, "", "401"),
        (302, "", "302"),
        (500, r#"{"verdict": "allow"}"#, "500"),
    ];

    for (status, body, explanation) in answers {
        let reason = failure_of(answering(status, body).await, "Hi.").await;

        assert_contains(&reason, explanation);
    }
}
