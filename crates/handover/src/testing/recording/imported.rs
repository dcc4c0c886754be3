//! The turns of a conversation that was imported. It has messages, but no runs and no agents.

use handover_core::{Message, Timestamp, ToolResult, pair_results};
use serde_json::Value;

use super::RecordedTurn;
use crate::testing::play::{
    Action, Answer, Joining, Observed, ObservedCall, Sent, Turn, read_result,
};
use crate::tool::ToolOutput;

/// Returns a turn for each time that the user writes after the assistant has.
pub(super) fn turns(messages: &[Message], at: Timestamp, record: usize) -> Vec<RecordedTurn> {
    let mut turns: Vec<RecordedTurn> = Vec::new();
    for (index, message) in messages.iter().enumerate() {
        match (message, turns.last_mut()) {
            (Message::User(user), Some(last)) if last.observed.replies == 0 => {
                let sent = Sent::new(user.clone());
                if last.lacks_message() {
                    last.turn.action = Action::Send(Box::new(sent));
                    last.messages_before = index;
                } else if !user.is_blank() {
                    last.turn.joined.push(Joining { sent, after: 0 });
                }
            }
            (Message::User(user), last) => {
                // What comes before the user's first message, such as a greeting, is its history.
                let messages_before = if last.is_some() { index } else { 0 };
                let mut sent = Sent::new(user.clone());
                sent.history = messages[messages_before..index].to_vec();

                turns.push(RecordedTurn {
                    is_imported: true,
                    is_new_request: true,
                    is_partial: true,
                    messages_before,
                    ..RecordedTurn::new(Turn::new(Action::Send(Box::new(sent))), at, record)
                });
            }
            (Message::Assistant(reply), Some(last)) => {
                last.observed.replies += 1;
                last.observed.say(reply.text.clone());
                last.is_partial = !reply.calls.is_empty();
                note_calls(message, &messages[index + 1..], &mut last.observed);
            }
            _ => {}
        }
    }
    turns
}

/// Notes those of a reply's calls that have a result among the messages after it.
fn note_calls(reply: &Message, later: &[Message], observed: &mut Observed) {
    let results = pair_results(reply.calls(), later.iter().map_while(Message::as_result));
    for (written, result) in reply.calls().iter().zip(results) {
        if let Some(result) = result
            && written.malformed.is_none()
        {
            let mut call = ObservedCall::new(written.name.clone(), written.arguments.clone());
            call.answer = Some(answer_of(result));
            observed.calls.push(call);
        }
    }
}

fn answer_of(result: &ToolResult) -> Answer {
    if result.error {
        let output: Value = result.output.read().unwrap_or_default();
        let text = result.output.to_text();
        return Answer::Error(output["error"].as_str().unwrap_or(&text).into());
    }
    let mut output = ToolOutput::from(read_result(result.output.clone()));
    output.attachments.clone_from(&result.attachments);
    Answer::Output(Box::new(output))
}
