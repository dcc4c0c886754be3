//! The subcommands with which a person steps into a thread: `reply` and `reassign`.

use handover::{Error, Store};

use super::threads::transcript;
use crate::args::{ReassignArgs, ReplyArgs};
use crate::exit::Exit;
use crate::options::Options;
use crate::{input, output};

/// `handover reply`: answers as the person who holds a thread.
pub async fn reply(args: &ReplyArgs, options: &Options) -> Result<Exit, Error> {
    let team = options.load_team(&args.target.team)?.team;
    let text = input::message(&args.text)?;
    let store = options.store.open().await?;
    let thread = team.thread(&store, &args.target.thread);

    let name = args.operator.name();
    let change = thread.reply_then(text, Some(&name), args.to.as_deref());
    apply_and_report(change, &store, thread.id(), options).await
}

/// `handover reassign`: makes an agent a thread's active one.
pub async fn reassign(args: &ReassignArgs, options: &Options) -> Result<Exit, Error> {
    let team = options.load_team(&args.target.team)?.team;
    let store = options.store.open().await?;
    let thread = team.thread(&store, &args.target.thread);

    let change = thread.reassign(&args.agent);
    apply_and_report(change, &store, thread.id(), options).await
}

/// Awaits a change to the thread `id`, and prints where the thread stands after it.
async fn apply_and_report(
    change: impl Future<Output = Result<(), Error>>,
    store: &Store,
    id: &str,
    options: &Options,
) -> Result<Exit, Error> {
    // `--events` prints only the events that the change adds.
    let earlier_events = if options.events {
        store.snapshot(id).await?.events().len()
    } else {
        0
    };

    change.await?;

    let snapshot = store.snapshot(id).await?;
    if options.events {
        output::json_lines(snapshot.events().iter().skip(earlier_events));
    } else if options.json {
        output::json(&transcript::summary_json(id, &snapshot));
    } else {
        transcript::print_active_agent(id, &snapshot);
    }
    Ok(Exit::Success)
}
