//! `handover replay`: puts stored conversations through a team, and shows what goes differently.

use handover::testing::{Differences, Replay};
use handover::{CancellationToken, Error, Store, Team};

use super::interrupt::cancel_on_signal;
use crate::args::ReplayArgs;
use crate::exit::Exit;
use crate::options::Options;
use crate::output;

/// Says how many messages it will try, and tries them. The command fails if any goes differently.
pub async fn replay(args: &ReplayArgs, options: &Options) -> Result<Exit, Error> {
    let team = options.load_team(&args.team)?.team;
    let store = options.store.open().await?;

    let result = plan_and_run(args, &team, &store, options).await;
    team.shutdown().await;
    let Some(differences) = result? else {
        return Ok(Exit::Success);
    };

    if options.is_for_people() {
        output::line(&format!("\n{differences}"));
    } else {
        output::json(&differences);
    }
    if differences.interrupted {
        Ok(Exit::Stopped)
    } else if differences.different == 0 {
        Ok(Exit::Success)
    } else {
        Ok(Exit::Failure)
    }
}

/// Prints the plan, and returns what comes of it unless this is a dry run.
async fn plan_and_run(
    args: &ReplayArgs,
    team: &Team,
    store: &Store,
    options: &Options,
) -> Result<Option<Differences>, Error> {
    let stop = CancellationToken::new();
    let replay = configure(Replay::new(team, store), args).cancel_on(stop.clone());
    let plan = replay.plan().await?;
    if options.is_for_people() {
        output::line(&plan.to_string());
    } else if args.dry_run {
        output::json(&plan);
    } else {
        output::note(&plan.to_string());
    }
    if args.dry_run {
        return Ok(None);
    }

    // A router that learns is tried as a server on this store would have it.
    team.learn(store).await?;
    cancel_on_signal(&stop, plan.run()).await.map(Some)
}

fn configure(mut replay: Replay, args: &ReplayArgs) -> Replay {
    if let Some(start) = args.since {
        replay = replay.since(start);
    }
    for thread in &args.thread {
        replay = replay.thread(thread);
    }
    if let Some(team) = &args.recorded_by {
        replay = replay.recorded_by(team);
    }
    if let Some(limit) = args.limit {
        replay = replay.limit(limit.get());
    }
    replay
        .words(args.wording.words())
        .price_tolerance(args.price_tolerance)
        .concurrency(args.concurrency.get())
}
