//! Connects the routers that learn or audit with the store that they follow.

use std::collections::HashMap;

use handover_core::{Error, Name};

use super::{Agent, ROOT, Team};
use crate::router::{Route, RouterStatus, Traffic};
use crate::store::Store;

impl Team {
    /// Has the routers that learn or audit take in the store's threads, and waits until they have.
    ///
    /// They do that in the background anyway, from the first message of a stored thread on.
    pub async fn learn(&self, store: &Store) -> Result<(), Error> {
        for (agent, router) in self.following_routers() {
            router.catch_up(self.traffic(agent, store)).await?;
        }
        Ok(())
    }

    /// Has those routers follow the store in the background without waiting for a first message.
    ///
    /// They go on until the team is dropped. This must be called within a Tokio runtime.
    pub fn keep_learning(&self, store: &Store) {
        for (agent, router) in self.following_routers() {
            router.follow(self.traffic(agent, store));
        }
    }

    /// Returns the status of each router that learns or audits.
    pub fn routers(&self) -> Vec<RouterStatus> {
        self.following_routers()
            .map(|(agent, router)| router.status(&agent.spec.id))
            .collect()
    }

    fn following_routers(&self) -> impl Iterator<Item = (&Agent, &dyn Route)> {
        self.all_agents().iter().filter_map(|agent| {
            let router = agent.router.as_deref()?;
            router.follows_traffic().then_some((agent, router))
        })
    }

    fn traffic(&self, agent: &Agent, store: &Store) -> Traffic {
        let handoffs: Vec<Name> = agent.handoff_targets().into_iter().map(Name::new).collect();
        let is_root = agent.spec.id == self.agent(ROOT).spec.id;

        let mut ids = HashMap::new();
        let mut holders = Vec::new();
        for Agent { spec, .. } in self.all_agents() {
            for name in spec.aliases.iter().chain([&spec.id]) {
                ids.insert(name.clone(), spec.id.clone());
            }
            // An agent with no handoff keeps every message, which says nothing of its topic.
            if is_root && handoffs.contains(&spec.id) && !spec.human && !spec.handoffs.is_empty() {
                holders.push(spec.id.clone());
            }
        }

        Traffic {
            store: store.clone(),
            team: self.name().clone(),
            agent: agent.spec.id.clone(),
            handoffs,
            holders,
            ids,
        }
    }
}
