//! Random teams and random model replies, each determined by a seed.
//!
//! The order of the draws decides what a seed gives. Adding, removing or moving a draw changes
//! every case that the property tests and the simulation cover.

use std::hash::{DefaultHasher, Hash, Hasher};

use fastrand::Rng;
use handover::{
    AfterAnswer, Agent, Error, Filter, Handoff, Message, MixedCalls, Model, Outcome, Reply,
    Request, Team, TeamBuilder, Tool,
};

/// A `Narrowing` says which filter a handoff has, in a form that a test can copy and inspect.
///
/// All variants but the last stand for the [`Filter`] of the same name.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Narrowing {
    All,
    Last(usize),
    LastUser,
    NoTools,
    /// A filter function that drops every message of an assistant.
    NoAssistants,
}

impl Narrowing {
    /// Gives a handoff this filter.
    pub fn on(self, handoff: Handoff) -> Handoff {
        match self {
            Self::All => handoff,
            Self::Last(count) => handoff.view(Filter::Last(count)),
            Self::LastUser => handoff.view(Filter::LastUser),
            Self::NoTools => handoff.view(Filter::NoTools),
            Self::NoAssistants => handoff.filter(|history| {
                history.retain(|message| !matches!(message, Message::Assistant(_)));
            }),
        }
    }
}

/// An `Edge` describes one handoff of a random team.
#[derive(Debug)]
pub struct Edge {
    pub from: String,
    pub to: String,
    pub narrowing: Narrowing,
}

/// A `RandomTeam` is a team together with the choices that a test needs to predict its views.
pub struct RandomTeam {
    pub team: Team,
    /// Every handoff of the team.
    pub edges: Vec<Edge>,
    /// The agents that give the thread back to the root once they have answered.
    pub returning: Vec<String>,
}

/// Creates a team of two to five agents, each of which has all of `tools`.
///
/// The agents are named `a0`, `a1` and so on, and `a0` is the root. A run has at most eight turns
/// and four transfers.
pub fn team(seed: u64, model: impl Into<Model>, tools: &[Tool]) -> RandomTeam {
    let mut rng = Rng::with_seed(seed);
    let size = rng.usize(2..6);
    let mut builder = draw_settings(&mut rng, Team::builder(model));
    let mut edges = Vec::new();
    let mut returning = Vec::new();

    for sender in 0..size {
        let id = agent_id(sender);
        let mut agent = Agent::new(&id);
        for tool in tools {
            agent = agent.tool(tool.clone());
        }

        for receiver in 0..size {
            if let Some(edge) = draw_edge(&mut rng, sender, receiver) {
                agent = agent.handoff(draw_handoff(&mut rng, &edge));
                edges.push(edge);
            }
        }

        let is_root = sender == 0;
        if is_root && one_in(&mut rng, 4) {
            agent = agent.must_route().fallback("a1");
        }
        if !is_root && one_in(&mut rng, 4) {
            agent = agent.after_answer(AfterAnswer::Return);
            returning.push(id);
        }
        builder = builder.agent(agent);
    }

    RandomTeam {
        team: builder.build().unwrap(),
        edges,
        returning,
    }
}

fn agent_id(index: usize) -> String {
    format!("a{index}")
}

/// Draws the limits and policies that hold for the whole team.
fn draw_settings(rng: &mut Rng, builder: TeamBuilder) -> TeamBuilder {
    let mixed_calls = if one_in(rng, 5) {
        MixedCalls::Refuse
    } else {
        MixedCalls::Settle
    };
    let max_turns = rng.usize(3..9);
    let max_handoffs = rng.usize(1..5);
    let show_transfers = one_in(rng, 5);

    builder
        .mixed_calls(mixed_calls)
        .max_turns(max_turns)
        .max_handoffs(max_handoffs)
        .show_transfers(show_transfers)
}

/// Draws whether one agent has a handoff to another, and if so with which filter.
fn draw_edge(rng: &mut Rng, sender: usize, receiver: usize) -> Option<Edge> {
    if receiver == sender {
        return None;
    }
    // Each agent has a handoff to the next one, so that the root can reach them all.
    let is_optional = receiver != sender + 1;
    if is_optional && rng.bool() {
        return None;
    }

    let count = rng.usize(..5);
    let narrowings = [
        Narrowing::All,
        Narrowing::All,
        Narrowing::Last(count),
        Narrowing::LastUser,
        Narrowing::NoTools,
        Narrowing::NoAssistants,
    ];
    Some(Edge {
        from: agent_id(sender),
        to: agent_id(receiver),
        narrowing: pick(rng, &narrowings),
    })
}

/// Creates the handoff that `edge` describes, and draws its other options.
fn draw_handoff(rng: &mut Rng, edge: &Edge) -> Handoff {
    let mut handoff = edge.narrowing.on(Handoff::to(&edge.to));
    if rng.bool() {
        handoff = handoff.hand_back();
    }
    if one_in(rng, 6) {
        handoff = handoff.needs_approval();
    }
    handoff
}

/// Returns the reply of a careless model, which uses one input token.
///
/// The reply may be empty, call a tool that does not exist, cut its arguments short, make a call
/// twice, and omit or repeat the ids of its calls. These choices depend only on the seed and on the
/// shape of the request, so a request that is repeated gets them again. `mark` makes the reply's
/// text and arguments unique.
pub fn reply(seed: u64, request: &Request<'_>, mark: &str) -> Reply {
    let mut rng = rng_for_request(seed, request);
    let call_count = pick(&mut rng, &[0, 0, 1, 1, 1, 2, 3]);

    // Most answers have text, and most replies with calls have none.
    let chances_in_eight = if call_count == 0 { 7 } else { 2 };
    let has_text = rng.u8(..8) < chances_in_eight;
    let text = if has_text { mark } else { "" };

    let mut reply = Reply::say(text).using(1, 0);
    for index in 0..call_count {
        let tool = draw_tool_name(&mut rng, request);
        let arguments = draw_arguments(&mut rng, mark, index);
        let id = pick(&mut rng, &["", "same", "same", "other"]);

        reply = reply.and_call(tool, arguments);
        reply.message.calls[index].id = id.into();
    }

    if call_count > 0 && one_in(&mut rng, 8) {
        let twin = reply.message.calls[0].clone();
        reply.message.calls.push(twin);
    }
    reply
}

/// Creates a generator from the seed, the acting agent, the number of messages and the question.
fn rng_for_request(seed: u64, request: &Request<'_>) -> Rng {
    let mut hasher = DefaultHasher::new();
    seed.hash(&mut hasher);
    request.agent.hash(&mut hasher);
    request.messages.len().hash(&mut hasher);
    request.question().hash(&mut hasher);
    Rng::with_seed(hasher.finish())
}

/// Draws one of the tools and transfers on offer, or sometimes a name that is not on offer.
fn draw_tool_name<'a>(rng: &mut Rng, request: &'a Request<'_>) -> &'a str {
    if one_in(rng, 10) || request.tools.is_empty() {
        return "no such tool";
    }
    pick(rng, &request.tool_names())
}

/// Draws arguments that no other call has, or sometimes JSON that is cut short.
fn draw_arguments(rng: &mut Rng, mark: &str, index: usize) -> String {
    if one_in(rng, 10) {
        return r#"{"cut"#.to_owned();
    }
    // The property tests trace each word that starts with `#`, and arguments are not traced.
    let label = mark.replace('#', "");
    format!(r#"{{"n": "{label}{index}"}}"#)
}

/// Returns true once in `n` draws, on average.
fn one_in(rng: &mut Rng, n: u8) -> bool {
    rng.u8(..n) == 0
}

/// Draws one of the choices. A choice that is listed twice is twice as likely.
fn pick<T: Copy>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())]
}

/// Returns the outcome of a random run, even if the run failed.
///
/// A careless model may make a run fail, but the engine must never refuse to start one. A refusal
/// has no outcome, and causes a panic that names the seed.
#[track_caller]
pub fn outcome_of(seed: u64, result: Result<Outcome, Error>) -> Outcome {
    match result {
        Ok(outcome) => outcome,
        Err(error) => match error.outcome() {
            Some(outcome) => outcome.clone(),
            None => panic!("seed {seed}: the run was refused: {error}"),
        },
    }
}
