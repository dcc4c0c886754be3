//! What the people on duty need to know of a thread: who has it, and since when it has waited.

use crate::log::{Entry, Timestamp};
use crate::outcome::{Decider, Status};
use crate::text::Name;
use crate::thread::ThreadState;

/// The `Desk` follows the entries that concern the people on duty.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Desk {
    /// The operator who is in charge while the thread is with a person.
    holder: Option<Name>,
    /// Since when the thread has been with a person who has not answered.
    unanswered_since: Option<Timestamp>,
    /// Whether the user has heard that a person has the thread, since a person got it.
    pub has_announced_person: bool,
    /// The length of the log after the last entry that could change an operator's mind.
    pub changed_at: usize,
    /// The length of the log after the start of the latest run.
    pub run_started_at: usize,
    /// The idempotency key of each command that had one, with that command's digest.
    keys: Vec<(Name, Name)>,
}

impl Desk {
    /// Takes note of an entry, which has made the log this long.
    pub(super) fn note(&mut self, entry: &Entry, at: Timestamp, length: usize) {
        if could_change_a_mind(entry) {
            self.changed_at = length;
        }

        match entry {
            Entry::RunStarted(_) => self.run_started_at = length,
            Entry::Keyed { key, digest } => self.keys.push((key.clone(), digest.clone())),
            Entry::Held { by } => self.holder = Some(by.clone()),
            Entry::Moved(moved) if moved.human => {
                self.holder = None;
                self.unanswered_since.get_or_insert(at);
            }
            Entry::Moved(_) => self.leave_person(),
            Entry::RunFinished {
                status: Status::WithHuman,
                ..
            } => {
                self.unanswered_since.get_or_insert(at);
                self.has_announced_person = true;
            }
            Entry::HumanReplied { by, .. } => {
                self.unanswered_since = None;
                self.has_announced_person = true;
                if self.holder.is_none() {
                    self.holder = by.clone();
                }
            }
            _ => {}
        }
    }

    pub(super) fn leave_person(&mut self) {
        self.holder = None;
        self.unanswered_since = None;
        self.has_announced_person = false;
    }

    /// Returns the digest of the command that had this key, if one had.
    pub fn digest_under(&self, key: &str) -> Option<&Name> {
        let (_, digest) = self.keys.iter().rfind(|(other, _)| other == key)?;
        Some(digest)
    }
}

/// Returns whether an operator must have seen an entry before acting on its thread.
fn could_change_a_mind(entry: &Entry) -> bool {
    match entry {
        Entry::Imported { .. }
        | Entry::RunStarted(_)
        | Entry::Joined(_)
        | Entry::Rewound { .. }
        | Entry::ApprovalRequired { .. }
        | Entry::ConfirmationRequired { .. }
        | Entry::ApprovalDecided { .. }
        | Entry::Moved(_)
        | Entry::Held { .. }
        | Entry::HumanReplied { .. }
        | Entry::Settled { .. } => true,
        Entry::Delegated { entry, .. } => could_change_a_mind(entry),
        other => other.may_raise_an_incident(),
    }
}

impl ThreadState {
    /// Returns the operator who took the thread over or first replied, while it is with a person.
    pub fn holder(&self) -> Option<&Name> {
        self.desk.holder.as_ref()
    }

    /// Returns since when the thread has needed a person, if it does.
    ///
    /// That is for an approval, for an answer, or for an incident. A further message of the user
    /// does not start the wait afresh.
    pub fn waiting_since(&self) -> Option<Timestamp> {
        let incident = self.incidents().first().map(|oldest| oldest.at);
        let waits = [self.desk.unanswered_since, self.approval_since(), incident];
        waits.into_iter().flatten().min()
    }

    fn approval_since(&self) -> Option<Timestamp> {
        if self.waits_for() != Some(Decider::Operator) {
            return None;
        }
        self.run()?.first_asked_at()
    }
}
