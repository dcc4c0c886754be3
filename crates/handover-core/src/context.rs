//! Data from the caller that travels with a run.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::{Code, Error, Json};

/// Data from the caller, such as who the customer is. It reaches tools, conditions, guardrails and instructions, but
/// never a model by itself. It is stored with the run and carries over to later runs, so keep credentials out of it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Context(Json);

impl Context {
    /// The most bytes of JSON. Command and URL tools get the context in one variable or header.
    pub const MAX_BYTES: usize = 64 << 10;

    /// Encodes a struct or a map.
    pub fn new(value: &impl Serialize) -> Result<Self, Error> {
        let invalid = |why| {
            Error::new(
                Code::InvalidContext,
                why,
                r#"pass a JSON object, such as {"plan": "pro"}"#,
            )
        };
        let json = Json::of(value)
            .map_err(|error| invalid(format!("the context cannot be encoded: {error}")))?;
        if !json.is_object() {
            return Err(invalid("the context is not a JSON object".into()));
        }
        if json.as_str().len() > Self::MAX_BYTES {
            return Err(Error::too_large("the context", Self::MAX_BYTES));
        }
        // Raw JSON gets here unread.
        Json::parse(json.as_str())
            .map(Self)
            .map_err(|error| invalid(format!("the context is not valid: {error}")))
    }

    /// Decodes it into a type of yours.
    pub fn read<T: DeserializeOwned>(&self) -> Result<T, Error> {
        self.0.read().map_err(|error| {
            Error::new(
                Code::InvalidContext,
                format!("the run's context is not a `{}`: {error}", std::any::type_name::<T>()),
                "pass the context with the message, or make the fields that may be missing optional",
            )
        })
    }

    pub(crate) fn means_the_same_as(&self, other: &Self) -> bool {
        self.0.means_the_same_as(&other.0)
    }

    /// The JSON text: `{}` if the caller gave none.
    pub fn as_str(&self) -> &str {
        self.0.as_str()
    }
}

impl Default for Context {
    fn default() -> Self {
        Self(Json::empty_object())
    }
}
