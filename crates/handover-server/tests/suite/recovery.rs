//! A server does only the unasked work that is its own team's.

use std::time::Duration;

use handover::{Agent, EventKind, Reply, Script, Status, Store, Team, TeamBuilder, Tool};
use handover_server::{Server, Tokens};
use tokio::time::timeout;

use crate::support::{APP, OPERATOR};

/// Returns a team whose one agent gives these replies, and has a refund that needs approval.
fn team(name: &str, replies: impl IntoIterator<Item = Reply>) -> TeamBuilder {
    let refund = Tool::new("refund", async || "refunded").needs_approval();
    let hang = Tool::new("hang", std::future::pending::<()>);
    let billing = Agent::new("billing").tool(refund).tool(hang);
    let script = Script::new().agent("billing", replies);
    Team::builder(script).name(name).root(billing)
}

fn serve(team: TeamBuilder, store: &Store) -> Server {
    let tokens = Tokens::new(APP, OPERATOR).unwrap();
    Server::builder(team.build().unwrap(), store.clone(), tokens).start()
}

/// Leaves a run of the named team on the thread `id`, cut off in the middle of a tool.
async fn crash(name: &str, store: &Store, id: &str) {
    let team = team(name, [Reply::call("hang", "{}")]).build().unwrap();
    let mut run = team.thread(store, id).send("Hi.").start().await.unwrap();
    while !matches!(run.next().await.unwrap().kind, EventKind::ToolStart { .. }) {}

    run.control().abort();
    run.await.unwrap_err();
}

/// Waits for the next run of a thread to stop after the event `after`, and returns its answer.
async fn next_answer(store: &Store, id: &str, after: usize) -> String {
    let mut follower = store.follow(id, after).await.unwrap();
    loop {
        let next = timeout(Duration::from_secs(30), follower.next()).await;
        let event = next.unwrap().unwrap().unwrap();
        if let EventKind::RunFinish { output, .. } = event.kind {
            return output.unwrap().as_str().into();
        }
    }
}

#[tokio::test]
async fn a_server_leaves_other_teams_runs_and_imported_ones_alone() {
    let store = Store::memory();
    crash("theirs", &store, "theirs").await;
    crash("ours", &store, "ours").await;
    let export = store.log("ours").await.unwrap();
    store.import("imported", &export).await.unwrap();

    let replies = std::iter::repeat_n(Reply::say("I will check."), 3);
    let _server = serve(team("ours", replies), &store);

    assert_eq!(next_answer(&store, "ours", 0).await, "I will check.");
    for id in ["theirs", "imported"] {
        assert_eq!(store.log(id).await.unwrap().len(), export.len(), "{id}");
    }
}

#[tokio::test]
async fn an_approval_that_expires_is_denied_and_the_user_is_told() {
    let store = Store::memory();
    let replies = [Reply::call("refund", "{}"), Reply::say("No one approved.")];
    let builder = team("ours", replies).approval_timeout(Duration::from_millis(200));
    let thread = builder.clone().build().unwrap().thread(&store, "t");
    assert_eq!(
        thread.send("Refund.").await.unwrap().status,
        Status::Suspended
    );
    let records = thread.log().await.unwrap().len();

    let _server = serve(builder, &store);

    assert_eq!(next_answer(&store, "t", records).await, "No one approved.");
    assert!(
        store
            .list(Some(Status::Suspended))
            .await
            .unwrap()
            .is_empty()
    );
}
