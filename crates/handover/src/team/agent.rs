//! One member of a team.

use std::sync::Arc;

use handover_core::{AfterAnswer, AgentSpec, Instructions, Name, Problem, Text, ToolGuard};
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::plumbing::schema;
use crate::{Delegate, Guardrail, Handoff, Middleware, Model, ModelSettings, Tool};

/// An agent: a prompt, a model, tools, and the handoffs that it may make. Nothing is checked until the team is built.
#[derive(Clone, Default)]
#[must_use]
pub struct Agent {
    pub(crate) spec: AgentSpec,
    pub(crate) model: Option<Model>,
    pub(crate) fallback_models: Vec<Model>,
    pub(crate) settings: ModelSettings,
    pub(crate) tools: Vec<Tool>,
    #[cfg(feature = "mcp")]
    pub(crate) servers: Vec<crate::McpServer>,
    #[cfg(feature = "router")]
    pub(crate) router: Option<crate::Router>,
    pub(crate) guardrails: Vec<Guardrail>,
    pub(crate) middleware: Vec<Arc<dyn Middleware>>,
    pub(crate) problems: Vec<Problem>,
}

impl Agent {
    /// An agent whose id matches `[a-zA-Z0-9_-]{1,52}`.
    pub fn new(id: &str) -> Self {
        Self {
            spec: AgentSpec {
                id: id.into(),
                ..AgentSpec::default()
            },
            ..Self::default()
        }
    }

    /// A person. While one holds a thread, messages are stored and no model answers.
    pub fn human(id: &str) -> Self {
        let mut agent = Self::new(id);
        agent.spec.human = true;
        agent
    }

    /// What it is for. Agents that can hand off to it read this.
    pub fn description(mut self, description: impl Into<Text>) -> Self {
        self.spec.description = Some(description.into());
        self
    }

    /// Its system prompt. It is never stored, so editing it takes effect on every thread.
    pub fn instructions(mut self, instructions: impl Into<Text>) -> Self {
        self.spec.instructions = Instructions::Fixed(instructions.into());
        self
    }

    /// Its system prompt, worked out from the run's context when the agent is reached.
    pub fn instructions_from<C: DeserializeOwned>(
        mut self,
        write: impl Fn(C) -> String + Send + Sync + 'static,
    ) -> Self {
        self.spec.instructions =
            Instructions::Computed(Arc::new(move |context| context.read().map(&write)));
        self
    }

    /// As [`Agent::instructions_from`], from the untyped context. An error fails the run.
    pub fn try_instructions_from(
        mut self,
        write: impl Fn(&crate::Context) -> Result<String, crate::Error> + Send + Sync + 'static,
    ) -> Self {
        self.spec.instructions = Instructions::Computed(Arc::new(write));
        self
    }

    /// Its description, or else the first sentence of its fixed instructions.
    pub fn summary(&self) -> Option<Text> {
        self.spec.summary()
    }

    /// Its own model, in place of the team's.
    pub fn model(mut self, model: impl Into<Model>) -> Self {
        self.model = Some(model.into());
        self
    }

    /// Adds a model to try when those before it have failed.
    pub fn fallback_model(mut self, model: impl Into<Model>) -> Self {
        self.fallback_models.push(model.into());
        self
    }

    /// The sampling temperature. Some models refuse any.
    pub fn temperature(mut self, temperature: f64) -> Self {
        self.settings.temperature = Some(temperature);
        self
    }

    /// The most tokens in one reply.
    pub fn max_tokens(mut self, tokens: u32) -> Self {
        self.settings.max_tokens = Some(tokens);
        self
    }

    /// Adds a field to the body of its requests, in its provider's own terms, such as `reasoning_effort`.
    pub fn body(mut self, field: &str, value: impl Into<Value>) -> Self {
        self.settings.body.insert(field.into(), value.into());
        self
    }

    pub(super) fn add_tool(mut self, tool: Tool) -> Self {
        let name = &tool.spec.name;
        if let Some(why) = &tool.problem {
            self.bad_schema(name, &format!("the arguments of `{name}`"), why);
        }
        if name.contains("{{closure}}") {
            let message = format!(
                "`{}` has a closure for a tool, and a closure has no name",
                self.spec.id
            );
            self.problems.push(Problem::new(
                &self.spec.id,
                name,
                message,
                "wrap it in `Tool::new(name, closure)`",
            ));
            return self;
        }
        self.spec.tools.push(tool.spec.clone());
        self.tools.push(tool);
        self
    }

    /// Adds the tools of an MCP server.
    #[cfg(feature = "mcp")]
    pub fn mcp(mut self, server: crate::McpServer) -> Self {
        self.spec.has_remote_tools = true;
        self.servers.push(server);
        self
    }

    /// Adds a [`Handoff`], or one with the defaults to the agent with this id.
    pub fn handoff(mut self, handoff: impl Into<Handoff>) -> Self {
        let Handoff { edge, problem } = handoff.into();
        if let Some(why) = problem {
            self.bad_schema(
                &edge.to,
                &format!("the input of the handoff to `{}`", edge.to),
                &why,
            );
        }
        self.spec.edges.push(edge);
        self
    }

    /// Adds a [`Delegate`], or one with the defaults: the agent with this id.
    pub fn delegate(mut self, delegate: impl Into<Delegate>) -> Self {
        let Delegate { spec, problem } = delegate.into();
        if let Some(why) = problem {
            self.bad_schema(&spec.to, &format!("the task for `{}`", spec.to), &why);
        }
        self.spec.delegates.push(spec);
        self
    }

    /// Has clear cases decided without its model, in the runs that start with it.
    #[cfg(feature = "router")]
    pub fn router(mut self, router: crate::Router) -> Self {
        (self.spec.has_router, self.router) = (true, Some(router));
        self
    }

    /// Checks its router, if it has one, against its handoffs.
    pub(crate) fn problems(&mut self) -> Vec<Problem> {
        #[cfg(feature = "router")]
        if let Some(router) = &mut self.router {
            let targets: Vec<_> = self
                .spec
                .edges
                .iter()
                .map(|edge| edge.to.as_str())
                .collect();
            return [
                self.problems.clone(),
                router.fit_to(&self.spec.id, &targets),
            ]
            .concat();
        }
        self.problems.clone()
    }

    /// On the root: every run ends with a `T`, whoever answers. Read it with [`Outcome::parse`](crate::Outcome::parse).
    /// On another agent it is the shape of its report as a [`Delegate`], and of its answer when it runs
    /// [alone](crate::Run::alone).
    pub fn output<T: JsonSchema + DeserializeOwned>(mut self) -> Self {
        self.spec.output = Some(schema::of_type::<T>().0);
        self
    }

    /// As [`Agent::output`], from a JSON Schema.
    pub fn output_schema(mut self, schema: &Value) -> Self {
        match schema::compile(schema) {
            Ok(schema) => self.spec.output = Some(schema),
            Err(why) => self.bad_schema("output_schema", "the output", &why),
        }
        self
    }

    fn bad_schema(&mut self, subject: &str, of_what: &str, why: &str) {
        let message = format!("in `{}`, the schema of {of_what} {why}", self.spec.id);
        let hint =
            "use a struct, or a JSON Schema with `type = \"object\"` that refers to no other file";
        self.problems
            .push(Problem::new(&self.spec.id, subject, message, hint));
    }

    /// While it acts, the run's turns are held against this and not against the team's limit.
    pub fn max_turns(mut self, turns: usize) -> Self {
        self.spec.max_turns = Some(turns);
        self
    }

    /// It may not transfer once the run has had so many transfers. The root's applies to agents with none of their own.
    pub fn max_handoffs(mut self, handoffs: usize) -> Self {
        self.spec.max_handoffs = Some(handoffs);
        self
    }

    /// It may not answer. Its text is withheld and it is asked once more; then its fallback is taken or the run fails.
    pub fn must_route(mut self) -> Self {
        self.spec.must_route = true;
        self
    }

    /// The handoff to take if it must route and does not.
    pub fn fallback(mut self, agent: &str) -> Self {
        self.spec.fallback = Some(agent.into());
        self
    }

    /// Who gets the next message once it has answered: by default, this agent.
    pub fn after_answer(mut self, after: AfterAnswer) -> Self {
        self.spec.after_answer = after;
        self
    }

    /// An id that it had before, so that threads stored under that id go on.
    pub fn alias(mut self, id: &str) -> Self {
        self.spec.aliases.push(id.into());
        self
    }

    /// Checks the user's message. The root's checks every run; another agent's, those that it starts or receives.
    pub fn input_guardrail(mut self, guardrail: Guardrail) -> Self {
        self.spec.input_guardrails.push(guardrail.name.clone());
        self.guardrails.push(guardrail);
        self
    }

    /// Checks text for the user. The root's checks every agent's; another agent's, its own.
    pub fn output_guardrail(mut self, guardrail: Guardrail) -> Self {
        self.spec.output_guardrails.push(guardrail.name.clone());
        self.guardrails.push(guardrail);
        self
    }

    /// Checks the arguments of all its calls, transfers included.
    pub fn tool_guardrail(self, guardrail: Guardrail) -> Self {
        self.tool_guardrail_on(guardrail, [""; 0])
    }

    /// Checks the arguments of its calls to these tools.
    pub fn tool_guardrail_on(
        mut self,
        guardrail: Guardrail,
        tools: impl IntoIterator<Item = impl Into<Name>>,
    ) -> Self {
        let tools = tools.into_iter().map(Into::into).collect();
        self.spec.tool_guardrails.push(ToolGuard {
            guardrail: guardrail.name.clone(),
            tools,
        });
        self.guardrails.push(guardrail);
        self
    }

    /// Adds middleware inside any that it has.
    pub fn middleware(mut self, middleware: impl Middleware) -> Self {
        self.middleware.push(Arc::new(middleware));
        self
    }

    /// The environment variables that hold the keys of its tools and guardrails.
    pub(crate) fn secrets(&self) -> Vec<String> {
        let mut secrets: Vec<_> = self
            .tools
            .iter()
            .flat_map(|tool| &tool.secrets)
            .cloned()
            .collect();
        secrets.extend(
            self.guardrails
                .iter()
                .flat_map(|guardrail| guardrail.secrets.iter().cloned()),
        );
        #[cfg(feature = "mcp")]
        secrets.extend(self.servers.iter().flat_map(crate::McpServer::variables));
        secrets
    }
}
