//! Against llama.cpp's server with a tiny model, which proves the wire and not the routing: the model calls a tool
//! only by imitating earlier calls.

use serde_json::{Value, json};

use crate::sandbox::*;

fn team(streamed: bool) -> Sandbox {
    let (it, url) = (Sandbox::empty(), provided("HANDOVER_TEST_MODEL_URL"));
    let providers = ["chat", "responses", "anthropic"].map(|it| {
        format!(
            "providers.{it} = {{ protocol = '{it}', base_url = '{url}', stream = {streamed} }}\n"
        )
    });
    let specialist = |id, protocol| {
        format!(
            "[agents.{id}]\nmodel = '{protocol}/smollm2'\ninstructions = 'Answer in one short sentence.'\ntemperature = 0\nmax_tokens = 300\n"
        )
    };
    let triage = "[agents.triage]\nmodel = 'chat/smollm2'\ninstructions = 'Transfer the user.'\ntemperature = 0\nmax_tokens = 100\n\
                  handoffs = [{ to = 'billing', view = 'last_user' }]\n";
    let specialists = [
        specialist("billing", "chat"),
        specialist("second", "responses"),
        specialist("third", "anthropic"),
    ];
    it.write(
        "team.toml",
        &(providers.concat() + triage + &specialists.concat()),
    );

    let exchange = |question| {
        let call =
            json!({"id": "1", "function": {"name": "transfer_to_billing", "arguments": "{}"}});
        [
            json!({"role": "user", "content": question}),
            json!({"role": "assistant", "tool_calls": [call]}),
            json!({"role": "tool", "tool_call_id": "1", "content": "ok"}),
        ]
    };
    let messages = [
        "My bill is wrong.",
        "I want a refund.",
        "Where is my invoice?",
        "Why was I charged?",
    ]
    .map(exchange)
    .concat();
    it.with_input(
        &["threads", "import", "t", "-"],
        &json!({"messages": messages}).to_string(),
    )
    .exits(0);
    it
}

fn send(it: &Sandbox, message: &str, more: &[&str]) -> Vec<Value> {
    it.handover(
        &[
            &["run", "team.toml", message, "--thread", "t", "--events"],
            more,
        ]
        .concat(),
    )
    .exits(0)
    .events()
}

#[test]
#[ignore = "needs llama.cpp"]
fn a_real_models_transfer_is_applied_and_the_thread_then_crosses_three_protocols() {
    for streamed in [false, true] {
        let it = team(streamed);
        let runs = [
            (
                send(&it, "What is an invoice?", &[]),
                json!(["triage", "billing"]),
            ),
            (send(&it, "What is a refund?", &[]), json!(["billing"])),
            (
                send(&it, "What is a receipt?", &["--to", "second"]),
                json!(["billing", "second"]),
            ),
            (
                send(&it, "What is a coin?", &["--to", "third"]),
                json!(["second", "third"]),
            ),
        ];
        for (events, path) in runs {
            let finish = events.last().unwrap();
            let deltas: Vec<_> = events
                .iter()
                .filter(|it| it["type"] == "text.delta")
                .map(|it| it["text"].as_str().unwrap())
                .collect();
            assert_eq!(
                (&finish["path"], deltas.len() > 1),
                (&path, streamed),
                "{events:#?}"
            );
            assert!(
                deltas
                    .concat()
                    .ends_with(finish["output"].as_str().unwrap())
                    && finish["usage"]["output"].as_u64() > Some(0)
            );
        }
    }
}

#[test]
#[ignore = "needs llama.cpp"]
fn the_server_accepts_calls_and_results_in_each_protocol() {
    for agent in ["second", "third"] {
        let it = team(true);
        let run = it
            .handover(&[
                "run",
                "team.toml",
                "What is a coin?",
                "--thread",
                "t",
                "--to",
                agent,
                "--max-turns",
                "1",
                "--json",
            ])
            .json();
        assert!(
            run["steps"][0]["usage"]["input"].as_u64() > Some(200)
                && run["error"]["code"] != "provider",
            "{run}"
        );
    }
}

#[test]
#[ignore = "needs llama.cpp"]
fn an_image_or_a_history_that_the_server_rejects_does_not_break_the_thread() {
    let it = team(true);
    it.write("a.png", "not much of an image");
    it.on_thread(
        "run",
        &["What is this?", "--to", "billing", "--attach", "a.png"],
    )
    .exits(1);
    it.on_thread("run", &[&"What is a coin? ".repeat(1500)])
        .exits(1)
        .complains("context");
    let outcome = it.send("What is a coin?").json();
    assert!(
        outcome["steps"][0]["usage"]["output"].as_u64() > Some(0),
        "{outcome}"
    );
}

#[test]
#[ignore = "needs llama.cpp"]
fn the_starter_team_runs_on_a_real_model() {
    let it = Sandbox::new();
    it.write(
        "team.toml",
        &format!(
            "{}\n[providers.local]\nbase_url = '{}'\nbody = {{ temperature = 0 }}",
            it.read("team.toml"),
            provided("HANDOVER_TEST_MODEL_URL")
        ),
    );
    let outcome = it
        .on_thread("run", &["Hello!", "--model", "local/smollm2"])
        .exits(0)
        .json();
    assert!(
        outcome["steps"][0]["model"] == "local/smollm2"
            && outcome["steps"][0].get("scripted").is_none()
    );
}
