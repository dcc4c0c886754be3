//! The four adapters, against a server that we control and against recorded replies.

// The tests.
mod crossing;
mod errors;
mod failures;
mod files;
mod half_emoji;
mod lessons;
mod odd_replies;
mod providers_tools;
mod quirks;
mod recorded;
mod repairs;
mod requests;
mod retries;
mod silence;
mod tool_files;
mod tool_schemas;

// What the tests are built of.
mod random_history;
mod replies;
mod rules;
mod schemas;
mod server;

use axum::response::Response;
use handover::{
    Code, Deltas, Error, Message, Model, ModelError, Protocol, Provider, Reply, Request,
};
use parking_lot::Mutex;

use self::server::Server;
use crate::support::Scenario;

const PROTOCOLS: [Protocol; 4] = [
    Protocol::Chat,
    Protocol::Responses,
    Protocol::Anthropic,
    Protocol::Gemini,
];

/// Returns the support team with all of its agents on one model of a provider.
fn team_on(provider: &Provider) -> Scenario {
    let model = Model::from(provider.model("m"));
    let mut scenario = Scenario::new();
    for id in ["triage", "billing", "technical"] {
        scenario = scenario.agent(id, |agent| agent.model(model.clone()));
    }
    scenario
}

/// Returns the error of a run that must fail because of its provider.
async fn failed_run(provider: &Provider) -> Error {
    let error = team_on(provider).thread().send("Hi.").await.unwrap_err();
    assert_eq!(error.code(), Code::Provider);
    error
}

/// Sends a greeting to a model, outside any run.
async fn greet(model: &Model, deltas: &Deltas<'_>) -> Result<Reply, ModelError> {
    let request = Request::new("", [Message::user("Hi.")]);
    model.complete(&request, deltas).await
}

/// Returns the reply that a model reads from one response, with the text that it streamed.
async fn read(protocol: Protocol, response: Response) -> (Result<Reply, ModelError>, String) {
    let server = Server::start().await;
    server.prepare([response]);
    let model = Model::from(server.provider(protocol).retries(0).model("m"));
    greet_and_listen(&model).await
}

/// Sends a greeting to a model, and returns its reply with the text that it streamed.
async fn greet_and_listen(model: &Model) -> (Result<Reply, ModelError>, String) {
    let streamed = Mutex::new(String::new());
    let sink = |text: String| streamed.lock().push_str(&text);
    let reply = greet(model, &Deltas::to(&sink)).await;
    (reply, streamed.into_inner())
}

/// Fails a test that was given a protocol which these tests cannot write or check.
fn unknown_protocol(protocol: Protocol) -> ! {
    panic!("the tests do not know the protocol {protocol:?}")
}
