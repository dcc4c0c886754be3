//! Immutable, shared strings.
//!
//! A history is sent many times, so cloning and encoding its texts must cost next to nothing.

use std::fmt;
use std::ops::Deref;
use std::sync::{Arc, OnceLock};

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::value::RawValue;

use crate::error::{Code, Error};
use crate::json::quote;

/// The most bytes in the name of a user, an operator or a team, and in a command's key.
const MAX_NAME_BYTES: usize = 256;

/// A `Name` is a short identifier of an agent, a tool, a model, a run or a call.
pub type Name = smol_str::SmolStr;

/// A `Text` is a string that is cheap to clone, and is escaped for JSON only once.
#[derive(Clone, Default, JsonSchema)]
#[schemars(inline, description = "")]
pub struct Text(#[schemars(with = "String")] Arc<Shared>);

#[derive(Default)]
struct Shared {
    plain: String,
    quoted: OnceLock<Box<RawValue>>,
}

impl Text {
    /// Returns the text itself.
    pub fn as_str(&self) -> &str {
        &self.0.plain
    }

    /// Returns the text as a JSON string, ready to be copied into a request.
    pub fn quoted(&self) -> &RawValue {
        self.0.quoted.get_or_init(|| quote(self))
    }

    /// Returns whether the text holds nothing but white space.
    pub fn is_blank(&self) -> bool {
        is_blank(self)
    }
}

impl Deref for Text {
    type Target = str;

    fn deref(&self) -> &str {
        self.as_str()
    }
}

impl From<String> for Text {
    fn from(plain: String) -> Self {
        let quoted = OnceLock::new();
        Self(Arc::new(Shared { plain, quoted }))
    }
}

impl From<&str> for Text {
    fn from(plain: &str) -> Self {
        Self::from(plain.to_owned())
    }
}

impl From<&String> for Text {
    fn from(plain: &String) -> Self {
        Self::from(plain.clone())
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

/// Returns whether a text holds nothing but white space.
pub(crate) fn is_blank(text: &str) -> bool {
    // This runs on every message of every request, and the first byte nearly always decides it.
    if text.as_bytes().first().is_some_and(u8::is_ascii_graphic) {
        return false;
    }
    text.trim_start().is_empty()
}

/// Refuses a name that a thread cannot record. The error calls it `what`.
pub fn check_name(what: &str, name: &str) -> Result<(), Error> {
    if name.trim().is_empty() || name.len() > MAX_NAME_BYTES || name.contains(char::is_control) {
        return Err(Error::new(
            Code::InvalidInput,
            format!("{what} is not valid"),
            format!("use 1 to {MAX_NAME_BYTES} bytes, with no control characters"),
        ));
    }
    Ok(())
}

/// Lists names for a message, each in backticks. An empty list reads "none".
pub(crate) fn list_names(names: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    let quoted: Vec<String> = names
        .into_iter()
        .map(|name| format!("`{}`", name.as_ref()))
        .collect();
    if quoted.is_empty() {
        return "none".into();
    }
    quoted.join(", ")
}
