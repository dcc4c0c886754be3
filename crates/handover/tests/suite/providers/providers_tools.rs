//! Tools that the provider runs itself, such as web search.

use handover::{Protocol, Usage};
use serde_json::{Value, json};

use super::replies::{calls, says};
use super::server::{Server, event_stream, response};
use super::{PROTOCOLS, failed_run, read, team_on};
use crate::support::{assert_contains, assert_lacks};

fn search_block(input: &Value) -> Value {
    json!({"type": "server_tool_use", "id": "srv_1", "name": "web_search", "input": input})
}

fn paused_reply() -> Value {
    let text = json!({"type": "text", "text": "Looking. "});
    json!({
        "content": [text, search_block(&json!({"query": "fees"}))],
        "stop_reason": "pause_turn",
        "usage": {"input_tokens": 7, "output_tokens": 3},
    })
}

fn paused_events() -> [Value; 5] {
    let reply = paused_reply();
    let input = json!({"type": "input_json_delta", "partial_json": r#"{"query": "fees"}"#});
    [
        json!({"type": "content_block_start", "index": 0, "content_block": reply["content"][0]}),
        json!({"type": "content_block_start", "index": 1, "content_block": search_block(&json!({}))}),
        json!({"type": "content_block_delta", "index": 1, "delta": input}),
        json!({"type": "message_delta", "delta": {"stop_reason": "pause_turn"}, "usage": reply["usage"]}),
        json!({"type": "message_stop"}),
    ]
}

#[tokio::test]
async fn the_tools_in_a_body_are_offered_beside_ours() {
    let server = Server::start().await;

    for protocol in PROTOCOLS {
        server.prepare([says("Hi.").whole(protocol)]);
        let provider = server.provider(protocol);
        let scenario = team_on(&provider.body("tools", json!([{"type": "search"}])))
            .agent("triage", |agent| {
                agent.body("tools", json!([{"type": "code"}]))
            });

        scenario.send("Hi.").await;

        let tools = server.take_bodies()[0]["tools"].to_string();
        assert_contains(&tools, "transfer_to_billing");
        assert_contains(&tools, r#"{"type":"search"},{"type":"code"}]"#);
    }
}

#[tokio::test]
async fn a_paused_reply_is_sent_back_as_it_came_and_goes_on_in_the_same_turn() {
    let server = Server::start().await;

    for paused in [response(200, paused_reply()), event_stream(paused_events())] {
        server.prepare([paused, says("No fees.").streamed(Protocol::Anthropic)]);
        let scenario = team_on(&server.provider(Protocol::Anthropic));

        let outcome = scenario.send("Hi.").await;

        assert_eq!(outcome.text(), "Looking. No fees.");
        assert_eq!(scenario.streamed(), "Looking. No fees.");
        assert_eq!(outcome.steps.len(), 1);
        assert_eq!((outcome.usage.input, outcome.usage.output), (107, 13));
        let sent_back = json!({"role": "assistant", "content": paused_reply()["content"]});
        assert_eq!(server.take_bodies()[1]["messages"][1], sent_back);
    }
}

#[tokio::test]
async fn a_reply_that_only_ever_pauses_fails() {
    let server = Server::start().await;
    server.prepare((0..20).map(|_| response(200, paused_reply())));

    let error = failed_run(&server.provider(Protocol::Anthropic)).await;

    assert_contains(error.message(), "paused");
    assert_eq!(server.take_requests().len(), 11);
}

#[tokio::test]
async fn reasoning_is_not_sent_back_without_the_search_that_followed_it() {
    let server = Server::start().await;
    let mut reply = calls("a", "nothing")
        .thinking("OWN")
        .body(Protocol::Responses);
    let search = json!({"type": "web_search_call", "id": "ws_1", "status": "completed"});
    reply["output"].as_array_mut().unwrap().insert(1, search);
    server.prepare([response(200, reply), says("Hi.").whole(Protocol::Responses)]);

    team_on(&server.provider(Protocol::Responses))
        .send("Hi.")
        .await;

    assert_lacks(&server.take_bodies()[1].to_string(), "OWN");
}

#[tokio::test]
async fn the_tokens_that_geminis_own_tools_add_count_as_input() {
    let mut body = says("Hi.").body(Protocol::Gemini);
    body["usageMetadata"]["toolUsePromptTokenCount"] = 900.into();

    let (reply, _) = read(Protocol::Gemini, response(200, body)).await;

    let expected = Usage {
        input: 1000,
        output: 10,
        cached: 0,
    };
    assert_eq!(reply.unwrap().usage, expected);
}
