//! Any history that a caller could pass in, valid or not.

use fastrand::Rng;
use handover::{AssistantMessage, Attachment, Json, Message, ToolCall, ToolResult, UserMessage};

const TEXTS: &[&str] = &["", " \n", "Hello.", "\"é\u{0}\\"];
const TOOL_NAMES: &[&str] = &["look", "a.b c", ""];
const ARGUMENTS: &[&str] = &["", r#"{"a": 1}"#, "{\"cut", "[]"];
const OUTPUTS: &[&str] = &[r#""""#, r#""text""#, "null", "[1]", r#"{"a": 1}"#];

/// Call ids that are empty, likely to repeat, like one of ours, oddly spelled, or too long.
const CALL_IDS: &[&str] = &[
    "",
    "a",
    "a",
    "h00000001",
    "functions.look:0",
    "call_0123456789012345678901234567890123456789",
];

/// Returns one attachment of each kind.
pub fn files() -> [Attachment; 4] {
    [
        Attachment::bytes("a.png", "image/png", b"\x89PNG"),
        Attachment::bytes("a.pdf", "application/pdf", b"%PDF"),
        Attachment::bytes("a.txt", "text/plain", b"words"),
        Attachment::url("image/png", "https://example.com/b.png"),
    ]
}

pub fn random_history(rng: &mut Rng) -> Vec<Message> {
    let mut history = Vec::new();
    for _ in 0..rng.usize(..10) {
        match rng.u8(..5) {
            0 => history.push(Message::user(pick(rng, TEXTS))),
            1 => history.push(message_with_file(rng)),
            2 => history.push(stray_result(rng)),
            _ => add_reply_and_results(rng, &mut history),
        }
    }
    history
}

/// Returns one of the options at random.
pub fn pick<T: Clone>(rng: &mut Rng, options: &[T]) -> T {
    options[rng.usize(..options.len())].clone()
}

fn message_with_file(rng: &mut Rng) -> Message {
    let message = UserMessage::new(pick(rng, TEXTS));
    Message::User(message.attach(pick(rng, &files())))
}

fn stray_result(rng: &mut Rng) -> Message {
    Message::Tool(ToolResult {
        id: pick(rng, CALL_IDS).into(),
        output: Json::string("stray"),
        error: false,
        attachments: Vec::new(),
    })
}

/// Adds a reply with up to three calls, and results for some of them in the wrong order.
fn add_reply_and_results(rng: &mut Rng, history: &mut Vec<Message>) {
    let mut calls = Vec::new();
    for _ in 0..history.len() % 4 {
        let id = pick(rng, CALL_IDS);
        let name = pick(rng, TOOL_NAMES);
        calls.push(ToolCall::new(id, name, pick(rng, ARGUMENTS)));
    }
    history.push(Message::Assistant(AssistantMessage {
        text: pick(rng, TEXTS).into(),
        calls: calls.clone(),
        ..AssistantMessage::default()
    }));

    let answered = rng.usize(..5);
    for call in calls.into_iter().rev().take(answered) {
        history.push(Message::Tool(ToolResult {
            id: call.id,
            output: Json::parse(pick(rng, OUTPUTS)).unwrap(),
            error: rng.bool(),
            attachments: files()
                .into_iter()
                .filter(|_| rng.usize(..8) == 0)
                .collect(),
        }));
    }
}
