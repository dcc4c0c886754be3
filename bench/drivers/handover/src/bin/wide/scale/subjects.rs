//! Operations on a long thread, a large team, a large store and a large attachment.

use std::fs;
use std::path::Path;
use std::process::{Command, Stdio};

use base64::prelude::{BASE64_STANDARD, Engine};
use common::{Result, WORK};
use futures_util::{StreamExt, TryStreamExt, stream};
use handover::store::Listing;
use handover::{
    AfterAnswer, Agent, Attachment, Message, Record, Reply, Request, Script, Status, Store, Team,
    TeamFile, new_id,
};
use handover_bench::{Delivery, run_and_check, support_team};
use serde_json::json;

use super::{Deployment, Row, time};
use crate::TEAM_FILE;
use crate::server::send_and_check;

/// The number of messages that each run of [`scripted_team`] adds to a thread.
const MESSAGES_PER_RUN: usize = 5;

/// The number of imports that are under way at once while a store is filled.
const IMPORTS_AT_ONCE: usize = 256;

/// Times the operations on one thread of so many messages.
pub async fn long_thread(deployment: &Deployment, messages: usize) -> Result<Vec<Row>> {
    let log = long_log(messages).await?;
    deployment.store.import("t", &log).await?;

    let exported: String = log.iter().map(|record| record.encode() + "\n").collect();
    fs::write(deployment.path("log"), exported)?;

    let import = async || Ok(deployment.store.import(&new_id(), &log).await?);
    let library_import_ms = time(import).await?;

    let mut rows = read_long_thread(deployment).await?;

    let import = async || deployment.run_command(&["threads", "import", &new_id(), "log"]);
    rows.push(Row {
        name: "import it",
        python: None,
        library: library_import_ms,
        command: time(import).await?,
        http: None,
    });

    // This comes last, since it makes the thread longer.
    rows.push(deployment.time_run("send to it", Some("t")).await?);
    Ok(rows)
}

/// Times each way to read the thread `t`.
async fn read_long_thread(deployment: &Deployment) -> Result<Vec<Row>> {
    let store = &deployment.store;
    let snapshot = async || {
        store.snapshot("t").await?;
        Ok(())
    };
    let replay = async || {
        let mut follower = store.follow("t", 0).await?;
        while follower.next_stored().await?.is_some() {}
        Ok(())
    };
    let export = async || {
        store.log("t").await?;
        Ok(())
    };
    let replay_args = ["threads", "show", "t", "--events"];
    let replay_path = "/threads/t/events?follow=false";

    Ok(vec![
        Row {
            name: "show it",
            python: deployment.time_python("await team.thread(store, 't').snapshot()")?,
            command: deployment.time_command(&["threads", "show", "t"]).await?,
            http: deployment.time_get("/threads/t").await?,
            library: time(snapshot).await?,
        },
        Row {
            name: "show its last 100 messages",
            python: None,
            command: None,
            http: deployment.time_get("/threads/t?last=100").await?,
            library: time(snapshot).await?,
        },
        Row {
            name: "replay its events",
            python: deployment.time_python("await team.thread(store, 't').events()")?,
            command: deployment.time_command(&replay_args).await?,
            http: deployment.time_get(replay_path).await?,
            library: time(replay).await?,
        },
        Row {
            name: "export it",
            python: deployment.time_python("await team.thread(store, 't').log()")?,
            command: deployment.time_command(&["threads", "export", "t"]).await?,
            http: None,
            library: time(export).await?,
        },
    ])
}

/// Times the operations that depend on the size of the deployment's team.
pub async fn large_team(deployment: &Deployment) -> Result<Vec<Row>> {
    let load = async || {
        TeamFile::load(deployment.path(TEAM_FILE))?;
        Ok(())
    };

    Ok(vec![
        Row {
            name: "load or describe it",
            python: deployment.time_python("Team.from_file('team.toml')")?,
            command: deployment.time_command(&["check", TEAM_FILE]).await?,
            http: deployment.time_get("/team").await?,
            library: time(load).await?,
        },
        deployment.time_run("a run", None).await?,
    ])
}

/// Times the operations on a store of so many threads.
pub async fn large_store(
    deployment: &Deployment,
    threads: usize,
    page: Option<&Path>,
) -> Result<Vec<Row>> {
    let store = &deployment.store;
    fill(store, threads).await?;

    if let Some(program) = page {
        let output = Command::new(program)
            .arg(deployment.server.page_link())
            .stderr(Stdio::inherit())
            .output()?;
        let timings = String::from_utf8_lossy(&output.stdout);
        eprint!("The page with {threads} threads: {timings}");
    }

    let all = Listing::default();
    let mut latest = all.clone();
    latest.limit = Some(100);
    let mut waiting = latest.clone();
    waiting.status = Some(Status::WithHuman);
    let mut by_prefix = latest.clone();
    by_prefix.prefix = "t1".into();

    Ok(vec![
        Row {
            name: "list them all",
            python: deployment.time_python("await store.list()")?,
            command: deployment.time_command(&["threads", "list"]).await?,
            http: None,
            library: time_listing(store, &all).await?,
        },
        Row {
            name: "list the latest 100",
            python: deployment.time_python("await store.list(limit=100)")?,
            command: None,
            http: deployment.time_get("/threads").await?,
            library: time_listing(store, &latest).await?,
        },
        Row {
            name: "100 that wait",
            python: deployment.time_python("await store.list(status='with_human', limit=100)")?,
            command: None,
            http: deployment.time_get("/threads?status=with_human").await?,
            library: time_listing(store, &waiting).await?,
        },
        Row {
            name: "100 by a prefix",
            python: None,
            command: None,
            http: deployment.time_get("/threads?prefix=t1").await?,
            library: time_listing(store, &by_prefix).await?,
        },
        deployment.time_run("a run", None).await?,
    ])
}

async fn time_listing(store: &Store, listing: &Listing) -> Result<Option<f64>> {
    time(async || {
        store.page(listing).await?;
        Ok(())
    })
    .await
}

/// Imports the threads `t0`, `t1` and so on. One in a hundred waits for a person.
async fn fill(store: &Store, threads: usize) -> Result<()> {
    let team = scripted_team()?;
    let completed = team.run(&WORK.question).await?.log;

    let team_with_desk = team.extend().agent(Agent::human("desk")).build()?;
    let waiting = team_with_desk.run(&WORK.question).to("desk").await?.log;

    let import = async |number: usize| {
        let waits = number % 100 == 7;
        let log = if waits { &waiting } else { &completed };
        store.import(&format!("t{number}"), log).await
    };
    stream::iter(0..threads)
        .map(import)
        .buffer_unordered(IMPORTS_AT_ONCE)
        .try_collect::<()>()
        .await?;
    Ok(())
}

/// Times a run whose message has an image of so many megabytes attached.
pub async fn large_attachment(deployment: &Deployment, megabytes: usize) -> Result<Vec<Row>> {
    // Nothing decodes the image, so any varied bytes will do.
    let image: Vec<u8> = (0..megabytes * 1_000_000)
        .map(|index| (index * 31 % 251) as u8)
        .collect();

    let library = async || {
        let thread = deployment.team.thread(&deployment.store, &new_id());
        let attachment = Attachment::bytes("scan.png", "image/png", &image);
        let run = thread.send(&WORK.question).attach(attachment);
        run_and_check(run, Delivery::Whole).await
    };

    fs::write(deployment.path("scan.png"), &image)?;
    let args = ["run", TEAM_FILE, &WORK.question, "--attach", "scan.png"];

    let python = format!(
        "await team.thread(store, new_id()).send({:?}, attachments=[Attachment.from_file('scan.png')])",
        WORK.question
    );

    let data = BASE64_STANDARD.encode(&image);
    let attachment = json!({"name": "scan.png", "media_type": "image/png", "data": data});
    let body = json!({"text": WORK.question, "attachments": [attachment]}).to_string();
    let http = async || {
        let request = deployment.server.message_request(&new_id());
        send_and_check(request.body(body.clone())).await
    };

    Ok(vec![Row {
        name: "a run",
        python: deployment.time_python(&python)?,
        library: time(library).await?,
        command: deployment.time_command(&args).await?,
        http: time(http).await?,
    }])
}

/// Returns the log of a thread with so many messages.
async fn long_log(messages: usize) -> Result<Vec<Record>> {
    let thread = scripted_team()?.thread(&Store::memory(), "t");
    for _ in 0..messages / MESSAGES_PER_RUN {
        thread.send("Can you check my invoice?").await?;
    }
    Ok(thread.log().await?)
}

/// Returns the workload's team with a scripted model, which writes logs faster than the mock.
fn scripted_team() -> Result<Team> {
    let script = Script::from_fn(|request| Ok(scripted_reply(request))).forgetful();
    let team = support_team(script)
        .update("billing", |agent| agent.after_answer(AfterAnswer::Return))
        .build()?;
    Ok(team)
}

fn scripted_reply(request: &Request<'_>) -> Reply {
    if request.agent == "triage" {
        return Reply::transfer("billing");
    }

    let last_message = request.messages.last().map(AsRef::as_ref);
    match last_message {
        Some(Message::Tool(_)) => Reply::say(&WORK.history_filler),
        _ => Reply::call("lookup_invoice", r#"{"month": "March"}"#),
    }
}
