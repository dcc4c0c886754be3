//! `handover check`.

use std::path::Path;

use handover::{Error, TeamFile};
use serde_json::json;

use crate::args::Options;
use crate::output::{self, Exit};

pub fn check(path: &Path, graph: bool, options: &Options) -> Result<Exit, Error> {
    let TeamFile { team, warnings, .. } = options.team(path)?;
    if options.json {
        let describe = |id: &&str| json!({"id": id, "tools": team.tool_names(id), "handoffs": team.handoff_targets(id)});
        let agents: Vec<_> = team.agents().iter().map(describe).collect();
        output::json(
            &json!({"valid": true, "agents": agents, "warnings": warnings, "graph": graph.then(|| team.mermaid())}),
        );
        return Ok(Exit::Success);
    }
    warnings
        .iter()
        .for_each(|warning| output::note(&format!("warning: {warning}\n")));
    if graph {
        output::text(&team.mermaid());
    } else {
        output::line(&format!(
            "{} is valid. Its agents: {}",
            path.display(),
            team.agents().join(", ")
        ));
    }
    Ok(Exit::Success)
}
