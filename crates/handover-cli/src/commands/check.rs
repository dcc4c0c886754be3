//! `handover check`.

use handover::{Error, Finding, Team, TeamFile, Tried};
use serde_json::{Value, json};

use crate::args::CheckArgs;
use crate::exit::Exit;
use crate::options::Options;
use crate::output;

/// Validates a team file, and prints its warnings and either its agents or its graph.
///
/// With `--live` it then tries the team's models and MCP servers.
pub async fn check(args: &CheckArgs, options: &Options) -> Result<Exit, Error> {
    let TeamFile {
        team,
        warnings,
        has_mcp_servers,
        ..
    } = options.load_team(&args.team)?;
    let graph = args.graph.then(|| team.mermaid());

    if !options.json {
        output::warnings(&warnings);
        if let Some(graph) = &graph {
            output::text(graph);
        } else {
            let path = args.team.display();
            let agents = team.agents().join(", ");
            output::line(&format!("{path} is valid. Its agents: {agents}"));
            if has_mcp_servers && !args.live {
                output::line(
                    "Its MCP servers were not started. `handover check --live` starts them, and \
                     warns of destructive tools that need no approval.",
                );
            }
        }
    }

    let mut findings = Vec::new();
    if args.live {
        findings = team.check_live().await;
        team.shutdown().await;
    }
    let works = findings.iter().all(|finding| finding.works);

    if options.json {
        let mut report = json!({
            "valid": true,
            "agents": agents_json(&team),
            "warnings": warnings,
            "graph": graph,
        });
        if args.live {
            report["works"] = works.into();
            report["live"] = json!(findings);
        }
        output::json(&report);
    } else {
        for finding in &findings {
            print_finding(finding);
        }
    }
    Ok(if works { Exit::Success } else { Exit::Failure })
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

fn print_finding(finding: &Finding) {
    let verdict = if finding.works { "works" } else { "FAILS" };
    let kind = match finding.kind {
        Tried::Judge => "judge",
        Tried::ToolSource => "MCP server",
        _ => "model",
    };
    let name = &finding.name;
    let users = finding.used_by.join(", ");

    let mut text = format!("{verdict}: {kind} {name} ({users})");
    if let Some(result) = &finding.result {
        text.push_str(&format!("\n{result}"));
    }
    if let Some(error) = &finding.error {
        text.push_str(&format!("\n{error}"));
    }
    for warning in &finding.warnings {
        text.push_str(&format!("\nwarning: {warning}"));
    }
    output::line(&output::indent_further_lines(&text));
}
