//! Short texts that the results of tests and of replays share.

use std::fmt::Display;

use handover_core::Name;

/// Lists some things, or says `none`.
pub(super) fn list(items: impl IntoIterator<Item = impl Display>) -> String {
    let items: Vec<String> = items.into_iter().map(|item| item.to_string()).collect();
    if items.is_empty() {
        return "none".into();
    }
    items.join(", ")
}

pub(super) fn show_path(path: &[Name]) -> String {
    if path.is_empty() {
        return "no agent".into();
    }
    path.join(" → ")
}

/// Indents each line but the first, so that none of them can pass for a line of the results' own.
pub(super) fn hang(text: &str, indent: usize) -> String {
    text.replace('\n', &format!("\n{}", " ".repeat(indent)))
}
