//! Imports the input as a thread.
//!
//! A thread that can be imported must take every command without being damaged, and every agent's
//! view of the thread must then be readable.
#![no_main]

use std::time::Duration;

use handover::{Agent, Error, Record, Reply, Script, Store, Team, Thread, Tool};
use handover_fuzz::block_on;

const THREAD: &str = "t";

#[derive(Clone, Copy)]
enum Command {
    Resume,
    Approve,
    Cancel,
    Send,
    Reassign,
}

impl Command {
    const ALL: [Self; 5] = [
        Self::Resume,
        Self::Approve,
        Self::Cancel,
        Self::Send,
        Self::Reassign,
    ];

    async fn apply(self, thread: &Thread) -> Result<(), Error> {
        let _outcome = match self {
            Self::Resume => thread.resume().await?,
            Self::Approve => thread.approve().await?,
            Self::Cancel => thread.cancel().await?,
            Self::Send => thread.send("Hello.").await?,
            Self::Reassign => return thread.reassign("desk").await,
        };
        Ok(())
    }
}

/// Returns a team with an alias, a delegate, a person and a tool that needs approval.
fn team() -> Team {
    let model = Script::from_fn(|_| Ok(Reply::say("Done.")));
    let refund = Tool::new("refund", async || "refunded").needs_approval();
    let billing = Agent::new("billing")
        .alias("payments")
        .delegate("clerk")
        .handoff("triage")
        .tool(refund);

    Team::builder(model)
        .root(Agent::new("triage").handoff("billing").handoff("desk"))
        .agent(billing)
        .agent(Agent::new("clerk"))
        .agent(Agent::human("desk"))
        .approval_timeout(Duration::MAX)
        .build()
        .unwrap()
}

/// Gives each command to a fresh copy of the thread.
async fn try_each_command(log: &[Record]) {
    let team = team();

    for command in Command::ALL {
        let store = Store::memory();
        if store.import(THREAD, log).await.is_err() {
            return;
        }

        // The thread may refuse the command, but it must stay readable.
        let _ = command.apply(&team.thread(&store, THREAD)).await;

        let snapshot = store.snapshot(THREAD).await.unwrap();
        for agent in &snapshot.agents() {
            let _ = snapshot.view(agent);
        }
    }
}

libfuzzer_sys::fuzz_target!(|text: &str| {
    if let Ok(log) = handover::store::parse_import(text) {
        block_on(try_each_command(&log));
    }
});
