//! Keeps a model that repeats itself from having an effect twice.
//!
//! A call that would only repeat another does not run, and gets that call's result.

use serde::Serialize;

use crate::context::Context;
use crate::error::Error;
use crate::json::Json;
use crate::log::{CallEnding, Entry};
use crate::machine::Machine;
use crate::machine::toolset::OpenCall;
use crate::message::{ToolCall, ToolResult};
use crate::thread::{CallState, CallStatus, Ledger, Success};

const CODE: &str = "duplicate_call";

/// The result of a call that did not run because an equal one has.
#[derive(Serialize)]
struct Repeated<'a> {
    code: &'static str,
    note: &'static str,
    result: &'a Json,
}

/// Returns whether a result only says that its call did not run again.
pub(super) fn is_repeat_notice(result: &ToolResult) -> bool {
    let code = result.output.as_str().strip_prefix(r#"{"code":""#);
    code.is_some_and(|code| code.starts_with(CODE))
}

impl<'t> Machine<'t> {
    /// Ends the calls that repeat one of an earlier reply, and returns those that may go on.
    ///
    /// A call that repeats one of its own reply is left open, until that one has its result.
    pub(super) fn without_repeats(
        &mut self,
        calls: Vec<OpenCall<'t>>,
        ledger: &Ledger,
    ) -> Result<Vec<OpenCall<'t>>, Error> {
        let mut distinct = Vec::with_capacity(calls.len());
        for call in calls {
            if !self.must_not_repeat(&call) {
                distinct.push(call);
                continue;
            }
            if self.twin_of(&call).is_some() {
                continue;
            }

            let state = self.state_of(&call);
            let is_running = state.forms().any(|form| ledger.is_running(form));
            if let Some(earlier) = self.success_repeated_by(&call, ledger)
                && !ledger.has_context_changed_since(earlier)
            {
                self.repeat_success(&call, earlier)?;
            } else if is_running {
                let why = "Another agent is making this very call, so it did not run again.";
                self.fail_call(&call, CallEnding::NotRun, CODE, why)?;
            } else {
                distinct.push(call);
            }
        }
        Ok(distinct)
    }

    /// Returns the success that a call would only repeat, if the context were still the same.
    pub(super) fn success_repeated_by<'l>(
        &self,
        call: &OpenCall<'_>,
        ledger: &'l Ledger,
    ) -> Option<&'l Success> {
        let reply: Vec<&ToolCall> = self.run().calls.iter().map(|state| &state.call).collect();
        let mut forms = self.state_of(call).forms();
        forms.find_map(|form| ledger.repeated_success(form, &reply))
    }

    /// Gives a call an earlier result, unless that would get past its agent's result guardrails.
    fn repeat_success(&mut self, call: &OpenCall<'_>, earlier: &Success) -> Result<(), Error> {
        let agent = self.acting()?;
        let is_guarded = !agent.spec.result_guardrails.is_empty();
        if is_guarded && earlier.is_of_another_agent_than(agent.id()) {
            // The keys come from the result, so they are withheld with it.
            let result = Json::string("It succeeded for another agent, which has the details.");
            return self.end_as_repeat(call, CallEnding::Done, &result, None);
        }
        let sets = earlier.sets.clone();
        self.end_as_repeat(call, CallEnding::Done, &earlier.output, sets)
    }

    /// Ends each call whose twin in the same reply has its result.
    pub(super) fn end_twins(&mut self) -> Result<(), Error> {
        if self.run().calls.len() < 2 {
            return Ok(());
        }
        for call in self.open_calls() {
            if self.must_not_repeat(&call)
                && let Some(twin) = self.twin_of(&call)
                && let Some(ended) = twin.ended().cloned()
            {
                let ending = match ended.ending {
                    CallEnding::Done => CallEnding::Done,
                    _ => CallEnding::NotRun,
                };
                self.end_as_repeat(&call, ending, &ended.output, ended.sets)?;
            }
        }
        Ok(())
    }

    /// Returns whether a call has yet to start, and could do harm by running twice.
    pub(super) fn must_not_repeat(&self, call: &OpenCall<'_>) -> bool {
        let status = &self.state_of(call).status;
        let may_start = matches!(status, CallStatus::Proposed | CallStatus::Approved);
        let tool = call.kind.tool();
        may_start && tool.is_some_and(|tool| !tool.idempotent && !tool.repeatable)
    }

    /// Returns the first call of the same reply that is equal to this one and comes before it.
    pub(super) fn twin_of(&self, call: &OpenCall<'_>) -> Option<&CallState> {
        let state = self.state_of(call);
        let mut earlier = self.run().calls.iter().take(call.index);
        earlier.find(|other| other.call.malformed.is_none() && other.is_same_as(state))
    }

    pub(super) fn end_as_repeat(
        &mut self,
        call: &OpenCall<'_>,
        ending: CallEnding,
        result: &Json,
        sets: Option<Context>,
    ) -> Result<(), Error> {
        let repeated = Repeated {
            code: CODE,
            note: "You have already made this call, so it did not run again. This was its result.",
            result,
        };
        self.record(Entry::ToolEnded {
            call: call.index,
            ending,
            output: Json::of(&repeated).expect("strings and JSON can always be encoded"),
            transfer: None,
            sets,
            show: false,
            attachments: Vec::new(),
        })
    }
}
