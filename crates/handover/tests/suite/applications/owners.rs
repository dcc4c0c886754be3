//! A thread belongs to one user, and no other can reach it.

use handover::{Code, Error, Guardrail, Status, Thread, WhenBusy};

use crate::support::{QUESTION, Scenario, call, say};

/// Gives each command that a user might, and returns the errors.
async fn refusals_of(thread: &Thread) -> Vec<Error> {
    vec![
        thread.resume().await.unwrap_err(),
        thread.cancel().await.unwrap_err(),
        thread.confirm().await.unwrap_err(),
        thread.decline().await.unwrap_err(),
        thread.log().await.unwrap_err(),
    ]
}

#[tokio::test]
async fn another_users_thread_is_like_one_that_does_not_exist() {
    let scenario = Scenario::new().billing([call("refund")]);
    let stranger = scenario.thread().for_user("u2");
    let before_it_exists = refusals_of(&stranger).await;

    let owner = scenario.thread().for_user("u1");
    owner.send(QUESTION).key("k").await.unwrap();
    let log = scenario.log().await;

    assert_eq!(refusals_of(&stranger).await, before_it_exists);
    for policy in [
        WhenBusy::Reject,
        WhenBusy::Queue,
        WhenBusy::Interrupt,
        WhenBusy::Join,
    ] {
        let resend = stranger.send(QUESTION).key("k").when_busy(policy);
        assert_eq!(resend.await.unwrap_err(), before_it_exists[0]);
    }
    assert_eq!(scenario.log().await, log);
    assert!(scenario.store.queued("t").await.unwrap().is_empty());
}

#[tokio::test]
async fn of_two_users_who_begin_one_thread_at_once_only_one_gets_in() {
    let scenario = Scenario::new().replies("triage", [say("Hello."), say("Hello.")]);
    let send = |user| {
        let thread = scenario.thread().for_user(user);
        thread.send(user).when_busy(WhenBusy::Join).into_future()
    };

    let (first, second) = tokio::join!(send("u1"), send("u2"));

    assert_eq!(first.unwrap().text(), "Hello.");
    assert_eq!(second.unwrap_err().code(), Code::UnknownThread);
    assert_eq!(scenario.sent_to("triage"), ["user: u1"]);
    assert!(scenario.store.queued("t").await.unwrap().is_empty());
}

#[tokio::test]
async fn only_the_application_can_give_a_thread_without_a_user_to_one() {
    let scenario = Scenario::new().replies("triage", vec![say("Hello."); 3]);
    scenario.send("Hi.").await;
    let own = scenario.thread().for_user("u1");
    assert_eq!(
        own.send("Hi.").await.unwrap_err().code(),
        Code::UnknownThread
    );

    scenario.thread().send("Hi.").user("u1").await.unwrap();

    own.send("Hi.").await.unwrap();
    let for_another = scenario.thread().send("Hi.").user("u2");
    assert_eq!(for_another.await.unwrap_err().code(), Code::Forbidden);
}

#[tokio::test]
async fn a_thread_whose_first_message_was_blocked_is_still_its_users() {
    let deny = Guardrail::deny("no", "idiot").unwrap();
    let scenario = Scenario::new()
        .agent("triage", |triage| triage.input_guardrail(deny))
        .replies("triage", [say("Hello.")]);
    let own = scenario.thread().for_user("u1");

    assert_eq!(
        own.send("You idiot.").await.unwrap().status,
        Status::Blocked
    );
    assert_eq!(own.send("Sorry.").await.unwrap().text(), "Hello.");
}
