//! A delegate has its own guardrails, and the parent's middleware wraps it as it would a tool.

use std::sync::atomic::{AtomicUsize, Ordering};

use handover::{
    Call, Guardrail, Json, Middleware, NextTool, Personal, ToolError, ToolOutput, async_trait,
};

use super::{ask, ask_billing_and_technical, triage_delegates};
use crate::support::{QUESTION, assert_lacks, call, results, say};

#[tokio::test]
async fn a_delegate_keeps_its_own_guardrails_and_never_speaks_to_the_user() {
    let mask_emails = Guardrail::mask("pii", [Personal::Email]);
    let no_logins = Guardrail::deny("no_logins", "login").unwrap();
    let scenario = triage_delegates()
        .agent("triage", |triage| triage.output_guardrail(mask_emails))
        .agent("technical", |technical| {
            technical.input_guardrail(no_logins)
        })
        .replies("triage", [ask_billing_and_technical()])
        .replies("billing", [say("It is a@example.com.")])
        .replies("triage", [say("Write to a@example.com.")]);

    let outcome = scenario.send(QUESTION).await;

    // The root's mask leaves billing's report alone. Technical blocks its task about the login.
    assert_eq!(
        results(&outcome, 0),
        ["It is a@example.com.", "delegate_failed"]
    );
    // Only the event with the report has the address, and that event is not for the user.
    for event in scenario.events() {
        if event["type"] != "tool.end" {
            assert_lacks(&event.to_string(), "a@example.com");
        }
    }
}

/// Middleware that lets the first tool call through, and refuses all later ones.
#[derive(Default)]
struct AllowOnlyOneCall {
    calls: AtomicUsize,
}

#[async_trait]
impl Middleware for AllowOnlyOneCall {
    async fn tool_call(&self, call: Call, next: NextTool<'_>) -> Result<ToolOutput, ToolError> {
        let earlier_calls = self.calls.fetch_add(1, Ordering::Relaxed);
        if earlier_calls > 0 {
            return Err(ToolError::Failed("not again".into()));
        }
        next.run(call).await
    }
}

#[tokio::test]
async fn middleware_that_refuses_an_approved_task_ends_it() {
    let middleware = AllowOnlyOneCall::default();
    let scenario = triage_delegates()
        .agent("triage", |triage| triage.middleware(middleware))
        .replies("triage", [ask("billing", "Refund."), say("Sorry.")])
        .replies("billing", [call("refund")]);
    scenario.send(QUESTION).await;

    // To go on after the approval, the task passes through the middleware a second time.
    let outcome = scenario.thread().approve().await.unwrap();

    assert_eq!(outcome.text(), "Sorry.");
    assert!(scenario.ran().is_empty());
}

/// Middleware that replaces the output of each successful call with "censored".
struct Censor;

#[async_trait]
impl Middleware for Censor {
    async fn tool_call(&self, call: Call, next: NextTool<'_>) -> Result<ToolOutput, ToolError> {
        next.run(call).await?;
        Ok(Json::string("censored").into())
    }
}

#[tokio::test]
async fn middleware_sees_the_call_and_may_change_the_report() {
    let scenario = triage_delegates()
        .agent("triage", |triage| triage.middleware(Censor))
        .replies("triage", [ask("billing", "Look."), say("Done.")])
        .replies("billing", [say("secret")]);

    let outcome = scenario.send(QUESTION).await;

    assert_eq!(results(&outcome, 0), ["censored"]);
}
