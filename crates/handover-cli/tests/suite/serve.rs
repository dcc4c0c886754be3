//! `handover serve` as a process: its start message, its signals and its traces.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command};

use reqwest::RequestBuilder;
use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use crate::sandbox::*;

pub const APP: &str = "app-token";
pub const OPERATOR: &str = "operator-token";

/// A running server.
pub struct Served {
    child: Background,
    pub url: String,
    pub link: String,
    start_message: String,
}

impl Sandbox {
    pub fn serve(&self, more: &[&str]) -> Command {
        let mut command =
            self.command(&[&["serve", "team.toml", "--listen", "127.0.0.1:0"], more].concat());
        command
            .env("HANDOVER_TOKEN", APP)
            .env("HANDOVER_OPERATOR_TOKEN", OPERATOR);
        command
    }
}

impl Served {
    pub fn start(command: &mut Command) -> Self {
        Self::once_ready(command.spawn().unwrap())
    }

    pub fn once_ready(mut child: Child) -> Self {
        let (mut stderr, mut said) = (BufReader::new(child.stderr.take().unwrap()), String::new());
        while !said.contains("\nopen ") {
            assert!(
                stderr.read_line(&mut said).unwrap() > 0,
                "it did not start: {said}"
            );
        }
        std::thread::spawn(move || std::io::copy(&mut stderr, &mut std::io::sink()));
        let after = |words| {
            said.lines()
                .find_map(|line| line.strip_prefix(words))
                .unwrap()
                .to_owned()
        };
        Self {
            child: Background(child),
            url: after("listening on "),
            link: after("open "),
            start_message: said,
        }
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child.0), signal).unwrap();
    }

    fn send(&self, text: &str) -> RequestBuilder {
        client()
            .post(format!("{}/threads/t/messages", self.url))
            .bearer_auth(APP)
            .json(&json!({"text": text}))
    }
}

pub fn client() -> reqwest::Client {
    reqwest::Client::builder()
        .tls_certs_only([])
        .no_proxy()
        .build()
        .unwrap()
}

pub async fn listen(router: axum::Router) -> String {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(axum::serve(listener, router).into_future());
    url
}

#[tokio::test]
async fn the_start_message_has_a_link_that_signs_in_and_only_the_tokens_that_it_made() {
    let it = Sandbox::new();
    let given = Served::start(&mut it.serve(&[]));
    assert!(!given.start_message.contains(APP) && !given.start_message.contains(OPERATOR));
    let made = Served::start(
        it.serve(&[])
            .env_remove("HANDOVER_TOKEN")
            .env("HANDOVER_OPERATOR_TOKEN", ""),
    );
    assert!(
        made.start_message.contains("HANDOVER_TOKEN=")
            && made.start_message.contains("HANDOVER_OPERATOR_TOKEN=")
    );

    for server in [given, made] {
        let pass = server.link.split_once("#token=").unwrap().1;
        assert_eq!(
            client()
                .get(format!("{}/threads", server.url))
                .bearer_auth(pass)
                .send()
                .await
                .unwrap()
                .status(),
            200
        );
    }
    finish(
        it.serve(&[])
            .env("HANDOVER_TOKEN", OPERATOR)
            .spawn()
            .unwrap(),
    )
    .exits(2)
    .complains("both tokens are the same");
}

#[tokio::test]
async fn sigterm_lets_the_run_at_work_finish() {
    let it = Sandbox::with_tools(
        &["slow"],
        "tools = ['slow']\n[tools.slow]\ncommand = ['sh', '-c', 'sleep 1; echo done']",
    );
    let mut server = Served::start(&mut it.serve(&[]));
    let stream = server
        .send("slow")
        .header("accept", "text/event-stream")
        .send()
        .await
        .unwrap();
    server.signal(Signal::TERM);
    assert!(
        stream
            .text()
            .await
            .unwrap()
            .contains(r#""status":"completed""#)
    );
    assert!(server.child.0.wait().unwrap().success());
}

#[tokio::test(flavor = "multi_thread")]
async fn traces_follow_the_genai_conventions_and_hold_text_only_if_asked_to() {
    for with_text in [false, true] {
        let (collected, mut exports) = tokio::sync::mpsc::unbounded_channel();
        let collect = axum::routing::post(async move |body: String| collected.send(body).unwrap());
        let (it, collector) = (
            Sandbox::new(),
            listen(axum::Router::new().route("/v1/traces", collect)).await,
        );
        let server = Served::start(it.serve(&[]).envs([
            ("OTEL_EXPORTER_OTLP_ENDPOINT", collector.as_str()),
            ("OTEL_EXPORTER_OTLP_PROTOCOL", "http/json"),
            (
                "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT",
                &with_text.to_string(),
            ),
        ]));
        let trace = "0af7651916cd43dd8448eb211c80319c";
        let request = server.send("I was charged twice for March.");
        request
            .header("traceparent", format!("00-{trace}-b7ad6b7169203331-01"))
            .send()
            .await
            .unwrap();
        server.signal(Signal::TERM);

        let export = exports.recv().await.unwrap();
        assert_eq!(export.contains("March"), with_text);
        let export: Value = serde_json::from_str(&export).unwrap();
        let spans = export["resourceSpans"][0]["scopeSpans"][0]["spans"]
            .as_array()
            .unwrap();
        let parent = |span: &Value| {
            spans
                .iter()
                .find(|it| it["spanId"] == span["parentSpanId"])
                .map(|it| &it["name"])
        };
        let tree: Vec<_> = spans
            .iter()
            .map(|span| json!([parent(span), span["name"]]))
            .collect();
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
        assert_eq!(json!(tree), expected);
        assert!(spans.iter().all(|span| span["traceId"] == trace));
        assert!(
            spans[0]["attributes"]
                .to_string()
                .contains("gen_ai.usage.input_tokens")
        );
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn traces_are_protobuf_by_default() {
    let (collected, mut exports) = tokio::sync::mpsc::unbounded_channel();
    let collect = async move |headers: axum::http::HeaderMap, _: axum::body::Bytes| {
        collected.send(headers).unwrap()
    };
    let (it, collector) = (
        Sandbox::new(),
        listen(axum::Router::new().fallback(collect)).await,
    );
    let server = Served::start(it.serve(&[]).env("OTEL_EXPORTER_OTLP_ENDPOINT", collector));
    server.send("Hello.").send().await.unwrap();
    server.signal(Signal::TERM);
    assert_eq!(
        exports.recv().await.unwrap()["content-type"],
        "application/x-protobuf"
    );
}
