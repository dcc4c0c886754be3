//! What providers demand of a history.
//!
//! The rules are checked on the body that was sent, and with none of the product's code.

use std::collections::{HashSet, VecDeque};

use handover::Protocol;
use serde_json::Value;

use super::unknown_protocol;

const MAX_CALL_ID_BYTES: usize = 40;

/// A piece of a history, in a form that is the same for all protocols.
#[derive(Debug, PartialEq)]
enum Piece {
    UserContent,
    AssistantText,
    Reasoning,
    Call { id: String },
    Result { id: String },
}

/// Returns the messages of a request's body.
pub fn history(protocol: Protocol, body: &Value) -> &[Value] {
    let field = match protocol {
        Protocol::Chat | Protocol::Anthropic => "messages",
        Protocol::Responses => "input",
        Protocol::Gemini => "contents",
        other => unknown_protocol(other),
    };
    body[field].as_array().unwrap()
}

/// Checks the rules that all protocols share, and those of this one.
pub fn assert_valid(protocol: Protocol, body: &Value) {
    let messages = history(protocol, body);
    let mut pieces = Vec::new();
    for message in messages {
        if message["role"] != "system" {
            let own_pieces = pieces_of(protocol, message);
            assert!(!own_pieces.is_empty(), "no message is empty: {body}");
            pieces.extend(own_pieces);
        }
    }

    assert_ends_are_valid(&pieces, body);
    assert_calls_are_answered(&pieces, body);
    if let Some(tools) = body.get("tools") {
        assert!(!items(tools).is_empty(), "no tool list is empty: {body}");
    }

    if matches!(protocol, Protocol::Anthropic | Protocol::Gemini) {
        for [first, second] in messages.array_windows() {
            assert_ne!(first["role"], second["role"], "roles alternate: {body}");
        }
    }
    if protocol == Protocol::Responses {
        for tool in items(&body["tools"]) {
            assert!(tool["strict"].is_boolean(), "`strict` is set: {body}");
        }
        assert_item_ids_go_with_reasoning(messages, body);
    }
}

fn assert_ends_are_valid(pieces: &[Piece], body: &Value) {
    assert!(
        matches!(pieces.first(), Some(Piece::UserContent)),
        "the history begins with the user: {body}"
    );
    assert!(
        matches!(
            pieces.last(),
            Some(Piece::UserContent | Piece::Result { .. })
        ),
        "the history ends with the user or a result: {body}"
    );
}

/// Checks that calls have distinct ids, and that their results follow at once and in order.
fn assert_calls_are_answered(pieces: &[Piece], body: &Value) {
    let mut ids = HashSet::new();
    let mut unanswered = VecDeque::new();

    for [previous, piece] in pieces.array_windows() {
        match (previous, piece) {
            (_, Piece::Result { id }) => {
                let call = unanswered.pop_front();
                assert_eq!(call, Some(id), "a result has its call: {body}");
            }
            (_, Piece::Call { id }) => {
                assert!(ids.insert(id), "no id repeats: {body}");
                if !matches!(previous, Piece::Call { .. }) {
                    assert!(unanswered.is_empty(), "calls come together: {body}");
                }
                unanswered.push_back(id);
            }
            (Piece::Result { .. } | Piece::Reasoning, Piece::UserContent) => {
                panic!("the user never follows a result or reasoning: {body}");
            }
            _ => assert!(unanswered.is_empty(), "calls are answered at once: {body}"),
        }
    }
    assert!(unanswered.is_empty(), "every call is answered: {body}");
}

/// Checks that a reply's items all have ids if it begins with reasoning, and otherwise none has.
fn assert_item_ids_go_with_reasoning(input: &[Value], body: &Value) {
    for reply in input.chunk_by(|first, second| is_from_model(first) && is_from_model(second)) {
        let has_reasoning = reply[0]["type"] == "reasoning";
        for item in reply {
            let has_id = item.get("id").is_some();
            assert_eq!(has_id, has_reasoning, "ids go with reasoning: {body}");
        }
    }
}

fn is_from_model(item: &Value) -> bool {
    item["role"] != "user" && item["type"] != "function_call_output"
}

fn pieces_of(protocol: Protocol, message: &Value) -> Vec<Piece> {
    match protocol {
        Protocol::Chat => chat_pieces(message),
        Protocol::Responses => vec![responses_piece(message)],
        Protocol::Anthropic => anthropic_pieces(message),
        Protocol::Gemini => gemini_pieces(message),
        other => unknown_protocol(other),
    }
}

fn chat_pieces(message: &Value) -> Vec<Piece> {
    if message["role"] == "tool" {
        return vec![result(&message["tool_call_id"])];
    }

    let mut pieces = Vec::new();
    if !message["content"].is_null() {
        pieces.push(content(&message["content"], &message["role"]));
    }
    for tool_call in items(&message["tool_calls"]) {
        let id = &tool_call["id"];
        let function = &tool_call["function"];
        pieces.push(call(id, &function["name"], &function["arguments"]));
    }
    pieces
}

fn responses_piece(item: &Value) -> Piece {
    match item["type"].as_str().unwrap() {
        "reasoning" => Piece::Reasoning,
        "function_call" => call(&item["call_id"], &item["name"], &item["arguments"]),
        "function_call_output" => result(&item["call_id"]),
        _ => content(&item["content"], &item["role"]),
    }
}

fn anthropic_pieces(message: &Value) -> Vec<Piece> {
    items(&message["content"])
        .iter()
        .map(|block| match block["type"].as_str().unwrap() {
            "thinking" => Piece::Reasoning,
            "tool_use" => call(&block["id"], &block["name"], &block["input"]),
            "tool_result" => result(&block["tool_use_id"]),
            _ => content(&block["text"], &message["role"]),
        })
        .collect()
}

fn gemini_pieces(message: &Value) -> Vec<Piece> {
    let parts = items(&message["parts"]);
    if let Some(first_call) = parts.iter().find(|part| part.get("functionCall").is_some()) {
        let is_signed = first_call["thoughtSignature"].is_string();
        assert!(is_signed, "the first call is signed");
    }

    let mut pieces = Vec::new();
    for part in parts {
        if let Some(function) = part.get("functionCall") {
            pieces.push(call(&function["id"], &function["name"], &function["args"]));
        } else if let Some(function) = part.get("functionResponse") {
            assert!(function["response"].is_object(), "a response is an object");
            pieces.push(result(&function["id"]));
        } else {
            pieces.push(content(&part["text"], &message["role"]));
        }
    }
    pieces
}

/// Returns the piece for a text or a file, and checks that a text is not blank.
fn content(value: &Value, role: &Value) -> Piece {
    if let Some(text) = value.as_str() {
        assert!(!text.trim().is_empty(), "no text is blank");
    }
    if role == "user" {
        Piece::UserContent
    } else {
        Piece::AssistantText
    }
}

/// Returns the piece for a call, and checks that every provider would accept the call.
fn call(id: &Value, name: &Value, arguments: &Value) -> Piece {
    let id = id.as_str().unwrap();
    assert!(is_plain_word(id), "the id {id} is plain");
    assert!(id.len() <= MAX_CALL_ID_BYTES, "the id {id} is short");

    let name = name.as_str().unwrap();
    assert!(is_plain_word(name), "the name {name} is plain");

    let arguments = match arguments.as_str() {
        Some(json) => serde_json::from_str(json).unwrap(),
        None => arguments.clone(),
    };
    assert!(arguments.is_object(), "{arguments} is an object");

    Piece::Call { id: id.into() }
}

fn result(id: &Value) -> Piece {
    Piece::Result {
        id: id.as_str().unwrap().into(),
    }
}

fn is_plain_word(text: &str) -> bool {
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'-');
    !text.is_empty() && text.bytes().all(is_plain)
}

/// Returns the items of a list, or none if the value is not a list.
fn items(value: &Value) -> &[Value] {
    match value {
        Value::Array(items) => items,
        _ => &[],
    }
}
