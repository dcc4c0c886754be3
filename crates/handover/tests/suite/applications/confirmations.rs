//! The user agrees to a call, having been shown the question.

use std::time::Duration;

use handover::store::Backend as _;
use handover::{
    Agent, Code, Decider, Guardrail, Headers, Notify, Personal, Question, Reply, Status, Tool,
    WhenBusy,
};
use serde_json::{Value, json};

use super::Backend;
use crate::support::{QUESTION, Scenario, assert_contains, assert_lacks, results, say};

fn cancel_tool(backend: &Backend) -> Tool {
    let question = |arguments: Value| format!("Cancel {}?", arguments["order"].as_str().unwrap());
    let tool = backend.echo("cancel");
    tool.confirm(Question::from_arguments(question))
}

fn cancel(order: &str) -> Reply {
    Reply::call("cancel", json!({"order": order}))
}

fn triage_with(tool: Tool, replies: impl IntoIterator<Item = Reply>) -> Scenario {
    let notify = Notify::url("http://notices.invalid/", Headers::new()).unwrap();
    Scenario::new()
        .team(|team| team.notify(notify))
        .agent("triage", |triage| triage.tool(tool))
        .replies("triage", replies)
}

async fn notices(scenario: &Scenario) -> usize {
    let claimed = scenario.disk.claim_notices("triage", 10, Duration::ZERO);
    claimed.await.unwrap().len()
}

#[tokio::test]
async fn the_run_waits_with_the_question_as_its_output_and_pages_no_one() {
    let backend = Backend::default();
    let scenario = triage_with(cancel_tool(&backend), [cancel("A1")]);

    let outcome = scenario.send(QUESTION).await.redacted();

    assert_eq!(outcome.status, Status::Suspended);
    assert_eq!(outcome.text_for_user(), "Cancel A1?");
    let pending = serde_json::to_value(&outcome.pending[0]).unwrap();
    assert_eq!(pending["for"], "user");
    assert_eq!(pending["question"], "Cancel A1?");
    assert!(backend.calls_to("cancel").is_empty());
    assert_eq!(notices(&scenario).await, 0);
}

#[tokio::test]
async fn a_confirming_word_goes_on_with_the_run_whatever_it_does_when_busy() {
    for policy in [
        WhenBusy::Reject,
        WhenBusy::Queue,
        WhenBusy::Interrupt,
        WhenBusy::Join,
    ] {
        let backend = Backend::default();
        let only_orders = Guardrail::deny("topic", "(?i)yes").unwrap();
        let scenario = triage_with(cancel_tool(&backend), [cancel("A1"), say("Cancelled.")])
            .agent("triage", |triage| triage.input_guardrail(only_orders));
        let asked = scenario.send(QUESTION).await;

        let scenario = scenario.restart();
        let outcome = scenario
            .thread()
            .send("Yes!")
            .when_busy(policy)
            .await
            .unwrap();

        assert_eq!(outcome.text(), "Cancelled.");
        assert_eq!(outcome.run, asked.run);
        assert_eq!(backend.calls_to("cancel").len(), 1);
        assert_contains(&scenario.log().await, "Yes!");
    }
}

#[tokio::test]
async fn any_other_message_declines_and_is_answered() {
    let backend = Backend::default();
    let scenario = triage_with(cancel_tool(&backend), [cancel("A1"), say("It was 49 USD.")]);
    scenario.send(QUESTION).await;

    let outcome = scenario.send("Yes, but what did it cost?").await;

    assert_eq!(outcome.text(), "It was 49 USD.");
    assert!(backend.calls_to("cancel").is_empty());
    let expected = [
        "call: cancel",
        "result: declined",
        "user: Yes, but what did it cost?",
    ];
    assert_eq!(scenario.sent_to("triage")[1..], expected);
}

#[tokio::test]
async fn a_button_confirms_or_declines() {
    let backend = Backend::default();
    let replies = [cancel("A1"), cancel("A2"), say("Only A2 is cancelled.")];
    let scenario = triage_with(cancel_tool(&backend), replies);
    scenario.send(QUESTION).await;

    let second_question = scenario.thread().decline().await.unwrap();
    assert_eq!(results(&second_question, 0), ["declined"]);
    scenario.thread().confirm().await.unwrap();

    assert_eq!(backend.arguments_of("cancel"), [json!({"order": "A2"})]);
}

#[tokio::test]
async fn the_teams_own_words_replace_the_english_ones() {
    let backend = Backend::default();
    let scenario = triage_with(
        cancel_tool(&backend),
        [cancel("A1"), cancel("A1"), say("Fait.")],
    )
    .team(|team| team.confirm_words(["oui"]));
    scenario.send(QUESTION).await;

    assert_eq!(scenario.send("yes").await.status, Status::Suspended);
    assert_eq!(scenario.send("Oui !").await.text(), "Fait.");
}

#[tokio::test]
async fn a_resent_word_does_not_confirm_the_next_question() {
    let backend = Backend::default();
    let scenario = triage_with(cancel_tool(&backend), [cancel("A1"), cancel("A2")]);
    scenario.send(QUESTION).await;

    for _ in 0..2 {
        let outcome = scenario.thread().send("yes").key("k").await.unwrap();
        assert_eq!(outcome.text(), "Cancel A2?");
    }

    assert_eq!(backend.arguments_of("cancel"), [json!({"order": "A1"})]);
}

#[tokio::test(start_paused = true)]
async fn a_word_that_was_written_before_the_question_confirms_nothing() {
    let backend = Backend::default();
    let look = Reply::call("look", json!({"wait": 2}));
    let scenario = triage_with(cancel_tool(&backend), [look, cancel("A1"), say("To what?")])
        .agent("triage", |triage| triage.tool(backend.echo("look")));

    let first = scenario.thread().send(QUESTION).start().await.unwrap();
    let early = scenario.thread().send("yes").when_busy(WhenBusy::Queue);
    let (_, outcome) = tokio::join!(first.outcome(), early.into_future());

    assert_eq!(outcome.unwrap().text(), "To what?");
    assert!(backend.calls_to("cancel").is_empty());
}

#[tokio::test]
async fn with_approval_too_the_user_comes_first_and_cannot_approve() {
    let backend = Backend::default();
    let tool = cancel_tool(&backend).needs_approval();
    let scenario = triage_with(tool, [cancel("A1"), say("Cancelled.")]);
    let asked = scenario.send(QUESTION).await;
    assert_eq!(notices(&scenario).await, 0);

    let confirmed = scenario.send("yes").await;
    assert_eq!(confirmed.waits_for(), Some(Decider::Operator));
    assert_eq!(notices(&scenario).await, 1);

    let thread = scenario.thread();
    let double_click = thread.confirm().call(&asked.pending[0].id).await;
    assert_eq!(double_click.unwrap_err().code(), Code::NotPending);
    assert_eq!(thread.confirm().await.unwrap_err().code(), Code::Forbidden);
    let by_its_id = thread.confirm().call(&confirmed.pending[0].id).await;
    assert_eq!(by_its_id.unwrap_err().code(), Code::Forbidden);
    assert_eq!(thread.send("yes").await.unwrap_err().code(), Code::Busy);
    assert!(backend.calls_to("cancel").is_empty());

    assert_eq!(thread.approve().await.unwrap().text(), "Cancelled.");
}

#[tokio::test]
async fn the_questions_of_one_reply_are_asked_together_and_before_any_operator() {
    let backend = Backend::default();
    let reply = Reply::call("pay", "{}")
        .and_call("cancel", json!({"order": "A1"}))
        .and_call("cancel", json!({"order": "A2"}));
    let scenario = triage_with(cancel_tool(&backend), [reply]).agent("triage", |triage| {
        triage.tool(backend.echo("pay").needs_approval())
    });

    let asked = scenario.send(QUESTION).await;
    assert_eq!(asked.text(), "Cancel A1?\nCancel A2?");
    assert_eq!(asked.pending.len(), 2);

    let confirmed = scenario.send("ok").await;
    assert_eq!(confirmed.pending.len(), 1);
    assert_eq!(confirmed.pending[0].tool, "pay");
}

#[tokio::test]
async fn a_delegates_question_reaches_the_user_through_the_output_guardrails() {
    let backend = Backend::default();
    let mask = Guardrail::mask("pii", [Personal::Email]);
    let task = Reply::call("ask_clerk", json!({"task": "Cancel it."}));
    let scenario = Scenario::new()
        .add_agent(Agent::new("clerk").tool(cancel_tool(&backend)))
        .agent("triage", |triage| {
            triage.delegate("clerk").output_guardrail(mask)
        })
        .replies("triage", [task, say("Done.")])
        .replies("clerk", [cancel("a@example.com"), say("Cancelled.")]);

    assert_eq!(scenario.send(QUESTION).await.text(), "Cancel [email]?");
    assert_eq!(scenario.send("yes").await.text(), "Done.");
    assert_eq!(backend.calls_to("cancel").len(), 1);
}

#[tokio::test]
async fn a_question_that_a_guardrail_blocks_is_never_asked() {
    let deny = Guardrail::deny("no", "secret").unwrap();
    let scenario = triage_with(
        cancel_tool(&Backend::default()),
        [cancel("secret"), say("No.")],
    )
    .agent("triage", |triage| triage.output_guardrail(deny));

    let outcome = scenario.send(QUESTION).await;

    assert_eq!(results(&outcome, 0), ["guardrail_rejected"]);
    assert_lacks(&scenario.log().await, "Cancel secret?");
}

#[tokio::test]
async fn a_blocked_message_declines_so_that_no_later_ok_is_taken_for_consent() {
    let backend = Backend::default();
    let deny = Guardrail::deny("no", "idiot").unwrap();
    let scenario = triage_with(cancel_tool(&backend), [cancel("A1"), say("What now?")])
        .agent("triage", |triage| triage.input_guardrail(deny));
    scenario.send(QUESTION).await;

    let refusal = scenario.send("No, you idiot.").await;

    assert_eq!(refusal.status, Status::Blocked);
    assert_eq!(scenario.send("ok").await.text(), "What now?");
    assert!(backend.calls_to("cancel").is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_question_that_is_never_answered_lapses_without_troubling_anyone() {
    let backend = Backend::default();
    let scenario = triage_with(cancel_tool(&backend), [cancel("A1"), say("To what?")]);
    scenario.send(QUESTION).await;
    tokio::time::sleep(Duration::from_hours(48)).await;

    let lapsed = scenario.thread().recover().await.unwrap();

    assert_eq!(lapsed.status, Status::Cancelled);
    assert_eq!(notices(&scenario).await, 0);
    assert_eq!(scenario.send("yes").await.text(), "To what?");
    assert!(backend.calls_to("cancel").is_empty());
}

#[tokio::test]
async fn a_confirmed_call_runs_in_the_context_of_its_question() {
    let backend = Backend::default();
    let scenario = triage_with(cancel_tool(&backend), [cancel("A1"), say("Cancelled.")]);
    let send = |text, account| {
        scenario
            .thread()
            .send(text)
            .context(&json!({"account": account}))
    };
    send(QUESTION, "first").await.unwrap();

    send("yes", "second").await.unwrap();

    assert_contains(backend.calls_to("cancel")[0].context.as_str(), "first");
}
