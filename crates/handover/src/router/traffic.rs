//! The conversations that a router can learn from, and what it reports of them.

use std::collections::HashMap;

use handover_core::Name;
use schemars::JsonSchema;
use serde::Serialize;

use crate::store::Store;

/// `Traffic` tells a router where its team's conversations are, and which agents the team has now.
#[derive(Clone)]
#[non_exhaustive]
pub struct Traffic {
    /// The store that holds the threads.
    pub store: Store,
    /// The team's name, which its threads are listed by.
    pub team: Name,
    /// The agent that the router belongs to.
    pub agent: Name,
    /// The agents that its handoffs lead to.
    pub handoffs: Vec<Name>,
    /// Those of them that the router can take a conversation from.
    pub holders: Vec<Name>,
    /// The id of each agent in the team, by that id and by each of its aliases.
    pub ids: HashMap<Name, Name>,
}

/// A `RouterStatus` says how a router that learns or audits is doing.
///
/// Its counts are of the newest threads in the store, so replicas agree on them.
#[derive(Clone, Debug, Default, PartialEq, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct RouterStatus {
    /// The agent that the router belongs to.
    pub agent: Name,
    /// Whether the router can keep its precision, and so routes.
    pub routes: bool,
    /// The precision that it was asked for.
    pub precision: f64,
    /// The score that a first message needs, if any is routed.
    pub threshold: Option<f64>,
    /// The score that a message needs to be moved from another agent, if any is.
    pub later_threshold: Option<f64>,
    /// The number of stored messages that it has learned from.
    pub learned: usize,
    /// The number of its sure cases that went to the model anyway.
    pub audits: usize,
    /// The number of those in which the model chose as the router would have.
    pub agreed: usize,
}

impl RouterStatus {
    /// Creates the status of a router that does not route and has seen nothing.
    pub fn of(agent: &str) -> Self {
        Self {
            agent: agent.into(),
            ..Self::default()
        }
    }

    /// Returns the share of the audits in which the model agreed, if there were any.
    pub fn agreement(&self) -> Option<f64> {
        (self.audits > 0).then(|| self.agreed as f64 / self.audits as f64)
    }
}
