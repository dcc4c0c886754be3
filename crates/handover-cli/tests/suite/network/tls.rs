//! HTTPS, against a server with a certificate made for the test.

use axum::Router;
use hyper::server::conn::http1;
use hyper_util::rt::TokioIo;
use hyper_util::service::TowerToHyperService;

use super::{Identity, finish, greeting, listen};
use crate::support::exit;
use crate::support::http::spawn_server;
use crate::support::process::Finished;
use crate::support::sandbox::Sandbox;

/// Runs a team whose model server speaks only HTTP/1.1, and has the identity `presented`.
async fn run(presented: &Identity, trusted: &Identity) -> Finished {
    let acceptor = presented.acceptor("http/1.1");
    let port = listen(move |connection| {
        let accepting = acceptor.accept(connection);
        async {
            let service = TowerToHyperService::new(Router::new().fallback(greeting));
            let stream = TokioIo::new(accepting.await?);
            let serving = http1::Builder::new().serve_connection(stream, service);
            serving.await.map_err(std::io::Error::other)
        }
    });

    let sandbox = Sandbox::with_provider(&format!("https://localhost:{}/v1", port.await));
    let mut command = sandbox.command("run team.toml Hi.");
    trusted.be_trusted_by(&mut command, &sandbox);
    finish(&mut command).await
}

#[tokio::test]
async fn a_trusted_server_answers() {
    let identity = Identity::new();

    let run = run(&identity, &identity).await.assert_success();

    assert_eq!(run.stdout, "Hello.\n");
}

#[tokio::test]
async fn an_untrusted_server_is_refused() {
    let run = run(&Identity::new(), &Identity::new()).await;

    run.assert_exit(exit::FAILURE)
        .assert_stderr_has("its certificate is not from an authority that this system trusts");
}

#[tokio::test]
async fn a_plain_server_at_an_https_url_is_called_that() {
    let url = spawn_server(Router::new().fallback(greeting)).await;
    let sandbox = Sandbox::with_provider(&url.replace("http:", "https:"));

    let run = finish(&mut sandbox.command("run team.toml Hi.")).await;

    run.assert_stderr_has("it does not speak TLS");
}
