//! The ways in which a request to a provider fails, and what each of them calls for.

use handover_core::Rejection;

/// A way in which a request to a provider fails.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::model) enum FailureKind {
    /// No connection to the server could be made.
    Unreachable,
    /// The connection of a custom model failed, before or during the reply.
    Connection,
    /// The server was silent for longer than is allowed.
    TimedOut,
    /// The reply stopped before its end.
    BrokenOff,
    /// The server ended the reply in order, but not because the model was done.
    Unfinished,
    /// The server asks for fewer requests, or for this one to be sent again.
    RateLimited,
    /// The server has a fault of its own.
    ServerError,
    /// The account has no credit left.
    QuotaSpent,
    /// The key is missing or wrong, or does not allow the request.
    Unauthorized,
    /// The server has no such model or path.
    NotFound,
    /// The request is longer than the model's context.
    ContextTooLong,
    /// The server found some other fault with the request.
    InvalidRequest,
    /// The server could not parse a tool call that its model wrote.
    BadToolCall,
    /// The reply is longer than we read.
    ReplyTooLarge,
    /// The reply does not follow the protocol.
    Malformed,
    /// The server reported an error that fits no other kind.
    Other,
}

impl FailureKind {
    /// Returns whether the same request may succeed later, unless the server says otherwise.
    pub(super) fn is_retryable(self) -> bool {
        matches!(
            self,
            Self::Unreachable
                | Self::Connection
                | Self::TimedOut
                | Self::BrokenOff
                | Self::RateLimited
                | Self::ServerError
                | Self::BadToolCall
        )
    }

    /// Returns the fault of the request, if the request itself is at fault.
    pub(super) fn rejection(self) -> Option<Rejection> {
        match self {
            Self::ContextTooLong => Some(Rejection::TooLong),
            Self::InvalidRequest | Self::Other => Some(Rejection::Invalid),
            _ => None,
        }
    }

    /// Returns what a person can do about the failure.
    pub(super) fn hint(self) -> &'static str {
        match self {
            Self::Unreachable => {
                "check that the server is running and that `base_url` is right, then resume"
            }
            Self::Connection => "check that the server can be reached, then resume",
            Self::TimedOut => "resume, or raise the provider's `timeout`",
            Self::BrokenOff => "resume the run",
            Self::Unfinished => "resume the run, or use another model",
            Self::RateLimited => "wait a little, then resume",
            Self::ServerError => "the provider has trouble: resume later",
            Self::QuotaSpent => "the account's quota is spent: top it up, then resume",
            Self::Unauthorized => "check the provider's key, then resume",
            Self::NotFound => "check the model's name and the provider's `base_url`",
            Self::ContextTooLong => "send less, or use a model with a longer context",
            Self::InvalidRequest => {
                "mend what the provider names, then resume; a new message leaves attachments out"
            }
            Self::BadToolCall => "the model wrote a bad call: resume to ask again",
            Self::ReplyTooLarge => "set `max_tokens`, then resume",
            Self::Malformed => "check the provider's `protocol` and `base_url`",
            Self::Other => "mend what the provider names, then resume",
        }
    }
}
