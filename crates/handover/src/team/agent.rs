//! One member of a team.

use std::sync::Arc;

use handover_core::{
    AfterAnswer, AgentSpec, Context, Error, Instructions, Name, Problem, RouterSpec, Text,
    ToolGuardrail,
};
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::guardrail::Guardrail;
use crate::model::{Model, ModelSettings};
use crate::plumbing::schema;
use crate::router::Route;
use crate::team::{Delegate, Handoff, Middleware};
use crate::tool::{IntoTool, Tool, ToolSource};

/// An `Agent` is a prompt, a model, tools, and the handoffs that it may make.
///
/// Nothing is checked until the team is built.
///
/// ```
/// use handover::Agent;
///
/// let triage = Agent::new("triage")
///     .instructions("Find out what the user needs, and hand the conversation on.")
///     .handoff("billing")
///     .handoff("technical");
/// ```
#[derive(Clone, Default)]
#[must_use]
pub struct Agent {
    /// The part that the core decides by. The other fields are for the driver.
    pub(crate) spec: AgentSpec,
    pub(super) model: Option<Model>,
    pub(super) fallback_models: Vec<Model>,
    pub(crate) settings: ModelSettings,
    pub(crate) tools: Vec<Tool>,
    pub(crate) arrival_tool: Option<Tool>,
    pub(crate) tool_sources: Vec<Arc<dyn ToolSource>>,
    pub(crate) router: Option<Arc<dyn Route>>,
    pub(super) guardrails: Vec<Guardrail>,
    pub(super) middleware: Vec<Arc<dyn Middleware>>,
    /// The mistakes made so far, which are reported when the team is built.
    problems: Vec<Problem>,
}

// Who the agent is.
impl Agent {
    /// Creates an agent. Its id must match `[a-zA-Z0-9_-]{1,52}`.
    pub fn new(id: &str) -> Self {
        let mut agent = Self::default();
        agent.spec.id = id.into();
        agent
    }

    /// Creates an agent that stands for a person.
    ///
    /// While a person holds a thread, the user's messages are stored and no model answers.
    pub fn human(id: &str) -> Self {
        let mut agent = Self::new(id);
        agent.spec.human = true;
        agent
    }

    /// Adds an id that the agent had before, so that threads stored under that id go on.
    pub fn alias(mut self, id: &str) -> Self {
        self.spec.aliases.push(id.into());
        self
    }

    /// Says what the agent is for. The agents that can hand off to it read this.
    pub fn description(mut self, description: impl Into<Text>) -> Self {
        self.spec.description = Some(description.into());
        self
    }

    /// Returns the agent's description, or else the first sentence of its fixed instructions.
    pub fn summary(&self) -> Option<Text> {
        self.spec.summary()
    }

    /// Sets the system prompt. It is never stored, so an edit takes effect on every thread.
    pub fn instructions(mut self, instructions: impl Into<Text>) -> Self {
        self.spec.instructions = Instructions::Fixed(instructions.into());
        self
    }

    /// Has the system prompt written from the run's context, each time that the agent is reached
    /// or the context changes.
    ///
    /// A context that is not a `C` fails the run.
    pub fn instructions_from<C: DeserializeOwned>(
        self,
        write: impl Fn(C) -> String + Send + Sync + 'static,
    ) -> Self {
        self.try_instructions_from(move |context| Ok(write(context.read()?)))
    }

    /// Has the system prompt written from the untyped context. An error fails the run.
    pub fn try_instructions_from(
        mut self,
        write: impl Fn(&Context) -> Result<String, Error> + Send + Sync + 'static,
    ) -> Self {
        self.spec.instructions = Instructions::Computed(Arc::new(write));
        self
    }

    /// Adds a text to the team's [version](crate::Team::version), which no model sees.
    ///
    /// A version cannot look into a function that writes instructions. So give its template here,
    /// or a label that you change with it.
    pub fn revision(mut self, revision: impl Into<Text>) -> Self {
        self.spec.revision = revision.into();
        self
    }
}

// The agent's model.
impl Agent {
    /// Gives the agent its own model, in place of the team's.
    pub fn model(mut self, model: impl Into<Model>) -> Self {
        self.model = Some(model.into());
        self
    }

    /// Adds a model to try when those before it have failed.
    pub fn fallback_model(mut self, model: impl Into<Model>) -> Self {
        let model = model.into();
        self.spec.fallback_models.push(model.name().clone());
        self.fallback_models.push(model);
        self
    }

    /// Sets the sampling temperature. Some models refuse a request that has one.
    pub fn temperature(mut self, temperature: f64) -> Self {
        self.settings.temperature = Some(temperature);
        self
    }

    /// Sets the most tokens in one reply.
    pub fn max_tokens(mut self, tokens: u32) -> Self {
        self.settings.max_tokens = Some(tokens);
        self
    }

    /// Adds a field to the body of each request, in the provider's own terms.
    ///
    /// `reasoning_effort` is such a field.
    pub fn body(mut self, field: &str, value: impl Into<Value>) -> Self {
        self.settings.body.insert(field.into(), value.into());
        self
    }

    /// Sets the type of the answer, which [`Outcome::parse`](crate::Outcome::parse) reads.
    ///
    /// The root's type holds for every run, whichever agent answers. Another agent's type holds
    /// for its report as a [`Delegate`], and for its answer when it runs
    /// [alone](crate::Run::alone). [`Run::output`](crate::Run::output) sets the type for one run.
    pub fn output<T: JsonSchema + DeserializeOwned>(mut self) -> Self {
        let (schema, _) = schema::of_type::<T>();
        self.spec.output = Some(schema);
        self
    }

    /// Does what [`Agent::output`] does, with a JSON Schema in place of a type.
    pub fn output_schema(mut self, schema: &Value) -> Self {
        match schema::compile(schema) {
            Ok(schema) => self.spec.output = Some(schema),
            Err(why) => self.report_bad_schema("output_schema", "the output", &why),
        }
        self
    }

    /// Adds middleware, inside any that the agent has already.
    pub fn middleware(mut self, middleware: impl Middleware) -> Self {
        self.middleware.push(Arc::new(middleware));
        self
    }
}

// What the agent can call. `Agent::tool` is in a file of its own.
impl Agent {
    pub(super) fn add_tool(mut self, tool: Tool) -> Self {
        if self.check_tool(&tool) {
            self.spec.has_transferring_tools |= tool.may_transfer;
            self.spec.tools.push(tool.spec.clone());
            self.tools.push(tool);
        }
        self
    }

    /// Has a tool run whenever the agent receives the conversation, before its first turn.
    ///
    /// The tool's arguments are `from`, `reason` and `input`. No model is offered it or shown its
    /// result, so have it [set](Tool::sets) what the instructions need. If it fails, the transfer
    /// is refused.
    pub fn on_arrival<Shape>(mut self, tool: impl IntoTool<Shape>) -> Self {
        let tool = tool.into_tool();
        if self.check_tool(&tool) {
            self.spec.on_arrival = Some(tool.spec.clone());
            self.arrival_tool = Some(tool);
        }
        self
    }

    /// Reports what is wrong with a tool, and returns whether it has a name to be added under.
    fn check_tool(&mut self, tool: &Tool) -> bool {
        let name = &tool.spec.name;
        if let Some(why) = &tool.problem {
            self.report_bad_schema(name, &format!("the arguments of `{name}`"), why);
        }

        // A function's name comes from its type, and this is what a closure's type is called.
        if name.contains("{{closure}}") {
            let id = &self.spec.id;
            let message = format!("`{id}` has a closure for a tool, and a closure has no name");
            let hint = "wrap it in `Tool::new(name, closure)`";
            self.problems.push(Problem::new(id, name, message, hint));
            return false;
        }
        true
    }

    /// Adds the tools that a source lists each time that a run reaches the agent.
    pub fn tool_source(mut self, source: impl ToolSource) -> Self {
        self.spec.has_tool_sources = true;
        self.tool_sources.push(Arc::new(source));
        self
    }

    /// Adds the tools of an MCP server.
    #[cfg(feature = "mcp")]
    pub fn mcp(self, server: crate::tool::McpServer) -> Self {
        self.tool_source(server)
    }

    /// Adds a [`Delegate`]. Pass an agent's id to get one with the default settings.
    pub fn delegate(mut self, delegate: impl Into<Delegate>) -> Self {
        let Delegate { spec, problem } = delegate.into();
        if let Some(why) = problem {
            self.report_bad_schema(&spec.to, &format!("the task for `{}`", spec.to), &why);
        }
        self.spec.delegates.push(spec);
        self
    }

    /// Limits a run's model calls while this agent acts, in place of the team's limit.
    ///
    /// The root's limit also applies to the agents that have none of their own.
    pub fn max_turns(mut self, turns: usize) -> Self {
        self.spec.max_turns = Some(turns);
        self
    }
}

// Where the conversation goes next.
impl Agent {
    /// Adds a [`Handoff`]. Pass the receiver's id to get one with the default settings.
    pub fn handoff(mut self, handoff: impl Into<Handoff>) -> Self {
        let Handoff { spec, problem } = handoff.into();
        if let Some(why) = problem {
            let what = format!("the input of the handoff to `{}`", spec.to);
            self.report_bad_schema(&spec.to, &what, &why);
        }
        self.spec.handoffs.push(spec);
        self
    }

    /// Has a router decide the clear cases among the runs that start with this agent.
    ///
    /// Those runs need no call to this agent's model. The root's router may also
    /// [read later messages](Route::reads_later_messages).
    pub fn router(mut self, router: impl Route) -> Self {
        self.spec.router = Some(RouterSpec {
            reads_later_messages: router.reads_later_messages(),
            learns: router.follows_traffic(),
        });
        self.router = Some(Arc::new(router));
        self
    }

    /// Forbids the agent to transfer once the run has had this many transfers.
    ///
    /// The root's limit also applies to the agents that have none of their own.
    pub fn max_handoffs(mut self, handoffs: usize) -> Self {
        self.spec.max_handoffs = Some(handoffs);
        self
    }

    /// Forbids the agent to answer the user itself.
    ///
    /// If it does answer, its text is withheld and it is asked once more. After that its
    /// [fallback](Self::fallback) is taken, or the run fails.
    pub fn must_route(mut self) -> Self {
        self.spec.must_route = true;
        self
    }

    /// Names the handoff to take if the agent must route and does not.
    pub fn fallback(mut self, agent: &str) -> Self {
        self.spec.fallback = Some(agent.into());
        self
    }

    /// Sets who gets the next message once this agent has answered. By default it keeps the thread.
    pub fn after_answer(mut self, after: AfterAnswer) -> Self {
        self.spec.after_answer = after;
        self
    }
}

// Guardrails.
impl Agent {
    /// Adds a guardrail on the user's message.
    ///
    /// The root's guardrails check every run. Another agent's check the runs that start with it or
    /// reach it, and the reason for the transfer. Masks and patterns also check the earlier
    /// messages that an agent receives.
    pub fn input_guardrail(mut self, guardrail: Guardrail) -> Self {
        if guardrail.is_cheap() {
            self.spec.history_guardrails.push(guardrail.name.clone());
        }
        self.spec.input_guardrails.push(guardrail.name.clone());
        self.guardrails.push(guardrail);
        self
    }

    /// Adds a guardrail on text for the user.
    ///
    /// The root's guardrails check every agent's text. Another agent's check only its own.
    pub fn output_guardrail(mut self, guardrail: Guardrail) -> Self {
        self.spec.output_guardrails.push(guardrail.name.clone());
        self.guardrails.push(guardrail);
        self
    }

    /// Adds a guardrail on what the agent's tools return, before it is stored or sent to a model.
    ///
    /// If the guardrail blocks a result, the model is told only that the tool ran.
    pub fn result_guardrail(mut self, guardrail: Guardrail) -> Self {
        self.spec.result_guardrails.push(guardrail.name.clone());
        self.guardrails.push(guardrail);
        self
    }

    /// Adds a guardrail on the arguments of all the agent's calls, including transfers.
    pub fn tool_guardrail(self, guardrail: Guardrail) -> Self {
        let all_tools: [Name; 0] = [];
        self.tool_guardrail_on(guardrail, all_tools)
    }

    /// Adds a guardrail on the arguments of the agent's calls to these tools.
    pub fn tool_guardrail_on(
        mut self,
        guardrail: Guardrail,
        tools: impl IntoIterator<Item = impl Into<Name>>,
    ) -> Self {
        self.spec.tool_guardrails.push(ToolGuardrail {
            guardrail: guardrail.name.clone(),
            tools: tools.into_iter().map(Into::into).collect(),
        });
        self.guardrails.push(guardrail);
        self
    }
}

// What the team asks when it is built.
impl Agent {
    pub(crate) fn handoff_targets(&self) -> Vec<&str> {
        let handoffs = self.spec.handoffs.iter();
        handoffs.map(|handoff| handoff.to.as_str()).collect()
    }

    /// Returns what is wrong with the agent's schemas, tools and router.
    pub(super) fn problems(&self) -> Vec<Problem> {
        let mut problems = self.problems.clone();
        if let Some(router) = &self.router {
            let errors = router.errors(&self.spec.id, &self.handoff_targets());
            problems.extend(self.router_problems(errors));
        }
        problems
    }

    pub(super) fn router_warnings(&self) -> Vec<Problem> {
        let Some(router) = &self.router else {
            return Vec::new();
        };
        self.router_problems(router.warnings(&self.spec.id, &self.handoff_targets()))
    }

    fn router_problems(&self, errors: Vec<Error>) -> Vec<Problem> {
        errors
            .iter()
            .map(|error| Problem::new(&self.spec.id, "router", error.message(), error.hint()))
            .collect()
    }

    /// Returns the environment variables that hold the keys of the agent's tools and guardrails.
    pub(super) fn secret_variables(&self) -> Vec<String> {
        let mut secrets = Vec::new();
        for tool in self.tools.iter().chain(&self.arrival_tool) {
            secrets.extend_from_slice(&tool.secrets);
        }
        for source in &self.tool_sources {
            secrets.extend(source.secret_variables());
        }
        for guardrail in &self.guardrails {
            secrets.extend_from_slice(&guardrail.secrets);
        }
        secrets
    }

    fn report_bad_schema(&mut self, subject: &str, of_what: &str, why: &str) {
        let problem = bad_schema(&self.spec.id, subject, of_what, why);
        self.problems.push(problem);
    }
}

/// Describes a schema of an agent that cannot be used.
pub(crate) fn bad_schema(agent: &str, subject: &str, of_what: &str, why: &str) -> Problem {
    Problem::new(
        agent,
        subject,
        format!("in `{agent}`, the schema of {of_what} {why}"),
        "use a struct, or a JSON Schema with `type = \"object\"` that refers to no other file",
    )
}
