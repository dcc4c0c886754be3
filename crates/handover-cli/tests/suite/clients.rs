//! The server as other people's programs meet it. The scripts are in `tests/clients`.

use std::process::Command;

use crate::support::sandbox::Sandbox;
use crate::support::server::{APP_TOKEN, Server, serve_command};
use crate::support::{crate_path, provided, seeds};

/// Script rules with which triage asks two delegates at once, and then answers.
const DELEGATING_RULES: &str = r#"
    [[reply]]
    agent = "triage"
    when = "log in and"
    calls = [
      { call = "ask_billing", arguments = { task = "Check the charges for April." } },
      { call = "ask_technical", arguments = { task = "Find out why the login fails." } },
    ]

    [[reply]]
    after = "ask_technical"
    say = "Your April payment went through. Which error do you see when you log in?"
"#;

/// Script rules with which triage makes calls that time out, are repeated, and take very long.
const TROUBLED_RULES: &str = r#"
    [[reply]]
    when = "close my account"
    call = "close_account"
    arguments = { account = "acc_17" }

    [[reply]]
    after = "close_account"
    say = "I cannot tell whether that worked. A colleague will check."

    [[reply]]
    when = "receipt"
    calls = [{ call = "send_receipt" }, { call = "send_receipt" }]

    [[reply]]
    after = "send_receipt"
    say = "The receipt is on its way."

    [[reply]]
    when = "export"
    call = "export_data"
"#;

/// The tools of [`TROUBLED_RULES`], and a guardrail.
const TROUBLED_TABLES: &str = "
    [tools.close_account]
    command = ['sh', '-c', 'exit 124']

    [tools.send_receipt]
    command = ['echo', 'sent']

    [tools.export_data]
    command = ['sleep', '600']
    timeout = '10m'

    [guardrails.no_secrets]
    deny = 'password'

    [agents.billing]
    input_guardrails = ['no_secrets']
";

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

#[test]
#[ignore = "needs Chromium"]
fn in_a_browser_someone_chats_approves_a_refund_takes_over_and_hands_back() {
    let sandbox = Sandbox::starter();
    sandbox.add_to_triage("delegates = ['billing', 'technical']");
    sandbox.prepend("script.toml", DELEGATING_RULES);

    assert_script_passes(&sandbox, "node", "browser.cjs");
}

#[tokio::test]
#[ignore = "needs Chromium"]
async fn in_a_browser_someone_settles_incidents_and_reads_queued_messages() {
    let sandbox = Sandbox::starter();
    sandbox.add_to_triage("tools = ['close_account', 'send_receipt', 'export_data']");
    sandbox.replace("team.toml", "[agents.billing]", TROUBLED_TABLES);
    sandbox.prepend("script.toml", TROUBLED_RULES);
    seeds::add_edited_thread(&sandbox).await;
    seeds::add_cut_thread(&sandbox).await;

    assert_script_passes(&sandbox, "node", "browser-incidents.cjs");
}
