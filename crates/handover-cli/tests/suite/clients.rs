//! The server as other people's programs meet it. The scripts are in `tests/clients`.

use std::process::Command;

use crate::support::sandbox::Sandbox;
use crate::support::server::{APP_TOKEN, Server, serve_command};
use crate::support::{crate_path, provided};

/// Serves the sandbox's team, runs a script against the server, and asserts that it succeeds.
///
/// The script's arguments are the server's URL, the application's token and the sign-in link.
fn assert_script_passes(sandbox: &Sandbox, interpreter: &str, script: &str) {
    let server = Server::start(&mut serve_command(sandbox));

    let output = Command::new(interpreter)
        .arg(crate_path("tests/clients").join(script))
        .args([&server.url, APP_TOKEN, &server.link])
        .env("NO_PROXY", "127.0.0.1")
        .env("NODE_PATH", provided("HANDOVER_TEST_NODE_MODULES"))
        .output()
        .unwrap();

    let stderr = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "{stderr}");
}

#[test]
#[ignore = "needs the openai package"]
fn the_official_openai_client_holds_a_streamed_conversation_through_a_handoff() {
    let python = provided("HANDOVER_TEST_PYTHON");

    assert_script_passes(&Sandbox::starter(), &python, "openai_client.py");
}

#[test]
#[ignore = "needs the openai package and the Vercel AI SDK"]
fn the_vercel_ai_sdk_and_the_openai_client_hold_conversations_by_the_responses_api() {
    assert_script_passes(&Sandbox::starter(), "node", "responses.cjs");
}

#[test]
#[ignore = "needs the openapi-spec-validator package"]
fn the_openapi_document_is_valid_and_true_of_the_responses() {
    let python = provided("HANDOVER_TEST_PYTHON");

    assert_script_passes(&Sandbox::starter(), &python, "openapi_check.py");
}

#[test]
#[ignore = "needs @ag-ui/client"]
fn the_ag_ui_client_declines_and_confirms_a_refund_in_the_shop() {
    assert_script_passes(&Sandbox::shop(), "node", "ag-ui-shop.cjs");
}

#[test]
#[ignore = "needs @ag-ui/client"]
fn the_ag_ui_client_holds_a_streamed_conversation_through_a_handoff() {
    assert_script_passes(&Sandbox::starter(), "node", "ag-ui.cjs");
}
