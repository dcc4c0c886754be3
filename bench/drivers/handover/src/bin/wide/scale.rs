//! Each feature at a usual size and at ten times that, on SQLite.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use base64::prelude::{BASE64_STANDARD, Engine};
use common::{Result, WORK};
use futures_util::{StreamExt, TryStreamExt, stream};
use handover::store::Listing;
use handover::{
    AfterAnswer, Attachment, Message, Reply, Script, Status, Store, Team, TeamFile, new_id,
};
use handover_bench::{check, support_team};
use serde_json::json;

use crate::served::{Server, answered};
use crate::{Mock, measure};

/// A team and a store, as the library, the command and a server see them.
struct Site {
    binary: PathBuf,
    folder: tempfile::TempDir,
    store: Store,
    team: Team,
    server: Server,
}

/// Milliseconds through the library, the command and HTTP, where the feature has such a way.
type Row = (&'static str, [Option<f64>; 3]);

async fn time(work: impl AsyncFnMut() -> Result<()>) -> Result<Option<f64>> {
    Ok(Some(measure(1, work).await?.wall_ms))
}

impl Site {
    fn new(binary: &Path, team_file: &str) -> Result<Self> {
        let folder = tempfile::tempdir()?;
        std::fs::write(folder.path().join("team.toml"), team_file)?;
        let (store, team) = (
            Store::sqlite(folder.path().join("db"))?,
            TeamFile::load(folder.path().join("team.toml"))?.team,
        );
        Ok(Self {
            server: Server::start(binary, folder.path(), "db")?,
            binary: binary.canonicalize()?,
            folder,
            store,
            team,
        })
    }

    fn cli(&self, args: &[&str]) -> Result<()> {
        let mut command = Command::new(&self.binary);
        let output = command
            .args(args)
            .args(["--store", "db"])
            .current_dir(&self.folder)
            .stdin(Stdio::null())
            .output()?;
        if output.status.success() {
            Ok(())
        } else {
            Err(String::from_utf8_lossy(&output.stderr).into())
        }
    }

    async fn send(&self, what: &'static str, thread: impl Fn() -> String) -> Result<Row> {
        let library = time(async || {
            check(
                self.team
                    .thread(&self.store, &thread())
                    .send(&WORK.question),
                false,
            )
            .await
        });
        let cli =
            time(async || self.cli(&["run", "team.toml", &WORK.question, "--thread", &thread()]));
        Ok((
            what,
            [
                library.await?,
                cli.await?,
                time(async || self.server.ask(&thread()).await).await?,
            ],
        ))
    }

    async fn read(
        &self,
        what: &'static str,
        library: impl AsyncFnMut() -> Result<()>,
        args: &[&str],
        path: &str,
    ) -> Result<Row> {
        let cli = if args.is_empty() {
            None
        } else {
            time(async || self.cli(args)).await?
        };
        let http = if path.is_empty() {
            None
        } else {
            time(async || self.server.get(path).await).await?
        };
        Ok((what, [time(library).await?, cli, http]))
    }
}

/// Each run has a handoff and a call, which make five messages.
fn scripted() -> Result<Team> {
    let script =
        Script::from_fn(
            |request| match request.messages.last().map(|message| &**message) {
                _ if request.agent == "triage" => Ok(Reply::transfer("billing")),
                Some(Message::Tool(_)) => Ok(Reply::say(&WORK.history_filler)),
                _ => Ok(Reply::call("lookup_invoice", r#"{"month": "March"}"#)),
            },
        );
    Ok(support_team(script.forgetful())
        .update("billing", |it| it.after_answer(AfterAnswer::Return))
        .build()?)
}

async fn long_thread(site: &Site, messages: usize) -> Result<Vec<Row>> {
    let (draft, store) = (scripted()?.thread(&Store::memory(), "t"), &site.store);
    for _ in 0..messages / 5 {
        draft.send("Can you check my invoice?").await?;
    }
    let log = draft.log().await?;
    store.import("t", &log).await?;
    std::fs::write(
        site.folder.path().join("log"),
        log.iter().map(|it| it.encode() + "\n").collect::<String>(),
    )?;
    let import = time(async || Ok(store.import(&new_id(), &log).await?)).await?;
    let follow = async || {
        let mut follower = store.follow("t", 0).await?;
        while follower.next_stored().await?.is_some() {}
        Ok(())
    };
    let show = async || Ok(store.snapshot("t").await.map(drop)?);
    Ok(vec![
        site.read("show it", show, &["threads", "show", "t"], "/threads/t")
            .await?,
        site.read("open it in the page", show, &[], "/threads/t?last=500")
            .await?,
        site.read(
            "replay its events",
            follow,
            &["threads", "show", "t", "--events"],
            "/threads/t/events?follow=false",
        )
        .await?,
        site.read(
            "export it",
            async || Ok(store.log("t").await.map(drop)?),
            &["threads", "export", "t"],
            "",
        )
        .await?,
        (
            "import it",
            [
                import,
                time(async || site.cli(&["threads", "import", &new_id(), "log"])).await?,
                None,
            ],
        ),
        site.send("send to it", || "t".into()).await?,
    ])
}

async fn large_team(site: &Site) -> Result<Vec<Row>> {
    let load = async || Ok(TeamFile::load(site.folder.path().join("team.toml")).map(drop)?);
    let describe = site
        .read(
            "load or describe it",
            load,
            &["check", "team.toml"],
            "/team",
        )
        .await?;
    Ok(vec![
        describe,
        site.send("a run", || new_id().into()).await?,
    ])
}

async fn large_store(site: &Site, threads: usize, page: Option<&Path>) -> Result<Vec<Row>> {
    let (store, team) = (&site.store, scripted()?);
    let (done, waiting) = (
        team.run(&WORK.question).await?.log,
        team.extend().agent(handover::Agent::human("desk")),
    );
    let waiting = waiting.build()?.run(&WORK.question).to("desk").await?.log;
    let fill = async |number: usize| {
        store
            .import(
                &format!("t{number}"),
                if number % 100 == 7 { &waiting } else { &done },
            )
            .await
    };
    stream::iter(0..threads)
        .map(fill)
        .buffer_unordered(256)
        .try_collect::<()>()
        .await?;
    if let Some(program) = page {
        let output = Command::new(program)
            .arg(site.server.link())
            .stderr(Stdio::inherit())
            .output()?;
        eprint!(
            "The page with {threads} threads: {}",
            String::from_utf8_lossy(&output.stdout)
        );
    }
    let list = async |listing| Ok(store.page(&listing).await.map(drop)?);
    let first = Listing {
        limit: Some(100),
        ..Listing::default()
    };
    let inbox = Listing {
        status: Some(Status::WithHuman),
        ..first.clone()
    };
    let found = Listing {
        prefix: "t1".into(),
        ..first.clone()
    };
    Ok(vec![
        site.read(
            "list them all",
            async || list(Listing::default()).await,
            &["threads", "list"],
            "",
        )
        .await?,
        site.read(
            "list the latest 100",
            async || list(first.clone()).await,
            &[],
            "/threads",
        )
        .await?,
        site.read(
            "100 that wait",
            async || list(inbox.clone()).await,
            &[],
            "/threads?status=with_human",
        )
        .await?,
        site.read(
            "100 by a prefix",
            async || list(found.clone()).await,
            &[],
            "/threads?prefix=t1",
        )
        .await?,
        site.send("a run", || new_id().into()).await?,
    ])
}

async fn attachment(site: &Site, megabytes: usize) -> Result<Vec<Row>> {
    let bytes: Vec<_> = (0..megabytes * 1_000_000)
        .map(|at| (at * 31 % 251) as u8)
        .collect();
    std::fs::write(site.folder.path().join("scan.png"), &bytes)?;
    let file = json!({"name": "scan.png", "media_type": "image/png", "data": BASE64_STANDARD.encode(&bytes)});
    let body = json!({"text": WORK.question, "attachments": [file]}).to_string();
    let send = || {
        site.team
            .thread(&site.store, &new_id())
            .send(&WORK.question)
    };
    let times = [
        time(async || {
            check(
                send().attach(Attachment::bytes("scan.png", "image/png", &bytes)),
                false,
            )
            .await
        })
        .await?,
        time(async || site.cli(&["run", "team.toml", &WORK.question, "--attach", "scan.png"]))
            .await?,
        time(async || answered(site.server.post(&new_id()).body(body.clone())).await).await?,
    ];
    Ok(vec![("a run", times)])
}

async fn compare(
    title: &str,
    usual: usize,
    rows: impl AsyncFn(usize) -> Result<Vec<Row>>,
) -> Result<()> {
    let (small, large) = (rows(usual).await?, rows(usual * 10).await?);
    println!("| **{usual} → {} {title}** | | | |", usual * 10);
    for ((what, small), (_, large)) in small.into_iter().zip(large) {
        let round = |ms: f64| format!("{ms:.*}", usize::from(ms < 10.0));
        let cells = small
            .into_iter()
            .zip(large)
            .map(|(small, large)| Some(format!("{} → {}", round(small?), round(large?))));
        println!(
            "| {what} | {} |",
            Vec::from_iter(cells.map(Option::unwrap_or_default)).join(" | ")
        );
    }
    Ok(())
}

pub async fn report(mock: &Mock, binary: &Path, page: Option<&Path>) -> Result<()> {
    let site = |more: &str| {
        Site::new(
            binary,
            &format!(
                "{}agents.billing.after_answer = 'return'\n{more}",
                mock.team_file("fast")
            ),
        )
    };
    let agent = |number| {
        format!("agents.a{number} = {{ instructions = 'Help.', handoffs = ['billing'] }}\n")
    };
    let agents = |count: usize| (2..count).map(agent).collect::<String>();
    println!("| ms | library | command | HTTP |\n| --- | ---: | ---: | ---: |");
    compare("messages in a thread", 2_000, async |size| {
        long_thread(&site("")?, size).await
    })
    .await?;
    compare("agents in a team", 50, async |size| {
        large_team(&site(&agents(size))?).await
    })
    .await?;
    compare("threads in a store", 10_000, async |size| {
        large_store(&site("")?, size, page).await
    })
    .await?;
    compare("MB attached", 1, async |size| {
        attachment(&site("")?, size).await
    })
    .await
}
