//! A context that does not fit a tool is the application's fault, so it fails the run.

use std::error::Error as StdError;
use std::net::TcpListener;

use handover::{Call, Code, Error, Headers, IntoTool, Tool, ToolError};
use serde_json::json;

use super::{Customer, Month, result_of, scenario_with};
use crate::support::{QUESTION, assert_contains};

/// Asserts that calling `lookup` with a context that is no [`Customer`] fails the run, and that the
/// model is not asked to make up for it.
async fn assert_fails_the_run<Shape>(lookup: impl IntoTool<Shape>) {
    let scenario = scenario_with(lookup);

    let run = scenario
        .thread()
        .send(QUESTION)
        .context(&json!({ "name": "Ada" }));
    let error = run.await.unwrap_err();

    assert_eq!(error.code(), Code::InvalidContext);
    assert_contains(error.message(), "missing field `id`");
    assert_eq!(scenario.callers(), ["triage"]);
}

#[tokio::test]
async fn a_wrong_context_in_a_typed_call_fails_the_run() {
    async fn lookup(_: Month, call: Call<Customer>) -> u32 {
        call.context.id
    }

    assert_fails_the_run(lookup).await;
}

/// Reads the context in the body of a tool, with `?` into the error type `E`.
async fn lookup<E: From<Error>>(call: Call) -> Result<u32, E> {
    let customer: Customer = call.context.read()?;
    Ok(customer.id)
}

#[tokio::test]
async fn a_wrong_context_in_the_body_of_a_function_fails_the_run() {
    assert_fails_the_run(lookup::<Error>).await;
    assert_fails_the_run(lookup::<ToolError>).await;
    assert_fails_the_run(lookup::<Box<dyn StdError + Send + Sync>>).await;
}

#[tokio::test]
async fn a_wrong_context_inside_an_error_of_the_application_fails_the_run() {
    #[derive(Debug, thiserror::Error)]
    #[error("the lookup failed")]
    struct LookupError(#[from] Error);

    assert_fails_the_run(lookup::<LookupError>).await;
}

/// Returns headers that need the run's context to be a [`Customer`].
fn customer_headers() -> Headers {
    Headers::new().computed(|customer: Customer| [("x-customer", customer.id.to_string())])
}

#[tokio::test]
async fn a_wrong_context_in_the_headers_of_a_url_tool_fails_the_run() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let lookup = Tool::url("lookup", &url, customer_headers()).unwrap();

    assert_fails_the_run(lookup).await;
}

#[cfg(feature = "mcp")]
#[tokio::test]
async fn a_wrong_context_in_the_headers_of_an_mcp_server_fails_the_run() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let server = handover::McpServer::url("crm", &url, customer_headers()).unwrap();
    let scenario = crate::support::Scenario::new().agent("triage", |triage| triage.mcp(server));

    let error = scenario.thread().send(QUESTION).await.unwrap_err();

    assert_eq!(error.code(), Code::InvalidContext);
}

#[tokio::test]
async fn a_context_that_fits_is_read() {
    assert_eq!(result_of(lookup::<Error>).await, "7");
}
