//! What a report needs of one run, in the form in which a store keeps it.
//!
//! A tally holds ids and numbers, and nothing that anyone wrote. Its encoding has no field names,
//! which is what makes it quick to read. So once it is released, another shape must be another
//! variant of [`Subject`].

use serde::{Deserialize, Serialize};

use crate::log::Timestamp;
use crate::outcome::Status;
use crate::reply::Usage;
use crate::report::DelegationCount;
use crate::report::figures::{Counts, Figures, add};
use crate::report::period::LATEST_TIME;
use crate::text::Name;
use crate::thread::{Activity, FirstWord, RunState, ThreadState, add_costs, find_or_push};

/// Most tallies fit in this many bytes.
const USUAL_BYTES: usize = 256;

/// A `Tally` is what a report needs of one run. It is derived from the log.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Tally {
    /// The run's index in its thread. A tally replaces an earlier one with the same number.
    pub number: usize,
    /// When the run began.
    pub at: Timestamp,
    /// The figures, which only a [`ReportBuilder`](super::ReportBuilder) reads.
    pub body: Vec<u8>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Body {
    pub thread: Name,
    pub at: Timestamp,
    pub subject: Subject,
}

/// What a tally is about. One that is about no run has the number that the next run will have.
#[derive(Serialize, Deserialize)]
pub(super) enum Subject {
    Run(RunTally),
    /// The thread has only imported messages.
    Import,
    /// The rest of the log cannot be read.
    Unreadable,
}

#[derive(Serialize, Deserialize)]
pub(super) struct RunTally {
    pub team_version: Option<Name>,
    pub status: Status,
    pub path: Vec<Name>,
    pub has_bounced: bool,
    pub was_taken_over: bool,
    pub models: Vec<Name>,
    pub agents: Vec<AgentTally>,
    pub delegations: Vec<DelegationCount>,
}

/// One agent's part in a run.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct AgentTally {
    pub id: Name,
    model_calls: u64,
    usage: Usage,
    cost: Option<f64>,
    /// How long the user waited, if this agent said the first word.
    pub wait_ms: Option<u64>,
    counts: Counts,
}

impl ThreadState {
    /// Returns the tallies that the records from the index `from` on may have changed, given the
    /// thread's id.
    pub fn tallies(&self, thread: &str, from: usize) -> Vec<Tally> {
        let activities = self.activities();
        if activities.is_empty() && !self.is_empty() {
            return vec![Tally::new(thread, 0, self.updated_at, Subject::Import)];
        }

        // A record can change only the latest run.
        let begun = activities.partition_point(|activity| activity.first_record <= from);
        let changed = self.runs().iter().zip(activities).enumerate();

        let mut tallies = Vec::new();
        for (number, (run, activity)) in changed.skip(begun.saturating_sub(1)) {
            let previous = self.runs()[..number].last();
            let subject = Subject::Run(RunTally::of(run, activity, previous));
            tallies.push(Tally::new(thread, number, activity.started_at, subject));
        }
        tallies
    }

    /// Returns the tallies of a thread whose log could be read only this far.
    pub fn tallies_of_unreadable_log(&self, thread: &str) -> Vec<Tally> {
        let number = self.runs().len();
        let mut tallies = self.tallies(thread, 0);
        tallies.truncate(number);

        // No one knows when the rest happened, so it concerns every period.
        tallies.push(Tally::new(thread, number, LATEST_TIME, Subject::Unreadable));
        tallies
    }
}

impl Tally {
    fn new(thread: &str, number: usize, at: Timestamp, subject: Subject) -> Self {
        let at = at.min(LATEST_TIME);
        let body = Body {
            thread: thread.into(),
            at,
            subject,
        };
        let encoded = postcard::to_extend(&body, Vec::with_capacity(USUAL_BYTES));
        Self {
            number,
            at,
            body: encoded.expect("a tally holds only names, numbers and lists"),
        }
    }
}

impl Body {
    pub fn decode(bytes: &[u8]) -> Option<Self> {
        postcard::from_bytes(bytes).ok()
    }
}

impl RunTally {
    fn of(run: &RunState, activity: &Activity, previous: Option<&RunState>) -> Self {
        let is_sent_back = previous.is_some_and(|previous| undoes_last_transfer(run, previous));
        let mut tally = Self {
            team_version: activity.team_version.clone(),
            status: activity.status,
            path: run.route.path.clone(),
            has_bounced: activity.has_revisited || is_sent_back,
            was_taken_over: activity.was_taken_over,
            models: Vec::new(),
            agents: Vec::with_capacity(run.route.path.len()),
            delegations: activity.delegations.clone(),
        };

        for id in &run.route.path {
            tally.agent(id);
        }
        for (id, counts) in &activity.counts {
            tally.agent(id).counts = *counts;
        }
        if let FirstWord::Spoken { agent, wait_ms } = &activity.first_word {
            tally.agent(agent).wait_ms = Some(*wait_ms);
        }

        // The outcome has its usage from the same place, so the two cannot differ.
        for spend in run.spending().into_totals() {
            let agent = tally.agent(&spend.agent);
            add(&mut agent.model_calls, spend.calls);
            agent.usage = agent.usage + spend.usage;
            agent.cost = add_costs(agent.cost, spend.cost);
            if !tally.models.contains(&spend.model) {
                tally.models.push(spend.model);
            }
        }
        tally
    }

    /// Returns an agent's part, and lists the agent if it is not listed yet.
    fn agent(&mut self, id: &Name) -> &mut AgentTally {
        let create = || AgentTally {
            id: id.clone(),
            ..AgentTally::default()
        };
        find_or_push(&mut self.agents, |agent| agent.id == *id, create)
    }

    /// Returns the figures of one agent's part in the run.
    pub fn figures_of(&self, agent: &AgentTally) -> Figures {
        let is_last = self.path.last() == Some(&agent.id);
        let ended_as = |status| u64::from(is_last && self.status == status);
        Figures {
            runs: 1,
            failed: ended_as(Status::Failed),
            turn_limit: ended_as(Status::TurnLimit),
            blocked: ended_as(Status::Blocked),
            with_human: ended_as(Status::WithHuman),
            bounced: u64::from(is_last && self.has_bounced),
            model_calls: agent.model_calls,
            usage: agent.usage,
            cost: agent.cost,
            first_word: None,
            counts: agent.counts,
        }
    }
}

/// Returns whether a run led straight back along the transfer that the run before it ended with.
fn undoes_last_transfer(run: &RunState, previous: &RunState) -> bool {
    let ([.., sender, receiver], [from, to]) = (&previous.route.path[..], &run.route.path[..])
    else {
        return false;
    };
    // It is no bounce if a caller names the agent, or if a person hands the thread back.
    let is_by_agents = !run.request.is_directed && previous.status != Status::WithHuman;
    is_by_agents && from == receiver && to == sender
}
