//! What earlier releases stored must open, whole. The files in `tests/fixtures` are never edited.

use std::fs;
use std::path::PathBuf;

use serde_json::Value;

use crate::support::cluster::Cluster;
use crate::support::process::{Finish, Finished, parse_json_lines};
use crate::support::sandbox::Sandbox;
use crate::support::{crate_path, files_with_extension, list_folder};

/// The fixtures of one release. Each of its stores holds the same suspended thread, `t`.
struct Release {
    folder: PathBuf,
}

impl Release {
    fn all() -> Vec<Self> {
        let folders = list_folder(&crate_path("tests/fixtures"));
        folders.into_iter().map(|folder| Self { folder }).collect()
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.folder.join(name)).unwrap()
    }
}

/// Returns whether `actual` has all that `recorded` has. Later releases may add fields to objects.
fn includes(actual: &Value, recorded: &Value) -> bool {
    match (actual, recorded) {
        (Value::Object(actual), Value::Object(recorded)) => recorded
            .iter()
            .all(|(key, value)| actual.contains_key(key) && includes(&actual[key], value)),
        (Value::Array(actual), Value::Array(recorded)) => {
            let mut pairs = actual.iter().zip(recorded);
            actual.len() == recorded.len() && pairs.all(|(left, right)| includes(left, right))
        }
        _ => actual == recorded,
    }
}

/// Runs a command on `store`, and asserts that it succeeds.
#[track_caller]
fn run_on(sandbox: &Sandbox, store: &str, arguments: &str) -> Finished {
    let mut command = sandbox.command(arguments);
    command.args(["--store", store]).finish().assert_success()
}

/// Asserts that the thread `t` in `store` reads as it did in `release`, that each agent sees what
/// it saw, and that the pending call can still be approved.
fn assert_thread_is_whole(sandbox: &Sandbox, store: &str, release: &Release) {
    let exported = run_on(sandbox, store, "threads export t");
    assert_eq!(exported.stdout, release.read("log.jsonl"));

    // A recorded line is either the whole thread, or one agent's view with its messages.
    for recorded in parse_json_lines(&release.read("shown.jsonl")) {
        let mut arguments = "threads show t --json".to_owned();
        if recorded.get("messages").is_some() {
            arguments.push_str(" --agent ");
            arguments.push_str(recorded["agent"].as_str().unwrap());
        }
        let shown = run_on(sandbox, store, &arguments).json();
        assert!(includes(&shown, &recorded), "{arguments}");
    }

    // The call has been pending since the release.
    sandbox.prepend("team.toml", "approval_timeout = '100y'");
    let approved = run_on(sandbox, store, "approve team.toml --thread t");
    assert_eq!(approved.stdout.trim(), "Done: ch_302 is refunded.");
}

#[test]
fn every_releases_log_imports() {
    for release in Release::all() {
        let sandbox = Sandbox::starter();
        sandbox.write("log.jsonl", &release.read("log.jsonl"));

        run_on(&sandbox, "db", "threads import t log.jsonl");

        assert_thread_is_whole(&sandbox, "db", &release);
    }
}

#[test]
fn every_releases_sqlite_files_open() {
    for release in Release::all() {
        for database in files_with_extension(&release.folder, "db") {
            // A copy is opened, because opening a database migrates it.
            let sandbox = Sandbox::starter();
            fs::write(sandbox.path("db"), fs::read(database).unwrap()).unwrap();

            assert_thread_is_whole(&sandbox, "db", &release);
        }
    }
}

#[test]
#[ignore = "needs Postgres"]
fn every_releases_postgres_dump_opens() {
    for release in Release::all() {
        let cluster = Cluster::start();
        cluster.execute(&release.read("postgres.sql"));

        assert_thread_is_whole(&Sandbox::starter(), &cluster.url(), &release);
    }
}
