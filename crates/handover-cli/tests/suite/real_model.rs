//! Runs against llama.cpp's server with a tiny model.
//!
//! These tests prove the wire formats and not the routing, because that model calls a tool only by
//! imitating earlier calls.

use serde_json::json;

use crate::support::process::{Finish, text_deltas};
use crate::support::sandbox::Sandbox;
use crate::support::{exit, provided};

/// A team with a specialist for each protocol. Each provider is named after its protocol.
const AGENTS: &str = "
    [agents.triage]
    model = 'chat/smollm2'
    instructions = 'Transfer the user.'
    temperature = 0
    max_tokens = 100
    handoffs = [{ to = 'billing', view = 'last_user' }]

    [agents.billing]
    model = 'chat/smollm2'
    instructions = 'Answer in one short sentence.'
    temperature = 0
    max_tokens = 300

    [agents.second]
    model = 'responses/smollm2'
    instructions = 'Answer in one short sentence.'
    temperature = 0
    max_tokens = 300

    [agents.third]
    model = 'anthropic/smollm2'
    instructions = 'Answer in one short sentence.'
    temperature = 0
    max_tokens = 300
";

/// How the server is asked to send its replies.
#[derive(Clone, Copy, PartialEq)]
enum Replies {
    Streamed,
    Whole,
}

fn model_url() -> String {
    provided("HANDOVER_TEST_MODEL_URL")
}

/// Creates the team, and a thread `t` with four transfers for the model to imitate.
fn team_with_history(replies: Replies) -> Sandbox {
    let url = model_url();
    let stream = replies == Replies::Streamed;
    let mut team = AGENTS.to_owned();
    for protocol in ["chat", "responses", "anthropic"] {
        team.push_str(&format!(
            "
            [providers.{protocol}]
            protocol = '{protocol}'
            base_url = '{url}'
            stream = {stream}
            "
        ));
    }

    let sandbox = Sandbox::empty();
    sandbox.write("team.toml", &team);
    sandbox
        .command("threads import t -")
        .finish_with_input(&history_of_transfers())
        .assert_success();
    sandbox
}

/// Returns a conversation in OpenAI's chat format, in which each question leads to a transfer.
fn history_of_transfers() -> String {
    let questions = [
        "My bill is wrong.",
        "I want a refund.",
        "Where is my invoice?",
        "Why was I charged?",
    ];
    let call = json!({"id": "1", "function": {"name": "transfer_to_billing", "arguments": "{}"}});

    let mut messages = Vec::new();
    for question in questions {
        messages.push(json!({"role": "user", "content": question}));
        messages.push(json!({"role": "assistant", "tool_calls": [call]}));
        messages.push(json!({"role": "tool", "tool_call_id": "1", "content": "ok"}));
    }
    json!({"messages": messages}).to_string()
}

#[test]
#[ignore = "needs llama.cpp"]
fn a_real_models_transfer_is_applied_and_the_thread_then_crosses_three_protocols() {
    let conversation = [
        ("'What is an invoice?'", json!(["triage", "billing"])),
        ("'What is a refund?'", json!(["billing"])),
        (
            "'What is a receipt?' --to second",
            json!(["billing", "second"]),
        ),
        ("'What is a coin?' --to third", json!(["second", "third"])),
    ];

    for replies in [Replies::Whole, Replies::Streamed] {
        let sandbox = team_with_history(replies);

        for (arguments, expected_path) in &conversation {
            let events = sandbox
                .handover(&format!("run team.toml {arguments} --thread t --events"))
                .assert_success()
                .events();

            let finish = events.last().unwrap();
            assert_eq!(&finish["path"], expected_path, "{events:#?}");
            assert!(finish["usage"]["output"].as_u64().unwrap() > 0);

            let deltas = text_deltas(&events);
            let came_in_pieces = deltas.len() > 1;
            assert_eq!(came_in_pieces, replies == Replies::Streamed, "{events:#?}");
            assert!(
                deltas
                    .concat()
                    .ends_with(finish["output"].as_str().unwrap())
            );
        }
    }
}

#[test]
#[ignore = "needs llama.cpp"]
fn the_server_accepts_calls_and_results_in_each_protocol() {
    for agent in ["second", "third"] {
        let sandbox = team_with_history(Replies::Streamed);

        let outcome = sandbox
            .on_thread(&format!("run 'What is a coin?' --to {agent} --max-turns 1"))
            .json();

        // So many tokens show that the server read the whole history.
        let input_tokens = outcome["steps"][0]["usage"]["input"].as_u64();
        assert!(input_tokens.is_some_and(|tokens| tokens > 200), "{outcome}");
        assert_ne!(outcome["error"]["code"], "provider", "{outcome}");
    }
}

#[test]
#[ignore = "needs llama.cpp"]
fn an_image_or_a_history_that_the_server_rejects_does_not_break_the_thread() {
    let sandbox = team_with_history(Replies::Streamed);
    sandbox.write("a.png", "not much of an image");
    sandbox
        .on_thread("run 'What is this?' --to billing --attach a.png")
        .assert_exit(exit::FAILURE);
    sandbox
        .send(&"What is a coin? ".repeat(1500))
        .assert_exit(exit::FAILURE)
        .assert_stderr_has("context");

    let outcome = sandbox.send("What is a coin?").json();

    let output_tokens = outcome["steps"][0]["usage"]["output"].as_u64();
    assert!(output_tokens.is_some_and(|tokens| tokens > 0), "{outcome}");
}

#[test]
#[ignore = "needs llama.cpp"]
fn the_starter_team_runs_on_a_real_model() {
    let sandbox = Sandbox::starter();
    let provider = format!(
        "
        providers.local.base_url = '{}'
        providers.local.body.temperature = 0
        ",
        model_url()
    );
    sandbox.prepend("team.toml", &provider);

    let run = sandbox.on_thread("run Hello! --model local/smollm2");

    let outcome = run.assert_success().json();
    let first_step = &outcome["steps"][0];
    assert_eq!(first_step["model"], "local/smollm2");
    assert_eq!(first_step.get("scripted"), None);
}

#[test]
#[ignore = "needs llama.cpp"]
fn a_live_check_gets_through_to_the_model_in_each_protocol() {
    let sandbox = team_with_history(Replies::Streamed);

    let report = sandbox.handover("check team.toml --live --json").json();

    let findings = report["live"].as_array().unwrap();
    assert_eq!(findings.len(), 4);
    for finding in findings {
        // The model hands off only now and then, but no request may fail.
        let message = finding["error"]["message"].as_str().unwrap_or_default();
        assert!(!message.starts_with("the provider"), "{finding}");
    }
}
