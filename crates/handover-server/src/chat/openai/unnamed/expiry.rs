//! Deletes the threads that no client named, once they have been idle for long.

use std::sync::Arc;
use std::time::Duration;

use handover::store::{Listing, ThreadInfo};
use handover::{Code, Error, Name, Status, Store, Timestamp};
use tokio::time::sleep;

use super::THREAD_PREFIX;
use crate::clock::unix_millis;
use crate::state::ServerState;

const MAX_IDLE_MILLIS: Timestamp = 30 * 24 * 3600 * 1000;

const SWEEP_INTERVAL: Duration = Duration::from_secs(3600);

const PAGE_SIZE: usize = 200;

/// Deletes idle threads now and then, until the future is dropped.
pub(crate) async fn expire_idle_chats(state: Arc<ServerState>) {
    loop {
        let cutoff = unix_millis().saturating_sub(MAX_IDLE_MILLIS);
        let team_name = state.team().name().clone();
        for error in delete_idle_since(&state.store, &team_name, cutoff).await {
            state.report(&error);
        }
        sleep(SWEEP_INTERVAL).await;
    }
}

/// Deletes a team's unnamed threads that last changed before `cutoff`, and wait for no one.
///
/// Returns the errors of the threads that could not be deleted.
async fn delete_idle_since(store: &Store, team: &str, cutoff: Timestamp) -> Vec<Error> {
    let mut listing = Listing {
        prefix: THREAD_PREFIX.into(),
        team: Some(team.into()),
        unheld: true,
        after: Some((cutoff, Name::default())),
        limit: Some(PAGE_SIZE),
        ..Listing::default()
    };

    let mut errors = Vec::new();
    // The recovery of runs lists threads too, and reports a store that cannot.
    while let Ok(page) = store.page(&listing).await
        && let Some(last) = page.last()
    {
        for thread in page.iter().filter(|thread| is_finished(thread)) {
            if let Err(error) = delete_if_unchanged(store, thread).await {
                errors.push(error.within(format_args!("the idle thread `{}`", thread.id)));
            }
        }
        listing.after = Some(last.cursor());
    }
    errors
}

fn is_finished(thread: &ThreadInfo) -> bool {
    let is_waiting = matches!(
        thread.summary.status,
        Some(Status::Running | Status::Suspended | Status::WithHuman)
    );
    // A thread with no team was not made by this server, whatever its id is.
    thread.summary.team.is_some() && !is_waiting && thread.summary.incidents == 0
}

async fn delete_if_unchanged(store: &Store, thread: &ThreadInfo) -> Result<(), Error> {
    if !store.queued(&thread.id).await?.is_empty() {
        return Ok(());
    }

    // Its client may have come back since the page was read.
    let listing = Listing {
        prefix: thread.id.to_string(),
        after: Some((thread.updated + 1, Name::default())),
        limit: Some(1),
        ..Listing::default()
    };
    if !store.page(&listing).await?.contains(thread) {
        return Ok(());
    }

    match store.delete(&thread.id).await {
        // A run or another replica got there first.
        Err(error) if matches!(error.code(), Code::Busy | Code::UnknownThread) => Ok(()),
        result => result,
    }
}

#[cfg(test)]
mod tests {
    use handover::{Agent, Code, Error, Reply, Script, Store, Team, Tool};

    use super::{MAX_IDLE_MILLIS, delete_idle_since};
    use crate::clock::unix_millis;

    fn team(root: &str) -> Team {
        let script = Script::from_fn(|request| match request.question() {
            "refund" => Ok(Reply::call("refund", "{}")),
            "person" => Ok(Reply::transfer("desk")),
            "fail" => Err(Error::new(Code::Provider, "it is down", "wait").into()),
            _ => Ok(Reply::say("Hello.")),
        });
        let refund = Tool::new("refund", async || "done").needs_approval();
        let root = Agent::new(root).tool(refund).handoff("desk");
        let builder = Team::builder(script).root(root);
        builder.agent(Agent::human("desk")).build().unwrap()
    }

    async fn thread_ids(store: &Store) -> Vec<String> {
        let threads = store.list(None).await.unwrap();
        let mut ids: Vec<_> = threads.iter().map(|info| info.id.to_string()).collect();
        ids.sort();
        ids
    }

    #[tokio::test]
    async fn only_the_teams_own_idle_chats_that_wait_for_no_one_expire() {
        let store = Store::memory();
        let ours = team("support");
        for message in ["hello", "refund", "person", "fail"] {
            let thread = ours.thread(&store, &format!("autochat-{message}"));
            let _ = thread.send(message).await;
        }
        ours.thread(&store, "named").send("hi").await.unwrap();
        let theirs = team("sales").thread(&store, "autochat-sales");
        theirs.send("hi").await.unwrap();

        let a_month_ago = unix_millis() - MAX_IDLE_MILLIS;
        let sweep = delete_idle_since(&store, ours.name(), a_month_ago);
        assert_eq!(sweep.await, []);
        assert_eq!(thread_ids(&store).await.len(), 6);

        let sweep = delete_idle_since(&store, ours.name(), unix_millis() + 1);
        assert_eq!(sweep.await, []);
        assert_eq!(
            thread_ids(&store).await,
            [
                "autochat-fail",
                "autochat-person",
                "autochat-refund",
                "autochat-sales",
                "named"
            ]
        );
    }
}
