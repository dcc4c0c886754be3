//! Writes TOML for a person to read and edit, comments included.

use handover_core::Json;
use serde_json::{Map, Value};
use toml_writer::{ToTomlKey, ToTomlValue};

use crate::plumbing::terminal::printable;

/// A list that is longer than this has a line for each item.
const MAX_INLINE_CHARS: usize = 100;

/// The parser of tests refuses values that are nested much deeper.
const MAX_DEPTH: usize = 32;

/// The text of a TOML file, written from top to bottom.
#[derive(Clone, Default, PartialEq)]
pub(super) struct TomlText(String);

impl TomlText {
    pub fn into_string(self) -> String {
        self.0
    }

    pub fn append(&mut self, other: &Self) {
        self.0.push_str(&other.0);
    }

    pub fn line(&mut self, line: &str) {
        self.0.push_str(line);
        self.0.push('\n');
    }

    pub fn comment(&mut self, text: &str) {
        for line in printable(text).lines() {
            self.line(format!("# {line}").trim_end());
        }
    }

    /// Writes a key with as much of its value as TOML can hold.
    pub fn set(&mut self, name: &str, value: impl Into<Value>) {
        let Some(value) = part_for_toml(&value.into(), 0) else {
            return;
        };
        let text = inline(&value);
        match value {
            Value::Array(items) if items.len() > 1 && text.len() > MAX_INLINE_CHARS => {
                self.line(&format!("{name} = ["));
                for item in items {
                    self.line(&format!("  {},", inline(&item)));
                }
                self.line("]");
            }
            _ => self.line(&format!("{name} = {text}")),
        }
    }
}

/// Returns JSON as a value that TOML can hold, or else as text, which a stand-in reads as JSON again.
pub(super) fn whole_value(json: &Json) -> Value {
    if let Ok(value) = json.read::<Value>()
        && part_for_toml(&value, 0).as_ref() == Some(&value)
        && keeps_digits(&value, json.as_str())
    {
        return value;
    }
    json.as_str().into()
}

fn keeps_digits(value: &Value, written: &str) -> bool {
    match value {
        Value::Number(number) if number.is_f64() => {
            let digits = number.to_string();
            let mut rests = written.split(&digits).skip(1);
            rests.any(|rest| !rest.starts_with(|next: char| next.is_ascii_digit()))
        }
        Value::Array(items) => items.iter().all(|item| keeps_digits(item, written)),
        Value::Object(fields) => fields.values().all(|field| keeps_digits(field, written)),
        _ => true,
    }
}

/// Leaves out the fields that TOML cannot hold, such as those that are null.
fn part_for_toml(value: &Value, depth: usize) -> Option<Value> {
    match value {
        _ if depth > MAX_DEPTH => None,
        Value::Null => None,
        Value::Number(number) if number.is_u64() && !number.is_i64() => None,
        // A list that lacked an item would be another list.
        Value::Array(items) => items
            .iter()
            .map(|item| part_for_toml(item, depth + 1))
            .collect(),
        Value::Object(fields) => {
            let mut kept = Map::new();
            for (name, field) in fields {
                kept.extend(part_for_toml(field, depth + 1).map(|field| (name.clone(), field)));
            }
            Some(kept.into())
        }
        _ => Some(value.clone()),
    }
}

fn inline(value: &Value) -> String {
    match value {
        Value::String(text) => string(text),
        Value::Array(items) => {
            let items: Vec<String> = items.iter().map(inline).collect();
            format!("[{}]", items.join(", "))
        }
        Value::Object(fields) if !fields.is_empty() => {
            let pair = |(name, field): (&String, _)| format!("{} = {}", key(name), inline(field));
            let pairs: Vec<String> = fields.iter().map(pair).collect();
            format!("{{ {} }}", pairs.join(", "))
        }
        // Numbers, booleans and empty tables are written as in JSON.
        _ => value.to_string(),
    }
}

pub(super) fn key(name: &str) -> String {
    escaped_for_terminals(name).unwrap_or_else(|| name.to_toml_key())
}

fn string(text: &str) -> String {
    escaped_for_terminals(text).unwrap_or_else(|| text.to_toml_value())
}

/// Quotes a text that has characters which are not printed as they are, so that none is lost.
fn escaped_for_terminals(text: &str) -> Option<String> {
    if printable(text) == text {
        return None;
    }

    // A string of JSON is one of TOML too, once the remaining control codes are escaped.
    let mut quoted = String::new();
    for character in Json::string(text).as_str().chars() {
        let alone = character.to_string();
        if printable(&alone) == alone {
            quoted.push(character);
        } else {
            quoted.push_str(&format!("\\u{:04x}", u32::from(character)));
        }
    }
    Some(quoted)
}
