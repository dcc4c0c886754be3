//! Work that no one asked for is bounded, in tries and in time.

use std::time::Duration;

use handover_core::{
    Code, Command, Effect, Input, Record, Reply, Settings, Status, TeamSpec, ThreadState, Timestamp,
};

use crate::harness::{
    Stepper, agent, expect_calls, expect_model_call, expect_stop, handoff, refund, team,
};

const SECOND: Timestamp = 1000;
const HOUR: Timestamp = 3600 * SECOND;

fn billing_team(needs_approval: bool) -> TeamSpec {
    let mut billing = agent("billing");
    billing.tools.push(refund(needs_approval));
    let settings = Settings {
        approval_timeout: Duration::from_hours(1),
        ..Settings::default()
    };
    team(settings, [billing])
}

/// Returns the log of a run whose process died at time 0, while its model was answering.
fn crashed_log(team: &TeamSpec) -> Vec<Record> {
    let mut run = Stepper::new(team);
    run.send_question();
    run.log
}

/// Lets a new process recover the thread at this time and die at once, and returns its effect.
fn recover(team: &TeamSpec, log: &mut Vec<Record>, now: Timestamp) -> Effect {
    let mut run = Stepper::from_log(team, log.clone());
    run.now = now;
    let effect = run.command(Command::Recover);
    *log = run.log;
    effect
}

#[track_caller]
fn assert_was_given_up(log: &[Record]) {
    let thread = ThreadState::fold(log).unwrap();
    let error = thread.outcome().unwrap().error.unwrap();
    assert_eq!(error.code(), Code::Abandoned);
    assert_eq!(thread.incidents().len(), 1);
}

#[test]
fn a_run_that_kills_its_process_is_tried_three_times_with_growing_pauses() {
    let team = billing_team(false);
    let mut log = crashed_log(&team);

    let mut tried_at = Vec::new();
    for second in 0..60 {
        if let Effect::CallModel(_) = recover(&team, &mut log, second * SECOND) {
            tried_at.push(second);
        }
    }

    assert_eq!(tried_at, [0, 5, 20]);
    assert_was_given_up(&log);
}

#[test]
fn a_run_that_was_cut_off_long_ago_is_given_up_but_can_be_resumed_on_request() {
    let team = billing_team(false);
    let mut log = crashed_log(&team);

    expect_stop(recover(&team, &mut log, HOUR + SECOND));

    assert_was_given_up(&log);
    expect_model_call(Stepper::from_log(&team, log).command(Command::Resume));
}

#[test]
fn a_thread_that_began_with_another_teams_agent_is_left_untouched() {
    let log = crashed_log(&billing_team(false));
    let other_team = team(Settings::default(), [agent("travel")]);
    let mut run = Stepper::from_log(&other_team, log);

    let refusal = run.machine.step(Input::Command(Command::Recover), 2 * HOUR);

    assert_eq!(refusal.unwrap_err().code(), Code::UnknownAgent);
    assert!(run.machine.take_records().is_empty());
}

#[test]
fn a_run_whose_agent_a_deploy_has_removed_is_given_up_after_a_minute() {
    let mut triage = agent("triage");
    triage.handoffs.push(handoff("billing"));
    let before = team(Settings::default(), [triage, agent("billing")]);
    let mut run = Stepper::new(&before);
    run.send_question();
    expect_calls(run.reply(Reply::transfer("billing")));
    expect_model_call(run.finish_call(0));
    let mut log = run.log;

    let after = team(Settings::default(), [agent("triage")]);
    expect_stop(recover(&after, &mut log, 61 * SECOND));

    assert_was_given_up(&log);
}

fn suspended_log(team: &TeamSpec) -> Vec<Record> {
    let mut run = Stepper::new(team);
    run.send_question();
    expect_stop(run.reply(Reply::call("refund", "{}")));
    run.log
}

#[test]
fn an_approval_is_denied_once_it_has_expired_and_the_agent_tells_the_user() {
    let team = billing_team(true);
    let mut log = suspended_log(&team);

    expect_stop(recover(&team, &mut log, HOUR - SECOND));
    expect_model_call(recover(&team, &mut log, HOUR));

    assert!(ThreadState::fold(&log).unwrap().pending().is_empty());
}

#[test]
fn an_approval_that_expired_long_ago_goes_to_a_person_and_not_to_a_model() {
    let team = billing_team(true);
    let mut log = suspended_log(&team);

    expect_stop(recover(&team, &mut log, 3 * HOUR));

    assert_was_given_up(&log);
}

#[test]
fn a_call_that_a_cancel_kept_from_starting_has_no_unknown_outcome() {
    let team = billing_team(false);
    let mut run = Stepper::new(&team);
    run.send_question();
    expect_calls(run.reply(Reply::call("refund", "{}")));

    expect_stop(run.step(Input::CancelUnstarted));

    let thread = run.machine.thread();
    assert_eq!(thread.status(), Some(Status::Cancelled));
    assert!(thread.incidents().is_empty());
}
