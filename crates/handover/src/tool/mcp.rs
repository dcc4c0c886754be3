//! Tools from MCP servers.

use std::num::NonZero;
use std::sync::Arc;
use std::time::Duration;

use handover_core::{Code, Context, Error, Json, Name};
use hyper::HeaderMap;
use lru::LruCache;
use parking_lot::Mutex;
use rmcp::model::{
    CallToolRequestParams, CallToolResult, ClientRequest, ContentBlock, ResourceContents,
};
use rmcp::service::{RunningService, ServiceError};
use rmcp::transport::StreamableHttpClientTransport;
use rmcp::transport::streamable_http_client::StreamableHttpClientTransportConfig;
use rmcp::{RoleClient, ServiceExt};
use serde_json::Value;

use super::{Call, DEFAULT_TIMEOUT, Tool, ToolError, ToolOutput};
use crate::plumbing::http::{self, Endpoint};
use crate::plumbing::process::{Child, last_words};
use crate::plumbing::schema;
use crate::{Headers, Program};

/// A first start through `npx` or `uvx` downloads the server.
const START_TIMEOUT: Duration = Duration::from_secs(60);
const PING_TIMEOUT: Duration = Duration::from_secs(5);
/// How long a server gets to leave by itself.
const STOP_TIMEOUT: Duration = Duration::from_secs(1);
/// Headers that depend on the context need a session for each customer.
const MAX_SESSIONS: NonZero<usize> = NonZero::new(256).expect("it is not zero");

/// An MCP server whose tools an agent may call. It is started when that agent is first reached, started again if it
/// dies, and stopped by [`Team::shutdown`](crate::Team::shutdown) or when the team is dropped. Clones share the one
/// server, and each may allow other tools.
#[derive(Clone)]
pub struct McpServer {
    server: Arc<Server>,
    allowed: Option<Vec<Name>>,
    need_approval: Vec<Name>,
    idempotent: Vec<Name>,
    timeout: Duration,
}

struct Server {
    name: Name,
    address: Address,
    /// By their headers. A slot is locked while its session starts, so that it starts once.
    sessions: Mutex<LruCache<Vec<Vec<u8>>, Slot>>,
}

type Slot = Arc<tokio::sync::Mutex<Option<Arc<Session>>>>;

enum Address {
    Program(Program),
    Url(Endpoint, Headers),
}

struct Session {
    client: RunningService<RoleClient, ()>,
    /// Each under the server's name for it, with the default settings.
    tools: Vec<(Name, Tool)>,
    headers: HeaderMap,
    child: Mutex<Option<Child>>,
}

impl McpServer {
    /// A program that speaks MCP on its standard input and output.
    pub fn command(name: &str, program: Program) -> Self {
        Self::at(name, Address::Program(program))
    }

    /// A server that speaks streamable HTTP.
    pub fn url(name: &str, url: &str, headers: Headers) -> Result<Self, Error> {
        Ok(Self::at(name, Address::Url(Endpoint::parse(url)?, headers)))
    }

    fn at(name: &str, address: Address) -> Self {
        let server = Arc::new(Server {
            name: name.into(),
            address,
            sessions: Mutex::new(LruCache::new(MAX_SESSIONS)),
        });
        Self {
            server,
            allowed: None,
            need_approval: Vec::new(),
            idempotent: Vec::new(),
            timeout: DEFAULT_TIMEOUT,
        }
    }

    /// Offers only these of its tools. A second list can only narrow the first.
    #[must_use]
    pub fn allow(self, tools: impl IntoIterator<Item = impl Into<Name>>) -> Self {
        let is_allowed = |tool: &Name| {
            self.allowed
                .as_ref()
                .is_none_or(|earlier| earlier.contains(tool))
        };
        Self {
            allowed: Some(
                tools
                    .into_iter()
                    .map(Into::into)
                    .filter(is_allowed)
                    .collect(),
            ),
            ..self
        }
    }

    /// Has calls to these tools approved.
    #[must_use]
    pub fn needs_approval(self, tools: impl IntoIterator<Item = impl Into<Name>>) -> Self {
        Self {
            need_approval: tools.into_iter().map(Into::into).collect(),
            ..self
        }
    }

    /// Lets these tools run again after a crash. The server's own hints are not trusted for that.
    #[must_use]
    pub fn idempotent(self, tools: impl IntoIterator<Item = impl Into<Name>>) -> Self {
        Self {
            idempotent: tools.into_iter().map(Into::into).collect(),
            ..self
        }
    }

    /// The longest that a call may take: 30 s by default.
    #[must_use]
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    pub(crate) fn variables(&self) -> Vec<String> {
        match &self.server.address {
            Address::Program(_) => Vec::new(),
            Address::Url(_, headers) => headers.variables().map(String::from).collect(),
        }
    }

    pub(crate) async fn tools(
        &self,
        context: &Context,
        secrets: &[String],
    ) -> Result<Vec<Tool>, Error> {
        let mut session = self.server.session(context, secrets).await?;
        // A server that was restarted has forgotten the session, and a call is a bad time to find that out.
        if matches!(self.server.address, Address::Url(..)) && !session.answers().await {
            session.client.cancellation_token().cancel();
            session = self.server.session(context, secrets).await?;
        }
        let mut named = self
            .allowed
            .iter()
            .flatten()
            .chain(&self.need_approval)
            .chain(&self.idempotent);
        // A misspelt name would silently leave a tool without its approval.
        if let Some(unknown) =
            named.find(|name| !session.tools.iter().any(|(known, _)| known == *name))
        {
            let known: Vec<_> = session
                .tools
                .iter()
                .map(|(name, _)| name.as_str())
                .collect();
            let message = format!(
                "the MCP server `{}` has no tool `{unknown}`",
                self.server.name
            );
            return Err(Error::new(
                Code::InvalidTeam,
                message,
                format!("use one of: {}", known.join(", ")),
            ));
        }
        let allowed = session
            .tools
            .iter()
            .filter(|(name, _)| self.allowed.as_ref().is_none_or(|it| it.contains(name)));
        let configure = |(name, tool): &(Name, Tool)| {
            let tool = tool.clone().timeout(self.timeout);
            let tool = if self.need_approval.contains(name) {
                tool.needs_approval()
            } else {
                tool
            };
            if self.idempotent.contains(name) {
                tool.idempotent()
            } else {
                tool
            }
        };
        Ok(allowed.map(configure).collect())
    }

    pub(crate) async fn stop(&self) {
        let slots: Vec<_> = std::iter::from_fn(|| self.server.sessions.lock().pop_lru()).collect();
        for (_, slot) in slots {
            let Some(Ok(mut session)) = slot.lock().await.take().map(Arc::try_unwrap) else {
                continue;
            };
            let _ = session.client.close_with_timeout(STOP_TIMEOUT).await;
            if let Some(child) = session.child.into_inner() {
                child.stop(STOP_TIMEOUT).await;
            }
        }
    }
}

#[async_trait::async_trait]
impl super::ToolSource for McpServer {
    async fn tools(&self, request: &super::ToolsRequest) -> Result<Vec<Tool>, Error> {
        self.tools(&request.context, &request.secrets).await
    }

    async fn shutdown(&self) {
        self.stop().await;
    }

    fn secret_variables(&self) -> Vec<String> {
        self.variables()
    }
}

impl Server {
    async fn session(
        self: &Arc<Self>,
        context: &Context,
        secrets: &[String],
    ) -> Result<Arc<Session>, Error> {
        let headers = match &self.address {
            Address::Program(_) => HeaderMap::new(),
            Address::Url(_, headers) => headers.resolve(context)?,
        };
        let key = headers
            .iter()
            .flat_map(|(name, value)| [name.as_str().as_bytes(), value.as_bytes()])
            .map(Vec::from);
        let slot = self
            .sessions
            .lock()
            .get_or_insert(key.collect(), Slot::default)
            .clone();
        let mut slot = slot.lock().await;
        if let Some(session) = slot.as_ref().filter(|session| session.is_alive()) {
            return Ok(session.clone());
        }
        let started =
            tokio::time::timeout(START_TIMEOUT, self.start(headers.clone(), secrets)).await;
        let session = started
            .unwrap_or_else(|_| Err(format!("it did not answer in {START_TIMEOUT:?}")))
            .map_err(|why| {
                let why = match &self.address {
                    Address::Url(endpoint, _) => why.replace(endpoint.as_str(), &endpoint.origin()),
                    Address::Program(_) => why,
                };
                let message = format!(
                    "the MCP server `{}` could not be started: {}",
                    self.name,
                    http::quote(&why, &headers)
                );
                Error::new(Code::Tool, message, "check its command or URL, then resume")
            })?;
        Ok(slot.insert(Arc::new(session)).clone())
    }

    async fn start(
        self: &Arc<Self>,
        headers: HeaderMap,
        secrets: &[String],
    ) -> Result<Session, String> {
        let (client, child) = match &self.address {
            Address::Program(program) => {
                let mut child = program.spawn(secrets, &[])?;
                let pipes = child
                    .0
                    .stdout
                    .take()
                    .zip(child.0.stdin.take())
                    .ok_or("it has no pipes")?;
                let (stderr, mut words) = (child.0.stderr.take(), Vec::new());
                let stderr =
                    tokio::spawn(
                        async move { last_words(stderr, &mut words).await.map(|()| words) },
                    );
                match ().serve(pipes).await {
                    Ok(client) => (client, Some(child)),
                    Err(error) => {
                        drop(child);
                        let words = stderr.await.ok().and_then(Result::ok).unwrap_or_default();
                        return Err(format!("{error} {}", String::from_utf8_lossy(&words)));
                    }
                }
            }
            Address::Url(endpoint, _) => {
                let custom = headers
                    .iter()
                    .map(|(name, value)| (name.clone(), value.clone()))
                    .collect();
                let config = StreamableHttpClientTransportConfig::with_uri(endpoint.as_str())
                    .custom_headers(custom);
                // A redirect would take the headers to another host.
                let client = reqwest::Client::builder().redirect(reqwest::redirect::Policy::none());
                let client = if endpoint.may_use_proxy() {
                    client
                } else {
                    client.no_proxy()
                };
                let transport = StreamableHttpClientTransport::with_client(
                    client.build().map_err(|it| http::describe(&it))?,
                    config,
                );
                (
                    ().serve(transport)
                        .await
                        .map_err(|error| error.to_string())?,
                    None,
                )
            }
        };
        let listed = client
            .list_all_tools()
            .await
            .map_err(|error| error.to_string())?;
        let tools = listed.into_iter().map(|tool| self.adopt(tool)).collect();
        Ok(Session {
            client,
            tools,
            headers,
            child: Mutex::new(child),
        })
    }

    fn adopt(self: &Arc<Self>, listed: rmcp::model::Tool) -> (Name, Tool) {
        // A session holds its tools, so they must not hold the server.
        let (server, name) = (Arc::downgrade(self), Name::from(&*listed.name));
        let remote_name = name.clone();
        let tool = Tool::with_handler(&portable(&name), move |call, secrets| {
            let (server, name) = (server.upgrade(), remote_name.clone());
            async move {
                let server =
                    server.ok_or_else(|| ToolError::Failed("its server was stopped".into()))?;
                server
                    .session(&call.context, &secrets)
                    .await?
                    .call(&name, call)
                    .await
            }
        });
        let mut parameters = (*listed.input_schema).clone();
        parameters.shift_remove("$schema");
        let parameters = Value::Object(parameters);
        // If we cannot check the arguments, the server still does.
        let unchecked = |_| {
            Ok(handover_core::Schema::new(
                parameters.clone().into(),
                |_| Ok(()),
            ))
        };
        let schema = schema::compile_arguments(parameters.clone()).or_else(unchecked);
        (
            name,
            tool.with_schema(schema)
                .description(listed.description.as_deref().unwrap_or_default()),
        )
    }
}

impl Session {
    fn is_alive(&self) -> bool {
        let has_exited = self
            .child
            .lock()
            .as_mut()
            .is_some_and(|child| !matches!(child.0.try_wait(), Ok(None)));
        !has_exited && !self.client.is_closed() && !self.client.is_transport_closed()
    }

    async fn answers(&self) -> bool {
        let ping = self
            .client
            .send_request(ClientRequest::PingRequest(Default::default()));
        matches!(tokio::time::timeout(PING_TIMEOUT, ping).await, Ok(Ok(_)))
    }

    async fn call(&self, name: &str, call: Call) -> Result<ToolOutput, ToolError> {
        let request = CallToolRequestParams::new(name.to_owned())
            .with_arguments(call.arguments.read().unwrap_or_default());
        match self.client.call_tool(request).await {
            Ok(result) => self.output(result),
            Err(ServiceError::McpError(error)) => Err(ToolError::Failed(http::quote(
                &error.message,
                &self.headers,
            ))),
            Err(_) => {
                self.client.cancellation_token().cancel();
                Err(ToolError::Unknown(
                    "the connection to its server was lost".into(),
                ))
            }
        }
    }

    fn output(&self, result: CallToolResult) -> Result<ToolOutput, ToolError> {
        let pieces = result.content.into_iter().map(|block| match block {
            ContentBlock::Text(block) => block.text,
            ContentBlock::Resource(block) => match block.resource {
                ResourceContents::TextResourceContents { text, .. } => text,
                _ => "(a file that cannot be shown)".into(),
            },
            ContentBlock::ResourceLink(link) => link.uri,
            _ => "(an image or a sound that cannot be shown)".into(),
        });
        let mut text = pieces.collect::<Vec<_>>().join("\n");
        if let Some(structured) = result.structured_content.filter(|_| text.is_empty()) {
            text = Json::from(structured).to_string();
        }
        match result.is_error {
            Some(true) => Err(ToolError::Failed(http::quote(&text, &self.headers))),
            _ => Ok(ToolOutput::from_text(&http::mask_whole_secrets(
                &text,
                &self.headers,
            ))),
        }
    }
}

/// MCP allows names that providers do not, such as `issues.list`.
fn portable(name: &str) -> String {
    let prefix = if name.starts_with(|c: char| c.is_ascii_alphabetic()) {
        ""
    } else {
        "_"
    };
    prefix
        .chars()
        .chain(name.chars().map(|c| {
            if c.is_ascii_alphanumeric() || c == '-' {
                c
            } else {
                '_'
            }
        }))
        .take(64)
        .collect()
}
