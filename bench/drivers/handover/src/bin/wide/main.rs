//! Measures handover against itself, and prints Markdown tables of medians.
//!
//! With no subcommand, it runs the workload through the library: with each protocol, with
//! guardrails, in a large team, on all cores and with a store.

mod library;
mod measure;
mod mock;
mod process;
mod reports;
mod scale;
mod search;
mod served;
mod server;

use std::path::PathBuf;

use clap::{Parser, Subcommand};
use common::Result;
use tokio::runtime::Builder;

use self::mock::Mock;

/// The name of the team file in each working folder.
const TEAM_FILE: &str = "team.toml";

#[derive(Parser)]
struct Options {
    #[command(subcommand)]
    part: Option<Part>,
    /// Real conversations to use as history: one {"messages": […]} a line
    #[arg(long)]
    transcripts: Option<PathBuf>,
    /// Be the mock's process, and measure nothing
    #[arg(long, hide = true)]
    mock: bool,
}

#[derive(Subcommand)]
enum Part {
    /// The server's cost beside the library's, and its memory with many open streams
    Server {
        /// The `handover` binary
        cli: PathBuf,
        /// An empty database, to measure Postgres too
        #[arg(long, value_name = "URL")]
        postgres: Option<String>,
    },
    /// Each feature through the library, Python, the command and HTTP, at a usual size and at ten
    /// times that
    Scale {
        /// The `handover` binary
        cli: PathBuf,
        /// A program that is given the page's link, for each size of store
        #[arg(long, value_name = "PROGRAM")]
        page: Option<PathBuf>,
        /// A Python that has the package, to measure that too
        #[arg(long, value_name = "PROGRAM")]
        python: Option<PathBuf>,
    },
    /// The inbox and searches by words, in a large store
    Search {
        /// The number of threads in the store
        #[arg(long, default_value_t = 100_000)]
        threads: usize,
        /// An empty database, to measure Postgres too
        #[arg(long, value_name = "URL")]
        postgres: Option<String>,
    },
    /// Reports on a large store
    Report {
        /// The number of threads in the store
        #[arg(long, default_value_t = 100_000)]
        threads: usize,
        /// The number of runs in each thread
        #[arg(long, default_value_t = 1)]
        runs: usize,
        /// An empty database, to measure Postgres too
        #[arg(long, value_name = "URL")]
        postgres: Option<String>,
    },
}

fn main() -> Result<()> {
    let options = Options::parse();
    let one_core = Builder::new_current_thread().enable_all().build()?;
    if options.mock {
        return one_core.block_on(mock::serve());
    }

    let mock = Mock::start()?;
    match options.part {
        None => library::report(&one_core, &mock, options.transcripts.as_deref()),
        Some(Part::Server { cli, postgres }) => {
            one_core.block_on(served::report(&mock, &cli, postgres.as_deref()))
        }
        Some(Part::Scale { cli, page, python }) => {
            let programs = scale::Programs { cli, page, python };
            one_core.block_on(scale::report(&mock, &programs))
        }
        Some(Part::Search { threads, postgres }) => {
            one_core.block_on(search::report(threads, postgres.as_deref()))
        }
        Some(Part::Report {
            threads,
            runs,
            postgres,
        }) => one_core.block_on(reports::report(threads, runs, postgres.as_deref())),
    }
}
