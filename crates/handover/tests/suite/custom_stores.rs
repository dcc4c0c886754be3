//! A backend of the user's own, which has only the required methods: those for leases and the log.

use std::sync::Arc;
use std::time::Duration;

use handover::store::conformance::{self, Part};
use handover::store::{
    Acquired, Backend, Batch, BoxFuture, LEASE_TIME, Lease, Listing, Memo, MemoQuery, Memory,
    Signal,
};
use handover::{
    Code, Error, Headers, Notify, Reply, RunHandle, Status, Store, WhenBusy, async_trait,
};

use crate::stores::attachments::{base64_of, files_in, photo};
use crate::stores::reads::{first_text, log_that_begins_with};
use crate::stores::{events_of_next_run, text_deltas};
use crate::support::{QUESTION, Scenario, assert_contains, call, say};

/// A backend that passes the required methods on to [`Memory`], and has no others.
#[derive(Clone)]
struct LogOnly {
    memory: Arc<Memory>,
}

impl LogOnly {
    fn new(lease_time: Duration) -> Self {
        let memory = Memory::default().with_lease_time(lease_time);
        Self {
            memory: Arc::new(memory),
        }
    }

    /// Returns a store that shares only the data with the others, as another process would.
    fn open(&self) -> Store {
        Store::new(self.clone())
    }

    /// Removes a thread behind the back of every store, as a database's own cleanup would.
    async fn expire(&self, thread: &str) {
        let Acquired::Granted(lease) = self.memory.acquire(thread).await.unwrap() else {
            panic!("`{thread}` is held");
        };
        self.memory.delete(&lease).await.unwrap();
    }
}

#[async_trait]
impl Backend for LogOnly {
    fn lease_time(&self) -> Duration {
        self.memory.lease_time()
    }

    async fn acquire(&self, thread: &str) -> Result<Acquired, Error> {
        self.memory.acquire(thread).await
    }

    async fn renew(&self, lease: &Lease) -> Result<Signal, Error> {
        self.memory.renew(lease).await
    }

    async fn append(&self, lease: &Lease, batch: Batch) -> Result<Signal, Error> {
        self.memory.append(lease, batch).await
    }

    fn release(&self, lease: &Lease) -> BoxFuture<'static, ()> {
        self.memory.release(lease)
    }

    async fn read(&self, thread: &str, from: usize) -> Result<Vec<String>, Error> {
        self.memory.read(thread, from).await
    }
}

/// A lease time for the tests that wait for a lease to be renewed or to expire.
const SHORT_LEASE: Duration = Duration::from_secs(1);

fn scenario_on(backend: &LogOnly) -> Scenario {
    let mut scenario = Scenario::new();
    scenario.store = backend.open();
    scenario
}

fn scenario() -> Scenario {
    scenario_on(&LogOnly::new(LEASE_TIME))
}

fn hanging_lookup() -> Reply {
    Reply::call("lookup_invoice", r#"{"hang": true}"#)
}

/// Starts a run, and returns once it has called one of billing's tools.
async fn start_until_tool_runs(scenario: &Scenario) -> RunHandle {
    let run = scenario.thread().send(QUESTION).start().await.unwrap();
    while scenario.ran().is_empty() {
        tokio::task::yield_now().await;
    }
    run
}

#[track_caller]
fn assert_names_method(error: &Error, method: &str) {
    assert_eq!(error.code(), Code::Store);
    assert!(!error.is_retryable());
    assert_contains(error.hint(), &format!("implement `Backend::{method}`"));
}

#[tokio::test]
async fn the_required_methods_pass_the_core_checks() {
    conformance::check_core(async |lease_time| LogOnly::new(lease_time)).await;
}

#[tokio::test]
#[should_panic(expected = "Backend::queue")]
async fn the_checks_of_a_missing_part_fail_and_name_its_method() {
    conformance::check_with(&[Part::Queue], async |lease_time| LogOnly::new(lease_time)).await;
}

#[tokio::test]
async fn a_thread_is_suspended_in_one_process_and_approved_in_another() {
    let backend = LogOnly::new(LEASE_TIME);
    let mut scenario = scenario_on(&backend).billing([call("refund"), say("Refunded.")]);
    assert_eq!(scenario.send(QUESTION).await.status, Status::Suspended);

    scenario.store = backend.open();
    let outcome = scenario.thread().approve().await.unwrap();

    assert_eq!(outcome.text(), "Refunded.");
    assert_eq!(scenario.ran(), ["refund"]);
}

#[tokio::test]
async fn a_run_is_resumed_after_a_crash() {
    let backend = LogOnly::new(LEASE_TIME);
    let hanging_refund = Reply::call("refund", r#"{"hang": true}"#);
    let mut scenario = scenario_on(&backend).billing([hanging_refund, say("I will check.")]);
    scenario.send(QUESTION).await;
    scenario.crash_after(scenario.thread().approve(), 1).await;

    scenario.store = backend.open();
    let outcome = scenario.thread().resume().await.unwrap();

    assert_eq!(outcome.text(), "I will check.");
    assert_eq!(scenario.ran(), ["refund"]);
}

#[tokio::test]
async fn a_run_of_the_same_process_is_cancelled() {
    let scenario = scenario().billing([hanging_lookup()]);
    let run = start_until_tool_runs(&scenario).await;

    let outcome = scenario.thread().cancel().await.unwrap();

    assert_eq!(outcome.status, Status::Cancelled);
    assert_eq!(run.await.unwrap().status, Status::Cancelled);
}

#[tokio::test]
async fn a_run_of_the_same_process_is_interrupted() {
    let scenario = scenario().billing([hanging_lookup(), say("Stopped.")]);
    let run = start_until_tool_runs(&scenario).await;

    let interruption = scenario.thread().send("Stop.");
    let outcome = interruption.when_busy(WhenBusy::Interrupt).await.unwrap();

    assert_eq!(outcome.text(), "Stopped.");
    assert_eq!(run.await.unwrap().status, Status::Cancelled);
}

#[tokio::test]
async fn cancelling_a_run_of_another_process_names_the_missing_method() {
    let backend = LogOnly::new(SHORT_LEASE);
    let scenario = scenario_on(&backend).billing([hanging_lookup()]);
    let _run = start_until_tool_runs(&scenario).await;

    let elsewhere = scenario.team.thread(&backend.open(), "t");
    let error = elsewhere.cancel().await.unwrap_err();

    assert_names_method(&error, "request_cancel");
    let snapshot = scenario.store.snapshot("t").await.unwrap();
    assert_eq!(snapshot.status(), Some(Status::Running));
}

#[tokio::test]
async fn a_run_whose_process_died_is_cancelled_once_its_lease_expires() {
    let backend = LogOnly::new(SHORT_LEASE);
    let scenario = scenario_on(&backend).billing([hanging_lookup()]);
    let run = scenario.thread().send(QUESTION);
    scenario.crash_after(run, 1).await;
    // A process that dies does not release its lease.
    let lease = backend.acquire("t").await.unwrap();
    assert!(matches!(lease, Acquired::Granted(_)));

    let outcome = scenario.thread().cancel().await.unwrap();

    assert_eq!(outcome.status, Status::Cancelled);
}

#[tokio::test(start_paused = true)]
async fn queued_messages_are_answered_in_the_order_in_which_they_came() {
    let scenario = scenario()
        .billing([hanging_lookup()])
        .replies("billing", vec![say("Yes."); 4]);
    let first = start_until_tool_runs(&scenario).await;

    let mut queued = Vec::new();
    for text in ["1", "2", "3", "4"] {
        let run = scenario.thread().send(text).when_busy(WhenBusy::Queue);
        queued.push(run.spawn());
        // The messages poll out of step, so only the queue keeps them in order.
        tokio::time::sleep(Duration::from_millis(35)).await;
    }
    first.cancel();
    for run in queued {
        run.await.unwrap();
    }

    let mut messages = scenario.sent_to("billing");
    messages.retain(|line| line.starts_with("user: "));
    assert_eq!(messages[1..], ["user: 1", "user: 2", "user: 3", "user: 4"]);
}

#[tokio::test]
async fn a_follower_gets_the_text_of_a_local_run_word_by_word() {
    let scenario = scenario().replies("triage", [say("Hello."), say("Good to see you.")]);
    scenario.send("Hi.").await;
    let mut follower = scenario.store.follow("t", 0).await.unwrap();
    events_of_next_run(&mut follower).await;

    scenario.send("Again.").await;
    let events = events_of_next_run(&mut follower).await;

    let deltas = text_deltas(&events);
    assert!(deltas.len() > 1, "{deltas:?}");
    assert_eq!(deltas.concat(), "Good to see you.");
}

#[tokio::test]
async fn a_follower_gets_the_runs_of_another_process_and_ends_with_its_thread() {
    let backend = LogOnly::new(LEASE_TIME);
    let scenario = scenario_on(&backend).replies("triage", [say("Hello."), say("Hello again.")]);
    scenario.send("Hi.").await;
    let mut follower = backend.open().follow("t", 0).await.unwrap();
    events_of_next_run(&mut follower).await;

    scenario.send("Again.").await;
    let events = events_of_next_run(&mut follower).await;
    assert_eq!(text_deltas(&events), ["Hello again."]);

    backend.expire("t").await;
    assert!(follower.next().await.unwrap().is_none());
}

#[tokio::test]
async fn an_unknown_thread_cannot_be_followed() {
    let error = scenario().store.follow("t", 0).await.err().unwrap();

    assert_eq!(error.code(), Code::UnknownThread);
}

#[tokio::test]
async fn listing_names_the_missing_method() {
    let error = scenario().store.list(None).await.unwrap_err();

    assert_names_method(&error, "list");
}

#[tokio::test]
async fn searching_and_forgetting_name_the_missing_methods() {
    let store = scenario().store;
    let of_user = Listing {
        user: Some("ana".into()),
        ..Listing::default()
    };

    assert_names_method(&store.page(&of_user).await.unwrap_err(), "search");
    assert_names_method(&store.forget_user("ana").await.unwrap_err(), "forget_user");
}

#[tokio::test]
async fn deleting_names_the_missing_method_and_leaves_the_thread_free() {
    let scenario = scenario().replies("triage", [say("Hello."), say("Still here.")]);
    scenario.send("Hi.").await;

    let error = scenario.store.delete("t").await.unwrap_err();

    assert_names_method(&error, "delete");
    assert_eq!(scenario.send("Again.").await.text(), "Still here.");
}

#[tokio::test]
async fn sending_notices_names_the_missing_method_even_before_there_is_one() {
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/hook", listener.local_addr().unwrap());
    let notify = Notify::url(&url, Headers::default()).unwrap();
    let scenario = scenario().team(|team| team.notify(notify));

    let result = scenario.team.send_notices(&scenario.store).await;

    assert_names_method(&result.unwrap_err(), "claim_notices");
}

#[tokio::test]
async fn a_thread_that_was_replaced_behind_the_stores_back_is_read_anew() {
    let backend = LogOnly::new(LEASE_TIME);
    let store = backend.open();
    store
        .import("t", &log_that_begins_with("Old."))
        .await
        .unwrap();
    assert_eq!(first_text(&store).await, "Old.");

    backend.expire("t").await;
    backend
        .open()
        .import("t", &log_that_begins_with("New."))
        .await
        .unwrap();

    assert_eq!(first_text(&store).await, "New.");
}

#[tokio::test]
async fn attachments_stay_in_the_log() {
    let backend = LogOnly::new(LEASE_TIME);
    let mut scenario = scenario_on(&backend).replies("triage", vec![say("I see."); 2]);
    scenario
        .thread()
        .send("Look.")
        .attach(photo(1))
        .await
        .unwrap();

    scenario.store = backend.open();
    scenario.send("And now?").await;

    let base64 = base64_of(&photo(1));
    assert_contains(&backend.read("t", 0).await.unwrap()[0], &base64);
    assert_eq!(files_in(&scenario.last_request("triage")), [base64]);
}

#[tokio::test]
async fn memos_are_kept_in_memory_where_the_oldest_that_no_one_holds_make_room() {
    const MAX_MEMOS: usize = 10_000;
    let store = scenario().store;
    let memo = |number: usize| Memo {
        id: number.to_string().into(),
        key: "waiting".into(),
        thread: "t".into(),
        body: String::new(),
    };

    store.put_memo(&memo(0), Duration::MAX).await.unwrap();
    for number in 1..=MAX_MEMOS {
        store.put_memo(&memo(number), Duration::ZERO).await.unwrap();
    }

    let oldest_two = MemoQuery {
        key: "waiting".into(),
        limit: Some(2),
        ..MemoQuery::default()
    };
    let found = store.memos(&oldest_two).await.unwrap();
    assert_eq!([&found[0].memo, &found[1].memo], [&memo(0), &memo(2)]);
    assert_eq!(store.claim_memo("0", LEASE_TIME).await, Ok(false));
    assert_eq!(store.claim_memo("2", LEASE_TIME).await, Ok(true));
    assert_eq!(store.remove_memo("1").await, Ok(false));
}
