//! The Postgres store behind PgBouncer in transaction mode, where no client keeps its session.

use std::sync::atomic::{AtomicUsize, Ordering};

use futures_util::future::{join_all, try_join_all};
use handover::Store;
use handover::store::{Postgres, conformance};
use serde_json::{Value, json};

use crate::postgres::import_greeting;
use crate::support::cluster::{Cluster, PASSWORD};
use crate::support::http::client;
use crate::support::pooler::Pooler;
use crate::support::sandbox::Sandbox;
use crate::support::server::{APP_TOKEN, Server, serve_command};
use crate::support::{BILLING_QUESTION, assert_contains, assert_lacks};

#[tokio::test]
#[ignore = "needs Postgres and PgBouncer"]
async fn stores_in_schemas_of_their_own_pass_the_conformance_suite() {
    let cluster = Cluster::start();
    let pooler = Pooler::start(&cluster);
    let next_number = AtomicUsize::new(0);

    conformance::check(async |lease_time| {
        let schema = format!("s{}", next_number.fetch_add(1, Ordering::Relaxed));
        cluster.execute(&format!("CREATE SCHEMA {schema}"));

        let url = format!("{}?options=-csearch_path%3D{schema}", pooler.url());
        let backend = Postgres::connect(&url).await.unwrap();
        backend.with_lease_time(lease_time)
    })
    .await;
}

#[tokio::test]
#[ignore = "needs Postgres and PgBouncer"]
async fn replicas_share_the_sessions_and_prepare_no_statement() {
    let cluster = Cluster::start();
    let pooler = Pooler::start(&cluster);
    let sandbox = Sandbox::starter();
    let start_replica = || Server::start(serve_command(&sandbox).args(["--store", &pooler.url()]));
    let replicas = [start_replica(), start_replica(), start_replica()];

    let sends = (0..30).map(async |number| {
        let replica = &replicas[number % replicas.len()];
        let url = format!("{}/threads/t{number}/messages", replica.url);
        let request = client().post(url).bearer_auth(APP_TOKEN);
        let response = request.json(&json!({"text": BILLING_QUESTION})).send();
        response.await.unwrap().json::<Value>().await.unwrap()
    });

    for outcome in join_all(sends).await {
        assert_eq!(outcome["status"], "completed", "{outcome}");
    }
    assert_lacks(&cluster.log(), "prepared statement");
}

#[tokio::test]
#[ignore = "needs Postgres and PgBouncer"]
async fn many_may_migrate_at_once_and_all_outlive_a_restart_of_the_database() {
    let cluster = Cluster::start();
    let pooler = Pooler::start(&cluster);
    let url = pooler.url();
    let connections = (0..6).map(|_| Store::postgres(&url));
    let stores = try_join_all(connections).await.unwrap();

    cluster.crash_and_restart();

    for (number, store) in stores.iter().enumerate() {
        import_greeting(store, &format!("t{number}")).await.unwrap();
    }
    assert_eq!(stores[0].list(None).await.unwrap().len(), stores.len());
}

#[tokio::test]
#[ignore = "needs Postgres and PgBouncer"]
async fn each_hint_names_what_is_wrong() {
    let cluster = Cluster::start();
    let pooler = Pooler::start(&cluster);
    let url = pooler.url();
    let cases = [
        (url.replace(PASSWORD, "wrong"), "password"),
        (cluster.url().replace(PASSWORD, "wrong"), "password"),
        (format!("{url}2"), "database"),
        (cluster.url_of("missing"), "database"),
        (format!("{url}?options=-cwork_mem%3D8MB"), "ALTER ROLE"),
        (
            format!("{url}?options=-c%20search_path%3Dmissing"),
            "CREATE SCHEMA",
        ),
    ];

    for (url, remedy) in cases {
        let error = Store::postgres(&url).await.err().unwrap();

        assert_contains(error.hint(), remedy);
        assert!(!error.is_retryable(), "{error}");
    }
}
