//! One MCP server, and the sessions that are open with it.

use std::env;
use std::num::NonZero;
use std::sync::Arc;
use std::time::{Duration, Instant};

use handover_core::{Code, Context, Error, Name, Sets};
use hyper::HeaderMap;
use lru::LruCache;
use parking_lot::Mutex;
use rmcp::model::CallToolRequestParams;

use super::connection::Connection;
use super::failure::Failure;
use super::result;
use super::session::Session;
use super::tool_list::Listing;
use crate::plumbing::http::Keys;
use crate::plumbing::http::{self, Endpoint, Headers};
use crate::plumbing::process::Program;
use crate::tool::{ToolError, ToolOutput};

/// How long a server may take to start. A first start through `npx` or `uvx` downloads it.
const START_TIMEOUT: Duration = Duration::from_secs(60);
/// The most sessions to keep. Headers that depend on the context need one for each customer.
const MAX_SESSIONS: NonZero<usize> = NonZero::new(256).expect("the limit is not zero");

/// How a server is reached.
#[derive(Clone)]
pub(super) enum Address {
    Program(Program),
    Url {
        endpoint: Endpoint,
        headers: Headers,
    },
}

impl PartialEq for Address {
    fn eq(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Program(ours), Self::Program(theirs)) => ours == theirs,
            (
                Self::Url { endpoint, headers },
                Self::Url {
                    endpoint: their_endpoint,
                    headers: their_headers,
                },
            ) => endpoint.as_str() == their_endpoint.as_str() && headers.equals(their_headers),
            _ => false,
        }
    }
}

/// All that tells one server from another.
#[derive(Clone, PartialEq)]
pub(super) struct Identity {
    pub name: Name,
    pub address: Address,
    /// The environment variables whose values were written into the address.
    pub variables: Vec<String>,
}

/// The names and values of a session's headers, which tell it from the other sessions.
type SessionKey = Vec<Vec<u8>>;

/// The place of one session. It stays locked while the session starts, so that it starts once.
type Slot = Arc<tokio::sync::Mutex<Option<Arc<Session>>>>;

/// A server, which starts its sessions when they are first needed.
///
/// In its methods, `withheld` names the variables that its program must not inherit.
pub(super) struct Server {
    pub identity: Identity,
    sessions: Mutex<LruCache<SessionKey, Slot>>,
}

impl Server {
    pub fn new(identity: Identity) -> Arc<Self> {
        let sessions = Mutex::new(LruCache::new(MAX_SESSIONS));
        Arc::new(Self { identity, sessions })
    }

    /// Returns the environment variables that hold the server's keys.
    pub fn secret_variables(&self) -> Vec<String> {
        let mut variables = self.keys_in_address();
        if let Address::Url { headers, .. } = &self.identity.address {
            variables.extend(headers.variables().map(String::from));
        }
        variables
    }

    /// Returns the tools for a run with this context, and asks again if they may have changed.
    pub async fn tools(
        &self,
        context: &Context,
        withheld: &[String],
    ) -> Result<Arc<Listing>, Error> {
        let needed_at = Instant::now();
        let session = self.session(context, withheld).await?;
        if session.tools.is_good_at(needed_at) {
            return Ok(session.tools.latest());
        }

        match session.tools.refresh().await {
            // The run stops here, so that no approved call is spent on a server that is down.
            Err(failure @ Failure::NotSent(_)) => Err(self.start_error(&failure, &session.keys)),
            // A server that was restarted objects to the sessions that it has forgotten.
            Err(failure) if failure.is_objection() && self.is_at_url() => {
                session.retire();
                Ok(self.session(context, withheld).await?.tools.latest())
            }
            // If the trouble lasts, a call will report it.
            Ok(()) | Err(_) => Ok(session.tools.latest()),
        }
    }

    /// Returns the tools in the middle of a run. It asks again only if a change was announced.
    pub async fn announced_tools(&self, context: &Context) -> Option<Arc<Listing>> {
        let slot = self.slot(&self.headers(context).ok()?);
        let session = slot.try_lock().ok()?.clone()?;
        if session.tools.has_changed() {
            session.tools.refresh().await.ok()?;
        }
        Some(session.tools.latest())
    }

    /// Calls a tool, on the session that belongs to this context.
    pub async fn call(
        &self,
        request: CallToolRequestParams,
        sets: Option<&Sets>,
        context: &Context,
        withheld: &[String],
    ) -> Result<ToolOutput, ToolError> {
        let mut session = self.session(context, withheld).await?;
        let mut result = session.call(request.clone()).await;
        // Without its session the call cannot have run, so a new session may have it.
        if let Err(Failure::SessionGone) = result {
            session.retire();
            session = self.session(context, withheld).await?;
            result = session.call(request).await;
        }

        let failure = match result {
            Ok(result) => return result::read(result, sets, &session.keys),
            Err(failure) => failure,
        };
        let why = self.explain(&failure, &session.keys);
        if failure.proves_no_effect() {
            Err(ToolError::Failed(why))
        } else {
            Err(ToolError::Unknown(why))
        }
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

    /// Returns the session for a run with this context, and starts one if none is usable.
    async fn session(&self, context: &Context, withheld: &[String]) -> Result<Arc<Session>, Error> {
        let headers = self.headers(context)?;
        let slot = self.slot(&headers);
        let mut current = slot.lock().await;
        if let Some(session) = current.as_ref()
            && session.is_usable()
        {
            return Ok(Arc::clone(session));
        }

        self.check_variables()?;
        let keys = self.keys(&headers);
        let session = match self.start(&headers, keys.clone(), withheld).await {
            Ok(session) => Arc::new(session),
            Err(failure) => return Err(self.start_error(&failure, &keys)),
        };
        *current = Some(Arc::clone(&session));
        Ok(session)
    }

    /// Returns the keys of a session that is sent these headers.
    fn keys(&self, sent: &HeaderMap) -> Keys {
        let mut keys = match &self.identity.address {
            Address::Program(_) => Keys::default(),
            Address::Url { endpoint, headers } => Keys::of_request(endpoint, headers, sent),
        };
        keys.extend(self.keys_in_address().iter().flat_map(std::env::var));
        keys
    }

    /// Returns those of the variables written into the address that hold keys.
    fn keys_in_address(&self) -> Vec<String> {
        let mut variables = self.identity.variables.clone();
        variables.retain(|name| http::variable_holds_key(name));
        variables
    }

    fn is_at_url(&self) -> bool {
        matches!(self.identity.address, Address::Url { .. })
    }

    fn headers(&self, context: &Context) -> Result<HeaderMap, Error> {
        match &self.identity.address {
            Address::Program(_) => Ok(HeaderMap::new()),
            Address::Url { headers, .. } => headers.resolve(context),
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

    fn check_variables(&self) -> Result<(), Error> {
        let Identity {
            name, variables, ..
        } = &self.identity;
        let Some(variable) = variables.iter().find(|name| env::var_os(name).is_none()) else {
            return Ok(());
        };
        Err(Error::new(
            Code::MissingKey,
            format!(
                "the MCP server `{name}` needs the environment variable {variable}, which is not set"
            ),
            format!("set {variable}, and resume the thread or send the message again"),
        ))
    }

    async fn start(
        &self,
        headers: &HeaderMap,
        keys: Keys,
        withheld: &[String],
    ) -> Result<Session, Failure> {
        let starting = async {
            let connection = Connection::open(&self.identity.address, headers, withheld).await?;
            Session::start(connection, keys).await
        };
        match tokio::time::timeout(START_TIMEOUT, Box::pin(starting)).await {
            Ok(result) => result,
            Err(_elapsed) => {
                let why = format!("it did not answer in {START_TIMEOUT:?}");
                Err(Failure::NoReply(why))
            }
        }
    }

    /// Returns a failure's words, with no key in them.
    fn explain(&self, failure: &Failure, keys: &Keys) -> String {
        let mut why = failure.to_string();
        if let Address::Url { endpoint, .. } = &self.identity.address {
            // The path or the query of the URL may hold a key.
            why = why.replace(endpoint.as_str(), &endpoint.origin());
        }
        keys.quote(&why)
    }

    fn start_error(&self, failure: &Failure, keys: &Keys) -> Error {
        let hint = match failure {
            _ if !self.is_at_url() => {
                "check its command, list the variables that it needs (such as a key or \
                 HTTPS_PROXY) in `pass_env`, then resume"
            }
            Failure::Status { status, .. } if matches!(status.as_u16(), 401 | 403) => {
                "check the key in its `headers`, then resume"
            }
            _ => "check that it runs and speaks streamable HTTP at its URL, then resume",
        };
        let name = &self.identity.name;
        let why = self.explain(failure, keys);
        let message = format!("the MCP server `{name}` could not be started: {why}");
        Error::new(Code::Tool, message, hint)
    }
}
