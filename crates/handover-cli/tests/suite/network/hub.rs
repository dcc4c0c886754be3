//! A model is downloaded with the settings of the hub's own client.

use std::fs;

use axum::Router;
use axum::http::StatusCode;
use axum::response::Redirect;

use super::{Requests, finish};
use crate::support::http::spawn_server;
use crate::support::process::Finished;
use crate::support::sandbox::Sandbox;

/// Runs a routed team against `hub`. The user has a token in the usual file, and one in `other`.
async fn download(hub: Router, variables: &[(&str, &str)]) -> (Finished, Requests) {
    let sandbox = Sandbox::starter();
    sandbox.add_to_triage("router.examples = 'routes.csv'");
    sandbox.write("routes.csv", "text,agent\nMy invoice?,billing\nHi.,none");
    fs::create_dir_all(sandbox.path(".cache/huggingface")).unwrap();
    sandbox.write(".cache/huggingface/token", "saved\n");
    sandbox.write("other", "named\r\n");

    let requests = Requests::default();
    let mut command = sandbox.command("run team.toml 'Where is my invoice?'");
    command
        .env_remove("HF_HUB_OFFLINE")
        .env("HF_ENDPOINT", spawn_server(requests.record(hub)).await)
        .env("HOME", sandbox.path(""))
        .envs(variables.iter().copied());
    (finish(&mut command).await, requests)
}

fn refusing_hub() -> Router {
    Router::new().fallback(async || StatusCode::UNAUTHORIZED)
}

#[tokio::test]
async fn the_token_comes_from_the_environment_or_else_from_its_file() {
    for (variable, token) in [
        (("HF_TOKEN", "given"), Some("Bearer given")),
        (("HF_TOKEN", ""), Some("Bearer saved")),
        (("HF_TOKEN_PATH", "~/other"), Some("Bearer named")),
        (("HF_HOME", "~/nowhere"), None),
        (("HF_HUB_DISABLE_IMPLICIT_TOKEN", "1"), None),
    ] {
        let (run, requests) = download(refusing_hub(), &[variable]).await;

        let headers = &requests.all()[0].headers;
        let sent = headers.get("authorization");
        assert_eq!(sent.map(|value| value.to_str().unwrap()), token);
        run.assert_stderr_has("401 Unauthorized; check the model's name");
    }
}

#[tokio::test]
async fn only_a_true_value_forbids_downloads() {
    for (value, is_offline) in [("false", false), ("0", false), ("ON", true), ("1", true)] {
        let (_, requests) = download(refusing_hub(), &[("HF_HUB_OFFLINE", value)]).await;

        assert_eq!(requests.all().is_empty(), is_offline, "{value}");
    }
}

#[tokio::test]
async fn a_download_follows_a_redirect_to_another_origin_without_the_token() {
    let requests = Requests::default();
    let storage = spawn_server(requests.record(Router::new().fallback(async || "{}"))).await;
    let hub = Router::new().fallback(async move || Redirect::to(&storage));

    let (run, _) = download(hub, &[]).await;

    run.assert_stderr_has("checksum");
    assert!(!requests.all()[0].headers.contains_key("authorization"));
}
