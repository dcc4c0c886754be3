//! What the entries that come while no run is at work do to a thread.

use crate::log::Timestamp;
use crate::message::{Message, ToolResult};
use crate::note;
use crate::outcome::Status;
use crate::text::Name;
use crate::thread::ThreadState;
use crate::thread::fold::{Applied, OutOfPlace, require};
use crate::thread::run::{Aftermath, ExecutedCall, Phase, RunState};
use crate::thread::transcript::{ActiveAgent, Audience};

impl ThreadState {
    pub(super) fn import(&mut self, messages: &[Message]) -> Applied {
        require(!self.has_open_run())?;
        self.transcript.import(messages);
        Ok(())
    }

    pub(super) fn keep_cut_reply(&mut self) -> Applied {
        require(!self.has_open_run())?;
        let run = self.runs.last_mut().ok_or(OutOfPlace)?;

        for message in run.unkept_cut_reply() {
            self.transcript.push(message, Audience::Anyone);
        }
        run.aftermath = Aftermath::CutReplyKept;
        Ok(())
    }

    // People.

    pub(super) fn add_staff_reply(&mut self, text: &str) -> Applied {
        require(!self.has_open_run())?;
        let person = self.active().ok_or(OutOfPlace)?;
        let note = note::staff_reply(person, text);
        self.transcript.push(Message::Note(note), Audience::Anyone);

        // The user now has an answer. That says nothing about any unknown outcome.
        self.run_incidents.clear();
        self.due_arrival = None;
        if let Some(run) = self.runs.last_mut() {
            run.aftermath = Aftermath::StaffReplied;
        }
        Ok(())
    }

    /// Has the active agent take up the run that was left with a person.
    pub(super) fn hand_back(&mut self, at: Timestamp) -> Applied {
        let agent = self.transcript.active().ok_or(OutOfPlace)?;
        let run = self.runs.last_mut().ok_or(OutOfPlace)?;
        require(run.status == Status::WithHuman)?;

        run.pass_to(agent);
        run.route.transfers += 1;
        run.phase = Phase::Arrived;
        run.result.phrase = None;
        run.status = Status::Running;
        run.resumed_at = at;
        Ok(())
    }

    pub(super) fn settle(&mut self, id: &Name) {
        self.run_incidents.retain(|incident| incident.id != *id);
        self.ledger.settle(id);
    }

    // Messages that are regenerated or edited.

    /// Takes a run and all later ones out of every view, except for the calls that had an effect.
    pub(super) fn rewind(&mut self, run: &Name, agent: Option<&Name>) -> Applied {
        const EXPLANATION: &str =
            "The user took a message back. These calls of yours did run, so do not repeat them.";

        require(!self.has_open_run())?;
        let is_first_replaced = |other: &RunState| other.id == *run;
        let first = self.runs.iter().rposition(is_first_replaced);
        let first = first.ok_or(OutOfPlace)?;

        let executed = self.effective_calls_since(first);
        self.transcript
            .withdraw_from(self.runs[first].request.question_position);
        self.transcript.pin_calls(executed, EXPLANATION);
        if let Some(agent) = agent {
            self.reactivate(agent);
        }

        self.replaced_ledger_start = Some(self.runs[first].ledger_start);
        for replaced in &mut self.runs[first..] {
            replaced.aftermath = Aftermath::Replaced;
            self.run_incidents.retain(|open| open.run != replaced.id);
        }
        Ok(())
    }

    /// Returns the calls with an effect that the runs from this index on made themselves.
    fn effective_calls_since(&self, first: usize) -> Vec<ExecutedCall> {
        // The calls of a run that was blocked or replaced have been pinned already.
        let unpinned_runs: Vec<&Name> = self.runs[first..]
            .iter()
            .filter(|run| run.status != Status::Blocked && run.aftermath != Aftermath::Replaced)
            .map(|run| &run.id)
            .collect();

        let successes = self.ledger.successes_from(self.runs[first].ledger_start);
        successes
            .filter(|done| unpinned_runs.contains(&&done.origin.run))
            .map(|done| ExecutedCall {
                agent: done.origin.agent.clone(),
                call: done.call.clone(),
                result: ToolResult {
                    id: done.call.id.clone(),
                    output: done.output.clone(),
                    error: false,
                    attachments: Vec::new(),
                },
            })
            .collect()
    }

    /// Makes an agent active again, with what it saw when it last was.
    fn reactivate(&mut self, agent: &Name) {
        let Some(holder) = self.active().filter(|holder| *holder != agent).cloned() else {
            return;
        };
        let visibility = self.transcript.earlier_visibility(agent).clone();
        let receiver = ActiveAgent {
            id: agent.clone(),
            is_human: false,
            arrival: None,
        };
        self.transcript.activate(&holder, receiver, visibility);
    }
}
