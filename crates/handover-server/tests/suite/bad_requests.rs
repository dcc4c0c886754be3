//! A bad request gets JSON with a code, and stores nothing.

use serde_json::json;

use crate::support::{APP, OPERATOR, RequestExt, TestServer};

const MIB: usize = 1024 * 1024;

/// Sends a message with this body to a new server, and asserts how it is refused.
async fn assert_refused(body: impl Into<reqwest::Body>, status: u16, code: &str) {
    let server = TestServer::start().await;

    let request = server.message("").body(body);
    request.expect_error(status, code).await;

    assert_eq!(server.store.list(None).await.unwrap(), []);
}

#[tokio::test]
async fn a_body_that_is_not_a_message_is_invalid() {
    let bodies = [
        "",
        r#"{"text": 7}"#,
        r#"{"text": "a", "when-busy": "queue"}"#,
        r#"{"attachments": [{"name": "a", "media_type": "image/png", "data": "!"}]}"#,
    ];

    for body in bodies {
        assert_refused(body, 400, "invalid_input").await;
    }
}

#[tokio::test]
async fn a_context_must_be_an_object() {
    let body = r#"{"text": "a", "context": []}"#;

    assert_refused(body, 400, "invalid_context").await;
}

#[tokio::test]
async fn a_context_must_not_be_nested_too_deeply() {
    let nested = format!("{}1{}", "[".repeat(9999), "]".repeat(9999));
    let body = format!(r#"{{"text": "a", "context": {{"a": {nested}}}}}"#);

    assert_refused(body, 400, "invalid_context").await;
}

#[tokio::test]
async fn too_many_values_too_long_a_text_and_too_many_bytes_are_too_large() {
    let many_values = json!({"text": "a", "context": {"a": vec![0; 200_000]}}).to_string();
    let long_text = json!({"text": "x".repeat(2 * MIB)}).to_string();
    let many_bytes = " ".repeat(40 * MIB);

    for body in [many_values, long_text, many_bytes] {
        assert_refused(body, 413, "too_large").await;
    }
}

#[tokio::test]
async fn a_bad_id_or_query_is_invalid() {
    let server = TestServer::start().await;
    let paths = [
        "/threads/%00",
        "/threads/%ff",
        "/threads?limit=0",
        "/threads?status=odd",
        "/threads?cursor=x",
    ];

    for path in paths {
        let request = server.get(OPERATOR, path);
        request.expect_error(400, "invalid_input").await;
    }

    assert_eq!(server.store.list(None).await.unwrap(), []);
}

#[tokio::test]
async fn an_unknown_thread_route_or_method_is_not_found() {
    let server = TestServer::start().await;

    let unknown_thread = server.get(APP, "/threads/t/events");
    unknown_thread.expect_error(404, "unknown_thread").await;

    let unknown_route = server.get(APP, "/nothing");
    unknown_route.expect_error(404, "not_found").await;

    let wrong_method = server.get(APP, "/ag-ui");
    wrong_method.expect_error(405, "not_found").await;

    assert_eq!(server.store.list(None).await.unwrap(), []);
}

#[tokio::test]
async fn half_an_emoji_is_no_reason_to_refuse_a_message() {
    let server = TestServer::start().await;
    let body = r#"{"text": "Cut \ud83d", "context": {"name": "\ude00"}}"#;

    let response = server.message("").body(body).send().await.unwrap();

    assert_eq!(response.status(), 200);
    assert!(server.conversation().await[0].ends_with("Cut \u{fffd}"));
}
