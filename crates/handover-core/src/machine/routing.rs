//! When a router is asked, and how its choice becomes ordinary transfer calls.
//!
//! An agent's own router is asked when that agent starts a run. The root's router may also read a
//! message that another agent holds. It then takes that agent's handoff to its choice, or two
//! handoffs by way of the root. The first call's record names the second, so a run that stops
//! between the two goes on from the log.

use crate::log::{Audit, Entry, Mover, ToolChoice};
use crate::machine::{Awaiting, Effect, Machine, Next, Progress, RouterCall, RouterChoice};
use crate::message::ToolCall;
use crate::outcome::Status;
use crate::team::{Handoff, Member};
use crate::text::Name;

/// The id of a router's call. The strictest provider takes only ids of nine letters or digits.
const CALL_ID: &str = "router000";
/// The id of the root's call on a way through the root.
const ONWARD_CALL_ID: &str = "router001";

/// The routers that may be asked about a message, in the order in which they are.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub(super) enum WhoseRouter {
    /// That of the agent which holds the thread.
    Own,
    /// That of the root, while another agent holds the thread.
    Roots,
}

/// The handoffs that lead from the acting agent to one receiver.
struct Way<'t> {
    first: &'t Handoff,
    /// The root's handoff, if the first one only leads to the root.
    onward: Option<&'t Handoff>,
}

impl Way<'_> {
    fn receiver(&self) -> &Name {
        self.onward.unwrap_or(self.first).to()
    }
}

impl<'t> Machine<'t> {
    // Asking.

    /// Returns the router that has yet to be asked about the run's message, if there is one.
    pub(super) fn due_router(&self, agent: &Member) -> Option<WhoseRouter> {
        let asked = self.agent_cache.last_asked_router;
        let whose = if agent.spec.router.is_some() && asked.is_none() {
            WhoseRouter::Own
        } else if asked < Some(WhoseRouter::Roots) && self.root_reads_message_of(agent) {
            WhoseRouter::Roots
        } else {
            return None;
        };
        self.is_message_routable().then_some(whose)
    }

    /// A router is asked only at the start of a run, before anything else has happened.
    fn is_message_routable(&self) -> bool {
        let run = self.run();
        let is_at_start = run.route.path.len() == 1 && run.steps.is_empty() && run.calls.is_empty();
        let is_forced = run.options().alone || run.options().tool_choice != ToolChoice::Auto;
        let has_files = !run.request.question.attachments.is_empty();

        // Such a message is about what was pending, whatever else it mentions.
        let earlier_run = self.thread().runs().iter().nth_back(1);
        let has_ended_a_wait = earlier_run.is_some_and(|run| run.result.was_left_waiting);

        is_at_start && !is_forced && !has_files && !has_ended_a_wait && !run.route.is_audited
    }

    /// Returns whether the root's router may take the run's message from `agent`.
    fn root_reads_message_of(&self, agent: &Member) -> bool {
        let root = self.root();
        let reads_later_messages = root
            .spec
            .router
            .is_some_and(|router| router.reads_later_messages);
        if !reads_later_messages || agent.index == root.index || self.role.is_delegate() {
            return false;
        }

        let request = &self.run().request;
        !request.is_directed && request.joined.is_empty() && !self.has_unfinished_business()
    }

    /// Returns whether the acting agent still owes an answer, or does not know what a call did.
    fn has_unfinished_business(&self) -> bool {
        let thread = self.thread();
        let was_cut_short = thread.runs().iter().nth_back(1).is_some_and(|earlier| {
            matches!(
                earlier.status,
                Status::Cancelled | Status::Failed | Status::TurnLimit
            )
        });
        was_cut_short || thread.ledger.incidents().next().is_some()
    }

    pub(super) fn ask_router(&mut self, agent: &'t Member, whose: WhoseRouter) -> Progress {
        self.agent_cache.last_asked_router = Some(whose);

        let ways = self.ways(agent, whose);
        let holder = match whose {
            WhoseRouter::Own => None,
            WhoseRouter::Roots if ways.is_empty() => return Ok(Next::Continue),
            WhoseRouter::Roots => Some(agent.id().clone()),
        };
        let call = RouterCall {
            agent: self.router_owner(agent, whose).index,
            holder,
            message: self.question().text.clone(),
            has_earlier_messages: self.thread().transcript.visibility().len() > 1,
            handoffs: ways.iter().map(|way| way.receiver().clone()).collect(),
        };
        self.perform(Effect::Route(call), Awaiting::RouterChoice(whose))
    }

    fn router_owner(&self, agent: &'t Member, whose: WhoseRouter) -> &'t Member {
        match whose {
            WhoseRouter::Own => agent,
            WhoseRouter::Roots => self.root(),
        }
    }

    // The ways that a router can take.

    /// Returns the way to each agent that a router may choose. A direct way is preferred.
    fn ways(&self, agent: &'t Member, whose: WhoseRouter) -> Vec<Way<'t>> {
        let direct = self.routable_handoffs(agent).into_iter().map(|first| Way {
            first,
            onward: None,
        });
        if whose == WhoseRouter::Own {
            return direct.collect();
        }

        // No agent has had the message yet but this one, so of the loop rules only the limit on
        // transfers can refuse a way.
        if self.max_handoffs(agent) == 0 {
            return Vec::new();
        }
        let root = self.root();
        let (to_root, mut ways): (Vec<Way>, Vec<Way>) =
            direct.partition(|way| way.receiver() == root.id());

        if let Some(back) = to_root.first()
            && self.max_handoffs(root) > 1
        {
            for onward in self.routable_handoffs(root) {
                let is_new = ways.iter().all(|way| way.receiver() != onward.to());
                if is_new && onward.to() != agent.id() {
                    ways.push(Way {
                        first: back.first,
                        onward: Some(onward),
                    });
                }
            }
        }
        ways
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

    // The choice.

    /// Logs the router's transfer call. Without a choice that can be taken, the model decides.
    pub(super) fn on_router_choice(
        &mut self,
        whose: WhoseRouter,
        choice: Option<RouterChoice>,
    ) -> Progress {
        let agent = self.acting()?;
        let owner = self.router_owner(agent, whose);
        let Some(choice) = choice else {
            return self.leave_to_model(owner, None);
        };
        let ways = self.ways(agent, whose);
        let Some(way) = ways.iter().find(|way| *way.receiver() == choice.to) else {
            return self.leave_to_model(owner, None);
        };

        // JSON has no way to write a number that is not finite.
        let confidence = choice.confidence.filter(|number| number.is_finite());
        if choice.is_audit {
            let to = choice.to;
            return self.leave_to_model(owner, Some(Audit { to, confidence }));
        }
        self.record_and_continue(Entry::Routed {
            call: ToolCall::new(CALL_ID, way.first.tool.name.clone(), "{}"),
            by: Mover::Router,
            confidence,
            onward: way.onward.map(|handoff| handoff.to().clone()),
        })
    }

    /// Logs what is needed to learn from the model's decision, if anyone is to learn from it.
    fn leave_to_model(&mut self, owner: &Member, audit: Option<Audit>) -> Progress {
        let learns = owner.spec.router.is_some_and(|router| router.learns);
        if !learns && audit.is_none() {
            return Ok(Next::Continue);
        }
        let handoffs = owner.handoffs.iter();
        self.record_and_continue(Entry::LeftToModel {
            router: owner.id().clone(),
            agents: handoffs.map(|handoff| handoff.to().clone()).collect(),
            audit,
        })
    }

    /// Returns the handoff that the root is to take, if a router's way has just led to the root.
    ///
    /// If that handoff has closed in the meantime, the root's model decides.
    pub(super) fn onward_handoff(&self, agent: &'t Member) -> Option<&'t Handoff> {
        let receiver = self.run().route.onward.as_ref()?;
        if agent.index != self.root().index {
            return None;
        }
        let mut handoffs = self.routable_handoffs(agent).into_iter();
        handoffs.find(|handoff| handoff.to() == receiver)
    }

    pub(super) fn route_onward(&mut self, handoff: &Handoff) -> Progress {
        self.record_and_continue(Entry::Routed {
            call: ToolCall::new(ONWARD_CALL_ID, handoff.tool.name.clone(), "{}"),
            by: Mover::Router,
            confidence: self.run().route.confidence,
            onward: None,
        })
    }
}
