//! The copy of a team that an evaluation runs: it routes as the team does, and does nothing else.

use std::sync::Arc;

use async_trait::async_trait;
use handover_core::{Error, Json, Reply};

use crate::model::Script;
use crate::router::{Route, RouteChoice, RouteRequest};
use crate::team::{Agent, Middleware, NextTool, Team};
use crate::tool::{Call, Tool, ToolError, ToolOutput};

/// Copies the team with a person in each specialist's place, since a person ends the run.
///
/// The specialist that holds the conversation is kept, because it decides whether to hand on.
pub(super) fn team_that_only_routes(
    team: &Team,
    holder: Option<&str>,
    router_only: bool,
) -> Result<Team, Error> {
    let mut builder = team.extend();
    for (index, agent) in builder.agents.iter_mut().enumerate() {
        let decides = index == 0 || (holder == Some(&agent.spec.id) && !agent.spec.human);
        let router = agent.router.clone();

        *agent = if !decides {
            person_in_place_of(agent)
        } else if router_only {
            without_model(agent)
        } else {
            without_delegates(agent, team)
        };
        if decides && let Some(router) = router {
            *agent = agent.clone().router(NeverAudits(router));
        }
    }

    // These runs are no real traffic, so the team's observers are not told of them.
    builder.observers.clear();
    if router_only {
        builder.middleware.clear();
    }
    builder.middleware.insert(0, Arc::new(SkipTools));
    builder.build()
}

fn without_model(original: &Agent) -> Agent {
    let no_model = Script::from_fn(|_| Ok(Reply::say("Not routed."))).forgetful();

    let mut agent = Agent::new(&original.spec.id).model(no_model);
    agent.spec.handoffs = original.spec.handoffs.clone();
    agent.spec.max_handoffs = original.spec.max_handoffs;
    agent
}

/// Copies an agent with a plain tool in place of each delegate, so that its model is still offered
/// them.
fn without_delegates(original: &Agent, team: &Team) -> Agent {
    let mut agent = original.clone();
    let delegates = std::mem::take(&mut agent.spec.delegates);

    // The tools of an agent's delegates come right after its own.
    let all_tools = team.spec().tools(&agent.spec.id);
    let of_delegates = all_tools
        .into_iter()
        .skip(agent.tools.len())
        .take(delegates.len());
    for spec in of_delegates {
        let mut tool = Tool::new(&spec.name, async || ());
        tool.spec = Arc::new(spec.clone());
        agent = agent.tool(tool);
    }
    agent
}

/// Returns a person whom the root's model cannot tell from the specialist.
fn person_in_place_of(specialist: &Agent) -> Agent {
    let person = Agent::human(&specialist.spec.id);
    match specialist.summary() {
        Some(summary) => person.description(summary),
        None => person,
    }
}

/// Middleware that gives every call a result without running it. That is all a transfer needs.
struct SkipTools;

#[async_trait]
impl Middleware for SkipTools {
    async fn tool_call(&self, _: Call, _: NextTool<'_>) -> Result<ToolOutput, ToolError> {
        Ok(Json::string("This tool is not available now. Go on without it.").into())
    }
}

/// A router that takes all of its sure cases, so that the same cases give the same figures.
struct NeverAudits(Arc<dyn Route>);

#[async_trait]
impl Route for NeverAudits {
    async fn route(&self, request: &RouteRequest) -> Option<RouteChoice> {
        let mut choice = self.0.route(request).await?;
        choice.is_audit = false;
        Some(choice)
    }

    fn reads_later_messages(&self) -> bool {
        self.0.reads_later_messages()
    }
}
