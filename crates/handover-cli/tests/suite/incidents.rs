//! How the command brings incidents before a person, and how that person settles them.

use std::io::Write;
use std::sync::mpsc::{self, Receiver};
use std::time::Duration;

use axum::routing::post;
use axum::{Json, Router};
use serde_json::{Value, json};

use crate::support::http::spawn_server;
use crate::support::process::{Background, Finish};
use crate::support::sandbox::{BINARY, Sandbox};
use crate::support::{assert_contains, assert_lacks, exit};

/// Creates a team whose tool `t` ends as if a wrapper had timed it out.
fn with_an_unreliable_tool() -> Sandbox {
    Sandbox::with_one_tool("command = ['sh', '-c', 'echo $HANDOVER_CALL_KEY > key; exit 124']")
}

/// Creates a team whose runs fail, unless their context has a `name`.
fn with_a_failing_agent() -> Sandbox {
    Sandbox::with_tools(&[], "instructions = 'Help {{ name }}.'")
}

/// Has the sandbox's team notify a new server, and returns the notices that this server gets.
async fn listen_for_notices(sandbox: &Sandbox) -> Receiver<Value> {
    let (sender, notices) = mpsc::channel();
    let receive = move |Json(notice): Json<Value>| async move { sender.send(notice).unwrap() };
    let url = spawn_server(Router::new().route("/", post(receive))).await;

    sandbox.prepend("team.toml", &format!("notify = '{url}'"));
    notices
}

fn open_incidents(sandbox: &Sandbox) -> Value {
    sandbox.handover("threads show t --json").json()["incidents"].clone()
}

#[test]
fn a_completed_run_with_an_unknown_outcome_prints_a_command_that_settles_it() {
    let sandbox = with_an_unreliable_tool();

    let run = sandbox
        .handover("run team.toml t --thread t")
        .assert_success()
        .assert_stderr_has(r#"the outcome of a's call t {"message":"hello"} is unknown"#)
        .assert_stderr_has(&format!("(key {})", sandbox.read("key").trim()));

    let (_trace, advice) = run.stderr.split_once("once dealt with: handover").unwrap();
    let arguments = advice.replace("[--note TEXT]", "--note 'It was paid.' --by ops");
    let pasted = sandbox.shell(&format!("{BINARY} {arguments}")).finish();

    pasted
        .assert_success()
        .assert_stdout_has("settled incident");
    assert_eq!(open_incidents(&sandbox), json!([]));
    sandbox
        .handover("threads show t")
        .assert_stdout_has("settled by ops: It was paid.");
}

#[test]
fn an_incident_is_in_the_outcome_and_in_the_thread() {
    let sandbox = with_an_unreliable_tool();

    let incidents = sandbox.send("t").assert_success().json()["incidents"].clone();

    assert_eq!(incidents[0]["kind"], "unknown_outcome");
    assert_eq!(incidents[0]["arguments"], json!({"message": "hello"}));
    assert_eq!(incidents[0]["key"], sandbox.read("key").trim());
    assert_eq!(open_incidents(&sandbox), incidents);
    sandbox
        .handover("threads show t")
        .assert_stdout_has("is unknown (key");
}

#[test]
fn a_long_number_in_an_incident_keeps_its_digits() {
    let account = "1234567890123456789012345";
    let sandbox = with_an_unreliable_tool();
    sandbox.send("t").assert_success();
    // A script cannot write such a number, since TOML has none.
    let log = sandbox.handover("threads export t").stdout;
    let log = log.replace(r#""message":"hello""#, &format!(r#""account":{account}"#));
    sandbox
        .command("threads import u -")
        .finish_with_input(&log);

    let shown = sandbox.handover("threads show u --json").stdout;

    let (_start, incidents) = shown.split_once(r#""incidents":"#).unwrap();
    let (incidents, _rest) = incidents.split_once(r#""queued":"#).unwrap();
    assert_contains(incidents, account);
}

#[test]
fn the_list_counts_incidents_and_can_be_narrowed_to_them() {
    let sandbox = with_an_unreliable_tool();
    sandbox.handover("run team.toml Hi. --thread calm");
    sandbox.handover("run team.toml t --thread troubled --max-turns 1");

    let all = sandbox.handover("threads list").stdout;
    let narrowed = sandbox.handover("threads list --incidents").stdout;

    let last_cells: Vec<&str> = all
        .lines()
        .flat_map(|row| row.split(' ').next_back())
        .collect();
    assert_eq!(last_cells, ["INCIDENTS", "2", "-"]);
    assert_contains(&narrowed, "troubled");
    assert_lacks(&narrowed, "calm");
}

#[test]
fn settling_one_incident_leaves_the_others_and_cannot_be_done_twice() {
    let sandbox = with_an_unreliable_tool();
    sandbox
        .handover("run team.toml t --thread t --max-turns 1")
        .assert_exit(exit::STOPPED)
        .assert_stderr_has("a used up its turns");
    let first = open_incidents(&sandbox)[0]["id"].clone();
    let settle_first = format!("settle --incident {first}");

    let settled = sandbox.on_thread(&settle_first).assert_success();
    let again = sandbox.on_thread(&settle_first).assert_exit(exit::FAILURE);

    assert_eq!(settled.json()["incidents"][0]["kind"], "turn_limit");
    assert_eq!(again.error_code(), "not_pending");
    let rest = sandbox.handover("settle team.toml --thread t --events");
    assert_eq!(rest.events().len(), 1);
    assert_eq!(rest.events()[0]["type"], "incident.settled");
    assert_eq!(open_incidents(&sandbox), json!([]));
}

#[test]
fn settling_a_thread_that_does_not_exist_leaves_no_store() {
    let sandbox = Sandbox::starter();

    let refusal = sandbox.on_thread("settle").assert_exit(exit::FAILURE);

    assert_eq!(refusal.error_code(), "unknown_thread");
    assert!(!sandbox.path(".handover").exists());
}

#[tokio::test(flavor = "multi_thread")]
async fn a_failed_run_sends_its_notice_before_the_command_exits() {
    let sandbox = with_a_failing_agent();
    let notices = listen_for_notices(&sandbox).await;

    sandbox
        .handover("run team.toml Hi. --thread t")
        .assert_exit(exit::FAILURE)
        .assert_stderr_has("a failed (invalid_context)")
        .assert_stderr_has("to try again: handover resume team.toml --thread t");

    let notice = notices.try_recv().unwrap();
    assert_eq!(notice["incidents"], open_incidents(&sandbox));
    assert_eq!(notice["incidents"][0]["kind"], "failed");
}

#[tokio::test(flavor = "multi_thread")]
async fn chat_sends_the_notice_of_a_failed_run_while_it_is_still_open() {
    let sandbox = with_a_failing_agent();
    let notices = listen_for_notices(&sandbox).await;
    let mut chat = Background::spawn(&mut sandbox.command("chat team.toml --thread t"));

    let keyboard = chat.child.stdin.as_mut().unwrap();
    keyboard.write_all(b"Hi.\n").unwrap();

    let notice = notices.recv_timeout(Duration::from_secs(30)).unwrap();
    assert_eq!(notice["status"], "failed");
}

#[test]
fn chat_tells_of_an_incident_once() {
    let chat = with_an_unreliable_tool()
        .command("chat team.toml")
        .finish_with_input("t\nHi.\n")
        .assert_success();

    assert_eq!(chat.stderr.matches("handover settle").count(), 1);
}

#[tokio::test(flavor = "multi_thread")]
async fn giving_a_thread_to_a_person_sends_a_notice_with_the_teams_name() {
    let sandbox = Sandbox::starter();
    let notices = listen_for_notices(&sandbox).await;
    sandbox.send("Hello").assert_success();

    sandbox.on_thread("reassign desk").assert_success();

    let notice = notices.try_recv().unwrap();
    assert_eq!(notice["status"], "with_human");
    assert_eq!(notice["team"], "team");
}
