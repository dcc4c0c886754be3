//! Who may mint which token, and what such a token is good for.

use std::time::Duration;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use handover_server::{Authenticator, Identity, Role, Tokens};
use serde_json::json;

use crate::support::{APP, OPERATOR, RequestExt, TestServer};

const HOUR: Duration = Duration::from_secs(3600);

#[tokio::test]
async fn each_token_says_whom_it_stands_for_on_any_server_with_the_same_secrets() {
    let minting = TestServer::start().await;
    let server = TestServer::start().await;

    for (secret, field, role) in [
        (APP, "user", "customer"),
        (OPERATOR, "operator", "operator"),
    ] {
        let request = minting.post(secret, "/tokens", json!({field: "zoë"}));
        let minted = request.expect_json(200).await;

        let me = server.get(minted["token"].as_str().unwrap(), "/me");
        let expected = json!({"role": role, "user": "zoë", "expires_at": minted["expires_at"]});
        assert_eq!(me.expect_json(200).await, expected);
    }
    let expected = json!({"role": "application", "user": null, "expires_at": null});
    assert_eq!(server.get(APP, "/me").expect_json(200).await, expected);
}

#[tokio::test]
async fn only_the_two_secrets_mint_and_each_only_its_own_kind() {
    let server = TestServer::start().await;
    let customer = server.customer("ann").await;
    let named = server.operator("dana").await;
    let pass = Tokens::new(APP, OPERATOR).unwrap().operator_pass(HOUR);

    for token in [OPERATOR, &customer, &named, &pass] {
        let request = server.post(token, "/tokens", json!({"user": "ann"}));
        request.expect_error(403, "forbidden").await;
    }
    for token in [APP, &customer, &named, &pass] {
        let request = server.post(token, "/tokens", json!({"operator": "dana"}));
        request.expect_error(403, "forbidden").await;
    }
}

#[tokio::test]
async fn the_applications_secret_makes_no_operators_token_in_any_place() {
    let server = TestServer::start().await;
    let operator = Identity::new(Role::Operator)
        .with_user("eve")
        .expires_in(HOUR);

    for tokens in [Tokens::new(APP, "guessed"), Tokens::new("other", APP)] {
        let token = tokens.unwrap().mint(&operator).unwrap();
        server.get(&token, "/me").expect_json(401).await;
    }
}

#[tokio::test]
async fn a_request_for_a_token_is_refused_past_each_limit() {
    let server = TestServer::start().await;
    let cases = [
        (400, json!({})),
        (400, json!({"user": "ann", "operator": "dana"})),
        (400, json!({"user": " "})),
        (400, json!({"user": "a\nb"})),
        (400, json!({"user": "a".repeat(257)})),
        (400, json!({"user": "ann", "role": "operator"})),
        (400, json!({"user": "ann", "context": []})),
        (
            413,
            json!({"user": "ann", "context": {"a": "a".repeat(4096)}}),
        ),
        (400, json!({"user": "ann", "expires_in": 0})),
        (400, json!({"user": "ann", "expires_in": -1})),
        (400, json!({"user": "ann", "expires_in": 86_401})),
        (400, json!({"user": "ann", "expires_in": u64::MAX})),
        (200, json!({"user": "ann", "expires_in": 86_400})),
    ];
    for (status, body) in cases {
        server.post(APP, "/tokens", body).expect_json(status).await;
    }
}

#[tokio::test]
async fn the_largest_token_fits_in_the_header_that_a_proxy_allows() {
    let server = TestServer::start().await;

    let largest = json!({"user": "\"".repeat(256), "context": {"a": "a".repeat(4088)}});
    let token = server.mint(APP, largest).await;

    assert!(token.len() < 8000, "{}", token.len());
    server.get(&token, "/me").expect_json(200).await;
}

#[tokio::test]
async fn a_customer_can_neither_read_their_token_nor_change_any_character_of_it() {
    let server = TestServer::start().await;
    let about_ann = json!({"user": "ann", "context": {"risk": "secret"}});
    let token = server.mint(APP, about_ann).await;

    let (_kind, payload) = token.rsplit_once('.').unwrap();
    let bytes = BASE64_URL_SAFE_NO_PAD.decode(payload).unwrap();
    assert!(!String::from_utf8_lossy(&bytes).contains("secret"));

    for (index, character) in token.char_indices() {
        let mut changed = token.clone();
        changed.replace_range(index..=index, if character == 'A' { "B" } else { "A" });
        server.get(&changed, "/me").expect_json(401).await;
        server.get(&token[..index], "/me").expect_json(401).await;
    }
}

#[tokio::test]
async fn every_kind_of_stream_ends_when_its_token_expires_and_the_run_goes_on() {
    let server = TestServer::start().await;
    let lasting = server.customer("ann").await;
    let greeting = server.post(
        &lasting,
        "/threads/followed/messages",
        json!({"text": "hi"}),
    );
    greeting.expect_json(200).await;

    let brief = server
        .mint(APP, json!({"user": "ann", "expires_in": 5}))
        .await;
    let messages = json!([{"id": "m", "role": "user", "content": "wait"}]);
    let chat = json!({"messages": messages, "stream": true});
    let ag_ui = json!({"threadId": "a", "runId": "r", "messages": messages});
    let requests = [
        server.get(&brief, "/threads/followed/events"),
        server.post(&brief, "/threads/t/messages", json!({"text": "wait"})),
        server.post(&brief, "/v1/chat/completions", chat),
        server.post(
            &brief,
            "/v1/responses",
            json!({"input": "wait here", "stream": true}),
        ),
        server.post(&brief, "/ag-ui", ag_ui),
    ];
    let streams = requests.map(|request| request.header("accept", "text/event-stream").text());

    for stream in futures_util::future::join_all(streams).await {
        assert!(
            stream.starts_with("data:") || stream.starts_with("event:"),
            "{stream}"
        );
        assert!(stream.contains("the token has expired"), "{stream}");
    }
    server.open_gate(4);
    server.wait_for_status("completed").await;
}
