//! How the value that a tool function returns becomes the result of the call.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet, VecDeque};
use std::error::Error as StdError;

use handover_core::{Json, Name, Text};
use serde::Serialize;
use serde_json::{Value, json};

use crate::tool::{ToolError, ToolOutput, Transfer};

/// A value that a tool function can return.
///
/// | Type | Result of the call |
/// | --- | --- |
/// | Text, numbers, `bool`, `()`, `Value`, [`Json`] | The value as JSON |
/// | `Option`, `Vec`, sets and maps of `Serialize` types | The value as JSON |
/// | A type of yours with [`impl_tool_output!`](crate::impl_tool_output) | The value as JSON |
/// | [`Transfer`], [`ToolOutput`] | A transfer, or a value with a transfer |
/// | `Result<T, E>` | `T` as above, or a [`ToolError`] made from `E` |
///
/// In a `Result`, `T` is a [`Transfer`], a [`ToolOutput`] or any type that implements `Serialize`.
/// `E` is any type that converts into `Box<dyn Error + Send + Sync>`, as errors and strings do.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not marked as a tool's result",
    label = "a tool cannot return `{Self}` as it is",
    note = "derive `serde::Serialize` for it, and add the line `handover::impl_tool_output!({Self});`",
    note = "or return a `Result`, whose value needs only `Serialize`"
)]
pub trait IntoToolOutput {
    /// Whether a value of this type may transfer the conversation. A team's checks go by this.
    const MAY_TRANSFER: bool = false;

    /// Converts this value into the result of a call.
    fn into_tool_output(self) -> Result<ToolOutput, ToolError>;
}

/// Lets tool functions return these `Serialize` types with no `Result` around them.
///
/// ```
/// #[derive(serde::Serialize)]
/// struct Invoice {
///     cents: u32,
/// }
///
/// handover::impl_tool_output!(Invoice);
///
/// async fn latest_invoice() -> Invoice {
///     Invoice { cents: 4900 }
/// }
///
/// let billing = handover::Agent::new("billing").tool(latest_invoice);
/// ```
///
/// [`IntoToolOutput`] cannot cover all `Serialize` types by itself. `Result<T, String>` is one of
/// them, and its `Err` would be encoded as a success.
#[macro_export]
macro_rules! impl_tool_output {
    ($($output:ty),+ $(,)?) => {$(
        #[diagnostic::do_not_recommend]
        impl $crate::IntoToolOutput for $output {
            fn into_tool_output(
                self,
            ) -> ::core::result::Result<$crate::ToolOutput, $crate::ToolError> {
                $crate::ToolOutput::json(&self)
            }
        }
    )+};
}

impl_tool_output!((), bool, char, f32, f64);
impl_tool_output!(i8, i16, i32, i64, i128, isize);
impl_tool_output!(u8, u16, u32, u64, u128, usize);
impl_tool_output!(&str, String, Cow<'_, str>, Name, Text, Value, Json);

/// Implements [`IntoToolOutput`] for generic containers, as far as their contents are `Serialize`.
macro_rules! impl_for_containers {
    ($($container:ident<$($parameter:ident),+>),+) => {$(
        impl<$($parameter),+> IntoToolOutput for $container<$($parameter),+>
        where
            Self: EncodeValue,
        {
            fn into_tool_output(self) -> Result<ToolOutput, ToolError> {
                self.encode()
            }
        }
    )+};
}

impl_for_containers!(Option<T>, Vec<T>, VecDeque<T>);
impl_for_containers!(BTreeSet<T>, HashSet<T, S>, BTreeMap<K, V>, HashMap<K, V, S>);

#[diagnostic::do_not_recommend]
impl IntoToolOutput for ToolOutput {
    const MAY_TRANSFER: bool = true;

    fn into_tool_output(self) -> Result<ToolOutput, ToolError> {
        self.encode()
    }
}

#[diagnostic::do_not_recommend]
impl IntoToolOutput for Transfer {
    const MAY_TRANSFER: bool = true;

    fn into_tool_output(self) -> Result<ToolOutput, ToolError> {
        self.encode()
    }
}

impl<T: EncodeValue, E: IsError> IntoToolOutput for Result<T, E> {
    const MAY_TRANSFER: bool = T::MAY_TRANSFER;

    fn into_tool_output(self) -> Result<ToolOutput, ToolError> {
        match self {
            Ok(value) => value.encode(),
            Err(error) => Err(error.into_tool_error()),
        }
    }
}

/// A value that a call can succeed with: anything `Serialize`, a [`Transfer`] or a [`ToolOutput`].
#[diagnostic::on_unimplemented(
    message = "a tool's result must implement `Serialize`",
    label = "`{Self}` cannot be encoded for the model",
    note = "add `#[derive(serde::Serialize)]` to the type that the tool returns"
)]
pub trait EncodeValue {
    /// Whether a value of this type may transfer the conversation.
    const MAY_TRANSFER: bool = false;

    /// Encodes this value for the model.
    fn encode(self) -> Result<ToolOutput, ToolError>;
}

#[diagnostic::do_not_recommend]
impl<T: Serialize> EncodeValue for T {
    fn encode(self) -> Result<ToolOutput, ToolError> {
        ToolOutput::json(&self)
    }
}

#[diagnostic::do_not_recommend]
impl EncodeValue for ToolOutput {
    const MAY_TRANSFER: bool = true;

    fn encode(self) -> Result<ToolOutput, ToolError> {
        Ok(self)
    }
}

#[diagnostic::do_not_recommend]
impl EncodeValue for Transfer {
    const MAY_TRANSFER: bool = true;

    fn encode(self) -> Result<ToolOutput, ToolError> {
        let value = Json::from(json!({ "transfer_to": self.to }));
        Ok(ToolOutput::from(value).and(self))
    }
}

/// An error or a string, with a compiler message that is about tools.
#[diagnostic::on_unimplemented(
    message = "a tool's error type must implement `std::error::Error`",
    label = "`{Self}` is not an error that is `Send` and `Sync`",
    note = "implement `Error` for it, or map it to a `String` or a `handover::ToolError`",
    note = "a boxed error must be a `Box<dyn Error + Send + Sync>`"
)]
pub trait IsError {
    /// Converts this error into the failure of a call.
    fn into_tool_error(self) -> ToolError;
}

#[diagnostic::do_not_recommend]
impl<E: Into<Box<dyn StdError + Send + Sync>>> IsError for E {
    fn into_tool_error(self) -> ToolError {
        ToolError::from_boxed(self.into())
    }
}
