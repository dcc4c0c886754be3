//! One reply in each protocol, plain and streamed, written from the vendors' descriptions.

use axum::response::Response;
use handover::Protocol;
use serde_json::{Value, json};

use super::server::{events, status};

#[derive(Clone, Default)]
pub struct Said {
    /// Stands for the reasoning and its signature.
    pub thought: Option<String>,
    pub text: String,
    /// Each as its id and tool.
    pub calls: Vec<(String, String)>,
}

pub fn says(text: &str) -> Said {
    Said {
        text: text.into(),
        ..Said::default()
    }
}

impl Said {
    pub fn calling(mut self, id: &str, tool: &str) -> Self {
        self.calls.push((id.into(), tool.into()));
        self
    }

    pub fn thinking(self, thought: &str) -> Self {
        Self {
            thought: Some(thought.into()),
            ..self
        }
    }

    pub fn plain(&self, protocol: Protocol) -> Response {
        status(200, self.whole(protocol))
    }

    pub fn in_form(&self, protocol: Protocol, streamed: bool) -> Response {
        if streamed {
            events(self.events(protocol))
        } else {
            self.plain(protocol)
        }
    }

    /// The reply's reasoning, text and calls, each as the protocol writes it.
    fn parts(
        &self,
        thought: impl Fn(&str) -> Value,
        text: impl Fn(&str) -> Value,
        call: impl Fn(&str, &str) -> Value,
    ) -> Vec<Value> {
        let text = Some(&self.text)
            .filter(|it| !it.is_empty())
            .map(|it| text(it));
        self.thought
            .iter()
            .map(|it| thought(it))
            .chain(text)
            .chain(self.calls.iter().map(|(id, tool)| call(id, tool)))
            .collect()
    }

    fn whole(&self, protocol: Protocol) -> Value {
        match protocol {
            Protocol::Chat => {
                let calls = self.calls.iter().enumerate();
                let calls: Vec<_> = calls.map(|(index, (id, tool))| json!({"index": index, "id": id, "function": {"name": tool, "arguments": "{}"}})).collect();
                let details = self
                    .thought
                    .as_ref()
                    .map(|it| json!([{"type": "reasoning.encrypted", "data": it}]));
                let message = json!({"content": self.text, "tool_calls": calls, "reasoning_content": self.thought, "reasoning_details": details});
                json!({"choices": [{"message": message, "finish_reason": "stop"}], "usage": {"prompt_tokens": 100, "completion_tokens": 10}})
            }
            Protocol::Responses => {
                let output = self.parts(
                    |it| json!({"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": it}),
                    |it| json!({"type": "message", "id": "msg_1", "content": [{"type": "output_text", "text": it}]}),
                    |id, tool| json!({"type": "function_call", "id": format!("fc_{id}"), "call_id": id, "name": tool, "arguments": "{}"}),
                );
                json!({"status": "completed", "output": output, "usage": {"input_tokens": 100, "output_tokens": 10}})
            }
            Protocol::Anthropic => {
                let content = self.parts(
                    |it| json!({"type": "thinking", "thinking": "Hm.", "signature": it}),
                    |it| json!({"type": "text", "text": it}),
                    |id, tool| json!({"type": "tool_use", "id": id, "name": tool, "input": {}}),
                );
                let usage = json!({"input_tokens": 20, "cache_read_input_tokens": 50, "cache_creation_input_tokens": 30, "output_tokens": 10});
                json!({"content": content, "stop_reason": "end_turn", "usage": usage})
            }
            Protocol::Gemini => {
                let mut parts = self.parts(
                    |_| json!({"text": "Hm.", "thought": true}),
                    |it| json!({"text": it}),
                    |_, tool| json!({"functionCall": {"name": tool, "args": {}}}),
                );
                if let Some(thought) = &self.thought {
                    let signed = parts
                        .iter()
                        .position(|part| part.get("functionCall").is_some())
                        .unwrap_or(parts.len() - 1);
                    parts[signed]["thoughtSignature"] = thought.as_str().into();
                }
                let usage = json!({"promptTokenCount": 100, "candidatesTokenCount": 10});
                json!({"candidates": [{"content": {"parts": parts}, "finishReason": "STOP"}], "usageMetadata": usage})
            }
        }
    }

    /// The text comes first, and the last event is the one that finishes the reply.
    pub fn events(&self, protocol: Protocol) -> Vec<Value> {
        let whole = self.whole(protocol);
        match protocol {
            Protocol::Chat => vec![
                json!({"choices": [{"delta": whole["choices"][0]["message"]}]}),
                json!({"choices": [{"delta": {}, "finish_reason": "stop"}], "usage": whole["usage"]}),
            ],
            Protocol::Responses => {
                let items = whole["output"]
                    .as_array()
                    .unwrap()
                    .iter()
                    .map(|item| json!({"type": "response.output_item.done", "item": item}));
                let delta = json!({"type": "response.output_text.delta", "delta": self.text});
                [delta]
                    .into_iter()
                    .chain(items)
                    .chain([json!({"type": "response.completed", "response": whole})])
                    .collect()
            }
            Protocol::Anthropic => {
                let blocks = whole["content"].as_array().unwrap().iter().enumerate();
                let blocks = blocks.map(
                    |(index, block)| json!({"type": "content_block_start", "index": index, "content_block": block}),
                );
                blocks
                    .chain([
                        json!({"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": whole["usage"]}),
                    ])
                    .collect()
            }
            Protocol::Gemini => vec![
                json!({"candidates": [{"content": whole["candidates"][0]["content"]}]}),
                json!({"candidates": [{"finishReason": "STOP"}], "usageMetadata": whole["usageMetadata"]}),
            ],
        }
    }
}
