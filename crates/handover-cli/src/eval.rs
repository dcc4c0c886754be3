//! `handover eval`.

use std::collections::BTreeSet;

use handover::{Error, Evaluation, Examples, Judged, Mover};
use serde::Serialize;
use serde_json::json;

use crate::args::{EvalArgs, Options};
use crate::input;
use crate::output::{self, Exit};

const NONE: &str = "none";
const WORST: usize = 10;

pub async fn eval(args: EvalArgs, options: &Options) -> Result<Exit, Error> {
    let (team, cases) = (
        options.team(&args.team)?.team,
        Examples::from_file(&args.cases)?,
    );
    let mut evaluation = Evaluation::of(&team)
        .concurrency(args.concurrency)
        .context(input::context(&args.context)?);
    if args.router_only {
        evaluation = evaluation.router_only();
    }
    let rows = evaluation.run(&cases).await;
    team.shutdown().await;
    let rows = rows?;

    let report = Report::of(&rows);
    if options.json {
        output::json(&report);
    } else {
        report.print();
    }
    match (args.min_accuracy, report.accuracy) {
        (Some(least), Some(accuracy)) if accuracy < least => {
            output::note(&format!(
                "error: the accuracy of {accuracy:.4} is below --min-accuracy {least}"
            ));
            Ok(Exit::Failure)
        }
        _ => Ok(Exit::Success),
    }
}

/// A share is none where there is nothing to take it of.
#[derive(Serialize)]
struct Report<'a> {
    accuracy: Option<f64>,
    /// Of the router's choices, those that were right.
    router_precision: Option<f64>,
    /// Of the cases that some agent should get, those that the router decided.
    router_coverage: Option<f64>,
    model_calls_saved: usize,
    failed: usize,
    agents: Vec<AgentReport<'a>>,
    rows: &'a [Judged],
}

#[derive(Serialize)]
struct AgentReport<'a> {
    agent: &'a str,
    cases: usize,
    precision: Option<f64>,
    recall: Option<f64>,
    /// How many of its cases went to each agent.
    confusion: serde_json::Map<String, serde_json::Value>,
}

fn got(row: &Judged) -> &str {
    row.got.as_deref().unwrap_or(NONE)
}

fn by_router(row: &Judged) -> bool {
    row.by == Some(Mover::Router)
}

impl<'a> Report<'a> {
    fn of(rows: &'a [Judged]) -> Self {
        let count = |test: &dyn Fn(&Judged) -> bool| rows.iter().filter(|row| test(row)).count();
        let share = |among: &dyn Fn(&Judged) -> bool, test: fn(&Judged) -> bool| {
            Some(count(among))
                .filter(|all| *all > 0)
                .map(|all| count(&|row| among(row) && test(row)) as f64 / all as f64)
        };
        let mut names = Vec::from_iter(BTreeSet::from_iter(
            rows.iter()
                .flat_map(|row| [row.expected.as_str(), got(row)]),
        ));
        names.sort_by_key(|name| *name == NONE);
        let agent = |&agent: &&'a str| AgentReport {
            agent,
            cases: count(&|row| row.expected == agent),
            precision: share(&|row| got(row) == agent, Judged::is_right),
            recall: share(&|row| row.expected == agent, Judged::is_right),
            confusion: names
                .iter()
                .map(|to| {
                    (
                        to.to_string(),
                        json!(count(&|row| row.expected == agent && got(row) == *to)),
                    )
                })
                .collect(),
        };
        Self {
            accuracy: share(&|_| true, Judged::is_right),
            router_precision: share(&by_router, Judged::is_right),
            router_coverage: share(&|row| row.expected != NONE, by_router),
            model_calls_saved: count(&by_router),
            failed: count(&|row| row.error.is_some()),
            agents: names.iter().map(agent).collect(),
            rows,
        }
    }

    fn print(&self) {
        let percent =
            |share: Option<f64>| share.map_or("-".into(), |share| format!("{:.1}%", share * 100.0));
        output::line(&format!(
            "accuracy {} on {} cases",
            percent(self.accuracy),
            self.rows.len()
        ));
        let (precision, coverage) = (
            percent(self.router_precision),
            percent(self.router_coverage),
        );
        output::line(&format!(
            "router: {} model calls saved, precision {precision}, coverage {coverage} of cases in scope\n",
            self.model_calls_saved
        ));

        let header = ["agent", "cases", "precision", "recall", "went to"]
            .map(String::from)
            .into_iter();
        let line = |(number, it): (usize, &AgentReport<'_>)| {
            let figures = [
                format!("{number} {}", it.agent),
                it.cases.to_string(),
                percent(it.precision),
                percent(it.recall),
                String::new(),
            ];
            figures
                .into_iter()
                .chain(it.confusion.values().map(ToString::to_string))
                .collect()
        };
        let header = header
            .chain((1..=self.agents.len()).map(|number| number.to_string()))
            .collect();
        output::table(&Vec::from_iter(
            [header]
                .into_iter()
                .chain((1..).zip(&self.agents).map(line)),
        ));

        // A wrong agent is worse than none, and the surer the choice, the worse.
        let mut wrong: Vec<_> = self
            .rows
            .iter()
            .filter(|row| !row.is_right() && row.error.is_none())
            .collect();
        wrong.sort_by(|a, b| {
            b.got.is_some().cmp(&a.got.is_some()).then(
                b.confidence
                    .unwrap_or(0.0)
                    .total_cmp(&a.confidence.unwrap_or(0.0)),
            )
        });
        if !wrong.is_empty() {
            output::line("\nworst misroutes:");
        }
        for row in wrong.into_iter().take(WORST) {
            let chooser = match (&row.got, row.confidence) {
                (_, Some(confidence)) => format!(" (router, {confidence})"),
                (Some(_), None) => " (model)".into(),
                (None, None) => String::new(),
            };
            let text: String = row.text.chars().take(100).collect();
            output::line(&format!(
                "  {} went to {}{chooser}: {}",
                row.expected,
                got(row),
                text.replace('\n', " ")
            ));
        }
        if let Some(error) = self.rows.iter().find_map(|row| row.error.as_ref()) {
            output::note(&format!(
                "warning: {} runs failed, and count as wrong. The first: {error}",
                self.failed
            ));
        }
    }
}
