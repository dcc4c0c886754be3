//! Building a team, and the ways into a run.

mod agent;
mod agent_tool;
mod chart;
mod delegate;
mod handoff;
mod middleware;
mod notify;

pub use self::agent::Agent;
pub use self::chart::{AgentInfo, Link};
pub use self::delegate::Delegate;
pub use self::handoff::Handoff;
pub use self::middleware::{ContextWindow, Middleware, NextModel, NextRun, NextTool, RunInfo};
pub use self::notify::Notify;

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use handover_core::{
    Blueprint, Error, MixedCalls, Name, OnToolError, Problem, Record, Settings, UserMessage,
};

use crate::{Guardrail, Model, Run, Sending, Store, Thread, Workflow};

/// A root agent and the agents that it can hand off to. It is immutable, cheap to clone, and shared between tasks.
#[derive(Clone)]
pub struct Team(pub(crate) Arc<Inner>);

pub(crate) struct Inner {
    pub blueprint: Blueprint,
    /// As it was given, with the agents in the blueprint's order.
    pub source: TeamBuilder,
    /// For each agent, its model and then its fallbacks.
    pub models: Vec<Vec<Model>>,
    pub guardrails: HashMap<Name, Guardrail>,
    /// The environment variables that hold keys, which child processes must not see.
    pub secrets: Arc<[String]>,
}

impl Team {
    /// Begins a team whose agents use this model unless they have their own.
    pub fn builder(model: impl Into<Model>) -> TeamBuilder {
        TeamBuilder {
            model: Some(model.into()),
            ..TeamBuilder::default()
        }
    }

    /// Begins a new team with all that this one has.
    pub fn extend(&self) -> TeamBuilder {
        self.0.source.clone()
    }

    /// Answers one message and stores nothing.
    pub fn run(&self, message: impl Into<UserMessage>) -> Run<Sending> {
        Run::sending(self.clone(), None, message.into())
    }

    /// A conversation in a store. It comes into being with its first message.
    pub fn thread(&self, store: &Store, id: &str) -> Thread {
        Thread::new(self.clone(), store.clone(), id)
    }

    /// A workflow in a store. Under the same id it skips the steps that have finished before.
    pub fn workflow(&self, store: &Store, id: &str) -> Workflow {
        Workflow::new(self.clone(), store.clone(), id)
    }

    /// Goes on from the [`log`](crate::Outcome::log) of a run that had no store, such as a suspended one. Nothing
    /// stops two copies of a log from both going on, so it is for you to do that only once.
    pub fn carry(&self, log: &[Record]) -> Result<Thread, Error> {
        Thread::carrying(self.clone(), log)
    }

    /// The ids of its agents, the root first.
    pub fn agents(&self) -> Vec<&str> {
        self.0
            .blueprint
            .agents()
            .map(|agent| agent.id.as_str())
            .collect()
    }

    /// The names of an agent's tools, delegates and transfers. Those of MCP servers are known only once they run.
    pub fn tool_names(&self, agent: &str) -> Vec<&str> {
        self.0
            .blueprint
            .tools(agent)
            .map(|tool| tool.name.as_str())
            .collect()
    }

    /// The agents that an agent can hand off to.
    pub fn handoff_targets(&self, agent: &str) -> Vec<&str> {
        let agent = self.0.blueprint.agents().find(|spec| spec.id == agent);
        agent
            .into_iter()
            .flat_map(|agent| &agent.edges)
            .map(|edge| edge.to.as_str())
            .collect()
    }

    /// What is allowed but probably not meant: agents that nothing reaches, dead ends, and handoffs that a router has
    /// no examples for.
    pub fn warnings(&self) -> Vec<Error> {
        self.lint()
            .into_iter()
            .map(|problem| problem.error)
            .collect()
    }

    /// As [`Team::warnings`], each with the agent and the setting that it is about.
    pub fn lint(&self) -> Vec<Problem> {
        let found = self.0.blueprint.warnings().into_iter();
        #[cfg(feature = "router")]
        let found = found.chain(
            self.0
                .source
                .agents
                .iter()
                .flat_map(|agent| agent.router.iter().flat_map(|it| it.warnings(&agent.spec))),
        );
        found.collect()
    }

    /// Has its routers load their model and learn now, which the first run would otherwise wait for.
    pub async fn prepare(&self) {
        #[cfg(feature = "router")]
        for router in self.0.source.agents.iter().flat_map(|agent| &agent.router) {
            router.prepare().await;
        }
    }

    /// Stops its MCP servers, and waits until they are gone. A later run starts them again.
    pub async fn shutdown(&self) {
        #[cfg(feature = "mcp")]
        futures_util::future::join_all(
            self.0
                .source
                .agents
                .iter()
                .flat_map(|it| &it.servers)
                .map(|it| it.stop()),
        )
        .await;
    }
}

impl fmt::Debug for Team {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Team").field(&self.agents()).finish()
    }
}

/// A team in the making. The default has no model, so that each agent needs its own.
#[derive(Clone, Default)]
#[must_use]
pub struct TeamBuilder {
    pub(crate) model: Option<Model>,
    pub(crate) agents: Vec<Agent>,
    pub(crate) settings: Settings,
    pub(crate) notify: Option<Notify>,
    /// Variables that hold keys although no agent uses them.
    pub(crate) secrets: Vec<String>,
}

impl TeamBuilder {
    /// Adds the agent that each thread starts with. Without one, that is the first agent.
    pub fn root(mut self, agent: Agent) -> Self {
        self.agents.insert(0, agent);
        self
    }

    /// Adds an agent.
    pub fn agent(mut self, agent: Agent) -> Self {
        self.agents.push(agent);
        self
    }

    /// Changes an agent that was added before, such as to give it a handoff to a new one. If there is none with this
    /// id, a new one is added.
    pub fn update(mut self, id: &str, change: impl FnOnce(Agent) -> Agent) -> Self {
        match self.agents.iter_mut().find(|agent| agent.spec.id == id) {
            Some(agent) => *agent = change(std::mem::take(agent)),
            None => self.agents.push(change(Agent::new(id))),
        }
        self
    }

    /// The most model calls in a run: 10 by default.
    pub fn max_turns(mut self, turns: usize) -> Self {
        self.settings.max_turns = turns;
        self
    }

    /// The most transfers in a run: 5 by default.
    pub fn max_handoffs(mut self, handoffs: usize) -> Self {
        self.settings.max_handoffs = handoffs;
        self
    }

    /// What the names of transfer tools begin with: `transfer_to_` by default.
    pub fn transfer_prefix(mut self, prefix: &str) -> Self {
        self.settings.transfer_prefix = prefix.into();
        self
    }

    /// What becomes of a transfer beside other calls.
    pub fn mixed_calls(mut self, policy: MixedCalls) -> Self {
        self.settings.mixed_calls = policy;
        self
    }

    /// Shows a receiver the call that transferred to it. That is off by default, since models tend to repeat it.
    pub fn show_transfers(mut self, show: bool) -> Self {
        self.settings.show_transfers = show;
        self
    }

    /// What becomes of a tool's error, panic or timeout.
    pub fn on_tool_error(mut self, policy: OnToolError) -> Self {
        self.settings.on_tool_error = policy;
        self
    }

    /// How long a call may wait for approval: 24 hours by default.
    pub fn approval_timeout(mut self, timeout: Duration) -> Self {
        self.settings.approval_timeout = timeout;
        self
    }

    /// Has a URL told whenever a stored thread needs an approval or a person.
    pub fn notify(mut self, notify: Notify) -> Self {
        self.secrets.extend(notify.variables());
        self.notify = Some(notify);
        self
    }

    /// Checks the team, and reports all that is wrong with it at once.
    pub fn build(self) -> Result<Team, Error> {
        self.try_build().map_err(|problems| {
            Error::from_problems(problems.into_iter().map(|problem| problem.error).collect())
        })
    }

    /// Keeps this environment variable from the programs that the team starts.
    pub fn secret_variable(mut self, name: &str) -> Self {
        self.secrets.push(name.into());
        self
    }

    /// As [`TeamBuilder::build`], and gives each problem with the agent and the setting that it is about.
    pub fn try_build(mut self) -> Result<Team, Vec<Problem>> {
        let mut problems: Vec<_> = self.agents.iter_mut().flat_map(Agent::problems).collect();
        let (mut specs, mut models, mut guardrails) = (Vec::new(), Vec::new(), HashMap::new());
        let mut secrets = self.secrets.clone();
        secrets.extend(crate::model::provider::key_variables().map(String::from));
        for agent in &self.agents {
            let (mut spec, id) = (agent.spec.clone(), &agent.spec.id);
            let first = agent.model.as_ref().or(self.model.as_ref());
            match first {
                Some(model) => spec.model = model.name().clone(),
                None if spec.human => {}
                None => problems.push(Problem::new(
                    id,
                    "",
                    format!("`{id}` has no model"),
                    "give it or the team one",
                )),
            }
            for guardrail in &agent.guardrails {
                let name = &guardrail.name;
                if !guardrails
                    .entry(name.clone())
                    .or_insert_with(|| guardrail.clone())
                    .is_clone_of(guardrail)
                {
                    let hint = "to use one guardrail twice, clone it; otherwise rename one";
                    problems.push(Problem::new(
                        id,
                        name,
                        format!("two guardrails are named `{name}`"),
                        hint,
                    ));
                }
            }
            let chain: Vec<_> = first
                .into_iter()
                .chain(&agent.fallback_models)
                .cloned()
                .collect();
            secrets.extend(
                chain
                    .iter()
                    .flat_map(|model| model.secrets.iter().cloned())
                    .chain(agent.secrets()),
            );
            models.push(chain);
            specs.push(spec);
        }
        secrets.sort_unstable();
        secrets.dedup();
        match Blueprint::new(self.settings.clone(), specs) {
            Ok(blueprint) if problems.is_empty() => Ok(Team(Arc::new(Inner {
                blueprint,
                source: self,
                models,
                guardrails,
                secrets: secrets.into(),
            }))),
            result => Err(problems
                .into_iter()
                .chain(result.err().into_iter().flatten())
                .collect()),
        }
    }
}
