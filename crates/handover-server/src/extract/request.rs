//! The caller and the headers of a request, and what they mean for a run.

use std::convert::Infallible;
use std::sync::Arc;

use axum::extract::FromRequestParts;
use axum::http::HeaderMap;
use axum::http::header::ACCEPT;
use axum::http::request::Parts;
use handover::store::{QueuedMessage, Snapshot};
use handover::{Code, Context, Deciding, Error, Run, Sending, Thread, Version};
use serde_json::value::RawValue;

use crate::auth::Caller;
use crate::error::invalid_input;
use crate::runs::Launch;
use crate::sse::StreamPermit;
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
    /// Returns a handle on a thread. A customer's reaches only a thread that is new or their own.
    ///
    /// A route that is open to customers must reach threads only through this.
    pub fn thread(&self, id: &str) -> Thread {
        let thread = self.state.team().thread(&self.state.store, id);
        match self.caller.identity.customer_id() {
            Some(customer) => thread.for_user(customer),
            None => thread,
        }
    }

    /// Returns a handle for a command that is no message, with the request's idempotency key.
    ///
    /// The command is refused if the thread has changed since the version that the caller has `seen`.
    pub fn thread_to_command(&self, id: &str, seen: Option<Version>) -> Result<Thread, Error> {
        let mut thread = self.thread(id);
        if let Some(key) = self.idempotency_key()? {
            thread = thread.once(key);
        }
        if let Some(seen) = seen {
            thread = thread.if_unchanged(seen);
        }
        Ok(thread)
    }

    /// Reads a thread. To a customer, that of anyone else is unknown.
    pub async fn snapshot(&self, id: &str) -> Result<Snapshot, Error> {
        self.thread(id).snapshot().await
    }

    /// Reads a thread as [`Self::snapshot`] does, and the messages that wait for it.
    pub async fn snapshot_with_queue(
        &self,
        id: &str,
    ) -> Result<(Snapshot, Vec<QueuedMessage>), Error> {
        // In this order, a message whose run begins meanwhile is shown twice rather than not at all.
        let queued = self.state.store.queued(id).await?;
        Ok((self.snapshot(id).await?, queued))
    }

    /// Returns a permit to keep one stream open.
    pub fn admit_stream(&self) -> Result<StreamPermit, Error> {
        let slot = match self.caller.identity.customer_id() {
            Some(customer) => Some(self.state.customer_streams.admit(customer)?),
            None => None,
        };
        Ok(StreamPermit {
            _of_server: self.state.runs.admit_stream()?,
            _of_customer: slot,
        })
    }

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
        let claimed = self.context()?.unwrap_or_default();
        self.caller.identity.context_over(claimed)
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
        } else if self.caller.identity.customer_id().is_some() {
            // What an earlier token said of the customer may no longer be true.
            run = run.context_overrides(&Context::default());
        }
        Ok(run)
    }

    /// Prepares the user's answer to a question. It can decide no call that waits for an operator.
    pub fn user_decision(&self, thread: &Thread, agrees: bool) -> Run<Deciding> {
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
        let identity = &self.caller.identity;
        let launch = Launch::new(&self.state, thread_id, run).stream_until(identity.expires_at);
        match identity.customer_id() {
            // A customer could otherwise keep a run out of the traces, or put it into another's.
            Some(_) => launch,
            None => launch.continue_trace(&self.headers),
        }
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
