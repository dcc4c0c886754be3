//! The parts that a user's message can have in AG-UI.

use handover::Message;
use serde_json::{Value, json};

use crate::support::{APP, AgUiRun, RequestExt, TestServer, from_user};

/// Three bytes that are no text, in Base64.
const BYTES: &str = "//79";

/// Sends a message with these parts, and returns it as the first model gets it.
async fn as_sent_to_the_model(parts: Value) -> Message {
    let server = TestServer::start().await;

    let run = AgUiRun::start(&server, json!([from_user("m", parts)]), Value::Null).await;

    assert_eq!(run.last()["type"], "RUN_FINISHED");
    server.script.requests()[0].messages[0].clone().into_owned()
}

#[tokio::test]
async fn each_kind_of_media_becomes_an_attachment() {
    let data = |media_type| json!({"type": "data", "value": BYTES, "mimeType": media_type});
    let parts = json!([
        {"type": "text", "text": "Look."},
        {"type": "image", "source": data("image/png")},
        {"type": "audio", "source": data("audio/wav")},
        {"type": "video", "source": {"type": "url", "value": "https://example.com/a"}},
        {"type": "document", "source": data("application/pdf"), "metadata": {"filename": "a.pdf"}},
        {"type": "binary", "data": BYTES, "mimeType": "image/gif"},
    ]);

    let message = as_sent_to_the_model(parts).await;

    let files = message.attachments();
    let types: Vec<_> = files.iter().map(|file| file.media_type.as_str()).collect();
    assert_eq!(
        types,
        [
            "image/png",
            "audio/wav",
            "video/mp4",
            "application/pdf",
            "image/gif"
        ]
    );
    assert_eq!(files[3].name.as_str(), "a.pdf");
}

#[tokio::test]
async fn a_part_that_no_model_can_be_sent_is_dropped() {
    let unusable = [
        (
            json!({"type": "audio", "source": {"type": "file", "value": "file-1"}}),
            "[audio]",
        ),
        (
            json!({"type": "image", "source": {"type": "url", "value": "blob:1"}}),
            "[image]",
        ),
        (json!({"type": "hologram"}), "[file]"),
    ];

    for (part, label) in unusable {
        let with_text = as_sent_to_the_model(json!([part, {"type": "text", "text": "Hi"}])).await;
        assert_eq!(with_text, Message::user("Hi"));

        assert_eq!(as_sent_to_the_model(json!([part])).await.text(), label);
    }
}

#[tokio::test]
async fn a_message_that_was_refused_does_not_spoil_the_later_ones() {
    let server = TestServer::start().await;
    let source = json!({"type": "data", "value": "not Base64", "mimeType": "audio/wav"});
    let broken = from_user("m1", json!([{"type": "audio", "source": source}]));
    let input = json!({"threadId": "t", "runId": "r", "messages": [broken]});
    let refused = server.post(APP, "/ag-ui", input);
    refused.expect_error(400, "invalid_input").await;

    let run = AgUiRun::start(&server, json!([broken, from_user("m2", "Hi")]), Value::Null).await;

    assert_eq!(run.text(), "You said Hi");
}
