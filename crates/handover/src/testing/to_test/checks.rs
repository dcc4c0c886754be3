//! Writes what came of a recorded turn as that turn's checks.

use handover_core::{Context, Stage};
use serde_json::{Map, Value, json};

use super::toml_text::TomlText;
use super::{Words, call};
use crate::testing::play::{Action, Fate, Observed, ObservedCall, Role};
use crate::testing::recording::RecordedTurn;

/// Writes the checks of a turn, before which the thread had the context `earlier`.
pub(super) fn write(text: &mut TomlText, turn: &RecordedTurn, earlier: &Context, words: Words) {
    let observed = &turn.observed;
    let mut calls = steady_calls(observed);
    if turn.is_partial {
        if !calls.is_empty() {
            write_calls(text, &calls);
            text.comment("The record ends after these calls.");
            text.set("stop_after_calls", true);
        }
        return;
    }
    let has_run = turn.is_imported || !observed.path.is_empty();
    if !has_run || matches!(turn.turn.action, Action::Cancel) {
        return;
    }

    if !turn.is_imported {
        text.set("path", json!(observed.path));
        text.set("status", json!(observed.status));
        text.set("waits_for", json!(observed.waits_for));
        write_keys_set(text, turn, earlier);
    }
    // A result that was blocked is not in the record, so its stand-in cannot be blocked again.
    let mut blocks = observed.blocks.iter();
    if let Some(block) = blocks.find(|block| block.stage != Stage::Result) {
        text.set("blocked_by", block.guardrail.as_str());
    }

    // The path says all that there is to say of transfers.
    calls.retain(|call| call.role != Role::Transfer);
    write_calls(text, &calls);
    if !calls.is_empty() {
        text.set("no_other_calls", true);
    }

    match (observed.said.last(), words) {
        (Some(answer), Words::Shown) => text.comment(&format!("It said: {answer}")),
        (Some(answer), Words::Checked) => text.set("says", format!("^{}$", regex::escape(answer))),
        (None, _) => {}
    }
}

/// Writes the keys of the context that tools have set in a turn.
fn write_keys_set(text: &mut TomlText, turn: &RecordedTurn, earlier: &Context) {
    let fields = |context: &Context| context.read::<Map<String, Value>>().unwrap_or_default();

    let mut known = fields(earlier);
    for sent in turn.turn.messages() {
        for given in [&sent.context, &sent.overrides].into_iter().flatten() {
            known.append(&mut fields(given));
        }
    }
    let mut keys = fields(&turn.observed.context);
    keys.retain(|key, value| known.get(key) != Some(value));
    if !keys.is_empty() {
        text.set("context", keys);
    }
}

/// Returns the calls that any run which goes the same way makes, in this order.
fn steady_calls(observed: &Observed) -> Vec<&ObservedCall> {
    let mut calls: Vec<&ObservedCall> = observed.accepted_calls().collect();

    // Delegates work side by side, so the calls of two of them come in any order.
    let delegates = calls
        .iter()
        .filter(|call| call.role == Role::Delegate)
        .count();
    let delegated = calls.iter().filter(|call| call.is_delegated).count();
    if delegates != 1 && delegated > 1 {
        calls.retain(|call| !call.is_delegated);
    }
    calls
}

fn write_calls(text: &mut TomlText, calls: &[&ObservedCall]) {
    let listed = calls.iter().map(|made| {
        // Only a tool's arguments are more than prose. Those of a call that waits are checked later.
        let has_data = made.role == Role::Tool && !matches!(made.fate, Fate::Waits(_));
        call(&made.tool, has_data.then_some(&made.arguments))
    });
    text.set("calls", Value::from_iter(listed));
}
