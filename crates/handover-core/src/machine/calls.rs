//! The path of every call: validation, the loop rules, guardrails, approval, and only then the tool.

use std::collections::BTreeSet;

use serde_json::Value;

use super::{Awaiting, Effect, Invocation, Machine, Progress, ToolEnd};
use crate::text::listed;
use crate::thread::Call;
use crate::{
    Code, Decision, Edge, Ending, Entry, Error, Json, MixedCalls, Mover, Name, OnToolError, Status,
    Text, ToolChoice, ToolSpec, note,
};

const MAY_HAVE_RUN: &str =
    "It may or may not have taken effect. Do not simply call it again: check, or tell the user.";

impl<'t> Machine<'t> {
    /// Takes the calls of the latest reply one stage further.
    pub(super) fn settle_calls(&mut self, by: Mover) -> Progress {
        if let Some(check) = self.screen_calls()? {
            return Ok(Some(check));
        }
        if self.hold_for_approval()? {
            return self.finish_run(Status::Suspended, None);
        }
        let ordinary = self
            .open_calls()
            .into_iter()
            .filter(|index| self.edge_of(*index).is_none())
            .collect();
        if let Some(effect) = self.start_tools(ordinary)? {
            return Ok(Some(effect));
        }
        if let Err(error) = self.fail_on_tool_error() {
            self.drop_tool_transfers()?;
            return Err(error);
        }
        self.settle_transfer(by)
    }

    pub(super) fn call(&self, index: usize) -> &Call {
        &self.run().calls[index]
    }

    pub(super) fn open_calls(&self) -> Vec<usize> {
        (0..self.run().calls.len())
            .filter(|index| self.call(*index).is_open())
            .collect()
    }

    /// The edge that a call would take, if it is a transfer.
    pub(super) fn edge_of(&self, index: usize) -> Option<&'t Edge> {
        let mut edges = self
            .acting()
            .ok()
            .filter(|_| !self.run().options.alone)?
            .edges();
        edges
            .find(|(_, tool)| tool.name == self.call(index).call.name)
            .map(|(edge, _)| edge)
    }

    fn spec_of(&self, index: usize) -> Option<&ToolSpec> {
        let agent = self.acting().ok()?;
        let transfers = agent.transfers.iter().filter(|_| !self.run().options.alone);
        self.ordinary_tools(agent)
            .chain(transfers)
            .find(|tool| tool.name == self.call(index).call.name)
            .map(|it| &**it)
    }

    /// Gives a result to each call that must not run, and returns the first check that is still to be made.
    fn screen_calls(&mut self) -> Progress {
        let is_mixed = self.run().calls.len() > 1
            && (0..self.run().calls.len()).any(|it| self.edge_of(it).is_some());
        let mut transferring = None;
        for index in self.open_calls() {
            if let Some(start) = &self.call(index).start {
                // It was running when its process died.
                let is_repeatable =
                    start.idempotent && self.spec_of(index).is_some_and(|tool| tool.idempotent);
                if !is_repeatable && self.call(index).child.is_none() {
                    self.cut_off(index, "its process stopped")?;
                    continue;
                }
                self.cut_off_below(index)?;
            } else if is_mixed && self.team.settings().mixed_calls == MixedCalls::Refuse {
                let why = "A transfer must be the only call in a reply, so none ran. Make the other calls first.";
                let ending = if self.edge_of(index).is_some() {
                    Ending::Void
                } else {
                    Ending::NotRun
                };
                self.fail_call(index, ending, "mixed_calls", why)?;
                continue;
            }
            if !self.validate(index)? {
                continue;
            }
            if let Some(edge) = self.edge_of(index) {
                if let Some(refusal) = self.loop_rules(&edge.to, Some(edge), transferring)? {
                    self.refuse(index, &edge.to, refusal)?;
                    continue;
                }
                transferring = Some(&edge.to);
            }
            if let Some(check) = self.check_call(index)? {
                return Ok(Some(check));
            }
        }
        Ok(None)
    }

    /// Whether the call names a tool on offer, with arguments that it accepts. If not, the call is ended.
    fn validate(&mut self, index: usize) -> Result<bool, Error> {
        let (run, call, edge) = (self.run(), &self.call(index).call, self.edge_of(index));
        let on_offer = edge.map_or(Ok(true), |edge| self.is_on_offer(edge))?;
        let (code, why) = match (self.spec_of(index).filter(|_| on_offer), &call.malformed) {
            (None, _) => {
                let tools = listed(
                    self.offered_tools(self.acting()?)?
                        .iter()
                        .map(|tool| &tool.name),
                );
                let why = format!(
                    "You have no tool named `{}`. Your tools: {tools}.",
                    call.name
                );
                self.fail_call(index, Ending::Void, "unknown_tool", &why)?;
                return Ok(false);
            }
            _ if run.options.tool_choice == ToolChoice::None && run.steps.len() == 1 => {
                ("tool_choice", "No tool may be called in this turn.".into())
            }
            (_, Some(text)) => {
                let fault =
                    Json::parse(text).map_or_else(|e| e.to_string(), |_| "no object".into());
                (
                    "invalid_arguments",
                    format!("The arguments are not a valid JSON object ({fault}). Call it again."),
                )
            }
            (Some(tool), None) => match tool.parameters.check(&call.arguments) {
                Ok(()) => return Ok(true),
                Err(fault) => (
                    "invalid_arguments",
                    format!("The arguments are not valid: {fault}. Call it again."),
                ),
            },
        };
        let ending = if edge.is_some() {
            Ending::Void
        } else {
            Ending::NotRun
        };
        self.fail_call(index, ending, code, &why).map(|()| false)
    }

    /// Asks for the approvals that are needed, ends the calls that were denied, and says whether any is undecided.
    fn hold_for_approval(&mut self) -> Result<bool, Error> {
        for index in self.open_calls() {
            let call = self.call(index);
            match call.approval.as_ref().map(|approval| &approval.decision) {
                Some(Some(Decision {
                    approve: false,
                    reason,
                    ..
                })) => {
                    let reason = reason
                        .as_ref()
                        .map(|reason| format!(": {reason}"))
                        .unwrap_or_default();
                    self.reject(
                        index,
                        "denied",
                        &format!("This call was denied{reason}. Do not try it again."),
                    )?;
                }
                None if call.start.is_none() => {
                    if let Some(reason) = self.reason_to_ask(index) {
                        self.record(Entry::ApprovalRequired {
                            call: index,
                            id: self.fresh_key(index),
                            reason,
                        })?;
                    }
                }
                _ => {}
            }
        }
        Ok(!self.run().undecided().is_empty())
    }

    fn reason_to_ask(&self, index: usize) -> Option<Text> {
        let Call { call, ask, .. } = self.call(index);
        if self.thread.doubts.need_approval(call) {
            return Some(
                format!(
                    "an earlier call to `{}` may already have taken effect",
                    call.name
                )
                .into(),
            );
        }
        ask.clone().or_else(|| {
            self.spec_of(index)?
                .approval
                .then(|| format!("`{}` needs approval", call.name).into())
        })
    }

    /// An id that no other call of any run has.
    fn fresh_key(&self, index: usize) -> Name {
        format!("{}-{}-{index}", self.run().id, self.run().steps.len()).into()
    }

    pub(super) fn start_tools(&mut self, calls: Vec<usize>) -> Progress {
        let agent = self.acting()?.index;
        let (mut invocations, mut budget) = (Vec::with_capacity(calls.len()), None);
        for &index in &calls {
            let Call { call, start, .. } = self.call(index);
            let earlier_key = start
                .as_ref()
                .map(|start| &start.key)
                .or_else(|| self.thread.doubts.key_for(call));
            let key = earlier_key
                .cloned()
                .unwrap_or_else(|| self.fresh_key(index));
            let idempotent = self.spec_of(index).is_some_and(|tool| tool.idempotent);
            let transfer_result = self.edge_of(index).map(transferred);
            let (call, goes_on) = (call.clone(), self.call(index).child.is_some());
            let delegation = self.delegation(index, &key, &mut budget)?;
            invocations.push(Invocation {
                agent,
                index,
                call,
                key: key.clone(),
                delegation,
                transfer_result,
            });
            if !goes_on {
                self.record(Entry::ToolStarted {
                    call: index,
                    key,
                    idempotent,
                })?;
            }
        }
        if calls.is_empty() {
            Ok(None)
        } else {
            self.request(Awaiting::Tools(calls), Effect::CallTools(invocations))
        }
    }

    pub(super) fn on_tool_end(
        &mut self,
        mut running: Vec<usize>,
        call: usize,
        end: ToolEnd,
    ) -> Progress {
        if !running.contains(&call) {
            return Err(Error::new(
                Code::WrongState,
                "a tool ended that was not running",
                "report this as a bug",
            ));
        }
        running.retain(|index| *index != call);
        let end = match (end, self.call(call).child_run()) {
            // The call stays open, and its delegate goes on once all is decided.
            (_, Some(child))
                if child.status == Status::Suspended && !child.undecided().is_empty() =>
            {
                return self.wait_for_tools(running);
            }
            _ if self
                .family
                .stalled
                .iter()
                .any(|(stalled, _)| *stalled == call) =>
            {
                return self.wait_for_tools(running);
            }
            (ToolEnd::Failed(why) | ToolEnd::Lost(why), _) if self.delegate_of(call).is_some() => {
                self.fail_call(call, Ending::Unreported, "delegate_failed", &why)?;
                return self.wait_for_tools(running);
            }
            (end, _) => end,
        };
        self.close_child(call, "its result was replaced")?;
        let idempotent = self
            .call(call)
            .start
            .as_ref()
            .is_some_and(|start| start.idempotent);
        let (ending, output, transfer) = match (end, self.edge_of(call)) {
            (ToolEnd::Done(..), Some(edge)) => (Ending::Transferred, transferred(edge), None),
            (ToolEnd::Failed(why) | ToolEnd::Lost(why), Some(_)) => {
                (Ending::Refused, note::failure("tool_error", &why), None)
            }
            (ToolEnd::Done(output, transfer), None) => (Ending::Done, output, transfer),
            (ToolEnd::Lost(why), None) if !idempotent => (
                Ending::Unknown,
                note::failure("outcome_unknown", &format!("{why}. {MAY_HAVE_RUN}")),
                None,
            ),
            (ToolEnd::Failed(why) | ToolEnd::Lost(why), None) => {
                (Ending::Failed, note::failure("tool_error", &why), None)
            }
        };
        self.record(Entry::ToolEnded {
            call,
            ending,
            output,
            transfer,
        })?;
        self.wait_for_tools(running)
    }

    pub(super) fn wait_for_tools(&mut self, running: Vec<usize>) -> Progress {
        if running.is_empty() {
            Ok(self
                .family
                .stalled
                .pop()
                .map(|(_, error)| Effect::Stall(error)))
        } else {
            self.request(Awaiting::Tools(running), Effect::CallTools(Vec::new()))
        }
    }

    fn fail_on_tool_error(&self) -> Result<(), Error> {
        let failed = self
            .run()
            .calls
            .iter()
            .find(|call| call.ended(Ending::Failed) || call.ended(Ending::Unknown));
        let Some(Call {
            call,
            end: Some((_, output)),
            ..
        }) = failed
        else {
            return Ok(());
        };
        if self.team.settings().on_tool_error == OnToolError::Report {
            return Ok(());
        }
        let output: Value = output.read().unwrap_or_default();
        let message = format!(
            "the tool `{}` failed: {}",
            call.name,
            output["error"].as_str().unwrap_or_default()
        );
        Err(Error::new(
            Code::Tool,
            message,
            "resume to let the model read the error",
        ))
    }

    pub(super) fn fail_call(
        &mut self,
        call: usize,
        ending: Ending,
        code: &str,
        why: &str,
    ) -> Result<(), Error> {
        self.close_child(call, "its task was withdrawn")?;
        let (ending, output) = match self.call(call).child_run() {
            Some(child) if !child.deeds.is_empty() => {
                let deeds = listed(BTreeSet::from_iter(&child.deeds));
                let why =
                    format!("{why} It had already called {deeds}, so do not have that done again.");
                (Ending::Unreported, note::failure(code, &why))
            }
            Some(_) => (Ending::Unreported, note::failure(code, why)),
            None => (ending, note::failure(code, why)),
        };
        self.record(Entry::ToolEnded {
            call,
            ending,
            output,
            transfer: None,
        })
    }

    /// Ends a call that a guardrail or a person would not let run.
    pub(super) fn reject(&mut self, index: usize, code: &str, why: &str) -> Result<(), Error> {
        let ending = if self.edge_of(index).is_some() {
            Ending::Refused
        } else {
            Ending::NotRun
        };
        self.fail_call(index, ending, code, why)
    }

    pub(super) fn cut_off(&mut self, index: usize, why: &str) -> Result<(), Error> {
        let why = format!("The call was cut off because {why}. {MAY_HAVE_RUN}");
        self.fail_call(index, Ending::CutOff, "outcome_unknown", &why)
    }

    pub(super) fn deny_pending(&mut self, why: &str) -> Result<(), Error> {
        for call in self.thread.pending() {
            let decision = Decision {
                approve: false,
                by: None,
                reason: Some(why.into()),
            };
            self.record(Entry::ApprovalDecided {
                id: call.id,
                decision,
            })?;
        }
        Ok(())
    }

    /// Gives every open call a result, so that the run can end with a valid conversation.
    pub(super) fn close_calls(&mut self, why: &str) -> Result<(), Error> {
        self.deny_pending(why)?;
        for index in self.open_calls() {
            let call = self.call(index);
            let denied = call
                .approval
                .iter()
                .flat_map(|it| &it.decision)
                .any(|decision| !decision.approve);
            if call.start.as_ref().is_some_and(|start| !start.idempotent) {
                self.cut_off(index, why)?;
            } else if denied {
                self.reject(
                    index,
                    "denied",
                    &format!("This call was denied, and {why}."),
                )?;
            } else {
                let ending = if self.edge_of(index).is_some() {
                    Ending::Void
                } else {
                    Ending::NotRun
                };
                self.fail_call(
                    index,
                    ending,
                    "cancelled",
                    &format!("No result, because {why}."),
                )?;
            }
        }
        Ok(())
    }
}

fn transferred(edge: &Edge) -> Json {
    Json::field("transferred_to", &edge.to)
}
