//! A redirect is followed only where that is safe.

use axum::Router;
use axum::http::StatusCode;
use axum::response::Redirect;
use axum::routing::{any, post};
use serde_json::{Value, json};

use super::{Requests, finish, greeting};
use crate::support::http::spawn_server;
use crate::support::sandbox::Sandbox;

/// Calls a URL tool whose server redirects to `location`. Returns the result and its requests.
async fn call_redirected(status: StatusCode, location: &str) -> (Value, Requests) {
    let redirect = (status, [("location", location.to_owned())]);
    let router = Router::new()
        .route("/old", any(async || redirect))
        .route("/new", any(async |arguments: String| arguments));
    let requests = Requests::default();
    let origin = spawn_server(requests.record(router)).await;

    let table = format!("url = '{origin}/old'\nheaders.x-api-key = 'tulip'");
    let sandbox = Sandbox::with_one_tool(&table);
    let run = finish(&mut sandbox.command("run team.toml t --json")).await;
    (run.first_tool_result(), requests)
}

#[tokio::test]
async fn a_tool_that_has_moved_within_its_origin_gets_the_whole_request() {
    let (result, requests) = call_redirected(StatusCode::PERMANENT_REDIRECT, "/new").await;

    assert_eq!(result, json!({"message": "hello"}));
    assert_eq!(requests.all()[1].headers["x-api-key"], "tulip");
}

#[tokio::test]
async fn nothing_follows_a_redirect_to_another_origin() {
    let requests = Requests::default();
    let elsewhere = spawn_server(requests.record(Router::new().fallback(greeting))).await;

    let (result, _) = call_redirected(StatusCode::TEMPORARY_REDIRECT, &elsewhere).await;

    assert_eq!(result["code"], "tool_error");
    assert!(requests.all().is_empty());
}

#[tokio::test]
async fn a_redirect_that_may_follow_finished_work_leaves_the_outcome_unknown() {
    let (result, requests) = call_redirected(StatusCode::FOUND, "/new").await;

    assert_eq!(result["code"], "outcome_unknown");
    assert_eq!(requests.all().len(), 1);
}

#[tokio::test]
async fn a_loop_of_redirects_ends() {
    let (result, requests) = call_redirected(StatusCode::TEMPORARY_REDIRECT, "/old").await;

    assert_eq!(result["code"], "tool_error");
    assert_eq!(requests.all().len(), 11);
}

#[tokio::test]
async fn every_request_follows_a_model_that_has_moved() {
    let router = Router::new()
        .route("/new", post(greeting))
        .fallback(async || Redirect::temporary("/new"));
    let team = Sandbox::with_provider(&spawn_server(router).await).team();

    for _ in 0..3 {
        assert_eq!(team.run("Hi.").await.unwrap().text(), "Hello.");
    }
}
