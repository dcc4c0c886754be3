//! `handover serve` as a process: its start message, its signals and its traces.

use axum::Router;
use axum::body::Bytes;
use axum::http::HeaderMap;
use axum::routing::post;
use reqwest::StatusCode;
use rustix::process::Signal;
use serde_json::{Value, json};
use tokio::sync::mpsc::{self, UnboundedReceiver};

use crate::support::http::{client, spawn_server};
use crate::support::process::Finish;
use crate::support::sandbox::Sandbox;
use crate::support::server::{APP_TOKEN, OPERATOR_TOKEN, Server, serve_command};
use crate::support::{BILLING_QUESTION, assert_contains, assert_lacks, exit};

/// The trace that the application's request belongs to.
const TRACE_ID: &str = "0af7651916cd43dd8448eb211c80319c";

/// Asserts that the token in the server's link may list the threads, as only operators may.
async fn assert_link_signs_in(server: &Server) {
    let (_page, token) = server.link.split_once("#token=").unwrap();
    let request = client().get(format!("{}/threads", server.url));

    let response = request.bearer_auth(token).send().await.unwrap();
    assert_eq!(response.status(), StatusCode::OK);
}

#[tokio::test]
async fn the_start_message_hides_given_tokens_and_has_a_link_that_signs_in() {
    let sandbox = Sandbox::starter();

    let server = Server::start(&mut serve_command(&sandbox));

    assert_lacks(&server.start_message, APP_TOKEN);
    assert_lacks(&server.start_message, OPERATOR_TOKEN);
    assert_link_signs_in(&server).await;
}

#[tokio::test]
async fn the_start_message_shows_generated_tokens_and_has_a_link_that_signs_in() {
    let sandbox = Sandbox::starter();
    let mut command = serve_command(&sandbox);
    command
        .env_remove("HANDOVER_TOKEN")
        .env("HANDOVER_OPERATOR_TOKEN", "");

    let server = Server::start(&mut command);

    assert_contains(&server.start_message, "HANDOVER_TOKEN=");
    assert_contains(&server.start_message, "HANDOVER_OPERATOR_TOKEN=");
    assert_link_signs_in(&server).await;
}

#[test]
fn one_token_for_both_roles_is_refused() {
    let sandbox = Sandbox::starter();

    let refusal = serve_command(&sandbox)
        .env("HANDOVER_TOKEN", OPERATOR_TOKEN)
        .finish();

    refusal
        .assert_exit(exit::USAGE)
        .assert_stderr_has("both tokens are the same");
}

#[tokio::test]
async fn sigterm_lets_the_run_at_work_finish() {
    let sandbox = Sandbox::with_one_tool("command = ['sh', '-c', 'sleep 1; echo done']");
    let server = Server::start(&mut serve_command(&sandbox));
    let request = server
        .message_request("t")
        .header("accept", "text/event-stream");
    let response = request.send().await.unwrap();

    server.signal(Signal::TERM);

    let events = response.text().await.unwrap();
    assert_contains(&events, r#""status":"completed""#);
    assert!(server.wait().success());
}

/// An OpenTelemetry collector that keeps what it is sent.
struct Collector {
    url: String,
    exports: UnboundedReceiver<Export>,
}

/// One request to a [`Collector`].
struct Export {
    headers: HeaderMap,
    body: Bytes,
}

impl Collector {
    async fn start() -> Self {
        let (sender, exports) = mpsc::unbounded_channel();
        let collect = post(async move |headers: HeaderMap, body: Bytes| {
            sender.send(Export { headers, body }).unwrap();
        });

        let url = spawn_server(Router::new().route("/v1/traces", collect)).await;
        Self { url, exports }
    }

    async fn next_export(&mut self) -> Export {
        self.exports.recv().await.unwrap()
    }
}

/// Serves one billing question, and returns the JSON text that the server exports as its trace.
async fn exported_trace(capture_content: &str) -> String {
    let mut collector = Collector::start().await;
    let sandbox = Sandbox::starter();
    let mut command = serve_command(&sandbox);
    command
        .env("OTEL_EXPORTER_OTLP_ENDPOINT", &collector.url)
        .env("OTEL_EXPORTER_OTLP_PROTOCOL", "http/json")
        .env(
            "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT",
            capture_content,
        );
    let server = Server::start(&mut command);

    let request = server
        .message_request(BILLING_QUESTION)
        .header("traceparent", format!("00-{TRACE_ID}-b7ad6b7169203331-01"));
    request.send().await.unwrap();

    // The server sends its spans at the latest when it stops.
    server.signal(Signal::TERM);
    let export = collector.next_export().await;
    String::from_utf8(export.body.to_vec()).unwrap()
}

/// Returns the name of each span after that of its parent, in the order of the export.
fn parents_and_names(spans: &[Value]) -> Value {
    let mut pairs = Vec::new();
    for span in spans {
        let parent = spans
            .iter()
            .find(|other| other["spanId"] == span["parentSpanId"]);
        let parent_name = parent.map(|parent| &parent["name"]);
        pairs.push(json!([parent_name, span["name"]]));
    }
    Value::Array(pairs)
}

/// Returns the JSON that a span holds in a string attribute.
#[track_caller]
fn json_attribute(span: &Value, key: &str) -> Value {
    let mut attributes = span["attributes"].as_array().unwrap().iter();
    let attribute = attributes
        .find(|attribute| attribute["key"] == key)
        .unwrap();
    serde_json::from_str(attribute["value"]["stringValue"].as_str().unwrap()).unwrap()
}

#[track_caller]
fn assert_follows_the_genai_conventions(trace: &str) {
    let export: Value = serde_json::from_str(trace).unwrap();
    let scope = &export["resourceSpans"][0]["scopeSpans"][0];
    let spans = scope["spans"].as_array().unwrap();

    let expected = json!([
        ["invoke_agent triage", "chat script:script.toml"],
        ["invoke_agent triage", "execute_tool transfer_to_billing"],
        ["invoke_workflow handover", "invoke_agent triage"],
        ["invoke_agent billing", "chat script:script.toml"],
        ["invoke_agent billing", "execute_tool lookup_invoice"],
        ["invoke_agent billing", "chat script:script.toml"],
        ["invoke_workflow handover", "invoke_agent billing"],
        [null, "invoke_workflow handover"],
    ]);
    assert_eq!(parents_and_names(spans), expected);
    assert!(spans.iter().all(|span| span["traceId"] == TRACE_ID));

    let attributes = spans[0]["attributes"].to_string();
    assert_contains(&attributes, "gen_ai.usage.input_tokens");
}

#[tokio::test(flavor = "multi_thread")]
async fn traces_follow_the_genai_conventions_and_hold_no_text() {
    let trace = exported_trace("false").await;

    assert_follows_the_genai_conventions(&trace);
    assert_lacks(&trace, "March");
}

#[tokio::test(flavor = "multi_thread")]
async fn traces_hold_text_if_asked_to() {
    let trace = exported_trace("true").await;

    assert_follows_the_genai_conventions(&trace);
    let export: Value = serde_json::from_str(&trace).unwrap();
    let spans = &export["resourceSpans"][0]["scopeSpans"][0]["spans"];
    let (asks_for_invoice, answers) = (&spans[3], &spans[5]);

    let reply = &json_attribute(asks_for_invoice, "gen_ai.output.messages")[0];
    let call = &reply["parts"][0];
    assert_eq!(reply["finish_reason"], "tool_call");
    assert_eq!(call["type"], "tool_call");
    assert_eq!(call["arguments"], json!({"month": "March"}));

    let sent = json_attribute(answers, "gen_ai.input.messages");
    let [question, .., own_reply, result] = sent.as_array().unwrap().as_slice() else {
        panic!("too few messages in {sent}");
    };
    assert_eq!(question["parts"][0]["content"], BILLING_QUESTION);
    assert_eq!(own_reply["parts"][0], *call);
    assert_eq!(result["parts"][0]["type"], "tool_call_response");
    assert_eq!(result["parts"][0]["id"], call["id"]);

    let instructions = json_attribute(answers, "gen_ai.system_instructions");
    assert_contains(&instructions.to_string(), "You handle billing.");
    let tools = json_attribute(answers, "gen_ai.tool.definitions");
    assert_eq!(tools[0]["name"], "lookup_invoice");
}

#[tokio::test(flavor = "multi_thread")]
async fn traces_name_the_model_that_the_provider_says_has_answered() {
    let choice = json!({"message": {"content": "Hi."}, "finish_reason": "stop"});
    let reply = axum::Json(json!({"model": "model-of-may", "choices": [choice]}));
    let provider = spawn_server(Router::new().fallback(async move || reply)).await;
    let mut collector = Collector::start().await;
    let sandbox = Sandbox::with_provider(&provider);
    let mut command = serve_command(&sandbox);
    let server = Server::start(command.env("OTEL_EXPORTER_OTLP_ENDPOINT", &collector.url));

    server.message_request("Hello.").send().await.unwrap();
    server.signal(Signal::TERM);

    let export = collector.next_export().await;
    let text = String::from_utf8_lossy(&export.body);
    assert_contains(&text, "gen_ai.response.model");
    assert_contains(&text, "model-of-may");
}

#[tokio::test(flavor = "multi_thread")]
async fn traces_are_protobuf_by_default() {
    let mut collector = Collector::start().await;
    let sandbox = Sandbox::starter();
    let mut command = serve_command(&sandbox);
    let server = Server::start(command.env("OTEL_EXPORTER_OTLP_ENDPOINT", &collector.url));

    server.message_request("Hello.").send().await.unwrap();
    server.signal(Signal::TERM);

    let export = collector.next_export().await;
    assert_eq!(export.headers["content-type"], "application/x-protobuf");
}

#[tokio::test]
async fn the_options_for_customers_allow_an_origin_and_set_the_rate() {
    let sandbox = Sandbox::starter();
    let origin = "https://shop.example";
    let mut command = serve_command(&sandbox);
    command.args(["--allow-origin", origin, "--customer-rate", "1"]);
    let server = Server::start(&mut command);
    let post = |path: &str, token: &str, body: Value| {
        let request = client().post(format!("{}{path}", server.url));
        request.bearer_auth(token).json(&body)
    };

    let minting = post("/tokens", APP_TOKEN, json!({"user": "ann"}));
    let minted: Value = minting.send().await.unwrap().json().await.unwrap();
    let token = minted["token"].as_str().unwrap();

    for status in [StatusCode::OK, StatusCode::TOO_MANY_REQUESTS] {
        let message = post("/threads/t/messages", token, json!({"text": "Hello"}));
        let response = message.header("origin", origin).send().await.unwrap();
        assert_eq!(response.status(), status);
        assert_eq!(response.headers()["access-control-allow-origin"], origin);
    }
    assert_contains(
        &server.start_message,
        "HANDOVER_TOKEN is short enough to be guessed",
    );
}
