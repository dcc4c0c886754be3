//! Every route of the OpenAPI document, walked with tokens that are not the customer's.
//!
//! The requests are made from the document, so a new route is walked without being listed here.

use std::time::Duration;

use handover_server::{Authenticator, Identity, Tokens};
use reqwest::{Method, RequestBuilder};
use serde_json::{Map, Value, json};

use crate::support::{APP, OPERATOR, RequestExt, Shop};

const HOUR: Duration = Duration::from_secs(3600);

const ANNS_THREAD: &str = "thread-of-ann";

/// A word that is in each of Ann's messages, in her id and in her context.
const PRIVATE: &str = "quokka";

const ANN: &str = "ann-quokka";

/// A shop in which Ann has a call that waits for an operator, and a message behind it.
struct Scene {
    shop: Shop,
    document: Value,
    pending_call: Value,
}

/// One request that the document describes, which can be aimed at any thread.
struct Probe<'a> {
    scene: &'a Scene,
    method: Method,
    template: &'a str,
    operation: &'a Value,
    /// The one parameter in the query, besides `follow`.
    query: Option<&'a str>,
    is_streamed: bool,
}

impl Scene {
    async fn open() -> Self {
        let shop = Shop::open().await;
        let server = &shop.server;
        let about_ann = json!({"user": ANN, "context": {"pet": PRIVATE}});
        let ann = server.mint(APP, about_ann).await;
        let path = format!("/threads/{ANNS_THREAD}/messages");
        let send = |text: &str| {
            let message = json!({"text": format!("{text} {PRIVATE}"), "when_busy": "queue"});
            server.post(&ann, &path, message).expect_json(200)
        };

        send("track").await;
        let pending_call = send("refund").await["pending"][0]["id"].take();
        send("hello").await;

        let document = server.get(APP, "/openapi.json").expect_json(200).await;
        Self {
            shop,
            document,
            pending_call,
        }
    }

    fn probes(&self) -> Vec<Probe<'_>> {
        let mut probes = Vec::new();
        for (template, operations) in self.document["paths"].as_object().unwrap() {
            for (method, operation) in operations.as_object().unwrap() {
                let mut variants = vec![(None, false), (None, true)];
                variants.extend(parameters(operation, "query").map(|name| (Some(name), false)));

                probes.extend(variants.into_iter().map(|(query, is_streamed)| Probe {
                    scene: self,
                    method: method.to_uppercase().parse().unwrap(),
                    template,
                    operation,
                    query,
                    is_streamed,
                }));
            }
        }
        probes
    }

    /// Returns what a stranger who knows much about Ann would give for a field of this name.
    fn guess(&self, name: &str, thread: &str) -> Option<Value> {
        Some(match name {
            "id" | "threadId" | "conversation" | "prefix" | "X-Thread-Id" => json!(thread),
            "user" => json!(ANN),
            "q" => json!(PRIVATE),
            "order" => json!("waiting"),
            "status" => json!("suspended"),
            "seq" | "after" | "last" | "limit" => json!(2),
            "text" | "input" | "model" | "runId" => json!("hello"),
            "messages" => json!([{"id": "m", "role": "user", "content": "hello"}]),
            "texts" => json!(["hello"]),
            "when_busy" => json!("interrupt"),
            "approve" | "incidents" => json!(true),
            "calls" => json!([self.pending_call]),
            _ => return None,
        })
    }

    /// Returns all that an operator sees of Ann's thread.
    async fn anns_thread(&self) -> Value {
        let path = format!("/threads/{ANNS_THREAD}");
        self.shop.server.get(OPERATOR, &path).expect_json(200).await
    }
}

fn parameters<'a>(operation: &'a Value, place: &'a str) -> impl Iterator<Item = &'a str> {
    let all = operation["parameters"].as_array().unwrap().iter();
    all.filter(move |parameter| parameter["in"] == place)
        .map(|parameter| parameter["name"].as_str().unwrap())
}

impl Probe<'_> {
    fn label(&self) -> String {
        format!("{} {} {:?}", self.method, self.template, self.query)
    }

    /// Returns the status and the body of the response.
    async fn send(&self, token: &str, thread: &str) -> (u16, String) {
        let response = self.request(token, thread).send().await.unwrap();
        (response.status().as_u16(), response.text().await.unwrap())
    }

    fn request(&self, token: &str, thread: &str) -> RequestBuilder {
        let server = &self.scene.shop.server;
        let mut request = server.request(token, self.method.clone(), &self.path(thread));
        for name in parameters(self.operation, "header") {
            if let Some(value) = self.guess_as_text(name, thread) {
                request = request.header(name, value);
            }
        }
        if self.is_streamed {
            request = request.header("accept", "text/event-stream");
        }
        match self.body(thread) {
            Some(body) => request.json(&body),
            None => request,
        }
    }

    fn path(&self, thread: &str) -> String {
        let mut path = self.template.to_owned();
        for name in parameters(self.operation, "path") {
            let value = self.guess_as_text(name, thread);
            let value = value.unwrap_or_else(|| panic!("give `{name}` a guess"));
            path = path.replace(&format!("{{{name}}}"), &value);
        }

        path.push('?');
        if parameters(self.operation, "query").any(|name| name == "follow") {
            path.push_str("follow=false&");
        }
        if let Some(name) = self.query
            && let Some(value) = self.guess_as_text(name, thread)
        {
            path.push_str(&format!("{name}={value}"));
        }
        path
    }

    fn body(&self, thread: &str) -> Option<Value> {
        let schema = &self.operation["requestBody"]["content"]["application/json"]["schema"];
        let pointer = schema["$ref"].as_str()?.trim_start_matches('#');
        let schema = self.scene.document.pointer(pointer).unwrap();

        let mut body = Map::new();
        for name in schema["properties"].as_object().unwrap().keys() {
            // A `user` is refused by itself, before any thread is looked at.
            if let Some(value) = self.scene.guess(name, thread).filter(|_| name != "user") {
                body.insert(name.clone(), value);
            }
        }
        if schema["properties"].get("stream").is_some() {
            body.insert("stream".into(), self.is_streamed.into());
        }
        Some(body.into())
    }

    fn guess_as_text(&self, name: &str, thread: &str) -> Option<String> {
        match self.scene.guess(name, thread)? {
            Value::String(text) => Some(text),
            value => Some(value.to_string()),
        }
    }
}

#[tokio::test]
async fn another_customer_finds_nothing_on_any_route() {
    let scene = Scene::open().await;
    let server = &scene.shop.server;
    let before = scene.anns_thread().await;
    assert_eq!(before["queued"].as_array().unwrap().len(), 1);

    for (number, probe) in scene.probes().iter().enumerate() {
        // Each probe is another customer's, so that none has threads or is at the rate limit.
        let bob = server.customer(&format!("bob-{number}")).await;
        let label = probe.label();

        let (status, body) = probe.send(&bob, ANNS_THREAD).await;
        assert!(!body.contains(PRIVATE), "{label}: {body}");
        assert!(
            [200, 403, 404].contains(&status),
            "{label} needs a guess: {body}"
        );
        assert_eq!(scene.anns_thread().await, before, "{label}");

        let unused = format!("unused-{number}");
        let (unused_status, unused_body) = probe.send(&bob, &unused).await;
        let mut as_if_unknown = (unused_status, unused_body.replace(&unused, ANNS_THREAD));
        if server.store.snapshot(&unused).await.is_ok() {
            // A message creates a thread that does not exist, so it is held against a reading.
            let reading = server.get(&bob, "/threads/nothing").text().await;
            as_if_unknown = (404, reading.replace("nothing", ANNS_THREAD));
        }
        assert_eq!((status, body), as_if_unknown, "{label}");
    }
    assert_eq!(scene.shop.payments(), 0);
}

#[tokio::test]
async fn a_forged_or_expired_token_gets_one_refusal_on_every_route() {
    let scene = Scene::open().await;
    let before = scene.anns_thread().await;
    let mint = |application, lifetime| {
        let tokens = Tokens::new(application, "another").unwrap();
        tokens
            .mint(&Identity::customer(ANN).expires_in(lifetime))
            .unwrap()
    };
    let genuine = mint(APP, HOUR);
    let shortened = genuine[..genuine.len() - 4].to_owned();

    for token in [mint("guessed", HOUR), shortened, mint(APP, Duration::ZERO)] {
        let refusal = scene.shop.server.get(&token, "/nothing").text().await;
        for probe in scene.probes() {
            let (status, body) = probe.send(&token, ANNS_THREAD).await;
            if probe.operation["security"] == json!([]) {
                assert!(!body.contains(PRIVATE), "{}", probe.label());
            } else {
                assert_eq!((status, &body), (401, &refusal), "{}", probe.label());
            }
        }
    }
    assert_eq!(scene.anns_thread().await, before);
}

/// This shows that the other walks come up empty because of their tokens, and not their requests.
#[tokio::test]
async fn the_same_readings_find_anns_thread_with_her_own_token() {
    let scene = Scene::open().await;
    let ann = scene.shop.server.customer(ANN).await;

    let mut found = Vec::new();
    for probe in scene.probes() {
        if probe.method == Method::GET && probe.send(&ann, ANNS_THREAD).await.1.contains(PRIVATE) {
            found.push(probe.template);
        }
    }

    for route in ["/threads/{id}", "/threads/{id}/events", "/threads"] {
        assert!(found.contains(&route), "{route}");
    }
}

#[tokio::test]
async fn an_ag_ui_run_with_no_message_shows_anothers_thread_as_an_unknown_one() {
    let scene = Scene::open().await;
    let server = &scene.shop.server;
    let bob = server.customer("bob").await;
    let before = scene.anns_thread().await;

    let answer = |status| json!([{"interruptId": scene.pending_call, "status": status}]);
    for resume in [json!([]), answer("resolved"), answer("cancelled")] {
        let run_on = |thread| {
            let input = json!({"threadId": thread, "runId": "r", "messages": [], "resume": resume});
            server.post(&bob, "/ag-ui", input).text()
        };
        let as_if_unknown = run_on("unused").await.replace("unused", ANNS_THREAD);
        assert_eq!(run_on(ANNS_THREAD).await, as_if_unknown);
    }
    assert_eq!(scene.anns_thread().await, before);
}
