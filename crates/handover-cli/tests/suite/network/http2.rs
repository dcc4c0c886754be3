//! HTTP/2: many requests on few connections, and what becomes of those that a connection loses.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use axum::http::Response;
use axum::{Json, Router};
use h2::Reason;
use hyper::server::conn::http2;
use hyper_util::rt::{TokioExecutor, TokioIo};
use hyper_util::service::TowerToHyperService;
use serde_json::{Value, json};
use tokio::sync::Barrier;

use super::{Identity, Requests, completion, finish, greeting, listen};
use crate::support::http::spawn_server;
use crate::support::sandbox::Sandbox;

/// Serves `router` over HTTP/2 alone, with a limit on each connection's streams. Returns the port.
pub(super) async fn serve(router: Router, identity: &Identity, max_streams: u32) -> u16 {
    let acceptor = identity.acceptor("h2");
    let handle = move |connection| {
        let accepting = acceptor.accept(connection);
        let service = TowerToHyperService::new(router.clone());
        async move {
            let serving = http2::Builder::new(TokioExecutor::new())
                .max_concurrent_streams(max_streams)
                .serve_connection(TokioIo::new(accepting.await?), service);
            serving.await.map_err(io::Error::other)
        }
    };
    listen(handle).await
}

/// Has a model make calls to the URL tool at `port`, so many in each reply. Returns their results.
async fn call_tool(port: u16, identity: &Identity, calls_by_reply: &'static [usize]) -> Vec<Value> {
    let model = async move |Json(request): Json<Value>| {
        let messages = request["messages"].as_array().unwrap().iter();
        let turn = messages.filter(|said| said["role"] == "assistant").count();
        let Some(&count) = calls_by_reply.get(turn) else {
            return greeting().await;
        };
        let mut calls = Vec::new();
        for number in 0..count {
            let arguments = json!({"turn": turn, "number": number}).to_string();
            let function = json!({"name": "pay", "arguments": arguments});
            calls.push(json!({"id": format!("c{turn}-{number}"), "function": function}));
        }
        completion(&json!({"tool_calls": calls}))
    };
    let sandbox = Sandbox::with_provider(&spawn_server(Router::new().fallback(model)).await);
    let tool =
        format!("[agents.a]\ntools = ['pay']\n[tools.pay]\nurl = 'https://localhost:{port}'");
    sandbox.replace("team.toml", "[agents.a]", &tool);

    let mut command = sandbox.command("run team.toml Go. --json");
    identity.be_trusted_by(&mut command, &sandbox);
    let outcome = finish(&mut command).await.assert_success().json();

    let mut results = Vec::new();
    for step in outcome["steps"].as_array().unwrap() {
        for result in step["tool_results"].as_array().unwrap() {
            results.push(result["output"].clone());
        }
    }
    results
}

#[tokio::test]
async fn more_requests_than_one_connection_takes_all_run_at_once() {
    let all_have_come = Arc::new(Barrier::new(128));
    let pay = async move || {
        all_have_come.wait().await;
        "paid"
    };
    let identity = Identity::new();
    let port = serve(Router::new().fallback(pay), &identity, 100).await;

    let results = call_tool(port, &identity, &[128]).await;

    assert_eq!(results, vec!["paid"; 128]);
}

#[tokio::test]
async fn requests_past_a_servers_low_limit_wait_and_each_arrives_once() {
    let requests = Requests::default();
    let router = requests.record(Router::new().fallback(async || "paid"));
    let identity = Identity::new();
    let port = serve(router, &identity, 2).await;

    let results = call_tool(port, &identity, &[40, 40]).await;

    assert_eq!(results, vec!["paid"; 80]);
    assert_eq!(requests.all().len(), 80);
}

/// What a server does with the second request that it gets.
#[derive(Clone, Copy)]
enum Fault {
    Dies,
    /// It announces an orderly end that includes the request, and dies before it has answered.
    SaysGoodbyeAndDies,
    Resets(Reason),
}

/// Serves a tool whose second call meets a fault. Returns the port, and the count of its calls.
async fn serve_with(fault: Fault, identity: &Identity) -> (u16, Arc<AtomicUsize>) {
    let count = Arc::new(AtomicUsize::new(0));
    let counter = Arc::clone(&count);
    let acceptor = identity.acceptor("h2");
    let port = listen(move |connection| {
        let accepting = acceptor.accept(connection);
        let counter = Arc::clone(&counter);
        async move {
            let serving = answer_requests(accepting.await?, fault, &counter);
            serving.await.map_err(io::Error::other)
        }
    });
    (port.await, count)
}

async fn answer_requests(
    stream: tokio_rustls::server::TlsStream<tokio::net::TcpStream>,
    fault: Fault,
    counter: &AtomicUsize,
) -> Result<(), h2::Error> {
    let mut connection = h2::server::handshake(stream).await?;
    while let Some(accepted) = connection.accept().await {
        let (_request, mut responder) = accepted?;
        if counter.fetch_add(1, Ordering::Relaxed) != 1 {
            let mut body = responder.send_response(Response::new(()), false)?;
            body.send_data("paid".into(), true)?;
            continue;
        }
        match fault {
            Fault::Dies => break,
            Fault::SaysGoodbyeAndDies => {
                connection.graceful_shutdown();
                let a_moment = std::time::Duration::from_millis(200);
                let _ = tokio::time::timeout(a_moment, connection.accept()).await;
                std::mem::forget(responder);
                break;
            }
            Fault::Resets(reason) => responder.send_reset(reason),
        }
    }
    Ok(())
}

#[tokio::test]
async fn a_call_that_may_have_arrived_has_an_unknown_outcome_and_is_never_sent_again() {
    let identity = Identity::new();
    let reset = Fault::Resets(Reason::INTERNAL_ERROR);

    for fault in [Fault::Dies, Fault::SaysGoodbyeAndDies, reset] {
        let (port, count) = serve_with(fault, &identity).await;

        let results = call_tool(port, &identity, &[1, 1]).await;

        assert_eq!(results[1]["code"], "outcome_unknown", "{results:?}");
        assert_eq!(count.load(Ordering::Relaxed), 2);
    }
}

#[tokio::test]
async fn a_refused_stream_is_a_plain_failure() {
    let identity = Identity::new();
    let (port, count) = serve_with(Fault::Resets(Reason::REFUSED_STREAM), &identity).await;

    let results = call_tool(port, &identity, &[1, 1, 1]).await;

    assert_eq!(results[1]["code"], "tool_error");
    assert_eq!(results[2], "paid");
    assert_eq!(count.load(Ordering::Relaxed), 3);
}

#[tokio::test]
async fn after_a_connection_has_died_the_next_request_gets_a_new_one() {
    let identity = Identity::new();
    let (port, _count) = serve_with(Fault::Dies, &identity).await;
    let table = format!("url = 'https://localhost:{port}'\nidempotent = true");
    let sandbox = Sandbox::with_one_tool(&table);
    let mut command = sandbox.command("chat team.toml");
    identity.be_trusted_by(&mut command, &sandbox);
    sandbox.write("typed", "t\nt\nt\n");
    command.stdin(std::fs::File::open(sandbox.path("typed")).unwrap());

    let chat = finish(&mut command).await.assert_success();

    assert_eq!(chat.stdout.matches("paid").count(), 2, "{chat:?}");
}
