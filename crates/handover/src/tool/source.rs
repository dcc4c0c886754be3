//! Tools that are known only once a run needs them.

use async_trait::async_trait;
use handover_core::{Context, Error, Name};

use crate::tool::{Secrets, Tool};

/// A source of tools that are listed while the team runs, and not when it is built.
///
/// An MCP server is one such source. A table of tools in your database could be another.
///
/// ```
/// use handover::{Error, Tool, ToolSource, ToolsRequest, async_trait};
///
/// #[derive(serde::Deserialize)]
/// struct Customer {
///     plan: String,
/// }
///
/// /// Offers a callback to paying customers only.
/// struct PlanTools;
///
/// #[async_trait]
/// impl ToolSource for PlanTools {
///     async fn tools(&self, request: &ToolsRequest) -> Result<Vec<Tool>, Error> {
///         let customer: Customer = request.context.read()?;
///         if customer.plan == "free" {
///             return Ok(Vec::new());
///         }
///         Ok(vec![Tool::new("book_callback", || async { "booked" })])
///     }
/// }
/// ```
#[async_trait]
pub trait ToolSource: Send + Sync + 'static {
    /// Returns the tools to offer to an agent's model.
    ///
    /// This method is called each time that a run reaches the agent, so cache anything that is
    /// slow to fetch. An error fails the run.
    async fn tools(&self, request: &ToolsRequest) -> Result<Vec<Tool>, Error>;

    /// Returns the tools anew after a reply has called tools from sources, or `None` to keep them.
    ///
    /// With this, one tool can open others within a run, as signing in may.
    async fn tools_after_calls(&self, _request: &ToolsRequest) -> Option<Vec<Tool>> {
        None
    }

    /// Returns the source's name.
    ///
    /// If one of its tools has the name of another of the agent's, it is offered with this name and
    /// `_` before its own. Without a name for the source, the run fails.
    fn name(&self) -> Option<&str> {
        None
    }

    /// Returns what is allowed but probably not meant, such as a dangerous tool with no approval.
    async fn warnings(&self, _request: &ToolsRequest) -> Vec<Error> {
        Vec::new()
    }

    /// Releases what the source holds, such as processes and connections.
    ///
    /// [`Team::shutdown`](crate::Team::shutdown) calls this method. A later run may still ask for
    /// tools.
    async fn shutdown(&self) {}

    /// Returns the environment variables that hold the source's keys. The programs that the team
    /// starts do not inherit them.
    fn secret_variables(&self) -> Vec<String> {
        Vec::new()
    }
}

/// The agent and the run that a [`ToolSource`] is asked to list its tools for.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ToolsRequest {
    /// The agent that will be offered the tools.
    pub agent: Name,
    /// The run's context.
    pub context: Context,
    /// The environment variables that a child process must not inherit.
    #[cfg_attr(
        not(feature = "mcp"),
        expect(
            dead_code,
            reason = "only an MCP server starts a process to list tools"
        )
    )]
    pub(super) secrets: Secrets,
}

impl ToolsRequest {
    pub(crate) fn new(agent: Name, context: Context, secrets: Secrets) -> Self {
        Self {
            agent,
            context,
            secrets,
        }
    }
}
