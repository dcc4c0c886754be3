//! The one error type.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::json::is_default;
use crate::outcome::Outcome;
use crate::text::Name;

/// A `Code` is a stable name for what went wrong. In JSON it is in snake case.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Code {
    /// The team, its file or one of its parts is not valid.
    InvalidTeam,
    /// A message, an id, a file or an option cannot be used as given.
    InvalidInput,
    /// Input is past a stated limit.
    TooLarge,
    /// The run's context does not fit what instructions, a condition or a tool expect.
    InvalidContext,
    /// The team has no such agent.
    UnknownAgent,
    /// The store has no such thread.
    UnknownThread,
    /// Another run holds the thread, or it waits for an approval.
    Busy,
    /// The key was used before, for another message.
    KeyReused,
    /// The call is unknown or already decided.
    NotPending,
    /// The approval was not given in time.
    ApprovalExpired,
    /// The thread is not in a state that allows this.
    WrongState,
    /// A step of a workflow stopped without an answer, such as to wait for approval.
    Unfinished,
    /// A thread's queue, or a server, has no room for more work just now.
    Overloaded,
    /// A request has no valid token.
    Unauthorized,
    /// A request's token does not allow it.
    Forbidden,
    /// A server has no such route.
    NotFound,
    /// A server is shutting down.
    Unavailable,
    /// A provider's key is not set.
    MissingKey,
    /// A provider failed, or rejected the request.
    Provider,
    /// The model's reply was cut off at its token limit.
    Length,
    /// The model refused to answer.
    Refusal,
    /// The model gave no text, twice.
    EmptyReply,
    /// The output does not fit its schema or type.
    InvalidOutput,
    /// An agent that must route did not.
    MustRoute,
    /// The model called no tool although one was required.
    ToolChoice,
    /// A tool failed under `on_tool_error = "fail"`, or a tool server could not be reached.
    Tool,
    /// The store could not read or write.
    Store,
    /// Another process took the thread over while this one stalled.
    LeaseLost,
    /// A log or a database cannot be read.
    Damaged,
    /// A log or a database was written by a later version.
    NewerFormat,
    /// A bug cut the run off, such as a panic in middleware.
    Internal,
    /// A guardrail could give no verdict, so nothing was let through.
    Guardrail,
    /// A run was cut off too long ago, or too often, to be finished without a person.
    Abandoned,
    /// The thread has changed since the sender of a command looked at it.
    Stale,
}

impl fmt::Display for Code {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// An `Error` is a failure, with a code for programs, and its cause and remedy for people.
///
/// If another error caused it, [`source`](std::error::Error::source) returns that one. The source
/// is not stored, so an error that was read from a thread's log has none.
#[derive(Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Error(Box<Details>);

#[derive(Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(inline)]
struct Details {
    code: Code,
    message: String,
    hint: String,
    /// The HTTP status that the model's provider answered with.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    provider_status: Option<u16>,
    /// Whether the same request may succeed later.
    #[serde(default, skip_serializing_if = "is_default")]
    retryable: bool,
    /// The run that had begun, and that the error cut short.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    run: Option<Name>,
    #[serde(skip)]
    unstored: Unstored,
    #[serde(skip)]
    outcome: Option<Box<Outcome>>,
}

/// The parts of an [`Error`] that only the process which met it has.
#[derive(Clone, Default)]
struct Unstored {
    source: Option<Arc<dyn std::error::Error + Send + Sync>>,
    retry_after: Option<Duration>,
}

// An error must equal itself after it was stored and read again.
impl PartialEq for Unstored {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl Error {
    /// Creates an error from its cause and its remedy.
    pub fn new(code: Code, message: impl Into<String>, hint: impl Into<String>) -> Self {
        let details = Details {
            code,
            message: message.into(),
            hint: hint.into(),
            provider_status: None,
            retryable: false,
            run: None,
            unstored: Unstored::default(),
            outcome: None,
        };
        Self(Box::new(details))
    }

    /// Creates the error for a log that makes no sense.
    pub fn damaged(why: impl fmt::Display) -> Self {
        Self::new(
            Code::Damaged,
            format!("the thread's log is damaged: {why}"),
            "restore it from a backup or an export; nothing was changed",
        )
    }

    /// Creates the error for input past a limit, which is a whole number of KiB.
    pub fn too_large(what: impl fmt::Display, limit: usize) -> Self {
        const KIB: usize = 1024;
        const MIB: usize = 1024 * KIB;

        let limit = if limit >= MIB {
            format!("{} MiB", limit / MIB)
        } else {
            format!("{} KiB", limit / KIB)
        };
        Self::new(
            Code::TooLarge,
            format!("{what} is larger than the limit of {limit}"),
            "shorten it or split it",
        )
    }

    /// Joins all that is wrong with a team into one error, which keeps the remedy of each part.
    pub fn from_problems(mut errors: Vec<Self>) -> Self {
        if errors.len() == 1 {
            return errors.remove(0);
        }
        let mut message = format!("the team has {} problems", errors.len());
        for error in errors {
            message.push_str("\n\n");
            message.push_str(&error.to_string());
        }
        message.push('\n');
        Self::new(Code::InvalidTeam, message, "mend each of them")
    }

    /// Returns the stable name of this kind of failure.
    pub fn code(&self) -> Code {
        self.0.code
    }

    /// Returns the cause.
    pub fn message(&self) -> &str {
        &self.0.message
    }

    /// Returns the remedy.
    pub fn hint(&self) -> &str {
        &self.0.hint
    }

    /// Returns the HTTP status that the model's provider reported the failure with, if any.
    pub fn provider_status(&self) -> Option<u16> {
        self.0.provider_status
    }

    /// Returns whether the same request may succeed later, with nothing changed.
    ///
    /// That holds for a rate limit or a busy thread, and not for a wrong key. If the error has an
    /// [outcome](Self::outcome), its run has begun: resume that run, or send the message again
    /// under its key, so that no tool runs twice.
    pub fn is_retryable(&self) -> bool {
        let passes_by_itself = matches!(
            self.0.code,
            Code::Busy | Code::Overloaded | Code::Unavailable
        );
        passes_by_itself || self.0.retryable
    }

    /// Returns how long the other side asked us to wait before the next try, if it said so.
    pub fn retry_after(&self) -> Option<Duration> {
        self.0.unstored.retry_after
    }

    /// Returns the steps and usage of the run that failed, if one had begun.
    pub fn outcome(&self) -> Option<&Outcome> {
        self.0.outcome.as_deref()
    }

    /// Returns the id of the run that had begun, if the error cut one short.
    ///
    /// Such an error is no refusal: the message is stored, and the run can be resumed.
    pub fn run(&self) -> Option<&Name> {
        self.0.run.as_ref()
    }

    /// Names the run that the error cut short.
    #[must_use]
    pub fn with_run(mut self, run: Name) -> Self {
        self.0.run = Some(run);
        self
    }

    /// Says where the error happened, in front of its cause.
    #[must_use]
    pub fn within(mut self, place: impl fmt::Display) -> Self {
        self.0.message = format!("{place}: {}", self.0.message);
        self
    }

    /// Replaces the remedy.
    pub(crate) fn with_hint(mut self, hint: &str) -> Self {
        self.0.hint = hint.into();
        self
    }

    /// Attaches the error that caused this one. It must not hold a key.
    #[must_use]
    pub fn with_source(
        mut self,
        source: impl Into<Box<dyn std::error::Error + Send + Sync>>,
    ) -> Self {
        self.0.unstored.source = Some(Arc::from(source.into()));
        self
    }

    /// Attaches the HTTP status that the model's provider answered with.
    #[must_use]
    pub fn with_provider_status(mut self, status: u16) -> Self {
        self.0.provider_status = Some(status);
        self
    }

    /// Says whether the same request may succeed later.
    #[must_use]
    pub fn with_retryable(mut self, retryable: bool) -> Self {
        self.0.retryable = retryable;
        self
    }

    /// Says how long to wait before the next try.
    #[must_use]
    pub fn with_retry_after(mut self, pause: Duration) -> Self {
        self.0.unstored.retry_after = Some(pause);
        self
    }

    /// Attaches the run that the error is about.
    #[must_use]
    #[doc(hidden)]
    pub fn with_outcome(mut self, outcome: Outcome) -> Self {
        self.0.outcome = Some(Box::new(outcome));
        self
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}\nhelp: {}", self.0.message, self.0.hint)
    }
}

// `main` and `unwrap` print errors with `Debug`, so that is written for people too.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "[{}] {self}", self.0.code)
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        let source = self.0.unstored.source.as_deref()?;
        Some(source)
    }
}
