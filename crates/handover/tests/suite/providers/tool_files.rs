//! An image that a tool returns reaches the model, through the log and in every protocol.

use handover::{Attachment, Guardrail, Protocol, Source, Tool, ToolOutput};

use super::replies::{calls, says};
use super::rules::assert_valid;
use super::server::{Server, response};
use super::{PROTOCOLS, team_on};
use crate::support::{Scenario, assert_contains, assert_lacks};

/// Returns an image that is large enough to be stored beside the log.
fn photo() -> Attachment {
    Attachment::bytes("parcel.png", "image/png", &[7; 9000])
}

fn photo_as_base64() -> String {
    let Source::Base64(base64) = photo().source else {
        panic!("an image is not text");
    };
    base64.to_string()
}

/// Returns a team whose root has the tool `photograph`, and whose model's first reply calls it.
fn with_camera(server: &Server, protocol: Protocol) -> Scenario {
    server.prepare([calls("c1", "photograph").whole(protocol)]);
    let photograph = async || ToolOutput::json(&"At the door.").unwrap().attach(photo());
    team_on(&server.provider(protocol)).agent("triage", |triage| {
        triage.tool(Tool::new("photograph", photograph))
    })
}

#[tokio::test]
async fn every_protocol_sends_the_image_also_after_a_restart() {
    for protocol in PROTOCOLS {
        let server = Server::start().await;
        let scenario = with_camera(&server, protocol);
        server.prepare([says("A parcel.").whole(protocol)]);
        let outcome = scenario.send("Where is it?").await;

        let scenario = scenario.restart();
        server.prepare([says("Brown.").whole(protocol)]);
        scenario.send("Which colour?").await;

        let bodies = server.take_bodies();
        assert_eq!(bodies.len(), 3);
        for body in &bodies[1..] {
            assert_valid(protocol, body);
            assert_contains(&body.to_string(), &photo_as_base64());
        }
        assert!(outcome.steps[0].tool_results[0].attachments.is_empty());
        assert_contains(&scenario.log().await, r#""source":{"stored":"#);
    }
}

#[tokio::test]
async fn a_model_that_rejects_the_image_answers_from_a_note() {
    let server = Server::start().await;
    let scenario = with_camera(&server, Protocol::Chat);
    let rejection = response(400, r#"{"error": {"message": "Text only, please."}}"#);
    server.prepare([rejection, says("At the door.").whole(Protocol::Chat)]);

    let outcome = scenario.send("Where is it?").await;

    assert_eq!(outcome.text(), "At the door.");
    let last_body = server.take_bodies()[2].to_string();
    assert_contains(&last_body, "parcel.png was left out");
    assert_lacks(&last_body, &photo_as_base64());
}

#[tokio::test]
async fn the_image_of_a_withheld_result_is_neither_stored_nor_sent() {
    let server = Server::start().await;
    let no_doors = Guardrail::deny("no_doors", "door").unwrap();
    let scenario = with_camera(&server, Protocol::Chat)
        .agent("triage", |triage| triage.result_guardrail(no_doors));
    server.prepare([says("I cannot say.").whole(Protocol::Chat)]);

    scenario.send("Where is it?").await;

    assert_contains(&scenario.log().await, "withheld");
    assert_lacks(&scenario.log().await, "parcel.png");
}
