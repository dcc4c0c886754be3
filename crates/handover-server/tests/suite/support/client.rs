//! Sends requests, and reads their responses as JSON or as server-sent events.

use std::time::Duration;

use reqwest::{Client, RequestBuilder, Response};
use serde_json::Value;
use tokio::time::timeout;

/// How long a test waits for more of a stream.
const READ_TIMEOUT: Duration = Duration::from_secs(10);

/// The blank line that ends a server-sent event.
const FRAME_END: &str = "\n\n";

pub fn client() -> Client {
    // Loading the system's certificates is slow, and plain HTTP needs none.
    let builder = Client::builder().tls_certs_only([]).no_proxy();
    builder.build().unwrap()
}

/// The ways in which a test sends a request.
pub trait RequestExt {
    /// Returns the body as text, whatever the status is.
    async fn text(self) -> String;

    /// Asserts that the response has this status, and returns its body.
    async fn expect_json(self, status: u16) -> Value;

    /// Asserts that the response is an error with this status and this code.
    async fn expect_error(self, status: u16, code: &str);

    /// Asks for server-sent events, and asserts that the response has them.
    async fn events(self) -> EventStream;
}

impl RequestExt for RequestBuilder {
    async fn text(self) -> String {
        let response = self.send().await.unwrap();
        response.text().await.unwrap()
    }

    async fn expect_json(self, status: u16) -> Value {
        let response = self.send().await.unwrap();
        let actual_status = response.status();
        let body = response.text().await.unwrap();

        assert_eq!(actual_status, status, "{body}");
        serde_json::from_str(&body).unwrap()
    }

    async fn expect_error(self, status: u16, code: &str) {
        let body = self.expect_json(status).await;
        assert_eq!(body["error"]["code"], code);
    }

    async fn events(self) -> EventStream {
        let request = self.header("accept", "text/event-stream");
        let response = request.send().await.unwrap();

        let content_type = &response.headers()["content-type"];
        assert_eq!(content_type, "text/event-stream", "{}", response.status());
        EventStream {
            response,
            unread: String::new(),
            last_id: String::new(),
        }
    }
}

/// A response with server-sent events. Dropping it closes the connection.
pub struct EventStream {
    response: Response,
    unread: String,
    /// The id of the last event that had one.
    pub last_id: String,
}

impl EventStream {
    /// Returns the data of the next event. Data that is not JSON is returned as a string.
    pub async fn next(&mut self) -> Option<Value> {
        let frame = self.next_frame().await?;
        if let Some(id) = field(&frame, "id: ") {
            self.last_id = id.to_owned();
        }

        let data = field(&frame, "data: ")?;
        Some(serde_json::from_str(data).unwrap_or_else(|_| data.into()))
    }

    /// Returns an array of the events up to and including a `run.finish`, or to the stream's end.
    pub async fn read_run(&mut self) -> Value {
        let mut events = Vec::new();
        while let Some(event) = self.next().await {
            let is_last = event["type"] == "run.finish";
            events.push(event);
            if is_last {
                break;
            }
        }
        Value::Array(events)
    }

    /// Returns the last of the events that [`Self::read_run`] would.
    pub async fn last_of_run(&mut self) -> Value {
        let events = self.read_run().await;
        events.as_array().unwrap().last().unwrap().clone()
    }

    async fn next_frame(&mut self) -> Option<String> {
        loop {
            if let Some(length) = self.unread.find(FRAME_END) {
                return Some(self.unread.drain(..length + FRAME_END.len()).collect());
            }
            let read = timeout(READ_TIMEOUT, self.response.chunk()).await;
            let chunk = read.expect("the stream went on in time").unwrap()?;
            self.unread.push_str(str::from_utf8(&chunk).unwrap());
        }
    }
}

fn field<'a>(frame: &'a str, prefix: &str) -> Option<&'a str> {
    frame.lines().find_map(|line| line.strip_prefix(prefix))
}

/// Returns the string at a JSON pointer in each element of an array that has one there.
pub fn strings_at(array: &Value, pointer: &str) -> Vec<String> {
    let mut strings = Vec::new();
    for element in array.as_array().unwrap() {
        if let Some(Value::String(string)) = element.pointer(pointer) {
            strings.push(string.clone());
        }
    }
    strings
}

/// Returns the joined text of the deltas in an array of events.
pub fn deltas(events: &Value) -> String {
    let events = events.as_array().unwrap().iter();
    events
        .filter(|event| event["type"] == "text.delta")
        .map(|event| event["text"].as_str().unwrap())
        .collect()
}
