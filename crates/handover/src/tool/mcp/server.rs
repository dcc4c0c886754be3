//! One MCP server, and the sessions that are open with it.

use std::num::NonZero;
use std::sync::Arc;
use std::time::Duration;

use handover_core::{Code, Context, Error, Name};
use hyper::HeaderMap;
use lru::LruCache;
use parking_lot::Mutex;

use super::session::{Session, StartError};
use crate::plumbing::http::{self, Endpoint, Headers};
use crate::plumbing::process::Program;

/// How long a server may take to start. A first start through `npx` or `uvx` downloads it.
const START_TIMEOUT: Duration = Duration::from_secs(60);
/// The most sessions to keep. Headers that depend on the context need one for each customer.
const MAX_SESSIONS: NonZero<usize> = NonZero::new(256).expect("the limit is not zero");

/// How a server is reached.
pub(super) enum Address {
    Program(Program),
    Url {
        endpoint: Endpoint,
        headers: Headers,
    },
}

/// The names and values of a session's headers, which tell it from the other sessions.
type SessionKey = Vec<Vec<u8>>;

/// The place of one session. It stays locked while the session starts, so that it starts once.
type Slot = Arc<tokio::sync::Mutex<Option<Arc<Session>>>>;

/// A server, which starts its sessions when they are first needed.
pub(super) struct Server {
    name: Name,
    address: Address,
    sessions: Mutex<LruCache<SessionKey, Slot>>,
}

impl Server {
    pub fn new(name: &str, address: Address) -> Self {
        Self {
            name: name.into(),
            address,
            sessions: Mutex::new(LruCache::new(MAX_SESSIONS)),
        }
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    /// Returns the environment variables that the server's headers read.
    pub fn secret_variables(&self) -> Vec<String> {
        match &self.address {
            Address::Program(_) => Vec::new(),
            Address::Url { headers, .. } => headers.variables().map(String::from).collect(),
        }
    }

    /// Returns the session for a run with this context, and starts one if none is alive.
    pub async fn session(
        self: &Arc<Self>,
        context: &Context,
        secrets: &[String],
    ) -> Result<Arc<Session>, Error> {
        let headers = match &self.address {
            Address::Program(_) => HeaderMap::new(),
            Address::Url { headers, .. } => headers.resolve(context)?,
        };

        let slot = self.slot(&headers);
        let mut current = slot.lock().await;
        if let Some(session) = current.as_ref()
            && session.is_alive()
        {
            return Ok(Arc::clone(session));
        }

        let session = match self.start(&headers, secrets).await {
            Ok(session) => Arc::new(session),
            Err(cause) => return Err(self.start_error(cause, &headers)),
        };
        *current = Some(Arc::clone(&session));
        Ok(session)
    }

    /// Returns the session like [`session`](Self::session), but first replaces one that a server
    /// at a URL no longer knows.
    ///
    /// A server that was restarted has forgotten its sessions, and the middle of a call is a bad
    /// time to find that out.
    pub async fn checked_session(
        self: &Arc<Self>,
        context: &Context,
        secrets: &[String],
    ) -> Result<Arc<Session>, Error> {
        let session = self.session(context, secrets).await?;
        let is_remote = matches!(self.address, Address::Url { .. });
        if is_remote && !session.answers_ping().await {
            session.abort();
            return self.session(context, secrets).await;
        }
        Ok(session)
    }

    /// Closes all sessions, and waits until their programs are gone.
    pub async fn stop(&self) {
        for slot in self.take_slots() {
            let Some(session) = slot.lock().await.take() else {
                continue;
            };
            // A session that a call still uses is dropped, and so killed, when that call ends.
            if let Ok(session) = Arc::try_unwrap(session) {
                session.close().await;
            }
        }
    }

    fn slot(&self, headers: &HeaderMap) -> Slot {
        let mut key = SessionKey::new();
        for (name, value) in headers {
            key.push(name.as_str().into());
            key.push(value.as_bytes().into());
        }
        let mut sessions = self.sessions.lock();
        Arc::clone(sessions.get_or_insert(key, Slot::default))
    }

    fn take_slots(&self) -> Vec<Slot> {
        let mut sessions = self.sessions.lock();
        let mut slots = Vec::new();
        while let Some((_key, slot)) = sessions.pop_lru() {
            slots.push(slot);
        }
        slots
    }

    async fn start(
        self: &Arc<Self>,
        headers: &HeaderMap,
        secrets: &[String],
    ) -> Result<Session, StartError> {
        let starting = async {
            let mut session = match &self.address {
                Address::Program(program) => Session::spawn(program, secrets).await?,
                Address::Url { endpoint, .. } => Session::connect(endpoint, headers).await?,
            };
            session.list_tools(self).await?;
            Ok(session)
        };
        match tokio::time::timeout(START_TIMEOUT, starting).await {
            Ok(result) => result,
            Err(_elapsed) => Err(format!("it did not answer in {START_TIMEOUT:?}").into()),
        }
    }

    /// Creates the error for a session that could not be started, with no key in it.
    fn start_error(&self, cause: StartError, headers: &HeaderMap) -> Error {
        let mut reason = cause.to_string();
        if let Address::Url { endpoint, .. } = &self.address {
            // The path or the query of the URL may hold a key.
            reason = reason.replace(endpoint.as_str(), &endpoint.origin());
        }
        let reason = http::quote(&reason, headers);

        let name = &self.name;
        let message = format!("the MCP server `{name}` could not be started: {reason}");
        match self.address {
            Address::Program(_) => {
                let hint = "check its command, list the variables that it needs (such as a key or \
                            HTTPS_PROXY) in `pass_env`, then resume";
                Error::new(Code::Tool, message, hint).with_source(cause)
            }
            // The cause itself is not masked.
            Address::Url { .. } => Error::new(Code::Tool, message, "check its URL, then resume"),
        }
    }
}
