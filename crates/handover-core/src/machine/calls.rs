//! Runs the calls that have passed screening, and gives every call its result.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::error::{Code, Error};
use crate::json::Json;
use crate::log::{CallEnding, Entry, RequestedTransfer};
use crate::machine::delegation::DelegateRequest;
use crate::machine::toolset::{CallKind, OpenCall};
use crate::machine::transfer::transfer_result;
use crate::machine::{
    Awaiting, Effect, Invocation, Machine, Next, Progress, Target, ToolEnd, unexpected_input,
};
use crate::note;
use crate::outcome::Status;
use crate::team::OnToolError;
use crate::text::{Name, list_names};
use crate::thread::{CallStatus, UnknownOutcomes};

/// What a model is told about a call whose outcome is unknown.
const MAY_HAVE_RUN: &str =
    "It may or may not have taken effect. Do not simply call it again: check, or tell the user.";

/// The calls that the driver is running.
pub(super) struct RunningCalls<'t> {
    calls: Vec<OpenCall<'t>>,
    /// The turns that the delegates among the calls may still take, all together.
    pub delegate_turns_left: usize,
    /// The calls whose delegates cannot go on just now, by index, each with the cause.
    pub stalled: Vec<(usize, Error)>,
    /// The first mistake of the application that a call met. It fails the run once all have ended.
    fatal_error: Option<Error>,
}

impl<'t> RunningCalls<'t> {
    fn remove(&mut self, index: usize) -> Option<OpenCall<'t>> {
        let place = self.calls.iter().position(|call| call.index == index)?;
        Some(self.calls.remove(place))
    }

    fn has_stalled(&self, call: &OpenCall<'_>) -> bool {
        self.stalled.iter().any(|(index, _)| *index == call.index)
    }
}

impl<'t> Machine<'t> {
    /// Takes the calls that have passed screening through approval, and runs them.
    pub(super) fn approve_and_run(&mut self, calls: Vec<OpenCall<'t>>) -> Progress {
        // Only the outermost run knows every unknown outcome, so a delegate must ask for them.
        if self.role.is_delegate() && !calls.is_empty() {
            return self.ask_parent(DelegateRequest::UnknownOutcomes);
        }
        let unknown_outcomes = self.thread().unknown_outcomes.clone();
        self.approve_and_run_given(calls, &unknown_outcomes)
    }

    /// Does the work of [`Machine::approve_and_run`], now that the unknown outcomes are at hand.
    pub(super) fn approve_and_run_given(
        &mut self,
        mut calls: Vec<OpenCall<'t>>,
        unknown_outcomes: &UnknownOutcomes,
    ) -> Progress {
        for call in &calls {
            self.settle_approval(call, unknown_outcomes)?;
        }
        // No call of a reply runs while another one is undecided.
        if !self.run().calls.awaiting_approval().is_empty() {
            return self.finish_run(Status::Suspended, None);
        }
        calls.retain(|call| self.state_of(call).is_open());

        // Tools and delegates run first, since the sender is no longer in charge after a transfer.
        let (transfers, others): (Vec<_>, Vec<_>) =
            calls.into_iter().partition(|call| call.kind.is_transfer());
        if !others.is_empty() {
            return self.start_calls(others, unknown_outcomes);
        }
        if let Some(error) = self.error_that_fails_the_run() {
            return self.fail_after_calls(error);
        }

        // A transfer that a tool asked for wins over one that the model called.
        if let Some(requested) = self.winning_tool_transfer()? {
            return self.apply_tool_transfer(requested, &transfers);
        }
        if !transfers.is_empty() {
            return self.start_calls(transfers, unknown_outcomes);
        }
        self.after_all_calls()
    }

    fn start_calls(
        &mut self,
        calls: Vec<OpenCall<'t>>,
        unknown_outcomes: &UnknownOutcomes,
    ) -> Progress {
        let agent = self.acting()?;
        let mut invocations = Vec::with_capacity(calls.len());

        for call in &calls {
            let key = self.key_for(call, unknown_outcomes);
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
                })?;
            }
        }

        let running = RunningCalls {
            calls,
            delegate_turns_left: self.turns_left(agent),
            stalled: Vec::new(),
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
            // Screening has ended every call to an unknown tool.
            CallKind::Tool(_) | CallKind::Unknown => Target::Tool,
        }
    }

    /// Returns a call's idempotency key. A second try, or an exact repeat, keeps the first key.
    fn key_for(&self, call: &OpenCall<'_>, unknown_outcomes: &UnknownOutcomes) -> Name {
        let state = self.state_of(call);
        if let Some(started) = state.started() {
            return started.key.clone();
        }
        match unknown_outcomes.key_for(&state.call) {
            Some(key) => key.clone(),
            None => self.new_key(call),
        }
    }

    /// Returns an id that no other call of any run has.
    pub(super) fn new_key(&self, call: &OpenCall<'_>) -> Name {
        let run = self.run();
        format!("{}-{}-{}", run.id, run.steps.len(), call.index).into()
    }

    // The end of a running call.

    pub(super) fn on_tool_end(
        &mut self,
        mut running: RunningCalls<'t>,
        index: usize,
        end: ToolEnd,
    ) -> Progress {
        let call = running.remove(index).ok_or_else(unexpected_input)?;
        if let ToolEnd::Fatal(error) = &end {
            running.fatal_error.get_or_insert_with(|| error.clone());
        }

        // The call of a delegate that has only paused stays open, so that the delegate can go on.
        if !running.has_stalled(&call) && !self.delegate_awaits_approval(&call) {
            self.record_tool_end(&call, end)?;
        }

        if !running.calls.is_empty() {
            return self.perform(Effect::AwaitCalls, Awaiting::Calls(running));
        }
        if let Some(error) = running.fatal_error {
            return self.fail_after_calls(error);
        }
        match running.stalled.pop() {
            Some((_, error)) => Ok(Next::Perform(Effect::Stall(error))),
            None => Ok(Next::Continue),
        }
    }

    fn record_tool_end(&mut self, call: &OpenCall<'t>, end: ToolEnd) -> Result<(), Error> {
        match end {
            ToolEnd::Done { output, transfer } => self.record_success(call, output, transfer),
            ToolEnd::Unknown(why) if self.state_of(call).may_have_had_effect() => {
                let why = format!("{why}. {MAY_HAVE_RUN}");
                self.fail_call(call, CallEnding::Unknown, "outcome_unknown", &why)
            }
            ToolEnd::Failed(why) | ToolEnd::Unknown(why) => self.record_failure(call, &why),
            // The error may quote the context, which no model is to see.
            ToolEnd::Fatal(_) => {
                self.record_failure(call, "the application could not run this call")
            }
        }
    }

    fn record_success(
        &mut self,
        call: &OpenCall<'t>,
        output: Json,
        transfer: Option<RequestedTransfer>,
    ) -> Result<(), Error> {
        // Middleware may have answered in place of a delegate that had not finished.
        self.end_delegates_run(call, "its result was replaced")?;

        let entry = match call.kind {
            CallKind::Transfer(handoff) => Entry::ToolEnded {
                call: call.index,
                ending: CallEnding::Transferred,
                output: transfer_result(handoff),
                transfer: None,
            },
            _ => Entry::ToolEnded {
                call: call.index,
                ending: CallEnding::Done,
                output,
                transfer,
            },
        };
        self.record(entry)
    }

    fn record_failure(&mut self, call: &OpenCall<'t>, why: &str) -> Result<(), Error> {
        match call.kind {
            CallKind::Delegate(_) => {
                self.fail_call(call, CallEnding::Unreported, "delegate_failed", why)
            }
            CallKind::Transfer(_) => self.fail_call(call, CallEnding::Refused, "tool_error", why),
            CallKind::Tool(_) | CallKind::Unknown => {
                self.fail_call(call, CallEnding::Failed, "tool_error", why)
            }
        }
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

        let output: Value = failed.ended()?.output.read().unwrap_or_default();
        let cause = output["error"].as_str().unwrap_or_default();
        Some(Error::new(
            Code::Tool,
            format!("the tool `{}` failed: {cause}", failed.call.name),
            "resume to let the model read the error",
        ))
    }

    /// Fails the run because of a call, and gives up the transfers that other tools asked for.
    fn fail_after_calls(&mut self, error: Error) -> Progress {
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
            } else if let CallStatus::Denied { .. } = state.status {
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
