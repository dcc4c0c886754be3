//! Turns a failed request into an error that says what happened and whether to try again.

mod kind;
mod report;
mod retry_headers;

use std::error::Error as StdError;
use std::fmt;
use std::ops::Range;
use std::time::Duration;

use handover_core::{Code, Error, ModelError, Name, Rejection};
use secrecy::{ExposeSecret, SecretString};

pub(super) use self::kind::FailureKind;
pub(super) use self::report::MUST_ALTERNATE;
use self::report::Report;
use self::retry_headers::RetryHeaders;
use crate::plumbing::http::{self, BoxError};

const HTTP_STATUSES: Range<u16> = 100..600;

/// A `ProviderFailure` is a failed request to a model's server. It converts into a [`ModelError`].
///
/// The built-in providers report their failures with this type, and your own
/// [`Complete`](crate::Complete) gets the same treatment by returning one:
///
/// - A rate limit, a server error or a failed connection is [retried](crate::Model::retries).
/// - A wrong key or a spent quota is not retried.
/// - A context that is too long makes the run shorten the agent's view and ask again.
///
/// ```
/// # use std::time::Duration;
/// # use handover::{ModelError, ProviderFailure};
/// let failure = ProviderFailure::from_status(429, r#"{"error": {"message": "Slow down."}}"#)
///     .with_headers([("retry-after", "3")]);
///
/// let error = ModelError::from(failure).error;
/// assert_eq!(error.message(), "the provider answered 429: Slow down.");
/// assert_eq!(error.provider_status(), Some(429));
/// assert_eq!(error.retry_after(), Some(Duration::from_secs(3)));
/// assert!(error.is_retryable());
/// ```
pub struct ProviderFailure {
    // The box keeps a `Result` small, for the sake of the requests that succeed.
    inner: Box<Details>,
}

struct Details {
    kind: FailureKind,
    /// What the provider did, as the rest of a sentence that begins "the provider". This text has
    /// not been masked yet, so it may hold a key.
    description: String,
    /// All of the provider's report, in lower case. It is only searched, and never shown.
    report: String,
    provider: Option<Name>,
    status: Option<u16>,
    is_retryable: bool,
    retry_after: Option<Duration>,
    source: Option<BoxError>,
    secrets: Vec<SecretString>,
}

impl ProviderFailure {
    /// Classifies a response that has an error status, by that status and by its body.
    ///
    /// The body may be JSON in any of the common shapes, or plain text.
    pub fn from_status(status: u16, body: &str) -> Self {
        Self::from_report(Report::with_status(status, body))
    }

    /// Creates the retryable failure of a connection that was refused, was lost or timed out.
    ///
    /// The error becomes the [source](StdError::source), and its root cause is quoted in the
    /// message. If the error shows a URL that holds a key, remove that URL first.
    pub fn from_connection_error(error: impl Into<Box<dyn StdError + Send + Sync>>) -> Self {
        let error = error.into();
        let description = format!("gave no whole reply: {}", http::describe(&*error));
        Self::new(FailureKind::Connection, description).with_source(error)
    }

    /// Reads the server's advice on retrying from the headers of its response.
    ///
    /// The headers that count are `retry-after`, `retry-after-ms` and `x-should-retry`. You can
    /// pass a reference to the `HeaderMap` of `reqwest` or `http`.
    #[must_use]
    pub fn with_headers<N, V>(mut self, headers: impl IntoIterator<Item = (N, V)>) -> Self
    where
        N: AsRef<str>,
        V: AsRef<[u8]>,
    {
        let advice = RetryHeaders::read(headers);
        if let Some(delay) = advice.delay() {
            self.inner.retry_after = Some(delay);
        }
        if let Some(should_retry) = advice.should_retry() {
            // A request that is too long stays so, although its status may be that of a rate limit.
            self.inner.is_retryable = should_retry && self.kind() != FailureKind::ContextTooLong;
        }
        self
    }

    /// Masks a key in the error's message, where the server has quoted it whole or in part.
    #[must_use]
    pub fn mask(mut self, key: &str) -> Self {
        self.inner.secrets.push(key.into());
        self
    }

    /// Creates a failure whose description is the rest of a sentence that begins "the provider".
    pub(super) fn new(kind: FailureKind, description: String) -> Self {
        let details = Details {
            kind,
            description,
            report: String::new(),
            provider: None,
            status: None,
            is_retryable: kind.is_retryable(),
            retry_after: None,
            source: None,
            secrets: Vec::new(),
        };
        Self {
            inner: Box::new(details),
        }
    }

    /// Classifies an error that the provider reported inside a reply that had begun well.
    pub(super) fn reported_in_reply(body: &str) -> Self {
        Self::from_report(Report::in_reply(body))
    }

    /// Creates the failure for a reply that does not follow the protocol.
    pub(super) fn malformed(reason: impl fmt::Display, body: &str) -> Self {
        let excerpt = report::safe_excerpt(body).unwrap_or_default();
        let description = format!("sent a malformed reply ({reason}) {excerpt}");
        Self::new(FailureKind::Malformed, description)
    }

    fn from_report(report: Report) -> Self {
        let mut failure = Self::new(report.kind(), report.description);
        // The code that an error names in its body may be of the provider's own numbering.
        failure.inner.status = report.status.filter(|code| HTTP_STATUSES.contains(code));
        failure.inner.retry_after = report.retry_after;
        failure.inner.report = report.searchable;
        failure
    }

    /// Attaches the error that caused the failure. That error must not hold a key.
    pub(super) fn with_source(mut self, source: impl Into<BoxError>) -> Self {
        self.inner.source = Some(source.into());
        self
    }

    /// Names the provider in the error's message.
    pub(super) fn with_provider(mut self, name: &Name) -> Self {
        self.inner.provider = Some(name.clone());
        self
    }

    pub(super) fn without_retry(mut self) -> Self {
        self.inner.is_retryable = false;
        self
    }

    pub(super) fn kind(&self) -> FailureKind {
        self.inner.kind
    }

    pub(super) fn is_retryable(&self) -> bool {
        self.inner.is_retryable
    }

    pub(super) fn rejection(&self) -> Option<Rejection> {
        self.inner.kind.rejection()
    }

    /// Returns whether the server refused the request itself, with one of these lower-case phrases.
    pub(super) fn is_refusal_that_mentions(&self, phrases: &[&str]) -> bool {
        // OpenAI answers 404 for a model that exists, but only behind another of its APIs.
        let is_refusal = self.rejection().is_some() || self.kind() == FailureKind::NotFound;
        is_refusal && report::mentions(&self.inner.report, phrases)
    }

    /// Returns the whole numbers that stand as words in the provider's message.
    pub(super) fn numbers(&self) -> impl Iterator<Item = u32> {
        let words = self.inner.description.split_whitespace();
        words.filter_map(|word| {
            let word = word.trim_matches(|character: char| !character.is_alphanumeric());
            word.replace(',', "").parse().ok()
        })
    }

    /// Returns the error's message, which is short and holds no key.
    fn message(&self) -> String {
        let details = &self.inner;
        let secrets: Vec<&str> = details
            .secrets
            .iter()
            .map(ExposeSecret::expose_secret)
            .collect();
        let description = http::quote_without(&details.description, &secrets);

        match &details.provider {
            Some(name) => format!("the provider `{name}` {description}"),
            None => format!("the provider {description}"),
        }
    }
}

impl From<ProviderFailure> for ModelError {
    fn from(failure: ProviderFailure) -> Self {
        let message = failure.message();
        let details = *failure.inner;

        let mut error = Error::new(Code::Provider, message, details.kind.hint())
            .with_retryable(details.is_retryable);
        if let Some(status) = details.status {
            error = error.with_provider_status(status);
        }
        if let Some(delay) = details.retry_after {
            error = error.with_retry_after(delay);
        }
        if let Some(source) = details.source {
            error = error.with_source(source);
        }

        Self {
            error,
            rejection: details.kind.rejection(),
            partial: None,
        }
    }
}

impl fmt::Debug for ProviderFailure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("ProviderFailure")
            .field(&self.message())
            .finish()
    }
}
