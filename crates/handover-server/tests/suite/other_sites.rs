//! What the pages of other sites may send, with a token or with cookies.

use axum::http::request::Parts;
use handover::{Code, Error, async_trait};
use handover_server::{Authenticator, Identity, Role, Server, Tokens};
use reqwest::{Method, RequestBuilder, Response};
use serde_json::json;

use crate::support::{APP, OPERATOR, RequestExt, TestServer, client, listen};

const SHOP: &str = "https://shop.example";
const ELSEWHERE: &str = "https://elsewhere.example";
const ALLOW_ORIGIN: &str = "access-control-allow-origin";

struct Cookies;

#[async_trait]
impl Authenticator for Cookies {
    async fn authenticate(&self, request: &Parts) -> Result<Identity, Error> {
        match request.headers.get("cookie").map(|value| value.as_bytes()) {
            Some(b"session=dana") => Ok(Identity::new(Role::Operator).with_user("dana")),
            Some(b"session=ann") => Ok(Identity::customer("ann")),
            Some(b"session=nameless") => Ok(Identity::new(Role::Customer)),
            Some(b"session=backend") => Ok(Identity::new(Role::Application)),
            _ => Err(Error::new(Code::Unauthorized, "no session", "sign in")),
        }
    }
}

async fn allowing_the_shop(authenticator: impl Authenticator) -> TestServer {
    // Browsers send an origin in lower case, with no slash and no default port.
    let as_typed = "https://Shop.example:443/";
    let builder = TestServer::builder().configure(|server| server.allow_origin(as_typed).unwrap());
    builder.start_with(authenticator).await
}

fn with_cookie(server: &TestServer, session: &str, path: &str) -> RequestBuilder {
    let request = client().post(format!("{}{path}", server.url));
    request.header("cookie", format!("session={session}"))
}

fn message_with_cookie(server: &TestServer, session: &str) -> RequestBuilder {
    with_cookie(server, session, "/threads/t/messages").body(r#"{"text": "hi"}"#)
}

async fn send_from(origin: &str, request: RequestBuilder) -> Response {
    let request = request.header("origin", origin);
    request
        .header("sec-fetch-site", "cross-site")
        .send()
        .await
        .unwrap()
}

async fn preflight(server: &TestServer, origin: &str) -> Response {
    let request = client()
        .request(
            Method::OPTIONS,
            format!("{}/threads/t/messages", server.url),
        )
        .header("access-control-request-method", "POST")
        .header(
            "access-control-request-headers",
            "authorization,idempotency-key",
        );
    send_from(origin, request).await
}

#[tokio::test]
async fn there_is_no_cors_until_an_origin_is_allowed() {
    let server = TestServer::start().await;
    let ann = server.customer("ann").await;

    let asked = preflight(&server, SHOP).await;
    let sent = send_from(SHOP, server.get(&ann, "/me")).await;

    assert!(!asked.headers().contains_key(ALLOW_ORIGIN));
    assert!(!sent.headers().contains_key(ALLOW_ORIGIN));
}

#[tokio::test]
async fn only_an_allowed_origin_passes_the_preflight_and_never_with_cookies() {
    let server = allowing_the_shop(Cookies).await;

    let allowed = preflight(&server, SHOP).await;
    let headers = allowed.headers();
    assert_eq!(allowed.status(), 200);
    assert_eq!(headers[ALLOW_ORIGIN], SHOP);
    assert_eq!(
        headers["access-control-allow-headers"],
        "authorization,idempotency-key"
    );
    assert!(!headers.contains_key("access-control-allow-credentials"));

    for origin in [
        ELSEWHERE,
        "http://shop.example",
        "https://shop.example.net",
        "null",
    ] {
        let refused = preflight(&server, origin).await;
        assert!(!refused.headers().contains_key(ALLOW_ORIGIN), "{origin}");
    }
}

#[tokio::test]
async fn an_allowed_origin_may_send_only_a_customers_token_and_learns_when_that_has_expired() {
    let server = allowing_the_shop(Tokens::new(APP, OPERATOR).unwrap()).await;
    let ann = server.customer("ann").await;
    let dana = server.operator("dana").await;

    for (token, status) in [(ann.as_str(), 200), ("expired", 401)] {
        let response = send_from(SHOP, server.get(token, "/me")).await;
        assert_eq!(response.status(), status);
        assert_eq!(response.headers()[ALLOW_ORIGIN], SHOP);
    }
    for token in [APP, OPERATOR, &dana] {
        let message = server.post(token, "/threads/t/messages", json!({"text": "hi"}));
        let response = send_from(SHOP, message).await;
        assert_eq!(response.status(), 403);
        assert!(!response.headers().contains_key(ALLOW_ORIGIN));
    }
    assert!(server.script.requests().is_empty());
}

#[tokio::test]
async fn only_a_whole_origin_can_be_allowed() {
    let server = TestServer::start().await;
    let mistakes = [
        "*",
        "null",
        "shop.example",
        "localhost:3000",
        "https://*.example",
        "https://shop.example/chat",
        "https://ann@shop.example",
        "ftp://shop.example",
    ];
    for origin in mistakes {
        let builder = Server::builder(server.server.team(), server.store.clone(), Cookies);
        assert!(builder.allow_origin(origin).is_err(), "{origin}");
    }
}

#[tokio::test]
async fn cookies_count_only_from_the_servers_own_pages() {
    let server = allowing_the_shop(Cookies).await;
    let own_origin = server.url.trim_end_matches("/support");

    let from_other_sites = [
        ("dana", "sec-fetch-site", "cross-site"),
        ("dana", "sec-fetch-site", "same-site"),
        ("dana", "origin", SHOP),
        ("dana", "origin", "null"),
        ("ann", "origin", ELSEWHERE),
    ];
    for (session, name, value) in from_other_sites {
        let request = message_with_cookie(&server, session).header(name, value);
        request.expect_error(403, "forbidden").await;
    }
    assert!(server.script.requests().is_empty());

    for (name, value) in [("sec-fetch-site", "same-origin"), ("origin", own_origin)] {
        for session in ["ann", "dana"] {
            let request = message_with_cookie(&server, session).header(name, value);
            request.expect_json(200).await;
        }
    }
}

#[tokio::test]
async fn an_authenticator_mints_nothing_by_default_and_may_give_no_customer_without_an_id() {
    let server = allowing_the_shop(Cookies).await;

    let minting = with_cookie(&server, "backend", "/tokens").json(&json!({"user": "ann"}));
    minting.expect_error(404, "not_found").await;
    message_with_cookie(&server, "nameless")
        .expect_error(500, "internal")
        .await;
}

#[tokio::test]
async fn the_page_finds_the_api_under_any_prefix_with_or_without_a_slash() {
    let server = TestServer::builder().start_with(Cookies).await;

    for prefix in ["/", "/support", "/support/", "/shops/{shop}/help"] {
        let origin = listen(server.server.router_at(prefix)).await;
        let base = prefix.trim_end_matches('/').replace("{shop}", "acme");

        for ending in ["", "/"] {
            let page = client()
                .get(format!("{origin}{base}{ending}"))
                .send()
                .await
                .unwrap();
            assert_eq!(page.status(), 200, "{prefix} {ending}");

            let messages = page.url().join("threads/t/messages").unwrap();
            let request = client().post(messages).header("cookie", "session=ann");
            request.json(&json!({"text": "hi"})).expect_json(200).await;
        }
    }
}
