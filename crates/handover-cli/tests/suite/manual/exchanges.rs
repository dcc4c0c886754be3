//! Sends the requests of `docs/http.md` to a real server, and compares what comes back.

use axum::Router;
use axum::routing::post;
use reqwest::Response;
use serde_json::{Value, json};
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};

use super::page::Page;
use crate::support::eventually;
use crate::support::http::{client, spawn_server};
use crate::support::sandbox::Sandbox;
use crate::support::server::{APP_TOKEN, OPERATOR_TOKEN, Server, serve_command};

/// The path to which the page's team sends its notices.
const HOOK: &str = "/hooks/desk";

/// The fields whose text may be random.
const RANDOM_FIELDS: [&str; 4] = ["id", "run", "thread", "token"];

/// The fields whose number comes from a clock.
const TIME_FIELDS: [&str; 4] = ["at", "created", "elapsed_ms", "expires_at"];

/// The key that stands for the fields which the page leaves out of an object.
const ELLIPSIS: &str = "…";

/// A request or a response, as an `http` block shows it.
struct Shown<'a> {
    first_line: &'a str,
    headers: Vec<(&'a str, &'a str)>,
    body: &'a str,
}

impl<'a> Shown<'a> {
    fn parse(block: &'a str) -> Self {
        let (head, body) = block.split_once("\n\n").unwrap_or((block, ""));
        let mut lines = head.lines();
        Self {
            first_line: lines.next().unwrap(),
            headers: lines.map(|line| line.split_once(": ").unwrap()).collect(),
            body,
        }
    }
}

/// Reads a body that is JSON, or a stream of events as an array of their fields.
fn parse_body(body: &str) -> Value {
    if body.starts_with("data: ") {
        return parse_stream(body);
    }
    let json = body.replace("…}", &format!("\"{ELLIPSIS}\": null}}"));
    serde_json::from_str(&json).unwrap()
}

fn parse_stream(body: &str) -> Value {
    let mut events: Vec<Value> = Vec::new();
    for line in body.lines() {
        if let Some(data) = line.strip_prefix("data: ") {
            events.push(json!({"data": parse_body(data)}));
        } else if let Some(id) = line.strip_prefix("id: ") {
            events.last_mut().unwrap()["id"] = parse_body(id);
        }
    }

    // A server joins the deltas that wait for a slow reader, so only their whole text is certain.
    events.dedup_by(|later, earlier| {
        let is_delta = |event: &Value| event["data"]["type"] == "text.delta";
        if !is_delta(earlier) || !is_delta(later) {
            return false;
        }
        let texts = [&earlier, &later].map(|event| event["data"]["text"].as_str().unwrap());
        earlier["data"]["text"] = texts.concat().into();
        true
    });
    events.into()
}

/// The ids and tokens on the page, each with the one that it stands for in this test.
struct Aliases(Vec<(String, String)>);

impl Aliases {
    fn new() -> Self {
        Self(vec![
            ("app-secret".into(), APP_TOKEN.into()),
            ("staff-secret".into(), OPERATOR_TOKEN.into()),
        ])
    }

    fn resolve(&self, text: &str) -> String {
        let mut resolved = text.to_owned();
        for (shown, actual) in &self.0 {
            resolved = resolved.replace(shown, actual);
        }
        resolved
    }

    /// Asserts that a value is as the page shows it, and notes the ids that are new in it.
    fn assert_matches(&mut self, field: &str, shown: &Value, actual: &Value) {
        match (shown, actual) {
            (Value::Object(shown_fields), Value::Object(actual_fields)) => {
                if !shown_fields.contains_key(ELLIPSIS) {
                    assert_eq!(shown_fields.len(), actual_fields.len(), "{actual}");
                }
                for (key, value) in shown_fields.iter().filter(|(key, _)| *key != ELLIPSIS) {
                    assert!(actual_fields.contains_key(key), "no {key} in {actual}");
                    self.assert_matches(key, value, &actual[key]);
                }
            }
            (Value::Array(shown_items), Value::Array(actual_items)) => {
                assert_eq!(shown_items.len(), actual_items.len(), "{actual}");
                for (shown_item, actual_item) in shown_items.iter().zip(actual_items) {
                    self.assert_matches(field, shown_item, actual_item);
                }
            }
            (Value::String(shown), Value::String(actual)) => {
                let is_new = self.resolve(shown) == *shown;
                if is_new && RANDOM_FIELDS.contains(&field) {
                    self.0.push((shown.clone(), actual.clone()));
                }
                assert_eq!(self.resolve(shown), *actual, "{field}");
            }
            (Value::Number(_), Value::Number(_)) if TIME_FIELDS.contains(&field) => {}
            _ => assert_eq!(shown, actual, "{field}"),
        }
    }
}

async fn send(server: &Server, shown: &Shown<'_>, aliases: &Aliases) -> Response {
    let (method, path) = shown.first_line.split_once(' ').unwrap();
    let mut request = client().request(method.parse().unwrap(), format!("{}{path}", server.url));
    for (name, value) in &shown.headers {
        request = request.header(*name, aliases.resolve(value));
    }
    let body = aliases.resolve(shown.body);
    request.body(body).send().await.unwrap()
}

async fn assert_is_shown(response: Response, shown: &Shown<'_>, aliases: &mut Aliases) {
    assert_eq!(shown.first_line, format!("HTTP/1.1 {}", response.status()));
    for (name, value) in &shown.headers {
        assert_eq!(response.headers()[*name], value);
    }
    let body = response.text().await.unwrap();
    aliases.assert_matches("body", &parse_body(shown.body), &parse_body(&body));
}

/// Starts a server that takes notices, and returns its URL and the bodies that it gets.
async fn receive_notices() -> (String, UnboundedReceiver<String>) {
    let (sender, notices) = unbounded_channel();
    let hook = post(async move |body: String| sender.send(body).unwrap());
    let url = spawn_server(Router::new().route(HOOK, hook)).await;
    (format!("{url}{HOOK}"), notices)
}

#[tokio::test]
async fn the_server_answers_and_notifies_as_the_page_shows() {
    let (hook_url, mut notices) = receive_notices().await;
    let sandbox = Sandbox::shop();
    sandbox.prepend("team.toml", &format!("notify = '{hook_url}'"));
    let server = Server::start(&mut serve_command(&sandbox));
    let mut aliases = Aliases::new();

    let page = Page::named("http.md");
    let blocks = page.blocks().filter(|block| block.language == "http");
    let mut messages = blocks.map(|block| Shown::parse(block.code));
    let mut checked_requests = 0;

    while let Some(request) = messages.next() {
        if request.first_line.ends_with(HOOK) {
            eventually(|| !notices.is_empty()).await;
            let notice = parse_body(&notices.recv().await.unwrap());
            aliases.assert_matches("notice", &parse_body(request.body), &notice);
        } else {
            let response = send(&server, &request, &aliases).await;
            assert_is_shown(response, &messages.next().unwrap(), &mut aliases).await;
        }
        checked_requests += 1;
    }
    assert!(checked_requests > 5);
}
