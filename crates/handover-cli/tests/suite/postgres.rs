//! The Postgres store, against a cluster that each test makes for itself.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use futures_util::future::try_join_all;
use handover::store::{
    Acquired, Backend, Batch, Listing, Memo, Postgres, conformance, parse_import,
};
use handover::{Code, Error, Store};

use crate::support::cluster::{Cluster, PASSWORD};
use crate::support::sandbox::Sandbox;
use crate::support::{assert_contains, assert_lacks, exit};

/// Creates a thread that holds one message.
pub async fn import_greeting(store: &Store, thread: &str) -> Result<(), Error> {
    let log = parse_import(r#"[{"role": "user", "content": "Hi."}]"#)?;
    store.import(thread, &log).await
}

#[tokio::test]
#[ignore = "needs Postgres"]
async fn the_postgres_store_passes_the_conformance_suite() {
    let cluster = Cluster::start();
    let next_number = AtomicUsize::new(0);

    conformance::check(async |lease_time| {
        let database = format!("d{}", next_number.fetch_add(1, Ordering::Relaxed));
        cluster.execute(&format!("CREATE DATABASE {database}"));

        let backend = Postgres::connect(&cluster.url_of(&database)).await.unwrap();
        backend.with_lease_time(lease_time)
    })
    .await;
}

#[tokio::test]
#[ignore = "needs Postgres"]
async fn many_may_migrate_at_once_and_a_newer_schema_is_refused() {
    let cluster = Cluster::start();
    let url = cluster.url();

    let connections = (0..12).map(|_| Store::postgres(&url));
    try_join_all(connections).await.unwrap();

    cluster.execute("INSERT INTO handover_schema VALUES (99)");
    let refusal = Store::postgres(&url).await.err().unwrap();
    assert_eq!(refusal.code(), Code::NewerFormat);
}

#[tokio::test]
#[ignore = "needs Postgres"]
async fn a_store_in_its_own_schema_sees_no_threads_of_the_public_schema() {
    let cluster = Cluster::start();
    let public_store = Store::postgres(&cluster.url()).await.unwrap();
    import_greeting(&public_store, "t").await.unwrap();
    cluster.execute("CREATE SCHEMA two");

    let url = format!("{}?options=-csearch_path%3Dtwo,public", cluster.url());
    let own_store = Store::postgres(&url).await.unwrap();

    assert_eq!(own_store.list(None).await.unwrap(), []);
}

/// Has the sessions that begin from now on refuse or accept writes. Each stays as it began, as a
/// connection to the old primary does after a failover.
fn set_read_only(cluster: &Cluster, is_read_only: bool) {
    cluster.execute(&format!(
        "SET default_transaction_read_only = false;
         ALTER DATABASE postgres SET default_transaction_read_only = {is_read_only};"
    ));
}

#[tokio::test]
#[ignore = "needs Postgres"]
async fn writes_wait_out_a_database_that_is_read_only_for_a_while() {
    let cluster = Cluster::start();
    let store = Store::postgres(&cluster.url()).await.unwrap();
    set_read_only(&cluster, true);
    cluster.crash_and_restart();
    // Reading still works, and fills the pool with sessions that cannot write.
    let reads = (0..32).map(|_| store.list(None));
    try_join_all(reads).await.unwrap();

    let end_failover = async {
        tokio::time::sleep(Duration::from_secs(1)).await;
        set_read_only(&cluster, false);
    };
    let (during, ()) = tokio::join!(import_greeting(&store, "during"), end_failover);

    during.unwrap();
    let threads: Vec<_> = (0..32).map(|number| format!("after{number}")).collect();
    let writes = threads.iter().map(|thread| import_greeting(&store, thread));
    try_join_all(writes).await.unwrap();
}

#[tokio::test]
#[ignore = "needs Postgres"]
async fn a_database_that_is_read_only_for_long_gives_a_retryable_error_and_then_recovers() {
    let cluster = Cluster::start();
    let store = Store::postgres(&cluster.url()).await.unwrap();
    set_read_only(&cluster, true);
    cluster.crash_and_restart();

    let error = import_greeting(&store, "t").await.unwrap_err();

    assert!(error.is_retryable());
    assert_contains(error.hint(), "failover");
    set_read_only(&cluster, false);
    import_greeting(&store, "t").await.unwrap();
}

#[tokio::test]
#[ignore = "needs Postgres"]
async fn of_several_hosts_the_one_that_takes_writes_is_used() {
    let standby = Cluster::start();
    set_read_only(&standby, true);
    let primary = Cluster::start();
    let both_hosts = format!("@localhost:{},", standby.port());

    let store = Store::postgres(&primary.url().replace('@', &both_hosts)).await;

    import_greeting(&store.unwrap(), "t").await.unwrap();
}

#[tokio::test]
#[ignore = "needs Postgres"]
async fn a_direct_connection_prepares_its_statements_and_keeps_its_other_options() {
    let cluster = Cluster::start();
    cluster.execute(r#"CREATE SCHEMA "Our team""#);
    let options = r#"-csearch_path%3D"Our\%20team"%20-clog_statement%3Dall"#;
    let url = format!("{}?options={options}", cluster.url());

    let store = Store::postgres(&url).await.unwrap();
    import_greeting(&store, "t").await.unwrap();

    // The log names each statement that was prepared, and the driver's names begin with `s`.
    assert_contains(&cluster.log(), "execute s");
    assert_contains(&cluster.log(), r#"INSERT INTO "Our team".handover_threads"#);
}

#[tokio::test]
#[ignore = "needs Postgres"]
async fn what_a_dead_process_held_runs_out_although_the_clock_was_set_back() {
    const TERM: Duration = Duration::from_secs(1);
    let cluster = Cluster::start();
    let backend = Postgres::connect(&cluster.url()).await.unwrap();
    let backend = backend.with_lease_time(TERM);
    let Acquired::Granted(lease) = backend.acquire("t").await.unwrap() else {
        panic!("a new thread is free");
    };
    let batch = Batch {
        records: vec!["1".into()],
        notice: Some("Help.".into()),
        ..Batch::default()
    };
    let memo = Memo {
        id: "m".into(),
        key: "waiting".into(),
        thread: "t".into(),
        body: String::new(),
    };
    backend.append(&lease, batch).await.unwrap();
    backend.claim_notices("shop", 1, TERM).await.unwrap();
    backend.queue("t", 1, false).await.unwrap();
    backend.put_memo(&memo, TERM).await.unwrap();

    // A test must leave the clock alone, so the stored times move an hour ahead instead.
    cluster.execute(
        "UPDATE handover_threads SET expires = expires + 3600000;
         UPDATE handover_queue SET expires = expires + 3600000;
         UPDATE handover_notices SET due = due + 3600000, since = since + 3600000;
         UPDATE handover_memos SET expires = expires + 3600000;",
    );

    let try_to_take_over = async || {
        let lease = backend.acquire("t").await.unwrap();
        let tickets_ahead = backend.queue("t", 2, false).await.unwrap();
        let notices = backend.claim_notices("shop", 1, TERM).await.unwrap();
        let has_memo = backend.claim_memo("m", TERM).await.unwrap();
        [
            matches!(lease, Acquired::Granted(_)),
            tickets_ahead == 0,
            notices.len() == 1,
            has_memo,
        ]
    };
    assert!(!backend.list(&Listing::default()).await.unwrap()[0].held);
    assert_eq!(try_to_take_over().await, [false; 4]);
    tokio::time::sleep(TERM + TERM / 10).await;
    assert_eq!(try_to_take_over().await, [true; 4]);
}

#[test]
#[ignore = "needs Postgres"]
fn tls_is_checked_as_the_url_says_and_the_password_is_never_shown() {
    let cluster = Cluster::start();
    let other_identity = rcgen::generate_simple_self_signed(["localhost".into()]).unwrap();
    let sandbox = Sandbox::starter();
    sandbox.write("ours.pem", &cluster.certificate());
    sandbox.write("other.pem", &other_identity.cert.pem());

    // The certificate names `localhost`, and not its address.
    let by_name = cluster.url();
    let by_address = by_name.replace("localhost", "127.0.0.1");
    let accepted = [
        by_name.clone(),
        format!("{by_name}?sslmode=require"),
        format!("{by_name}?sslmode=verify-full&sslrootcert=ours.pem"),
        format!("{by_address}?sslrootcert=ours.pem&application_name=a&sslmode=verify-ca"),
    ];
    let refused = [
        format!("{by_address}?sslmode=verify-full&sslrootcert=ours.pem"),
        format!("{by_name}?sslmode=require&sslrootcert=other.pem"),
        format!("{by_name}?sslmode=verify-full"),
        format!("{by_name}?sslmode=disable"),
    ];
    let malformed = [
        format!("{by_name}?sslmode=maybe"),
        format!("{by_name}?colour=red"),
    ];

    // A run that reaches its store stops at the approval, and prints a command with `--store`.
    assert_runs_exit_with(exit::WAITING, &sandbox, &accepted);
    assert_runs_exit_with(exit::FAILURE, &sandbox, &refused);
    assert_runs_exit_with(exit::USAGE, &sandbox, &malformed);
}

/// Asks for a refund on each store, and asserts the exit status and that no password is printed.
#[track_caller]
fn assert_runs_exit_with(status: i32, sandbox: &Sandbox, urls: &[String]) {
    for url in urls {
        let run = sandbox
            .handover(&format!("run team.toml 'Refund me.' --store '{url}'"))
            .assert_exit(status);
        assert_lacks(&run.stderr, PASSWORD);
    }
}

#[test]
#[ignore = "needs Postgres"]
fn a_command_has_left_the_queue_by_the_time_that_it_exits() {
    let cluster = Cluster::start();
    let sandbox = Sandbox::with_tools(&[], "");
    sandbox.prepend("team.toml", "when_busy = 'join'");
    let run = format!("run team.toml Hi --thread t --store {}", cluster.url());
    sandbox.handover(&run).assert_success();
    cluster.execute(
        "CREATE FUNCTION linger() RETURNS trigger LANGUAGE plpgsql
         AS $$ BEGIN PERFORM pg_sleep(1) FROM removed; RETURN NULL; END $$;
         CREATE TRIGGER slow_removal AFTER DELETE ON handover_queue
         REFERENCING OLD TABLE AS removed EXECUTE FUNCTION linger();",
    );

    sandbox.handover(&run).assert_success();

    cluster.execute("DO $$ BEGIN ASSERT NOT EXISTS (SELECT FROM handover_queue); END $$");
}
