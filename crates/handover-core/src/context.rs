//! Data from the caller that travels with a run.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::error::{Code, Error};
use crate::json::Json;

/// A function of the run's context that the team's author supplies.
pub type ContextFn<T> = Arc<dyn Fn(&Context) -> Result<T, Error> + Send + Sync>;

/// A `Context` is a JSON object from the caller, which says such things as who the customer is.
///
/// It reaches tools, conditions, guardrails and instructions, but never a model by itself. It is
/// stored with the run and carries over to later runs, so keep credentials out of it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Context(Json);

impl Context {
    /// The largest size of a context's JSON. Command and URL tools get all of it in one
    /// environment variable or header.
    pub const MAX_BYTES: usize = 64 << 10;

    /// Creates a context from a struct or a map.
    pub fn new(value: &impl Serialize) -> Result<Self, Error> {
        let json = Json::of(value)
            .map_err(|error| invalid(format!("the context cannot be encoded: {error}")))?;
        if !json.is_object() {
            return Err(invalid("the context is not a JSON object".into()));
        }
        if json.as_str().len() > Self::MAX_BYTES {
            return Err(Error::too_large("the context", Self::MAX_BYTES));
        }

        // Raw JSON inside the value was copied without being checked.
        let checked = Json::parse(json.as_str())
            .map_err(|error| invalid(format!("the context is not valid: {error}")))?;
        Ok(Self(checked))
    }

    /// Decodes the context into a type of yours.
    pub fn read<T: DeserializeOwned>(&self) -> Result<T, Error> {
        self.0.read().map_err(|error| {
            let type_name = std::any::type_name::<T>();
            Error::new(
                Code::InvalidContext,
                format!("the run's context is not a `{type_name}`: {error}"),
                "pass the context with the message, or make the fields that may be missing optional",
            )
            .with_source(error)
        })
    }

    /// Returns the JSON text, which is `{}` if the caller gave no context.
    pub fn as_str(&self) -> &str {
        self.0.as_str()
    }

    /// Returns this context with each key of `overrides` added or replaced.
    pub(crate) fn with_overrides(&self, overrides: &Self) -> Result<Self, Error> {
        let mut fields: BTreeMap<String, Json> = self.read()?;
        let overrides: BTreeMap<String, Json> = overrides.read()?;
        fields.extend(overrides);
        Self::new(&fields)
    }

    /// Returns whether this context has every key of `other`, with the same value.
    pub(crate) fn includes(&self, other: &Self) -> bool {
        let merged = self.with_overrides(other);
        merged.is_ok_and(|merged| merged.has_same_value_as(self))
    }

    pub(crate) fn has_same_value_as(&self, other: &Self) -> bool {
        self.0.has_same_value_as(&other.0)
    }
}

impl Default for Context {
    fn default() -> Self {
        Self(Json::empty_object())
    }
}

fn invalid(message: String) -> Error {
    let hint = r#"pass a JSON object, such as {"plan": "pro"}"#;
    Error::new(Code::InvalidContext, message, hint)
}
