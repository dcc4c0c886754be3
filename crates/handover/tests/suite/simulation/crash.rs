//! One conversation with one crash in it, and the invariants that must hold afterwards.

use std::sync::Arc;

use handover::{Event, EventKind, Name, Outcome, Status, Store, Text, Thread, Usage};

use super::team::Setup;
use super::world::World;
use crate::random;

pub const THREAD_ID: &str = "t";

/// The messages that the user sends in every conversation.
const MESSAGES: [&str; 2] = ["First.", "Second."];

/// Plays the user: sends each message, approves all that asks for it, and returns the outcomes.
///
/// Each message has a key, so the whole conversation can safely be played again after a crash.
pub async fn converse(setup: Setup, thread: &Thread, world: &Arc<World>) -> Vec<Outcome> {
    let mut outcomes = Vec::new();
    for text in MESSAGES {
        let world = Arc::clone(world);
        let run = thread.send(text).key(text).on_event(move |event| {
            if let EventKind::RunStart { message, .. } = &event.kind {
                world.acknowledge(message.clone());
            }
        });

        let mut outcome = random::outcome_of(setup.seed, run.await);
        while outcome.status == Status::Suspended {
            outcome = random::outcome_of(setup.seed, thread.approve().await);
        }
        outcomes.push(outcome);
    }
    outcomes
}

/// Holds a conversation until the process dies at `crash_point`, and finishes it in a new process.
///
/// Returns `None` if the conversation ended before it reached that point.
pub async fn crash_and_recover(setup: Setup, crash_point: isize) -> Option<Recovery> {
    let world = World::with_a_crash_at(crash_point);
    let team = setup.team(&world);
    let disk = world.disk();

    // The first process works until it dies.
    let first_thread = team.thread(&Store::new(disk.clone()), THREAD_ID);
    let conversation = converse(setup, &first_thread, &world);
    if world.run_until_crash(conversation).await.is_some() {
        return None;
    }

    // The second process has nothing but what is on the disk.
    world.restart().await;
    let store = Store::new(disk);
    let events_at_crash = stored_events(&store).await;
    let acknowledged_at_crash = world.acknowledged();

    // Recovery must work both with and without an explicit resume. The resume may give an error,
    // as it does when nothing was stored.
    let thread = team.thread(&store, THREAD_ID);
    if crash_point % 2 == 0 {
        let _ = thread.resume().await;
    }
    let outcomes = converse(setup, &thread, &world).await;

    Some(Recovery {
        case: format!("seed {}, crash point {crash_point}", setup.seed),
        world,
        acknowledged_at_crash,
        events_at_crash,
        events_at_end: stored_events(&store).await,
        outcomes,
    })
}

/// Returns the events of the stored thread. After a very early crash there is no thread yet.
async fn stored_events(store: &Store) -> Vec<Event> {
    match store.snapshot(THREAD_ID).await {
        Ok(snapshot) => snapshot.events().to_vec(),
        Err(_) => Vec::new(),
    }
}

/// A `Recovery` is the evidence from a conversation that crashed and was then finished.
pub struct Recovery {
    /// The seed and the crash point, for the messages of failed assertions.
    case: String,
    world: Arc<World>,
    /// The messages that the first process had told the user were stored.
    acknowledged_at_crash: Vec<Text>,
    /// The events in the log when the first process died.
    events_at_crash: Vec<Event>,
    /// The events in the log when the second process had finished.
    events_at_end: Vec<Event>,
    /// The outcome of each of the user's messages, as the second process returned it.
    outcomes: Vec<Outcome>,
}

impl Recovery {
    /// Proves that a message is on the disk before the user is told that its run has started.
    pub fn assert_no_acknowledged_message_was_lost(&self) {
        let stored = user_messages(&self.events_at_crash);
        for message in &self.acknowledged_at_crash {
            assert!(stored.contains(&message), "{}: {message:?}", self.case);
        }
    }

    /// Proves that a tool which is not idempotent never runs twice under the same key.
    pub fn assert_no_payment_was_repeated(&self) {
        for (key, times) in self.world.payments() {
            assert!(times <= 1, "{}: {key} was paid {times} times", self.case);
        }
    }

    /// Proves that sending a message again under its key does not start a second run.
    pub fn assert_each_message_started_one_run(&self) {
        let stored = user_messages(&self.events_at_end);
        assert_eq!(stored.len(), MESSAGES.len(), "{}", self.case);
    }

    /// Proves that the usage in the outcomes covers each reply in the log exactly once.
    pub fn assert_each_stored_reply_was_counted_once(&self) {
        let stored_replies = self
            .events_at_end
            .iter()
            .filter(|event| matches!(event.kind, EventKind::ModelResponse { .. }))
            .count();
        assert_eq!(self.counted_replies(), stored_replies, "{}", self.case);
    }

    /// Proves that a crash wastes at most one reply of the model for each agent that was at work.
    pub fn assert_only_replies_in_flight_were_lost(&self) {
        let lost = self.world.reply_count() - self.counted_replies();
        let at_work = agents_at_work(&self.events_at_crash);
        assert!(
            lost <= at_work,
            "{}: {at_work} agents lost {lost} replies",
            self.case
        );
    }

    /// Proves that the crash changed no run's status, path, number of turns or usage.
    pub fn assert_runs_ended_like(&self, baseline: &[Outcome]) {
        let actual: Vec<_> = self.outcomes.iter().map(RunSummary::of).collect();
        let expected: Vec<_> = baseline.iter().map(RunSummary::of).collect();
        assert_eq!(actual, expected, "{}", self.case);
    }

    /// Returns the number of tool calls that the crash left with an unknown outcome.
    pub fn unknown_outcomes(&self) -> usize {
        self.events_at_end
            .iter()
            .filter(|event| is_unknown_outcome(event))
            .count()
    }

    /// Returns the number of replies that the outcomes count. Each reply uses one input token.
    fn counted_replies(&self) -> usize {
        let usage: Usage = self.outcomes.iter().map(|outcome| outcome.usage).sum();
        usage.input as usize
    }
}

/// A `RunSummary` is the part of an outcome that a crash must not change.
#[derive(Debug, PartialEq)]
struct RunSummary<'a> {
    status: Status,
    path: &'a [Name],
    turns: usize,
    usage: Usage,
}

impl<'a> RunSummary<'a> {
    fn of(outcome: &'a Outcome) -> Self {
        Self {
            status: outcome.status,
            path: &outcome.path,
            turns: outcome.steps.len(),
            usage: outcome.usage,
        }
    }
}

/// Returns the message that started each run.
fn user_messages(events: &[Event]) -> Vec<&Text> {
    let mut messages = Vec::new();
    for event in events {
        if let EventKind::RunStart { message, .. } = &event.kind {
            messages.push(message);
        }
    }
    messages
}

/// Returns the number of agents at work after these events: the thread's own, and its delegates.
fn agents_at_work(events: &[Event]) -> usize {
    let mut started = 0;
    let mut finished = 0;
    for event in events {
        match event.kind {
            EventKind::DelegateStart { .. } => started += 1,
            // A suspended delegate goes on once its calls are approved.
            EventKind::DelegateFinish { status, .. } if status != Status::Suspended => {
                finished += 1;
            }
            _ => {}
        }
    }
    1 + started - finished
}

fn is_unknown_outcome(event: &Event) -> bool {
    match &event.kind {
        EventKind::ToolEnd { output, .. } => output.as_str().contains("outcome_unknown"),
        _ => false,
    }
}
