//! The built-in authenticator: two secret bearer tokens, and the tokens that are minted from them.

use std::time::Duration;

use aws_lc_rs::{constant_time, rand};
use axum::http::HeaderMap;
use axum::http::header::AUTHORIZATION;
use axum::http::request::Parts;
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use handover::{Code, Error, async_trait};

use crate::auth::minted::Mint;
use crate::auth::{Authenticator, Identity, Role};
use crate::error::invalid_input;

/// The number of random bytes in a generated token.
const TOKEN_BYTES: usize = 24;

/// `Tokens` is an [`Authenticator`] with two secret bearer tokens, from which it mints others.
///
/// One secret is for applications, and the other for the people who approve calls and take threads
/// over. A customer's token is minted from the first, and a named operator's from the second. Such
/// a token works on every server that has that secret, until it expires.
///
/// Whoever holds a minted token can test guesses at its secret, so use long random secrets.
///
/// ```
/// use std::time::Duration;
///
/// use handover_server::{Authenticator, Identity, Tokens};
///
/// let tokens = Tokens::new(&Tokens::generate(), &Tokens::generate())?;
/// let customer = Identity::customer("c_17").expires_in(Duration::from_secs(3600));
/// let for_the_browser = tokens.mint(&customer)?;
/// # Ok::<(), handover::Error>(())
/// ```
#[derive(Clone)]
pub struct Tokens {
    application: String,
    operator: String,
    customers: Mint,
    operators: Mint,
}

impl Tokens {
    /// Creates the pair of tokens, without any whitespace around them.
    ///
    /// Returns an error if the two are equal, or if one cannot be sent in an HTTP header.
    pub fn new(application: &str, operator: &str) -> Result<Self, Error> {
        const HINT: &str = "use two long random words of letters and digits";

        let application = application.trim();
        let operator = operator.trim();

        if !is_well_formed(application) || !is_well_formed(operator) {
            let message = "a token is empty, or holds a space or a character that is not ASCII";
            return Err(invalid_input(message, HINT));
        }
        if application == operator {
            let message = "both tokens are the same, so applications could approve their own calls";
            return Err(invalid_input(message, HINT));
        }

        Ok(Self {
            application: application.to_owned(),
            operator: operator.to_owned(),
            customers: Mint::new(Role::Customer, application, "handover customer token"),
            operators: Mint::new(Role::Operator, operator, "handover operator token"),
        })
    }

    /// Returns a new random token.
    pub fn generate() -> String {
        let mut bytes = [0; TOKEN_BYTES];
        rand::fill(&mut bytes).expect("the operating system has random numbers");
        BASE64_URL_SAFE_NO_PAD.encode(bytes)
    }

    /// Returns a minted token for an operator who has no name.
    ///
    /// The web page signs in with it at `/#token=<pass>`.
    pub fn operator_pass(&self, valid_for: Duration) -> String {
        let identity = Identity::new(Role::Operator).expires_in(valid_for);
        let pass = self.operators.seal(&identity);
        pass.expect("the identity expires, and has no name or context that could be refused")
    }

    /// Returns the identity that the request's bearer token gives, if that is one of ours.
    fn identity_in(&self, headers: &HeaderMap) -> Option<Identity> {
        let token = bearer_token(headers)?;
        if secrets_match(token, &self.application) {
            Some(Identity::new(Role::Application))
        } else if secrets_match(token, &self.operator) {
            Some(Identity::new(Role::Operator))
        } else {
            let customer = self.customers.open(token);
            customer.or_else(|| self.operators.open(token))
        }
    }
}

#[async_trait]
impl Authenticator for Tokens {
    async fn authenticate(&self, request: &Parts) -> Result<Identity, Error> {
        let Some(identity) = self.identity_in(&request.headers) else {
            return Err(Error::new(
                Code::Unauthorized,
                "the request has no valid token",
                "send `Authorization: Bearer` with one of this server's tokens",
            ));
        };
        identity.ensure_current()?;
        Ok(identity)
    }

    fn mint(&self, identity: &Identity) -> Result<String, Error> {
        match identity.role {
            Role::Customer if identity.user.is_some() => self.customers.seal(identity),
            Role::Operator => self.operators.seal(identity),
            Role::Customer | Role::Application => Err(invalid_input(
                "a token is minted for a customer who has an id, or for an operator",
                "use `Identity::customer`, or `Role::Operator`",
            )),
        }
    }
}

fn is_well_formed(token: &str) -> bool {
    !token.is_empty() && token.bytes().all(|byte| byte.is_ascii_graphic())
}

/// Returns the token in an `Authorization: Bearer <token>` header.
pub(super) fn bearer_token(headers: &HeaderMap) -> Option<&str> {
    let value = headers.get(AUTHORIZATION)?.to_str().ok()?;
    let (scheme, token) = value.split_once(' ')?;
    if !scheme.eq_ignore_ascii_case("bearer") {
        return None;
    }
    Some(token.trim())
}

/// Compares in constant time, so that the time of a refusal says nothing about the secret.
fn secrets_match(given: &str, expected: &str) -> bool {
    constant_time::verify_slices_are_equal(given.as_bytes(), expected.as_bytes()).is_ok()
}
