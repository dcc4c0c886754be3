//! The errors of the libraries beneath our client, and how they are shown.

use std::error::Error as StdError;
use std::fmt;

/// An error of any type.
pub(crate) type BoxError = Box<dyn StdError + Send + Sync>;

/// The error behind a failed exchange. It prints as its root cause.
///
/// A `Cause` may name a host and a port, but never a header or the rest of a URL.
#[derive(Debug)]
pub(crate) struct Cause(BoxError);

impl Cause {
    pub(super) fn new(error: impl Into<BoxError>) -> Self {
        Self(error.into())
    }

    /// Returns the error with its chain of sources, to serve as the source of another error.
    pub(crate) fn into_source(self) -> BoxError {
        self.0
    }
}

impl fmt::Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&describe(&*self.0))
    }
}

/// Returns the message of an error's root cause, which says more than "client error (Connect)".
pub(crate) fn describe(error: &(dyn StdError + 'static)) -> String {
    let mut root = error;
    while let Some(source) = root.source() {
        root = source;
    }
    root.to_string()
}
