//! Values as models write them: in JSON, as Python literals, in Gemma's notation, or in a mix.
//!
//! Parsers of JSON5 or of Python read one of these each, and cannot say whether a text that is
//! still arriving may yet become a value.

use std::fmt::{self, Write};

use super::cursor::{Cursor, is_word_character};
use crate::json::{Json, MAX_DEPTH, quote};

/// The tokens that Gemma's models put on both sides of a string, in which nothing is escaped.
const GEMMA_QUOTES: [&str; 2] = ["<|\"|>", "<escape>"];

/// A `Literal` is a JSON value that keeps the order of its fields and every digit of its numbers.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Literal {
    Null,
    Bool(bool),
    Number(String),
    String(String),
    List(Vec<Self>),
    Object(Vec<(String, Self)>),
}

impl Literal {
    /// Reads a text that is one value and nothing else.
    pub fn parse(text: &str) -> Option<Self> {
        let mut cursor = Cursor::new(text);
        let value = Self::read(&mut cursor)?;
        cursor.is_at_end().then_some(value)
    }

    /// Reads the value that comes next.
    pub fn read(cursor: &mut Cursor<'_>) -> Option<Self> {
        read_value(cursor, 0)
    }

    /// Returns the value as JSON, unless it repeats a key or is nested too deeply.
    pub fn to_json(&self) -> Option<Json> {
        Json::parse(&self.to_string()).ok()
    }

    /// Returns about the number of bytes that the value takes to write.
    pub fn size(&self) -> usize {
        let contents = match self {
            Self::Null | Self::Bool(_) => 0,
            Self::Number(text) | Self::String(text) => text.len(),
            Self::List(items) => items.iter().map(Self::size).sum(),
            Self::Object(fields) => {
                let sizes = fields.iter().map(|(key, value)| key.len() + value.size());
                sizes.sum()
            }
        };
        contents + 1
    }
}

impl fmt::Display for Literal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Null => f.write_str("null"),
            Self::Bool(value) => write!(f, "{value}"),
            Self::Number(digits) => f.write_str(digits),
            Self::String(text) => f.write_str(quote(text).get()),
            Self::List(items) => {
                f.write_char('[')?;
                for (index, item) in items.iter().enumerate() {
                    let comma = if index == 0 { "" } else { "," };
                    write!(f, "{comma}{item}")?;
                }
                f.write_char(']')
            }
            Self::Object(fields) => {
                f.write_char('{')?;
                for (index, (key, value)) in fields.iter().enumerate() {
                    let comma = if index == 0 { "" } else { "," };
                    write!(f, "{comma}{}:{value}", quote(key))?;
                }
                f.write_char('}')
            }
        }
    }
}

fn read_value(cursor: &mut Cursor<'_>, depth: usize) -> Option<Literal> {
    if depth > MAX_DEPTH {
        return None;
    }
    if cursor.eat("{") {
        let fields = read_sequence(cursor, "}", |cursor| {
            let key = read_key(cursor)?;
            cursor.expect(":")?;
            Some((key, read_value(cursor, depth + 1)?))
        });
        return fields.map(Literal::Object);
    }
    if cursor.eat("[") {
        let items = read_sequence(cursor, "]", |cursor| read_value(cursor, depth + 1));
        return items.map(Literal::List);
    }

    match cursor.peek()? {
        '"' | '\'' | '<' => read_string(cursor).map(Literal::String),
        '-' | '0'..='9' => read_number(cursor),
        _ => match cursor.take_while(is_word_character) {
            "true" | "True" => Some(Literal::Bool(true)),
            "false" | "False" => Some(Literal::Bool(false)),
            "null" | "None" => Some(Literal::Null),
            _ => None,
        },
    }
}

/// Reads items with commas between them, up to `end`. A comma may follow the last item too.
pub(super) fn read_sequence<T>(
    cursor: &mut Cursor<'_>,
    end: &str,
    mut read_item: impl FnMut(&mut Cursor<'_>) -> Option<T>,
) -> Option<Vec<T>> {
    let mut items = Vec::new();
    while !cursor.eat(end) {
        items.push(read_item(cursor)?);
        if !cursor.eat(",") {
            cursor.expect(end)?;
            break;
        }
    }
    Some(items)
}

/// Reads the name of a field, with or without quotes.
pub(super) fn read_key(cursor: &mut Cursor<'_>) -> Option<String> {
    cursor.skip_space();
    match cursor.take_while(is_word_character) {
        "" => read_string(cursor),
        word => Some(word.to_owned()),
    }
}

fn read_number(cursor: &mut Cursor<'_>) -> Option<Literal> {
    let digits = cursor.take_while(|next| matches!(next, '0'..='9' | '-' | '+' | '.' | 'e' | 'E'));
    serde_json::from_str::<serde_json::Number>(digits).ok()?;
    Some(Literal::Number(digits.to_owned()))
}

fn read_string(cursor: &mut Cursor<'_>) -> Option<String> {
    for token in GEMMA_QUOTES {
        if cursor.eat(token) {
            return cursor.take_until(token).map(str::to_owned);
        }
    }
    let delimiter = cursor.peek().filter(|next| matches!(next, '"' | '\''))?;
    cursor.take_char();

    // The string is respelt as JSON, so that the JSON parser undoes its escapes.
    let mut json = String::from('"');
    loop {
        match cursor.take_char()? {
            end if end == delimiter => break,
            '\\' => match cursor.take_char()? {
                '\'' => json.push('\''),
                escaped => json.extend(['\\', escaped]),
            },
            '"' => json.push_str("\\\""),
            control if control < ' ' => write!(json, "\\u{:04x}", u32::from(control)).ok()?,
            other => json.push(other),
        }
    }
    json.push('"');
    serde_json::from_str(&json).ok()
}
