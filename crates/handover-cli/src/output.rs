//! Prints text, tables and JSON.
//!
//! Commands print through this module and never with `println!`, so that no control code reaches a
//! terminal and no closed pipe causes a panic.

use std::io::{self, ErrorKind, Write};
use std::sync::OnceLock;
use std::time::{Duration, UNIX_EPOCH};

use handover::{Error, Text, Timestamp, Usage, printable};
use serde::Serialize;
use serde_json::{Value, json};

use crate::options::Options;

/// The most characters that a column of a table is padded to. A longer cell overflows its column.
const MAX_COLUMN_WIDTH: usize = 60;

/// JSON Lines are written in batches of about this many bytes.
const BATCH_BYTES: usize = 64 * 1024;

/// The last second of the year 9999, in Unix milliseconds. The formatter knows no later time.
const LATEST_PRINTABLE_TIME: Timestamp = 253_402_300_799_000;

/// The first failure to write to standard output. A run goes on regardless, but the exit status
/// must report the failure.
static WRITE_ERROR: OnceLock<io::Error> = OnceLock::new();

/// Returns the first failure to write to standard output.
///
/// A closed pipe is no failure, because a reader such as `head` may stop whenever it likes.
pub fn write_error() -> Option<&'static io::Error> {
    WRITE_ERROR
        .get()
        .filter(|error| error.kind() != ErrorKind::BrokenPipe)
}

/// Prints text on standard output, with no line break after it.
pub fn text(text: &str) {
    write(&printable(text));
}

/// Prints a line on standard output.
pub fn line(line: &str) {
    text(&format!("{line}\n"));
}

/// Prints a line on standard error.
pub fn note(line: &str) {
    // If standard error fails, there is nowhere left to report that.
    let _ = writeln!(io::stderr(), "{}", printable(line));
}

/// Returns `label> text`.
pub fn labelled(label: &str, text: &str) -> String {
    indent_further_lines(&format!("{label}> {text}"))
}

/// Indents each line but the first, so that none of them can pass for a line of the command's own.
pub fn indent_further_lines(text: &str) -> String {
    text.replace('\n', "\n    ")
}

/// Returns what a user wrote, and then the names of the attached files in brackets.
pub fn with_file_names<'a>(text: &str, file_names: impl IntoIterator<Item = &'a Text>) -> String {
    let mut text = text.to_owned();
    for name in file_names {
        text.push_str(&format!(" [{name}]"));
    }
    text
}

/// Returns a number with its noun, such as "1 run" or "2 runs".
pub fn count(number: u64, noun: &str) -> String {
    let ending = if number == 1 { "" } else { "s" };
    format!("{number} {noun}{ending}")
}

/// Returns a time in UTC, to the second.
pub fn time(time: Timestamp) -> String {
    let since_epoch = Duration::from_millis(time.min(LATEST_PRINTABLE_TIME));
    humantime::format_rfc3339_seconds(UNIX_EPOCH + since_epoch).to_string()
}

/// Prints the warnings of a team file on standard error, each with a blank line after it.
pub fn warnings(warnings: &[Error]) {
    for warning in warnings {
        note(&format!("warning: {warning}\n"));
    }
}

/// Prints an error on standard error. Under `--json` it also prints an outcome on standard output.
pub fn error(error: &Error, options: &Options) {
    if options.json {
        match error.outcome() {
            Some(outcome) => json(outcome),
            None => json(&as_outcome(error)),
        }
    }
    note(&format!("error: {error}"));
}

/// Gives an error the shape of an outcome, so that a script can read every result in one way.
fn as_outcome(error: &Error) -> Value {
    json!({
        "status": "failed",
        "output": null,
        "agent": null,
        "path": [],
        "thread": null,
        "run": error.run(),
        "usage": Usage::default(),
        "usage_by": [],
        "steps": [],
        "pending": [],
        "incidents": [],
        "error": error,
    })
}

/// Prints a header and rows in aligned columns on standard output.
pub fn table(header: &[String], rows: &[Vec<String>]) {
    let mut widths: Vec<usize> = header.iter().map(|cell| padded_width(cell)).collect();
    for row in rows {
        for (width, cell) in widths.iter_mut().zip(row) {
            *width = padded_width(cell).max(*width);
        }
    }

    let mut table = table_line(header, &widths);
    for row in rows {
        table.push_str(&table_line(row, &widths));
    }
    text(&table);
}

fn padded_width(cell: &str) -> usize {
    cell.chars().count().min(MAX_COLUMN_WIDTH)
}

fn table_line(cells: &[String], widths: &[usize]) -> String {
    let mut line = String::new();
    for (cell, &width) in cells.iter().zip(widths) {
        line.push_str(&format!("{cell:width$}  "));
    }
    format!("{}\n", line.trim_end())
}

/// Prints one line of JSON on standard output.
pub fn json(value: &impl Serialize) {
    json_lines([value]);
}

/// Prints JSON Lines on standard output.
pub fn json_lines(values: impl IntoIterator<Item = impl Serialize>) {
    let mut batch = String::new();
    for value in values {
        let json = serde_json::to_string(&value).unwrap_or_default();
        push_escaped(&mut batch, &json);
        batch.push('\n');

        if batch.len() > BATCH_BYTES {
            write(&batch);
            batch.clear();
        }
    }
    write(&batch);
}

/// Appends JSON text, with an escape for each character that a terminal would act on.
///
/// Plain text has such characters replaced. An escape loses nothing for a program that reads it.
fn push_escaped(batch: &mut String, json: &str) {
    for character in json.chars() {
        if is_printable(character) {
            batch.push(character);
        } else {
            batch.push_str(&format!("\\u{:04x}", u32::from(character)));
        }
    }
}

fn is_printable(character: char) -> bool {
    // Nearly all JSON is ASCII, which needs no further test.
    if matches!(character, ' '..='~') {
        return true;
    }
    let mut buffer = [0; char::MAX_LEN_UTF8];
    let text: &str = character.encode_utf8(&mut buffer);
    printable(text) == text
}

/// Writes text that is known to be safe, and remembers a failure for [`write_error`].
fn write(text: &str) {
    if let Err(error) = write_and_flush(text) {
        WRITE_ERROR.get_or_init(|| error);
    }
}

fn write_and_flush(text: &str) -> io::Result<()> {
    let mut stdout = io::stdout().lock();
    stdout.write_all(text.as_bytes())?;
    stdout.flush()
}
