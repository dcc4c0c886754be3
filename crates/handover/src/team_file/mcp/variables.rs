//! Fills in `${NAME}`, as other clients do in the entries of their servers.

use std::env;
use std::path::Path;
use std::sync::LazyLock;

use regex::{Captures, Regex};

/// Matches `${NAME}`, `${NAME:-default}`, `${env:NAME}` and VS Code's `${input:NAME}`.
static REFERENCE: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r"\$\{(?:(?:env:)?(?<name>\w+)(?::-(?<default>[^}]*))?|input:(?<input>[^}]*))\}";
    Regex::new(pattern).expect("the pattern is valid")
});

/// Fills in the references of one server, and remembers what they were.
pub(super) struct Variables<'a> {
    /// The team file's folder.
    folder: &'a Path,
    /// The variables that the server needs, whether or not they are set.
    pub used: Vec<String>,
    /// The values that an editor would ask its user for.
    pub inputs: Vec<String>,
}

impl<'a> Variables<'a> {
    pub fn new(folder: &'a Path) -> Self {
        Self {
            folder,
            used: Vec::new(),
            inputs: Vec::new(),
        }
    }

    /// Returns the text with each reference replaced. A variable that is not set leaves nothing.
    pub fn expand(&mut self, text: &str) -> String {
        let expanded = REFERENCE.replace_all(text, |found: &Captures<'_>| self.value_of(found));
        expanded.into_owned()
    }

    /// Returns the variables that the server needs and that are not set.
    pub fn missing(&self) -> impl Iterator<Item = &String> {
        self.used.iter().filter(|name| env::var_os(name).is_none())
    }

    fn value_of(&mut self, reference: &Captures<'_>) -> String {
        if let Some(input) = reference.name("input") {
            self.inputs.push(input.as_str().into());
            return String::new();
        }
        let name = &reference["name"];
        match name {
            "workspaceFolder" => return self.folder.display().to_string(),
            "userHome" => return env::home_dir().unwrap_or_default().display().to_string(),
            _ => {}
        }

        let value = env::var(name).unwrap_or_default();
        if let Some(default) = reference.name("default")
            && value.is_empty()
        {
            return default.as_str().into();
        }
        if !self.used.iter().any(|used| used == name) {
            self.used.push(name.into());
        }
        value
    }
}
