//! Schemas for arguments and output, made from Rust types or from JSON Schema.
//!
//! An error here completes a sentence that begins "the schema of …".

use handover_core::{Json, Schema};
use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

/// The keywords that `schemars` attributes can add, and that deserializing does not enforce.
const CONSTRAINTS: [&str; 10] = [
    "minimum",
    "maximum",
    "exclusiveMinimum",
    "exclusiveMaximum",
    "multipleOf",
    "minLength",
    "maxLength",
    "pattern",
    "minItems",
    "maxItems",
];

/// The most faults of one value that a model is told.
const MAX_FAULTS: usize = 5;

/// Returns the schema of a type, and the type's doc comment.
pub(crate) fn of_type<T: JsonSchema + DeserializeOwned>() -> (Schema, Option<String>) {
    let mut settings = SchemaSettings::draft2020_12();
    settings.meta_schema = None;
    settings.inline_subschemas = true;
    let mut schema = settings.into_generator().into_root_schema_for::<T>();

    schema.remove("title");
    let is_object = schema.get("type").is_some_and(|kind| kind == "object");
    if is_object && schema.get("properties").is_none() {
        // OpenAI refuses an object without `properties`.
        schema.insert("properties".into(), json!({}));
    }
    let description = match schema.remove("description") {
        Some(Value::String(description)) => Some(description),
        _ => None,
    };

    // Deserializing is the check, and a validator is added only for what that cannot see.
    let schema = schema.to_value();
    let constraints = if has_constraints(&schema) {
        compile(&schema).ok()
    } else {
        None
    };
    let check = move |value: &Json| {
        value.read::<T>().map_err(|error| error.to_string())?;
        match &constraints {
            Some(constraints) => constraints.check(value),
            None => Ok(()),
        }
    };
    (Schema::new(schema.into(), check), description)
}

/// Returns the schema of a type that is to hold a call's arguments.
pub(crate) fn of_arguments<T: JsonSchema + DeserializeOwned>() -> Result<Schema, String> {
    let (schema, _) = of_type::<T>();
    require_object(schema)
}

fn has_constraints(schema: &Value) -> bool {
    match schema {
        Value::Object(fields) => fields
            .iter()
            .any(|(key, value)| CONSTRAINTS.contains(&key.as_str()) || has_constraints(value)),
        Value::Array(items) => items.iter().any(has_constraints),
        _ => false,
    }
}

/// Compiles a JSON Schema. References to other files or hosts are never followed.
pub(crate) fn compile(schema: &Value) -> Result<Schema, String> {
    let validator = jsonschema::validator_for(schema)
        .map_err(|error| format!("is not a valid JSON Schema: {error}"))?;

    let check = move |value: &Json| {
        let value: Value = value.read().map_err(|error| error.to_string())?;
        let errors = validator.iter_errors(&value).take(MAX_FAULTS);
        let faults: Vec<String> = errors.map(|error| describe(&error)).collect();
        if faults.is_empty() {
            return Ok(());
        }
        Err(faults.join("; "))
    };
    Ok(Schema::new(schema.clone().into(), check))
}

/// Compiles a JSON Schema that was read from a log.
pub(crate) fn compile_logged(schema: &Json) -> Result<Schema, String> {
    let schema = schema
        .read()
        .map_err(|error| format!("is not JSON: {error}"))?;
    compile(&schema)
}

/// Says what is wrong and where, without quoting the value.
fn describe(error: &jsonschema::ValidationError<'_>) -> String {
    match error.instance_path().as_str() {
        "" => error.masked().to_string(),
        path => format!("at {path}, {}", error.masked()),
    }
}

/// Compiles the schema of a call's arguments, which every provider wants to be that of an object.
pub(crate) fn compile_arguments(mut schema: Value) -> Result<Schema, String> {
    if let Some(fields) = schema.as_object_mut() {
        fields.entry("type").or_insert_with(|| json!("object"));
        fields.entry("properties").or_insert_with(|| json!({}));
    }
    require_object(compile(&schema)?)
}

/// Refuses a schema that is not that of an object.
pub(crate) fn require_object(schema: Schema) -> Result<Schema, String> {
    let json: Value = schema.json().read().unwrap_or_default();
    if json["type"] != "object" {
        return Err("is not that of an object with named fields".into());
    }
    Ok(schema)
}

/// Returns the schema of a tool that takes no arguments, and ignores any that it gets.
pub(crate) fn any_object() -> Schema {
    let schema = json!({"type": "object", "properties": {}});
    Schema::new(schema.into(), |_| Ok(()))
}
