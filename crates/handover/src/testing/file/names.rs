//! Checks the names that a test uses against a team, so that a misspelt one never passes.

use std::collections::BTreeSet;

use handover_core::{Context, Error, Name};
use serde_json::Value;

use super::{Test, report};
use crate::team::Team;
use crate::team_file::diagnostics::Diagnostics;
use crate::team_file::hints::suggest;
use crate::team_file::values::Span;
use crate::testing::play::{Answer, ToolKind, ToolKinds};
use crate::tool::{ListedTools, ToolsRequest};

/// A name, and its place in a test.
#[derive(Clone)]
pub(super) struct Mention {
    pub named: Named,
    pub name: Name,
    pub span: Span,
}

/// What a name must be the name of.
#[derive(Clone)]
pub(super) enum Named {
    Agent,
    Guardrail,
    Tool,
    /// A tool that is stood in for.
    StandIn {
        has_only_results: bool,
    },
    /// An argument of this tool.
    ArgumentOf(Name),
}

/// The tools that a test names, and that a source may yet offer in the course of the conversation.
pub(crate) struct UnseenTools(Vec<Mention>);

impl Test {
    /// Fails with each name that the team does not have.
    pub(crate) async fn check_names(&self, team: &Team) -> Result<UnseenTools, Error> {
        let mentions = &self.inner.mentions;
        let mut tools = ToolKinds::of(team);
        let has_sources = team.spec().agents().any(|agent| agent.has_tool_sources);

        let mut unseen = Vec::new();
        if has_sources && mentions.iter().any(|name| name.is_missing_from(&tools)) {
            let listing = self.add_listed_tools(team, &mut tools).await;
            if self.may_open_tools(&tools) {
                unseen.clone_from(mentions);
                unseen.retain(|name| name.is_missing_from(&tools));
            } else if mentions.iter().any(|name| name.is_missing_from(&tools)) {
                listing?;
            }
        }

        let mut diagnostics = Diagnostics::default();
        for mention in mentions {
            if unseen.is_empty() || !mention.is_missing_from(&tools) {
                mention.check(team, &tools, &mut diagnostics);
            }
        }
        report(diagnostics, &self.inner.source)?;
        Ok(UnseenTools(unseen))
    }

    /// Fails with each of the unseen tools that no model was offered in a whole conversation.
    pub(crate) fn check_offered(
        &self,
        unseen: &UnseenTools,
        offered: &BTreeSet<Name>,
    ) -> Result<(), Error> {
        let mut diagnostics = Diagnostics::default();
        for tool in &unseen.0 {
            let known = offered.iter().map(Name::as_str);
            tool.require_among(known, "tool", &mut diagnostics);
        }
        report(diagnostics, &self.inner.source)
    }

    /// Adds what the team's sources list in the test's first context. Returns the last failure.
    async fn add_listed_tools(&self, team: &Team, tools: &mut ToolKinds) -> Result<(), Error> {
        let mut turns = self.inner.turns.iter();
        let first_message = turns.find_map(|turn| turn.turn.sent());
        let mut keys = serde_json::Map::new();
        if let Some(sent) = first_message {
            for layer in [&sent.context, &sent.overrides].into_iter().flatten() {
                keys.append(&mut layer.read()?);
            }
        }
        let context = Context::new(&keys)?;

        let mut result = Ok(());
        for agent in team.all_agents() {
            let id = &agent.spec.id;
            let request = ToolsRequest::new(id.clone(), context.clone(), team.secrets().clone());
            match ListedTools::list(&agent.tool_sources, &request).await {
                Ok(listed) => {
                    tools.extend(listed.offered(&agent.tool_sources, &team.tool_names(id)));
                }
                Err(error) => result = Err(error),
            }
        }
        result
    }

    /// Returns whether the test may change what a source offers: by the context, or by a real call.
    fn may_open_tools(&self, tools: &ToolKinds) -> bool {
        let messages = self
            .inner
            .turns
            .iter()
            .flat_map(|turn| turn.turn.messages());
        let mut later_messages = messages.skip(1);
        if later_messages.any(|sent| sent.context.is_some() || sent.overrides.is_some()) {
            return true;
        }

        self.inner.stand_ins.iter().any(|stand_in| {
            let tool = tools.get(&stand_in.pattern.tool);
            let sets_keys = matches!(tool, Some(ToolKind::Tool(tool)) if tool.spec.sets.is_some());
            match &stand_in.answer {
                Answer::Output(output) => sets_keys || !output.sets.is_empty(),
                Answer::Real => tool.is_some(),
                Answer::Error(_) | Answer::Unknown(_) => false,
            }
        })
    }
}

impl Mention {
    fn is_missing_from(&self, tools: &ToolKinds) -> bool {
        let is_tool = matches!(self.named, Named::Tool | Named::StandIn { .. });
        is_tool && tools.get(&self.name).is_none()
    }

    fn check(&self, team: &Team, tools: &ToolKinds, diagnostics: &mut Diagnostics) {
        match &self.named {
            Named::Agent => self.require_among(team.agents(), "agent", diagnostics),
            Named::Guardrail => {
                let known: BTreeSet<&str> = team.guardrails().keys().map(Name::as_str).collect();
                self.require_among(known, "guardrail", diagnostics);
            }
            // An imported conversation does not tell a transfer from a tool, so a result is let by.
            Named::StandIn {
                has_only_results: false,
            } if tools.receiver(&self.name).is_some() => {
                let message = format!("`{}` is a transfer, which has no stand-in", self.name);
                diagnostics.reject(self.span.clone(), message, "remove this table");
            }
            Named::Tool | Named::StandIn { .. } => {
                self.require_among(tools.names(), "tool", diagnostics);
            }
            Named::ArgumentOf(tool) => {
                let known = argument_names(tool, team, tools);
                if !known.is_empty() {
                    self.require_among(known.iter().map(String::as_str), "argument", diagnostics);
                }
            }
        }
    }

    fn require_among<'a>(
        &self,
        known: impl IntoIterator<Item = &'a str>,
        noun: &str,
        diagnostics: &mut Diagnostics,
    ) {
        let known: Vec<&str> = known.into_iter().collect();
        if known.contains(&self.name.as_str()) {
            return;
        }
        let message = format!("unknown {noun} `{}`", self.name);
        let hint = match known.as_slice() {
            [] => format!("the team has no {noun}s"),
            _ => suggest(&self.name, known),
        };
        diagnostics.reject(self.span.clone(), message, &hint);
    }
}

/// Returns the arguments that any agent's tool, delegate or transfer of this name lists.
fn argument_names(tool: &str, team: &Team, tools: &ToolKinds) -> BTreeSet<String> {
    let mut schemas = Vec::from_iter(tools.parameters(tool));
    for agent in team.spec().agents() {
        let specs = team.spec().tools(&agent.id).into_iter();
        let of_this_name = specs.filter(|spec| spec.name == tool);
        schemas.extend(of_this_name.map(|spec| &spec.parameters));
    }

    let mut names = BTreeSet::new();
    for schema in schemas {
        let schema: Value = schema.json().read().unwrap_or_default();
        if let Some(properties) = schema["properties"].as_object() {
            names.extend(properties.keys().cloned());
        }
    }
    names
}
