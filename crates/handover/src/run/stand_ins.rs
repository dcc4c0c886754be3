//! The copy of a team that evaluations, tests and replays run.
//!
//! Its models are offered the same tools under the same rules, and its guardrails and middleware
//! are the team's own. But its tools do not run, and its runs are no traffic: no observer hears of
//! them, and no router learns from them.

use std::sync::Arc;

use async_trait::async_trait;
use handover_core::{Error, ToolSpec};

use crate::router::{Route, RouteChoice, RouteRequest};
use crate::team::{Agent, Team, TeamBuilder};
use crate::tool::{Call, Tool, ToolError, ToolOutput, ToolSource, ToolsRequest};

/// `StandIns` answer calls in place of a team's tools.
#[async_trait]
pub(crate) trait StandIns: Send + Sync + 'static {
    /// Returns what a call comes to, or `None` to have the real tool run.
    async fn answer(&self, call: &Call) -> Option<Result<ToolOutput, ToolError>>;

    /// Returns whether the delegate behind this tool is stood in for too. If not, it does its task.
    fn replace_delegate(&self, tool: &str) -> bool;
}

/// Begins a copy of the team in which `stand_ins` get every call to a tool.
pub(crate) fn with_stand_ins(team: &Team, stand_ins: Arc<dyn StandIns>) -> TeamBuilder {
    let replacer = Replacer {
        stand_ins,
        secrets: team.secrets().clone(),
    };

    let mut builder = team.extend();
    for agent in &mut builder.agents {
        *agent = replacer.agent(std::mem::take(agent), team);
    }
    builder.observers.clear();
    builder
}

/// Makes the copies of agents and tools.
#[derive(Clone)]
struct Replacer {
    stand_ins: Arc<dyn StandIns>,
    /// The variables that the programs of real tools must not inherit.
    secrets: Arc<[String]>,
}

impl Replacer {
    fn agent(&self, agent: Agent, team: &Team) -> Agent {
        let mut agent = self.turn_delegates_into_tools(agent, team);
        for tool in agent.tools.iter_mut().chain(&mut agent.arrival_tool) {
            *tool = self.tool(tool);
        }
        for source in &mut agent.tool_sources {
            *source = Arc::new(ReplacedSource {
                real: Arc::clone(source),
                replacer: self.clone(),
            });
        }
        match agent.router.clone() {
            Some(router) => agent.router(SteadyRouter(router)),
            None => agent,
        }
    }

    /// Puts a plain tool in place of each delegate that is stood in for.
    fn turn_delegates_into_tools(&self, mut agent: Agent, team: &Team) -> Agent {
        let delegates = std::mem::take(&mut agent.spec.delegates);

        // The tools of an agent's delegates come right after its own.
        let all_tools = team.spec().tools(&agent.spec.id);
        let of_delegates = all_tools.into_iter().skip(agent.tools.len());
        for (delegate, spec) in delegates.into_iter().zip(of_delegates) {
            if self.stand_ins.replace_delegate(&spec.name) {
                agent = agent.tool(tool_that_does_nothing(spec));
            } else {
                agent.spec.delegates.push(delegate);
            }
        }
        agent
    }

    /// Returns a tool that neither a model nor the engine can tell from the real one.
    fn tool(&self, real: &Tool) -> Tool {
        let state = Arc::new((self.clone(), real.clone()));
        let mut tool = Tool::new(&real.spec.name, move |call: Call| {
            let state = Arc::clone(&state);
            async move {
                let (replacer, real) = &*state;
                replacer.answer(call, real).await
            }
        });

        tool.spec = Arc::clone(&real.spec);
        tool.timeout = real.timeout;
        tool.secrets.clone_from(&real.secrets);
        tool.problem.clone_from(&real.problem);
        tool.may_transfer = real.may_transfer;
        tool
    }

    async fn answer(&self, call: Call, real: &Tool) -> Result<ToolOutput, ToolError> {
        let Some(answer) = self.stand_ins.answer(&call).await else {
            return real.call(call, self.secrets.clone()).await;
        };

        let output = answer?;
        if real.may_transfer && output.transfer.is_none() {
            return Ok(output.with_requested_transfer());
        }
        Ok(output)
    }
}

fn tool_that_does_nothing(spec: &ToolSpec) -> Tool {
    let mut tool = Tool::new(&spec.name, async || ());
    tool.spec = Arc::new(spec.clone());
    tool
}

/// A source that is still asked for its list of tools, since the model must be told of them.
struct ReplacedSource {
    real: Arc<dyn ToolSource>,
    replacer: Replacer,
}

impl ReplacedSource {
    fn replace_all(&self, tools: &[Tool]) -> Vec<Tool> {
        tools.iter().map(|tool| self.replacer.tool(tool)).collect()
    }
}

#[async_trait]
impl ToolSource for ReplacedSource {
    async fn tools(&self, request: &ToolsRequest) -> Result<Vec<Tool>, Error> {
        let tools = self.real.tools(request).await?;
        Ok(self.replace_all(&tools))
    }

    async fn tools_after_calls(&self, request: &ToolsRequest) -> Option<Vec<Tool>> {
        let tools = self.real.tools_after_calls(request).await?;
        Some(self.replace_all(&tools))
    }

    fn name(&self) -> Option<&str> {
        self.real.name()
    }

    fn secret_variables(&self) -> Vec<String> {
        self.real.secret_variables()
    }
}

/// A router that neither learns nor audits, so that the same message always goes the same way.
struct SteadyRouter(Arc<dyn Route>);

#[async_trait]
impl Route for SteadyRouter {
    async fn route(&self, request: &RouteRequest) -> Option<RouteChoice> {
        let mut choice = self.0.route(request).await?;
        choice.is_audit = false;
        Some(choice)
    }

    fn reads_later_messages(&self) -> bool {
        self.0.reads_later_messages()
    }
}
