//! Data that travels with a thread, from its caller and from its tools.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::error::{Code, Error};
use crate::json::Json;

/// A function of the run's context that the team's author supplies.
pub type ContextFn<T> = Arc<dyn Fn(&Context) -> Result<T, Error> + Send + Sync>;

/// A `Context` is a JSON object that says such things as who the customer is.
///
/// Callers give it, and tools may add to it. It reaches tools, conditions, guardrails and
/// instructions, but never a model by itself. It is stored and carries over to later runs, so keep
/// credentials out of it.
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
        check_size(&json)?;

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
    ///
    /// The result may be too large, which [`Context::within_limit`] tells.
    pub(crate) fn with_overrides(&self, overrides: &Self) -> Self {
        let mut fields = self.fields();
        fields.extend(overrides.fields());
        Self::from_fields(&fields)
    }

    /// Returns this context with the keys that tools have set. A null takes its key away.
    pub(crate) fn with_keys_set(&self, keys: &Self) -> Self {
        let mut fields = self.fields();
        for (key, value) in keys.fields() {
            if value.as_str() == "null" {
                fields.remove(&key);
            } else {
                fields.insert(key, value);
            }
        }
        Self::from_fields(&fields)
    }

    pub(crate) fn from_fields(fields: &BTreeMap<String, Json>) -> Self {
        Self(Json::of(fields).expect("strings and JSON can always be encoded"))
    }

    /// Creates the keys that a tool sets. The machine checks them before they enter a context.
    #[doc(hidden)]
    pub fn from_keys(keys: &Map<String, Value>) -> Self {
        Self(Value::Object(keys.clone()).into())
    }

    fn fields(&self) -> BTreeMap<String, Json> {
        // Only a damaged log has a context that is no object.
        self.0.read().unwrap_or_default()
    }

    /// Refuses a context that has grown too large.
    pub(crate) fn within_limit(self) -> Result<Self, Error> {
        check_size(&self.0)?;
        Ok(self)
    }

    /// Returns whether this context has every key of `other`, with the same value.
    pub(crate) fn includes(&self, other: &Self) -> bool {
        self.with_overrides(other).has_same_value_as(self)
    }

    /// Returns the context as a JSON value.
    pub fn as_json(&self) -> &Json {
        &self.0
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

fn check_size(context: &Json) -> Result<(), Error> {
    if context.as_str().len() > Context::MAX_BYTES {
        return Err(Error::too_large("the context", Context::MAX_BYTES));
    }
    Ok(())
}

fn invalid(message: String) -> Error {
    let hint = r#"pass a JSON object, such as {"plan": "pro"}"#;
    Error::new(Code::InvalidContext, message, hint)
}
