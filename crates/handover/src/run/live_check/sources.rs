//! Asks each of a team's tool sources for its tools.

use std::collections::BTreeSet;

use handover_core::{Context, Error, Name};

use super::{Finding, Tried};
use crate::team::Team;
use crate::tool::{Tool, ToolSource, ToolsRequest};

/// What stands for the name of a source that has none.
const UNNAMED: &str = "unnamed";

/// What one source has told the agents that use it. Each may be allowed other tools.
#[derive(Default)]
struct Listings {
    name: Name,
    agents: Vec<Name>,
    tool_names: BTreeSet<Name>,
    error: Option<Error>,
    warnings: Vec<Error>,
}

/// Returns a finding for each source, and all the tools of each agent in the team's order.
pub(super) async fn try_all(team: &Team) -> (Vec<Finding>, Vec<Vec<Tool>>) {
    let mut sources: Vec<Listings> = Vec::new();
    let mut tools_by_agent = Vec::new();

    for agent in team.all_agents() {
        let id = agent.spec.id.clone();
        let request = ToolsRequest::new(id, Context::default(), team.secrets().clone());

        let mut tools = agent.tools.clone();
        for source in &agent.tool_sources {
            let listings = listings_of(source.as_ref(), &mut sources);
            tools.extend(listings.ask(source.as_ref(), &request).await);
        }
        tools_by_agent.push(tools);
    }

    let findings = sources.into_iter().map(Listings::into_finding).collect();
    (findings, tools_by_agent)
}

/// Returns the entry of a source. One that has no name cannot be known again, and gets a new one.
fn listings_of<'a>(source: &dyn ToolSource, sources: &'a mut Vec<Listings>) -> &'a mut Listings {
    let known = sources
        .iter()
        .position(|listings| source.name() == Some(&listings.name));
    match known {
        Some(position) => &mut sources[position],
        None => sources.push_mut(Listings {
            name: source.name().unwrap_or(UNNAMED).into(),
            ..Listings::default()
        }),
    }
}

impl Listings {
    /// Returns the source's tools for one agent, or none if the source fails.
    async fn ask(&mut self, source: &dyn ToolSource, request: &ToolsRequest) -> Vec<Tool> {
        self.agents.push(request.agent.clone());
        // A server that hangs would be waited for once for each agent.
        if self.error.is_some() {
            return Vec::new();
        }

        let tools = match source.tools(request).await {
            Ok(tools) => tools,
            Err(error) => {
                self.error = Some(error);
                return Vec::new();
            }
        };
        let names = tools.iter().map(|tool| tool.spec.name.clone());
        self.tool_names.extend(names);

        for warning in source.warnings(request).await {
            let is_same = |known: &Error| known.message() == warning.message();
            if !self.warnings.iter().any(is_same) {
                self.warnings.push(warning);
            }
        }
        tools
    }

    fn into_finding(self) -> Finding {
        let result = match (self.error, self.tool_names.len()) {
            (Some(error), _) => Err(error),
            (None, 1) => Ok("it offers 1 tool".into()),
            (None, count) => Ok(format!("it offers {count} tools")),
        };
        let mut finding = Finding::new(Tried::ToolSource, self.name, self.agents, result);
        finding.warnings = self.warnings;
        finding
    }
}
