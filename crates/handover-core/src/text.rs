//! Immutable, shared strings. A history is sent many times, so cloning and encoding it must cost next to nothing.

use std::borrow::Cow;
use std::fmt;
use std::ops::Deref;
use std::sync::{Arc, LazyLock, OnceLock};

use schemars::JsonSchema;
use serde::de::{DeserializeOwned, DeserializeSeed};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::Value;
use serde_json::value::{RawValue, to_raw_value};

use crate::strict::{Strict, same_value};

/// A short identifier: of an agent, a tool, a model, a run or a call.
pub type Name = smol_str::SmolStr;

/// Text that is cheap to clone, and is escaped for JSON once however often it is sent.
#[derive(Clone, Default, JsonSchema)]
#[schemars(inline, description = "")]
pub struct Text(#[schemars(with = "String")] Arc<Shared>);

#[derive(Default)]
struct Shared {
    plain: String,
    quoted: OnceLock<Box<RawValue>>,
}

impl Text {
    /// The text itself.
    pub fn as_str(&self) -> &str {
        &self.0.plain
    }

    /// The text as a JSON string, ready to be copied into a request.
    pub fn quoted(&self) -> &RawValue {
        self.0.quoted.get_or_init(|| quote(self))
    }

    /// Whether it holds nothing but white space.
    pub fn is_blank(&self) -> bool {
        is_blank(self)
    }
}

/// Whether a text holds nothing but white space. Most show that they do not by their first byte.
pub(crate) fn is_blank(text: &str) -> bool {
    !text.as_bytes().first().is_some_and(u8::is_ascii_graphic) && text.trim_start().is_empty()
}

fn quote(text: &str) -> Box<RawValue> {
    to_raw_value(text).expect("a string is always valid JSON")
}

impl Deref for Text {
    type Target = str;

    fn deref(&self) -> &str {
        self.as_str()
    }
}

impl From<String> for Text {
    fn from(plain: String) -> Self {
        Self(Arc::new(Shared {
            plain,
            quoted: OnceLock::new(),
        }))
    }
}

impl From<&str> for Text {
    fn from(plain: &str) -> Self {
        plain.to_owned().into()
    }
}

impl From<&String> for Text {
    fn from(plain: &String) -> Self {
        plain.clone().into()
    }
}

impl PartialEq for Text {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0) || self.as_str() == other.as_str()
    }
}

impl PartialEq<&str> for Text {
    fn eq(&self, other: &&str) -> bool {
        self.as_str() == *other
    }
}

impl fmt::Debug for Text {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.as_str().fmt(f)
    }
}

impl fmt::Display for Text {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self)
    }
}

impl Serialize for Text {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self)
    }
}

impl<'de> Deserialize<'de> for Text {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer).map(Self::from)
    }
}

/// One JSON value, kept as it was written: on one line, with its key order and every digit of its numbers.
#[derive(Clone, JsonSchema)]
#[schemars(inline, description = "")]
pub struct Json(#[schemars(with = "Value")] Arc<RawValue>);

impl Json {
    /// Reads JSON text. It refuses what readers would disagree on or choke on: a repeated key, half a surrogate pair,
    /// and nesting past 100 levels.
    pub fn parse(text: &str) -> Result<Self, serde_json::Error> {
        Strict::TOP.deserialize(&mut serde_json::Deserializer::from_str(text))?;
        serde_json::from_str(text)
    }

    /// Encodes a value.
    pub fn of(value: &(impl Serialize + ?Sized)) -> Result<Self, serde_json::Error> {
        Self::on_one_line(to_raw_value(value)?)
    }

    /// A JSON string.
    pub fn string(text: &str) -> Self {
        Self(quote(text).into())
    }

    /// An object with one field, which is a string.
    pub(crate) fn field(name: &str, text: &str) -> Self {
        Self::of(&std::collections::BTreeMap::from([(name, text)]))
            .expect("strings are always valid JSON")
    }

    /// `{}`.
    pub fn empty_object() -> Self {
        static EMPTY: LazyLock<Json> = LazyLock::new(|| Value::Object(Default::default()).into());
        EMPTY.clone()
    }

    fn on_one_line(raw: Box<RawValue>) -> Result<Self, serde_json::Error> {
        // In valid JSON a bare line break can only be white space between tokens.
        Ok(Self(
            match memchr::memchr2(b'\n', b'\r', raw.get().as_bytes()) {
                Some(_) => RawValue::from_string(
                    raw.get().split(['\n', '\r']).map(str::trim_start).collect(),
                )?
                .into(),
                None => raw.into(),
            },
        ))
    }

    /// The JSON text.
    pub fn as_str(&self) -> &str {
        self.0.get()
    }

    /// Decodes it into a type of yours.
    pub fn read<T: DeserializeOwned>(&self) -> Result<T, serde_json::Error> {
        serde_json::from_str(self.as_str())
    }

    /// What a reader is shown: the contents of a string, and the JSON text of anything else.
    pub fn to_text(&self) -> Cow<'_, str> {
        match self.is_string().then(|| self.read()) {
            Some(Ok(text)) => Cow::Owned(text),
            _ => Cow::Borrowed(self.as_str()),
        }
    }

    /// Whether it is a string.
    pub fn is_string(&self) -> bool {
        self.as_str().starts_with('"')
    }

    /// Whether it is an object.
    pub fn is_object(&self) -> bool {
        self.as_str().starts_with('{')
    }

    /// Whether both hold the same value, whatever their spacing, key order and way of writing numbers.
    pub(crate) fn means_the_same_as(&self, other: &Self) -> bool {
        self == other
            || matches!((self.read::<Value>(), other.read::<Value>()), (Ok(a), Ok(b)) if same_value(&a, &b))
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
        Self::on_one_line(Box::deserialize(deserializer)?).map_err(serde::de::Error::custom)
    }
}

/// For `skip_serializing_if`: the log leaves out what is at its default.
pub(crate) fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// `a`, `b`, `c`; or "none".
pub(crate) fn listed(names: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    let names: Vec<_> = names
        .into_iter()
        .map(|name| format!("`{}`", name.as_ref()))
        .collect();
    if names.is_empty() {
        "none".into()
    } else {
        names.join(", ")
    }
}
