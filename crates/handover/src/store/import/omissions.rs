//! Keeps account of what an import leaves out.

use std::collections::BTreeMap;
use std::fmt;

use serde_json::Value;

/// The most messages that the text of an omission names.
const MAX_NUMBERS_SHOWN: usize = 5;

/// Something in an imported file that no agent will see.
///
/// Its text is a line for people, such as `system or developer text (message 1)`.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Omission {
    /// What was left out.
    pub what: Omitted,
    /// The messages that it was in, counted from 1. The list is empty for a field of the file.
    pub messages: Vec<usize>,
}

/// A kind of thing that an import leaves out.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Omitted {
    /// A system or developer message. Each agent has its own instructions.
    SystemMessage,
    /// A call that has no result directly after its reply. Providers refuse such a call.
    CallWithoutResult,
    /// A result that answers no call of the reply directly before it.
    ResultWithoutCall,
    /// A field of this name, which is not empty and has no place in a thread.
    Field(String),
}

impl fmt::Display for Omitted {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::SystemMessage => f.write_str("system or developer text"),
            Self::CallWithoutResult => f.write_str("a call that no result follows"),
            Self::ResultWithoutCall => f.write_str("a result that follows no call"),
            Self::Field(name) => write!(f, "the field `{name}`"),
        }
    }
}

impl fmt::Display for Omission {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let what = &self.what;
        let shown = self.messages.iter().take(MAX_NUMBERS_SHOWN);
        let numbers = shown.map(usize::to_string).collect::<Vec<_>>().join(", ");

        match self.messages.len() {
            0 => write!(f, "{what} of the file"),
            1 => write!(f, "{what} (message {numbers})"),
            2..=MAX_NUMBERS_SHOWN => write!(f, "{what} (messages {numbers})"),
            count => {
                let more = count - MAX_NUMBERS_SHOWN;
                write!(f, "{what} (messages {numbers} and {more} more)")
            }
        }
    }
}

/// Gathers the omissions in a list of messages by their kind.
#[derive(Default)]
pub(super) struct Omissions {
    by_kind: BTreeMap<Omitted, Vec<usize>>,
}

impl Omissions {
    /// Notes that something was left out of the message with this number.
    pub fn add(&mut self, what: Omitted, number: usize) {
        let numbers = self.by_kind.entry(what).or_default();
        if numbers.last() != Some(&number) {
            numbers.push(number);
        }
    }

    /// Notes the [unread fields](unread_fields) of a message, or of a part of one.
    pub fn add_unread_fields(&mut self, object: &Value, read: &[&str], number: usize) {
        for field in unread_fields(object, read) {
            self.add(field, number);
        }
    }

    pub fn into_list(self) -> impl Iterator<Item = Omission> {
        let by_kind = self.by_kind.into_iter();
        by_kind.map(|(what, messages)| Omission { what, messages })
    }
}

/// Returns the fields of an object that hold something, and are not among those that are `read`.
pub(super) fn unread_fields(object: &Value, read: &[&str]) -> Vec<Omitted> {
    let Some(fields) = object.as_object() else {
        return Vec::new();
    };
    fields
        .iter()
        .filter(|(name, value)| !read.contains(&name.as_str()) && !is_empty(value))
        .map(|(name, _value)| Omitted::Field(name.clone()))
        .collect()
}

/// Clients save the fields that they do not use as null or as empty.
fn is_empty(value: &Value) -> bool {
    match value {
        Value::Null => true,
        Value::String(text) => text.is_empty(),
        Value::Array(items) => items.is_empty(),
        Value::Object(fields) => fields.values().all(is_empty),
        Value::Bool(_) | Value::Number(_) => false,
    }
}
