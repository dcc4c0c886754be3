//! Logs what came of a running call, once the agent's result guardrails have seen it.

use crate::attachment::Attachment;
use crate::context::Context;
use crate::error::Error;
use crate::json::Json;
use crate::log::{CallEnding, Entry, RequestedTransfer, Stage};
use crate::machine::calls::{MAY_HAVE_RUN, RunningCalls};
use crate::machine::guardrails::{only_text, without};
use crate::machine::toolset::{CallKind, OpenCall};
use crate::machine::transfer::transfer_result;
use crate::machine::{
    Awaiting, Check, CheckFailure, CheckResult, Effect, Machine, Next, OnBlock, Progress, ToolEnd,
    unexpected_input,
};
use crate::text::Text;

/// What stands in for a result or an error that the guardrails did not let through.
const WITHHELD: &str = "The tool did run, but a guardrail withheld what it said.";

/// The end of a call, which must not be logged until the guardrails have seen it.
pub(super) struct UncheckedResult<'t> {
    call: OpenCall<'t>,
    end: ToolEnd,
}

/// What the result guardrails have made of a call's result.
#[derive(Clone, Copy, PartialEq)]
enum Verdict {
    Passed,
    Withheld,
}

impl<'t> Machine<'t> {
    pub(super) fn on_tool_end(
        &mut self,
        mut running: RunningCalls<'t>,
        index: usize,
        end: ToolEnd,
    ) -> Progress {
        let call = running.remove(index).ok_or_else(unexpected_input)?;
        running.intended.retain(|(owner, _)| *owner != index);
        if let ToolEnd::Fatal(error) = &end {
            running.fatal_error.get_or_insert_with(|| error.clone());
        }

        // The call of a delegate that has only paused stays open, so that the delegate can go on.
        if running.has_stalled(&call) || self.delegate_awaits_approval(&call) {
            return self.await_other_calls(running);
        }
        if let Some(check) = self.result_check(&call, &end)? {
            let unchecked = Box::new(UncheckedResult { call, end });
            let awaiting = Awaiting::ResultCheck(running, unchecked);
            return self.perform(Effect::Check(check), awaiting);
        }

        self.record_tool_end(&mut running, &call, end, Verdict::Passed)?;
        self.await_other_calls(running)
    }

    /// Waits for the next call to end, or goes on with the run if none is running.
    fn await_other_calls(&mut self, mut running: RunningCalls<'t>) -> Progress {
        if !running.is_empty() {
            return self.perform(Effect::AwaitCalls, Awaiting::Calls(running));
        }
        self.end_twins()?;
        if let Some(error) = running.fatal_error {
            return self.fail_after_calls(error);
        }
        match running.stalled.pop() {
            Some((_, error)) => Ok(Next::Perform(Effect::Stall(error))),
            None => Ok(Next::Continue),
        }
    }

    // The result guardrails.

    /// Returns the check that a call's result or error has to pass, if any.
    fn result_check(&self, call: &OpenCall<'_>, end: &ToolEnd) -> Result<Option<Check>, Error> {
        let agent = self.owner_of_calls()?;
        let mut guardrails = agent.spec.result_guardrails.clone();
        // The failure of an arrival tool is read by the sender.
        if !matches!(end, ToolEnd::Done { .. }) {
            let of_sender = &self.acting()?.spec.result_guardrails;
            guardrails.extend(without(of_sender, &agent.spec.result_guardrails).cloned());
        }
        if guardrails.is_empty() || call.kind.is_transfer() {
            return Ok(None);
        }

        let mut subject = self.subject(Stage::Result, agent);
        subject.tool = Some(self.state_of(call).call.name.clone());
        let text = match end {
            ToolEnd::Done { output, .. } => {
                subject.is_json = !output.is_string();
                Text::from(output.to_text().as_ref())
            }
            ToolEnd::Failed(why) | ToolEnd::Unknown(why) => Text::from(why.as_str()),
            ToolEnd::Fatal(_) => return Ok(None),
        };
        Ok(Some(Check {
            guardrails,
            texts: vec![text],
            subject,
            on_block: OnBlock::Stop,
        }))
    }

    pub(super) fn on_result_check(
        &mut self,
        mut running: RunningCalls<'t>,
        unchecked: UncheckedResult<'t>,
        result: CheckResult,
    ) -> Progress {
        self.record_spending(result.spent)?;
        let verdict = match result.texts {
            Ok(_) => Verdict::Passed,
            Err(_) => Verdict::Withheld,
        };
        let text = match only_text(result.texts) {
            Ok(text) => text,
            Err(CheckFailure::Blocked(block)) => {
                self.record(Entry::Blocked(block))?;
                WITHHELD.into()
            }
            Err(CheckFailure::NoVerdict(error)) => {
                let hint =
                    "resume the run; the tool will not run again, and its result stays withheld";
                running.fatal_error.get_or_insert(error.with_hint(hint));
                WITHHELD.into()
            }
        };

        // The call ends as it did, whatever the verdict, or else the model would make it again.
        let UncheckedResult { call, mut end } = unchecked;
        match &mut end {
            ToolEnd::Done { output, .. } => *output = rewritten_output(output, &text),
            ToolEnd::Failed(why) | ToolEnd::Unknown(why) => *why = text.to_string(),
            ToolEnd::Fatal(_) => {}
        }
        self.record_tool_end(&mut running, &call, end, verdict)?;
        self.await_other_calls(running)
    }

    // The record.

    fn record_tool_end(
        &mut self,
        running: &mut RunningCalls<'t>,
        call: &OpenCall<'t>,
        end: ToolEnd,
        verdict: Verdict,
    ) -> Result<(), Error> {
        match end {
            ToolEnd::Done {
                output,
                mut attachments,
                transfer,
                sets,
            } => {
                if verdict == Verdict::Withheld {
                    attachments.clear();
                }
                let mut sets = keys_set_by(call, &output, sets, verdict);
                // The call has had its effect, so its result is kept even if its keys cannot be.
                if let Err(error) = self.check_room_for(call, sets.as_ref()) {
                    running.fatal_error.get_or_insert(error);
                    sets = None;
                }
                let show = call.kind.is_shown() && verdict == Verdict::Passed;
                self.record_success(call, output, attachments, transfer, sets, show)
            }
            ToolEnd::Unknown(why) if self.state_of(call).may_have_had_effect() => {
                let why = format!("{}. {MAY_HAVE_RUN}", why.trim_end_matches('.'));
                self.fail_call(call, CallEnding::Unknown, "outcome_unknown", &why)
            }
            ToolEnd::Failed(why) | ToolEnd::Unknown(why) => self.record_failure(call, &why),
            // The error may quote the context, which no model is to see.
            ToolEnd::Fatal(_) => {
                self.record_failure(call, "the application could not run this call")
            }
        }
    }

    fn check_room_for(&self, call: &OpenCall<'_>, keys: Option<&Context>) -> Result<(), Error> {
        let Some(keys) = keys else {
            return Ok(());
        };
        // The keys are checked by themselves too, since overrides may hide them from the whole.
        let grown = self.thread().context.with_keys_set(keys);
        let Err(error) = Context::new(keys).and_then(|_| grown.merged().clone().within_limit())
        else {
            return Ok(());
        };

        let tool = &self.state_of(call).call.name;
        Err(error
            .within(format!("`{tool}` ran, but set nothing"))
            .with_hint("have the tool set only ids and short values, and then resume the run"))
    }

    fn record_success(
        &mut self,
        call: &OpenCall<'t>,
        output: Json,
        attachments: Vec<Attachment>,
        transfer: Option<RequestedTransfer>,
        sets: Option<Context>,
        show: bool,
    ) -> Result<(), Error> {
        // Middleware may have answered in place of a delegate that had not finished.
        self.end_delegates_run(call, "its result was replaced")?;

        let entry = match call.kind {
            CallKind::Transfer(handoff) => Entry::ToolEnded {
                call: call.index,
                ending: CallEnding::Transferred,
                output: transfer_result(handoff),
                transfer: None,
                sets,
                show,
                attachments: Vec::new(),
            },
            _ => Entry::ToolEnded {
                call: call.index,
                ending: CallEnding::Done,
                output,
                // An arrival tool serves one transfer, and cannot ask for another.
                transfer: transfer.filter(|_| self.run().arriving().is_none()),
                sets,
                show,
                attachments,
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
}

/// Returns the keys that a call sets: those that its tool takes from its result, and then `own`.
///
/// The keys are stored, and instructions may quote them. So they come from what the guardrails left.
fn keys_set_by(
    call: &OpenCall<'_>,
    output: &Json,
    own: Option<Context>,
    verdict: Verdict,
) -> Option<Context> {
    let from_result = match call.kind.tool().and_then(|tool| tool.sets.as_ref()) {
        Some(sets) if verdict == Verdict::Passed => sets.keys_in(output),
        _ => None,
    };
    match (from_result, own) {
        (Some(from_result), Some(own)) => Some(from_result.with_overrides(&own)),
        (from_result, own) => from_result.or(own),
    }
}

/// Returns a result with the text that the guardrails left. JSON stays JSON if it still is.
fn rewritten_output(original: &Json, text: &str) -> Json {
    if !original.is_string()
        && let Ok(json) = Json::parse(text)
    {
        return json;
    }
    Json::string(text)
}
