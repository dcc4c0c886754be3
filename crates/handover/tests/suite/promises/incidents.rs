//! An unknown outcome, a failed run and a spent turn budget each reach a person.

use std::time::Duration;

use handover::store::{Backend, Listing};
use handover::{Code, Headers, IncidentKind, Notify, Status, Tool, ToolError};
use serde_json::{Value, json};

use super::{Till, pay, triage_with};
use crate::support::{QUESTION, Scenario, call, say, transfer};

/// Gives the team a URL to notify. The tests only read the notices from the store.
fn with_notices(scenario: Scenario) -> Scenario {
    let notify = Notify::url("http://desk.invalid/", Headers::new()).unwrap();
    scenario.team(|team| team.notify(notify))
}

async fn notices(scenario: &Scenario) -> Vec<Value> {
    let claim = scenario
        .disk
        .claim_notices("triage", 10, Duration::from_hours(1));
    let notices = claim.await.unwrap().into_iter();
    notices
        .map(|notice| serde_json::from_str(&notice.body).unwrap())
        .collect()
}

async fn is_listed(scenario: &Scenario) -> bool {
    let listing = Listing {
        has_incidents: true,
        ..Listing::default()
    };
    !scenario.store.page(&listing).await.unwrap().is_empty()
}

fn pay_that_is_unsure_once(till: &Till) -> Tool {
    till.failing_tool("pay", [ToolError::Unknown("it answered 500".into())])
}

#[tokio::test]
async fn an_unknown_outcome_is_notified_once_and_listed_until_it_is_settled() {
    let till = Till::default();
    let replies = [pay("ch_1"), say("I am not sure."), say("Hello.")];
    let scenario = with_notices(triage_with([pay_that_is_unsure_once(&till)], replies));

    assert_eq!(scenario.send(QUESTION).await.status, Status::Completed);
    scenario.send("Hello?").await;

    let notices = notices(&scenario).await;
    assert_eq!(notices.len(), 1);
    assert_eq!(notices[0]["message"], QUESTION);
    let incident = &notices[0]["incidents"][0];
    assert_eq!(incident["kind"], "unknown_outcome");
    assert_eq!(incident["arguments"], json!({"charge": "ch_1"}));
    assert_eq!(incident["key"], till.keys()[0]);
    assert!(is_listed(&scenario).await);

    let thread = scenario.thread();
    thread
        .settle(&[], Some("ops"), Some("It was paid."))
        .await
        .unwrap();
    assert!(!is_listed(&scenario).await);
    let again = thread.settle(&[], None, None).await;
    assert_eq!(again.unwrap_err().code(), Code::NotPending);
}

#[tokio::test]
async fn after_an_unknown_outcome_is_settled_only_an_equal_call_needs_approval() {
    let till = Till::default();
    let replies = [pay("ch_1"), say("I am not sure."), pay("ch_2"), pay("ch_1")];
    let scenario = triage_with([pay_that_is_unsure_once(&till)], replies);
    scenario.send(QUESTION).await;
    scenario.thread().settle(&[], None, None).await.unwrap();

    let outcome = scenario.send("And the other one.").await;

    assert_eq!(till.calls().len(), 2);
    assert_eq!(
        outcome.pending[0].arguments.as_str(),
        r#"{"charge":"ch_1"}"#
    );
}

#[tokio::test]
async fn a_tool_that_panics_may_have_had_its_effect() {
    let tool = Tool::new("pay", async || -> String { panic!("a bug") });
    let scenario = triage_with([tool], [call("pay"), call("pay")]);

    assert_eq!(scenario.send(QUESTION).await.status, Status::Suspended);

    assert!(is_listed(&scenario).await);
}

#[tokio::test]
async fn a_failed_run_is_notified_and_listed_until_it_is_resumed() {
    let scenario = with_notices(Scenario::new());
    scenario.thread().send(QUESTION).await.unwrap_err();

    let notices = notices(&scenario).await;
    assert_eq!(notices[0]["status"], "failed");
    assert_eq!(notices[0]["incidents"][0]["error"]["code"], "provider");
    assert!(is_listed(&scenario).await);

    let scenario = scenario.replies("triage", [say("Sorry for the wait.")]);
    scenario.thread().resume().await.unwrap();
    assert!(!is_listed(&scenario).await);
}

#[tokio::test]
async fn the_roots_limit_on_turns_holds_for_a_specialist_and_spending_it_is_an_incident() {
    let scenario = Scenario::new()
        .agent("triage", |triage| triage.max_turns(3))
        .replies("triage", [transfer("billing")])
        .replies("billing", vec![call("lookup_invoice"); 10]);

    let outcome = scenario.send(QUESTION).await;

    assert_eq!(outcome.steps.len(), 3);
    let snapshot = scenario.store.snapshot("t").await.unwrap();
    assert_eq!(snapshot.incidents()[0].kind, IncidentKind::TurnLimit);
}
