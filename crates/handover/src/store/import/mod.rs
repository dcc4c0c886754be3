//! Reads a conversation from a file: an exported log, or messages in OpenAI's chat format.

mod chat;

use std::fmt::Display;

use handover_core::{Code, Entry, Error, Record};
use serde_json::{Deserializer, Value};

pub use self::chat::parse_chat;
use crate::plumbing::clock::now;

/// The most bytes in a file to import.
pub const MAX_IMPORT_BYTES: usize = 256 * 1024 * 1024;

const BYTE_ORDER_MARK: char = '\u{feff}';

/// Reads an exported log (JSON Lines), or messages in OpenAI's chat format.
///
/// The messages can be a bare list, or `{"messages": […]}`. System and developer messages are left
/// out, since each agent has its own instructions. Calls stay ordinary calls, whatever their names.
pub fn parse_import(text: &str) -> Result<Vec<Record>, Error> {
    match parse_log_or_chat(text) {
        // The JSON parser's message does not say what its limit is.
        Err(error) if error.message().contains("recursion limit") => {
            Err(error.within("it is nested past the limit of 128 levels"))
        }
        result => result,
    }
}

fn parse_log_or_chat(text: &str) -> Result<Vec<Record>, Error> {
    if text.len() > MAX_IMPORT_BYTES {
        return Err(Error::too_large("the file", MAX_IMPORT_BYTES));
    }
    let text = text.trim_start_matches(BYTE_ORDER_MARK);

    let mut documents = Deserializer::from_str(text).into_iter::<Value>();
    let first = match documents.next() {
        Some(Ok(document)) => document,
        Some(Err(error)) => return Err(cannot_import(&error).with_source(error)),
        None => return Err(cannot_import("it is empty")),
    };

    // Each record of a log carries its format's version.
    if first.get("v").is_some() {
        return parse_log(text);
    }
    if documents.next().is_some() {
        let why = "it holds more than one conversation, and a thread is one";
        return Err(cannot_import(why));
    }
    Ok(vec![record_from_chat(&first)?])
}

fn parse_log(text: &str) -> Result<Vec<Record>, Error> {
    let mut log = Vec::new();
    for (number, line) in (1..).zip(text.lines()) {
        if line.trim().is_empty() {
            continue;
        }
        match parse_record(line) {
            Ok(record) => log.push(record),
            Err(error) => return Err(error.within(format_args!("line {number}"))),
        }
    }
    Ok(log)
}

fn parse_record(line: &str) -> Result<Record, Error> {
    let record = Record::decode(line)?;
    // A record keeps a tool's JSON unparsed, so that JSON is checked here.
    if let Err(error) = serde_json::from_str::<Value>(line) {
        return Err(Error::damaged(&error).with_source(error));
    }
    Ok(record)
}

/// Returns the one record that imports a whole chat.
fn record_from_chat(document: &Value) -> Result<Record, Error> {
    let list = document.get("messages").unwrap_or(document);
    let Some(list) = list.as_array() else {
        return Err(cannot_import("it has no list of `messages`"));
    };

    let messages = parse_chat(list).map_err(|error| cannot_import(error.message()))?;
    if messages.is_empty() {
        return Err(cannot_import("it has no messages but system ones"));
    }
    Ok(Record::new(now(), Entry::Imported { messages }))
}

fn cannot_import(why: impl Display) -> Error {
    Error::new(
        Code::InvalidInput,
        format!("the file cannot be imported: {why}"),
        r#"give an exported log, or one {"messages": […]} in OpenAI's chat format"#,
    )
}
