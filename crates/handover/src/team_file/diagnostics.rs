//! The errors and warnings that are collected while a file is loaded.

use super::source::Source;
use super::values::Span;
use crate::{Code, Error};

/// The most errors, or warnings, that are reported. A longer list helps no one.
const MAX_REPORTED: usize = 50;

/// What can say where a span is.
pub(crate) trait Locate {
    /// Returns `error` with the place that it is about.
    fn locate(&self, span: Option<Span>, error: &Error) -> Error;
}

impl Locate for Source {
    fn locate(&self, span: Option<Span>, error: &Error) -> Error {
        Self::locate(self, span, error)
    }
}

/// All that has been found wrong with a file so far.
#[derive(Default)]
pub(crate) struct Diagnostics {
    errors: Vec<Diagnostic>,
    warnings: Vec<Diagnostic>,
}

/// One error or warning.
struct Diagnostic {
    /// The part of the file that is at fault, if a single part is.
    span: Option<Span>,
    error: Error,
}

impl Diagnostics {
    /// Adds a mistake that makes the file invalid.
    pub(crate) fn add_error(&mut self, span: Option<Span>, error: Error) {
        self.errors.push(Diagnostic { span, error });
    }

    /// Adds something that is allowed but probably not meant.
    pub(crate) fn add_warning(&mut self, span: Option<Span>, error: Error) {
        self.warnings.push(Diagnostic { span, error });
    }

    /// Adds an error at `span` from its cause and its remedy.
    pub(crate) fn reject(&mut self, span: Span, message: impl Into<String>, hint: &str) {
        self.add_error(Some(span), Error::new(Code::InvalidTeam, message, hint));
    }

    /// Adds a warning at `span` from its cause and its remedy.
    pub(crate) fn warn(&mut self, span: Span, message: String, hint: &str) {
        self.add_warning(Some(span), Error::new(Code::InvalidTeam, message, hint));
    }

    /// Returns the value of `result`, or adds its error at `span` and returns `None`.
    pub(crate) fn check<T>(&mut self, span: Span, result: Result<T, Error>) -> Option<T> {
        match result {
            Ok(value) => Some(value),
            Err(error) => {
                self.add_error(Some(span), error);
                None
            }
        }
    }

    /// Returns whether the file is invalid.
    pub(crate) fn has_errors(&self) -> bool {
        !self.errors.is_empty()
    }

    /// Joins the errors into one, which shows each at its line.
    pub(crate) fn into_error(self, source: &impl Locate) -> Error {
        Error::from_problems(self.into_errors(source))
    }

    /// Returns the errors, each shown at its line.
    pub(crate) fn into_errors(self, source: &impl Locate) -> Vec<Error> {
        locate_all(self.errors, source)
    }

    /// Returns the warnings, each shown at its line.
    pub(crate) fn into_warnings(self, source: &impl Locate) -> Vec<Error> {
        locate_all(self.warnings, source)
    }
}

/// Sorts diagnostics into the order of the file, and adds its line to each.
fn locate_all(mut diagnostics: Vec<Diagnostic>, source: &impl Locate) -> Vec<Error> {
    diagnostics.sort_by_key(|diagnostic| diagnostic.span.as_ref().map(|span| span.start));
    diagnostics
        .into_iter()
        .take(MAX_REPORTED)
        .map(|diagnostic| source.locate(diagnostic.span, &diagnostic.error))
        .collect()
}
