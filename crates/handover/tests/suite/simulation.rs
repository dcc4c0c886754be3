//! Stops the real driver at every boundary of an effect, in random runs, and goes on from the log.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicIsize, AtomicUsize, Ordering::Relaxed};

use futures_util::FutureExt;
use handover::store::Batch;
use handover::*;
use parking_lot::Mutex;

use crate::random;
use crate::support::{Anything, Disk};

#[derive(Clone, Copy, Debug)]
struct Setup {
    seed: u64,
    with_delegates: bool,
}

const MESSAGES: [&str; 2] = ["First.", "Second."];

/// What lies outside the process.
#[derive(Default)]
struct World {
    /// The boundaries that the process has left to live.
    fuse: AtomicIsize,
    died: CancellationToken,
    payments: Mutex<HashMap<Name, usize>>,
    acknowledged: Mutex<Vec<Text>>,
    replies: AtomicUsize,
}

impl World {
    /// Once the process has died, nothing in it gets past a boundary.
    async fn boundary(&self) {
        if self.fuse.fetch_sub(1, Relaxed) <= 0 {
            self.died.cancel();
            std::future::pending().await
        }
    }
}

struct Mortal(u64, Arc<World>);

#[async_trait]
impl Complete for Mortal {
    async fn complete(&self, request: &Request<'_>, _: &Deltas<'_>) -> Result<Reply, ModelError> {
        self.1.boundary().await;
        let mut reply = random::reply(
            self.0,
            request,
            &format!("r{}", self.1.replies.fetch_add(1, Relaxed)),
        );
        for (index, call) in reply
            .message
            .calls
            .iter_mut()
            .enumerate()
            .filter(|(_, it)| it.name.starts_with("ask_"))
        {
            let task = format!("{}.{}.{index}", request.question(), request.messages.len());
            *call = ToolCall::new(
                "",
                call.name.clone(),
                &serde_json::json!({"task": task}).to_string(),
            );
        }
        Ok(reply)
    }
}

fn team(
    Setup {
        seed,
        with_delegates,
    }: Setup,
    world: &Arc<World>,
) -> Team {
    let tool = |name, pays: bool| {
        let world = world.clone();
        Tool::new(name, move |_: Anything, call: Call| {
            let world = world.clone();
            async move {
                world.boundary().await;
                *world.payments.lock().entry(call.key).or_default() += usize::from(pays);
                world.boundary().await;
            }
        })
    };
    let tools = [
        tool("look", false).idempotent(),
        tool("pay", true),
        tool("refund", true).needs_approval(),
        Tool::new("identify", async || Transfer::to("a1")).idempotent(),
    ];
    let guard = {
        let world = world.clone();
        Guardrail::new("guard", move |it: Inspection| {
            let world = world.clone();
            async move {
                world.boundary().await;
                if it.stage == Stage::Output && seed.is_multiple_of(7) {
                    Verdict::block("no")
                } else {
                    Verdict::Allow
                }
            }
        })
    };
    let mut team = random::team(
        seed,
        Model::custom("mortal", Mortal(seed, world.clone())),
        &tools,
    )
    .team
    .extend();
    if with_delegates {
        // Which of two delegates gets the last turn is a matter of timing, so there are enough.
        team = team.max_turns(1000).update("a0", |it| {
            it.delegate("a1")
                .delegate(Delegate::to("a1").tool_name("ask_too"))
        });
        team = team.update("a1", |it| it.delegate("a0"));
    }
    let guarded = |agent: Agent| {
        agent
            .input_guardrail(guard.clone())
            .output_guardrail(guard.clone())
            .tool_guardrail(guard.clone())
    };
    team.update(if seed.is_multiple_of(2) { "a0" } else { "a1" }, guarded)
        .build()
        .unwrap()
}

/// Sends each message under a key, and approves all that asks.
async fn converse(thread: &Thread, world: &Arc<World>) -> Vec<Outcome> {
    let mut outcomes = Vec::new();
    for text in MESSAGES {
        let world = world.clone();
        let run = thread.send(text).key(text).on_event(move |event| {
            if let EventKind::RunStart { message, .. } = &event.kind {
                world.acknowledged.lock().push(message.clone());
            }
        });
        let mut result = run.await;
        while result
            .as_ref()
            .is_ok_and(|outcome| outcome.status == Status::Suspended)
        {
            result = thread.approve().await;
        }
        outcomes.push(
            result.unwrap_or_else(|error| error.outcome().expect("it was not refused").clone()),
        );
    }
    outcomes
}

/// Lives through so many boundaries, dies, and starts again. Returns none if it was done before it died.
async fn crash_and_go_on(
    setup @ Setup { seed, .. }: Setup,
    boundaries: isize,
) -> Option<(Vec<Outcome>, usize)> {
    let world = Arc::new(World {
        fuse: boundaries.into(),
        ..World::default()
    });
    let (team, hooked) = (team(setup, &world), world.clone());
    let hook = Arc::new(move |_: &Batch| {
        let world = hooked.clone();
        async move {
            let _: () = world.boundary().await;
            Ok(())
        }
        .boxed()
    });
    let disk = Disk {
        before: Some(hook.clone()),
        after: Some(hook),
        ..Disk::default()
    };
    let first_life = team.thread(&Store::new(disk.clone()), "t");
    if world
        .died
        .run_until_cancelled(converse(&first_life, &world))
        .await
        .is_some()
    {
        return None;
    }
    // Lets the dead process's tasks be dropped.
    tokio::task::yield_now().await;
    world.fuse.store(isize::MAX, Relaxed);

    let store = Store::new(disk);
    let stored = |snapshot: Result<store::Snapshot, Error>| -> Vec<_> {
        snapshot.map(|it| it.events().to_vec()).unwrap_or_default()
    };
    let survivors = stored(store.snapshot("t").await);
    for message in world.acknowledged.lock().iter() {
        assert!(
            survivors.iter().any(|it| matches!(&it.kind, EventKind::RunStart { message: kept, .. } if kept == message)),
            "seed {seed}"
        );
    }
    let thread = team.thread(&store, "t");
    if boundaries % 2 == 0 {
        let _ = thread.resume().await;
    }
    let outcomes = converse(&thread, &world).await;

    assert!(
        world.payments.lock().values().all(|times| *times <= 1),
        "seed {seed} at {boundaries}: paid twice"
    );
    let events = stored(store.snapshot("t").await);
    let count =
        |is_it: fn(&EventKind) -> bool| events.iter().filter(|event| is_it(&event.kind)).count();
    assert_eq!(
        count(|it| matches!(it, EventKind::RunStart { .. })),
        MESSAGES.len()
    );
    let counted: u64 = outcomes.iter().map(|outcome| outcome.usage.input).sum();
    assert_eq!(
        counted as usize,
        count(|it| matches!(it, EventKind::ModelResponse { .. }))
    );
    let so_far =
        |is_it: fn(&EventKind) -> bool| survivors.iter().filter(|event| is_it(&event.kind)).count();
    let at_work = 1 + so_far(|it| matches!(it, EventKind::DelegateStart { .. }))
        - so_far(
            |it| matches!(it, EventKind::DelegateFinish { status, .. } if *status != Status::Suspended),
        );
    let lost = world.replies.load(Relaxed) - counted as usize;
    assert!(
        lost <= at_work,
        "seed {seed}: at most one reply was lost of each agent at work"
    );
    Some((
        outcomes,
        count(
            |it| matches!(it, EventKind::ToolEnd { output, .. } if output.as_str().contains("outcome_unknown")),
        ),
    ))
}

#[tokio::test]
async fn a_crash_at_any_boundary_loses_nothing_repeats_no_payment_and_keeps_the_path() {
    simulate(10_000, false).await;
}

#[tokio::test]
async fn the_same_holds_with_delegates_at_work() {
    simulate(3_000, true).await;
}

async fn simulate(crashed_runs: usize, with_delegates: bool) {
    let story = |outcomes: &[Outcome]| {
        Vec::from_iter(
            outcomes
                .iter()
                .map(|it| (it.status, it.path.clone(), it.steps.len(), it.usage)),
        )
    };
    let (mut crashes, mut unknown_outcomes) = (0, 0);
    for seed in 0.. {
        let setup = Setup {
            seed,
            with_delegates,
        };
        let world = Arc::new(World {
            fuse: isize::MAX.into(),
            ..World::default()
        });
        let undisturbed =
            converse(&team(setup, &world).thread(&Store::memory(), "t"), &world).await;
        let turns = world.replies.load(Relaxed);
        let has_delegated = turns > undisturbed.iter().map(|outcome| outcome.steps.len()).sum();
        if with_delegates && !(has_delegated && turns < 20) {
            continue;
        }
        // Sending a failed run's key again gives it another try, which the undisturbed run did not have.
        if undisturbed
            .iter()
            .any(|outcome| outcome.status == Status::Failed)
        {
            continue;
        }
        for boundaries in 0.. {
            let Some((outcomes, unknown)) = crash_and_go_on(setup, boundaries).await else {
                break;
            };
            assert_eq!(
                story(&outcomes),
                story(&undisturbed),
                "seed {seed}, crashed at boundary {boundaries}"
            );
            (crashes, unknown_outcomes) = (crashes + 1, unknown_outcomes + unknown);
        }
        if crashes >= crashed_runs {
            break;
        }
    }
    assert!(
        unknown_outcomes > 100,
        "payments were often cut off: {unknown_outcomes}"
    );
}
