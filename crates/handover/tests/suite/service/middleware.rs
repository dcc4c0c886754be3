//! Middleware and observers for the whole team, and run middleware on a specialist.

use std::sync::Arc;

use handover::{
    Call, Code, Error, Guardrail, Inspection, Middleware, ModelError, NextModel, NextRun, NextTool,
    Outcome, Output, Reply, Request, RunInfo, Status, ToolError, ToolOutput, Verdict, async_trait,
};
use parking_lot::Mutex;

use crate::support::{QUESTION, Scenario, call, say, transfer};

type Journal = Arc<Mutex<Vec<String>>>;

/// Notes where each run that it wraps begins, and how it stands at the end.
struct Bracket(&'static str, Journal);

#[async_trait]
impl Middleware for Bracket {
    async fn run(&self, _: &RunInfo, next: NextRun<'_>) -> Result<Outcome, Error> {
        let Self(name, journal) = self;
        journal.lock().push(format!("{name} begins"));
        let outcome = next.run().await?;
        journal
            .lock()
            .push(format!("{name} ends {}", outcome.status));
        Ok(outcome)
    }
}

/// Notes each model call and each tool call.
struct CallLog(Journal);

#[async_trait]
impl Middleware for CallLog {
    async fn model_call(
        &self,
        request: Request<'_>,
        next: NextModel<'_>,
    ) -> Result<Reply, ModelError> {
        self.0.lock().push(format!("model of {}", request.agent));
        next.run(request).await
    }

    async fn tool_call(&self, call: Call, next: NextTool<'_>) -> Result<ToolOutput, ToolError> {
        self.0.lock().push(format!("tool {}", call.tool));
        next.run(call).await
    }
}

/// Lets no run through.
struct Closed;

#[async_trait]
impl Middleware for Closed {
    async fn run(&self, _: &RunInfo, _: NextRun<'_>) -> Result<Outcome, Error> {
        Err(Error::new(
            Code::Forbidden,
            "billing is closed",
            "try tomorrow",
        ))
    }
}

/// Signs each answer.
struct Signature;

#[async_trait]
impl Middleware for Signature {
    async fn run(&self, _: &RunInfo, next: NextRun<'_>) -> Result<Outcome, Error> {
        let mut outcome = next.run().await?;
        let signed = format!("{} Yours, billing.", outcome.text());
        outcome.output = Some(Output::Text(signed.into()));
        Ok(outcome)
    }
}

#[tokio::test]
async fn the_teams_middleware_wraps_every_call_and_a_specialists_only_its_own_part() {
    let journal = Journal::default();
    let scenario = Scenario::new()
        .team(|team| team.middleware(Bracket("team", journal.clone())))
        .team(|team| team.middleware(CallLog(journal.clone())))
        .agent("billing", |billing| {
            billing
                .handoff("technical")
                .middleware(Bracket("billing", journal.clone()))
        })
        .replies("triage", [transfer("billing")])
        .replies("billing", [call("lookup_invoice"), transfer("technical")])
        .replies("technical", [say("Mended.")]);

    scenario.send(QUESTION).await;

    assert_eq!(
        *journal.lock(),
        [
            "team begins",
            "model of triage",
            "tool transfer_to_billing",
            "billing begins",
            "model of billing",
            "tool lookup_invoice",
            "model of billing",
            "tool transfer_to_technical",
            "billing ends running",
            "model of technical",
            "team ends completed",
        ]
    );
}

#[tokio::test]
async fn a_specialists_middleware_is_called_again_when_its_run_goes_on() {
    let journal = Journal::default();
    let scenario = Scenario::new()
        .agent("billing", |billing| {
            billing.middleware(Bracket("billing", journal.clone()))
        })
        .replies("triage", [transfer("billing")])
        .replies("billing", [call("refund"), say("Done.")]);

    scenario.send(QUESTION).await;
    scenario.thread().approve().await.unwrap();

    assert_eq!(
        *journal.lock(),
        [
            "billing begins",
            "billing ends suspended",
            "billing begins",
            "billing ends completed"
        ]
    );
}

#[tokio::test]
async fn a_specialists_middleware_can_change_the_outcome_and_a_delegates_report() {
    let scenario = Scenario::new()
        .agent("triage", |triage| triage.delegate("billing"))
        .agent("billing", |billing| billing.middleware(Signature))
        .replies(
            "triage",
            [
                Reply::call("ask_billing", r#"{"task": "Look."}"#),
                transfer("billing"),
            ],
        )
        .replies("billing", [say("Found."), say("Done.")]);

    let outcome = scenario.send(QUESTION).await;

    let report = outcome.steps[0].tool_results[0].output.to_text();
    assert_eq!(report, "Found. Yours, billing.");
    assert_eq!(outcome.text(), "Done. Yours, billing.");
    assert_eq!(outcome.thread.unwrap(), "t");
}

#[tokio::test]
async fn a_specialist_that_refuses_a_transfer_fails_the_run_and_calls_no_model() {
    let scenario = Scenario::new()
        .agent("billing", |billing| billing.middleware(Closed))
        .replies("triage", [transfer("billing")]);

    let failure = scenario.thread().send(QUESTION).await.unwrap_err();

    assert_eq!(failure.code(), Code::Forbidden);
    assert_eq!(failure.outcome().unwrap().status, Status::Failed);
    assert_eq!(scenario.callers(), ["triage"]);
}

#[tokio::test]
async fn a_specialist_that_refuses_a_new_message_stores_nothing() {
    let scenario = Scenario::new().agent("billing", |billing| billing.middleware(Closed));

    let refusal = scenario
        .thread()
        .send(QUESTION)
        .to("billing")
        .await
        .unwrap_err();

    assert_eq!(refusal.code(), Code::Forbidden);
    assert_eq!(scenario.log().await, "");
}

#[tokio::test]
async fn a_refusing_specialist_is_no_way_around_its_input_guardrail() {
    let never = Guardrail::new("never", async |_: Inspection| Verdict::block("no"));
    let scenario = Scenario::new()
        .agent("billing", |billing| {
            billing.middleware(Closed).input_guardrail(never)
        })
        .replies("triage", [transfer("billing")]);

    let outcome = scenario.send(QUESTION).await;

    assert_eq!(outcome.status, Status::Blocked);
}

#[tokio::test]
async fn the_teams_observer_is_told_all_that_is_stored_on_every_thread() {
    let events = Arc::new(Mutex::new(Vec::new()));
    let observed = Arc::clone(&events);
    let scenario = Scenario::new()
        .team(|team| team.on_event(move |event| observed.lock().push(event.clone())))
        .replies("triage", [transfer("billing")])
        .replies("billing", [say("You paid twice.")]);

    scenario.send(QUESTION).await;
    scenario.thread().reassign("technical").await.unwrap();

    let snapshot = scenario.store.snapshot("t").await.unwrap();
    assert_eq!(*events.lock(), snapshot.events());
    assert_eq!(events.lock()[0].thread.as_deref(), Some("t"));
}
