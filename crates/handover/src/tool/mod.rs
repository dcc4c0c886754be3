//! What an agent can do besides talking.

mod command;
mod function;
#[cfg(feature = "mcp")]
mod mcp;
mod source;
mod url;

use std::sync::Arc;
use std::time::Duration;

use futures_util::TryFutureExt;
use futures_util::future::BoxFuture;
use handover_core::{Code, Context, Error, Json, Name, Schema, Text, ToolSpec};
use serde_json::Value;

pub use self::function::{IntoTool, IntoToolOutput, ToolFn};
#[cfg(feature = "mcp")]
pub use self::mcp::McpServer;
pub use self::source::{ToolSource, ToolsRequest};
use crate::plumbing::schema;

/// The most bytes in a tool's result.
pub(crate) const MAX_OUTPUT_BYTES: usize = 1 << 20;
pub(crate) const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30);

/// Takes a call, and the names of the environment variables that a child process must not see.
type Handler =
    dyn Fn(Call, Arc<[String]>) -> BoxFuture<'static, Result<ToolOutput, ToolError>> + Send + Sync;

/// A tool with its settings. For the defaults, pass a plain async function to [`Agent::tool`](crate::Agent::tool).
///
/// ```
/// use handover::{Call, Tool};
///
/// /// Refund one charge.
/// #[derive(serde::Deserialize, schemars::JsonSchema)]
/// struct Refund { charge: String }
///
/// #[derive(serde::Deserialize)]
/// struct Customer { id: u64 }
///
/// async fn refund(arguments: Refund, call: Call<Customer>) -> Result<String, std::io::Error> {
///     Ok(format!("refunded {} to customer {} under key {}", arguments.charge, call.context.id, call.key))
/// }
///
/// let tool = Tool::new("refund", refund).needs_approval();
/// ```
#[derive(Clone)]
pub struct Tool {
    pub(crate) spec: Arc<ToolSpec>,
    pub(crate) timeout: Duration,
    pub(crate) handler: Arc<Handler>,
    /// The environment variables that hold its keys.
    pub(crate) secrets: Vec<String>,
    /// Reported when the team is built, with all else that is wrong.
    pub(crate) problem: Option<String>,
}

impl Tool {
    fn with_handler<F>(
        name: &str,
        handler: impl Fn(Call, Arc<[String]>) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Result<ToolOutput, ToolError>> + Send + 'static,
    {
        let (name, parameters) = (name.into(), schema::any_object());
        Self {
            spec: Arc::new(ToolSpec {
                name,
                description: Text::default(),
                parameters,
                idempotent: false,
                approval: false,
            }),
            timeout: DEFAULT_TIMEOUT,
            handler: Arc::new(move |call, secrets| Box::pin(handler(call, secrets))),
            secrets: Vec::new(),
            problem: None,
        }
    }

    /// Runs the tool. Programs that it starts do not get the variables that `secrets` names.
    pub(crate) fn call(
        &self,
        call: Call,
        secrets: Arc<[String]>,
    ) -> BoxFuture<'static, Result<ToolOutput, ToolError>> {
        (self.handler)(call, secrets)
    }

    fn with_schema(mut self, schema: Result<Schema, String>) -> Self {
        self.problem = schema
            .map(|schema| Arc::make_mut(&mut self.spec).parameters = schema)
            .err();
        self
    }

    /// Tells the model what it does. By default this is the doc comment of its argument type.
    #[must_use]
    pub fn description(mut self, description: impl Into<Text>) -> Self {
        Arc::make_mut(&mut self.spec).description = description.into();
        self
    }

    /// Sets the JSON Schema of its arguments.
    #[must_use]
    pub fn parameters(self, schema: Value) -> Self {
        self.with_schema(schema::compile_arguments(schema))
    }

    /// Sets the JSON Schema of the arguments like [`parameters`](Self::parameters), but reports an
    /// invalid schema at once and not when the team is built.
    pub fn try_parameters(self, schema: Value) -> Result<Self, Error> {
        let tool = self.parameters(schema);
        let Some(problem) = &tool.problem else {
            return Ok(tool);
        };
        let name = &tool.spec.name;
        Err(Error::new(
            Code::InvalidTeam,
            format!("the schema of the arguments of `{name}` {problem}"),
            "write a JSON Schema with `type = \"object\"` that refers to no other file",
        ))
    }

    /// Says that running it twice does no more than running it once, so that it may run again after a crash.
    #[must_use]
    pub fn idempotent(mut self) -> Self {
        Arc::make_mut(&mut self.spec).idempotent = true;
        self
    }

    /// Suspends the run at each call, until a person decides.
    #[must_use]
    pub fn needs_approval(mut self) -> Self {
        Arc::make_mut(&mut self.spec).approval = true;
        self
    }

    /// Lets a program or a server transfer the conversation, with a result such as
    /// `{"transfer_to": "billing", "reason": "…"}`. A Rust function returns a [`Transfer`] instead.
    #[must_use]
    pub fn may_transfer(self) -> Self {
        let handler = self.handler.clone();
        let read_transfer = |output: ToolOutput| {
            let result: Value = output.value.read().unwrap_or_default();
            match result["transfer_to"].as_str() {
                Some(to) => output
                    .and(Transfer::to(to).reason(result["reason"].as_str().unwrap_or_default())),
                None => output,
            }
        };
        Self {
            handler: Arc::new(move |call, secrets| {
                Box::pin(handler(call, secrets).map_ok(read_transfer))
            }),
            ..self
        }
    }

    /// The longest that a call may take: 30 s by default.
    #[must_use]
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }
}

/// One call of a tool. A tool function that takes `Call<YourContext>` as its second parameter gets the run's context
/// as that type.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Call<C = Context> {
    /// The agent that made it.
    pub agent: Name,
    /// The tool.
    pub tool: Name,
    /// The arguments, which have been checked against the tool's schema.
    pub arguments: Json,
    /// The same for every try of this call, and for no other. Pass it on as an idempotency key.
    pub key: Name,
    /// The run's context.
    pub context: C,
}

/// A tool's result.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ToolOutput {
    /// What the model reads.
    pub value: Json,
    /// Where the conversation goes next, if the tool decides that.
    pub transfer: Option<Transfer>,
}

impl From<Json> for ToolOutput {
    fn from(value: Json) -> Self {
        Self {
            value,
            transfer: None,
        }
    }
}

impl ToolOutput {
    /// What a program or a server wrote: JSON if it is an object or an array, and otherwise text.
    fn from_text(text: &str) -> Self {
        let text = text.trim_start_matches('\u{feff}').trim_end();
        let json = text
            .trim_start()
            .starts_with(['{', '['])
            .then(|| Json::parse(text).ok())
            .flatten();
        json.unwrap_or_else(|| Json::string(text)).into()
    }

    /// Also transfers the conversation.
    #[must_use]
    pub fn and(self, transfer: Transfer) -> Self {
        Self {
            transfer: Some(transfer),
            ..self
        }
    }
}

/// Returned by a tool, it hands the conversation to any agent of the team, with no model call. The loop rules apply,
/// and so do the note and filter of an edge to that agent, if there is one.
#[derive(Clone, Debug)]
pub struct Transfer {
    pub(crate) to: Name,
    pub(crate) reason: Text,
}

impl Transfer {
    /// A transfer to this agent.
    pub fn to(agent: &str) -> Self {
        Self {
            to: agent.into(),
            reason: Text::default(),
        }
    }

    /// What the receiver is told.
    #[must_use]
    pub fn reason(self, reason: impl Into<Text>) -> Self {
        Self {
            reason: reason.into(),
            ..self
        }
    }
}

/// Why a tool has no result. Any other error that a tool function returns counts as [`ToolError::Failed`].
#[derive(Clone, Debug, thiserror::Error)]
pub enum ToolError {
    /// It failed, and the model may try again.
    #[error("{0}")]
    Failed(String),
    /// It may have had its effect, as when a connection is lost. Unless the tool is idempotent, the model is told
    /// `outcome_unknown` and the next call to it needs approval.
    #[error("{0}")]
    Unknown(String),
    /// The application is at fault, as when the run's context has the wrong type. The run fails with this error.
    #[error(transparent)]
    Fatal(handover_core::Error),
}

impl ToolError {
    pub(crate) fn too_large() -> Self {
        Self::Unknown(
            handover_core::Error::too_large("its output", MAX_OUTPUT_BYTES)
                .message()
                .into(),
        )
    }
}

impl From<handover_core::Error> for ToolError {
    fn from(error: handover_core::Error) -> Self {
        Self::Failed(error.message().into())
    }
}
