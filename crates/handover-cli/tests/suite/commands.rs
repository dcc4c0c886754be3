//! Each command, its output and its exit status.

use serde_json::json;

use crate::sandbox::*;

const QUESTION: &str = "I was charged twice for March.";

#[test]
fn the_answer_goes_to_stdout_and_the_trace_to_stderr() {
    let run = Sandbox::new()
        .handover(&["run", "team.toml", QUESTION])
        .exits(0);
    assert_eq!(
        run.stdout,
        "Here is what you were charged:\nMarch: 49.00 USD (ch_301)\nMarch: 49.00 USD (ch_302)\n"
    );
    let run = run
        .complains("scripted")
        .complains("handoff triage ⇒ billing")
        .complains(r#"lookup_invoice {"month":"March"}"#);
    let last = run.stderr.lines().last().unwrap();
    assert!(
        last.starts_with("completed · 3 turns · 0 tokens") && last.ends_with("triage → billing"),
        "{last}"
    );
}

#[test]
fn a_new_process_goes_on_with_the_specialist() {
    let it = Sandbox::new();
    assert_eq!(
        it.send(QUESTION).exits(0).json()["path"],
        json!(["triage", "billing"])
    );
    let events = it
        .with_input(
            &["run", "team.toml", "-", "--thread", "t", "--events"],
            "\u{feff}And April?\r\n",
        )
        .events();
    assert!(
        events[0]["message"] == "And April?"
            && events.iter().all(|event| event["agent"] == "billing")
    );
    assert!(
        events
            .iter()
            .filter_map(|it| it["text"].as_str().filter(|_| it["type"] == "text.delta"))
            .collect::<String>()
            .contains("ch_401")
    );
}

#[test]
fn a_refund_waits_for_approval_and_a_keyed_resend_prints_the_answer_again() {
    let it = Sandbox::new();
    let send = || {
        it.handover(&[
            "run",
            "team.toml",
            "Refund it.",
            "--thread",
            "t",
            "--key",
            "k",
        ])
    };
    send()
        .exits(3)
        .complains("handover approve team.toml --thread t");
    assert_eq!(it.send("Well?").exits(1).json()["error"]["code"], "busy");
    assert_eq!(
        it.on_thread("approve", &["--call", "x"]).exits(1).json()["error"]["code"],
        "not_pending"
    );
    it.on_thread("approve", &["--by", "ops"]).exits(0);
    assert_eq!(send().exits(0).stdout, "Done: ch_302 is refunded.\n");
    assert_eq!(it.read("refunds.log").lines().count(), 1);
    assert!(
        it.handover(&["threads", "show", "t"])
            .stdout
            .contains("approved by ops")
    );
}

#[test]
fn a_refund_that_is_denied_or_cancelled_is_not_paid() {
    let it = Sandbox::new();
    it.send("Refund it.").exits(3);
    assert_eq!(
        it.on_thread("approve", &["--deny", "--reason", "no"])
            .exits(0)
            .json()["output"],
        "The refund did not go through."
    );
    it.send("Refund it.").exits(3);
    assert_eq!(
        it.on_thread("cancel", &[]).exits(4).json()["status"],
        "cancelled"
    );
    assert_eq!(it.read("refunds.log"), "");
}

#[test]
fn a_person_takes_over_and_gives_the_thread_back() {
    let it = Sandbox::new();
    it.send(QUESTION).exits(0);
    it.on_thread("reassign", &["nobody"])
        .exits(1)
        .complains("`desk`");
    it.on_thread("reassign", &["desk"]).exits(0);
    assert_eq!(it.send("Hello?").exits(3).json()["status"], "with_human");
    assert_eq!(
        it.handover(&["threads", "list", "--status", "with_human", "--json"])
            .json()["threads"][0]["id"],
        "t"
    );
    assert_eq!(
        it.on_thread("reply", &["I am on it.", "--to", "billing"])
            .exits(0)
            .json()["agent"],
        "billing"
    );
    assert!(
        it.handover(&["threads", "show", "t", "--agent", "billing"])
            .stdout
            .contains("a person, to the user] I am on it.")
    );
}

#[test]
fn chat_names_the_speaker_asks_for_approval_and_outlives_an_error() {
    let it = Sandbox::new();
    let chat = it
        .with_input(
            &["chat", "team.toml"],
            "Hello\n/to nobody\nRefund it.\nyes, but only half\nn not today\nRefund it.\ny\n",
        )
        .exits(0);
    let said: Vec<_> = chat
        .stdout
        .lines()
        .filter_map(|line| line.rsplit_once("> ").map(|(_, text)| text))
        .collect();
    assert_eq!(
        said[1..3],
        [
            "The refund did not go through.",
            "Done: ch_302 is refunded."
        ]
    );
    assert!(chat.stdout.contains("triage> Hello!") && chat.stdout.contains("billing> Done"));
    chat.complains("no agent `nobody`").complains("not today");
}

#[test]
fn an_exported_thread_imports_whole_and_a_deleted_one_is_gone() {
    let it = Sandbox::new();
    it.send("Refund it.").exits(3);
    let log = it.handover(&["threads", "export", "t"]).exits(0).stdout;
    it.handover(&["threads", "delete", "t"]).exits(0);
    it.handover(&["threads", "show", "t"])
        .exits(1)
        .complains("no thread `t`");

    it.with_input(
        &["threads", "import", "t", "-"],
        &format!("\u{feff}{}\r\n", log.replace('\n', "\r\n")),
    )
    .exits(0);
    assert_eq!(it.handover(&["threads", "export", "t"]).stdout, log);
    it.on_thread("approve", &[]).exits(0);
}

#[test]
fn an_error_before_any_run_has_the_shape_of_an_outcome_and_leaves_no_store() {
    let it = Sandbox::new();
    let failure = it.on_thread("resume", &[]).exits(1).json();
    assert_eq!(
        (&failure["status"], &failure["error"]["code"]),
        (&json!("failed"), &json!("unknown_thread"))
    );
    assert!(failure["error"]["hint"].is_string() && !it.path(".handover").exists());

    it.handover(&["run", "team.toml", "Hi.", "--context", "{"])
        .exits(2)
        .complains("not JSON");
    it.handover(&["run", "team.toml", "Hi.", "--attach", "absent.png"])
        .exits(2)
        .complains("absent.png");
    it.handover(&["run", "team.toml", "Hi.", "--attach", "/dev/zero"])
        .exits(1)
        .complains("20 MiB");
    it.handover(&["run", "team.toml", "Hi.", "--model", "gpt"])
        .exits(2)
        .complains("provider/model");
    it.handover(&["run", "team.toml", "Hi.", "--model", "openai/gpt"])
        .exits(1)
        .complains("OPENAI_API_KEY");
    it.handover(&["run", "team.toml", QUESTION, "--max-turns", "1"])
        .exits(4);
    it.handover(&["init"]).exits(1).complains("already exists");
}

#[test]
fn control_codes_never_reach_the_terminal_and_json_keeps_them() {
    let (it, hostile) = (Sandbox::new(), "a\x1b[2J\x07\r\u{9b}\u{202e}b");
    it.write("script.toml", "[[reply]]\nsay = '{{ message }}'");
    let outputs = [
        it.handover(&["run", "team.toml", hostile, "--thread", "t"]),
        it.handover(&["threads", "show", "t"]),
        it.handover(&["threads", "export", "t"]),
        it.send(hostile),
    ];
    assert!(outputs.iter().all(|it| {
        !format!("{}{}", it.stdout, it.stderr)
            .contains(['\x1b', '\x07', '\r', '\u{9b}', '\u{202e}'])
    }));
    assert_eq!(outputs[3].json()["output"], hostile);
}

#[test]
fn the_command_to_go_on_with_can_be_pasted() {
    let it = Sandbox::new();
    let run = it
        .handover(&[
            "run",
            "team.toml",
            "Refund me.",
            "--thread=-a b;c",
            "--model",
            "script:script.toml",
        ])
        .exits(3);
    let command = run
        .stderr
        .split_once("to go on: handover")
        .unwrap()
        .1
        .replace("[--deny]", "");
    assert!(command.contains("--model"));
    finish(
        it.program("sh", &["-c", &format!("{BINARY} {command}")])
            .spawn()
            .unwrap(),
    )
    .exits(0);
}
