//! `handover check`.

use handover::{Error, Team, TeamFile};
use serde_json::{Value, json};

use crate::args::CheckArgs;
use crate::exit::Exit;
use crate::options::Options;
use crate::output;

/// Validates a team file, and prints its warnings and either its agents or its graph.
pub fn check(args: &CheckArgs, options: &Options) -> Result<Exit, Error> {
    let TeamFile { team, warnings, .. } = options.load_team(&args.team)?;
    let graph = args.graph.then(|| team.mermaid());

    if options.json {
        output::json(&json!({
            "valid": true,
            "agents": agents_json(&team),
            "warnings": warnings,
            "graph": graph,
        }));
        return Ok(Exit::Success);
    }

    output::warnings(&warnings);
    if let Some(graph) = graph {
        output::text(&graph);
    } else {
        let path = args.team.display();
        let agents = team.agents().join(", ");
        output::line(&format!("{path} is valid. Its agents: {agents}"));
    }
    Ok(Exit::Success)
}

fn agents_json(team: &Team) -> Vec<Value> {
    let mut agents = Vec::new();
    for id in team.agents() {
        agents.push(json!({
            "id": id,
            "tools": team.tool_names(id),
            "handoffs": team.handoff_targets(id),
        }));
    }
    agents
}
