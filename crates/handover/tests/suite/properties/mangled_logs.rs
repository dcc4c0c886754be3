//! A caller may hand the engine any log, so no log may make the engine panic.

use std::collections::BTreeSet;

use fastrand::Rng;
use handover::{
    Agent, Code, Error, Finish, Guardrail, Inspection, Message, ModelError, Personal, Record,
    Reply, Request, Script, Store, Team, Thread, Tool, ToolError, Verdict,
};
use handover_core::{Entry, Rejection};
use serde_json::Value;

use crate::random;

const LOGS: u64 = 1200;

/// The number of long conversations, and how often the log of each is mangled.
const CONVERSATIONS: u64 = 60;
const MANGLINGS: u64 = 16;

/// The entries that only an eventful conversation has, by their names in the log.
const RARE_ENTRIES: [&str; 9] = [
    "context_changed",
    "cut_reply_kept",
    "handed_back",
    "history_checked",
    "human_replied",
    "rewound",
    "run_resumed",
    "settled",
    "trim_tried",
];

#[tokio::test]
async fn a_mangled_log_is_refused_or_goes_on_but_never_panics() {
    let mut refused = 0;

    for seed in 0..LOGS {
        let team = random_team(seed);
        let result = team.run("Hi.").await;
        let mut log = random::outcome_of(seed, result).log;
        mangle(seed, &mut log);

        match team.carry(&log) {
            Ok(thread) => go_on_in_every_way(&thread).await,
            Err(_) => refused += 1,
        }
    }

    assert!(refused > 0, "no damage was ever noticed");
}

#[tokio::test]
async fn the_mangled_log_of_an_eventful_conversation_never_causes_a_panic_either() {
    let mut entries = BTreeSet::new();
    let mut carried = 0;

    for seed in 0..CONVERSATIONS {
        let team = eventful_team(seed);
        let log = hold_eventful_conversation(&team).await;
        entries.extend(log.iter().map(|record| name_of(&record.entry)));

        for number in 0..MANGLINGS {
            let mut log = log.clone();
            mangle(seed * MANGLINGS + number, &mut log);
            if let Ok(thread) = team.carry(&log) {
                carried += 1;
                go_on_in_every_way(&thread).await;
            }
        }
    }

    assert!(carried > 200, "only {carried} mangled logs were taken");
    for name in RARE_ENTRIES {
        assert!(entries.contains(name), "no log had `{name}`");
    }
}

#[tokio::test]
async fn a_rare_entry_in_any_place_or_with_any_number_never_causes_a_panic() {
    for seed in 0..CONVERSATIONS {
        let team = eventful_team(seed);
        let log = hold_eventful_conversation(&team).await;
        let mut rng = Rng::with_seed(seed);

        for (index, record) in log.iter().enumerate() {
            if !RARE_ENTRIES.contains(&name_of(&record.entry).as_str()) {
                continue;
            }
            // The log ends with the entry, so that no later one can give the damage away.
            let end = if rng.bool() {
                index
            } else {
                rng.usize(..log.len())
            };
            let mut log = log[..end].to_vec();
            log.push(with_random_numbers(record, &mut rng));
            if let Ok(thread) = team.carry(&log) {
                go_on_in_every_way(&thread).await;
            }
        }
    }
}

/// Creates a random team with a person, a tool whose outcome is unknown, and a picky receiver.
fn eventful_team(seed: u64) -> Team {
    let model = Script::from_fn(move |request| eventful_reply(seed, request));
    let pay = Tool::new("pay", async || {
        Err::<(), _>(ToolError::Unknown("the connection was lost".into()))
    });
    let look = Tool::new("look", async || "found");
    let picky = Guardrail::new("picky", async |inspection: Inspection| {
        if inspection.text == "Rude." {
            return Verdict::block("it is rude");
        }
        Verdict::Allow
    });
    let mask = Guardrail::mask("mask", [Personal::Email]);

    let builder = random::team(seed, model, &[pay, look]).team.extend();
    builder
        .agent(Agent::human("staff"))
        .update("a0", |root| root.handoff("staff"))
        .update("a1", |agent| {
            agent.input_guardrail(picky).input_guardrail(mask)
        })
        .build()
        .unwrap()
}

/// Gives a random reply, unless the user's message asks for a mishap.
fn eventful_reply(seed: u64, request: &Request<'_>) -> Result<Reply, ModelError> {
    match request.question() {
        "Run on." => {
            let mut reply = Reply::say("It all began");
            reply.finish = Finish::Length;
            Ok(reply)
        }
        "Too much." if request.messages.len() > 4 => Err(ModelError {
            rejection: Some(Rejection::TooLong),
            ..Error::new(Code::Provider, "it is too long", "send less").into()
        }),
        "Rude." if request.agent == "a0" => Ok(Reply::transfer("a1")),
        _ => Ok(random::reply(seed, request, "text")),
    }
}

/// Returns the log of a thread on which users and operators did all that they can.
///
/// The model is random, so any of these steps may be refused.
async fn hold_eventful_conversation(team: &Team) -> Vec<Record> {
    let thread = team.thread(&Store::memory(), "t");
    let history = [Message::user("I am ann@example.com.")];
    let _ = thread.send("Hi.").history(history).await;
    let _ = thread.approve().await;
    let _ = thread.settle(&[], None, None).await;

    let _ = thread.reassign("a0").await;
    let _ = thread.send("Run on.").await;
    let _ = thread.send("Too much.").await;
    let _ = thread.reassign("a0").await;
    let context = serde_json::json!({"plan": "free"});
    let _ = thread.send("Rude.").context(&context).await;

    let _ = thread.reassign("staff").await;
    let _ = thread.reply("Hello.", None).await;
    let waiting = thread.send("Anyone?").await.unwrap();
    let _ = thread.hand_back("a0").await;
    let _ = thread.send("Anyone there?").replacing(&waiting.run).await;
    thread.log().await.unwrap()
}

fn name_of(entry: &Entry) -> String {
    let entry = serde_json::to_value(entry).unwrap();
    let mut names = entry.as_object().unwrap().keys();
    names.next().unwrap().clone()
}

/// Replaces each number of a record's entry. Those are positions, which may now point nowhere.
fn with_random_numbers(record: &Record, rng: &mut Rng) -> Record {
    let mut entry = serde_json::to_value(&record.entry).unwrap();
    randomize_numbers(&mut entry, rng);

    let mut record = record.clone();
    record.entry = serde_json::from_value(entry).unwrap();
    record
}

fn randomize_numbers(value: &mut Value, rng: &mut Rng) {
    let parts: Vec<&mut Value> = match value {
        Value::Array(items) => items.iter_mut().collect(),
        Value::Object(fields) => fields.values_mut().collect(),
        Value::Number(number) => {
            let choices = [rng.usize(..40), 1_000, usize::MAX];
            *number = choices[rng.usize(..choices.len())].into();
            return;
        }
        _ => return,
    };
    for part in parts {
        randomize_numbers(part, rng);
    }
}

fn random_team(seed: u64) -> Team {
    let model = Script::from_fn(move |request| Ok(random::reply(seed, request, "text")));
    let look = Tool::new("look", async || "found");
    random::team(seed, model, &[look]).team
}

/// Removes a record, swaps two, repeats one, or cuts the log short.
fn mangle(seed: u64, log: &mut Vec<Record>) {
    let mut rng = Rng::with_seed(seed);
    let position = rng.usize(..log.len());
    let other_position = rng.usize(..log.len());

    match seed % 4 {
        0 => {
            log.remove(position);
        }
        1 => log.swap(position, other_position),
        2 => log.insert(position, log[other_position].clone()),
        _ => log.truncate(position + 1),
    }
}

/// Proves that a thread takes every kind of command without a panic.
///
/// Each of these may return an error, so their results are ignored.
async fn go_on_in_every_way(thread: &Thread) {
    // The observer makes the engine derive events from the records, too.
    let _ = thread.recover().on_event(|_| ()).await;
    let _ = thread.resume().on_event(|_| ()).await;
    let _ = thread.approve().await;
    let _ = thread.settle(&[], None, None).await;
    let _ = thread.send("More.").await;
    let _ = thread.hand_back("a0").await;

    let log = thread.log().await.unwrap_or_default();
    let first_run = log.iter().find_map(|record| match &record.entry {
        Entry::RunStarted(start) => Some(&start.run),
        _ => None,
    });
    if let Some(run) = first_run {
        let _ = thread.send("Again.").replacing(run).await;
    }
}
