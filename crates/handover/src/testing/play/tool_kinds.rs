//! What the names of a team's tools stand for.

use std::collections::BTreeMap;

use handover_core::{Name, Schema};

use crate::team::Team;
use crate::tool::Tool;

/// The tools of all of a team's agents, by name. Those of sources are not among them.
pub(crate) struct ToolKinds(BTreeMap<Name, ToolKind>);

pub(crate) enum ToolKind {
    Tool(Box<Tool>),
    Delegate,
    /// The tool transfers the conversation to this agent.
    Transfer(Name),
}

impl ToolKinds {
    pub fn of(team: &Team) -> Self {
        let mut kinds = Self(BTreeMap::new());
        for agent in team.all_agents() {
            // An agent's own tools come first, then those of its delegates, then its transfers.
            let names = team.tool_names(&agent.spec.id);
            let mut names = names.into_iter().skip(agent.tools.len());
            for name in names.by_ref().take(agent.spec.delegates.len()) {
                kinds.0.insert(name.into(), ToolKind::Delegate);
            }
            for (name, handoff) in names.zip(&agent.spec.handoffs) {
                let transfer = ToolKind::Transfer(handoff.to.clone());
                kinds.0.insert(name.into(), transfer);
            }
            kinds.extend(agent.tools.iter().chain(&agent.arrival_tool).cloned());
        }
        kinds
    }

    pub fn extend(&mut self, tools: impl IntoIterator<Item = Tool>) {
        for tool in tools {
            let name = tool.spec.name.clone();
            self.0.insert(name, ToolKind::Tool(Box::new(tool)));
        }
    }

    pub fn get(&self, name: &str) -> Option<&ToolKind> {
        self.0.get(name)
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.0.keys().map(Name::as_str)
    }

    /// Returns the schema of a tool's arguments, unless it is a delegate's or a transfer's.
    pub fn parameters(&self, name: &str) -> Option<&Schema> {
        match self.get(name)? {
            ToolKind::Tool(tool) => Some(&tool.spec.parameters),
            _ => None,
        }
    }

    /// Returns the agent that a tool transfers to, if it is a handoff's.
    pub fn receiver(&self, name: &str) -> Option<&Name> {
        match self.get(name)? {
            ToolKind::Transfer(receiver) => Some(receiver),
            _ => None,
        }
    }
}
