//! Which conversations a report lists.

use handover::store::{ConversationList, ReportQuery};
use handover::{Agent, Handoff, Store, Tool};

use super::{report_of, written_at};
use crate::support::{QUESTION, Scenario, say, transfer};

/// Creates a scenario in which billing can hand back to triage, and triage to a person.
fn with_ways_back() -> Scenario {
    Scenario::new()
        .add_agent(Agent::human("desk"))
        .agent("triage", |triage| triage.handoff("desk"))
        .agent("billing", |billing| {
            billing.handoff(Handoff::to("triage").hand_back())
        })
}

/// Returns the numbers of threads that bounced, were refused a transfer and ended with a person.
async fn counts(scenario: &Scenario) -> [u64; 3] {
    let lists = report_of(&scenario.store).await.conversations;
    [lists.bounced, lists.refused, lists.with_human].map(|list| list.count)
}

#[tokio::test]
async fn a_message_that_comes_back_to_an_agent_has_bounced() {
    let scenario = with_ways_back()
        .billing([transfer("triage")])
        .replies("triage", [say("I cannot help.")]);
    scenario.send(QUESTION).await;

    let bounced = report_of(&scenario.store).await.conversations.bounced;

    assert_eq!(bounced.latest[0].thread, "t");
    assert_eq!(bounced.latest[0].path, ["triage", "billing", "triage"]);
    assert_eq!(counts(&scenario).await, [1, 0, 0]);
}

#[tokio::test]
async fn the_next_message_bounces_if_it_goes_straight_back_and_not_if_it_goes_on() {
    for (reply, bounces) in [(say("Not mine."), 1), (transfer("technical"), 0)] {
        let scenario = with_ways_back()
            .billing([say("Twice, yes."), transfer("triage")])
            .replies("triage", [reply])
            .replies("technical", [say("Which error?")]);
        scenario.send(QUESTION).await;
        scenario.send("The app crashes.").await;

        assert_eq!(counts(&scenario).await, [bounces, 0, 0]);
    }
}

#[tokio::test]
async fn a_transfer_that_a_rule_a_person_or_an_arrival_tool_refuses_counts_once() {
    let by_rule = Scenario::new().team(|team| team.max_handoffs(0));
    let by_person = Scenario::new().edge(Handoff::to("billing").needs_approval());
    let broken = Tool::new("load", async || Err::<String, _>("It is down."));
    let by_tool = Scenario::new().agent("billing", |billing| billing.on_arrival(broken));

    for scenario in [by_rule, by_person, by_tool] {
        let scenario = scenario.billing([]).replies("triage", [say("Sorry.")]);
        if !scenario.send(QUESTION).await.pending.is_empty() {
            scenario.thread().deny().await.unwrap();
        }

        let report = report_of(&scenario.store).await;
        assert_eq!(report.agents["triage"].counts.refused_transfers, 1);
        assert_eq!(report.handoffs, []);
        assert_eq!(counts(&scenario).await, [0, 1, 0]);
    }
}

#[tokio::test]
async fn the_second_transfer_of_a_reply_is_no_refusal_since_the_first_was_made() {
    let both = transfer("billing").and_call("transfer_to_technical", "{}");
    let scenario = Scenario::new()
        .replies("triage", [both])
        .replies("billing", [say("Twice, yes.")]);
    scenario.send(QUESTION).await;

    assert_eq!(counts(&scenario).await, [0, 0, 0]);
}

#[tokio::test]
async fn a_thread_with_a_person_is_listed_once_and_handing_it_back_is_no_bounce() {
    let scenario = with_ways_back().replies("triage", [transfer("desk"), say("I am back.")]);
    scenario.send(QUESTION).await;
    scenario.send("Anyone there?").await;
    assert_eq!(counts(&scenario).await, [0, 0, 1]);

    scenario.thread().hand_back("triage").await.unwrap();
    assert_eq!(counts(&scenario).await, [0, 0, 1]);
}

#[tokio::test]
async fn a_takeover_is_listed_unless_the_person_gives_the_thread_back_without_a_word() {
    let scenario = with_ways_back().replies("triage", [say("Hello.")]);
    let thread = scenario.thread();
    scenario.send(QUESTION).await;

    thread.reassign("desk").await.unwrap();
    assert_eq!(counts(&scenario).await, [0, 0, 1]);
    thread.reassign("triage").await.unwrap();
    assert_eq!(counts(&scenario).await, [0, 0, 0]);

    thread.reassign("desk").await.unwrap();
    thread.reply("It is refunded.", None).await.unwrap();
    thread.reassign("triage").await.unwrap();
    assert_eq!(counts(&scenario).await, [0, 0, 1]);
}

#[tokio::test]
async fn a_list_counts_all_its_threads_and_names_the_newest() {
    let team = with_ways_back().team;
    let log = team.run(QUESTION).to("desk").await.unwrap().log;
    let store = Store::memory();
    for (id, time) in [("a", 2), ("b", 4), ("c", 1), ("d", 3)] {
        store.import(id, &written_at(time, &log)).await.unwrap();
    }

    let query = ReportQuery {
        limit: Some(3),
        ..ReportQuery::default()
    };
    let report = store.report(&query).await.unwrap();

    let ConversationList { count, latest, .. } = report.conversations.with_human;
    assert_eq!(count, 4);
    let ids: Vec<_> = latest.iter().map(|listed| &listed.thread).collect();
    assert_eq!(ids, ["b", "d", "a"]);
}
