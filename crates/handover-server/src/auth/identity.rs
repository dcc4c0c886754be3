//! What the server knows about the sender of a request.

use std::future::pending;
use std::time::Duration;

use handover::{Code, Context, Error, Name, Timestamp};
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::{Map, Value};
use tokio::time::sleep;

use crate::clock::unix_millis;

/// An `Identity` is what an [`Authenticator`](crate::Authenticator) knows about a request's sender.
///
/// The server trusts it over anything that the request itself claims.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Identity {
    /// The role, which decides what routes the sender may use.
    pub role: Role,
    /// The sender's name. A customer's is the `user` of their threads.
    ///
    /// Decisions, replies, takeovers and settlements record it, in place of the request's `by`.
    pub user: Option<Name>,
    /// Facts about the sender, for the context of each message that they send.
    ///
    /// Each top-level key wins over the same key in the request's context, and in what tools set.
    pub context: Option<Context>,
    /// When the sender's credentials expire, which ends their streams.
    pub expires_at: Option<Timestamp>,
}

impl Identity {
    /// Creates an identity that has a role, and no user, context or expiry.
    pub fn new(role: Role) -> Self {
        Self {
            role,
            user: None,
            context: None,
            expires_at: None,
        }
    }

    /// Creates the identity of the [customer](Role::Customer) with this id.
    pub fn customer(user: impl Into<Name>) -> Self {
        Self::new(Role::Customer).with_user(user)
    }

    /// Sets the [user](Self::user).
    #[must_use]
    pub fn with_user(mut self, user: impl Into<Name>) -> Self {
        self.user = Some(user.into());
        self
    }

    /// Sets the [context](Self::context).
    #[must_use]
    pub fn with_context(mut self, context: Context) -> Self {
        self.context = Some(context);
        self
    }

    /// Sets the [expiry](Self::expires_at) to this long from now.
    #[must_use]
    pub fn expires_in(mut self, lifetime: Duration) -> Self {
        let millis = lifetime.as_millis().try_into().unwrap_or(Timestamp::MAX);
        self.expires_at = Some(unix_millis().saturating_add(millis));
        self
    }

    /// Returns the user whose threads are the only ones that the sender may reach, if there is one.
    pub(crate) fn customer_id(&self) -> Option<&Name> {
        match self.role {
            Role::Customer => self.user.as_ref(),
            Role::Application | Role::Operator => None,
        }
    }

    /// Returns an error if the identity has expired.
    pub(super) fn ensure_current(&self) -> Result<(), Error> {
        if self.expires_at.is_some_and(|time| time <= unix_millis()) {
            return Err(expired());
        }
        Ok(())
    }

    /// Refuses a customer's request that has this field, which says who someone is.
    pub(crate) fn check_may_send(&self, field: &str) -> Result<(), Error> {
        if self.role != Role::Customer {
            return Ok(());
        }
        Err(Error::new(
            Code::Forbidden,
            format!("a customer cannot send `{field}`"),
            "leave it out; the token says who the customer is, and has their context",
        ))
    }

    /// Returns a context with the identity's own keys in it, which win.
    pub(crate) fn context_over(&self, claimed: Context) -> Result<Context, Error> {
        let Some(trusted) = &self.context else {
            return Ok(claimed);
        };
        let mut keys: Map<String, Value> = claimed.read()?;
        keys.append(&mut trusted.read()?);
        Context::new(&keys)
    }
}

/// Waits until an identity expires, if it ever does, and returns the error that says so.
pub(crate) async fn expiry(expires_at: Option<Timestamp>) -> Error {
    let Some(expires_at) = expires_at else {
        return pending().await;
    };
    // A stream that always has more to send asks afresh each time, and must not outrun the timer.
    let millis_left = expires_at.saturating_sub(unix_millis());
    if millis_left > 0 {
        sleep(Duration::from_millis(millis_left)).await;
    }
    expired()
}

fn expired() -> Error {
    let hint = "get a new token, and go on from the last event that you got";
    Error::new(Code::Unauthorized, "the token has expired", hint)
}

/// A `Role` decides which routes a sender may use, and how much of a run they see.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Role {
    /// A customer may do with their own threads what an application may with any, within a rate
    /// limit. They can set no context, and see only the tools that are meant to be shown.
    Customer,
    /// An application may send messages to any thread, and read, resume and cancel it. Of the
    /// pending calls, it may decide those that are for the user.
    ///
    /// It sees the names of tools, but not their arguments and results, unless the server is set
    /// to show those.
    Application,
    /// An operator may approve calls and take threads over, and sees everything.
    Operator,
}

impl Role {
    /// Returns whether this role may use the routes that need the `required` one.
    pub(super) fn includes(self, required: Self) -> bool {
        match self {
            Self::Customer => required == Self::Customer,
            Self::Application => required != Self::Operator,
            Self::Operator => true,
        }
    }
}
