//! The masked values of a thread, for tests and replays, which play a conversation again elsewhere.

use handover_core::{Error, Json, Name};

use crate::guardrail::{MaskedValue, Numbering, Vault};
use crate::run::restorable::{read_values, write_values};
use crate::run::thread::Location;
use crate::store::Store;

/// `MaskedValues` say what the placeholders of a thread stand for.
#[derive(Clone, Default)]
pub(crate) struct MaskedValues(Vec<MaskedValue>);

impl MaskedValues {
    /// Reads the values of a stored thread.
    pub async fn read(store: &Store, thread: &Name) -> Result<Self, Error> {
        let values = read_values(&location(store, thread)).await?;
        Ok(Self(values))
    }

    /// Has each placeholder in a text stand for itself, unless its value is known.
    ///
    /// A call would otherwise be refused for passing such a placeholder on.
    pub fn accept_placeholders_in(&mut self, text: &str) {
        for unknown in MaskedValue::placeholders_in(text) {
            if !self.0.iter().any(|known| known.rules_out(&unknown)) {
                self.0.push(unknown);
            }
        }
    }

    /// Gives the values to a thread.
    pub async fn write(&self, store: &Store, thread: &Name) -> Result<(), Error> {
        if self.0.is_empty() {
            return Ok(());
        }
        write_values(&self.0, &location(store, thread)).await
    }

    /// Returns JSON with the real values in place of their placeholders.
    pub fn restore(&self, json: &Json) -> Json {
        let restored = self.vault().and_then(|vault| vault.restore(json).ok());
        restored.unwrap_or_else(|| json.clone())
    }

    /// Returns JSON with the placeholders in place of their real values.
    pub fn conceal(&self, json: &Json) -> Json {
        let vault = self.vault();
        let concealed = vault.and_then(|vault| json.rewrite_strings(|text| vault.conceal(text)));
        concealed.unwrap_or_else(|| json.clone())
    }

    fn vault(&self) -> Option<Vault> {
        if self.0.is_empty() {
            return None;
        }
        let values = self.0.clone();
        Some(Vault::new(Vec::new(), Numbering::Counted, values, &[]))
    }
}

fn location(store: &Store, thread: &Name) -> Location {
    Location {
        store: store.clone(),
        id: thread.clone(),
        is_carried: false,
    }
}
