//! A tool whose arguments and result an application draws as a widget.

use handover::{Event, Guardrail, Reply};
use serde_json::json;

use super::Backend;
use crate::support::{QUESTION, Scenario, assert_contains, assert_lacks, say};

/// Returns all that an end user may see of a scenario's thread, as its outcome and as its events.
async fn seen_by_user(scenario: &Scenario) -> [String; 2] {
    let snapshot = scenario.store.snapshot("t").await.unwrap();
    let outcome = snapshot.outcome().unwrap().redacted();
    let events = snapshot.events().iter().cloned().map(Event::redacted);
    [json!(outcome), json!(Vec::from_iter(events))].map(|seen| seen.to_string())
}

#[tokio::test]
async fn only_the_tool_that_is_shown_gets_through_redaction() {
    let backend = Backend::default();
    let calls =
        Reply::call("seats", json!({"flight": "XY12"})).and_call("risk", json!({"score": "high"}));
    let scenario = Scenario::new()
        .agent("triage", |triage| {
            triage
                .tool(backend.echo("seats").show())
                .tool(backend.echo("risk"))
        })
        .replies("triage", [calls, say("Pick a seat.")]);
    scenario.send(QUESTION).await;

    for seen in seen_by_user(&scenario).await {
        assert_contains(&seen, r#""arguments":{"flight":"XY12"}"#);
        assert_contains(&seen, r#""output":{"flight":"XY12"}"#);
        assert_lacks(&seen, "high");
    }
}

#[tokio::test]
async fn its_failures_and_withheld_results_do_not() {
    let backend = Backend::default();
    let deny = Guardrail::deny("no", "plan").unwrap();
    let seats = backend.failing("seats", 1).show();
    let scenario = Scenario::new()
        .agent("triage", |triage| triage.tool(seats).result_guardrail(deny))
        .replies(
            "triage",
            [
                Reply::call("seats", "{}"),
                Reply::call("seats", "{}"),
                say("Sorry."),
            ],
        );
    scenario.send(QUESTION).await;

    for seen in seen_by_user(&scenario).await {
        assert_lacks(&seen, "is locked");
        assert_lacks(&seen, "withheld");
    }
}
