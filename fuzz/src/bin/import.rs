//! Whatever is imported can be shown, and takes every command without being damaged by it.
#![no_main]

use handover::{Agent, Reply, Script, Store, Team, Tool};
use handover_fuzz::block_on;

libfuzzer_sys::fuzz_target!(|text: &str| {
    let Ok(log) = handover::store::parse_import(text) else {
        return;
    };
    let billing = Agent::new("billing")
        .alias("payments")
        .delegate("clerk")
        .handoff("triage");
    let team = Team::builder(Script::from_fn(|_| Ok(Reply::say("Done."))))
        .root(Agent::new("triage").handoff("billing").handoff("desk"))
        .agent(billing.tool(Tool::new("refund", async || "refunded").needs_approval()))
        .agent(Agent::new("clerk"))
        .agent(Agent::human("desk"))
        .approval_timeout(std::time::Duration::MAX)
        .build()
        .unwrap();
    block_on(async {
        for command in 0..5 {
            let store = Store::memory();
            let Ok(()) = store.import("t", &log).await else {
                return;
            };
            let thread = team.thread(&store, "t");
            let _ = match command {
                0 => thread.resume().await.map(drop),
                1 => thread.approve().await.map(drop),
                2 => thread.cancel().await.map(drop),
                3 => thread.send("Hello.").await.map(drop),
                _ => thread.reassign("desk").await,
            };
            let snapshot = store.snapshot("t").await.unwrap();
            snapshot
                .agents()
                .iter()
                .for_each(|agent| drop(snapshot.view(agent)));
        }
    });
});
