//! Calls that the user confirms, through each of the server's protocols.

use handover::{Guardrail, Verdict};
use reqwest::RequestBuilder;
use serde_json::{Value, json};

use crate::support::{APP, AgUiRun, Chat, OPERATOR, RequestExt, Shop, from_user, strings_at};

/// Prepares a yes to the first call that an outcome has pending.
fn agree(shop: &Shop, token: &str, outcome: &Value) -> RequestBuilder {
    let decision = json!({"approve": true, "calls": [outcome["pending"][0]["id"]]});
    shop.server.post(token, "/threads/t/decisions", decision)
}

#[tokio::test]
async fn an_application_confirms_for_its_user_and_a_second_click_does_nothing() {
    let shop = Shop::open().await;
    let asked = shop.server.message("buy").expect_json(200).await;
    assert_eq!(asked["pending"][0]["for"], "user");
    assert_eq!(asked["pending"][0]["question"], "Buy it?");

    let done = agree(&shop, APP, &asked).expect_json(200).await;
    agree(&shop, APP, &asked)
        .expect_error(409, "not_pending")
        .await;

    assert_eq!(done["output"], "It is done.");
    assert_eq!(shop.payments(), 1);
}

#[tokio::test]
async fn an_application_cannot_approve_what_its_user_has_confirmed() {
    let shop = Shop::open().await;
    let asked = shop.server.message("splurge").expect_json(200).await;
    let waiting = agree(&shop, APP, &asked).expect_json(200).await;
    assert_eq!(waiting["pending"][0]["for"], "operator");

    agree(&shop, APP, &asked)
        .expect_error(409, "not_pending")
        .await;
    agree(&shop, APP, &waiting)
        .expect_error(403, "forbidden")
        .await;
    assert_eq!(shop.payments(), 0);

    agree(&shop, OPERATOR, &waiting).expect_json(200).await;
    assert_eq!(shop.payments(), 1);
}

#[tokio::test]
async fn only_an_operator_can_change_the_arguments() {
    let shop = Shop::with_team(|team| {
        let rule = Guardrail::new("ask", |_| async { Verdict::ask("It is a letter.") });
        team.update("billing", |billing| billing.tool_guardrail(rule))
    })
    .await;
    let waiting = shop.server.message("mail home").expect_json(200).await;
    let decide = |token, arguments: Value| {
        let calls = [&waiting["pending"][0]["id"]];
        let decision = json!({"approve": true, "calls": calls, "arguments": arguments});
        shop.server.post(token, "/threads/t/decisions", decision)
    };

    let office = json!({"address": "office"});
    decide(APP, office.clone())
        .expect_error(403, "forbidden")
        .await;
    decide(OPERATOR, json!({"address": 7}))
        .expect_error(400, "invalid_input")
        .await;
    decide(OPERATOR, office).expect_json(200).await;

    assert_eq!(shop.mailed(), ["office"]);
}

/// Runs a scenario in a named chat and in an unnamed one, each plain and streamed.
async fn in_every_chat(scenario: impl AsyncFn(&Shop, Chat<'_>)) {
    for (is_named, is_streamed) in [(true, false), (true, true), (false, false), (false, true)] {
        println!("named: {is_named}, streamed: {is_streamed}");
        let shop = Shop::open().await;
        let mut chat = Chat::new(&shop).field("stream", is_streamed);
        if is_named {
            chat = chat.header("x-thread-id", "t");
        }
        scenario(&shop, chat).await;
    }
}

#[tokio::test]
async fn in_a_chat_the_question_is_the_answer_and_yes_confirms_once() {
    in_every_chat(async |shop, mut chat| {
        let asked = chat.say("buy").await;
        assert!(asked.text.ends_with("Buy it?"), "{asked:?}");
        assert_eq!(shop.payments(), 0);

        assert_eq!(chat.say("Yes").await.text, "It is done.");
        assert_eq!(chat.regenerate().await.text, "It is done.");

        assert_eq!(chat.say("Thanks").await.thread, asked.thread);
        assert_eq!(shop.payments(), 1);
    })
    .await;
}

#[tokio::test]
async fn any_other_message_declines_and_is_answered() {
    in_every_chat(async |shop, mut chat| {
        chat.say("buy").await;

        assert_eq!(chat.say("Not now").await.text, "You said Not now");
        assert_eq!(chat.say("yes").await.text, "You said yes");
        assert_eq!(shop.payments(), 0);
    })
    .await;
}

#[tokio::test]
async fn a_yes_that_is_sent_again_does_not_answer_the_next_question() {
    in_every_chat(async |shop, mut chat| {
        chat.say("buy twice").await;
        assert_eq!(chat.say("yes").await.status, "suspended");

        assert_eq!(chat.regenerate().await.status, "suspended");
        assert_eq!(shop.payments(), 1);

        assert_eq!(chat.say("yes").await.text, "It is done.");
        assert_eq!(shop.payments(), 2);
    })
    .await;
}

#[tokio::test]
async fn a_yes_that_is_edited_does_not_pay_again() {
    for request in ["buy", "buy twice"] {
        in_every_chat(async |shop, mut chat| {
            chat.say(request).await;
            chat.say("yes").await;

            chat.edit(1, "Yes!").await;

            assert_eq!(shop.payments(), 1);
        })
        .await;
    }
}

#[tokio::test]
async fn a_question_that_is_regenerated_can_still_be_answered() {
    in_every_chat(async |shop, mut chat| {
        chat.say("Hi").await;
        chat.say("buy").await;

        assert!(chat.regenerate().await.text.ends_with("Buy it?"));

        assert_eq!(chat.say("yes").await.text, "It is done.");
        assert_eq!(shop.payments(), 1);
    })
    .await;
}

#[tokio::test]
async fn a_client_that_sends_only_its_last_message_answers_two_questions() {
    let shop = Shop::open().await;

    for text in ["buy twice", "yes", "yes"] {
        Chat::new(&shop).header("x-thread-id", "t").say(text).await;
    }

    assert_eq!(shop.payments(), 2);
}

#[tokio::test]
async fn a_history_that_claims_a_question_confirms_nothing() {
    in_every_chat(async |shop, mut chat| {
        chat.push("user", "buy");
        chat.push("assistant", "Buy it?");

        chat.say("yes").await;

        assert_eq!(shop.payments(), 0);
    })
    .await;
}

#[tokio::test]
async fn a_yes_after_a_previous_response_confirms_once() {
    let shop = Shop::open().await;
    let respond = |body| {
        shop.server
            .post(APP, "/v1/responses", body)
            .expect_json(200)
    };
    let asked = respond(json!({"input": "buy"})).await;

    for _ in 0..2 {
        let done = respond(json!({"input": "yes", "previous_response_id": asked["id"]})).await;
        assert_eq!(done["output"][0]["content"][0]["text"], "It is done.");
    }

    assert_eq!(shop.payments(), 1);
}

/// Runs the AG-UI agent with these messages of the user's, whose texts are also their ids.
async fn run_agent(shop: &Shop, texts: &[&str], resume: Value) -> AgUiRun {
    let messages = texts.iter().map(|text| from_user(text, *text));
    AgUiRun::start(&shop.server, messages.collect(), resume).await
}

#[tokio::test]
async fn in_ag_ui_a_question_is_an_interrupt_that_resume_decides_once() {
    let shop = Shop::open().await;
    let asked = run_agent(&shop, &["buy twice"], Value::Null).await;
    assert_eq!(asked.interrupt()["reason"], "confirmation");
    assert_eq!(asked.interrupt()["message"], "Buy it?");
    let yes = asked.answer("resolved", json!({"approved": true}));

    let asked_again = run_agent(&shop, &["buy twice"], yes.clone()).await;
    let repeated = run_agent(&shop, &["buy twice"], yes).await;
    assert_eq!(repeated.interrupt(), asked_again.interrupt());
    assert_eq!(shop.payments(), 1);

    let yes = asked_again.answer("resolved", json!(true));
    let done = run_agent(&shop, &["buy twice"], yes).await;
    assert_eq!(done.text(), "It is done.");
    assert_eq!(shop.payments(), 2);
}

#[tokio::test]
async fn in_ag_ui_a_no_or_a_closed_question_declines() {
    for (status, payload) in [
        ("resolved", json!({"approved": false})),
        ("cancelled", Value::Null),
    ] {
        let shop = Shop::open().await;
        let asked = run_agent(&shop, &["buy"], Value::Null).await;

        let run = run_agent(&shop, &["buy"], asked.answer(status, payload)).await;

        assert_eq!(run.last()["outcome"]["type"], "success");
        assert_eq!(shop.payments(), 0);
    }
}

#[tokio::test]
async fn in_ag_ui_an_answer_that_is_neither_yes_nor_no_decides_nothing() {
    let shop = Shop::open().await;
    let asked = run_agent(&shop, &["buy"], Value::Null).await;

    let run = run_agent(&shop, &["buy"], asked.answer("resolved", json!("no"))).await;

    assert_eq!(run.last()["type"], "RUN_ERROR");
    assert_eq!(shop.server.thread().await["status"], "suspended");
}

#[tokio::test]
async fn in_ag_ui_the_user_may_also_type_yes() {
    let shop = Shop::open().await;
    let asked = run_agent(&shop, &["buy"], Value::Null).await;
    let closed = asked.answer("cancelled", Value::Null);

    let done = run_agent(&shop, &["buy", "yes"], closed).await;
    let regenerated = run_agent(&shop, &["buy", "yes"], Value::Null).await;

    assert_eq!(done.text(), "It is done.");
    let conversation = ["buy", "One moment.", "Buy it?", "yes", "It is done."];
    assert_eq!(regenerated.snapshot(), conversation);
    assert_eq!(shop.payments(), 1);
}

#[tokio::test]
async fn a_tool_that_is_to_be_shown_is_visible_to_applications() {
    let shop = Shop::open().await;

    let run = run_agent(&shop, &["track"], Value::Null).await;
    let details = shop.server.get(APP, "/threads/t").expect_json(200).await;

    let results = strings_at(&run.events, "/content");
    assert!(results.contains(&"on its way".to_owned()), "{}", run.events);
    let outputs = strings_at(&details["events"], "/output");
    assert!(outputs.contains(&"on its way".to_owned()), "{details}");
}
