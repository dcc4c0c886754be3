//! An agent that another one uses as a tool.

use handover_core::{DelegateSpec, Schema, Text};
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::plumbing::schema;

/// A `Delegate` is an agent that another one may give a task to.
///
/// The caller's model sees it as the tool `ask_<id>`. For the default settings, pass the agent's id
/// to [`Agent::delegate`](crate::Agent::delegate).
///
/// The delegate sees only its task, and the caller sees only its report. The report is text, or the
/// type that the delegate declares with [`Agent::output`](crate::Agent::output). The delegates of
/// one reply work side by side.
///
/// ```
/// use handover::{Agent, Delegate};
///
/// #[derive(serde::Deserialize, schemars::JsonSchema)]
/// struct Charge {
///     id: String,
/// }
///
/// let triage = Agent::new("triage")
///     .delegate("technical")
///     .delegate(Delegate::to("billing").task::<Charge>());
/// ```
#[derive(Clone)]
#[must_use]
pub struct Delegate {
    pub(super) spec: DelegateSpec,
    /// What is wrong with the schema of the task. It is reported when the team is built.
    pub(super) problem: Option<String>,
}

impl Delegate {
    /// Makes a delegate of the agent with this id.
    pub fn to(agent: &str) -> Self {
        let spec = DelegateSpec {
            to: agent.into(),
            ..DelegateSpec::default()
        };
        Self {
            spec,
            problem: None,
        }
    }

    /// Names the delegate's tool.
    pub fn tool_name(mut self, name: &str) -> Self {
        self.spec.tool_name = Some(name.into());
        self
    }

    /// Tells the caller when to ask the delegate. The default is made from the agent's description.
    pub fn description(mut self, description: impl Into<Text>) -> Self {
        self.spec.description = Some(description.into());
        self
    }

    /// Asks the caller for a `T` in place of a task in words. The delegate gets it as JSON.
    pub fn task<T: JsonSchema + DeserializeOwned>(self) -> Self {
        self.with_task(schema::of_arguments::<T>())
    }

    /// Does what [`Delegate::task`] does, with a JSON Schema in place of a type.
    pub fn task_schema(self, schema: Value) -> Self {
        self.with_task(schema::compile_arguments(schema))
    }

    fn with_task(mut self, schema: Result<Schema, String>) -> Self {
        self.problem = schema.as_ref().err().cloned();
        self.spec.task = schema.ok();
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
