//! A model that repeats a call does not have its effect twice.

use handover::{Agent, Filter, Guardrail, Handoff, Reply, Status, ToolError};
use serde_json::{Value, json};

use super::{Till, pay, triage_with};
use crate::support::{QUESTION, Scenario, assert_contains, assert_lacks, call, results, say};

fn pay_twice() -> Reply {
    let in_other_spelling = r#"{ "cents": 450.0, "charge": "ch_1" }"#;
    Reply::call("pay", r#"{"charge":"ch_1","cents":450}"#).and_call("pay", in_other_spelling)
}

#[tokio::test]
async fn of_two_equal_calls_in_a_reply_one_runs_and_both_get_its_result() {
    let till = Till::default();
    let scenario = triage_with([till.tool("pay")], [pay_twice(), say("Done.")]);

    let outcome = scenario.send(QUESTION).await;

    assert_eq!(till.calls().len(), 1);
    let repeat: Value = outcome.steps[0].tool_results[1].output.read().unwrap();
    assert_eq!(repeat["code"], "duplicate_call");
    assert_eq!(repeat["result"], "receipt 1");
}

#[tokio::test]
async fn two_equal_calls_need_one_decision() {
    for approves in [true, false] {
        let till = Till::default();
        let tool = till.tool("pay").needs_approval();
        let scenario = triage_with([tool], [pay_twice(), say("Done.")]);

        assert_eq!(scenario.send(QUESTION).await.pending.len(), 1);
        let thread = scenario.thread();
        let decision = if approves {
            thread.approve()
        } else {
            thread.deny()
        };

        assert_eq!(decision.await.unwrap().text(), "Done.");
        assert_eq!(till.calls().len(), usize::from(approves));
    }
}

#[tokio::test]
async fn a_call_that_is_made_on_every_turn_runs_once() {
    let till = Till::default();
    let scenario = triage_with([till.tool("pay")], vec![pay("ch_1"); 10]);

    let outcome = scenario.send(QUESTION).await;

    assert_eq!(outcome.status, Status::TurnLimit);
    assert_eq!(till.calls().len(), 1);
    assert_contains(&results(&outcome, 9)[0], "receipt 1");
}

#[tokio::test]
async fn a_whole_reply_that_is_made_again_runs_once() {
    let till = Till::default();
    let both = pay("ch_1").and_call("pay", json!({"charge": "ch_2"}));
    let replies = [both.clone(), both.clone(), both, say("Done.")];
    let scenario = triage_with([till.tool("pay")], replies);

    scenario.send(QUESTION).await;

    assert_eq!(till.calls().len(), 2);
}

#[tokio::test]
async fn one_call_of_a_pair_that_is_made_again_runs_once() {
    let till = Till::default();
    let both = pay("ch_1").and_call("pay", json!({"charge": "ch_2"}));
    let replies = [both, pay("ch_1"), pay("ch_2"), pay("ch_1"), say("Done.")];
    let scenario = triage_with([till.tool("pay")], replies);

    scenario.send(QUESTION).await;

    assert_eq!(till.calls().len(), 2);
}

#[tokio::test]
async fn an_idempotent_call_in_between_does_not_let_a_repeat_run() {
    let till = Till::default();
    let tools = [till.tool("pay"), till.tool("look").idempotent()];
    let replies = [pay("ch_1"), call("look"), pay("ch_1"), say("Done.")];

    triage_with(tools, replies).send(QUESTION).await;

    assert_eq!(till.calls(), [r#"pay {"charge":"ch_1"}"#, "look {}"]);
}

#[tokio::test]
async fn a_call_runs_afresh_after_another_has_had_an_effect() {
    let till = Till::default();
    let tools = [till.tool("get_order"), till.tool("cancel")];
    let replies = [
        call("get_order"),
        call("cancel"),
        call("get_order"),
        say("Done."),
    ];

    let outcome = triage_with(tools, replies).send(QUESTION).await;

    assert_eq!(results(&outcome, 2), ["receipt 3"]);
}

#[tokio::test]
async fn a_repeatable_tool_runs_each_time_under_a_key_of_its_own() {
    let till = Till::default();
    let replies = [
        call("roll").and_call("roll", ""),
        call("roll"),
        say("Done."),
    ];

    triage_with([till.tool("roll").repeatable()], replies)
        .send(QUESTION)
        .await;

    let mut keys = till.keys();
    keys.sort();
    keys.dedup();
    assert_eq!(keys.len(), 3);
}

#[tokio::test]
async fn an_approval_says_when_an_equal_call_has_already_succeeded() {
    let tool = Till::default().tool("pay").needs_approval();
    let scenario = triage_with([tool], [pay("ch_1"), say("Done."), pay("ch_1")]);
    let first = scenario.send(QUESTION).await;
    scenario.thread().approve().await.unwrap();

    let second = scenario.send("Again, please.").await;

    assert_eq!(first.pending[0].reason.as_str(), "`pay` needs approval");
    assert_contains(&second.pending[0].reason, "has already succeeded");
}

#[tokio::test]
async fn an_equal_call_after_a_failure_keeps_its_key_until_one_succeeds() {
    let till = Till::default();
    let declined = ToolError::Failed("declined".into());
    let tool = till.failing_tool("pay", [declined.clone(), declined]);
    let scenario = triage_with([tool], [pay("ch_1"), pay("ch_1"), say("No luck.")])
        .replies("triage", [pay("ch_1"), say("Done.")])
        .replies("triage", [pay("ch_1"), say("Done again.")]);

    for message in [QUESTION, "Try again.", "And once more."] {
        scenario.send(message).await;
    }

    let keys = till.keys();
    assert_eq!(keys[1], keys[0]);
    assert_eq!(keys[2], keys[0]);
    assert_ne!(keys[3], keys[0]);
}

#[tokio::test]
async fn two_delegates_that_make_an_equal_call_side_by_side_pay_once() {
    let till = Till::default();
    let ask_both = Reply::call("ask_left", json!({"task": "Pay."}))
        .and_call("ask_right", json!({"task": "Pay too."}));
    let mut scenario = triage_with([], [ask_both, say("Done.")]);
    for id in ["left", "right"] {
        scenario = scenario
            .add_agent(Agent::new(id).tool(till.tool("pay")))
            .agent("triage", |triage| triage.delegate(id))
            .replies(id, [pay("ch_1"), say("Paid.")]);
    }

    assert_eq!(scenario.send(QUESTION).await.text(), "Done.");

    assert_eq!(till.calls().len(), 1);
}

#[tokio::test]
async fn a_repeat_does_not_carry_a_result_past_another_agents_guardrails() {
    let till = Till::default();
    let deny = Guardrail::deny("no", "receipt").unwrap();
    let to_billing = Handoff::to("billing").view(Filter::LastUser);
    let scenario = Scenario::new()
        .edge(to_billing)
        .agent("triage", |triage| triage.tool(till.tool("pay")))
        .agent("billing", |billing| {
            billing.tool(till.tool("pay")).result_guardrail(deny)
        })
        .replies("triage", [pay("ch_1")])
        .billing([pay("ch_1"), say("Paid.")]);

    scenario.send(QUESTION).await;

    assert_eq!(till.calls().len(), 1);
    assert_lacks(&scenario.sent_to("billing").concat(), "receipt");
}
