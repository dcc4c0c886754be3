//! Prints a report for a person.

use handover::store::{ConversationList, Decisions, Figures, Report, VersionReport};

use super::cells::{self, UNKNOWN, share};
use crate::output::{self, count};

/// The most versions that are printed side by side.
const MAX_VERSIONS: usize = 4;

/// The titles of the columns that [`figures_row`] fills.
const FIGURE_TITLES: [&str; 7] = [
    "RUNS",
    "FAILED",
    "TOKENS",
    "COST",
    "FIRST WORD",
    "TOOL ERRORS",
    "APPROVALS",
];

/// Prints the totals, and then each part of the report that is not empty.
pub fn report(report: &Report) {
    print_totals(report);

    let agents = report.agents.iter();
    let rows = agents.map(|(id, figures)| figures_row(id, figures));
    print_table(&[&["AGENT"], &FIGURE_TITLES[..]].concat(), rows);

    let days = report.days.iter();
    let rows = days.map(|day| figures_row(&day.day, &day.totals));
    print_table(&[&["DAY (UTC)"], &FIGURE_TITLES[..]].concat(), rows);

    print_flow(report);
    print_versions(&report.versions);

    let conversations = &report.conversations;
    print_conversations("bounced between agents", &conversations.bounced);
    print_conversations("refused a transfer", &conversations.refused);
    print_conversations("ended with a person", &conversations.with_human);
}

fn print_totals(report: &Report) {
    let totals = &report.totals;
    let mut headline = format!(
        "{} in {}",
        count(totals.runs, "run"),
        count(report.threads, "thread")
    );
    if let Some(since) = report.since {
        headline += &format!(" since {}", output::time(since));
    }
    if totals.runs == 0 {
        output::line(&headline);
        return;
    }

    let statuses = report.runs.iter();
    let statuses: Vec<String> = statuses
        .map(|(status, runs)| format!("{runs} {status}"))
        .collect();
    output::line(&format!("{headline}: {}", statuses.join(", ")));

    let mut spending = format!(
        "{} · {} ({} in, {} out)",
        count(totals.model_calls, "model call"),
        count(cells::tokens(totals), "token"),
        totals.usage.input,
        totals.usage.output
    );
    if totals.cost.is_some() {
        spending += &format!(" · cost {}", cells::cost(totals.cost));
    }
    output::line(&spending);
    print_remarks(totals);
}

/// Prints a line for each of the further totals that has something to say.
fn print_remarks(totals: &Figures) {
    let counts = &totals.counts;
    if totals.first_word.is_some() {
        let median = cells::median_wait(totals);
        let p95 = cells::p95_wait(totals);
        output::line(&format!("first word: median {median}, 95% within {p95}"));
    }
    print_decisions("approvals", counts.approvals);
    print_decisions("confirmations", counts.confirmations);
    if counts.resumed_failures > 0 {
        let failures = count(counts.resumed_failures, "failure");
        output::line(&format!("resumed: {failures}"));
    }
    if counts.model_calls_saved > 0 {
        let calls = count(counts.model_calls_saved, "model call");
        output::line(&format!("router: {calls} saved"));
    }
}

fn print_decisions(label: &str, decisions: Decisions) {
    if decisions.asked > 0 {
        output::line(&format!(
            "{label}: {} asked, {} approved, {} denied",
            decisions.asked, decisions.approved, decisions.denied
        ));
    }
}

fn figures_row(label: &str, figures: &Figures) -> Vec<String> {
    vec![
        cells::name(label),
        figures.runs.to_string(),
        figures.failed.to_string(),
        cells::tokens(figures).to_string(),
        cells::cost(figures.cost),
        cells::median_wait(figures),
        figures.counts.tool_errors.to_string(),
        figures.counts.approvals.asked.to_string(),
    ]
}

fn print_flow(report: &Report) {
    let handoffs = report.handoffs.iter().map(|handoff| {
        let way = format!("{} → {}", handoff.from, handoff.to);
        vec![cells::name(&way), handoff.count.to_string()]
    });
    print_table(&["HANDOFF", "COUNT"], handoffs);

    let delegations = report.delegations.iter().map(|tasks| {
        let way = format!("{} → {}", tasks.from, tasks.to);
        vec![
            cells::name(&way),
            tasks.count.to_string(),
            tasks.failed.to_string(),
        ]
    });
    print_table(&["DELEGATION", "TASKS", "FAILED"], delegations);
}

/// Prints the versions that ran last side by side, if there are any to compare.
fn print_versions(versions: &[VersionReport]) {
    if versions.len() < 2 {
        return;
    }
    let mut shown: Vec<&VersionReport> = versions.iter().collect();
    shown.sort_by_key(|version| version.last_run);
    shown.drain(..versions.len().saturating_sub(MAX_VERSIONS));
    shown.sort_by_key(|version| version.first_run);

    let mut header = vec!["VERSION".to_owned()];
    let mut rows: Vec<Vec<String>> = Vec::new();
    for version in &shown {
        let digest = version.version.as_deref().unwrap_or("not recorded");
        header.push(cells::name(digest));
        for (index, (label, value)) in version_column(version).into_iter().enumerate() {
            match rows.get_mut(index) {
                Some(row) => row.push(value),
                None => rows.push(vec![label.to_owned(), value]),
            }
        }
    }

    output::line("");
    output::table(&header, &rows);
    if shown.len() < versions.len() {
        output::line(&format!("--json has all {} versions", versions.len()));
    }
}

/// Returns a version's values with their labels. Versions differ in size, so most are rates.
fn version_column(version: &VersionReport) -> Vec<(&'static str, String)> {
    let totals = &version.totals;
    let counts = &totals.counts;
    let runs = totals.runs.max(1);
    let cost_per_run = totals.cost.map(|cost| cost / runs as f64);
    let mut models = cells::name(&version.models.join(", "));
    if models.is_empty() {
        models = UNKNOWN.into();
    }

    vec![
        ("first run", output::time(version.first_run)),
        ("last run", output::time(version.last_run)),
        ("models", models),
        ("runs", totals.runs.to_string()),
        ("failed", share(totals.failed, runs)),
        ("out of turns", share(totals.turn_limit, runs)),
        ("blocked", share(totals.blocked, runs)),
        ("with a person", share(totals.with_human, runs)),
        ("bounced", share(totals.bounced, runs)),
        ("tool errors", share(counts.tool_errors, counts.tool_calls)),
        ("tokens a run", (cells::tokens(totals) / runs).to_string()),
        ("cost a run", cells::cost(cost_per_run)),
        ("first word", cells::median_wait(totals)),
        ("95% within", cells::p95_wait(totals)),
    ]
}

fn print_conversations(title: &str, list: &ConversationList) {
    if list.count == 0 {
        return;
    }
    output::line(&format!("\n{title}: {}", count(list.count, "thread")));
    for conversation in &list.latest {
        let time = output::time(conversation.at);
        let path = cells::name(&conversation.path.join(" → "));
        output::line(&format!("  {time}  {}  {path}", conversation.thread));
    }

    let unlisted = list.count - list.latest.len() as u64;
    if unlisted > 0 && !list.latest.is_empty() {
        output::line(&format!("  and {unlisted} more; raise --limit to see them"));
    }
}

/// Prints a blank line and a table, unless the table has no rows.
fn print_table(titles: &[&str], rows: impl Iterator<Item = Vec<String>>) {
    let rows: Vec<_> = rows.collect();
    if rows.is_empty() {
        return;
    }
    let header: Vec<String> = titles.iter().map(ToString::to_string).collect();
    output::line("");
    output::table(&header, &rows);
}
