//! Starts the calls that have passed screening, and ends those that get no result of their own.

use std::collections::BTreeSet;

use crate::error::{Code, Error};
use crate::log::{CallEnding, Entry};
use crate::machine::delegation::DelegateRequest;
use crate::machine::toolset::{CallKind, OpenCall};
use crate::machine::transfer::transfer_result;
use crate::machine::{Awaiting, Effect, Invocation, Machine, Next, Progress, Target};
use crate::message::ToolCall;
use crate::note;
use crate::outcome::{Decider, Status};
use crate::team::OnToolError;
use crate::text::{Name, list_names};
use crate::thread::{CallStatus, Ledger};

/// What a model is told about a call whose outcome is unknown.
pub(super) const MAY_HAVE_RUN: &str =
    "It may or may not have taken effect. Do not simply call it again: check, or tell the user.";

/// The calls that the driver is running.
pub(super) struct RunningCalls<'t> {
    calls: Vec<OpenCall<'t>>,
    /// The turns that the delegates among the calls may still take, all together.
    pub delegate_turns_left: usize,
    /// The calls whose delegates cannot go on just now, by index, each with the cause.
    pub stalled: Vec<(usize, Error)>,
    /// The calls that delegates are about to start, each with the index of its delegate's call.
    pub intended: Vec<(usize, ToolCall)>,
    /// The first error that no model can mend. It fails the run once all calls have ended.
    pub fatal_error: Option<Error>,
}

impl<'t> RunningCalls<'t> {
    pub fn is_empty(&self) -> bool {
        self.calls.is_empty()
    }

    pub fn remove(&mut self, index: usize) -> Option<OpenCall<'t>> {
        let place = self.calls.iter().position(|call| call.index == index)?;
        Some(self.calls.remove(place))
    }

    pub fn has_stalled(&self, call: &OpenCall<'_>) -> bool {
        self.stalled.iter().any(|(index, _)| *index == call.index)
    }
}

impl<'t> Machine<'t> {
    /// Takes the calls that have passed screening through approval, and runs them.
    pub(super) fn approve_and_run(&mut self, calls: Vec<OpenCall<'t>>) -> Progress {
        // Only the outermost run knows what all calls have done, so a delegate must ask it.
        if self.role.is_delegate() && !calls.is_empty() {
            let intended = calls
                .iter()
                .filter(|call| self.must_not_repeat(call))
                .flat_map(|call| self.state_of(call).forms().cloned());
            let intended = intended.collect();
            return self.ask_parent(DelegateRequest::Ledger { intended });
        }
        let ledger = self.thread().ledger.clone();
        self.approve_and_run_given(calls, &ledger)
    }

    /// Does the work of [`Machine::approve_and_run`], now that the ledger is at hand.
    pub(super) fn approve_and_run_given(
        &mut self,
        calls: Vec<OpenCall<'t>>,
        ledger: &Ledger,
    ) -> Progress {
        let mut calls = self.without_repeats(calls, ledger)?;
        if let Some(next) = self.ask_user_about(&calls)? {
            return Ok(next);
        }
        // No operator is troubled with a reply until its user has agreed to all of it.
        if Decider::next_of(&self.run().pending()) != Some(Decider::User) {
            for call in &calls {
                self.settle_approval(call, ledger)?;
            }
        }
        self.end_twins()?;

        // No call of a reply runs while another one is undecided.
        if !self.run().calls.awaiting_approval().is_empty() {
            return self.finish_run(Status::Suspended, None);
        }
        calls.retain(|call| self.state_of(call).is_open());

        // Tools and delegates run first, since the sender is no longer in charge after a transfer.
        let (transfers, others): (Vec<_>, Vec<_>) =
            calls.into_iter().partition(|call| call.kind.is_transfer());
        if !others.is_empty() {
            return self.start_calls(others, ledger);
        }
        if self.run().arriving().is_some() {
            return Ok(Next::Continue);
        }
        if let Some(error) = self.error_that_fails_the_run() {
            return self.fail_after_calls(error);
        }

        // A transfer that a tool asked for wins over one that the model called.
        if let Some(requested) = self.winning_tool_transfer()? {
            return self.apply_tool_transfer(requested, &transfers);
        }
        if !transfers.is_empty() {
            return self.start_calls(transfers, ledger);
        }
        self.after_all_calls()
    }

    fn start_calls(&mut self, calls: Vec<OpenCall<'t>>, ledger: &Ledger) -> Progress {
        let agent = self.owner_of_calls()?;
        let mut invocations = Vec::with_capacity(calls.len());

        for call in &calls {
            let key = self.key_for(call, ledger);
            let state = self.state_of(call);
            let is_resumed_delegate = state.child().is_some();
            invocations.push(Invocation {
                agent: agent.index,
                index: call.index,
                call: state.call.clone(),
                key: key.clone(),
                target: self.target_of(call, &key),
            });

            if !is_resumed_delegate {
                self.record(Entry::ToolStarted {
                    call: call.index,
                    key,
                    idempotent: call.kind.is_idempotent(),
                    show: call.kind.is_shown(),
                })?;
            }
        }

        self.note_calls_to_listed_tools(&calls);
        let running = RunningCalls {
            calls,
            delegate_turns_left: self.turns_left(agent),
            stalled: Vec::new(),
            intended: Vec::new(),
            fatal_error: None,
        };
        self.perform(Effect::StartCalls(invocations), Awaiting::Calls(running))
    }

    fn target_of(&self, call: &OpenCall<'t>, key: &Name) -> Target {
        match call.kind {
            CallKind::Transfer(handoff) => Target::Transfer(transfer_result(handoff)),
            CallKind::Delegate(delegate) => {
                Target::Delegate(Box::new(self.delegation(call, delegate, key)))
            }
            CallKind::Tool(_) if self.run().arriving().is_some() => Target::ArrivalTool,
            // Screening has ended every call to an unknown tool.
            CallKind::Tool(_) | CallKind::Unknown => Target::Tool,
        }
    }

    /// Returns a call's idempotency key.
    ///
    /// A second try keeps the first key, and so does an equal call after one that did not succeed.
    fn key_for(&self, call: &OpenCall<'_>, ledger: &Ledger) -> Name {
        let state = self.state_of(call);
        if let Some(started) = state.started() {
            return started.key.clone();
        }
        // Equal calls in one reply that are all meant to run need a key each.
        match ledger.key_for(&state.call) {
            Some(key) if self.twin_of(call).is_none() => key.clone(),
            _ => self.new_key(call),
        }
    }

    /// Returns an id that no other call of any run has.
    pub(super) fn new_key(&self, call: &OpenCall<'_>) -> Name {
        let run = self.run();
        if run.arriving().is_some() {
            return format!("{}-arrival-{}", run.id, run.arrival_calls).into();
        }
        format!("{}-{}-{}", run.id, run.steps.len(), call.index).into()
    }

    /// Cancels a run whose calls were logged as started, but never were.
    pub(super) fn cancel_unstarted(&mut self, running: &RunningCalls<'t>) -> Progress {
        for call in &running.calls {
            if self.state_of(call).may_have_had_effect() {
                let why = "No result, because the run was cancelled.";
                self.fail_call(call, CallEnding::NotRun, "cancelled", why)?;
            }
        }
        self.cancel_run()
    }

    /// Returns the error of the first tool that failed, if the team has such errors fail the run.
    fn error_that_fails_the_run(&self) -> Option<Error> {
        if self.team.settings().on_tool_error == OnToolError::Report {
            return None;
        }
        let failed = self.run().calls.iter().find(|state| {
            matches!(
                state.ending(),
                Some(CallEnding::Failed | CallEnding::Unknown)
            )
        })?;

        let cause = failed.ended()?.cause();
        Some(Error::new(
            Code::Tool,
            format!("the tool `{}` failed: {cause}", failed.call.name),
            "resume to let the model read the error",
        ))
    }

    /// Fails the run because of a call, and gives up the transfers that other tools asked for.
    pub(super) fn fail_after_calls(&mut self, error: Error) -> Progress {
        self.drop_tool_transfers()?;
        Err(error)
    }

    // Calls that end without a result of their own.

    /// Ends a call with an error that the model reads.
    pub(super) fn fail_call(
        &mut self,
        call: &OpenCall<'_>,
        mut ending: CallEnding,
        code: &str,
        why: &str,
    ) -> Result<(), Error> {
        self.end_delegates_run(call, "its task was withdrawn")?;

        let mut why = why.to_owned();
        if let Some(child) = self.state_of(call).child_run() {
            ending = CallEnding::Unreported;
            let tools: BTreeSet<&Name> = child.totals.tools_with_effects.iter().collect();
            if !tools.is_empty() {
                let tools = list_names(tools);
                why =
                    format!("{why} It had already called {tools}, so do not have that done again.");
            }
        }

        self.record(Entry::ToolEnded {
            call: call.index,
            ending,
            output: note::failure(code, &why),
            transfer: None,
            sets: None,
            show: false,
            attachments: Vec::new(),
        })
    }

    /// Ends a call that was running when its run stopped, so that its outcome is unknown.
    pub(super) fn cut_off(&mut self, call: &OpenCall<'_>, cause: &str) -> Result<(), Error> {
        let why = format!("The call was cut off because {cause}. {MAY_HAVE_RUN}");
        self.fail_call(call, CallEnding::CutOff, "outcome_unknown", &why)
    }

    /// Gives every open call a result, so that the run can end with a valid conversation.
    pub(super) fn close_calls(&mut self, cause: &str) -> Result<(), Error> {
        self.deny_pending(cause)?;

        for call in self.open_calls() {
            let state = self.state_of(&call);
            if state.may_have_had_effect() {
                self.cut_off(&call, cause)?;
            } else if let CallStatus::Denied(denial) = &state.status {
                if let Some(question) = denial.question.clone() {
                    self.end_declined_call(&call, question, denial.reason.clone())?;
                    continue;
                }
                let why = format!("This call was denied, and {cause}.");
                self.fail_call(&call, call.kind.ending_if_rejected(), "denied", &why)?;
            } else {
                let why = format!("No result, because {cause}.");
                self.fail_call(&call, call.kind.ending_if_skipped(), "cancelled", &why)?;
            }
        }
        Ok(())
    }
}
