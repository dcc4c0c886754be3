//! Decides what past runs teach the team as it is today.
//!
//! A run no longer fits if it went to an agent that is gone, or if the models could not yet choose
//! an agent that has come since. That agent's messages then went elsewhere.

use handover_core::{Name, Text};

use super::runs::{PastRun, RouterNote};
use crate::router::Traffic;

/// A stored message, and where it belongs.
#[derive(Debug, PartialEq)]
pub(super) struct Message {
    pub text: Text,
    /// The agent that held the thread, unless that was the router's own.
    pub holder: Option<Name>,
    pub verdict: Verdict,
    /// The agent that the router would have chosen, if this was an audit.
    pub audited: Option<Name>,
}

/// What the models made of a message.
#[derive(Debug, PartialEq)]
pub(super) enum Verdict {
    /// They gave it to this agent, or left it there.
    Agent(Name),
    /// The router's own agent answered it.
    NoAgent,
    /// They were not asked, because a router decided.
    NotAsked,
}

/// `Labelled` holds all that a lesson depends on.
#[derive(Default, PartialEq)]
pub(super) struct Labelled {
    /// The agents that the router may choose.
    pub handoffs: Vec<Name>,
    /// The messages, with the newest first.
    pub messages: Vec<Message>,
}

impl Labelled {
    pub fn new(mut runs: Vec<&PastRun>, traffic: &Traffic) -> Self {
        let lacks_an_agent = |run: &PastRun| {
            own_note(run, traffic).is_some_and(|note| !offers_all_handoffs(note, traffic))
        };
        let outdated = runs.iter().filter(|run| lacks_an_agent(run));
        let last_outdated = outdated.map(|run| run.at).max();

        // A run with no note was routed by the router, or before there was one. Its age must tell.
        runs.retain(|run| match own_note(run, traffic) {
            Some(_) => !lacks_an_agent(run),
            None => Some(run.at) > last_outdated,
        });
        Self {
            handoffs: traffic.handoffs.clone(),
            messages: runs.iter().filter_map(|run| label(run, traffic)).collect(),
        }
    }
}

fn own_note<'a>(run: &'a PastRun, traffic: &Traffic) -> Option<&'a RouterNote> {
    let mut notes = run.notes.iter();
    notes.find(|note| traffic.ids.get(&note.router) == Some(&traffic.agent))
}

fn offers_all_handoffs(note: &RouterNote, traffic: &Traffic) -> bool {
    let offered: Vec<&Name> = note
        .agents
        .iter()
        .filter_map(|agent| traffic.ids.get(agent))
        .collect();
    traffic
        .handoffs
        .iter()
        .all(|agent| offered.contains(&agent))
}

/// Returns what a run teaches, unless it does not concern the router or names an agent that is gone.
fn label(run: &PastRun, traffic: &Traffic) -> Option<Message> {
    let path: Option<Vec<&Name>> = run
        .path
        .iter()
        .map(|agent| traffic.ids.get(agent))
        .collect();
    let path = path?;

    let holder = match path[0] {
        own if *own == traffic.agent => None,
        other if traffic.holders.contains(other) => Some(other.clone()),
        _ => return None,
    };

    // An agent may have passed the message on to one of its own helpers, which the router cannot choose.
    let mut backwards = path.into_iter().rev();
    let last =
        backwards.find(|&agent| *agent == traffic.agent || traffic.handoffs.contains(agent))?;
    let verdict = if run.is_by_router {
        Verdict::NotAsked
    } else if *last != traffic.agent {
        Verdict::Agent(last.clone())
    } else if traffic.ids.get(run.path.last()?) == Some(&traffic.agent) {
        Verdict::NoAgent
    } else {
        // The message took a handoff that the router's agent no longer has.
        return None;
    };

    let audited = own_note(run, traffic).and_then(|note| note.audited.as_ref());
    Some(Message {
        text: run.message.clone(),
        holder,
        verdict,
        audited: audited.and_then(|agent| traffic.ids.get(agent)).cloned(),
    })
}
