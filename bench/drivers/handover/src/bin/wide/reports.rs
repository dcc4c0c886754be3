//! Times reports on a large store.

use std::time::{Duration, Instant};

use common::Result;
use futures_util::{StreamExt, TryStreamExt, stream};
use handover::store::{ReportQuery, Since};
use handover::{Agent, Message, Record, Reply, Request, Script, Store, Team, Tool};

use crate::measure::measure;
use crate::search::IMPORTS_AT_ONCE;

const SPECIALISTS: usize = 23;

/// The threads are spread over this many days.
const DAYS: u64 = 30;
const DAY: Duration = Duration::from_hours(24);

/// Measures a SQLite file, and any Postgres database, with so many threads of so many runs each.
pub async fn report(threads: usize, runs: usize, postgres: Option<&str>) -> Result<()> {
    let logs = conversations(runs).await?;

    let folder = tempfile::tempdir()?;
    let store = Store::sqlite(folder.path().join("db"))?;
    print_table("SQLite", &store, &logs, threads).await?;

    if let Some(url) = postgres {
        print_table("Postgres", &Store::postgres(url).await?, &logs, threads).await?;
    }
    Ok(())
}

async fn print_table(
    name: &str,
    store: &Store,
    logs: &[Vec<Record>],
    threads: usize,
) -> Result<()> {
    // A database that an earlier measurement has filled is used as it is.
    if store.snapshot("t0").await.is_err() {
        let start = Instant::now();
        fill(store, logs, threads).await?;
        eprintln!("Filling {name} took {:.0?}.", start.elapsed());
    }

    let all = ReportQuery::default();
    let last_week = ReportQuery {
        since: Some(Since::Ago(7 * DAY)),
        ..ReportQuery::default()
    };

    println!("\n| {name}, {threads} threads | runs | first, ms | median, ms |");
    println!("| --- | ---: | ---: | ---: |");
    for (what, query) in [("all runs", all), ("the last 7 days", last_week)] {
        let start = Instant::now();
        let runs = store.report(&query).await?.totals.runs;
        let first_ms = start.elapsed().as_millis();
        let cost = measure(1, async || Ok(store.report(&query).await.map(drop)?)).await?;
        println!("| {what} | {runs} | {first_ms} | {:.0} |", cost.wall_ms);
    }
    Ok(())
}

/// Imports the threads `t0`, `t1` and so on, the oldest first.
async fn fill(store: &Store, logs: &[Vec<Record>], threads: usize) -> Result<()> {
    let span_ms = DAYS * DAY.as_millis() as u64;
    let import = async |number: usize| {
        let age_ms = span_ms * (threads - number) as u64 / threads as u64;
        let mut log = logs[number % logs.len()].clone();
        for record in &mut log {
            record.at -= age_ms;
        }
        store.import(&format!("t{number}"), &log).await
    };
    let imports = stream::iter(0..threads).map(import);
    imports
        .buffer_unordered(IMPORTS_AT_ONCE)
        .try_collect::<()>()
        .await?;
    Ok(())
}

/// Returns a log for each agent that triage can choose, under each of two versions of the team.
async fn conversations(runs: usize) -> Result<Vec<Vec<Record>>> {
    let mut logs = Vec::new();
    for instructions in ["Route the user.", "Route the user at once."] {
        let team = team(instructions)?;
        let store = Store::memory();
        for agent in team.describe().iter().skip(1) {
            let thread = team.thread(&store, &agent.id);
            for _ in 0..runs {
                thread.send(agent.id.as_str()).await?;
            }
            logs.push(thread.log().await?);
        }
    }
    Ok(logs)
}

/// Creates a team of 25: triage, a person, and specialists that call a tool for each message.
fn team(instructions: &str) -> Result<Team> {
    let lookup = Tool::new("lookup", async || "found").idempotent();
    let mut triage = Agent::new("triage").instructions(instructions);
    let mut team = Team::builder(Script::from_fn(|request| Ok(reply(request))).forgetful());

    for number in 0..SPECIALISTS {
        let id = format!("specialist_{number}");
        triage = triage.handoff(id.as_str());
        team = team.agent(Agent::new(&id).tool(lookup.clone()));
    }
    let team = team.agent(Agent::human("desk"));
    Ok(team.root(triage.handoff("desk")).build()?)
}

/// Transfers to the agent that the message names, which calls its tool and then answers.
fn reply(request: &Request<'_>) -> Reply {
    let last = request.messages.last().map(AsRef::as_ref);
    let reply = if request.agent == "triage" {
        Reply::transfer(request.question())
    } else if let Some(Message::Tool(_)) = last {
        Reply::say("I have sent it again, and it is paid.")
    } else {
        Reply::call("lookup", "{}")
    };
    Reply {
        cost: Some(0.0017),
        ..reply.using(1200, 60)
    }
}
