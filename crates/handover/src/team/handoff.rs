//! A way from one agent to another.

use std::sync::Arc;

use handover_core::{Context, Error, Filter, HandoffSpec, History, Schema, Text};
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::plumbing::schema;

/// A `Handoff` lets one agent transfer the conversation to another.
///
/// The sender's model sees it as the tool `transfer_to_<id>`. For the default settings, pass the
/// receiver's id to [`Agent::handoff`](crate::Agent::handoff).
///
/// ```
/// use handover::{Filter, Handoff};
///
/// #[derive(serde::Deserialize)]
/// struct Customer {
///     plan: String,
/// }
///
/// let handoff = Handoff::to("technical")
///     .view(Filter::LastUser)
///     .note("Start from the logs.")
///     .when(|customer: Customer| customer.plan == "pro");
/// ```
#[derive(Clone)]
#[must_use]
pub struct Handoff {
    pub(super) spec: HandoffSpec,
    /// What is wrong with the schema of the input. It is reported when the team is built.
    pub(super) problem: Option<String>,
}

impl Handoff {
    /// Creates a handoff to the agent with this id.
    pub fn to(agent: &str) -> Self {
        let spec = HandoffSpec {
            to: agent.into(),
            ..HandoffSpec::default()
        };
        Self {
            spec,
            problem: None,
        }
    }

    /// Names the handoff's tool.
    pub fn tool_name(mut self, name: &str) -> Self {
        self.spec.tool_name = Some(name.into());
        self
    }

    /// Tells the sender when to take the handoff.
    ///
    /// The default is the receiver's description, or else the first sentence of its instructions.
    pub fn description(mut self, description: impl Into<Text>) -> Self {
        self.spec.description = Some(description.into());
        self
    }

    /// Tells the receiver something, ahead of the sender's reason.
    pub fn note(mut self, note: impl Into<Text>) -> Self {
        self.spec.note = Some(note.into());
        self
    }

    /// Narrows what the receiver sees.
    pub fn view(mut self, filter: Filter) -> Self {
        self.spec.filter = filter;
        self
    }

    /// Narrows or rewrites what the receiver sees, with a function.
    pub fn filter(self, filter: impl Fn(&mut History<'_>) + Send + Sync + 'static) -> Self {
        self.view(Filter::Custom(Arc::new(filter)))
    }

    /// Asks the sender for a `T` in place of a reason. The receiver gets it as JSON in its note.
    pub fn input<T: JsonSchema + DeserializeOwned>(self) -> Self {
        self.with_input(schema::of_arguments::<T>())
    }

    /// Does what [`Handoff::input`] does, with a JSON Schema in place of a type.
    pub fn input_schema(self, schema: Value) -> Self {
        self.with_input(schema::compile_arguments(schema))
    }

    fn with_input(mut self, schema: Result<Schema, String>) -> Self {
        self.problem = schema.as_ref().err().cloned();
        self.spec.input = schema.ok();
        self
    }

    /// Offers the handoff only while a condition on the run's context holds.
    ///
    /// A context that is not a `C` fails the run.
    pub fn when<C: DeserializeOwned>(
        self,
        condition: impl Fn(C) -> bool + Send + Sync + 'static,
    ) -> Self {
        self.try_when(move |context| Ok(condition(context.read()?)))
    }

    /// Offers the handoff only while a condition on the untyped context holds.
    ///
    /// An error fails the run.
    pub fn try_when(
        mut self,
        condition: impl Fn(&Context) -> Result<bool, Error> + Send + Sync + 'static,
    ) -> Self {
        self.spec.condition = Some(Arc::new(condition));
        self
    }

    /// Allows the handoff although the receiver has already had this message.
    ///
    /// Even so, no handoff is taken twice in one run.
    pub fn hand_back(mut self) -> Self {
        self.spec.hand_back = true;
        self
    }

    /// Suspends the run until a person approves the transfer.
    pub fn needs_approval(mut self) -> Self {
        self.spec.approval = true;
        self
    }
}

impl From<&str> for Handoff {
    fn from(agent: &str) -> Self {
        Self::to(agent)
    }
}
