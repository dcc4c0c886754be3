//! Messages, instructions and tools as the attributes that the GenAI conventions define.
//!
//! Each attribute is JSON in a string, since a span's attributes cannot be nested.

use handover::{Attachment, Finish, Message, Request, Source, ToolCall};
use opentelemetry::KeyValue;
use serde_json::{Value, json};

const INPUT_MESSAGES: &str = "gen_ai.input.messages";

/// Returns the attributes that hold all that a model is sent.
pub(super) fn of_request(request: &Request<'_>) -> Vec<KeyValue> {
    let messages = request.messages.iter().map(|item| message(item)).collect();
    let mut attributes = vec![attribute(INPUT_MESSAGES, messages)];

    if !request.instructions.is_empty() {
        let parts = text_parts(&request.instructions);
        attributes.push(attribute("gen_ai.system_instructions", parts));
    }

    let mut tools = Vec::new();
    for tool in &request.tools {
        tools.push(json!({
            "type": "function",
            "name": tool.name,
            "description": tool.description,
            "parameters": tool.parameters.json(),
        }));
    }
    if !tools.is_empty() {
        attributes.push(attribute("gen_ai.tool.definitions", tools));
    }
    attributes
}

/// Returns the attribute that holds the message which a run answers.
pub(super) fn of_question(text: &str) -> KeyValue {
    let message = json!({"role": "user", "parts": text_parts(text)});
    attribute(INPUT_MESSAGES, vec![message])
}

/// Returns the attribute that holds a model's reply, or a run's answer.
pub(super) fn of_reply(text: &str, calls: &[ToolCall], finish: Finish) -> KeyValue {
    let mut message = assistant_message(text, calls);
    message["finish_reason"] = match finish {
        Finish::Stop => "stop",
        Finish::ToolCalls => "tool_call",
        Finish::Length => "length",
        Finish::Refusal => "content_filter",
        _ => "error",
    }
    .into();
    attribute("gen_ai.output.messages", vec![message])
}

fn attribute(name: &'static str, items: Vec<Value>) -> KeyValue {
    KeyValue::new(name, Value::Array(items).to_string())
}

fn message(message: &Message) -> Value {
    match message {
        Message::Assistant(reply) => assistant_message(&reply.text, &reply.calls),
        Message::Tool(result) => {
            let part =
                json!({"type": "tool_call_response", "id": result.id, "response": result.output});
            json!({"role": "tool", "parts": [part]})
        }
        // A model is sent a note in the user's role.
        Message::User(_) | Message::Note(_) => {
            let mut parts = text_parts(message.text());
            parts.extend(message.attachments().iter().map(file_part));
            json!({"role": "user", "parts": parts})
        }
    }
}

fn assistant_message(text: &str, calls: &[ToolCall]) -> Value {
    let mut parts = text_parts(text);
    for call in calls {
        parts.push(json!({
            "type": "tool_call",
            "id": call.id,
            "name": call.name,
            "arguments": call.arguments,
        }));
    }
    json!({"role": "assistant", "parts": parts})
}

/// Returns a part for the text, or none if it is empty.
fn text_parts(text: &str) -> Vec<Value> {
    if text.is_empty() {
        return Vec::new();
    }
    vec![json!({"type": "text", "content": text})]
}

/// Describes a file. Its bytes are left out, since every later span would repeat them.
fn file_part(file: &Attachment) -> Value {
    let modality = match file.media_type.split_once('/') {
        Some((kind @ ("image" | "audio" | "video"), _)) => kind,
        _ => "document",
    };
    let mut part = match &file.source {
        Source::Url(url) => json!({"type": "uri", "uri": url}),
        _ => json!({"type": "blob", "content": ""}),
    };
    part["modality"] = modality.into();
    part["mime_type"] = file.media_type.as_str().into();
    part
}
