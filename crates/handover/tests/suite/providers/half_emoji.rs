//! Replies that hold half a surrogate pair.

use handover::Protocol;
use serde_json::{Value, json};

use super::replies::{arguments_chunk, chat_stream, says, text_chunk};
use super::server::{event_stream, response};
use super::{PROTOCOLS, read};

/// Writes JSON with `HIGH` and `LOW` as the halves of 😀, which no Rust string can hold.
fn with_halves(json: &Value) -> String {
    let text = json.to_string();
    text.replace("HIGH", r"\ud83d").replace("LOW", r"\uDE00")
}

#[tokio::test]
async fn half_an_emoji_in_a_reply_becomes_the_replacement_character() {
    for protocol in PROTOCOLS {
        let reply = says("LOW a HIGH");
        let whole = response(200, with_halves(&reply.body(protocol)));
        let streamed = event_stream(reply.events(protocol).iter().map(with_halves));

        for response in [whole, streamed] {
            let (reply, _) = read(protocol, response).await;

            assert_eq!(reply.unwrap().message.text, "\u{fffd} a \u{fffd}");
        }
    }
}

#[tokio::test]
async fn an_emoji_that_is_split_over_two_deltas_arrives_whole() {
    let chunks = ["a HIGH", "LOWHIGH", "LOW b HIGH", " c"].map(text_chunk);
    let [first, second, third, fourth] = chunks.each_ref().map(with_halves);
    let ping = json!({"type": "ping"}).to_string();

    let stream = chat_stream([first, ping, second, third, fourth]);
    let (reply, streamed) = read(Protocol::Chat, stream).await;

    assert_eq!(reply.unwrap().message.text, "a 😀😀 b \u{fffd} c");
    assert_eq!(streamed, "a 😀😀 b \u{fffd} c");
}

#[tokio::test]
async fn the_arguments_of_a_call_are_mended_at_either_level_of_escaping() {
    let cases = [
        ([r#"{"a":"HIGH"#, r#"LOW"}"#], "😀"),
        ([r#"{"a":"\ud83d"#, r#"\ude00"}"#], "😀"),
        ([r#"{"a":"HIGH"#, r#""}"#], "\u{fffd}"),
        ([r#"{"a":"\ud83d"#, r#""}"#], "\u{fffd}"),
    ];

    for (pieces, expected) in cases {
        let chunks = pieces.map(|piece| with_halves(&arguments_chunk(piece)));

        let (reply, _) = read(Protocol::Chat, chat_stream(chunks)).await;

        let arguments: Value = reply.unwrap().message.calls[0].arguments.read().unwrap();
        assert_eq!(arguments, json!({"a": expected}));
    }
}
