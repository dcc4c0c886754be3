//! What each entry does to a thread.
//!
//! `fold_run.rs` has the entries that concern only a run, and `fold_between_runs.rs` those that come
//! while no run is at work. `fold_messages.rs` has what callers add to an open run, and
//! `fold_arrival.rs` the calls to arrival tools.
//!
//! Logs also come from files, so a log that makes no sense is an error and never a panic.

use crate::context::Context;
use crate::error::Error;
use crate::log::{CallEnding, Entry, Move, Mover, Record, Rejection, RunStart, Timestamp};
use crate::message::Message;
use crate::outcome::Status;
use crate::text::{Name, Text};
use crate::thread::ThreadState;
use crate::thread::activity::Activity;
use crate::thread::calls::{CallStatus, EndedCall};
use crate::thread::fold_arrival::note_arrival_of;
use crate::thread::layers::GivenContext;
use crate::thread::ledger::Origin;
use crate::thread::run::{Aftermath, Phase, RunState, Setting};
use crate::thread::transcript::{ActiveAgent, Arrival, Audience, defused, rename};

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
        self.updated_at = at;
        self.desk.note(entry, at, self.records);
        if let (Some(activity), Some(run)) = (self.activities.last_mut(), self.runs.last()) {
            activity.note(entry, at, run);
        }
        match entry {
            Entry::Imported { messages } => self.import(messages),
            Entry::RunStarted(start) => self.start_run(start, at),
            Entry::Joined(joined) => self.join(joined),
            Entry::ApprovalDecided { id, decision } => self.decide(id, decision),
            Entry::RunResumed { recovery } => self.resume_run(*recovery, at),
            Entry::RunFinished { .. } => self.finish_run(entry, at),
            Entry::HandedBack {} => self.hand_back(at),
            Entry::Rewound { run, agent } => self.rewind(run, agent.as_ref()),
            Entry::CutReplyKept {} => self.keep_cut_reply(),
            Entry::ContextChanged { context, overrides } => {
                self.change_context(context, overrides.as_ref())
            }
            Entry::ModelRequested { .. } => {
                let run = open_run(&mut self.runs)?;
                note_arrival_of(run.agent(), &mut self.due_arrival);
                run.apply(entry, at, &mut self.transcript)
            }
            // Only the desk takes note of these.
            Entry::Held { .. } | Entry::Keyed { .. } => Ok(()),
            Entry::Settled { id, .. } => {
                self.settle(id);
                Ok(())
            }
            Entry::ToolStarted {
                call,
                key,
                idempotent,
                show: _,
            } => self.start_call(*call, key, *idempotent),
            Entry::Moved(moved) => self.apply_move(moved),
            Entry::HumanReplied { text, .. } => self.add_staff_reply(text),
            Entry::Renamed { from, to } => {
                self.rename(from, to);
                Ok(())
            }
            Entry::Delegated { call, entry } => self.apply_to_child(*call, entry, at),
            Entry::ToolEnded { call, .. } => {
                let ended = EndedCall::from_entry(entry).ok_or(OutOfPlace)?;
                self.end_call(*call, ended, at)
            }
            Entry::Rejected { why } => self.note_rejection(*why),
            _ => open_run(&mut self.runs)?.apply(entry, at, &mut self.transcript),
        }
    }

    fn start_run(&mut self, start: &RunStart, at: Timestamp) -> Applied {
        require(!self.has_open_run())?;

        for (position, why) in self.rejected_messages.drain(..) {
            self.transcript.reduce_rejected(position, why);
        }
        if start.options.alone && self.active().is_none() {
            self.detached_agents.push(start.agent.clone());
        }
        // A delegate is lent a task, and does not receive the conversation.
        if self.active().is_none() && !self.is_child {
            self.expect_first_arrival(&start.agent);
        }
        self.leave_latest_run();
        self.claim_for(start.user.as_ref());

        let setting = Setting {
            question_position: self.transcript.len(),
            readers: self.transcript.begin_run(&start.agent),
            context: self.context.given().clone(),
            ledger_start: self.begin_ledger(start),
        };
        let run = RunState::new(start, at, setting);
        self.context = self.context.with_given(run.request.context.clone());
        self.runs.push(run);
        if !self.is_child {
            let first_record = self.records - 1;
            self.activities.push(Activity::new(start, at, first_record));
        }

        let question = Message::User(start.message.clone());
        self.transcript.push(question, Audience::Anyone);
        Ok(())
    }

    /// Gives the thread to a user, unless it has one.
    pub(super) fn claim_for(&mut self, user: Option<&Name>) {
        if self.user.is_none() {
            self.user = user.cloned();
        }
    }

    /// Puts the latest run to rest, because another one starts.
    fn leave_latest_run(&mut self) {
        let Some(previous) = self.runs.last_mut() else {
            // A run is large, and most threads never have a second one.
            self.runs.reserve_exact(1);
            return;
        };

        if previous.status == Status::Failed {
            previous.withhold_unchecked_question(&mut self.transcript);
        }
        // Nothing of that run's message was stored, and the user has now got through.
        if previous.request.question.is_blank() {
            self.run_incidents.retain(|open| open.run != previous.id);
        }
        previous.archive();
    }

    /// Tells the ledger of a new run, and returns where the run's part of it starts.
    fn begin_ledger(&mut self, start: &RunStart) -> usize {
        // A delegate's calls count for the run of the conversation itself.
        if self.is_child {
            return 0;
        }
        let replaced_start = self.replaced_ledger_start.take();
        self.ledger
            .begin_run(&start.run, replaced_start, &start.effects)
    }

    fn resume_run(&mut self, is_recovery: bool, at: Timestamp) -> Applied {
        let run = self.runs.last_mut().ok_or(OutOfPlace)?;

        // A run that failed gets a fresh start, since its cause may have been mended.
        if run.result.error.is_some() {
            run.result.error = None;
            run.corrections.faults.clear();
            self.rejected_messages.clear();
            self.run_incidents.retain(|open| open.run != run.id);
        }
        run.recoveries = if is_recovery { run.recoveries + 1 } else { 0 };
        run.result.phrase = None;
        run.aftermath = Aftermath::None;
        run.status = Status::Running;
        run.resumed_at = at;
        self.transcript.trims.end_trial();
        Ok(())
    }

    fn finish_run(&mut self, entry: &Entry, at: Timestamp) -> Applied {
        let run = open_run(&mut self.runs)?;
        run.apply(entry, at, &mut self.transcript)?;

        // A block takes back the moves of its run, which may have led to a person.
        if !self.transcript.is_with_human() {
            self.desk.leave_person();
        }
        if let Some(incident) = run.incident() {
            self.run_incidents.push(incident);
        }
        self.transcript.trims.end_trial();
        Ok(())
    }

    fn change_context(&mut self, base: &Context, overrides: Option<&Context>) -> Applied {
        let given = GivenContext {
            base: base.clone(),
            overrides: overrides.cloned(),
        };
        open_run(&mut self.runs)?.request.context = given.clone();
        self.context = self.context.with_given(given);
        Ok(())
    }

    fn apply_move(&mut self, moved: &Move) -> Applied {
        if moved.by.is_between_runs() {
            self.abandon_failed_run();
        }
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
            self.expect_arrival_after(moved);
            return require(!self.has_open_run());
        }

        let run = self.runs.last_mut().ok_or(OutOfPlace)?;
        require(run.status == Status::Running)?;
        run.pass_to(&moved.to);

        // The agent that a caller names has had its guardrails applied when the run started.
        if moved.by != Mover::Caller {
            run.route.transfers += 1;
            run.phase = Phase::Arrived;
        } else if run.phase == Phase::Arriving {
            run.phase = Phase::Ready;
        }
        Ok(())
    }

    /// Makes the receiver of a move the active agent, with the view that the move logged.
    fn activate_receiver(&mut self, moved: &Move) -> Applied {
        let earlier = self.transcript.earlier_visibility(&moved.to);
        require(moved.kept <= earlier.ranges.len() && self.transcript.holds(&moved.view))?;
        let arrival = Arrival {
            new_from: earlier.end(),
            note: moved.note.is_some().then_some(self.transcript.len()),
            reason: match moved.by {
                Mover::Model | Mover::Tool => moved.reason.clone(),
                _ => Text::default(),
            },
        };

        let mut visibility = self.transcript.visibility().rewrites_merged_into(earlier);
        visibility.ranges.truncate(moved.kept);
        for range in &moved.view {
            require(range.start >= visibility.end())?;
            visibility.push_range(range.clone());
        }
        for (position, message) in &moved.rewrites {
            visibility
                .rewrites
                .insert(*position, defused(message.clone()));
        }
        visibility.forget_hidden_rewrites();

        let receiver = ActiveAgent {
            id: moved.to.clone(),
            is_human: moved.human,
            arrival: Some(arrival),
        };
        self.transcript.activate(&moved.from, receiver, visibility);
        Ok(())
    }

    /// Keeps a failed run from being resumed, because the conversation has moved on.
    fn abandon_failed_run(&mut self) {
        if let Some(run) = self.runs.last_mut()
            && run.status == Status::Failed
        {
            run.withhold_unchecked_question(&mut self.transcript);
            run.status = Status::Cancelled;
            run.result.error = None;
        }
    }

    fn rename(&mut self, from: &Name, to: &Name) {
        self.transcript.rename(from, to);
        if let Some(run) = self.runs.last_mut() {
            run.rename(from, to);
        }
        for agent in &mut self.detached_agents {
            rename(agent, from, to);
        }
        if let Some(due) = &mut self.due_arrival {
            rename(&mut due.agent, from, to);
        }
    }

    /// Applies an entry to the thread of the delegate that a call started.
    fn apply_to_child(&mut self, call: usize, entry: &Entry, at: Timestamp) -> Applied {
        let context = self.context_for_delegates().clone();
        let run = open_run(&mut self.runs)?;
        let state = run.calls.get_mut(call).ok_or(OutOfPlace)?;
        let CallStatus::Started(started) = &mut state.status else {
            return Err(OutOfPlace);
        };
        let child = started
            .child
            .get_or_insert_with(|| Box::new(Self::child(context)));

        // The parent owns the ledger, or else the next delegate would simply pay again. It lends the
        // ledger to the child for this one entry.
        std::mem::swap(&mut child.ledger, &mut self.ledger);
        let applied = child.apply_entry(entry, at);
        std::mem::swap(&mut child.ledger, &mut self.ledger);
        applied
    }

    fn start_call(&mut self, index: usize, key: &Name, idempotent: bool) -> Applied {
        let run = open_run(&mut self.runs)?;
        run.start_call(index, key, idempotent)?;

        if !idempotent && let Some(state) = run.calls.get(index) {
            for form in state.forms() {
                self.ledger.start(form, key);
            }
        }
        Ok(())
    }

    fn end_call(&mut self, index: usize, ended: EndedCall, at: Timestamp) -> Applied {
        let run = open_run(&mut self.runs)?;
        let ending = ended.ending;
        let origin = Origin {
            run: run.id.clone(),
            agent: run.agent().clone(),
            step: run.steps.len(),
            index,
        };
        let arriving_agent = run.arriving().map(|arrival| arrival.agent.clone());
        let state = run.calls.open_mut(index).ok_or(OutOfPlace)?;
        let before = std::mem::replace(&mut state.status, CallStatus::Ended(ended.clone()));

        // The ledger lists any other call that can set keys, and goes by their order.
        let is_only_a_write = match &before {
            CallStatus::Started(started) => started.idempotent || arriving_agent.is_some(),
            _ => false,
        };

        let had_effect = match &before {
            CallStatus::Started(started) => ending == CallEnding::Done && !started.idempotent,
            _ => false,
        };

        if let CallStatus::Started(started) = before {
            self.ledger.end(state, &started, ending, &origin.agent, at);
            if had_effect && arriving_agent.is_none() {
                self.ledger.add_success(state, &ended, origin);
            }
            if let Some(child) = &started.child
                && let Some(child_run) = child.run()
            {
                run.add_totals_of(child_run);
            }
        }

        if ended.sets.is_some() {
            let context = run.calls.context_after(index, &self.context);
            if is_only_a_write && context != self.context {
                self.ledger.note_new_context();
            }
            self.context = context;
        }

        match arriving_agent {
            None => run.call_has_ended(index, &ended, &mut self.transcript),
            Some(agent) if ending == CallEnding::Done => {
                note_arrival_of(&agent, &mut self.due_arrival);
                if had_effect && let Some(state) = run.calls.get(index) {
                    let context = self.context.merged();
                    self.ledger.add_arrival(&state.call, &ended, agent, context);
                }
            }
            Some(_) => {}
        }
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
pub(super) fn open_run(runs: &mut [RunState]) -> Result<&mut RunState, OutOfPlace> {
    match runs.last_mut() {
        Some(run) if run.is_open() => Ok(run),
        _ => Err(OutOfPlace),
    }
}
