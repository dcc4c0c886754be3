//! What a report says of a team's runs.
//!
//! The command's suite has the scenarios that run on each kind of store.

mod conversations;
mod sources;
#[cfg(feature = "sqlite")]
mod totals;
mod versions;

use std::time::Duration;

use handover::store::{Report, ReportQuery, Since};
use handover::{
    Agent, Code, Complete, Deltas, Error, Guardrail, Inspection, Model, ModelError, Record, Reply,
    Request, Route, RouteChoice, RouteRequest, Status, Store, Tool, Verdict, async_trait,
};
use serde_json::json;
use tokio::time::sleep;

use crate::support::{QUESTION, Scenario, call, say, transfer};

const DAY_MS: u64 = 24 * 60 * 60 * 1000;

async fn report_of(store: &Store) -> Report {
    store.report(&ReportQuery::default()).await.unwrap()
}

/// Returns a log whose records were all written at this time.
fn written_at(time: u64, log: &[Record]) -> Vec<Record> {
    let entries = log.iter().map(|record| record.entry.clone());
    entries.map(|entry| Record::new(time, entry)).collect()
}

#[tokio::test]
async fn an_empty_store_has_an_empty_report() {
    assert_eq!(report_of(&Store::memory()).await, Report::default());
}

#[tokio::test]
async fn each_agent_has_its_own_tokens_cost_and_failures() {
    let mut priced = say("Twice, yes.").using(30, 7);
    priced.cost = Some(0.25);
    let scenario = Scenario::new()
        .replies("triage", [transfer("billing").using(10, 2)])
        .replies("billing", [priced]);
    scenario.send(QUESTION).await;
    scenario.thread().send("And April?").await.unwrap_err();

    let report = json!(report_of(&scenario.store).await);

    assert_eq!(report["runs"], json!({"completed": 1, "failed": 1}));
    let handoffs = json!([{"from": "triage", "to": "billing", "count": 1}]);
    assert_eq!(report["handoffs"], handoffs);
    let summary = |id: &str| {
        let agent = &report["agents"][id];
        let tokens = &agent["usage"]["input"];
        json!([agent["runs"], agent["failed"], tokens, agent["cost"]])
    };
    assert_eq!(summary("triage"), json!([1, 0, 10, null]));
    assert_eq!(summary("billing"), json!([2, 1, 30, 0.25]));
}

#[tokio::test]
async fn a_failure_counts_until_the_run_is_resumed_and_not_until_someone_takes_over() {
    let scenario = Scenario::new();
    scenario.thread().send(QUESTION).await.unwrap_err();
    let scenario = scenario.replies("triage", [say("Hello.")]);
    scenario.thread().resume().await.unwrap();
    scenario.thread().send("And April?").await.unwrap_err();
    scenario.thread().reassign("billing").await.unwrap();

    let report = report_of(&scenario.store).await;

    assert_eq!(json!(report.runs), json!({"completed": 1, "failed": 1}));
    assert_eq!(report.totals.counts.resumed_failures, 1);
}

#[tokio::test]
async fn calls_errors_and_decisions_count_for_the_agent_that_made_the_call() {
    let broken = Tool::new("broken", async || Err::<String, _>("It is down."));
    let cancel = Tool::new("cancel", async || "done").confirm("Cancel it?");
    let load = Tool::new("load", async || "loaded");
    let scenario = Scenario::new()
        .agent("billing", |billing| {
            billing.tool(broken).tool(cancel).on_arrival(load)
        })
        .billing([
            call("broken"),
            call("cancel"),
            call("refund"),
            Reply::call("refund", r#"{"other": true}"#),
            say("Done."),
        ]);
    scenario.send(QUESTION).await;
    scenario.thread().confirm().await.unwrap();
    scenario.thread().approve().await.unwrap();
    scenario.thread().deny().await.unwrap();

    let report = report_of(&scenario.store).await;

    let counts = report.agents["billing"].counts;
    assert_eq!(report.totals.counts, counts);
    assert_eq!((counts.tool_calls, counts.tool_errors), (4, 1));
    let approvals = json!({"asked": 2, "approved": 1, "denied": 1});
    assert_eq!(json!(counts.approvals), approvals);
    let confirmations = json!({"asked": 1, "approved": 1, "denied": 0});
    assert_eq!(json!(counts.confirmations), confirmations);
}

#[tokio::test]
async fn a_delegate_has_its_own_approvals_and_failed_tasks() {
    let task = |text: &str| Reply::call("ask_billing", json!({"task": text}));
    let scenario = Scenario::new()
        .replace_agent("triage", Agent::new("triage").delegate("billing"))
        .replies("triage", [task("Refund."), task("Again."), say("Done.")])
        .replies("billing", [call("refund"), say("Refunded.")]);
    scenario.send(QUESTION).await;
    scenario.thread().approve().await.unwrap();

    let report = report_of(&scenario.store).await;

    let tasks = json!([{"from": "triage", "to": "billing", "count": 2, "failed": 1}]);
    assert_eq!(json!(report.delegations), tasks);
    assert_eq!(report.handoffs, []);
    assert_eq!(report.agents["billing"].runs, 1);
    assert_eq!(report.agents["billing"].counts.approvals.approved, 1);
    assert_eq!(report.agents["triage"].counts.tool_calls, 0);
}

struct AlwaysBilling;

#[async_trait]
impl Route for AlwaysBilling {
    async fn route(&self, _: &RouteRequest) -> Option<RouteChoice> {
        Some(RouteChoice::to("billing"))
    }
}

#[tokio::test]
async fn each_transfer_by_a_router_saves_a_model_call() {
    let scenario = Scenario::new()
        .agent("triage", |triage| triage.router(AlwaysBilling))
        .replies("billing", [say("Billing here.")]);
    scenario.send(QUESTION).await;

    let report = report_of(&scenario.store).await;

    assert_eq!(report.totals.model_calls, 1);
    assert_eq!(report.agents["triage"].counts.model_calls_saved, 1);
}

/// A `Slow` model begins its answer after a minute, and ends it a minute later.
struct Slow;

#[async_trait]
impl Complete for Slow {
    async fn complete(&self, _: &Request<'_>, deltas: &Deltas<'_>) -> Result<Reply, ModelError> {
        sleep(Duration::from_mins(1)).await;
        deltas.push("Twice, ");
        sleep(Duration::from_mins(1)).await;
        Ok(say("Twice, yes."))
    }
}

/// Creates a scenario in which a guardrail takes a minute, and billing then has a slow model.
fn slow_scenario() -> Scenario {
    let slow_check = Guardrail::new("slow", async |_: Inspection| {
        sleep(Duration::from_mins(1)).await;
        Verdict::Allow
    });
    let slow_check = slow_check.timeout(Duration::from_hours(1));
    Scenario::new()
        .agent("triage", |triage| triage.input_guardrail(slow_check))
        .agent("billing", |agent| agent.model(Model::custom("slow", Slow)))
        .billing([])
}

#[tokio::test(start_paused = true)]
async fn the_first_word_is_timed_from_the_message_to_the_first_text_that_is_shown() {
    let streamed = slow_scenario();
    streamed.send(QUESTION).await;
    let whole = slow_scenario();
    whole.thread().send(QUESTION).await.unwrap();

    for (scenario, minutes) in [(streamed, 2), (whole, 3)] {
        let report = report_of(&scenario.store).await;
        let waits = report.totals.first_word.unwrap();
        assert_eq!((waits.median_ms + 30_000) / 60_000, minutes);
        assert_eq!(report.agents["billing"].first_word, Some(waits));
        assert_eq!(report.agents["triage"].first_word, None);
    }
}

#[tokio::test]
async fn a_wait_for_an_approval_is_no_wait_for_the_first_word() {
    let scenario = Scenario::new().billing([call("refund"), say("Refunded.")]);
    scenario.send(QUESTION).await;
    scenario.thread().approve().await.unwrap();

    assert_eq!(report_of(&scenario.store).await.totals.first_word, None);
}

/// Returns the log of one run with a reply and no handoff.
async fn short_log() -> Vec<Record> {
    let scenario = Scenario::new().replies("triage", [say("Hello.").using(5, 1)]);
    scenario.team.run(QUESTION).await.unwrap().log
}

#[tokio::test]
async fn the_median_and_the_95th_percentile_are_waits_that_someone_had() {
    let log = short_log().await;
    let store = Store::memory();
    for wait in 1..=40 {
        let mut timed = written_at(wait * 10, &log);
        timed[0].at = 0;
        store.import(&format!("t{wait}"), &timed).await.unwrap();
    }

    let waits = report_of(&store).await.totals.first_word;

    let expected = json!({"runs": 40, "median_ms": 200, "p95_ms": 380});
    assert_eq!(json!(waits), expected);
}

#[tokio::test]
async fn a_run_counts_for_the_day_and_the_period_in_which_it_began() {
    let log = short_log().await;
    let store = Store::memory();
    for (id, time) in [("a", DAY_MS - 1), ("b", DAY_MS), ("c", DAY_MS + 1)] {
        let mut timed = written_at(3 * DAY_MS, &log);
        timed[0].at = time;
        store.import(id, &timed).await.unwrap();
    }
    store.import("now", &log).await.unwrap();

    let report = report_of(&store).await;
    let days = report.days.iter().map(|day| (&*day.day, day.totals.runs));
    let expected = [("1970-01-01", 1), ("1970-01-02", 2)];
    assert_eq!(Vec::from_iter(days.take(2)), expected);
    assert_eq!(report.days[1].agents["triage"].usage.input, 10);

    for (since, runs) in [
        ("7d", 1),
        ("1000y", 4),
        (" 1970-01-02 ", 3),
        ("1970-01-02T00:00:00.001Z", 2),
        ("9999-12-31", 0),
    ] {
        let query = ReportQuery {
            since: Some(since.parse().unwrap()),
            ..ReportQuery::default()
        };
        let report = store.report(&query).await.unwrap();
        assert_eq!(report.totals.runs, runs, "{since}");
    }
}

#[test]
fn a_period_that_cannot_be_read_is_refused_with_examples() {
    let overflowing = "99999999999999999999999d";
    for text in [
        "",
        "7",
        "-1d",
        "soon",
        "2026-02-30",
        "é".repeat(12).as_str(),
        overflowing,
    ] {
        let error: Error = text.parse::<Since>().unwrap_err();
        assert_eq!(error.code(), Code::InvalidInput);
        assert!(error.hint().contains("7d"));
    }
}

#[tokio::test]
async fn a_log_with_absurd_times_and_tokens_overflows_nothing() {
    let huge = say("Hello.").using(u64::MAX, u64::MAX);
    let scenario = Scenario::new().replies("triage", [huge]);
    let log = written_at(u64::MAX, &scenario.team.run(QUESTION).await.unwrap().log);
    let store = Store::memory();
    store.import("a", &log).await.unwrap();
    store.import("b", &log).await.unwrap();

    let report = report_of(&store).await;

    assert_eq!(report.runs[&Status::Completed], 2);
    assert_eq!(report.totals.usage.input, u64::MAX);
    assert_eq!(report.days[0].day, "9999-12-31");
}
