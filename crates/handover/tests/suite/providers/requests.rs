//! The addresses, keys and settings of requests in each protocol.

use std::borrow::Cow;

use handover::{
    Code, Deltas, Headers, Json, Message, Model, Protocol, Provider, Request, ToolChoice,
    ToolResult, UserMessage,
};
use serde_json::{Value, json};

use super::random_history::files;
use super::replies::{calls, says};
use super::server::Server;
use super::{PROTOCOLS, team_on};
use crate::support::{assert_contains, assert_lacks};

#[tokio::test]
async fn each_protocol_has_its_address_and_its_header_for_the_key() {
    let server = Server::start().await;
    let gemini_uri = "/v1/models/m:streamGenerateContent?v=1&alt=sse";
    let expected = [
        ("/v1/chat/completions?v=1", "authorization", "Bearer KEY"),
        ("/v1/responses?v=1", "authorization", "Bearer KEY"),
        ("/v1/messages?v=1", "x-api-key", "KEY"),
        (gemini_uri, "x-goog-api-key", "KEY"),
    ];

    for (protocol, (uri, key_header, key_value)) in PROTOCOLS.into_iter().zip(expected) {
        server.prepare([says("Hi.").streamed(protocol)]);
        let tenant_header =
            Headers::new().computed(|context: Value| [("x-tenant", context["tenant"].to_string())]);
        let provider = Provider::new("p", protocol, &format!("{}/?v=1", server.url)).unwrap();
        let scenario = team_on(&provider.api_key("KEY").headers(tenant_header));

        let run = scenario.thread().send("Hi.").context(&json!({"tenant": 7}));
        scenario.watch(run).await.unwrap();

        let request = server.take_requests().remove(0);
        assert_eq!(request.uri, uri);
        assert_eq!(request.headers[key_header], key_value);
        assert_eq!(request.headers["x-tenant"], "7");
        assert_lacks(&request.body.to_string(), "tenant");
        assert_lacks(&request.body.to_string(), "temperature");
    }
}

#[tokio::test]
async fn extra_fields_are_merged_into_ours() {
    let server = Server::start().await;
    server.prepare([says("Hi.").whole(Protocol::Gemini)]);
    let thinking = json!({"thinkingLevel": "low"});
    let provider = server
        .provider(Protocol::Gemini)
        .body("generationConfig", json!({"thinkingConfig": thinking}));
    let scenario = team_on(&provider).agent("triage", |agent| agent.temperature(0.5));

    scenario.send("Hi.").await;

    assert_eq!(
        server.take_bodies()[0]["generationConfig"],
        json!({"temperature": 0.5, "thinkingConfig": thinking})
    );
}

#[tokio::test]
async fn an_extra_field_cannot_replace_the_conversation() {
    let server = Server::start().await;
    let scenario = team_on(&server.provider(Protocol::Gemini))
        .agent("triage", |agent| agent.body("contents", "x"));

    let error = scenario.thread().send("Hi.").await.unwrap_err();

    assert_eq!(error.code(), Code::InvalidTeam);
}

#[tokio::test]
async fn an_output_schema_never_costs_the_transfers_and_is_enforced_where_it_can_be() {
    let server = Server::start().await;
    let schema = json!({
        "type": "object",
        "properties": {"ok": {"type": "boolean"}},
        "required": ["ok"],
        "additionalProperties": false,
    });
    let schema_places = [
        "/response_format/json_schema/schema",
        "/text/format/schema",
        "/output_config/format/schema",
        "/generationConfig/responseJsonSchema",
    ];

    for (protocol, place) in PROTOCOLS.into_iter().zip(schema_places) {
        server.prepare([
            calls("a", "transfer_to_technical").whole(protocol),
            says(r#"{"ok": true}"#).whole(protocol),
        ]);
        let scenario = team_on(&server.provider(protocol))
            .agent("triage", |agent| agent.output_schema(&schema));

        scenario.send("Hi.").await;

        let [triage, technical] = server.take_bodies().try_into().unwrap();
        assert!(triage.get("tools").is_some());
        assert_eq!(triage.pointer(place), None);
        assert_contains(&triage.to_string(), "JSON Schema");

        assert_eq!(technical.get("tools"), None);
        assert_eq!(technical.pointer(place), Some(&schema));
    }
}

#[tokio::test]
async fn a_forced_choice_is_sent_where_it_is_safe_and_never_crosses_a_handoff() {
    let server = Server::start().await;
    let choices = [Some("required"), Some("required"), None, Some("ANY")];

    for (protocol, choice) in PROTOCOLS.into_iter().zip(choices) {
        server.prepare([
            calls("a", "transfer_to_billing").whole(protocol),
            says("Hi.").whole(protocol),
        ]);
        let team = team_on(&server.provider(protocol)).team;

        let run = team.run("Hi.").tool_choice(ToolChoice::Required);
        run.await.unwrap();

        let [triage, billing] = server.take_bodies().try_into().unwrap();
        assert_eq!(tool_choice_in(&triage), choice.map(Value::from));
        assert_contains(&triage.to_string(), "Begin by calling");

        assert_eq!(tool_choice_in(&billing), None);
        assert_lacks(&billing.to_string(), "Begin by calling");
    }
}

fn tool_choice_in(body: &Value) -> Option<Value> {
    let gemini_choice = body.pointer("/toolConfig/functionCallingConfig/mode");
    body.get("tool_choice").or(gemini_choice).cloned()
}

/// Stamps are stored in threads, so a later version must compute the same ones.
#[tokio::test]
async fn the_stamp_of_reasoning_stays_the_same_from_version_to_version() {
    let server = Server::start().await;
    let mut stamps = Vec::new();

    for protocol in PROTOCOLS {
        server.prepare([
            calls("a", "look").thinking("FIRST").whole(protocol),
            says("Done.").thinking("SECOND").whole(protocol),
        ]);
        let model = Model::from(server.provider(protocol).model("m"));
        let [image, ..] = files();
        let question = UserMessage::new("What is this?").attach(image);
        let mut request = Request::new("Help.", [Message::User(question)]);
        request.agent = "billing".into();

        // The second stamp covers a text, a file, a call, its reasoning and its result.
        let first = model.complete(&request, &Deltas::none()).await.unwrap();
        let result = ToolResult {
            id: first.message.calls[0].id.clone(),
            output: Json::string("found"),
            error: false,
            attachments: Vec::new(),
        };
        let exchange = [Message::Assistant(first.message), Message::Tool(result)];
        request.messages.extend(exchange.map(Cow::Owned));
        let second = model.complete(&request, &Deltas::none()).await.unwrap();

        stamps.push(second.message.reasoning.unwrap().stamp);
    }

    let released = [
        "7a7d9791389732ee",
        "36aa0247652504a3",
        "735b36f563ccc464",
        "2fd1f22e4fa779fa",
    ];
    assert_eq!(stamps, released);
}
