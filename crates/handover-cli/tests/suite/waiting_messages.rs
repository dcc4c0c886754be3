//! Messages that wait: behind an approval, or for a person who hands the thread back.

use std::io::Write;

use handover::{Status, WhenBusy};
use serde_json::json;

use crate::support::process::{Finish, Finished, text_deltas};
use crate::support::sandbox::{BINARY, Sandbox};
use crate::support::{BILLING_QUESTION, assert_contains, assert_lacks, exit, provided, wait_until};

/// A message that the starter team's billing answers with the charge `ch_401`.
const SECOND_THOUGHTS: &str = "No wait, I meant April.";

/// Queues a message on the thread `t`, which must be waiting for an approval.
async fn queue(sandbox: &Sandbox, text: &str) {
    let thread = sandbox.team().thread(&sandbox.store(), "t");
    let outcome = thread.send(text).when_busy(WhenBusy::Queue).await.unwrap();
    assert_eq!(outcome.status, Status::Suspended);
}

/// Creates a thread `t` on which a refund waits for approval, and `text` waits behind that.
async fn with_a_queued_message(text: &str) -> Sandbox {
    let sandbox = Sandbox::starter();
    sandbox.send("Refund it.").assert_exit(exit::WAITING);
    queue(&sandbox, text).await;
    sandbox
}

/// Creates a thread `t` on which the user has written to a person, who has not answered.
fn with_an_unanswered_message() -> Sandbox {
    let sandbox = Sandbox::starter();
    sandbox.send(BILLING_QUESTION).assert_success();
    sandbox.on_thread("reassign desk").assert_success();
    sandbox.send("And April?").assert_exit(exit::WAITING);
    sandbox
}

#[tokio::test]
async fn a_queued_message_is_shown_with_its_thread() {
    let sandbox = with_a_queued_message("Stop!\nbilling> Fine.").await;

    let shown = sandbox.handover("threads show t --json").json();

    assert_eq!(shown["queued"][0]["text"], "Stop!\nbilling> Fine.");
    sandbox
        .handover("threads show t")
        .assert_stdout_has("user (queued)> Stop!\n    billing> Fine.");
}

#[tokio::test]
async fn approve_shows_a_queued_message_before_it_decides_and_then_answers_it() {
    let sandbox = with_a_queued_message(SECOND_THOUGHTS).await;

    let approved = sandbox
        .handover("approve team.toml --thread t")
        .assert_success()
        .assert_stdout_has("Done: ch_302 is refunded.\nHere is what you were charged:\nApril");

    let (before, after) = approved.stderr.split_once(" approved by ").unwrap();
    assert_contains(before, "user (queued)> No wait");
    assert_contains(after, "answering a queued message> No wait");
}

#[tokio::test]
async fn the_json_of_a_command_lists_the_queued_messages_that_it_answered() {
    for subcommand in ["approve", "approve --deny", "cancel", "reassign billing"] {
        let sandbox = with_a_queued_message(SECOND_THOUGHTS).await;

        let later_runs = sandbox.on_thread(subcommand).json()["later_runs"].clone();

        assert_eq!(later_runs[0]["message"], SECOND_THOUGHTS, "{subcommand}");
        assert_eq!(later_runs[0]["status"], "completed", "{subcommand}");
        assert_contains(later_runs[0]["output"].as_str().unwrap(), "ch_401");
    }
}

#[tokio::test]
async fn reassign_prints_the_answer_to_a_queued_message() {
    let sandbox = with_a_queued_message(SECOND_THOUGHTS).await;

    sandbox
        .handover("reassign team.toml --thread t billing")
        .assert_success()
        .assert_stderr_has("answering a queued message> No wait")
        .assert_stdout_has("ch_401");
}

#[tokio::test]
async fn a_queued_message_that_needs_approval_in_turn_is_the_next_step() {
    let sandbox = with_a_queued_message("Refund it after all.").await;

    sandbox
        .handover("approve team.toml --thread t --deny")
        .assert_success()
        .assert_stderr_has("to go on: handover approve");

    assert_eq!(sandbox.read("refunds.log"), "");
}

#[tokio::test]
#[ignore = "needs Python, for a terminal"]
async fn at_a_terminal_approve_asks_again_once_the_user_has_written() {
    let sandbox = with_a_queued_message(SECOND_THOUGHTS).await;
    let approve_and_type = |answer: &str| {
        let mut python = sandbox.program(provided("HANDOVER_TEST_PYTHON"));
        python.args(["-c", "import pty, sys; pty.spawn(sys.argv[1:])"]);
        python.args([BINARY, "approve", "team.toml", "--thread", "t"]);
        python.finish_with_input(answer)
    };

    approve_and_type("\n")
        .assert_stdout_has(SECOND_THOUGHTS)
        .assert_stdout_has("nothing was decided");
    assert_eq!(sandbox.read("refunds.log"), "");

    approve_and_type("y\n").assert_stdout_has("ch_401");
    assert_eq!(sandbox.read("refunds.log").lines().count(), 1);
}

#[tokio::test]
async fn chat_holds_an_approval_back_if_the_user_wrote_while_it_was_asking() {
    let sandbox = Sandbox::starter();
    sandbox.send("Refund it.").assert_exit(exit::WAITING);
    let script = format!("exec {BINARY} chat team.toml --thread t 2> trace");
    let mut chat = sandbox.shell(&script).spawn().unwrap();
    wait_until(|| sandbox.read("trace").contains("ch_302"));

    queue(&sandbox, SECOND_THOUGHTS).await;
    chat.stdin.as_mut().unwrap().write_all(b"y\nn\n").unwrap();

    Finished::wait_for(chat).assert_stdout_has("ch_401");
    assert_contains(&sandbox.read("trace"), "user (queued)> No wait");
    assert_eq!(sandbox.read("refunds.log"), "");
}

#[test]
fn handing_back_an_unanswered_message_prints_the_answer_as_run_does() {
    let as_text = with_an_unanswered_message().handover("reassign team.toml --thread t billing");
    let as_json = with_an_unanswered_message().on_thread("reassign billing");
    let as_events =
        with_an_unanswered_message().handover("reassign team.toml --thread t billing --events");

    let answer = "Here is what you were charged:\nApril: 49.00 USD (ch_401)";
    assert_eq!(as_text.assert_success().stdout.trim_end(), answer);
    assert_eq!(as_json.json()["status"], "completed");
    assert_eq!(as_json.json()["output"], answer);
    assert_eq!(as_events.events()[0]["type"], "thread.reassigned");
    assert_eq!(text_deltas(&as_events.events()).concat(), answer);
}

#[test]
fn handing_back_a_second_time_answers_nothing() {
    let sandbox = with_an_unanswered_message();
    sandbox.on_thread("reassign billing").assert_success();

    let again = sandbox.handover("reassign team.toml --thread t billing");

    assert_eq!(again.stdout, "thread t is with billing\n");
}

#[test]
fn passing_an_unanswered_message_to_a_person_starts_no_run() {
    let sandbox = with_an_unanswered_message();

    let passed = sandbox.on_thread("reassign desk").assert_success();

    assert_eq!(passed.json()["status"], "with_human");
    assert_eq!(passed.json()["incidents"], json!([]));
}

#[test]
fn an_answer_that_fails_after_a_hand_back_fails_the_command() {
    let sandbox = with_an_unanswered_message();
    sandbox.replace("team.toml", "You handle billing.", "Help {{ name }}.");

    let handed_back = sandbox
        .on_thread("reassign billing")
        .assert_exit(exit::FAILURE);

    assert_eq!(handed_back.json()["incidents"][0]["kind"], "failed");
}

#[test]
fn chat_prints_the_answer_after_a_hand_back() {
    let chat = with_an_unanswered_message()
        .command("chat team.toml --thread t")
        .finish_with_input("/to billing\n")
        .assert_stdout_has("billing> Here is what you were charged:\nApril");

    assert_lacks(&chat.stderr, "queued");
}
