//! Messages that join the run which is at work.
//!
//! They wait in the store, since only the holder of a thread can write to its log. The driver looks
//! for them around each model call. If one waits and the user has seen nothing of the reply, that
//! reply is set aside, and the model is asked again with all that the user has written.

use std::collections::VecDeque;

use crate::error::Error;
use crate::log::{Entry, JoinedMessage, RunOptions, ToolChoice};
use crate::machine::guardrails::message_after_check;
use crate::machine::{
    Awaiting, CheckResult, Draft, Effect, Machine, NewRun, Next, Progress, WhenBusy,
    unexpected_input,
};
use crate::reply::{Finish, Reply};

/// The most messages that join one run. A user who never stops writing must still get an answer.
const MAX_JOINED: usize = 32;

impl Machine<'_> {
    /// Returns whether any message could join the run now.
    pub fn takes_messages(&self) -> bool {
        let run = self.run();
        let has_room = run.request.joined.len() < MAX_JOINED && !self.has_stopped_joining;
        has_room && !self.role.is_delegate() && is_conversation(run.options())
    }

    /// Returns whether this message could join the run now.
    pub fn can_join(&self, new: &NewRun) -> bool {
        let thread = self.thread();
        let asks_to_join = new.when_busy == WhenBusy::Join && new.is_plain();
        let fits_run = new.options == *self.run().options() && new.context_on(thread).is_ok();
        let fits_thread = new.check_owner(thread).is_ok();
        let is_new = matches!(new.earlier_copy(thread), Ok(None));
        self.takes_messages() && asks_to_join && fits_run && fits_thread && is_new
    }

    /// Returns whether a reply would speak to the user, and so should first take in all that the
    /// user has written. Any other reply's calls run, and the next turn takes the messages in.
    pub fn speaks_to_user(&self, reply: &Reply) -> bool {
        let calls = &reply.message.calls;
        let asks_user = calls.iter().any(|call| {
            let kind = self.kind_of(&call.name);
            kind.tool().is_some_and(|tool| tool.confirm.is_some())
        });
        reply.finish.is_ok() && (calls.is_empty() || asks_user)
    }

    /// Sets a model call aside, and asks for the messages that superseded it.
    ///
    /// `unfinished` stands for a reply that the model had only begun.
    pub(super) fn set_draft_aside(&mut self, draft: Draft, unfinished: Reply) -> Progress {
        match draft {
            Draft::Unsent => {}
            Draft::Begun => self.record_unseen_reply(unfinished, Finish::Cancelled)?,
            Draft::Finished(reply) => self.record_unseen_reply(reply, Finish::Cancelled)?,
        }
        self.perform(Effect::ReadMessages, Awaiting::Messages)
    }

    pub(super) fn on_messages(&mut self, waiting: Vec<NewRun>) -> Progress {
        // The driver would otherwise set one reply after another aside, for a message that never comes.
        if !waiting.first().is_some_and(|first| self.can_join(first)) {
            self.has_stopped_joining = true;
        }
        self.join_in_order(waiting.into())
    }

    /// Has the messages join, up to the first that cannot, so that none overtakes another.
    fn join_in_order(&mut self, mut waiting: VecDeque<NewRun>) -> Progress {
        while let Some(new) = waiting.pop_front()
            && self.can_join(&new)
        {
            // The thread may have been with another agent when the message was stored.
            let check = self.new_message_check(&new)?;
            if !check.guardrails.is_empty() {
                waiting.push_front(new);
                return self.perform(Effect::Check(check), Awaiting::JoinCheck(waiting));
            }
            self.record_join(new)?;
        }
        Ok(Next::Continue)
    }

    pub(super) fn on_join_check(
        &mut self,
        mut waiting: VecDeque<NewRun>,
        result: CheckResult,
    ) -> Progress {
        self.record_spending(result.spent)?;
        let mut new = waiting.pop_front().ok_or_else(unexpected_input)?;

        let Ok(checked) = message_after_check(&new.message, result.texts) else {
            // The message stays stored. A run of its own will tell its sender why it did not pass.
            self.has_stopped_joining = true;
            return Ok(Next::Continue);
        };
        new.precheck.altered |= checked != new.message;
        new.message = checked;
        self.record_join(new)?;
        self.join_in_order(waiting)
    }

    fn record_join(&mut self, mut new: NewRun) -> Result<(), Error> {
        let spent = std::mem::take(&mut new.precheck.spent);
        self.record(Entry::Joined(new.into_joined()))?;
        self.record_spending(spent)
    }
}

impl NewRun {
    pub(super) fn into_joined(self) -> Box<JoinedMessage> {
        Box::new(JoinedMessage {
            id: self.id,
            message: self.message,
            altered: self.precheck.altered,
            key: self.key,
            context: self.context,
            overrides: self.context_overrides,
            user: self.user,
            confirms: false,
        })
    }
}

/// Returns whether a run with these options simply answers the user, and does no task for code.
fn is_conversation(options: &RunOptions) -> bool {
    !options.alone && options.tool_choice == ToolChoice::Auto && options.output_schema.is_none()
}
