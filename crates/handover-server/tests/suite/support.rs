//! A support team behind a server, and a client for it.

use std::sync::Arc;
use std::time::Duration;

use handover::*;
use handover_server::{Server, ServerBuilder, Tokens};
use reqwest::{Method, RequestBuilder};
use serde_json::{Value, json};
use tokio::sync::Semaphore;

pub const APP: &str = "app-token";
pub const OPERATOR: &str = "operator-token";

/// Triage hands on to billing, or to a person if asked. Billing calls the tool that the message begins with, or else
/// repeats the message. `wait` returns only once the gate opens. All that only operators may see holds "secret".
pub fn team(gate: &Arc<Semaphore>) -> (TeamBuilder, Script) {
    let script = Script::from_fn(|request| {
        let (first_word, last) = (
            request.question().split(' ').next().unwrap(),
            request.messages.last().unwrap(),
        );
        let reply = match (request.agent.as_str(), first_word) {
            (_, "fail") => {
                return Err(Error::new(Code::Provider, "the secret is out", "none").into());
            }
            ("triage", "person") => Reply::transfer("desk"),
            ("triage", _) => Reply::call("transfer_to_billing", json!({"reason": "secret reason"})),
            ("clerk", _) => Reply::say("secret report"),
            _ if matches!(**last, Message::Tool(_)) => Reply::say("It is done."),
            (_, "refund" | "wait" | "ask_clerk") => {
                Reply::call(first_word, json!({"task": "secret task"}))
            }
            _ => Reply::say(format!("You said {}", request.question())),
        };
        Ok(reply.using(10, 2))
    });
    let gate = gate.clone();
    let wait = Tool::new("wait", move || {
        let gate = gate.clone();
        async move { gate.acquire().await.unwrap().forget() }
    });
    let triage = Agent::new("triage")
        .instructions("Route.")
        .handoff(Handoff::to("billing").view(Filter::Last(2)));
    let triage = triage.input_guardrail(Guardrail::mask("cards", [Personal::Card]));
    let billing = Agent::new("billing")
        .instructions("Bill.")
        .delegate("clerk")
        .tool(wait.idempotent());
    let team = Team::builder(script.clone())
        .root(
            triage
                .handoff("desk")
                .input_guardrail(Guardrail::deny("no_passwords", "password").unwrap()),
        )
        .agent(billing.tool(Tool::new("refund", async || "secret receipt").needs_approval()))
        .agent(Agent::new("clerk"))
        .agent(Agent::human("desk"));
    (team, script)
}

pub struct Desk {
    pub url: String,
    pub server: Server,
    pub store: Store,
    pub script: Script,
    pub gate: Arc<Semaphore>,
}

impl Desk {
    pub async fn open() -> Self {
        Self::with(Store::memory(), |team| team, |server| server).await
    }

    pub async fn with(
        store: Store,
        change_team: impl FnOnce(TeamBuilder) -> TeamBuilder,
        change_server: impl FnOnce(ServerBuilder) -> ServerBuilder,
    ) -> Self {
        let gate = Arc::new(Semaphore::new(0));
        let (team, script) = team(&gate);
        let (team, tokens) = (
            change_team(team).build().unwrap(),
            Tokens::new(APP, OPERATOR).unwrap(),
        );
        let server = change_server(Server::builder(team, store.clone(), tokens)).start();
        let url = listen(axum::Router::new().nest("/support", server.router())).await + "/support";
        Self {
            url,
            server,
            store,
            script,
            gate,
        }
    }

    pub fn request(&self, token: &str, method: Method, path: &str) -> RequestBuilder {
        let client = reqwest::Client::builder()
            .tls_certs_only([])
            .no_proxy()
            .build()
            .unwrap();
        client
            .request(method, format!("{}{path}", self.url))
            .bearer_auth(token)
    }

    pub fn get(&self, token: &str, path: &str) -> RequestBuilder {
        self.request(token, Method::GET, path)
    }

    pub fn post(&self, token: &str, path: &str, body: Value) -> RequestBuilder {
        self.request(token, Method::POST, path).json(&body)
    }

    /// To the thread `t`, as an application.
    pub fn send(&self, text: &str) -> RequestBuilder {
        self.post(APP, "/threads/t/messages", json!({"text": text}))
    }

    /// Starts a run on `t`, and returns its stream once it waits at the gate.
    pub async fn hold_a_run(&self) -> Stream {
        let mut stream = self.send("wait").stream().await;
        while stream.next().await.unwrap()["tool"] != "wait" {}
        stream
    }

    pub async fn thread(&self) -> Value {
        self.get(OPERATOR, "/threads/t").gives(200).await
    }

    pub async fn until(&self, status: &str) {
        let wait = async {
            while self.thread().await["status"] != status {
                tokio::time::sleep(Duration::from_millis(10)).await;
            }
        };
        tokio::time::timeout(Duration::from_secs(30), wait)
            .await
            .expect("the thread got there");
    }
}

pub async fn listen(router: axum::Router) -> String {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(axum::serve(listener, router).into_future());
    url
}

pub trait Expect {
    async fn gives(self, status: u16) -> Value;
    async fn fails_with(self, status: u16, code: &str);
    async fn stream(self) -> Stream;
}

impl Expect for RequestBuilder {
    async fn gives(self, status: u16) -> Value {
        let response = self.send().await.unwrap();
        let (got, body) = (response.status(), response.text().await.unwrap());
        assert_eq!(got, status, "{body}");
        serde_json::from_str(&body).unwrap()
    }

    async fn fails_with(self, status: u16, code: &str) {
        assert_eq!(self.gives(status).await["error"]["code"], code);
    }

    async fn stream(self) -> Stream {
        let response = self
            .header("accept", "text/event-stream")
            .send()
            .await
            .unwrap();
        assert_eq!(
            response.headers()["content-type"],
            "text/event-stream",
            "{:?}",
            response.status()
        );
        Stream {
            response,
            unread: String::new(),
            last_id: String::new(),
        }
    }
}

pub struct Stream {
    response: reqwest::Response,
    unread: String,
    pub last_id: String,
}

impl Stream {
    pub async fn next(&mut self) -> Option<Value> {
        while !self.unread.contains("\n\n") {
            let chunk = tokio::time::timeout(Duration::from_secs(10), self.response.chunk())
                .await
                .unwrap()
                .unwrap()?;
            self.unread += str::from_utf8(&chunk).unwrap();
        }
        let frame: String = self.unread.drain(..self.unread.find("\n\n")? + 2).collect();
        let field = |name| frame.lines().find_map(|line| line.strip_prefix(name));
        self.last_id = field("id: ").unwrap_or(&self.last_id).into();
        field("data: ").map(|data| serde_json::from_str(data).unwrap_or_else(|_| data.into()))
    }

    /// Up to and with the end of a run, or of the stream.
    pub async fn run(&mut self) -> Vec<Value> {
        let mut events = Vec::new();
        while events
            .last()
            .is_none_or(|last: &Value| last["type"] != "run.finish")
        {
            let Some(event) = self.next().await else {
                break;
            };
            events.push(event);
        }
        events
    }
}

/// The texts at a JSON pointer, of those values that have one.
pub fn texts<'a>(values: &'a [Value], pointer: &str) -> Vec<&'a str> {
    values
        .iter()
        .filter_map(|value| value.pointer(pointer)?.as_str())
        .collect()
}

pub fn deltas(events: &[Value]) -> String {
    events
        .iter()
        .filter(|event| event["type"] == "text.delta")
        .map(|event| event["text"].as_str().unwrap())
        .collect()
}
