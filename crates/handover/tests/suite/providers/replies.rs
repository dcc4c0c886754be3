//! One reply in each protocol, whole and streamed, written from the vendors' descriptions.

use axum::response::Response;
use handover::Protocol;
use serde_json::{Value, json};

use super::server::{event_stream, response};
use super::unknown_protocol;

/// The form in which a reply is sent.
#[derive(Clone, Copy)]
pub enum Form {
    Whole,
    Streamed,
}

/// A reply that can be written in any protocol. It takes 100 input tokens and 10 output tokens.
pub struct ModelReply {
    /// A text that stands for the reasoning and its signature.
    thought: Option<&'static str>,
    text: &'static str,
    calls: Vec<Call>,
}

/// A call without arguments.
struct Call {
    id: &'static str,
    tool: &'static str,
}

/// Returns a reply that has this text.
pub fn says(text: &'static str) -> ModelReply {
    ModelReply {
        thought: None,
        text,
        calls: Vec::new(),
    }
}

/// Returns a reply that has one call and no text.
pub fn calls(id: &'static str, tool: &'static str) -> ModelReply {
    says("").calling(id, tool)
}

impl ModelReply {
    pub fn calling(mut self, id: &'static str, tool: &'static str) -> Self {
        self.calls.push(Call { id, tool });
        self
    }

    pub fn thinking(mut self, thought: &'static str) -> Self {
        self.thought = Some(thought);
        self
    }

    pub fn whole(&self, protocol: Protocol) -> Response {
        response(200, self.body(protocol))
    }

    pub fn streamed(&self, protocol: Protocol) -> Response {
        event_stream(self.events(protocol))
    }

    pub fn in_form(&self, protocol: Protocol, form: Form) -> Response {
        match form {
            Form::Whole => self.whole(protocol),
            Form::Streamed => self.streamed(protocol),
        }
    }

    /// Returns a stream that has all the text, but lacks the event that finishes the reply.
    pub fn cut_short(&self, protocol: Protocol) -> Response {
        let mut events = self.events(protocol);
        events.pop();
        event_stream(events)
    }

    /// Returns the events of a stream. The last is the one that finishes the reply.
    pub fn events(&self, protocol: Protocol) -> Vec<Value> {
        let body = self.body(protocol);
        match protocol {
            Protocol::Chat => chat_events(&body),
            Protocol::Responses => responses_events(&body, self.text),
            Protocol::Anthropic => anthropic_events(&body),
            Protocol::Gemini => gemini_events(&body),
            other => unknown_protocol(other),
        }
    }

    pub fn body(&self, protocol: Protocol) -> Value {
        match protocol {
            Protocol::Chat => self.chat_body(),
            Protocol::Responses => self.responses_body(),
            Protocol::Anthropic => self.anthropic_body(),
            Protocol::Gemini => self.gemini_body(),
            other => unknown_protocol(other),
        }
    }

    fn chat_body(&self) -> Value {
        let mut tool_calls = Vec::new();
        for (index, call) in self.calls.iter().enumerate() {
            let function = json!({"name": call.tool, "arguments": "{}"});
            tool_calls.push(json!({"index": index, "id": call.id, "function": function}));
        }

        let mut message = json!({
            "content": self.text,
            "tool_calls": tool_calls,
            "reasoning_content": self.thought,
            "reasoning_details": null,
        });
        if let Some(thought) = self.thought {
            message["reasoning_details"] =
                json!([{"type": "reasoning.encrypted", "data": thought}]);
        }

        json!({
            "choices": [{"message": message, "finish_reason": "stop"}],
            "usage": {"prompt_tokens": 100, "completion_tokens": 10},
        })
    }

    fn responses_body(&self) -> Value {
        let mut output = Vec::new();
        if let Some(thought) = self.thought {
            output.push(json!({
                "type": "reasoning",
                "id": "rs_1",
                "summary": [],
                "encrypted_content": thought,
            }));
        }
        if !self.text.is_empty() {
            let part = json!({"type": "output_text", "text": self.text});
            output.push(json!({"type": "message", "id": "msg_1", "content": [part]}));
        }
        for call in &self.calls {
            output.push(json!({
                "type": "function_call",
                "id": format!("fc_{}", call.id),
                "call_id": call.id,
                "name": call.tool,
                "arguments": "{}",
            }));
        }

        json!({
            "status": "completed",
            "output": output,
            "usage": {"input_tokens": 100, "output_tokens": 10},
        })
    }

    fn anthropic_body(&self) -> Value {
        let mut content = Vec::new();
        if let Some(thought) = self.thought {
            content.push(json!({"type": "thinking", "thinking": "Hm.", "signature": thought}));
        }
        if !self.text.is_empty() {
            content.push(json!({"type": "text", "text": self.text}));
        }
        for Call { id, tool } in &self.calls {
            content.push(json!({"type": "tool_use", "id": id, "name": tool, "input": {}}));
        }

        json!({
            "content": content,
            "stop_reason": "end_turn",
            "usage": {
                "input_tokens": 20,
                "cache_read_input_tokens": 50,
                "cache_creation_input_tokens": 30,
                "output_tokens": 10,
            },
        })
    }

    fn gemini_body(&self) -> Value {
        let mut parts = Vec::new();
        if self.thought.is_some() {
            parts.push(json!({"text": "Hm.", "thought": true}));
        }
        if !self.text.is_empty() {
            parts.push(json!({"text": self.text}));
        }
        for call in &self.calls {
            parts.push(json!({"functionCall": {"name": call.tool, "args": {}}}));
        }

        // The signature is on the first call, or else on the last part.
        if let Some(thought) = self.thought {
            let first_call = parts
                .iter()
                .position(|part| part["functionCall"].is_object());
            let signed = first_call.unwrap_or(parts.len() - 1);
            parts[signed]["thoughtSignature"] = thought.into();
        }

        json!({
            "candidates": [{"content": {"parts": parts}, "finishReason": "STOP"}],
            "usageMetadata": {"promptTokenCount": 100, "candidatesTokenCount": 10},
        })
    }
}

fn chat_events(body: &Value) -> Vec<Value> {
    vec![
        json!({"choices": [{"delta": body["choices"][0]["message"]}]}),
        json!({"choices": [{"delta": {}, "finish_reason": "stop"}], "usage": body["usage"]}),
    ]
}

fn responses_events(body: &Value, text: &str) -> Vec<Value> {
    let mut events = vec![json!({"type": "response.output_text.delta", "delta": text})];
    for item in body["output"].as_array().unwrap() {
        events.push(json!({"type": "response.output_item.done", "item": item}));
    }
    events.push(json!({"type": "response.completed", "response": body}));
    events
}

fn anthropic_events(body: &Value) -> Vec<Value> {
    let mut events = Vec::new();
    for (index, block) in body["content"].as_array().unwrap().iter().enumerate() {
        events.push(json!({"type": "content_block_start", "index": index, "content_block": block}));
    }
    events.push(json!({
        "type": "message_delta",
        "delta": {"stop_reason": "end_turn"},
        "usage": body["usage"],
    }));
    events
}

fn gemini_events(body: &Value) -> Vec<Value> {
    vec![
        json!({"candidates": [{"content": body["candidates"][0]["content"]}]}),
        json!({"candidates": [{"finishReason": "STOP"}], "usageMetadata": body["usageMetadata"]}),
    ]
}

/// Returns a chunk of a Chat stream that adds text.
pub fn text_chunk(text: &str) -> Value {
    json!({"choices": [{"delta": {"content": text}}]})
}

/// Returns a chunk of a Chat stream that adds to the arguments of a call to `look`.
pub fn arguments_chunk(piece: &str) -> Value {
    let call = json!({"index": 0, "id": "a", "function": {"name": "look", "arguments": piece}});
    json!({"choices": [{"delta": {"tool_calls": [call]}}]})
}

/// Returns a Chat stream of these chunks and of one that finishes the reply.
pub fn chat_stream(chunks: impl IntoIterator<Item = impl ToString>) -> Response {
    let mut events: Vec<String> = chunks.into_iter().map(|chunk| chunk.to_string()).collect();
    events.push(json!({"choices": [{"finish_reason": "stop"}]}).to_string());
    event_stream(events)
}
