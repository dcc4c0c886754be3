//! A tool as an MCP server lists it.

use handover_core::{Name, Schema};
use serde_json::Value;

use crate::plumbing::schema;

/// One of a server's tools.
pub(super) struct RemoteTool {
    /// The server's name for the tool. The model may be shown another.
    pub name: Name,
    pub parameters: Schema,
    pub listed: rmcp::model::Tool,
}

impl RemoteTool {
    pub fn new(listed: rmcp::model::Tool) -> Self {
        Self {
            name: Name::from(&*listed.name),
            parameters: argument_schema(&listed),
            listed,
        }
    }

    pub fn description(&self) -> &str {
        self.listed.description.as_deref().unwrap_or_default()
    }

    /// Returns whether the server says in so many words that the tool may destroy something.
    pub fn calls_itself_destructive(&self) -> bool {
        let Some(hints) = &self.listed.annotations else {
            return false;
        };
        hints.destructive_hint == Some(true) && hints.read_only_hint != Some(true)
    }
}

fn argument_schema(listed: &rmcp::model::Tool) -> Schema {
    let mut fields = (*listed.input_schema).clone();
    fields.shift_remove("$schema");
    let json = Value::Object(fields);

    match schema::compile_arguments(json.clone()) {
        Ok(schema) => schema,
        // If we cannot check the arguments, the server still does.
        Err(_) => Schema::new(json.into(), |_| Ok(())),
    }
}
