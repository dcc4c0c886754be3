//! A database that 0.1.0 made is migrated, and a replica of 0.1.0 can go on using it.

use std::fs;
use std::time::Duration;

use handover::log::Entry;
use handover::store::{Backend, Listing, Memo, MemoQuery, Order, Postgres, Sqlite};
use handover::{Attachment, Message, Name, Record, Store, UserMessage};
use rusqlite::Connection;

use crate::support::cluster::Cluster;
use crate::support::crate_path;
use crate::support::sandbox::Sandbox;
use crate::support::stores::{found, obedient_team};

fn fixture(name: &str) -> Vec<u8> {
    fs::read(crate_path("tests/fixtures/0.1.0").join(name)).unwrap()
}

fn script(name: &str) -> String {
    String::from_utf8(fixture(name)).unwrap()
}

/// Creates the thread `deleted` with a memo and a large attachment, for the old replica to delete.
async fn create_thread_to_delete(store: &Store) {
    let photo = Attachment::bytes("photo.png", "image/png", &[1; 10_000]);
    let messages = vec![Message::User(UserMessage::new("Look.").attach(photo))];
    let log = [Record::new(0, Entry::Imported { messages })];
    store.import("deleted", &log).await.unwrap();
    assert_eq!(store.log("deleted").await.unwrap(), log);

    for thread in ["t", "deleted"] {
        let memo = Memo {
            id: thread.into(),
            key: "waiting".into(),
            thread: thread.into(),
            body: String::new(),
        };
        store.put_memo(&memo, Duration::ZERO).await.unwrap();
    }
}

/// Asserts that we see what the old replica's statements did, and that `t` counts as an incident.
async fn assert_changes_are_seen(backend: impl Backend) {
    let notices = backend
        .claim_notices("shop", 8, Duration::ZERO)
        .await
        .unwrap();
    assert!(notices.iter().any(|notice| notice.body == "Help."));

    let store = Store::new(backend);
    let snapshot = store.snapshot("new").await.unwrap();
    assert_eq!(snapshot.imported(), [Message::user("Hi.")]);

    let mut listing = Listing {
        team: Some("shop".into()),
        ..Listing::default()
    };
    assert_eq!(ids(&store, &listing).await, ["t", "new"]);
    listing.has_incidents = true;
    assert_eq!(ids(&store, &listing).await, ["t"]);

    let waiting = MemoQuery {
        key: "waiting".into(),
        ..MemoQuery::default()
    };
    let memos = store.memos(&waiting).await.unwrap();
    let threads: Vec<_> = memos.iter().map(|stored| &stored.memo.thread).collect();
    assert_eq!(threads, ["t"]);

    assert_eq!(found(&store, "hi new").await, ["new"]);
    assert_eq!(found(&store, "invoice pro").await, ["t"]);
    assert!(found(&store, "look").await.is_empty());
}

async fn ids(store: &Store, listing: &Listing) -> Vec<Name> {
    let threads = store.page(listing).await.unwrap();
    threads.into_iter().map(|info| info.id).collect()
}

#[tokio::test]
async fn an_old_replica_can_open_and_write_a_migrated_sqlite_file() {
    let sandbox = Sandbox::empty();
    let path = sandbox.path("db");
    fs::write(&path, fixture("schema-2.db")).unwrap();
    let old_replica = Connection::open(&path).unwrap();
    let fail_the_run = "UPDATE threads SET status = 'failed'";
    old_replica.execute_batch(fail_the_run).unwrap();
    create_thread_to_delete(&Store::sqlite(&path).unwrap()).await;

    old_replica
        .execute_batch(&script("sqlite-statements.sql"))
        .unwrap();

    let number = |sql: &str| -> i64 { old_replica.query_row(sql, [], |row| row.get(0)).unwrap() };
    assert_eq!(number("PRAGMA user_version"), 2);
    assert_eq!(number("SELECT count(*) FROM attachments"), 0);
    assert_changes_are_seen(Sqlite::open(&path).unwrap()).await;
}

#[tokio::test]
#[ignore = "needs Postgres"]
async fn an_old_replica_can_open_and_write_a_migrated_postgres_database() {
    let cluster = Cluster::start();
    cluster.execute(&script("postgres.sql"));
    // The old replica's role has rights only to the tables that there were in its time.
    cluster.execute(
        "UPDATE handover_threads SET status = 'turn_limit';
         CREATE ROLE old_replica;
         GRANT ALL ON ALL TABLES IN SCHEMA public TO old_replica;",
    );
    create_thread_to_delete(&Store::postgres(&cluster.url()).await.unwrap()).await;

    let statements = script("postgres-statements.sql");
    cluster.execute(&format!("SET ROLE old_replica; {statements}"));

    cluster.execute(
        "DO $$ BEGIN
             ASSERT (SELECT max(version) FROM handover_schema) = 1;
             ASSERT (SELECT count(*) FROM handover_attachments) = 0;
         END $$",
    );
    assert_changes_are_seen(Postgres::connect(&cluster.url()).await.unwrap()).await;
}

#[tokio::test]
async fn a_thread_that_an_old_replica_leaves_waiting_enters_the_inbox_and_leaves_it_again() {
    let sandbox = Sandbox::empty();
    let store = Store::sqlite(sandbox.path("db")).unwrap();
    let thread = obedient_team("shop").thread(&Store::memory(), "t");
    thread.send("Hello").await.unwrap();
    store
        .import("t", &thread.log().await.unwrap())
        .await
        .unwrap();
    let inbox = Listing {
        order: Order::Waiting,
        ..Listing::default()
    };

    thread.send("desk for my kettle").await.unwrap();
    append_as_old_replica(&sandbox, &thread.log().await.unwrap());
    assert_eq!(ids(&store, &inbox).await, ["t"]);

    thread.reply("It is on its way.", None).await.unwrap();
    append_as_old_replica(&sandbox, &thread.log().await.unwrap());
    assert!(ids(&store, &inbox).await.is_empty());
    assert_eq!(found(&store, "hello kettle way").await, ["t"]);
}

/// Brings the only thread up to this log, and touches nothing that 0.1.0 does not know of.
fn append_as_old_replica(sandbox: &Sandbox, log: &[Record]) {
    let db = Connection::open(sandbox.path("db")).unwrap();
    for (index, record) in (0_i64..).zip(log) {
        let sql = "INSERT OR IGNORE INTO records SELECT key << 32 | ?, ? FROM threads";
        db.execute(sql, (index, record.encode())).unwrap();
    }
    db.execute("UPDATE threads SET len = ?", [log.len() as i64])
        .unwrap();
}

#[test]
fn additions_that_a_later_version_made_are_no_reason_to_refuse_a_file() {
    let sandbox = Sandbox::starter();
    sandbox
        .handover("run team.toml Hi. --thread t --store db")
        .assert_success();
    let later_version = Connection::open(sandbox.path("db")).unwrap();
    let addition = "ALTER TABLE threads ADD COLUMN colour TEXT; INSERT INTO additions VALUES (99)";
    later_version.execute_batch(addition).unwrap();

    sandbox
        .handover("run team.toml Hello. --thread t --store db")
        .assert_success();
}
