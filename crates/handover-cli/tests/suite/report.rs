//! `handover report`, `GET /report`, and reports from each kind of store.

use std::fs;
use std::time::Duration;

use futures_util::future::try_join_all;
use handover::store::{Report, ReportQuery};
use handover::{Name, Status, Store};
use rusqlite::Connection;
use serde_json::{Value, json};

use crate::support::cluster::Cluster;
use crate::support::http::client;
use crate::support::sandbox::Sandbox;
use crate::support::server::{OPERATOR_TOKEN, Server, serve_command};
use crate::support::stores::{obedient_team, on_every_store};
use crate::support::{BILLING_QUESTION, assert_contains, assert_lacks, crate_path, exit};

on_every_store!(
    stored_tallies_say_what_the_logs_say,
    a_thread_that_is_deleted_forgotten_or_expired_leaves_the_report,
    a_report_is_narrowed_to_one_team,
    a_report_misses_no_run_between_two_pages,
);

async fn report_of(store: &Store) -> Report {
    store.report(&ReportQuery::default()).await.unwrap()
}

async fn report_from_logs(store: &Store) -> Report {
    let threads = store.list(None).await.unwrap();
    let query = ReportQuery {
        threads: Some(threads.into_iter().map(|thread| thread.id).collect()),
        ..ReportQuery::default()
    };
    store.report(&query).await.unwrap()
}

async fn stored_tallies_say_what_the_logs_say(store: Store) {
    let thread = obedient_team("shop").thread(&store, "t");
    thread.send("lookup my kettle").await.unwrap();
    thread.send("rubbish").await.unwrap();
    thread.send("refund it").await.unwrap();
    assert_eq!(report_of(&store).await.runs[&Status::Suspended], 1);

    thread.approve().await.unwrap();
    thread.send("fail now").await.unwrap_err();
    thread.send("desk please").await.unwrap();
    let log = thread.log().await.unwrap();
    store.import("copy", &log).await.unwrap();

    let report = report_of(&store).await;
    let runs = json!({"completed": 4, "with_human": 2, "blocked": 2, "failed": 2});
    assert_eq!(json!(report.runs), runs);
    assert_eq!(report, report_from_logs(&store).await);
}

async fn a_thread_that_is_deleted_forgotten_or_expired_leaves_the_report(store: Store) {
    let team = obedient_team("shop");
    for user in ["deleted", "forgotten", "expired"] {
        let thread = team.thread(&store, user).for_user(user);
        thread.send("desk please").await.unwrap();
        let staff = team.thread(&store, user);
        staff.reply("It is done.", None).await.unwrap();
    }
    assert_eq!(report_of(&store).await.conversations.with_human.count, 3);

    store.delete("deleted").await.unwrap();
    store.forget_user("forgotten").await.unwrap();
    tokio::time::sleep(Duration::from_millis(20)).await;
    let forgetful = team.extend().keep_threads(Duration::from_millis(1));
    let forgetful = forgetful.build().unwrap();
    assert_eq!(forgetful.expire_threads(&store).await, Ok(1));

    assert_eq!(report_of(&store).await, Report::default());
}

async fn a_report_is_narrowed_to_one_team(store: Store) {
    for name in ["shop", "bank"] {
        let thread = obedient_team(name).thread(&store, name);
        thread.send("Hello").await.unwrap();
    }
    let query = ReportQuery {
        team: Some("bank".into()),
        ..ReportQuery::default()
    };

    let report = store.report(&query).await.unwrap();

    assert_eq!(Vec::from_iter(report.agents.into_keys()), ["bank"]);
}

async fn a_report_misses_no_run_between_two_pages(store: Store) {
    let outcome = obedient_team("shop").run("rubbish").await.unwrap();
    let log = vec![outcome.log; 1700].concat();
    let imports = ["a", "b", "c"].map(|id| store.import(id, &log));
    try_join_all(imports).await.unwrap();

    let report = report_of(&store).await;

    assert_eq!((report.threads, report.totals.runs), (3, 5100));
}

/// Asserts that the thread which 0.1.0 stored counts as its imported log does.
async fn assert_old_thread_counts(store: Store) {
    let report = report_of(&store).await;

    assert_eq!(report, report_from_logs(&store).await);
    assert_eq!(report.runs[&Status::Suspended], 1);
    assert_eq!(report.versions[0].version, None::<Name>);
    assert!(report.totals.first_word.is_some());
}

#[tokio::test]
async fn what_the_first_release_stored_in_sqlite_counts() {
    let sandbox = Sandbox::empty();
    let fixture = fs::read(crate_path("tests/fixtures/0.1.0/schema-2.db")).unwrap();
    fs::write(sandbox.path("db"), fixture).unwrap();

    assert_old_thread_counts(Store::sqlite(sandbox.path("db")).unwrap()).await;
}

#[tokio::test]
#[ignore = "needs Postgres"]
async fn what_the_first_release_stored_in_postgres_counts() {
    let cluster = Cluster::start();
    let dump = fs::read_to_string(crate_path("tests/fixtures/0.1.0/postgres.sql"));
    cluster.execute(&dump.unwrap());

    assert_old_thread_counts(Store::postgres(&cluster.url()).await.unwrap()).await;
}

#[test]
fn tallies_that_are_thrown_away_come_back_from_the_logs() {
    let sandbox = Sandbox::starter();
    sandbox.send(BILLING_QUESTION).assert_success();
    let before = sandbox.handover("report --json").json();

    let db = Connection::open(sandbox.path(".handover/threads.db")).unwrap();
    let reset = "DELETE FROM tallies; UPDATE threads SET indexed_len = 0";
    db.execute_batch(reset).unwrap();

    assert_eq!(sandbox.handover("report --json").json(), before);
}

#[test]
fn the_command_prints_agents_days_handoffs_versions_and_conversations() {
    let sandbox = Sandbox::starter();
    sandbox.send(BILLING_QUESTION).assert_success();
    sandbox.replace("team.toml", "quote exact amounts", "be brief");
    sandbox.send("I want a person.").assert_exit(exit::WAITING);
    sandbox.on_thread("approve");

    let printed = sandbox
        .handover("report --since 7d")
        .assert_success()
        .stdout;

    let words: Vec<&str> = printed.split_whitespace().collect();
    for expected in [
        "2 runs in 1 thread since ",
        ": 1 completed, 1 with_human",
        "approvals: 1 asked, 1 approved, 0 denied",
        "AGENT RUNS FAILED TOKENS COST FIRST WORD TOOL ERRORS APPROVALS billing 2 0 ",
        "DAY (UTC) RUNS",
        "triage → billing 1",
        "with a person 0.0% 100.0%",
        "ended with a person: 1 thread",
        "Z t billing → triage → desk",
    ] {
        assert_contains(&words.join(" "), expected);
    }
    assert_lacks(&printed, "bounced between agents");
}

#[test]
fn a_template_is_one_version_for_all_contexts_and_another_once_it_is_edited() {
    let sandbox = Sandbox::with_tools(&[], "instructions = 'Greet {{ name }}.'");
    let greet = |name: &str| {
        let arguments = format!(r#"run team.toml Hi. --context '{{"name": "{name}"}}'"#);
        sandbox.handover(&format!("{arguments} --thread {name}"))
    };
    greet("Ana").assert_success();
    greet("Ben").assert_success();
    sandbox.replace("team.toml", "Greet", "Welcome");
    greet("Cem").assert_success();

    let report = sandbox.handover("report --json").json();

    let versions = report["versions"].as_array().unwrap();
    let runs: Vec<&Value> = versions.iter().map(|version| &version["runs"]).collect();
    assert_eq!(runs, [2, 1]);
}

#[test]
fn a_store_that_does_not_exist_has_no_runs_and_is_not_created() {
    let sandbox = Sandbox::empty();

    let printed = sandbox.handover("report").assert_success();
    printed.assert_stdout_has("no runs in .handover/threads.db");
    assert_eq!(sandbox.handover("report --json").json()["runs"], json!({}));
    assert!(!sandbox.path(".handover").exists());
}

#[test]
fn a_period_or_a_limit_that_makes_no_sense_is_refused() {
    let sandbox = Sandbox::empty();

    let period = sandbox.handover("report --since lately");
    period.assert_exit(exit::USAGE).assert_stderr_has("7d");
    let limit = sandbox.handover("report --limit 1001");
    limit.assert_exit(exit::USAGE).assert_stderr_has("1000");
}

#[tokio::test]
async fn the_route_answers_as_the_command_does() {
    let sandbox = Sandbox::starter();
    sandbox.send(BILLING_QUESTION).assert_success();
    let server = Server::start(&mut serve_command(&sandbox));
    let get = async |query: &str| {
        let request = client().get(format!("{}/report?{query}", server.url));
        request.bearer_auth(OPERATOR_TOKEN).send().await.unwrap()
    };

    let answer: Value = get("since=2020-01-01").await.json().await.unwrap();

    assert_eq!(answer["runs"], json!({"completed": 1}));
    let printed = sandbox.handover("report --since 2020-01-01 --json");
    assert_eq!(answer, printed.json());
    for query in ["since=lately", "since=", "limit=-1", "team=%00", "sinse=7d"] {
        assert_eq!(get(query).await.status(), 400, "{query}");
    }
}
