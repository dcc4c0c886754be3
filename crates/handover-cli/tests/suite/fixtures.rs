//! What earlier releases stored must open, whole. The files in `../fixtures` are never edited.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::postgres::Cluster;
use crate::sandbox::*;

fn releases() -> Vec<PathBuf> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures");
    std::fs::read_dir(folder)
        .unwrap()
        .map(|release| release.unwrap().path())
        .collect()
}

fn read(release: &Path, name: &str) -> String {
    std::fs::read_to_string(release.join(name)).unwrap()
}

/// Later releases may say more of a thread, but nothing else.
fn contains(whole: &Value, part: &Value) -> bool {
    match (whole, part) {
        (Value::Object(whole), Value::Object(part)) => part
            .iter()
            .all(|(key, part)| whole.get(key).is_some_and(|whole| contains(whole, part))),
        (Value::Array(whole), Value::Array(part)) => {
            whole.len() == part.len()
                && whole
                    .iter()
                    .zip(part)
                    .all(|(whole, part)| contains(whole, part))
        }
        _ => whole == part,
    }
}

/// The thread `t` reads as it did, each agent sees what it saw, and its pending call can still be approved.
fn is_whole(it: &Sandbox, release: &Path, store: &str) {
    let handover = |args: &[&str]| it.handover(&[args, &["--store", store]].concat()).exits(0);
    assert_eq!(
        handover(&["threads", "export", "t"]).stdout,
        read(release, "log.jsonl")
    );
    for shown in read(release, "shown.jsonl")
        .lines()
        .map(|line| serde_json::from_str::<Value>(line).unwrap())
    {
        let agent = shown["agent"]
            .as_str()
            .filter(|_| shown.get("messages").is_some());
        let args = Vec::from_iter(
            ["threads", "show", "t", "--json"]
                .into_iter()
                .chain(agent.into_iter().flat_map(|it| ["--agent", it])),
        );
        assert!(contains(&handover(&args).json(), &shown), "{args:?}");
    }
    let team = it.read("team.toml").replace(
        "[agents.triage]",
        "approval_timeout = '100y'\n[agents.triage]",
    );
    it.write("team.toml", &team);
    assert_eq!(
        handover(&["approve", "team.toml", "--thread", "t"])
            .stdout
            .trim(),
        "Done: ch_302 is refunded."
    );
}

#[test]
fn every_releases_log_and_sqlite_files_open() {
    for release in releases() {
        let it = Sandbox::new();
        it.handover(&[
            "threads",
            "import",
            "t",
            release.join("log.jsonl").to_str().unwrap(),
            "--store",
            "db",
        ])
        .exits(0);
        is_whole(&it, &release, "db");
        let files = std::fs::read_dir(&release)
            .unwrap()
            .map(|file| file.unwrap().path());
        for database in files.filter(|file| file.extension().is_some_and(|it| it == "db")) {
            let it = Sandbox::new();
            std::fs::write(it.path("db"), std::fs::read(database).unwrap()).unwrap();
            is_whole(&it, &release, "db");
        }
    }
}

#[test]
#[ignore = "needs Postgres"]
fn every_releases_postgres_dump_opens() {
    for release in releases() {
        let cluster = Cluster::start();
        cluster.restore(&read(&release, "postgres.sql"));
        is_whole(&Sandbox::new(), &release, &cluster.url("postgres"));
    }
}

#[test]
fn the_fixtures_hold_every_kind_of_entry() {
    // The error for an unknown kind lists those that there are.
    let error = handover::Record::decode(r#"{"v":1,"at":0,"entry":{"?":{}}}"#).unwrap_err();
    let known: BTreeSet<_> = error
        .message()
        .split('`')
        .skip(3)
        .step_by(2)
        .map(String::from)
        .collect();
    let logs: String = releases()
        .iter()
        .map(|release| read(release, "log.jsonl"))
        .collect();
    let kind = |line| {
        serde_json::from_str::<Value>(line).unwrap()["entry"]
            .as_object()
            .unwrap()
            .keys()
            .next()
            .cloned()
    };
    assert_eq!(
        logs.lines().filter_map(kind).collect::<BTreeSet<_>>(),
        known
    );
}
