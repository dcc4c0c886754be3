//! The text of a TOML file, and errors that show their place in that text.

use std::fmt;
use std::path::{self, Path, PathBuf};

use serde::de::DeserializeOwned;

use super::hints::{self, Format};
use super::values::Span;
use crate::{Code, Error, read_text_file};

/// The size limit of a TOML file: 8 MiB.
pub(crate) const MAX_FILE_BYTES: usize = 8 * 1024 * 1024;

/// The most characters of a line that an error shows.
const MAX_SHOWN_CHARS: usize = 240;

/// A value may be a secret if its key contains one of these, so an error does not show it.
const SECRET_KEY_PARTS: [&str; 9] = [
    "notify",
    "key",
    "token",
    "secret",
    "password",
    "authorization",
    "headers",
    "env",
    "url",
];

/// A TOML file that has been read into memory.
pub(crate) struct Source {
    path: PathBuf,
    text: String,
}

impl Source {
    /// Reads the file at `path`.
    pub(crate) fn read(path: &Path) -> Result<Self, Error> {
        let text = read_text_file(path, MAX_FILE_BYTES).map_err(|error| {
            Error::new(Code::InvalidTeam, error.message(), error.hint()).with_source(error)
        })?;
        Ok(Self::new(path, text))
    }

    /// Creates a source from a text that errors say is at `path`.
    pub(crate) fn new(path: &Path, text: String) -> Self {
        let path = path.to_owned();
        Self { path, text }
    }

    /// Returns the folder that holds the file, where its relative paths start.
    pub(crate) fn folder(&self) -> PathBuf {
        let mut folder = path::absolute(&self.path).unwrap_or_else(|_| self.path.clone());
        folder.pop();
        folder
    }

    /// Returns the file's name without its ending.
    pub(crate) fn stem(&self) -> String {
        let stem = self.path.file_stem().unwrap_or_default();
        stem.to_string_lossy().into_owned()
    }

    /// Parses a team file or a script. An error shows the line at fault and suggests a remedy.
    pub(crate) fn parse<T: DeserializeOwned>(&self) -> Result<T, Error> {
        self.parse_as(&hints::TEAM_FILE)
    }

    /// Does what [`Source::parse`] does, with the remedies of this format.
    pub(crate) fn parse_as<T: DeserializeOwned>(&self, format: &Format) -> Result<T, Error> {
        toml::from_str(&self.text).map_err(|error| self.explain(&error, format))
    }

    fn explain(&self, cause: &toml::de::Error, format: &Format) -> Error {
        let mut error = hints::explain_parse_error(cause.message(), format);
        if let Some(span) = cause.span()
            && let Some(hint) = hints::typographic_mark(&self.text, span.start)
        {
            error = Error::new(error.code(), error.message(), hint);
        }
        self.locate(cause.span(), &error)
    }

    /// Returns `error` with the file's name, and with the line of `span` if there is one.
    pub(crate) fn locate(&self, span: Option<Span>, error: &Error) -> Error {
        let path = self.path.display();
        let cause = error.message();

        let message = if let Some(span) = span
            && let Some(excerpt) = Excerpt::new(&self.text, span)
        {
            let line = excerpt.line_number;
            let column = excerpt.column + 1;
            format!("{path}:{line}:{column}: {cause}\n{excerpt}")
        } else {
            format!("{path}: {cause}")
        };
        Error::new(error.code(), message, error.hint())
    }
}

/// The line on which a span starts. It is displayed with the span underlined:
///
/// ```text
///  7 | handoffs = ["biling"]
///    |             ^^^^^^^^
/// ```
struct Excerpt {
    /// The number of the line, counted from one.
    line_number: usize,
    /// The line as it is shown, which may be shorter than the line in the file.
    text: String,
    /// The number of characters between the start of the line and the span.
    column: usize,
    /// The number of the span's characters that are on this line.
    width: usize,
}

impl Excerpt {
    /// Returns `None` if the span does not start at a character of `text`, or at its end.
    fn new(text: &str, span: Span) -> Option<Self> {
        let (before, after) = text.split_at_checked(span.start)?;
        let before_on_line = before.rsplit('\n').next().unwrap_or_default();
        let after_on_line = after.lines().next().unwrap_or_default();

        // A tab is wider than one column, which would misplace the underline.
        let line = format!("{before_on_line}{after_on_line}").replace('\t', " ");
        let width = after_on_line
            .char_indices()
            .take_while(|&(offset, _)| offset < span.len())
            .count();

        Some(Self {
            line_number: before.matches('\n').count() + 1,
            text: shorten(&line),
            column: before_on_line.chars().count(),
            width,
        })
    }
}

impl fmt::Display for Excerpt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // The underline stays within the part of the line that is shown, and is never empty.
        let shown_chars = self.text.chars().count();
        let start = self.column.min(shown_chars.saturating_sub(1));
        let width = self.width.min(shown_chars - start).max(1);

        let number = self.line_number.to_string();
        let gutter = " ".repeat(number.len());
        let indent = " ".repeat(start);
        let underline = "^".repeat(width);
        writeln!(f, " {number} | {}", self.text)?;
        write!(f, " {gutter} | {indent}{underline}")
    }
}

/// Cuts a line after its key if the value may be a secret, and otherwise to a readable length.
fn shorten(line: &str) -> String {
    match line.split_once('=') {
        Some((key, _value)) if may_hold_secret(key) => format!("{key}= …"),
        _ => line.chars().take(MAX_SHOWN_CHARS).collect(),
    }
}

fn may_hold_secret(key: &str) -> bool {
    if key.contains("max_token") {
        return false;
    }
    let key = key.to_lowercase();
    SECRET_KEY_PARTS.iter().any(|part| key.contains(part))
}
