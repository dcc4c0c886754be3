//! Tools, which are what an agent can do besides talking.
//!
//! A [`Tool`] is a description for the model and a handler that runs each [`Call`]. The modules
//! `function`, `command` and `url` each make one kind of tool, and `mcp` lists those of a server.

mod command;
mod error;
mod function;
mod listed;
#[cfg(feature = "mcp")]
mod mcp;
mod output;
mod source;
mod url;

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use futures_util::{FutureExt, TryFutureExt};
use handover_core::{Code, Context, Error, Json, Name, Question, Schema, Sets, Text, ToolSpec};
use serde_json::Value;

pub use self::error::ToolError;
pub use self::function::{IntoTool, IntoToolOutput, StatefulToolFn, ToolFn};
pub(crate) use self::listed::ListedTools;
#[cfg(feature = "mcp")]
pub use self::mcp::McpServer;
pub use self::output::{ToolOutput, Transfer};
pub use self::source::{ToolSource, ToolsRequest};
use crate::plumbing::schema;

/// The most bytes in a tool's result.
pub(crate) const MAX_OUTPUT_BYTES: usize = 1024 * 1024;
/// How long a call may take, unless its tool sets another limit.
pub(crate) const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30);

/// The names of the environment variables that a child process must not inherit.
type Secrets = Arc<[String]>;

/// The function that runs the calls of one tool.
type Handler = dyn Fn(Call, Secrets) -> ToolFuture + Send + Sync;

/// A call that is under way.
type ToolFuture = BoxFuture<'static, Result<ToolOutput, ToolError>>;

/// A tool with its settings.
///
/// If the defaults will do, pass a plain async function to [`Agent::tool`](crate::Agent::tool)
/// instead. [`ToolFn`] lists the functions that can be a tool.
///
/// ```
/// use handover::{Call, Tool};
///
/// /// Refund one charge.
/// #[derive(serde::Deserialize, schemars::JsonSchema)]
/// struct Refund {
///     charge: String,
/// }
///
/// #[derive(serde::Deserialize)]
/// struct Customer {
///     id: u64,
/// }
///
/// async fn refund(arguments: Refund, call: Call<Customer>) -> std::io::Result<String> {
///     Ok(format!("refunded {} to customer {}", arguments.charge, call.context.id))
/// }
///
/// let tool = Tool::new("refund", refund).needs_approval();
/// ```
#[derive(Clone)]
pub struct Tool {
    pub(crate) spec: Arc<ToolSpec>,
    pub(crate) timeout: Duration,
    /// The environment variables that hold the tool's keys.
    pub(crate) secrets: Vec<String>,
    /// What is wrong with the tool's schema. The team reports this with all its other problems.
    pub(crate) problem: Option<String>,
    /// Whether the tool's result may transfer the conversation.
    pub(crate) may_transfer: bool,
    handler: Arc<Handler>,
}

impl Tool {
    /// Creates a tool that has the default settings and accepts any object as its arguments.
    fn with_handler<H, Fut>(name: &str, handler: H) -> Self
    where
        H: Fn(Call, Secrets) -> Fut + Send + Sync + 'static,
        Fut: Future<Output = Result<ToolOutput, ToolError>> + Send + 'static,
    {
        let spec = ToolSpec::new(name.into(), Text::default(), schema::any_object());
        Self {
            spec: Arc::new(spec),
            timeout: DEFAULT_TIMEOUT,
            secrets: Vec::new(),
            problem: None,
            may_transfer: false,
            handler: Arc::new(move |call, secrets| handler(call, secrets).boxed()),
        }
    }

    /// Tells the model what the tool does. The default is the doc comment of its argument type.
    #[must_use]
    pub fn description(mut self, description: impl Into<Text>) -> Self {
        self.spec_mut().description = description.into();
        self
    }

    /// Sets the JSON Schema of the arguments. If it is not valid, building the team fails.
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

    /// Declares that running a call twice does no more than running it once. Such a call may run
    /// again after a crash.
    #[must_use]
    pub fn idempotent(mut self) -> Self {
        self.spec_mut().idempotent = true;
        self
    }

    /// Declares that a call is meant to run again although it equals an earlier one, as a roll of
    /// dice is. Without this, such a call gets the earlier result.
    #[must_use]
    pub fn repeatable(mut self) -> Self {
        self.spec_mut().repeatable = true;
        self
    }

    /// Suspends the run at each call, until a person approves or denies it.
    #[must_use]
    pub fn needs_approval(mut self) -> Self {
        self.spec_mut().approval = true;
        self
    }

    /// Suspends the run at each call, until the user has agreed to this question.
    ///
    /// The user agrees with a [confirming word](crate::TeamBuilder::confirm_words), or your
    /// application does so with [`Thread::confirm`](crate::Thread::confirm). That is no approval. If
    /// the tool needs both, the user is asked first.
    #[must_use]
    pub fn confirm(mut self, question: impl Into<Question>) -> Self {
        self.spec_mut().confirm = Some(question.into());
        self
    }

    /// Has a part of each successful result enter the context, as the result guardrails leave it.
    ///
    /// `sets(["customer", "plan"])` takes those fields, and `sets("customer")` takes the whole result.
    /// To set what the model must not see, use [`ToolOutput::set`].
    #[must_use]
    pub fn sets(mut self, part: impl Into<Sets>) -> Self {
        self.spec_mut().sets = Some(part.into());
        self
    }

    /// Lets end users see each call's arguments and its result, such as to draw a seat map.
    ///
    /// They stay in [redacted](crate::Event::redacted) events and outcomes. A failure does not.
    #[must_use]
    pub fn show(mut self) -> Self {
        self.spec_mut().show = true;
        self
    }

    /// Lets the tool transfer the conversation with a result such as
    /// `{"transfer_to": "billing", "reason": "…"}`.
    ///
    /// This setting is for programs and servers. A Rust function returns a [`Transfer`] instead.
    #[must_use]
    pub fn may_transfer(mut self) -> Self {
        self.may_transfer = true;
        let inner = self.handler;
        self.handler = Arc::new(move |call, secrets| {
            inner(call, secrets)
                .map_ok(ToolOutput::with_requested_transfer)
                .boxed()
        });
        self
    }

    /// Says whether the tool's function ever returns a [`Transfer`], where its type does not tell.
    ///
    /// This only decides whether the team warns of agents that nothing reaches, and of dead ends.
    #[must_use]
    pub fn expect_transfers(mut self, may_transfer: bool) -> Self {
        self.may_transfer = may_transfer;
        self
    }

    /// Sets how long a call may take. The default is 30 seconds.
    #[must_use]
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.timeout = timeout;
        self
    }

    /// Returns what the model is told of the tool, and the rules for its calls.
    pub fn spec(&self) -> &ToolSpec {
        &self.spec
    }

    /// Runs the tool. Programs that it starts do not inherit the variables that `secrets` names.
    pub(crate) fn call(&self, call: Call, secrets: Secrets) -> ToolFuture {
        (self.handler)(call, secrets)
    }

    /// Sets the schema of the arguments, or keeps the reason why there is none.
    fn with_schema(mut self, schema: Result<Schema, String>) -> Self {
        match schema {
            Ok(schema) => {
                self.spec_mut().parameters = schema;
                self.problem = None;
            }
            Err(problem) => self.problem = Some(problem),
        }
        self
    }

    fn spec_mut(&mut self) -> &mut ToolSpec {
        Arc::make_mut(&mut self.spec)
    }
}

/// One call of a tool.
///
/// A tool function whose last parameter is a `Call<YourContext>` gets the run's context as that
/// type. If the context does not fit the type, the run fails with `invalid_context`.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Call<C = Context> {
    /// The stored thread, if any.
    pub thread: Option<Name>,
    /// The run's id. For a delegate's call, that is the run which gave the task.
    pub run: Name,
    /// The agent that made the call, or whose arrival tool this is.
    pub agent: Name,
    /// The name of the tool.
    pub tool: Name,
    /// The arguments, which have been checked against the tool's schema.
    pub arguments: Json,
    /// A key that is the same for every try of this call, and for an equal call after it failed.
    /// Pass it on to services that take an idempotency key.
    pub key: Name,
    /// The run's context.
    pub context: C,
}

impl Call {
    /// Returns the same call with `context` in place of the untyped context.
    fn with_context<C>(self, context: C) -> Call<C> {
        Call {
            thread: self.thread,
            run: self.run,
            agent: self.agent,
            tool: self.tool,
            arguments: self.arguments,
            key: self.key,
            context,
        }
    }
}
