//! The router, `handover eval`, and examples files.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;

use serde_json::{Value, json};

use crate::sandbox::*;

const ROUTES: &str = include_str!("../../../../examples/routed/routes.csv");
const CLEAR: &str = "I was charged twice for March.";

/// The starter team with a router, and with `billing` in place of its plain handoff to billing.
fn routed(billing: &str) -> Sandbox {
    let it = Sandbox::new();
    let router = "[agents.triage]\nrouter = { examples = 'routes.csv', precision = 0.95 }";
    it.write(
        "team.toml",
        &it.read("team.toml")
            .replace("[agents.triage]", router)
            .replacen("\"billing\",", &format!("{billing},"), 1),
    );
    it.write("routes.csv", ROUTES);
    it
}

/// Runs with the real embedding model, which is fetched once for all tests.
fn online(it: &Sandbox, args: &[&str]) -> Finished {
    let mut command = it.command(args);
    command
        .envs(std::env::vars())
        .env_remove("HF_HUB_OFFLINE")
        .env("HANDOVER_CACHE", provided("HANDOVER_TEST_CACHE"));
    finish(command.spawn().unwrap())
}

/// The agent whose model was called first, if any was.
fn first_model(it: &Sandbox, message: &str, more: &[&str]) -> Value {
    online(
        it,
        &[&["run", "team.toml", message, "--json"], more].concat(),
    )
    .json()["steps"][0]["agent"]
        .clone()
}

#[test]
fn without_its_model_the_router_says_so_once_and_triage_routes() {
    let chat = routed("'billing'")
        .with_input(
            &["chat", "team.toml"],
            "Hello there, how are you?\nWhere is my invoice for March?\n",
        )
        .exits(0);
    assert!(
        chat.stdout.contains("ch_301") && chat.stderr.matches("the router is off").count() == 1,
        "{chat:?}"
    );
}

#[test]
fn a_download_with_the_wrong_checksum_is_not_kept() {
    let (it, hub) = (
        routed("'billing'"),
        TcpListener::bind("127.0.0.1:0").unwrap(),
    );
    let mut command = it.command(&["run", "team.toml", CLEAR]);
    let child = command
        .env_remove("HF_HUB_OFFLINE")
        .env(
            "HF_ENDPOINT",
            format!("http://{}", hub.local_addr().unwrap()),
        )
        .spawn()
        .unwrap();
    let mut connection = hub.accept().unwrap().0;
    let head: Vec<_> = BufReader::new(&connection)
        .lines()
        .map(Result::unwrap)
        .take_while(|line| !line.is_empty())
        .collect();
    connection
        .write_all(b"HTTP/1.1 200 OK\r\ncontent-length: 2\r\n\r\n{}")
        .unwrap();
    finish(child).exits(0).complains("checksum");
    let file = head[0].split(' ').nth(1).unwrap().replace("/resolve", "");
    assert!(it.path("cache/models").exists() && !it.path(&format!("cache/models{file}")).exists());
}

#[test]
fn an_unknown_agent_among_the_examples_is_an_error_with_its_row() {
    let it = routed("'billing'");
    it.write(
        "routes.csv",
        "Our routes\r\n\r\ntext,agent\r\n\"two\r\nlines\",billing\r\n\r\nHelp,biling\r\n",
    );
    it.handover(&["check", "team.toml"])
        .exits(2)
        .complains("row 7: `biling`");
    it.write("routes.csv", "text,agent\nHi, there,none\n");
    it.handover(&["check", "team.toml"])
        .exits(2)
        .complains("row 2 has more cells");
    it.write(
        "routes.csv",
        "text,agent\n\"My invoice,billing\nA crash,technical\n\"Hi\",none\n",
    );
    it.handover(&["check", "team.toml"])
        .exits(2)
        .complains("row 2 has a double quote");
    it.write("routes.csv", ROUTES);
    it.handover(&["check", "team.toml"])
        .exits(0)
        .complains("no examples for `desk`");
    it.handover(&["eval", "team.toml", "routes.csv", "--router-only"])
        .exits(1)
        .complains("no router that can route");
}

#[test]
fn eval_measures_the_model_on_cases_as_spreadsheets_save_them_and_runs_no_tool() {
    let it = Sandbox::new();
    let clean = "text,agent\n\"Refund it, now\",billing\nA person please,desk\nHello,none\nIt is slow,technical\n";
    let saved = "\u{feff}Cases;;\r\n;;\r\nId;AGENT ;Text\r\n1;Billing;Refund it, now\r\n;;\r\n2;desk;A person please\r\n3;None;Hello\r\n4; technical;It is slow";
    let row = |text, expected, got: Option<&str>| json!({"text": text, "expected": expected, "got": got, "by": got.map(|_| "model")});
    let rows = json!([
        row("Refund it, now", "billing", Some("billing")),
        row("A person please", "desk", Some("desk")),
        row("Hello", "none", None),
        row("It is slow", "technical", None)
    ]);
    for cases in [clean, saved] {
        it.write("cases.csv", cases);
        let report = it
            .handover(&[
                "eval",
                "team.toml",
                "cases.csv",
                "--json",
                "--min-accuracy",
                "0.75",
            ])
            .exits(0)
            .json();
        assert_eq!(
            (&report["rows"], &report["accuracy"]),
            (&rows, &json!(0.75))
        );
    }
    let text = it
        .handover(&["eval", "team.toml", "cases.csv", "--min-accuracy", "0.8"])
        .exits(1)
        .stdout;
    assert!(
        text.contains("accuracy 75.0%") && text.contains("technical went to none: It is slow"),
        "{text}"
    );
    assert!(!it.path(".handover").exists());

    let it = Sandbox::with_tools(
        &["t"],
        "tools = ['t']\n[tools.t]\ncommand = ['touch', 'ran']\napproval = true",
    );
    it.write("cases.csv", "text,agent\nt,none");
    it.handover(&["eval", "team.toml", "cases.csv", "--min-accuracy", "1"])
        .exits(0);
    assert!(!it.path("ran").exists());
}

#[test]
fn past_routing_exports_as_examples_without_follow_ups_or_formulas() {
    let it = Sandbox::new();
    for message in [
        "=1+1",
        "And you?",
        "Where is my invoice, \"friend\"?",
        "What about April, my good friend?",
    ] {
        it.send(message).exits(0);
    }
    it.handover(&[
        "run",
        "team.toml",
        "Chosen by the caller",
        "--to",
        "technical",
    ])
    .exits(0);
    let csv = it.handover(&["threads", "examples"]).exits(0).stdout;
    assert_eq!(
        csv,
        "text,agent\n\"'=1+1\",\"none\"\n\"Where is my invoice, \"\"friend\"\"?\",\"billing\"\n"
    );
    it.write("cases.csv", &csv);
    assert_eq!(
        it.handover(&["eval", "team.toml", "cases.csv", "--json"])
            .json()["rows"][0]["text"],
        "=1+1"
    );
}

#[test]
#[ignore = "downloads the embedding model"]
fn a_clear_case_is_an_ordinary_transfer_with_no_triage_call() {
    let it = routed("{ to = 'billing', approval = true, note = 'Be kind.' }");
    assert_eq!(first_model(&it, CLEAR, &["--thread", "t"]), Value::Null);
    let events = online(&it, &["approve", "team.toml", "--thread", "t", "--events"])
        .exits(0)
        .events();
    let handoff = events
        .iter()
        .find(|event| event["type"] == "handoff.start")
        .unwrap();
    assert!(
        handoff["by"] == "router" && handoff["confidence"].as_f64() >= Some(0.95),
        "{handoff}"
    );
    assert!(
        it.handover(&["threads", "show", "t", "--agent", "billing"])
            .stdout
            .contains("Be kind.")
    );
    assert_eq!(
        it.handover(&["threads", "examples"]).stdout,
        "text,agent\n",
        "it does not learn from itself"
    );
}

#[test]
#[ignore = "downloads the embedding model"]
fn what_it_cannot_judge_is_left_to_the_model() {
    let it = routed("'billing'");
    assert_eq!(first_model(&it, CLEAR, &[]), "billing");
    assert_eq!(
        first_model(&it, "The app shows an error when I open a report", &[]),
        "technical"
    );
    let two_topics = [
        "I can't log in and my payment failed",
        "I was charged twice for March. App crashes.",
        "I was charged twice for March, and I want a refund of the second charge. Also the app crashes.",
    ];
    for message in
        two_topics
            .into_iter()
            .chain(["What is the capital of Peru?", "???", &CLEAR.repeat(30)])
    {
        assert_eq!(first_model(&it, message, &[]), "triage", "{message}");
    }
    assert_eq!(
        first_model(&it, CLEAR, &["--attach", "invoices.csv"]),
        "triage"
    );
    online(&it, &["run", "team.toml", CLEAR, "--max-handoffs", "0"])
        .complains("refused: max_handoffs");
    it.send("Hello").exits(0);
    assert_eq!(
        first_model(&it, "And the invoice?", &["--thread", "t"]),
        "triage"
    );
    for edge in [
        "{ to = 'billing', when = 'pro' }",
        "{ to = 'billing', input = {} }",
    ] {
        assert_eq!(first_model(&routed(edge), CLEAR, &[]), "triage");
    }
}

#[test]
#[ignore = "downloads the embedding model"]
fn changed_examples_are_learned_anew_and_too_few_route_nothing() {
    let it = routed("'billing'");
    it.write(
        "routes.csv",
        &ROUTES
            .replace(",technical", ",desk")
            .replace(",billing", ",technical"),
    );
    assert_eq!(first_model(&it, CLEAR, &[]), "technical");
    it.write(
        "routes.csv",
        &ROUTES.lines().step_by(4).collect::<Vec<_>>().join("\n"),
    );
    let run = online(&it, &["run", "team.toml", CLEAR, "--json"])
        .complains("too few examples")
        .complains("threads examples");
    assert_eq!(run.json()["steps"][0]["agent"], "triage");
}

#[test]
#[ignore = "downloads the embedding model, and reads outside data"]
fn the_precision_asked_for_holds_on_clinc150() {
    let (it, data) = (
        Sandbox::empty(),
        provided("HANDOVER_TEST_DATA") + "/data/clinc150",
    );
    let train = std::fs::read_to_string(format!("{data}/train.csv")).unwrap();
    let rows = train
        .lines()
        .enumerate()
        .filter(|(index, line)| index % 5 == 0 || line.ends_with(",none,oos"));
    it.write(
        "routes.csv",
        &rows.map(|(_, line)| line).collect::<Vec<_>>().join("\n"),
    );
    let agents = [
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
    let others = agents.map(|id| format!("[agents.{id}]\n")).concat();
    it.write(
        "team.toml",
        &format!(
            "model = 'ollama/m'\n[agents.triage]\nhandoffs = {agents:?}\nrouter.examples = 'routes.csv'\n{others}"
        ),
    );

    let report = online(
        &it,
        &[
            "eval",
            "team.toml",
            &format!("{data}/val.csv"),
            "--router-only",
            "--json",
        ],
    )
    .exits(0)
    .json();
    // The file's 100 rows that are out of scope weigh as 18% of the traffic.
    let weight = |row: &Value| {
        if row["expected"] == "none" {
            0.18 / 100.0
        } else {
            0.82 / 3000.0
        }
    };
    let routed = || {
        report["rows"]
            .as_array()
            .unwrap()
            .iter()
            .filter(|row| row["by"] == "router")
    };
    let precision = routed()
        .filter(|row| row["got"] == row["expected"])
        .map(weight)
        .sum::<f64>()
        / routed().map(weight).sum::<f64>();
    assert!(
        precision >= 0.98 && report["router_coverage"].as_f64() >= Some(0.75),
        "{precision} {}",
        report["router_coverage"]
    );
}
