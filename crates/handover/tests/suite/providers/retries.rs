//! Which failures of a provider are tried again, and on which model.

use std::time::{Duration, Instant};

use handover::{Deltas, Finish, Message, Model, Price, Protocol, Rejection};
use serde_json::json;

use super::replies::says;
use super::server::{Server, event_stream, response, with_header};
use super::{PROTOCOLS, failed_run, greet, team_on};
use crate::support::{assert_contains, assert_lacks};

#[tokio::test]
async fn a_transient_failure_is_retried_after_the_providers_delay_and_costs_no_turn() {
    let server = Server::start().await;
    let rate_limit = json!({"error": {
        "message": "You exceeded your current quota",
        "details": [{"retryDelay": "0.6s"}],
    }});
    server.prepare([
        with_header(response(529, "{}"), "retry-after-ms", "600"),
        response(429, rate_limit),
        says("Hi.").whole(Protocol::Gemini),
    ]);
    let scenario = team_on(&server.provider(Protocol::Gemini));

    let start = Instant::now();
    let outcome = scenario.send("Hi.").await;

    assert_eq!(outcome.steps.len(), 1);
    assert!(start.elapsed() >= Duration::from_millis(1200));
}

#[tokio::test]
async fn a_spent_quota_a_long_delay_or_the_servers_advice_stops_retries() {
    let server = Server::start().await;
    let spend_limit = json!({"details": {"error_code": "enforced_spend_limit_reached"}});
    let final_responses = [
        response(429, json!({"error": {"code": "insufficient_quota"}})),
        response(429, json!({"error": spend_limit})),
        response(402, "{}"),
        with_header(response(503, "{}"), "retry-after", "3600"),
        with_header(response(503, "{}"), "x-should-retry", "false"),
    ];

    for final_response in final_responses {
        server.prepare([final_response]);

        failed_run(&server.provider(Protocol::Chat)).await;

        assert_eq!(server.take_requests().len(), 1);
    }
}

#[tokio::test]
async fn a_refusal_that_may_mean_too_long_is_returned_at_once() {
    let server = Server::start().await;
    let model = Model::from(server.provider(Protocol::Chat).model("m"));
    let too_large =
        "Request too large for m on tokens per min (TPM): Limit 30000, Requested 40000.";
    let cases = [
        (429, too_large, Rejection::TooLong),
        (413, "", Rejection::TooLong),
        (
            400,
            "Your request exceeded model token limit",
            Rejection::Invalid,
        ),
        (424, "No.", Rejection::Invalid),
    ];

    for (status, message, rejection) in cases {
        let refusal = response(status, json!({"error": {"message": message}}));
        server.prepare([with_header(refusal, "retry-after", "1")]);

        let failure = greet(&model, &Deltas::none()).await.unwrap_err();

        assert_eq!(failure.rejection, Some(rejection));
        assert_eq!(server.take_requests().len(), 1);
    }
}

#[tokio::test]
async fn a_call_that_the_server_could_not_parse_is_asked_for_again() {
    let server = Server::start().await;
    let error = json!({"error": {"code": "tool_use_failed", "failed_generation": "my api key"}});
    let mut gemini_reason = says("").body(Protocol::Chat);
    gemini_reason["choices"][0]["finish_reason"] =
        "function_call_filter: MALFORMED_FUNCTION_CALL".into();

    for failure in [
        response(400, &error),
        event_stream([&error]),
        response(200, gemini_reason),
    ] {
        server.prepare([failure, says("Hi.").whole(Protocol::Chat)]);

        let outcome = team_on(&server.builtin_provider("groq")).send("Hi.").await;

        assert_eq!(outcome.text(), "Hi.");
    }
}

#[tokio::test]
async fn a_cut_stream_is_never_an_answer_and_never_shown_twice() {
    let server = Server::start().await;
    for protocol in PROTOCOLS {
        let provider = server.provider(protocol);
        let fallback = provider.model("other");
        let scenario = team_on(&provider).agent("triage", |agent| agent.fallback_model(fallback));

        // The user has seen text, so neither the model nor its fallback is asked again.
        server.prepare([says("Half").cut_short(protocol)]);
        let run = scenario.watch(scenario.thread().send("Hi."));
        let error = run.await.unwrap_err();

        assert_eq!(error.outcome().unwrap().steps[0].finish, Finish::Error);
        assert_eq!(scenario.streamed(), "Half");
        assert_eq!(server.take_requests().len(), 1);

        // With no one watching, nothing is shown, so a second cut stream is tried again.
        server.prepare([
            says("Half").cut_short(protocol),
            says("Whole.").streamed(protocol),
        ]);
        let outcome = scenario.thread().resume().await.unwrap();

        assert_eq!(outcome.text(), "Whole.");
        for body in server.take_bodies() {
            assert_contains(&body.to_string(), "Hi.");
            assert_lacks(&body.to_string(), "Half");
        }
    }
}

#[tokio::test]
async fn a_fallback_model_answers_in_its_own_protocol_and_is_named_in_the_step() {
    let server = Server::start().await;
    server.prepare([response(500, "{}"), says("Hi.").whole(Protocol::Anthropic)]);
    let price = Price {
        input: 2.0,
        output: 10.0,
        cached: Some(1.0),
        cache_write: Some(4.0),
    };
    let fallback = server.provider(Protocol::Anthropic).model("big");
    let scenario = team_on(&server.provider(Protocol::Chat).retries(0)).agent("triage", |agent| {
        agent.fallback_model(fallback.price(price))
    });

    let outcome = scenario.send("Hi.").await;

    assert_eq!(outcome.steps[0].model, "Anthropic/big");
    // The reply has 20 uncached tokens, 50 read from the cache, 30 written to it, and 10 of output.
    let cost = (20.0 * 2.0 + 50.0 * 1.0 + 30.0 * 4.0 + 10.0 * 10.0) / 1e6;
    assert_eq!(outcome.cost, Some(cost));
}

#[tokio::test]
async fn each_providers_complaint_about_too_long_a_context_trims_the_view() {
    let server = Server::start().await;
    let complaints = [
        "This model's maximum context length is 8192 tokens.",
        "Your input exceeds the context window of this model.",
        "prompt is too long: 210000 tokens > 200000 maximum",
        "The input token count (1200000) exceeds the maximum number of tokens allowed (1048576).",
    ];

    for (protocol, complaint) in PROTOCOLS.into_iter().zip(complaints) {
        server.prepare([
            response(400, json!({"error": {"message": complaint}})),
            says("Hi.").whole(protocol),
        ]);
        let thread = team_on(&server.provider(protocol)).thread();
        let history = [Message::user("Old."), Message::assistant("Yes.")];

        thread.send("Now.").history(history).await.unwrap();

        assert_lacks(&server.take_bodies()[1].to_string(), "Old.");
    }
}
