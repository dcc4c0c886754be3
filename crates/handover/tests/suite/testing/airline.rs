//! Forty real conversations, against a model that repeats their recorded replies.

use std::collections::{BTreeSet, HashMap};

use handover::log::Entry;
use handover::store::parse_import;
use handover::testing::{Runner, Test, Words, thread_to_test};
use handover::{Agent, Message, Reply, Script, Store, Team};

use super::{Workshop, replay};
use crate::support::shared;

/// What has been said and called so far, which tells one point of one conversation from all others.
fn situation<'a>(messages: impl IntoIterator<Item = &'a Message>) -> String {
    let mut situation = String::new();
    for message in messages {
        if message.as_result().is_none() {
            situation.push_str(message.text());
        }
        for call in message.calls() {
            situation.push_str(&format!("{} {}", call.name, call.arguments));
        }
    }
    situation
}

/// Returns a team whose model knows a reply for each situation.
fn team_that_repeats(replies: HashMap<String, Reply>, workshop: &Workshop) -> Team {
    let calls = replies.values().flat_map(|reply| &reply.message.calls);
    let tools: BTreeSet<_> = calls.map(|call| call.name.clone()).collect();
    let mut agent = Agent::new("airline").max_turns(50);
    for name in tools {
        agent = agent.tool(workshop.tool(&name).repeatable());
    }

    let model = Script::from_fn(move |request| {
        let reply = replies.get(&situation(request.messages.iter().map(AsRef::as_ref)));
        Ok(reply
            .expect("the model is asked only what it was asked then")
            .clone())
    });
    Team::builder(model.forgetful())
        .root(agent)
        .build()
        .unwrap()
}

async fn failing_tests(team: &Team, tests: &[Test]) -> Vec<String> {
    let results = Runner::new(team).run(tests).await.unwrap();
    let failing = results.tests.into_iter().filter(|test| !test.passed);
    failing.map(|test| test.name).collect()
}

#[tokio::test]
#[ignore = "needs HANDOVER_TEST_DATA"]
async fn forty_real_conversations_become_tests_and_replay_and_one_changed_reply_is_found() {
    let transcripts = std::fs::read_to_string(shared("data/airline/transcripts.jsonl")).unwrap();
    let store = Store::memory();
    let mut tests = Vec::new();
    let mut replies = HashMap::new();
    let mut first_call_of_thread_7 = None;
    for (number, line) in transcripts.lines().enumerate() {
        let id = number.to_string();
        let log = parse_import(line).unwrap();
        store.import(&id, &log).await.unwrap();
        let test = thread_to_test(&store, &id, Words::Checked).await.unwrap();
        tests.push(Test::parse(&id, &test).unwrap());

        let Entry::Imported { messages } = &log[0].entry else {
            panic!("a chat is imported as messages");
        };
        for (index, message) in messages.iter().enumerate() {
            if let Message::Assistant(said) = message {
                let mut reply = Reply::say(said.text.clone());
                for call in &said.calls {
                    reply = reply.and_call(&call.name, &call.arguments);
                }
                if number == 7 && !said.calls.is_empty() {
                    first_call_of_thread_7.get_or_insert(situation(&messages[..index]));
                }
                replies.insert(situation(&messages[..index]), reply);
            }
        }
    }
    assert_eq!(tests.len(), 40);
    let workshop = Workshop::default();

    let team = team_that_repeats(replies.clone(), &workshop);
    let same = replay(&team, &store).await;
    assert!(same.different == 0 && same.reworded.is_none(), "{same}");
    assert_eq!(same.tried, 299);
    assert_eq!(failing_tests(&team, &tests).await, [""; 0]);

    replies.insert(
        first_call_of_thread_7.unwrap(),
        Reply::say("I cannot help."),
    );
    let team = team_that_repeats(replies, &workshop);
    let changed = replay(&team, &store).await;
    assert!(
        changed.different == 1 && changed.reworded.is_none(),
        "{changed}"
    );
    let found = &changed.differences[0].occurrences[0];
    assert_eq!((found.thread.as_str(), found.message), ("7", 3));
    assert_eq!(failing_tests(&team, &tests).await, ["7"]);
    assert!(workshop.calls().is_empty());
}
