//! Rewrites a JSON Schema into a form that every provider takes.
//!
//! Providers refuse a whole request for one schema that has a choice at its root, an array with no
//! `items`, or a reference. The rewritten schema may allow more than the original does, so it is
//! only shown to models. Values are checked against the original.

use serde_json::{Map, Value, json};

type Keywords = Map<String, Value>;

/// The keywords that serve only references and editors.
const UNNEEDED: [&str; 7] = [
    "$schema",
    "$id",
    "$anchor",
    "$comment",
    "$defs",
    "definitions",
    "$ref",
];

/// The keywords whose value is a schema, or a list of them.
const HOLD_SCHEMAS: [&str; 15] = [
    "items",
    "prefixItems",
    "additionalItems",
    "unevaluatedItems",
    "contains",
    "additionalProperties",
    "unevaluatedProperties",
    "propertyNames",
    "allOf",
    "anyOf",
    "oneOf",
    "not",
    "if",
    "then",
    "else",
];

/// The keywords whose value holds schemas by name.
const HOLD_NAMED_SCHEMAS: [&str; 4] = [
    "properties",
    "patternProperties",
    "dependentSchemas",
    "dependencies",
];

/// The conditions that are dropped at the root, where no other keyword can stand for them.
const REFUSED_AT_ROOT: [&str; 6] = ["enum", "const", "not", "if", "then", "else"];

// References can make a small schema stand for a huge one. Past these limits they are not followed.
const MAX_GROWTH: usize = 4;
const MIN_INLINED_BYTES: usize = 16 * 1024;
const MAX_DEPTH: usize = 40;

/// Returns the portable form of the schema of an object.
pub(crate) fn portable(schema: &Value) -> Value {
    let size = schema.to_string().len();
    let mut rewriter = Rewriter {
        root: schema,
        open_references: vec!["#"],
        bytes_left: MIN_INLINED_BYTES.max(size * MAX_GROWTH),
    };
    let mut root = flatten(rewriter.rewrite(schema, 0));
    for keyword in REFUSED_AT_ROOT {
        root.shift_remove(keyword);
    }
    root.entry("properties").or_insert_with(|| json!({}));
    Value::Object(root)
}

/// Replaces references with what they refer to, and gives each array its `items`.
struct Rewriter<'a> {
    root: &'a Value,
    /// The references that are being replaced. To meet one of them again is a cycle.
    open_references: Vec<&'a str>,
    /// How much more may be copied in place of references.
    bytes_left: usize,
}

impl<'a> Rewriter<'a> {
    fn rewrite(&mut self, schema: &'a Value, depth: usize) -> Keywords {
        // The schemas `true` and `false` become `{}`, since some servers take only objects.
        let Some(original) = schema.as_object() else {
            return Keywords::new();
        };

        let mut keywords = Keywords::new();
        for (keyword, value) in original {
            if !UNNEEDED.contains(&keyword.as_str()) {
                let value = self.rewrite_value(keyword, value, depth + 1);
                keywords.insert(keyword.clone(), value);
            }
        }
        if let Some(Value::String(reference)) = original.get("$ref") {
            add_constraints(&mut keywords, self.inline(reference, depth + 1));
        }
        give_items_to_array(&mut keywords);
        keywords
    }

    /// Rewrites the schemas in a keyword's value. Data, such as a `default`, stays as it is.
    fn rewrite_value(&mut self, keyword: &str, value: &'a Value, depth: usize) -> Value {
        let holds_schemas = HOLD_SCHEMAS.contains(&keyword);
        match value {
            Value::Object(_) if holds_schemas => self.rewrite(value, depth).into(),
            Value::Array(schemas) if holds_schemas => schemas
                .iter()
                .map(|schema| self.rewrite(schema, depth))
                .collect(),
            Value::Object(named) if HOLD_NAMED_SCHEMAS.contains(&keyword) => {
                let mut rewritten = named.clone();
                // A list under `dependencies` holds the names of fields, and is no schema.
                for (name, schema) in named.iter().filter(|(_, schema)| !schema.is_array()) {
                    rewritten[name] = self.rewrite(schema, depth).into();
                }
                rewritten.into()
            }
            _ => value.clone(),
        }
    }

    /// Returns what a reference stands for, or only its type where it cannot be followed.
    fn inline(&mut self, reference: &'a str, depth: usize) -> Keywords {
        let Some(target) = resolve(self.root, reference) else {
            return Keywords::new();
        };

        let is_cycle = self.open_references.contains(&reference);
        if is_cycle || depth > MAX_DEPTH || self.bytes_left == 0 {
            let mut outline = Keywords::new();
            if let Some(kind) = target.get("type") {
                outline.insert("type".into(), kind.clone());
            }
            return outline;
        }

        self.bytes_left = self.bytes_left.saturating_sub(target.to_string().len());
        self.open_references.push(reference);
        let inlined = self.rewrite(target, depth);
        self.open_references.pop();
        inlined
    }
}

/// Returns the part of a schema that a JSON pointer names.
fn resolve<'a>(root: &'a Value, reference: &str) -> Option<&'a Value> {
    let pointer = percent_encoding::percent_decode_str(reference.strip_prefix('#')?);
    root.pointer(&pointer.decode_utf8_lossy())
}

fn give_items_to_array(keywords: &mut Keywords) {
    let is_array = match keywords.get("type") {
        Some(Value::Array(kinds)) => kinds.iter().any(|kind| kind == "array"),
        Some(kind) => kind == "array",
        None => false,
    };
    if !is_array || keywords.get("items").is_some_and(Value::is_object) {
        return;
    }

    // Older drafts write a tuple as a list under `items`.
    if let Some(tuple @ Value::Array(_)) = keywords.insert("items".into(), json!({})) {
        keywords.insert("prefixItems".into(), tuple);
        keywords.shift_remove("additionalItems");
    }
}

/// Adds a schema that a value must match as well. Where the two differ, the first one wins.
fn add_constraints(keywords: &mut Keywords, more: Keywords) {
    for (keyword, value) in more {
        match (keyword.as_str(), keywords.get_mut(&keyword), value) {
            (_, None, value) => {
                keywords.insert(keyword, value);
            }
            ("properties", Some(Value::Object(properties)), Value::Object(others)) => {
                add_properties(properties, others);
            }
            ("required", Some(Value::Array(required)), Value::Array(mut names)) => {
                names.retain(|name| !required.contains(name));
                required.extend(names);
            }
            _ => {}
        }
    }
}

fn add_properties(properties: &mut Keywords, others: Keywords) {
    for (name, schema) in others {
        let known = properties.entry(name).or_insert_with(|| json!({}));
        if let (Value::Object(known), Value::Object(more)) = (known, schema) {
            add_constraints(known, more);
        }
    }
}

/// Merges the parts and the alternatives of an object's schema into one set of properties.
fn flatten(mut keywords: Keywords) -> Keywords {
    for part in take_flattened(&mut keywords, "allOf") {
        add_constraints(&mut keywords, part);
    }

    for keyword in ["oneOf", "anyOf"] {
        let alternatives = take_flattened(&mut keywords, keyword);
        if !alternatives.is_empty() {
            add_constraints(&mut keywords, union(&alternatives));
            describe_choice(&mut keywords, &alternatives);
        }
    }
    keywords
}

/// Removes a list of schemas, and returns them flattened.
fn take_flattened(keywords: &mut Keywords, keyword: &str) -> Vec<Keywords> {
    let mut flattened = Vec::new();
    if let Some(Value::Array(schemas)) = keywords.shift_remove(keyword) {
        for schema in schemas {
            if let Value::Object(schema) = schema {
                flattened.push(flatten(schema));
            }
        }
    }
    flattened
}

/// Returns a schema with the properties of any alternative, which requires what all of them do.
fn union(alternatives: &[Keywords]) -> Keywords {
    let mut properties = Keywords::new();
    for (name, schema) in alternatives.iter().flat_map(properties_of) {
        let choice = properties
            .entry(name)
            .or_insert_with(|| json!({"anyOf": []}));
        if let Some(forms) = choice["anyOf"].as_array_mut()
            && !forms.contains(schema)
        {
            forms.push(schema.clone());
        }
    }
    for choice in properties.values_mut() {
        if choice["anyOf"].get(1).is_none() {
            *choice = choice["anyOf"][0].take();
        }
    }

    let mut required = required_by(&alternatives[0]);
    for alternative in alternatives {
        let also_required = required_by(alternative);
        required.retain(|name| also_required.contains(name));
    }

    let mut union = Keywords::new();
    union.insert("properties".into(), properties.into());
    if !required.is_empty() {
        union.insert("required".into(), required.into());
    }
    union
}

/// Says in words which fields go together, since the union of the alternatives does not.
fn describe_choice(keywords: &mut Keywords, alternatives: &[Keywords]) {
    let mut sets = Vec::new();
    for alternative in alternatives {
        let mut fields = Vec::new();
        for name in required_by(alternative) {
            let properties = alternative.get("properties").unwrap_or(&Value::Null);
            match properties[name].get("const") {
                Some(value) => fields.push(format!("{name} = {value}")),
                None => fields.push(name.to_owned()),
            }
        }
        sets.push(format!("({})", fields.join(", ")));
    }

    let earlier = keywords.get("description").and_then(Value::as_str);
    let earlier = earlier.unwrap_or_default();
    let sets = sets.join(" or ");
    let description = format!("{earlier}\nGive one of these sets of fields: {sets}.");
    keywords.insert("description".into(), description.trim_start().into());
}

fn properties_of(schema: &Keywords) -> impl Iterator<Item = (&String, &Value)> {
    let properties = schema.get("properties").and_then(Value::as_object);
    properties.into_iter().flatten()
}

fn required_by(schema: &Keywords) -> Vec<&str> {
    match schema.get("required") {
        Some(Value::Array(names)) => names.iter().filter_map(Value::as_str).collect(),
        _ => Vec::new(),
    }
}
