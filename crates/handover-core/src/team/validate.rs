//! Everything that can be wrong with a team before it runs.

use std::collections::{HashMap, HashSet};

use crate::error::{Code, Error};
use crate::json::Json;
use crate::team::TeamSpec;
use crate::team::member::{Handoff, Member};
use crate::team::spec::AfterAnswer;
use crate::text::{Name, list_names};

const MAX_TOOL_NAME_LEN: usize = 64;

/// An id must still fit a tool's name after the prefix `transfer_to_`.
const MAX_AGENT_ID_LEN: usize = 52;

/// The most agents that a hint suggests.
const MAX_SUGGESTIONS: usize = 20;

/// A `Problem` is one thing wrong with a team, with enough of its place to find it in a file.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Problem {
    /// The agent that it concerns. This is empty for the team as a whole.
    pub agent: Name,
    /// The target, tool, alias or setting that it concerns. This is empty for the agent as a whole.
    pub subject: Name,
    /// The cause and the remedy.
    pub error: Error,
}

impl Problem {
    /// Creates a problem from its place, its cause and its remedy.
    pub fn new(
        agent: &str,
        subject: &str,
        message: impl Into<String>,
        hint: impl Into<String>,
    ) -> Self {
        Self {
            agent: agent.into(),
            subject: subject.into(),
            error: Error::new(Code::InvalidTeam, message, hint),
        }
    }
}

/// Returns whether every provider accepts `name` as the name of a tool.
pub fn is_portable_tool_name(name: &str) -> bool {
    let starts_well = name.starts_with(|first: char| first.is_ascii_alphabetic() || first == '_');
    starts_well && is_identifier(name, MAX_TOOL_NAME_LEN)
}

fn is_identifier(name: &str, max_len: usize) -> bool {
    let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || byte == b'_' || byte == b'-';
    (1..=max_len).contains(&name.len()) && name.bytes().all(is_allowed)
}

/// Returns all that keeps a team from being built.
pub(super) fn problems(team: &TeamSpec) -> Vec<Problem> {
    let mut problems = Vec::new();

    match team.members.first() {
        None => problems.push(Problem::new(
            "",
            "",
            "the team has no agents",
            "add at least one",
        )),
        Some(root) if root.is_human() => {
            let message = format!("the root `{}` is a person", root.id());
            problems.push(Problem::new(
                root.id(),
                "",
                message,
                "start with a model's agent",
            ));
        }
        Some(_) => {}
    }
    if team.settings.max_turns == 0 {
        let message = "`max_turns` is 0, so no agent could answer";
        problems.push(Problem::new("", "max_turns", message, "make it at least 1"));
    }

    let mut taken_names = HashMap::new();
    for agent in &team.members {
        let mut check = AgentCheck {
            team,
            agent,
            problems: &mut problems,
        };
        check.names(&mut taken_names);
        check.handoffs();
        check.delegates();
        check.tool_names();
        check.guarded_tools();
        check.settings();
        check.fallback();
    }
    problems
}

/// Returns what is allowed but probably not meant.
pub(super) fn warnings(team: &TeamSpec) -> Vec<Problem> {
    let root = team.root().id();
    let handoff_targets: HashSet<&Name> = team
        .members
        .iter()
        .flat_map(|agent| &agent.handoffs)
        .map(Handoff::to)
        .collect();
    let is_used = team.reachable_by(|agent| {
        let receivers = agent.handoffs.iter().map(Handoff::to);
        let delegates = agent.delegates.iter().map(|delegate| &delegate.spec.to);
        receivers.chain(delegates).collect()
    });

    // A tool may name any agent as its receiver, so with such a tool in use all can be reached.
    let mut used_agents = team.members.iter().filter(|agent| is_used[agent.index]);
    let tools_transfer = used_agents.any(|agent| agent.spec.has_transferring_tools);

    let mut warnings = Vec::new();
    for agent in team.members.iter().skip(1) {
        let id = agent.id();
        if !is_used[agent.index] && !tools_transfer {
            let message = format!("`{id}` is unreachable from the root `{root}`");
            let hint = if handoff_targets.contains(id) {
                "connect those that hand off to it"
            } else {
                "add a handoff to it"
            };
            warnings.push(Problem::new(id, "", message, hint));
        } else if is_dead_end(agent) {
            let message = format!(
                "`{id}` is a dead end: it keeps the thread even when the user changes the subject"
            );
            let hint =
                format!("give it a handoff back to `{root}`, or set `after_answer = \"return\"`");
            warnings.push(Problem::new(id, "", message, hint));
        }
    }
    warnings
}

fn is_dead_end(agent: &Member) -> bool {
    let keeps_thread = !can_transfer(agent) && agent.spec.after_answer == AfterAnswer::Stay;
    keeps_thread && agent.is_reachable && !agent.is_human()
}

fn can_transfer(agent: &Member) -> bool {
    !agent.handoffs.is_empty() || agent.spec.has_transferring_tools
}

/// The checks on one agent.
struct AgentCheck<'a> {
    team: &'a TeamSpec,
    agent: &'a Member,
    problems: &'a mut Vec<Problem>,
}

impl<'a> AgentCheck<'a> {
    fn report(&mut self, subject: &str, message: String, hint: impl Into<String>) {
        let problem = Problem::new(self.agent.id(), subject, message, hint);
        self.problems.push(problem);
    }

    /// Checks the id and the aliases. `taken` holds those of earlier agents, by their lower case.
    fn names(&mut self, taken: &mut HashMap<String, Name>) {
        for name in self.agent.names() {
            if !is_identifier(name, MAX_AGENT_ID_LEN) {
                let message = format!("`{name}` cannot be an agent's id");
                self.report(name, message, "ids must match [a-zA-Z0-9_-]{1,52}");
            }
            if let Some(other) = taken.insert(name.to_lowercase(), name.clone()) {
                let message = format!("`{other}` and `{name}` are the same id");
                let hint = "rename one: ids and aliases must differ in more than letter case";
                self.report(name, message, hint);
            }
        }
    }

    fn handoffs(&mut self) {
        let id = self.agent.id();
        for handoff in &self.agent.handoffs {
            if let Some(receiver) = self.target(handoff.to(), "hand off")
                && receiver.id() == id
            {
                let message = format!("`{id}` hands off to itself");
                self.report(id, message, "remove that handoff");
            }
        }
    }

    fn delegates(&mut self) {
        let id = self.agent.id();
        for delegate in &self.agent.delegates {
            if let Some(target) = self.target(&delegate.spec.to, "delegate")
                && target.is_human()
            {
                let message = format!("`{id}` delegates to `{}`, which is a person", target.id());
                self.report("delegates", message, "hand off to it instead");
            }
        }
    }

    /// Finds the agent with the id `to`, or reports that there is none. An alias does not count.
    fn target(&mut self, to: &Name, verb: &str) -> Option<&'a Member> {
        if let Some(target) = self.team.find(to)
            && target.id() == to
        {
            return Some(target);
        }

        let id = self.agent.id();
        let known = list_names(
            self.team
                .members
                .iter()
                .map(Member::id)
                .take(MAX_SUGGESTIONS),
        );
        let message = format!("`{id}` cannot {verb} to `{to}`: no agent has that id");
        self.report(to, message, format!("define `{to}`, or use one of {known}"));
        None
    }

    fn tool_names(&mut self) {
        let agent = self.agent;
        let mut taken = HashMap::new();
        for tool in &agent.spec.tools {
            self.tool_name(&tool.name, "the tool", &tool.name, &mut taken);
        }
        for delegate in &agent.delegates {
            self.tool_name(
                &delegate.tool.name,
                "the delegate",
                &delegate.spec.to,
                &mut taken,
            );
        }
        for handoff in &agent.handoffs {
            self.tool_name(
                &handoff.tool.name,
                "the handoff to",
                handoff.to(),
                &mut taken,
            );
        }
    }

    /// Checks one name. `taken` says, for each earlier name, what has that name.
    fn tool_name(
        &mut self,
        name: &Name,
        kind: &str,
        subject: &str,
        taken: &mut HashMap<Name, String>,
    ) {
        let id = self.agent.id();
        let owner = format!("{kind} `{subject}`");

        if !is_portable_tool_name(name) {
            let message = format!("in `{id}`, `{name}` cannot be the name of {owner}");
            let hint = "tool names must match [A-Za-z_][A-Za-z0-9_-]{0,63}; give it another";
            self.report(subject, message, hint);
        }
        if let Some(other) = taken.insert(name.clone(), owner.clone()) {
            let message = format!("in `{id}`, {other} and {owner} are both named `{name}`");
            self.report(subject, message, "remove one, or give it another name");
        }
    }

    /// Checks that each tool which a guardrail names exists.
    fn guarded_tools(&mut self) {
        let agent = self.agent;
        // The tools of a source are not known yet, so the machine checks once they are listed.
        if agent.spec.has_tool_sources {
            return;
        }

        let tools = agent.tools().chain(&agent.spec.on_arrival);
        let names: Vec<&Name> = tools.map(|tool| &tool.name).collect();
        for guard in &agent.spec.tool_guardrails {
            for tool in guard.tools.iter().filter(|tool| !names.contains(tool)) {
                let message = format!(
                    "the guardrail `{}` names `{tool}`, which is no tool of `{}`",
                    guard.guardrail,
                    agent.id()
                );
                self.report(tool, message, format!("use one of {}", list_names(&names)));
            }
        }
    }

    fn settings(&mut self) {
        let spec = &self.agent.spec;
        let id = &spec.id;

        if spec.max_turns == Some(0) {
            let message = format!("`{id}` has `max_turns` 0, so it could not answer");
            self.report("max_turns", message, "make it at least 1");
        }
        if spec.must_route && !can_transfer(self.agent) {
            let message = format!("`{id}` must route, but has no handoffs");
            self.report("must_route", message, "give it some");
        }

        let has_tools =
            !spec.tools.is_empty() || !spec.delegates.is_empty() || spec.has_tool_sources;
        if spec.human && (has_tools || spec.must_route) {
            let message = format!("`{id}` is a person, but has tools or must route");
            self.report("human", message, "remove those");
        }
    }

    fn fallback(&mut self) {
        let agent = self.agent;
        let id = agent.id();
        let Some(to) = &agent.spec.fallback else {
            return;
        };

        if !agent.spec.must_route {
            let message = format!("`{id}` has a fallback that is never taken");
            self.report("fallback", message, "set `must_route` too");
            return;
        }
        let Some(handoff) = agent.handoff_to(to) else {
            let message = format!("the fallback `{to}` is no handoff of `{id}`");
            self.report("fallback", message, "add that handoff");
            return;
        };
        if handoff
            .tool
            .parameters
            .check(&Json::empty_object())
            .is_err()
        {
            let message = format!(
                "the fallback from `{id}` to `{to}` needs input that only a model could give"
            );
            self.report(
                "fallback",
                message,
                "fall back to a handoff with no required input",
            );
        }
    }
}
