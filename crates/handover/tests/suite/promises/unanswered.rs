//! What the user has written or read stays in the conversation, with the right agent.

use handover::{
    Agent, Complete, Deltas, EventKind, Finish, Guardrail, Model, ModelError, Personal, Reply,
    Request, Status, async_trait,
};

use super::triage_with;
use crate::support::{QUESTION, Scenario, assert_contains, say, transfer};

const CUT_NOTE: &str = "[System note] The reply above was cut off at that point.";

fn with_desk(scenario: Scenario) -> Scenario {
    scenario
        .add_agent(Agent::human("desk"))
        .agent("triage", |triage| triage.handoff("desk"))
}

#[tokio::test]
async fn an_agent_answers_what_a_person_left_unanswered() {
    let scenario =
        with_desk(triage_with([], [transfer("desk")])).replies("billing", [say("Here.")]);
    let thread = scenario.thread();
    scenario.send(QUESTION).await;
    thread.reply("Let me look.", None).await.unwrap();
    scenario.send("Also, where is my invoice?").await;

    thread.reassign("billing").await.unwrap();

    let outcome = scenario
        .store
        .snapshot("t")
        .await
        .unwrap()
        .outcome()
        .unwrap();
    assert_eq!(outcome.text(), "Here.");
    assert_contains(&scenario.sent_to("billing").join("\n"), "my invoice");
}

#[tokio::test]
async fn an_agent_says_nothing_if_the_person_had_the_last_word() {
    let scenario = with_desk(triage_with([], [transfer("desk")]));
    scenario.send(QUESTION).await;
    scenario
        .thread()
        .reply("It is mended.", None)
        .await
        .unwrap();

    scenario.thread().reassign("billing").await.unwrap();

    assert_eq!(scenario.callers(), ["triage"]);
}

/// A model that streams the start of an answer, and then hangs.
struct Stalling;

#[async_trait]
impl Complete for Stalling {
    async fn complete(&self, _: &Request<'_>, deltas: &Deltas<'_>) -> Result<Reply, ModelError> {
        deltas.push("Write to a@example.com. Your card is 4111 1111");
        std::future::pending().await
    }
}

#[tokio::test]
async fn after_a_cancel_the_model_is_shown_just_what_the_user_has_read() {
    let mask = Guardrail::mask("pii", [Personal::Email, Personal::Card]);
    let scenario = triage_with([], [say("As I said.")]).agent("triage", |triage| {
        triage
            .model(Model::custom("stalling", Stalling))
            .output_guardrail(mask)
    });
    let mut run = scenario
        .watch(scenario.thread().send(QUESTION))
        .start()
        .await
        .unwrap();
    while !matches!(run.next().await.unwrap().kind, EventKind::TextDelta { .. }) {}
    run.cancel();
    assert_eq!(run.await.unwrap().status, Status::Cancelled);
    let read = scenario.streamed();

    let script = scenario.script.clone();
    let scenario = scenario.agent("triage", |triage| triage.model(script));
    scenario.send("Go on.").await;

    assert!(
        read.starts_with("Write to [email].") && !read.contains("4111"),
        "{read}"
    );
    let expected = [&format!("said: {read}"), CUT_NOTE, "user: Go on."];
    assert_eq!(scenario.sent_to("triage")[1..], expected);
}

fn cut_at_the_token_limit(text: &str) -> Reply {
    let mut reply = say(text);
    reply.finish = Finish::Length;
    reply
}

#[tokio::test]
async fn a_reply_that_hit_its_token_limit_is_kept_for_the_next_message() {
    let scenario = triage_with([], [cut_at_the_token_limit("First, open"), say("the app.")]);
    scenario.thread().send(QUESTION).await.unwrap_err();

    scenario.send("Go on.").await;

    let expected = ["said: First, open", CUT_NOTE, "user: Go on."];
    assert_eq!(scenario.sent_to("triage")[1..], expected);
}

#[tokio::test]
async fn a_resumed_run_starts_its_cut_reply_afresh() {
    let scenario = triage_with([], [cut_at_the_token_limit("First, open"), say("Open it.")]);
    scenario.thread().send(QUESTION).await.unwrap_err();

    scenario.thread().resume().await.unwrap();

    assert_eq!(scenario.sent_to("triage").len(), 1);
}

#[tokio::test]
async fn an_agent_that_ran_alone_does_not_keep_the_thread() {
    let scenario = Scenario::new()
        .add_agent(Agent::new("ticket"))
        .replies("ticket", [say("Filed."), say("Filed too.")])
        .billing([say("One."), say("Two."), say("Three.")]);
    let file_a_ticket = || scenario.thread().send("File it.").alone("ticket");

    file_a_ticket().await.unwrap();
    assert_eq!(scenario.send(QUESTION).await.path, ["triage", "billing"]);

    file_a_ticket().await.unwrap();
    assert_eq!(scenario.send("And?").await.path, ["billing"]);

    // The script has no third reply for the agent, so this run fails.
    file_a_ticket().await.unwrap_err();
    assert_eq!(scenario.send("Well?").await.path, ["billing"]);
}
