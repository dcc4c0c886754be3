//! Conversation tests and replays, on teams that are built in code.

mod airline;
mod checks;
mod mistakes;
mod replays;
mod round_trips;
mod runner;
mod stand_ins;

use std::sync::Arc;

use handover::testing::{Differences, Replay, Results, Runner, Test, Words, thread_to_test};
use handover::{Agent, Call, Message, Reply, Request, Script, Store, Team, TeamBuilder, Tool};
use parking_lot::Mutex;

/// Returns a model that does what the user's latest message says, a step at a time.
///
/// The steps are separated by `;`, and each is `agent: tool` or `agent: tool {arguments}`. An agent
/// that has made all of its calls says what it was last told.
fn obedient_model() -> Script {
    Script::from_fn(|request| Ok(next_step(request)))
}

fn next_step(request: &Request<'_>) -> Reply {
    let question = request.question();
    let prefix = format!("{}: ", request.agent);
    let steps: Vec<(&str, &str)> = question
        .split("; ")
        .filter_map(|step| step.strip_prefix(&prefix))
        .map(|step| step.split_once(' ').unwrap_or((step, "{}")))
        .collect();

    let latest_first = request.messages.iter().rev();
    let mut since_question =
        latest_first.take_while(|message| !matches!(***message, Message::User(_)));
    let calls = since_question.clone().flat_map(|message| message.calls());
    let own_calls = calls.filter(|call| steps.iter().any(|(tool, _)| call.name == *tool));

    if let Some((tool, arguments)) = steps.get(own_calls.count()) {
        return Reply::call(tool, arguments);
    }
    match since_question.find_map(|message| message.as_result()) {
        Some(result) => Reply::say(result.output.to_text().into_owned()),
        None => Reply::say(format!("You said: {question}")),
    }
}

/// Makes tools, and keeps the calls that they really get.
#[derive(Clone, Default)]
struct Workshop {
    calls: Arc<Mutex<Vec<String>>>,
}

impl Workshop {
    fn tool(&self, name: &str) -> Tool {
        let calls = Arc::clone(&self.calls);
        Tool::new(name, move |call: Call| {
            calls
                .lock()
                .push(format!("{} {}", call.tool, call.arguments));
            async move { format!("really ran {}", call.tool) }
        })
    }

    fn calls(&self) -> Vec<String> {
        self.calls.lock().clone()
    }

    /// Begins a team in which `front` can look things up, and hands off to `billing` and a person.
    fn team(&self) -> TeamBuilder {
        let front = Agent::new("front")
            .tool(self.tool("lookup").idempotent())
            .handoff("billing")
            .handoff("desk");
        let billing = Agent::new("billing")
            .tool(self.tool("refund").needs_approval())
            .tool(self.tool("close").confirm("Close it?"))
            .tool(self.tool("mail"));
        Team::builder(obedient_model())
            .root(front)
            .agent(billing)
            .agent(Agent::human("desk"))
    }
}

fn usual_team() -> Team {
    Workshop::default().team().build().unwrap()
}

fn parse(text: &str) -> Test {
    Test::parse("test.toml", text).unwrap()
}

async fn run(team: &Team, text: &str) -> Results {
    Runner::new(team).run(&[parse(text)]).await.unwrap()
}

async fn assert_passes(team: &Team, text: &str) {
    let results = run(team, text).await;
    assert!(results.passed, "{results}\n{text}");
}

/// Returns the checks that do not hold in a test.
async fn failed_checks(team: &Team, text: &str) -> Vec<&'static str> {
    let results = run(team, text).await;
    let failures = results.tests[0].failures.iter();
    let mismatches = failures.flat_map(|failure| &failure.mismatches);
    mismatches.map(|mismatch| mismatch.check).collect()
}

async fn replay(team: &Team, store: &Store) -> Differences {
    let plan = Replay::new(team, store).plan().await.unwrap();
    plan.run().await.unwrap()
}

/// Turns the thread `t` into a test, runs that, and returns its text.
async fn assert_makes_a_passing_test(team: &Team, store: &Store, words: Words) -> String {
    let test = thread_to_test(store, "t", words).await.unwrap();
    assert_passes(team, &test).await;
    test
}
