//! Tools from MCP servers.
//!
//! An [`McpServer`] holds the settings that one agent has for a server. The `Server` behind it is
//! shared between agents, and keeps a `Session` for each set of headers.

mod remote_tool;
mod server;
mod session;

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use handover_core::{Code, Error, Name};

use self::remote_tool::RemoteTool;
use self::server::{Address, Server};
use crate::plumbing::http::{Endpoint, Headers};
use crate::plumbing::process::Program;
use crate::tool::{DEFAULT_TIMEOUT, Tool, ToolSource, ToolsRequest};

/// An MCP server whose tools an agent may call.
///
/// The server is started when a run first reaches that agent, and started again if it dies. It is
/// stopped by [`Team::shutdown`](crate::Team::shutdown), or when the team is dropped.
///
/// Clones share the one server, and each clone may allow other tools.
#[derive(Clone)]
pub struct McpServer {
    server: Arc<Server>,
    /// The tools to offer, or `None` to offer all.
    allowed: Option<Vec<Name>>,
    need_approval: Vec<Name>,
    idempotent: Vec<Name>,
    repeatable: Vec<Name>,
    timeout: Duration,
}

impl McpServer {
    /// Creates a server from a program that speaks MCP on its standard input and output.
    pub fn command(name: &str, program: Program) -> Self {
        Self::new(name, Address::Program(program))
    }

    /// Creates a server from a URL that speaks MCP over streamable HTTP.
    pub fn url(name: &str, url: &str, headers: Headers) -> Result<Self, Error> {
        let endpoint = Endpoint::parse(url)?;
        Ok(Self::new(name, Address::Url { endpoint, headers }))
    }

    fn new(name: &str, address: Address) -> Self {
        Self {
            server: Arc::new(Server::new(name, address)),
            allowed: None,
            need_approval: Vec::new(),
            idempotent: Vec::new(),
            repeatable: Vec::new(),
            timeout: DEFAULT_TIMEOUT,
        }
    }

    /// Offers only these of the server's tools. A second list can only narrow the first.
    #[must_use]
    pub fn allow(mut self, tools: impl IntoIterator<Item = impl Into<Name>>) -> Self {
        let mut allowed = to_names(tools);
        allowed.retain(|tool| self.is_allowed(tool));
        self.allowed = Some(allowed);
        self
    }

    /// Suspends the run at each call to one of these tools, until a person approves or denies it.
    #[must_use]
    pub fn needs_approval(mut self, tools: impl IntoIterator<Item = impl Into<Name>>) -> Self {
        self.need_approval = to_names(tools);
        self
    }

    /// Lets these tools run again after a crash. The server's own hints are not trusted for that.
    #[must_use]
    pub fn idempotent(mut self, tools: impl IntoIterator<Item = impl Into<Name>>) -> Self {
        self.idempotent = to_names(tools);
        self
    }

    /// Lets a call to one of these tools run although it equals an earlier one.
    #[must_use]
    pub fn repeatable(mut self, tools: impl IntoIterator<Item = impl Into<Name>>) -> Self {
        self.repeatable = to_names(tools);
        self
    }

    /// Sets how long a call may take. The default is 30 seconds.
    #[must_use]
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.timeout = timeout;
        self
    }

    fn is_allowed(&self, tool: &Name) -> bool {
        match &self.allowed {
            Some(allowed) => allowed.contains(tool),
            None => true,
        }
    }

    /// Checks that the server has every tool that the settings name. A misspelt name would
    /// otherwise leave a tool without its approval, and nobody would notice.
    fn check_names(&self, tools: &[RemoteTool]) -> Result<(), Error> {
        let known: Vec<&str> = tools.iter().map(|tool| tool.name.as_str()).collect();
        let allowed = self.allowed.as_deref().unwrap_or_default();

        for name in allowed
            .iter()
            .chain(&self.need_approval)
            .chain(&self.idempotent)
            .chain(&self.repeatable)
        {
            if !known.contains(&name.as_str()) {
                let server = self.server.name();
                return Err(Error::new(
                    Code::InvalidTeam,
                    format!("the MCP server `{server}` has no tool `{name}`"),
                    format!("use one of: {}", known.join(", ")),
                ));
            }
        }
        Ok(())
    }

    /// Applies the settings to one of the server's tools.
    fn configure(&self, remote: &RemoteTool) -> Tool {
        let mut tool = remote.tool.clone().timeout(self.timeout);
        if self.need_approval.contains(&remote.name) {
            tool = tool.needs_approval();
        }
        if self.idempotent.contains(&remote.name) {
            tool = tool.idempotent();
        }
        if self.repeatable.contains(&remote.name) {
            tool = tool.repeatable();
        }
        tool
    }
}

#[async_trait]
impl ToolSource for McpServer {
    async fn tools(&self, request: &ToolsRequest) -> Result<Vec<Tool>, Error> {
        let session = self
            .server
            .checked_session(&request.context, &request.secrets)
            .await?;
        self.check_names(session.tools())?;

        let tools = session
            .tools()
            .iter()
            .filter(|remote| self.is_allowed(&remote.name))
            .map(|remote| self.configure(remote))
            .collect();
        Ok(tools)
    }

    async fn shutdown(&self) {
        self.server.stop().await;
    }

    fn secret_variables(&self) -> Vec<String> {
        self.server.secret_variables()
    }
}

fn to_names(tools: impl IntoIterator<Item = impl Into<Name>>) -> Vec<Name> {
    tools.into_iter().map(Into::into).collect()
}
