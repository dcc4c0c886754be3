//! The route that places the team's agents, so that the web page can draw them.

use std::collections::HashMap;
use std::panic::resume_unwind;

use axum::Json;
use dagre::graph::{Graph, GraphOptions};
use dagre::{EdgeLabel, LayoutOptions, NodeLabel, RankDir};
use handover::{AgentInfo, Name};
use schemars::JsonSchema;
use serde::Serialize;
use tokio::task::spawn_blocking;

use crate::extract::ApiRequest;

// These are pixels, for labels in a font of 13 pixels.
const NODE_HEIGHT: f64 = 30.0;
const CHARACTER_WIDTH: f64 = 8.5;
const NODE_PADDING: f64 = 24.0;
const COLUMN_GAP: f64 = 56.0;
const ROW_GAP: f64 = 10.0;

/// Of a larger team, only the agents that are nearest to the root are placed.
const MAX_AGENTS: usize = 200;

/// No more ways than this pull at one agent, which keeps the layout of a dense team quick.
const MAX_PARENTS: usize = 3;

/// Where to draw each agent, with the root on the left.
#[derive(Serialize, JsonSchema)]
pub(crate) struct TeamGraph {
    nodes: Vec<GraphNode>,
}

/// An agent's box, in pixels.
#[derive(Serialize, JsonSchema)]
struct GraphNode {
    id: Name,
    /// The number of ways that lead from the root to the agent. It is 0 if none do.
    depth: usize,
    left: f64,
    top: f64,
    width: f64,
    height: f64,
}

/// An agent, and the agents one step nearer to the root that lead to it.
struct Visit<'a> {
    agent: &'a AgentInfo,
    depth: usize,
    parents: Vec<&'a Name>,
}

/// Lays the team out.
pub(crate) async fn lay_out(request: ApiRequest) -> Json<TeamGraph> {
    let agents = request.state.team().describe();
    match spawn_blocking(move || place(&visit_from_root(&agents))).await {
        Ok(nodes) => Json(TeamGraph { nodes }),
        Err(failure) => resume_unwind(failure.into_panic()),
    }
}

/// Returns the agents by their distance from the root, and then those that it does not lead to.
fn visit_from_root(agents: &[AgentInfo]) -> Vec<Visit<'_>> {
    let by_id: HashMap<_, _> = agents.iter().map(|agent| (&agent.id, agent)).collect();
    let mut visits = Vec::new();
    let mut indexes = HashMap::new();
    let mut next = 0;

    for agent in agents {
        if !indexes.contains_key(&agent.id) {
            indexes.insert(&agent.id, visits.len());
            visits.push(Visit::new(agent, 0));
        }
        while let Some(&Visit { agent, depth, .. }) = visits.get(next) {
            next += 1;
            let links = agent.handoffs.iter().chain(&agent.delegates);
            for child in links.filter_map(|link| by_id.get(&link.to)) {
                let index = *indexes.entry(&child.id).or_insert(visits.len());
                if index == visits.len() {
                    visits.push(Visit::new(child, depth + 1));
                }
                visits[index].add_parent(&agent.id, depth);
            }
        }
    }
    visits.truncate(MAX_AGENTS);
    visits
}

impl<'a> Visit<'a> {
    fn new(agent: &'a AgentInfo, depth: usize) -> Self {
        Self {
            agent,
            depth,
            parents: Vec::new(),
        }
    }

    /// Notes a way to this agent. Only ways that lead away from the root shape the picture.
    fn add_parent(&mut self, id: &'a Name, depth: usize) {
        if depth + 1 == self.depth && self.parents.len() < MAX_PARENTS {
            self.parents.push(id);
        }
    }
}

fn place(visits: &[Visit<'_>]) -> Vec<GraphNode> {
    let mut graph = Graph::with_options(GraphOptions {
        directed: true,
        multigraph: true,
        compound: true,
    });
    for (visit, width) in visits.iter().zip(widths(visits)) {
        let label = NodeLabel {
            width,
            height: NODE_HEIGHT,
            ..NodeLabel::default()
        };
        graph.set_node(visit.agent.id.to_string(), Some(label));
    }
    for Visit { agent, parents, .. } in visits {
        for parent in parents {
            if graph.has_node(parent) {
                let label = Some(EdgeLabel::default());
                graph.set_edge(parent.as_str(), agent.id.as_str(), label, None);
            }
        }
    }

    let options = LayoutOptions {
        rankdir: RankDir::LR,
        ranksep: COLUMN_GAP,
        nodesep: ROW_GAP,
        edgesep: 0.0,
        // Agents then stay in the team's order, unless another order has fewer crossings.
        tie_keep_first: true,
        ..LayoutOptions::default()
    };
    dagre::layout(&mut graph, Some(options));

    let nodes = visits.iter().filter_map(|visit| {
        let placed = graph.node(&visit.agent.id)?;
        Some(GraphNode {
            id: visit.agent.id.clone(),
            depth: visit.depth,
            left: placed.x? - placed.width / 2.0,
            top: placed.y? - placed.height / 2.0,
            width: placed.width,
            height: placed.height,
        })
    });
    nodes.collect()
}

/// Returns the width of each box, which fits the longest id of its column.
fn widths(visits: &[Visit<'_>]) -> Vec<f64> {
    let mut longest: HashMap<usize, usize> = HashMap::new();
    for visit in visits {
        let length = longest.entry(visit.depth).or_default();
        *length = visit.agent.id.chars().count().max(*length);
    }
    let width = |visit: &Visit<'_>| longest[&visit.depth] as f64 * CHARACTER_WIDTH + NODE_PADDING;
    visits.iter().map(width).collect()
}
