//! An edge from one agent to another.

use std::sync::Arc;

use handover_core::{Edge, Filter, History, Schema, Text};
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::plumbing::schema;

/// A handoff that an agent may make. The model sees it as the tool `transfer_to_<id>`. For the defaults, pass the
/// target's id to [`Agent::handoff`](crate::Agent::handoff).
///
/// ```
/// use handover::{Filter, Handoff};
///
/// #[derive(serde::Deserialize)]
/// struct Customer { plan: String }
///
/// let handoff = Handoff::to("technical")
///     .view(Filter::LastUser)
///     .note("Start from the logs.")
///     .when(|customer: Customer| customer.plan == "pro");
/// ```
#[derive(Clone)]
pub struct Handoff {
    pub(crate) edge: Edge,
    pub(crate) problem: Option<String>,
}

impl Handoff {
    /// A handoff to the agent with this id.
    pub fn to(agent: &str) -> Self {
        Self {
            edge: Edge {
                to: agent.into(),
                ..Edge::default()
            },
            problem: None,
        }
    }

    /// Names its tool.
    #[must_use]
    pub fn tool_name(mut self, name: &str) -> Self {
        self.edge.tool_name = Some(name.into());
        self
    }

    /// Tells the sender when to take it. By default this is the target's description, or else the first sentence of
    /// the target's instructions.
    #[must_use]
    pub fn description(mut self, description: impl Into<Text>) -> Self {
        self.edge.description = Some(description.into());
        self
    }

    /// Tells the receiver something, ahead of the sender's reason.
    #[must_use]
    pub fn note(mut self, note: impl Into<Text>) -> Self {
        self.edge.note = Some(note.into());
        self
    }

    /// Narrows what the receiver sees.
    #[must_use]
    pub fn view(mut self, filter: Filter) -> Self {
        self.edge.filter = filter;
        self
    }

    /// Narrows or rewrites what the receiver sees, with a function.
    #[must_use]
    pub fn filter(self, filter: impl Fn(&mut History<'_>) + Send + Sync + 'static) -> Self {
        self.view(Filter::Custom(Arc::new(filter)))
    }

    /// Asks the sender for a `T` in place of a reason. The receiver gets it as JSON in its note.
    #[must_use]
    pub fn input<T: JsonSchema + DeserializeOwned>(self) -> Self {
        self.with_input(schema::require_object(schema::of_type::<T>().0))
    }

    /// As [`Handoff::input`], from a JSON Schema.
    #[must_use]
    pub fn input_schema(self, schema: Value) -> Self {
        self.with_input(schema::compile_arguments(schema))
    }

    fn with_input(mut self, schema: Result<Schema, String>) -> Self {
        self.problem = schema.map(|schema| self.edge.input = Some(schema)).err();
        self
    }

    /// Offers it only while a condition on the run's context holds. A context that is not a `C` fails the run.
    #[must_use]
    pub fn when<C: DeserializeOwned>(
        mut self,
        condition: impl Fn(C) -> bool + Send + Sync + 'static,
    ) -> Self {
        self.edge.condition = Some(Arc::new(move |context| context.read().map(&condition)));
        self
    }

    /// As [`Handoff::when`], on the untyped context. An error fails the run.
    #[must_use]
    pub fn try_when(
        mut self,
        condition: impl Fn(&crate::Context) -> Result<bool, crate::Error> + Send + Sync + 'static,
    ) -> Self {
        self.edge.condition = Some(Arc::new(condition));
        self
    }

    /// Allows it although the target has already had this message. No edge is taken twice in a run, even so.
    #[must_use]
    pub fn hand_back(mut self) -> Self {
        self.edge.hand_back = true;
        self
    }

    /// Suspends the run until a person approves the transfer.
    #[must_use]
    pub fn needs_approval(mut self) -> Self {
        self.edge.approval = true;
        self
    }
}

impl From<&str> for Handoff {
    fn from(agent: &str) -> Self {
        Self::to(agent)
    }
}
