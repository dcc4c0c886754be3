//! Finds the tool that a name with stray tokens stands for.

use std::sync::Arc;

use super::cursor::is_word_character;
use crate::team::ToolSpec;

/// Words of chat templates that end up beside a tool's name, in lower case.
const STRAY_WORDS: [&str; 17] = [
    "analysis",
    "args",
    "assistant",
    "call",
    "channel",
    "commentary",
    "constrain",
    "default_api",
    "final",
    "function",
    "functions",
    "json",
    "to",
    "tool",
    "tool_call",
    "tool_calls",
    "tools",
];

/// Those words as they stick to a name once a server has removed what stood between.
const GLUED_PREFIXES: [&str; 2] = ["functions_", "functions-"];
const GLUED_SUFFIXES: [&str; 3] = ["commentary", "analysis", "json"];

/// Returns the one tool that a name holds, if all else in that name is known to be stray.
///
/// A misspelt name gives no tool, since a name that is nearly right may mean something else.
pub(super) fn resolve<'t>(name: &str, tools: &'t [Arc<ToolSpec>]) -> Option<&'t ToolSpec> {
    let name = without_special_tokens(name);
    let mut found: Option<&ToolSpec> = None;

    for word in name.split(|next| !is_word_character(next)) {
        match named(word, tools).or_else(|| named(unglued(word), tools)) {
            Some(tool) if found.is_some_and(|other| other.name != tool.name) => return None,
            Some(tool) => found = Some(tool),
            None if is_stray(word) => {}
            None => return None,
        }
    }
    found
}

/// Returns the tool of exactly this name.
pub(super) fn named<'t>(name: &str, tools: &'t [Arc<ToolSpec>]) -> Option<&'t ToolSpec> {
    let tool = tools.iter().find(|tool| tool.name == name)?;
    Some(tool)
}

/// Returns whether a name is spelt as only programs spell, and so is no word of an answer.
pub(super) fn is_identifier(name: &str) -> bool {
    let mut pairs = name.as_bytes().array_windows();
    let is_camel_case =
        pairs.any(|[left, right]| left.is_ascii_lowercase() && right.is_ascii_uppercase());
    is_camel_case || name.contains(['_', '-'])
}

/// Replaces each token such as `<|channel|>` by a space.
fn without_special_tokens(name: &str) -> String {
    let name = name.replace('｜', "|");
    let mut parts = name.split("<|");
    let mut rest = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        rest.push(' ');
        rest.push_str(part.split_once('>').map_or(part, |(_token, after)| after));
    }
    rest
}

fn unglued(mut word: &str) -> &str {
    for prefix in GLUED_PREFIXES {
        word = word.strip_prefix(prefix).unwrap_or(word);
    }
    for suffix in GLUED_SUFFIXES {
        word = word.strip_suffix(suffix).unwrap_or(word);
    }
    word
}

fn is_stray(word: &str) -> bool {
    let is_number_or_empty = word.bytes().all(|byte| byte.is_ascii_digit());
    let mut stray_words = STRAY_WORDS.iter();
    is_number_or_empty || stray_words.any(|stray| stray.eq_ignore_ascii_case(word))
}
