//! Who did what.

use handover::{Filter, Guardrail, Handoff, Model, Script, Usage};

use crate::support::*;

#[tokio::test]
async fn each_event_names_the_agent_that_was_acting_and_all_but_deltas_replay() {
    let it = Scenario::new()
        .edge(Handoff::to("billing").view(Filter::Last(0)))
        .billing([call("lookup_invoice"), say("Twice.")]);
    let outcome = it.send(QUESTION).await;
    let events = it.events();
    let story: Vec<_> = events
        .iter()
        .map(|it| format!("{} {}", it["agent"], it["type"]).replace('"', ""))
        .collect();
    let by_triage = [
        "run.start",
        "model.request",
        "model.response",
        "tool.start",
        "tool.end",
        "handoff.start",
    ];
    let by_billing = [
        "model.request",
        "model.response",
        "tool.start",
        "tool.end",
        "model.request",
        "text.delta",
        "model.response",
        "run.finish",
    ];
    assert_eq!(story[..6], by_triage.map(|kind| format!("triage {kind}")));
    assert_eq!(story[6..], by_billing.map(|kind| format!("billing {kind}")));
    assert!(
        events
            .iter()
            .all(|event| event["run"] == outcome.run.as_str())
    );
    assert_eq!(events[5]["messages"], 1);

    let replayed = serde_json::to_value(it.store.snapshot("t").await.unwrap().events()).unwrap();
    assert_eq!(
        replayed,
        events
            .into_iter()
            .filter(|event| event["type"] != "text.delta")
            .collect::<serde_json::Value>()
    );
}

#[tokio::test]
async fn usage_is_shown_by_agent_and_model_streamed_or_not() {
    for streamed in [false, true] {
        let large = Model::custom(
            "big/one",
            Script::new().agent("billing", [say("Hi.").using(250, 50)]),
        );
        let it = Scenario::new()
            .agent("billing", |it| it.model(large))
            .replies("triage", [transfer("billing").using(90, 10)]);
        let run = it.team.run(QUESTION);
        let outcome = if streamed {
            run.stream().outcome().await
        } else {
            run.await
        }
        .unwrap();
        let parts: Vec<_> = outcome
            .usage_by
            .iter()
            .map(|it| {
                (
                    it.agent.as_str(),
                    it.model.as_str(),
                    it.usage.input + it.usage.output,
                )
            })
            .collect();
        assert_eq!(
            parts,
            [("triage", "script", 100), ("billing", "big/one", 300)]
        );
        assert_eq!(
            outcome.usage,
            Usage {
                input: 340,
                output: 60,
                cached: 0
            }
        );
    }
}

#[tokio::test]
async fn each_model_call_counts_once_across_a_pause_and_a_block() {
    let it = Scenario::new().agent("triage", |it| {
        it.output_guardrail(Guardrail::max_chars("short", 3))
    });
    let it = it
        .replies("triage", [transfer("billing").using(1, 0)])
        .replies(
            "billing",
            [call("refund").using(10, 0), say("Too long.").using(100, 0)],
        );
    assert_eq!(it.send(QUESTION).await.usage.input, 11);
    let outcome = it.thread().approve().await.unwrap();
    assert_eq!(
        (
            outcome.blocked.is_some(),
            outcome.usage.input,
            outcome.steps.len()
        ),
        (true, 111, 3)
    );
}
