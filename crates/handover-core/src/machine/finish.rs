//! How a run stops, and what its user is then told.

use crate::error::Error;
use crate::json::Json;
use crate::log::{Entry, Mover, Stage};
use crate::machine::{Machine, Next, Progress};
use crate::outcome::{Decider, Status};
use crate::team::AfterAnswer;
use crate::text::Text;

impl Machine<'_> {
    pub(super) fn finish_run(&mut self, status: Status, output: Option<Json>) -> Progress {
        self.record(Entry::RunFinished {
            status,
            error: None,
            output,
            phrase: self.phrase_for(status),
        })?;
        if status != Status::Suspended && !self.role.is_delegate() {
            self.pass_thread_on(status)?;
        }
        Ok(Next::Continue)
    }

    pub(super) fn finish_blocked_run(&mut self) -> Progress {
        let earlier = &self.run().request.earlier_context;
        let block = self.run().result.block.as_ref();
        let was_message_blocked = block.is_some_and(|block| block.stage == Stage::Input);

        // A blocked message changes nothing, so the context that came with it goes too.
        if was_message_blocked && self.thread().context.given() != earlier {
            self.change_context(earlier.clone())?;
        }
        self.finish_run(Status::Blocked, None)
    }

    /// Gives the thread to the agent that is to get the next message, if that is another one.
    fn pass_thread_on(&mut self, status: Status) -> Result<(), Error> {
        if self.run().options().alone {
            return self.return_to_owner();
        }

        let agent = self.acting()?;
        let root = self.root();
        let returns = status == Status::Completed && agent.spec.after_answer == AfterAnswer::Return;
        if !returns || agent.index == root.index {
            return Ok(());
        }
        let handoff = agent.handoff_to(root.id());
        self.move_to(root, Mover::Return, handoff, Text::default())
    }

    /// Ends the open run as failed. With no open run, the error refuses the command.
    pub(super) fn fail_run(&mut self, error: Error) -> Progress {
        if !self.thread().has_open_run() {
            return Err(error);
        }
        self.close_calls("the run failed")?;
        self.record_and_continue(Entry::RunFinished {
            status: Status::Failed,
            error: Some(error),
            output: None,
            phrase: self.phrase_for(Status::Failed),
        })
    }

    pub(super) fn cancel_run(&mut self) -> Progress {
        if self.thread().has_open_run() {
            self.move_on_from_run("the run was cancelled")?;
            self.return_to_owner()?;
        }
        Ok(Next::Continue)
    }

    /// Ends the run as cancelled, if it is at work, waits, or was cut short by a crash.
    pub(super) fn end_open_run(&mut self, why: &str) -> Result<(), Error> {
        if self.thread().has_open_run() {
            self.close_calls(why)?;
            self.record(Entry::RunFinished {
                status: Status::Cancelled,
                error: None,
                output: None,
                phrase: None,
            })?;
        }
        Ok(())
    }

    /// Ends the open run, and shows the agent any reply that was cut off, since the thread moves on.
    pub(super) fn move_on_from_run(&mut self, why: &str) -> Result<(), Error> {
        self.end_open_run(why)?;

        let run = self.thread().run();
        if run.is_some_and(|run| !run.unkept_cut_reply().is_empty()) {
            self.record(Entry::CutReplyKept {})?;
        }
        Ok(())
    }

    /// Returns what the user is told when the run stops with this status, in place of an answer.
    fn phrase_for(&self, status: Status) -> Option<Text> {
        if self.role.is_delegate() {
            return None;
        }

        let run = self.run();
        let phrases = &self.team.settings().phrases;
        let context = self.thread().context();
        if let Some(block) = &run.result.block {
            return phrases.for_block(&block.guardrail, context);
        }

        let is_told_otherwise = match status {
            Status::Suspended => Decider::next_of(&run.pending()) == Some(Decider::User),
            Status::WithHuman => {
                let has_agent_spoken = run.steps.last().is_some_and(|step| !step.text.is_blank());
                has_agent_spoken || self.thread().desk.has_announced_person
            }
            _ => false,
        };
        if is_told_otherwise {
            return None;
        }
        phrases.for_status(status, context)
    }
}
