//! Runs a whole service while everything around it goes wrong, and judges it from the outside.
//!
//! For each seed, a few customers write to three replicas that share one database. Models repeat
//! themselves, clients time out and resend, tools fail ambiguously, replicas crash and freeze, and
//! the database goes away. Meanwhile tools write the context, an arrival tool runs, messages join
//! runs, and customers confirm orders.
//!
//! Once the customers are done the trouble ends, and the replicas get time
//! to finish. Then `checks.rs` compares what happened in the world with what the threads hold.
//!
//! The clock is paused, so that a minute of outage takes no time.

mod checks;
mod context_and_consent;
mod customer;
mod database;
mod model;
mod operator;
mod process;
mod replicas;
mod tally;
mod team;
mod world;

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use handover::{Decider, Status};
use tokio::time::sleep;

use self::checks::Evidence;
use self::customer::Customer;
use self::replicas::Replicas;
use self::tally::{Occurrence, Tally};
use self::world::World;

const SEEDS: u64 = 500;
const THREADS: [&str; 4] = ["t0", "t1", "t2", "t3"];

/// The seeds are shared out among this many threads of the test.
const WORKERS: u64 = 4;

/// How long the replicas may take to finish their work, once the trouble is over.
const SECONDS_TO_SETTLE: usize = 600;

/// How often each thing must have happened, so that no check holds for want of a chance to fail.
const FLOORS: &[(Occurrence, usize)] = &[
    (Occurrence::Run, 11_000),
    (Occurrence::Payment, 7_000),
    (Occurrence::CallTwiceInOneReply, 2_000),
    (Occurrence::CallOfAPaidCharge, 5_000),
    (Occurrence::ParallelDelegates, 1_000),
    (Occurrence::ModelFailure, 350),
    (Occurrence::ClientTimeout, 5_000),
    (Occurrence::Resend, 11_000),
    (Occurrence::QueuedMessage, 5_000),
    (Occurrence::CancelledRun, 2_000),
    (Occurrence::Regeneration, 1_300),
    (Occurrence::JoinedMessage, 1_300),
    (Occurrence::Confirmation, 900),
    (Occurrence::ConfirmationByWord, 550),
    (Occurrence::EarlyWord, 350),
    (Occurrence::Decline, 800),
    (Occurrence::PlainToolFailure, 1_000),
    (Occurrence::AmbiguityBeforePayment, 250),
    (Occurrence::AmbiguityAfterPayment, 350),
    (Occurrence::ToolTimeout, 180),
    (Occurrence::ToolPanic, 180),
    (Occurrence::NoVerdict, 800),
    (Occurrence::ContextWrite, 5_500),
    (Occurrence::Arrival, 2_800),
    (Occurrence::RefusedArrival, 650),
    (Occurrence::Crash, 380),
    (Occurrence::Freeze, 380),
    (Occurrence::FreezeAtToolStart, 65),
    (Occurrence::WakeAfterReplacement, 280),
    (Occurrence::OutageBeforeCommit, 180),
    (Occurrence::OutageAfterCommit, 200),
    (Occurrence::ResultWaitedForStore, 140),
    (Occurrence::Recovery, 270),
    (Occurrence::Approval, 2_000),
    (Occurrence::ChangedArguments, 120),
    (Occurrence::Denial, 1_800),
    (Occurrence::ExpiredApproval, 90),
    (Occurrence::Takeover, 240),
    (Occurrence::HandBack, 400),
    (Occurrence::Settlement, 250),
    (Occurrence::ApprovedSecondPayment, 170),
    (Occurrence::ResultLostWithItsProcess, 40),
    (Occurrence::MessageAnswered, 9_000),
    (Occurrence::MessageBlocked, 450),
    (Occurrence::MessageAskedAbout, 220),
    (Occurrence::MessageBeforeAPerson, 650),
    (Occurrence::MessageTakenBack, 700),
];

#[test]
fn whatever_goes_wrong_nothing_is_paid_twice_and_no_message_is_lost() {
    let mut tally = Tally::default();
    std::thread::scope(|scope| {
        let workers: Vec<_> = (0..WORKERS)
            .map(|worker| scope.spawn(move || simulate_share(worker)))
            .collect();
        for worker in workers {
            tally.add_all(worker.join().unwrap());
        }
    });

    println!("{tally}");
    tally.assert_no_violation();
    for &(occurrence, floor) in FLOORS {
        let count = tally.count_of(occurrence);
        assert!(count >= floor, "{occurrence:?} happened only {count} times");
    }
}

fn simulate_share(worker: u64) -> Tally {
    let mut tally = Tally::default();
    for seed in (0..SEEDS).filter(|seed| seed % WORKERS == worker) {
        // Each seed has a runtime of its own, so that none of its tasks outlives it.
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_time()
            .start_paused(true)
            .build()
            .unwrap();
        tally.add_all(runtime.block_on(simulate(seed)));
    }
    tally
}

async fn simulate(seed: u64) -> Tally {
    // The engine's clock is the later of the machine's and the paused one.
    sleep(Duration::from_hours(1)).await;

    let world = World::new(seed);
    let replicas = Replicas::start(&world);
    let customers = THREADS.map(|thread| Customer::new(thread, &world, &replicas).converse());
    tokio::select! {
        biased;
        _ = join_all(customers) => {}
        () = operator::work(&world, &replicas) => {}
    }

    world.end_trouble();
    wait_until_settled(&world).await;
    for thread in THREADS {
        Evidence::gather(thread, &world).await.check();
    }
    world.take_tally()
}

/// Waits until there is nothing left to do without a person, or until that is long overdue.
async fn wait_until_settled(world: &Arc<World>) {
    for _ in 0..SECONDS_TO_SETTLE {
        sleep(Duration::from_secs(1)).await;
        if world.open_requests() == 0 && !has_work_left(world).await {
            return;
        }
    }
    world.report("never settled", "the replicas are still at work");
}

async fn has_work_left(world: &World) -> bool {
    let store = world.reliable_store();
    for thread in THREADS {
        let snapshot = store.snapshot(thread).await.unwrap_or_default();
        let has_queued_messages = !store.queued(thread).await.unwrap().is_empty();
        match snapshot.status() {
            Some(Status::Running) => return true,
            _ if snapshot.waits_for() == Some(Decider::Operator) => {}
            _ if has_queued_messages => return true,
            _ => {}
        }
    }
    false
}
