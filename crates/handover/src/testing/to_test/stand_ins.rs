//! Writes the recorded results as `[tools.NAME]` tables.

use handover_core::{Json, Name};
use indexmap::IndexMap;
use serde_json::{Value, json};

use super::toml_text::{TomlText, key, whole_value};
use super::{Words, attachments};
use crate::testing::play::{Answer, ObservedCall, Role};
use crate::testing::recording::{RecordedTurn, without_consequences};

pub(super) fn write<'a>(
    text: &mut TomlText,
    turns: impl Iterator<Item = &'a RecordedTurn>,
    words: Words,
) {
    let mut by_tool: IndexMap<&Name, Vec<(&ObservedCall, TomlText)>> = IndexMap::new();
    for turn in turns {
        for (call, answer) in turn.answered_calls() {
            let keys = keys_of(&without_consequences(answer), turn.is_imported, words);
            by_tool.entry(&call.tool).or_default().push((call, keys));
        }
    }

    for (tool, answers) in by_tool {
        let (_, first) = &answers[0];
        if answers.iter().all(|(_, keys)| keys == first) {
            text.line(&format!("\n[tools.{}]", key(tool)));
            text.append(first);
            continue;
        }

        for (call, keys) in answers {
            text.line(&format!("\n[[tools.{}]]", key(tool)));
            // An arrival tool is told the sender's reason, which a model words afresh each time.
            if call.role != Role::Arrival {
                text.set(
                    "arguments",
                    call.arguments.read::<Value>().unwrap_or_default(),
                );
            }
            text.append(&keys);
        }
    }
}

fn keys_of(answer: &Answer, is_imported: bool, words: Words) -> TomlText {
    let mut keys = TomlText::default();
    match answer {
        Answer::Output(output) => {
            // An imported result was text, and stays so down to its spaces.
            if is_imported {
                keys.set("result", output.value.to_text());
            } else {
                keys.set("result", result_of(&output.value, words));
            }
            if !output.sets.is_empty() {
                keys.set("sets", output.sets.clone());
            }
            if let Some(transfer) = &output.transfer {
                keys.set(
                    "transfer",
                    json!({"to": transfer.to, "reason": transfer.reason}),
                );
            }
            keys.set("attach", attachments(&output.attachments));
        }
        Answer::Error(why) => keys.set("error", why.as_str()),
        Answer::Unknown(why) => keys.set("unknown", why.as_str()),
        Answer::Real => keys.set("real", true),
    }
    keys
}

/// Returns a result as a table where that is safe, since a table is easier to edit than its text.
fn result_of(recorded: &Json, words: Words) -> Value {
    let value = whole_value(recorded);
    let spelling = value.to_string();
    let is_respelt = (value.is_object() || value.is_array()) && spelling != recorded.as_str();

    // An answer may quote a result, so the same words need the same spaces.
    if is_respelt && words == Words::Checked {
        return recorded.as_str().into();
    }
    value
}
