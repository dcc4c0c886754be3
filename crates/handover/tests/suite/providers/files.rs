//! Each provider gets a file in a form that it takes, or else a note that it was left out.

use handover::{Attachment, Protocol, Provider};

use super::replies::says;
use super::server::Server;
use super::{PROTOCOLS, team_on};
use crate::support::{assert_contains, assert_lacks};

const DOCX: &str = "application/vnd.openxmlformats-officedocument.wordprocessingml.document";
const NOTE: &str = "which you cannot open";

/// Bytes that are no text, and their Base64.
const BYTES: &[u8] = b"\x00\xd8\xff";
const BASE64: &str = "ANj/";

/// Returns the body of the request for a message with a file of this type.
async fn body_with_file(
    server: &Server,
    provider: &Provider,
    protocol: Protocol,
    media_type: &str,
) -> String {
    server.prepare([says("Hi.").whole(protocol)]);
    let file = Attachment::bytes("file", media_type, BYTES);

    team_on(provider)
        .team
        .run("Hi.")
        .attach(file)
        .await
        .unwrap();

    server.take_bodies()[0].to_string()
}

#[tokio::test]
async fn a_file_is_sent_only_in_the_protocols_that_take_its_kind() {
    let server = Server::start().await;
    // The columns are Chat, Responses, Anthropic and Gemini.
    let cases = [
        ("application/pdf", [true, true, true, true]),
        ("Image/JPG; q=1", [true, true, true, true]),
        (DOCX, [false, true, false, false]),
        ("audio/mpeg", [false, false, false, true]),
        ("video/mp4", [false, false, false, true]),
        ("image/heic", [false, false, false, true]),
        ("image/tiff", [false, false, false, false]),
        ("application/zip", [false, false, false, false]),
    ];

    for (media_type, expected) in cases {
        for (protocol, is_taken) in PROTOCOLS.into_iter().zip(expected) {
            let provider = server.provider(protocol);

            let body = body_with_file(&server, &provider, protocol, media_type).await;

            assert_eq!(body.contains(BASE64), is_taken, "{media_type}: {body}");
            assert_eq!(body.contains(NOTE), !is_taken, "{media_type}: {body}");
            assert_lacks(&body, "JPG");
        }
    }
}

#[tokio::test]
async fn mistral_gets_a_pdf_as_a_document_url() {
    let server = Server::start().await;
    let mistral = server.builtin_provider("mistral");

    let body = body_with_file(&server, &mistral, Protocol::Chat, "application/pdf").await;

    let part =
        format!(r#""type":"document_url","document_url":"data:application/pdf;base64,{BASE64}""#);
    assert_contains(&body, &part);
}

#[tokio::test]
async fn a_chat_model_that_hears_gets_audio_as_input_audio() {
    let server = Server::start().await;
    let provider = server
        .provider(Protocol::Chat)
        .quirks(|quirks| quirks.audio = true);

    let body = body_with_file(&server, &provider, Protocol::Chat, "audio/x-wav").await;

    let part = format!(r#""input_audio":{{"data":"{BASE64}","format":"wav"}}"#);
    assert_contains(&body, &part);
}
