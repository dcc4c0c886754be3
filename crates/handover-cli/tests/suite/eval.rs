//! `handover eval`, and the examples that `handover threads examples` exports.

use serde_json::json;

use crate::support::exit;
use crate::support::sandbox::Sandbox;

/// Four cases for the starter team, whose script routes all but the last as they say.
const CASES: &str = "\
    text,agent\n\
    \"Refund it, now\",billing\n\
    A person please,desk\n\
    Hello,none\n\
    It is slow,technical\n";

/// The same cases with a title, empty rows, semicolons, a further column and other spellings.
const CASES_FROM_A_SPREADSHEET: &str = "\
    \u{feff}Cases;;\r\n\
    ;;\r\n\
    Id;AGENT ;Text\r\n\
    1;Billing;Refund it, now\r\n\
    ;;\r\n\
    2;desk;A person please\r\n\
    3;None;Hello\r\n\
    4; technical;It is slow";

#[test]
fn eval_measures_the_model_on_cases_as_spreadsheets_save_them() {
    let sandbox = Sandbox::starter();
    let expected_rows = json!([
        {"text": "Refund it, now", "expected": "billing", "from": null, "got": "billing", "by": "model"},
        {"text": "A person please", "expected": "desk", "from": null, "got": "desk", "by": "model"},
        {"text": "Hello", "expected": "none", "from": null, "got": null, "by": null},
        {"text": "It is slow", "expected": "technical", "from": null, "got": null, "by": null},
    ]);

    for cases in [CASES, CASES_FROM_A_SPREADSHEET] {
        sandbox.write("cases.csv", cases);

        let report = sandbox
            .handover("eval team.toml cases.csv --json --min-accuracy 0.75")
            .assert_success()
            .json();

        assert_eq!(report["rows"], expected_rows);
        assert_eq!(report["accuracy"], 0.75);
    }
    assert!(!sandbox.path(".handover").exists());
}

#[test]
fn eval_fails_below_the_minimum_accuracy_and_lists_the_misroutes() {
    let sandbox = Sandbox::starter();
    sandbox.write("cases.csv", CASES_FROM_A_SPREADSHEET);

    let report = sandbox.handover("eval team.toml cases.csv --min-accuracy 0.8");

    report
        .assert_exit(exit::FAILURE)
        .assert_stdout_has("accuracy 75.0%")
        .assert_stdout_has("technical went to none: It is slow");
    assert!(!sandbox.path(".handover").exists());
}

#[test]
fn eval_starts_each_turn_of_a_conversation_with_the_agent_of_the_turn_before() {
    let sandbox = Sandbox::starter();
    let turns = json!([
        {"text": "Refund it, now", "agent": "Billing", "reply": 7},
        {"text": "Thanks", "agent": "billing"},
        {"text": "Thanks again", "agent": "technical"},
    ]);
    let line = json!({"id": 1, "turns": turns});
    sandbox.write("cases.jsonl", &format!("\u{feff}{line}\r\n\r\n"));

    let report = sandbox
        .handover("eval team.toml cases.jsonl --json")
        .assert_success()
        .json();

    let expected_rows = json!([
        {"text": "Refund it, now", "expected": "billing", "from": null, "got": "billing", "by": "model"},
        {"text": "Thanks", "expected": "billing", "from": "billing", "got": null, "by": null},
        {"text": "Thanks again", "expected": "technical", "from": "billing", "got": null, "by": null},
    ]);
    assert_eq!(report["rows"], expected_rows);
    sandbox
        .handover("eval team.toml cases.jsonl")
        .assert_stdout_has("0 of 1 changes caught, 0 false moves")
        .assert_stdout_has("technical stayed with billing: Thanks again");
}

#[test]
fn a_mistake_in_a_conversation_is_an_error_with_its_row() {
    let good = r#"{"turns": [{"text": "Hi", "agent": "none"}]}"#;
    let mistakes = [
        (
            r#"{"turns": [{"text": "Hi"}]}"#,
            "row 3 is no conversation: missing field `agent`",
        ),
        (
            r#"{"turns": [{"text": " ", "agent": "billing"}]}"#,
            "row 3, turn 1 lacks its text",
        ),
        (
            r#"{"turns": [{"text": "Hi", "agent": "biling"}]}"#,
            "row 3: `biling`",
        ),
        (r#"{"turns": ["#, "row 3 is no conversation"),
    ];
    let sandbox = Sandbox::starter();

    for (line, explanation) in mistakes {
        sandbox.write("cases.jsonl", &format!("{good}\n\n{line}\n"));

        sandbox
            .handover("eval team.toml cases.jsonl")
            .assert_exit(exit::USAGE)
            .assert_stderr_has(explanation);
    }
}

#[test]
fn eval_runs_no_tool() {
    let sandbox = Sandbox::with_one_tool("command = ['touch', 'ran']\napproval = true");
    sandbox.write("cases.csv", "text,agent\nt,none");

    let report = sandbox.handover("eval team.toml cases.csv --min-accuracy 1");

    report.assert_success();
    assert!(!sandbox.path("ran").exists());
}

#[test]
fn past_routing_exports_as_examples_without_follow_ups_or_formulas() {
    let sandbox = Sandbox::starter();
    let conversation = [
        "=1+1",
        "And you?",
        r#"Where is my invoice, "friend"?"#,
        "What about April, my good friend?",
    ];
    for message in conversation {
        sandbox.send(message).assert_success();
    }
    sandbox
        .handover("run team.toml 'Chosen by the caller' --to technical")
        .assert_success();

    let csv = sandbox.handover("threads examples").assert_success().stdout;

    let expected = r#"text,agent
"'=1+1","none"
"Where is my invoice, ""friend""?","billing"
"#;
    assert_eq!(csv, expected);

    // The apostrophe that keeps a spreadsheet from running the formula is dropped on reading.
    sandbox.write("cases.csv", &csv);
    let report = sandbox.handover("eval team.toml cases.csv --json").json();
    assert_eq!(report["rows"][0]["text"], "=1+1");
}
