//! The named tools, MCP servers and guardrails that agents refer to.

use std::collections::BTreeMap;

use super::diagnostics::Diagnostics;
use super::hints;
use super::values::{Span, Spanned};

/// What the tables of one section define, such as all `[tools.NAME]` tables.
pub(super) struct Definitions<T> {
    section: &'static str,
    /// An invalid definition is kept as `None`, so that a use of its name is no second error.
    by_name: BTreeMap<String, Option<T>>,
}

impl<T: Clone> Definitions<T> {
    /// Creates the empty set of definitions for the section with this key.
    pub(super) fn new(section: &'static str) -> Self {
        Self {
            section,
            by_name: BTreeMap::new(),
        }
    }

    /// Defines `name`. The value is `None` if it is disabled, or its mistake has been reported.
    pub(super) fn define(&mut self, name: &str, value: Option<T>) {
        self.by_name.insert(name.to_owned(), value);
    }

    /// Replaces each valid definition by what `change` makes of its name and of it.
    pub(super) fn map(mut self, mut change: impl FnMut(&str, T) -> T) -> Self {
        for (name, definition) in &mut self.by_name {
            if let Some(value) = definition.take() {
                *definition = Some(change(name, value));
            }
        }
        self
    }

    /// Returns the valid definition of `name`. An unknown name is reported at `span`.
    pub(super) fn find(&self, name: &str, span: Span, diagnostics: &mut Diagnostics) -> Option<T> {
        if let Some(definition) = self.by_name.get(name) {
            return definition.clone();
        }

        let message = format!("there is no [{}.{name}]", self.section);
        let hint = hints::suggest(name, self.by_name.keys().map(String::as_str));
        diagnostics.reject(span, message, &hint);
        None
    }
}

/// Reports a definition that has none, or several, of the `keys` that exclude each other.
pub(super) fn reject_ambiguous(name: &Spanned<String>, keys: &str, diagnostics: &mut Diagnostics) {
    let message = format!("`{name}` must have exactly one of {keys}");
    diagnostics.reject(name.span(), message, "give it one, and only one");
}
