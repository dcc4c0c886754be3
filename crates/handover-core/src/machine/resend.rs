//! A message that was sent before, under the same key.

use crate::error::{Code, Error};
use crate::log::Entry;
use crate::machine::guardrails::message_after_check;
use crate::machine::send::IncomingMessage;
use crate::machine::{
    Awaiting, CheckFailure, Command, Effect, Input, Machine, NewRun, Progress, WhenBusy,
    unexpected_input,
};
use crate::outcome::Status;
use crate::thread::{RunState, ThreadState};

impl NewRun {
    /// Returns the index of the run that this message has already begun, by its id or its key.
    ///
    /// # Errors
    ///
    /// Returns `key_reused` if that run is plainly for another message or another context.
    pub(super) fn earlier_copy(&self, thread: &ThreadState) -> Result<Option<usize>, Error> {
        let runs = thread.runs();
        // Another process may have answered a stored message while its sender was waiting.
        if self.when_busy != WhenBusy::Reject
            && let Some(index) = runs.iter().rposition(|run| run.id == self.id)
        {
            return Ok(Some(index));
        }
        if self.key.is_none() {
            return Ok(None);
        }
        let Some(index) = runs.iter().rposition(|run| run.request.key == self.key) else {
            return Ok(None);
        };

        // If guardrails changed the first message, only they can compare this one with it.
        let earlier = &runs[index];
        let may_be_same_message =
            earlier.request.question == self.message || earlier.request.question_was_altered;
        if !may_be_same_message || !self.may_stand_in_for_context_of(earlier)? {
            return Err(self.key_reused());
        }
        Ok(Some(index))
    }

    /// Returns whether this message has the context of an earlier run, or mends that context.
    fn may_stand_in_for_context_of(&self, earlier: &RunState) -> Result<bool, Error> {
        // The context of a blocked message is not kept.
        if !self.sets_context() || earlier.status == Status::Blocked {
            return Ok(true);
        }

        let first = &earlier.request.context;
        let context = self.context_on(first)?;
        let is_allowed = match &earlier.result.error {
            Some(error) => error.code() == Code::InvalidContext || context.includes(first),
            None => context.has_same_value_as(first),
        };
        Ok(is_allowed)
    }

    /// Returns the error for a key that another message has used.
    pub fn key_reused(&self) -> Error {
        let key = self.key.as_deref().unwrap_or_default();
        Error::new(
            Code::KeyReused,
            format!(
                "the key `{key}` was already used on this thread for another message or context"
            ),
            "give each message its own key, and repeat a key only to retry",
        )
    }
}

impl Machine<'_> {
    /// Answers a message with the run that has its key, and finishes that run if need be.
    pub(super) fn resend(&mut self, new: NewRun, earlier: usize) -> Progress {
        let run = &self.thread().runs()[earlier];
        if run.id == new.id {
            return self.repeat_or_finish(earlier);
        }

        if new.must_match_exactly {
            let context = new.context.clone().unwrap_or_default();
            let has_same_agent = new.to.as_ref() == Some(run.agent());
            if !has_same_agent || !context.has_same_value_as(&run.request.context) {
                return Err(new.key_reused());
            }
        }

        // The log has only what the guardrails left, so this message must pass the same ones.
        if run.request.question_was_altered && run.request.question != new.message {
            let mut check = self.new_message_check(&new)?;
            if let Some(agent) = self.team.find(run.first_agent()) {
                check.guardrails = self.input_guardrails(agent);
            }
            let awaiting = Awaiting::ResendCheck(IncomingMessage::new(new));
            return self.perform(Effect::Check(check), awaiting);
        }
        self.continue_earlier_run(&new, earlier)
    }

    pub(super) fn on_resend_check(
        &mut self,
        incoming: Box<IncomingMessage>,
        input: Input,
    ) -> Progress {
        let result = match input {
            Input::Checked(result) => result,
            Input::Cancel => return Err(Command::busy()),
            _ => return Err(unexpected_input()),
        };

        let new = incoming.new;
        let earlier = new.earlier_copy(self.thread())?;
        let earlier = earlier.ok_or_else(unexpected_input)?;
        let first = &self.thread().runs()[earlier].request.question;

        let is_same = match message_after_check(&new.message, result.texts) {
            Ok(checked) => checked == *first,
            Err(CheckFailure::Blocked(_)) => first.is_blank(),
            Err(CheckFailure::NoVerdict(error)) => return Err(error),
        };
        if !is_same {
            return Err(new.key_reused());
        }
        self.continue_earlier_run(&new, earlier)
    }

    /// Gives the outcome of a run that someone else began for this message, or finishes that run.
    fn repeat_or_finish(&mut self, index: usize) -> Progress {
        if self.thread().runs()[index].status == Status::Running {
            return self.resume();
        }
        self.repeat_outcome(index)
    }

    fn continue_earlier_run(&mut self, new: &NewRun, index: usize) -> Progress {
        let is_latest = index + 1 == self.thread().runs().len();
        if !is_latest {
            return self.repeat_outcome(index);
        }

        let progress = self.resume()?;
        // The run may have failed for want of the context that this copy brings.
        let context = new.context_on(self.thread().context())?;
        let is_at_work = self.run().status == Status::Running;
        if is_at_work && !context.has_same_value_as(self.thread().context()) {
            self.record(Entry::ContextChanged { context })?;
        }
        Ok(progress)
    }
}
