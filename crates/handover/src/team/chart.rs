//! Describes a team, for people and for programs.

use std::collections::HashMap;

use handover_core::{
    AgentSpec, Context, DelegateSpec, Filter, HandoffSpec, Instructions, Name, Text,
};
use schemars::JsonSchema;
use serde::Serialize;

use crate::team::Team;

/// An `AgentInfo` describes one agent of a team.
#[derive(Clone, Debug, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct AgentInfo {
    /// The agent's id.
    pub id: Name,
    /// What the agent is for.
    pub description: Option<Text>,
    /// The agent's first-choice model. A person has none.
    pub model: Option<Name>,
    /// Whether the agent is a person.
    pub human: bool,
    /// The agents that it can hand off to.
    pub handoffs: Vec<Link>,
    /// The agents that it can give a task to.
    pub delegates: Vec<Link>,
}

/// A `Link` is a way from one agent to another.
#[derive(Clone, Debug, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Link {
    /// The other agent.
    pub to: Name,
    /// What is special about this way, in a word or two each, such as `approval`.
    pub marks: Vec<String>,
}

impl Team {
    /// Describes the team's agents and the ways between them, the root first.
    pub fn describe(&self) -> Vec<AgentInfo> {
        self.spec().agents().map(AgentInfo::of).collect()
    }

    /// Returns a digest of the agents' prompts and models, which each run records.
    ///
    /// A [report](crate::Store::report) compares the runs of different versions.
    pub fn version(&self) -> &Name {
        self.spec().version()
    }

    /// Returns an agent's instructions under a context.
    ///
    /// It returns `None` if there is no such agent, or if the context does not fit them.
    pub fn instructions(&self, agent: &str, context: &Context) -> Option<Text> {
        match &self.find(agent)?.spec.instructions {
            Instructions::Fixed(text) => Some(text.clone()),
            Instructions::Computed(compute) => compute(context).ok().map(Text::from),
        }
    }

    /// Draws the team as a Mermaid flowchart, with delegates on dotted lines.
    pub fn mermaid(&self) -> String {
        let agents = self.describe();
        let mut lines = vec!["flowchart LR".to_owned()];

        // Mermaid would read ids such as `end` and `a--b` as syntax, so ids are only labels.
        let mut nodes = HashMap::new();
        for (number, agent) in agents.iter().enumerate() {
            let node = format!("a{number}");
            let id = &agent.id;
            if agent.human {
                lines.push(format!("    {node}([\"{id}\"])"));
            } else {
                lines.push(format!("    {node}[\"{id}\"]"));
            }
            nodes.insert(id, node);
        }

        for agent in &agents {
            let from = &nodes[&agent.id];
            for link in &agent.handoffs {
                lines.push(format!(
                    "    {from} -->{} {}",
                    link.label(),
                    nodes[&link.to]
                ));
            }
            for link in &agent.delegates {
                lines.push(format!(
                    "    {from} -.->{} {}",
                    link.label(),
                    nodes[&link.to]
                ));
            }
        }
        lines.join("\n") + "\n"
    }
}

impl AgentInfo {
    fn of(agent: &AgentSpec) -> Self {
        let model = if agent.human {
            None
        } else {
            Some(agent.model.clone())
        };
        Self {
            id: agent.id.clone(),
            description: agent.summary(),
            model,
            human: agent.human,
            handoffs: agent.handoffs.iter().map(Link::of_handoff).collect(),
            delegates: agent.delegates.iter().map(Link::of_delegate).collect(),
        }
    }
}

impl Link {
    fn of_handoff(handoff: &HandoffSpec) -> Self {
        let mut marks = Vec::new();
        if handoff.approval {
            marks.push("approval".into());
        }
        if handoff.condition.is_some() {
            marks.push("conditional".into());
        }
        if handoff.hand_back {
            marks.push("hand back".into());
        }
        if !matches!(handoff.filter, Filter::All) {
            marks.push(format!("{:?}", handoff.filter));
        }
        let to = handoff.to.clone();
        Self { to, marks }
    }

    fn of_delegate(delegate: &DelegateSpec) -> Self {
        let mut marks = Vec::new();
        if delegate.approval {
            marks.push("approval".into());
        }
        let to = delegate.to.clone();
        Self { to, marks }
    }

    /// Returns the marks as the label of a Mermaid arrow.
    fn label(&self) -> String {
        if self.marks.is_empty() {
            return String::new();
        }
        format!("|{}|", self.marks.join(", "))
    }
}
