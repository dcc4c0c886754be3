//! A team as the core knows it: names, rules and pure functions. Models, tools and guardrails stay with the driver.

mod schema;
mod validate;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use rustc_hash::FxHashMap;
use schemars::JsonSchema;
use serde::Deserialize;

pub use self::schema::Schema;
pub(crate) use self::schema::read_plain_task;
pub use self::validate::{Problem, is_portable_tool_name};
use crate::text::listed;
use crate::{Code, Context, ContextFn, Error, Filter, Name, Text};

/// The rules of a whole team.
#[derive(Clone, Debug)]
pub struct Settings {
    /// Model calls in one run.
    pub max_turns: usize,
    /// Transfers in one run.
    pub max_handoffs: usize,
    /// What the name of a transfer tool begins with.
    pub transfer_prefix: Name,
    /// What becomes of a transfer beside other calls.
    pub mixed_calls: MixedCalls,
    /// Whether a receiver sees the call that transferred to it.
    pub show_transfers: bool,
    /// What becomes of a tool's error.
    pub on_tool_error: OnToolError,
    /// How long a call may wait for approval.
    pub approval_timeout: Duration,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            max_turns: 10,
            max_handoffs: 5,
            transfer_prefix: "transfer_to_".into(),
            mixed_calls: MixedCalls::default(),
            show_transfers: false,
            on_tool_error: OnToolError::default(),
            approval_timeout: Duration::from_secs(24 * 60 * 60),
        }
    }
}

/// What becomes of a transfer beside other calls in one reply.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum MixedCalls {
    /// The other calls run first, then the transfer is applied.
    #[default]
    Settle,
    /// Every call gets an error, and the agent is asked again.
    Refuse,
}

/// What becomes of a tool's error, panic or timeout.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum OnToolError {
    /// The model reads it as the result.
    #[default]
    Report,
    /// The run fails.
    Fail,
}

/// Who gets the next message once an agent has answered.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum AfterAnswer {
    /// That agent.
    #[default]
    Stay,
    /// The root.
    Return,
}

/// An agent's system prompt.
#[derive(Clone)]
pub enum Instructions {
    /// The same in every run.
    Fixed(Text),
    /// Worked out when the agent is reached.
    Computed(ContextFn<String>),
}

impl Default for Instructions {
    fn default() -> Self {
        Self::Fixed(Text::default())
    }
}

/// A tool as a model is told of it, and the rules for calling it.
#[derive(Clone, Debug)]
pub struct ToolSpec {
    /// Its name.
    pub name: Name,
    /// What it does.
    pub description: Text,
    /// The shape of its arguments.
    pub parameters: Schema,
    /// Whether running it twice does no more than running it once.
    pub idempotent: bool,
    /// Whether each call needs approval.
    pub approval: bool,
}

/// A handoff that an agent may make.
#[derive(Clone, Default)]
#[expect(missing_docs, reason = "described on the builder, `handover::Handoff`")]
pub struct Edge {
    pub to: Name,
    pub tool_name: Option<Name>,
    pub description: Option<Text>,
    pub note: Option<Text>,
    pub filter: Filter,
    pub input: Option<Schema>,
    pub condition: Option<ContextFn<bool>>,
    pub hand_back: bool,
    pub approval: bool,
}

/// An agent that another may lend a task to.
#[derive(Clone, Default)]
#[expect(
    missing_docs,
    reason = "described on the builder, `handover::Delegate`"
)]
pub struct DelegateSpec {
    pub to: Name,
    pub tool_name: Option<Name>,
    pub description: Option<Text>,
    pub task: Option<Schema>,
    pub approval: bool,
}

/// A guardrail on an agent's calls.
#[derive(Clone, Debug)]
pub struct ToolGuard {
    /// The guardrail's name.
    pub guardrail: Name,
    /// The tools that it covers; all, transfers included, if empty.
    pub tools: Vec<Name>,
}

/// One agent. Guardrails are given by name.
#[derive(Clone, Default)]
#[expect(missing_docs, reason = "described on the builder, `handover::Agent`")]
pub struct AgentSpec {
    pub id: Name,
    pub description: Option<Text>,
    pub instructions: Instructions,
    /// The name of its first-choice model.
    pub model: Name,
    pub tools: Vec<Arc<ToolSpec>>,
    /// It has further tools, which the driver must ask a server for.
    pub has_remote_tools: bool,
    pub edges: Vec<Edge>,
    pub delegates: Vec<DelegateSpec>,
    pub has_router: bool,
    pub input_guardrails: Vec<Name>,
    pub output_guardrails: Vec<Name>,
    pub tool_guardrails: Vec<ToolGuard>,
    pub output: Option<Schema>,
    pub max_turns: Option<usize>,
    pub max_handoffs: Option<usize>,
    pub must_route: bool,
    pub fallback: Option<Name>,
    pub after_answer: AfterAnswer,
    pub aliases: Vec<Name>,
    pub human: bool,
}

/// An agent within its team.
pub(crate) struct Member {
    pub spec: AgentSpec,
    pub index: usize,
    /// The tool of each edge.
    pub transfers: Vec<Arc<ToolSpec>>,
    /// The tool of each delegate.
    pub asks: Vec<Arc<ToolSpec>>,
    /// Handoffs lead to it from the root.
    pub reachable: bool,
}

/// A valid team.
pub struct Blueprint {
    settings: Settings,
    /// The root comes first.
    members: Vec<Member>,
    /// By id and by alias.
    by_name: FxHashMap<Name, usize>,
}

impl Blueprint {
    /// Checks a team whose root is the first agent, and reports every problem at once.
    pub fn new(settings: Settings, agents: Vec<AgentSpec>) -> Result<Self, Vec<Problem>> {
        let by_id: HashMap<_, _> = agents
            .iter()
            .map(|agent| (agent.id.as_str(), agent))
            .collect();
        let tools = |agent: &AgentSpec| {
            let transfer =
                |edge: &Edge| Arc::new(edge.tool(&settings, by_id.get(edge.to.as_str()).copied()));
            let ask = |delegate: &DelegateSpec| {
                Arc::new(delegate.tool(by_id.get(delegate.to.as_str()).copied()))
            };
            (
                agent.edges.iter().map(transfer).collect(),
                agent.delegates.iter().map(ask).collect(),
            )
        };
        let tools: Vec<_> = agents.iter().map(tools).collect();
        let member = |(index, (spec, (transfers, asks)))| Member {
            spec,
            index,
            transfers,
            asks,
            reachable: false,
        };
        let members: Vec<_> = agents
            .into_iter()
            .zip(tools)
            .enumerate()
            .map(member)
            .collect();
        let names = members
            .iter()
            .flat_map(|member| member.names().map(|name| (name.clone(), member.index)));
        let mut team = Self {
            settings,
            by_name: names.collect(),
            members,
        };

        let problems = validate::problems(&team);
        if !problems.is_empty() {
            return Err(problems);
        }
        let reached = team.reach(|agent| agent.edges.iter().map(|edge| &edge.to).collect());
        team.members
            .iter_mut()
            .zip(reached)
            .for_each(|(member, reached)| member.reachable = reached);
        Ok(team)
    }

    /// For each agent, whether such steps lead to it from the root.
    fn reach(&self, next: impl Fn(&AgentSpec) -> Vec<&Name>) -> Vec<bool> {
        let (mut reached, mut frontier) = (vec![false; self.members.len()], vec![0]);
        while let Some(index) = frontier.pop() {
            if !std::mem::replace(&mut reached[index], true) {
                frontier.extend(
                    next(&self.members[index].spec)
                        .into_iter()
                        .map(|to| self.by_name[to]),
                );
            }
        }
        reached
    }

    /// The team's rules.
    pub fn settings(&self) -> &Settings {
        &self.settings
    }

    /// The agents, the root first.
    pub fn agents(&self) -> impl ExactSizeIterator<Item = &AgentSpec> {
        self.members.iter().map(|member| &member.spec)
    }

    /// An agent's tools, its delegates' and then its transfers.
    pub fn tools(&self, agent: &str) -> impl Iterator<Item = &ToolSpec> {
        self.find(agent)
            .into_iter()
            .flat_map(Member::tools)
            .map(Arc::as_ref)
    }

    /// What is allowed but probably not meant: agents that nothing reaches, and dead ends.
    pub fn warnings(&self) -> Vec<Problem> {
        validate::warnings(self)
    }

    pub(crate) fn root(&self) -> &Member {
        &self.members[0]
    }

    pub(crate) fn find(&self, name: &str) -> Option<&Member> {
        self.by_name.get(name).map(|index| &self.members[*index])
    }

    pub(crate) fn member(&self, name: &str) -> Result<&Member, Error> {
        self.find(name).ok_or_else(|| {
            let hint = format!(
                "use one of {}",
                listed(self.agents().map(|agent| &agent.id))
            );
            Error::new(
                Code::UnknownAgent,
                format!("the team has no agent `{name}`"),
                hint,
            )
        })
    }
}

impl Member {
    fn names(&self) -> impl Iterator<Item = &Name> {
        std::iter::once(&self.spec.id).chain(&self.spec.aliases)
    }

    pub fn tools(&self) -> impl Iterator<Item = &Arc<ToolSpec>> {
        self.spec
            .tools
            .iter()
            .chain(&self.asks)
            .chain(&self.transfers)
    }

    pub fn delegates(&self) -> impl Iterator<Item = (&DelegateSpec, &Arc<ToolSpec>)> {
        self.spec.delegates.iter().zip(&self.asks)
    }

    pub fn edges(&self) -> impl Iterator<Item = (&Edge, &Arc<ToolSpec>)> {
        self.spec.edges.iter().zip(&self.transfers)
    }

    pub fn edge_to(&self, target: &str) -> Option<&Edge> {
        self.spec.edges.iter().find(|edge| edge.to == target)
    }
}

impl Edge {
    fn tool(&self, settings: &Settings, target: Option<&AgentSpec>) -> ToolSpec {
        let description = self.description.clone().or_else(|| target?.summary());
        ToolSpec {
            name: self
                .tool_name
                .clone()
                .unwrap_or_else(|| format!("{}{}", settings.transfer_prefix, self.to).into()),
            description: description
                .unwrap_or_else(|| format!("Hand the conversation to {}.", self.to).into()),
            parameters: self.input.clone().unwrap_or_else(Schema::optional_reason),
            idempotent: true,
            approval: self.approval,
        }
    }

    pub(crate) fn is_open(&self, context: &Context) -> Result<bool, Error> {
        let holds = self
            .condition
            .as_ref()
            .map_or(Ok(true), |condition| condition(context));
        holds.map_err(|error| {
            error.within(format_args!(
                "the condition of the handoff to `{}`",
                self.to
            ))
        })
    }
}

impl DelegateSpec {
    fn tool(&self, target: Option<&AgentSpec>) -> ToolSpec {
        let description = self.description.clone().unwrap_or_else(|| {
            let about = target.and_then(AgentSpec::summary).unwrap_or_default();
            format!("Give {} a task, and get its report back. {about}", self.to)
                .trim_end()
                .into()
        });
        ToolSpec {
            name: self
                .tool_name
                .clone()
                .unwrap_or_else(|| format!("ask_{}", self.to).into()),
            description,
            parameters: self.task.clone().unwrap_or_else(Schema::plain_task),
            // The child goes on from its own entries.
            idempotent: true,
            approval: self.approval,
        }
    }
}

impl AgentSpec {
    /// The description, or else the first sentence of fixed instructions.
    pub fn summary(&self) -> Option<Text> {
        self.description
            .clone()
            .or_else(|| match &self.instructions {
                Instructions::Fixed(text) => Some(first_sentence(text)?.into()),
                Instructions::Computed(_) => None,
            })
    }
}

/// The text up to the first full stop or blank line.
pub fn first_sentence(text: &str) -> Option<&str> {
    let paragraph = text.trim().split("\n\n").next()?;
    let is_end = |(at, mark): &(usize, &str)| {
        !mark.is_ascii()
            || paragraph[at + 1..]
                .chars()
                .next()
                .is_none_or(char::is_whitespace)
    };
    let end = paragraph
        .match_indices(['.', '!', '?', '。'])
        .find(is_end)
        .map(|(at, mark)| at + mark.len());
    Some(&paragraph[..end.unwrap_or(paragraph.len())]).filter(|sentence| !sentence.is_empty())
}
