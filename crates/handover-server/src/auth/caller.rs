//! The middleware that admits a request, and what it tells the handler about the sender.

use std::sync::Arc;

use axum::Extension;
use axum::extract::{Request, State};
use axum::http::Method;
use axum::http::request::Parts;
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use handover::{Code, Error, Event, Outcome};

use crate::auth::origins::NotShared;
use crate::auth::{Identity, Role};
use crate::error::{ApiError, status_of};
use crate::state::ServerState;

/// The sender of a request that [`authorize`] has admitted.
#[derive(Clone)]
pub(crate) struct Caller {
    pub identity: Identity,
    pub visibility: Visibility,
}

/// How much of a run a caller may see.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Visibility {
    /// The caller sees everything.
    Full,
    /// The caller sees the names of tools, but nothing that went through them.
    Redacted,
}

impl Visibility {
    /// Returns as much of the outcome as the caller may see.
    pub fn outcome(self, outcome: Outcome) -> Outcome {
        match self {
            Self::Full => outcome,
            Self::Redacted => outcome.redacted(),
        }
    }

    /// Returns as much of the error as the caller may see.
    pub fn error(self, error: Error) -> Error {
        match self {
            Self::Full => error,
            Self::Redacted => error.redacted(),
        }
    }

    /// Returns as much of the event as the caller may see.
    pub fn event(self, event: Event) -> Event {
        match self {
            Self::Full => event,
            Self::Redacted => event.redacted(),
        }
    }
}

/// The state of the [`authorize`] middleware on one route.
#[derive(Clone)]
pub(crate) struct Guard {
    pub state: Arc<ServerState>,
    pub required: Role,
}

/// Lets a request through if its sender has the required role, and attaches the [`Caller`] to it.
pub(crate) async fn authorize(
    State(Guard { state, required }): State<Guard>,
    request: Request,
    next: Next,
) -> Result<Response, ApiError> {
    let (mut parts, body) = request.into_parts();

    let identity = match identify(&state, &parts).await {
        Ok(identity) => identity,
        Err(error) => {
            if status_of(&error).is_server_error() {
                state.report(&error);
            }
            return Err(error.into());
        }
    };
    if let Err(error) = state.origins.check(&parts, identity.role) {
        return Ok((Extension(NotShared), ApiError::from(error)).into_response());
    }
    if let Some(customer) = identity.customer_id() {
        // The chat posts each text that it shows to this route, which changes nothing.
        let only_reads = parts.uri.path() == "/markdown";
        let method = if only_reads {
            &Method::GET
        } else {
            &parts.method
        };
        state.customer_rate.admit(customer, method)?;
    }
    if !identity.role.includes(required) {
        return Err(wrong_role(required).into());
    }
    if parts.headers.contains_key("handover-context") {
        identity.check_may_send("Handover-Context")?;
    }

    let visibility = match identity.role {
        Role::Customer => Visibility::Redacted,
        Role::Application => state.application_visibility,
        Role::Operator => Visibility::Full,
    };
    parts.extensions.insert(Caller {
        identity,
        visibility,
    });

    // Errors are redacted here, so that no handler can forget to.
    let response = next.run(Request::from_parts(parts, body)).await;
    match visibility {
        Visibility::Full => Ok(response),
        Visibility::Redacted => Ok(ApiError::redact(response)),
    }
}

/// Asks the authenticator who sent a request, and refuses an identity that cannot be used.
async fn identify(state: &ServerState, request: &Parts) -> Result<Identity, Error> {
    let identity = state.authenticator.authenticate(request).await?;
    identity.ensure_current()?;

    // Such a customer would be limited to no one's threads.
    if identity.role == Role::Customer && identity.user.is_none() {
        let message = "the authenticator gave a customer who has no id";
        let hint = "have it return `Identity::customer`";
        return Err(Error::new(Code::Internal, message, hint));
    }
    Ok(identity)
}

fn wrong_role(required: Role) -> Error {
    let (message, hint) = match required {
        Role::Operator => ("this route is for operators", "use an operator's token"),
        _ => (
            "this route is not for customers",
            "call it from your server",
        ),
    };
    Error::new(Code::Forbidden, message, hint)
}
