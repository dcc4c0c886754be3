//! Calls that wait for a decision. `confirmation.rs` has what is particular to the user's.

use std::time::Duration;

use crate::error::{Code, Error};
use crate::log::{Decision, Entry, Timestamp};
use crate::machine::toolset::OpenCall;
use crate::machine::{Machine, Next, Progress};
use crate::message::MAX_MESSAGE_BYTES;
use crate::outcome::Decider;
use crate::text::{Name, Text, list_names};
use crate::thread::{CallStatus, Denial, Ledger, Screening, ThreadState};

impl Machine<'_> {
    /// Asks for approval of a call that needs it, or ends a call that was denied.
    pub(super) fn settle_approval(
        &mut self,
        call: &OpenCall<'_>,
        ledger: &Ledger,
    ) -> Result<(), Error> {
        match &self.state_of(call).status {
            CallStatus::Proposed => {
                let Some(mut reason) = self.reason_to_ask(call, ledger) else {
                    return Ok(());
                };
                if ledger.has_succeeded(&self.state_of(call).call) {
                    let warning = "an equal call has already succeeded on this thread";
                    reason = format!("{reason}; {warning}").into();
                }
                self.record(Entry::ApprovalRequired {
                    call: call.index,
                    id: self.new_key(call),
                    reason,
                })
            }
            CallStatus::Denied(Denial {
                question: Some(question),
                reason,
            }) => self.end_declined_call(call, question.clone(), reason.clone()),
            CallStatus::Denied(Denial { reason, .. }) => {
                let why = match reason {
                    Some(reason) => {
                        let reason = reason.trim_end_matches('.');
                        format!("This call was denied: {reason}. Do not try it again.")
                    }
                    None => "This call was denied. Do not try it again.".into(),
                };
                self.fail_call(call, call.kind.ending_if_rejected(), "denied", &why)
            }
            _ => Ok(()),
        }
    }

    /// Returns why a call needs approval, if it does.
    fn reason_to_ask(&self, call: &OpenCall<'_>, ledger: &Ledger) -> Option<Text> {
        let state = self.state_of(call);
        let name = &state.call.name;

        if ledger.may_repeat_unknown(&state.call) {
            return Some(
                format!("an earlier call to `{name}` may already have taken effect").into(),
            );
        }
        // Such a repeat gets this far only if the context has changed, so it may or may not be one.
        if self.must_not_repeat(call) && self.success_repeated_by(call, ledger).is_some() {
            return Some(format!("the context has changed since `{name}` last ran").into());
        }
        if let Screening::NeedsApproval(reason) = &state.screening {
            return Some(reason.clone());
        }
        if call.kind.tool()?.approval {
            return Some(format!("`{name}` needs approval").into());
        }
        None
    }

    /// Logs a person's decision on the calls with these ids, or on all if there are no ids.
    pub(super) fn decide(
        &mut self,
        ids: &[Name],
        decision: Decision,
        only_for: Option<Decider>,
    ) -> Progress {
        if let Some(reason) = &decision.reason
            && reason.len() > MAX_MESSAGE_BYTES
        {
            return Err(Error::too_large("the reason", MAX_MESSAGE_BYTES));
        }
        let ids = calls_to_decide(self.thread(), ids, only_for)?;
        self.check_agents_exist()?;
        if decision.approve && self.approvals_have_expired() {
            return Err(Error::new(
                Code::ApprovalExpired,
                "the call has waited longer than `approval_timeout`",
                "resume the thread to tell the agent so; it can then ask again",
            ));
        }

        if decision.arguments.is_some() {
            return self.decide_with_other_arguments(&ids, decision);
        }
        self.record(Entry::RunResumed { recovery: false })?;
        self.record_decision(ids, &decision)
    }

    pub(super) fn record_decision(&mut self, ids: Vec<Name>, decision: &Decision) -> Progress {
        for id in ids {
            let decision = decision.clone();
            self.record(Entry::ApprovalDecided { id, decision })?;
        }
        Ok(Next::Continue)
    }

    /// Returns whether any pending call has waited for as long as the team allows.
    pub(super) fn approvals_have_expired(&self) -> bool {
        self.time_past_approval_timeout().is_some()
    }

    /// Returns how long ago the first pending call expired, if it has.
    pub(super) fn time_past_approval_timeout(&self) -> Option<Duration> {
        let first_asked_at = self.thread().run()?.first_asked_at()?;
        let timeout = self.team.settings().approval_timeout;
        self.time_since(first_asked_at).checked_sub(timeout)
    }

    pub(super) fn time_since(&self, then: Timestamp) -> Duration {
        Duration::from_millis(self.journal.now().saturating_sub(then))
    }

    pub(super) fn deny_expired_approvals(&mut self) -> Result<(), Error> {
        if self.approvals_have_expired() {
            self.deny_pending("no decision was made in time")?;
        }
        Ok(())
    }

    /// Denies every pending call, in no one's name.
    pub(super) fn deny_pending(&mut self, why: &str) -> Result<(), Error> {
        for pending in self.thread().pending() {
            self.record(Entry::ApprovalDecided {
                id: pending.id,
                decision: Decision {
                    reason: Some(why.into()),
                    ..Decision::denial()
                },
            })?;
        }
        Ok(())
    }
}

/// Returns the ids that a decision covers: those in `asked`, or all that it may if that is empty.
pub(super) fn calls_to_decide(
    thread: &ThreadState,
    asked: &[Name],
    only_for: Option<Decider>,
) -> Result<Vec<Name>, Error> {
    let mut pending = Vec::new();
    let mut for_others = Vec::new();
    for call in thread.pending() {
        if only_for.is_none_or(|decider| decider == call.decider) {
            pending.push(call.id);
        } else {
            for_others.push(call.id);
        }
    }

    let finds_only_others = asked.is_empty() && pending.is_empty() && !for_others.is_empty();
    if let Some(decider) = only_for
        && (finds_only_others || asked.iter().any(|id| for_others.contains(id)))
    {
        return Err(Error::new(
            Code::Forbidden,
            format!("the call that is pending is not for the {decider} to decide"),
            "look at whom it is `for`, and wait for their decision",
        ));
    }
    if let Some(id) = asked.iter().find(|id| !pending.contains(id)) {
        let message = format!("the call `{id}` is not pending: it is unknown or already settled");
        return Err(not_pending(message, &pending));
    }
    if pending.is_empty() {
        let message = "no call is pending: any there was is already settled";
        return Err(not_pending(message.into(), &pending));
    }

    if !asked.is_empty() {
        pending.retain(|id| asked.contains(id));
    }
    Ok(pending)
}

fn not_pending(message: String, pending: &[Name]) -> Error {
    let hint = format!(
        "look at the thread again; pending now: {}",
        list_names(pending)
    );
    Error::new(Code::NotPending, message, hint)
}
