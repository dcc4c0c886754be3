//! `handover serve` as a process of its own.

use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::Instant;

use common::{Result, WORK};
use futures_util::{StreamExt, TryStreamExt, stream};
use handover::{Store, TeamFile};
use reqwest::RequestBuilder;
use serde_json::{Value, json};

use crate::{Mock, ROUNDS, mock};

const TOKEN: &str = "operator";
const STREAMS: usize = 5_000;

pub struct Server {
    child: Child,
    client: reqwest::Client,
    url: String,
}

impl Server {
    /// Serves the `team.toml` in a folder.
    pub fn start(binary: &Path, folder: &Path, store: &str) -> Result<Self> {
        let mut command = Command::new(binary.canonicalize()?);
        command
            .args([
                "serve",
                "team.toml",
                "--listen",
                "127.0.0.1:0",
                "--store",
                store,
            ])
            .current_dir(folder);
        let mut child = command
            .env("HANDOVER_OPERATOR_TOKEN", TOKEN)
            .stderr(Stdio::piped())
            .spawn()?;
        let mut lines = BufReader::new(child.stderr.take().ok_or("no output")?)
            .lines()
            .map_while(|line| line.ok());
        let url = lines
            .find_map(|line| Some(line.strip_prefix("listening on ")?.into()))
            .ok_or("it did not start")?;
        std::thread::spawn(|| {
            lines
                .filter(|line| line.starts_with("error"))
                .for_each(|line| eprintln!("{line}"))
        });
        Ok(Self {
            child,
            client: reqwest::Client::builder().no_proxy().build()?,
            url,
        })
    }

    pub fn link(&self) -> String {
        format!("{}/#token={TOKEN}", self.url)
    }

    pub async fn get(&self, path: &str) -> Result<()> {
        let response = self
            .client
            .get(format!("{}{path}", self.url))
            .bearer_auth(TOKEN)
            .send()
            .await?;
        Ok(response.error_for_status()?.bytes().await.map(drop)?)
    }

    pub fn post(&self, thread: &str) -> RequestBuilder {
        self.client
            .post(format!("{}/threads/{thread}/messages", self.url))
            .bearer_auth(TOKEN)
    }

    pub async fn ask(&self, thread: &str) -> Result<()> {
        answered(self.post(thread).json(&json!({"text": WORK.question}))).await
    }

    fn cpu_ms(&self) -> Result<f64> {
        let mut nanoseconds = 0.0;
        for task in std::fs::read_dir(format!("/proc/{}/task", self.child.id()))? {
            let statistics = std::fs::read_to_string(task?.path().join("schedstat"))?;
            nanoseconds += statistics
                .split(' ')
                .next()
                .unwrap_or_default()
                .parse::<f64>()?;
        }
        Ok(nanoseconds / 1e6)
    }

    fn peak_megabytes(&self) -> Result<f64> {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.child.id()))?;
        let peak = status
            .lines()
            .find_map(|line| line.strip_prefix("VmHWM:")?.trim().strip_suffix(" kB"));
        Ok(peak.ok_or("no peak")?.parse::<f64>()? * 1.024e-3)
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = (self.child.kill(), self.child.wait());
    }
}

pub async fn answered(request: RequestBuilder) -> Result<()> {
    let outcome: Value = request.send().await?.json().await?;
    common::check(
        outcome["output"]
            .as_str()
            .ok_or_else(|| outcome.to_string())?,
    )
}

/// The medians of CPU ms a run and of runs a second, with each run on a new thread.
async fn cost(
    at_once: usize,
    cpu_ms: impl Fn() -> Result<f64>,
    run: impl AsyncFn(String) -> Result<()>,
) -> Result<[f64; 2]> {
    let (runs, mut samples) = (if at_once == 1 { 400 } else { 2000 }, Vec::new());
    for _ in 0..=ROUNDS {
        let (before, start) = (cpu_ms()?, Instant::now());
        let all = stream::iter(0..runs)
            .map(|_| run(handover::new_id().into()))
            .buffer_unordered(at_once);
        all.try_collect::<()>().await?;
        samples.push([
            (cpu_ms()? - before) / f64::from(runs),
            f64::from(runs) / start.elapsed().as_secs_f64(),
        ]);
    }
    Ok([0, 1].map(|it| {
        samples[1..]
            .select_nth_unstable_by(ROUNDS / 2, |a, b| a[it].total_cmp(&b[it]))
            .1[it]
    }))
}

async fn beside_the_library(
    name: &str,
    server: &Server,
    store: &Store,
    folder: &Path,
) -> Result<()> {
    let team = TeamFile::load(folder.join("team.toml"))?.team;
    let own_cpu = || Ok(common::cpu_ms(&common::usage(libc::RUSAGE_SELF)));
    for at_once in [1, 100] {
        let send = async |id: String| {
            handover_bench::check(team.thread(store, &id).send(&WORK.question), false).await
        };
        let [library, library_rate] = cost(at_once, own_cpu, send).await?;
        let [http, rate] = cost(
            at_once,
            || server.cpu_ms(),
            async |id| server.ask(&id).await,
        )
        .await?;
        let ratio = http / library;
        println!(
            "| {name}, {at_once} at once | {library:.3} | {http:.3} | {ratio:.2} | {library_rate:.0} | {rate:.0} |"
        );
    }
    Ok(())
}

/// Opens every stream up to its first words, and then reads each to its end.
async fn open_streams(server: &Server) -> Result<(f64, f64)> {
    let open = async |_| {
        let request = server
            .post(&handover::new_id())
            .header("accept", "text/event-stream");
        let mut response = request.json(&json!({"text": WORK.question})).send().await?;
        while !String::from_utf8_lossy(&response.chunk().await?.ok_or("it ended early")?)
            .contains("text.delta")
        {}
        Result::Ok(response)
    };
    let start = Instant::now();
    let streams: Vec<_> = stream::iter(0..STREAMS)
        .map(open)
        .buffer_unordered(500)
        .try_collect()
        .await?;
    let (opening, before) = (start.elapsed(), server.cpu_ms()?);
    let watched = (mock::HOLD / 2)
        .checked_sub(opening / 2)
        .ok_or("the first had ended before the last was open")?;
    tokio::time::sleep(watched).await;
    let load = (server.cpu_ms()? - before) / watched.as_secs_f64() / 10.0;
    for response in streams {
        if !response.text().await?.contains(r#""status":"completed""#) {
            return Err("a run did not complete".into());
        }
    }
    Ok((server.peak_megabytes()?, load))
}

pub async fn report(mock: &Mock, binary: &Path, postgres: Option<&str>) -> Result<()> {
    let folder = tempfile::tempdir()?;
    let (folder, mut stores) = (folder.path(), Vec::new());
    stores.push((
        "SQLite",
        "server.db",
        Store::sqlite(folder.join("library.db"))?,
    ));
    if let Some(url) = postgres {
        stores.push(("Postgres", url, Store::postgres(url).await?));
    }
    println!(
        "| | library, CPU ms | HTTP, CPU ms | ratio | library, runs a second | HTTP, runs a second |"
    );
    println!("| --- | ---: | ---: | ---: | ---: | ---: |");
    std::fs::write(folder.join("team.toml"), mock.team_file("fast"))?;
    for (name, address, store) in &stores {
        beside_the_library(
            name,
            &Server::start(binary, folder, address)?,
            store,
            folder,
        )
        .await?;
    }
    println!(
        "\n| {STREAMS} open streamed runs | peak MB | share of a core while they wait |\n| --- | ---: | ---: |"
    );
    std::fs::write(folder.join("team.toml"), mock.team_file("held"))?;
    for (name, address, _) in &stores {
        let (peak, load) = open_streams(&Server::start(binary, folder, address)?).await?;
        println!("| {name} | {peak:.0} | {load:.0}% |");
    }
    Ok(())
}
