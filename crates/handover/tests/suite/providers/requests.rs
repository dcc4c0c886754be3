//! Addresses, keys, settings and quirks.

use handover::*;
use serde_json::{Value, json};

use super::PROTOCOLS;
use super::server::{Server, events, status};
use super::speak::says;
use crate::support::Scenario;

fn everyone_on(model: impl Into<Model>) -> Scenario {
    let model = model.into();
    ["triage", "billing", "technical"]
        .into_iter()
        .fold(Scenario::new(), |it, id| {
            it.agent(id, |it| it.model(model.clone()))
        })
}

/// The request in which billing, with the reply to triage's own call in its history, answers after a lookup.
async fn after_a_lookup(server: &Server, provider: Provider, protocol: Protocol) -> Vec<Value> {
    let replies = [
        says("")
            .thinking("ROUTING")
            .calling("a", "nothing")
            .calling("b", "transfer_to_billing"),
        says("").thinking("OWN").calling("c", "lookup_invoice"),
        says("Done."),
    ];
    server.answers(replies.map(|reply| reply.plain(protocol)));
    let foreign = Message::Assistant(AssistantMessage {
        calls: vec![ToolCall::new("call_foreign", "old", "")],
        ..Default::default()
    });
    let result = Message::Tool(ToolResult {
        id: "call_foreign".into(),
        output: Json::string("ok"),
        error: false,
    });
    everyone_on(provider.model("m"))
        .team
        .run("Hi.")
        .history([Message::user("Old."), foreign, result])
        .await
        .unwrap();
    server.bodies()
}

#[tokio::test]
async fn each_protocol_has_its_address_and_its_header_for_the_key() {
    let server = Server::start().await;
    let expected = [
        ("/v1/chat/completions?v=1", "authorization", "Bearer KEY"),
        ("/v1/responses?v=1", "authorization", "Bearer KEY"),
        ("/v1/messages?v=1", "x-api-key", "KEY"),
        (
            "/v1/models/m:streamGenerateContent?v=1&alt=sse",
            "x-goog-api-key",
            "KEY",
        ),
    ];
    for (protocol, (uri, header, value)) in PROTOCOLS.into_iter().zip(expected) {
        server.answers([says("Hi.").in_form(protocol, true)]);
        let tenant =
            Headers::new().computed(|context: Value| [("x-tenant", context["tenant"].to_string())]);
        let provider = Provider::new("p", protocol, &format!("{}/?v=1", server.url))
            .unwrap()
            .api_key("KEY")
            .headers(tenant);
        let it = everyone_on(provider.model("m"));
        it.watch(it.thread().send("Hi.").context(&json!({"tenant": 7})))
            .await
            .unwrap();
        let sent = server.take().remove(0);
        assert_eq!(
            (&*sent.uri, &sent.headers[header], &sent.headers["x-tenant"]),
            (uri, &value.parse().unwrap(), &7.into())
        );
        assert!(
            !sent.body.to_string().contains("tenant")
                && !sent.body.to_string().contains("temperature")
        );
    }
}

#[tokio::test]
async fn moving_a_builtin_provider_drops_its_key_and_keeps_its_quirks() {
    let server = Server::start().await;
    for (name, limit, has_options) in [
        ("openai", "max_completion_tokens", true),
        ("mistral", "max_tokens", false),
    ] {
        server.answers([says("Hi.").in_form(Protocol::Chat, true)]);
        let provider = Provider::builtin(name)
            .unwrap()
            .api_key("KEY")
            .base_url(&server.url)
            .unwrap();
        everyone_on(provider.model("m"))
            .agent("triage", |it| it.max_tokens(9))
            .send("Hi.")
            .await;
        let sent = server.take().remove(0);
        assert_eq!(
            (
                sent.headers.get("authorization"),
                &sent.body[limit],
                sent.body.get("stream_options").is_some()
            ),
            (None, &json!(9), has_options)
        );
    }
}

#[tokio::test]
async fn extra_fields_merge_into_ours_but_cannot_replace_the_conversation() {
    let server = Server::start().await;
    server.answers([says("Hi.").plain(Protocol::Gemini)]);
    let provider = server.provider(Protocol::Gemini).body(
        "generationConfig",
        json!({"thinkingConfig": {"thinkingLevel": "low"}}),
    );
    let it = everyone_on(provider.model("m")).agent("triage", |it| it.temperature(0.5));
    it.send("Hi.").await;
    assert_eq!(
        server.bodies()[0]["generationConfig"],
        json!({"temperature": 0.5, "thinkingConfig": {"thinkingLevel": "low"}})
    );
    assert_eq!(
        it.agent("triage", |it| it.body("contents", "x"))
            .thread()
            .send("Hi.")
            .await
            .unwrap_err()
            .code(),
        Code::InvalidTeam
    );
}

#[tokio::test]
async fn an_output_schema_never_costs_the_transfers_and_is_enforced_where_it_can_be() {
    let server = Server::start().await;
    let schema = json!({"type": "object", "properties": {"ok": {"type": "boolean"}}, "required": ["ok"], "additionalProperties": false});
    let places = [
        "/response_format/json_schema/schema",
        "/text/format/schema",
        "/output_config/format/schema",
        "/generationConfig/responseJsonSchema",
    ];
    for (protocol, place) in PROTOCOLS.into_iter().zip(places) {
        server.answers(
            [
                says("").calling("a", "transfer_to_technical"),
                says(r#"{"ok": true}"#),
            ]
            .map(|it| it.plain(protocol)),
        );
        everyone_on(server.provider(protocol).model("m"))
            .agent("triage", |it| it.output_schema(&schema))
            .send("Hi.")
            .await;
        let bodies = server.bodies();
        assert!(
            bodies[0].get("tools").is_some()
                && bodies[0].pointer(place).is_none()
                && bodies[0].to_string().contains("JSON Schema")
        );
        assert_eq!(
            (bodies[1].get("tools"), bodies[1].pointer(place)),
            (None, Some(&schema))
        );
    }
}

#[tokio::test]
async fn a_forced_choice_is_sent_where_it_is_safe_and_never_crosses_a_handoff() {
    let server = Server::start().await;
    let choice = |body: &Value| {
        body.get("tool_choice")
            .or(body.pointer("/toolConfig/functionCallingConfig/mode"))
            .cloned()
    };
    for (protocol, sent) in
        PROTOCOLS
            .into_iter()
            .zip([Some("required"), Some("required"), None, Some("ANY")])
    {
        server.answers(
            [says("").calling("a", "transfer_to_billing"), says("Hi.")]
                .map(|it| it.plain(protocol)),
        );
        everyone_on(server.provider(protocol).model("m"))
            .team
            .run("Hi.")
            .tool_choice(ToolChoice::Required)
            .await
            .unwrap();
        let bodies = server.bodies();
        assert_eq!(
            (choice(&bodies[0]), choice(&bodies[1])),
            (sent.map(Value::from), None)
        );
        assert!(
            bodies[0].to_string().contains("Begin by calling")
                && !bodies[1].to_string().contains("Begin by calling")
        );
    }
}

#[tokio::test]
async fn reasoning_content_goes_only_to_servers_that_want_it_and_foreign_ids_become_portable() {
    let server = Server::start().await;
    for (name, expected) in [
        ("deepseek", json!(["", "OWN"])),
        ("groq", json!([null, null])),
    ] {
        let body = after_a_lookup(
            &server,
            Provider::builtin(name)
                .unwrap()
                .base_url(&server.url)
                .unwrap(),
            Protocol::Chat,
        )
        .await
        .remove(2);
        let with_calls = || {
            body["messages"]
                .as_array()
                .unwrap()
                .iter()
                .filter(|it| it.get("tool_calls").is_some())
        };
        assert_eq!(
            with_calls()
                .map(|it| it["reasoning_content"].clone())
                .collect::<Value>(),
            expected
        );
        assert_eq!(
            with_calls()
                .map(|it| it["tool_calls"][0]["id"].clone())
                .collect::<Value>(),
            json!(["h00000000", "c"])
        );
    }
}

#[tokio::test]
async fn claude_is_asked_to_cache_and_stops_thinking_in_a_tool_turn_that_lost_its_reasoning() {
    let server = Server::start().await;
    let provider = server.provider(Protocol::Anthropic).body(
        "thinking",
        json!({"type": "enabled", "budget_tokens": 9000}),
    );
    let bodies = after_a_lookup(&server, provider.clone(), Protocol::Anthropic).await;
    assert!(
        bodies
            .iter()
            .all(|it| it["cache_control"]["type"] == "ephemeral"
                && it["thinking"].is_object()
                && it["max_tokens"].as_u64() > Some(9000))
    );

    // A redeploy during an approval changes the prompt that the reasoning was tied to.
    server.answers(
        [
            says("").thinking("OWN").calling("a", "refund"),
            says("Done."),
        ]
        .map(|it| it.plain(Protocol::Anthropic)),
    );
    let it = everyone_on(provider.model("m"));
    it.thread().send("Hi.").to("billing").await.unwrap();
    it.agent("billing", |it| it.instructions("New."))
        .thread()
        .approve()
        .await
        .unwrap();
    let body = server.bodies().remove(1);
    assert!(body.get("thinking").is_none() && !body.to_string().contains("OWN"));
}

#[tokio::test]
async fn calls_are_retold_as_text_for_a_gateway_that_wants_them_declared() {
    let server = Server::start().await;
    server.answers(
        [
            says("").calling("a", "lookup_invoice"),
            says("Found."),
            says("Hi."),
        ]
        .map(|it| it.plain(Protocol::Chat)),
    );
    let it = everyone_on(
        server
            .provider(Protocol::Chat)
            .quirks(|it| it.calls_without_tools = false)
            .model("m"),
    );
    for agent in ["billing", "technical"] {
        it.thread().send("Hi.").to(agent).await.unwrap();
    }
    let body = server.bodies().remove(2).to_string();
    assert!(
        body.contains("lookup_invoice returned: 49 USD") && !body.contains("tool_call"),
        "{body}"
    );
}

#[tokio::test]
async fn a_server_whose_template_wants_alternating_roles_gets_them_from_then_on() {
    let server = Server::start().await;
    let complaint = status(
        400,
        json!({"message": "Conversation roles must alternate user/assistant/user/assistant/..."}),
    );
    server.answers([
        complaint,
        says("One.").plain(Protocol::Chat),
        says("Two.").plain(Protocol::Chat),
    ]);
    let it = everyone_on(server.provider(Protocol::Chat).model("m"));
    it.thread().send("Hi.").to("technical").await.unwrap();
    it.send("More.").await;
    assert_eq!(
        server.bodies()[2]["messages"][0]["content"],
        "Hi.\n\n[Handed off from \"triage\"]"
    );
}

#[tokio::test]
async fn think_tags_never_reach_the_user() {
    let server = Server::start().await;
    for (pieces, text) in [
        (
            &["\n<th", "ink>secret</th", "ink>", "\n\n", "Hi."][..],
            "Hi.",
        ),
        (&["<", "b>Hi."], "<b>Hi."),
        (&["<th"], "<th"),
    ] {
        let deltas = pieces
            .iter()
            .map(|piece| json!({"choices": [{"delta": {"content": piece}}]}));
        server.answers([events(
            deltas.chain([json!({"choices": [{"finish_reason": "stop"}]})]),
        )]);
        let it = everyone_on(server.provider(Protocol::Chat).model("m"));
        assert_eq!(
            (it.send("Hi.").await.text(), it.streamed().as_str()),
            (text, text)
        );
    }
}
