//! The router in a team file, with and without its embedding model.

use std::collections::BTreeSet;
use std::io::Write;
use std::process::Command;
use std::{env, fs};

use serde_json::Value;

use crate::support::http::{RawServer, read_head};
use crate::support::process::{Finish, Finished};
use crate::support::sandbox::Sandbox;
use crate::support::{BILLING_QUESTION, assert_contains, exit, provided};

/// The examples of the manual's routed team.
const ROUTES: &str = include_str!("../../../../examples/routed/routes.csv");

/// Creates the starter team with a router on its root.
fn routed_team() -> Sandbox {
    let sandbox = Sandbox::starter();
    sandbox.add_to_triage("router = { examples = 'routes.csv', precision = 0.95 }");
    sandbox.write("routes.csv", ROUTES);
    sandbox
}

/// Creates the routed team with `handoff` in place of its plain handoff to billing.
fn routed_team_with_billing_as(handoff: &str) -> Sandbox {
    let sandbox = routed_team();
    sandbox.replace("team.toml", r#""billing","#, &format!("{handoff},"));
    sandbox
}

/// Prepares a command that has the real embedding model, which is fetched once for all tests.
fn with_model(sandbox: &Sandbox, arguments: &str) -> Command {
    let mut command = sandbox.command(arguments);
    command
        .envs(env::vars())
        .env_remove("HF_HUB_OFFLINE")
        .env("HANDOVER_CACHE", provided("HANDOVER_TEST_CACHE"));
    command
}

/// Sends a message with the real embedding model, and with `--json` and these further options.
fn send(sandbox: &Sandbox, message: &str, options: &str) -> Finished {
    let arguments = format!("run team.toml --json {options}");
    with_model(sandbox, &arguments).arg(message).finish()
}

/// Returns the agent whose model was called first, or null if no model was.
///
/// That agent is a specialist if the router decided, and triage if it did not.
fn first_agent(run: &Finished) -> Value {
    run.json()["steps"][0]["agent"].clone()
}

#[test]
fn without_its_model_the_router_says_so_once_and_triage_routes() {
    let typed_lines = "Hello there, how are you?\nWhere is my invoice for March?\n";

    let chat = routed_team()
        .command("chat team.toml")
        .finish_with_input(typed_lines)
        .assert_success();

    assert_contains(&chat.stdout, "ch_301");
    let notices = chat.stderr.matches("the router is off").count();
    assert_eq!(notices, 1, "{chat:?}");
}

#[test]
fn a_download_with_the_wrong_checksum_is_not_kept() {
    let sandbox = routed_team();
    let hub = RawServer::bind();
    let child = sandbox
        .command(&format!("run team.toml '{BILLING_QUESTION}'"))
        .env_remove("HF_HUB_OFFLINE")
        .env("HF_ENDPOINT", hub.url())
        .spawn()
        .unwrap();

    let mut connection = hub.accept();
    let request_head = read_head(&connection);
    let wrong_file = b"HTTP/1.1 200 OK\r\ncontent-length: 2\r\n\r\n{}";
    connection.write_all(wrong_file).unwrap();
    let run = Finished::wait_for(child);

    run.assert_success().assert_stderr_has("checksum");
    let requested_path = request_head[0].split(' ').nth(1).unwrap();
    let cached_path = format!("cache/models{}", requested_path.replace("/resolve", ""));
    assert!(sandbox.path("cache/models").exists());
    assert!(!sandbox.path(&cached_path).exists());
}

#[test]
fn a_failed_download_is_tried_again_and_no_run_waits_for_that() {
    let sandbox = routed_team();
    let hub = RawServer::bind();
    let mut chat = sandbox
        .command("chat team.toml")
        .env_remove("HF_HUB_OFFLINE")
        .env("HF_ENDPOINT", hub.url())
        .spawn()
        .unwrap();

    for _ in 0..2 {
        let mut connection = hub.accept();
        read_head(&connection);
        connection.write_all(b"HTTP/1.1 503 No\r\n\r\n").unwrap();
    }
    let _never_answered = hub.accept();
    writeln!(chat.stdin.as_mut().unwrap(), "{BILLING_QUESTION}").unwrap();
    let chat = Finished::wait_for(chat).assert_success();

    assert_contains(&chat.stdout, "ch_301");
    assert_eq!(chat.stderr.matches("the router is off").count(), 1);
}

#[test]
fn a_mistake_in_the_examples_is_an_error_with_its_row() {
    let unknown_agent =
        "Our routes\r\n\r\ntext,agent\r\n\"two\r\nlines\",billing\r\n\r\nHelp,biling\r\n";
    let unquoted_comma = "text,agent\nHi, there,none\n";
    let unclosed_quote = "text,agent\n\"My invoice,billing\nA crash,technical\n\"Hi\",none\n";
    let cases = [
        (unknown_agent, "row 7: `biling`"),
        (unquoted_comma, "row 2 has more cells"),
        (unclosed_quote, "row 2 has a double quote"),
    ];
    let sandbox = routed_team();

    for (examples, explanation) in cases {
        sandbox.write("routes.csv", examples);

        sandbox
            .handover("check team.toml")
            .assert_exit(exit::USAGE)
            .assert_stderr_has(explanation);
    }
}

#[test]
fn a_router_needs_examples_unless_it_learns() {
    let with_router = |table: &str| {
        let sandbox = Sandbox::starter();
        sandbox.add_to_triage(table);
        sandbox
    };

    with_router("router = { audit = 0.1 }")
        .handover("check team.toml")
        .assert_exit(exit::USAGE)
        .assert_stderr_has("nothing to learn from");

    let sandbox = with_router("router.learn = true");
    let checked = sandbox.handover("check team.toml").assert_success();
    assert!(!checked.stderr.contains("router"), "{checked:?}");
    sandbox
        .send(BILLING_QUESTION)
        .assert_success()
        .assert_stdout_has("ch_301");
}

#[test]
fn check_warns_of_a_handoff_with_no_examples() {
    routed_team()
        .handover("check team.toml")
        .assert_success()
        .assert_stderr_has("no examples for `desk`");
}

#[test]
fn the_router_alone_cannot_be_measured_without_its_model() {
    routed_team()
        .handover("eval team.toml routes.csv --router-only")
        .assert_exit(exit::FAILURE)
        .assert_stderr_has("no router that can route");
}

#[test]
#[ignore = "downloads the embedding model"]
fn a_clear_case_is_an_ordinary_transfer_with_no_triage_call() {
    let handoff = "{ to = 'billing', approval = true, note = 'Be kind.' }";
    let sandbox = routed_team_with_billing_as(handoff);

    let suspended = send(&sandbox, BILLING_QUESTION, "--thread t");
    assert_eq!(first_agent(&suspended), Value::Null);

    let approved = with_model(&sandbox, "approve team.toml --thread t --events").finish();
    let events = approved.assert_success().events();
    let transfer = events
        .iter()
        .find(|event| event["type"] == "handoff.start")
        .unwrap();
    assert_eq!(transfer["by"], "router");
    assert!(
        transfer["confidence"].as_f64().unwrap() >= 0.95,
        "{transfer}"
    );

    sandbox
        .handover("threads show t --agent billing")
        .assert_stdout_has("Be kind.");
    let examples = sandbox.handover("threads examples").stdout;
    assert_eq!(
        examples, "text,agent\n",
        "the router must not learn from itself"
    );
}

#[test]
#[ignore = "downloads the embedding model"]
fn clear_messages_are_routed_and_unclear_ones_are_left_to_the_model() {
    let sandbox = routed_team();
    let very_long = BILLING_QUESTION.repeat(30);
    let cases = [
        (BILLING_QUESTION, "billing"),
        ("The app shows an error when I open a report", "technical"),
        // Each of the next three messages has two topics.
        ("I can't log in and my payment failed", "triage"),
        ("I was charged twice for March. App crashes.", "triage"),
        (
            "I was charged twice for March, and I want a refund of the second charge. \
             Also the app crashes.",
            "triage",
        ),
        ("What is the capital of Peru?", "triage"),
        ("???", "triage"),
        (&very_long, "triage"),
    ];

    for (message, agent) in cases {
        let run = send(&sandbox, message, "");

        assert_eq!(first_agent(&run), agent, "{message}");
    }
}

#[test]
#[ignore = "downloads the embedding model"]
fn attachments_and_follow_ups_are_left_to_the_model() {
    let sandbox = routed_team();

    let with_attachment = send(&sandbox, BILLING_QUESTION, "--attach invoices.csv");
    assert_eq!(first_agent(&with_attachment), "triage");

    sandbox.send("Hello").assert_success();
    let follow_up = send(&sandbox, "And the invoice?", "--thread t");
    assert_eq!(first_agent(&follow_up), "triage");
}

#[test]
#[ignore = "downloads the embedding model"]
fn the_router_keeps_to_the_limit_on_transfers() {
    let sandbox = routed_team();
    let arguments = format!("run team.toml '{BILLING_QUESTION}' --max-handoffs 0");

    let run = with_model(&sandbox, &arguments).finish();

    run.assert_stderr_has("refused: max_handoffs");
}

#[test]
#[ignore = "downloads the embedding model"]
fn a_handoff_that_is_not_offered_or_needs_input_is_left_to_the_model() {
    let handoffs = [
        "{ to = 'billing', when = 'pro' }",
        "{ to = 'billing', input = {} }",
    ];

    for handoff in handoffs {
        let run = send(&routed_team_with_billing_as(handoff), BILLING_QUESTION, "");

        assert_eq!(first_agent(&run), "triage", "{handoff}");
    }
}

#[test]
#[ignore = "downloads the embedding model"]
fn changed_examples_are_learned_anew() {
    let sandbox = routed_team();
    let before = send(&sandbox, BILLING_QUESTION, "");
    let relabelled = ROUTES
        .replace(",technical", ",desk")
        .replace(",billing", ",technical");

    sandbox.write("routes.csv", &relabelled);
    let after = send(&sandbox, BILLING_QUESTION, "");

    assert_eq!(first_agent(&before), "billing");
    assert_eq!(first_agent(&after), "technical");
}

#[test]
#[ignore = "downloads the embedding model"]
fn too_few_examples_route_nothing() {
    let sandbox = routed_team();
    let every_fourth_line: Vec<&str> = ROUTES.lines().step_by(4).collect();
    sandbox.write("routes.csv", &every_fourth_line.join("\n"));

    let run = send(&sandbox, BILLING_QUESTION, "");

    assert_eq!(first_agent(&run), "triage");
    run.assert_stderr_has("too few examples")
        .assert_stderr_has("threads examples");
}

/// Creates a team with an agent for each domain of CLINC150, and a router that learns from a fifth
/// of the training rows and from all of those that are out of scope.
fn clinc150_team(data_folder: &str) -> Sandbox {
    let training_file = fs::read_to_string(format!("{data_folder}/train.csv")).unwrap();
    let mut examples = Vec::new();
    for (index, line) in training_file.lines().enumerate() {
        if index.is_multiple_of(5) || line.ends_with(",none,oos") {
            examples.push(line);
        }
    }

    let domains = [
        "auto_and_commute",
        "banking",
        "credit_cards",
        "home",
        "kitchen_and_dining",
        "meta",
        "small_talk",
        "travel",
        "utility",
        "work",
    ];
    let mut team = format!(
        "
        model = 'ollama/m'
        [agents.triage]
        handoffs = {domains:?}
        router.examples = 'routes.csv'
        "
    );
    for domain in domains {
        team.push_str(&format!("[agents.{domain}]\n"));
    }

    let sandbox = Sandbox::empty();
    sandbox.write("routes.csv", &examples.join("\n"));
    sandbox.write("team.toml", &team);
    sandbox
}

/// Returns the router's precision on CLINC150's validation rows, if 18% of the traffic were out of
/// scope. The file has 100 such rows, and 3,000 that are in scope.
fn weighted_precision(rows: &[Value]) -> f64 {
    let mut routed = 0.0;
    let mut routed_rightly = 0.0;

    for row in rows.iter().filter(|row| row["by"] == "router") {
        let weight = if row["expected"] == "none" {
            0.18 / 100.0
        } else {
            0.82 / 3000.0
        };
        routed += weight;
        if row["got"] == row["expected"] {
            routed_rightly += weight;
        }
    }
    routed_rightly / routed
}

#[test]
#[ignore = "downloads the embedding model, and reads outside data"]
fn the_precision_asked_for_holds_on_clinc150() {
    let data_folder = format!("{}/data/clinc150", provided("HANDOVER_TEST_DATA"));
    let sandbox = clinc150_team(&data_folder);

    let report = with_model(&sandbox, "eval team.toml --router-only --json")
        .arg(format!("{data_folder}/val.csv"))
        .finish()
        .assert_success()
        .json();

    let precision = weighted_precision(report["rows"].as_array().unwrap());
    let coverage = report["router_coverage"].as_f64().unwrap();
    assert!(precision >= 0.98, "the precision is {precision}");
    assert!(coverage >= 0.75, "the coverage is {coverage}");
}

/// Creates a team whose router has the first 300 conversations of a file as its examples.
fn team_for_conversations(path: &str) -> Sandbox {
    let file = fs::read_to_string(path).unwrap();
    let lines: Vec<&str> = file.lines().take(300).collect();
    let mut agents = BTreeSet::new();
    for line in &lines {
        let conversation: Value = serde_json::from_str(line).unwrap();
        for turn in conversation["turns"].as_array().unwrap() {
            agents.insert(turn["agent"].as_str().unwrap().to_owned());
        }
    }

    let mut team = format!(
        "model = 'ollama/m'\n[agents.triage]\nhandoffs = {:?}\nrouter.examples = 'routes.jsonl'\n",
        Vec::from_iter(&agents)
    );
    for agent in agents {
        team.push_str(&format!(
            "[agents.{agent}]\nhandoffs = [{{ to = 'triage', hand_back = true }}]\n"
        ));
    }

    let sandbox = Sandbox::empty();
    sandbox.write("routes.jsonl", &lines.join("\n"));
    sandbox.write("team.toml", &team);
    sandbox
}

#[test]
#[ignore = "downloads the embedding model, and reads outside data"]
fn most_changes_of_topic_are_caught_in_unseen_dialogues() {
    let data_folder = format!("{}/data/sgd", provided("HANDOVER_TEST_DATA"));
    let sandbox = team_for_conversations(&format!("{data_folder}/train.jsonl"));

    let report = with_model(&sandbox, "eval team.toml --router-only --json")
        .arg(format!("{data_folder}/val.jsonl"))
        .finish()
        .assert_success()
        .json();

    let [changes, caught, false_moves] =
        ["changes", "changes_caught", "false_moves"].map(|key| report[key].as_f64().unwrap());
    assert!(
        caught / changes >= 0.65,
        "{caught} of {changes} were caught"
    );
    assert!(
        caught / (caught + false_moves) >= 0.975,
        "{false_moves} moves were false"
    );
}
