//! A user keeps typing, and the run that is at work takes those messages in.

use std::time::Duration;

use futures_util::future::join_all;
use handover::{
    Code, Complete, Deltas, Filter, Guardrail, Handoff, Inspection, Message, Model, ModelError,
    Outcome, Personal, Reply, Request, Script, Status, Verdict, WhenBusy, async_trait,
};
use serde_json::json;
use tokio::time::sleep;

use super::{Backend, stored_context};
use crate::support::{QUESTION, Scenario, assert_lacks, call, say, transfer};

const BURST: [&str; 3] = ["Hello.", "I was charged twice.", "For March."];

/// A `Slow` model thinks for two seconds, and then streams a script's reply for two more.
struct Slow(Script);

#[async_trait]
impl Complete for Slow {
    async fn complete(
        &self,
        request: &Request<'_>,
        deltas: &Deltas<'_>,
    ) -> Result<Reply, ModelError> {
        sleep(Duration::from_secs(2)).await;
        let reply = self.0.complete(request, deltas).await;
        sleep(Duration::from_secs(2)).await;
        reply
    }
}

/// Creates a scenario whose messages join, and in which triage has a slow model.
fn joining() -> Scenario {
    let scenario = Scenario::new().team(|team| team.when_busy(WhenBusy::Join));
    let model = Model::custom("slow", Slow(scenario.script.clone()));
    scenario.agent("triage", |triage| triage.model(model))
}

/// Sends messages with a pause after each, and returns their outcomes.
async fn send_all(scenario: &Scenario, texts: &[&str], pause_millis: u64) -> Vec<Outcome> {
    let mut runs = Vec::new();
    for text in texts {
        let run = scenario.watch(scenario.thread().send(*text).key(text));
        runs.push(run.spawn().outcome());
        sleep(Duration::from_millis(pause_millis)).await;
    }
    let results = join_all(runs).await;
    results.into_iter().map(Result::unwrap).collect()
}

fn user_texts(scenario: &Scenario, agent: &str) -> Vec<String> {
    let lines = scenario.sent_to(agent);
    let texts = lines.iter().filter_map(|line| line.strip_prefix("user: "));
    texts.map(String::from).collect()
}

#[tokio::test(start_paused = true)]
async fn a_burst_gets_one_answer_and_every_sender_gets_it() {
    let scenario = joining().replies("triage", [say("A draft."), say("Sorry about March.")]);

    let outcomes = send_all(&scenario, &BURST, 400).await;

    assert_eq!(scenario.streamed(), "Sorry about March.");
    assert_eq!(scenario.sent_to("triage").len(), 3);
    assert_eq!(user_texts(&scenario, "triage"), BURST);
    assert!(outcomes.iter().all(|outcome| *outcome == outcomes[0]));
    assert_lacks(&scenario.log().await, "A draft.");
    assert!(scenario.store.queued("t").await.unwrap().is_empty());

    let history = outcomes[0].messages();
    let texts: Vec<&str> = history.iter().map(Message::text).collect();
    assert_eq!(texts, [&BURST[..], &["Sorry about March."]].concat());
}

#[tokio::test(start_paused = true)]
async fn a_finished_draft_that_no_one_saw_is_set_aside_and_still_paid_for() {
    let mut draft = say("A draft.");
    draft.usage.output = 7;
    let scenario = joining().replies("triage", [draft, say("Both answered.")]);

    let first = scenario.thread().send("One.").without_deltas().spawn();
    sleep(Duration::from_secs(3)).await;
    let outcome = scenario.thread().send("Two.").await.unwrap();

    assert_eq!(outcome.text(), "Both answered.");
    assert_eq!(outcome.usage.output, 7);
    assert_eq!(first.await.unwrap(), outcome);
}

#[tokio::test(start_paused = true)]
async fn an_answer_that_the_user_is_reading_stands_and_the_rest_get_one_more() {
    let scenario = joining().replies("triage", [say("Hi."), say("Sorry about March.")]);
    let first = scenario.watch(scenario.thread().send(BURST[0])).spawn();
    sleep(Duration::from_secs(3)).await;

    let outcomes = send_all(&scenario, &BURST[1..], 100).await;

    assert_eq!(first.await.unwrap().text(), "Hi.");
    assert_eq!(outcomes[0].text(), "Sorry about March.");
    assert_eq!(outcomes[0], outcomes[1]);
    assert_eq!(user_texts(&scenario, "triage"), BURST);
}

#[tokio::test(start_paused = true)]
async fn no_tool_is_cancelled_and_the_next_turn_reads_the_message_and_its_context() {
    let backend = Backend::default();
    let scenario = joining()
        .agent("triage", |triage| triage.tool(backend.echo("pay")))
        .replies(
            "triage",
            [Reply::call("pay", json!({"wait": 9})), say("Paid.")],
        );
    let first = scenario.thread().send(QUESTION).spawn();
    sleep(Duration::from_secs(6)).await;

    let context = json!({"page": "orders"});
    let joined = scenario.thread().send("Hurry.").context(&context).await;

    assert_eq!(joined.unwrap(), first.await.unwrap());
    let expected = ["call: pay", r#"result: {"wait":9}"#, "user: Hurry."];
    assert_eq!(scenario.sent_to("triage")[1..], expected);
    assert_eq!(stored_context(&scenario).await, context);
}

#[tokio::test(start_paused = true)]
async fn a_quick_verdict_on_a_later_message_does_not_put_it_first() {
    let uneven = Guardrail::new("uneven", async |inspection: Inspection| {
        if inspection.text.as_str() == BURST[1] {
            sleep(Duration::from_secs(3)).await;
        }
        Verdict::Allow
    });
    let scenario = joining()
        .agent("triage", |triage| triage.input_guardrail(uneven))
        .replies("triage", [say("A draft."), say("Sorry.")]);

    send_all(&scenario, &BURST, 400).await;

    assert_eq!(user_texts(&scenario, "triage"), BURST);
    assert_eq!(scenario.streamed(), "Sorry.");
}

#[tokio::test]
async fn messages_behind_an_approval_are_listed_and_read_with_the_result() {
    let scenario = Scenario::new()
        .team(|team| team.when_busy(WhenBusy::Join))
        .billing([call("refund"), say("As you wish.")]);
    scenario.send(QUESTION).await;

    for text in ["No, wait.", "Keep it."] {
        assert_eq!(scenario.send(text).await.status, Status::Suspended);
    }
    let scenario = scenario.restart();
    assert_eq!(scenario.store.queued("t").await.unwrap().len(), 2);

    assert_eq!(
        scenario.thread().deny().await.unwrap().text(),
        "As you wish."
    );
    assert_eq!(
        user_texts(&scenario, "billing"),
        [QUESTION, "No, wait.", "Keep it."]
    );
    assert_eq!(scenario.callers(), ["triage", "billing", "billing"]);
}

#[tokio::test(start_paused = true)]
async fn a_joined_message_that_is_sent_again_under_its_key_is_not_answered_again() {
    let scenario = joining().replies("triage", [say("A draft."), say("Sorry.")]);
    let outcomes = send_all(&scenario, &BURST, 400).await;

    let thread = scenario.restart().thread();
    let again = thread.send(BURST[2]).key(BURST[2]).await;
    let other = thread.send("Other words.").key(BURST[2]).await;

    assert_eq!(again.unwrap(), outcomes[0]);
    assert_eq!(other.unwrap_err().code(), Code::KeyReused);
}

#[tokio::test(start_paused = true)]
async fn a_receiver_gets_the_whole_burst_through_its_filter_and_its_guardrails() {
    let mask = Guardrail::new("hide", async |inspection: Inspection| {
        Verdict::rewrite(inspection.text.replace("March", "then"))
    });
    let scenario = joining()
        .agent("triage", |triage| {
            triage.handoff(
                Handoff::to("billing")
                    .tool_name("brief")
                    .view(Filter::LastUser),
            )
        })
        .agent("billing", |billing| billing.input_guardrail(mask))
        .replies("triage", [say("A draft."), call("brief")])
        .replies("billing", [say("Sorry.")]);

    send_all(&scenario, &BURST, 400).await;

    assert_eq!(
        user_texts(&scenario, "billing"),
        [BURST[0], BURST[1], "For then."]
    );
}

#[tokio::test(start_paused = true)]
async fn a_message_that_the_new_agent_would_block_does_not_join_and_is_blocked_by_itself() {
    let deny = Guardrail::deny("no", "password").unwrap();
    let scenario = joining()
        .agent("billing", |billing| billing.input_guardrail(deny))
        .billing([say("Sorry.")]);

    let outcomes = send_all(&scenario, &[QUESTION, "My password is x."], 400).await;

    assert_eq!(outcomes[0].text(), "Sorry.");
    assert_eq!(outcomes[1].status, Status::Blocked);
    assert_eq!(user_texts(&scenario, "billing"), [QUESTION]);
}

#[tokio::test(start_paused = true)]
async fn a_tool_gets_the_masked_value_of_a_joined_message() {
    let backend = Backend::default();
    let mask = Guardrail::mask_and_restore("pii", [Personal::Email]);
    let mailer = Script::from_fn(|request| {
        let last = request.messages.last().unwrap();
        Ok(match last.text().strip_prefix("To ") {
            Some(address) => Reply::call("mail", json!({"to": address})),
            None => say("Sent."),
        })
    });
    let scenario = joining().agent("triage", |triage| {
        triage
            .model(Model::custom("slow", Slow(mailer)))
            .input_guardrail(mask)
            .tool(backend.echo("mail"))
    });

    send_all(&scenario, &["Mail it.", "To a@example.com"], 400).await;

    assert_eq!(
        backend.arguments_of("mail"),
        [json!({"to": "a@example.com"})]
    );
}

#[tokio::test(start_paused = true)]
async fn a_joined_message_renews_the_turns_and_may_go_back_the_way_that_the_first_came() {
    let scenario = joining()
        .team(|team| team.max_turns(2))
        .agent("billing", |billing| billing.handoff("triage"))
        .billing([transfer("triage")])
        .replies("triage", [say("It is sunny.")]);

    let outcomes = send_all(&scenario, &[QUESTION, "Forget it. The weather?"], 400).await;

    assert_eq!(outcomes[0].path, ["triage", "billing", "triage"]);
    assert_eq!(outcomes[0].text(), "It is sunny.");
}

#[tokio::test(start_paused = true)]
async fn the_user_is_not_asked_to_confirm_before_the_agent_has_read_everything() {
    let backend = Backend::default();
    let scenario = joining()
        .agent("triage", |triage| {
            triage.tool(backend.echo("cancel").confirm("Cancel it?"))
        })
        .replies("triage", [call("cancel"), say("Then it stays.")]);

    let outcomes = send_all(&scenario, &["Cancel my order.", "No, keep it."], 400).await;

    assert_eq!(outcomes[0].text(), "Then it stays.");
    assert!(scenario.events_of("approval.required").is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_user_who_never_stops_writing_still_gets_answers() {
    let scenario = joining().replies("triage", vec![say("Noted."); 60]);
    let texts: Vec<String> = (0..50).map(|number| format!("Message {number}.")).collect();
    let texts: Vec<&str> = texts.iter().map(String::as_str).collect();

    let outcomes = send_all(&scenario, &texts, 1000).await;

    assert_ne!(outcomes[0].run, outcomes[49].run);
    assert_eq!(user_texts(&scenario, "triage"), texts);
}
