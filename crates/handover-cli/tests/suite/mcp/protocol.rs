//! What servers of each version may do, and how their tools and results reach the model.

use axum::Router;
use axum::response::Redirect;
use axum::routing::post;
use handover::{
    Agent, Error, Headers, McpServer, Program, Reply, Script, Team, Tool, ToolSource, ToolsRequest,
    async_trait,
};
use serde_json::json;

use super::{call, calling_team, result_sent_to_model};
use crate::support::http::spawn_server;
use crate::support::mcp_server::{Mock, MockServer};
use crate::support::{assert_contains, assert_lacks};

fn team_at(url: &str) -> Team {
    let headers = Headers::new().set("authorization", "Bearer tulip-tulip");
    calling_team(Agent::new("a").mcp(McpServer::url("s", url, headers).unwrap()))
}

async fn server_that_speaks_only(version: &'static str) -> MockServer {
    let mock = Mock {
        only_version: Some(version),
        ..Mock::default()
    };
    MockServer::start(mock).await
}

#[tokio::test]
async fn a_call_that_is_turned_away_is_a_plain_failure_with_its_status() {
    let server = MockServer::start(Mock::default()).await;
    let team = team_at(&server.url());

    for status in [400, 401, 403, 413, 429] {
        let result = call(&team, "status", json!({"status": status})).await;

        assert_eq!(result["code"], "tool_error");
        assert_contains(&result.to_string(), &format!("it answered {status}"));
        assert_lacks(&result.to_string(), "tulip");
    }
    assert_eq!(server.calls().len(), 5);
}

#[tokio::test]
async fn a_server_that_speaks_only_the_version_without_sessions_works() {
    let server = server_that_speaks_only("2026-07-28").await;

    let result = call(&team_at(&server.url()), "echo", json!({})).await;

    assert_eq!(result, "echo");
}

#[tokio::test]
async fn a_server_of_an_unknown_version_is_refused_with_that_version() {
    let server = server_that_speaks_only("2099-01-01").await;

    let error = team_at(&server.url()).run("Hi.").await.unwrap_err();

    assert_contains(error.message(), "which are not supported: 2099-01-01");
}

#[tokio::test]
async fn a_redirect_is_followed_only_within_its_origin() {
    let server = MockServer::start(Mock::default()).await;
    let target = server.url();
    let redirect = post(async move || Redirect::temporary(&target));
    let elsewhere = spawn_server(Router::new().fallback(redirect)).await;

    let moved = team_at(&format!("{}/old", server.origin));
    assert_eq!(call(&moved, "echo", json!({})).await, "echo");

    let error = team_at(&elsewhere).run("Hi.").await.unwrap_err();
    assert_contains(error.message(), "it answered 307 Temporary Redirect: only");
    assert_lacks(error.message(), "::");
}

#[tokio::test]
async fn a_tool_that_a_call_adds_is_offered_in_the_next_turn() {
    let server = MockServer::start(Mock::default()).await;
    let replies = [
        Reply::call("unlock", "{}"),
        Reply::call("unlocked", "{}"),
        Reply::say("Done."),
        Reply::say("Hello."),
    ];
    let model = Script::new().agent("a", replies);
    let root = Agent::new("a").mcp(server.named("s").idempotent(["unlock"]));
    let team = Team::builder(model.clone()).root(root).build().unwrap();

    team.run("Go.").await.unwrap();
    // The settings still name `unlock`, and that must not fail later runs.
    team.run("Hi.").await.unwrap();

    assert_eq!(server.calls()[1]["name"], "unlocked");
    assert!(!model.requests()[3].tool_names().contains(&"unlock"));
}

#[tokio::test]
async fn tools_of_one_name_are_all_offered_and_keep_their_settings() {
    let shop = MockServer::start(Mock::default()).await;
    let wiki = MockServer::start(Mock::default()).await;
    let root = Agent::new("a")
        .tool(Tool::new("wait", async || "our own"))
        .mcp(shop.named("shop").allow(["echo", "wait", "unlock"]))
        .mcp(wiki.named("wiki").allow(["echo"]).needs_approval(["echo"]));
    let team = calling_team(root);
    shop.release();

    assert_eq!(call(&team, "shop_echo", json!({})).await, "echo");
    assert_eq!(call(&team, "shop_wait", json!({})).await, "wait");
    assert_eq!(call(&team, "wait", json!({})).await, "our own");
    assert_eq!(call(&team, "unlock", json!({})).await, "unlock");
    let suspended = team.run("wiki_echo {}").await.unwrap();
    assert_eq!(suspended.pending[0].tool, "wiki_echo");
    assert!(wiki.calls().is_empty());
}

#[tokio::test]
async fn structured_content_reaches_the_model_beside_its_summary() {
    let server = MockServer::start(Mock::default()).await;
    let reply = json!({
        "content": [{"type": "text", "text": "Found one."}],
        "structuredContent": {"order": 7, "seen_with": "tulip-tulip"},
    });

    let result = call(&team_at(&server.url()), "reply", reply).await;

    let expected = json!({"order": 7, "seen_with": "[key]", "text": "Found one."});
    assert_eq!(result, expected);
}

#[tokio::test]
async fn only_files_that_a_model_can_see_are_attached() {
    let server = MockServer::start(Mock::default()).await;
    let note = json!({"uri": "file:///note", "mimeType": "text/plain", "blob": "SGk="});
    let reply = json!({"content": [
        {"type": "image", "mimeType": "image/jpg", "data": "/9j/"},
        {"type": "image", "mimeType": "image/png", "data": "not Base64"},
        {"type": "image", "mimeType": "image/png", "data": "https://files.invalid/a.png"},
        {"type": "audio", "mimeType": "audio/wav", "data": "/9j/"},
        {"type": "resource", "resource": note},
    ]});

    let result = result_sent_to_model(server.named("s"), "reply", reply).await;

    let [photo] = result.attachments.as_slice() else {
        panic!("{result:?}");
    };
    assert_eq!(photo.media_type, "image/jpeg");
    let text = result.output.to_text();
    assert_eq!(text.matches("cannot be shown").count(), 3);
    assert!(text.ends_with("\nHi"), "{text}");
}

/// Offers no tools, and fails the run with the first warning of a server.
struct FirstWarning(McpServer);

#[async_trait]
impl ToolSource for FirstWarning {
    async fn tools(&self, request: &ToolsRequest) -> Result<Vec<Tool>, Error> {
        match self.0.warnings(request).await.into_iter().next() {
            Some(warning) => Err(warning),
            None => Ok(Vec::new()),
        }
    }
}

#[tokio::test]
async fn a_destructive_tool_is_warned_of_unless_it_needs_approval_or_is_left_out() {
    let server = MockServer::start(Mock::default()).await.named("s");
    let warning_for = async |server| {
        let team = calling_team(Agent::new("a").tool_source(FirstWarning(server)));
        team.run("Hi.").await.err()
    };

    let only_confirmed = server.clone().confirm("destroy", "Sure?");
    let warning = warning_for(only_confirmed).await.unwrap();
    assert_contains(warning.message(), "`destroy` of the MCP server `s`");

    for safe in [
        server.clone().needs_approval(["destroy"]),
        server.allow(["echo"]),
    ] {
        assert!(warning_for(safe).await.is_none());
    }
}

#[tokio::test]
async fn half_an_emoji_in_a_result_becomes_the_replacement_character() {
    const SERVER: &str = r#"
        while read -r line; do
            case $line in
                *'"initialize"'*) result='"protocolVersion": "2025-06-18", "capabilities": {"tools": {}},'
                    result=$result'"serverInfo": {"name": "s", "version": "1"}' ;;
                *tools/list*) result='"tools": [{"name": "garbage", "inputSchema": {}}]' ;;
                *tools/call*) result='"content": [{"type": "text", "text": "Cut \ud83d"}]' ;;
                *) continue ;;
            esac
            id=${line#*'"id":'}
            printf '{"jsonrpc": "2.0", "id": %s, "result": {%s}}\n' "${id%%,*}" "$result"
        done
    "#;
    let program = McpServer::command("s", Program::new(["sh", "-c", SERVER]));
    let at_url = MockServer::start(Mock::default()).await.named("s");

    for server in [program, at_url] {
        let team = calling_team(Agent::new("a").mcp(server));

        let result = call(&team, "garbage", json!({"half_emoji": true})).await;

        assert_eq!(result, "Cut \u{fffd}");
    }
}
