//! The kinds of value that team files and script files are made of.

use std::borrow::Cow;
use std::fmt;
use std::marker::PhantomData;
use std::ops::Range;
use std::time::Duration;

use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::de::value::MapAccessDeserializer;
use serde::de::{self, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};

/// A range of bytes in a file's text.
pub(crate) type Span = Range<usize>;

/// A value that knows its place in the file.
///
/// This wraps the type of the same name in `toml` to give it a JSON Schema, which is that of `T`.
#[derive(PartialEq, Eq, Hash, Deserialize)]
#[serde(transparent)]
pub(crate) struct Spanned<T> {
    inner: toml::Spanned<T>,
}

impl<T> Spanned<T> {
    /// Returns the value.
    pub(crate) fn get_ref(&self) -> &T {
        self.inner.get_ref()
    }

    /// Returns the place of the value in the file.
    pub(crate) fn span(&self) -> Span {
        self.inner.span()
    }
}

impl Spanned<String> {
    /// Returns the string.
    pub(crate) fn as_str(&self) -> &str {
        self.get_ref()
    }
}

impl<T: fmt::Display> fmt::Display for Spanned<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.get_ref().fmt(f)
    }
}

impl<T: JsonSchema> JsonSchema for Spanned<T> {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        T::schema_name()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        generator.subschema_for::<T>()
    }
}

/// A length of time, such as "30s" or "24h".
#[derive(Clone, Copy, Deserialize, JsonSchema)]
pub(crate) struct Time(
    #[serde(with = "humantime_serde")]
    #[schemars(with = "String")]
    Duration,
);

impl From<Time> for Duration {
    fn from(Time(duration): Time) -> Self {
        duration
    }
}

/// A value with a short form, which is a string, and a long form, which is a table.
///
/// `Deserialize` is written by hand, because an untagged enum would hide the table's own errors.
#[derive(Clone, JsonSchema)]
#[schemars(untagged, inline, description = "")]
pub(crate) enum StringOr<T> {
    String(String),
    Table(T),
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for StringOr<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(StringOrVisitor(PhantomData))
    }
}

struct StringOrVisitor<T>(PhantomData<T>);

impl<'de, T: Deserialize<'de>> Visitor<'de> for StringOrVisitor<T> {
    type Value = StringOr<T>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a string or a table")
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Self::Value, E> {
        Ok(StringOr::String(text.to_owned()))
    }

    fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<Self::Value, A::Error> {
        let table = T::deserialize(MapAccessDeserializer::new(map))?;
        Ok(StringOr::Table(table))
    }
}
