//! Writes a stored thread as a test.

mod checks;
mod stand_ins;
mod toml_text;

use handover_core::{Attachment, Code, Context, Error, Json, Message, RunOptions, Source};
use serde_json::{Value, json};

use self::toml_text::TomlText;
use super::play::{Action, Joining, Sent};
use super::recording::{RecordedTurn, Recording};
use crate::store::Store;
use crate::team_file::source::MAX_FILE_BYTES;

/// `Words` says what becomes of the wording of a recorded answer. Real models seldom repeat it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Words {
    /// The wording is shown, and may change.
    #[default]
    Shown,
    /// The wording must stay the same.
    Checked,
}

/// Returns a stored thread as the text of a [`Test`](super::Test).
///
/// The recorded results are its stand-ins, and its checks are that each turn goes as it went. It
/// has what the log has, so masked values stay masked.
///
/// # Errors
///
/// Fails if the thread cannot be read, has no message that was answered, or is too large for a test.
pub async fn thread_to_test(store: &Store, thread: &str, words: Words) -> Result<String, Error> {
    let recording = Recording::of(store.log(thread).await?)?;
    let turns = || recording.turns.iter().filter(|turn| !turn.is_taken_back);
    let playable = || turns().filter(|turn| reason_to_leave_out(turn).is_none());
    let Some(opening) = playable().find_map(|turn| turn.turn.sent()) else {
        let message = format!("the thread `{thread}` has no stored message that was answered");
        return Err(Error::new(Code::WrongState, message, "choose another"));
    };

    let mut text = TomlText::default();
    text.comment(&format!("Made from the thread `{thread}`."));
    write_scene(&mut text, opening);
    stand_ins::write(&mut text, playable(), words);

    let mut context = &Context::default();
    for turn in turns() {
        text.line("");
        if let Some(reason) = reason_to_leave_out(turn) {
            text.comment(&reason);
            continue;
        }
        text.line("[[turn]]");
        write_action(&mut text, &turn.turn.action, opening);
        if !turn.turn.joined.is_empty() {
            text.set(
                "joined",
                Value::from_iter(turn.turn.joined.iter().map(joining)),
            );
        }
        checks::write(&mut text, turn, context, words);
        context = &turn.observed.context;
    }

    let text = text.into_string();
    if text.len() > MAX_FILE_BYTES {
        return Err(Error::too_large("its test", MAX_FILE_BYTES).within(format_args!("`{thread}`")));
    }
    Ok(text)
}

fn reason_to_leave_out(turn: &RecordedTurn) -> Option<String> {
    if turn.lacks_message() {
        return Some(match turn.observed.blocks.first() {
            Some(block) => format!(
                "`{}` blocked a message here, so its text was not stored.",
                block.guardrail
            ),
            None => "A message came here whose text was not stored.".into(),
        });
    }
    let sent = turn.turn.sent().filter(|_| turn.lacks_answer())?;
    Some(format!("This message got no answer: {}", sent.message.text))
}

/// Writes what the first message brings along.
fn write_scene(text: &mut TomlText, opening: &Sent) {
    text.set("context", json!(opening.context));
    text.set("overrides", json!(opening.overrides));

    let history: Vec<Value> = opening.history.iter().filter_map(chat_message).collect();
    if !history.is_empty() {
        text.set("history", history);
    }
}

/// Returns a message in OpenAI's chat format, unless the engine wrote it.
fn chat_message(message: &Message) -> Option<Value> {
    match message {
        Message::User(user) => Some(json!({"role": "user", "content": user.text})),
        Message::Assistant(reply) => {
            let mut json = json!({"role": "assistant", "content": reply.text});
            if !reply.calls.is_empty() {
                let calls = reply.calls.iter().map(|call| {
                    let function = json!({"name": call.name, "arguments": call.arguments.as_str()});
                    json!({"id": call.id, "function": function})
                });
                json["tool_calls"] = calls.collect();
            }
            Some(json)
        }
        Message::Tool(result) => {
            let content = result.output.to_text();
            Some(json!({"role": "tool", "tool_call_id": result.id, "content": content}))
        }
        Message::Note(_) => None,
    }
}

fn write_action(text: &mut TomlText, action: &Action, opening: &Sent) {
    match action {
        Action::Send(sent) => write_message(text, sent, std::ptr::eq(&**sent, opening)),
        Action::Decide { decision, only } => {
            text.set("approve", decision.approve);
            if !only.is_empty() {
                let calls = only.iter();
                let calls = calls.map(|only| call(&only.tool, only.arguments.as_ref()));
                text.set("only", Value::from_iter(calls));
            }
            text.set("arguments", json!(decision.arguments));
            text.set("reason", json!(decision.reason));
        }
        Action::Reply(reply) => text.set("reply", reply.as_str()),
        Action::Reassign(agent) => text.set("reassign", agent.as_str()),
        Action::Cancel => text.set("cancel", true),
    }
}

fn write_message(text: &mut TomlText, sent: &Sent, is_opening: bool) {
    text.set("user", sent.message.text.as_str());
    text.set("attach", attachments(&sent.message.attachments));
    text.set("to", json!(sent.to));
    if !is_opening {
        text.set("with_context", json!(sent.context));
        text.set("with_overrides", json!(sent.overrides));
    }

    let has_late_history = !is_opening && !sent.history.is_empty();
    if has_late_history || sent.options != RunOptions::default() {
        text.comment("The caller also gave a history or options, which a test cannot give here.");
    }
}

fn joining(joining: &Joining) -> Value {
    let Joining { sent, after } = joining;
    json!({
        "user": sent.message.text,
        "after": after,
        "attach": attachments(&sent.message.attachments),
        "with_context": sent.context,
        "with_overrides": sent.overrides,
    })
}

fn call(tool: &str, arguments: Option<&Json>) -> Value {
    match arguments.and_then(|arguments| arguments.read::<Value>().ok()) {
        Some(arguments) if arguments != json!({}) => json!({"tool": tool, "arguments": arguments}),
        _ => tool.into(),
    }
}

/// Returns a list of files with their contents, or null if there are none.
fn attachments(files: &[Attachment]) -> Value {
    let spell_out = |file: &Attachment| {
        let mut json = json!({"name": file.name, "media_type": file.media_type});
        match &file.source {
            Source::Text(contents) => json["text"] = contents.as_str().into(),
            Source::Base64(contents) => json["base64"] = contents.as_str().into(),
            Source::Url(url) => json["url"] = url.as_str().into(),
            // A log that is read whole has the contents of all its files.
            Source::Stored { .. } => {}
        }
        json
    };
    match files {
        [] => Value::Null,
        _ => files.iter().map(spell_out).collect(),
    }
}
