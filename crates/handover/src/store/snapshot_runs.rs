//! What a snapshot says of a thread's runs, and of what they left for people to do.

use handover_core::{Decider, Effects, Incident, Name, RunSummary, Timestamp, Version};

use super::{QueuedMessage, Snapshot};

impl Snapshot {
    /// Returns the user whom the thread belongs to, if a message has [named](crate::Run::user) one.
    pub fn user(&self) -> Option<&Name> {
        self.state().user()
    }

    /// Returns the operator who took the thread over or first replied, while it is with a person.
    pub fn holder(&self) -> Option<&Name> {
        self.state().holder()
    }

    /// Returns since when the thread has needed a person: for an approval, an answer or an incident.
    pub fn waiting_since(&self) -> Option<Timestamp> {
        self.state().waiting_since()
    }

    /// Returns the version of a thread that was shown as this snapshot and these queued messages.
    ///
    /// Pass it to [`Thread::if_unchanged`](crate::Thread::if_unchanged).
    pub fn version(&self, queued: &[QueuedMessage]) -> Version {
        Version::new(self.state(), queued.len())
    }

    /// Returns what needs a person and has not been [settled](crate::Thread::settle).
    pub fn incidents(&self) -> Vec<Incident> {
        self.state().incidents()
    }

    /// Returns whose decision the thread waits for, if it is suspended.
    pub fn waits_for(&self) -> Option<Decider> {
        self.state().waits_for()
    }

    /// Returns whether a person holds the thread, and has not answered the user's last message.
    pub fn awaits_staff_reply(&self) -> bool {
        self.state().awaits_staff_reply()
    }

    /// Describes each run that no later one has [replaced](crate::Run::replacing), the oldest first.
    pub fn runs(&self) -> Vec<RunSummary> {
        self.state().run_summaries()
    }

    /// Returns what the run with this id and its delegates did, or may yet do.
    ///
    /// Pass them to [`Run::after_effects`](crate::Run::after_effects). There are none if the thread
    /// has no such run.
    pub fn effects_of(&self, run: &str) -> Effects {
        self.state().effects_of(run)
    }
}
