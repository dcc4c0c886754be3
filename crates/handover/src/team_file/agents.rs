//! The `[agents.ID]` tables.

use std::path::Path;

use super::definitions::Definitions;
use super::diagnostics::Diagnostics;
use super::models::Models;
use super::reuse::Reuse;
use super::routers::RouterSettings;
use super::supplied::Supplied;
use super::template::{self, Gaps, TextTemplate};
use super::values::{Span, Spanned, StringOr};
use super::{format, handoffs};
use crate::{Agent, Code, ContextWindow, Error, Guardrail, McpServer, Tool, read_text_file};

/// The size limit of a file of instructions: 8 MiB, like that of the team file.
const MAX_INSTRUCTIONS_BYTES: usize = 8 * 1024 * 1024;

/// Turns agent tables into [`Agent`]s, given all that those tables can refer to by name.
///
/// Whatever is not valid is reported and left out of the agent.
pub(super) struct AgentLoader<'a, 'earlier> {
    pub(super) models: Models<'a>,
    pub(super) tools: Definitions<Tool>,
    pub(super) servers: Definitions<McpServer>,
    pub(super) guardrails: Definitions<Guardrail>,
    pub(super) supplied: &'a Supplied,
    /// The team file's folder, where relative paths start.
    pub(super) folder: &'a Path,
    pub(super) reuse: &'a mut Reuse<'earlier>,
    pub(super) diagnostics: &'a mut Diagnostics,
}

impl AgentLoader<'_, '_> {
    /// Returns the agent that `table` describes.
    pub(super) fn load(&mut self, id: &str, table: &format::Agent) -> Agent {
        let mut agent = if table.human {
            Agent::human(id)
        } else {
            Agent::new(id)
        };
        agent = apply_settings(agent, table);
        agent = apply_model_settings(agent, table);

        if let Some((text, span)) = self.read_instructions(table) {
            agent = self.add_instructions(agent, &text, span);
        }
        if !self.models.is_overridden() {
            agent = self.add_models(agent, table);
        }

        for entry in &table.handoffs {
            let handoff = handoffs::load_handoff(entry.get_ref(), self.supplied, self.diagnostics);
            agent = agent.handoff(handoff);
        }
        for entry in &table.delegates {
            agent = agent.delegate(handoffs::load_delegate(entry.get_ref()));
        }
        if let Some(router) = &table.router
            && let Some(settings) = RouterSettings::load(router, self.folder, self.diagnostics)
        {
            agent = agent.router(self.reuse.router(settings, self.folder));
        }

        agent = self.add_tools(agent, table);
        self.add_guardrails(agent, table)
    }

    /// Returns the agent's instructions, and the place where the team file gives or names them.
    fn read_instructions(&mut self, table: &format::Agent) -> Option<(String, Span)> {
        match (&table.instructions, &table.instructions_file) {
            (None, None) => None,
            (Some(text), None) => Some((text.to_string(), text.span())),
            (None, Some(file)) => {
                let text = read_instructions_file(&self.folder.join(file.as_str()));
                Some((self.diagnostics.check(file.span(), text)?, file.span()))
            }
            (Some(_), Some(file)) => {
                let message = "an agent has both `instructions` and `instructions_file`";
                self.diagnostics.reject(file.span(), message, "remove one");
                None
            }
        }
    }

    fn add_instructions(&mut self, mut agent: Agent, text: &str, span: Span) -> Agent {
        if !template::is_template(text) {
            return agent.instructions(text);
        }
        // A prompt with a hole in it is worse than an error.
        let compiled = TextTemplate::compile(text, Gaps::Refused);
        let Some(instructions) = self.diagnostics.check(span, compiled) else {
            return agent;
        };

        // Computed instructions give an agent no default description, so the template's first
        // sentence is used if it is plain text.
        if agent.summary().is_none()
            && let Some(sentence) = Agent::default().instructions(text).summary()
            && !template::is_template(&sentence)
        {
            agent = agent.description(sentence);
        }
        agent
            .revision(text)
            .try_instructions_from(move |context| instructions.render(&context.read()?))
    }

    fn add_models(&mut self, mut agent: Agent, table: &format::Agent) -> Agent {
        if let Some(name) = &table.model {
            agent = agent.model(self.models.named(name, self.diagnostics));
        }
        for name in &table.fallback_models {
            agent = agent.fallback_model(self.models.named(name, self.diagnostics));
        }
        agent
    }

    /// Adds the agent's own tools, and those of its MCP servers.
    fn add_tools(&mut self, mut agent: Agent, table: &format::Agent) -> Agent {
        for name in &table.tools {
            if let Some(tool) = self.find_tool(name) {
                agent = agent.tool(tool);
            }
        }
        if let Some(name) = &table.on_arrival
            && let Some(tool) = self.find_tool(name)
        {
            agent = agent.on_arrival(tool);
        }
        for entry in &table.mcp {
            if let Some(server) = self.find_server(entry) {
                agent = agent.mcp(server);
            }
        }
        agent
    }

    fn add_guardrails(&mut self, mut agent: Agent, table: &format::Agent) -> Agent {
        for name in &table.input_guardrails {
            if let Some(guardrail) = self.find_guardrail(name.as_str(), name.span()) {
                agent = agent.input_guardrail(guardrail);
            }
        }

        for name in &table.output_guardrails {
            if let Some(guardrail) = self.find_guardrail(name.as_str(), name.span()) {
                agent = agent.output_guardrail(guardrail);
            }
        }

        for name in &table.result_guardrails {
            if let Some(guardrail) = self.find_guardrail(name.as_str(), name.span()) {
                agent = agent.result_guardrail(guardrail);
            }
        }

        for entry in &table.tool_guardrails {
            agent = self.add_tool_guardrail(agent, entry);
        }
        agent
    }

    fn add_tool_guardrail(
        &mut self,
        agent: Agent,
        entry: &Spanned<StringOr<format::ToolGuard>>,
    ) -> Agent {
        let name = entry.get_ref().guardrail_name();
        let Some(guardrail) = self.find_guardrail(name, entry.span()) else {
            return agent;
        };

        match entry.get_ref() {
            StringOr::String(_) => agent.tool_guardrail(guardrail),
            StringOr::Table(table) => {
                let tools = table.tools.iter().map(Spanned::as_str);
                agent.tool_guardrail_on(guardrail, tools)
            }
        }
    }

    fn find_tool(&mut self, name: &Spanned<String>) -> Option<Tool> {
        self.tools
            .find(name.as_str(), name.span(), self.diagnostics)
    }

    /// Returns the server that `entry` names, narrowed to the tools that the entry allows.
    fn find_server(&mut self, entry: &Spanned<StringOr<format::McpUse>>) -> Option<McpServer> {
        let span = entry.span();
        match entry.get_ref() {
            StringOr::String(name) => self.servers.find(name, span, self.diagnostics),
            StringOr::Table(table) => {
                let server = self.servers.find(&table.server, span, self.diagnostics)?;
                Some(server.allow(&table.allow))
            }
        }
    }

    fn find_guardrail(&mut self, name: &str, span: Span) -> Option<Guardrail> {
        self.guardrails.find(name, span, self.diagnostics)
    }
}

/// Reads a file of instructions. However an editor ends its lines, the model gets the same text.
fn read_instructions_file(path: &Path) -> Result<String, Error> {
    let text = read_text_file(path, MAX_INSTRUCTIONS_BYTES).map_err(|error| {
        Error::new(Code::InvalidTeam, error.message(), error.hint()).with_source(error)
    })?;
    let text = text.replace("\r\n", "\n").replace('\r', "\n");

    if text.trim().is_empty() {
        let message = format!("{} is empty", path.display());
        let hint = "write the agent's instructions in it";
        return Err(Error::new(Code::InvalidTeam, message, hint));
    }
    Ok(text.trim().to_owned())
}

/// Applies the keys that say what the agent is for, and what it may do in a run.
fn apply_settings(mut agent: Agent, table: &format::Agent) -> Agent {
    if let Some(description) = &table.description {
        agent = agent.description(description);
    }
    if let Some(schema) = &table.output_schema {
        agent = agent.output_schema(schema.get_ref());
    }
    if let Some(turns) = &table.max_turns {
        agent = agent.max_turns(*turns.get_ref());
    }
    if let Some(handoffs) = table.max_handoffs {
        agent = agent.max_handoffs(handoffs);
    }
    if let Some(must_route) = &table.must_route
        && *must_route.get_ref()
    {
        agent = agent.must_route();
    }
    if let Some(target) = &table.fallback {
        agent = agent.fallback(target.as_str());
    }
    for alias in &table.aliases {
        agent = agent.alias(alias.as_str());
    }
    agent.after_answer(table.after_answer)
}

/// Applies the keys that shape the agent's requests to its model.
fn apply_model_settings(mut agent: Agent, table: &format::Agent) -> Agent {
    if let Some(temperature) = table.temperature {
        agent = agent.temperature(temperature);
    }
    if let Some(tokens) = table.max_tokens {
        agent = agent.max_tokens(tokens);
    }
    if let Some(tokens) = table.context_window {
        agent = agent.middleware(ContextWindow::new(tokens));
    }
    for (field, value) in &table.body {
        agent = agent.body(field, value.clone());
    }
    agent
}
