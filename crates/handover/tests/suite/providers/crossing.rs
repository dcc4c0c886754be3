//! Any provider can receive any conversation.

use fastrand::Rng;
use handover::store::parse_import;
use handover::{Agent, Handoff, Protocol, Record, Team, Tool};
use serde_json::Value;

use super::PROTOCOLS;
use super::random_history::{files, pick, random_history};
use super::replies::{Form, calls, says};
use super::rules::history;
use super::schemas::Schemas;
use super::server::Server;
use crate::random::Narrowing;
use crate::support::{assert_contains, assert_lacks, shared};

const QUESTION: &str = "The question.";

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

const THOUGHTS: [&str; 4] = ["THOUGHT1", "THOUGHT2", "THOUGHT3", "THOUGHT4"];

/// A handoff from triage, on one protocol, to billing, on another.
#[derive(Clone, Copy, Debug)]
struct Crossing {
    from: Protocol,
    to: Protocol,
    narrowing: Narrowing,
    billing_has_tools: bool,
}

impl Crossing {
    fn team(self, server: &Server) -> Team {
        let look = Tool::new("look", async || "found").description("Looks.");
        let triage = Agent::new("triage")
            .instructions("Route.")
            .tool(look.clone())
            .handoff(self.narrowing.on(Handoff::to("billing")));

        let mut billing = Agent::new("billing")
            .instructions("Bill.")
            .model(server.provider(self.to).model("m"));
        if self.billing_has_tools {
            billing = billing.tool(look);
        }

        Team::builder(server.provider(self.from).model("m"))
            .root(triage)
            .agent(billing)
            .build()
            .unwrap()
    }
}

#[tokio::test]
async fn parallel_calls_reasoning_and_files_cross_every_pair_of_protocols() {
    check_every_pair(&Schemas::none()).await;
}

#[tokio::test]
async fn random_histories_cross_every_pair_of_protocols() {
    check_random_histories(&Schemas::none()).await;
}

#[tokio::test]
#[ignore = "reads outside data"]
async fn those_requests_fit_the_vendors_schemas() {
    let schemas = Schemas::load();

    check_every_pair(&schemas).await;
    check_random_histories(&schemas).await;
}

#[tokio::test]
#[ignore = "reads outside data"]
async fn forty_real_conversations_import_and_cross_every_filter_into_every_protocol() {
    let server = Server::start().await;
    let schemas = Schemas::load();
    let transcripts = std::fs::read_to_string(shared("data/airline/transcripts.jsonl")).unwrap();
    assert_eq!(transcripts.lines().count(), 40);

    for line in transcripts.lines() {
        let log = parse_import(line).unwrap();
        let original: Value = serde_json::from_str(line).unwrap();

        for narrowing in NARROWINGS {
            for to in PROTOCOLS {
                let bodies = transfer_after(&server, &log, narrowing, to).await;

                assert_eq!(
                    chat_results(&bodies[0]),
                    chat_results(&original),
                    "no result is lost or paired wrongly"
                );
                schemas.assert_valid(to, &bodies[1]);
                assert_contains(&bodies[1].to_string(), QUESTION);
            }
        }
    }
}

async fn check_every_pair(schemas: &Schemas) {
    let server = Server::start().await;
    for from in PROTOCOLS {
        for to in PROTOCOLS {
            let crossing = Crossing {
                from,
                to,
                narrowing: Narrowing::All,
                billing_has_tools: true,
            };
            for form in [Form::Whole, Form::Streamed] {
                let bodies = hold_conversation(&server, crossing, form).await;
                check_conversation(&bodies, crossing, schemas);
            }
        }
    }
}

/// Sends two messages, for which triage takes two turns and billing three. Returns the requests.
async fn hold_conversation(server: &Server, crossing: Crossing, form: Form) -> Vec<Value> {
    let triage_replies = [
        says("Looking.")
            .thinking("THOUGHT1")
            .calling("one", "look")
            .calling("two", "look"),
        calls("three", "look")
            .thinking("THOUGHT2")
            .calling("four", "transfer_to_billing"),
    ];
    let billing_replies = [
        calls("five", "look").thinking("THOUGHT3"),
        says("Done.").thinking("THOUGHT4"),
        says("Bye."),
    ];
    server.prepare(triage_replies.map(|reply| reply.in_form(crossing.from, form)));
    server.prepare(billing_replies.map(|reply| reply.in_form(crossing.to, form)));
    let team = crossing.team(server);

    let mut run = team.run("Look.");
    for file in files() {
        run = run.attach(file);
    }
    let first = run.await.unwrap();
    assert_eq!(first.text(), "Done.");
    assert_eq!(first.usage.input, 400);

    let thread = team.carry(&first.log).unwrap();
    thread.send("Thanks.").await.unwrap();
    server.take_bodies()
}

/// Checks the five requests of [`hold_conversation`].
fn check_conversation(bodies: &[Value], crossing: Crossing, schemas: &Schemas) {
    let (triage, billing) = bodies.split_at(2);
    check_requests_of_agent(triage, crossing.from, schemas);
    check_requests_of_agent(billing, crossing.to, schemas);

    let thoughts: Vec<_> = bodies.iter().map(thoughts_in).collect();
    let expected = [
        vec![],
        vec!["THOUGHT1"],
        vec![],
        vec!["THOUGHT3"],
        vec!["THOUGHT3", "THOUGHT4"],
    ];
    assert_eq!(
        thoughts, expected,
        "{crossing:?}: an agent gets its own reasoning and no other"
    );

    let after_transfer = billing[0].to_string();
    assert_eq!(after_transfer.matches("found").count(), 3);
    assert_lacks(&after_transfer, "transfer_to_billing");
}

/// Checks that each request is valid, has all the files, and extends the one before it.
fn check_requests_of_agent(bodies: &[Value], protocol: Protocol, schemas: &Schemas) {
    for body in bodies {
        schemas.assert_valid(protocol, body);
        for file in ["iVBORw==", "JVBERg==", "words", "example.com/b.png"] {
            assert_contains(&body.to_string(), file);
        }
    }
    for [earlier, later] in bodies.array_windows() {
        let extends = history(protocol, later).starts_with(history(protocol, earlier));
        assert!(extends, "a request extends the last one");
    }
}

fn thoughts_in(body: &Value) -> Vec<&'static str> {
    let text = body.to_string();
    THOUGHTS
        .into_iter()
        .filter(|thought| text.contains(thought))
        .collect()
}

async fn check_random_histories(schemas: &Schemas) {
    let server = Server::start().await;
    for seed in 0..480 {
        let mut rng = Rng::with_seed(seed as u64);
        let from = PROTOCOLS[seed % 4];
        let to = PROTOCOLS[seed / 4 % 4];

        let text = if rng.bool() { "Well." } else { "" };
        let mut transfer = says(text)
            .thinking("THOUGHT")
            .calling("a", "transfer_to_billing");
        if rng.bool() {
            transfer = transfer.calling("b", "look");
        }
        server.prepare([transfer.whole(from), says("Done.").whole(to)]);
        let crossing = Crossing {
            from,
            to,
            narrowing: pick(&mut rng, &NARROWINGS),
            billing_has_tools: rng.bool(),
        };

        let team = crossing.team(&server);
        let run = team.run(QUESTION).history(random_history(&mut rng));
        run.await.unwrap();

        for (protocol, body) in std::iter::zip([crossing.from, crossing.to], server.take_bodies()) {
            schemas.assert_valid(protocol, &body);
            let text = body.to_string();
            assert_eq!(text.matches(QUESTION).count(), 1, "seed {seed}");
            assert!(!text.contains("THOUGHT"), "seed {seed}");
        }
    }
}

/// Goes on with a log until triage, on Chat, has transferred to billing. Returns the two requests.
async fn transfer_after(
    server: &Server,
    log: &[Record],
    narrowing: Narrowing,
    to: Protocol,
) -> Vec<Value> {
    server.prepare([
        calls("a", "transfer_to_billing").whole(Protocol::Chat),
        says("Done.").whole(to),
    ]);
    let crossing = Crossing {
        from: Protocol::Chat,
        to,
        narrowing,
        billing_has_tools: false,
    };

    let thread = crossing.team(server).carry(log).unwrap();
    thread.send(QUESTION).await.unwrap();
    server.take_bodies()
}

/// Returns the contents of the tool messages in a body of the Chat protocol.
fn chat_results(body: &Value) -> Vec<&Value> {
    history(Protocol::Chat, body)
        .iter()
        .filter(|message| message["role"] == "tool")
        .map(|message| &message["content"])
        .collect()
}
