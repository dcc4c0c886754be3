//! Three servers on one Postgres, while everything goes wrong.

use std::collections::HashMap;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use axum::http::HeaderMap;
use handover::store::LEASE_TIME;
use handover::{EventKind, Status, Store};
use rustix::process::Signal;
use serde_json::{Value, json};
use tokio::time::sleep;

use crate::postgres::Cluster;
use crate::sandbox::*;
use crate::serve::{APP, Served, client, listen};

const RUNS: usize = 5_000;
const CLIENTS: usize = 48;

/// Billing is stubborn: whenever a refund gives no receipt, it tries again.
const SCRIPT: &str = r#"
    reply = [
      { agent = "triage", call = "transfer_to_billing" },
      { call = "refund" },
      { after = "refund", failed = true, call = "refund" },
      { after = "refund", say = "Refunded." },
    ]
"#;

/// What a client was told of its run.
#[derive(Default)]
struct Heard {
    is_acknowledged: bool,
    is_completed: bool,
}

/// Half of the clients send again until they hear the end. The rest give up once their message is acknowledged, so that
/// it is for the servers to finish their runs.
async fn ask_for_a_refund(client: &reqwest::Client, replicas: &[String], number: usize) -> Heard {
    let mut heard = Heard::default();
    for replica in replicas.iter().cycle().skip(number % replicas.len()) {
        let request = client
            .post(format!("{replica}/threads/t{number}/messages"))
            .bearer_auth(APP);
        let request = request
            .header("idempotency-key", "k")
            .header("accept", "text/event-stream");
        let request = request.json(&json!({"text": "Refund me.", "context": {"order": number}}));
        let mut text = Vec::new();
        if let Ok(mut response) = request.timeout(Duration::from_secs(4)).send().await {
            while let Ok(Some(chunk)) = response.chunk().await {
                text.extend(chunk);
            }
        }
        let text = String::from_utf8_lossy(&text);
        heard.is_acknowledged |= text.contains(r#""type":"run."#);
        heard.is_completed = text.contains(r#""status":"completed""#);
        if text.contains("run.finish") || heard.is_acknowledged && number.is_multiple_of(2) {
            break;
        }
    }
    heard
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Postgres"]
async fn through_a_kill_a_freeze_and_a_database_crash_nothing_is_lost_and_no_refund_is_paid_twice()
{
    let payments = Arc::new(Mutex::new(HashMap::<usize, usize>::new()));
    let ledger = payments.clone();
    let pay = axum::routing::post(async move |headers: HeaderMap| {
        let context: Value =
            serde_json::from_slice(headers["handover-context"].as_bytes()).unwrap();
        *ledger
            .lock()
            .unwrap()
            .entry(context["order"].as_u64().unwrap() as usize)
            .or_default() += 1;
        sleep(Duration::from_millis(50)).await;
        "receipt"
    });
    let (cluster, it, bank) = (
        Cluster::start(),
        Sandbox::empty(),
        listen(axum::Router::new().route("/", pay)).await,
    );
    it.write("script.toml", SCRIPT);
    let agents = "agents.triage.handoffs = ['billing']\nagents.billing.tools = ['refund']";
    it.write(
        "team.toml",
        &format!("model = 'script:script.toml'\n{agents}\ntools.refund.url = '{bank}'"),
    );
    let starting = [(); 3].map(|()| {
        it.serve(&["--store", &cluster.url("postgres")])
            .spawn()
            .unwrap()
    });
    let replicas = starting.map(Served::once_ready);

    let (urls, next, client) = (
        replicas.each_ref().map(|it| it.url.clone()),
        AtomicUsize::new(0),
        client(),
    );
    let keep_asking = async |_| {
        let mut heard = Vec::new();
        while let number @ ..RUNS = next.fetch_add(1, Relaxed) {
            heard.push((number, ask_for_a_refund(&client, &urls, number).await));
        }
        heard
    };
    let load = futures_util::future::join_all((0..CLIENTS).map(keep_asking));
    let after = async |runs| {
        while next.load(Relaxed) < runs {
            sleep(Duration::from_millis(5)).await;
        }
    };
    let chaos = async {
        after(RUNS / 5).await;
        replicas[0].signal(Signal::STOP);
        sleep(LEASE_TIME + Duration::from_secs(4)).await;
        replicas[0].signal(Signal::CONT);
        after(RUNS / 2).await;
        replicas[1].signal(Signal::KILL);
        after(RUNS * 3 / 4).await;
        std::thread::scope(|scope| {
            assert!(
                next.load(Relaxed) < RUNS,
                "the load ended before the last fault"
            );
            scope.spawn(|| cluster.restart());
        });
    };
    let heard = tokio::join!(load, chaos).0.into_iter().flatten();

    let store = Store::postgres(&cluster.url("postgres")).await.unwrap();
    let all_are_finished = async {
        while !store.list(Some(Status::Running)).await.unwrap().is_empty() {
            sleep(Duration::from_millis(200)).await;
        }
    };
    tokio::time::timeout(LEASE_TIME * 6, all_are_finished)
        .await
        .expect("the servers finish what was cut off");

    let (mut taken_over, mut in_doubt) = (0, 0);
    for (number, heard) in heard {
        assert!(heard.is_acknowledged);
        let thread = store.snapshot(&format!("t{number}")).await.unwrap();
        let count = |is_it: fn(&EventKind) -> bool| {
            thread.events().iter().filter(|it| is_it(&it.kind)).count()
        };
        let paid = payments.lock().unwrap().get(&number).copied().unwrap_or(0);
        assert_eq!(count(|it| matches!(it, EventKind::RunStart { .. })), 1);
        match thread.status().unwrap() {
            Status::Completed => assert_eq!(paid, 1, "t{number}"),
            // The outcome of the first try is unknown, so the second waits for a person.
            Status::Suspended if !heard.is_completed && paid <= 1 => in_doubt += 1,
            status => panic!("t{number} is {status}, and was paid {paid} times"),
        }
        taken_over += count(|it| matches!(it, EventKind::RunResume)).min(1);
    }
    println!("{RUNS} runs: {taken_over} were taken over, and {in_doubt} wait for a person");
    assert!(taken_over > 0, "the faults hit no run");
}
