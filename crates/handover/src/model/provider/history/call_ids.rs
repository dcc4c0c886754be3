//! Keeps the ids of the calls in one history distinct.

use std::collections::BTreeSet;

use handover_core::Name;

/// The ids that the calls of a history have taken.
#[derive(Default)]
pub(super) struct CallIds {
    taken: BTreeSet<Name>,
}

impl CallIds {
    /// Takes an id, and returns whether it was still free. The empty id is never free.
    pub(super) fn claim(&mut self, id: &Name) -> bool {
        !id.is_empty() && self.taken.insert(id.clone())
    }

    /// Takes and returns a new id of nine letters and digits, which every provider accepts.
    pub(super) fn generate(&mut self) -> Name {
        let mut number = self.taken.len();
        loop {
            let id = Name::from(format!("h{number:08}"));
            if self.claim(&id) {
                return id;
            }
            number += 1;
        }
    }
}
