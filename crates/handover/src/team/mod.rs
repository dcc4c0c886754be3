//! Teams, and the agents, handoffs, delegates and middleware that they are built from.

mod agent;
mod agent_tool;
mod builder;
mod chart;
mod context_window;
mod delegate;
mod expiry;
mod handoff;
mod middleware;
mod notify;
mod routers;

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use handover_core::{
    AgentIndex, Context, Error, Event, Name, Problem, Status, TeamSpec, Text, WhenBusy,
};

pub use self::agent::Agent;
pub(crate) use self::agent::bad_schema;
pub use self::builder::TeamBuilder;
pub use self::chart::{AgentInfo, Link};
pub use self::context_window::ContextWindow;
pub use self::delegate::Delegate;
pub use self::handoff::Handoff;
pub(crate) use self::middleware::Layers;
pub use self::middleware::{Middleware, NextModel, NextRun, NextTool, RunInfo};
pub use self::notify::Notify;
use crate::guardrail::{Guardrail, Personal};
use crate::model::Model;

/// A function that is told of events.
pub(crate) type Observer = Arc<dyn Fn(&Event) + Send + Sync>;

const ROOT: AgentIndex = 0;

/// A `Team` is a root agent and the agents that it can hand off to.
///
/// A team is immutable and cheap to clone, so build it once and share it between tasks. Start at
/// [`Team::builder`], and then use [`Team::thread`] or [`Team::run`].
#[derive(Clone)]
pub struct Team {
    inner: Arc<Inner>,
}

struct Inner {
    /// The team as the core knows it.
    spec: TeamSpec,
    /// The team as its author gave it. Its agents are in the order of the spec's.
    builder: TeamBuilder,
    /// What each agent gets from the team as a whole, in the same order.
    resolved: Vec<ResolvedAgent>,
    guardrails: HashMap<Name, Guardrail>,
    /// The kinds of personal data that the guardrails mask and give back to tools.
    restored_kinds: Vec<Personal>,
    /// The environment variables that hold keys, which child processes must not see.
    secrets: Arc<[String]>,
}

struct ResolvedAgent {
    /// The agent's model, or else the team's, and then the agent's fallbacks.
    models: Vec<Model>,
    /// The team's middleware, and then the agent's own.
    middleware: Vec<Arc<dyn Middleware>>,
}

impl Team {
    /// Begins a team whose agents use this model unless they have their own.
    pub fn builder(model: impl Into<Model>) -> TeamBuilder {
        TeamBuilder::with_model(model.into())
    }

    /// Begins a new team with all that this one has.
    pub fn extend(&self) -> TeamBuilder {
        self.inner.builder.clone()
    }

    /// Returns the team's [name](TeamBuilder::name).
    pub fn name(&self) -> &Name {
        let name = self.inner.builder.name.as_ref();
        name.unwrap_or(&self.agent(ROOT).spec.id)
    }

    /// Returns how long a call may wait for approval.
    pub fn approval_timeout(&self) -> Duration {
        self.spec().settings().approval_timeout
    }

    /// Returns what a message does if its thread is not free, unless its sender chooses.
    pub fn when_busy(&self) -> WhenBusy {
        self.spec().settings().when_busy
    }

    /// Returns each [phrase](crate::Phrases) and guardrail's message for a user with this context,
    /// with the status that it explains.
    pub fn phrases(&self, context: &Context) -> Vec<(Status, Text)> {
        self.spec().settings().phrases.all(context)
    }

    /// Returns the ids of the team's agents, the root first.
    pub fn agents(&self) -> Vec<&str> {
        self.spec()
            .agents()
            .map(|agent| agent.id.as_str())
            .collect()
    }

    /// Returns the names of an agent's tools, delegates and transfers.
    ///
    /// The tools of a [`ToolSource`](crate::ToolSource) are not among them, since only a run lists
    /// those.
    pub fn tool_names(&self, agent: &str) -> Vec<&str> {
        let tools = self.spec().tools(agent);
        tools.into_iter().map(|tool| tool.name.as_str()).collect()
    }

    /// Returns the agents that an agent can hand off to.
    pub fn handoff_targets(&self, agent: &str) -> Vec<&str> {
        self.find(agent)
            .map(Agent::handoff_targets)
            .unwrap_or_default()
    }

    /// Returns the model with this [name](Model::name), if an agent or a guardrail uses one.
    pub fn model_named(&self, name: &str) -> Option<&Model> {
        let of_agents = self.inner.resolved.iter().flat_map(|agent| &agent.models);
        let of_judges = self
            .guardrails()
            .values()
            .filter_map(Guardrail::judge_model);
        of_agents
            .chain(of_judges)
            .find(|model| model.name() == name)
    }

    /// Returns what is allowed but probably not meant.
    ///
    /// That is an agent which nothing reaches, a dead end, or a handoff that a router has no
    /// examples for.
    pub fn warnings(&self) -> Vec<Error> {
        self.lint()
            .into_iter()
            .map(|problem| problem.error)
            .collect()
    }

    /// Returns the [warnings](Team::warnings), each with the agent and the setting that it is about.
    pub fn lint(&self) -> Vec<Problem> {
        let mut warnings = self.spec().warnings();
        for agent in self.all_agents() {
            warnings.extend(agent.router_warnings());
        }
        warnings
    }

    /// Has the team's routers load and learn now, which the first run would otherwise wait for.
    pub async fn prepare(&self) {
        for agent in self.all_agents() {
            if let Some(router) = &agent.router {
                router.prepare().await;
            }
        }
    }

    /// Stops the team's MCP servers and other tool sources, and waits until they have stopped.
    ///
    /// A later run starts them again.
    pub async fn shutdown(&self) {
        let sources = self
            .all_agents()
            .iter()
            .flat_map(|agent| &agent.tool_sources);
        join_all(sources.map(|source| source.shutdown())).await;
    }

    // What the driver needs.

    pub(crate) fn spec(&self) -> &TeamSpec {
        &self.inner.spec
    }

    #[cfg(feature = "router")]
    pub(crate) fn root(&self) -> &Agent {
        self.agent(ROOT)
    }

    pub(crate) fn agent(&self, index: AgentIndex) -> &Agent {
        &self.all_agents()[index]
    }

    /// Returns an agent's model, and then its fallbacks.
    pub(crate) fn models(&self, agent: AgentIndex) -> &[Model] {
        &self.inner.resolved[agent].models
    }

    /// Returns the middleware around an agent's model calls and tool calls, the outermost first.
    pub(crate) fn call_middleware(&self, agent: AgentIndex) -> &Layers {
        &self.inner.resolved[agent].middleware
    }

    /// Returns the middleware around every run: the team's, and then the root's.
    pub(crate) fn run_middleware(&self) -> &Layers {
        self.call_middleware(ROOT)
    }

    /// Returns the middleware around the part of a run in which an agent acts.
    pub(crate) fn agent_middleware(&self, agent: AgentIndex) -> &Layers {
        // The root's is around the whole run already.
        if agent == ROOT {
            return &[];
        }
        &self.agent(agent).middleware
    }

    pub(crate) fn observers(&self) -> &[Observer] {
        &self.inner.builder.observers
    }

    pub(crate) fn guardrails(&self) -> &HashMap<Name, Guardrail> {
        &self.inner.guardrails
    }

    pub(crate) fn restored_kinds(&self) -> &[Personal] {
        &self.inner.restored_kinds
    }

    pub(crate) fn secrets(&self) -> &Arc<[String]> {
        &self.inner.secrets
    }

    pub(crate) fn all_agents(&self) -> &[Agent] {
        &self.inner.builder.agents
    }

    /// Returns the id of the agent that has this id or alias.
    #[cfg(feature = "team-file")]
    pub(crate) fn present_id(&self, name: &Name) -> Option<&Name> {
        let mut agents = self.spec().agents();
        let agent = agents.find(|agent| agent.id == *name || agent.aliases.contains(name))?;
        Some(&agent.id)
    }

    fn find(&self, id: &str) -> Option<&Agent> {
        self.all_agents().iter().find(|agent| agent.spec.id == id)
    }
}

impl fmt::Debug for Team {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Team").field(&self.agents()).finish()
    }
}
