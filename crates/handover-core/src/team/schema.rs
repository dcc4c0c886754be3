//! The shape of a tool's arguments or of a run's output.

use std::fmt;
use std::sync::{Arc, LazyLock, OnceLock};

use serde::Deserialize;
use serde_json::json;

use crate::json::{Json, portable};
use crate::text::Text;

/// Turns a JSON Schema into a [`Schema`], or says why it is not valid.
///
/// The core has no validator of its own, so the driver lends it one.
pub type SchemaCompiler = fn(&Json) -> Result<Schema, String>;

type Validator = dyn Fn(&Json) -> Result<(), String> + Send + Sync;

static OPTIONAL_REASON: LazyLock<Schema> = LazyLock::new(|| {
    let schema = json!({
        "type": "object",
        "properties": {
            "reason": {"type": "string", "description": "What the next agent should know"},
        },
    });
    // Any object will do, since an odd reason is no cause to lose a handoff.
    Schema::new(schema.into(), |_| Ok(()))
});

/// A `Schema` is a JSON Schema for models to read, with the function that checks values against it.
#[derive(Clone)]
pub struct Schema {
    json: Json,
    /// The form for providers, which is made when it is first sent.
    portable: Arc<OnceLock<Json>>,
    validator: Arc<Validator>,
}

impl Schema {
    /// Creates a schema. The model is shown the errors that `validator` returns.
    pub fn new(
        json: Json,
        validator: impl Fn(&Json) -> Result<(), String> + Send + Sync + 'static,
    ) -> Self {
        Self {
            json,
            portable: Arc::default(),
            validator: Arc::new(validator),
        }
    }

    /// Returns the JSON Schema.
    pub fn json(&self) -> &Json {
        &self.json
    }

    /// Returns the schema of an object in a form that every provider takes.
    ///
    /// That form has no references, no choice at its root, and `items` for each array. It may allow
    /// more than [`check`](Self::check) does.
    pub fn portable_json(&self) -> &Json {
        self.portable.get_or_init(|| match self.json.read() {
            Ok(schema) => portable(&schema).into(),
            Err(_) => self.json.clone(),
        })
    }

    /// Says what is wrong with a value, if anything.
    pub fn check(&self, value: &Json) -> Result<(), String> {
        (self.validator)(value)
    }

    /// Returns the schema of a transfer that has no typed input.
    pub(crate) fn optional_reason() -> Self {
        OPTIONAL_REASON.clone()
    }

    /// Returns whether this is the schema of a transfer that has no typed input.
    pub(crate) fn is_optional_reason(&self) -> bool {
        Arc::ptr_eq(&self.validator, &OPTIONAL_REASON.validator)
    }

    /// Returns the schema of a call to a delegate that has no typed task.
    pub(crate) fn plain_task() -> Self {
        static SCHEMA: LazyLock<Schema> = LazyLock::new(|| {
            let schema = json!({
                "type": "object",
                "properties": {
                    "task": {
                        "type": "string",
                        "description": "All that it needs: it does not see the conversation",
                    },
                },
                "required": ["task"],
            });
            Schema::new(schema.into(), |arguments| {
                read_plain_task(arguments)?;
                Ok(())
            })
        });
        SCHEMA.clone()
    }
}

impl fmt::Debug for Schema {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.json.fmt(f)
    }
}

/// Reads the task from arguments that follow [`Schema::plain_task`].
pub(crate) fn read_plain_task(arguments: &Json) -> Result<Text, String> {
    #[derive(Deserialize)]
    struct Arguments {
        task: Text,
    }

    let Arguments { task } = arguments.read().map_err(|error| error.to_string())?;
    if task.is_blank() {
        return Err("`task` is empty".into());
    }
    Ok(task)
}
