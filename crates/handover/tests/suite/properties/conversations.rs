//! Random teams hold conversations, while each request, outcome and log is checked.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use handover::{Message, Outcome, Record, Run, Script, Status, Store, Team, Thread, Tool};
use handover_core::ThreadState;
use parking_lot::Mutex;

use super::oracle::{Oracle, marks_in};
use super::valid_requests::assert_valid;
use crate::random::{self, RandomTeam};
use crate::support::Disk;

const TEAMS: u64 = 400;
const MESSAGES_PER_TEAM: u64 = 5;
const THREAD_ID: &str = "t";

/// The highest limit on turns that a random team can have.
const MAX_TURNS: usize = 8;

/// The highest limit on transfers that a random team can have.
const MAX_TRANSFERS: usize = 4;

#[tokio::test]
async fn views_are_valid_filters_hold_runs_end_and_the_log_is_the_state() {
    let mut variety = Variety::default();

    for seed in 0..TEAMS {
        let conversation = Conversation::new(seed);
        let mut earlier_log = Vec::new();

        for number in 0..MESSAGES_PER_TEAM {
            let outcome = conversation.send_and_decide(number).await;
            let log = conversation.thread().log().await.unwrap();

            conversation.assert_run_kept_to_its_budgets(&outcome);
            conversation.assert_log_only_grew(&earlier_log, &log);
            conversation.assert_no_filter_changed_the_log(&log);
            conversation.assert_log_folds_to_the_outcome(&log, &outcome);

            variety.count(&outcome);
            earlier_log = log;
        }

        conversation.assert_cached_state_matches_the_log().await;
    }

    variety.assert_runs_were_varied();
}

/// A `Conversation` is one thread of a random team, with an oracle that follows all its events.
struct Conversation {
    seed: u64,
    random_team: Arc<RandomTeam>,
    oracle: Arc<Mutex<Oracle>>,
    store: Store,
}

impl Conversation {
    fn new(seed: u64) -> Self {
        let oracle = Arc::new(Mutex::new(Oracle::new(seed)));
        let mark_counter = Arc::default();
        let model = checking_model(seed, Arc::clone(&oracle), Arc::clone(&mark_counter));
        let tool = marking_tool(mark_counter);

        Self {
            seed,
            random_team: Arc::new(random::team(seed, model, &[tool])),
            oracle,
            store: Store::new(Disk::default()),
        }
    }

    fn thread(&self) -> Thread {
        self.random_team.team.thread(&self.store, THREAD_ID)
    }

    /// Sends the user's next message, and decides each approval until the run has ended.
    ///
    /// For a third of the messages, all approvals are denied.
    async fn send_and_decide(&self, number: u64) -> Outcome {
        let question = format!("#u{number}");
        self.oracle.lock().question = question.clone();
        let denies = (self.seed + number).is_multiple_of(3);

        let thread = self.thread();
        let mut outcome = self.run_observed(thread.send(&question)).await;
        while outcome.status == Status::Suspended {
            let decision = if denies {
                thread.deny()
            } else {
                thread.approve()
            };
            outcome = self.run_observed(decision).await;
        }
        outcome
    }

    /// Awaits a run, and shows each of its events to the oracle.
    async fn run_observed<Kind>(&self, run: Run<Kind>) -> Outcome {
        let oracle = Arc::clone(&self.oracle);
        let team = Arc::clone(&self.random_team);
        let run = run.on_event(move |event| oracle.lock().observe(&team, event));
        random::outcome_of(self.seed, run.await)
    }

    /// Proves that a run ends within the team's limits, whatever the model does.
    fn assert_run_kept_to_its_budgets(&self, outcome: &Outcome) {
        let seed = self.seed;
        let turns = outcome.steps.len();
        let transfers = transfers_in(outcome);
        assert!(turns <= MAX_TURNS, "seed {seed}: {turns} turns");
        assert!(
            transfers <= MAX_TRANSFERS,
            "seed {seed}: {transfers} transfers"
        );
    }

    /// Proves that a run leaves the records of earlier runs as they were.
    fn assert_log_only_grew(&self, earlier_log: &[Record], log: &[Record]) {
        assert!(
            log.starts_with(earlier_log),
            "seed {}: an earlier record changed",
            self.seed
        );
    }

    /// Proves that the log still holds everything that any agent knows.
    fn assert_no_filter_changed_the_log(&self, log: &[Record]) {
        let encoded: String = log.iter().map(Record::encode).collect();
        let stored = marks_in(&encoded);
        let known = self.oracle.lock().known_to_any_agent();
        assert!(
            known.is_subset(&stored),
            "seed {}: a message is missing from the log",
            self.seed
        );
    }

    /// Proves that the log alone gives the outcome that the live run returned.
    fn assert_log_folds_to_the_outcome(&self, log: &[Record], outcome: &Outcome) {
        let state = ThreadState::fold(log).unwrap();
        let mut folded = state.outcome().unwrap();
        // A log does not hold the id of its own thread.
        folded.thread = outcome.thread.clone();
        assert_eq!(&folded, outcome, "seed {}", self.seed);
    }

    /// Proves that the state which the store has cached leads to the same next request as the log.
    async fn assert_cached_state_matches_the_log(&self) {
        let log = self.thread().log().await.unwrap();

        let from_the_log = self.next_request(|team| team.carry(&log).unwrap()).await;
        let from_the_cache = self
            .next_request(|team| team.thread(&self.store, THREAD_ID))
            .await;

        assert_eq!(from_the_cache, from_the_log, "seed {}", self.seed);
    }

    /// Sends one more message to the thread that `open` returns, and returns the model's view.
    async fn next_request(&self, open: impl FnOnce(&Team) -> Thread) -> Vec<Cow<'static, Message>> {
        // This model has no replies, so it records the first request and then fails the run.
        let model = Script::new();
        let team = random::team(self.seed, model.clone(), &[]).team;
        open(&team).send("#u9").await.unwrap_err();

        let request = model.requests().remove(0);
        request.messages
    }
}

/// Creates a model that checks each request, and then gives a random reply with a new mark.
fn checking_model(seed: u64, oracle: Arc<Mutex<Oracle>>, mark_counter: Arc<AtomicUsize>) -> Script {
    Script::from_fn(move |request| {
        let mut oracle = oracle.lock();
        assert_valid(seed, request, &oracle.question);
        oracle.assert_nothing_leaked(request);
        // An agent that loops loses its tools and its repeats, but only for one request.
        if !request.tools.is_empty() {
            oracle.forget_what_was_not_sent(request);
        }

        let number = mark_counter.fetch_add(1, Ordering::Relaxed);
        Ok(random::reply(seed, request, &format!("#a{number}")))
    })
}

/// Creates a tool that returns a new mark each time.
fn marking_tool(mark_counter: Arc<AtomicUsize>) -> Tool {
    Tool::new("look", move || {
        let number = mark_counter.fetch_add(1, Ordering::Relaxed);
        std::future::ready(format!("#r{number}"))
    })
}

fn transfers_in(outcome: &Outcome) -> usize {
    outcome.path.len() - 1
}

/// A `Variety` counts what the runs of all teams did.
#[derive(Default)]
struct Variety {
    transfers: usize,
    statuses: BTreeSet<String>,
}

impl Variety {
    fn count(&mut self, outcome: &Outcome) {
        self.transfers += transfers_in(outcome);
        self.statuses.insert(outcome.status.to_string());
    }

    /// Proves that the other properties did not hold merely because the runs did so little.
    fn assert_runs_were_varied(&self) {
        let Self {
            transfers,
            statuses,
        } = self;
        assert!(*transfers > TEAMS as usize, "only {transfers} transfers");
        assert!(statuses.len() >= 3, "runs ended only as {statuses:?}");
    }
}
