//! What the workload costs through the library, with each protocol and with each feature.

use std::fs;
use std::path::Path;

use common::{Result, WORK};
use handover::store::parse_import;
use handover::{Agent, Guardrail, Message, Personal, Protocol, Store, Team, TeamBuilder, new_id};
use handover_bench::{Delivery, run_and_check};
use tokio::runtime::{Builder, Runtime};
use tokio::task::JoinSet;

use crate::measure::{Cost, measure};
use crate::mock::{Mock, Pace};

const PROTOCOLS: [Protocol; 4] = [
    Protocol::Chat,
    Protocol::Responses,
    Protocol::Anthropic,
    Protocol::Gemini,
];

// The number of runs in a batch. The slower a kind of run is, the fewer are needed.
const PLAIN_RUNS: usize = 1500;
const STREAMED_RUNS: usize = 400;
const TRICKLED_RUNS: usize = 4;
const RUNS_PER_HISTORY: usize = 15;

const WORKERS: usize = 100;
const RUNS_PER_WORKER: usize = 20;

const LARGE_TEAM_SIZE: usize = 500;

/// The earlier messages of a conversation.
type History = Vec<Message>;

/// Prints the table of protocols and the table of features.
pub fn report(one_core: &Runtime, mock: &Mock, transcripts: Option<&Path>) -> Result<()> {
    one_core.block_on(print_protocols(mock, transcripts))?;

    println!();
    println!("| Chat Completions | CPU ms a run | runs a second |");
    println!("| --- | ---: | ---: |");
    one_core.block_on(print_features(mock))?;

    let all_cores = Builder::new_multi_thread().enable_all().build()?;
    all_cores.block_on(print_all_cores(mock))?;
    drop(all_cores);

    let folder = tempfile::tempdir()?;
    one_core.block_on(print_stored(mock, folder.path()))
}

async fn print_protocols(mock: &Mock, transcripts: Option<&Path>) -> Result<()> {
    let histories = match transcripts {
        Some(path) => read_histories(path).await?,
        None => Vec::new(),
    };

    println!("| CPU ms a run | plain | streamed | one delta at a time | with real history |");
    println!("| --- | ---: | ---: | ---: | ---: |");
    for protocol in PROTOCOLS {
        let fast = mock.team(protocol, Pace::Fast)?.build()?;
        let slow = mock.team(protocol, Pace::Slow)?.build()?;

        let plain = one_at_a_time(&fast, PLAIN_RUNS, Delivery::Whole).await?;
        let streamed = one_at_a_time(&fast, STREAMED_RUNS, Delivery::Streamed).await?;
        let trickled = one_at_a_time(&slow, TRICKLED_RUNS, Delivery::Streamed).await?;
        let real = if histories.is_empty() {
            "not measured".to_owned()
        } else {
            let cost = with_histories(&fast, &histories).await?;
            format!("{:.3}", cost.cpu_ms)
        };

        println!(
            "| {protocol:?} | {:.3} | {:.3} | {:.2} | {real} |",
            plain.cpu_ms, streamed.cpu_ms, trickled.cpu_ms
        );
    }
    Ok(())
}

/// Reads a file with one conversation on each line.
async fn read_histories(path: &Path) -> Result<Vec<History>> {
    let mut histories = Vec::new();
    for line in fs::read_to_string(path)?.lines() {
        let store = Store::memory();
        store.import("t", &parse_import(line)?).await?;
        let snapshot = store.snapshot("t").await?;
        histories.push(snapshot.imported().to_vec());
    }
    Ok(histories)
}

async fn print_features(mock: &Mock) -> Result<()> {
    let builder = mock.team(Protocol::Chat, Pace::Fast)?;
    let guarded = with_guardrails(builder.clone())?.build()?;
    let large = with_many_agents(builder.clone());
    let plain = builder.build()?;

    let cost = one_at_a_time(&plain, PLAIN_RUNS, Delivery::Whole).await?;
    print_row("a team of 4", &cost);

    let cost = one_at_a_time(&large.build()?, PLAIN_RUNS, Delivery::Whole).await?;
    print_row(&format!("a team of {LARGE_TEAM_SIZE}"), &cost);

    let cost = one_at_a_time(&guarded, PLAIN_RUNS, Delivery::Whole).await?;
    print_row("a deny pattern and all masks", &cost);

    let cost = one_at_a_time(&guarded, STREAMED_RUNS, Delivery::Streamed).await?;
    print_row("the same, streamed", &cost);

    let cost = many_at_once(&plain, None).await?;
    print_row(&format!("{WORKERS} at once, one core"), &cost);
    Ok(())
}

async fn print_all_cores(mock: &Mock) -> Result<()> {
    let team = mock.team(Protocol::Chat, Pace::Fast)?.build()?;

    let cost = many_at_once(&team, None).await?;
    print_row(&format!("{WORKERS} at once, all cores"), &cost);
    Ok(())
}

async fn print_stored(mock: &Mock, folder: &Path) -> Result<()> {
    let team = mock.team(Protocol::Chat, Pace::Fast)?.build()?;
    let store = Store::sqlite(folder.join("threads.db"))?;

    let cost = many_at_once(&team, Some(&store)).await?;
    print_row(&format!("{WORKERS} at once, stored"), &cost);
    Ok(())
}

fn print_row(name: &str, cost: &Cost) {
    let rate = cost.runs_per_second();
    println!("| {name} | {:.3} | {rate:.0} |", cost.cpu_ms);
}

fn with_guardrails(team: TeamBuilder) -> Result<TeamBuilder> {
    let kinds = [
        Personal::Email,
        Personal::Phone,
        Personal::Card,
        Personal::Iban,
        Personal::Ssn,
    ];
    let masks = Guardrail::mask("pii", kinds);
    let deny = Guardrail::deny("secrets", "(?i)password")?;

    Ok(team.update("triage", |triage| {
        triage
            .input_guardrail(deny)
            .input_guardrail(masks.clone())
            .output_guardrail(masks)
    }))
}

/// Fills the team up with agents that only sales can transfer to, so that no request changes.
fn with_many_agents(mut team: TeamBuilder) -> TeamBuilder {
    for number in WORK.instructions.len()..LARGE_TEAM_SIZE {
        let id = format!("agent{number}");
        team = team
            .agent(Agent::new(&id).instructions("Help."))
            .update("sales", |sales| sales.handoff(id.as_str()));
    }
    team
}

async fn one_at_a_time(team: &Team, runs: usize, delivery: Delivery) -> Result<Cost> {
    measure(runs, async || {
        for _ in 0..runs {
            run_and_check(team.run(&WORK.question), delivery).await?;
        }
        Ok(())
    })
    .await
}

/// Measures runs that start from each of the histories in turn.
async fn with_histories(team: &Team, histories: &[History]) -> Result<Cost> {
    let runs = histories.len() * RUNS_PER_HISTORY;
    measure(runs, async || {
        for history in histories.iter().cycle().take(runs) {
            let run = team.run(&WORK.question).history(history.iter().cloned());
            run_and_check(run, Delivery::Whole).await?;
        }
        Ok(())
    })
    .await
}

/// Measures runs on [`WORKERS`] tasks. With a store, each run starts a new thread.
async fn many_at_once(team: &Team, store: Option<&Store>) -> Result<Cost> {
    measure(WORKERS * RUNS_PER_WORKER, async || {
        let mut workers = JoinSet::new();
        for _ in 0..WORKERS {
            workers.spawn(work(team.clone(), store.cloned()));
        }
        for result in workers.join_all().await {
            result?;
        }
        Ok(())
    })
    .await
}

/// Does one worker's runs. The error is a `String`, since a task's result must be `Send`.
async fn work(team: Team, store: Option<Store>) -> std::result::Result<(), String> {
    for _ in 0..RUNS_PER_WORKER {
        let run = match &store {
            Some(store) => team.thread(store, &new_id()).send(&WORK.question),
            None => team.run(&WORK.question),
        };
        run_and_check(run, Delivery::Whole)
            .await
            .map_err(|error| error.to_string())?;
    }
    Ok(())
}
