//! Authentication: who sent a request, and what they may do and see.

mod caller;
mod identity;
mod limits;
mod minted;
mod origins;
mod tokens;

use axum::http::request::Parts;
use handover::{Code, Error, async_trait};

pub(crate) use self::caller::{Caller, Guard, Visibility, authorize};
pub(crate) use self::identity::expiry;
pub use self::identity::{Identity, Role};
pub(crate) use self::limits::{CustomerRate, CustomerStreams, StreamSlot};
pub(crate) use self::origins::Origins;
pub use self::tokens::Tokens;

/// An `Authenticator` tells the server who sent a request.
///
/// [`Tokens`] is the one that `handover serve` uses. Implement this trait to use your application's
/// own sign-in, and pass it to [`Server::builder`](crate::Server::builder). The server asks it once
/// for each request, except those for `/healthz` and the web page's files.
///
/// Give end users [`Identity::customer`], since the other roles reach every thread. It is safe to
/// read cookies: the server refuses what a browser sends with them from the pages of other sites.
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

    /// Returns a bearer token that stands for this identity until it expires.
    ///
    /// `POST /tokens` calls this once it has checked that its caller may have such a token. By
    /// default there are no tokens, and that route answers with 404.
    fn mint(&self, _identity: &Identity) -> Result<String, Error> {
        Err(Error::new(
            Code::NotFound,
            "this server mints no tokens",
            "use the application's own sign-in",
        ))
    }
}
