//! The `headers` tables of providers, tools, MCP servers and `notify`.

use std::env;

use super::diagnostics::Diagnostics;
use super::format;
use super::values::{Span, StringOr};
use crate::Headers;

/// Returns the headers that `table` describes. Their variables are read when a request is sent.
pub(super) fn load(table: &format::Headers) -> Headers {
    let mut headers = Headers::new();
    for (name, value) in table {
        headers = match value {
            StringOr::String(value) => headers.set(name, value),
            StringOr::Table(value) => headers.prefixed_env(name, &value.prefix, &value.env),
        };
    }
    headers
}

/// Warns at `span` of each header whose environment variable is not set.
pub(super) fn warn_of_unset_variables(
    table: &format::Headers,
    span: Span,
    diagnostics: &mut Diagnostics,
) {
    for value in table.values() {
        if let StringOr::Table(value) = value
            && env::var_os(&value.env).is_none()
        {
            let variable = safe_to_show(&value.env);
            let message = format!("a header needs {variable}, which is not set");
            diagnostics.warn(span.clone(), message, "set it");
        }
    }
}

/// Hides a variable's name that looks like a key which was pasted in place of the name.
fn safe_to_show(variable: &str) -> &str {
    if variable.contains(char::is_lowercase) {
        "a variable"
    } else {
        variable
    }
}
