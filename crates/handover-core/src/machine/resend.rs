//! A message that was sent before, under the same key.

use crate::error::{Code, Error};
use crate::machine::guardrails::message_after_check;
use crate::machine::send::IncomingMessage;
use crate::machine::{
    Awaiting, CheckFailure, Command, Effect, Input, Machine, NewRun, Progress, WhenBusy,
    unexpected_input,
};
use crate::outcome::Status;
use crate::thread::{RunState, SentMessage, ThreadState};

/// A message that the thread has already, and that a new one is a second copy of.
pub(super) struct EarlierCopy<'a> {
    /// The index of the run that the message began or joined.
    pub index: usize,
    pub run: &'a RunState,
    pub sent: SentMessage<'a>,
}

impl<'a> EarlierCopy<'a> {
    /// Returns the latest message for which `is_copy` holds.
    fn find(thread: &'a ThreadState, is_copy: impl Fn(&SentMessage<'_>) -> bool) -> Option<Self> {
        for (index, run) in thread.runs().iter().enumerate().rev() {
            if let Some(sent) = run.sent_messages().find(&is_copy) {
                return Some(Self { index, run, sent });
            }
        }
        None
    }
}

impl NewRun {
    /// Finds this message in the thread, by its id or its key.
    ///
    /// # Errors
    ///
    /// Returns `key_reused` if the key was plainly for another message or another context.
    pub(super) fn earlier_copy<'a>(
        &self,
        thread: &'a ThreadState,
    ) -> Result<Option<EarlierCopy<'a>>, Error> {
        // Another process may have answered a stored message while its sender was waiting.
        if self.when_busy != WhenBusy::Reject
            && let Some(earlier) = EarlierCopy::find(thread, |sent| *sent.id == self.id)
        {
            return Ok(Some(earlier));
        }
        if self.key.is_none() {
            return Ok(None);
        }
        let Some(earlier) = EarlierCopy::find(thread, |sent| sent.key == self.key.as_ref()) else {
            return Ok(None);
        };

        // If guardrails changed the first message, only they can compare this one with it.
        let may_be_same_message = *earlier.sent.content == self.message || earlier.sent.was_altered;
        if !may_be_same_message || !self.may_stand_in_for_context_of(&earlier) {
            return Err(self.key_reused());
        }
        Ok(Some(earlier))
    }

    /// Returns whether the thread has this message already, under its id or its key.
    pub fn is_in(&self, thread: &ThreadState) -> bool {
        matches!(self.earlier_copy(thread), Ok(Some(_)))
    }

    /// Makes this message stand for a copy of it that has been waiting.
    ///
    /// It confirms only what that copy does, since it was written no later.
    pub fn stand_for(&mut self, copy: &Self) {
        self.id = copy.id.clone();
        self.precheck.confirmed = copy.precheck.confirmed.clone();
    }

    /// Returns whether this message has the context of its earlier copy, or mends that context.
    fn may_stand_in_for_context_of(&self, earlier: &EarlierCopy<'_>) -> bool {
        // The context of a blocked message is not kept.
        if !self.sets_context() || earlier.run.status == Status::Blocked {
            return true;
        }

        let first = earlier.sent.context.merged();
        let context = self.given_context_on(earlier.sent.context).merged();
        match &earlier.run.result.error {
            Some(error) => error.code() == Code::InvalidContext || context.includes(&first),
            None => context.has_same_value_as(&first),
        }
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
    pub(super) fn resend(&mut self, new: NewRun) -> Progress {
        let earlier = new.earlier_copy(self.thread())?;
        let EarlierCopy { index, run, sent } = earlier.ok_or_else(unexpected_input)?;
        if *sent.id == new.id {
            return self.repeat_or_finish(index);
        }

        if new.must_match_exactly {
            let context = new.context.clone().unwrap_or_default();
            let has_same_agent = new.to.as_ref() == Some(run.agent());
            if !has_same_agent || !context.has_same_value_as(&sent.context.merged()) {
                return Err(new.key_reused());
            }
        }

        // The log has only what the guardrails left, so this message must pass the same ones.
        if sent.was_altered && *sent.content != new.message {
            let mut check = self.new_message_check(&new)?;
            if let Some(agent) = self.team.find(sent.agent) {
                check.guardrails = self.input_guardrails(agent);
            }
            let awaiting = Awaiting::ResendCheck(IncomingMessage::new(new));
            return self.perform(Effect::Check(check), awaiting);
        }
        self.continue_earlier_run(&new, index)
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
        let first = earlier.sent.content;

        let is_same = match message_after_check(&new.message, result.texts) {
            Ok(checked) => checked == *first,
            Err(CheckFailure::Blocked(_)) => first.is_blank(),
            Err(CheckFailure::NoVerdict(error)) => return Err(error),
        };
        if !is_same {
            return Err(new.key_reused());
        }
        self.continue_earlier_run(&new, earlier.index)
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

        new.context_on(self.thread())?;
        let progress = self.resume()?;

        // The run may have failed for want of the context that this copy brings.
        let current = self.thread().context.given();
        let given = new.given_context_on(current);
        let is_at_work = self.run().status == Status::Running;
        if is_at_work && !given.merged().has_same_value_as(&current.merged()) {
            self.change_context(given)?;
        }
        Ok(progress)
    }
}
