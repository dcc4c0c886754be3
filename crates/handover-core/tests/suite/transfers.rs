//! One machine, stepped through transfers, approvals and crashes.

use std::time::Duration;

use handover_core::{
    Block, CheckFailure, CheckResult, Code, Command, Decision, Effect, Error, Input, Reply,
    Settings, Stage, Status, TeamSpec, ToolEnd,
};

use crate::harness::{
    QUESTION, Stepper, agent, expect_calls, expect_model_call, expect_stop, handoff, refund,
    replied, team,
};

const TRIAGE: usize = 0;
const BILLING: usize = 1;

fn triage_and_billing(billings_guardrails: &[&str]) -> TeamSpec {
    let mut triage = agent("triage");
    triage.handoffs.push(handoff("billing"));
    let mut billing = agent("billing");
    billing.input_guardrails = billings_guardrails
        .iter()
        .map(|&name| name.into())
        .collect();
    team(Settings::default(), [triage, billing])
}

fn billing_alone(refund_needs_approval: bool) -> TeamSpec {
    let mut billing = agent("billing");
    billing.tools.push(refund(refund_needs_approval));
    let settings = Settings {
        approval_timeout: Duration::from_secs(60),
        ..Settings::default()
    };
    team(settings, [billing])
}

fn approve_all() -> Command {
    Command::Decide {
        calls: Vec::new(),
        decision: Decision::approval(),
        only_for: None,
    }
}

#[test]
fn a_transfer_leads_from_the_senders_reply_to_the_receivers_request() {
    let team = triage_and_billing(&[]);
    let mut run = Stepper::new(&team);

    let request = expect_model_call(run.send_question());
    assert_eq!(request.agent, TRIAGE);
    assert_eq!(request.tools[0].name, "transfer_to_billing");

    expect_calls(run.reply(Reply::call(
        "transfer_to_billing",
        r#"{"reason": "A charge."}"#,
    )));
    let request = expect_model_call(run.finish_call(0));
    assert_eq!(request.agent, BILLING);
    assert_eq!(
        run.view("billing"),
        [QUESTION, "[Handed off from \"triage\"] A charge."]
    );

    expect_stop(run.reply(Reply::say("You are right.")));
    assert_eq!(run.machine.outcome().unwrap().text(), "You are right.");
    assert_eq!(
        run.entry_kinds(),
        [
            "run_started",
            "model_requested",
            "model_replied",
            "tool_started",
            "tool_ended",
            "moved",
            "admitted",
            "model_requested",
            "model_replied",
            "run_finished",
        ]
    );
}

#[test]
fn a_receiver_does_not_act_until_its_guardrails_have_admitted_the_message() {
    let team = triage_and_billing(&["on_topic"]);
    let mut run = Stepper::new(&team);
    run.send_question();
    run.reply(Reply::transfer("billing"));

    let Effect::Check(check) = run.finish_call(0) else {
        panic!("the receiver's guardrails come first");
    };
    assert_eq!(check.texts, [QUESTION]);
    assert_eq!(run.machine.acting_agent(), None);

    let block = Block {
        guardrail: "on_topic".into(),
        stage: Stage::Input,
        reason: "It is off topic.".into(),
    };
    expect_stop(run.step(Input::Checked(CheckResult {
        texts: Err(CheckFailure::Blocked(block)),
        ask: None,
        spent: Vec::new(),
    })));
    assert_eq!(run.machine.outcome().unwrap().status, Status::Blocked);
    assert_eq!(run.machine.thread().active().unwrap(), "triage");
}

#[test]
fn an_approval_expires_by_the_time_that_the_driver_gives() {
    let team = billing_alone(true);
    let mut run = Stepper::new(&team);
    run.send_question();
    expect_stop(run.reply(Reply::call("refund", "{}")));

    let mut in_time = Stepper::from_log(&team, run.log.clone());
    in_time.now = 59_999;
    expect_calls(in_time.command(approve_all()));

    let mut too_late = Stepper::from_log(&team, run.log);
    let refusal = too_late.machine.step(Input::Command(approve_all()), 60_000);
    assert_eq!(refusal.unwrap_err().code(), Code::ApprovalExpired);
}

#[test]
fn after_a_crash_in_a_refund_its_repeat_needs_approval_and_keeps_its_key() {
    let team = billing_alone(false);
    let mut crashed = Stepper::new(&team);
    crashed.send_question();
    let first_try = expect_calls(crashed.reply(Reply::call("refund", "{}")));

    let mut resumed = Stepper::from_log(&team, crashed.log);
    expect_model_call(resumed.command(Command::Resume));
    assert!(resumed.view("billing")[2].contains("outcome_unknown"));
    expect_stop(resumed.reply(Reply::call("refund", "{}")));

    let mut approved = Stepper::from_log(&team, resumed.log);
    let second_try = expect_calls(approved.command(approve_all()));
    assert_eq!(second_try[0].key, first_try[0].key);
}

#[test]
fn a_fatal_error_fails_the_run_only_once_the_other_calls_have_their_results() {
    let team = billing_alone(false);
    let mut run = Stepper::new(&team);
    run.send_question();
    run.reply(Reply::call("refund", r#"{"n": 1}"#).and_call("refund", r#"{"n": 2}"#));

    let end = ToolEnd::Fatal(Error::new(
        Code::InvalidContext,
        "it holds a secret",
        "mend it",
    ));
    let effect = run.step(Input::ToolEnded { call: 0, end });
    assert!(matches!(effect, Effect::AwaitCalls));
    expect_stop(run.finish_call(1));

    let outcome = run.machine.outcome().unwrap();
    assert_eq!(outcome.error.unwrap().code(), Code::InvalidContext);
    assert!(!outcome.steps[0].tool_results[1].error);
    assert!(!run.view("billing").concat().contains("secret"));
}

#[test]
fn an_input_that_answers_no_effect_is_refused() {
    let team = triage_and_billing(&[]);
    let mut run = Stepper::new(&team);

    let refusal = run.machine.step(replied(Reply::say("Hello.")), 0);

    assert_eq!(refusal.unwrap_err().code(), Code::Internal);
    assert!(run.machine.take_records().is_empty());
}
