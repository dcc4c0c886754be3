//! The copy of a team that an evaluation runs: it routes as the team does, and does nothing else.

use std::sync::Arc;

use async_trait::async_trait;
use handover_core::{Error, Json, Reply};

use crate::model::Script;
use crate::run::stand_ins::{StandIns, with_stand_ins};
use crate::team::{Agent, Team};
use crate::tool::{Call, ToolError, ToolOutput};

/// Copies the team with a person in each specialist's place, since a person ends the run.
///
/// The specialist that holds the conversation is kept, because it decides whether to hand on.
pub(super) fn team_that_only_routes(
    team: &Team,
    holder: Option<&str>,
    router_only: bool,
) -> Result<Team, Error> {
    let mut builder = with_stand_ins(team, Arc::new(Unavailable));
    for (index, agent) in builder.agents.iter_mut().enumerate() {
        let decides = index == 0 || (holder == Some(&agent.spec.id) && !agent.spec.human);
        if !decides {
            *agent = person_in_place_of(agent);
        } else if router_only {
            *agent = without_model(agent);
        }
    }

    if router_only {
        builder.middleware.clear();
    }
    builder.build()
}

fn without_model(original: &Agent) -> Agent {
    let no_model = Script::from_fn(|_| Ok(Reply::say("Not routed."))).forgetful();

    let mut agent = Agent::new(&original.spec.id).model(no_model);
    agent.spec.handoffs = original.spec.handoffs.clone();
    agent.spec.max_handoffs = original.spec.max_handoffs;
    agent.spec.router = original.spec.router;
    agent.router = original.router.clone();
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

/// Stand-ins that ask the model to go on without any tool or delegate.
struct Unavailable;

#[async_trait]
impl StandIns for Unavailable {
    async fn answer(&self, _: &Call) -> Option<Result<ToolOutput, ToolError>> {
        let result = Json::string("This tool is not available now. Go on without it.");
        Some(Ok(result.into()))
    }

    fn replace_delegate(&self, _: &str) -> bool {
        true
    }
}
