//! Plain async functions as tools.
//!
//! A function is checked in stages: its signature, its parameters, its future and its result. Each
//! stage is a small private trait with a compiler message of its own, so that an error names the
//! one thing that is wrong.
//!
//! The compiler follows a failed bound into an impl only if no other impl could match the type.
//! That is why [`ToolFn`] has a single impl, and why [`IntoToolOutput`] has no blanket impl. The
//! snapshots in `tests/ui` pin the messages.

#![expect(
    unnameable_types,
    reason = "users meet the traits of the stages only in compiler messages"
)]

mod parameters;
mod result;
mod signature;

use std::sync::Arc;

use self::parameters::{FromContext, Parameters};
pub use self::result::IntoToolOutput;
use self::signature::{IsAsync, Signature, StatefulSignature};
use crate::plumbing::schema;
use crate::tool::{Call, Tool, ToolError};

impl Tool {
    /// Creates a tool from an async function or closure.
    ///
    /// The model is given the schema and the doc comment of the function's argument type. See
    /// [`ToolFn`] for the forms that the function can have.
    pub fn new<Shape, F: ToolFn<Shape>>(name: &str, function: F) -> Self {
        function.into_named_tool(name)
    }

    /// Creates a tool from a function whose first parameter is shared state, such as a connection
    /// pool.
    ///
    /// Each call gets a clone of `state`, so wrap anything that is costly to clone in an `Arc`. The
    /// other parameters are those of any [`ToolFn`]. A closure must state the types of its
    /// parameters, the state's too.
    ///
    /// ```
    /// use std::collections::HashMap;
    /// use std::sync::Arc;
    ///
    /// use handover::Tool;
    ///
    /// type Prices = Arc<HashMap<String, u32>>;
    ///
    /// /// Look up the price of a product, in cents.
    /// #[derive(serde::Deserialize, schemars::JsonSchema)]
    /// struct Product {
    ///     name: String,
    /// }
    ///
    /// async fn price(prices: Prices, product: Product) -> Option<u32> {
    ///     prices.get(&product.name).copied()
    /// }
    ///
    /// let prices = Prices::default();
    /// let price = Tool::with_state("price", prices.clone(), price);
    /// let count = Tool::with_state("count", prices, async |prices: Prices| prices.len());
    /// ```
    pub fn with_state<State, Shape, F>(name: &str, state: State, function: F) -> Self
    where
        State: Clone + Send + Sync + 'static,
        F: StatefulToolFn<State, Shape>,
    {
        function.into_named_tool(name, state)
    }
}

/// An async function or closure that can be a tool.
///
/// | Form | Use |
/// | --- | --- |
/// | `async fn()` | The tool needs nothing. |
/// | `async fn(Arguments)` | The model gives arguments. |
/// | `async fn(Call<C>)` | The tool needs the context, the key or the untyped arguments. |
/// | `async fn(Arguments, Call<C>)` | The tool needs both. |
///
/// `Arguments` is a struct that derives `Deserialize` and `JsonSchema`. `C` is the type of the
/// run's context and derives `Deserialize`; a plain [`Call`] leaves the context untyped. The future
/// must be `Send`, and its output must implement [`IntoToolOutput`].
///
/// The compiler infers `Shape`, which only tells the forms apart.
#[diagnostic::on_unimplemented(
    message = "this is not a function with the parameters of a tool",
    label = "expected the parameters `()`, `(Arguments)`, `(Call)` or `(Arguments, Call)`",
    note = "put all that the model gives into one struct, and put a `Call` last",
    note = "for a first parameter that holds shared state, use `Tool::with_state`"
)]
pub trait ToolFn<Shape>: Send + Sync + 'static {
    #[doc(hidden)]
    fn into_named_tool(self, name: &str) -> Tool;
}

impl<F, Shape> ToolFn<Shape> for F
where
    F: Signature<Shape> + Send + Sync + 'static,
    F::Parameters: Parameters<Context: FromContext>,
    F::Future: IsAsync<Output: IntoToolOutput> + Send,
{
    fn into_named_tool(self, name: &str) -> Tool {
        typed_tool(name, move |parameters| self.invoke(parameters))
    }
}

/// A function for [`Tool::with_state`]. It takes a `State`, and then the parameters of a
/// [`ToolFn`].
#[diagnostic::on_unimplemented(
    message = "this is not a function that takes `{State}` and then the parameters of a tool",
    label = "expected the state, and then nothing, `Arguments`, `Call` or `Arguments, Call`",
    note = "take the state first and by value, as the same type that `with_state` is given",
    note = "put all that the model gives into one struct, and put a `Call` last"
)]
pub trait StatefulToolFn<State, Shape>: Send + Sync + 'static {
    #[doc(hidden)]
    fn into_named_tool(self, name: &str, state: State) -> Tool
    where
        State: Clone + Send + Sync + 'static;
}

impl<F, State, Shape> StatefulToolFn<State, Shape> for F
where
    F: StatefulSignature<State, Shape> + Send + Sync + 'static,
    F::Parameters: Parameters<Context: FromContext>,
    F::Future: IsAsync<Output: IntoToolOutput> + Send,
{
    fn into_named_tool(self, name: &str, state: State) -> Tool
    where
        State: Clone + Send + Sync + 'static,
    {
        typed_tool(name, move |parameters| {
            self.invoke(state.clone(), parameters)
        })
    }
}

/// A [`Tool`], or a [`ToolFn`] whose own name becomes the name of the tool.
#[diagnostic::on_unimplemented(
    message = "this is neither a `Tool` nor a function with the parameters of one",
    label = "expected the parameters `()`, `(Arguments)`, `(Call)` or `(Arguments, Call)`",
    note = "put all that the model gives into one struct, and put a `Call` last",
    note = "for a first parameter that holds shared state, use `Tool::with_state`"
)]
pub trait IntoTool<Shape> {
    /// Converts this value into a tool.
    fn into_tool(self) -> Tool;
}

#[diagnostic::do_not_recommend]
impl IntoTool<Tool> for Tool {
    fn into_tool(self) -> Tool {
        self
    }
}

impl<Shape, F: ToolFn<Shape>> IntoTool<(Shape,)> for F {
    fn into_tool(self) -> Tool {
        Tool::new(function_name::<F>(), self)
    }
}

/// Returns the name of a function without its path and its generic arguments.
fn function_name<F>() -> &'static str {
    let full_name = std::any::type_name::<F>();
    let path = full_name.split('<').next().unwrap_or_default();
    path.rsplit("::").next().unwrap_or_default()
}

/// Creates a tool from a function that takes all its parameters as one tuple.
fn typed_tool<F, P, Fut>(name: &str, function: F) -> Tool
where
    F: Fn(P) -> Fut + Send + Sync + 'static,
    P: Parameters<Context: FromContext>,
    Fut: IsAsync<Output: IntoToolOutput> + Send,
{
    let function = Arc::new(function);
    let mut tool = Tool::with_handler(name, move |call, _secrets| {
        let function = Arc::clone(&function);
        async move {
            let future = function(read_parameters(call)?);
            future.into_send_future().await.into_tool_output()
        }
    });

    tool.may_transfer = <Fut::Output as IntoToolOutput>::MAY_TRANSFER;

    let (schema, description) = P::schema();
    tool.with_schema(schema::require_object(schema))
        .description(description.unwrap_or_default())
}

/// Decodes the context and the arguments of a call into the types that a function takes.
fn read_parameters<P>(call: Call) -> Result<P, ToolError>
where
    P: Parameters<Context: FromContext>,
{
    let context = P::Context::from_context(&call.context)?;
    P::from_call(call.with_context(context))
}
