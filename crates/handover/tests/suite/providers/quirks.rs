//! Servers that need more, or accept less, than their protocol says.

use std::sync::Arc;

use axum::http::StatusCode;
use axum::response::Response;
use futures_util::stream;
use handover::{
    AssistantMessage, Deltas, Json, Message, Model, Protocol, Provider, Tool, ToolCall, ToolResult,
};
use serde_json::{Value, json};
use tokio::sync::Barrier;

use super::replies::{calls, chat_stream, says};
use super::rules::history;
use super::server::{JSON, Server, chunked, event_stream, response};
use super::{PROTOCOLS, greet, team_on};
use crate::support::{assert_contains, assert_lacks};

const THINKING_BUDGET: u64 = 9000;

const ROLES_MUST_ALTERNATE: &str =
    r#"{"message": "Conversation roles must alternate user/assistant/user/assistant/..."}"#;

/// Returns the three requests of a run in which triage transfers and billing looks up an invoice.
///
/// The history before the run holds a call that some other model made.
async fn requests_of_a_lookup(
    server: &Server,
    provider: &Provider,
    protocol: Protocol,
) -> Vec<Value> {
    let replies = [
        calls("a", "nothing")
            .thinking("ROUTING")
            .calling("b", "transfer_to_billing"),
        calls("c", "lookup_invoice").thinking("OWN"),
        says("Done."),
    ];
    server.prepare(replies.map(|reply| reply.whole(protocol)));

    let run = team_on(provider).team.run("Hi.");
    run.history(history_with_foreign_call()).await.unwrap();
    server.take_bodies()
}

fn history_with_foreign_call() -> [Message; 3] {
    let foreign_call = Message::Assistant(AssistantMessage {
        calls: vec![ToolCall::new("call_foreign", "old", "")],
        ..AssistantMessage::default()
    });
    let result = Message::Tool(ToolResult {
        id: "call_foreign".into(),
        output: Json::string("ok"),
        error: false,
        attachments: Vec::new(),
    });
    [Message::user("Old."), foreign_call, result]
}

fn claude_with_thinking(server: &Server) -> Provider {
    let thinking = json!({"type": "enabled", "budget_tokens": THINKING_BUDGET});
    server
        .provider(Protocol::Anthropic)
        .body("thinking", thinking)
}

#[tokio::test]
async fn moving_a_builtin_provider_drops_its_key_and_keeps_its_quirks() {
    let server = Server::start().await;
    let cases = [
        ("openai", "max_completion_tokens", true),
        ("mistral", "max_tokens", false),
    ];

    for (name, limit_field, has_stream_options) in cases {
        server.prepare([says("Hi.").streamed(Protocol::Chat)]);
        let provider = Provider::builtin(name).unwrap().api_key("KEY");
        let moved = provider.base_url(&server.url).unwrap();
        let scenario = team_on(&moved).agent("triage", |agent| agent.max_tokens(9));

        scenario.send("Hi.").await;

        let request = server.take_requests().remove(0);
        assert_eq!(request.headers.get("authorization"), None);
        assert_eq!(request.body[limit_field], 9);
        let stream_options = request.body.get("stream_options");
        assert_eq!(stream_options.is_some(), has_stream_options);
    }
}

#[tokio::test]
async fn reasoning_content_goes_only_to_servers_that_want_it_and_foreign_ids_become_portable() {
    let server = Server::start().await;
    let cases = [
        ("deepseek", [json!(""), json!("OWN")]),
        ("groq", [Value::Null, Value::Null]),
    ];

    for (name, expected_reasoning) in cases {
        let provider = server.builtin_provider(name);

        let bodies = requests_of_a_lookup(&server, &provider, Protocol::Chat).await;

        let mut reasoning = Vec::new();
        let mut call_ids = Vec::new();
        for message in history(Protocol::Chat, &bodies[2]) {
            if let Some(tool_calls) = message.get("tool_calls") {
                reasoning.push(message["reasoning_content"].clone());
                call_ids.push(tool_calls[0]["id"].clone());
            }
        }
        assert_eq!(reasoning, expected_reasoning);
        assert_eq!(call_ids, ["h00000000", "c"]);
    }
}

#[tokio::test]
async fn deepseek_gets_reasoning_content_on_every_assistant_message() {
    let server = Server::start().await;
    let provider = server.builtin_provider("deepseek");

    let bodies = requests_of_a_lookup(&server, &provider, Protocol::Chat).await;

    let messages = history(Protocol::Chat, &bodies[2]).iter();
    let replies: Vec<_> = messages
        .filter(|message| message["role"] == "assistant")
        .collect();
    assert!(replies.iter().any(|reply| reply["tool_calls"].is_null()));
    assert!(
        replies
            .iter()
            .all(|reply| reply["reasoning_content"].is_string())
    );
}

#[tokio::test]
async fn openai_speaks_chat_on_another_server_unless_it_is_told_otherwise() {
    let server = Server::start().await;
    let told_first = Provider::builtin("openai")
        .unwrap()
        .protocol(Protocol::Responses);
    let cases = [
        (server.builtin_provider("openai"), Protocol::Chat),
        (
            told_first.base_url(&server.url).unwrap(),
            Protocol::Responses,
        ),
    ];

    for (provider, protocol) in cases {
        server.prepare([says("Hi.").whole(protocol)]);

        assert_eq!(team_on(&provider).send("Hi.").await.text(), "Hi.");
    }
}

#[tokio::test]
async fn claude_has_room_to_think_although_nobody_asked_it_to() {
    let server = Server::start().await;
    server.prepare([says("Hi.").whole(Protocol::Anthropic)]);

    team_on(&server.builtin_provider("anthropic"))
        .send("Hi.")
        .await;

    assert_eq!(server.take_bodies()[0]["max_tokens"], 32_000);
}

#[tokio::test]
async fn gemini_gets_a_result_that_holds_a_reference_as_text() {
    let server = Server::start().await;
    let replies = [calls("a", "describe"), says("Done.")];
    server.prepare(replies.map(|reply| reply.whole(Protocol::Gemini)));
    let result = || json!({"paths": [{"$ref": "#/Error"}]});
    let describe = Tool::new("describe", move || async move { result() });
    let provider = server.provider(Protocol::Gemini);
    let scenario = team_on(&provider).agent("triage", |agent| agent.tool(describe));

    scenario.send("Hi.").await;

    let body = server.take_bodies().remove(1);
    let sent = &body["contents"][2]["parts"][0]["functionResponse"]["response"];
    assert_eq!(*sent, json!({"output": result().to_string()}));
}

#[tokio::test]
async fn gemini_on_chat_gets_its_own_signatures_back_and_a_stand_in_on_other_calls() {
    let server = Server::start().await;
    let signature = json!({"google": {"thought_signature": "OWN"}});
    let mut signed = calls("a", "transfer_to_nobody").body(Protocol::Chat);
    signed["choices"][0]["message"]["tool_calls"][0]["extra_content"] = signature.clone();
    let chunk = json!({"choices": [{"delta": signed["choices"][0]["message"]}]});
    let provider = server.builtin_provider("gemini").protocol(Protocol::Chat);

    for first_reply in [response(200, &signed), chat_stream([chunk])] {
        server.prepare([first_reply, says("Done.").whole(Protocol::Chat)]);

        let run = team_on(&provider).team.run("Hi.");
        run.history(history_with_foreign_call()).await.unwrap();

        let body = server.take_bodies().remove(1);
        let messages = history(Protocol::Chat, &body).iter();
        let sent: Vec<_> = messages
            .filter_map(|message| message.pointer("/tool_calls/0/extra_content"))
            .collect();
        assert!(sent[0]["google"]["thought_signature"].is_string());
        assert_eq!(*sent[1], signature);
    }
}

#[tokio::test]
async fn claude_is_asked_to_cache_and_has_room_for_an_answer_beyond_its_thinking() {
    let server = Server::start().await;
    let provider = claude_with_thinking(&server);

    let bodies = requests_of_a_lookup(&server, &provider, Protocol::Anthropic).await;

    for body in bodies {
        assert_eq!(body["cache_control"]["type"], "ephemeral");
        assert!(body["thinking"].is_object());
        assert!(body["max_tokens"].as_u64().unwrap() > THINKING_BUDGET);
    }
}

#[tokio::test]
async fn claude_stops_thinking_after_a_call_that_has_lost_its_reasoning() {
    let server = Server::start().await;
    let replies = [calls("a", "refund").thinking("OWN"), says("Done.")];
    server.prepare(replies.map(|reply| reply.whole(Protocol::Anthropic)));
    let scenario = team_on(&claude_with_thinking(&server));
    scenario.thread().send("Hi.").to("billing").await.unwrap();

    // A redeploy during the approval changes the prompt that the reasoning was tied to.
    let redeployed = scenario.agent("billing", |agent| agent.instructions("New."));
    redeployed.thread().approve().await.unwrap();

    let body = server.take_bodies().remove(1);
    assert_eq!(body.get("thinking"), None);
    assert_lacks(&body.to_string(), "OWN");
}

#[tokio::test]
async fn calls_are_retold_as_text_for_a_gateway_that_wants_them_declared() {
    let server = Server::start().await;
    let replies = [calls("a", "lookup_invoice"), says("Found."), says("Hi.")];
    server.prepare(replies.map(|reply| reply.whole(Protocol::Chat)));
    let provider = server
        .provider(Protocol::Chat)
        .quirks(|quirks| quirks.calls_without_tools = false);
    let scenario = team_on(&provider);

    scenario.thread().send("Hi.").to("billing").await.unwrap();
    scenario.thread().send("Hi.").to("technical").await.unwrap();

    let body = server.take_bodies().remove(2).to_string();
    assert_contains(&body, "lookup_invoice returned: 49 USD");
    assert_lacks(&body, "tool_call");
}

#[tokio::test]
async fn a_server_whose_template_wants_alternating_roles_gets_them_from_then_on() {
    let server = Server::start().await;
    server.prepare([
        response(400, ROLES_MUST_ALTERNATE),
        says("One.").whole(Protocol::Chat),
        says("Two.").whole(Protocol::Chat),
    ]);
    let scenario = team_on(&server.provider(Protocol::Chat));

    scenario.thread().send("Hi.").to("technical").await.unwrap();
    scenario.send("More.").await;

    assert_eq!(
        server.take_bodies()[2]["messages"][0]["content"],
        "Hi.\n\n[Handed off from \"triage\"]"
    );
}

#[tokio::test]
async fn two_requests_that_are_refused_for_their_roles_at_once_are_both_sent_again() {
    let server = Server::start().await;
    let both_have_arrived = Arc::new(Barrier::new(2));
    server.prepare([
        refusal_of_roles_after(both_have_arrived.clone()),
        refusal_of_roles_after(both_have_arrived),
        says("Hi.").whole(Protocol::Chat),
        says("Hi.").whole(Protocol::Chat),
    ]);
    let model = Model::from(server.provider(Protocol::Chat).model("m"));
    let ask = async || greet(&model, &Deltas::none()).await;

    let (first, second) = tokio::join!(ask(), ask());

    assert_eq!(first.unwrap().message.text, "Hi.");
    assert_eq!(second.unwrap().message.text, "Hi.");
}

/// Returns a refusal whose body is sent only once the barrier opens.
fn refusal_of_roles_after(barrier: Arc<Barrier>) -> Response {
    let body = stream::once(async move {
        barrier.wait().await;
        ROLES_MUST_ALTERNATE.into()
    });
    let mut refusal = chunked(JSON, body);
    *refusal.status_mut() = StatusCode::BAD_REQUEST;
    refusal
}

#[tokio::test]
async fn think_tags_never_reach_the_user() {
    let server = Server::start().await;
    let cases = [
        (
            vec!["\n<th", "ink>secret</th", "ink>", "\n\n", "Hi."],
            "Hi.",
        ),
        (vec!["<", "b>Hi."], "<b>Hi."),
        (vec!["<th"], "<th"),
    ];

    for (pieces, answer) in cases {
        let mut events = Vec::new();
        for piece in pieces {
            events.push(json!({"choices": [{"delta": {"content": piece}}]}));
        }
        events.push(json!({"choices": [{"finish_reason": "stop"}]}));
        server.prepare([event_stream(events)]);
        let scenario = team_on(&server.provider(Protocol::Chat));

        let outcome = scenario.send("Hi.").await;

        assert_eq!(outcome.text(), answer);
        assert_eq!(scenario.streamed(), answer);
    }
}

#[tokio::test]
async fn a_gateway_may_end_a_stream_of_any_protocol_as_openai_does() {
    let server = Server::start().await;

    for protocol in PROTOCOLS {
        let events = says("Hi.").events(protocol);
        let mut data: Vec<String> = events.iter().map(Value::to_string).collect();
        data.push("[DONE]".into());
        server.prepare([event_stream(data)]);

        let outcome = team_on(&server.provider(protocol)).send("Hi.").await;

        assert_eq!(outcome.text(), "Hi.");
    }
}
