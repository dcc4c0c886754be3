//! The numbers of a report, and how they add up.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::reply::Usage;
use crate::thread::add_costs;

/// `Figures` describe some runs, or one agent's part in them.
///
/// How a run ended counts for the agent that acted last.
#[derive(Clone, Debug, Default, PartialEq, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Figures {
    /// The number of runs. A run counts once for each agent that had a part in it.
    pub runs: u64,
    /// The runs that failed, and have not been resumed with success.
    pub failed: u64,
    /// The runs that used up their turns.
    pub turn_limit: u64,
    /// The runs that a guardrail stopped.
    pub blocked: u64,
    /// The runs that ended with a person.
    pub with_human: u64,
    /// The runs in which the conversation came back to an agent that had passed it on.
    pub bounced: u64,
    /// The calls to models, those of delegates and guardrails included.
    pub model_calls: u64,
    /// The tokens of those calls.
    pub usage: Usage,
    /// The cost of the models that have a price, if any has one.
    pub cost: Option<f64>,
    /// How long users waited for the first word. It counts for the agent that said it.
    pub first_word: Option<Waits>,
    /// What happened in the course of the runs.
    #[serde(flatten)]
    pub counts: Counts,
}

/// `Counts` say how often things happened in the course of runs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Counts {
    /// The calls for which a tool ran. Transfers and tasks for delegates are not among them.
    pub tool_calls: u64,
    /// Those of the calls that failed or timed out.
    pub tool_errors: u64,
    /// The calls that waited for an operator.
    pub approvals: Decisions,
    /// The calls that waited for the user.
    pub confirmations: Decisions,
    /// The transfers that a rule, a guardrail, a person or an arrival tool refused.
    pub refused_transfers: u64,
    /// The transfers that a router made, each in place of a model call.
    pub model_calls_saved: u64,
    /// The failures after which the run was resumed.
    pub resumed_failures: u64,
}

/// `Decisions` count the calls that waited for someone, and how those were decided.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Decisions {
    /// The calls that waited. Some may still wait, or have been cancelled.
    pub asked: u64,
    /// The calls that were approved.
    pub approved: u64,
    /// The calls that were denied, or that waited for too long.
    pub denied: u64,
}

/// `Waits` describe how long users waited.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Waits {
    /// The number of runs that were timed.
    pub runs: u64,
    /// Half of the waits took at most this many milliseconds.
    pub median_ms: u64,
    /// 95% of the waits took at most this many milliseconds.
    pub p95_ms: u64,
}

/// A `Sum` is figures that are still being added to.
#[derive(Default)]
pub(super) struct Sum {
    figures: Figures,
    /// Percentiles do not add up, so each wait is kept until the end.
    waits_ms: Vec<u64>,
}

impl Sum {
    pub fn add(&mut self, figures: &Figures, wait_ms: Option<u64>) {
        self.figures.add(figures);
        self.waits_ms.extend(wait_ms);
    }

    pub fn merge(&mut self, other: &Self) {
        self.figures.add(&other.figures);
        self.waits_ms.extend(&other.waits_ms);
    }

    pub fn finish(mut self) -> Figures {
        self.figures.first_word = Waits::of(&mut self.waits_ms);
        self.figures
    }
}

impl Figures {
    /// Adds all of another's figures but the waits.
    pub(super) fn add(&mut self, other: &Self) {
        add(&mut self.runs, other.runs);
        add(&mut self.failed, other.failed);
        add(&mut self.turn_limit, other.turn_limit);
        add(&mut self.blocked, other.blocked);
        add(&mut self.with_human, other.with_human);
        add(&mut self.bounced, other.bounced);
        add(&mut self.model_calls, other.model_calls);
        self.usage = self.usage + other.usage;
        self.cost = add_costs(self.cost, other.cost);
        self.counts.add(&other.counts);
    }
}

impl Counts {
    fn add(&mut self, other: &Self) {
        add(&mut self.tool_calls, other.tool_calls);
        add(&mut self.tool_errors, other.tool_errors);
        self.approvals.add(&other.approvals);
        self.confirmations.add(&other.confirmations);
        add(&mut self.refused_transfers, other.refused_transfers);
        add(&mut self.model_calls_saved, other.model_calls_saved);
        add(&mut self.resumed_failures, other.resumed_failures);
    }
}

impl Decisions {
    fn add(&mut self, other: &Self) {
        add(&mut self.asked, other.asked);
        add(&mut self.approved, other.approved);
        add(&mut self.denied, other.denied);
    }
}

impl Waits {
    fn of(waits_ms: &mut [u64]) -> Option<Self> {
        if waits_ms.is_empty() {
            return None;
        }
        Some(Self {
            runs: waits_ms.len() as u64,
            median_ms: percentile(waits_ms, 50),
            p95_ms: percentile(waits_ms, 95),
        })
    }
}

/// Returns the least of the values that this percentage of them does not exceed.
fn percentile(values: &mut [u64], percent: usize) -> u64 {
    let rank = (values.len() * percent).div_ceil(100);
    let (_, value, _) = values.select_nth_unstable(rank - 1);
    *value
}

/// Adds to a total without overflowing, since an imported log can claim any number.
pub(super) fn add(total: &mut u64, more: u64) {
    *total = total.saturating_add(more);
}
