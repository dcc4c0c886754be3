//! Connects to a server, in whichever version of MCP it speaks.

use std::sync::Arc;

use hyper::HeaderMap;
use rmcp::RoleClient;
use rmcp::model::{
    ClientCapabilities, ClientConfig, ClientJsonRpcMessage, Implementation, ProtocolVersion,
    ServerJsonRpcMessage, ServerNotification,
};
use rmcp::service::{ClientLifecycleMode, ClientServiceExt, RunningService};
use rmcp::transport::Transport;
use rmcp::transport::async_rw::AsyncRwTransport;

use super::failure::{Failure, MAX_MESSAGE_BYTES};
use super::http_client;
use super::lines::mended_lines;
use super::server::Address;
use super::tool_list::LastChange;
use crate::plumbing::process::{Child, Pipes, Program, read_tail};

/// An MCP client that offers the server no features of its own.
pub(super) type Client = RunningService<RoleClient, ClientConfig>;

/// A connection on which the handshake is done.
pub(super) struct Connection {
    pub client: Client,
    pub last_change: Arc<LastChange>,
    /// The server's process, unless the server is at a URL.
    pub child: Option<Child>,
}

impl Connection {
    /// Connects with `initialize`, and if the server objects to that, with `server/discover`.
    ///
    /// Version 2026-07-28 has only the second. It is not tried first, because many older servers
    /// ignore a request that they do not know, or die of it.
    pub async fn open(
        address: &Address,
        headers: &HeaderMap,
        withheld: &[String],
    ) -> Result<Self, Failure> {
        let connect = async |lifecycle| match address {
            Address::Program(program) => Self::spawn(program, withheld, lifecycle).await,
            Address::Url { endpoint, .. } => {
                Self::shake_hands(http_client::transport(endpoint, headers), lifecycle).await
            }
        };

        let objection = match connect(ClientLifecycleMode::Initialize).await {
            Err(failure) if failure.is_objection() => failure,
            result => return result,
        };
        let preferred_versions = vec![ProtocolVersion::V_2026_07_28];
        match connect(ClientLifecycleMode::Discover { preferred_versions }).await {
            Ok(connection) => Ok(connection),
            Err(failure @ Failure::Versions(_)) => Err(failure),
            Err(_) => Err(objection),
        }
    }

    /// Starts a program, and connects to it over its standard input and output.
    async fn spawn(
        program: &Program,
        withheld: &[String],
        lifecycle: ClientLifecycleMode,
    ) -> Result<Self, Failure> {
        let mut child = program.spawn_isolated(withheld).map_err(Failure::NotSent)?;
        let pipes = child.take_pipes();
        let Pipes {
            stdin,
            stdout,
            stderr,
        } = pipes.map_err(|error| Failure::NotSent(error.to_string()))?;

        // This task runs for as long as the program does, which a full pipe would block.
        let stderr_reader = tokio::spawn(async move {
            let mut tail = Vec::new();
            match read_tail(stderr, &mut tail).await {
                Ok(()) => String::from_utf8_lossy(&tail).into_owned(),
                Err(_) => String::new(),
            }
        });

        let transport = AsyncRwTransport::new_client(mended_lines(stdout), stdin)
            .with_max_line_length(MAX_MESSAGE_BYTES);
        match Self::shake_hands(transport, lifecycle).await {
            Ok(connection) => Ok(Self {
                child: Some(child),
                ..connection
            }),
            Err(failure) if failure.is_objection() => Err(failure),
            Err(failure) => {
                // Killing the program closes its standard error, and that ends the reader.
                drop(child);
                let stderr = stderr_reader.await.unwrap_or_default();
                Err(with_last_words(failure, &stderr))
            }
        }
    }

    async fn shake_hands(
        transport: impl Transport<RoleClient> + 'static,
        lifecycle: ClientLifecycleMode,
    ) -> Result<Self, Failure> {
        let name = Implementation::new("handover", env!("CARGO_PKG_VERSION"));
        let mut config = ClientConfig::new(ClientCapabilities::default(), name);
        config.protocol_version = ProtocolVersion::LATEST_WITH_INITIALIZE;

        let last_change = Arc::<LastChange>::default();
        let transport = Watched {
            transport,
            last_change: Arc::clone(&last_change),
        };
        Ok(Self {
            client: config.serve_with_lifecycle(transport, lifecycle).await?,
            last_change,
            child: None,
        })
    }
}

/// A transport that notes each change of the server's tools as it arrives.
///
/// A handler would be run as a task, and could be overtaken by the result of the call that made
/// the change.
struct Watched<T> {
    transport: T,
    last_change: Arc<LastChange>,
}

impl<T: Transport<RoleClient>> Transport<RoleClient> for Watched<T> {
    type Error = T::Error;

    fn send(
        &mut self,
        message: ClientJsonRpcMessage,
    ) -> impl Future<Output = Result<(), T::Error>> + Send + 'static {
        self.transport.send(message)
    }

    async fn receive(&mut self) -> Option<ServerJsonRpcMessage> {
        let message = self.transport.receive().await?;
        if let ServerJsonRpcMessage::Notification(notice) = &message
            && let ServerNotification::ToolListChangedNotification(_) = notice.notification
        {
            self.last_change.note();
        }
        Some(message)
    }

    async fn close(&mut self) -> Result<(), T::Error> {
        self.transport.close().await
    }
}

/// Adds the end of a program's standard error to its failure, since that usually says why.
fn with_last_words(failure: Failure, stderr: &str) -> Failure {
    /// This much fits into an error's text, whose end would otherwise be cut off.
    const MAX_BYTES: usize = 800;

    let stderr = stderr.trim();
    if stderr.is_empty() {
        return failure;
    }
    let start = stderr.ceil_char_boundary(stderr.len().saturating_sub(MAX_BYTES));
    Failure::NoReply(format!("{failure}. It wrote: {}", &stderr[start..]))
}
