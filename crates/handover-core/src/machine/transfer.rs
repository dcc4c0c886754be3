//! The loop rules, and the move of a conversation from one agent to another.

use serde_json::Value;

use crate::error::Error;
use crate::json::Json;
use crate::log::{CallEnding, Entry, Move, Mover, RequestedTransfer};
use crate::machine::receiver_view::ReceiverView;
use crate::machine::toolset::{CallKind, Listing, OpenCall};
use crate::machine::{AgentCache, Machine, Next, Progress};
use crate::message::ToolCall;
use crate::note;
use crate::team::{Handoff, Member};
use crate::text::{Name, Text};
use crate::thread::Phase;

/// A rule that a transfer can break.
#[derive(Clone, Copy)]
pub(crate) enum Rule {
    /// A reply transfers only once.
    AlreadyTransferring,
    /// The receiver must be in the team.
    UnknownAgent,
    /// A delegate's task cannot go to a person.
    Person,
    /// A run has only so many transfers.
    MaxHandoffs,
    /// An agent gets a message only once, unless it is handed back.
    Cycle,
    /// A run that fails on a tool's error makes no transfer.
    ToolError,
    /// The receiver's arrival tool must succeed.
    OnArrival,
}

impl Rule {
    /// Returns the rule's name in logs and events.
    pub fn code(self) -> &'static str {
        match self {
            Self::AlreadyTransferring => "already_transferring",
            Self::UnknownAgent => "unknown_agent",
            Self::Person => "person",
            Self::MaxHandoffs => "max_handoffs",
            Self::Cycle => "cycle",
            Self::ToolError => "tool_error",
            Self::OnArrival => "on_arrival",
        }
    }
}

/// A transfer that breaks a rule.
pub(super) struct Refusal {
    to: Name,
    rule: Rule,
    /// The explanation for the model.
    why: String,
}

impl Refusal {
    fn new(to: &Name, rule: Rule, explanation: &str) -> Self {
        let code = rule.code();
        Self {
            to: to.clone(),
            rule,
            why: format!("The transfer to `{to}` was refused ({code}): {explanation}."),
        }
    }
}

impl<'t> Machine<'t> {
    // The loop rules.

    /// Returns why the acting agent may not transfer to `to`, if it may not.
    ///
    /// `other_receiver` is the receiver of a transfer in the same reply that has already passed.
    pub(super) fn check_loop_rules(
        &self,
        to: &Name,
        handoff: Option<&Handoff>,
        other_receiver: Option<&Name>,
    ) -> Result<Option<Refusal>, Error> {
        let sender = self.acting()?;
        let route = &self.run().route;
        let refuse = |rule, explanation: &str| Ok(Some(Refusal::new(to, rule, explanation)));

        if let Some(other) = other_receiver {
            let explanation =
                format!("this reply already transfers to `{other}`. Transfer once in a reply");
            return refuse(Rule::AlreadyTransferring, &explanation);
        }
        let Some(receiver) = self.team.find(to) else {
            let explanation = "the team has no such agent. Help the user yourself";
            return refuse(Rule::UnknownAgent, explanation);
        };
        if self.role.is_delegate() && receiver.is_human() {
            let explanation =
                "a task cannot be handed to a person. Say in your report that one is needed";
            return refuse(Rule::Person, explanation);
        }
        if route.transfers_of_message() >= self.max_handoffs(sender) {
            let explanation =
                "no more handoffs are allowed for this message. Help the user yourself";
            return refuse(Rule::MaxHandoffs, explanation);
        }

        let is_hand_back = handoff.is_some_and(|handoff| handoff.spec.hand_back);
        let path = route.path_of_message();
        let revisits_agent = path.contains(to) && !is_hand_back;
        if revisits_agent || route.has_gone(sender.id(), to) {
            let explanation = format!(
                "`{to}` has already had this message, which has gone {}. \
                 Help the user yourself, or say what you cannot do",
                path.join(" → ")
            );
            return refuse(Rule::Cycle, &explanation);
        }
        Ok(None)
    }

    /// Returns the caller's limit, or else the sender's, the root's or the team's.
    pub(super) fn max_handoffs(&self, sender: &Member) -> usize {
        let options = self.run().options();
        if options.alone {
            return 0;
        }
        options
            .max_handoffs
            .or(sender.spec.max_handoffs)
            .or(self.root().spec.max_handoffs)
            .unwrap_or(self.team.settings().max_handoffs)
    }

    /// Logs the refusal of a transfer call, and makes it that call's result.
    pub(super) fn refuse_transfer_call(
        &mut self,
        call: &OpenCall<'_>,
        refusal: Refusal,
    ) -> Result<(), Error> {
        let why = refusal.why.clone();
        self.record_refusal(call.index, refusal)?;
        self.fail_call(call, CallEnding::Refused, "handoff_refused", &why)
    }

    /// Logs the refusal of a transfer whose receiver's arrival tool has failed.
    pub(super) fn refuse_arrival(
        &mut self,
        to: &Name,
        tool: &str,
        cause: &str,
    ) -> Result<(), Error> {
        let cause = cause.trim_end_matches('.');
        let explanation = format!(
            "its tool `{tool}` failed: {cause}. Help the user yourself, or say what you cannot do"
        );
        self.record_refusal(0, Refusal::new(to, Rule::OnArrival, &explanation))
    }

    fn record_refusal(&mut self, call: usize, refusal: Refusal) -> Result<(), Error> {
        self.record(Entry::HandoffRefused {
            call,
            to: refusal.to,
            rule: refusal.rule.code().into(),
            why: refusal.why.into(),
        })
    }

    // Transfers that a model, a router or a fallback called.

    /// Applies the transfer call that succeeded, if one did, and otherwise goes back to the model.
    pub(super) fn after_all_calls(&mut self) -> Progress {
        let run = self.run();
        let succeeded = run
            .calls
            .iter()
            .find(|state| state.ending() == Some(CallEnding::Transferred));

        if let Some(state) = succeeded
            && let CallKind::Transfer(handoff) = self.kind_of(&state.call.name)
            && let Phase::Calling(by) = run.phase
        {
            let receiver = self.team.member(handoff.to())?;
            let reason = reason_of(&state.call, handoff);
            self.begin_transfer(receiver, by, Some(handoff), reason)?;
            return Ok(Next::Continue);
        }
        if self.agent_cache.listing == Listing::Called {
            return self.update_tools(self.acting()?);
        }
        self.call_model()
    }

    // Transfers that a tool asked for with its result.

    /// Returns the first transfer that a tool asked for and the rules allow, and refuses the others.
    pub(super) fn winning_tool_transfer(&mut self) -> Result<Option<RequestedTransfer>, Error> {
        let sender = self.acting()?;
        let mut winner: Option<RequestedTransfer> = None;

        for (index, mut requested) in self.tool_transfers() {
            // The tool may know the receiver by an alias.
            if let Some(receiver) = self.team.find(&requested.to) {
                requested.to = receiver.id().clone();
            }
            if requested.to == *sender.id() {
                continue;
            }

            let handoff = sender.handoff_to(&requested.to);
            let other_receiver = winner.as_ref().map(|winner| &winner.to);
            match self.check_loop_rules(&requested.to, handoff, other_receiver)? {
                Some(refusal) => self.record_refusal(index, refusal)?,
                None => winner = Some(requested),
            }
        }
        Ok(winner)
    }

    /// Applies a tool's transfer, and refuses the transfer calls that lose to it.
    pub(super) fn apply_tool_transfer(
        &mut self,
        requested: RequestedTransfer,
        losing_calls: &[OpenCall<'t>],
    ) -> Progress {
        for call in losing_calls {
            if let CallKind::Transfer(handoff) = call.kind
                && let Some(refusal) =
                    self.check_loop_rules(handoff.to(), Some(handoff), Some(&requested.to))?
            {
                self.refuse_transfer_call(call, refusal)?;
            }
        }

        let receiver = self.team.member(&requested.to)?;
        let handoff = self.acting()?.handoff_to(receiver.id());
        self.begin_transfer(receiver, Mover::Tool, handoff, requested.reason)?;
        Ok(Next::Continue)
    }

    /// Refuses the transfers that tools asked for, because the run is failing.
    pub(super) fn drop_tool_transfers(&mut self) -> Result<(), Error> {
        for (index, RequestedTransfer { to, .. }) in self.tool_transfers() {
            let why =
                format!("A tool's transfer to `{to}` was not made, because another call failed.");
            let rule = Rule::ToolError;
            self.record_refusal(index, Refusal { to, rule, why })?;
        }
        Ok(())
    }

    /// Returns the transfers that tools have asked for, each with the index of its call.
    fn tool_transfers(&self) -> Vec<(usize, RequestedTransfer)> {
        let mut transfers = Vec::new();
        for (index, state) in self.run().calls.iter().enumerate() {
            if let Some(ended) = state.ended()
                && let Some(transfer) = &ended.transfer
            {
                transfers.push((index, transfer.clone()));
            }
        }
        transfers
    }

    // The move itself.

    /// Makes `receiver` the active agent. If there is a handoff to it, its note and filter apply.
    pub(super) fn move_to(
        &mut self,
        receiver: &Member,
        by: Mover,
        handoff: Option<&Handoff>,
        reason: Text,
    ) -> Result<(), Error> {
        let sender = self.holder_id().clone();
        let ReceiverView {
            mut ranges,
            rewrites,
            messages,
            notes: mut remarks,
        } = self.view_for_receiver(receiver, by, handoff);
        if !by.is_between_runs() {
            remarks.extend(self.remarks_on_losing_transfers(&sender, receiver));
        }

        // A filter can split a view at every exchange, and the log must not repeat all those
        // ranges at every move. So it holds only the ranges after those that stay the same.
        let earlier = self.thread().transcript.earlier_visibility(receiver.id());
        let kept = ranges
            .iter()
            .zip(&earlier.ranges)
            .take_while(|(new, old)| new == old)
            .count();
        let view = ranges.split_off(kept);

        // A return to the root is no handoff, so it has a note only if its filter left remarks.
        let note = if by == Mover::Return && remarks.is_empty() {
            None
        } else {
            Some(handoff_note(&sender, handoff, &reason, &remarks))
        };

        self.agent_cache = AgentCache::default();
        self.record(Entry::Moved(Box::new(Move {
            from: sender,
            to: receiver.id().clone(),
            by,
            reason,
            note,
            kept,
            view,
            messages,
            rewrites,
            detached: !receiver.is_reachable,
            human: receiver.is_human(),
        })))
    }

    /// Tells the receiver of the other agents that the same reply wanted to transfer to.
    fn remarks_on_losing_transfers(&self, sender: &str, receiver: &Member) -> Vec<String> {
        let losers = self.run().calls.losing_transfers.values();
        losers
            .filter(|other| *other != receiver.id())
            .map(|other| format!("({sender} also wanted to transfer to \"{other}\".)"))
            .collect()
    }
}

/// Returns the result of a transfer call that succeeds.
pub(super) fn transfer_result(handoff: &Handoff) -> Json {
    Json::with_field("transferred_to", handoff.to())
}

/// Writes the receiver's note: the handoff's fixed text, the sender's reason, and any remarks.
fn handoff_note(sender: &str, handoff: Option<&Handoff>, reason: &str, remarks: &[String]) -> Text {
    let fixed_text = handoff.and_then(|handoff| handoff.spec.note.as_deref());
    let opening = [fixed_text.unwrap_or_default(), reason];
    let remarks = remarks.iter().map(String::as_str);
    note::handoff(sender, opening.into_iter().chain(remarks))
}

/// Returns the reason that a transfer call gives, or the whole of its typed input.
fn reason_of(call: &ToolCall, handoff: &Handoff) -> Text {
    let arguments = call.arguments.as_str();
    if arguments == "{}" {
        return Text::default();
    }
    if handoff.spec.input.is_some() {
        return arguments.into();
    }

    let arguments: Value = call.arguments.read().unwrap_or_default();
    match &arguments["reason"] {
        Value::Null => Text::default(),
        Value::String(reason) => reason.into(),
        other => other.to_string().into(),
    }
}
