//! The shape of arguments or output.

use std::fmt;
use std::sync::{Arc, LazyLock};

use serde_json::json;

use crate::{Json, Text};

type Validator = dyn Fn(&Json) -> Result<(), String> + Send + Sync;

/// A JSON Schema, encoded once for models, with the function that checks a value against it.
#[derive(Clone)]
pub struct Schema {
    json: Json,
    validator: Arc<Validator>,
}

impl Schema {
    /// The validator's error is shown to the model.
    pub fn new(
        json: Json,
        validator: impl Fn(&Json) -> Result<(), String> + Send + Sync + 'static,
    ) -> Self {
        Self {
            json,
            validator: Arc::new(validator),
        }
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
            let reason =
                json!({"type": "string", "description": "What the next agent should know"});
            Schema::new(
                json!({"type": "object", "properties": {"reason": reason}}).into(),
                |_| Ok(()),
            )
        });
        SCHEMA.clone()
    }

    /// The arguments of a delegate that has no type for its task.
    pub(crate) fn plain_task() -> Self {
        static SCHEMA: LazyLock<Schema> = LazyLock::new(|| {
            let task = json!({"type": "string", "description": "All that it needs: it does not see the conversation"});
            let schema =
                json!({"type": "object", "properties": {"task": task}, "required": ["task"]});
            Schema::new(schema.into(), |arguments| {
                read_plain_task(arguments).map(drop)
            })
        });
        SCHEMA.clone()
    }
}

pub(crate) fn read_plain_task(arguments: &Json) -> Result<Text, String> {
    #[derive(serde::Deserialize)]
    struct Arguments {
        task: Text,
    }
    let Arguments { task } = arguments.read().map_err(|error| error.to_string())?;
    if task.is_blank() {
        Err("`task` is empty".into())
    } else {
        Ok(task)
    }
}

impl fmt::Debug for Schema {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.json.fmt(f)
    }
}
