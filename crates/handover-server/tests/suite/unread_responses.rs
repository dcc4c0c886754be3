//! Large responses whose clients do not read them.

use handover::MAX_MESSAGE_BYTES;
use serde_json::Value;

use crate::support::{APP, RequestExt, TestServer};

#[tokio::test(flavor = "multi_thread")]
async fn unread_responses_make_room_for_one_that_is_read() {
    let server = TestServer::start().await;
    // The thread's JSON holds each message five times, which makes more than 20 MB.
    let text = "x".repeat(MAX_MESSAGE_BYTES - 100);
    for _ in 0..4 {
        server.message(&text).expect_json(200).await;
    }

    let mut unread = Vec::new();
    for _ in 0..4 {
        unread.push(server.get(APP, "/threads/t").send().await.unwrap());
    }
    let response = server.get(APP, "/threads/t").send().await.unwrap();

    assert!(response.content_length().unwrap() > 20_000_000);
    let thread: Value = response.json().await.unwrap();
    assert_eq!(thread["messages"][6]["text"], text);
    assert!(unread.remove(0).bytes().await.is_err());
}
