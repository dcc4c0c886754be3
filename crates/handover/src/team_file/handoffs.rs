//! The entries of an agent's `handoffs` and `delegates` lists.

use std::sync::Arc;

use super::diagnostics::Diagnostics;
use super::format;
use super::supplied::{self, Supplied};
use super::template::Condition;
use super::values::{Spanned, StringOr};
use crate::{Delegate, Filter, Handoff};

/// Returns the handoff that `entry` describes. An invalid key is reported and left out.
pub(super) fn load_handoff(
    entry: &StringOr<format::Handoff>,
    supplied: &Supplied,
    diagnostics: &mut Diagnostics,
) -> Handoff {
    let table = match entry {
        StringOr::String(target) => return Handoff::to(target),
        StringOr::Table(table) => table,
    };

    let mut handoff = Handoff::to(&table.to);
    if let Some(view) = &table.view
        && let Some(filter) = load_filter(view, supplied, diagnostics)
    {
        handoff = handoff.view(filter);
    }
    if let Some(note) = &table.note {
        handoff = handoff.note(note);
    }
    if let Some(description) = &table.description {
        handoff = handoff.description(description);
    }
    if let Some(name) = &table.tool_name {
        handoff = handoff.tool_name(name);
    }
    if let Some(schema) = &table.input {
        handoff = handoff.input_schema(schema.clone());
    }
    if let Some(when) = &table.when
        && let Some(condition) = load_condition(when, supplied, diagnostics)
    {
        handoff = handoff.try_when(move |context| condition(context));
    }
    if table.hand_back {
        handoff = handoff.hand_back();
    }
    if table.approval {
        handoff = handoff.needs_approval();
    }
    handoff
}

/// Returns the condition that a handoff's `when` key names or spells out.
fn load_condition(
    when: &Spanned<String>,
    supplied: &Supplied,
    diagnostics: &mut Diagnostics,
) -> Option<supplied::Condition> {
    if let Some(condition) = supplied.conditions.get(when.as_str()) {
        return Some(Arc::clone(condition));
    }
    let condition = diagnostics.check(when.span(), Condition::compile(when.as_str()))?;
    Some(Arc::new(move |context| condition.holds(context)))
}

/// Returns the filter that a handoff's `view` key names.
fn load_filter(
    view: &Spanned<StringOr<format::Last>>,
    supplied: &Supplied,
    diagnostics: &mut Diagnostics,
) -> Option<Filter> {
    let name = match view.get_ref() {
        StringOr::String(name) => name,
        StringOr::Table(table) => return Some(Filter::Last(table.last)),
    };

    if let Some(filter) = supplied.views.get(name) {
        return Some(filter.clone());
    }
    match name.as_str() {
        "all" => Some(Filter::All),
        "own" => Some(Filter::Own),
        "last_user" => Some(Filter::LastUser),
        "no_tools" => Some(Filter::NoTools),
        unknown => {
            let hint = r#"use "all", "own", "last_user", "no_tools" or { last = 4 }"#;
            diagnostics.reject(view.span(), format!("unknown view `{unknown}`"), hint);
            None
        }
    }
}

/// Returns the delegate that `entry` describes.
pub(super) fn load_delegate(entry: &StringOr<format::Delegate>) -> Delegate {
    let table = match entry {
        StringOr::String(target) => return Delegate::to(target),
        StringOr::Table(table) => table,
    };

    let mut delegate = Delegate::to(&table.to);
    if let Some(description) = &table.description {
        delegate = delegate.description(description);
    }
    if let Some(name) = &table.tool_name {
        delegate = delegate.tool_name(name);
    }
    if let Some(schema) = &table.task {
        delegate = delegate.task_schema(schema.clone());
    }
    if table.approval {
        delegate = delegate.needs_approval();
    }
    delegate
}
