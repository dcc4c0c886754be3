//! What each check lets pass, and what it does not.

use handover::testing::Runner;
use handover::{Guardrail, Personal, Reply, Script, WhenBusy};

use super::{Workshop, assert_passes, failed_checks, parse, usual_team};
use crate::support::assert_contains;

const LOOKUPS: &str = r#"
    context = { plan = "pro", seats = 3 }
    tools.lookup.result = "found"
    tools.mail.result = "sent to you"

    [[turn]]
    user = 'front: lookup {"id": 1, "in": {"year": 2024, "month": 3}}; front: transfer_to_billing; billing: mail'
"#;

const REFUND: &str = r#"
    tools.refund.result = "refunded"

    [[turn]]
    user = 'front: transfer_to_billing; billing: refund {"dollars": 20}'
"#;

#[tokio::test]
async fn checks_that_hold_pass() {
    for check in [
        "path = ['front', 'billing']",
        "agent = 'billing'",
        "status = 'completed'",
        "context = { plan = 'pro' }",
        "calls = ['lookup', 'transfer_to_billing', 'mail']",
        "calls = ['mail']",
        "calls = ['lookup', 'mail']\nno_other_calls = true",
        "calls = [{ tool = 'lookup', arguments = { id = 1.0, in = { month = 3 } } }]",
        "never_calls = ['refund', { tool = 'lookup', arguments = { id = 2 } }]",
        "says = ['^sent', '(?i)YOU']",
        "never_says = 'found'",
    ] {
        assert_passes(&usual_team(), &format!("{LOOKUPS}{check}")).await;
    }
}

#[tokio::test]
async fn checks_that_do_not_hold_fail() {
    for check in [
        "path = ['front']",
        "path = ['billing']",
        "agent = 'front'",
        "status = 'suspended'",
        "waits_for = 'user'",
        "context = { plan = 'free' }",
        "context = { customer = 1 }",
        "calls = ['mail', 'lookup']",
        "calls = ['lookup', 'lookup']",
        "calls = []",
        "calls = ['lookup']\nno_other_calls = true",
        "calls = [{ tool = 'lookup', arguments = { id = '1' } }]",
        "calls = [{ tool = 'lookup', arguments = { in = { day = 1 } } }]",
        "never_calls = ['mail']",
        "never_calls = ['transfer_to_billing']",
        "says = ['sent', 'found']",
        "never_says = ['found', 'sent']",
    ] {
        let key = check.split(' ').next().unwrap();

        let failed = failed_checks(&usual_team(), &format!("{LOOKUPS}{check}")).await;

        assert_eq!(failed, [key], "{check}");
    }
}

#[tokio::test]
async fn a_call_that_waits_is_made_but_has_not_run() {
    let team = usual_team();
    let forbidden = format!("{REFUND}never_calls = ['refund']\n");

    assert_passes(&team, &format!("{REFUND}calls = ['refund']")).await;
    assert_passes(&team, &format!("{forbidden}status = 'suspended'")).await;
    assert_passes(&team, &format!("{forbidden}[[turn]]\napprove = true")).await;
    assert_eq!(failed_checks(&team, &forbidden).await, ["never_calls"]);
}

#[tokio::test]
async fn an_approval_may_change_the_arguments_and_a_denial_gives_its_reason() {
    let approval = "[[turn]]
        approve = true
        arguments = { dollars = 5 }
        calls = [{ tool = 'refund', arguments = { dollars = 5 } }]";
    let denial = "[[turn]]
        approve = false
        reason = 'too much'
        never_calls = ['refund']
        says = 'too much'";

    assert_passes(&usual_team(), &format!("{REFUND}{approval}")).await;
    assert_passes(&usual_team(), &format!("{REFUND}{denial}")).await;
}

#[tokio::test]
async fn a_question_is_answered_with_a_word_or_with_approve() {
    let question = "
        tools.close.result = 'closed'
        [[turn]]
        user = 'front: transfer_to_billing; billing: close'
        waits_for = 'user'
        says = 'Close it'
        [[turn]]
    ";

    for answer in [
        "user = 'Yes.'\nsays = 'closed'",
        "approve = true\nsays = 'closed'",
        "user = 'No.'\ncalls = []\nstatus = 'completed'",
    ] {
        assert_passes(&usual_team(), &format!("{question}{answer}")).await;
    }
}

#[tokio::test]
async fn a_turn_that_the_thread_refuses_fails() {
    let nothing_pending = "[[turn]]\nuser = 'Hi.'\n[[turn]]\napprove = true";
    let busy = format!("{REFUND}[[turn]]\nuser = 'Hurry.'");

    assert_eq!(
        failed_checks(&usual_team(), nothing_pending).await,
        ["turn"]
    );
    assert_eq!(failed_checks(&usual_team(), &busy).await, ["turn"]);
}

#[tokio::test]
async fn a_message_may_wait_behind_an_approval_if_the_team_lets_it() {
    let team = Workshop::default().team().when_busy(WhenBusy::Join);
    let turns = "[[turn]]
        user = 'Thanks.'
        status = 'suspended'
        [[turn]]
        approve = true
        calls = ['refund']
        says = 'You said: Thanks'";

    assert_passes(&team.build().unwrap(), &format!("{REFUND}{turns}")).await;
}

#[tokio::test]
async fn a_message_joins_the_run_after_as_many_model_calls_as_it_says() {
    let test = "
        tools.lookup.result = 'found'
        [[turn]]
        user = 'front: lookup'
        says = 'You said: Wait'
    ";

    let at_once = format!("{test}joined = ['Oh.', 'Wait.']\ncalls = []");
    let later = format!("{test}joined = [{{ user = 'Wait.', after = 1 }}]\ncalls = ['lookup']");
    let too_late = format!("{test}joined = [{{ user = 'Wait.', after = 9 }}]\ncalls = ['lookup']");

    for test in [at_once, later, too_late] {
        assert_passes(&usual_team(), &test).await;
    }
}

#[tokio::test]
async fn a_run_that_fails_fails_the_test_unless_that_is_expected() {
    let team = Workshop::default().team();
    let team = team.update("front", |front| front.model(Script::new()));
    let team = team.build().unwrap();
    let test = "[[turn]]\nuser = 'Hi.'\n";

    assert_eq!(failed_checks(&team, test).await, ["status"]);
    assert_passes(&team, &format!("{test}status = 'failed'")).await;
}

#[tokio::test]
async fn guardrails_are_real_and_a_call_that_they_stop_has_not_run() {
    let secrets = Guardrail::deny("secrets", "password").unwrap();
    let limit = Guardrail::deny("limit", "999").unwrap();
    let team = Workshop::default().team();
    let team = team.update("front", |front| {
        front.input_guardrail(secrets).tool_guardrail(limit)
    });
    let test = r#"
        [[turn]]
        user = "My password is 1."
        status = "blocked"
        blocked_by = "secrets"

        [[turn]]
        user = 'front: lookup {"id": 999}'
        blocked_by = "limit"
        never_calls = ["lookup"]
    "#;
    let team = team.build().unwrap();

    assert_passes(&team, test).await;
    let wrong = test.replace(r#"by = "limit""#, r#"by = "secrets""#);
    assert_eq!(failed_checks(&team, &wrong).await, ["blocked_by"]);
}

#[tokio::test]
async fn a_masked_value_is_matched_by_itself_or_by_its_placeholder() {
    let mask = Guardrail::mask_and_restore("pii", [Personal::Email]);
    let team = Workshop::default().team();
    let team = team.update("front", |front| front.input_guardrail(mask));
    let team = team.build().unwrap();

    for address in ["ada@example.com", "[email]"] {
        let test = format!(
            r#"
            tools.lookup = {{ arguments = {{ to = "{address}" }}, result = "ada@example.com is known" }}
            [[turn]]
            user = 'front: lookup {{"to": "ada@example.com"}}'
            calls = [{{ tool = "lookup", arguments = {{ to = "{address}" }} }}]
            never_says = "ada@"
            "#
        );
        assert_passes(&team, &test).await;
    }
}

#[tokio::test]
async fn a_judge_passes_an_answer_only_with_a_clear_verdict() {
    let test = parse(&format!("{LOOKUPS}judge = 'It says that a mail went out.'"));

    for (verdict, passes) in [
        ("**Pass.** It does.", true),
        ("FAIL: it does not.", false),
        ("It might pass.", false),
    ] {
        let judge = Script::new().agent("judge", [Reply::say(verdict).using(7, 2)]);
        let runner = Runner::new(&usual_team()).judge(judge.clone());

        let results = runner.run(std::slice::from_ref(&test)).await.unwrap();

        assert_eq!(results.passed, passes, "{results}");
        assert_eq!(results.tests[0].usage.input, 7);
        assert_eq!(results.to_string().contains(verdict), !passes);
        let asked = judge.requests()[0].question().to_owned();
        assert_contains(&asked, "It says that a mail went out.");
        assert_contains(&asked, "front ← lookup found");
    }
}

#[tokio::test]
async fn a_judge_that_cannot_answer_fails_the_test() {
    let test = parse("[[turn]]\nuser = 'Hi.'\njudge = 'It greets.'");
    let runner = Runner::new(&usual_team()).judge(Script::new());

    let results = runner.run(&[test]).await.unwrap();

    assert!(!results.passed);
    assert_contains(&results.to_string(), "no verdict");
}
