//! Schemas for arguments and output, from Rust types or from JSON Schema.

use handover_core::{Json, Schema};
use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde::de::DeserializeOwned;
use serde_json::Value;

/// Keywords that `schemars` attributes can add and that deserializing does not enforce.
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

/// The schema of a type, and the type's doc comment.
pub(crate) fn of_type<T: JsonSchema + DeserializeOwned>() -> (Schema, Option<String>) {
    let settings = SchemaSettings::draft2020_12()
        .with(|it| (it.meta_schema, it.inline_subschemas) = (None, true));
    let mut schema = settings.into_generator().into_root_schema_for::<T>();
    schema.remove("title");
    if schema.get("type").is_some_and(|kind| kind == "object") && schema.get("properties").is_none()
    {
        // OpenAI refuses an object without `properties`.
        schema.insert("properties".into(), Value::Object(Default::default()));
    }
    let description = schema
        .remove("description")
        .and_then(|text| text.as_str().map(String::from));
    let schema = schema.to_value();
    let constraints = has_constraints(&schema)
        .then(|| compile(&schema).ok())
        .flatten();
    let check = move |value: &Json| {
        value.read::<T>().map_err(|error| error.to_string())?;
        constraints
            .as_ref()
            .map_or(Ok(()), |constraints| constraints.check(value))
    };
    (Schema::new(schema.into(), check), description)
}

fn has_constraints(schema: &Value) -> bool {
    match schema {
        Value::Object(map) => map
            .iter()
            .any(|(key, value)| CONSTRAINTS.contains(&&**key) || has_constraints(value)),
        Value::Array(items) => items.iter().any(has_constraints),
        _ => false,
    }
}

/// Compiles a JSON Schema. References to other files or hosts are never followed.
pub(crate) fn compile(schema: &Value) -> Result<Schema, String> {
    let validator = jsonschema::validator_for(schema)
        .map_err(|error| format!("is not a valid JSON Schema: {error}"))?;
    Ok(Schema::new(schema.clone().into(), move |value| {
        let value: Value = value.read().map_err(|error| error.to_string())?;
        let describe = |error: jsonschema::ValidationError<'_>| match error.instance_path().as_str()
        {
            "" => error.masked().to_string(),
            path => format!("at {path}, {}", error.masked()),
        };
        let faults: Vec<_> = validator
            .iter_errors(&value)
            .take(5)
            .map(describe)
            .collect();
        if faults.is_empty() {
            Ok(())
        } else {
            Err(faults.join("; "))
        }
    }))
}

/// Compiles the schema of a call's arguments, which every provider wants to be that of an object.
pub(crate) fn compile_arguments(mut schema: Value) -> Result<Schema, String> {
    if let Some(map) = schema.as_object_mut() {
        map.entry("type").or_insert_with(|| "object".into());
        map.entry("properties")
            .or_insert_with(|| Value::Object(Default::default()));
    }
    require_object(compile(&schema)?)
}

pub(crate) fn require_object(schema: Schema) -> Result<Schema, String> {
    let is_object = schema
        .json()
        .read::<Value>()
        .is_ok_and(|json| json["type"] == "object");
    if is_object {
        Ok(schema)
    } else {
        Err("is not that of an object with named fields".into())
    }
}

pub(crate) fn any_object() -> Schema {
    Schema::new(
        serde_json::json!({"type": "object", "properties": {}}).into(),
        |_| Ok(()),
    )
}
