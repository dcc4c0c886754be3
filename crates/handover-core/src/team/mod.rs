//! A team as the core knows it: names, rules and pure functions.
//!
//! Models, tools and guardrails stay with the driver.

mod member;
mod phrases;
mod schema;
mod settings;
mod spec;
mod tool;
mod validate;
mod version;

use std::sync::Arc;

use rustc_hash::FxHashMap;

use self::member::Summaries;
pub(crate) use self::member::{AgentKind, Delegate, Handoff, Member};
pub use self::phrases::{Phrase, Phrases};
pub(crate) use self::schema::read_plain_task;
pub use self::schema::{Schema, SchemaCompiler};
pub use self::settings::{MixedCalls, OnToolError, Settings};
pub use self::spec::{
    AfterAnswer, AgentSpec, DelegateSpec, HandoffSpec, Instructions, RouterSpec, ToolGuardrail,
};
pub use self::tool::{Question, Sets, ToolSpec};
pub use self::validate::{Problem, is_portable_tool_name};
use crate::error::{Code, Error};
use crate::json::Json;
use crate::text::{Name, list_names};

/// An agent's place in the list that its team was made from. The root's is 0.
pub type AgentIndex = usize;

const ROOT: AgentIndex = 0;

/// A `TeamSpec` is a team that has been checked.
pub struct TeamSpec {
    settings: Settings,
    members: Vec<Member>,
    /// The agents by id and by alias.
    by_name: FxHashMap<Name, AgentIndex>,
    compile_schema: SchemaCompiler,
    version: Name,
}

impl TeamSpec {
    /// Checks a team whose root is the first agent.
    ///
    /// # Errors
    ///
    /// Returns every problem that it finds, and not only the first.
    pub fn new(
        settings: Settings,
        agents: Vec<AgentSpec>,
        compile_schema: SchemaCompiler,
    ) -> Result<Self, Vec<Problem>> {
        let mut summaries = Summaries::new();
        for agent in &agents {
            if let Some(summary) = agent.summary() {
                summaries.insert(agent.id.clone(), summary);
            }
        }

        let mut members = Vec::with_capacity(agents.len());
        let mut by_name = FxHashMap::default();
        for (index, agent) in agents.into_iter().enumerate() {
            let member = Member::new(agent, index, &settings, &summaries);
            for name in member.names() {
                by_name.insert(name.clone(), index);
            }
            members.push(member);
        }

        let mut team = Self {
            version: version::version_of(&members),
            settings,
            members,
            by_name,
            compile_schema,
        };
        let problems = validate::problems(&team);
        if !problems.is_empty() {
            return Err(problems);
        }

        let reachable = team.reachable_by(|agent| agent.handoffs.iter().map(Handoff::to).collect());
        for (member, is_reachable) in team.members.iter_mut().zip(reachable) {
            member.is_reachable = is_reachable;
        }
        Ok(team)
    }

    /// Returns the team's rules.
    pub fn settings(&self) -> &Settings {
        &self.settings
    }

    /// Returns the digest of the agents' prompts and models.
    pub fn version(&self) -> &Name {
        &self.version
    }

    /// Returns the agents, the root first.
    pub fn agents(&self) -> impl ExactSizeIterator<Item = &AgentSpec> {
        self.members.iter().map(|member| &member.spec)
    }

    /// Returns an agent's own tools, then those of its delegates, then those of its handoffs.
    pub fn tools(&self, agent: &str) -> Vec<&ToolSpec> {
        match self.find(agent) {
            Some(member) => member.tools().map(Arc::as_ref).collect(),
            None => Vec::new(),
        }
    }

    /// Returns what is allowed but probably not meant: agents that nothing reaches, and dead ends.
    pub fn warnings(&self) -> Vec<Problem> {
        validate::warnings(self)
    }

    pub(crate) fn root(&self) -> &Member {
        &self.members[ROOT]
    }

    /// Finds an agent by its id or by an alias.
    pub(crate) fn find(&self, name: &str) -> Option<&Member> {
        let index = self.by_name.get(name)?;
        Some(&self.members[*index])
    }

    /// Finds an agent that must exist.
    pub(crate) fn member(&self, name: &str) -> Result<&Member, Error> {
        self.find(name).ok_or_else(|| {
            let ids = list_names(self.members.iter().map(Member::id));
            Error::new(
                Code::UnknownAgent,
                format!("the team has no agent `{name}`"),
                format!("use one of {ids}"),
            )
        })
    }

    /// Compiles a schema that was read from a log.
    pub(crate) fn compile_schema(&self, schema: &Json) -> Result<Schema, String> {
        (self.compile_schema)(schema)
    }

    /// Returns, for each agent, whether following `targets_of` from the root leads to it.
    fn reachable_by(&self, targets_of: impl Fn(&Member) -> Vec<&Name>) -> Vec<bool> {
        let mut reached = vec![false; self.members.len()];
        let mut to_visit = vec![ROOT];
        while let Some(index) = to_visit.pop() {
            if reached[index] {
                continue;
            }
            reached[index] = true;
            for target in targets_of(&self.members[index]) {
                to_visit.push(self.by_name[target]);
            }
        }
        reached
    }
}
