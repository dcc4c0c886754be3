//! A repaired or refused call goes back to the model in a form that each protocol accepts.

use handover::Reply;

use super::replies::{Form, calls, says};
use super::rules::assert_valid;
use super::server::Server;
use super::{PROTOCOLS, team_on};
use crate::support::{QUESTION, Scenario, assert_contains, assert_lacks, results};

#[tokio::test]
async fn a_repaired_call_runs_and_its_slip_is_not_sent_back() {
    let slips = [
        says("<tool_call>lookup_invoice</tool_call>").thinking("A thought."),
        calls("call_1", "lookup_invoice<|channel|>commentary").thinking("A thought."),
    ];
    for protocol in PROTOCOLS {
        for slip in &slips {
            let server = Server::start().await;
            let replies = [slip, &says("Done.")];
            server.prepare(replies.map(|reply| reply.in_form(protocol, Form::Streamed)));
            let scenario = team_on(&server.provider(protocol));

            let run = scenario.thread().send(QUESTION).to("billing");
            let outcome = scenario.watch(run).await.unwrap();

            assert_eq!(results(&outcome, 0), ["49 USD"]);
            assert_eq!(scenario.streamed(), "Done.");
            let body = server.take_bodies().pop().unwrap();
            assert_valid(protocol, &body);
            assert_lacks(&body.to_string(), "<");
        }
    }
}

#[tokio::test]
async fn a_model_that_copies_its_call_without_tools_is_told_of_that_call_in_words() {
    let copy = r#"<tool_call>{"name": "lookup_invoice", "arguments": {}}</tool_call>"#;
    for protocol in PROTOCOLS {
        let server = Server::start().await;
        server.prepare((0..3).map(|_| calls("call_1", "lookup_invoice").whole(protocol)));
        server.prepare([says(copy).whole(protocol), says("Done.").whole(protocol)]);
        let scenario = team_on(&server.provider(protocol));

        let run = scenario.thread().send(QUESTION).to("billing");
        assert_eq!(run.await.unwrap().text(), "Done.");

        let bodies = server.take_bodies();
        for body in &bodies {
            assert_valid(protocol, body);
        }
        let last_body = bodies[4].to_string();
        assert_eq!(last_body.matches("lookup_invoice").count(), 2);
        assert_contains(&last_body, "lookup_invoice returned: 49 USD");
    }
}

#[tokio::test]
async fn arguments_that_are_no_json_are_sent_back_as_they_were_written() {
    for protocol in PROTOCOLS {
        let server = Server::start().await;
        server.prepare([says("Done.").whole(protocol)]);
        let model = server.provider(protocol).model("m");
        // The script has no second reply, so the server gets the request that follows the call.
        let scenario = Scenario::new()
            .billing([Reply::call("lookup_invoice", "{month April}")])
            .agent("billing", |billing| billing.fallback_model(model));

        scenario.thread().send(QUESTION).await.unwrap();

        let body = server.take_bodies().pop().unwrap();
        assert_valid(protocol, &body);
        assert_contains(&body.to_string(), "{month April}");
    }
}
