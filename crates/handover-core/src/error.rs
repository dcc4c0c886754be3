//! The one error type.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Outcome;

/// What went wrong, as a stable name for programs. In JSON it is in snake case.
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
}

impl fmt::Display for Code {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// A failure, with a code for programs, and its cause and remedy for people.
#[derive(Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Error(Box<Details>);

#[derive(Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(inline)]
struct Details {
    code: Code,
    message: String,
    hint: String,
    #[serde(skip)]
    outcome: Option<Box<Outcome>>,
}

impl Error {
    /// An error with its cause and its remedy.
    pub fn new(code: Code, message: impl Into<String>, hint: impl Into<String>) -> Self {
        Self(Box::new(Details {
            code,
            message: message.into(),
            hint: hint.into(),
            outcome: None,
        }))
    }

    /// A log that makes no sense.
    pub fn damaged(why: impl fmt::Display) -> Self {
        let hint = "restore it from a backup or an export; nothing was changed";
        Self::new(
            Code::Damaged,
            format!("the thread's log is damaged: {why}"),
            hint,
        )
    }

    /// Input past a limit that is a whole number of KiB.
    pub fn too_large(what: impl fmt::Display, limit: usize) -> Self {
        let limit = if limit >= 1 << 20 {
            format!("{} MiB", limit >> 20)
        } else {
            format!("{} KiB", limit >> 10)
        };
        Self::new(
            Code::TooLarge,
            format!("{what} is larger than the limit of {limit}"),
            "shorten it or split it",
        )
    }

    /// The stable name of this kind of failure.
    pub fn code(&self) -> Code {
        self.0.code
    }

    /// The cause.
    pub fn message(&self) -> &str {
        &self.0.message
    }

    /// The remedy.
    pub fn hint(&self) -> &str {
        &self.0.hint
    }

    /// The steps and usage of the run that failed, if one had begun.
    pub fn outcome(&self) -> Option<&Outcome> {
        self.0.outcome.as_deref()
    }

    /// Says where it happened, in front of the cause.
    #[must_use]
    pub fn within(mut self, place: impl fmt::Display) -> Self {
        self.0.message = format!("{place}: {}", self.0.message);
        self
    }

    /// Attaches the run that it is about.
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

impl std::error::Error for Error {}
