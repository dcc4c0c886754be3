//! What a snapshot says of a thread's runs, and of what they left for people to do.

use handover_core::{Decider, Effects, Incident, RunSummary};

use super::Snapshot;

impl Snapshot {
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
