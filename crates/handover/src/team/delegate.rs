//! An agent used as a tool.

use handover_core::{DelegateSpec, Schema, Text};
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::plumbing::schema;

/// An agent that another may lend a task to. The model sees it as the tool `ask_<id>`. For the defaults, pass the
/// target's id to [`Agent::delegate`](crate::Agent::delegate).
///
/// The delegate sees only its task, and the caller only its report: text, or the type that the delegate declares with
/// [`Agent::output`](crate::Agent::output). Several in one reply work at once.
///
/// ```
/// use handover::{Agent, Delegate};
///
/// #[derive(serde::Deserialize, schemars::JsonSchema)]
/// struct Charge { id: String }
///
/// let triage = Agent::new("triage").delegate("technical").delegate(Delegate::to("billing").task::<Charge>());
/// ```
#[derive(Clone)]
#[must_use]
pub struct Delegate {
    pub(crate) spec: DelegateSpec,
    pub(crate) problem: Option<String>,
}

impl Delegate {
    /// The agent with this id.
    pub fn to(agent: &str) -> Self {
        Self {
            spec: DelegateSpec {
                to: agent.into(),
                ..DelegateSpec::default()
            },
            problem: None,
        }
    }

    /// Names its tool.
    pub fn tool_name(mut self, name: &str) -> Self {
        self.spec.tool_name = Some(name.into());
        self
    }

    /// Tells the caller when to ask it. By default that is made from the delegate's own description.
    pub fn description(mut self, description: impl Into<Text>) -> Self {
        self.spec.description = Some(description.into());
        self
    }

    /// Asks the caller for a `T` in place of a task in words. The delegate gets it as JSON.
    pub fn task<T: JsonSchema + DeserializeOwned>(self) -> Self {
        self.with_task(schema::require_object(schema::of_type::<T>().0))
    }

    /// As [`Delegate::task`], from a JSON Schema.
    pub fn task_schema(self, schema: Value) -> Self {
        self.with_task(schema::compile_arguments(schema))
    }

    fn with_task(mut self, schema: Result<Schema, String>) -> Self {
        self.problem = schema.map(|schema| self.spec.task = Some(schema)).err();
        self
    }

    /// Suspends the run until a person approves the task.
    pub fn needs_approval(mut self) -> Self {
        self.spec.approval = true;
        self
    }
}

impl From<&str> for Delegate {
    fn from(agent: &str) -> Self {
        Self::to(agent)
    }
}
