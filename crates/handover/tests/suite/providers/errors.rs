//! What a program can learn from a provider's error, and what it must never learn.

use std::error::Error as StdError;
use std::io;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use axum::body::Body;
use axum::response::Response;
use futures_util::stream;
use handover::{Error, Headers, Protocol, Provider};
use serde_json::{Value, json};

use super::failed_run;
use super::server::{
    EVENT_STREAM, JSON, Server, chunked, event_stream, response, vacant_address, with_header,
};
use crate::support::{assert_contains, assert_lacks};

const KEY: &str = "sk-abcdefgh12345678wxyz";

/// The rest of a base URL whose path and query must stay out of errors.
const SECRET_PATH_AND_QUERY: &str = "/hidden-path?key=hidden-query";

/// Returns the error of a run whose only request gets this response.
async fn error_after(response: Response) -> Error {
    let server = Server::start().await;
    server.prepare([response]);
    failed_run(&provider_with_secrets(&server.url)).await
}

fn provider_with_secrets(url: &str) -> Provider {
    let url = format!("{url}{SECRET_PATH_AND_QUERY}");
    let provider = Provider::new("Chat", Protocol::Chat, &url).unwrap();
    provider.api_key(KEY).retries(0)
}

async fn error_of_refused_connection() -> Error {
    let url = format!("http://{}", vacant_address());
    failed_run(&provider_with_secrets(&url)).await
}

/// Returns a response whose connection is closed before its body ends.
fn broken_response() -> Response {
    let chunks = stream::iter([Ok("{"), Err(io::Error::other("the server crashed"))]);
    Response::new(Body::from_stream(chunks))
}

/// Returns the chain of an error's sources, from the nearest to the root.
fn sources(error: &Error) -> Vec<&(dyn StdError + 'static)> {
    let mut sources = Vec::new();
    let mut next = error.source();
    while let Some(source) = next {
        sources.push(source);
        next = source.source();
    }
    sources
}

fn find_source<E: StdError + 'static>(error: &Error) -> Option<&E> {
    sources(error)
        .into_iter()
        .find_map(<dyn StdError>::downcast_ref)
}

#[tokio::test]
async fn a_wrong_key_has_its_status_and_is_not_retryable() {
    let error = error_after(response(401, "{}")).await;

    assert_eq!(error.provider_status(), Some(401));
    assert!(!error.is_retryable());
}

#[tokio::test]
async fn a_rate_limit_or_an_outage_has_its_status_and_is_retryable() {
    for status in [429, 503] {
        let error = error_after(response(status, "{}")).await;

        assert_eq!(error.provider_status(), Some(status));
        assert!(error.is_retryable());
    }
}

#[tokio::test]
async fn a_spent_quota_is_not_retryable_although_its_status_is_429() {
    let body = json!({"error": {"code": "insufficient_quota"}});

    let error = error_after(response(429, body)).await;

    assert_eq!(error.provider_status(), Some(429));
    assert!(!error.is_retryable());
}

#[tokio::test]
async fn a_delay_that_is_too_long_to_wait_for_is_left_to_the_caller() {
    let error = error_after(with_header(response(429, "{}"), "retry-after", "3600")).await;

    assert!(error.is_retryable());
    assert_eq!(error.retry_after(), Some(Duration::from_secs(3600)));
}

#[tokio::test]
async fn an_error_inside_a_stream_has_the_status_that_it_names() {
    let event = json!({"error": {"code": 502, "message": "The upstream server is down."}});

    let error = error_after(event_stream([event])).await;

    assert_eq!(error.provider_status(), Some(502));
    assert!(error.is_retryable());
}

#[tokio::test]
async fn a_refused_connection_is_retryable_and_has_the_io_error_as_a_source() {
    let error = error_of_refused_connection().await;

    let source = find_source::<io::Error>(&error).unwrap();
    assert_eq!(source.kind(), io::ErrorKind::ConnectionRefused);
    assert_eq!(error.provider_status(), None);
    assert!(error.is_retryable());
}

#[tokio::test]
async fn a_lost_connection_is_retryable_and_has_the_clients_error_as_a_source() {
    let error = error_after(broken_response()).await;

    assert!(find_source::<hyper::Error>(&error).is_some());
    assert!(error.is_retryable());
}

#[tokio::test]
async fn unreadable_json_is_not_retryable_and_has_the_parsers_error_as_a_source() {
    for body in ["<html>", r#"{"choices": 7}"#] {
        let error = error_after(response(200, body)).await;

        let source = find_source::<serde_json::Error>(&error).unwrap();
        assert_eq!(source.line(), 1);
        assert!(!error.is_retryable());
    }
}

#[tokio::test]
async fn no_source_shows_the_key_or_the_path_or_query_of_the_url() {
    let echo = format!("{KEY} {SECRET_PATH_AND_QUERY}");
    let wrong_type = json!({"choices": echo});
    let not_utf8 = [b"data: \xff", echo.as_bytes()].concat();
    let errors = [
        error_of_refused_connection().await,
        error_after(broken_response()).await,
        error_after(response(200, &wrong_type)).await,
        error_after(event_stream([&wrong_type])).await,
        error_after(response(200, format!(r#"{{"id": "{echo}"#))).await,
        error_after(chunked(JSON, stream::iter([not_utf8.clone()]))).await,
        error_after(chunked(EVENT_STREAM, stream::iter([not_utf8]))).await,
    ];

    // `Debug` would show the bytes of a body as a list of numbers.
    let key_as_numbers = format!("{:?}", KEY.as_bytes());
    let key_as_numbers = key_as_numbers.trim_matches(['[', ']']);
    for error in &errors {
        assert!(error.source().is_some(), "{error}");
        for source in sources(error) {
            let shown = format!("{source} {source:?}");
            assert_lacks(&shown, KEY);
            assert_lacks(&shown, key_as_numbers);
            assert_lacks(&shown, "hidden");
        }
    }
}

#[tokio::test]
async fn a_key_is_masked_whether_it_is_quoted_whole_or_in_part() {
    let complaint = format!("Bad key {KEY}, or sk-abc*****wxyz, or sk-abcdefgh12…");
    let bodies = [
        json!({"error": {"message": complaint}}).to_string(),
        format!("<p>Bad key:{KEY}</p>"),
    ];

    for body in bodies {
        for status in [200, 401] {
            let shown = error_after(response(status, &body)).await.to_string();

            assert_contains(&shown, "`Chat`");
            assert_contains(&shown, "Bad key");
            assert_lacks(&shown, "abc");
            assert_lacks(&shown, "wxyz");
        }
    }
}

#[tokio::test]
async fn a_token_that_is_computed_anew_for_each_request_is_masked_too() {
    let server = Server::start().await;
    server.prepare([response(401, "The token 0000000000 has expired.")]);
    let issued = AtomicUsize::new(0);
    let headers = Headers::new().computed(move |_: Value| {
        let number = issued.fetch_add(1, Ordering::Relaxed);
        [("x-token", number.to_string().repeat(10))]
    });

    let error = failed_run(&server.provider(Protocol::Chat).headers(headers)).await;

    assert_eq!(server.take_requests()[0].headers["x-token"], "0000000000");
    assert_contains(error.message(), "The token [key] has expired.");
}
