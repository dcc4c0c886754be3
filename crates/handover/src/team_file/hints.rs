//! Remedies for the mistakes that people make in TOML files.

use super::format;
use crate::{Code, Error};

/// A known name is suggested as a correction if its similarity, from 0 to 1, is above this.
const MIN_SIMILARITY: f64 = 0.8;

/// The most known names that a hint lists.
const MAX_LISTED_NAMES: usize = 30;

/// What the remedies must know of a kind of file.
pub(crate) struct Format {
    /// What such a file describes, such as `team`.
    pub subject: &'static str,
    /// Where its keys are described.
    pub reference: &'static str,
    pub is_top_level_key: fn(&str) -> bool,
}

pub(super) const TEAM_FILE: Format = Format {
    subject: "team",
    reference: "`handover schema`",
    is_top_level_key: |name| format::schema()["properties"].get(name).is_some(),
};

/// Rewords a message of the TOML parser or of serde as a cause and a remedy.
pub(super) fn explain_parse_error(message: &str, format: &Format) -> Error {
    if let Some(error) = explain_unknown_name(message, format) {
        return error;
    }
    // The parser says "recursion" of some limits on nesting, and "recurse" of others.
    if message.contains("recurs") {
        return invalid("it is nested past the limit of 80 levels", "flatten it");
    }

    let hint = if message.contains("duration") {
        r#"write it like "30s" or "24h""#.to_owned()
    } else {
        format!("mend it; {} describes each key", format.reference)
    };
    invalid(message.trim(), &hint)
}

/// Explains serde's "unknown field `x`, expected one of `a`, `b`", and the same for a variant.
fn explain_unknown_name(message: &str, format: &Format) -> Option<Error> {
    let is_key = message.starts_with("unknown field");
    if !is_key && !message.starts_with("unknown variant") {
        return None;
    }

    // Every second piece lies between two backticks: first the unknown name, then the known ones.
    let mut quoted_names = message.split('`').skip(1).step_by(2);
    let name = quoted_names.next()?;
    if name == "api_key" {
        let hint = "keys never stand in the file: name a variable with `api_key_env`";
        return Some(invalid("unknown key `api_key`", hint));
    }

    let kind = if is_key { "key" } else { "value" };
    let hint = if is_key && (format.is_top_level_key)(name) {
        let subject = format.subject;
        format!("if it is meant for the whole {subject}, move it above the first [table]")
    } else {
        suggest(name, quoted_names)
    };
    Some(invalid(&format!("unknown {kind} `{name}`"), &hint))
}

fn invalid(message: &str, hint: &str) -> Error {
    Error::new(Code::InvalidTeam, message, hint)
}

/// Returns a hint if a typographic mark is in the word at `offset`, or just before that word.
///
/// Word processors and web pages put in such marks, which look like the plain ones.
pub(super) fn typographic_mark(text: &str, offset: usize) -> Option<String> {
    let (before, after) = text.split_at_checked(offset)?;
    let previous_character = before.chars().rev().take(1);
    let word = after.split([' ', '\n']).next().unwrap_or_default();

    let mut nearby = previous_character.chain(word.chars());
    let mark = nearby.find_map(name_of_mark)?;
    Some(format!("there is {mark} here; type a plain one"))
}

fn name_of_mark(character: char) -> Option<&'static str> {
    match character {
        '\u{a0}' => Some("a no-break space"),
        '“' | '”' | '‘' | '’' => Some("a curly quote"),
        _ => None,
    }
}

/// Returns a hint that points from an unknown `name` to the nearest of the `known` names.
pub(crate) fn suggest<'a>(name: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    let mut known: Vec<&str> = known.into_iter().collect();
    let nearest = known
        .iter()
        .copied()
        .max_by(|left, right| similarity(name, left).total_cmp(&similarity(name, right)));

    let Some(nearest) = nearest else {
        return "define it first".to_owned();
    };
    if similarity(name, nearest) > MIN_SIMILARITY {
        return format!("did you mean `{nearest}`?");
    }

    known.truncate(MAX_LISTED_NAMES);
    let listed = known.join(", ");
    format!("the nearest is `{nearest}`; known here: {listed}")
}

/// Returns how alike two names are, from 0 to 1, regardless of case.
fn similarity(left: &str, right: &str) -> f64 {
    strsim::jaro_winkler(&left.to_lowercase(), &right.to_lowercase())
}
