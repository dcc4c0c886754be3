//! Prints the figures of an evaluation for a person.

use std::cmp::Ordering;

use handover::Judged;

use super::report::{AgentReport, LaterTurns, Report};
use crate::output;

/// The most misrouted cases that are listed.
const MAX_MISROUTES: usize = 10;

/// The most characters of a case's text that are shown.
const MAX_TEXT_CHARS: usize = 100;

/// Prints the totals, a table of the agents, and the worst misroutes.
pub fn report(report: &Report<'_>) {
    print_totals(report);
    print_agents(&report.agents);
    print_misroutes(report.rows);

    if let Some(error) = report.rows.iter().find_map(|row| row.error.as_ref()) {
        let failed = report.failed;
        output::note(&format!(
            "warning: {failed} runs failed, and count as wrong. The first: {error}"
        ));
    }
}

fn print_totals(report: &Report<'_>) {
    let accuracy = percent(report.accuracy);
    let cases = report.rows.len();
    output::line(&format!("accuracy {accuracy} on {cases} cases"));

    let saved = report.model_calls_saved;
    let precision = percent(report.router_precision);
    let coverage = percent(report.router_coverage);
    output::line(&format!(
        "router: {saved} model calls saved, precision {precision}, \
         coverage {coverage} of cases in scope"
    ));
    if let Some(later_turns) = &report.later_turns {
        print_later_turns(later_turns);
    }
    output::line("");
}

fn print_later_turns(later_turns: &LaterTurns) {
    let LaterTurns {
        changes,
        changes_caught,
        false_moves,
    } = later_turns;
    output::line(&format!(
        "in mid-conversation: {changes_caught} of {changes} changes caught, {false_moves} false moves"
    ));
}

/// Prints each agent's figures beside the confusion matrix, whose columns are the agents' numbers.
fn print_agents(agents: &[AgentReport<'_>]) {
    let titles = ["agent", "cases", "precision", "recall", "went to"];
    let mut header = Vec::from(titles.map(String::from));
    let mut rows = Vec::new();

    for (index, agent) in agents.iter().enumerate() {
        let number = index + 1;
        header.push(number.to_string());

        let mut row = vec![
            format!("{number} {}", agent.agent),
            agent.cases.to_string(),
            percent(agent.precision),
            percent(agent.recall),
            // "went to" only labels the columns after it.
            String::new(),
        ];
        row.extend(agent.confusion.values().map(ToString::to_string));
        rows.push(row);
    }
    output::table(&header, &rows);
}

fn print_misroutes(rows: &[Judged]) {
    let mut misroutes: Vec<&Judged> = rows
        .iter()
        .filter(|row| !row.is_right() && row.error.is_none())
        .collect();
    if misroutes.is_empty() {
        return;
    }
    misroutes.sort_by(|left, right| compare_severity(left, right).reverse());

    output::line("\nworst misroutes:");
    for row in misroutes.into_iter().take(MAX_MISROUTES) {
        output::line(&describe_misroute(row));
    }
}

/// A wrong agent is worse than no agent, and the surer the router was of it, the worse.
fn compare_severity(left: &Judged, right: &Judged) -> Ordering {
    let by_destination = left.got.is_some().cmp(&right.got.is_some());
    let left_confidence = left.confidence.unwrap_or(0.0);
    let right_confidence = right.confidence.unwrap_or(0.0);
    by_destination.then(left_confidence.total_cmp(&right_confidence))
}

fn describe_misroute(row: &Judged) -> String {
    let chooser = if let Some(confidence) = row.confidence {
        format!(" (router, {confidence})")
    } else if row.got.is_some() {
        " (model)".to_owned()
    } else {
        String::new()
    };

    let text: String = row.text.chars().take(MAX_TEXT_CHARS).collect();
    let text = text.replace('\n', " ");
    let actual = row.destination();
    let verb = if row.from.is_some() && row.got.is_none() {
        "stayed with"
    } else {
        "went to"
    };
    format!("  {} {verb} {actual}{chooser}: {text}", row.expected)
}

fn percent(share: Option<f64>) -> String {
    match share {
        Some(share) => format!("{:.1}%", share * 100.0),
        None => "-".to_owned(),
    }
}
