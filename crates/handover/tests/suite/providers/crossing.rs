//! Any provider can receive any conversation.

use fastrand::Rng;
use handover::store::parse_import;
use handover::*;
use serde_json::Value;

use super::PROTOCOLS;
use super::rules::{Schemas, history};
use super::server::Server;
use super::speak::says;
use crate::random::Narrowing;
use crate::support::shared;

const NARROWINGS: [Narrowing; 8] = [
    Narrowing::All,
    Narrowing::LastUser,
    Narrowing::NoTools,
    Narrowing::NoAssistants,
    Narrowing::Last(0),
    Narrowing::Last(2),
    Narrowing::Last(3),
    Narrowing::Last(8),
];

fn team(
    server: &Server,
    from: Protocol,
    to: Protocol,
    narrowing: Narrowing,
    has_tools: bool,
) -> Team {
    let look = Tool::new("look", async || "found").description("Looks.");
    let receiver = Agent::new("billing")
        .instructions("Bill.")
        .model(server.provider(to).model("m"));
    let sender = Agent::new("triage")
        .instructions("Route.")
        .tool(look.clone())
        .handoff(narrowing.on(Handoff::to("billing")));
    let receiver = if has_tools {
        receiver.tool(look)
    } else {
        receiver
    };
    Team::builder(server.provider(from).model("m"))
        .root(sender)
        .agent(receiver)
        .build()
        .unwrap()
}

fn files() -> [Attachment; 4] {
    [
        Attachment::bytes("a.png", "image/png", b"\x89PNG"),
        Attachment::bytes("a.pdf", "application/pdf", b"%PDF"),
        Attachment::bytes("a.txt", "text/plain", b"words"),
        Attachment::url("image/png", "https://example.com/b.png"),
    ]
}

async fn all_pairs(schemas: &Schemas) {
    let server = Server::start().await;
    let cases = PROTOCOLS
        .into_iter()
        .flat_map(|from| PROTOCOLS.map(|to| [(from, to, false), (from, to, true)]))
        .flatten();
    for (from, to, streamed) in cases {
        let triage = [
            says("Looking.")
                .thinking("THOUGHT1")
                .calling("one", "look")
                .calling("two", "look"),
            says("")
                .thinking("THOUGHT2")
                .calling("three", "look")
                .calling("four", "transfer_to_billing"),
        ];
        let billing = [
            says("").thinking("THOUGHT3").calling("five", "look"),
            says("Done.").thinking("THOUGHT4"),
            says("Bye."),
        ];
        server
            .answers(triage.map(|it| it.in_form(from, streamed)))
            .answers(billing.map(|it| it.in_form(to, streamed)));

        let team = team(&server, from, to, Narrowing::All, true);
        let first = files()
            .into_iter()
            .fold(team.run("Look."), Run::attach)
            .await
            .unwrap();
        assert_eq!((first.text(), first.usage.input), ("Done.", 400));
        team.carry(&first.log)
            .unwrap()
            .send("Thanks.")
            .await
            .unwrap();

        let bodies = server.bodies();
        let thoughts: [&[u8]; 5] = [&[], &[1], &[], &[3], &[3, 4]];
        for (index, (body, expected)) in bodies.iter().zip(thoughts).enumerate() {
            let (protocol, text) = (if index < 2 { from } else { to }, body.to_string());
            schemas.assert_valid(protocol, body);
            let sent: Vec<_> = (1..=4)
                .filter(|number| text.contains(&format!("THOUGHT{number}")))
                .collect();
            assert_eq!(
                sent, expected,
                "{from:?} to {to:?}: an agent gets its own reasoning and no other"
            );
            assert!(
                ["iVBORw==", "JVBERg==", "words", "example.com/b.png"]
                    .iter()
                    .all(|file| text.contains(file)),
                "{text}"
            );
        }
        assert_eq!(bodies[2].to_string().matches("found").count(), 3);
        assert!(!bodies[2].to_string().contains("transfer_to_billing"));
        for (protocol, earlier, later) in [(from, 0, 1), (to, 2, 3), (to, 3, 4)] {
            assert!(
                history(protocol, &bodies[later]).starts_with(history(protocol, &bodies[earlier])),
                "a request extends the last"
            );
        }
    }
}

/// Anything that a caller could pass in, valid or not.
fn random_history(rng: &mut Rng) -> Vec<Message> {
    let pick = |rng: &mut Rng, options: &[&'static str]| options[rng.usize(..options.len())];
    let text = |rng: &mut Rng| pick(rng, &["", " \n", "Hello.", "\"é\u{0}\\"]);
    let id = |rng: &mut Rng| {
        pick(
            rng,
            &[
                "",
                "a",
                "a",
                "h00000001",
                "functions.look:0",
                "call_0123456789012345678901234567890123456789",
            ],
        )
    };
    let mut history = Vec::new();
    for _ in 0..rng.usize(..10) {
        match rng.u8(..5) {
            0 => history.push(Message::user(text(rng))),
            1 => history.push(Message::User(
                UserMessage::new(text(rng)).attach(files()[rng.usize(..4)].clone()),
            )),
            2 => history.push(Message::Tool(ToolResult {
                id: id(rng).into(),
                output: Json::string("stray"),
                error: false,
            })),
            _ => {
                let call = |_| {
                    ToolCall::new(
                        id(rng),
                        pick(rng, &["look", "a.b c", ""]),
                        pick(rng, &["", r#"{"a": 1}"#, "{\"cut", "[]"]),
                    )
                };
                let calls: Vec<_> = (0..history.len() % 4).map(call).collect();
                history.push(Message::Assistant(AssistantMessage {
                    text: text(rng).into(),
                    calls: calls.clone(),
                    ..Default::default()
                }));
                for call in calls.into_iter().rev().take(rng.usize(..5)) {
                    let output = Json::parse(pick(
                        rng,
                        &[r#""""#, r#""text""#, "null", "[1]", r#"{"a": 1}"#],
                    ))
                    .unwrap();
                    history.push(Message::Tool(ToolResult {
                        id: call.id,
                        output,
                        error: rng.bool(),
                    }));
                }
            }
        }
    }
    history
}

async fn random_histories(schemas: &Schemas) {
    let server = Server::start().await;
    for seed in 0..480 {
        let (mut rng, from, to) = (
            Rng::with_seed(seed),
            PROTOCOLS[seed as usize % 4],
            PROTOCOLS[seed as usize / 4 % 4],
        );
        let reply = says(if rng.bool() { "Well." } else { "" })
            .thinking("THOUGHT")
            .calling("a", "transfer_to_billing");
        server.answers([
            if rng.bool() {
                reply.calling("b", "look")
            } else {
                reply
            }
            .plain(from),
            says("Done.").plain(to),
        ]);
        let team = team(&server, from, to, NARROWINGS[rng.usize(..8)], rng.bool());
        team.run("The question.")
            .history(random_history(&mut rng))
            .await
            .unwrap();
        for (protocol, body) in [from, to].into_iter().zip(server.bodies()) {
            schemas.assert_valid(protocol, &body);
            assert_eq!(
                body.to_string().matches("The question.").count(),
                1,
                "seed {seed}"
            );
            assert!(!body.to_string().contains("THOUGHT"), "seed {seed}");
        }
    }
}

#[tokio::test]
async fn parallel_calls_reasoning_and_files_cross_every_pair_of_protocols() {
    all_pairs(&Schemas::none()).await;
}

#[tokio::test]
async fn random_histories_cross_every_pair_of_protocols() {
    random_histories(&Schemas::none()).await;
}

#[tokio::test]
#[ignore = "reads outside data"]
async fn those_requests_fit_the_vendors_schemas() {
    let schemas = Schemas::load();
    all_pairs(&schemas).await;
    random_histories(&schemas).await;
}

#[tokio::test]
#[ignore = "reads outside data"]
async fn forty_real_conversations_import_and_cross_every_filter_into_every_protocol() {
    let (server, schemas) = (Server::start().await, Schemas::load());
    let transcripts = std::fs::read_to_string(shared("data/airline/transcripts.jsonl")).unwrap();
    assert_eq!(transcripts.lines().count(), 40);
    for line in transcripts.lines() {
        let (log, original) = (
            parse_import(line).unwrap(),
            serde_json::from_str::<Value>(line).unwrap(),
        );
        let results = |body: &Value| {
            Vec::from_iter(
                history(Protocol::Chat, body)
                    .iter()
                    .filter(|it| it["role"] == "tool")
                    .map(|it| it["content"].clone()),
            )
        };
        for (narrowing, to) in NARROWINGS
            .into_iter()
            .flat_map(|narrowing| PROTOCOLS.map(|to| (narrowing, to)))
        {
            server.answers([
                says("")
                    .calling("a", "transfer_to_billing")
                    .plain(Protocol::Chat),
                says("Done.").plain(to),
            ]);
            team(&server, Protocol::Chat, to, narrowing, false)
                .carry(&log)
                .unwrap()
                .send("The question.")
                .await
                .unwrap();
            let bodies = server.bodies();
            assert_eq!(
                results(&bodies[0]),
                results(&original),
                "no result is lost or mispaired"
            );
            schemas.assert_valid(to, &bodies[1]);
            assert!(bodies[1].to_string().contains("The question."));
        }
    }
}
