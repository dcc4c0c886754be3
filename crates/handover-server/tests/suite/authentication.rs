//! An application's own authenticator, and what the server does with an identity.

use std::sync::mpsc;

use axum::http::request::Parts;
use handover::{Code, Context, Error, async_trait};
use handover_server::{Authenticator, Identity, Role};
use reqwest::RequestBuilder;
use serde_json::{Value, json};

use crate::support::{APP, OPERATOR, RequestExt, TestServer, strings_at};

/// The session of a customer, whose identity has a context.
const CUSTOMER: &str = "customer-session";

/// The session of an operator, whose identity has a user.
const DANA: &str = "danas-session";

/// A session that cannot be looked up, because the directory of users is down.
const UNREACHABLE: &str = "unreachable-session";

/// An application's sign-in. It also knows [`APP`] and [`OPERATOR`], with no user or context.
struct Sessions;

#[async_trait]
impl Authenticator for Sessions {
    async fn authenticate(&self, request: &Parts) -> Result<Identity, Error> {
        let authorization = request.headers["authorization"].to_str().unwrap();
        // A real authenticator would wait for its directory here.
        tokio::task::yield_now().await;

        match authorization.trim_start_matches("Bearer ") {
            APP => Ok(Identity::new(Role::Application)),
            OPERATOR => Ok(Identity::new(Role::Operator)),
            CUSTOMER => {
                let context = Context::new(&json!({"customer": "c_17"}))?;
                Ok(Identity::new(Role::Application).with_context(context))
            }
            DANA => Ok(Identity::new(Role::Operator).with_user("dana")),
            UNREACHABLE => Err(Error::new(Code::Unavailable, "no directory", "wait")),
            _ => Err(Error::new(Code::Unauthorized, "no session", "sign in")),
        }
    }
}

async fn start_server() -> TestServer {
    TestServer::builder().start_with(Sessions).await
}

fn send(server: &TestServer, session: &str, message: Value) -> RequestBuilder {
    server.post(session, "/threads/t/messages", message)
}

/// Returns the context of the latest request to the model.
fn latest_context(server: &TestServer) -> Value {
    let requests = server.script.requests();
    requests.last().unwrap().context.read().unwrap()
}

/// Returns who is recorded as `by` on the people's events of the thread `t`.
async fn authors(server: &TestServer) -> Vec<String> {
    let mut events = server.thread().await["events"].take();
    let list = events.as_array_mut().unwrap();
    list.retain(|event| event["type"] == "approval.decided" || event["type"] == "human.reply");
    strings_at(&events, "/by")
}

#[tokio::test]
async fn the_authenticators_refusal_reaches_the_client_and_nothing_runs() {
    let server = start_server().await;

    let request = send(&server, "expired", json!({"text": "hello"}));
    let refusal = request.expect_json(401).await;

    let expected = json!({"code": "unauthorized", "message": "no session", "hint": "sign in"});
    assert_eq!(refusal["error"], expected);
    assert!(server.script.requests().is_empty());
}

#[tokio::test]
async fn an_authenticator_that_is_down_is_reported_and_a_refusal_is_not() {
    let (sender, reports) = mpsc::channel();
    let report = move |error: &Error| sender.send(error.code()).unwrap();
    let builder = TestServer::builder().configure(|server| server.on_trouble(report));
    let server = builder.start_with(Sessions).await;

    server.get("expired", "/threads").expect_json(401).await;
    server.get(UNREACHABLE, "/threads").expect_json(503).await;

    let reported: Vec<Code> = reports.try_iter().collect();
    assert_eq!(reported, [Code::Unavailable]);
}

#[tokio::test]
async fn the_role_decides_which_routes_are_open_and_what_they_show() {
    let server = start_server().await;
    let refund = send(&server, CUSTOMER, json!({"text": "refund"}));
    refund.expect_json(200).await;

    let customers_list = server.get(CUSTOMER, "/threads");
    customers_list.expect_error(403, "forbidden").await;
    server.get(DANA, "/threads").expect_json(200).await;

    let customers_view = server.get(CUSTOMER, "/threads/t").text().await;
    assert!(!customers_view.contains("secret"));
    let danas_view = server.get(DANA, "/threads/t").text().await;
    assert!(danas_view.contains("secret"));
}

#[tokio::test]
async fn a_decision_records_the_user_and_not_who_the_body_claims() {
    let server = start_server().await;
    let suspended = server.message("refund").expect_json(200).await;
    let call = &suspended["pending"][0]["id"];

    let decision = json!({"approve": true, "calls": [call], "by": "someone else"});
    let request = server.post(DANA, "/threads/t/decisions", decision);
    request.expect_json(200).await;

    assert_eq!(authors(&server).await, ["dana"]);
}

#[tokio::test]
async fn a_reply_records_the_user_and_only_without_one_who_the_body_claims() {
    let server = start_server().await;
    server.message("person please").expect_json(200).await;

    for session in [DANA, OPERATOR] {
        let reply = json!({"text": "Hello.", "by": "night shift"});
        let request = server.post(session, "/threads/t/reply", reply);
        request.expect_json(200).await;
    }

    assert_eq!(authors(&server).await, ["dana", "night shift"]);
}

#[tokio::test]
async fn the_identitys_keys_win_over_those_in_the_body() {
    let server = start_server().await;

    let message = json!({"text": "hello", "context": {"customer": "c_99", "language": "fr"}});
    send(&server, CUSTOMER, message).expect_json(200).await;

    let expected = json!({"customer": "c_17", "language": "fr"});
    assert_eq!(latest_context(&server), expected);
}

#[tokio::test]
async fn the_identitys_keys_win_over_those_in_the_header_on_every_route() {
    let messages = json!([{"id": "m", "role": "user", "content": "hello"}]);
    let routes = [
        ("/threads/t/messages", json!({"text": "hello"})),
        ("/v1/chat/completions", json!({"messages": messages})),
        (
            "/ag-ui",
            json!({"threadId": "t", "runId": "r", "messages": messages}),
        ),
    ];
    let claimed = json!({"customer": "c_99", "language": "fr"}).to_string();

    for (path, body) in routes {
        let server = start_server().await;

        let request = server.post(CUSTOMER, path, body);
        request.header("handover-context", &claimed).text().await;

        let expected = json!({"customer": "c_17", "language": "fr"});
        assert_eq!(latest_context(&server), expected, "{path}");
    }
}

#[tokio::test]
async fn a_message_with_no_context_keeps_the_threads_other_keys() {
    let server = start_server().await;
    let first = json!({"text": "hello", "context": {"customer": "c_99", "plan": "pro"}});
    send(&server, APP, first).expect_json(200).await;

    let second = json!({"text": "again"});
    send(&server, CUSTOMER, second).expect_json(200).await;

    let expected = json!({"customer": "c_17", "plan": "pro"});
    assert_eq!(latest_context(&server), expected);
}

#[tokio::test]
async fn a_queued_message_keeps_the_keys_that_the_message_ahead_of_it_set() {
    let server = start_server().await;
    let _waiting = server.start_waiting_run().await;

    let ahead = json!({"text": "ahead", "when_busy": "queue", "context": {"plan": "pro"}});
    let ahead = tokio::spawn(send(&server, APP, ahead).expect_json(200));
    server.wait_for_active_runs(2).await;

    let behind = json!({"text": "behind", "when_busy": "queue"});
    let behind = tokio::spawn(send(&server, CUSTOMER, behind).expect_json(200));
    server.wait_for_active_runs(3).await;

    server.open_gate(1);
    tokio::try_join!(ahead, behind).unwrap();

    let expected = json!({"customer": "c_17", "plan": "pro"});
    assert_eq!(latest_context(&server), expected);
}
