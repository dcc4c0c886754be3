//! The caller and the headers of a request, and what they mean for a run.

use std::convert::Infallible;
use std::sync::Arc;

use axum::extract::FromRequestParts;
use axum::http::HeaderMap;
use axum::http::header::ACCEPT;
use axum::http::request::Parts;
use handover::{Code, Context, Deciding, Error, Run, Sending};
use serde_json::value::RawValue;
use serde_json::{Map, Value};

use crate::auth::Caller;
use crate::error::invalid_input;
use crate::runs::Launch;
use crate::state::ServerState;

/// The longest idempotency key.
const MAX_KEY_BYTES: usize = 256;

/// An `ApiRequest` is an authenticated request, with the state of the server that received it.
pub(crate) struct ApiRequest {
    pub state: Arc<ServerState>,
    pub caller: Caller,
    headers: HeaderMap,
}

impl FromRequestParts<Arc<ServerState>> for ApiRequest {
    type Rejection = Infallible;

    async fn from_request_parts(
        parts: &mut Parts,
        state: &Arc<ServerState>,
    ) -> Result<Self, Infallible> {
        let caller = parts.extensions.remove::<Caller>();
        Ok(Self {
            state: state.clone(),
            caller: caller.expect("every route that is not public is behind `authorize`"),
            headers: parts.headers.clone(),
        })
    }
}

impl ApiRequest {
    /// Returns a header's value, unless the header is missing or empty.
    pub fn header(&self, name: &str) -> Result<Option<&str>, Error> {
        let Some(value) = self.headers.get(name) else {
            return Ok(None);
        };
        match str::from_utf8(value.as_bytes()) {
            Ok("") => Ok(None),
            Ok(text) => Ok(Some(text)),
            Err(_) => {
                let message = format!("the header `{name}` is not UTF-8");
                Err(invalid_input(message, "use ASCII"))
            }
        }
    }

    /// Returns the value of the `Idempotency-Key` header.
    pub fn idempotency_key(&self) -> Result<Option<&str>, Error> {
        self.header("idempotency-key")
    }

    /// Returns the value of the `Handover-Context` header.
    pub fn context(&self) -> Result<Option<Context>, Error> {
        match self.header("handover-context")? {
            Some(value) => Ok(Some(Context::new(&parse_context_header(value)?)?)),
            None => Ok(None),
        }
    }

    /// Returns that context with the keys of the caller's identity, which win.
    pub fn whole_context(&self) -> Result<Context, Error> {
        let mut keys: Map<String, Value> = self.context()?.unwrap_or_default().read()?;
        if let Some(trusted) = &self.caller.identity.context {
            keys.append(&mut trusted.read()?);
        }
        Context::new(&keys)
    }

    /// Returns whether the client asks for server-sent events.
    pub fn accepts_events(&self) -> bool {
        let values = self.headers.get_all(ACCEPT).iter();
        values
            .filter_map(|value| value.to_str().ok())
            .any(|media_types| media_types.contains("text/event-stream"))
    }

    /// Applies what every route that sends a message takes from the headers and from the caller.
    pub fn configure(&self, mut run: Run<Sending>) -> Result<Run<Sending>, Error> {
        if let Some(key) = self.idempotency_key()? {
            run = with_key(run, key)?;
        }
        if let Some(context) = self.context()? {
            run = run.context(&context);
        }
        if let Some(trusted) = &self.caller.identity.context {
            run = run.context_overrides(trusted);
        }
        Ok(run)
    }

    /// Prepares the user's answer to a question. It can decide no call that waits for an operator.
    pub fn user_decision(&self, thread_id: &str, agrees: bool) -> Run<Deciding> {
        let thread = self.state.thread(thread_id);
        let run = if agrees {
            thread.confirm()
        } else {
            thread.decline()
        };
        match &self.caller.identity.user {
            Some(user) => run.by(user.clone()),
            None => run,
        }
    }

    /// Prepares to launch a run that this request asked for.
    pub fn launch<'a, Kind>(&'a self, thread_id: &'a str, run: Run<Kind>) -> Launch<'a, Kind> {
        Launch::new(&self.state, thread_id, run).continue_trace(&self.headers)
    }
}

/// Gives a run an idempotency key, unless the key is too long.
pub(crate) fn with_key(run: Run<Sending>, key: &str) -> Result<Run<Sending>, Error> {
    if key.len() > MAX_KEY_BYTES {
        let message = format!("the key is longer than the limit of {MAX_KEY_BYTES} bytes");
        return Err(invalid_input(message, "use a UUID"));
    }
    Ok(run.key(key))
}

fn parse_context_header(value: &str) -> Result<&RawValue, Error> {
    serde_json::from_str(value).map_err(|error| {
        let message = format!("`Handover-Context` is not JSON: {error}");
        Error::new(Code::InvalidContext, message, "send an object")
    })
}
