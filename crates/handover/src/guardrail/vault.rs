//! The real values behind the placeholders of masks that restore.
//!
//! Only tools and the rules on their calls get those values. Models, logs and clients have the placeholders.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use handover_core::{Json, Name};
use parking_lot::Mutex;
use regex::{Captures, Regex};
use serde::{Deserialize, Serialize};

use super::Personal;
use crate::plumbing::id::random;

/// A placeholder is `[email]` for a thread's first address, `[email_2]` for its second, and so on.
static PLACEHOLDER: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\[([a-z]+)(?:_[0-9]+)?\]").expect("the pattern is valid"));

/// Numbers from here on are chosen at random, and counting never gets this far.
const FIRST_RANDOM_NUMBER: u64 = 100_000;

/// A `Vault` holds the values that were masked on one thread.
pub(crate) struct Vault {
    /// The kinds of data that the team restores.
    kinds: Vec<Personal>,
    numbering: Numbering,
    contents: Mutex<Contents>,
}

/// How a new value gets its number.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Numbering {
    /// It gets the lowest that is free. Only the run that holds the thread may count.
    Counted,
    Random,
}

#[derive(Default)]
struct Contents {
    values: Vec<MaskedValue>,
    /// The placeholders that stand for something else already.
    taken: BTreeSet<String>,
}

/// A value, and what stands in for it.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct MaskedValue {
    placeholder: String,
    value: String,
    /// Whether the value has yet to be stored.
    #[serde(skip)]
    is_new: bool,
}

impl MaskedValue {
    /// Returns a value for each placeholder in a text, which stands for that placeholder itself.
    #[cfg(feature = "team-file")]
    pub fn placeholders_in(text: &str) -> impl Iterator<Item = Self> {
        PLACEHOLDER.find_iter(text).map(|found| Self {
            placeholder: found.as_str().into(),
            value: found.as_str().into(),
            is_new: false,
        })
    }

    /// Forgets the value, unless a masked text has its placeholder or a plain text has the value.
    ///
    /// The placeholder then stands for itself, so that no other value gets it.
    pub fn forget_unless_used(&mut self, masked_text: &str, plain_text: &str) {
        if !masked_text.contains(&self.placeholder) && !plain_text.contains(&self.value) {
            self.value.clone_from(&self.placeholder);
        }
    }

    /// Returns whether a thread that has this value has no use or no room for the other one.
    pub fn rules_out(&self, other: &Self) -> bool {
        let has_same_placeholder = self.placeholder == other.placeholder;
        self.value == other.value || (has_same_placeholder && !self.is_forgotten())
    }

    fn is_forgotten(&self) -> bool {
        self.value == self.placeholder
    }
}

impl Vault {
    /// Creates a vault that has these values, and never gives out the placeholders in `reserved`.
    pub fn new(
        kinds: Vec<Personal>,
        numbering: Numbering,
        mut values: Vec<MaskedValue>,
        reserved: &[Name],
    ) -> Self {
        // A value that was forgotten may have been brought back, and must then be found first.
        values.sort_by_key(MaskedValue::is_forgotten);

        let mut taken: BTreeSet<String> = reserved.iter().map(Name::to_string).collect();
        taken.extend(values.iter().map(|masked| masked.placeholder.clone()));
        Self {
            kinds,
            numbering,
            contents: Mutex::new(Contents { values, taken }),
        }
    }

    /// Adds those of these stored values whose placeholders are new to the vault.
    pub fn add_missing(&self, stored: Vec<MaskedValue>) {
        let mut contents = self.contents.lock();
        for masked in stored {
            if contents.taken.insert(masked.placeholder.clone()) {
                contents.values.push(masked);
            }
        }
    }

    /// Keeps the placeholders in a text from being given to new values.
    ///
    /// A thread that was copied or imported has placeholders, and not the values behind them.
    pub fn reserve_placeholders_in(&self, text: &str) {
        let found = PLACEHOLDER
            .find_iter(text)
            .map(|found| found.as_str().into());
        self.contents.lock().taken.extend(found);
    }

    /// Returns the placeholder for a value, and whether the value is new to the vault.
    pub(super) fn placeholder_for(&self, kind: Personal, value: &str) -> (String, bool) {
        let mut contents = self.contents.lock();
        if let Some(known) = contents.values.iter().find(|known| known.value == value) {
            return (known.placeholder.clone(), false);
        }

        let mut number = match self.numbering {
            Numbering::Counted => 1,
            Numbering::Random => FIRST_RANDOM_NUMBER + random() % (9 * FIRST_RANDOM_NUMBER),
        };
        while contents.taken.contains(&numbered(kind, number)) {
            number += 1;
        }

        let placeholder = numbered(kind, number);
        contents.taken.insert(placeholder.clone());
        contents.values.push(MaskedValue {
            placeholder: placeholder.clone(),
            value: value.into(),
            is_new: true,
        });
        (placeholder, true)
    }

    /// Forgets the values of a text that was not let through.
    pub(super) fn forget(&self, placeholders: &[String]) {
        let values = &mut self.contents.lock().values;
        values.retain(|masked| !placeholders.contains(&masked.placeholder));
    }

    /// Returns the values that have not been stored yet.
    pub fn new_values(&self) -> Vec<MaskedValue> {
        let values = &self.contents.lock().values;
        values
            .iter()
            .filter(|masked| masked.is_new)
            .cloned()
            .collect()
    }

    pub fn mark_as_stored(&self, stored: &[MaskedValue]) {
        let stored: BTreeSet<&str> = stored.iter().map(|masked| &*masked.placeholder).collect();
        for masked in &mut self.contents.lock().values {
            if stored.contains(masked.placeholder.as_str()) {
                masked.is_new = false;
            }
        }
    }

    /// Returns a call's arguments with the real values, or else a placeholder that has no value.
    pub fn restore(&self, arguments: &Json) -> Result<Json, String> {
        let contents = self.contents.lock();
        let mut unknown = None;

        let mut value_for = |found: &Captures<'_>| {
            let placeholder = &found[0];
            let mut values = contents.values.iter();
            if let Some(known) = values.find(|known| known.placeholder == placeholder) {
                return known.value.clone();
            }
            if self.kinds.iter().any(|kind| kind.label() == &found[1]) {
                unknown = Some(placeholder.to_owned());
            }
            placeholder.to_owned()
        };
        let restored = arguments.rewrite_strings(|text| {
            let restored = PLACEHOLDER.replace_all(text, &mut value_for);
            (restored != text).then(|| restored.into_owned())
        });

        match unknown {
            Some(placeholder) => Err(placeholder),
            None => Ok(restored.unwrap_or_else(|| arguments.clone())),
        }
    }

    /// Puts the placeholders back into what a tool says, since it may repeat what it was given.
    pub fn conceal(&self, text: &str) -> Option<String> {
        let contents = self.contents.lock();
        let mut echoed: Vec<&MaskedValue> = contents
            .values
            .iter()
            .filter(|masked| text.contains(&masked.value))
            .collect();
        if echoed.is_empty() {
            return None;
        }

        // One address can be the end of another, so the longer one goes first.
        echoed.sort_by_key(|masked| std::cmp::Reverse(masked.value.len()));
        let mut concealed = text.to_owned();
        for masked in echoed {
            concealed = concealed.replace(&masked.value, &masked.placeholder);
        }
        Some(concealed)
    }
}

// The values must not reach a log by way of an `Inspection`.
impl std::fmt::Debug for Vault {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Vault").finish_non_exhaustive()
    }
}

fn numbered(kind: Personal, number: u64) -> String {
    let label = kind.label();
    match number {
        1 => format!("[{label}]"),
        _ => format!("[{label}_{number}]"),
    }
}
