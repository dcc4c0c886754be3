//! An agent within its team, with its kind and the tools for its handoffs and delegates.

use std::collections::HashMap;
use std::sync::Arc;

use crate::context::Context;
use crate::error::Error;
use crate::team::AgentIndex;
use crate::team::schema::Schema;
use crate::team::settings::Settings;
use crate::team::spec::{AgentSpec, DelegateSpec, HandoffSpec};
use crate::team::tool::ToolSpec;
use crate::text::{Name, Text};

/// The summary of each agent, by its id. Handoffs and delegates describe their targets with it.
pub(super) type Summaries = HashMap<Name, Text>;

/// A `Member` is an agent within its team.
pub(crate) struct Member {
    pub spec: AgentSpec,
    pub index: AgentIndex,
    pub kind: AgentKind,
    pub handoffs: Vec<Handoff>,
    pub delegates: Vec<Delegate>,
    /// Whether handoffs lead to this agent from the root.
    pub is_reachable: bool,
}

/// What an agent does with a message.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum AgentKind {
    /// A model, which may answer the user.
    Answering,
    /// A model that must transfer. If it does not, the handoff to `fallback` is taken.
    Routing { fallback: Option<Name> },
    /// A person, for whom messages are only stored.
    Human,
}

/// A handoff, with the tool that a model calls to take it.
pub(crate) struct Handoff {
    pub spec: HandoffSpec,
    pub tool: Arc<ToolSpec>,
}

/// A delegate, with the tool that a model calls to give it a task.
pub(crate) struct Delegate {
    pub spec: DelegateSpec,
    pub tool: Arc<ToolSpec>,
}

impl Member {
    pub(super) fn new(
        spec: AgentSpec,
        index: AgentIndex,
        settings: &Settings,
        summaries: &Summaries,
    ) -> Self {
        let handoffs = spec
            .handoffs
            .iter()
            .map(|handoff| Handoff::new(handoff, settings, summaries))
            .collect();
        let delegates = spec
            .delegates
            .iter()
            .map(|delegate| Delegate::new(delegate, summaries))
            .collect();

        Self {
            kind: AgentKind::of(&spec),
            spec,
            index,
            handoffs,
            delegates,
            is_reachable: false,
        }
    }

    pub fn id(&self) -> &Name {
        &self.spec.id
    }

    pub fn is_human(&self) -> bool {
        self.kind == AgentKind::Human
    }

    /// Returns the agent's id and then its aliases.
    pub fn names(&self) -> impl Iterator<Item = &Name> {
        std::iter::once(self.id()).chain(&self.spec.aliases)
    }

    /// Returns the agent's own tools, then those of its delegates, then those of its handoffs.
    pub fn tools(&self) -> impl Iterator<Item = &Arc<ToolSpec>> {
        let delegates = self.delegates.iter().map(|delegate| &delegate.tool);
        let handoffs = self.handoffs.iter().map(|handoff| &handoff.tool);
        self.spec.tools.iter().chain(delegates).chain(handoffs)
    }

    /// Returns the name of the agent's model at this index: its own, and then its fallbacks.
    pub fn model(&self, index: usize) -> Option<&Name> {
        match index {
            0 => Some(&self.spec.model),
            _ => self.spec.fallback_models.get(index - 1),
        }
    }

    /// Returns the agent's first handoff to `target`, if it has one.
    pub fn handoff_to(&self, target: &str) -> Option<&Handoff> {
        self.handoffs.iter().find(|handoff| handoff.to() == target)
    }
}

impl AgentKind {
    fn of(spec: &AgentSpec) -> Self {
        if spec.human {
            Self::Human
        } else if spec.must_route {
            Self::Routing {
                fallback: spec.fallback.clone(),
            }
        } else {
            Self::Answering
        }
    }
}

impl Handoff {
    fn new(spec: &HandoffSpec, settings: &Settings, summaries: &Summaries) -> Self {
        let to = &spec.to;
        let name = match &spec.tool_name {
            Some(name) => name.clone(),
            None => format!("{}{to}", settings.transfer_prefix).into(),
        };
        let description = match spec.description.as_ref().or(summaries.get(to)) {
            Some(description) => description.clone(),
            None => format!("Hand the conversation to {to}.").into(),
        };

        let parameters = spec.input.clone().unwrap_or_else(Schema::optional_reason);
        let tool = ToolSpec {
            idempotent: true,
            repeatable: true,
            approval: spec.approval,
            ..ToolSpec::new(name, description, parameters)
        };
        Self {
            spec: spec.clone(),
            tool: Arc::new(tool),
        }
    }

    /// Returns the receiver's id.
    pub fn to(&self) -> &Name {
        &self.spec.to
    }

    /// Returns whether the handoff's condition holds, or true if it has none.
    pub fn condition_holds(&self, context: &Context) -> Result<bool, Error> {
        let Some(condition) = &self.spec.condition else {
            return Ok(true);
        };
        condition(context).map_err(|error| {
            error.within(format!("the condition of the handoff to `{}`", self.to()))
        })
    }
}

impl Delegate {
    fn new(spec: &DelegateSpec, summaries: &Summaries) -> Self {
        let to = &spec.to;
        let name = match &spec.tool_name {
            Some(name) => name.clone(),
            None => format!("ask_{to}").into(),
        };
        let description = spec.description.clone().unwrap_or_else(|| {
            let summary = summaries.get(to).map_or("", Text::as_str);
            let description = format!("Give {to} a task, and get its report back. {summary}");
            description.trim_end().into()
        });

        let parameters = spec.task.clone().unwrap_or_else(Schema::plain_task);
        let tool = ToolSpec {
            // After a crash the delegate goes on from its own records, and repeats nothing.
            idempotent: true,
            repeatable: true,
            approval: spec.approval,
            ..ToolSpec::new(name, description, parameters)
        };
        Self {
            spec: spec.clone(),
            tool: Arc::new(tool),
        }
    }
}
