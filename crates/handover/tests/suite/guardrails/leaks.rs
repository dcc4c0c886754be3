//! What a guardrail blocks or masks is left nowhere.
//!
//! Each text that must be kept out holds a marker from `zq1` to `zq8`, which is then searched for.

use std::fs::{self, File};
use std::path::Path;

use handover::{Attachment, Finish, Outcome, Reply, Status, Store, Tracer};
use serde_json::json;

use super::{all_masks, deny};
use crate::support::{Scenario, say, transfer};

/// The user's messages, each with the status that its run ends in.
const MESSAGES: [(&str, Status); 5] = [
    ("zq1 is forbidden", Status::Blocked),
    ("I am zq2@example.com", Status::Completed),
    ("More.", Status::Failed),
    ("A bug.", Status::Blocked),
    ("Thanks.", Status::Completed),
];

fn with_reasoning(mut reply: Reply) -> Reply {
    let reasoning = json!({"stamp": "s", "native": "I think of zq6"});
    reply.message.reasoning = serde_json::from_value(reasoning).unwrap();
    reply
}

fn cut_off(mut reply: Reply) -> Reply {
    reply.finish = Finish::Length;
    reply
}

/// Creates a scenario whose models put markers in text, arguments and reasoning.
fn with_leaky_models() -> Scenario {
    let masks = all_masks();
    let forbidden = deny("forbidden");
    let billing_replies = [
        with_reasoning(say("Asking zq3@example.com now.").and_call("lookup_invoice", "")),
        say("Done, zq4@example.com"),
        cut_off(say("Write to zq7@exam")),
        transfer("technical"),
        say("Bye."),
    ];
    let technical_reply = say("zq5 is forbidden").and_call("nothing", r#"{"a": "zq5"}"#);

    Scenario::new()
        .agent("triage", |triage| {
            triage
                .input_guardrail(masks.clone())
                .input_guardrail(forbidden.clone())
                .output_guardrail(masks)
        })
        .agent("technical", |agent| agent.output_guardrail(forbidden))
        .agent("billing", |billing| billing.handoff("technical"))
        .billing(billing_replies)
        .replies("technical", [with_reasoning(technical_reply)])
}

/// Sends a message with a key and a marked file, and appends the run's trace to `trace`.
async fn send_traced(scenario: &Scenario, text: &str, key: &str, trace: &File) -> Outcome {
    let file = Attachment::bytes("a.txt", "text/plain", b"cc zq8@example.com");
    let run = scenario.thread().send(text).attach(file).key(key);
    let tracer = Tracer::new(trace.try_clone().unwrap());
    let run = scenario
        .watch(run)
        .on_event(move |event| tracer.show(event));

    match run.await {
        Ok(outcome) => outcome,
        Err(error) => error.outcome().unwrap().clone(),
    }
}

/// Returns the bytes of all files in a folder as one text.
fn read_all_files(folder: &Path) -> String {
    let mut bytes = Vec::new();
    for entry in fs::read_dir(folder).unwrap() {
        let path = entry.unwrap().path();
        bytes.extend(fs::read(path).unwrap());
    }
    String::from_utf8_lossy(&bytes).into_owned()
}

#[tokio::test]
async fn what_is_blocked_or_masked_is_in_no_event_trace_database_or_later_request() {
    let folder = tempfile::tempdir().unwrap();
    let trace = tempfile::NamedTempFile::new().unwrap();
    let mut scenario = with_leaky_models();
    scenario.store = Store::sqlite(folder.path().join("threads.db")).unwrap();

    let mut outcomes = Vec::new();
    for (index, (text, status)) in MESSAGES.into_iter().enumerate() {
        let key = index.to_string();
        let outcome = send_traced(&scenario, text, &key, trace.as_file()).await;
        assert_eq!(outcome.status, status, "{text}");
        outcomes.push(outcome);
    }

    let database = read_all_files(folder.path());
    assert!(
        database.contains("I am [email]"),
        "the search can see into the database"
    );
    let places = [
        ("outcomes", format!("{outcomes:?}")),
        ("events", format!("{:?}", scenario.events())),
        ("requests", format!("{:?}", scenario.script.requests())),
        ("trace", fs::read_to_string(trace.path()).unwrap()),
        ("database", database),
    ];
    for (place, contents) in places {
        for number in 1..=8 {
            let marker = format!("zq{number}");
            assert!(!contents.contains(&marker), "{marker} is in the {place}");
        }
    }
}
