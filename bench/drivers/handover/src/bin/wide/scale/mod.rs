//! Times each feature at a usual size and at ten times that size, on SQLite.

mod chats;
mod deployment;
mod steps;
mod subjects;

use std::path::PathBuf;

use common::Result;

use self::deployment::Deployment;
use crate::measure::measure;
use crate::mock::{Mock, Pace};

/// The large size is this many times the usual size.
const GROWTH: usize = 10;

/// A `Row` holds the milliseconds that one operation takes through each interface that has it.
#[derive(Default)]
struct Row {
    name: &'static str,
    library: Option<f64>,
    python: Option<f64>,
    command: Option<f64>,
    http: Option<f64>,
}

/// The programs that are measured, or that measure.
#[derive(Clone)]
pub struct Programs {
    /// The `handover` binary.
    pub cli: PathBuf,
    /// A program that times the web page, given the page's link.
    pub page: Option<PathBuf>,
    /// A Python that has the package.
    pub python: Option<PathBuf>,
}

/// Prints the table.
pub async fn report(mock: &Mock, programs: &Programs) -> Result<()> {
    // Every run starts at triage, even on a thread that has had runs before.
    let team_file = mock.team_file(Pace::Fast) + "agents.billing.after_answer = 'return'\n";

    println!("| ms | library | Python | command | HTTP |");
    println!("| --- | ---: | ---: | ---: | ---: |");

    let long_thread = async |messages| {
        let deployment = Deployment::start(programs, &team_file)?;
        subjects::long_thread(&deployment, messages).await
    };
    print_section("messages in a thread", 2_000, long_thread).await?;

    let large_team = async |agents| {
        let deployment = Deployment::start(programs, &with_agents(&team_file, agents))?;
        subjects::large_team(&deployment).await
    };
    print_section("agents in a team", 50, large_team).await?;

    let large_store = async |threads| {
        let deployment = Deployment::start(programs, &team_file)?;
        subjects::large_store(&deployment, threads, programs.page.as_deref()).await
    };
    print_section("threads in a store", 10_000, large_store).await?;

    let large_attachment = async |megabytes| {
        let deployment = Deployment::start(programs, &team_file)?;
        subjects::large_attachment(&deployment, megabytes).await
    };
    print_section("MB attached", 1, large_attachment).await?;

    let many_steps = async |steps| steps::many_steps(programs, steps).await;
    print_section("tasks", 10, many_steps).await?;

    let long_chat = async |messages| {
        let deployment = Deployment::start(programs, &team_file)?;
        chats::long_chat(&deployment, messages).await
    };
    print_section("messages that a chat client sends", 200, long_chat).await
}

/// Adds agents to the two of the workload's team file, until there are `count` in all.
fn with_agents(team_file: &str, count: usize) -> String {
    let mut text = team_file.to_owned();
    for number in 2..count {
        text +=
            &format!("agents.a{number} = {{ instructions = 'Help.', handoffs = ['billing'] }}\n");
    }
    text
}

/// Measures rows at the usual size and at the large size, and prints them side by side.
async fn print_section(
    unit: &str,
    usual_size: usize,
    measure_rows: impl AsyncFn(usize) -> Result<Vec<Row>>,
) -> Result<()> {
    let large_size = usual_size * GROWTH;
    let usual_rows = measure_rows(usual_size).await?;
    let large_rows = measure_rows(large_size).await?;

    println!("| **{usual_size} → {large_size} {unit}** | | | | |");
    for (usual, large) in usual_rows.iter().zip(&large_rows) {
        let library = cell(usual.library, large.library);
        let python = cell(usual.python, large.python);
        let command = cell(usual.command, large.command);
        let http = cell(usual.http, large.http);
        println!(
            "| {} | {library} | {python} | {command} | {http} |",
            usual.name
        );
    }
    Ok(())
}

fn cell(usual: Option<f64>, large: Option<f64>) -> String {
    match (usual, large) {
        (Some(usual), Some(large)) => format!("{} → {}", rounded(usual), rounded(large)),
        _ => String::new(),
    }
}

fn rounded(milliseconds: f64) -> String {
    if milliseconds < 10.0 {
        format!("{milliseconds:.1}")
    } else {
        format!("{milliseconds:.0}")
    }
}

/// Returns the median wall time of an operation in milliseconds, as a cell of a [`Row`].
async fn time(operation: impl AsyncFnMut() -> Result<()>) -> Result<Option<f64>> {
    let cost = measure(1, operation).await?;
    Ok(Some(cost.wall_ms))
}
