//! The URLs of providers, tools, MCP servers, guardrails and `notify`.

use std::env;

use super::diagnostics::Diagnostics;
use super::format::{self, UrlFromEnv};
use super::headers;
use super::values::{Span, StringOr};
use crate::Headers;

/// Stands in for a URL whose variable is not set, so that the rest of the file can be checked.
///
/// Nothing is sent there, because the headers that go with it refuse every request.
const PLACEHOLDER: &str = "http://unset.invalid";

/// Returns a URL, and the headers that go with it. It warns of each variable that is not set.
pub(super) fn load(
    url: &format::Url,
    table: &format::Headers,
    diagnostics: &mut Diagnostics,
) -> (String, Headers) {
    load_at(url.span(), url.get_ref(), table, diagnostics)
}

/// Does what [`load`] does, for a URL that is a part of the value at `span`.
pub(super) fn load_at(
    span: Span,
    url: &StringOr<UrlFromEnv>,
    table: &format::Headers,
    diagnostics: &mut Diagnostics,
) -> (String, Headers) {
    headers::warn_of_unset_variables(table, span.clone(), diagnostics);
    let text = read(span, url, diagnostics);
    (text, guard(headers::load(table), url))
}

/// Ties headers to the variable that their URL comes from, if it comes from one.
pub(super) fn guard(headers: Headers, url: &StringOr<UrlFromEnv>) -> Headers {
    match url {
        StringOr::String(_) => headers,
        StringOr::Table(source) => headers.url_from_env(&source.env),
    }
}

/// Returns a URL's text. Use it only with headers that have been through [`guard`].
pub(super) fn read(
    span: Span,
    url: &StringOr<UrlFromEnv>,
    diagnostics: &mut Diagnostics,
) -> String {
    let UrlFromEnv { env: name, suffix } = match url {
        StringOr::String(url) => return url.clone(),
        StringOr::Table(source) => source,
    };

    let is_name_byte = |byte: u8| byte.is_ascii_alphanumeric() || byte == b'_';
    if name.is_empty() || !name.bytes().all(is_name_byte) {
        let hint = "put the URL in an environment variable, and give that variable's name here";
        diagnostics.reject(span, "`env` is not the name of a variable", hint);
        return PLACEHOLDER.to_owned();
    }

    let value = env::var(name).unwrap_or_default();
    let value = value.trim();
    if value.is_empty() {
        let message = format!("a URL needs {name}, which is not set");
        diagnostics.warn(span, message, "set it before a run");
        return PLACEHOLDER.to_owned();
    }
    if !value.to_ascii_lowercase().starts_with("http") {
        let message = format!("{name} does not hold a URL");
        diagnostics.reject(span, message, "set it to one such as https://host/path");
        return PLACEHOLDER.to_owned();
    }
    with_suffix(value, suffix)
}

/// Adds `suffix` to a URL's path. A query of the URL, which may hold a key, stays at the end.
fn with_suffix(url: &str, suffix: &str) -> String {
    let (mut base, query) = url.split_once('?').unwrap_or((url, ""));
    if suffix.starts_with('/') {
        base = base.trim_end_matches('/');
    }

    if query.is_empty() {
        return format!("{base}{suffix}");
    }
    let separator = if suffix.contains('?') { '&' } else { '?' };
    format!("{base}{suffix}{separator}{query}")
}
