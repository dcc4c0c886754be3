//! Delegates take their turns from the run's budget, and cannot nest without end.

use handover::{Agent, EventKind, Script, Status, Team};

use super::{ask, ask_billing_and_technical, triage_delegates};
use crate::support::{QUESTION, call, results, say};

#[tokio::test]
async fn delegates_share_the_budget_and_cannot_overdraw_it() {
    let scenario = triage_delegates()
        .team(|team| team.max_turns(6))
        .replies("triage", [ask_billing_and_technical()])
        .replies("billing", vec![call("lookup_invoice"); 9])
        .replies("technical", vec![call("nothing"); 9]);

    let outcome = scenario.send(QUESTION).await;

    assert_eq!(outcome.status, Status::TurnLimit);
    assert_eq!(scenario.callers().len(), 6);
    assert_eq!(results(&outcome, 0), ["delegate_failed", "delegate_failed"]);
}

#[tokio::test]
async fn a_delegates_own_limit_holds_for_those_below_it() {
    let scenario = triage_delegates()
        .agent("technical", |technical| {
            technical.max_turns(3).delegate("billing")
        })
        .replies("triage", [ask("technical", "Look."), say("Sorry.")])
        .replies("technical", [ask("billing", "Look.")])
        .replies("billing", vec![call("lookup_invoice"); 9]);

    let outcome = scenario.send(QUESTION).await;

    // Triage has two turns. Technical and billing have three between them.
    assert_eq!(outcome.text(), "Sorry.");
    assert_eq!(scenario.callers().len(), 5);
}

#[tokio::test]
async fn an_agent_that_keeps_asking_itself_runs_out_of_depth() {
    let model = Script::from_fn(|request| {
        let is_first_turn = request.messages.len() == 1;
        let can_delegate = !request.tools.is_empty();
        if is_first_turn && can_delegate {
            Ok(ask("a", "Again."))
        } else {
            Ok(say("Done."))
        }
    });
    let team = Team::builder(model.clone())
        .root(Agent::new("a").delegate("a"))
        .max_turns(99)
        .build()
        .unwrap();

    let mut events = team.run("Go.").stream();
    let mut depths = Vec::new();
    while let Some(event) = events.next().await {
        if let EventKind::DelegateStart { .. } = event.kind {
            let child = event.child.expect("a delegate has a thread of its own");
            depths.push(child.depth);
        }
    }

    // The deepest delegate only answers. The three agents above it each ask, and then answer.
    assert_eq!(depths, [1, 2, 3]);
    assert_eq!(model.requests().len(), 7);
}
