//! Authentication: who sent a request, and what they may do and see.

mod caller;
mod tokens;

use axum::http::request::Parts;
use handover::{Context, Error, Name, async_trait};

pub(crate) use self::caller::{Caller, Guard, Visibility, authorize};
pub use self::tokens::Tokens;

/// An `Authenticator` tells the server who sent a request.
///
/// [`Tokens`] is the one that `handover serve` uses. Implement this trait to use your application's
/// own sign-in, and pass it to [`Server::builder`](crate::Server::builder). The server asks it once
/// for each request, except those for `/healthz` and the web page's files.
///
/// **Any identity can reach every thread**, whichever user it names. The server does not record who
/// owns a thread, so an authenticator that admits end users must check the request's path and
/// headers itself.
///
/// # Example
///
/// This authenticator trusts the session that the application's own middleware has attached.
///
/// ```
/// use axum::http::request::Parts;
/// use handover::{Code, Error, async_trait};
/// use handover_server::{Authenticator, Identity, Role};
///
/// #[derive(Clone)]
/// struct StaffSession {
///     email: String,
/// }
///
/// struct StaffOnly;
///
/// #[async_trait]
/// impl Authenticator for StaffOnly {
///     async fn authenticate(&self, request: &Parts) -> Result<Identity, Error> {
///         let Some(session) = request.extensions.get::<StaffSession>() else {
///             return Err(Error::new(Code::Unauthorized, "there is no session", "sign in"));
///         };
///         Ok(Identity::new(Role::Operator).with_user(&session.email))
///     }
/// }
/// ```
#[async_trait]
pub trait Authenticator: Send + Sync + 'static {
    /// Returns the identity of the request's sender, or an error that refuses the request.
    ///
    /// The client gets the error's message and hint, with a status that depends on its
    /// [`Code`](handover::Code): 401 for `Unauthorized`, 403 for `Forbidden`, and 503 for
    /// `Unavailable`.
    async fn authenticate(&self, request: &Parts) -> Result<Identity, Error>;
}

/// An `Identity` is what an [`Authenticator`] knows about the sender of a request.
///
/// The server trusts it over anything that the request itself claims.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Identity {
    /// The role, which decides what routes the sender may use.
    pub role: Role,
    /// The sender's name. Decisions and replies record it, in place of the request's `by`.
    pub user: Option<Name>,
    /// Facts about the sender, for the context of each message that they send.
    ///
    /// Each top-level key wins over the same key in the request's context, and in what tools set.
    pub context: Option<Context>,
}

impl Identity {
    /// Creates an identity that has a role, and no user or context.
    pub fn new(role: Role) -> Self {
        Self {
            role,
            user: None,
            context: None,
        }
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
}

/// A `Role` decides which routes a sender may use, and how much of a run they see.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Role {
    /// An application may send messages to any thread, and read, resume and cancel it. Of the
    /// pending calls, it may decide those that are for the user.
    ///
    /// It sees the names of tools, but not their arguments and results, unless
    /// [`show_tools`](crate::ServerBuilder::show_tools) is set.
    Application,
    /// An operator may use every route, such as to approve calls, and sees everything.
    Operator,
}

impl Role {
    /// Returns whether this role may use the routes that need the `required` one.
    fn includes(self, required: Self) -> bool {
        match self {
            Self::Application => required == Self::Application,
            Self::Operator => true,
        }
    }
}
