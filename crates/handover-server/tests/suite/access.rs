//! Tokens, what each may see, and bad requests.

use std::time::Duration;

use handover::Store;
use handover_server::Tokens;
use serde_json::json;

use crate::support::*;

#[tokio::test]
async fn every_route_in_the_document_asks_for_the_token_that_it_says() {
    let desk = Desk::open().await;
    let document = desk.get(APP, "/openapi.json").gives(200).await;
    let mut operators_only = Vec::new();
    for (path, methods) in document["paths"]
        .as_object()
        .unwrap()
        .iter()
        .filter(|(path, _)| *path != "/healthz")
    {
        for (method, operation) in methods.as_object().unwrap() {
            let request = |token| {
                desk.request(
                    token,
                    method.to_uppercase().parse().unwrap(),
                    &path.replace(['{', '}'], ""),
                )
            };
            request("wrong").fails_with(401, "unauthorized").await;
            if operation["security"].as_array().unwrap().len() == 1 {
                request(APP).fails_with(403, "forbidden").await;
                operators_only.push(operation["operationId"].as_str().unwrap());
            }
        }
    }
    let expected = [
        "deleteThread",
        "decide",
        "reply",
        "reassign",
        "getPrompt",
        "listThreads",
        "getTeam",
        "getMetrics",
    ];
    assert_eq!(operators_only, expected);
    desk.get("wrong", "/healthz").gives(200).await;
    desk.get("wrong", "/nothing")
        .fails_with(401, "unauthorized")
        .await;
}

#[tokio::test]
async fn a_pass_stands_in_for_the_operator_until_it_expires() {
    let (desk, hour) = (Desk::open().await, Duration::from_secs(3600));
    let tokens = Tokens::new(APP, OPERATOR).unwrap();
    desk.get(&tokens.operator_pass(hour), "/threads")
        .gives(200)
        .await;
    let others = Tokens::new(APP, "another").unwrap().operator_pass(hour);
    for pass in [
        tokens.operator_pass(Duration::ZERO),
        format!("9{}", tokens.operator_pass(hour)),
        others,
    ] {
        desk.get(&pass, "/threads").gives(401).await;
    }
    assert!(Tokens::new("same", "same").is_err() && Tokens::new("", "a").is_err());
}

#[tokio::test]
async fn an_application_sees_the_names_of_tools_and_nothing_that_went_through_them() {
    for show_tools in [false, true] {
        let desk = Desk::with(
            Store::memory(),
            |team| team,
            |server| server.show_tools(show_tools),
        )
        .await;
        let waiting = desk.post(
            APP,
            "/threads/t/messages",
            json!({"text": "refund", "context": {"a": "secret"}}),
        );
        let waiting = waiting.gives(200).await;
        assert_eq!(waiting["pending"][0]["tool"], "refund");
        let decision = json!({"approve": true, "calls": [waiting["pending"][0]["id"]], "reason": "secret note"});
        desk.post(OPERATOR, "/threads/t/decisions", decision)
            .gives(200)
            .await;

        let ag_ui = json!({"threadId": "t", "runId": "r", "messages": [{"id": "m", "role": "user", "content": "ask_clerk"}]});
        let seen = [
            waiting,
            desk.send("ask_clerk").stream().await.run().await.into(),
            desk.post(APP, "/ag-ui", ag_ui)
                .stream()
                .await
                .run()
                .await
                .into(),
            desk.send("fail").gives(200).await,
            desk.get(APP, "/threads/t").gives(200).await,
            desk.get(APP, "/threads/t/events?follow=false")
                .send()
                .await
                .unwrap()
                .text()
                .await
                .unwrap()
                .into(),
        ];
        assert_eq!(
            seen.map(|it| it.to_string().contains("secret")),
            [show_tools; 6]
        );
    }
}

#[tokio::test]
async fn a_bad_request_gets_json_with_a_code_and_stores_nothing() {
    let desk = Desk::open().await;
    let deep = format!(
        r#"{{"text": "a", "context": {{"a": {}1{}}}}}"#,
        "[".repeat(9999),
        "]".repeat(9999)
    );
    let bodies = [
        ("", 400, "invalid_input"),
        (r#"{"text": 7}"#, 400, "invalid_input"),
        (
            r#"{"text": "a", "when-busy": "queue"}"#,
            400,
            "invalid_input",
        ),
        (r#"{"text": "a", "context": []}"#, 400, "invalid_context"),
        (&deep, 400, "invalid_context"),
        (
            r#"{"attachments": [{"name": "a", "media_type": "image/png", "data": "!"}]}"#,
            400,
            "invalid_input",
        ),
        (
            &json!({"text": "a", "context": {"a": vec![0; 200_000]}}).to_string(),
            413,
            "too_large",
        ),
        (
            &json!({"text": "x".repeat(2 << 20)}).to_string(),
            413,
            "too_large",
        ),
    ];
    for (body, status, code) in bodies {
        desk.send("")
            .body(body.to_owned())
            .fails_with(status, code)
            .await;
    }
    desk.send("a")
        .body(vec![b' '; 40 << 20])
        .fails_with(413, "too_large")
        .await;
    for path in [
        "/threads/%00",
        "/threads/%ff",
        "/threads?limit=0",
        "/threads?status=odd",
        "/threads?cursor=x",
    ] {
        desk.get(OPERATOR, path)
            .fails_with(400, "invalid_input")
            .await;
    }
    desk.get(APP, "/threads/t/events")
        .fails_with(404, "unknown_thread")
        .await;
    desk.get(APP, "/nothing").fails_with(404, "not_found").await;
    desk.get(APP, "/ag-ui").fails_with(405, "not_found").await;
    assert_eq!(desk.store.list(None).await.unwrap(), []);
}

#[tokio::test]
async fn a_full_server_refuses_runs_but_not_a_cancel() {
    let desk = Desk::with(Store::memory(), |team| team, |server| server.max_runs(1)).await;
    let mut held = desk.hold_a_run().await;
    let another = || desk.post(APP, "/threads/other/messages", json!({"text": "hello"}));
    another().fails_with(429, "overloaded").await;
    desk.post(APP, "/threads/t/cancel", json!({}))
        .gives(200)
        .await;
    while held.next().await.is_some() {}
    another().gives(200).await;
}

#[tokio::test]
async fn the_page_needs_no_token_and_finds_its_files_wherever_it_is_mounted() {
    let desk = Desk::open().await;
    let page = desk.get("none", "").send().await.unwrap();
    assert!(
        page.headers()["content-security-policy"]
            .to_str()
            .unwrap()
            .starts_with("default-src 'none'")
    );
    let script = page.url().join("page/main.js").unwrap();
    assert_eq!(script.as_str(), format!("{}/page/main.js", desk.url));
    assert_eq!(
        desk.get("none", "/page/main.js")
            .send()
            .await
            .unwrap()
            .status(),
        200
    );
}
