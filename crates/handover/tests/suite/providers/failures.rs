//! Servers that cannot be reached, and replies that are malformed or endless.

use std::time::Duration;

use futures_util::{StreamExt, stream};
use handover::{Code, Protocol, Provider};
use serde_json::json;

use super::server::{EVENT_STREAM, JSON, Server, chunked, event_stream, response, vacant_address};
use super::{PROTOCOLS, failed_run, team_on};
use crate::support::{assert_contains, assert_lacks};

#[tokio::test]
async fn malformed_replies_fail_the_run_in_every_protocol() {
    let server = Server::start().await;
    let deeply_nested = "[".repeat(100_000);
    let wrong_types = r#"{"choices": 7, "output": 7, "content": 7, "candidates": 7}"#;
    let bodies = [
        "",
        "{}",
        "[]",
        "null",
        "<html>",
        wrong_types,
        &deeply_nested,
    ];

    for protocol in PROTOCOLS {
        let provider = server.provider(protocol).retries(0);
        for body in bodies {
            for malformed in [response(200, body), event_stream([body])] {
                server.prepare([malformed]);

                let error = failed_run(&provider).await;

                assert_contains(error.message(), &format!("{protocol:?}"));
            }
        }
    }
}

#[tokio::test]
async fn an_endless_reply_meets_a_limit() {
    let server = Server::start().await;
    let provider = server.provider(Protocol::Chat).retries(0);

    for (content_type, limit) in [(JSON, "16 MiB"), (EVENT_STREAM, "64 MiB")] {
        let mebibyte = vec![b':'; 1 << 20];
        server.prepare([chunked(content_type, stream::repeat(mebibyte))]);

        let error = failed_run(&provider).await;

        assert_contains(error.message(), limit);
    }
}

#[tokio::test]
async fn a_stream_of_endless_pings_meets_the_timeout() {
    let server = Server::start().await;
    let pings = stream::repeat(b": ping\n\n".to_vec()).then(async |ping| {
        tokio::time::sleep(Duration::from_millis(10)).await;
        ping
    });
    server.prepare([chunked(EVENT_STREAM, pings)]);
    let provider = server
        .provider(Protocol::Chat)
        .retries(0)
        .timeout(Duration::from_millis(100));

    let error = failed_run(&provider).await;

    assert_contains(error.message(), "timed out");
    assert!(error.is_retryable());
}

#[tokio::test]
async fn an_unreachable_server_is_named_without_the_rest_of_its_url() {
    let origin = format!("http://{}", vacant_address());
    let provider = Provider::new("local", Protocol::Chat, &format!("{origin}/v1?key=hidden"));

    let error = failed_run(&provider.unwrap().retries(0)).await;

    let expected = format!("could not be reached at {origin}");
    assert_contains(error.message(), &expected);
    assert_lacks(&error.to_string(), "hidden");
}

#[tokio::test]
async fn a_missing_key_fails_the_run_and_keeps_the_message() {
    let server = Server::start().await;
    let provider = server.provider(Protocol::Chat);
    let scenario = team_on(&provider.api_key_env("HANDOVER_NO_SUCH_KEY"));

    let error = scenario.thread().send("Hi.").await.unwrap_err();

    assert_eq!(error.code(), Code::MissingKey);
    assert_contains(&scenario.log().await, "Hi.");
}

#[tokio::test]
async fn an_error_never_quotes_the_models_unchecked_text() {
    let server = Server::start().await;
    let message = json!({"content": "tulip"});
    let bodies = [
        json!({"choices": [{"message": message, "finish_reason": "error"}]}),
        json!({"choices": [{"message": message, "finish_reason": "stop"}], "usage": "tulip"}),
        message,
    ];

    for body in bodies {
        server.prepare([response(200, body)]);

        let error = failed_run(&server.provider(Protocol::Chat).retries(0)).await;

        assert_lacks(&error.to_string(), "tulip");
    }
}
