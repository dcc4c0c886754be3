//! What the server costs beside the library, and with many streams open.

use std::fs;
use std::path::Path;
use std::time::Instant;

use common::{Result, Usage, WORK};
use futures_util::{StreamExt, TryStreamExt, stream};
use handover::{Store, TeamFile, new_id};
use handover_bench::{Delivery, run_and_check};
use reqwest::Response;

use crate::TEAM_FILE;
use crate::measure::{Cost, measure_with};
use crate::mock::{HOLD, Mock, Pace};
use crate::server::{Server, send_and_check};

/// The number of streams that are open at the same time.
const STREAMS: usize = 5_000;

/// The number of streams that are being opened at any moment.
const OPENING_AT_ONCE: usize = 500;

/// A `Load` is the shape of one batch.
#[derive(Clone, Copy)]
struct Load {
    runs: usize,
    at_once: usize,
}

const LOADS: [Load; 2] = [
    Load {
        runs: 400,
        at_once: 1,
    },
    Load {
        runs: 2000,
        at_once: 100,
    },
];

/// A `Database` is one kind of store, as the server and the library each use it.
struct Database<'a> {
    name: &'static str,
    /// The server's `--store`.
    address: &'a str,
    /// The library's store.
    store: Store,
}

/// Prints the table that compares the server with the library, and the table of open streams.
pub async fn report(mock: &Mock, binary: &Path, postgres: Option<&str>) -> Result<()> {
    let temporary = tempfile::tempdir()?;
    let folder = temporary.path();

    let mut databases = vec![Database {
        name: "SQLite",
        address: "server.db",
        store: Store::sqlite(folder.join("library.db"))?,
    }];
    if let Some(url) = postgres {
        databases.push(Database {
            name: "Postgres",
            address: url,
            store: Store::postgres(url).await?,
        });
    }

    println!(
        "| | library, CPU ms | HTTP, CPU ms | ratio | library, runs a second | HTTP, runs a second |"
    );
    println!("| --- | ---: | ---: | ---: | ---: | ---: |");
    fs::write(folder.join(TEAM_FILE), mock.team_file(Pace::Fast))?;
    for database in &databases {
        let server = Server::start(binary, folder, database.address)?;
        print_comparison(database, &server, folder).await?;
    }

    println!();
    println!("| {STREAMS} open streamed runs | peak MB | share of a core while they wait |");
    println!("| --- | ---: | ---: |");
    fs::write(folder.join(TEAM_FILE), mock.team_file(Pace::Held))?;
    for database in &databases {
        let server = Server::start(binary, folder, database.address)?;
        print_open_streams(database.name, &server).await?;
    }
    Ok(())
}

/// Prints a row for each load, with the same runs through the library and through the server.
async fn print_comparison(database: &Database<'_>, server: &Server, folder: &Path) -> Result<()> {
    let team = TeamFile::load(folder.join(TEAM_FILE))?.team;

    let own_cpu_ms = || Ok(Usage::of_self().cpu_ms);
    let through_library = async || {
        let run = team.thread(&database.store, &new_id()).send(&WORK.question);
        run_and_check(run, Delivery::Whole).await
    };
    let server_cpu_ms = || server.cpu_ms();
    let through_server = async || send_and_check(server.question_request(&new_id())).await;

    for load in LOADS {
        let library = measure_load(load, own_cpu_ms, through_library).await?;
        let http = measure_load(load, server_cpu_ms, through_server).await?;
        println!(
            "| {}, {} at once | {:.3} | {:.3} | {:.2} | {:.0} | {:.0} |",
            database.name,
            load.at_once,
            library.cpu_ms,
            http.cpu_ms,
            http.cpu_ms / library.cpu_ms,
            library.runs_per_second(),
            http.runs_per_second(),
        );
    }
    Ok(())
}

async fn measure_load(
    load: Load,
    cpu_clock: impl Fn() -> Result<f64>,
    run: impl AsyncFn() -> Result<()>,
) -> Result<Cost> {
    let batch = async || {
        let runs = stream::iter(0..load.runs).map(|_| run());
        runs.buffer_unordered(load.at_once).try_collect().await
    };
    measure_with(cpu_clock, load.runs, batch).await
}

/// Opens all streams, watches the server while the mock holds them, and reads each to its end.
async fn print_open_streams(name: &str, server: &Server) -> Result<()> {
    let start = Instant::now();
    let responses: Vec<Response> = stream::iter(0..STREAMS)
        .map(|_| open_stream(server))
        .buffer_unordered(OPENING_AT_ONCE)
        .try_collect()
        .await?;

    // The server is watched for half of the time that is left until the first stream goes on.
    let Some(time_left) = HOLD.checked_sub(start.elapsed()) else {
        return Err("the first had ended before the last was open".into());
    };
    let watched = time_left / 2;
    let cpu_ms_before = server.cpu_ms()?;
    tokio::time::sleep(watched).await;
    let cpu_seconds = (server.cpu_ms()? - cpu_ms_before) / 1e3;
    let percent_of_a_core = 100.0 * cpu_seconds / watched.as_secs_f64();

    for response in responses {
        let rest = response.text().await?;
        if !rest.contains(r#""status":"completed""#) {
            return Err("a run did not complete".into());
        }
    }

    let peak = server.peak_megabytes()?;
    println!("| {name} | {peak:.0} | {percent_of_a_core:.0}% |");
    Ok(())
}

/// Starts a streamed run, and reads its events up to the first text.
async fn open_stream(server: &Server) -> Result<Response> {
    let request = server.question_request(&new_id());
    let mut response = request.header("accept", "text/event-stream").send().await?;

    while let Some(chunk) = response.chunk().await? {
        if String::from_utf8_lossy(&chunk).contains("text.delta") {
            return Ok(response);
        }
    }
    Err("it ended early".into())
}
