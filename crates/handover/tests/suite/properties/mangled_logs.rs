//! A caller may hand the engine any log, so no log may make the engine panic.

use fastrand::Rng;
use handover::{Record, Script, Team, Thread, Tool};

use crate::random;

const LOGS: u64 = 1200;

#[tokio::test]
async fn a_mangled_log_is_refused_or_goes_on_but_never_panics() {
    let mut refused = 0;

    for seed in 0..LOGS {
        let team = random_team(seed);
        let result = team.run("Hi.").await;
        let mut log = random::outcome_of(seed, result).log;
        mangle(seed, &mut log);

        match team.carry(&log) {
            Ok(thread) => go_on_in_every_way(&thread).await,
            Err(_) => refused += 1,
        }
    }

    assert!(refused > 0, "no damage was ever noticed");
}

fn random_team(seed: u64) -> Team {
    let model = Script::from_fn(move |request| Ok(random::reply(seed, request, "text")));
    let look = Tool::new("look", async || "found");
    random::team(seed, model, &[look]).team
}

/// Removes a record, swaps two, repeats one, or cuts the log short.
fn mangle(seed: u64, log: &mut Vec<Record>) {
    let mut rng = Rng::with_seed(seed);
    let position = rng.usize(..log.len());
    let other_position = rng.usize(..log.len());

    match seed % 4 {
        0 => {
            log.remove(position);
        }
        1 => log.swap(position, other_position),
        2 => log.insert(position, log[other_position].clone()),
        _ => log.truncate(position + 1),
    }
}

/// Proves that a thread can be resumed, approved and sent a message without a panic.
///
/// Each of these may return an error, so their results are ignored.
async fn go_on_in_every_way(thread: &Thread) {
    // The observer makes the engine derive events from the records, too.
    let _ = thread.resume().on_event(|_| ()).await;
    let _ = thread.approve().await;
    let _ = thread.send("More.").await;
}
