//! Three servers on one Postgres, while one is frozen, one is killed and the database crashes.

use std::collections::HashMap;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use axum::Router;
use axum::extract::State;
use axum::http::HeaderMap;
use axum::routing::post;
use futures_util::future::join_all;
use handover::store::{LEASE_TIME, Snapshot};
use handover::{EventKind, Status, Store};
use reqwest::Client;
use rustix::process::Signal;
use serde::Deserialize;
use serde_json::json;
use tokio::time::{sleep, timeout};

use crate::support::cluster::Cluster;
use crate::support::http::{client, spawn_server};
use crate::support::process::Background;
use crate::support::sandbox::Sandbox;
use crate::support::server::{APP_TOKEN, Server, serve_command};

/// The number of refunds that are asked for. Each has an order number and a thread of its own.
const RUNS: usize = 5_000;

/// The number of clients that ask at once.
const CLIENTS: usize = 48;

const REPLICAS: usize = 3;

/// Billing is stubborn: whenever a refund gives no receipt, it tries again.
const SCRIPT: &str = r#"
    reply = [
      { agent = "triage", call = "transfer_to_billing" },
      { call = "refund" },
      { after = "refund", failed = true, call = "refund" },
      { after = "refund", say = "Refunded." },
    ]
"#;

/// The context of a run.
#[derive(Deserialize)]
struct Context {
    order: usize,
}

/// The service behind the `refund` tool. It pays for every call, and counts the payments.
#[derive(Clone, Default)]
struct Bank {
    payments_by_order: Arc<Mutex<HashMap<usize, usize>>>,
}

impl Bank {
    /// Starts serving, and returns the URL of the tool.
    async fn serve(&self) -> String {
        let router = Router::new().route("/", post(Self::pay));
        spawn_server(router.with_state(self.clone())).await
    }

    async fn pay(State(bank): State<Self>, headers: HeaderMap) -> &'static str {
        let header = headers["handover-context"].as_bytes();
        let context: Context = serde_json::from_slice(header).unwrap();
        bank.record_payment(context.order);

        // A fault during this wait leaves the outcome of a real payment unknown.
        sleep(Duration::from_millis(50)).await;
        "receipt"
    }

    fn record_payment(&self, order: usize) {
        let mut payments = self.payments_by_order.lock().unwrap();
        *payments.entry(order).or_default() += 1;
    }

    fn payments_for(&self, order: usize) -> usize {
        let payments = self.payments_by_order.lock().unwrap();
        payments.get(&order).copied().unwrap_or(0)
    }
}

/// What a client was told about the run for one order.
struct Observed {
    order: usize,
    was_acknowledged: bool,
    was_completed: bool,
}

/// The clients, which share out the orders among themselves.
struct Load {
    client: Client,
    replica_urls: Vec<String>,
    next_order: AtomicUsize,
}

impl Load {
    fn new(replicas: &[Server]) -> Self {
        Self {
            client: client(),
            replica_urls: replicas.iter().map(|server| server.url.clone()).collect(),
            next_order: AtomicUsize::new(0),
        }
    }

    /// Asks for every refund, with [`CLIENTS`] requests at a time.
    async fn run(&self) -> Vec<Observed> {
        let clients = (0..CLIENTS).map(|_| self.run_one_client());
        let observed_by_client = join_all(clients).await;
        observed_by_client.into_iter().flatten().collect()
    }

    fn orders_begun(&self) -> usize {
        self.next_order.load(Ordering::Relaxed)
    }

    async fn wait_for_orders(&self, count: usize) {
        while self.orders_begun() < count {
            sleep(Duration::from_millis(5)).await;
        }
    }

    async fn run_one_client(&self) -> Vec<Observed> {
        let mut observed = Vec::new();
        loop {
            let order = self.next_order.fetch_add(1, Ordering::Relaxed);
            if order >= RUNS {
                return observed;
            }
            observed.push(self.ask_for_a_refund(order).await);
        }
    }

    /// Sends the same keyed message to one replica after another.
    ///
    /// For half of the orders the client goes on until it sees the run's end. For the rest it gives
    /// up once the message is acknowledged, so that the servers must finish those runs.
    async fn ask_for_a_refund(&self, order: usize) -> Observed {
        let gives_up_early = order.is_multiple_of(2);
        let mut was_acknowledged = false;
        let mut replica = order % REPLICAS;

        loop {
            let events = self.stream_run(&self.replica_urls[replica], order).await;
            was_acknowledged |= events.contains(r#""type":"run."#);

            if events.contains("run.finish") || (was_acknowledged && gives_up_early) {
                return Observed {
                    order,
                    was_acknowledged,
                    was_completed: events.contains(r#""status":"completed""#),
                };
            }
            replica = (replica + 1) % REPLICAS;
        }
    }

    /// Sends the message for an order, and returns as much of its event stream as arrives.
    async fn stream_run(&self, replica_url: &str, order: usize) -> String {
        let request = self
            .client
            .post(format!("{replica_url}/threads/t{order}/messages"))
            .bearer_auth(APP_TOKEN)
            .header("idempotency-key", "k")
            .header("accept", "text/event-stream")
            .json(&json!({"text": "Refund me.", "context": {"order": order}}))
            .timeout(Duration::from_secs(4));

        let mut body = Vec::new();
        if let Ok(mut response) = request.send().await {
            while let Ok(Some(chunk)) = response.chunk().await {
                body.extend(chunk);
            }
        }
        String::from_utf8_lossy(&body).into_owned()
    }
}

/// Starts the replicas together, so that they also race to create the tables.
fn start_replicas(sandbox: &Sandbox, cluster: &Cluster, bank_url: &str) -> Vec<Server> {
    let team = format!(
        "
        model = 'script:script.toml'
        agents.triage.handoffs = ['billing']
        agents.billing.tools = ['refund']
        tools.refund.url = '{bank_url}'
        "
    );
    sandbox.write("team.toml", &team);
    sandbox.write("script.toml", SCRIPT);

    let mut command = serve_command(sandbox);
    command.args(["--store", &cluster.url()]);
    let processes: Vec<_> = (0..REPLICAS)
        .map(|_| Background::spawn(&mut command))
        .collect();
    processes
        .into_iter()
        .map(Server::wait_until_ready)
        .collect()
}

/// Causes the three faults, each after a further share of the load.
async fn inject_faults(load: &Load, replicas: &[Server], cluster: &Cluster) {
    // The frozen replica wakes up after its leases have passed to the others.
    load.wait_for_orders(RUNS / 5).await;
    replicas[0].signal(Signal::STOP);
    sleep(LEASE_TIME + Duration::from_secs(4)).await;
    replicas[0].signal(Signal::CONT);

    load.wait_for_orders(RUNS / 2).await;
    replicas[1].signal(Signal::KILL);

    load.wait_for_orders(RUNS * 3 / 4).await;
    assert!(
        load.orders_begun() < RUNS,
        "the load ended before the last fault"
    );
    cluster.crash_and_restart();
}

async fn wait_until_nothing_runs(store: &Store) {
    while !store.list(Some(Status::Running)).await.unwrap().is_empty() {
        sleep(Duration::from_millis(200)).await;
    }
}

fn count_events(thread: &Snapshot, is_counted: fn(&EventKind) -> bool) -> usize {
    let events = thread.events().iter();
    events.filter(|event| is_counted(&event.kind)).count()
}

/// Asserts that an order's message is stored once, and that its refund was paid at most once.
fn assert_consistent(thread: &Snapshot, observed: &Observed, payments: usize) {
    let order = observed.order;
    assert!(observed.was_acknowledged, "order {order}");

    let starts = count_events(thread, |kind| matches!(kind, EventKind::RunStart { .. }));
    assert_eq!(starts, 1, "the runs of order {order}");

    match thread.status().unwrap() {
        Status::Completed => assert_eq!(payments, 1, "the payments of order {order}"),
        // The outcome of the first try is unknown, so the second try waits for a person.
        Status::Suspended => {
            assert!(!observed.was_completed, "order {order}");
            assert!(payments <= 1, "order {order} was paid {payments} times");
        }
        status => panic!("order {order} is {status}, and was paid {payments} times"),
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Postgres"]
async fn through_a_kill_a_freeze_and_a_database_crash_nothing_is_lost_or_paid_twice() {
    let cluster = Cluster::start();
    let sandbox = Sandbox::empty();
    let bank = Bank::default();
    let replicas = start_replicas(&sandbox, &cluster, &bank.serve().await);
    let load = Load::new(&replicas);

    let (observations, ()) = tokio::join!(load.run(), inject_faults(&load, &replicas, &cluster));

    let store = Store::postgres(&cluster.url()).await.unwrap();
    timeout(LEASE_TIME * 6, wait_until_nothing_runs(&store))
        .await
        .expect("the servers finish the runs that were cut off");

    let mut taken_over = 0;
    let mut suspended = 0;
    for observed in &observations {
        let thread = store
            .snapshot(&format!("t{}", observed.order))
            .await
            .unwrap();
        assert_consistent(&thread, observed, bank.payments_for(observed.order));

        if count_events(&thread, |kind| matches!(kind, EventKind::RunResume)) > 0 {
            taken_over += 1;
        }
        if thread.status() == Some(Status::Suspended) {
            suspended += 1;
        }
    }
    println!("{RUNS} runs: {taken_over} were taken over, and {suspended} wait for a person");
    assert!(taken_over > 0, "the faults hit no run");
}
