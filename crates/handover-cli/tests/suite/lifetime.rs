//! Forgetting a user, and the expiry of old threads.

use std::fs;
use std::time::Duration;

use futures_util::future::join_all;
use handover::store::{Listing, MemoQuery};
use handover::{Attachment, Code, EventKind, Run, RunHandle, Sending, Store, Team, WhenBusy};
use rusqlite::Connection;
use serde_json::json;
use tokio::time::sleep;

use crate::support::cluster::Cluster;
use crate::support::sandbox::Sandbox;
use crate::support::server::{Server, serve_command};
use crate::support::stores::{found, obedient_team, on_every_store};
use crate::support::{assert_contains, wait_until};

on_every_store!(
    a_user_is_forgotten_while_a_run_works_and_messages_wait,
    a_user_is_forgotten_while_their_first_message_is_checked,
    only_the_teams_own_threads_that_need_no_one_expire,
);

/// Starts a run, and returns once it has begun a tool or its message waits.
async fn start(run: Run<Sending>) -> RunHandle {
    let mut run = run.spawn();
    loop {
        let event = run.next().await.expect("the run goes on");
        if matches!(
            event.kind,
            EventKind::ToolStart { .. } | EventKind::MessageQueued
        ) {
            return run;
        }
    }
}

async fn assert_nothing_is_left(store: &Store) {
    assert_eq!(store.page(&Listing::default()).await.unwrap(), []);
    for key in ["queued", "restorable"] {
        let query = MemoQuery {
            key: key.into(),
            ..MemoQuery::default()
        };
        assert_eq!(store.memos(&query).await.unwrap(), []);
    }
}

/// Has `worker` run and queue a user's messages, while `other` forgets the user.
async fn forget_in_the_middle_of_work(worker: &Store, other: &Store) {
    let thread = obedient_team("shop").thread(worker, "t").for_user("ana");
    let queue = |text| thread.send(text).when_busy(WhenBusy::Queue);
    let runs = [
        start(thread.send("hang for a@example.com").key("k")).await,
        thread.send("hang for a@example.com").key("k").spawn(),
        start(queue("Or b@example.com")).await,
        start(queue("Or c@example.com")).await,
        queue("dawdle over d@example.com").spawn(),
    ];
    sleep(Duration::from_millis(300)).await;

    assert_eq!(other.forget_user("ana").await, Ok(1));

    for result in join_all(runs.map(RunHandle::outcome)).await {
        assert_eq!(result.unwrap_err().code(), Code::UnknownThread);
    }
    assert_nothing_is_left(other).await;
    assert_eq!(other.forget_user("ana").await, Ok(0));

    thread.send("I am back.").await.unwrap();
    assert_eq!(found(other, "back").await, ["t"]);
    assert!(found(other, "hang").await.is_empty());
}

async fn a_user_is_forgotten_while_a_run_works_and_messages_wait(store: Store) {
    forget_in_the_middle_of_work(&store, &store).await;
}

#[tokio::test]
#[ignore = "needs Postgres"]
async fn a_user_is_forgotten_while_another_replica_works_for_them() {
    let cluster = Cluster::start();
    let worker = Store::postgres(&cluster.url()).await.unwrap();
    let other = Store::postgres(&cluster.url()).await.unwrap();
    forget_in_the_middle_of_work(&worker, &other).await;
}

async fn a_user_is_forgotten_while_their_first_message_is_checked(store: Store) {
    let thread = obedient_team("shop").thread(&store, "t").for_user("ana");
    let first = thread.send("dawdle over a@example.com").spawn();
    sleep(Duration::from_millis(100)).await;
    let second = start(thread.send("Or b@example.com").when_busy(WhenBusy::Queue)).await;

    store.forget_user("ana").await.unwrap();

    first.outcome().await.unwrap_err();
    second.outcome().await.unwrap_err();
    assert_nothing_is_left(&store).await;
}

/// Returns the text of a SQLite file and of its journal.
fn text_of_store(sandbox: &Sandbox) -> String {
    let bytes = ["db", "db-wal"].map(|name| fs::read(sandbox.path(name)).unwrap());
    String::from_utf8_lossy(&bytes.concat()).into_owned()
}

#[tokio::test]
async fn a_forgotten_user_leaves_no_trace_among_the_others_in_a_sqlite_file() {
    let sandbox = Sandbox::empty();
    let store = Store::sqlite(sandbox.path("db")).unwrap();
    let team = obedient_team("shop");

    // The threads grow side by side, so that their rows share pages and are moved between them.
    let converse = async |number: usize| {
        let user = ["zebra", "otter"][number % 2];
        let thread = team
            .thread(&store, &format!("{user}{number}"))
            .for_user(user);
        let file = Attachment::bytes(user, "image/png", &[number as u8 % 2; 9000]);
        for turn in 0..4 {
            let text = format!("{user} {user}{turn}@example.com ").repeat(1 + number % 7);
            thread
                .send(text)
                .context(&json!({"pet": user}))
                .await
                .unwrap();
        }
        thread.send("refund this").attach(file).await.unwrap();
        thread.send(user).when_busy(WhenBusy::Queue).await.unwrap();
    };
    join_all((0..60).map(converse)).await;
    assert!(text_of_store(&sandbox).contains("zebra3@example.com"));

    let forgetting = sandbox.handover("users forget zebra --store db");

    forgetting.assert_stdout_has("deleted 30 threads of zebra");
    let text = text_of_store(&sandbox);
    assert!(!text.contains("zebra"));
    assert!(
        !text.contains(&"A".repeat(100)),
        "that is the file's Base64"
    );
    assert_eq!(found(&store, "otter").await.len(), 30);
    let again = sandbox.handover("users forget zebra --store db --json");
    assert_eq!(again.json(), json!({"user": "zebra", "deleted": 0}));
}

#[tokio::test]
async fn forgetting_says_so_if_a_reader_keeps_the_journal_from_being_emptied() {
    let sandbox = Sandbox::empty();
    let store = Store::sqlite(sandbox.path("db")).unwrap();
    let thread = obedient_team("shop").thread(&store, "t");
    thread.send("Hello").user("zebra").await.unwrap();
    let reader = Connection::open(sandbox.path("db")).unwrap();
    reader
        .execute_batch("BEGIN; CREATE TEMP TABLE copy AS SELECT * FROM records")
        .unwrap();

    let error = store.forget_user("zebra").await.unwrap_err();

    assert_contains(error.message(), "journal");
    assert!(error.is_retryable());
    reader.execute_batch("ROLLBACK").unwrap();
    assert_eq!(store.forget_user("zebra").await, Ok(0));
    assert!(!text_of_store(&sandbox).contains("zebra"));
}

fn keeping(team: &Team, time: Duration) -> Team {
    team.extend().keep_threads(time).build().unwrap()
}

async fn only_the_teams_own_threads_that_need_no_one_expire(store: Store) {
    let team = obedient_team("shop");
    for word in ["hello", "refund", "desk", "fail"] {
        let _ = team.thread(&store, word).send(word).await;
    }
    let answered = team.thread(&store, "answered");
    answered.send("desk").await.unwrap();
    answered.reply("Done.", None).await.unwrap();
    let _at_work = start(team.thread(&store, "hang").send("hang")).await;
    let theirs = obedient_team("bank").thread(&store, "theirs");
    theirs.send("hello").await.unwrap();
    sleep(Duration::from_millis(20)).await;

    assert_eq!(team.expire_threads(&store).await, Ok(0));
    let patient = keeping(&team, Duration::MAX);
    assert_eq!(patient.expire_threads(&store).await, Ok(0));

    let hasty = keeping(&team, Duration::from_millis(1));
    let replicas = join_all((0..3).map(|_| hasty.expire_threads(&store))).await;

    assert_eq!(replicas.into_iter().map(Result::unwrap).sum::<usize>(), 2);
    let kept = ["desk", "fail", "hang", "refund", "theirs"];
    assert_eq!(found(&store, "").await, kept);
}

#[test]
fn a_server_deletes_the_threads_that_its_team_file_no_longer_keeps() {
    let sandbox = Sandbox::starter();
    sandbox.prepend("team.toml", "keep_threads = '1s'");
    sandbox.send("Hello").assert_success();

    let _server = Server::start(&mut serve_command(&sandbox));

    wait_until(|| sandbox.handover("threads list --json").json()["threads"] == json!([]));
}

#[test]
fn a_team_that_would_keep_no_thread_is_refused() {
    let sandbox = Sandbox::starter();
    sandbox.prepend("team.toml", "keep_threads = '0s'");

    sandbox
        .handover("check team.toml")
        .assert_exit(2)
        .assert_stderr_has("keep_threads");
}
