//! What a model learns from a refusal, and when it learns nothing.

use axum::response::Response;
use handover::{Deltas, Message, Model, ModelError, Protocol, Reply, Request};
use serde_json::{Value, json};

use super::replies::says;
use super::server::{Server, response};
use super::{greet, team_on};

const NO_TOOLS_ON_CHAT: &str = "Function tools with reasoning_effort are not supported for m in \
    /v1/chat/completions. To use function tools, use /v1/responses or set reasoning_effort to 'none'.";
const NO_TEMPERATURE: &str =
    "Unsupported parameter: 'temperature' is not supported with this model.";

fn refusal(message: &str) -> Response {
    response(400, json!({"error": {"message": message}}))
}

/// Sends a request that has a temperature and a limit of 20,000 tokens, and listens to its text.
async fn ask(model: &Model) -> Result<Reply, ModelError> {
    let mut request = Request::new("", [Message::user("Hi."), Message::assistant("Yes?")]);
    request.settings.temperature = Some(0.5);
    request.settings.max_tokens = Some(20_000);
    model.complete(&request, &Deltas::to(&|_| {})).await
}

/// Checks that a refusal changes a field, in the next request and in the one after it.
async fn assert_teaches(protocol: Protocol, message: &str, field: &str, expected: Option<Value>) {
    let server = Server::start().await;
    let answer = || says("Hi.").whole(protocol);
    server.prepare([refusal(message), answer(), answer()]);
    let model = Model::from(server.provider(protocol).retries(0).model("m"));

    ask(&model).await.unwrap();
    ask(&model).await.unwrap();

    let [refused, changed, later] = server.take_bodies().try_into().unwrap();
    assert_ne!(refused.pointer(field), expected.as_ref(), "{message}");
    assert_eq!(changed.pointer(field), expected.as_ref(), "{message}");
    assert_eq!(later, changed);
}

#[tokio::test]
async fn a_field_that_a_model_refuses_is_left_out_from_then_on() {
    let cases = [
        (
            Protocol::Responses,
            "Encrypted content is not supported with this model.",
            "/include",
        ),
        (Protocol::Responses, NO_TEMPERATURE, "/temperature"),
        (
            Protocol::Anthropic,
            "`temperature` is deprecated for this model.",
            "/temperature",
        ),
        (
            Protocol::Anthropic,
            "cache_control: Extra inputs are not permitted",
            "/cache_control",
        ),
        (
            Protocol::Chat,
            "Unknown field: stream_options",
            "/stream_options",
        ),
    ];

    for (protocol, message, field) in cases {
        assert_teaches(protocol, message, field, None).await;
    }
}

#[tokio::test]
async fn a_field_that_a_model_wants_otherwise_is_sent_that_way_from_then_on() {
    let cases = [
        (
            "'max_tokens' is not supported with m-2025-08-07. Use 'max_completion_tokens' instead.",
            "/max_completion_tokens",
            json!(20_000),
        ),
        (
            "max_tokens is too large: 20000. This model supports at most 16,384 completion tokens.",
            "/max_tokens",
            json!(16_384),
        ),
        (
            "The reasoning_content in the thinking mode must be passed back to the API.",
            "/messages/1/reasoning_content",
            json!(""),
        ),
    ];

    for (message, field, expected) in cases {
        assert_teaches(Protocol::Chat, message, field, Some(expected)).await;
    }
}

#[tokio::test]
async fn a_change_that_does_not_help_is_not_remembered() {
    let server = Server::start().await;
    let answer = says("Hi.").whole(Protocol::Chat);
    server.prepare([refusal(NO_TEMPERATURE), refusal(NO_TEMPERATURE), answer]);
    let model = Model::from(server.provider(Protocol::Chat).model("m"));

    ask(&model).await.unwrap_err();
    ask(&model).await.unwrap();

    assert_eq!(server.take_bodies()[2]["temperature"], 0.5);
}

#[tokio::test]
async fn what_one_model_has_learned_does_not_change_another() {
    let server = Server::start().await;
    let answer = || says("Hi.").whole(Protocol::Chat);
    server.prepare([refusal(NO_TEMPERATURE), answer(), answer()]);
    let provider = server.provider(Protocol::Chat);

    ask(&provider.model("new").into()).await.unwrap();
    ask(&provider.model("old").into()).await.unwrap();

    assert_eq!(server.take_bodies()[2]["temperature"], 0.5);
}

#[tokio::test]
async fn a_temperature_that_is_out_of_range_is_the_authors_to_mend() {
    let server = Server::start().await;
    server.prepare([refusal("temperature: range: 0..0.3")]);

    ask(&server.provider(Protocol::Chat).model("m").into())
        .await
        .unwrap_err();

    assert_eq!(server.take_requests().len(), 1);
}

#[tokio::test]
async fn our_default_limit_for_claude_gives_way_but_is_remembered_only_if_it_is_the_models() {
    let server = Server::start().await;
    let cases = [
        (
            "max_tokens: 32000 > 4096, which is the maximum allowed",
            [32_000, 4096, 4096],
        ),
        (
            "input length and `max_tokens` exceed context limit: 9000 + 32000 > 20000",
            [32_000, 8192, 32_000],
        ),
    ];

    for (message, limits) in cases {
        let answer = || says("Hi.").whole(Protocol::Anthropic);
        server.prepare([refusal(message), answer(), answer()]);
        let model = Model::from(server.provider(Protocol::Anthropic).model("m"));

        greet(&model, &Deltas::none()).await.unwrap();
        greet(&model, &Deltas::none()).await.unwrap();

        let bodies = server.take_bodies();
        let sent: Vec<_> = bodies
            .iter()
            .map(|body| body["max_tokens"].clone())
            .collect();
        assert_eq!(sent, limits);
    }
}

#[tokio::test]
async fn a_model_that_takes_no_tools_on_chat_moves_to_responses() {
    let server = Server::start().await;
    let answer = || says("Hi.").whole(Protocol::Responses);
    server.prepare([refusal(NO_TOOLS_ON_CHAT), answer(), answer()]);
    let scenario = team_on(
        &server
            .builtin_provider("openai")
            .body("reasoning_effort", "low"),
    );

    scenario.send("Hi.").await;
    scenario.send("More.").await;

    let later = server.take_requests().remove(2);
    assert_eq!(later.uri, "/v1/responses");
    assert_eq!(later.body["reasoning"], json!({"effort": "low"}));
    assert_eq!(later.body.get("reasoning_effort"), None);
}

#[tokio::test]
async fn behind_a_gateway_without_responses_it_stops_reasoning_instead() {
    let server = Server::start().await;
    let answer = || says("Hi.").whole(Protocol::Chat);
    server.prepare([
        refusal(NO_TOOLS_ON_CHAT),
        response(404, ""),
        answer(),
        answer(),
    ]);
    let scenario = team_on(&server.builtin_provider("openai"));

    scenario.send("Hi.").await;
    scenario.send("More.").await;

    let later = server.take_requests().remove(3);
    assert_eq!(later.uri, "/v1/chat/completions");
    assert_eq!(later.body["reasoning_effort"], "none");
}

#[tokio::test]
async fn a_server_that_refuses_everything_in_every_way_is_asked_only_a_few_times() {
    let server = Server::start().await;
    let message = format!("{NO_TOOLS_ON_CHAT} {NO_TEMPERATURE} max_tokens, reasoning_content");
    server.prepare((0..50).map(|_| refusal(&message)));

    ask(&server.provider(Protocol::Chat).model("m").into())
        .await
        .unwrap_err();

    assert!(server.take_requests().len() < 10);
}
