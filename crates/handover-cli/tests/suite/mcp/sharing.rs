//! Threads share a session, and one thread's trouble never ends another's call.

use std::time::Duration;

use handover::{Agent, Reply, Script, Team};
use serde_json::json;

use super::{call, calling_team, spawn_call};
use crate::support::assert_contains;
use crate::support::mcp_server::{Mock, MockServer};

#[tokio::test]
async fn a_greeting_is_answered_while_a_serial_server_works_for_another_thread() {
    let server = MockServer::start(Mock {
        is_serial: true,
        ..Mock::default()
    })
    .await;
    let team = calling_team(Agent::new("a").mcp(server.named("s")));
    let payment = spawn_call(&team, "wait");
    server.wait_for_calls(1).await;

    let greeting = team.run("Hi.").await.unwrap();
    server.release();

    assert_eq!(greeting.text(), "Hello.");
    assert_eq!(payment.await.unwrap(), "wait");
}

#[tokio::test]
async fn a_bad_reply_fails_only_its_own_call_and_says_why() {
    let server = MockServer::start(Mock::default()).await;
    let team = calling_team(Agent::new("a").mcp(server.named("s")));
    let payment = spawn_call(&team, "wait");
    server.wait_for_calls(1).await;

    for (tool, arguments, cause) in [
        ("garbage", json!({}), "its reply is not valid MCP"),
        ("reply", json!({"content": 7}), "its reply is not valid MCP"),
        ("hang_up", json!({}), "connection to the server was lost"),
        ("huge", json!({}), "16 MiB"),
        ("huge_stream", json!({}), "16 MiB"),
        ("status", json!({"status": 502}), "502 Bad Gateway"),
    ] {
        let result = call(&team, tool, arguments).await;
        assert_eq!(result["code"], "outcome_unknown", "{tool}");
        assert_contains(&result.to_string(), cause);
    }

    server.release();
    assert_eq!(payment.await.unwrap(), "wait");
}

#[tokio::test]
async fn a_timeout_and_a_cancel_end_only_their_own_calls() {
    let server = MockServer::start(Mock::default()).await;
    let shared = server.named("s");
    let team = calling_team(Agent::new("a").mcp(shared.clone()));
    let impatient = calling_team(Agent::new("a").mcp(shared.timeout(Duration::from_millis(50))));
    let payment = spawn_call(&team, "wait");
    let cancelled = team.run("wait {}").spawn();
    server.wait_for_calls(2).await;

    cancelled.cancel();
    let timed_out = call(&impatient, "wait", json!({})).await;
    server.release();

    assert_eq!(timed_out["code"], "outcome_unknown");
    assert_eq!(payment.await.unwrap(), "wait");
}

#[tokio::test]
async fn many_slow_calls_hold_up_no_other() {
    let server = MockServer::start(Mock::default()).await;
    let team = calling_team(Agent::new("a").mcp(server.named("s")));
    let slow_calls: Vec<_> = (0..50).map(|_| spawn_call(&team, "wait")).collect();
    server.wait_for_calls(50).await;

    assert_eq!(call(&team, "echo", json!({})).await, "echo");

    server.release();
    for slow_call in slow_calls {
        assert_eq!(slow_call.await.unwrap(), "wait");
    }
}

#[tokio::test]
async fn a_forgotten_session_is_replaced_while_its_last_call_goes_on() {
    let server = MockServer::start(Mock::default()).await;
    let team = calling_team(Agent::new("a").mcp(server.named("s")));
    let payment = spawn_call(&team, "wait");
    server.wait_for_calls(1).await;

    server.mock.lock().session += 1;
    assert_eq!(call(&team, "echo", json!({})).await, "echo");

    server.release();
    assert_eq!(payment.await.unwrap(), "wait");
}

#[tokio::test]
async fn a_call_that_a_restarted_server_turns_away_runs_once_on_a_new_session() {
    let server = MockServer::start(Mock::default()).await;
    let mock = server.mock.clone();
    let model = Script::from_fn(move |request| match request.messages.as_slice() {
        [_question] => {
            mock.lock().session += 1;
            Ok(Reply::call("echo", "{}"))
        }
        messages => Ok(Reply::say(messages[2].text())),
    });
    let root = Agent::new("a").mcp(server.named("s"));
    let team = Team::builder(model).root(root).build().unwrap();

    let outcome = team.run("Hi.").await.unwrap();

    assert_eq!(outcome.text(), r#""echo""#);
    assert_eq!(server.calls().len(), 1);
}
