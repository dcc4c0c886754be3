//! The output and the exit status of each subcommand, on the starter team.

use serde_json::json;

use crate::support::process::{Finish, text_deltas};
use crate::support::sandbox::{BINARY, Sandbox};
use crate::support::{BILLING_QUESTION, assert_contains, exit, seeds};

#[test]
fn the_answer_goes_to_stdout_and_the_trace_to_stderr() {
    let sandbox = Sandbox::starter();

    let run = sandbox
        .handover(&format!("run team.toml '{BILLING_QUESTION}'"))
        .assert_success();

    assert_eq!(
        run.stdout,
        "Here is what you were charged:\nMarch: 49.00 USD (ch_301)\nMarch: 49.00 USD (ch_302)\n"
    );
    assert_contains(&run.stderr, "scripted");
    assert_contains(&run.stderr, "handoff triage ⇒ billing");
    assert_contains(&run.stderr, r#"lookup_invoice {"month":"March"}"#);

    let summary = run.stderr.lines().last().unwrap();
    assert!(
        summary.starts_with("completed · 3 turns · 0 tokens"),
        "{summary}"
    );
    assert!(summary.ends_with("triage → billing"), "{summary}");
}

#[test]
fn a_new_process_goes_on_with_the_specialist() {
    let sandbox = Sandbox::starter();
    let first = sandbox.send(BILLING_QUESTION).assert_success();
    assert_eq!(first.json()["path"], json!(["triage", "billing"]));

    let events = sandbox
        .command("run team.toml - --thread t --events")
        .finish_with_input("\u{feff}And April?\r\n")
        .events();

    assert_eq!(events[0]["message"], "And April?");
    assert!(events.iter().all(|event| event["agent"] == "billing"));
    assert_contains(&text_deltas(&events).concat(), "ch_401");
}

#[test]
fn a_refund_waits_for_approval_and_a_keyed_resend_prints_the_answer_again() {
    let sandbox = Sandbox::starter();
    let ask_for_a_refund = "run team.toml 'Refund it.' --thread t --key k";
    sandbox
        .handover(ask_for_a_refund)
        .assert_exit(exit::WAITING)
        .assert_stderr_has("handover approve team.toml --thread t");

    let next_message = sandbox
        .on_thread("run Well? --when-busy reject")
        .assert_exit(exit::FAILURE);
    assert_eq!(next_message.error_code(), "busy");
    let wrong_call = sandbox
        .on_thread("approve --call x")
        .assert_exit(exit::FAILURE);
    assert_eq!(wrong_call.error_code(), "not_pending");

    sandbox.on_thread("approve --by ops").assert_success();
    let resent = sandbox.handover(ask_for_a_refund).assert_success();

    assert_eq!(resent.stdout, "Done: ch_302 is refunded.\n");
    assert_eq!(sandbox.read("refunds.log").lines().count(), 1);
    sandbox
        .handover("threads show t")
        .assert_stdout_has("approved by ops");
}

#[test]
fn a_refund_that_is_denied_or_cancelled_is_not_paid() {
    let sandbox = Sandbox::starter();

    sandbox.send("Refund it.").assert_exit(exit::WAITING);
    let denied = sandbox
        .on_thread("approve --deny --reason no")
        .assert_success();
    assert_eq!(denied.json()["output"], "The refund did not go through.");

    sandbox.send("Refund it.").assert_exit(exit::WAITING);
    let cancelled = sandbox.on_thread("cancel").assert_exit(exit::STOPPED);
    assert_eq!(cancelled.json()["status"], "cancelled");

    assert_eq!(sandbox.read("refunds.log"), "");
}

#[test]
fn reassigning_to_an_unknown_agent_lists_the_known_ones() {
    let sandbox = Sandbox::starter();
    sandbox.send(BILLING_QUESTION).assert_success();

    let refusal = sandbox.on_thread("reassign nobody");

    refusal
        .assert_exit(exit::FAILURE)
        .assert_stderr_has("`desk`");
}

#[test]
fn a_person_takes_over_and_gives_the_thread_back() {
    let sandbox = Sandbox::starter();
    sandbox.send(BILLING_QUESTION).assert_success();

    sandbox.on_thread("reassign desk").assert_success();
    let unanswered = sandbox.send("Hello?").assert_exit(exit::WAITING);
    assert_eq!(unanswered.json()["status"], "with_human");
    let waiting = sandbox.handover("threads list --status with_human --json");
    assert_eq!(waiting.json()["threads"][0]["id"], "t");

    let replied = sandbox
        .on_thread("reply 'I am on it.' --to billing")
        .assert_success();
    assert_eq!(replied.json()["agent"], "billing");
    sandbox
        .handover("threads show t --agent billing")
        .assert_stdout_has("a person, to the user] I am on it.");
}

#[test]
fn chat_names_the_speaker_asks_for_approval_and_outlives_an_error() {
    let typed_lines = "\
        Hello\n\
        /to nobody\n\
        Refund it.\n\
        yes, but only half\n\
        n not today\n\
        Refund it.\n\
        y\n";

    let chat = Sandbox::starter()
        .command("chat team.toml")
        .finish_with_input(typed_lines)
        .assert_success();

    let answers: Vec<&str> = chat
        .stdout
        .lines()
        .filter_map(|line| line.rsplit_once("> "))
        .map(|(_label, answer)| answer)
        .collect();
    assert_contains(answers[1], "needs a person's approval");
    assert_eq!(answers[2], "The refund did not go through.");
    assert_eq!(answers[4], "Done: ch_302 is refunded.");
    chat.assert_stdout_has("triage> Hello!")
        .assert_stdout_has("billing> Done")
        .assert_stderr_has("no agent `nobody`")
        .assert_stderr_has("not today");
}

#[test]
fn an_exported_thread_imports_whole_and_a_deleted_one_is_gone() {
    let sandbox = Sandbox::starter();
    sandbox.send("Refund it.").assert_exit(exit::WAITING);
    let log = sandbox.handover("threads export t").assert_success().stdout;

    sandbox.handover("threads delete t").assert_success();
    sandbox
        .handover("threads show t")
        .assert_exit(exit::FAILURE)
        .assert_stderr_has("no thread `t`");

    let saved_on_windows = format!("\u{feff}{}\r\n", log.replace('\n', "\r\n"));
    sandbox
        .command("threads import t -")
        .finish_with_input(&saved_on_windows)
        .assert_success();
    assert_eq!(sandbox.handover("threads export t").stdout, log);
    sandbox.on_thread("approve").assert_success();
}

#[tokio::test]
async fn a_transcript_marks_what_was_taken_back_and_what_was_cut_off() {
    let sandbox = Sandbox::starter();
    seeds::add_edited_thread(&sandbox).await;
    seeds::add_cut_thread(&sandbox).await;

    sandbox
        .handover("threads show edited")
        .assert_stdout_has("user> Hello")
        .assert_stdout_has("user (taken back)> My invoice for March?")
        .assert_stdout_has("billing (taken back)> Here is what")
        .assert_stdout_has("the user took back run")
        .assert_stdout_has("user> My invoice for April?");
    sandbox
        .handover("threads show cut")
        .assert_stdout_has("triage (cut off)> Our plans are");
}

#[test]
fn an_error_before_any_run_has_the_shape_of_an_outcome_and_leaves_no_store() {
    let sandbox = Sandbox::starter();

    let outcome = sandbox
        .on_thread("resume")
        .assert_exit(exit::FAILURE)
        .json();

    assert_eq!(outcome["status"], "failed");
    assert_eq!(outcome["error"]["code"], "unknown_thread");
    assert!(outcome["error"]["hint"].is_string());
    assert!(!sandbox.path(".handover").exists());
}

#[test]
fn a_bad_option_is_explained_and_has_its_exit_status() {
    let sandbox = Sandbox::starter();
    let cases = [
        ("--context {", exit::USAGE, "not JSON"),
        ("--attach absent.png", exit::USAGE, "absent.png"),
        ("--attach /dev/zero", exit::FAILURE, "20 MiB"),
        ("--model gpt", exit::USAGE, "provider/model"),
        ("--model openai/gpt", exit::FAILURE, "OPENAI_API_KEY"),
    ];

    for (option, status, explanation) in cases {
        sandbox
            .handover(&format!("run team.toml Hi. {option}"))
            .assert_exit(status)
            .assert_stderr_has(explanation);
    }
}

#[test]
fn a_run_that_reaches_its_turn_limit_exits_as_stopped() {
    Sandbox::starter()
        .handover(&format!("run team.toml '{BILLING_QUESTION}' --max-turns 1"))
        .assert_exit(exit::STOPPED);
}

#[test]
fn init_overwrites_nothing() {
    Sandbox::starter()
        .handover("init")
        .assert_exit(exit::FAILURE)
        .assert_stderr_has("already exists");
}

#[test]
fn control_codes_never_reach_the_terminal_and_json_keeps_them() {
    let message = "a\x1b[2J\x07\r\u{9b}\u{202e}b";
    let control_codes = ['\x1b', '\x07', '\r', '\u{9b}', '\u{202e}'];
    let sandbox = Sandbox::starter();
    sandbox.write("script.toml", "[[reply]]\nsay = '{{ message }}'");

    let as_text = sandbox
        .command("run team.toml --thread t")
        .arg(message)
        .finish();
    let shown = sandbox.handover("threads show t");
    let exported = sandbox.handover("threads export t");
    let as_json = sandbox.send(message);

    for output in [&as_text, &shown, &exported, &as_json] {
        assert!(!output.stdout.contains(control_codes), "{output:?}");
        assert!(!output.stderr.contains(control_codes), "{output:?}");
    }
    assert_eq!(as_json.json()["output"], message);
}

#[test]
fn the_command_to_go_on_with_can_be_pasted() {
    let sandbox = Sandbox::starter();
    let suspended = sandbox
        .handover("run team.toml 'Refund me.' '--thread=-a b;c' --model script:script.toml")
        .assert_exit(exit::WAITING);

    let (_trace, advice) = suspended.stderr.split_once("to go on: handover").unwrap();
    let arguments = advice.replace("[--deny]", "");
    let pasted = sandbox.shell(&format!("{BINARY} {arguments}")).finish();

    assert_contains(&arguments, "--model");
    pasted.assert_success();
}

#[test]
fn init_writes_the_schema_for_editors() {
    let sandbox = Sandbox::starter();

    let schema = sandbox.handover("schema").assert_success().stdout;

    let team = sandbox.read("team.toml");
    assert!(team.starts_with("#:schema ./team.schema.json\n"), "{team}");
    assert_eq!(sandbox.read("team.schema.json"), schema);
}

#[test]
fn bash_completes_a_subcommand() {
    let sandbox = Sandbox::empty();
    let completions = sandbox.handover("completions bash").assert_success().stdout;
    sandbox.write("completions", &completions);
    let press_tab = "
        source completions
        COMP_WORDS=(handover app)
        COMP_CWORD=1
        _handover handover app handover
        echo $COMPREPLY
    ";

    let completed = sandbox.program("bash").args(["-c", press_tab]).finish();

    assert_eq!(completed.stdout, "approve\n");
}
