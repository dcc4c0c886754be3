//! JSON that is kept as it was written.

mod portable_schema;
mod strict;
mod surrogates;

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt;
use std::sync::{Arc, LazyLock};

use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::Value;
use serde_json::value::{RawValue, to_raw_value};

pub(crate) use self::portable_schema::portable;
pub(crate) use self::strict::MAX_DEPTH;
pub use self::surrogates::{LoneSurrogate, lone_surrogates, mend_surrogates};

/// A `Json` is one JSON value on one line, with its key order and every digit of its numbers.
#[derive(Clone, JsonSchema)]
#[schemars(inline, description = "")]
pub struct Json(#[schemars(with = "Value")] Arc<RawValue>);

impl Json {
    /// Reads JSON text.
    ///
    /// It refuses what other readers would disagree on or choke on: a repeated key, and nesting
    /// past 100 levels. Half a surrogate pair becomes U+FFFD.
    pub fn parse(text: &str) -> Result<Self, serde_json::Error> {
        let text = mend_surrogates(text);
        strict::check(&text)?;
        serde_json::from_str(&text)
    }

    /// Encodes a value.
    pub fn of(value: &(impl Serialize + ?Sized)) -> Result<Self, serde_json::Error> {
        Self::on_one_line(to_raw_value(value)?)
    }

    /// Creates a JSON string.
    pub fn string(text: &str) -> Self {
        Self(quote(text).into())
    }

    /// Creates the object `{}`.
    pub fn empty_object() -> Self {
        static EMPTY: LazyLock<Json> = LazyLock::new(|| serde_json::json!({}).into());
        EMPTY.clone()
    }

    /// Creates an object with one field, whose value is a string.
    pub(crate) fn with_field(name: &str, text: &str) -> Self {
        let object = BTreeMap::from([(name, text)]);
        Self::of(&object).expect("strings are always valid JSON")
    }

    /// Removes line breaks, since a record of the log is one line.
    fn on_one_line(raw: Box<RawValue>) -> Result<Self, serde_json::Error> {
        let has_line_break = memchr::memchr2(b'\n', b'\r', raw.get().as_bytes()).is_some();
        if !has_line_break {
            return Ok(Self(raw.into()));
        }

        // In valid JSON a bare line break can only be white space between tokens.
        let lines = raw.get().split(['\n', '\r']);
        let joined: String = lines.map(str::trim_start).collect();
        Ok(Self(RawValue::from_string(joined)?.into()))
    }

    /// Returns the JSON text.
    pub fn as_str(&self) -> &str {
        self.0.get()
    }

    /// Decodes the value into a type of yours.
    pub fn read<T: DeserializeOwned>(&self) -> Result<T, serde_json::Error> {
        serde_json::from_str(self.as_str())
    }

    /// Returns what a reader is shown: the contents of a string, or else the JSON text.
    pub fn to_text(&self) -> Cow<'_, str> {
        if self.is_string()
            && let Ok(contents) = self.read()
        {
            return Cow::Owned(contents);
        }
        Cow::Borrowed(self.as_str())
    }

    /// Returns whether the value is a string.
    pub fn is_string(&self) -> bool {
        self.as_str().starts_with('"')
    }

    /// Returns whether the value is an object.
    pub fn is_object(&self) -> bool {
        self.as_str().starts_with('{')
    }

    /// Replaces each key and string for which `rewrite` gives a new text, and keeps all else as it
    /// was written. Returns `None` if nothing was replaced.
    #[doc(hidden)]
    pub fn rewrite_strings(&self, mut rewrite: impl FnMut(&str) -> Option<String>) -> Option<Self> {
        let mut rewritten = String::new();
        let mut has_changed = false;
        let mut rest = self.as_str();

        // Outside a string, a quote can only open one.
        while let Some(start) = rest.find('"') {
            let mut strings = serde_json::Deserializer::from_str(&rest[start..]).into_iter();
            let text: String = strings.next()?.ok()?;
            let end = start + strings.byte_offset();

            match rewrite(&text) {
                Some(replacement) => {
                    rewritten.push_str(&rest[..start]);
                    rewritten.push_str(quote(&replacement).get());
                    has_changed = true;
                }
                None => rewritten.push_str(&rest[..end]),
            }
            rest = &rest[end..];
        }

        if !has_changed {
            return None;
        }
        rewritten.push_str(rest);
        serde_json::from_str(&rewritten).ok()
    }

    /// Compares two values, whatever their spacing, key order and way of writing numbers.
    pub(crate) fn has_same_value_as(&self, other: &Self) -> bool {
        if self == other {
            return true;
        }
        match (self.read(), other.read()) {
            (Ok(left), Ok(right)) => are_equal(&left, &right),
            _ => false,
        }
    }
}

impl From<Value> for Json {
    fn from(value: Value) -> Self {
        Self::of(&value).expect("a `Value` is always valid JSON")
    }
}

impl PartialEq for Json {
    fn eq(&self, other: &Self) -> bool {
        self.as_str() == other.as_str()
    }
}

impl fmt::Debug for Json {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

impl fmt::Display for Json {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

impl Serialize for Json {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.0.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Json {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let raw = Box::<RawValue>::deserialize(deserializer)?;
        Self::on_one_line(raw).map_err(serde::de::Error::custom)
    }
}

/// Encodes a text as a JSON string.
pub(crate) fn quote(text: &str) -> Box<RawValue> {
    to_raw_value(text).expect("a string is always valid JSON")
}

/// Serves `skip_serializing_if`, so that the log leaves out what is at its default.
pub(crate) fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// Compares two values so that `49` and `49.0` are the same number.
fn are_equal(left: &Value, right: &Value) -> bool {
    match (left, right) {
        (Value::Number(left), Value::Number(right)) if left.is_f64() || right.is_f64() => {
            left.as_f64() == right.as_f64()
        }
        (Value::Array(left), Value::Array(right)) => {
            let mut pairs = left.iter().zip(right);
            left.len() == right.len() && pairs.all(|(left, right)| are_equal(left, right))
        }
        (Value::Object(left), Value::Object(right)) => {
            let is_in_right =
                |(key, value)| right.get(key).is_some_and(|other| are_equal(value, other));
            left.len() == right.len() && left.iter().all(is_in_right)
        }
        _ => left == right,
    }
}
