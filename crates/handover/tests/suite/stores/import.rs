//! Importing messages in OpenAI's chat format.

use handover::Code;
use handover::store::{Import, Omission, parse_import};

use crate::support::{Scenario, assert_contains, say};

/// A chat with the oddities of saved ones: repeated ids, a stray result and an unanswered call.
const CHAT: &str = r#"{"messages": [
    {"role": "system", "content": "Be nice."},
    {"role": "User", "content": [
        {"type": "text", "text": "Look."},
        {"type": "image_url", "image_url": {"url": "data:image/png;base64,iVBO"}}]},
    {"role": "assistant", "content": null, "tool_calls": [
        {"id": "x", "function": {"name": "first", "arguments": "{}"}},
        {"id": "x", "function": {"name": "second", "arguments": {"a": 1}}},
        {"id": "y", "function": {"name": "unanswered", "arguments": ""}}]},
    {"role": "tool", "tool_call_id": "x", "content": "1"},
    {"role": "tool", "tool_call_id": "stray", "content": "?"},
    {"role": "tool", "tool_call_id": "x", "content": ""}]}"#;

#[tokio::test]
async fn chat_messages_import_as_people_save_them() {
    let saved_on_windows = format!("\u{feff}\r\n{}\r\n\r\n", CHAT.replace('\n', "\r\n"));

    for file in [CHAT, &saved_on_windows] {
        let scenario = Scenario::new().replies("triage", [say("Yes.")]);
        let log = parse_import(file).unwrap();

        scenario.store.import("t", &log).await.unwrap();
        scenario.send("Now?").await;

        let expected = [
            "user: Look. +file",
            "call: first",
            "call: second",
            "result: 1",
            "result: ",
            "user: Now?",
        ];
        assert_eq!(scenario.sent_to("triage"), expected);
    }
}

#[tokio::test]
async fn an_import_never_replaces_a_thread() {
    let scenario = Scenario::new().replies("triage", [say("Yes.")]);
    let log = parse_import(CHAT).unwrap();
    scenario.store.import("t", &log).await.unwrap();
    scenario.send("Now?").await;

    let error = scenario.store.import("t", &log).await.unwrap_err();

    assert_eq!(error.code(), Code::WrongState);
}

#[test]
fn a_file_that_is_not_one_chat_is_refused_with_the_reason() {
    let cases = [
        ("", "empty"),
        ("{}", "no list"),
        (&CHAT.repeat(2), "more than one"),
        (r#"[{"role": "bot"}]"#, "message 1"),
    ];

    for (file, reason) in cases {
        let error = parse_import(file).unwrap_err();
        assert_contains(error.message(), reason);
    }
}

fn omissions(file: &str) -> Vec<String> {
    let import = Import::parse(file).unwrap();
    import.omissions.iter().map(Omission::to_string).collect()
}

#[tokio::test]
async fn calls_in_the_older_form_are_imported_with_their_results() {
    let file = r#"[
        {"role": "user", "content": "Look."},
        {"role": "assistant", "function_call": {"name": "first", "arguments": "{}"}},
        {"role": "function", "name": "first", "content": "1"},
        {"role": "assistant", "function_call": "{\"name\": \"second\"}"},
        {"role": "function", "content": "2"},
        {"role": "assistant", "function_call": {"name": "both"},
         "tool_calls": [{"id": "x", "function": {"name": "both"}}]},
        {"role": "function", "name": "both", "content": "3"},
        {"role": "assistant", "content": "Done.", "function_call": null}]"#;
    let scenario = Scenario::new().replies("triage", [say("Yes.")]);

    let log = parse_import(file).unwrap();
    scenario.store.import("t", &log).await.unwrap();
    scenario.send("Now?").await;

    let expected = [
        "call: first",
        "result: 1",
        "call: second",
        "result: 2",
        "call: both",
        "result: 3",
    ];
    assert_eq!(scenario.sent_to("triage")[1..7], expected);
    assert!(omissions(file).is_empty());
}

#[test]
fn an_import_names_system_messages_and_unpaired_calls_and_results() {
    let expected = [
        "system or developer text (message 1)",
        "a call that no result follows (message 3)",
        "a result that follows no call (message 5)",
    ];

    assert_eq!(omissions(CHAT), expected);
}

#[test]
fn an_import_names_each_unread_field_that_holds_something() {
    let file = r#"{"system": "Be nice.", "tools": [], "messages": [
        {"role": "user", "content": [{"type": "text", "text": "Hi.", "note": "urgent"}]},
        {"role": "assistant", "content": "Hm.", "reasoning_content": "Why?", "audio": null},
        {"role": "assistant", "reasoning_content": "So.", "function_call": {"tool": "x"}}]}"#;

    let expected = [
        "the field `system` of the file",
        "the field `function_call` (message 3)",
        "the field `note` (message 1)",
        "the field `reasoning_content` (messages 2, 3)",
    ];
    assert_eq!(omissions(file), expected);
}

#[tokio::test]
async fn half_an_emoji_is_imported_as_the_replacement_character() {
    let scenario = Scenario::new().replies("triage", [say("Yes.")]);
    let log = parse_import(r#"[{"role": "user", "content": "Cut \ud83d"}]"#).unwrap();

    scenario.store.import("t", &log).await.unwrap();
    scenario.send("Now?").await;

    assert_eq!(scenario.sent_to("triage")[0], "user: Cut \u{fffd}");
}
