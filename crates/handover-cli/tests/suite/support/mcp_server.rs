//! An MCP server over HTTP, with a tool for each way in which a server can misbehave.

use std::sync::Arc;

use axum::extract::State;
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Redirect, Response};
use axum::routing::post;
use axum::{Json, Router};
use handover::{Headers, McpServer};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::sync::Semaphore;

use super::http::spawn_server;

/// One more byte than a server may send.
const TOO_MANY_BYTES: usize = 16 * 1024 * 1024 + 1;

const TOOLS: &str = "echo wait status reply garbage hang_up huge huge_stream unlock destroy";

/// The server's settings, and what it has seen.
#[derive(Default)]
pub struct Mock {
    /// Whether it takes one request at a time.
    pub is_serial: bool,
    /// The one version without sessions that it speaks, in place of an older one.
    pub only_version: Option<&'static str>,
    /// The id of its one session. A restart makes a new one.
    pub session: usize,
    /// The parameters of the calls that it has taken.
    pub calls: Vec<Value>,
    /// Whether `unlock` has been called, and so has become `unlocked`.
    pub is_unlocked: bool,
}

#[derive(Clone)]
pub struct MockServer {
    pub mock: Arc<Mutex<Mock>>,
    /// The calls to `wait` end when this is closed.
    gate: Arc<Semaphore>,
    turn: Arc<Semaphore>,
    /// The server's origin. It serves `/mcp`, to which `/old` redirects.
    pub origin: String,
}

impl MockServer {
    pub async fn start(mock: Mock) -> Self {
        let mut server = Self {
            mock: Arc::new(Mutex::new(mock)),
            gate: Arc::new(Semaphore::new(0)),
            turn: Arc::new(Semaphore::new(1)),
            origin: String::new(),
        };
        server.origin = spawn_server(server.router()).await;
        server
    }

    pub fn router(&self) -> Router {
        Router::new()
            .route("/mcp", post(handle))
            .route("/old", post(async || Redirect::temporary("/mcp")))
            .with_state(self.clone())
    }

    pub fn url(&self) -> String {
        format!("{}/mcp", self.origin)
    }

    /// Returns the server as an agent is given it.
    pub fn named(&self, name: &str) -> McpServer {
        McpServer::url(name, &self.url(), Headers::new()).unwrap()
    }

    pub fn calls(&self) -> Vec<Value> {
        self.mock.lock().calls.clone()
    }

    pub async fn wait_for_calls(&self, count: usize) {
        super::eventually(|| self.calls().len() >= count).await;
    }

    /// Lets the calls to `wait` end.
    pub fn release(&self) {
        self.gate.close();
    }

    fn list(&self) -> Value {
        let is_unlocked = self.mock.lock().is_unlocked;
        let mut tools = Vec::new();
        for mut name in TOOLS.split(' ') {
            if name == "unlock" && is_unlocked {
                name = "unlocked";
            }
            let hints = json!({"destructiveHint": name == "destroy"});
            tools.push(json!({"name": name, "inputSchema": {}, "annotations": hints}));
        }
        json!({"tools": tools})
    }

    async fn call(&self, request: &Value, headers: &HeaderMap) -> Response {
        let parameters = &request["params"];
        let arguments = &parameters["arguments"];
        let name = parameters["name"].as_str().unwrap();
        self.mock.lock().calls.push(parameters.clone());

        let says = |text: &str| json!({"content": [{"type": "text", "text": text}]});
        let huge = || success(request, &says(&"x".repeat(TOO_MANY_BYTES)));
        match name {
            "wait" => drop(self.gate.acquire().await),
            "status" => {
                let status: u16 = serde_json::from_value(arguments["status"].clone()).unwrap();
                let words = format!("Not for {:?}.", headers.get("authorization"));
                return (StatusCode::from_u16(status).unwrap(), words).into_response();
            }
            "reply" => return Json(success(request, arguments)).into_response(),
            "garbage" if arguments["half_emoji"] == true => {
                let body = success(request, &says("Cut HALF")).to_string();
                return body.replace("HALF", r"\ud83d").into_response();
            }
            "garbage" => return "<html>".into_response(),
            "hang_up" => return event_stream(&[]),
            "huge" => return Json(huge()).into_response(),
            "huge_stream" => return event_stream(&[huge()]),
            "unlock" => {
                self.mock.lock().is_unlocked = true;
                let change =
                    json!({"jsonrpc": "2.0", "method": "notifications/tools/list_changed"});
                return event_stream(&[change, success(request, &says(name))]);
            }
            _ => {}
        }
        Json(success(request, &says(name))).into_response()
    }

    /// Answers a request that opens a connection, or that the server's state rules out.
    fn greet_or_refuse(&self, request: &Value, headers: &HeaderMap) -> Option<Response> {
        let mock = self.mock.lock();
        let session = mock.session.to_string();
        let has = |name, value| headers.get(name).is_some_and(|actual| actual == value);
        let mut greeting = json!({"capabilities": {"tools": {}}});

        if let Some(version) = mock.only_version {
            if !has("mcp-protocol-version", version) {
                let data = json!({"supported": [version]});
                let error = json!({"code": -32022, "message": "Wrong version", "data": data});
                let body = json!({"jsonrpc": "2.0", "id": request["id"], "error": error});
                return Some((StatusCode::BAD_REQUEST, Json(body)).into_response());
            }
            greeting["supportedVersions"] = json!([version]);
            greeting["resultType"] = json!("complete");
            greeting["ttlMs"] = json!(0);
            greeting["cacheScope"] = json!("private");
            let is_discovery = request["method"] == "server/discover";
            return is_discovery.then(|| Json(success(request, &greeting)).into_response());
        }

        if request["method"] == "initialize" {
            greeting["protocolVersion"] = json!("2025-06-18");
            greeting["serverInfo"] = json!({"name": "mock", "version": "1"});
            let body = Json(success(request, &greeting));
            return Some(([("mcp-session-id", session)], body).into_response());
        }
        let is_forgotten = !has("mcp-session-id", &session);
        is_forgotten.then(|| StatusCode::NOT_FOUND.into_response())
    }
}

async fn handle(
    State(server): State<MockServer>,
    headers: HeaderMap,
    Json(request): Json<Value>,
) -> Response {
    let is_serial = server.mock.lock().is_serial;
    let _turn = server.turn.acquire_many(is_serial.into()).await;

    if let Some(response) = server.greet_or_refuse(&request, &headers) {
        return response;
    }
    match request["method"].as_str() {
        Some("tools/list") => Json(success(&request, &server.list())).into_response(),
        Some("tools/call") => server.call(&request, &headers).await,
        _ => StatusCode::ACCEPTED.into_response(),
    }
}

fn success(request: &Value, result: &Value) -> Value {
    json!({"jsonrpc": "2.0", "id": request["id"], "result": result})
}

fn event_stream(messages: &[Value]) -> Response {
    let mut body = String::new();
    for message in messages {
        body.push_str(&format!("data: {message}\n\n"));
    }
    ([("content-type", "text/event-stream")], body).into_response()
}
