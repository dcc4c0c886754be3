//! The built-in authenticator: two bearer tokens, and the passes that the web page signs in with.

use std::time::Duration;

use aws_lc_rs::{constant_time, hmac, rand};
use axum::http::HeaderMap;
use axum::http::header::AUTHORIZATION;
use axum::http::request::Parts;
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use handover::{Code, Error, async_trait};

use crate::auth::{Authenticator, Identity, Role};
use crate::clock::unix_seconds;
use crate::error::invalid_input;

/// The number of random bytes in a generated token.
const TOKEN_BYTES: usize = 24;

/// `Tokens` is an [`Authenticator`] with one bearer token for each [`Role`].
///
/// One token is for applications, and the other for the people who approve calls and take threads
/// over. Neither names a user or has a context.
#[derive(Clone)]
pub struct Tokens {
    application: String,
    operator: String,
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
        })
    }

    /// Returns a new random token.
    pub fn generate() -> String {
        let mut bytes = [0; TOKEN_BYTES];
        rand::fill(&mut bytes).expect("the operating system has random numbers");
        BASE64_URL_SAFE_NO_PAD.encode(bytes)
    }

    /// Returns a pass that stands in for the operators' token until it expires.
    ///
    /// The pass does not reveal the token, and works on every server that has these tokens. The web
    /// page signs in with it at `/#token=<pass>`.
    pub fn operator_pass(&self, valid_for: Duration) -> String {
        let expiry = unix_seconds().saturating_add(valid_for.as_secs());
        self.pass_until(expiry)
    }

    /// Returns the pass that expires at this Unix time: the time, a dot, and the time's signature.
    fn pass_until(&self, expiry: u64) -> String {
        let key = hmac::Key::new(hmac::HMAC_SHA256, self.operator.as_bytes());
        let signature = hmac::sign(&key, &expiry.to_be_bytes());
        format!("{expiry}.{}", BASE64_URL_SAFE_NO_PAD.encode(signature))
    }

    fn is_valid_pass(&self, token: &str) -> bool {
        let Some((expiry, _signature)) = token.split_once('.') else {
            return false;
        };
        let Ok(expiry) = expiry.parse() else {
            return false;
        };
        expiry > unix_seconds() && secrets_match(token, &self.pass_until(expiry))
    }

    /// Returns the role that the request's bearer token gives, if it has a valid one.
    fn role_of(&self, headers: &HeaderMap) -> Option<Role> {
        let token = bearer_token(headers)?;
        if secrets_match(token, &self.application) {
            Some(Role::Application)
        } else if secrets_match(token, &self.operator) || self.is_valid_pass(token) {
            Some(Role::Operator)
        } else {
            None
        }
    }
}

#[async_trait]
impl Authenticator for Tokens {
    async fn authenticate(&self, request: &Parts) -> Result<Identity, Error> {
        match self.role_of(&request.headers) {
            Some(role) => Ok(Identity::new(role)),
            None => Err(Error::new(
                Code::Unauthorized,
                "the request has no valid token",
                "send `Authorization: Bearer` with the applications' or the operators' token",
            )),
        }
    }
}

fn is_well_formed(token: &str) -> bool {
    !token.is_empty() && token.bytes().all(|byte| byte.is_ascii_graphic())
}

/// Returns the token in an `Authorization: Bearer <token>` header.
fn bearer_token(headers: &HeaderMap) -> Option<&str> {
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
