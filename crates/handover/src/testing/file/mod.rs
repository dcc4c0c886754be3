//! Tests as they are written, and their mistakes.

mod attachments;
mod build;
mod find;
mod format;
mod names;
mod values;

use std::fmt;
use std::path::Path;
use std::sync::Arc;

use handover_core::{Code, Decider, Error, Json, Name, Status};
use regex::Regex;

use self::names::Mention;
pub(super) use self::names::UnseenTools;
use super::play::{CallPattern, StandIn, Turn};
use crate::plumbing::text_file::read_text_file;
use crate::team_file::diagnostics::Diagnostics;
use crate::team_file::source::{MAX_FILE_BYTES, Source};

/// A `Test` is a conversation, with stand-ins for its tools and checks on each of its turns.
///
/// A test is cheap to clone, and belongs to no team until it is [run](super::Runner::run).
#[derive(Clone)]
pub struct Test {
    pub(super) inner: Arc<Inner>,
}

pub(super) struct Inner {
    name: String,
    source: Source,
    pub stand_ins: Vec<StandIn>,
    pub turns: Vec<CheckedTurn>,
    /// Each name of an agent, a tool or a guardrail that the test uses.
    mentions: Vec<Mention>,
}

/// A turn, and what must come of it.
pub(super) struct CheckedTurn {
    pub turn: Turn,
    pub checks: Checks,
    /// The line on which the turn begins.
    pub line: usize,
}

/// The checks of one turn. Each is described with its key in `format`.
#[derive(Default)]
pub(super) struct Checks {
    pub path: Option<Vec<Name>>,
    pub agent: Option<Name>,
    pub status: Option<Status>,
    pub waits_for: Option<Decider>,
    pub blocked_by: Option<Name>,
    pub context: Option<Json>,
    pub calls: Vec<CallPattern>,
    pub no_other_calls: bool,
    pub never_calls: Vec<CallPattern>,
    /// Whether the test reckons with calls that wait for a decision after this turn.
    pub expects_a_wait: bool,
    pub says: Vec<Regex>,
    pub never_says: Vec<Regex>,
    pub judge: Vec<String>,
}

impl Test {
    /// Reads the test in a TOML file. Its name is its path.
    ///
    /// # Errors
    ///
    /// One error reports all of the file's mistakes, each with its line.
    pub fn load(path: impl AsRef<Path>) -> Result<Self, Error> {
        let path = path.as_ref();
        Self::from_text(path, &read_text_file(path, MAX_FILE_BYTES)?)
    }

    /// Reads a test from TOML text, as if that were in a file whose path is `name`.
    pub fn parse(name: &str, text: &str) -> Result<Self, Error> {
        if text.len() > MAX_FILE_BYTES {
            return Err(Error::too_large(name, MAX_FILE_BYTES));
        }
        Self::from_text(Path::new(name), text)
    }

    /// Returns the name by which results and errors refer to the test.
    pub fn name(&self) -> &str {
        &self.inner.name
    }

    fn from_text(path: &Path, text: &str) -> Result<Self, Error> {
        // A text of several lines must be the same whichever system it was saved on.
        let text = text.replace("\r\n", "\n");
        let inner = build::build(path, text)?;
        Ok(Self {
            inner: Arc::new(inner),
        })
    }
}

impl fmt::Debug for Test {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Test").field(&self.name()).finish()
    }
}

/// Fails with all the mistakes that were found in a file, if any were.
fn report(diagnostics: Diagnostics, source: &Source) -> Result<(), Error> {
    join_mistakes(diagnostics.into_errors(source))
}

/// Fails with one error that keeps the remedy of each mistake, if there are any.
pub(super) fn join_mistakes(mistakes: Vec<Error>) -> Result<(), Error> {
    let (message, hint) = match mistakes.as_slice() {
        [] => return Ok(()),
        [only] => (only.message().to_owned(), only.hint()),
        [earlier @ .., last] => {
            let mut message = String::new();
            for mistake in earlier {
                message.push_str(&format!("{mistake}\n\n"));
            }
            (message + last.message(), last.hint())
        }
    };
    Err(Error::new(Code::InvalidInput, message, hint))
}
