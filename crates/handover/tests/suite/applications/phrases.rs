//! What a user is told when a run stops without an answer.

use handover::{Agent, Guardrail, Phrase, Phrases, Reply, Status};
use serde_json::{Value, json};

use crate::support::{QUESTION, Scenario, call, say, transfer};

fn in_french() -> Scenario {
    let sorry = |context: Value| format!("Désolé, {}.", context["name"].as_str().unwrap_or("vous"));
    let phrases = Phrases::new()
        .blocked(Phrase::from_context(sorry))
        .waiting("")
        .with_human("Quelqu'un va vous répondre.")
        .failed("Une erreur est survenue.");
    Scenario::new()
        .team(|team| team.phrases(phrases))
        .add_agent(Agent::human("desk"))
        .agent("triage", |triage| triage.handoff("desk"))
}

#[tokio::test]
async fn a_block_is_explained_by_its_guardrail_or_else_by_the_team() {
    let plain = Guardrail::deny("plain", "idiot").unwrap();
    let own = Guardrail::deny("own", "secret")
        .unwrap()
        .message("Pas de secrets.");
    let scenario = in_french()
        .agent("triage", |triage| {
            triage.input_guardrail(plain).output_guardrail(own)
        })
        .replies("triage", [say("It is secret.")]);

    let insult = scenario.thread().send("You idiot.");
    let outcome = insult.context(&json!({"name": "client"})).await.unwrap();
    assert_eq!(outcome.text_for_user(), "Désolé, client.");

    let outcome = scenario.send(QUESTION).await;
    assert_eq!(outcome.text_for_user(), "Pas de secrets.");
    assert_eq!(outcome.output, None);
}

#[tokio::test]
async fn no_english_is_left_for_a_failure_or_a_run_out_of_turns() {
    let scenario = in_french()
        .team(|team| team.max_turns(1))
        .replies("triage", [call("unknown")]);

    let outcome = scenario.send(QUESTION).await;
    assert_eq!(outcome.status, Status::TurnLimit);
    assert_eq!(outcome.text_for_user(), "Une erreur est survenue.");

    let error = scenario.thread().send("Go on.").await.unwrap_err();
    assert_eq!(
        error.outcome().unwrap().text_for_user(),
        "Une erreur est survenue."
    );
}

#[tokio::test]
async fn an_empty_phrase_says_nothing() {
    let scenario = in_french().billing([call("refund")]);

    let outcome = scenario.send(QUESTION).await;

    assert_eq!(outcome.status, Status::Suspended);
    assert_eq!(outcome.phrase, None);
}

#[tokio::test]
async fn that_a_person_will_answer_is_said_once_each_time_that_one_gets_the_thread() {
    let scenario = in_french().replies("triage", [transfer("desk"), transfer("desk")]);

    for _ in 0..2 {
        let first = scenario.send("A person, please.").await;
        assert_eq!(first.text_for_user(), "Quelqu'un va vous répondre.");
        assert_eq!(scenario.send("Hello?").await.text_for_user(), "");

        let thread = scenario.thread();
        thread
            .reply_then("Done.", None, Some("triage"))
            .await
            .unwrap();
    }
}

#[tokio::test]
async fn it_is_not_said_if_the_agent_has_said_so_itself() {
    let announced = Reply::say("Je cherche un collègue.").and_call("transfer_to_desk", "{}");
    let scenario = in_french().replies("triage", [announced]);

    assert_eq!(
        scenario.send(QUESTION).await.text_for_user(),
        "Je cherche un collègue."
    );
    assert_eq!(scenario.send("Hello?").await.text_for_user(), "");
}
