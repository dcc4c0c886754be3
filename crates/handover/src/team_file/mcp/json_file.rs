//! The `mcpServers` JSON with which other clients are configured.

use std::path::Path;

use indexmap::IndexMap;
use serde::Deserialize;
use serde_json::{Map, Value};

use super::format::Command;
use crate::{Code, Error, read_text_file};

const MAX_FILE_BYTES: usize = 8 * 1024 * 1024;

/// The keys of other clients that have no bearing here, and are ignored without a warning.
const HARMLESS_KEYS: [&str; 6] = [
    "alwaysAllow",
    "autoApprove",
    "description",
    "gallery",
    "name",
    "version",
];

#[derive(Deserialize)]
struct File {
    /// Each entry is read only if the team uses it, since other clients share the file.
    #[serde(rename = "mcpServers", alias = "servers")]
    servers: Map<String, Value>,
}

/// One server in the file.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Entry {
    pub command: Option<Command>,
    pub args: Vec<Scalar>,
    pub cwd: Option<String>,
    pub env: IndexMap<String, Scalar>,
    #[serde(alias = "serverUrl", alias = "httpUrl")]
    pub url: Option<String>,
    pub headers: IndexMap<String, Scalar>,
    #[serde(rename = "type", alias = "transport", alias = "transportType")]
    pub transport: Option<String>,
    pub disabled: bool,
    #[serde(flatten)]
    others: Map<String, Value>,
}

/// Text, which people also write as a bare number or boolean.
#[derive(Deserialize)]
#[serde(try_from = "Value")]
pub(super) struct Scalar(pub String);

impl TryFrom<Value> for Scalar {
    type Error = &'static str;

    fn try_from(value: Value) -> Result<Self, Self::Error> {
        match value {
            Value::String(text) => Ok(Self(text)),
            Value::Number(_) | Value::Bool(_) => Ok(Self(value.to_string())),
            _ => Err("expected a string"),
        }
    }
}

/// Returns the entries of a file by name.
pub(super) fn read(path: &Path) -> Result<Map<String, Value>, Error> {
    let text = read_text_file(path, MAX_FILE_BYTES)?;
    // The text is first read as any JSON, because the errors about a shape quote values.
    let json: Value = serde_json::from_str(&text).map_err(|error| {
        let message = format!("{} is not JSON: {error}", path.display());
        let hint = "look there for a comment, a comma too many or a typographic quote";
        Error::new(Code::InvalidTeam, message, hint)
    })?;

    let file = File::deserialize(json).map_err(|_| {
        let message = format!("{} has no object `mcpServers`", path.display());
        let hint = r#"write it as {"mcpServers": {"NAME": {"command": "…"}}}"#;
        Error::new(Code::InvalidTeam, message, hint)
    })?;
    Ok(file.servers)
}

impl Entry {
    pub fn parse(name: &str, json: &Value) -> Result<Self, Error> {
        Self::deserialize(json).map_err(|_| {
            let place = match wrong_key(json) {
                Some(key) => format!("`{key}` of `{name}`"),
                None => format!("`{name}`"),
            };
            Error::new(
                Code::InvalidTeam,
                format!("{place} in `mcp_file` does not have the usual form"),
                "`command` and `url` are strings, `args` is a list, and `env` and `headers` are \
                 objects of strings",
            )
        })
    }

    /// Returns the keys that are ignored although they may matter, such as a list of tools to hide.
    pub fn ignored_keys(&self) -> impl Iterator<Item = &str> {
        let keys = self.others.keys().map(String::as_str);
        keys.filter(|key| !HARMLESS_KEYS.contains(key))
    }
}

/// Returns the first key of an entry that cannot be read. Its value may be a secret.
fn wrong_key(json: &Value) -> Option<&str> {
    for (key, value) in json.as_object()? {
        let alone = Map::from_iter([(key.clone(), value.clone())]);
        if Entry::deserialize(Value::Object(alone)).is_err() {
            return Some(key);
        }
    }
    None
}
