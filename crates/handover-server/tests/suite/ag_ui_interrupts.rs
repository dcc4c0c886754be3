//! How an AG-UI run says that it has stopped, and what a client's `resume` can do.

use serde_json::{Value, json};

use crate::support::{AgUiRun, RequestExt, Shop, TestServer, from_user};

async fn say(shop: &Shop, text: &str, resume: Value) -> AgUiRun {
    AgUiRun::start(&shop.server, json!([from_user(text, text)]), resume).await
}

#[tokio::test]
async fn a_run_that_is_answered_is_a_success() {
    let run = say(&Shop::open().await, "Hi", Value::Null).await;

    assert_eq!(run.events[0]["protocolVersion"], "1.0");
    assert_eq!(run.last()["outcome"], json!({"type": "success"}));
}

#[tokio::test]
async fn a_run_that_is_cancelled_says_so() {
    let server = TestServer::start().await;
    let run = AgUiRun::start(&server, json!([from_user("m", "wait")]), Value::Null);
    let cancel = async {
        crate::support::wait_until(async || server.script.requests().len() == 2).await;
        server.cancel().expect_json(200).await;
    };

    let (run, ()) = tokio::join!(run, cancel);

    assert_eq!(run.last()["outcome"], json!({"type": "cancelled"}));
}

#[tokio::test]
async fn an_approval_is_an_interrupt_that_no_resume_can_grant() {
    let shop = Shop::open().await;
    let waiting = say(&shop, "refund", Value::Null).await;
    assert_eq!(waiting.interrupt()["reason"], "handover:approval");
    let resume = waiting.answer("resolved", json!({"approved": true}));

    let still_waiting = say(&shop, "refund", resume.clone()).await;
    assert_eq!(still_waiting.interrupt(), waiting.interrupt());
    assert_eq!(shop.payments(), 0);

    shop.approve("t").await;
    let done = say(&shop, "refund", resume).await;
    assert_eq!(done.last()["outcome"]["type"], "success");
    assert_eq!(done.snapshot().last().unwrap(), "It is done.");
    assert_eq!(shop.payments(), 1);
}

#[tokio::test]
async fn a_client_that_cancels_that_interrupt_gives_the_call_up_and_can_go_on() {
    for (message, outcome) in [("refund", "cancelled"), ("Hi", "success")] {
        let shop = Shop::open().await;
        let waiting = say(&shop, "refund", Value::Null).await;

        let run = say(&shop, message, waiting.answer("cancelled", Value::Null)).await;

        assert_eq!(run.last()["outcome"]["type"], outcome);
        assert_eq!(shop.server.thread().await["pending"], json!([]));
        assert_eq!(shop.payments(), 0);
    }
}

#[tokio::test]
async fn an_answer_to_an_unknown_interrupt_is_an_error_and_nothing_runs() {
    let shop = Shop::open().await;

    let resume = json!([{"interruptId": "made-up", "status": "resolved", "payload": true}]);
    let run = say(&shop, "pay", resume).await;

    assert_eq!(run.last()["type"], "RUN_ERROR");
    assert_eq!(shop.threads(None).await, 0);
}
