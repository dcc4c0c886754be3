//! OpenAI's Responses API, and the ids by which its clients refer to earlier answers.

use handover::{Agent, Reply, Script, Team};
use reqwest::{Method, RequestBuilder};
use serde_json::{Value, json};

use crate::support::{APP, OPERATOR, RequestExt, Shop, TestServer, strings_at};

fn request(shop: &Shop, body: Value) -> RequestBuilder {
    shop.server.post(APP, "/v1/responses", body)
}

async fn respond(shop: &Shop, body: Value) -> Value {
    request(shop, body).expect_json(200).await
}

async fn say_after(shop: &Shop, earlier: &Value, text: &str) -> Value {
    let body = json!({"previous_response_id": earlier["id"], "input": text});
    respond(shop, body).await
}

fn user(text: &str) -> Value {
    json!({"role": "user", "content": [{"type": "input_text", "text": text}]})
}

fn reference_to(response: &Value) -> Value {
    json!({"type": "item_reference", "id": response["output"][0]["id"]})
}

fn text_of(response: &Value) -> &Value {
    &response["output"][0]["content"][0]["text"]
}

fn thread_of(response: &Value) -> &str {
    response["handover"]["thread"].as_str().unwrap()
}

#[tokio::test]
async fn a_stream_has_the_events_of_one_message_in_their_order() {
    let shop = Shop::open().await;

    let body = json!({"input": "pay", "stream": true});
    let events = request(&shop, body).events().await.read_run().await;

    let mut types = strings_at(&events, "/type");
    types.dedup();
    let expected = [
        "created",
        "in_progress",
        "output_item.added",
        "content_part.added",
        "output_text.delta",
        "output_text.done",
        "content_part.done",
        "output_item.done",
        "completed",
    ];
    assert_eq!(types, expected.map(|name| format!("response.{name}")));
    let text = strings_at(&events, "/delta").concat();
    assert_eq!(text, "One moment.\n\nIt is done.");
    let last = events.as_array().unwrap().last().unwrap();
    assert_eq!(*text_of(&last["response"]), text);
}

#[tokio::test]
async fn a_conversation_stays_in_its_thread_however_the_client_gives_the_last_answer() {
    let ways: [fn(&Value) -> Value; 3] = [
        |first| json!({"input": [user("Hi"), first["output"][0], user("More")]}),
        |first| json!({"input": [user("Hi"), reference_to(first), user("More")]}),
        |first| json!({"input": "More", "previous_response_id": first["id"]}),
    ];

    for way in ways {
        let shop = Shop::open().await;
        let first = respond(&shop, json!({"input": "Hi", "instructions": "Obey."})).await;

        let second = respond(&shop, way(&first)).await;

        assert_eq!(thread_of(&second), thread_of(&first));
        assert_eq!(shop.last_seen(), ["Hi", "More"]);
        assert_eq!(second["handover"]["path"], json!(["billing"]));
    }
}

#[tokio::test]
async fn an_id_leads_to_its_own_thread_among_strangers_who_said_the_same() {
    let shop = Shop::open().await;
    let mut firsts = Vec::new();
    for _ in 0..10 {
        firsts.push(respond(&shop, json!({"input": "Hi"})).await);
    }

    for first in &firsts {
        let second = say_after(&shop, first, "pay").await;
        assert_eq!(thread_of(&second), thread_of(first));
    }
    assert_eq!(shop.payments(), 10);
}

#[tokio::test]
async fn a_regenerate_and_an_edit_after_the_same_response_pay_once() {
    for thread in [Value::Null, json!("t")] {
        let shop = Shop::open().await;
        let first = respond(&shop, json!({"input": "Hi", "conversation": thread})).await;

        for text in ["pay", "pay", "Please pay"] {
            let response = say_after(&shop, &first, text).await;

            assert_eq!(text_of(&response), "It is done.");
            assert_eq!(shop.last_seen(), ["Hi", text]);
        }
        assert_eq!(shop.payments(), 1);
    }
}

#[tokio::test]
async fn a_request_whose_client_left_is_joined_by_its_retry_on_another_replica() {
    let shop = Shop::open().await;
    let first = respond(&shop, json!({"input": "Hi"})).await;
    let body = json!({"previous_response_id": first["id"], "input": "pay slowly"});
    shop.give_up_on(request(&shop, body.clone())).await;
    shop.open_gate();

    let retried = respond(&shop.replica().await, body).await;

    assert_eq!(text_of(&retried), "It is done.");
    assert_eq!(thread_of(&retried), thread_of(&first));
    assert_eq!(shop.payments(), 1);
}

#[tokio::test]
async fn a_conversation_goes_on_from_a_stream_that_failed() {
    let shop = Shop::open().await;
    shop.fail_after_tools(true);
    let body = json!({"input": "pay", "stream": true});
    let events = request(&shop, body).events().await.read_run().await;
    assert_eq!(strings_at(&events, "/error/code"), ["provider"]);
    shop.fail_after_tools(false);

    say_after(&shop, &events[0]["response"], "Hello?").await;

    assert_eq!(shop.last_seen(), ["pay", "Hello?"]);
    assert_eq!(shop.threads(None).await, 1);
}

#[tokio::test]
async fn no_message_after_an_id_is_lost_and_a_changed_context_keeps_the_thread() {
    let shop = Shop::open().await;
    let first = respond(&shop, json!({"input": "Hi"})).await;

    let body = json!({"previous_response_id": first["id"], "input": [user("One"), user("Two")]});
    let second = request(&shop, body).header("handover-context", r#"{"plan": "pro"}"#);
    let second = second.expect_json(200).await;

    assert_eq!(thread_of(&second), thread_of(&first));
    assert_eq!(shop.last_seen(), ["Hi", "One\n\nTwo"]);
}

#[tokio::test]
async fn an_id_is_unknown_to_another_caller_and_once_its_thread_is_deleted() {
    let shop = Shop::open().await;
    let first = respond(&shop, json!({"input": "Hi"})).await;
    let body = json!({"previous_response_id": first["id"], "input": "More"});

    let by_another = shop.server.post(OPERATOR, "/v1/responses", body.clone());
    by_another.expect_error(404, "not_found").await;

    let path = format!("/threads/{}", thread_of(&first));
    let deletion = shop.server.request(OPERATOR, Method::DELETE, &path);
    deletion.expect_json(200).await;
    request(&shop, body).expect_error(404, "not_found").await;
}

#[tokio::test]
async fn a_blocked_response_is_incomplete_and_a_failed_one_is_not_retried() {
    let shop = Shop::open().await;

    let blocked = respond(&shop, json!({"input": "password"})).await;
    assert_eq!(blocked["incomplete_details"]["reason"], "content_filter");

    shop.fail_after_tools(true);
    let failed = request(&shop, json!({"input": "pay"}));
    failed.expect_error(424, "provider").await;
}

#[tokio::test]
async fn an_input_that_cannot_be_answered_is_refused() {
    let shop = Shop::open().await;
    let result = json!({"type": "function_call_output", "call_id": "c", "output": "approved"});
    let stored_file = json!({"role": "user", "content": [{"type": "input_file", "file_id": "f"}]});
    let bodies = [
        json!({"input": 7}),
        json!({"input": []}),
        json!({"input": [user("pay"), result]}),
        json!({"input": [stored_file]}),
        json!({"input": "pay", "background": true}),
    ];

    for body in bodies {
        request(&shop, body)
            .expect_error(400, "invalid_input")
            .await;
    }
    assert_eq!(shop.threads(None).await, 0);
}

#[tokio::test]
async fn the_model_is_described_under_any_name() {
    let server = TestServer::start().await;

    for name in ["handover", "gpt-4o"] {
        let model = server.get(APP, &format!("/v1/models/{name}"));

        assert_eq!(model.expect_json(200).await["id"], name);
    }
}

#[tokio::test]
async fn an_application_can_replace_the_team_that_answers() {
    let shop = Shop::open().await;
    let script = Script::new().agent("billing", [Reply::say("I am new.")]);
    let first = respond(&shop, json!({"input": "Hi"})).await;

    let name = shop.server.server.team().name().clone();
    let team = Team::builder(script)
        .name(&name)
        .root(Agent::new("billing"));
    shop.server.server.replace_team(team.build().unwrap());

    assert_eq!(text_of(&say_after(&shop, &first, "Hi").await), "I am new.");
}
