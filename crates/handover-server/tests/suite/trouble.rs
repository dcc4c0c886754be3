//! What goes wrong on the server's side, and what the client and the application's log learn of it.

use std::future::ready;
use std::sync::mpsc::{self, Receiver};
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use handover::store::{Acquired, Backend, Batch, Lease, Signal};
use handover::{Code, Error, Store, async_trait};
use tokio::time::sleep;

use crate::support::{RequestExt, TestServer};

/// A backend whose database is down. It has only the methods that every backend must have.
struct Unreachable;

fn outage<T>() -> Result<T, Error> {
    Err(Error::new(Code::Store, "db.internal is down", "start it").with_retryable(true))
}

#[async_trait]
impl Backend for Unreachable {
    fn lease_time(&self) -> Duration {
        Duration::from_secs(10)
    }

    async fn acquire(&self, _thread: &str) -> Result<Acquired, Error> {
        outage()
    }

    async fn renew(&self, _lease: &Lease) -> Result<Signal, Error> {
        outage()
    }

    async fn append(&self, _lease: &Lease, _batch: Batch) -> Result<Signal, Error> {
        outage()
    }

    fn release(&self, _lease: &Lease) -> BoxFuture<'static, ()> {
        ready(()).boxed()
    }

    async fn read(&self, _thread: &str, _from: usize) -> Result<Vec<String>, Error> {
        outage()
    }
}

/// Starts a server, and returns it with the messages of the errors that it reports.
async fn start_with_log(store: Store) -> (TestServer, Receiver<String>) {
    let (sender, log) = mpsc::channel();
    let report = move |error: &Error| {
        // The background work may report an error after the test has dropped the log.
        let _ = sender.send(error.message().to_owned());
    };

    let builder = TestServer::builder().configure(|server| server.on_trouble(report));
    (builder.store(store).start().await, log)
}

#[tokio::test]
async fn the_cause_of_an_outage_goes_to_the_log_and_not_to_the_client() {
    let (server, log) = start_with_log(Store::new(Unreachable)).await;

    let refusal = server.message("hello").expect_json(503).await;

    assert_eq!(refusal["error"]["message"], "the store is not available");
    assert_eq!(refusal["error"]["retryable"], true);
    let expected = "the thread `t`: db.internal is down";
    assert!(log.try_iter().any(|message| message == expected));
}

#[tokio::test]
async fn a_failed_run_is_logged_without_its_cause() {
    let (server, log) = start_with_log(Store::memory()).await;

    server.message("fail").expect_json(200).await;

    let messages: Vec<String> = log.try_iter().collect();
    assert_eq!(messages, ["the thread `t`: its run failed (provider)"]);
}

#[tokio::test(start_paused = true)]
async fn background_work_that_keeps_failing_in_the_same_way_is_logged_once() {
    let (_server, log) = start_with_log(Store::new(Unreachable)).await;

    sleep(Duration::from_secs(60)).await;

    let about_listing = log.try_iter().filter(|message| message.contains("list"));
    assert_eq!(about_listing.count(), 1);
}
