//! The figures of an evaluation.

use std::collections::BTreeSet;

use handover::{Example, Judged, Mover};
use serde::Serialize;
use serde_json::{Map, Value};

/// The figures of a whole evaluation, in the shape that `--json` prints.
///
/// A share is `None` if there are no cases to take it of.
#[derive(Serialize)]
pub struct Report<'a> {
    /// The share of all cases that went where they should.
    pub accuracy: Option<f64>,
    /// The share of the router's choices that were right.
    pub router_precision: Option<f64>,
    /// The share that the router decided of the cases that should go to another agent.
    pub router_coverage: Option<f64>,
    /// The number of transfers that the router made, each in place of a model call.
    pub model_calls_saved: usize,
    /// The figures of the later turns, if the cases are conversations.
    #[serde(flatten)]
    pub later_turns: Option<LaterTurns>,
    /// The number of cases whose run failed.
    pub failed: usize,
    /// The figures of each agent, in alphabetical order and with `none` last.
    pub agents: Vec<AgentReport<'a>>,
    /// The result of each case.
    pub rows: &'a [Judged],
}

impl<'a> Report<'a> {
    /// Computes the figures from the results of the cases.
    pub fn new(rows: &'a [Judged]) -> Self {
        let all = select(rows, |_| true);
        let by_router = select(rows, is_by_router);
        let in_scope = select(rows, needs_a_move);
        let failed = select(rows, |row| row.error.is_some());

        let labels = labels(rows);
        let agents = labels
            .iter()
            .map(|agent| AgentReport::new(agent, &labels, rows))
            .collect();

        Self {
            accuracy: share(&all, Judged::is_right),
            router_precision: share(&by_router, Judged::is_right),
            router_coverage: share(&in_scope, is_by_router),
            model_calls_saved: rows.iter().map(|row| row.calls_saved).sum(),
            later_turns: LaterTurns::new(rows),
            failed: failed.len(),
            agents,
            rows,
        }
    }
}

/// What the router did with the messages that a specialist held.
#[derive(Serialize)]
pub struct LaterTurns {
    /// The number of those messages that belong to another specialist.
    pub changes: usize,
    /// The number of changes that the router moved to the right agent.
    pub changes_caught: usize,
    /// The number of its moves that were wrong.
    pub false_moves: usize,
}

impl LaterTurns {
    fn new(rows: &[Judged]) -> Option<Self> {
        let later = select(rows, |row| row.from.is_some());
        if later.is_empty() {
            return None;
        }

        let moves = later.iter().filter(|row| is_by_router(row));
        let right_moves = moves.clone().filter(|row| row.is_right()).count();
        Some(Self {
            changes: later.iter().filter(|row| needs_a_move(row)).count(),
            changes_caught: right_moves,
            false_moves: moves.count() - right_moves,
        })
    }
}

/// The figures of one agent.
#[derive(Serialize)]
pub struct AgentReport<'a> {
    /// The agent's id, or `none`.
    pub agent: &'a str,
    /// The number of cases that the agent should get.
    pub cases: usize,
    /// The share of the cases that the agent got which it should have got.
    pub precision: Option<f64>,
    /// The share of the cases that the agent should get which it did get.
    pub recall: Option<f64>,
    /// The number of this agent's cases that went to each agent.
    pub confusion: Map<String, Value>,
}

impl<'a> AgentReport<'a> {
    fn new(agent: &'a str, labels: &[&str], rows: &[Judged]) -> Self {
        let expected = select(rows, |row| row.expected == agent);
        let received = select(rows, |row| row.destination() == agent);

        let mut confusion = Map::new();
        for &label in labels {
            let went_there = expected.iter().filter(|row| row.destination() == label);
            confusion.insert(label.to_owned(), went_there.count().into());
        }

        Self {
            agent,
            cases: expected.len(),
            precision: share(&received, Judged::is_right),
            recall: share(&expected, Judged::is_right),
            confusion,
        }
    }
}

/// Returns whether a case belongs to a specialist that does not have the conversation yet.
fn needs_a_move(row: &Judged) -> bool {
    row.expected != Example::NO_AGENT && row.from.as_ref() != Some(&row.expected)
}

fn is_by_router(row: &Judged) -> bool {
    row.by == Some(Mover::Router)
}

/// Returns each agent that a case went to or should go to, in alphabetical order with `none` last.
fn labels(rows: &[Judged]) -> Vec<&str> {
    let mut distinct = BTreeSet::new();
    for row in rows {
        distinct.insert(row.expected.as_str());
        distinct.insert(row.destination());
    }

    let has_no_agent = distinct.remove(Example::NO_AGENT);
    let mut labels = Vec::from_iter(distinct);
    if has_no_agent {
        labels.push(Example::NO_AGENT);
    }
    labels
}

fn select(rows: &[Judged], condition: impl Fn(&Judged) -> bool) -> Vec<&Judged> {
    rows.iter().filter(|row| condition(row)).collect()
}

/// Returns the share of `rows` that meet `condition`, or `None` if there are no rows.
fn share(rows: &[&Judged], condition: fn(&Judged) -> bool) -> Option<f64> {
    if rows.is_empty() {
        return None;
    }
    let matching = rows.iter().filter(|row| condition(row)).count();
    Some(matching as f64 / rows.len() as f64)
}
