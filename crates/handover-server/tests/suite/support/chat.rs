//! A client of the OpenAI endpoint that keeps its own conversation.

use reqwest::RequestBuilder;
use serde_json::{Value, json};

use crate::support::{APP, RequestExt, Shop, strings_at};

#[derive(Clone)]
pub struct Chat<'a> {
    pub shop: &'a Shop,
    pub messages: Vec<Value>,
    token: String,
    body: Value,
    headers: Vec<(&'static str, String)>,
}

/// What a client was told.
#[derive(Debug)]
pub struct Answer {
    pub text: String,
    pub status: String,
    pub thread: String,
}

impl<'a> Chat<'a> {
    pub fn new(shop: &'a Shop) -> Self {
        Self {
            shop,
            messages: Vec::new(),
            token: APP.to_owned(),
            body: json!({"stream": false}),
            headers: Vec::new(),
        }
    }

    /// Sends this token in place of the applications'.
    pub fn token(mut self, token: String) -> Self {
        self.token = token;
        self
    }

    /// Sets a field in the body of each request.
    pub fn field(mut self, name: &str, value: impl Into<Value>) -> Self {
        self.body[name] = value.into();
        self
    }

    pub fn header(mut self, name: &'static str, value: &str) -> Self {
        self.headers.push((name, value.to_owned()));
        self
    }

    pub fn push(&mut self, role: &str, text: &str) {
        self.messages.push(json!({"role": role, "content": text}));
    }

    /// Prepares a request with the conversation as it is.
    pub fn request(&self) -> RequestBuilder {
        let mut body = self.body.clone();
        body["messages"] = json!(self.messages);

        let server = &self.shop.server;
        let mut request = server.post(&self.token, "/v1/chat/completions", body);
        for (name, value) in &self.headers {
            request = request.header(*name, value);
        }
        request
    }

    /// Adds a message, and sends the conversation.
    pub async fn say(&mut self, text: &str) -> Answer {
        self.push("user", text);
        self.send().await
    }

    /// Sends the conversation as it is, and adds the answer to it.
    pub async fn send(&mut self) -> Answer {
        let (text, extension) = if self.body["stream"] == true {
            let chunks = self.request().events().await.read_run().await;
            let pieces = strings_at(&chunks, "/choices/0/delta/content");
            let last_chunk = chunks.as_array().unwrap().iter().nth_back(1).unwrap();
            (pieces.concat(), last_chunk["handover"].clone())
        } else {
            let completion = self.request().expect_json(200).await;
            let text = completion["choices"][0]["message"]["content"].as_str();
            (text.unwrap().to_owned(), completion["handover"].clone())
        };

        self.push("assistant", &text);
        Answer {
            text,
            status: extension["status"].as_str().unwrap().to_owned(),
            thread: extension["thread"].as_str().unwrap().to_owned(),
        }
    }

    /// Drops the last answer, and asks for another.
    pub async fn regenerate(&mut self) -> Answer {
        self.messages.pop();
        self.send().await
    }

    /// Keeps this many exchanges, and says something else after them.
    pub async fn edit(&mut self, exchanges: usize, text: &str) -> Answer {
        self.messages.truncate(2 * exchanges);
        self.say(text).await
    }
}
