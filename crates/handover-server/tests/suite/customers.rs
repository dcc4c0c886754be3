//! What a customer may do with their own threads, and how much of it.

use std::num::NonZeroU32;

use handover::Agent;
use reqwest::{Method, RequestBuilder};
use serde_json::{Value, json};

use crate::support::{
    APP, Chat, OPERATOR, RequestExt, Shop, TestServer, from_user, strings_at, wait_until,
};

fn say(server: &TestServer, token: &str, thread: &str, text: &str) -> RequestBuilder {
    let path = format!("/threads/{thread}/messages");
    server.post(token, &path, json!({"text": text}))
}

/// Returns the ids of the threads that a token gets for a query, sorted.
async fn listed(server: &TestServer, token: &str, query: &str) -> Vec<String> {
    let request = server.get(token, &format!("/threads?{query}"));
    let mut ids = strings_at(&request.expect_json(200).await["threads"], "/id");
    ids.sort();
    ids
}

/// Returns a request to each route that takes a message, with these fields in its body.
fn every_message(server: &TestServer, token: &str, fields: &Value) -> [RequestBuilder; 4] {
    let messages = json!([from_user("m", "ask_clerk")]);
    let routes = [
        ("/threads/t/messages", json!({"text": "ask_clerk"})),
        ("/v1/chat/completions", json!({"messages": messages})),
        ("/v1/responses", json!({"input": "ask_clerk now"})),
        (
            "/ag-ui",
            json!({"threadId": "a", "runId": "r", "messages": messages}),
        ),
    ];
    routes.map(|(path, mut body)| {
        for (name, value) in fields.as_object().unwrap() {
            body[name] = value.clone();
        }
        server.post(token, path, body)
    })
}

#[tokio::test]
async fn every_protocol_gives_its_thread_to_the_customer_with_the_tokens_context() {
    let server = TestServer::start().await;
    let about_ann = json!({"user": "ann", "context": {"plan": "pro"}});
    let ann = server.mint(APP, about_ann).await;

    for request in every_message(&server, &ann, &json!({})) {
        assert_eq!(request.send().await.unwrap().status(), 200);
    }
    server.wait_for_active_runs(0).await;

    let threads = listed(&server, &ann, "").await;
    assert_eq!(threads.len(), 4);
    assert_eq!(listed(&server, OPERATOR, "user=ann").await, threads);
    for request in server.script.requests() {
        assert_eq!(request.context.as_str(), r#"{"plan":"pro"}"#);
    }
}

#[tokio::test]
async fn a_customer_may_send_no_context_and_no_user_in_any_place() {
    let server = TestServer::start().await;
    let ann = server.customer("ann").await;
    let with = |fields| every_message(&server, &ann, &fields);

    let mut requests =
        Vec::from(with(json!({})).map(|request| request.header("handover-context", "{}")));
    requests.extend(with(json!({"context": {}})).into_iter().take(1));
    requests.extend(with(json!({"user": "ann"})).into_iter().take(3));
    requests.extend(
        with(json!({"safety_identifier": "bob"}))
            .into_iter()
            .take(3)
            .skip(1),
    );
    requests.push(server.get(&ann, "/threads?user=bob"));

    for request in requests {
        request.expect_error(403, "forbidden").await;
    }
    assert!(server.script.requests().is_empty());
}

#[tokio::test]
async fn what_an_earlier_token_said_goes_with_the_next_one() {
    let server = TestServer::start().await;
    let as_member = json!({"user": "ann", "context": {"plan": "pro"}});

    for token in [
        server.mint(APP, as_member).await,
        server.customer("ann").await,
    ] {
        say(&server, &token, "t", "hi").expect_json(200).await;
    }

    assert_eq!(server.thread().await["context"], json!({}));
}

#[tokio::test]
async fn a_customer_sees_no_secret_even_where_applications_see_tools() {
    let builder = TestServer::builder().configure(|server| server.show_tools(true));
    let server = builder.start().await;
    let about_ann = json!({"user": "ann", "context": {"risk": "secret"}});
    let ann = server.mint(APP, about_ann).await;
    let agent = server.operator("secret agent").await;

    let mut seen = Vec::new();
    for request in every_message(&server, &ann, &json!({})) {
        seen.push(request.text().await);
    }
    seen.push(say(&server, &ann, "f", "fail").text().await);
    seen.push(say(&server, &ann, "r", "refund").text().await);
    let takeover = server.post(&agent, "/threads/t/reassign", json!({"agent": "desk"}));
    takeover.expect_json(200).await;

    let paths = [
        "/threads/t",
        "/threads/r",
        "/threads/f",
        "/threads/t/events?follow=false",
    ];
    for path in paths.into_iter().chain(["/threads"]) {
        seen.push(server.get(&ann, path).text().await);
        assert!(server.get(OPERATOR, path).text().await.contains("secret"));
    }
    seen.push(server.get(&ann, "/me").text().await);

    for text in seen {
        assert!(!text.contains("secret"), "{text}");
    }
    assert!(listed(&server, &ann, "q=secret").await.is_empty());
    assert_eq!(listed(&server, &ann, "q=refund").await, ["r"]);
    server
        .get(&ann, "/threads?incidents=true")
        .expect_json(403)
        .await;
}

#[tokio::test]
async fn a_customer_confirms_their_own_calls_and_approves_none() {
    let shop = Shop::open().await;
    let server = &shop.server;
    let ann = server.customer("ann").await;
    let agree = |outcome: &Value| {
        let decision =
            json!({"approve": true, "calls": [outcome["pending"][0]["id"]], "by": "dana"});
        server.post(&ann, "/threads/t/decisions", decision)
    };

    let asked = say(server, &ann, "t", "splurge").expect_json(200).await;
    let waiting = agree(&asked).expect_json(200).await;
    agree(&waiting).expect_error(403, "forbidden").await;
    say(server, &ann, "t", "yes")
        .expect_error(409, "busy")
        .await;

    assert_eq!(shop.payments(), 0);
    assert_eq!(
        strings_at(&server.thread().await["events"], "/by")
            .last()
            .unwrap(),
        "ann"
    );
}

#[tokio::test]
async fn nothing_that_a_customer_sends_takes_a_thread_from_the_operator_who_holds_it() {
    let shop = Shop::with_team(|team| {
        let team = team.agent(Agent::human("desk"));
        team.update("billing", |billing| billing.handoff("desk"))
    })
    .await;
    let server = &shop.server;
    let ann = server.customer("ann").await;
    let dana = server.operator("dana").await;
    let edit = |run: &str, text: &str| {
        let input = json!({"threadId": "t", "runId": run, "messages": [from_user("m", text)]});
        server.post(&ann, "/ag-ui", input)
    };
    edit("first", "hello").text().await;
    let takeover = server.post(&dana, "/threads/t/reassign", json!({"agent": "desk"}));
    takeover.expect_json(200).await;

    let mut requests = vec![edit("second", "pay")];
    for policy in ["interrupt", "join", "queue"] {
        let message = json!({"text": "pay", "when_busy": policy});
        requests.push(server.post(&ann, "/threads/t/messages", message));
    }
    for command in ["cancel", "resume", "reassign", "reply", "settle"] {
        let path = format!("/threads/t/{command}");
        requests.push(server.post(&ann, &path, json!({"agent": "billing"})));
    }
    requests.push(server.request(&ann, Method::DELETE, "/threads/t"));

    for request in requests {
        let response = request.text().await;
        let thread = server.thread().await;
        assert_eq!(thread["agent"], "desk", "{response}");
        assert_eq!(thread["holder"], "dana", "{response}");
    }
    assert_eq!(shop.payments(), 0);
}

#[tokio::test]
async fn two_customers_who_say_the_same_share_neither_a_thread_nor_a_result() {
    let shop = Shop::open().await;
    let mut threads = Vec::new();

    for user in ["ann", "bob"] {
        let mut chat = Chat::new(&shop).token(shop.server.customer(user).await);
        let first = chat.say("pay").await;
        assert_eq!(chat.say("thanks").await.thread, first.thread);
        threads.push(first.thread);
    }

    assert_ne!(threads[0], threads[1]);
    assert_eq!(shop.payments(), 2);
}

#[tokio::test]
async fn a_customers_regenerate_is_theirs_too_even_after_a_history_of_their_own() {
    let shop = Shop::open().await;
    let ann = shop.server.customer("ann").await;
    let mut chat = Chat::new(&shop).token(ann.clone());
    chat.push("user", "hello");
    chat.push("assistant", "Hello.");

    chat.say("pay").await;
    chat.regenerate().await;
    chat.say("thanks").await;
    chat.edit(2, "bye").await;

    assert_eq!(shop.payments(), 1);
    assert_eq!(
        listed(&shop.server, &ann, "").await.len(),
        shop.threads(None).await
    );
}

#[tokio::test]
async fn a_response_goes_on_under_the_customers_next_token_and_under_no_others() {
    let server = TestServer::start().await;
    let ann = server.customer("ann").await;
    let request = server.post(&ann, "/v1/responses", json!({"input": "hello"}));
    let first = request.expect_json(200).await;
    let next = json!({"input": "more", "previous_response_id": first["id"]});

    let bob = server.customer("bob").await;
    server
        .post(&bob, "/v1/responses", next.clone())
        .expect_json(404)
        .await;

    let renewed = server
        .mint(APP, json!({"user": "ann", "context": {"plan": "pro"}}))
        .await;
    let second = server
        .post(&renewed, "/v1/responses", next)
        .expect_json(200)
        .await;
    assert_eq!(second["handover"]["thread"], first["handover"]["thread"]);
}

#[tokio::test]
async fn an_applications_user_makes_the_owner_whom_it_can_list_and_forget() {
    let server = TestServer::start().await;
    let ann = server.customer("ann").await;
    for request in every_message(&server, APP, &json!({"user": "ann"}))
        .into_iter()
        .take(3)
    {
        request.expect_json(200).await;
    }
    server.message_to("ownerless", "hi").expect_json(200).await;

    let as_bob = server.post(
        APP,
        "/threads/t/messages",
        json!({"text": "hi", "user": "bob"}),
    );
    as_bob.expect_error(403, "forbidden").await;
    say(&server, &ann, "ownerless", "hi")
        .expect_error(404, "unknown_thread")
        .await;
    assert_eq!(listed(&server, &ann, "").await.len(), 3);
    assert_eq!(listed(&server, APP, "user=ann").await.len(), 3);

    let forget = |token| server.request(token, Method::DELETE, "/users/ann");
    forget(&ann).expect_error(403, "forbidden").await;
    assert_eq!(forget(APP).expect_json(200).await["deleted"], 3);
    assert_eq!(forget(OPERATOR).expect_json(200).await["deleted"], 0);
    assert_eq!(listed(&server, OPERATOR, "").await, ["ownerless"]);
}

#[tokio::test]
async fn a_customer_past_the_rate_is_told_how_long_to_wait_and_holds_no_one_else_up() {
    let builder = TestServer::builder().configure(|server| server.customer_rate(NonZeroU32::MIN));
    let server = builder.start().await;
    let ann = server.customer("ann").await;
    say(&server, &ann, "t", "hi").expect_json(200).await;

    let new_token = server.customer("ann").await;
    for request in every_message(&server, &new_token, &json!({})) {
        let response = request.send().await.unwrap();
        assert_eq!(response.status(), 429);
        let seconds = response.headers()["retry-after"].to_str().unwrap();
        assert!(
            (2..=60).contains(&seconds.parse::<u32>().unwrap()),
            "{seconds}"
        );
    }

    server.get(&ann, "/threads/t").expect_json(200).await;
    let markdown = server.post(&ann, "/markdown", json!({"texts": ["Hello."]}));
    markdown.expect_json(200).await;
    wait_until(async || server.get(&ann, "/me").send().await.unwrap().status() == 429).await;
    let bob = server.customer("bob").await;
    say(&server, &bob, "b", "hi").expect_json(200).await;
    server.message("hi").expect_json(200).await;
}

#[tokio::test]
async fn a_customer_at_the_limit_of_streams_gets_another_once_one_is_closed() {
    let builder =
        TestServer::builder().configure(|server| server.customer_streams(NonZeroU32::MIN));
    let server = builder.start().await;
    let ann = server.customer("ann").await;
    say(&server, &ann, "t", "hi").expect_json(200).await;
    let follow = |token| server.get(token, "/threads/t/events");

    let open = follow(&ann).events().await;
    follow(&ann).expect_error(429, "overloaded").await;
    let _applications = follow(APP).events().await;

    drop(open);
    wait_until(async || follow(&ann).send().await.unwrap().status() == 200).await;
}
