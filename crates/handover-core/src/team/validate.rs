//! Everything that can be wrong with a team before it runs.

use std::collections::{HashMap, HashSet};

use super::{Blueprint, Member};
use crate::text::listed;
use crate::{AfterAnswer, Code, Error, Json, Name};

/// One thing wrong with a team, with enough of its place to find it in a file.
#[derive(Clone, Debug)]
pub struct Problem {
    /// The agent that it concerns; empty for the team as a whole.
    pub agent: Name,
    /// The target, tool, alias or setting that it concerns; empty for the agent as a whole.
    pub subject: Name,
    /// The cause and the remedy.
    pub error: Error,
}

impl Problem {
    /// A problem with its place, cause and remedy.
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

fn is_word(name: &str, longest: usize) -> bool {
    (1..=longest).contains(&name.len())
        && name
            .bytes()
            .all(|b| b.is_ascii_alphanumeric() || b == b'_' || b == b'-')
}

/// Whether every provider accepts this as the name of a tool.
pub fn is_portable_tool_name(name: &str) -> bool {
    is_word(name, 64) && name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
}

pub(super) fn problems(team: &Blueprint) -> Vec<Problem> {
    let mut found = Vec::new();
    match team.members.first() {
        None => found.push(Problem::new(
            "",
            "",
            "the team has no agents",
            "add at least one",
        )),
        Some(root) if root.spec.human => {
            let id = &root.spec.id;
            found.push(Problem::new(
                id,
                "",
                format!("the root `{id}` is a person"),
                "start with a model's agent",
            ));
        }
        Some(_) => {}
    }
    if team.settings.max_turns == 0 {
        found.push(Problem::new(
            "",
            "max_turns",
            "`max_turns` is 0, so no agent could answer",
            "make it at least 1",
        ));
    }
    let mut names = HashMap::new();
    for member in &team.members {
        let mut check = AgentCheck {
            team,
            member,
            found: &mut found,
        };
        check.names(&mut names);
        check.edges();
        check.tools();
        check.settings();
    }
    found
}

struct AgentCheck<'a> {
    team: &'a Blueprint,
    member: &'a Member,
    found: &'a mut Vec<Problem>,
}

impl AgentCheck<'_> {
    fn report(&mut self, subject: &str, message: String, hint: impl Into<String>) {
        self.found
            .push(Problem::new(&self.member.spec.id, subject, message, hint));
    }

    fn names(&mut self, taken: &mut HashMap<String, Name>) {
        for name in self.member.names() {
            if !is_word(name, 52) {
                self.report(
                    name,
                    format!("`{name}` cannot be an agent's id"),
                    "ids must match [a-zA-Z0-9_-]{1,52}",
                );
            }
            if let Some(other) = taken.insert(name.to_lowercase(), name.clone()) {
                let hint = "rename one: ids and aliases must differ in more than letter case";
                self.report(
                    name,
                    format!("`{other}` and `{name}` are the same id"),
                    hint,
                );
            }
        }
    }

    fn edges(&mut self) {
        let id = &self.member.spec.id;
        let handoffs = self
            .member
            .spec
            .edges
            .iter()
            .map(|edge| (&edge.to, "hand off"));
        for (to, verb) in handoffs.chain(
            self.member
                .spec
                .delegates
                .iter()
                .map(|it| (&it.to, "delegate")),
        ) {
            match self.team.find(to).filter(|target| target.spec.id == *to) {
                Some(_) if to == id && verb == "hand off" => {
                    self.report(
                        to,
                        format!("`{id}` hands off to itself"),
                        "remove that handoff",
                    );
                }
                Some(target) if target.spec.human && verb == "delegate" => {
                    let message = format!("`{id}` delegates to `{to}`, which is a person");
                    self.report("delegates", message, "hand off to it instead");
                }
                Some(_) => {}
                None => {
                    let known = listed(self.team.agents().map(|agent| &agent.id).take(20));
                    let hint = format!("define `{to}`, or use one of {known}");
                    self.report(
                        to,
                        format!("`{id}` cannot {verb} to `{to}`: no agent has that id"),
                        hint,
                    );
                }
            }
        }
    }

    fn tools(&mut self) {
        let Member { spec, .. } = self.member;
        let id = &spec.id;
        let tools = spec
            .tools
            .iter()
            .map(|tool| (&tool.name, &tool.name, "the tool"));
        let transfers = self
            .member
            .edges()
            .map(|(edge, tool)| (&tool.name, &edge.to, "the handoff to"));
        let asks = self
            .member
            .delegates()
            .map(|(delegate, tool)| (&tool.name, &delegate.to, "the delegate"));
        let mut taken = HashMap::new();
        for (name, subject, kind) in tools.chain(asks).chain(transfers) {
            if !is_portable_tool_name(name) {
                let hint = "tool names must match [A-Za-z_][A-Za-z0-9_-]{0,63}; give it another";
                self.report(
                    subject,
                    format!("in `{id}`, `{name}` cannot be the name of {kind} `{subject}`"),
                    hint,
                );
            }
            if let Some((other_kind, other)) = taken.insert(name, (kind, subject)) {
                let message = format!(
                    "in `{id}`, {other_kind} `{other}` and {kind} `{subject}` are both named `{name}`"
                );
                self.report(subject, message, "remove one, or give it another name");
            }
        }
        // A server's tools are not known yet, so for such an agent the names are checked when they are.
        for guard in spec
            .tool_guardrails
            .iter()
            .filter(|_| !spec.has_remote_tools)
        {
            for tool in guard.tools.iter().filter(|tool| !taken.contains_key(tool)) {
                let message = format!(
                    "the guardrail `{}` names `{tool}`, which is no tool of `{id}`",
                    guard.guardrail
                );
                self.report(
                    tool,
                    message,
                    format!(
                        "use one of {}",
                        listed(self.member.tools().map(|it| &it.name))
                    ),
                );
            }
        }
    }

    fn settings(&mut self) {
        let Member { spec, .. } = self.member;
        let id = &spec.id;
        if spec.max_turns == Some(0) {
            self.report(
                "max_turns",
                format!("`{id}` has `max_turns` 0, so it could not answer"),
                "make it at least 1",
            );
        }
        if spec.must_route && spec.edges.is_empty() {
            self.report(
                "must_route",
                format!("`{id}` must route, but has no handoffs"),
                "give it some",
            );
        }
        if spec.human
            && (!spec.tools.is_empty()
                || !spec.delegates.is_empty()
                || spec.has_remote_tools
                || spec.must_route)
        {
            self.report(
                "human",
                format!("`{id}` is a person, but has tools or must route"),
                "remove those",
            );
        }
        let Some(to) = &spec.fallback else { return };
        match self.member.edge_to(to) {
            _ if !spec.must_route => {
                self.report(
                    "fallback",
                    format!("`{id}` has a fallback that is never taken"),
                    "set `must_route` too",
                );
            }
            None => self.report(
                "fallback",
                format!("the fallback `{to}` is no handoff of `{id}`"),
                "add that handoff",
            ),
            Some(edge)
                if edge
                    .input
                    .as_ref()
                    .is_some_and(|input| input.check(&Json::empty_object()).is_err()) =>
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
            Some(_) => {}
        }
    }
}

pub(super) fn warnings(team: &Blueprint) -> Vec<Problem> {
    let root = &team.root().spec.id;
    let mut found = Vec::new();
    let targets: HashSet<_> = team
        .agents()
        .flat_map(|agent| &agent.edges)
        .map(|edge| &edge.to)
        .collect();
    let used = team.reach(|it| {
        it.edges
            .iter()
            .map(|edge| &edge.to)
            .chain(it.delegates.iter().map(|it| &it.to))
            .collect()
    });
    for (
        Member {
            spec, reachable, ..
        },
        is_used,
    ) in team.members.iter().zip(used).skip(1)
    {
        let id = &spec.id;
        if !is_used {
            let hint = if targets.contains(id) {
                "connect those that hand off to it"
            } else {
                "add a handoff to it"
            };
            found.push(Problem::new(
                id,
                "",
                format!("`{id}` is unreachable from the root `{root}`"),
                hint,
            ));
        } else if *reachable
            && spec.edges.is_empty()
            && spec.after_answer == AfterAnswer::Stay
            && !spec.human
        {
            let message = format!(
                "`{id}` is a dead end: it keeps the thread even when the user changes the subject"
            );
            let hint =
                format!("give it a handoff back to `{root}`, or set `after_answer = \"return\"`");
            found.push(Problem::new(id, "", message, hint));
        }
    }
    found
}
