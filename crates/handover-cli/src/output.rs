//! Everything that is printed goes through here, so that no control code reaches a terminal and no closed pipe panics.

use std::fmt::Write as _;
use std::io::{self, Write};
use std::process::ExitCode;
use std::sync::OnceLock;

use handover::{Code, Error, Status, Usage, printable};
use serde::Serialize;
use serde_json::json;

use crate::args::Options;

/// The first failure to write to standard output. A run goes on regardless, but the exit status must tell.
static WRITE_ERROR: OnceLock<io::Error> = OnceLock::new();

#[derive(Clone, Copy, PartialEq)]
pub enum Exit {
    Success = 0,
    Failure = 1,
    Usage = 2,
    Waiting = 3,
    Stopped = 4,
}

impl From<Status> for Exit {
    fn from(status: Status) -> Self {
        match status {
            Status::Completed => Self::Success,
            Status::Failed | Status::Running => Self::Failure,
            Status::Suspended | Status::WithHuman => Self::Waiting,
            Status::Blocked | Status::TurnLimit | Status::Cancelled => Self::Stopped,
        }
    }
}

pub fn exit(exit: Exit) -> ExitCode {
    match WRITE_ERROR
        .get()
        .filter(|error| error.kind() != io::ErrorKind::BrokenPipe)
    {
        Some(error) => {
            note(&format!("error: the output could not be written: {error}"));
            ExitCode::FAILURE
        }
        None => ExitCode::from(exit as u8),
    }
}

fn write(text: &str) {
    let mut out = io::stdout().lock();
    if let Err(error) = out.write_all(text.as_bytes()).and_then(|()| out.flush()) {
        let _ = WRITE_ERROR.set(error);
    }
}

/// Text on standard output, as it is.
pub fn text(text: &str) {
    write(&printable(text));
}

/// A line on standard output.
pub fn line(line: &str) {
    text(&format!("{line}\n"));
}

/// Rows in aligned columns on standard output.
pub fn table(rows: &[Vec<String>]) {
    let width = |column: usize| {
        rows.iter()
            .map(|row| row[column].chars().count().min(60))
            .max()
            .unwrap_or(0)
    };
    let widths: Vec<_> = (0..rows.first().map_or(0, Vec::len)).map(width).collect();
    let line = |row: &Vec<String>| {
        let cells: String = row
            .iter()
            .zip(&widths)
            .map(|(cell, width)| format!("{cell:width$}  "))
            .collect();
        format!("{}\n", cells.trim_end())
    };
    text(&rows.iter().map(line).collect::<String>());
}

/// A line on standard error.
pub fn note(line: &str) {
    let _ = writeln!(io::stderr(), "{}", printable(line));
}

/// One line of JSON on standard output.
pub fn json(value: &impl Serialize) {
    json_lines([value]);
}

/// JSON Lines on standard output. What a terminal would act on is escaped, so nothing is lost.
pub fn json_lines(values: impl IntoIterator<Item = impl Serialize>) {
    let mut lines = String::new();
    for value in values {
        for c in serde_json::to_string(&value).unwrap_or_default().chars() {
            match matches!(c, ' '..='~') || printable(c.encode_utf8(&mut [0; 4])).starts_with(c) {
                true => lines.push(c),
                false => drop(write!(lines, "\\u{:04x}", u32::from(c))),
            }
        }
        lines.push('\n');
        if lines.len() > 1 << 16 {
            write(&std::mem::take(&mut lines));
        }
    }
    write(&lines);
}

/// Reports an error. Under `--json` it has the shape of an outcome, even if no run began.
pub fn failure(error: &Error, options: &Options) -> Exit {
    match error.outcome() {
        Some(outcome) if options.json => json(outcome),
        None if options.json => json(&json!({
            "status": "failed", "output": null, "agent": null, "path": [], "thread": null, "run": null,
            "usage": Usage::default(), "usage_by": [], "steps": [], "pending": [], "error": error,
        })),
        _ => {}
    }
    note(&format!("error: {error}"));
    let is_usage = matches!(
        error.code(),
        Code::InvalidTeam | Code::InvalidInput | Code::InvalidContext
    );
    if is_usage && error.outcome().is_none() {
        Exit::Usage
    } else {
        Exit::Failure
    }
}
