//! Gives the values in a call's arguments the types that their schema asks for.
//!
//! This is no validator. It follows as much of a schema as it takes to tell what a value was meant
//! to be, and the tool's own validator judges the result.

use serde_json::Value;

use super::literal::Literal;

/// How deeply schemas are followed. References can go round in a circle.
const MAX_DEPTH: usize = 256;

/// The work that is allowed, in all and for each byte of the value. Choices within choices would
/// otherwise take exponential time.
const BASE_BUDGET: usize = 100_000;
const BUDGET_PER_BYTE: usize = 64;

/// Changes those parts of a value that do not fit the schema and have one reading that does.
pub(super) fn coerce(value: &mut Literal, schema: &Value) {
    let mut coercer = Coercer {
        root: schema,
        depth: 0,
        budget: BASE_BUDGET + BUDGET_PER_BYTE * value.size(),
    };
    let mut coerced = value.clone();
    coercer.fit(&mut coerced, schema);

    // Work that was given up may have missed a second reading.
    if coercer.budget > 0 {
        *value = coerced;
    }
}

/// How a value has come to fit a schema. Of several parts, the worst decides for the whole.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Fit {
    AsWritten,
    Changed,
    No,
}

struct Coercer<'s> {
    root: &'s Value,
    depth: usize,
    budget: usize,
}

impl Coercer<'_> {
    fn fit(&mut self, value: &mut Literal, schema: &Value) -> Fit {
        if self.depth == MAX_DEPTH {
            self.budget = 0;
        }
        if !self.spend(1) || *schema == Value::Bool(false) {
            return Fit::No;
        }

        self.depth += 1;
        let fit = self.fit_keywords(value, schema);
        self.depth -= 1;
        fit
    }

    /// Takes from the budget, and returns whether any is left.
    fn spend(&mut self, work: usize) -> bool {
        self.budget = self.budget.saturating_sub(work);
        self.budget > 0
    }

    fn fit_keywords(&mut self, value: &mut Literal, schema: &Value) -> Fit {
        let mut fit = fit_type(value, &schema["type"]);
        if fit == Fit::No {
            return fit;
        }

        if let Some(reference) = schema["$ref"].as_str()
            && let Some(pointer) = reference.strip_prefix('#')
            && let Some(target) = self.root.pointer(pointer)
        {
            fit = fit.max(self.fit(value, target));
        }
        for part in list(&schema["allOf"]) {
            fit = fit.max(self.fit(value, part));
        }

        fit = fit.max(match value {
            Literal::Object(fields) => self.fit_fields(fields, schema),
            Literal::List(items) => self.fit_items(items, schema),
            _ => fit_constants(value, schema),
        });
        for keyword in ["anyOf", "oneOf"] {
            if let Some(choices) = schema[keyword].as_array() {
                fit = fit.max(self.fit_one_of(value, choices));
            }
        }
        fit
    }

    fn fit_fields(&mut self, fields: &mut Vec<(String, Literal)>, schema: &Value) -> Fit {
        let required = list(&schema["required"]);
        let mut fit = Fit::AsWritten;

        for (key, mut value) in std::mem::take(fields) {
            let declared = schema["properties"].get(&key);
            let field_schema = declared.unwrap_or(&schema["additionalProperties"]);
            let was_null = is_null(&value);
            let field_fit = self.fit(&mut value, field_schema);

            // A null that is not allowed can only mean that an optional field is left out.
            if field_fit == Fit::No && was_null && !required.iter().any(|name| *name == key) {
                fit = fit.max(Fit::Changed);
            } else {
                fit = fit.max(field_fit);
                fields.push((key, value));
            }
        }

        let is_present = |name: &Value| fields.iter().any(|(key, _)| name == key);
        if !required.iter().all(is_present) {
            return Fit::No;
        }
        fit
    }

    fn fit_items(&mut self, items: &mut [Literal], schema: &Value) -> Fit {
        // Earlier drafts write the schemas of a tuple under `items`.
        let tuple = list(schema.get("prefixItems").unwrap_or(&schema["items"]));

        let mut fit = Fit::AsWritten;
        for (index, item) in items.iter_mut().enumerate() {
            let item_schema = tuple.get(index).unwrap_or(&schema["items"]);
            fit = fit.max(self.fit(item, item_schema));
        }
        fit
    }

    /// Changes a value only if it fits no choice as it is, and all choices agree on the change.
    fn fit_one_of(&mut self, value: &mut Literal, choices: &[Value]) -> Fit {
        let size = value.size();
        let mut readings = Vec::new();
        for choice in choices {
            if !self.spend(size) {
                return Fit::No;
            }
            let mut reading = value.clone();
            match self.fit(&mut reading, choice) {
                Fit::AsWritten => return Fit::AsWritten,
                Fit::Changed => readings.push(reading),
                Fit::No => {}
            }
        }
        adopt_only_reading(value, readings)
    }
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn is_null(value: &Literal) -> bool {
    match value {
        Literal::String(text) => matches!(text.as_str(), "null" | "None"),
        other => *other == Literal::Null,
    }
}

fn adopt_only_reading(value: &mut Literal, mut readings: Vec<Literal>) -> Fit {
    readings.dedup();
    match readings.pop() {
        Some(reading) if readings.is_empty() => {
            *value = reading;
            Fit::Changed
        }
        _ => Fit::No,
    }
}

/// Fits a value to the keyword `type`, which names one type or lists several.
fn fit_type(value: &mut Literal, types: &Value) -> Fit {
    let names = match types {
        Value::String(_) => std::slice::from_ref(types),
        Value::Array(names) => names,
        _ => return Fit::AsWritten,
    };
    let names = names.iter().filter_map(Value::as_str);
    if names.clone().any(|name| has_type(value, name)) {
        return Fit::AsWritten;
    }

    let readings = names.filter_map(|name| read_as(value, name)).collect();
    adopt_only_reading(value, readings)
}

fn has_type(value: &Literal, name: &str) -> bool {
    match value {
        Literal::Null => name == "null",
        Literal::Bool(_) => name == "boolean",
        Literal::Number(digits) => {
            name == "number" || (name == "integer" && !digits.contains(['.', 'e', 'E']))
        }
        Literal::String(_) => name == "string",
        Literal::List(_) => name == "array",
        Literal::Object(_) => name == "object",
    }
}

/// Returns what a value means as another type, if that is beyond doubt.
fn read_as(value: &Literal, name: &str) -> Option<Literal> {
    if let Literal::String(text) = value
        && let Some(parsed) = Literal::parse(text)
    {
        if has_type(&parsed, name) {
            return Some(parsed);
        }
        if name == "integer" {
            return whole_number(&parsed);
        }
    }

    match (value, name) {
        (Literal::Number(digits), "string") => Some(Literal::String(digits.clone())),
        (_, "integer") => whole_number(value),
        (_, "array") if is_one_item(value) => Some(Literal::List(vec![value.clone()])),
        _ => None,
    }
}

/// Reads `450.0` as `450`. With three zeros, the point may stand between thousands.
fn whole_number(value: &Literal) -> Option<Literal> {
    let Literal::Number(digits) = value else {
        return None;
    };
    let (whole, fraction) = digits.split_once('.')?;
    matches!(fraction, "0" | "00").then(|| Literal::Number(whole.to_owned()))
}

/// Returns whether a value can only be one item of a list, and neither none nor several.
fn is_one_item(value: &Literal) -> bool {
    let may_divide = |next: char| next.is_whitespace() || matches!(next, ',' | ';' | '|' | '[');
    match value {
        _ if is_null(value) => false,
        Literal::String(text) => !text.is_empty() && !text.contains(may_divide),
        _ => true,
    }
}

/// Fits a scalar to the keyword `enum` or `const`, whatever its case and its quotes.
fn fit_constants(value: &mut Literal, schema: &Value) -> Fit {
    let allowed = match (schema.get("const"), schema.get("enum")) {
        (Some(constant), _) => std::slice::from_ref(constant),
        (None, Some(constants)) => list(constants),
        (None, None) => return Fit::AsWritten,
    };

    let written = spelling(value);
    let mut readings = Vec::new();
    for constant in allowed {
        let Some(constant) = Literal::parse(&constant.to_string()) else {
            continue;
        };
        if constant == *value {
            return Fit::AsWritten;
        }
        if spelling(&constant).eq_ignore_ascii_case(&written) && *value != Literal::Null {
            readings.push(constant);
        }
    }
    adopt_only_reading(value, readings)
}

fn spelling(value: &Literal) -> String {
    match value {
        Literal::String(text) => text.clone(),
        other => other.to_string(),
    }
}
