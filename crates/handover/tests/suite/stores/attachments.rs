//! Large attachments are kept beside the log, and read only by what needs their contents.

use handover::store::Backend;
use handover::{
    Attachment, Code, Guardrail, Handoff, History, Personal, Record, Request, Source, Status,
    Store, UserMessage,
};

use crate::support::{Scenario, assert_contains, assert_lacks, say, transfer};

/// Returns an image of 100 kB, which differs from those of other shades.
pub fn photo(shade: u8) -> Attachment {
    Attachment::bytes("photo.png", "image/png", &vec![shade; 100_000])
}

/// Returns the Base64 of each attachment in a request, and panics if one has none.
pub fn files_in(request: &Request<'_>) -> Vec<String> {
    let attachments = request
        .messages
        .iter()
        .flat_map(|message| message.attachments());
    attachments.map(base64_of).collect()
}

pub fn base64_of(attachment: &Attachment) -> String {
    match &attachment.source {
        Source::Base64(base64) => base64.to_string(),
        other => panic!("the file is not in Base64: {other:?}"),
    }
}

async fn send_photo(scenario: &Scenario, shade: u8) {
    let run = scenario.thread().send("Look.").attach(photo(shade));
    run.await.unwrap();
}

async fn stored_lines(scenario: &Scenario) -> String {
    scenario.disk.read("t", 0).await.unwrap().concat()
}

fn scenario() -> Scenario {
    Scenario::new().replies("triage", vec![say("I see."); 4])
}

#[tokio::test]
async fn the_log_only_refers_to_a_large_file_and_the_model_gets_all_of_it() {
    let scenario = scenario();
    send_photo(&scenario, 1).await;

    let scenario = scenario.restart();
    send_photo(&scenario, 2).await;

    let expected = [base64_of(&photo(1)), base64_of(&photo(2))];
    assert_eq!(files_in(&scenario.last_request("triage")), expected);
    let stored = stored_lines(&scenario).await;
    assert!(stored.len() < 5_000, "{}", stored.len());
    // An older release must say that it cannot read the thread.
    assert!(stored.starts_with(r#"{"v":2,"#));
}

#[tokio::test]
async fn a_small_file_stays_in_the_log() {
    let scenario = scenario();
    let icon = Attachment::bytes("icon.png", "image/png", &[7; 100]);

    scenario
        .thread()
        .send("Look.")
        .attach(icon.clone())
        .await
        .unwrap();

    assert_contains(&stored_lines(&scenario).await, &base64_of(&icon));
}

#[tokio::test]
async fn an_export_holds_the_files_and_imports_into_another_store() {
    let scenario = scenario();
    send_photo(&scenario, 1).await;
    let exported = scenario.store.log("t").await.unwrap();
    let lines: Vec<String> = exported.iter().map(Record::encode).collect();
    assert_contains(&lines[0], &base64_of(&photo(1)));
    assert!(lines[0].starts_with(r#"{"v":1,"#));

    let other = self::scenario();
    other.store.import("t", &exported).await.unwrap();
    other.send("And now?").await;

    assert_eq!(
        files_in(&other.last_request("triage")),
        [base64_of(&photo(1))]
    );
    assert!(stored_lines(&other).await.len() < 5_000);
}

#[tokio::test]
async fn a_resend_is_known_by_its_file_and_another_file_under_that_key_is_refused() {
    let scenario = scenario();
    let send = async |scenario: &Scenario, shade| {
        let run = scenario.thread().send("Look.").attach(photo(shade));
        run.key("k").await
    };
    let first = send(&scenario, 1).await.unwrap();
    let scenario = scenario.restart();

    assert_eq!(send(&scenario, 1).await.unwrap().run, first.run);
    assert_eq!(
        send(&scenario, 2).await.unwrap_err().code(),
        Code::KeyReused
    );
}

#[tokio::test]
async fn the_file_of_a_blocked_message_is_never_stored() {
    let guardrail = Guardrail::deny("secrets", "Look").unwrap();
    let scenario = scenario().agent("triage", |triage| triage.input_guardrail(guardrail));

    let outcome = scenario.thread().send("Look.").attach(photo(1)).await;

    assert_eq!(outcome.unwrap().status, Status::Blocked);
    let digest = Source::digest_of(&base64_of(&photo(1)));
    assert_eq!(scenario.disk.attachment("t", &digest).await, Ok(None));
}

#[tokio::test]
async fn a_message_that_a_filter_rewrites_keeps_its_file_out_of_the_log() {
    let shout = |history: &mut History<'_>| {
        history.rewrite(|message| message.set_text(message.text().to_uppercase()));
    };
    let scenario = Scenario::new()
        .edge(Handoff::to("billing").filter(shout))
        .replies("triage", [say("I see."), transfer("billing")])
        .replies("billing", [say("So do I.")]);
    send_photo(&scenario, 1).await;

    send_photo(&scenario, 2).await;

    let expected = [base64_of(&photo(1)), base64_of(&photo(2))];
    assert_eq!(files_in(&scenario.last_request("billing")), expected);
    assert!(stored_lines(&scenario).await.len() < 10_000);
    let exported = scenario.store.log("t").await.unwrap();
    Store::memory().import("copy", &exported).await.unwrap();
}

#[tokio::test]
async fn a_message_from_a_snapshot_goes_to_another_thread_only_with_its_files() {
    let scenario = scenario();
    send_photo(&scenario, 1).await;
    let snapshot = scenario.store.snapshot("t").await.unwrap();
    let mut message = snapshot.view("triage").remove(0);
    let other = scenario.team.thread(&scenario.store, "other");

    let as_history = other.send("Hi.").history([message.clone()]).await;
    let as_message = other.send(UserMessage::new("Hi.").attach(message.attachments()[0].clone()));
    for error in [as_history.unwrap_err(), as_message.await.unwrap_err()] {
        assert_eq!(error.code(), Code::InvalidInput);
        assert_contains(error.hint(), "load_attachments");
    }

    scenario
        .store
        .load_attachments("t", &mut message)
        .await
        .unwrap();
    other.send("Hi.").history([message]).await.unwrap();
    assert_eq!(
        files_in(&scenario.last_request("triage")),
        [base64_of(&photo(1))]
    );
}

#[tokio::test]
async fn a_log_that_only_refers_to_its_files_cannot_be_imported() {
    let scenario = scenario();
    send_photo(&scenario, 1).await;
    let lines = scenario.disk.read("t", 0).await.unwrap();
    let log: Vec<_> = lines
        .iter()
        .map(|line| Record::decode(line).unwrap())
        .collect();

    let error = scenario.store.import("copy", &log).await.unwrap_err();

    assert_eq!(error.code(), Code::InvalidInput);
}

#[tokio::test]
async fn an_earlier_message_that_a_receivers_guardrail_masks_keeps_its_file() {
    let mask = Guardrail::mask("emails", [Personal::Email]);
    let scenario = Scenario::new()
        .agent("billing", |billing| billing.input_guardrail(mask))
        .replies("triage", [say("I see."), transfer("billing")])
        .replies("billing", [say("So do I.")]);
    let run = scenario
        .thread()
        .send("I am me@example.com.")
        .attach(photo(1));
    run.await.unwrap();

    scenario.send("And my invoice?").await;

    let request = scenario.last_request("billing");
    assert_lacks(request.messages[0].text(), "me@example.com");
    assert_eq!(files_in(&request), [base64_of(&photo(1))]);
    for record in scenario.store.log("t").await.unwrap() {
        assert_lacks(&record.encode(), r#""digest""#);
    }
}
