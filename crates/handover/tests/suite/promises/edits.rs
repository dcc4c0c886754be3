//! A message that is regenerated or edited does not repeat what its first version did.

use handover::{Code, Status};

use super::{Till, pay, triage_with};
use crate::support::{
    QUESTION, Scenario, assert_contains, assert_lacks, call, results, say, transfer,
};

#[tokio::test]
async fn a_message_can_be_regenerated_again_and_again_and_pays_once() {
    let till = Till::default();
    let replies = vec![[pay("ch_1"), say("Done.")]; 3].concat();
    let scenario = triage_with([till.tool("pay")], replies);

    let mut outcome = scenario.send(QUESTION).await;
    for _ in 0..2 {
        let regenerate = scenario.thread().send(QUESTION).replacing(&outcome.run);
        outcome = regenerate.await.unwrap();
    }

    assert_eq!(till.calls().len(), 1);
    assert_contains(&results(&outcome, 0)[0], "receipt 1");
}

#[tokio::test]
async fn an_edit_takes_back_the_later_messages_and_transfers() {
    let scenario = Scenario::new()
        .replies(
            "triage",
            [say("Hello."), transfer("billing"), say("I see.")],
        )
        .replies("billing", [say("It is 49 USD."), say("You are welcome.")]);
    scenario.send("Hi.").await;
    let edited = scenario.send("What do I owe?").await;
    scenario.send("Thanks.").await;

    let edit = scenario.thread().send("It crashes.").replacing(&edited.run);

    assert_eq!(edit.await.unwrap().path, ["triage"]);
    let expected = ["user: Hi.", "said: Hello.", "user: It crashes."];
    assert_eq!(scenario.sent_to("triage"), expected);
}

#[tokio::test]
async fn after_an_edit_the_agent_still_knows_what_it_did() {
    let till = Till::default();
    let replies = [pay("ch_1"), say("Done."), pay("ch_2"), say("Done too.")];
    let scenario = triage_with([till.tool("pay")], replies);
    let first = scenario.send("Refund the first.").await;

    let edit = scenario.thread().send("Refund the second.");
    edit.replacing(&first.run).await.unwrap();

    assert_eq!(till.calls().len(), 2);
    let view = scenario.sent_to("triage").join("\n");
    assert_contains(&view, "result: receipt 1");
    assert_lacks(&view, "Refund the first.");
}

#[tokio::test]
async fn only_a_run_of_the_thread_can_be_replaced() {
    let scenario = triage_with([], [say("Hello.")]);
    scenario.send("Hi.").await;

    let edit = scenario.thread().send("Ho.").replacing("nonsense").await;

    assert_eq!(edit.unwrap_err().code(), Code::InvalidInput);
}

#[tokio::test]
async fn a_version_on_another_thread_repeats_neither_a_success_nor_a_pending_call() {
    let till = Till::default();
    let tools = [till.tool("pay"), till.tool("close").needs_approval()];
    let replies = vec![[pay("ch_1"), call("close")]; 2].concat();
    let scenario = triage_with(tools, replies);
    let first = scenario.send(QUESTION).await;
    let snapshot = scenario.store.snapshot("t").await.unwrap();

    let other_thread = scenario.team.thread(&scenario.store, "other");
    let second = other_thread
        .send(QUESTION)
        .after_effects(snapshot.effects_of(&first.run));
    let second = second.await.unwrap();

    assert_eq!(till.calls().len(), 1);
    assert_eq!(second.status, Status::Suspended);
    assert_contains(&second.pending[0].reason, "may already have taken effect");
}
