//! When a router is asked, and how its choice becomes an ordinary transfer call.

use crate::log::{Entry, Mover, ToolChoice};
use crate::machine::{Awaiting, Effect, Machine, Next, Progress, RouterCall, RouterChoice};
use crate::message::ToolCall;
use crate::team::{Handoff, Member};

/// The id of a router's call. The strictest provider takes only ids of nine letters or digits.
const CALL_ID: &str = "router000";

impl<'t> Machine<'t> {
    /// A router is asked only when its agent starts a run, before anything else has happened.
    pub(super) fn may_ask_router(&self, agent: &Member) -> bool {
        if !agent.spec.has_router || self.agent_cache.has_asked_router {
            return false;
        }
        let run = self.run();
        let is_at_start = run.route.path.len() == 1 && run.steps.is_empty() && run.calls.is_empty();
        let is_forced = run.options().alone || run.options().tool_choice != ToolChoice::Auto;
        let has_files = !run.request.question.attachments.is_empty();
        is_at_start && !is_forced && !has_files
    }

    pub(super) fn ask_router(&mut self, agent: &'t Member) -> Progress {
        self.agent_cache.has_asked_router = true;

        let handoffs = self.routable_handoffs(agent);
        let call = RouterCall {
            agent: agent.index,
            message: self.question().text.clone(),
            has_earlier_messages: self.thread().transcript.visibility().len() > 1,
            handoffs: handoffs
                .iter()
                .map(|handoff| handoff.to().clone())
                .collect(),
        };
        self.perform(Effect::Route(call), Awaiting::RouterChoice)
    }

    /// Logs the router's transfer call. Without a choice that can be taken, the model decides.
    pub(super) fn on_router_choice(&mut self, choice: Option<RouterChoice>) -> Progress {
        let Some(choice) = choice else {
            return Ok(Next::Continue);
        };
        let handoffs = self.routable_handoffs(self.acting()?);
        let Some(handoff) = handoffs.iter().find(|handoff| *handoff.to() == choice.to) else {
            return Ok(Next::Continue);
        };

        self.record_and_continue(Entry::Routed {
            call: ToolCall::new(CALL_ID, handoff.tool.name.clone(), "{}"),
            by: Mover::Router,
            // JSON has no way to write a number that is not finite.
            confidence: choice
                .confidence
                .filter(|confidence| confidence.is_finite()),
        })
    }

    /// Returns the open handoffs, without those that need input which only a model can give.
    ///
    /// A condition that fails closes its handoff here. If the model gets a turn, it fails the run.
    fn routable_handoffs(&self, agent: &'t Member) -> Vec<&'t Handoff> {
        agent
            .handoffs
            .iter()
            .filter(|handoff| handoff.spec.input.is_none())
            .filter(|handoff| self.is_open(handoff).unwrap_or(false))
            .collect()
    }
}
