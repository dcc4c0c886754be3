//! Builds a team from what `_blueprint.py` has collected.
//!
//! A team in Python has the keys of a team file, so the file's loader builds it. Functions reach that
//! loader by name, and those for which a file has no key are added afterwards.

use std::collections::BTreeMap;
use std::path::PathBuf;

use handover::{Agent, Error, TeamBuilder, TeamFile, TeamLoader};
use pyo3::prelude::*;

use crate::bridge::Function;
use crate::functions::{
    FunctionMiddleware, FunctionRouter, FunctionSource, GuardrailDefinition, ModelDefinition,
    ToolDefinition, filter_with, read_from_context,
};
use crate::json;

/// A `Blueprint` of the package.
#[derive(FromPyObject)]
pub struct Blueprint {
    /// The team file, if there is one.
    path: Option<PathBuf>,
    /// The JSON of the keys that a team file would have, if there is none.
    description: String,
    model_override: Option<String>,
    tools: BTreeMap<String, ToolDefinition>,
    guardrails: Vec<GuardrailDefinition>,
    models: BTreeMap<String, ModelDefinition>,
    conditions: BTreeMap<String, Function>,
    views: BTreeMap<String, Function>,
    api_keys: BTreeMap<String, String>,
    agents: BTreeMap<String, AgentFunctions>,
    middleware: Vec<FunctionMiddleware>,
    observers: Vec<Function>,
}

/// The functions of one agent for which a team file has no key.
#[derive(FromPyObject)]
struct AgentFunctions {
    instructions: Option<Function>,
    router: Option<Function>,
    tool_sources: Vec<Function>,
    middleware: Vec<FunctionMiddleware>,
}

impl Blueprint {
    /// Builds the team.
    pub fn build(&self) -> Result<TeamFile, Error> {
        let mut file = self.loader()?.load()?;
        file.team = self.add_functions(file.team.extend()).build()?;
        Ok(file)
    }

    fn loader(&self) -> Result<TeamLoader, Error> {
        let mut loader = match &self.path {
            Some(path) => TeamLoader::new(path),
            None => TeamLoader::from_description(json::read("the team", &self.description)?),
        };
        if let Some(model) = &self.model_override {
            loader = loader.model(model);
        }

        for (name, tool) in &self.tools {
            loader = loader.tool(name, tool.to_tool()?);
        }
        for guardrail in &self.guardrails {
            loader = loader.guardrail(&guardrail.name, guardrail.to_guardrail()?);
        }
        for (name, model) in &self.models {
            loader = loader.custom_model(name, model.to_model(name));
        }
        for (name, function) in &self.conditions {
            loader = loader.condition(name, read_from_context(function));
        }
        for (name, function) in self.views.clone() {
            loader = loader.view(&name, move |history| filter_with(&function, history));
        }
        for (provider, key) in &self.api_keys {
            loader = loader.api_key(provider, key);
        }
        Ok(loader)
    }

    fn add_functions(&self, mut team: TeamBuilder) -> TeamBuilder {
        for (id, functions) in &self.agents {
            team = team.update(id, |agent| functions.add_to(agent));
        }
        for middleware in &self.middleware {
            team = team.middleware(middleware.clone());
        }
        for observer in self.observers.clone() {
            team = team.on_event(move |event| observer.notify(event));
        }
        team
    }
}

impl AgentFunctions {
    fn add_to(&self, mut agent: Agent) -> Agent {
        if let Some(function) = &self.instructions {
            agent = agent.try_instructions_from(read_from_context(function));
        }
        if let Some(function) = &self.router {
            agent = agent.router(FunctionRouter(function.clone()));
        }
        for function in &self.tool_sources {
            agent = agent.tool_source(FunctionSource(function.clone()));
        }
        for middleware in &self.middleware {
            agent = agent.middleware(middleware.clone());
        }
        agent
    }
}
