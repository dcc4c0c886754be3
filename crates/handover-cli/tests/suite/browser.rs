//! The operators' page and the chat element in Chromium.
//!
//! The scripts are in `tests/clients`. They start their own servers, so that they can also kill them.

use std::fs;
use std::process::Command;

use crate::support::cluster::Cluster;
use crate::support::sandbox::{BINARY, Sandbox};
use crate::support::{crate_path, list_folder, provided, seeds};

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

/// Prepares a script to run in the folder of a team.
fn node(sandbox: &Sandbox, script: &str) -> Command {
    let mut command = Command::new("node");
    command
        .arg("--test-reporter=spec")
        .arg(crate_path("tests/clients").join(script))
        .current_dir(sandbox.path("."))
        .env("HANDOVER_BINARY", BINARY)
        .env("NO_PROXY", "127.0.0.1")
        .env("NODE_PATH", provided("HANDOVER_TEST_NODE_MODULES"));
    command
}

fn assert_passes(script: &mut Command) {
    let output = script.output().unwrap();

    let stdout = String::from_utf8_lossy(&output.stdout);
    let stderr = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "{stdout}{stderr}");
}

#[test]
#[ignore = "needs Chromium"]
fn someone_chats_approves_a_refund_takes_over_and_hands_back() {
    let sandbox = Sandbox::starter();
    sandbox.add_to_triage("delegates = ['billing', 'technical']");
    sandbox.prepend("script.toml", DELEGATING_RULES);

    assert_passes(&mut node(&sandbox, "browser.cjs"));
}

#[tokio::test]
#[ignore = "needs Chromium"]
async fn someone_settles_incidents_and_reads_queued_messages() {
    let sandbox = Sandbox::starter();
    sandbox.add_to_triage("tools = ['close_account', 'send_receipt', 'export_data']");
    sandbox.replace("team.toml", "[agents.billing]", TROUBLED_TABLES);
    sandbox.prepend("script.toml", TROUBLED_RULES);
    seeds::add_edited_thread(&sandbox).await;
    seeds::add_cut_thread(&sandbox).await;

    assert_passes(&mut node(&sandbox, "browser-incidents.cjs"));
}

#[test]
#[ignore = "needs Chromium"]
fn the_desk_is_safe_from_double_clicks_colleagues_and_a_lost_network() {
    assert_passes(&mut node(&Sandbox::empty(), "browser-desk.cjs"));
}

#[test]
#[ignore = "needs Chromium"]
fn the_chat_works_on_a_strict_site_of_another_origin() {
    assert_passes(&mut node(&Sandbox::empty(), "browser-chat.cjs"));
}

#[test]
#[ignore = "needs Chromium"]
fn someone_reads_the_report_and_opens_a_conversation_from_it() {
    assert_passes(&mut node(&Sandbox::empty(), "browser-report.cjs"));
}

#[test]
#[ignore = "needs Chromium and Postgres"]
fn a_customer_and_two_operators_get_through_on_two_replicas_wherever_the_network_is_cut() {
    let cluster = Cluster::start();
    let sandbox = Sandbox::empty();
    for file in list_folder(&crate_path("../../examples/shop")) {
        if file.is_file() {
            fs::copy(&file, sandbox.path(".").join(file.file_name().unwrap())).unwrap();
        }
    }

    let mut script = node(&sandbox, "browser-journey.cjs");
    assert_passes(script.env("HANDOVER_STORE", cluster.url()));
}
