//! What a chat's user reads when a run stops without an answer.

use handover::{Agent, Phrases, TeamBuilder};
use serde_json::{Value, json};

use crate::support::{AgUiRun, Chat, OPERATOR, RequestExt, Shop, from_user};

fn in_french(team: TeamBuilder) -> TeamBuilder {
    let phrases = Phrases::new()
        .blocked("Je ne peux pas.")
        .waiting("Un instant.")
        .with_human("Une personne va répondre.")
        .failed("Une erreur est survenue.");
    team.phrases(phrases)
        .agent(Agent::human("desk"))
        .update("billing", |billing| billing.handoff("desk"))
}

async fn ag_ui(shop: &Shop, text: &str) -> AgUiRun {
    AgUiRun::start(&shop.server, json!([from_user(text, text)]), Value::Null).await
}

#[tokio::test]
async fn the_teams_phrases_are_said_through_both_protocols() {
    for (message, phrase) in [("forbidden", "Je ne peux pas."), ("refund", "Un instant.")] {
        let shop = Shop::with_team(in_french).await;

        let plain = Chat::new(&shop).say(message).await;
        let streamed = Chat::new(&shop)
            .field("stream", true)
            .field("user", "u")
            .say(message)
            .await;
        let run = ag_ui(&shop, message).await;

        assert_eq!(plain.text, phrase);
        assert!(streamed.text.ends_with(phrase), "{streamed:?}");
        assert!(run.text().ends_with(phrase), "{}", run.events);
    }
}

#[tokio::test]
async fn the_message_of_a_failed_run_is_the_phrase_and_its_code_tells_the_cause() {
    let shop = Shop::with_team(in_french).await;
    shop.fail_after_tools(true);
    let mut chat = Chat::new(&shop);
    chat.push("user", "pay");

    let body = chat.request().expect_json(424).await;
    let run = ag_ui(&shop, "pay").await;

    for error in [&body["error"], run.last()] {
        assert_eq!(error["message"], "Une erreur est survenue.");
        assert_eq!(error["code"], "provider");
    }
}

#[tokio::test]
async fn a_history_loses_the_message_that_it_shows_as_blocked_in_the_teams_words() {
    let shop = Shop::with_team(in_french).await;
    let mut chat = Chat::new(&shop);
    chat.push("user", "forbidden");
    chat.push("assistant", "Je ne peux pas.");

    chat.say("Hi").await;

    assert_eq!(shop.last_seen(), ["Hi"]);
}

#[tokio::test]
async fn a_chat_is_told_once_that_a_person_will_answer_and_stays_in_its_thread() {
    for is_streamed in [false, true] {
        let shop = Shop::with_team(in_french).await;
        let mut chat = Chat::new(&shop).field("stream", is_streamed);

        let first = chat.say("a person").await;
        assert_eq!(first.text, "Une personne va répondre.");

        for text in ["Hello?", "Anyone?"] {
            let later = chat.say(text).await;
            assert_eq!((later.text.as_str(), &later.thread), ("", &first.thread));
        }
    }
}

#[tokio::test]
async fn an_ag_ui_client_that_looks_for_a_persons_reply_takes_nothing_back() {
    let shop = Shop::with_team(in_french).await;
    ag_ui(&shop, "a person").await;
    assert_eq!(ag_ui(&shop, "Hello?").await.text(), "");
    let reply = json!({"text": "Bonjour."});
    shop.server
        .post(OPERATOR, "/threads/t/reply", reply)
        .expect_json(200)
        .await;

    let run = ag_ui(&shop, "Hello?").await;

    let conversation = [
        "a person",
        "Une personne va répondre.",
        "Hello?",
        "Bonjour.",
    ];
    assert_eq!(run.snapshot(), conversation);
}
