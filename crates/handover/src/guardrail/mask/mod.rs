//! The guardrail that replaces personal data by placeholders such as `[email]`.
//!
//! The `scanner` walks through a text or a stream. At each position it asks `personal` whether a
//! kind of data starts there, and `personal` has `formats` validate what it finds.

mod formats;
mod personal;
mod scanner;

use std::future::ready;
use std::mem;

use handover_core::Stage;
use serde_json::{Map, Value};

pub use self::personal::Personal;
pub(super) use self::scanner::{Masker, Masks};
use self::scanner::{Replace, placeholder};
use super::{Guardrail, Inspection, Kind, Verdict};

impl Guardrail {
    /// Creates a guardrail that replaces personal data by the name of its kind, such as `[email]`.
    ///
    /// An agent's text still streams if all of the output guardrails on its way are masks.
    ///
    /// ```
    /// use handover::{Agent, Guardrail, Personal};
    ///
    /// let mask = Guardrail::mask("pii", [Personal::Email, Personal::Card]);
    /// let billing = Agent::new("billing").output_guardrail(mask);
    /// ```
    pub fn mask(name: &str, kinds: impl IntoIterator<Item = Personal>) -> Self {
        let kinds: Vec<Personal> = kinds.into_iter().collect();
        let masks = Masks::new(kinds.clone());

        let mut guardrail = Self::new(name, move |inspection| {
            ready(verdict(&inspection, masks, &mut placeholder))
        });
        guardrail.kind = Kind::Mask {
            kinds,
            restores: false,
        };
        guardrail
    }

    /// Creates a [mask](Self::mask) whose placeholders give tools the real values back.
    ///
    /// Each value gets a placeholder of its own, such as `[email]` and `[email_2]`. The values are
    /// stored beside the thread, and reach no model, log or client.
    pub fn mask_and_restore(name: &str, kinds: impl IntoIterator<Item = Personal>) -> Self {
        let kinds: Vec<Personal> = kinds.into_iter().collect();
        let masks = Masks::new(kinds.clone());

        let mut guardrail = Self::new(name, move |inspection| {
            let mut replace = |kind, value: &str| inspection.restorable_placeholder(kind, value);
            ready(verdict(&inspection, masks, &mut replace))
        });
        guardrail.kind = Kind::Mask {
            kinds,
            restores: true,
        };
        guardrail
    }
}

impl Inspection {
    /// Returns the placeholder for a value, and has the thread's vault keep that value.
    fn restorable_placeholder(&self, kind: Personal, value: &str) -> String {
        // Text for the user must read as it did while it streamed, and no tool gets it.
        if self.stage != Stage::Output
            && let Some(vault) = &self.shared.vault
        {
            let (placeholder, is_new) = vault.placeholder_for(kind, value);
            if is_new {
                self.shared
                    .new_placeholders
                    .lock()
                    .push(placeholder.clone());
            }
            return placeholder;
        }
        placeholder(kind, value)
    }
}

/// Rewrites the inspected text if it holds personal data. A text that is JSON stays valid JSON.
///
/// `replace` is called once for each match, in the order of the text.
fn verdict(inspection: &Inspection, masks: Masks, replace: &mut Replace) -> Verdict {
    if let Some(mut json) = inspection.json() {
        let changed = mask_json(&mut json, "", masks, replace);
        if changed {
            return Verdict::rewrite(json.to_string());
        }
    } else if let Some(masked) = mask_text(&inspection.text, masks, replace) {
        return Verdict::rewrite(masked);
    }
    Verdict::Allow
}

/// Returns the masked text, or `None` if there is nothing to mask.
fn mask_text(text: &str, masks: Masks, replace: &mut Replace) -> Option<String> {
    let masked = masks.apply(text, replace);
    if masked == text { None } else { Some(masked) }
}

/// Masks keys, strings and numbers in place, and returns `true` if anything changed.
///
/// A masked number becomes a string. `field` is the name of the nearest field around `json`.
fn mask_json(json: &mut Value, field: &str, masks: Masks, replace: &mut Replace) -> bool {
    let masked = match json {
        Value::Array(items) => return mask_items(items, field, masks, replace),
        Value::Object(fields) => return mask_fields(fields, masks, replace),
        Value::String(text) => mask_value(field, text, masks, replace),
        Value::Number(number) => mask_value(field, &number.to_string(), masks, replace),
        Value::Null | Value::Bool(_) => None,
    };

    let Some(masked) = masked else {
        return false;
    };
    *json = Value::String(masked);
    true
}

/// Returns the masked value of a field, or `None` if there is nothing to mask.
fn mask_value(field: &str, value: &str, masks: Masks, replace: &mut Replace) -> Option<String> {
    let masked = masks.apply_to_field(field, value, replace);
    if masked == value { None } else { Some(masked) }
}

fn mask_items(items: &mut [Value], field: &str, masks: Masks, replace: &mut Replace) -> bool {
    let mut changed = false;
    for item in items {
        changed |= mask_json(item, field, masks, replace);
    }
    changed
}

fn mask_fields(fields: &mut Map<String, Value>, masks: Masks, replace: &mut Replace) -> bool {
    let mut changed = false;

    // A key cannot be edited in place, so every field is taken out and put back in order.
    for (key, mut value) in mem::take(fields) {
        let masked_key = masks.apply(&key, replace);
        changed |= masked_key != key;
        changed |= mask_json(&mut value, &key, masks, replace);
        fields.insert(masked_key, value);
    }
    changed
}
