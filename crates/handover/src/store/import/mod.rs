//! Reads a conversation from a file: an exported log, or messages in OpenAI's chat format.

mod chat;
mod omissions;
mod pairing;

use std::fmt::Display;

use handover_core::{Code, Entry, Error, Record, mend_surrogates};
use serde_json::{Deserializer, Value};

pub use self::chat::parse_chat;
use self::chat::read_chat;
pub use self::omissions::{Omission, Omitted};
use self::omissions::{Omissions, unread_fields};
use crate::plumbing::clock::now;

/// The most bytes in a file to import.
pub const MAX_IMPORT_BYTES: usize = 256 * 1024 * 1024;

const BYTE_ORDER_MARK: char = '\u{feff}';

/// A conversation that was read from a file, and what was left out of it.
///
/// ```
/// use handover::store::Import;
///
/// let import = Import::parse(
///     r#"[{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Hi."}]"#,
/// )?;
/// assert_eq!(import.omissions[0].to_string(), "system or developer text (message 1)");
/// # Ok::<(), handover::Error>(())
/// ```
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Import {
    /// The log, for [`Store::import`](super::Store::import).
    pub log: Vec<Record>,
    /// All that the file holds and no agent will see.
    pub omissions: Vec<Omission>,
}

impl Import {
    /// Reads an exported log (JSON Lines), or messages in OpenAI's chat format.
    ///
    /// The messages can be a bare list, or `{"messages": […]}`. Calls stay ordinary calls, whatever
    /// their names, and may be in the older form with `function_call`.
    pub fn parse(text: &str) -> Result<Self, Error> {
        match parse_log_or_chat(text) {
            // The JSON parser's message does not say what its limit is.
            Err(error) if error.message().contains("recursion limit") => {
                Err(error.within("it is nested past the limit of 128 levels"))
            }
            result => result,
        }
    }
}

/// Returns the log that [`Import::parse`] reads. Each omission is a `tracing` event at `WARN`.
pub fn parse_import(text: &str) -> Result<Vec<Record>, Error> {
    let import = Import::parse(text)?;
    for omission in &import.omissions {
        tracing::warn!("an import left out {omission}");
    }
    Ok(import.log)
}

fn parse_log_or_chat(text: &str) -> Result<Import, Error> {
    if text.len() > MAX_IMPORT_BYTES {
        return Err(Error::too_large("the file", MAX_IMPORT_BYTES));
    }
    let text = &mend_surrogates(text.trim_start_matches(BYTE_ORDER_MARK));

    let mut documents = Deserializer::from_str(text).into_iter::<Value>();
    let first = match documents.next() {
        Some(Ok(document)) => document,
        Some(Err(error)) => return Err(cannot_import(&error).with_source(error)),
        None => return Err(cannot_import("it is empty")),
    };

    // Each record of a log carries its format's version.
    if first.get("v").is_some() {
        return Ok(Import {
            log: parse_log(text)?,
            omissions: Vec::new(),
        });
    }
    if documents.next().is_some() {
        let why = "it holds more than one conversation, and a thread is one";
        return Err(cannot_import(why));
    }
    import_chat(&first)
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

/// Turns a whole chat into a log of one record.
fn import_chat(document: &Value) -> Result<Import, Error> {
    let list = document.get("messages").unwrap_or(document);
    let Some(list) = list.as_array() else {
        return Err(cannot_import("it has no list of `messages`"));
    };

    let mut in_messages = Omissions::default();
    let messages =
        read_chat(list, &mut in_messages).map_err(|error| cannot_import(error.message()))?;
    if messages.is_empty() {
        return Err(cannot_import("it has no messages but system ones"));
    }

    let mut omissions = Vec::new();
    for what in unread_fields(document, &["messages"]) {
        omissions.push(Omission {
            what,
            messages: Vec::new(),
        });
    }
    omissions.extend(in_messages.into_list());

    let log = vec![Record::new(now(), Entry::Imported { messages })];
    Ok(Import { log, omissions })
}

fn cannot_import(why: impl Display) -> Error {
    Error::new(
        Code::InvalidInput,
        format!("the file cannot be imported: {why}"),
        r#"give an exported log, or one {"messages": […]} in OpenAI's chat format"#,
    )
}
