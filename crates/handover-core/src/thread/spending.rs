//! What a run has spent on models.

use crate::outcome::Spend;
use crate::reply::Usage;

/// Tokens and cost, with one total for each pair of an agent and a model.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Spending {
    totals: Vec<Spend>,
}

impl Spending {
    pub fn add(&mut self, spend: &Spend) {
        let is_same_pair =
            |total: &&mut Spend| total.agent == spend.agent && total.model == spend.model;
        match self.totals.iter_mut().find(is_same_pair) {
            Some(total) => {
                total.calls = total.calls.saturating_add(spend.calls);
                total.usage = total.usage + spend.usage;
                total.cost = add_costs(total.cost, spend.cost);
            }
            None => self.totals.push(Spend {
                guardrail: None,
                ..spend.clone()
            }),
        }
    }

    pub fn add_all(&mut self, other: &Self) {
        for spend in &other.totals {
            self.add(spend);
        }
    }

    pub fn usage(&self) -> Usage {
        self.totals.iter().map(|total| total.usage).sum()
    }

    /// Returns the cost of the models that have a price, if any has one.
    pub fn cost(&self) -> Option<f64> {
        let costs = self.totals.iter().map(|total| total.cost);
        costs.fold(None, add_costs)
    }

    pub fn into_totals(self) -> Vec<Spend> {
        self.totals
    }
}

/// Adds two costs. A cost is `None` if no model had a price.
pub fn add_costs(left: Option<f64>, right: Option<f64>) -> Option<f64> {
    match (left, right) {
        (Some(left), Some(right)) => Some(left + right),
        (known, None) | (None, known) => known,
    }
}
