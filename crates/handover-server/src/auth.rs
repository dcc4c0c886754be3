//! Who is asking, and what they may see.

use std::sync::Arc;
use std::time::Duration;

use aws_lc_rs::{constant_time, hmac, rand};
use axum::extract::{Request, State};
use axum::http::header::AUTHORIZATION;
use axum::middleware::Next;
use axum::response::Response;
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use handover::{Code, Error, Event, Outcome};

use crate::failure::Failure;
use crate::{App, unix_seconds};

/// The two bearer tokens: one for applications, and one for the people who approve calls and take threads over.
#[derive(Clone)]
pub struct Tokens {
    application: String,
    operator: String,
}

impl Tokens {
    /// They must differ, and be fit for an HTTP header.
    pub fn new(application: &str, operator: &str) -> Result<Self, Error> {
        let (application, operator) = (application.trim().to_owned(), operator.trim().to_owned());
        let invalid = |why| {
            Err(Error::new(
                Code::InvalidInput,
                why,
                "use two long random words of letters and digits",
            ))
        };
        if [&application, &operator]
            .iter()
            .any(|it| it.is_empty() || !it.bytes().all(|byte| byte.is_ascii_graphic()))
        {
            return invalid("a token is empty, or holds a space or a character that is not ASCII");
        }
        if application == operator {
            return invalid(
                "both tokens are the same, so applications could approve their own calls",
            );
        }
        Ok(Self {
            application,
            operator,
        })
    }

    /// A new random token.
    pub fn generate() -> String {
        let mut bytes = [0; 24];
        rand::fill(&mut bytes).expect("the operating system has random numbers");
        BASE64_URL_SAFE_NO_PAD.encode(bytes)
    }

    /// Stands in for the operators' token for a while, on every server that has these tokens, without giving it away.
    /// The page signs in with it at `/#token=<pass>`.
    pub fn operator_pass(&self, valid_for: Duration) -> String {
        self.pass_until(unix_seconds().saturating_add(valid_for.as_secs()))
    }

    fn pass_until(&self, expiry: u64) -> String {
        let seal = hmac::sign(
            &hmac::Key::new(hmac::HMAC_SHA256, self.operator.as_bytes()),
            &expiry.to_be_bytes(),
        );
        format!("{expiry}.{}", BASE64_URL_SAFE_NO_PAD.encode(seal))
    }

    fn role(&self, token: &str) -> Option<Role> {
        let is = |known: &str| {
            constant_time::verify_slices_are_equal(token.as_bytes(), known.as_bytes()).is_ok()
        };
        if is(&self.application) {
            return Some(Role::Application);
        }
        let expiry = token
            .split_once('.')
            .and_then(|(expiry, _)| expiry.parse().ok())
            .filter(|it| *it > unix_seconds());
        (is(&self.operator) || expiry.is_some_and(|expiry| is(&self.pass_until(expiry))))
            .then_some(Role::Operator)
    }
}

/// Each may do all that those before it may.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub(crate) enum Role {
    Application,
    Operator,
}

/// A request's view of outcomes and events.
#[derive(Clone, Copy)]
pub(crate) struct Caller {
    pub sees_tools: bool,
}

impl Caller {
    pub fn outcome(self, outcome: Outcome) -> Outcome {
        if self.sees_tools {
            outcome
        } else {
            outcome.redacted()
        }
    }

    pub fn event(self, event: Event) -> Event {
        if self.sees_tools {
            event
        } else {
            event.redacted()
        }
    }
}

/// Lets a request through if its token has this role, and tells its handler the [`Caller`].
pub(crate) async fn require(
    State((app, needed)): State<(Arc<App>, Role)>,
    mut request: Request,
    next: Next,
) -> Result<Response, Failure> {
    let credentials = request
        .headers()
        .get(AUTHORIZATION)
        .and_then(|value| value.to_str().ok()?.split_once(' '));
    let token = credentials
        .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"))
        .map(|(_, token)| token.trim());
    let Some(role) = token.and_then(|token| app.tokens.role(token)) else {
        let hint = "send `Authorization: Bearer` with the applications' or the operators' token";
        return Err(Error::new(Code::Unauthorized, "the request has no valid token", hint).into());
    };
    if role < needed {
        return Err(Error::new(
            Code::Forbidden,
            "this route is for operators",
            "use the operators' token",
        )
        .into());
    }
    request.extensions_mut().insert(Caller {
        sees_tools: role == Role::Operator || app.show_tools,
    });
    Ok(next.run(request).await)
}
