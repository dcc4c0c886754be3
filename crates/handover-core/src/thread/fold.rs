//! What each entry does to a thread. `fold_run.rs` has the entries that concern only a run.
//!
//! Logs also come from files, so a log that makes no sense is an error and never a panic.

use crate::error::Error;
use crate::json::Json;
use crate::log::{
    CallEnding, Entry, Move, Mover, Record, Rejection, RequestedTransfer, RunStart, Timestamp,
};
use crate::message::Message;
use crate::note;
use crate::outcome::Status;
use crate::text::Name;
use crate::thread::ThreadState;
use crate::thread::calls::{CallStatus, EndedCall};
use crate::thread::run::{Phase, RunState};
use crate::thread::transcript::{ActiveAgent, Audience, defused, rename};

/// An entry cannot follow the ones before it.
pub(super) struct OutOfPlace;

pub(super) type Applied = Result<(), OutOfPlace>;

/// Refuses the entry unless the condition holds.
pub(super) fn require(condition: bool) -> Applied {
    if condition { Ok(()) } else { Err(OutOfPlace) }
}

impl ThreadState {
    /// Applies the next record of the log.
    pub fn apply(&mut self, record: &Record) -> Result<(), Error> {
        record.check_format()?;
        self.apply_entry(&record.entry, record.at)
            .map_err(|OutOfPlace| {
                let number = self.records;
                Error::damaged(format!(
                    "record {number} does not follow from those before it"
                ))
            })
    }

    fn apply_entry(&mut self, entry: &Entry, at: Timestamp) -> Applied {
        self.records += 1;
        match entry {
            Entry::Imported { messages } => self.import(messages),
            Entry::RunStarted(start) => self.start_run(start, at),
            Entry::RunResumed {} => self.resume_run(at),
            Entry::Moved(moved) => self.apply_move(moved),
            Entry::HumanReplied { text, .. } => self.add_staff_reply(text),
            Entry::Renamed { from, to } => {
                self.rename(from, to);
                Ok(())
            }
            Entry::Delegated { call, entry } => self.apply_to_child(*call, entry, at),
            Entry::ToolEnded {
                call,
                ending,
                output,
                transfer,
            } => self.end_call(*call, *ending, output, transfer.as_ref()),
            Entry::Rejected { why } => self.note_rejection(*why),
            _ => open_run(&mut self.runs)?.apply(entry, at, &mut self.transcript),
        }
    }

    fn import(&mut self, messages: &[Message]) -> Applied {
        require(!self.has_open_run())?;
        self.transcript.import(messages);
        Ok(())
    }

    fn start_run(&mut self, start: &RunStart, at: Timestamp) -> Applied {
        require(!self.has_open_run())?;

        for (position, why) in self.rejected_messages.drain(..) {
            self.transcript.reduce_rejected(position, why);
        }
        if let Some(context) = &start.context {
            self.context = context.clone();
        }
        if start.options.alone && self.active().is_none() {
            self.detached_agents.push(start.agent.clone());
        }
        match self.runs.last_mut() {
            Some(previous) => previous.archive(),
            // A run is large, and most threads never have a second one.
            None => self.runs.reserve_exact(1),
        }

        let readers = self.transcript.begin_run(&start.agent);
        let question_position = self.transcript.len();
        let question = Message::User(start.message.clone());
        self.transcript.push(question, Audience::Anyone);
        self.runs
            .push(RunState::new(start, at, question_position, readers));
        Ok(())
    }

    fn resume_run(&mut self, at: Timestamp) -> Applied {
        let run = self.runs.last_mut().ok_or(OutOfPlace)?;

        // A run that failed gets a fresh start, since its cause may have been mended.
        if run.result.error.is_some() {
            run.result.error = None;
            run.corrections.faults.clear();
            self.rejected_messages.clear();
        }
        run.status = Status::Running;
        run.resumed_at = at;
        Ok(())
    }

    fn apply_move(&mut self, moved: &Move) -> Applied {
        self.activate_receiver(moved)?;
        if let Some(note) = &moved.note {
            self.transcript
                .push(Message::Note(note.clone()), Audience::Anyone);
        }
        self.detached_agents.retain(|agent| *agent != moved.to);
        if moved.detached {
            self.detached_agents.push(moved.to.clone());
        }

        if moved.by.is_between_runs() {
            self.abandon_failed_run();
            return require(!self.has_open_run());
        }

        let run = self.runs.last_mut().ok_or(OutOfPlace)?;
        require(run.status == Status::Running)?;
        run.route.path.push(moved.to.clone());
        run.route.first_step_of_agent = run.steps.len();
        run.undo.visibility_before_trims = None;

        // The agent that a caller names has had its guardrails applied when the run started.
        if moved.by != Mover::Caller {
            run.route.transfers += 1;
            run.phase = Phase::Arrived;
        }
        Ok(())
    }

    /// Makes the receiver of a move the active agent, with the view that the move logged.
    fn activate_receiver(&mut self, moved: &Move) -> Applied {
        let earlier = &self.transcript.earlier_visibility(&moved.to).ranges;
        let kept = earlier.get(..moved.kept).ok_or(OutOfPlace)?;
        let ranges = [kept, &moved.view].concat();
        require(self.transcript.holds(&ranges))?;

        let mut visibility = self.transcript.available_to(&moved.to);
        for (position, message) in &moved.rewrites {
            visibility
                .rewrites
                .insert(*position, defused(message.clone()));
        }
        visibility.set_ranges(ranges);

        let receiver = ActiveAgent {
            id: moved.to.clone(),
            is_human: moved.human,
        };
        self.transcript.activate(&moved.from, receiver, visibility);
        Ok(())
    }

    /// Keeps a failed run from being resumed, because the conversation has moved on.
    fn abandon_failed_run(&mut self) {
        if let Some(run) = self.runs.last_mut()
            && run.status == Status::Failed
        {
            run.status = Status::Cancelled;
            run.result.error = None;
        }
    }

    fn add_staff_reply(&mut self, text: &str) -> Applied {
        require(!self.has_open_run())?;
        let person = self.active().ok_or(OutOfPlace)?;
        let note = note::staff_reply(person, text);
        self.transcript.push(Message::Note(note), Audience::Anyone);
        Ok(())
    }

    fn rename(&mut self, from: &Name, to: &Name) {
        self.transcript.rename(from, to);
        if let Some(run) = self.runs.last_mut() {
            run.rename(from, to);
        }
        for agent in &mut self.detached_agents {
            rename(agent, from, to);
        }
    }

    /// Applies an entry to the thread of the delegate that a call started.
    fn apply_to_child(&mut self, call: usize, entry: &Entry, at: Timestamp) -> Applied {
        let run = open_run(&mut self.runs)?;
        let state = run.calls.get_mut(call).ok_or(OutOfPlace)?;
        let CallStatus::Started(started) = &mut state.status else {
            return Err(OutOfPlace);
        };
        let child = started
            .child
            .get_or_insert_with(|| Box::new(Self::with_context(self.context.clone())));

        // The parent owns all unknown outcomes, or else the next delegate would simply pay again.
        // It lends them to the child for this one entry.
        child.unknown_outcomes = std::mem::take(&mut self.unknown_outcomes);
        let applied = child.apply_entry(entry, at);
        self.unknown_outcomes = std::mem::take(&mut child.unknown_outcomes);
        applied
    }

    fn end_call(
        &mut self,
        index: usize,
        ending: CallEnding,
        output: &Json,
        transfer: Option<&RequestedTransfer>,
    ) -> Applied {
        let run = open_run(&mut self.runs)?;
        let state = run.calls.open_mut(index).ok_or(OutOfPlace)?;
        let ended = CallStatus::Ended(EndedCall {
            ending,
            output: output.clone(),
            transfer: transfer.cloned(),
        });
        let before = std::mem::replace(&mut state.status, ended);

        if let CallStatus::Started(started) = before {
            match ending {
                CallEnding::Unknown | CallEnding::CutOff if !started.idempotent => {
                    self.unknown_outcomes.add(state.call.clone(), started.key);
                }
                CallEnding::Done if started.was_approved => {
                    self.unknown_outcomes.settle(&state.call.name, &started.key);
                }
                _ => {}
            }
            if let Some(child) = &started.child
                && let Some(child_run) = child.run()
            {
                run.add_totals_of(child_run);
            }
        }

        run.call_has_ended(index, ending, &mut self.transcript);
        Ok(())
    }

    /// Notes which messages of the acting agent's view may have made its provider reject it.
    fn note_rejection(&mut self, why: Rejection) -> Applied {
        let run = open_run(&mut self.runs)?;
        let view = self.transcript.view(run.agent());

        self.rejected_messages = view
            .iter()
            .filter(|item| !item.message.attachments().is_empty())
            .map(|item| (item.position, Rejection::Invalid))
            .collect();
        if why == Rejection::TooLong
            && let Some(longest) = view
                .iter()
                .max_by_key(|item| item.message.estimated_tokens())
        {
            self.rejected_messages
                .push((longest.position, Rejection::TooLong));
        }

        // Dropping the older exchanges did not help, so they come back.
        if let Some(visibility) = run.undo.visibility_before_trims.take() {
            *self.transcript.visibility_mut() = visibility;
        }
        Ok(())
    }
}

/// Returns the latest run, which must be open.
fn open_run(runs: &mut [RunState]) -> Result<&mut RunState, OutOfPlace> {
    match runs.last_mut() {
        Some(run) if run.is_open() => Ok(run),
        _ => Err(OutOfPlace),
    }
}
