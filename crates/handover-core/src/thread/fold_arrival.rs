//! What the call to an arrival tool does to a thread.
//!
//! That call is settled as any other is, but no model made it, so it never enters the transcript.

use crate::log::{ArrivalCall, Move, Mover, PlannedTransfer};
use crate::message::ToolResult;
use crate::note;
use crate::outcome::Status;
use crate::text::{Name, Text};
use crate::thread::ThreadState;
use crate::thread::fold::{Applied, OutOfPlace, require};
use crate::thread::run::{Phase, RunState};
use crate::thread::transcript::Transcript;

/// How an agent got the thread while no run was at work, when no tool could run.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct DueArrival {
    pub agent: Name,
    /// The sender. The first agent of a thread has none.
    pub from: Option<Name>,
    pub reason: Text,
}

impl ThreadState {
    pub(super) fn expect_first_arrival(&mut self, agent: &Name) {
        self.due_arrival = Some(Box::new(DueArrival {
            agent: agent.clone(),
            from: None,
            reason: Text::default(),
        }));
    }

    pub(super) fn expect_arrival_after(&mut self, moved: &Move) {
        self.due_arrival = Some(Box::new(DueArrival {
            agent: moved.to.clone(),
            from: Some(moved.from.clone()),
            reason: moved.reason.clone(),
        }));
    }
}

/// Notes that `agent` no longer waits for its arrival tool.
pub(super) fn note_arrival_of(agent: &Name, due: &mut Option<Box<DueArrival>>) {
    due.take_if(|due| due.agent == *agent);
}

impl RunState {
    pub(super) fn begin_arrival(&mut self, arrival: &ArrivalCall) -> Applied {
        require(self.status == Status::Running && self.calls.all_have_ended())?;
        self.calls.begin_arrival(arrival);
        self.arrival_calls += 1;
        self.phase = Phase::Arriving;
        Ok(())
    }

    /// Returns whether the run's message is for an agent that the caller named, and that has yet to
    /// get the thread.
    pub(super) fn awaits_named_agent(&self) -> bool {
        let transfer = self.arriving().and_then(|call| call.transfer.as_ref());
        transfer.is_some_and(|transfer| transfer.by == Mover::Caller)
    }

    /// Tells the sender that its transfer is refused after all.
    pub(super) fn refuse_arrival(&mut self, why: &str, transcript: &mut Transcript) -> Applied {
        require(self.calls.all_have_ended())?;
        let arrival = self.calls.arrival.take().ok_or(OutOfPlace)?;
        self.route.has_refusal = true;
        self.phase = Phase::Ready;

        let Some(id) = arrival.transfer_call else {
            self.tell_agent(note::system(why), transcript);
            return Ok(());
        };
        let refusal = ToolResult::failure(id, note::failure("handoff_refused", why));
        let is_of_model = |transfer: &PlannedTransfer| transfer.by == Mover::Model;
        if arrival.logged.transfer.as_ref().is_some_and(is_of_model)
            && let Some(step) = self.steps.last_mut()
            && let Some(listed) = step
                .tool_results
                .iter_mut()
                .find(|old| old.id == refusal.id)
        {
            *listed = refusal.clone();
        }
        transcript.replace_latest_result(refusal, self.agent());
        Ok(())
    }
}
