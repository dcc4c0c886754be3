//! Requests and tool results as short lines of text, which a test can compare with literals.

use handover::{Message, Outcome, Request, ToolResult};
use serde_json::Value;

/// Returns one line for each text, call and result in a request.
///
/// A note from the engine appears as it is. The other lines look like this:
///
/// ```text
/// user: What is this? +file
/// said: I will look it up.
/// call: lookup_invoice
/// result: 49 USD
/// ```
pub fn lines(request: &Request<'_>) -> Vec<String> {
    let mut lines = Vec::new();
    for message in &request.messages {
        match message.as_ref() {
            Message::User(user) => {
                let files = " +file".repeat(user.attachments.len());
                lines.push(format!("user: {}{files}", user.text));
            }
            Message::Note(text) => lines.push(text.to_string()),
            Message::Assistant(reply) => {
                if !reply.text.is_empty() {
                    lines.push(format!("said: {}", reply.text));
                }
                for call in &reply.calls {
                    lines.push(format!("call: {}", call.name));
                }
            }
            Message::Tool(result) => lines.push(format!("result: {}", summarize(result))),
        }
    }
    lines
}

/// Returns the results of the calls that the model made in one step of a run, counted from 0.
///
/// A result that is an error is given by its code, such as `denied`.
pub fn results(outcome: &Outcome, step: usize) -> Vec<String> {
    let results = &outcome.steps[step].tool_results;
    results.iter().map(summarize).collect()
}

/// Returns the code of a result that is an error, and the text of any other.
fn summarize(result: &ToolResult) -> String {
    let output: Value = result.output.read().unwrap();
    match output["code"].as_str() {
        Some(code) if result.error => code.to_owned(),
        _ => result.output.to_text().into_owned(),
    }
}
