//! The server as other people's programs meet it. The scripts are in `../clients`.

use std::path::Path;
use std::process::Command;

use crate::sandbox::*;
use crate::serve::{APP, Served};

/// Runs a script against a server, with the server's address, the applications' token and the sign-in link.
fn passes(it: &Sandbox, interpreter: &str, script: &str) {
    let server = Served::start(&mut it.serve(&[]));
    let mut command = Command::new(interpreter);
    command.arg(
        Path::new(env!("CARGO_MANIFEST_DIR"))
            .join("tests/clients")
            .join(script),
    );
    command
        .args([&server.url, APP, &server.link])
        .env("NO_PROXY", "127.0.0.1");
    let output = command
        .env("NODE_PATH", provided("HANDOVER_TEST_NODE_MODULES"))
        .output()
        .unwrap();
    assert!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
}

#[test]
#[ignore = "needs the openai package"]
fn the_official_openai_client_holds_a_streamed_conversation_through_a_handoff() {
    passes(
        &Sandbox::new(),
        &provided("HANDOVER_TEST_PYTHON"),
        "openai_client.py",
    );
}

#[test]
#[ignore = "needs the openapi-spec-validator package"]
fn the_openapi_document_is_valid_and_true_of_the_responses() {
    passes(
        &Sandbox::new(),
        &provided("HANDOVER_TEST_PYTHON"),
        "openapi_check.py",
    );
}

#[test]
#[ignore = "needs @ag-ui/client"]
fn the_ag_ui_client_holds_a_streamed_conversation_through_a_handoff() {
    passes(&Sandbox::new(), "node", "ag-ui.cjs");
}

#[test]
#[ignore = "needs Chromium"]
fn in_a_browser_someone_chats_approves_a_refund_takes_over_and_hands_back() {
    let it = Sandbox::new();
    let lending = "[agents.triage]\ndelegates = ['billing', 'technical']";
    it.write(
        "team.toml",
        &it.read("team.toml").replace("[agents.triage]", lending),
    );
    let rules = r#"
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
    it.write(
        "script.toml",
        &format!("{rules}\n{}", it.read("script.toml")),
    );
    passes(&it, "node", "browser.cjs");
}
