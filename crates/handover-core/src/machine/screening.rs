//! Decides which calls of a reply may run: by their schema, the loop rules and the guardrails.
//!
//! A call that may not run gets an error as its result, which the model reads.

use crate::error::Error;
use crate::json::Json;
use crate::log::{CallEnding, ToolChoice};
use crate::machine::toolset::{CallKind, OpenCall};
use crate::machine::{Awaiting, Effect, Machine, Progress};
use crate::message::ToolCall;
use crate::team::{MixedCalls, ToolSpec};
use crate::text::{Name, list_names};
use crate::thread::Screening;

/// Why a call may not run, in words for the model.
struct Objection {
    ending: CallEnding,
    code: &'static str,
    why: String,
}

impl<'t> Machine<'t> {
    /// Screens the open calls of the latest reply, and has those that pass approved and run.
    ///
    /// The machine comes back here after each effect, until every call has its result.
    pub(super) fn settle_calls(&mut self) -> Progress {
        let refuses_all = self.refuses_mixed_calls();
        let mut passed = Vec::new();
        // The receiver of the first transfer that has passed. A reply transfers only once.
        let mut receiver: Option<&Name> = None;

        for call in self.open_calls() {
            let has_started = self.state_of(&call).started().is_some();
            if has_started {
                self.recover_interrupted_call(&call)?;
            } else if refuses_all {
                let why = "A transfer must be the only call in a reply, so none ran. \
                           Make the other calls first.";
                self.fail_call(&call, call.kind.ending_if_skipped(), "mixed_calls", why)?;
            }
            if !self.state_of(&call).is_open() {
                continue;
            }

            if let Some(objection) = self.validate_call(&call)? {
                self.fail_call(&call, objection.ending, objection.code, &objection.why)?;
                continue;
            }
            if let CallKind::Transfer(handoff) = call.kind {
                if let Some(refusal) =
                    self.check_loop_rules(handoff.to(), Some(handoff), receiver)?
                {
                    self.refuse_transfer_call(&call, refusal)?;
                    continue;
                }
                receiver = Some(handoff.to());
            }
            if let Some(check) = self.call_check(&call)? {
                return self.perform(Effect::Check(check), Awaiting::CallCheck(call));
            }
            passed.push(call);
        }
        self.approve_and_run(passed)
    }

    /// Returns whether the reply has a transfer beside other calls, and the team forbids that.
    fn refuses_mixed_calls(&self) -> bool {
        let calls = &self.run().calls;
        if self.team.settings().mixed_calls != MixedCalls::Refuse || calls.len() < 2 {
            return false;
        }
        calls
            .iter()
            .any(|state| self.kind_of(&state.call.name).is_transfer())
    }

    /// Deals with a call that had started before this machine took the run over.
    ///
    /// A delegate goes on from its own records, and an idempotent tool runs again. Any other tool
    /// may have had its effect, so its outcome is unknown.
    pub(super) fn recover_interrupted_call(&mut self, call: &OpenCall<'t>) -> Result<(), Error> {
        let state = self.state_of(call);
        if state.child().is_some() {
            return self.cut_off_delegates_calls(call);
        }

        // The tool must have been idempotent when it started, and must still be.
        if state.may_have_had_effect() || !call.kind.is_idempotent() {
            return self.cut_off(call, "its process stopped");
        }
        Ok(())
    }

    /// Checks that a call names a tool on offer, with arguments that the tool accepts.
    fn validate_call(&self, call: &OpenCall<'t>) -> Result<Option<Objection>, Error> {
        let written = &self.state_of(call).call;
        let tool = match call.kind {
            CallKind::Transfer(handoff) if !self.is_open(handoff)? => None,
            _ => call.kind.tool(),
        };
        let Some(tool) = tool else {
            return self.unknown_tool(&written.name).map(Some);
        };

        let run = self.run();
        let is_first_turn = run.steps.len() == 1;
        if is_first_turn && run.options().tool_choice == ToolChoice::None {
            return Ok(Some(Objection {
                ending: call.kind.ending_if_skipped(),
                code: "tool_choice",
                why: "No tool may be called in this turn.".into(),
            }));
        }

        if let Err(why) = check_arguments(written, tool) {
            return Ok(Some(Objection {
                ending: call.kind.ending_if_skipped(),
                code: "invalid_arguments",
                why,
            }));
        }
        Ok(self.masked_argument(call))
    }

    /// Objects to a call that passes on a mask's placeholder, as if that were the real value.
    fn masked_argument(&self, call: &OpenCall<'_>) -> Option<Objection> {
        let state = self.state_of(call);
        // A placeholder that a tool guardrail has put in is meant for the tool.
        let is_as_written = state.screening == Screening::Unchecked;
        if !is_as_written || !matches!(call.kind, CallKind::Tool(_)) {
            return None;
        }

        let found = self.placeholder_in(&state.call.arguments)?;
        Some(Objection {
            ending: CallEnding::NotRun,
            code: "masked_argument",
            why: format!(
                "`{found}` is a placeholder for data that is hidden from you, and no tool can use \
                 it. Make the call without it, or tell the user that you cannot."
            ),
        })
    }

    /// Returns a placeholder in these arguments whose value nothing can restore.
    pub(super) fn placeholder_in(&self, arguments: &Json) -> Option<&'t Name> {
        let mut placeholders = self.team.settings().placeholders.iter();
        placeholders.find(|placeholder| arguments.as_str().contains(placeholder.as_str()))
    }

    fn unknown_tool(&self, name: &str) -> Result<Objection, Error> {
        let offered = self.offered_tools(self.acting()?)?;
        let names = list_names(offered.iter().map(|tool| &tool.name));
        Ok(Objection {
            ending: CallEnding::Void,
            code: "unknown_tool",
            why: format!("You have no tool named `{name}`. Your tools: {names}."),
        })
    }
}

/// Says what is wrong with a call's arguments, in words for the model.
fn check_arguments(call: &ToolCall, tool: &ToolSpec) -> Result<(), String> {
    if let Some(written) = &call.malformed {
        let fault = match Json::parse(written) {
            Ok(_) => "no object".into(),
            Err(error) => error.to_string(),
        };
        return Err(format!(
            "The arguments are not a valid JSON object ({fault}). Call it again."
        ));
    }
    tool.parameters
        .check(&call.arguments)
        .map_err(|fault| format!("The arguments are not valid: {fault}. Call it again."))
}
