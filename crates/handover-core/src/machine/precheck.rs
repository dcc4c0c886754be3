//! Checks a message that cannot start yet, so that it can be stored while it waits.
//!
//! The machine for this holds no lease, and logs nothing. A message that it turns away has
//! therefore interrupted nothing.

use crate::error::Error;
use crate::log::Timestamp;
use crate::machine::guardrails::message_after_check;
use crate::machine::send::IncomingMessage;
use crate::machine::{Check, CheckResult, FinishedRun, Machine, NewRun};

impl Machine<'_> {
    /// Returns whether a message is one that waits, and the thread waits for an approval.
    pub fn must_wait_for_approval(&mut self, new: &NewRun, now: Timestamp) -> bool {
        self.journal.set_time(now);
        // A message for another user's thread is refused when the machine gets it.
        let is_in_place = new.check_owner(self.thread()).is_ok();
        is_in_place && new.when_busy.waits_in_line() && self.is_behind_approval(new)
    }

    /// Returns the check that a message must pass before it waits.
    ///
    /// There is none if the thread already has a run for this message.
    ///
    /// # Errors
    ///
    /// Returns the refusal if the thread would not take the message.
    pub fn precheck(&self, new: &NewRun) -> Result<Option<Check>, Error> {
        new.check_owner(self.thread())?;
        if new.earlier_copy(self.thread())?.is_some() {
            return Ok(None);
        }
        self.validate_choices(new)?;
        self.new_message_check(new).map(Some)
    }

    /// Makes `new` what the guardrails left of it, or returns the run that turns it away.
    pub fn on_precheck(
        &mut self,
        new: &mut NewRun,
        result: CheckResult,
        now: Timestamp,
    ) -> Result<Option<FinishedRun>, Error> {
        self.journal.set_time(now);
        let guardrails = self.new_message_check(new)?.guardrails;
        new.precheck.spent.extend(result.spent);

        match message_after_check(&new.message, result.texts) {
            Ok(checked) => {
                new.precheck.confirmed = self.calls_confirmed_by(new);
                new.precheck.is_done = true;
                new.precheck.passed.extend(guardrails);
                new.precheck.altered |= checked != new.message;
                new.message = checked;
                Ok(None)
            }
            Err(failure) => {
                let incoming = IncomingMessage::new(new.clone());
                let entries = self.entries_of_refused_run(*incoming, Some(failure))?;
                self.run_apart(entries).map(Some)
            }
        }
    }
}
