//! handover against itself: the workload through each adapter, with guardrails, stored, in large teams and on all
//! cores. Prints Markdown tables of medians.

mod mock;
mod scale;
mod served;

use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::Instant;

use clap::Parser;
use common::{Result, WORK};
use handover::{Agent, Guardrail, Message, Personal, Protocol, Provider, Store, Team, TeamBuilder};
use handover_bench::{check, support_team};
use tokio::runtime::Builder;

const ROUNDS: usize = 5;

#[derive(Parser)]
struct Options {
    #[command(subcommand)]
    part: Option<Part>,
    /// Real conversations to use as history: one {"messages": […]} a line
    #[arg(long)]
    transcripts: Option<PathBuf>,
    #[arg(long, hide = true)]
    mock: bool,
}

#[derive(clap::Subcommand)]
enum Part {
    /// The server's cost beside the library's, and its memory with many open streams
    Server {
        /// The `handover` binary
        cli: PathBuf,
        /// An empty database, to measure Postgres too
        #[arg(long, value_name = "URL")]
        postgres: Option<String>,
    },
    /// Each feature through the library, the command and HTTP, at a usual size and at ten times that
    Scale {
        /// The `handover` binary
        cli: PathBuf,
        /// A program that is given the page's link, for each size of store
        #[arg(long, value_name = "PROGRAM")]
        page: Option<PathBuf>,
    },
}

struct Mock(Child, String);

impl Mock {
    fn start() -> Result<Self> {
        let mut child = Command::new(std::env::current_exe()?)
            .arg("--mock")
            .stdout(Stdio::piped())
            .spawn()?;
        let url = BufReader::new(child.stdout.take().ok_or("no output")?)
            .lines()
            .next()
            .ok_or("no URL")??;
        Ok(Self(child, url))
    }

    fn team(&self, protocol: Protocol, pace: &str) -> Result<TeamBuilder> {
        Ok(support_team(
            Provider::new("mock", protocol, &format!("{}/{pace}", self.1))?
                .api_key("unused")
                .model(&WORK.model),
        ))
    }

    /// The workload as a team file.
    fn team_file(&self, pace: &str) -> String {
        let (url, instructions) = (&self.1, &WORK.instructions["triage"]);
        format!(
            "model = 'mock/m'\nproviders.mock.base_url = '{url}/{pace}'\ntools.lookup_invoice.url = '{url}/invoice'\n\
             agents.triage = {{ instructions = '{instructions}', handoffs = ['billing'] }}\n\
             agents.billing.tools = ['lookup_invoice']\n"
        )
    }
}

impl Drop for Mock {
    fn drop(&mut self) {
        let _ = (self.0.kill(), self.0.wait());
    }
}

/// The cost of one run.
struct Cost {
    cpu_ms: f64,
    wall_ms: f64,
}

impl Cost {
    fn print(&self, what: &str) {
        println!(
            "| {what} | {:.3} | {:.0} |",
            self.cpu_ms,
            1e3 / self.wall_ms
        );
    }
}

/// Times a batch of so many runs, after one batch to warm up. Child processes count once they have exited.
async fn measure(runs: usize, mut batch: impl AsyncFnMut() -> Result<()>) -> Result<Cost> {
    let cpu = || {
        [libc::RUSAGE_SELF, libc::RUSAGE_CHILDREN]
            .map(|who| common::cpu_ms(&common::usage(who)))
            .iter()
            .sum::<f64>()
    };
    batch().await?;
    let (mut cpus, mut walls) = (Vec::new(), Vec::new());
    for _ in 0..ROUNDS {
        let (before, start) = (cpu(), Instant::now());
        batch().await?;
        cpus.push(cpu() - before);
        walls.push(start.elapsed().as_secs_f64() * 1e3);
    }
    let [cpu_ms, wall_ms] = [cpus, walls]
        .map(|mut it| *it.select_nth_unstable_by(ROUNDS / 2, f64::total_cmp).1 / runs as f64);
    Ok(Cost { cpu_ms, wall_ms })
}

async fn one_at_a_time(
    team: &Team,
    runs: usize,
    streamed: bool,
    histories: &[Vec<Message>],
) -> Result<Cost> {
    measure(runs, async || {
        for history in histories.iter().cycle().take(runs) {
            check(
                team.run(&WORK.question).history(history.iter().cloned()),
                streamed,
            )
            .await?;
        }
        Ok(())
    })
    .await
}

async fn a_hundred_at_once(team: &Team, store: Option<&Store>) -> Result<Cost> {
    const EACH: usize = 20;
    let worker = |team: Team, store: Option<Store>| async move {
        for _ in 0..EACH {
            let stored = store
                .as_ref()
                .map(|store| team.thread(store, &handover::new_id()).send(&WORK.question));
            check(stored.unwrap_or_else(|| team.run(&WORK.question)), false)
                .await
                .map_err(|error| error.to_string())?;
        }
        Ok::<_, String>(())
    };
    measure(100 * EACH, async || {
        let workers: tokio::task::JoinSet<_> = (0..100)
            .map(|_| worker(team.clone(), store.cloned()))
            .collect();
        Ok(workers
            .join_all()
            .await
            .into_iter()
            .collect::<std::result::Result<(), _>>()?)
    })
    .await
}

async fn adapters(mock: &Mock, transcripts: Option<&Path>) -> Result<()> {
    let mut histories = Vec::new();
    for line in transcripts
        .map(std::fs::read_to_string)
        .transpose()?
        .unwrap_or_default()
        .lines()
    {
        let store = Store::memory();
        store
            .import("t", &handover::store::parse_import(line)?)
            .await?;
        histories.push(store.snapshot("t").await?.imported().to_vec());
    }
    println!(
        "| CPU ms a run | plain | streamed | one delta at a time | with real history |\n| --- | ---: | ---: | ---: | ---: |"
    );
    for protocol in [
        Protocol::Chat,
        Protocol::Responses,
        Protocol::Anthropic,
        Protocol::Gemini,
    ] {
        let (fast, slow) = (
            mock.team(protocol, "fast")?.build()?,
            mock.team(protocol, "slow")?.build()?,
        );
        let plain = one_at_a_time(&fast, 1500, false, &[vec![]]).await?.cpu_ms;
        let streamed = one_at_a_time(&fast, 400, true, &[vec![]]).await?.cpu_ms;
        let trickled = one_at_a_time(&slow, 4, true, &[vec![]]).await?.cpu_ms;
        let real = match histories.len() {
            0 => "not measured".into(),
            count => format!(
                "{:.3}",
                one_at_a_time(&fast, count * 15, false, &histories)
                    .await?
                    .cpu_ms
            ),
        };
        println!("| {protocol:?} | {plain:.3} | {streamed:.3} | {trickled:.2} | {real} |");
    }
    Ok(())
}

async fn features(mock: &Mock) -> Result<()> {
    let builder = mock.team(Protocol::Chat, "fast")?;
    let masks = Guardrail::mask(
        "pii",
        [
            Personal::Email,
            Personal::Phone,
            Personal::Card,
            Personal::Iban,
            Personal::Ssn,
        ],
    );
    let deny = Guardrail::deny("secrets", "(?i)password")?;
    let guarded = builder.clone().update("triage", |it| {
        it.input_guardrail(deny)
            .input_guardrail(masks.clone())
            .output_guardrail(masks)
    });
    let large = (4..500).fold(builder.clone(), |team, number| {
        let id = format!("agent{number}");
        team.agent(Agent::new(&id).instructions("Help."))
            .update("sales", |it| it.handoff(id.as_str()))
    });
    let (team, guarded) = (builder.build()?, guarded.build()?);
    one_at_a_time(&team, 1500, false, &[vec![]])
        .await?
        .print("a team of 4");
    one_at_a_time(&large.build()?, 1500, false, &[vec![]])
        .await?
        .print("a team of 500");
    one_at_a_time(&guarded, 1500, false, &[vec![]])
        .await?
        .print("a deny pattern and all masks");
    one_at_a_time(&guarded, 400, true, &[vec![]])
        .await?
        .print("the same, streamed");
    a_hundred_at_once(&team, None)
        .await?
        .print("100 at once, one core");
    Ok(())
}

async fn stored(mock: &Mock, path: &Path) -> Result<()> {
    let (team, store) = (
        mock.team(Protocol::Chat, "fast")?.build()?,
        Store::sqlite(path)?,
    );
    a_hundred_at_once(&team, Some(&store))
        .await?
        .print("100 at once, stored");
    Ok(())
}

fn main() -> Result<()> {
    let (options, one_core) = (
        Options::parse(),
        Builder::new_current_thread().enable_all().build()?,
    );
    if options.mock {
        return one_core.block_on(mock::serve());
    }
    let (mock, folder) = (Mock::start()?, tempfile::tempdir()?);
    match &options.part {
        Some(Part::Server { cli, postgres }) => {
            return one_core.block_on(served::report(&mock, cli, postgres.as_deref()));
        }
        Some(Part::Scale { cli, page }) => {
            return one_core.block_on(scale::report(&mock, cli, page.as_deref()));
        }
        None => {}
    }
    one_core.block_on(adapters(&mock, options.transcripts.as_deref()))?;
    println!("\n| Chat Completions | CPU ms a run | runs a second |\n| --- | ---: | ---: |");
    one_core.block_on(features(&mock))?;
    let team = mock.team(Protocol::Chat, "fast")?.build()?;
    Builder::new_multi_thread()
        .enable_all()
        .build()?
        .block_on(a_hundred_at_once(&team, None))?
        .print("100 at once, all cores");
    one_core.block_on(stored(&mock, &folder.path().join("threads.db")))
}
