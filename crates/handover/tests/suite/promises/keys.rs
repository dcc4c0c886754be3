//! A key covers a message and its context.

use handover::{Code, Guardrail, Personal, Status};
use serde_json::json;

use super::triage_with;
use crate::support::{QUESTION, say};

#[derive(serde::Deserialize)]
struct Customer {
    plan: String,
}

#[tokio::test]
async fn a_key_with_another_context_gets_no_one_elses_answer() {
    let scenario = triage_with([], [say("Your balance is 5 USD.")]);
    let send_as = |customer: u32| {
        let context = json!({"customer": customer});
        scenario.thread().send("yes").key("k").context(&context)
    };
    let first = send_as(1).await.unwrap();

    assert_eq!(send_as(2).await.unwrap_err().code(), Code::KeyReused);
    assert_eq!(send_as(1).await.unwrap().run, first.run);
}

#[tokio::test]
async fn a_resend_may_bring_the_context_that_the_error_asked_for() {
    let instructions = |customer: Customer| format!("The plan is {}.", customer.plan);
    let scenario = triage_with([], [say("Hello.")])
        .agent("triage", |triage| triage.instructions_from(instructions));
    let send = || scenario.thread().send(QUESTION).key("k");
    assert_eq!(send().await.unwrap_err().code(), Code::InvalidContext);

    let outcome = send().context(&json!({"plan": "pro"})).await.unwrap();

    assert_eq!(outcome.text(), "Hello.");
    let request = scenario.last_request("triage");
    assert_eq!(request.instructions.as_str(), "The plan is pro.");
    assert_eq!(scenario.sent_to("triage").len(), 1);
}

#[tokio::test]
async fn another_message_under_the_key_of_a_masked_or_blocked_one_is_not_swallowed() {
    let scenario = triage_with([], [say("Noted.")]).agent("triage", |triage| {
        triage
            .input_guardrail(Guardrail::mask("pii", [Personal::Email]))
            .input_guardrail(Guardrail::deny("no", "password").unwrap())
    });
    let send = |text: &str, key: &str| scenario.thread().send(text).key(key);

    let firsts = [
        ("I am a@example.com.", "masked", Status::Completed),
        ("My password is x.", "blocked", Status::Blocked),
    ];
    for (text, key, status) in firsts {
        let first = send(text, key).await.unwrap();
        assert_eq!(first.status, status);
        assert_eq!(send(text, key).await.unwrap().run, first.run);

        let other = send("Cancel my plan.", key).await;
        assert_eq!(other.unwrap_err().code(), Code::KeyReused);
    }
}
