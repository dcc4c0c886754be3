//! Random teams with a random model, from a seed.

use std::hash::{DefaultHasher, Hash, Hasher};

use fastrand::Rng;
use handover::{
    AfterAnswer, Agent, Filter, Handoff, Message, MixedCalls, Model, Reply, Request, Team, Tool,
};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Narrowing {
    All,
    Last(usize),
    LastUser,
    NoTools,
    /// A function that drops what assistants said.
    NoAssistants,
}

#[derive(Debug)]
pub struct Edge {
    pub from: String,
    pub to: String,
    pub narrowing: Narrowing,
}

pub struct RandomTeam {
    pub team: Team,
    pub edges: Vec<Edge>,
    pub returning: Vec<String>,
}

/// The root is `a0`. Every agent has all the tools.
pub fn team(seed: u64, model: impl Into<Model>, tools: &[Tool]) -> RandomTeam {
    let mut rng = Rng::with_seed(seed);
    let ids: Vec<_> = (0..rng.usize(2..6))
        .map(|number| format!("a{number}"))
        .collect();
    let mixed = if rng.u8(..5) == 0 {
        MixedCalls::Refuse
    } else {
        MixedCalls::Settle
    };
    let mut team = Team::builder(model)
        .max_turns(rng.usize(3..9))
        .max_handoffs(rng.usize(1..5))
        .mixed_calls(mixed)
        .show_transfers(rng.u8(..5) == 0);
    let (mut edges, mut returning) = (Vec::new(), Vec::new());
    for (index, id) in ids.iter().enumerate() {
        let mut agent = tools.iter().cloned().fold(Agent::new(id), Agent::tool);
        for (other, to) in ids.iter().enumerate() {
            if other == index || other != index + 1 && rng.bool() {
                continue;
            }
            let narrowing = [
                Narrowing::All,
                Narrowing::All,
                Narrowing::Last(rng.usize(..5)),
                Narrowing::LastUser,
                Narrowing::NoTools,
                Narrowing::NoAssistants,
            ][rng.usize(..6)];
            let edge = narrowing.on(Handoff::to(to));
            let edge = if rng.bool() { edge.hand_back() } else { edge };
            agent = agent.handoff(if rng.u8(..6) == 0 {
                edge.needs_approval()
            } else {
                edge
            });
            edges.push(Edge {
                from: id.clone(),
                to: to.clone(),
                narrowing,
            });
        }
        if index == 0 && rng.u8(..4) == 0 {
            agent = agent.must_route().fallback("a1");
        }
        if index > 0 && rng.u8(..4) == 0 {
            agent = agent.after_answer(AfterAnswer::Return);
            returning.push(id.clone());
        }
        team = team.agent(agent);
    }
    RandomTeam {
        team: team.build().unwrap(),
        edges,
        returning,
    }
}

impl Narrowing {
    pub fn on(self, edge: Handoff) -> Handoff {
        match self {
            Self::All => edge,
            Self::Last(count) => edge.view(Filter::Last(count)),
            Self::LastUser => edge.view(Filter::LastUser),
            Self::NoTools => edge.view(Filter::NoTools),
            Self::NoAssistants => {
                edge.filter(|history| history.retain(|it| !matches!(it, Message::Assistant(_))))
            }
        }
    }
}

/// A reply that depends only on the seed and the shape of the request, so a request that is repeated gets it again.
/// `mark` makes its text and arguments unique.
pub fn reply(seed: u64, request: &Request<'_>, mark: &str) -> Reply {
    let mut hasher = DefaultHasher::new();
    (
        seed,
        &request.agent,
        request.messages.len(),
        request.question(),
    )
        .hash(&mut hasher);
    let mut rng = Rng::with_seed(hasher.finish());
    let calls = [0, 0, 1, 1, 1, 2, 3][rng.usize(..7)];
    let mut reply = Reply::say(if rng.u8(..8) < if calls == 0 { 7 } else { 2 } {
        mark
    } else {
        ""
    })
    .using(1, 0);
    for index in 0..calls {
        let tool = if rng.u8(..10) == 0 {
            "no such tool"
        } else {
            request.tool_names()[rng.usize(..request.tools.len())]
        };
        let arguments = if rng.u8(..10) == 0 {
            "{\"cut".into()
        } else {
            format!(r#"{{"n": "{}{index}"}}"#, mark.replace('#', ""))
        };
        reply = reply.and_call(tool, arguments);
        reply.message.calls[index].id = ["", "same", "same", "other"][rng.usize(..4)].into();
    }
    reply
}
