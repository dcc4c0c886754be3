//! `handover report`: what the stored runs did.

mod cells;
mod print;

use clap::Args;
use handover::store::{ReportQuery, Since};
use handover::{Error, Name};

use crate::exit::Exit;
use crate::options::Options;
use crate::output;

/// The arguments of `handover report`. The doc comments of the fields are the text of `--help`.
#[derive(Args)]
pub struct ReportArgs {
    /// Cover only the runs since then: 7d, 12h, or a date or a time in UTC [default: all runs]
    #[arg(long, value_name = "DURATION|DATE")]
    since: Option<Since>,

    /// Cover only the threads of the team with this name, in a store that teams share
    #[arg(long, value_name = "NAME")]
    team: Option<String>,

    /// List at most this many conversations of each kind [default: 20]
    #[arg(long, value_name = "N")]
    limit: Option<usize>,
}

/// Executes `handover report`.
pub async fn report(args: &ReportArgs, options: &Options) -> Result<Exit, Error> {
    let query = ReportQuery {
        since: args.since,
        team: args.team.as_deref().map(Name::from),
        threads: None,
        limit: args.limit,
    };
    let store = options.store.open().await?;
    let report = store.report(&query).await?;

    if !options.is_for_people() {
        output::json(&report);
    } else if report.threads == 0 {
        let is_narrowed = query.since.is_some() || query.team.is_some();
        let runs = if is_narrowed { "such runs" } else { "runs" };
        output::line(&format!("no {runs} in {}", options.store));
    } else {
        print::report(&report);
    }

    if report.unreadable > 0 {
        output::note(&format!(
            "warning: the report lacks a part of {} whose log is damaged or of a later release",
            output::count(report.unreadable, "thread")
        ));
    }
    Ok(Exit::Success)
}
