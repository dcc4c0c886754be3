//! Finds the place in a team file that a [`Problem`] is about.
//!
//! The builders know nothing of files. They name an agent and a subject, such as a tool, the target
//! of a handoff or a setting. This module maps those names back to the text.

use std::collections::HashMap;

use super::format;
use super::values::{Span, Spanned, StringOr};
use crate::Problem;

/// The agent of a problem that concerns the team as a whole.
const WHOLE_TEAM: &str = "";

/// The subject of a problem that concerns an agent as a whole.
const WHOLE_AGENT: &str = "";

/// The spans of one agent's subjects, by their names.
type Subjects<'a> = HashMap<&'a str, Span>;

/// Where each agent, and each thing that the agent names, stands in the file.
pub(super) struct Locations<'a> {
    agents: HashMap<&'a str, Subjects<'a>>,
}

impl<'a> Locations<'a> {
    /// Indexes everything in `file` that building the team may find fault with.
    pub(super) fn new(file: &'a format::File) -> Self {
        let mut of_the_team = Subjects::new();
        add_setting(&mut of_the_team, "name", file.name.as_ref());
        add_setting(&mut of_the_team, "max_turns", file.max_turns.as_ref());

        let mut agents = HashMap::from([(WHOLE_TEAM, of_the_team)]);
        for (id, table) in &file.agents {
            let subjects = agents.entry(id.as_str()).or_default();
            add_names(subjects, table);
            add_settings(subjects, table);
            subjects.insert(WHOLE_AGENT, id.span());
        }
        Self { agents }
    }

    /// Returns the span of the problem's subject, or else that of its agent.
    pub(super) fn find(&self, problem: &Problem) -> Option<Span> {
        let subjects = self.agents.get(problem.agent.as_str())?;
        let subject = subjects.get(problem.subject.as_str());
        subject.or(subjects.get(WHOLE_AGENT)).cloned()
    }
}

/// Adds the tools, aliases and other agents that an agent names.
fn add_names<'a>(subjects: &mut Subjects<'a>, table: &'a format::Agent) {
    for entry in &table.tool_guardrails {
        if let StringOr::Table(guardrail) = entry.get_ref() {
            for tool in &guardrail.tools {
                subjects.insert(tool.as_str(), tool.span());
            }
        }
    }

    for name in table.tools.iter().chain(&table.aliases) {
        subjects.insert(name.as_str(), name.span());
    }

    for entry in &table.delegates {
        let target = match entry.get_ref() {
            StringOr::String(target) => target,
            StringOr::Table(delegate) => &delegate.to,
        };
        subjects.insert(target, entry.span());
    }

    for entry in &table.handoffs {
        let target = match entry.get_ref() {
            StringOr::String(target) => target,
            StringOr::Table(handoff) => &handoff.to,
        };
        subjects.insert(target, entry.span());
    }
}

/// Adds those of an agent's settings that a problem can name.
fn add_settings(subjects: &mut Subjects<'_>, table: &format::Agent) {
    if let Some(router) = &table.router {
        let examples = router.get_ref().examples.as_ref();
        subjects.insert("router", examples.map_or(router.span(), Spanned::span));
    }
    add_setting(subjects, "delegates", table.delegates.first());
    add_setting(subjects, "output_schema", table.output_schema.as_ref());
    add_setting(subjects, "max_turns", table.max_turns.as_ref());
    add_setting(subjects, "must_route", table.must_route.as_ref());
    add_setting(subjects, "fallback", table.fallback.as_ref());
}

fn add_setting<T>(subjects: &mut Subjects<'_>, key: &'static str, value: Option<&Spanned<T>>) {
    if let Some(value) = value {
        subjects.insert(key, value.span());
    }
}
