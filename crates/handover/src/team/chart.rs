//! A team described, for people and for programs.

use std::collections::HashMap;
use std::fmt::Write;

use handover_core::{AgentSpec, Context, Edge, Filter, Instructions, Name, Text};
use schemars::JsonSchema;
use serde::Serialize;

use crate::Team;

/// One agent of a team.
#[derive(Clone, Debug, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct AgentInfo {
    /// Its id.
    pub id: Name,
    /// What it is for.
    pub description: Option<Text>,
    /// Its first-choice model; none for a person.
    pub model: Option<Name>,
    /// Whether it is a person.
    pub human: bool,
    /// The agents that it can hand off to.
    pub handoffs: Vec<Link>,
    /// The agents that it can lend a task to.
    pub delegates: Vec<Link>,
}

/// A way from one agent to another.
#[derive(Clone, Debug, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Link {
    /// The other agent.
    pub to: Name,
    /// What is special about it, in a word or two each, such as `approval`.
    pub marks: Vec<String>,
}

impl Team {
    /// Its agents and the ways between them, the root first.
    pub fn describe(&self) -> Vec<AgentInfo> {
        self.0.blueprint.agents().map(describe).collect()
    }

    /// An agent's instructions under a context; none if there is no such agent, or the context does not fit them.
    pub fn instructions(&self, agent: &str, context: &Context) -> Option<Text> {
        match &self
            .0
            .blueprint
            .agents()
            .find(|spec| spec.id == agent)?
            .instructions
        {
            Instructions::Fixed(text) => Some(text.clone()),
            Instructions::Computed(compute) => compute(context).ok().map(Text::from),
        }
    }

    /// Its graph, as a Mermaid flowchart. Delegates are on dotted lines.
    pub fn mermaid(&self) -> String {
        // Ids such as `end` and `a--b` would be read as syntax, so they are only labels.
        let (agents, nodes): (_, HashMap<_, _>) = (
            self.describe(),
            self.agents().into_iter().zip(0..).collect(),
        );
        let mut chart = String::from("flowchart LR\n");
        for (node, agent) in agents.iter().enumerate() {
            let (open, close) = if agent.human {
                ("([", "])")
            } else {
                ("[", "]")
            };
            let _ = writeln!(chart, "    a{node}{open}\"{}\"{close}", agent.id);
        }
        for (node, agent) in agents.iter().enumerate() {
            let handoffs = agent.handoffs.iter().map(|link| ("-->", link));
            for (arrow, Link { to, marks }) in
                handoffs.chain(agent.delegates.iter().map(|link| ("-.->", link)))
            {
                let label = if marks.is_empty() {
                    String::new()
                } else {
                    format!("|{}|", marks.join(", "))
                };
                let _ = writeln!(chart, "    a{node} {arrow}{label} a{}", nodes[to.as_str()]);
            }
        }
        chart
    }
}

fn describe(agent: &AgentSpec) -> AgentInfo {
    let delegates = agent
        .delegates
        .iter()
        .map(|it| link(&it.to, [(it.approval, "approval")]));
    AgentInfo {
        id: agent.id.clone(),
        description: agent.summary(),
        model: (!agent.human).then(|| agent.model.clone()),
        human: agent.human,
        handoffs: agent.edges.iter().map(handoff).collect(),
        delegates: delegates.collect(),
    }
}

fn handoff(
    Edge {
        to,
        approval,
        condition,
        hand_back,
        filter,
        ..
    }: &Edge,
) -> Link {
    let view = (!matches!(filter, Filter::All), &*format!("{filter:?}"));
    link(
        to,
        [
            (*approval, "approval"),
            (condition.is_some(), "conditional"),
            (*hand_back, "hand back"),
            view,
        ],
    )
}

fn link<const N: usize>(to: &Name, marks: [(bool, &str); N]) -> Link {
    Link {
        to: to.clone(),
        marks: marks
            .iter()
            .filter(|(is_set, _)| *is_set)
            .map(|(_, it)| it.to_string())
            .collect(),
    }
}
