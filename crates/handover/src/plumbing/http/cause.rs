//! The errors of the libraries beneath our client, and how they are shown.

use std::error::Error as StdError;
use std::{fmt, io, iter};

use rustls::CertificateError;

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
    let root = causes(error).last().unwrap_or(error);
    match root.downcast_ref::<rustls::Error>() {
        Some(error) => describe_tls(error),
        None => root.to_string(),
    }
}

/// Returns an error and then its sources.
pub(super) fn causes<'a>(
    error: &'a (dyn StdError + 'static),
) -> impl Iterator<Item = &'a (dyn StdError + 'static)> {
    iter::successors(Some(error), |&error| {
        // The `source` of an IO error skips the error that it wraps.
        match error.downcast_ref::<io::Error>() {
            Some(error) => Some(error.get_ref()?),
            None => error.source(),
        }
    })
}

/// Puts into words the failures of TLS that rustls shows only by the names of its types.
fn describe_tls(error: &rustls::Error) -> String {
    match error {
        rustls::Error::InvalidCertificate(
            CertificateError::UnknownIssuer
            | CertificateError::BadSignature
            | CertificateError::Other(_),
        ) => "its certificate is not from an authority that this system trusts".into(),
        rustls::Error::InvalidMessage(_) => {
            "it does not speak TLS, so its URL may have to begin with http://".into()
        }
        other => other.to_string(),
    }
}
