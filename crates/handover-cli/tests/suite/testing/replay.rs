//! `handover replay` and `handover threads to-test`.

use std::fs;

use rustix::process::Signal;
use serde_json::json;

use super::listen_for_notices;
use crate::support::http::RawServer;
use crate::support::process::{Finished, send_signal};
use crate::support::sandbox::Sandbox;
use crate::support::{BILLING_QUESTION, assert_contains, exit};

/// Creates a starter team whose thread `t` has had a lookup, a refund, and a person.
fn after_a_conversation() -> Sandbox {
    let sandbox = Sandbox::starter();
    sandbox.send(BILLING_QUESTION);
    sandbox.send("Please refund one.");
    sandbox.on_thread("approve").assert_success();
    sandbox.send("A person, please.");
    sandbox.on_thread("approve").assert_exit(exit::WAITING);
    sandbox.on_thread("reply 'Hello.'").assert_success();
    fs::remove_file(sandbox.path("refunds.log")).unwrap();
    sandbox
}

#[test]
fn a_replay_runs_no_tool_sends_no_notice_and_leaves_the_store_as_it_was() {
    let sandbox = after_a_conversation();
    let notices = listen_for_notices(&sandbox);
    let store = || fs::read(sandbox.path(".handover/threads.db")).unwrap();
    let before = store();

    let replayed = sandbox.handover("replay team.toml --since 7d --same-words");

    let expected = "3 messages to try, in 1 thread\n\nno difference in 3 messages\n";
    assert_eq!(replayed.assert_success().stdout, expected);
    assert!(!sandbox.path("refunds.log").exists());
    assert!(notices.accept().is_err());
    assert!(store() == before);
}

#[test]
fn a_difference_is_told_to_people_and_to_programs() {
    let sandbox = after_a_conversation();
    sandbox.replace(
        "script.toml",
        "transfer_to_billing",
        "transfer_to_technical",
    );

    sandbox
        .handover("replay team.toml")
        .assert_exit(exit::FAILURE)
        .assert_stdout_has("triage → billing is now triage → technical")
        .assert_stdout_has("1 of 3 messages went differently");
    let printed = sandbox.handover("replay team.toml --thread t --json");
    let printed = printed.assert_stderr_has("3 messages to try").json();
    let plan = sandbox.handover("replay team.toml --dry-run --json");

    let difference = &printed["differences"][0];
    assert_eq!(difference["kind"], "routed");
    assert_eq!(difference["occurrences"][0]["text"], BILLING_QUESTION);
    assert_eq!(plan.assert_success().json()["messages"], 3);
}

#[test]
fn since_takes_a_date_as_it_does_for_the_report() {
    let sandbox = after_a_conversation();

    sandbox
        .handover("replay team.toml --dry-run --since 2020-01-31")
        .assert_success()
        .assert_stdout_has("3 messages to try");
    sandbox
        .handover("replay team.toml --dry-run --since 2999-01-31")
        .assert_exit(exit::FAILURE)
        .assert_stderr_has("there are no messages to replay");
}

#[test]
fn a_thread_becomes_a_test_that_passes_until_the_team_changes() {
    let sandbox = after_a_conversation();
    let test = sandbox
        .handover("threads to-test t")
        .assert_success()
        .stdout;
    sandbox.write("made.toml", &test);

    assert_contains(&test, "[tools.refund]\nresult = \"ch_302 is refunded\"");
    assert_eq!(
        sandbox.handover("threads to-test t --json").json()["test"],
        test
    );
    sandbox
        .handover("test team.toml made.toml")
        .assert_success();

    sandbox.replace("team.toml", "refund.sh\"]\napproval = true", "refund.sh\"]");
    sandbox
        .handover("test team.toml made.toml")
        .assert_exit(exit::FAILURE)
        .assert_stdout_has("expected: suspended");
    assert!(!sandbox.path("refunds.log").exists());
}

#[test]
fn nothing_to_replay_or_to_test_is_an_error() {
    let sandbox = Sandbox::starter();

    for (command, cause) in [
        ("replay team.toml", "there are no messages to replay"),
        (
            "replay team.toml --thread gone",
            "there is no thread `gone`",
        ),
        ("threads to-test gone", "there is no thread `gone`"),
    ] {
        let failed = sandbox.handover(command).assert_exit(exit::FAILURE);
        failed.assert_stderr_has(cause);
    }
    assert!(!sandbox.path(".handover").exists());
}

#[test]
fn ctrl_c_ends_a_replay_with_what_it_has_found() {
    let model = RawServer::bind();
    let sandbox = Sandbox::with_provider(&model.url());
    let chat =
        json!([{"role": "user", "content": "Hi."}, {"role": "assistant", "content": "Yes?"}]);
    sandbox.write("chat.json", &chat.to_string());
    sandbox
        .handover("threads import t chat.json")
        .assert_success();
    let child = sandbox.spawn("replay team.toml");
    let _request = model.accept();

    send_signal(&child, Signal::INT);

    Finished::wait_for(child)
        .assert_exit(exit::STOPPED)
        .assert_stdout_has("interrupted, with 1 not tried");
}
