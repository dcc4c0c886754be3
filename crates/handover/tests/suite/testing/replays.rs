//! Stored conversations on a team that has changed.

use std::time::Duration;

use handover::log::Entry;
use handover::store::parse_import;
use handover::testing::{Differences, Replay, Words};
use handover::{
    Agent, Guardrail, Inspection, Personal, Record, Reply, Script, Store, Team, TeamBuilder,
    Verdict,
};
use serde_json::json;

use super::{Workshop, next_step, replay, usual_team};
use crate::support::{assert_contains, assert_lacks};

const LOOKUP: &str = r#"front: lookup {"id": 1}"#;
const REFUND: &str = "front: transfer_to_billing; billing: refund";

/// Returns a store with the thread `t`, on which each call that waits for an operator was approved.
async fn recorded(team: &Team, messages: &[&str]) -> Store {
    let store = Store::memory();
    let thread = team.thread(&store, "t");
    for message in messages {
        let outcome = thread.send(*message).await.unwrap();
        if outcome.waits_for() == Some(handover::Decider::Operator) {
            thread.approve().await.unwrap();
        }
    }
    store
}

/// Returns the usual team with a model that gives another reply to one message.
fn swerving(message: &'static str, reply: Reply) -> TeamBuilder {
    let model = Script::from_fn(move |request| {
        let is_first_step = request.messages.last().unwrap().text() == message;
        Ok(if is_first_step {
            reply.clone()
        } else {
            next_step(request)
        })
    });
    let team = Workshop::default().team();
    team.update("front", |front| front.model(model))
}

fn summaries(differences: &Differences) -> Vec<String> {
    let found = differences.differences.iter();
    found
        .map(|found| format!("{}: {}", found.kind, found.summary))
        .collect()
}

#[tokio::test]
async fn each_kind_of_change_is_named() {
    let store = recorded(&usual_team(), &["Hi.", LOOKUP, REFUND]).await;
    let workshop = Workshop::default();
    let front = |change: fn(Agent, &Workshop) -> Agent| {
        workshop
            .team()
            .update("front", |front| change(front, &workshop))
    };
    let billing = |agent: Agent| workshop.team().update("billing", |_| agent);
    let lookup = |arguments| Reply::call("lookup", arguments);

    for (team, expected) in [
        (
            swerving("Hi.", Reply::transfer("billing")),
            "routed: front is now front → billing",
        ),
        (
            swerving("Hi.", lookup("{}")),
            "called: `lookup` is now called",
        ),
        (
            swerving("Hi.", Reply::call("teleport", "{}")),
            "called: a call to `teleport` is now refused",
        ),
        (
            swerving(LOOKUP, Reply::say("No.")),
            "called: `lookup` is no longer called",
        ),
        (
            swerving(LOOKUP, lookup(r#"{"id": 1, "all": true}"#)),
            "called: `lookup` has other arguments",
        ),
        (
            billing(Agent::new("billing").tool(workshop.tool("refund"))),
            "called: `refund` no longer waits for the operator",
        ),
        (
            billing(Agent::new("billing").model(Script::new())),
            "ended: it now fails with `provider`",
        ),
        (
            front(|front, _| front.input_guardrail(Guardrail::deny("curt", "^Hi").unwrap())),
            "blocked: `curt` now blocks the message",
        ),
        (
            front(|_, workshop| {
                let lookup = workshop.tool("lookup").sets("found");
                Agent::new("front").tool(lookup).handoff("billing")
            }),
            "context: `found` is set differently",
        ),
    ] {
        let differences = replay(&team.build().unwrap(), &store).await;

        assert_eq!(summaries(&differences), [expected], "{differences}");
        assert_eq!((differences.different, differences.tried), (1, 3));
    }
    assert!(workshop.calls().is_empty());
}

#[tokio::test]
async fn a_call_with_no_recorded_result_ends_its_message_and_spoils_no_other() {
    let store = recorded(&usual_team(), &[LOOKUP, "Thanks."]).await;
    let team = swerving(LOOKUP, Reply::call("lookup", r#"{"id": 2}"#));

    let differences = replay(&team.build().unwrap(), &store).await;

    let expected = r#"called (1 message): `lookup` has other arguments
  thread t, message 1: front: lookup {"id": 1}
    was: lookup {"id": 1}
    now: lookup {"id": 2}; it ended there, since `lookup` has no recorded result

1 of 2 messages went differently"#;
    assert_eq!(differences.to_string(), expected);
}

#[tokio::test]
async fn the_commonest_difference_comes_first() {
    let store = recorded(&usual_team(), &["Hi.", "Oh.", "Oh.", "Oh."]).await;
    let team = swerving("Hi.", Reply::transfer("billing")).update("front", |front| {
        front.output_guardrail(Guardrail::deny("dull", "Oh").unwrap())
    });

    let differences = replay(&team.build().unwrap(), &store).await;

    let counts: Vec<usize> = differences
        .differences
        .iter()
        .map(|found| found.count)
        .collect();
    assert_eq!(counts, [3, 1], "{differences}");
}

#[tokio::test]
async fn other_words_are_shown_and_are_a_difference_only_on_request() {
    let store = recorded(&usual_team(), &["Hi."]).await;
    let team = swerving("Hi.", Reply::say("Good day.")).build().unwrap();

    let lenient = replay(&team, &store).await;
    let plan = Replay::new(&team, &store)
        .words(Words::Checked)
        .plan()
        .await;
    let strict = plan.unwrap().run().await.unwrap();

    assert_eq!((lenient.different, strict.different), (0, 1));
    assert_contains(&lenient.to_string(), "now: Good day.");
}

fn team_that_spends(tokens: u64, cost: Option<f64>) -> Team {
    let mut reply = Reply::say("Hello.").using(tokens, 0);
    reply.cost = cost;
    swerving("Hi.", reply).build().unwrap()
}

#[tokio::test]
async fn a_new_price_is_a_difference_and_so_is_more_than_a_little_more_work() {
    let store = recorded(&team_that_spends(100, Some(1.0)), &["Hi."]).await;

    for (tokens, cost, expected) in [
        (100, Some(1.0), None),
        (120, Some(1.2), None),
        (100, Some(1.01), Some("priced: it costs more")),
        (50, Some(0.5), Some("priced: it costs less")),
        (200, None, Some("priced: it takes more tokens")),
    ] {
        let differences = replay(&team_that_spends(tokens, cost), &store).await;

        assert_eq!(summaries(&differences), Vec::from_iter(expected));
        assert_eq!(differences.spent_now.cost, cost);
    }
}

#[tokio::test]
async fn totals_are_shown_only_if_they_differ_by_more_than_rounding() {
    let store = recorded(&team_that_spends(100, Some(0.3)), &["Hi."]).await;

    let same = replay(&team_that_spends(100, Some(0.1 + 0.2)), &store).await;
    let dearer = replay(&team_that_spends(110, Some(0.33)), &store).await;

    assert_eq!(same.to_string(), "no difference in 1 message");
    assert_contains(&dearer.to_string(), "now: 110 tokens");
}

#[tokio::test]
async fn a_guardrail_that_asks_for_approval_after_a_confirmation_is_noticed_both_ways() {
    let limit = Guardrail::new("limit", async |_: Inspection| Verdict::ask("It is large."));
    let careful = Workshop::default().team();
    let careful = careful.update("billing", |billing| billing.tool_guardrail(limit));
    let careful = careful.build().unwrap();
    let careless = usual_team();
    let messages = ["front: transfer_to_billing; billing: close", "Yes"];

    for (before, now, change) in [
        (&careful, &careless, "no longer waits"),
        (&careless, &careful, "now waits"),
    ] {
        let differences = replay(now, &recorded(before, &messages).await).await;

        let expected = format!("called: `close` {change} for the operator");
        assert_eq!(summaries(&differences), [expected]);
        assert_eq!((differences.different, differences.tried), (1, 2));
    }
}

/// Copies the thread `t` as if it had been held eight days ago.
async fn aged(store: &Store) -> Store {
    let mut log: Vec<Record> = store.log("t").await.unwrap();
    for record in &mut log {
        record.at -= 8 * 24 * 60 * 60 * 1000;
    }
    let copy = Store::memory();
    copy.import("t", &log).await.unwrap();
    copy
}

#[tokio::test]
async fn an_old_confirmation_has_not_expired_and_since_goes_by_each_messages_age() {
    let team = usual_team();
    let messages = ["front: transfer_to_billing; billing: close", "Yes"];
    let store = aged(&recorded(&team, &messages).await).await;
    team.thread(&store, "t").send("Thanks.").await.unwrap();

    let all = replay(&team, &store).await;
    let recent = Replay::new(&team, &store).since(Duration::from_hours(7 * 24));

    assert_eq!((all.different, all.tried), (0, 3), "{all}");
    assert_eq!(recent.plan().await.unwrap().messages, 1);
}

#[tokio::test]
async fn an_agent_may_be_renamed_with_an_alias_but_not_without() {
    let team_with = |agent: Agent| {
        let front = Agent::new("front")
            .handoff(handover::Handoff::to("money").tool_name("transfer_to_billing"));
        let team = Team::builder(super::obedient_model()).root(front);
        team.agent(agent).build().unwrap()
    };
    let store = recorded(&usual_team(), &["front: transfer_to_billing", "Hi."]).await;

    let renamed = replay(&team_with(Agent::new("money").alias("billing")), &store).await;
    let replaced = replay(&team_with(Agent::new("money")), &store).await;

    assert_eq!(renamed.different, 0, "{renamed}");
    assert_contains(&replaced.to_string(), "it now fails with `unknown_agent`");
}

#[tokio::test]
async fn a_guardrail_sees_the_real_value_of_a_mask_and_a_difference_does_not_show_it() {
    let mask = Guardrail::mask_and_restore("pii", [Personal::Email]);
    let known = Guardrail::new("known", async |inspection: Inspection| {
        if inspection.text.contains("ada@") {
            return Verdict::Allow;
        }
        Verdict::block("the address is unknown")
    });
    let guard = |team: TeamBuilder| {
        let team = team.update("front", |front| {
            front
                .input_guardrail(mask.clone())
                .tool_guardrail(known.clone())
        });
        team.build().unwrap()
    };
    let team = guard(Workshop::default().team());
    let store = recorded(&team, &[r#"front: lookup {"to": "ada@example.com"}"#]).await;
    let other_call = Reply::call("lookup", r#"{"cc": "[email]"}"#);
    let changed = guard(swerving(r#"front: lookup {"to": "[email]"}"#, other_call));

    let same = replay(&team, &store).await;
    let different = replay(&changed, &store).await;

    assert_eq!((same.different, different.different), (0, 1), "{same}");
    assert_lacks(&json!(different).to_string(), "ada@");
}

#[tokio::test]
async fn an_imported_conversation_is_tried_with_the_agent_that_its_transfers_led_to() {
    let call = |name| json!({"role": "assistant", "tool_calls": [{"id": "1", "function": {"name": name}}]});
    let result = json!({"role": "tool", "tool_call_id": "1", "content": "done"});
    let chat = json!([
        {"role": "assistant", "content": "Welcome."},
        {"role": "user", "content": "front: transfer_to_billing"},
        call("transfer_to_billing"),
        result,
        {"role": "assistant", "content": "Billing here."},
        {"role": "user", "content": "Wait."},
        {"role": "user", "content": "billing: mail"},
        call("mail"),
        result,
        {"role": "user", "content": "Bye."},
    ]);
    let store = Store::memory();
    store
        .import("t", &parse_import(&chat.to_string()).unwrap())
        .await
        .unwrap();

    let plan = Replay::new(&usual_team(), &store).plan().await.unwrap();
    assert_eq!((plan.messages, plan.skipped), (3, 1));
    let same = plan.run().await.unwrap();
    let staying = swerving("front: transfer_to_billing", Reply::say("No."));
    let different = replay(&staying.build().unwrap(), &store).await;

    assert_eq!(same.different, 0, "{same}");
    assert_eq!(
        summaries(&different),
        ["routed: front → billing is now front"]
    );
    super::assert_makes_a_passing_test(&usual_team(), &store, Words::Shown).await;
}

#[tokio::test]
async fn the_threads_are_the_teams_own_or_else_those_that_began_with_its_agents() {
    let named = |name| Workshop::default().team().name(name).build().unwrap();
    let stranger = Team::builder(super::obedient_model()).root(Agent::new("other"));
    let store = Store::memory();
    for (team, id) in [
        (named("a"), "1"),
        (named("b"), "2"),
        (stranger.build().unwrap(), "3"),
    ] {
        team.thread(&store, id).send("Hi.").await.unwrap();
    }

    for (replay, expected) in [
        (Replay::new(&named("a"), &store), 1),
        (Replay::new(&named("copy"), &store), 2),
        (Replay::new(&named("copy"), &store).limit(1), 1),
        (Replay::new(&named("a"), &store).recorded_by("other"), 1),
        (
            Replay::new(&named("a"), &store)
                .thread("2")
                .thread("3")
                .thread("3"),
            2,
        ),
    ] {
        assert_eq!(replay.plan().await.unwrap().threads, expected);
    }
}

#[tokio::test]
async fn what_happens_to_a_thread_after_the_plan_is_made_is_not_tried() {
    let team = usual_team();
    let store = recorded(&team, &["Hi."]).await;
    team.thread(&store, "gone").send("Hi.").await.unwrap();
    let plan = Replay::new(&team, &store).plan().await.unwrap();

    team.thread(&store, "t").send("More.").await.unwrap();
    store.delete("gone").await.unwrap();
    let differences = tokio::spawn(plan.run()).await.unwrap().unwrap();

    assert_eq!((differences.messages, differences.tried), (2, 1));
}

#[tokio::test]
async fn every_thread_of_a_store_with_more_than_a_page_is_tried_once() {
    let store = Store::memory();
    let messages = vec![
        handover::Message::user("Hi."),
        handover::Message::assistant("Hello."),
    ];
    let log = [Record::new(1, Entry::Imported { messages })];
    for number in 0..1100 {
        store.import(&number.to_string(), &log).await.unwrap();
    }
    let team = swerving("Hi.", Reply::call("lookup", "{}"))
        .build()
        .unwrap();

    let differences = replay(&team, &store).await;

    assert_eq!((differences.different, differences.tried), (1100, 1100));
    assert_eq!(differences.differences[0].occurrences.len(), 1000);
}
