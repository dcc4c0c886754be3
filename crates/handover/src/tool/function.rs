//! Plain async functions as tools.

use std::error::Error as StdError;

use handover_core::{Json, Schema};
use schemars::JsonSchema;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::{Call, Tool, ToolError, ToolOutput, Transfer};
use crate::plumbing::schema;

impl Tool {
    /// A tool from an async function or closure. The model is given the schema of its argument type.
    pub fn new<Shape, F: ToolFn<Shape>>(name: &str, function: F) -> Self {
        let (parameters, description) = F::parameters();
        let function = std::sync::Arc::new(function);
        let tool = Self::with_handler(name, move |call, _| {
            let function = function.clone();
            async move { function.call(call).await }
        });
        tool.with_schema(schema::require_object(parameters))
            .description(description.unwrap_or_default())
    }
}

/// An async function that can be a tool. `Shape` only tells the three forms apart.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be a tool",
    note = "a tool is `async fn()`, `async fn(Arguments)` or `async fn(Arguments, Call<Context>)`",
    note = "`Arguments` must derive `Deserialize` and `JsonSchema`, and `Context` must derive `Deserialize`",
    note = "it returns a `String`, a `Value`, a `Transfer`, or a `Result` of anything that derives `Serialize`"
)]
pub trait ToolFn<Shape>: Send + Sync + 'static {
    #[doc(hidden)]
    fn parameters() -> (Schema, Option<String>);

    #[doc(hidden)]
    fn call(&self, call: Call) -> impl Future<Output = Result<ToolOutput, ToolError>> + Send;
}

impl<F, Fut> ToolFn<()> for F
where
    F: Fn() -> Fut + Send + Sync + 'static,
    Fut: Future<Output: IntoToolOutput> + Send,
{
    fn parameters() -> (Schema, Option<String>) {
        (schema::any_object(), None)
    }

    async fn call(&self, _: Call) -> Result<ToolOutput, ToolError> {
        self().await.into_tool_output()
    }
}

impl<F, Fut, A> ToolFn<(A,)> for F
where
    F: Fn(A) -> Fut + Send + Sync + 'static,
    Fut: Future<Output: IntoToolOutput> + Send,
    A: DeserializeOwned + JsonSchema + Send,
{
    fn parameters() -> (Schema, Option<String>) {
        schema::of_type::<A>()
    }

    async fn call(&self, call: Call) -> Result<ToolOutput, ToolError> {
        self(call.arguments.read().map_err(failed)?)
            .await
            .into_tool_output()
    }
}

impl<F, Fut, A, C> ToolFn<(A, C)> for F
where
    F: Fn(A, Call<C>) -> Fut + Send + Sync + 'static,
    Fut: Future<Output: IntoToolOutput> + Send,
    A: DeserializeOwned + JsonSchema + Send,
    C: DeserializeOwned + Send,
{
    fn parameters() -> (Schema, Option<String>) {
        schema::of_type::<A>()
    }

    async fn call(
        &self,
        Call {
            agent,
            tool,
            arguments,
            key,
            context,
        }: Call,
    ) -> Result<ToolOutput, ToolError> {
        let (typed, context) = (arguments.read().map_err(failed)?, context.read()?);
        self(
            typed,
            Call {
                agent,
                tool,
                arguments,
                key,
                context,
            },
        )
        .await
        .into_tool_output()
    }
}

/// A [`Tool`], or an async function whose own name becomes the tool's.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be a tool",
    note = "pass a `Tool`, or see `ToolFn` for the functions that can be one"
)]
pub trait IntoTool<Shape> {
    /// Makes the tool.
    fn into_tool(self) -> Tool;
}

impl IntoTool<Tool> for Tool {
    fn into_tool(self) -> Tool {
        self
    }
}

impl<Shape, F: ToolFn<Shape>> IntoTool<(Shape,)> for F {
    fn into_tool(self) -> Tool {
        let path = std::any::type_name::<F>()
            .split('<')
            .next()
            .unwrap_or_default();
        Tool::new(path.rsplit("::").next().unwrap_or_default(), self)
    }
}

/// What a tool function may return.
pub trait IntoToolOutput {
    /// Encodes it.
    fn into_tool_output(self) -> Result<ToolOutput, ToolError>;
}

impl IntoToolOutput for ToolOutput {
    fn into_tool_output(self) -> Result<ToolOutput, ToolError> {
        Ok(self)
    }
}

impl IntoToolOutput for Transfer {
    fn into_tool_output(self) -> Result<ToolOutput, ToolError> {
        Ok(ToolOutput::from(Json::from(serde_json::json!({"transfer_to": self.to}))).and(self))
    }
}

macro_rules! returned_as_they_are {
    ($($plain:ty),*; $($special:ty),*) => {
        $(impl IntoToolOutput for $plain {
            fn into_tool_output(self) -> Result<ToolOutput, ToolError> {
                encode(&self)
            }
        })*
        $(impl<E: Into<Box<dyn StdError + Send + Sync>>> IntoToolOutput for Result<$special, E> {
            fn into_tool_output(self) -> Result<ToolOutput, ToolError> {
                self.map_err(failed)?.into_tool_output()
            }
        })*
    };
}
returned_as_they_are!((), bool, i64, u64, f64, &str, String, Value, Json; Transfer, ToolOutput);

impl<T: Serialize, E: Into<Box<dyn StdError + Send + Sync>>> IntoToolOutput for Result<T, E> {
    fn into_tool_output(self) -> Result<ToolOutput, ToolError> {
        encode(&self.map_err(failed)?)
    }
}

fn encode(value: &impl Serialize) -> Result<ToolOutput, ToolError> {
    let unreadable =
        |error| ToolError::Unknown(format!("its result could not be encoded: {error}"));
    Json::of(value).map(ToolOutput::from).map_err(unreadable)
}

fn failed(error: impl Into<Box<dyn StdError + Send + Sync>>) -> ToolError {
    error
        .into()
        .downcast()
        .map_or_else(|other| ToolError::Failed(other.to_string()), |own| *own)
}
