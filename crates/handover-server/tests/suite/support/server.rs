//! A server that is mounted in an axum app, and the requests that tests send to it.

use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use handover::{Notify, Script, Store, TeamBuilder};
use handover_server::{Authenticator, Server, ServerBuilder, Tokens};
use reqwest::{Method, RequestBuilder};
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio::sync::Semaphore;
use tokio::time::{sleep, timeout};

use crate::support::client::{EventStream, RequestExt, client, strings_at};
use crate::support::team::{script, team};

/// The applications' token.
pub const APP: &str = "app-token";

/// The operators' token.
pub const OPERATOR: &str = "operator-token";

/// The path under which the app mounts the server.
const MOUNT: &str = "/support";

/// The support team behind a server. Most tests use one thread, whose id is `t`.
pub struct TestServer {
    pub url: String,
    pub server: Server,
    pub store: Store,
    pub script: Script,
    gate: Arc<Semaphore>,
}

/// The choices for a [`TestServer`] that is not started with the defaults.
pub struct TestServerBuilder {
    store: Store,
    team: Option<TeamBuilder>,
    notify: Option<Notify>,
    configure: Box<dyn FnOnce(ServerBuilder) -> ServerBuilder>,
}

impl TestServerBuilder {
    pub fn store(mut self, store: Store) -> Self {
        self.store = store;
        self
    }

    /// Serves another team than the support team.
    pub fn team(mut self, team: TeamBuilder) -> Self {
        self.team = Some(team);
        self
    }

    pub fn notify(mut self, notify: Notify) -> Self {
        self.notify = Some(notify);
        self
    }

    pub fn configure(
        mut self,
        change: impl FnOnce(ServerBuilder) -> ServerBuilder + 'static,
    ) -> Self {
        self.configure = Box::new(change);
        self
    }

    /// Starts a server that accepts the tokens [`APP`] and [`OPERATOR`].
    pub async fn start(self) -> TestServer {
        self.start_with(Tokens::new(APP, OPERATOR).unwrap()).await
    }

    pub async fn start_with(self, authenticator: impl Authenticator) -> TestServer {
        let script = script();
        let gate = Arc::new(Semaphore::new(0));
        let mut team = self
            .team
            .unwrap_or_else(|| team(script.clone(), gate.clone()));
        if let Some(notify) = self.notify {
            team = team.notify(notify);
        }

        let builder = Server::builder(team.build().unwrap(), self.store.clone(), authenticator);
        let server = (self.configure)(builder).start();
        let origin = listen(Router::new().nest(MOUNT, server.router())).await;

        TestServer {
            url: format!("{origin}{MOUNT}"),
            server,
            store: self.store,
            script,
            gate,
        }
    }
}

impl TestServer {
    pub fn builder() -> TestServerBuilder {
        TestServerBuilder {
            store: Store::memory(),
            team: None,
            notify: None,
            configure: Box::new(|builder| builder),
        }
    }

    /// Starts a server with the default settings, and a store in memory.
    pub async fn start() -> Self {
        Self::builder().start().await
    }

    pub fn request(&self, token: &str, method: Method, path: &str) -> RequestBuilder {
        let url = format!("{}{path}", self.url);
        client().request(method, url).bearer_auth(token)
    }

    pub fn get(&self, token: &str, path: &str) -> RequestBuilder {
        self.request(token, Method::GET, path)
    }

    pub fn post(&self, token: &str, path: &str, body: Value) -> RequestBuilder {
        self.request(token, Method::POST, path).json(&body)
    }

    /// Returns the token that a secret gets for this request.
    pub async fn mint(&self, secret: &str, body: Value) -> String {
        let minted = self.post(secret, "/tokens", body).expect_json(200).await;
        minted["token"].as_str().unwrap().to_owned()
    }

    /// Returns a token for this customer.
    pub async fn customer(&self, user: &str) -> String {
        self.mint(APP, json!({"user": user})).await
    }

    /// Returns a token for the operator of this name.
    pub async fn operator(&self, name: &str) -> String {
        self.mint(OPERATOR, json!({"operator": name})).await
    }

    /// Prepares an application's message to the thread `t`.
    pub fn message(&self, text: &str) -> RequestBuilder {
        self.message_to("t", text)
    }

    /// Prepares an application's message to any thread. Its id must be percent-encoded.
    pub fn message_to(&self, thread: &str, text: &str) -> RequestBuilder {
        let path = format!("/threads/{thread}/messages");
        self.post(APP, &path, json!({"text": text}))
    }

    /// Prepares a message to the thread `t` that waits for its turn.
    pub fn queued_message(&self, text: &str) -> RequestBuilder {
        let body = json!({"text": text, "when_busy": "queue"});
        self.post(APP, "/threads/t/messages", body)
    }

    /// Prepares a request to cancel the run on the thread `t`.
    pub fn cancel(&self) -> RequestBuilder {
        self.post(APP, "/threads/t/cancel", json!({}))
    }

    /// Prepares an application's request to the OpenAI-compatible endpoint.
    pub fn chat(&self, messages: Value) -> RequestBuilder {
        let body = json!({"model": "any", "messages": messages});
        self.post(APP, "/v1/chat/completions", body)
    }

    /// Starts a run on the thread `t`, and returns its stream once the run waits at the gate.
    pub async fn start_waiting_run(&self) -> EventStream {
        let mut stream = self.message("wait").events().await;
        loop {
            let event = stream.next().await.unwrap();
            if event["tool"] == "wait" {
                return stream;
            }
        }
    }

    /// Lets this many calls of the tool `wait` return.
    pub fn open_gate(&self, calls: usize) {
        self.gate.add_permits(calls);
    }

    /// Returns the thread `t`, as an operator sees it.
    pub async fn thread(&self) -> Value {
        self.get(OPERATOR, "/threads/t").expect_json(200).await
    }

    /// Returns the texts of the messages in the thread `t`.
    pub async fn conversation(&self) -> Vec<String> {
        strings_at(&self.thread().await["messages"], "/text")
    }

    pub async fn metrics(&self) -> String {
        self.get(OPERATOR, "/metrics").text().await
    }

    /// Waits until the thread `t` has this status.
    pub async fn wait_for_status(&self, status: &str) {
        wait_until(async || self.thread().await["status"] == status).await;
    }

    /// Waits until this many runs are at work or queued.
    pub async fn wait_for_active_runs(&self, count: usize) {
        let line = format!("handover_active_runs {count}\n");
        wait_until(async || self.metrics().await.contains(&line)).await;
    }
}

/// Waits for a condition to hold, and panics if that takes 30 seconds.
pub async fn wait_until(condition: impl AsyncFn() -> bool) {
    let poll = async {
        while !condition().await {
            sleep(Duration::from_millis(10)).await;
        }
    };
    let result = timeout(Duration::from_secs(30), poll).await;
    result.expect("the condition came true in time");
}

/// Serves a router on a free local port, and returns its origin.
pub async fn listen(router: Router) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    tokio::spawn(axum::serve(listener, router).into_future());
    format!("http://{address}")
}
