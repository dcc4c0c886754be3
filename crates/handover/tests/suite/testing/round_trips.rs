//! Whatever a team did with a conversation, it does again in that conversation's test and replay.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use handover::testing::{Words, thread_to_test};
use handover::{
    Attachment, Decider, EventKind, Guardrail, Json, Message, Personal, Status, Store, Team,
    Thread, Tool, ToolError, ToolOutput, Transfer, WhenBusy,
};
use serde_json::json;
use tokio::sync::Notify;

use super::{Workshop, assert_makes_a_passing_test, replay};
use crate::support::{assert_contains, assert_lacks};

const MESSAGES: [&str; 20] = [
    "Hello.",
    "Yes",
    "\"\"\" ''' \\ \u{1b}[0m \u{202e} \u{7f}\r\n[[turn]]\n# é",
    "My password is 1.",
    r#"front: lookup {"id": 1, "or": null}; front: lookup {"id": [2, null]}"#,
    r#"front: lookup {"to": "ada@example.com"}"#,
    r#"front: lookup {"id": 999}"#,
    "front: odd; front: odd; front: odd",
    "front: sign_in",
    "front: escalate",
    "front: teleport",
    r#"front: ask_billing {"task": "billing: mail"}"#,
    r#"front: ask_billing {"task": "billing: refund"}"#,
    r#"front: ask_billing {"task": "billing: close"}"#,
    "front: transfer_to_desk; billing: transfer_to_front",
    "front: transfer_to_billing; billing: mail; billing: mail",
    r#"front: transfer_to_billing; billing: refund {"dollars": 20}"#,
    "front: transfer_to_billing; billing: close",
    "billing: close; billing: refund",
    "billing: transfer_to_front",
];

/// Returns a tool that gives another kind of result each time.
fn odd_tool() -> Tool {
    let calls = Arc::new(AtomicUsize::new(0));
    let tool = Tool::new("odd", move || {
        let json = |text| Ok(ToolOutput::from(Json::parse(text).unwrap()));
        let result = match calls.fetch_add(1, Ordering::Relaxed) % 7 {
            0 => json(r#"{"a":null,"big":18446744073709551615}"#),
            1 => Err(ToolError::Failed("it is \"down\"\n".into())),
            2 => json(r#"[1.5,{"a b":{},"":[]},0.10000000000000000001]"#),
            3 => Err(ToolError::Unknown("it timed out".into())),
            4 => json("null"),
            5 => json("1").map(|output: ToolOutput| output.set("secret", 7).attach(picture())),
            _ => json(r#"{"é":"\u0007"}"#),
        };
        std::future::ready(result)
    });
    tool.repeatable()
}

fn picture() -> Attachment {
    Attachment::bytes("a.png", "image/png", &[0x89; 9000])
}

fn eventful_team(workshop: &Workshop) -> Team {
    let sign_in = Tool::new("sign_in", async || json!({"customer": 7})).sets(["customer"]);
    let escalate = Tool::new("escalate", async || {
        Transfer::to("billing").reason("Urgent.")
    });
    let team = workshop.team().when_busy(WhenBusy::Join);
    let team = team.update("front", |front| {
        front
            .tool(odd_tool())
            .tool(sign_in.idempotent())
            .tool(escalate.repeatable())
            .delegate("billing")
            .input_guardrail(Guardrail::deny("secrets", "password").unwrap())
            .input_guardrail(Guardrail::mask_and_restore("pii", [Personal::Email]))
            .tool_guardrail(Guardrail::deny("limit", "999").unwrap())
    });
    let account = workshop.tool("account").sets("account").idempotent();
    let team = team.update("billing", |billing| {
        billing.handoff("front").on_arrival(account)
    });
    team.build().unwrap()
}

/// Does something that a user or an operator could do to the thread as it stands.
async fn act(thread: &Thread, random: &mut fastrand::Rng) {
    let snapshot = thread.snapshot().await.unwrap_or_default();
    let is_with_human = snapshot.status() == Some(Status::WithHuman);
    let waits_for_operator = snapshot.waits_for() == Some(Decider::Operator);

    // A run may fail, and that is part of the record.
    let _ = match random.usize(..10) {
        0..=2 if is_with_human => return thread.reply("On it.", None).await.unwrap(),
        3..=6 if is_with_human => return thread.reassign("front").await.unwrap(),
        0..=2 if snapshot.waits_for().is_some() => thread.approve().await,
        3 if snapshot.waits_for().is_some() => thread.deny().reason("No.").await,
        4 if snapshot.waits_for().is_some() => thread.cancel().await,
        5 if waits_for_operator => thread.approve().arguments(&json!({"dollars": 5})).await,
        5..=6 if snapshot.waits_for() == Some(Decider::User) => thread.send("Yes").await,
        7 if snapshot.agent().is_some() => return thread.reassign("desk").await.unwrap(),
        _ => {
            let run = thread.send(random.choice(MESSAGES).unwrap());
            match random.usize(..12) {
                0 => run.context(&json!({"plan": random.u8(..)})).await,
                1 => run.context_overrides(&json!({"customer": 1})).await,
                2 => run.attach(picture()).await,
                3 => run.to("billing").await,
                _ => run.await,
            }
        }
    };
}

#[tokio::test]
async fn random_conversations_replay_with_no_difference_and_become_tests_that_pass() {
    for seed in 0..120 {
        let mut random = fastrand::Rng::with_seed(seed);
        let workshop = Workshop::default();
        let team = eventful_team(&workshop);
        let store = Store::memory();
        let thread = team.thread(&store, "t");
        let history = [Message::user("Earlier."), Message::assistant("Indeed.")];
        thread.send("Hello.").history(history).await.unwrap();
        for _ in 0..10 {
            act(&thread, &mut random).await;
        }
        let real_calls = workshop.calls();
        let log = store.log("t").await.unwrap();

        let differences = replay(&team, &store).await;
        let test = assert_makes_a_passing_test(&team, &store, Words::Checked).await;

        assert_eq!(
            differences.different, 0,
            "seed {seed}: {differences}\n{test}"
        );
        assert_lacks(&test, "ada@");
        assert_eq!(handover::printable(&test), test);
        assert_eq!(workshop.calls(), real_calls);
        assert_eq!(store.log("t").await.unwrap(), log);
    }
}

#[tokio::test]
async fn a_message_that_joined_during_a_call_joins_at_the_same_point_again() {
    let go_on = Arc::new(Notify::new());
    let slow = Tool::with_state("slow", Arc::clone(&go_on), async |go_on: Arc<Notify>| {
        go_on.notified().await;
        "at last"
    });
    let team = Workshop::default().team().when_busy(WhenBusy::Join);
    let team = team
        .update("front", |front| front.tool(slow))
        .build()
        .unwrap();
    let store = Store::memory();
    let thread = team.thread(&store, "t");

    let mut first = thread.send("front: slow").spawn();
    while !matches!(
        first.next().await.unwrap().kind,
        EventKind::ToolStart { .. }
    ) {}
    let second = thread.send("front: lookup").start().await.unwrap();
    go_on.notify_one();
    first.await.unwrap();
    second.await.unwrap();

    let differences = replay(&team, &store).await;
    assert_eq!(
        (differences.different, differences.tried),
        (0, 2),
        "{differences}"
    );
    assert_makes_a_passing_test(&team, &store, Words::Checked).await;
}

#[tokio::test]
async fn a_yes_confirms_nothing_once_the_question_is_gone_however_soon_it_comes() {
    let team = eventful_team(&Workshop::default());
    for is_cancelled in [true, false] {
        let store = Store::memory();
        let thread = team.thread(&store, "t");
        let question = thread.send("billing: close").to("billing");
        question.await.unwrap();
        if is_cancelled {
            thread.cancel().await.unwrap();
        } else {
            thread.send("My password is 1.").await.unwrap();
        }
        thread.send("Yes").await.unwrap();

        let mut log = store.log("t").await.unwrap();
        let start = log[0].at;
        for record in &mut log {
            record.at = start;
        }
        let within_a_millisecond = Store::memory();
        within_a_millisecond.import("t", &log).await.unwrap();

        assert_makes_a_passing_test(&team, &within_a_millisecond, Words::Checked).await;
    }
}

#[tokio::test]
async fn a_result_keeps_its_spaces_only_if_the_words_are_checked() {
    let stock = Tool::new("stock", async || {
        ToolOutput::from(Json::parse(r#"{"left": 3}"#).unwrap())
    });
    let team = Workshop::default().team();
    let team = team.update("front", |front| front.tool(stock));
    let team = team.build().unwrap();
    let store = Store::memory();
    team.thread(&store, "t").send("front: stock").await.unwrap();

    let exact = assert_makes_a_passing_test(&team, &store, Words::Checked).await;
    let loose = assert_makes_a_passing_test(&team, &store, Words::Shown).await;

    assert_contains(&exact, r#"result = '{"left": 3}'"#);
    assert_contains(&loose, "result = { left = 3 }");
}

#[tokio::test]
async fn a_message_that_was_taken_back_is_not_in_the_test() {
    let team = super::usual_team();
    let store = Store::memory();
    let thread = team.thread(&store, "t");
    let first = thread.send("Helo.").await.unwrap();
    thread.send("Hello.").replacing(&first.run).await.unwrap();

    let test = thread_to_test(&store, "t", Words::Shown).await.unwrap();

    let expected = r#"# Made from the thread `t`.

[[turn]]
user = "Hello."
path = ["front"]
status = "completed"
calls = []
# It said: You said: Hello.
"#;
    assert_eq!(test, expected);
    assert_eq!(replay(&team, &store).await.different, 0);
}
