//! Crashes the real driver at every point of many random conversations, and goes on from the log.
//!
//! For each seed, a random team first holds its conversation undisturbed. Then the conversation is
//! held again once for each of its crash points. Each time, the process dies at that point, and a
//! new process finishes the conversation. The result must be the same as if nothing had happened.
//!
//! `trouble/` is a second simulation, in which many things go wrong at once.

mod crash;
mod team;
mod trouble;
mod world;

use handover::{Outcome, Status, Store};

use self::crash::{THREAD_ID, converse, crash_and_recover};
use self::team::{Setup, TeamKind};
use self::world::World;

/// A conversation with delegates is used only if it has fewer model calls than this. The work of
/// crashing at every point grows with the square of a conversation's length.
const TURN_LIMIT_WITH_DELEGATES: usize = 20;

#[tokio::test]
async fn a_crash_at_any_point_loses_nothing_repeats_no_payment_and_keeps_the_path() {
    simulate(TeamKind::HandoffsOnly, 10_000).await;
}

#[tokio::test]
async fn a_crash_among_delegates_loses_nothing_repeats_no_payment_and_keeps_the_path() {
    simulate(TeamKind::WithDelegates, 3_000).await;
}

/// Works through the seeds, from 0, until at least `min_crashes` crashes have been checked.
async fn simulate(kind: TeamKind, min_crashes: usize) {
    let mut totals = Totals::default();

    for seed in 0.. {
        let setup = Setup { seed, kind };
        let baseline = Baseline::record(setup).await;
        if baseline.is_usable(kind) {
            crash_at_every_point(setup, &baseline, &mut totals).await;
        }
        if totals.crashes >= min_crashes {
            break;
        }
    }

    totals.assert_payments_were_often_interrupted();
}

/// Repeats one conversation with a crash at its first point, then at its second, and so on.
async fn crash_at_every_point(setup: Setup, baseline: &Baseline, totals: &mut Totals) {
    for crash_point in 0.. {
        let Some(recovery) = crash_and_recover(setup, crash_point).await else {
            // The conversation ended before it reached this point, so every point has been tried.
            return;
        };

        recovery.assert_no_acknowledged_message_was_lost();
        recovery.assert_no_payment_was_repeated();
        recovery.assert_each_message_started_one_run();
        recovery.assert_each_stored_reply_was_counted_once();
        recovery.assert_only_replies_in_flight_were_lost();
        recovery.assert_runs_ended_like(&baseline.outcomes);

        totals.crashes += 1;
        totals.unknown_outcomes += recovery.unknown_outcomes();
    }
}

/// A `Baseline` is how a conversation goes if nothing crashes.
struct Baseline {
    /// The outcome of each of the user's messages.
    outcomes: Vec<Outcome>,
    /// The number of model calls, including those of delegates.
    turns: usize,
}

impl Baseline {
    async fn record(setup: Setup) -> Self {
        let world = World::without_a_crash();
        let thread = setup.team(&world).thread(&Store::memory(), THREAD_ID);
        let outcomes = converse(setup, &thread, &world).await;

        Self {
            outcomes,
            turns: world.reply_count(),
        }
    }

    /// Returns whether the conversation is one that crashed runs should be compared with.
    fn is_usable(&self, kind: TeamKind) -> bool {
        // After a crash every message is sent again under its key. That gives a failed run another
        // try, which it did not have in the baseline.
        let has_failed_run = self
            .outcomes
            .iter()
            .any(|outcome| outcome.status == Status::Failed);
        if has_failed_run {
            return false;
        }

        match kind {
            TeamKind::HandoffsOnly => true,
            TeamKind::WithDelegates => {
                self.has_delegated() && self.turns < TURN_LIMIT_WITH_DELEGATES
            }
        }
    }

    fn has_delegated(&self) -> bool {
        // The steps of an outcome leave out the model calls of delegates.
        let steps = self.outcomes.iter().map(|outcome| outcome.steps.len());
        self.turns > steps.sum()
    }
}

/// The `Totals` count what happened over all seeds.
#[derive(Default)]
struct Totals {
    crashes: usize,
    /// The number of tool calls that a crash left with an unknown outcome.
    unknown_outcomes: usize,
}

impl Totals {
    /// Proves that crashes often fell in the middle of a payment, where a repeat would do harm.
    fn assert_payments_were_often_interrupted(&self) {
        assert!(
            self.unknown_outcomes > 100,
            "only {} payments were interrupted",
            self.unknown_outcomes
        );
    }
}
