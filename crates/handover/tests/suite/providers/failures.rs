//! Retries, fallbacks, and replies that are cut, malformed or endless.

use std::time::{Duration, Instant};

use futures_util::{StreamExt, stream};
use handover::*;
use serde_json::json;

use super::PROTOCOLS;
use super::server::{Server, chunks, events, status};
use super::speak::says;
use crate::support::Scenario;

fn on(provider: Provider) -> Scenario {
    Scenario::new().agent("triage", |it| it.model(provider.model("m")))
}

async fn failure(provider: Provider) -> String {
    let error = on(provider).thread().send("Hi.").await.unwrap_err();
    assert_eq!(error.code(), Code::Provider);
    error.to_string()
}

#[tokio::test]
async fn a_passing_failure_is_retried_after_the_providers_delay_and_costs_no_turn() {
    let server = Server::start().await;
    let mut busy = status(529, "{}");
    busy.headers_mut().insert("retry-after-ms", 600.into());
    let quota = json!({"error": {"message": "You exceeded your current quota", "details": [{"retryDelay": "0.6s"}]}});
    server.answers([
        busy,
        status(429, quota),
        says("Hi.").plain(Protocol::Gemini),
    ]);
    let start = Instant::now();
    assert_eq!(
        on(server.provider(Protocol::Gemini))
            .send("Hi.")
            .await
            .steps
            .len(),
        1
    );
    assert!(start.elapsed() >= Duration::from_millis(1200));
}

#[tokio::test]
async fn spent_quota_a_long_delay_or_the_servers_word_stop_retries() {
    let server = Server::start().await;
    let with_header = |name, value: &str| {
        let mut answer = status(503, "{}");
        answer
            .headers_mut()
            .insert::<&str>(name, value.parse().unwrap());
        answer
    };
    let spent = [
        json!({"code": "insufficient_quota"}),
        json!({"details": {"error_code": "enforced_spend_limit_reached"}}),
    ];
    let others = [
        status(402, "{}"),
        with_header("retry-after", "3600"),
        with_header("x-should-retry", "false"),
    ];
    for answer in spent
        .map(|error| status(429, json!({"error": error})))
        .into_iter()
        .chain(others)
    {
        failure(server.answers([answer]).provider(Protocol::Chat)).await;
        assert_eq!(server.take().len(), 1);
    }
}

#[tokio::test]
async fn a_cut_stream_is_never_an_answer_and_never_shown_twice() {
    let server = Server::start().await;
    for protocol in PROTOCOLS {
        let cut = || {
            events(
                says("Half")
                    .events(protocol)
                    .split_last()
                    .unwrap()
                    .1
                    .to_vec(),
            )
        };
        let it = on(server.provider(protocol)).agent("triage", |it| {
            it.fallback_model(server.provider(protocol).model("other"))
        });
        server.answers([cut()]);
        let error = it.watch(it.thread().send("Hi.")).await.unwrap_err();
        assert_eq!(
            (
                error.outcome().unwrap().steps[0].finish,
                it.streamed().as_str(),
                server.take().len()
            ),
            (Finish::Error, "Half", 1)
        );

        // With no one watching, nothing was shown, so it is tried again.
        server.answers([cut(), says("Whole.").in_form(protocol, true)]);
        assert_eq!(it.thread().resume().await.unwrap().text(), "Whole.");
        assert!(
            server
                .bodies()
                .iter()
                .all(|body| body.to_string().contains("Hi.") && !body.to_string().contains("Half"))
        );
    }
}

#[tokio::test]
async fn a_fallback_model_answers_in_its_own_protocol_and_is_named_in_the_step() {
    let server = Server::start().await;
    server.answers([status(500, "{}"), says("Hi.").plain(Protocol::Anthropic)]);
    let price = Price {
        input: 2.0,
        output: 10.0,
        cached: Some(1.0),
        cache_write: Some(4.0),
    };
    let fallback = server
        .provider(Protocol::Anthropic)
        .model("big")
        .price(price);
    let outcome = on(server.provider(Protocol::Chat).retries(0))
        .agent("triage", |it| it.fallback_model(fallback))
        .send("Hi.")
        .await;
    assert_eq!(outcome.steps[0].model, "Anthropic/big");
    assert_eq!(
        outcome.cost,
        Some((20.0 * 2.0 + 50.0 + 30.0 * 4.0 + 10.0 * 10.0) / 1e6)
    );
}

#[tokio::test]
async fn a_key_is_masked_whether_it_is_quoted_whole_or_in_part() {
    let (server, key) = (Server::start().await, "sk-abcdefgh12345678wxyz");
    for body in [
        format!(
            r#"{{"error": {{"message": "Bad key {key}, or sk-abc*****wxyz, or sk-abcdefgh12…"}}}}"#
        ),
        format!("<p>Bad key:{key}</p>"),
    ] {
        for code in [200, 401] {
            let message = failure(
                server
                    .answers([status(code, &body)])
                    .provider(Protocol::Chat)
                    .api_key(key),
            )
            .await;
            assert!(
                message.contains("`Chat`")
                    && message.contains("Bad key")
                    && !message.contains("abc")
                    && !message.contains("wxyz"),
                "{message}"
            );
        }
    }
}

#[tokio::test]
async fn malformed_replies_fail_the_run_in_every_protocol() {
    let server = Server::start().await;
    for protocol in PROTOCOLS {
        for body in [
            "",
            "{}",
            "[]",
            "null",
            "<html>",
            r#"{"choices": 7, "output": 7, "content": 7, "candidates": 7}"#,
            &"[".repeat(100_000),
        ] {
            let streamed = chunks(
                "text/event-stream",
                stream::iter([format!("data: {body}\n\n").into_bytes()]),
            );
            for answer in [status(200, body), streamed] {
                assert!(
                    failure(server.answers([answer]).provider(protocol).retries(0))
                        .await
                        .contains(&format!("{protocol:?}"))
                );
            }
        }
    }
}

#[tokio::test]
async fn endless_replies_meet_a_limit_or_the_timeout() {
    let server = Server::start().await;
    let provider = server.provider(Protocol::Chat).retries(0);
    for (content_type, limit) in [
        ("application/json", "16 MiB"),
        ("text/event-stream", "64 MiB"),
    ] {
        server.answers([chunks(content_type, stream::repeat(vec![b':'; 1 << 20]))]);
        assert!(failure(provider.clone()).await.contains(limit));
    }
    let pings = stream::repeat(b": ping\n\n".to_vec()).then(|ping| async {
        tokio::time::sleep(Duration::from_millis(10)).await;
        ping
    });
    server.answers([chunks("text/event-stream", pings)]);
    assert!(
        failure(provider.timeout(Duration::from_millis(100)))
            .await
            .contains("timed out")
    );
}

#[tokio::test]
async fn an_unreachable_server_and_a_missing_key_say_so_and_keep_the_message() {
    let vacated = std::net::TcpListener::bind("127.0.0.1:0")
        .unwrap()
        .local_addr()
        .unwrap();
    let provider = Provider::new(
        "local",
        Protocol::Chat,
        &format!("http://{vacated}/v1?key=hidden"),
    )
    .unwrap()
    .retries(0);
    let message = failure(provider.clone()).await;
    assert!(
        message.contains(&format!("could not be reached at http://{vacated}"))
            && !message.contains("hidden"),
        "{message}"
    );

    let it = on(provider.api_key_env("HANDOVER_NO_SUCH_KEY"));
    assert_eq!(
        it.thread().send("Hi.").await.unwrap_err().code(),
        Code::MissingKey
    );
    assert!(it.log().await.contains("Hi."));
}

#[tokio::test]
async fn each_providers_words_for_too_long_a_context_trim_the_view() {
    let server = Server::start().await;
    let complaints = [
        "This model's maximum context length is 8192 tokens.",
        "Your input exceeds the context window of this model.",
        "prompt is too long: 210000 tokens > 200000 maximum",
        "The input token count (1200000) exceeds the maximum number of tokens allowed (1048576).",
    ];
    for (protocol, message) in PROTOCOLS.into_iter().zip(complaints) {
        server.answers([
            status(400, json!({"error": {"message": message}})),
            says("Hi.").plain(protocol),
        ]);
        on(server.provider(protocol))
            .thread()
            .send("Now.")
            .history([Message::user("Old."), Message::assistant("Yes.")])
            .await
            .unwrap();
        assert!(!server.bodies()[1].to_string().contains("Old."));
    }
}

#[tokio::test]
async fn an_error_never_quotes_the_models_unchecked_text() {
    let server = Server::start().await;
    let choice = |finish| json!([{"message": {"content": "tulip"}, "finish_reason": finish}]);
    let bodies = [
        json!({"choices": choice("error")}),
        json!({"choices": choice("stop"), "usage": "tulip"}),
        json!({"content": "tulip"}),
    ];
    for body in bodies {
        assert!(
            !failure(
                server
                    .answers([status(200, body)])
                    .provider(Protocol::Chat)
                    .retries(0)
            )
            .await
            .contains("tulip")
        );
    }
}
