//! The table of all routes. Both the router and the OpenAPI document are made from it.

use std::sync::Arc;

use axum::http::header::{CACHE_CONTROL, X_CONTENT_TYPE_OPTIONS};
use axum::http::{HeaderValue, StatusCode};
use axum::middleware::{from_fn_with_state, map_response};
use axum::response::Response;
use axum::routing::any;
use axum::{Json, Router};
use handover::store::Report;
use handover::{Code, Error, Event, Outcome};
use serde_json::Value;

use crate::api::{
    commands, events, graph, identity, listing, markdown, report, status, team, threads,
};
use crate::auth::{Guard, Role, authorize};
use crate::chat::ag_ui;
use crate::chat::openai::{completions, models, responses};
use crate::error::ApiError;
use crate::openapi::{self, Access, Header, Route};
use crate::state::ServerState;
use crate::{page, unread};

const IDEMPOTENCY_KEY: Header = Header {
    name: "Idempotency-Key",
    description: "Sent again to the thread, the message gives the first run's outcome",
};

const COMMAND_KEY: Header = Header {
    name: "Idempotency-Key",
    description: "Sent again to the thread, the command does nothing more and succeeds",
};

const CONTEXT: Header = Header {
    name: "Handover-Context",
    description: "The run's context, as a JSON object. A customer may not send it.",
};

const LAST_EVENT_ID: Header = Header {
    name: "Last-Event-ID",
    description: "Begins after the event with this id",
};

const THREAD_ID: Header = Header {
    name: "X-Thread-Id",
    description: "The stored thread to go on with. Without it, the conversation finds its thread.",
};

/// Returns the router of a server, with each route behind the role that it needs.
pub(crate) fn router(state: Arc<ServerState>) -> Router {
    let require = |required: Role| {
        let state = state.clone();
        from_fn_with_state(Guard { state, required }, authorize)
    };

    let mut router = page::router();
    for route in all_routes() {
        let handler = match route.access {
            Access::Public => route.handler,
            Access::Customer => route.handler.route_layer(require(Role::Customer)),
            Access::Application => route.handler.route_layer(require(Role::Application)),
            Access::Operator => route.handler.route_layer(require(Role::Operator)),
        };
        router = router.route(route.path, handler);
    }

    let router = router
        .method_not_allowed_fallback(wrong_method)
        .fallback(any(unknown_route).layer(require(Role::Customer)))
        .layer(from_fn_with_state(Arc::default(), unread::limit))
        .layer(map_response(add_security_headers))
        .with_state(state.clone());
    state.origins.add_cors(router)
}

fn all_routes() -> Vec<Route> {
    let mut routes = user_routes();
    routes.extend(operator_routes());
    routes.extend(identity_routes());
    routes.extend(chat_routes());
    routes.extend(service_routes());
    routes
}

/// Returns the routes of the thread API that customers and applications may use.
fn user_routes() -> Vec<Route> {
    vec![
        Route::post("/threads/{id}/messages", commands::send)
            .about("send", "Answer a user's message")
            .access(Access::Customer)
            .header(IDEMPOTENCY_KEY)
            .header(CONTEXT)
            .body::<commands::NewMessage>()
            .returns::<Outcome>()
            .streams::<Event>(),
        Route::get("/threads/{id}", threads::read)
            .about("getThread", "Read a thread")
            .access(Access::Customer)
            .query::<threads::ReadQuery>()
            .returns::<threads::ThreadDetails>(),
        Route::get("/threads/{id}/events", events::follow)
            .about("follow", "Follow a thread's events, past and future")
            .access(Access::Customer)
            .header(LAST_EVENT_ID)
            .query::<events::FollowQuery>()
            .streams::<Event>(),
        Route::post("/threads/{id}/decisions", commands::decide)
            .about(
                "decide",
                "Decide pending calls; only an operator those that are not for the user",
            )
            .access(Access::Customer)
            .header(COMMAND_KEY)
            .body::<commands::Decision>()
            .returns::<Outcome>()
            .streams::<Event>(),
        Route::post("/threads/{id}/resume", commands::resume)
            .about("resume", "Finish a failed or interrupted run")
            .access(Access::Customer)
            .header(COMMAND_KEY)
            .optional_body::<commands::Condition>()
            .returns::<Outcome>()
            .streams::<Event>(),
        Route::post("/threads/{id}/cancel", commands::cancel)
            .about("cancel", "Stop the current run, or deny what is pending")
            .access(Access::Customer)
            .header(COMMAND_KEY)
            .optional_body::<commands::Condition>()
            .returns::<Outcome>(),
        Route::get("/threads", listing::list)
            .about("listThreads", "List or search threads")
            .access(Access::Customer)
            .query::<listing::ListQuery>()
            .returns::<listing::Page>(),
    ]
}

/// Returns the routes of the thread API that only operators may use.
fn operator_routes() -> Vec<Route> {
    vec![
        Route::post("/threads/{id}/reply", commands::reply)
            .about("reply", "Answer as the person who holds the thread")
            .header(COMMAND_KEY)
            .body::<commands::Reply>()
            .returns::<threads::ThreadSummary>(),
        Route::post("/threads/{id}/reassign", commands::reassign)
            .about("reassign", "Make an agent the active one")
            .header(COMMAND_KEY)
            .body::<commands::Reassignment>()
            .returns::<threads::ThreadSummary>(),
        Route::post("/threads/{id}/settle", commands::settle)
            .about("settle", "Note that incidents have been dealt with")
            .header(COMMAND_KEY)
            .body::<commands::Settlement>()
            .returns::<threads::ThreadSummary>(),
        Route::get("/threads/{id}/prompts/{seq}", team::prompt)
            .about(
                "getPrompt",
                "See what a `model.request` sent, and what was kept from it",
            )
            .returns::<team::Prompt>(),
        Route::delete("/threads/{id}", commands::delete)
            .about("deleteThread", "Remove a thread for good")
            .returns::<commands::Deleted>(),
        Route::get("/team", team::describe)
            .about("getTeam", "Describe the team")
            .returns::<team::TeamDescription>(),
        Route::get("/team/graph", graph::lay_out)
            .about("getTeamGraph", "Place the team's agents in a picture")
            .returns::<graph::TeamGraph>(),
        Route::get("/report", report::read)
            .about("getReport", "Sum up what the stored runs did")
            .query::<report::Parameters>()
            .returns::<Report>(),
    ]
}

/// Returns the routes that are about customers and operators.
fn identity_routes() -> Vec<Route> {
    vec![
        Route::get("/me", identity::me)
            .about("getMe", "Ask whom this request's token stands for")
            .access(Access::Customer)
            .returns::<identity::Me>(),
        Route::post("/tokens", identity::mint)
            .about("mintToken", "Mint a token for one customer or operator")
            .access(Access::Application)
            .body::<identity::TokenRequest>()
            .returns::<identity::MintedToken>(),
        Route::delete("/users/{user}", identity::forget)
            .about("forgetUser", "Remove all threads of a customer for good")
            .access(Access::Application)
            .returns::<identity::Forgotten>(),
    ]
}

/// Returns the routes for clients of the OpenAI and AG-UI protocols.
fn chat_routes() -> Vec<Route> {
    vec![
        Route::post("/v1/chat/completions", completions::create)
            .about(
                "createChatCompletion",
                "Ask the team as an OpenAI-compatible model",
            )
            .access(Access::Customer)
            .header(THREAD_ID)
            .header(IDEMPOTENCY_KEY)
            .header(CONTEXT)
            .body::<completions::ChatRequest>()
            .returns::<Value>()
            .streams::<Value>(),
        Route::post("/v1/responses", responses::create)
            .about("createResponse", "Ask the team by OpenAI's Responses API")
            .access(Access::Customer)
            .header(THREAD_ID)
            .header(IDEMPOTENCY_KEY)
            .header(CONTEXT)
            .body::<responses::ResponseRequest>()
            .returns::<Value>()
            .streams::<Value>(),
        Route::get("/v1/models/{model}", models::read)
            .about("getModel", "Describe the team as a model of this name")
            .access(Access::Customer)
            .returns::<Value>(),
        Route::get("/v1/models", models::list)
            .about("listModels", "List that one model")
            .access(Access::Customer)
            .returns::<Value>(),
        Route::post("/ag-ui", ag_ui::run)
            .about("runAgUi", "Ask the team by the AG-UI protocol")
            .access(Access::Customer)
            .header(CONTEXT)
            .body::<ag_ui::RunAgentInput>()
            .streams::<Value>(),
    ]
}

/// Returns the routes that are about the server itself.
fn service_routes() -> Vec<Route> {
    vec![
        Route::get("/metrics", status::metrics)
            .about("getMetrics", "Read this process's Prometheus metrics")
            .returns_text(),
        Route::get("/openapi.json", openapi_document)
            .about("getOpenApi", "Read this document")
            .access(Access::Customer)
            .returns::<Value>(),
        Route::post("/markdown", markdown::parse)
            .about("parseMarkdown", "Parse texts in Markdown into trees")
            .access(Access::Customer)
            .body::<markdown::MarkdownTexts>()
            .returns::<markdown::MarkdownTrees>(),
        Route::get("/healthz", status::health)
            .about("getHealth", "Ask whether the server takes work")
            .access(Access::Public)
            .returns::<status::Health>(),
    ]
}

async fn openapi_document() -> Json<Value> {
    Json(openapi::document(&all_routes()))
}

async fn unknown_route() -> ApiError {
    not_found("there is no such route")
}

async fn wrong_method() -> (StatusCode, ApiError) {
    let error = not_found("the route takes another method");
    (StatusCode::METHOD_NOT_ALLOWED, error)
}

fn not_found(message: &str) -> ApiError {
    Error::new(Code::NotFound, message, "see /openapi.json").into()
}

/// Keeps conversations out of caches, and keeps browsers from guessing a response's type.
async fn add_security_headers(mut response: Response) -> Response {
    let headers = response.headers_mut();
    headers.insert(CACHE_CONTROL, HeaderValue::from_static("no-store"));
    headers.insert(X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    response
}
