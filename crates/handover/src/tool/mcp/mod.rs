//! Tools from MCP servers.
//!
//! An [`McpServer`] holds the settings that one agent has for a server. The `Server` behind it is
//! shared between agents, and keeps a `Session` for each set of headers.

mod connection;
mod failure;
mod http_client;
mod lines;
mod remote_tool;
mod result;
mod server;
mod session;
mod tool_list;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use handover_core::{Code, Error, Name, Question, Sets};
use rmcp::model::CallToolRequestParams;

use self::remote_tool::RemoteTool;
use self::server::{Address, Identity, Server};
use self::tool_list::Listing;
use crate::plumbing::http::{Endpoint, Headers};
use crate::plumbing::process::Program;
use crate::tool::listed::portable_name;
use crate::tool::{Call, DEFAULT_TIMEOUT, Tool, ToolSource, ToolsRequest};

/// An MCP server whose tools an agent may call.
///
/// The server is started when a run first reaches that agent, and started again if it dies. It is
/// stopped by [`Team::shutdown`](crate::Team::shutdown), or when the team is dropped.
///
/// Clones share the one server, and each clone may allow other tools. All settings name tools as the
/// server does, without any [prefix](Self::prefix).
#[derive(Clone)]
pub struct McpServer {
    server: Arc<Server>,
    /// The tools to offer, or `None` to offer all.
    allowed: Option<Vec<Name>>,
    need_approval: Vec<Name>,
    idempotent: Vec<Name>,
    repeatable: Vec<Name>,
    shown: Vec<Name>,
    questions: BTreeMap<Name, Question>,
    context_writes: BTreeMap<Name, Sets>,
    prefix: Name,
    sends_context: bool,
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
        let identity = Identity {
            name: name.into(),
            address,
            variables: Vec::new(),
        };
        Self {
            server: Server::new(identity),
            allowed: None,
            need_approval: Vec::new(),
            idempotent: Vec::new(),
            repeatable: Vec::new(),
            shown: Vec::new(),
            questions: BTreeMap::new(),
            context_writes: BTreeMap::new(),
            prefix: Name::default(),
            sends_context: false,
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

    /// Has the user agree to each call of this tool, as [`Tool::confirm`] does.
    #[must_use]
    pub fn confirm(mut self, tool: &str, question: impl Into<Question>) -> Self {
        self.questions.insert(tool.into(), question.into());
        self
    }

    /// Has a part of this tool's result enter the context, as [`Tool::sets`] does.
    #[must_use]
    pub fn sets(mut self, tool: &str, part: impl Into<Sets>) -> Self {
        self.context_writes.insert(tool.into(), part.into());
        self
    }

    /// Lets end users see the arguments and results of these tools, as [`Tool::show`] does.
    #[must_use]
    pub fn show(mut self, tools: impl IntoIterator<Item = impl Into<Name>>) -> Self {
        self.shown = to_names(tools);
        self
    }

    /// Puts a prefix, such as `"shop_"`, before the names under which the tools are offered.
    ///
    /// Without one, only a name that another of the agent's tools has too gets the server's name
    /// and `_` before it.
    #[must_use]
    pub fn prefix(mut self, prefix: &str) -> Self {
        self.prefix = prefix.into();
        self
    }

    /// Sends the run's context with each call, as `handover/context` in `_meta`.
    #[must_use]
    pub fn send_context(mut self) -> Self {
        self.sends_context = true;
        self
    }

    /// Declares that the value of an environment variable is in the server's command, URL or headers.
    ///
    /// The server is not started if the variable is not set. If it holds a key, that is masked in
    /// what the server says, and the team's other programs do not inherit it.
    #[must_use]
    pub fn uses_env(mut self, variable: &str) -> Self {
        let mut identity = self.server.identity.clone();
        identity.variables.push(variable.into());
        self.server = Server::new(identity);
        self
    }

    /// Shares the running server of an `earlier` value, if both have the same name and the same
    /// program, or URL and headers. The settings stay those of this value.
    #[must_use]
    pub fn reuse(mut self, earlier: &Self) -> Self {
        if self.server.identity == earlier.server.identity {
            self.server = Arc::clone(&earlier.server);
        }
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

    fn allowed_in<'a>(&self, listing: &'a Listing) -> impl Iterator<Item = &'a RemoteTool> {
        let tools = listing.tools.iter().map(Arc::as_ref);
        tools.filter(|remote| self.is_allowed(&remote.name))
    }

    /// Checks that the server has, or has had, every tool that the settings name. A misspelt name
    /// would otherwise leave a tool without its approval, and nobody would notice.
    fn check_names(&self, listing: &Listing) -> Result<(), Error> {
        let allowed = self.allowed.as_deref().unwrap_or_default();
        let mut named = allowed
            .iter()
            .chain(&self.need_approval)
            .chain(&self.idempotent)
            .chain(&self.repeatable)
            .chain(&self.shown)
            .chain(self.questions.keys())
            .chain(self.context_writes.keys());
        let Some(unknown) = named.find(|name| !listing.names_so_far.contains(*name)) else {
            return Ok(());
        };

        let server = &self.server.identity.name;
        let known: Vec<&str> = listing.names_so_far.iter().map(Name::as_str).collect();
        Err(Error::new(
            Code::InvalidTeam,
            format!("the MCP server `{server}` has no tool `{unknown}`"),
            format!("use one of: {}", known.join(", ")),
        ))
    }

    /// Returns the allowed tools of a listing, each with its settings.
    fn offer(&self, listing: &Listing) -> Vec<Tool> {
        let allowed = self.allowed_in(listing);
        allowed.map(|remote| self.configure(remote)).collect()
    }

    fn configure(&self, remote: &RemoteTool) -> Tool {
        let mut tool = self
            .forwarding_tool(&remote.name)
            .with_schema(Ok(remote.parameters.clone()))
            .description(remote.description())
            .timeout(self.timeout);
        if self.need_approval.contains(&remote.name) {
            tool = tool.needs_approval();
        }
        if self.idempotent.contains(&remote.name) {
            tool = tool.idempotent();
        }
        if self.repeatable.contains(&remote.name) {
            tool = tool.repeatable();
        }
        if self.shown.contains(&remote.name) {
            tool = tool.show();
        }
        if let Some(question) = self.questions.get(&remote.name) {
            tool = tool.confirm(question.clone());
        }
        if let Some(part) = self.context_writes.get(&remote.name) {
            tool = tool.sets(part.clone());
        }
        tool
    }

    /// Returns a tool that passes its calls on to the server's tool of this name.
    fn forwarding_tool(&self, remote_name: &Name) -> Tool {
        let offered_name = portable_name(&format!("{}{remote_name}", self.prefix));
        let server = Arc::clone(&self.server);
        let sets = self.context_writes.get(remote_name).cloned();
        let remote_name = remote_name.clone();
        let sends_context = self.sends_context;

        Tool::with_handler(&offered_name, move |call, withheld| {
            let request = call_request(&remote_name, &call, sends_context);
            let server = Arc::clone(&server);
            let sets = sets.clone();
            async move {
                server
                    .call(request, sets.as_ref(), &call.context, &withheld)
                    .await
            }
        })
    }

    fn unapproved_destruction(&self, tool: &str) -> Error {
        let server = &self.server.identity.name;
        Error::new(
            Code::InvalidTeam,
            format!(
                "the tool `{tool}` of the MCP server `{server}` calls itself destructive, and needs \
                 no approval"
            ),
            "list it in the server's `approval`, or leave it out with `allow`",
        )
    }
}

#[async_trait]
impl ToolSource for McpServer {
    async fn tools(&self, request: &ToolsRequest) -> Result<Vec<Tool>, Error> {
        let listing = self
            .server
            .tools(&request.context, &request.secrets)
            .await?;
        self.check_names(&listing)?;
        Ok(self.offer(&listing))
    }

    async fn tools_after_calls(&self, request: &ToolsRequest) -> Option<Vec<Tool>> {
        let listing = self.server.announced_tools(&request.context).await?;
        Some(self.offer(&listing))
    }

    fn name(&self) -> Option<&str> {
        Some(&self.server.identity.name)
    }

    async fn warnings(&self, request: &ToolsRequest) -> Vec<Error> {
        let Ok(listing) = self.server.tools(&request.context, &request.secrets).await else {
            return Vec::new();
        };
        let mut warnings = Vec::new();
        for remote in self.allowed_in(&listing) {
            if remote.calls_itself_destructive() && !self.need_approval.contains(&remote.name) {
                warnings.push(self.unapproved_destruction(&remote.name));
            }
        }
        warnings
    }

    async fn shutdown(&self) {
        self.server.stop().await;
    }

    fn secret_variables(&self) -> Vec<String> {
        self.server.secret_variables()
    }
}

/// Returns the request for a call to the tool that the server knows as `name`.
fn call_request(name: &str, call: &Call, sends_context: bool) -> CallToolRequestParams {
    let arguments = call.arguments.read().unwrap_or_default();
    let mut request = CallToolRequestParams::new(name.to_owned()).with_arguments(arguments);

    let meta = request.meta.get_or_insert_default();
    meta.insert("handover/key".into(), call.key.as_str().into());
    if let Some(thread) = &call.thread {
        meta.insert("handover/thread".into(), thread.as_str().into());
    }
    if sends_context {
        let context = call.context.read().unwrap_or_default();
        meta.insert("handover/context".into(), context);
    }
    request
}

fn to_names(tools: impl IntoIterator<Item = impl Into<Name>>) -> Vec<Name> {
    tools.into_iter().map(Into::into).collect()
}
