//! What each kind of guardrail does, and that what a guardrail keeps out is left nowhere.

#[cfg(unix)]
mod command;
#[cfg(feature = "sqlite")]
mod leaks;
mod masks;
#[cfg(feature = "profanity")]
mod profanity;
mod side_by_side;
mod url;

use handover::{Code, Guardrail, Inspection, OnToolError, Personal, Reply, Script, Verdict};
use serde_json::json;

use crate::support::{QUESTION, Scenario, assert_contains, results, say};

fn all_masks() -> Guardrail {
    let kinds = [
        Personal::Email,
        Personal::Phone,
        Personal::Card,
        Personal::Iban,
        Personal::Ssn,
    ];
    Guardrail::mask("pii", kinds)
}

fn deny(pattern: &str) -> Guardrail {
    Guardrail::deny("no", pattern).unwrap()
}

/// Creates a scenario in which triage checks its input with `guardrail`, and then says "Hi."
fn with_input_guardrail(guardrail: Guardrail) -> Scenario {
    Scenario::new()
        .agent("triage", |triage| triage.input_guardrail(guardrail))
        .replies("triage", [say("Hi.")])
}

/// Sends `text` past an input guardrail. Returns the guardrail's reason if it blocks the text.
async fn block_reason(guardrail: Guardrail, text: &str) -> Option<String> {
    let outcome = with_input_guardrail(guardrail).send(text).await;
    outcome.blocked.map(|block| block.reason.to_string())
}

/// Sends `text` past an input guardrail that gives no verdict, and returns the run's error.
async fn failure_of(guardrail: Guardrail, text: &str) -> String {
    let scenario = with_input_guardrail(guardrail);

    let error = scenario.thread().send(text).await.unwrap_err();

    assert_eq!(error.code(), Code::Guardrail);
    assert!(scenario.callers().is_empty());
    error.message().to_owned()
}

#[tokio::test]
async fn a_tool_guardrail_rejects_rewrites_or_asks() {
    let ask_if_large = Guardrail::new("large", async |inspection: Inspection| {
        if inspection.text.contains("999") {
            Verdict::ask("it is large")
        } else {
            Verdict::Allow
        }
    });
    // Both calls are large. The first also hides a denied word, and the second holds an address.
    let calls = Reply::call("refund", r#"{"a": "999 \u0070assword"}"#)
        .and_call("lookup_invoice", r#"{"a": "999 a@example.com"}"#);
    let scenario = Scenario::new()
        .team(|team| team.on_tool_error(OnToolError::Fail))
        .agent("billing", |billing| {
            billing
                .tool_guardrail(ask_if_large)
                .tool_guardrail_on(all_masks(), ["lookup_invoice"])
                .tool_guardrail(deny("password"))
        })
        .billing([calls, say("Done.")]);

    let pending = scenario.send(QUESTION).await.pending;

    assert_eq!(pending.len(), 1, "no one may overrule a rejection");
    assert_eq!(pending[0].arguments.as_str(), r#"{"a":"999 [email]"}"#);
    assert_eq!(pending[0].reason.as_str(), "it is large");

    let outcome = scenario.watch(scenario.thread().approve()).await.unwrap();

    assert_eq!(results(&outcome, 1), ["guardrail_rejected", "49 USD"]);
    let last_start = scenario.events_of("tool.start").pop().unwrap();
    assert_eq!(last_start["arguments"], json!({"a": "999 [email]"}));
}

#[tokio::test]
async fn a_guardrail_that_fails_fails_the_run_without_quoting_the_text() {
    let failing = Guardrail::fallible("failing", async |inspection: Inspection| {
        Err(format!("cannot read {}", inspection.text))
    });

    let reason = failure_of(failing, "tulip").await;

    assert_contains(&reason, "`failing` could give no verdict: cannot read …");
}

#[tokio::test]
async fn a_guardrail_that_panics_fails_the_run() {
    let panicking = Guardrail::new("panicking", async |_| panic!("a bug"));

    let reason = failure_of(panicking, "Hi.").await;

    assert_contains(&reason, "panicked");
}

#[tokio::test(start_paused = true)]
async fn a_guardrail_that_hangs_fails_the_run() {
    let hanging = Guardrail::new("hanging", |_| std::future::pending());

    let reason = failure_of(hanging, "Hi.").await;

    assert_contains(&reason, "timed out");
}

/// Creates a judge whose model gives this answer, and uses 7 input tokens for it.
fn judge_that_answers(answer: &str) -> Guardrail {
    let model = Script::new().agent("judge", [say(answer).using(7, 1)]);
    Guardrail::judge("judge", model, "No politics.")
}

#[tokio::test]
async fn a_judge_blocks_by_the_first_word_of_its_answer() {
    let judge = judge_that_answers("**BLOCK**");

    let reason = block_reason(judge, "Vote!").await.unwrap();

    assert_contains(&reason, "policy");
}

#[tokio::test]
async fn a_judge_whose_answer_is_unclear_fails_the_run() {
    let judge = judge_that_answers("I would allow it.");

    let reason = failure_of(judge, "Vote!").await;

    assert_contains(&reason, "neither");
}

#[tokio::test]
async fn a_judge_counts_in_usage_but_not_in_turns() {
    let scenario = with_input_guardrail(judge_that_answers("Allow."));

    let outcome = scenario.thread().send("Hi.").max_turns(1).await.unwrap();

    assert_eq!(outcome.text(), "Hi.");
    assert_eq!(outcome.usage.input, 7);
}
