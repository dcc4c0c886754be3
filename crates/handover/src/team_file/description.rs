//! The keys of a team file as a JSON value, which is how a program in another language gives them.
//!
//! A value has no lines, so a mistake is shown by its path, such as `agents.triage.handoffs[0]`.

use std::cell::RefCell;

use serde::de::value::{MapDeserializer, SeqDeserializer};
use serde::de::{DeserializeOwned, IntoDeserializer, Visitor};
use serde::{Deserializer, forward_to_deserialize_any};
use serde_json::Value;
use serde_spanned::de::{SpannedDeserializer, is_spanned};

use super::diagnostics::Locate;
use super::hints;
use super::values::Span;
use crate::Error;

/// The paths of the values that have been read, in order. A span is an index into them.
#[derive(Default)]
pub(super) struct Paths(RefCell<Vec<String>>);

impl Paths {
    /// Reads `value` as a `T`, and notes where each of its parts is.
    pub(super) fn parse<T: DeserializeOwned>(&self, value: Value) -> Result<T, Error> {
        let root = Node {
            value,
            path: String::new(),
            paths: self,
        };
        T::deserialize(root).map_err(|cause| {
            let error = hints::explain_parse_error(&cause.to_string(), &hints::TEAM_FILE);
            self.locate(Some(self.latest()), &error)
        })
    }

    fn add(&self, path: &str) {
        self.0.borrow_mut().push(path.to_owned());
    }

    /// Returns the span of the value that was read last.
    fn latest(&self) -> Span {
        let count = self.0.borrow().len();
        count.saturating_sub(1)..count
    }
}

impl Locate for Paths {
    fn locate(&self, span: Option<Span>, error: &Error) -> Error {
        if let Some(span) = span
            && let Some(path) = self.0.borrow().get(span.start)
            && !path.is_empty()
        {
            return error.clone().within(path);
        }
        error.clone()
    }
}

/// One value of a description, with the way to it.
struct Node<'a> {
    value: Value,
    path: String,
    paths: &'a Paths,
}

impl<'de> Deserializer<'de> for Node<'_> {
    type Error = serde_json::Error;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Self::Error> {
        let Self { value, path, paths } = self;
        paths.add(&path);
        let node = |value, path| Node { value, path, paths };

        match value {
            Value::Array(items) => {
                let items = items.into_iter().enumerate();
                let items = items.map(|(index, item)| node(item, format!("{path}[{index}]")));
                SeqDeserializer::new(items).deserialize_any(visitor)
            }
            Value::Object(fields) => {
                let fields = fields.into_iter().map(|(key, value)| {
                    let path = join(&path, &key);
                    (node(key.into(), path.clone()), node(value, path))
                });
                MapDeserializer::new(fields).deserialize_any(visitor)
            }
            scalar => scalar.deserialize_any(visitor),
        }
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        name: &'static str,
        _fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Self::Error> {
        if !is_spanned(name) {
            return self.deserialize_any(visitor);
        }
        self.paths.add(&self.path);
        let span = self.paths.latest();
        visitor.visit_map(SpannedDeserializer::new(self, span))
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Self::Error> {
        if self.value.is_null() {
            return visitor.visit_none();
        }
        visitor.visit_some(self)
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        _name: &'static str,
        visitor: V,
    ) -> Result<V::Value, Self::Error> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        name: &'static str,
        variants: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Self::Error> {
        self.paths.add(&self.path);
        self.value.deserialize_enum(name, variants, visitor)
    }

    forward_to_deserialize_any! {
        bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str string bytes byte_buf
        unit unit_struct seq tuple tuple_struct map identifier ignored_any
    }
}

impl IntoDeserializer<'_, serde_json::Error> for Node<'_> {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}

fn join(path: &str, key: &str) -> String {
    if path.is_empty() {
        return key.to_owned();
    }
    format!("{path}.{key}")
}
