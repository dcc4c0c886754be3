//! How a [`Call`] becomes the parameters of a tool function.

use handover_core::{Context, Error, Json, Schema};
use schemars::JsonSchema;
use serde::de::DeserializeOwned;

use crate::plumbing::schema;
use crate::tool::{Call, ToolError};

/// The parameters of a tool function, as a tuple.
pub trait Parameters: Sized {
    /// The type that the function wants the run's context in.
    type Context;

    /// Returns the schema of the arguments, and the doc comment of their type.
    fn schema() -> (Schema, Option<String>) {
        (schema::any_object(), None)
    }

    /// Takes the parameters from a call.
    fn from_call(call: Call<Self::Context>) -> Result<Self, ToolError>;
}

impl Parameters for () {
    type Context = UnusedContext;

    fn from_call(_: Call<UnusedContext>) -> Result<Self, ToolError> {
        Ok(())
    }
}

impl<C> Parameters for (Call<C>,) {
    type Context = C;

    fn from_call(call: Call<C>) -> Result<Self, ToolError> {
        Ok((call,))
    }
}

impl<A: HasDeserialize + HasJsonSchema> Parameters for (A,) {
    type Context = UnusedContext;

    fn schema() -> (Schema, Option<String>) {
        schema::of_type::<A>()
    }

    fn from_call(call: Call<UnusedContext>) -> Result<Self, ToolError> {
        let arguments = decode_arguments(&call.arguments)?;
        Ok((arguments,))
    }
}

impl<A: HasDeserialize + HasJsonSchema, C> Parameters for (A, Call<C>) {
    type Context = C;

    fn schema() -> (Schema, Option<String>) {
        schema::of_type::<A>()
    }

    fn from_call(call: Call<C>) -> Result<Self, ToolError> {
        let arguments = decode_arguments(&call.arguments)?;
        Ok((arguments, call))
    }
}

fn decode_arguments<A: DeserializeOwned>(arguments: &Json) -> Result<A, ToolError> {
    arguments
        .read()
        .map_err(|error| ToolError::Failed(error.to_string()))
}

/// [`DeserializeOwned`], with a compiler message that is about a tool's arguments.
#[diagnostic::on_unimplemented(
    message = "a tool must take its arguments by value, as a type that implements `Deserialize`",
    label = "`{Self}` cannot be decoded from the model's arguments",
    note = "if the parameter is a reference, remove the `&`",
    note = "otherwise, add `#[derive(serde::Deserialize)]` to the struct"
)]
pub trait HasDeserialize: DeserializeOwned {}

#[diagnostic::do_not_recommend]
impl<A: DeserializeOwned> HasDeserialize for A {}

/// [`JsonSchema`], with a compiler message that is about a tool's arguments.
#[diagnostic::on_unimplemented(
    message = "a tool's arguments must implement `JsonSchema`",
    label = "`{Self}` has no schema to show to the model",
    note = "add `#[derive(schemars::JsonSchema)]` to the struct, with version 1 of `schemars`"
)]
pub trait HasJsonSchema: JsonSchema {}

#[diagnostic::do_not_recommend]
impl<A: JsonSchema> HasJsonSchema for A {}

/// A type that a tool can take the run's context as.
#[diagnostic::on_unimplemented(
    message = "the context type of a `Call` must implement `Deserialize`",
    label = "`{Self}` cannot be decoded from the run's context",
    note = "add `#[derive(serde::Deserialize)]` to `{Self}`",
    note = "the context is stored as JSON; for a live handle such as a pool, use `Tool::with_state`"
)]
pub trait FromContext: Sized {
    /// Decodes the run's context.
    fn from_context(context: &Context) -> Result<Self, Error>;
}

#[diagnostic::do_not_recommend]
impl<C: DeserializeOwned> FromContext for C {
    fn from_context(context: &Context) -> Result<Self, Error> {
        context.read()
    }
}

/// The context type of a function that takes no [`Call`]. It spares decoding the context.
pub struct UnusedContext;

#[diagnostic::do_not_recommend]
impl FromContext for UnusedContext {
    fn from_context(_: &Context) -> Result<Self, Error> {
        Ok(Self)
    }
}
