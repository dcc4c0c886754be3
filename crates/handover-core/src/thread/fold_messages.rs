//! What the entries that a caller adds to an open run do: a joined message, and a decision.

use crate::log::{Decision, JoinedMessage};
use crate::message::Message;
use crate::outcome::Status;
use crate::thread::ThreadState;
use crate::thread::fold::{Applied, OutOfPlace, open_run, require};
use crate::thread::request::Joined;
use crate::thread::run::{Phase, RunState, Used};
use crate::thread::transcript::Audience;

impl ThreadState {
    pub(super) fn join(&mut self, joined: &JoinedMessage) -> Applied {
        self.claim_for(joined.user.as_ref());
        let run = open_run(&mut self.runs)?;
        require(run.status == Status::Running)?;

        let earlier = self.context.given();
        let context = earlier.updated(joined.context.as_ref(), joined.overrides.as_ref());

        // A confirmed call must run in the context that its question was written from.
        let mut position = None;
        if !joined.confirms {
            // Nothing may stand between a call and its result.
            require(run.phase == Phase::Ready && run.calls.all_have_ended())?;
            position = Some(self.transcript.len());
            let message = Message::User(joined.message.clone());
            self.transcript.push(message, Audience::Anyone);
            run.start_afresh();

            if context != *self.context.given() {
                self.context = self.context.with_given(context.clone());
                self.ledger.note_new_context();
            }
        }

        run.request.joined.push(Joined {
            id: joined.id.clone(),
            message: joined.message.clone(),
            position,
            was_altered: joined.altered,
            key: joined.key.clone(),
            context,
            agent: run.agent().clone(),
            steps_before: run.steps.len(),
        });
        Ok(())
    }

    /// Applies a decision to the call that waits for it, on this thread or on a delegate's.
    pub(super) fn decide(&mut self, id: &str, decision: &Decision) -> Applied {
        let run = open_run(&mut self.runs)?;
        if let Some(index) = run.calls.index_awaiting(id) {
            return run.decide_call(index, decision, &mut self.transcript);
        }

        let is_asking = |child: &&mut Self| {
            let run = child.run();
            run.is_some_and(|run| run.find_awaiting(id).is_some())
        };
        let child = run.calls.children_mut().find(is_asking);
        child.ok_or(OutOfPlace)?.decide(id, decision)
    }
}

impl RunState {
    /// Renews the budgets and the loop rules for a message that joins the run.
    fn start_afresh(&mut self) {
        self.route.before_message = Used {
            moves: self.route.path.len() - 1,
            transfers: self.route.transfers,
            turns: self.turns(),
        };
        self.route.first_step_of_agent = self.steps.len();
        self.route.has_refusal = false;
        self.corrections.faults.clear();
    }
}
