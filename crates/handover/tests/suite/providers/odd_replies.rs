//! Replies that bend their protocol, and still have one meaning or none.

use fastrand::Rng;
use handover::{Finish, Model, Protocol};
use serde_json::json;

use super::replies::{arguments_chunk, chat_stream, says, text_chunk};
use super::server::{Server, event_stream, response};
use super::{PROTOCOLS, greet_and_listen, read};
use crate::support::assert_contains;

/// Texts as a model writes them, each with the answer in it.
const TEXTS_WITH_TAGS: [(&str, &str); 11] = [
    ("They ask why.</think>Hello.", "Hello."),
    ("They ask why\n</think>\n\nHello.", "Hello."),
    ("I'll say \"hi\". </think> hi", "hi"),
    ("<think>It is a </think> hello", "hello"),
    ("[THINK]Hm.[/THINK]Héllo.", "Héllo."),
    ("Hm.◁/think▷A", "A"),
    ("Write `</think>` there.", "Write `</think>` there."),
    (
        "End with </think> and go on.",
        "End with </think> and go on.",
    ),
    ("Use <think>a</think>!", "Use <think>a</think>!"),
    (r#"{"tag": "x</think>y"}"#, r#"{"tag": "x</think>y"}"#),
    ("Yes and/or no.", "Yes and/or no."),
];

fn split_at_random<'a>(rng: &mut Rng, text: &'a str) -> Vec<&'a str> {
    let mut pieces = Vec::new();
    let mut rest = text;
    while !rest.is_empty() {
        let (piece, after) = rest.split_at(rest.ceil_char_boundary(rng.usize(1..8)));
        pieces.push(piece);
        rest = after;
    }
    pieces
}

#[tokio::test]
async fn reasoning_is_cut_from_a_text_unless_the_answer_only_mentions_the_tag() {
    for protocol in PROTOCOLS {
        for (text, answer) in TEXTS_WITH_TAGS {
            let (reply, _) = read(protocol, says(text).whole(protocol)).await;

            assert_eq!(reply.unwrap().message.text, answer);
        }
    }
}

#[tokio::test]
async fn a_stream_that_is_known_to_start_in_reasoning_shows_only_the_answer_however_it_is_split() {
    let server = Server::start().await;
    let provider = server.provider(Protocol::Chat);
    let provider = provider.quirks(|quirks| quirks.starts_in_reasoning = true);
    let model = Model::from(provider.model("m"));
    let mut rng = Rng::with_seed(1);

    for (text, answer) in TEXTS_WITH_TAGS.into_iter().cycle().take(200) {
        let pieces = split_at_random(&mut rng, text);
        server.prepare([chat_stream(pieces.iter().copied().map(text_chunk))]);

        let (reply, streamed) = greet_and_listen(&model).await;

        assert_eq!(reply.unwrap().message.text, answer);
        assert_eq!(streamed, answer, "{pieces:?}");
    }
}

#[tokio::test]
async fn a_model_that_has_started_in_reasoning_once_is_held_back_the_next_time() {
    let server = Server::start().await;
    let model = Model::from(server.provider(Protocol::Chat).model("m"));
    let stream = || chat_stream(["Secret.", "</think>", "Hello."].map(text_chunk));
    server.prepare([stream(), stream()]);

    let (first, _) = greet_and_listen(&model).await;
    let (_, streamed) = greet_and_listen(&model).await;

    assert_eq!(first.unwrap().message.text, "Hello.");
    assert_eq!(streamed, "Hello.");
}

#[tokio::test]
async fn arguments_that_a_stream_repeats_count_once() {
    const WHOLE: &str = r#"{"a":{"a":1}}"#;
    let streams = [
        vec![WHOLE, WHOLE, WHOLE],
        vec![r#"{"a":"#, r#"{"a":1}"#, "}", WHOLE],
        vec![r#"{"a"#, r#"{"a":{"#, WHOLE],
        vec![WHOLE, r#"{"a": {"a": 1}}"#],
        vec!["{}", r#"{"a":"#, r#"{"a":1}}"#],
        vec![WHOLE, "{}"],
        vec![r#"{"a":"#, r#"{"a":1}"#, "}"],
    ];

    for pieces in streams {
        let stream = chat_stream(pieces.iter().copied().map(arguments_chunk));

        let (reply, _) = read(Protocol::Chat, stream).await;

        let calls = reply.unwrap().message.calls;
        assert_eq!(calls.len(), 1);
        assert_eq!(calls[0].arguments.as_str(), WHOLE, "{pieces:?}");
    }
}

#[tokio::test]
async fn two_different_sets_of_arguments_are_not_chosen_between() {
    let stream = chat_stream([r#"{"a":1}"#, r#"{"a":2}"#].map(arguments_chunk));

    let (reply, _) = read(Protocol::Chat, stream).await;

    assert!(reply.unwrap().message.calls[0].malformed.is_some());
}

#[tokio::test]
async fn a_stream_that_ends_in_order_with_no_reason_is_whole_unless_it_shows_otherwise() {
    let cases = [
        (text_chunk("Hi."), Some(Finish::Stop)),
        (arguments_chunk("{}"), Some(Finish::ToolCalls)),
        (arguments_chunk(r#"{"cents": 4"#), None),
        (text_chunk("<think>Hm"), None),
        (text_chunk(""), None),
    ];

    for (chunk, finish) in cases {
        let stream = event_stream([chunk.to_string(), "[DONE]".into()]);

        let (reply, _) = read(Protocol::Chat, stream).await;

        assert_eq!(reply.ok().map(|reply| reply.finish), finish, "{chunk}");
    }
}

#[tokio::test]
async fn a_stop_for_a_reason_that_we_do_not_know_is_no_answer() {
    let places = [
        "/choices/0/finish_reason",
        "/incomplete_details/reason",
        "/stop_reason",
        "/candidates/0/finishReason",
    ];

    for (protocol, place) in PROTOCOLS.into_iter().zip(places) {
        let mut body = says("Half").body(protocol);
        body["status"] = "incomplete".into();
        body["incomplete_details"] = json!({"reason": ""});
        *body.pointer_mut(place).unwrap() = "tired".into();

        let (reply, _) = read(protocol, response(200, body)).await;

        assert_contains(reply.unwrap_err().error.message(), "tired");
    }
}

#[tokio::test]
async fn a_reply_keeps_the_name_that_the_provider_gives_its_model_if_that_is_text() {
    let fields = [
        (Protocol::Chat, "model"),
        (Protocol::Responses, "model"),
        (Protocol::Anthropic, "model"),
        (Protocol::Gemini, "modelVersion"),
    ];
    for (protocol, field) in fields {
        for name in [json!("model-of-may"), json!(5)] {
            let mut body = says("Hi.").body(protocol);
            body[field] = name.clone();

            let (reply, _) = read(protocol, response(200, body)).await;

            assert_eq!(reply.unwrap().response_model.as_deref(), name.as_str());
        }
    }
}
