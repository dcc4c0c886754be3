//! The mock's replies in each protocol. Their events are as long as the vendors' own.

use common::WORK;
use serde_json::{Value, json};

/// The three turns of a run, by what the model does in each.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Turn {
    Transfer,
    Lookup,
    Answer,
}

/// A `Reply` is the model's response in one turn, both whole and as the events of a stream.
pub struct Reply {
    pub whole: Value,
    pub events: Vec<Value>,
}

struct Call {
    name: &'static str,
    arguments: Value,
}

impl Turn {
    /// Returns the turn's tool call. The answer has none.
    fn call(self) -> Option<Call> {
        match self {
            Self::Transfer => Some(Call {
                name: "transfer_to_billing",
                arguments: json!({}),
            }),
            Self::Lookup => Some(Call {
                name: "lookup_invoice",
                arguments: json!({"month": "2026-03"}),
            }),
            Self::Answer => None,
        }
    }

    /// Returns the turn's text. Only the answer has any.
    fn text(self) -> &'static str {
        match self {
            Self::Transfer | Self::Lookup => "",
            Self::Answer => &WORK.answer,
        }
    }

    /// Returns the turn's text word by word, as it is streamed.
    fn deltas(self) -> impl Iterator<Item = &'static str> {
        self.text().split_inclusive(' ')
    }
}

/// Writes a turn in OpenAI's Chat Completions protocol.
pub fn chat(turn: Turn) -> Reply {
    let usage = json!({"prompt_tokens": 100, "completion_tokens": 20, "total_tokens": 120});
    let calls = match turn.call() {
        Some(call) => json!([{
            "index": 0,
            "id": "call_1",
            "type": "function",
            "function": {"name": call.name, "arguments": call.arguments.to_string()},
        }]),
        None => Value::Null,
    };

    let mut events = Vec::new();
    for delta in turn.deltas() {
        events.push(chat_delta(&json!({"content": delta}), None));
    }
    events.push(chat_delta(&json!({"tool_calls": calls}), Some("stop")));
    events.push(chat_object(&[], &usage));

    let choice = json!({
        "index": 0,
        "message": {"role": "assistant", "content": turn.text(), "tool_calls": calls},
        "finish_reason": "stop",
    });
    let whole = chat_object(&[choice], &usage);
    Reply { whole, events }
}

fn chat_delta(delta: &Value, finish_reason: Option<&str>) -> Value {
    let choice = json!({"index": 0, "delta": delta, "finish_reason": finish_reason});
    chat_object(&[choice], &Value::Null)
}

fn chat_object(choices: &[Value], usage: &Value) -> Value {
    json!({
        "id": "chatcmpl-1",
        "object": "chat.completion.chunk",
        "created": 1,
        "model": WORK.model,
        "choices": choices,
        "usage": usage,
    })
}

/// Writes a turn in OpenAI's Responses protocol.
pub fn responses(turn: Turn) -> Reply {
    let item = match turn.call() {
        Some(call) => json!({
            "type": "function_call",
            "id": "fc_1",
            "call_id": "call_1",
            "name": call.name,
            "arguments": call.arguments.to_string(),
        }),
        None => json!({
            "type": "message",
            "id": "msg_1",
            "role": "assistant",
            "content": [{"type": "output_text", "text": turn.text(), "annotations": []}],
        }),
    };
    let whole = json!({
        "id": "resp_1",
        "status": "completed",
        "model": WORK.model,
        "output": [item],
        "usage": {"input_tokens": 100, "output_tokens": 20},
    });

    let mut events = Vec::new();
    for (index, delta) in turn.deltas().enumerate() {
        events.push(json!({
            "type": "response.output_text.delta",
            "sequence_number": index,
            "item_id": "msg_1",
            "output_index": 0,
            "content_index": 0,
            "delta": delta,
            "logprobs": [],
        }));
    }
    events.push(json!({"type": "response.output_item.done", "item": item}));
    events.push(json!({"type": "response.completed", "response": whole}));

    Reply { whole, events }
}

/// Writes a turn in Anthropic's Messages protocol.
pub fn anthropic(turn: Turn) -> Reply {
    let usage = json!({"input_tokens": 100, "output_tokens": 20});
    let whole = json!({
        "id": "msg_1",
        "type": "message",
        "model": WORK.model,
        "content": [anthropic_block(turn, turn.text())],
        "stop_reason": "end_turn",
        "usage": usage,
    });

    let first_block = anthropic_block(turn, "");
    let mut events = vec![
        json!({"type": "message_start", "message": {"content": [], "usage": usage}}),
        json!({"type": "content_block_start", "index": 0, "content_block": first_block}),
    ];
    for delta in turn.deltas() {
        events.push(json!({
            "type": "content_block_delta",
            "index": 0,
            "delta": {"type": "text_delta", "text": delta},
        }));
    }
    events.extend([
        json!({"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": usage}),
        json!({"type": "message_stop"}),
    ]);

    Reply { whole, events }
}

/// Returns a block with the turn's call, or with `text` if the turn has no call.
fn anthropic_block(turn: Turn, text: &str) -> Value {
    match turn.call() {
        Some(call) => json!({
            "type": "tool_use",
            "id": "toolu_1",
            "name": call.name,
            "input": call.arguments,
        }),
        None => json!({"type": "text", "text": text}),
    }
}

/// Writes a turn in Gemini's protocol.
pub fn gemini(turn: Turn) -> Reply {
    let whole = gemini_object(turn, turn.text(), Some("STOP"));

    let mut events = Vec::new();
    for delta in turn.deltas() {
        events.push(gemini_object(turn, delta, None));
    }
    events.push(gemini_object(turn, "", Some("STOP")));

    Reply { whole, events }
}

/// Returns a response with the turn's call, or with `text` if the turn has no call.
fn gemini_object(turn: Turn, text: &str, finish_reason: Option<&str>) -> Value {
    let part = match turn.call() {
        Some(call) => json!({"functionCall": {"name": call.name, "args": call.arguments}}),
        None => json!({"text": text}),
    };
    let mut candidate = json!({"content": {"parts": [part], "role": "model"}, "index": 0});
    if let Some(reason) = finish_reason {
        candidate["finishReason"] = reason.into();
    }

    json!({
        "candidates": [candidate],
        "usageMetadata": {
            "promptTokenCount": 100,
            "candidatesTokenCount": 20,
            "totalTokenCount": 120,
        },
        "modelVersion": WORK.model,
        "responseId": "1",
    })
}
