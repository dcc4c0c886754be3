//! The shape of arguments or output.

use std::fmt;
use std::sync::{Arc, LazyLock};

use serde_json::json;

use crate::Json;

type Validator = dyn Fn(&Json) -> Result<(), String> + Send + Sync;

/// A JSON Schema, encoded once for models, with the function that checks a value against it.
#[derive(Clone)]
pub struct Schema {
    json: Json,
    validator: Arc<Validator>,
}

impl Schema {
    /// The validator's error is shown to the model.
    pub fn new(json: Json, validator: impl Fn(&Json) -> Result<(), String> + Send + Sync + 'static) -> Self {
        Self { json, validator: Arc::new(validator) }
    }

    /// The schema itself.
    pub fn json(&self) -> &Json {
        &self.json
    }

    /// Says what is wrong with a value, if anything.
    pub fn check(&self, value: &Json) -> Result<(), String> {
        (self.validator)(value)
    }

    /// A plain transfer's arguments. Any object will do: an odd reason is no cause to lose a handoff.
    pub(crate) fn optional_reason() -> Self {
        static SCHEMA: LazyLock<Schema> = LazyLock::new(|| {
            let reason = json!({"type": "string", "description": "What the next agent should know"});
            Schema::new(json!({"type": "object", "properties": {"reason": reason}}).into(), |_| Ok(()))
        });
        SCHEMA.clone()
    }
}

impl fmt::Debug for Schema {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.json.fmt(f)
    }
}
