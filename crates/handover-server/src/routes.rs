//! Every route with its token and its types. The router and the OpenAPI document are both made from this list.

use std::sync::Arc;

use axum::http::header::{CACHE_CONTROL, X_CONTENT_TYPE_OPTIONS};
use axum::http::{HeaderValue, Method, StatusCode};
use axum::middleware::{from_fn_with_state, map_response};
use axum::response::Response;
use axum::routing::any;
use axum::{Json, Router};
use handover::{Code, Error, Event, Outcome};
use serde_json::Value;

use crate::auth::{self, Role};
use crate::failure::Failure;
use crate::openapi::{self, Route};
use crate::{App, ag_ui, commands, metrics, openai, page, queries};

const KEY: (&str, &str) = (
    "Idempotency-Key",
    "Sent again to the thread, the message gives the first run's outcome",
);
const CONTEXT: (&str, &str) = ("Handover-Context", "The run's context, as a JSON object");

#[rustfmt::skip]
fn routes() -> Vec<Route> {
    let [get, post, delete] = [Method::GET, Method::POST, Method::DELETE];
    let (open, either, operator) = (None, Some(Role::Application), Some(Role::Operator));
    vec![
        Route::new(&post, "/threads/{id}/messages", either, commands::send)
            .about("send", "Answer a user's message").header(KEY).header(CONTEXT)
            .takes::<commands::NewMessage>().gives::<Outcome>().streams::<Event>(),
        Route::new(&get, "/threads/{id}", either, queries::thread)
            .about("getThread", "Read a thread").query::<queries::Tail>().gives::<queries::Thread>(),
        Route::new(&get, "/threads/{id}/events", either, queries::events)
            .about("follow", "Follow a thread's events, past and future")
            .header(("Last-Event-ID", "Begins after the event with this id"))
            .query::<queries::Following>().streams::<Event>(),
        Route::new(&post, "/threads/{id}/resume", either, commands::resume)
            .about("resume", "Finish a failed or interrupted run").gives::<Outcome>().streams::<Event>(),
        Route::new(&post, "/threads/{id}/cancel", either, commands::cancel)
            .about("cancel", "Stop the current run, or deny what is pending").gives::<Outcome>(),
        Route::new(&post, "/threads/{id}/decisions", operator, commands::decide)
            .about("decide", "Approve or deny pending calls, and go on")
            .takes::<commands::Decision>().gives::<Outcome>().streams::<Event>(),
        Route::new(&post, "/threads/{id}/reply", operator, commands::reply)
            .about("reply", "Answer as the person who holds the thread")
            .takes::<commands::Reply>().gives::<queries::Standing>(),
        Route::new(&post, "/threads/{id}/reassign", operator, commands::reassign)
            .about("reassign", "Make an agent the active one")
            .takes::<commands::Reassignment>().gives::<queries::Standing>(),
        Route::new(&get, "/threads/{id}/prompts/{seq}", operator, queries::prompt)
            .about("getPrompt", "See what a `model.request` sent, and what was kept from it").gives::<queries::Prompt>(),
        Route::new(&delete, "/threads/{id}", operator, commands::delete)
            .about("deleteThread", "Remove a thread for good").gives::<commands::Deleted>(),
        Route::new(&get, "/threads", operator, queries::list)
            .about("listThreads", "List threads").query::<queries::Narrowing>().gives::<queries::Page>(),
        Route::new(&get, "/team", operator, queries::team)
            .about("getTeam", "Describe the team").gives::<queries::Team>(),
        Route::new(&post, "/v1/chat/completions", either, openai::complete)
            .about("createChatCompletion", "Ask the team as an OpenAI-compatible model")
            .header(("X-Thread-Id", "The stored thread to go on with")).header(KEY).header(CONTEXT)
            .takes::<openai::ChatRequest>().gives::<Value>().streams::<Value>(),
        Route::new(&get, "/v1/models", either, openai::models)
            .about("listModels", "List that one model").gives::<Value>(),
        Route::new(&post, "/ag-ui", either, ag_ui::run)
            .about("runAgUi", "Ask the team by the AG-UI protocol").header(CONTEXT)
            .takes::<ag_ui::RunAgentInput>().streams::<Value>(),
        Route::new(&get, "/metrics", operator, metrics::scrape)
            .about("getMetrics", "Read this process's Prometheus metrics").gives_text(),
        Route::new(&get, "/openapi.json", either, async || Json(openapi::document(&routes())))
            .about("getOpenApi", "Read this document").gives::<Value>(),
        Route::new(&get, "/healthz", open, queries::health)
            .about("getHealth", "Ask whether the server takes work").gives::<queries::Health>(),
    ]
}

pub(crate) fn router(app: Arc<App>) -> Router {
    let guard = |role| from_fn_with_state((app.clone(), role), auth::require);
    let mut router = page::router();
    for Route {
        path,
        role,
        handler,
        ..
    } in routes()
    {
        router = router.route(
            path,
            role.into_iter()
                .fold(handler, |handler, role| handler.route_layer(guard(role))),
        );
    }
    let refusal = |why| Failure::from(Error::new(Code::NotFound, why, "see /openapi.json"));
    router
        .method_not_allowed_fallback(async move || {
            (
                StatusCode::METHOD_NOT_ALLOWED,
                refusal("the route takes another method"),
            )
        })
        .fallback(
            any(async move || refusal("there is no such route")).layer(guard(Role::Application)),
        )
        .layer(map_response(harden))
        .with_state(app)
}

/// Conversations stay out of caches, and nothing is read as another type than it has.
async fn harden(mut response: Response) -> Response {
    response
        .headers_mut()
        .insert(CACHE_CONTROL, HeaderValue::from_static("no-store"));
    response
        .headers_mut()
        .insert(X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    response
}
