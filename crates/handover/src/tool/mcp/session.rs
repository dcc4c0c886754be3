//! One connection to an MCP server.

use std::error::Error as StdError;
use std::sync::Arc;
use std::time::Duration;

use handover_core::Json;
use hyper::HeaderMap;
use parking_lot::Mutex;
use rmcp::model::{
    CallToolRequestParams, CallToolResult, ClientRequest, ContentBlock, ErrorCode, ErrorData,
    PingRequest, ResourceContents,
};
use rmcp::service::{ClientInitializeError, RunningService, ServiceError};
use rmcp::transport::StreamableHttpClientTransport;
use rmcp::transport::streamable_http_client::StreamableHttpClientTransportConfig;
use rmcp::{RoleClient, ServiceExt};

use super::remote_tool::RemoteTool;
use super::server::Server;
use crate::plumbing::http::{self, Endpoint};
use crate::plumbing::process::{Child, Pipes, Program, read_tail};
use crate::tool::{Call, ToolError, ToolOutput};

/// How long a server may take to answer a ping.
const PING_TIMEOUT: Duration = Duration::from_secs(5);
/// How long a server gets to exit by itself before it is killed.
const STOP_TIMEOUT: Duration = Duration::from_secs(1);

/// The errors with which a server turns a request away before it runs the tool.
const REFUSALS: [ErrorCode; 4] = [
    ErrorCode::PARSE_ERROR,
    ErrorCode::INVALID_REQUEST,
    ErrorCode::METHOD_NOT_FOUND,
    ErrorCode::INVALID_PARAMS,
];

/// The field of a call's `_meta` that holds the call's key.
const KEY_FIELD: &str = "handover/key";

/// The reason why a session could not be started. It may hold a key.
pub(super) type StartError = Box<dyn StdError + Send + Sync>;

/// An MCP client that offers the server no features of its own.
type Client = RunningService<RoleClient, ()>;

/// A program did not complete the MCP handshake.
#[derive(Debug, thiserror::Error)]
#[error("{source} {stderr}")]
struct HandshakeError {
    source: ClientInitializeError,
    /// The end of the program's standard error, which usually says why.
    stderr: String,
}

/// An open connection to a server, and the tools that the server listed on it.
pub(super) struct Session {
    client: Client,
    tools: Vec<RemoteTool>,
    /// The headers of each request. The keys among them are masked in all that the server says.
    headers: HeaderMap,
    /// The server's process, unless the server is at a URL.
    child: Option<Mutex<Child>>,
}

impl Session {
    /// Starts a program, and connects to it over its standard input and output.
    pub async fn spawn(program: &Program, secrets: &[String]) -> Result<Self, StartError> {
        let mut child = program.spawn_isolated(secrets)?;
        let Pipes {
            stdin,
            stdout,
            stderr,
        } = child.take_pipes()?;

        // This task runs for as long as the program does, which a full pipe would block.
        let stderr_reader = tokio::spawn(async move {
            let mut tail = Vec::new();
            match read_tail(stderr, &mut tail).await {
                Ok(()) => String::from_utf8_lossy(&tail).into_owned(),
                Err(_) => String::new(),
            }
        });

        match ().serve((stdout, stdin)).await {
            Ok(client) => Ok(Self {
                client,
                tools: Vec::new(),
                headers: HeaderMap::new(),
                child: Some(Mutex::new(child)),
            }),
            Err(source) => {
                // Killing the program closes its standard error, and that ends the reader.
                drop(child);
                let stderr = stderr_reader.await.unwrap_or_default();
                Err(HandshakeError { source, stderr }.into())
            }
        }
    }

    /// Connects to a server over streamable HTTP.
    pub async fn connect(endpoint: &Endpoint, headers: &HeaderMap) -> Result<Self, StartError> {
        // A redirect would take the headers to another host.
        let mut builder = reqwest::Client::builder().redirect(reqwest::redirect::Policy::none());
        if !endpoint.may_use_proxy() {
            builder = builder.no_proxy();
        }
        let http_client = builder.build().map_err(|error| http::describe(&error))?;

        let custom_headers = headers
            .iter()
            .map(|(name, value)| (name.clone(), value.clone()))
            .collect();
        let config = StreamableHttpClientTransportConfig::with_uri(endpoint.as_str())
            .custom_headers(custom_headers);
        let transport = StreamableHttpClientTransport::with_client(http_client, config);

        Ok(Self {
            client: ().serve(transport).await?,
            tools: Vec::new(),
            headers: headers.clone(),
            child: None,
        })
    }

    /// Asks the server for its tools, and keeps them for [`tools`](Self::tools).
    pub async fn list_tools(&mut self, server: &Arc<Server>) -> Result<(), ServiceError> {
        for listed in self.client.list_all_tools().await? {
            self.tools.push(RemoteTool::new(&listed, server));
        }
        Ok(())
    }

    pub fn tools(&self) -> &[RemoteTool] {
        &self.tools
    }

    /// Returns whether the session is open, as far as can be known without asking the server.
    pub fn is_alive(&self) -> bool {
        if let Some(child) = &self.child
            && child.lock().has_exited()
        {
            return false;
        }
        !self.client.is_closed() && !self.client.is_transport_closed()
    }

    pub async fn answers_ping(&self) -> bool {
        let ping = ClientRequest::PingRequest(PingRequest::default());
        let answer = tokio::time::timeout(PING_TIMEOUT, self.client.send_request(ping)).await;
        matches!(answer, Ok(Ok(_)))
    }

    /// Calls the tool that the server knows as `name`.
    pub async fn call(&self, name: &str, call: &Call) -> Result<ToolOutput, ToolError> {
        let arguments = call.arguments.read().unwrap_or_default();
        let mut request = CallToolRequestParams::new(name.to_owned()).with_arguments(arguments);
        let meta = request.meta.get_or_insert_default();
        meta.insert(KEY_FIELD.into(), call.key.as_str().into());

        match self.client.call_tool(request).await {
            Ok(result) => self.read_result(result),
            Err(ServiceError::McpError(error)) => Err(self.protocol_error(&error)),
            Err(_) => {
                self.abort();
                let message = "the connection to its server was lost";
                Err(ToolError::Unknown(message.into()))
            }
        }
    }

    /// Gives the session up without waiting, so that the next call starts another.
    pub fn abort(&self) {
        self.client.cancellation_token().cancel();
    }

    /// Ends the session in good order, and waits until its program is gone.
    pub async fn close(mut self) {
        // The program is stopped next, whether or not the connection closed cleanly.
        let _ = self.client.close_with_timeout(STOP_TIMEOUT).await;
        if let Some(child) = self.child {
            child.into_inner().stop(STOP_TIMEOUT).await;
        }
    }

    fn read_result(&self, result: CallToolResult) -> Result<ToolOutput, ToolError> {
        let blocks: Vec<String> = result.content.into_iter().map(block_text).collect();
        let mut text = blocks.join("\n");
        if text.is_empty()
            && let Some(structured) = result.structured_content
        {
            text = Json::from(structured).to_string();
        }

        if result.is_error == Some(true) {
            return Err(ToolError::Failed(http::quote(&text, &self.headers)));
        }
        let masked = http::mask_whole_secrets(&text, &self.headers);
        Ok(ToolOutput::from_text(&masked))
    }

    /// Classifies an error of the protocol. Any but a refusal may have come after the effect.
    fn protocol_error(&self, error: &ErrorData) -> ToolError {
        let message = http::quote(&error.message, &self.headers);
        if REFUSALS.contains(&error.code) {
            ToolError::Failed(message)
        } else {
            ToolError::Unknown(message)
        }
    }
}

/// Returns the text that the model reads for one block of a result.
fn block_text(block: ContentBlock) -> String {
    match block {
        ContentBlock::Text(block) => block.text,
        ContentBlock::Resource(block) => match block.resource {
            ResourceContents::TextResourceContents { text, .. } => text,
            _ => "(a file that cannot be shown)".into(),
        },
        ContentBlock::ResourceLink(link) => link.uri,
        _ => "(an image or a sound that cannot be shown)".into(),
    }
}
