//! The two tokens: which routes each opens, and what each may see.

use std::time::Duration;

use handover_server::Tokens;
use reqwest::Method;
use serde_json::{Value, json};

use crate::support::{APP, OPERATOR, RequestExt, TestServer};

const HOUR: Duration = Duration::from_secs(60 * 60);

#[tokio::test]
async fn every_route_in_the_document_asks_for_the_token_that_it_says() {
    let server = TestServer::start().await;
    let mut document = server.get(APP, "/openapi.json").expect_json(200).await;
    let paths = document["paths"].as_object_mut().unwrap();
    paths.shift_remove("/healthz");

    let customer = server.customer("ann").await;
    let mut for_operators_only = Vec::new();
    for (template, operations) in paths {
        let path = template.replace(['{', '}'], "");
        for (method, operation) in operations.as_object().unwrap() {
            let method: Method = method.to_uppercase().parse().unwrap();

            let as_stranger = server.request("wrong", method.clone(), &path);
            as_stranger.expect_error(401, "unauthorized").await;

            if operation["security"][0] != json!({"customer": []}) {
                let as_customer = server.request(&customer, method.clone(), &path);
                as_customer.expect_error(403, "forbidden").await;
            }
            if operation["security"] == json!([{"operator": []}]) {
                let as_application = server.request(APP, method, &path);
                as_application.expect_error(403, "forbidden").await;
                for_operators_only.push(operation["operationId"].as_str().unwrap());
            }
        }
    }

    let expected = [
        "deleteThread",
        "reply",
        "reassign",
        "settle",
        "getPrompt",
        "getTeam",
        "getTeamGraph",
        "getReport",
        "getMetrics",
    ];
    assert_eq!(for_operators_only, expected);
}

#[tokio::test]
async fn the_health_check_needs_no_token_but_an_unknown_route_does() {
    let server = TestServer::start().await;

    server.get("wrong", "/healthz").expect_json(200).await;

    let unknown = server.get("wrong", "/nothing");
    unknown.expect_error(401, "unauthorized").await;
}

#[tokio::test]
async fn the_page_needs_no_token_and_finds_its_files_wherever_it_is_mounted() {
    let server = TestServer::start().await;

    let page = server.get("none", "").send().await.unwrap();
    let policy = page.headers()["content-security-policy"].to_str().unwrap();
    assert!(policy.starts_with("default-src 'none'"));

    let script_url = page.url().join("page/main.js").unwrap();
    assert_eq!(script_url.as_str(), format!("{}/page/main.js", server.url));

    let script = server.get("none", "/page/main.js").send().await.unwrap();
    assert_eq!(script.status(), 200);
}

#[tokio::test]
async fn a_pass_stands_in_for_the_operators_token() {
    let server = TestServer::start().await;

    let pass = Tokens::new(APP, OPERATOR).unwrap().operator_pass(HOUR);

    server.get(&pass, "/threads").expect_json(200).await;
}

#[tokio::test]
async fn a_pass_is_refused_if_it_has_expired_was_changed_or_is_another_servers() {
    let server = TestServer::start().await;
    let tokens = Tokens::new(APP, OPERATOR).unwrap();

    let expired = tokens.operator_pass(Duration::ZERO);
    let changed = format!("9{}", tokens.operator_pass(HOUR));
    let foreign = Tokens::new(APP, "another").unwrap().operator_pass(HOUR);

    for pass in [expired, changed, foreign] {
        server.get(&pass, "/threads").expect_json(401).await;
    }
}

#[test]
fn tokens_must_differ_and_must_not_be_empty() {
    assert!(Tokens::new("same", "same").is_err());
    assert!(Tokens::new("", "a").is_err());
}

/// Puts secrets through every kind of run, and returns each response that an application gets.
async fn responses_to_an_application(server: &TestServer) -> [Value; 6] {
    let message = json!({"text": "refund", "context": {"a": "secret"}});
    let refund = server.post(APP, "/threads/t/messages", message);
    let suspended = refund.expect_json(200).await;
    let call = &suspended["pending"][0];
    assert_eq!(call["tool"], "refund");

    let decision = json!({"approve": true, "calls": [call["id"]], "reason": "secret note"});
    let approval = server.post(OPERATOR, "/threads/t/decisions", decision);
    approval.expect_json(200).await;

    let streamed = server.message("ask_clerk").events().await.read_run().await;

    let messages = json!([{"id": "m", "role": "user", "content": "ask_clerk"}]);
    let input = json!({"threadId": "t", "runId": "r", "messages": messages});
    let mut ag_ui_stream = server.post(APP, "/ag-ui", input).events().await;
    let ag_ui = ag_ui_stream.read_run().await;

    let failed = server.message("fail").expect_json(200).await;
    let thread = server.get(APP, "/threads/t").expect_json(200).await;
    let replay = server
        .get(APP, "/threads/t/events?follow=false")
        .text()
        .await;

    [suspended, streamed, ag_ui, failed, thread, replay.into()]
}

#[tokio::test]
async fn an_application_sees_the_names_of_tools_and_nothing_that_went_through_them() {
    let server = TestServer::start().await;

    for response in responses_to_an_application(&server).await {
        assert!(!response.to_string().contains("secret"), "{response}");
    }
}

#[tokio::test]
async fn with_show_tools_an_application_sees_what_went_through_them_too() {
    let builder = TestServer::builder().configure(|server| server.show_tools(true));
    let server = builder.start().await;

    for response in responses_to_an_application(&server).await {
        assert!(response.to_string().contains("secret"), "{response}");
    }
}

#[tokio::test]
async fn an_application_learns_whether_to_retry_a_run_and_an_operator_the_providers_status() {
    let server = TestServer::start().await;

    let outcome = server.message("fail").expect_json(200).await;

    assert_eq!(outcome["error"]["retryable"], true);
    assert_eq!(outcome["error"].get("provider_status"), None);
    let for_operators = server.thread().await;
    assert_eq!(for_operators["outcome"]["error"]["provider_status"], 503);
}

#[tokio::test]
async fn the_document_keeps_the_schema_names_that_generated_clients_use() {
    let server = TestServer::start().await;

    let document = server.get(APP, "/openapi.json").expect_json(200).await;

    let schemas = &document["components"]["schemas"];
    for name in ["Failure", "Line", "Shown", "Standing", "Team", "Thread"] {
        assert!(schemas[name].is_object(), "there is no schema `{name}`");
    }
    let required = &schemas["Error"]["required"];
    assert_eq!(*required, json!(["code", "message", "hint"]));
}
