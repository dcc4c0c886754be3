//! Matches a part of some JSON, such as of a call's arguments.

use std::fmt;

use handover_core::{Json, Name};
use serde_json::Value;

use crate::run::masked::MaskedValues;

/// A `CallPattern` fits the calls to one tool whose arguments contain the given ones.
#[derive(Clone)]
pub(crate) struct CallPattern {
    pub tool: Name,
    pub arguments: Option<Json>,
}

impl CallPattern {
    pub fn fits(&self, tool: &str, arguments: &Json, masked: &MaskedValues) -> bool {
        if self.tool != tool {
            return false;
        }
        let part = self.arguments.as_ref();
        part.is_none_or(|part| contains(arguments, part, masked))
    }
}

impl fmt::Display for CallPattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.arguments {
            Some(arguments) => write!(f, "{} {arguments}", self.tool),
            None => write!(f, "{}", self.tool),
        }
    }
}

/// Returns whether `whole` has all that `part` has. A masked value equals its placeholder.
///
/// An object may have more fields, at any depth. A list must have as many items, in the same order.
pub(crate) fn contains(whole: &Json, part: &Json, masked: &MaskedValues) -> bool {
    match (masked.restore(whole).read(), masked.restore(part).read()) {
        (Ok(whole), Ok(part)) => value_contains(&whole, &part),
        _ => whole == part,
    }
}

/// Returns whether two values are the same, however they are written.
pub(crate) fn are_equal(left: &Json, right: &Json, masked: &MaskedValues) -> bool {
    left == right || (contains(left, right, masked) && contains(right, left, masked))
}

fn value_contains(whole: &Value, part: &Value) -> bool {
    match (whole, part) {
        (Value::Object(whole), Value::Object(part)) => part.iter().all(|(key, part)| {
            let field = whole.get(key);
            field.is_some_and(|field| value_contains(field, part))
        }),
        (Value::Array(whole), Value::Array(part)) => {
            let mut pairs = whole.iter().zip(part);
            whole.len() == part.len() && pairs.all(|(whole, part)| value_contains(whole, part))
        }
        // A model may write 49 as 49.0.
        (Value::Number(whole), Value::Number(part)) if whole.is_f64() || part.is_f64() => {
            whole.as_f64() == part.as_f64()
        }
        _ => whole == part,
    }
}

/// Returns the number of values in some JSON, which says how much it asks for as a pattern.
pub(super) fn size(pattern: &Value) -> usize {
    let inner: usize = match pattern {
        Value::Object(fields) => fields.values().map(size).sum(),
        Value::Array(items) => items.iter().map(size).sum(),
        _ => 0,
    };
    1 + inner
}
