//! `handover test`.

use rustix::process::Signal;
use serde_json::json;

use super::{WRONG, listen_for_notices};
use crate::support::http::RawServer;
use crate::support::mcp_server::{Mock, MockServer};
use crate::support::process::{Finished, is_running, send_signal};
use crate::support::sandbox::Sandbox;
use crate::support::{assert_contains, exit, wait_until};

#[test]
fn the_test_that_init_writes_passes_and_has_no_effect() {
    let sandbox = Sandbox::starter();
    let notices = listen_for_notices(&sandbox);

    for paths in ["", "tests", "tests/refund.toml", ". tests"] {
        sandbox
            .handover(&format!("test team.toml {paths}"))
            .assert_success()
            .assert_stdout_has("1 test: 1 passed, 0 failed");
    }

    assert!(!sandbox.path("refunds.log").exists());
    assert!(!sandbox.path(".handover").exists());
    assert!(notices.accept().is_err());
}

#[test]
fn a_real_tool_runs_if_the_test_says_so() {
    let sandbox = Sandbox::starter();
    let stand_in = r#"result = "the charge is refunded""#;
    sandbox.replace("tests/refund.toml", stand_in, "real = true");

    sandbox.handover("test team.toml").assert_success();

    assert_contains(&sandbox.read("refunds.log"), "ch_302");
}

#[test]
fn a_failure_is_told_to_people_to_programs_and_to_ci() {
    let sandbox = Sandbox::starter();
    sandbox.write("tests/wrong.toml", WRONG);

    sandbox
        .handover("test team.toml --junit out/junit.xml")
        .assert_exit(exit::FAILURE)
        .assert_stdout_has("ok   tests/refund.toml")
        .assert_stdout_has("tests/wrong.toml:1: turn 1");
    let printed = sandbox.handover("test team.toml --json --repeat 3");
    let results = printed.assert_exit(exit::FAILURE).json();

    assert_eq!(results["pass_rate"], 0.5);
    assert_eq!(
        results["tests"][1]["failures"][0]["mismatches"],
        json!([{"check": "agent", "expected": "billing", "got": "triage"}])
    );
    let junit = sandbox.read("out/junit.xml");
    assert_contains(
        &junit,
        r#"<testsuite name="handover" tests="2" failures="1""#,
    );
    assert_contains(&junit, "turn 1: agent: expected billing, got triage");
}

#[test]
fn bad_input_is_a_usage_error() {
    let sandbox = Sandbox::starter();
    sandbox.write("misspelt.toml", &WRONG.replace("billing", "biling"));

    for (arguments, cause) in [
        ("tests misspelt.toml", "misspelt.toml:3:9: unknown agent"),
        ("tests gone", "no tests were found"),
        ("team.toml", "unknown key"),
        ("--repeat 0", "--repeat"),
        ("--min-pass-rate 90", "from 0 to 1"),
        ("--junit team.toml/out.xml", "cannot be written"),
        ("--judge-model gpt", "not the name of a model"),
    ] {
        sandbox
            .handover(&format!("test team.toml {arguments}"))
            .assert_exit(exit::USAGE)
            .assert_stderr_has(cause);
    }
}

#[test]
fn junit_without_a_file_of_its_own_overwrites_no_test() {
    let sandbox = Sandbox::starter();

    sandbox
        .handover("test team.toml --junit tests/refund.toml")
        .assert_exit(exit::USAGE)
        .assert_stderr_has("such as --junit junit.xml");

    assert_contains(&sandbox.read("tests/refund.toml"), "[[turn]]");
}

#[test]
fn a_missing_key_is_one_error_and_not_a_failure_of_each_test() {
    Sandbox::starter()
        .handover("test team.toml --model openai/m")
        .assert_exit(exit::FAILURE)
        .assert_stderr_has("OPENAI_API_KEY");
}

#[test]
fn the_judge_may_have_a_model_of_its_own() {
    let sandbox = Sandbox::starter();
    sandbox.write(
        "judged.toml",
        "[[turn]]\nuser = 'Hello'\njudge = 'It greets.'",
    );
    sandbox.write(
        "judge.toml",
        "[[reply]]\nwhen = 'It greets.*I can help'\nsay = 'PASS'",
    );

    sandbox
        .handover("test team.toml judged.toml --judge-model script:judge.toml")
        .assert_success();
    sandbox
        .handover("test team.toml judged.toml")
        .assert_exit(exit::FAILURE)
        .assert_stdout_has("no verdict");
}

#[tokio::test(flavor = "multi_thread")]
async fn an_mcp_server_is_asked_for_its_tools_and_gets_no_call() {
    let server = MockServer::start(Mock::default()).await;
    let table = format!("mcp = ['m']\n[mcp.m]\nurl = '{}'", server.url());
    let sandbox = Sandbox::with_tools(&["echo"], &table);
    let turn = "[[turn]]\nuser = 'echo'\nsays = 'made up'";
    sandbox.write(
        "good.toml",
        &format!("tools.echo.result = 'made up'\n{turn}"),
    );
    sandbox.write("bare.toml", turn);
    sandbox.write(
        "misspelt.toml",
        &format!("{turn}\nnever_calls = ['destory']"),
    );

    sandbox
        .handover("test team.toml good.toml")
        .assert_success();
    sandbox
        .handover("test team.toml bare.toml")
        .assert_exit(exit::FAILURE)
        .assert_stdout_has("which has no stand-in");
    sandbox
        .handover("test team.toml misspelt.toml")
        .assert_exit(exit::USAGE)
        .assert_stderr_has("did you mean `destroy`?");

    assert!(server.calls().is_empty());
}

#[test]
fn ctrl_c_stops_a_test_that_waits_for_its_model() {
    let model = RawServer::bind();
    let sandbox = Sandbox::with_provider(&model.url());
    sandbox.write("test.toml", "[[turn]]\nuser = 'Hi.'");
    let child = sandbox.spawn("test team.toml test.toml --junit junit.xml");
    let _request = model.accept();

    send_signal(&child, Signal::INT);

    Finished::wait_for(child)
        .assert_exit(exit::STOPPED)
        .assert_stdout_has("interrupted, with 1 unfinished");
    assert_contains(&sandbox.read("junit.xml"), r#"skipped="1""#);
}

#[test]
fn ctrl_c_stops_a_real_tool() {
    let sandbox = Sandbox::with_one_tool("command = ['sh', '-c', 'echo $$ > pid; sleep 600']");
    sandbox.write("test.toml", "tools.t.real = true\n[[turn]]\nuser = 't'");
    let child = sandbox.spawn("test team.toml test.toml");
    wait_until(|| sandbox.read("pid").ends_with('\n'));

    send_signal(&child, Signal::INT);

    Finished::wait_for(child).assert_exit(exit::STOPPED);
    wait_until(|| !is_running(sandbox.recorded_pid()));
}
