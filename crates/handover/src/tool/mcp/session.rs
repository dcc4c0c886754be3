//! One session with an MCP server, which all threads with the same headers share.
//!
//! So nothing that happens to one call may end a session. One that is of no more use is retired,
//! and ends when its last call has.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use parking_lot::Mutex;
use rmcp::model::{CallToolRequestParams, CallToolResult};

use super::connection::{Client, Connection};
use super::failure::Failure;
use super::tool_list::ToolList;
use crate::plumbing::http::Keys;
use crate::plumbing::process::Child;

/// How long a server gets to exit by itself before it is killed.
const STOP_TIMEOUT: Duration = Duration::from_secs(1);

/// An open connection to a server, and the tools that the server lists on it.
pub(super) struct Session {
    pub tools: Arc<ToolList>,
    /// The keys that the server was given. They are masked in all that it says.
    pub keys: Keys,
    client: Client,
    /// The server's process, unless the server is at a URL.
    child: Option<Mutex<Child>>,
    is_retired: AtomicBool,
}

impl Session {
    /// Begins a session by asking for the server's tools.
    pub async fn start(connection: Connection, keys: Keys) -> Result<Self, Failure> {
        Ok(Self {
            tools: ToolList::start(&connection).await?,
            keys,
            client: connection.client,
            child: connection.child.map(Mutex::new),
            is_retired: AtomicBool::new(false),
        })
    }

    /// Returns whether the session takes new calls, as far as can be known without asking.
    pub fn is_usable(&self) -> bool {
        if let Some(child) = &self.child
            && child.lock().has_exited()
        {
            return false;
        }
        let is_closed = self.client.is_closed() || self.client.is_transport_closed();
        !is_closed && !self.is_retired.load(Ordering::Relaxed)
    }

    /// Calls a tool. If the call is dropped, the server is told to cancel it.
    pub async fn call(&self, request: CallToolRequestParams) -> Result<CallToolResult, Failure> {
        Ok(self.client.call_tool(request).await?)
    }

    /// Has later calls start another session. The calls under way go on.
    pub fn retire(&self) {
        self.is_retired.store(true, Ordering::Relaxed);
    }

    /// Ends the session in good order, and waits until its program is gone.
    pub async fn close(mut self) {
        drop(self.tools);
        // The program is stopped next, whether or not the connection closed cleanly.
        let _ = self.client.close_with_timeout(STOP_TIMEOUT).await;
        if let Some(child) = self.child {
            child.into_inner().stop(STOP_TIMEOUT).await;
        }
    }
}
