//! Uses the input as a reply's text that streams, and as the name and the arguments of a call.
//!
//! However the text is split, the user must read just the part that is no call. A call that was
//! written as text must name a tool on offer.
#![no_main]

use handover::{
    Agent, Complete, Deltas, EventKind, Model, ModelError, Reply, Request, Team, Tool, async_trait,
};
use handover_fuzz::block_on;
use serde_json::json;

/// This character in the input marks where one delta ends and the next begins.
const SPLIT: char = '~';

/// A model that streams the input, and then makes calls of it.
struct SlippingModel {
    input: String,
}

#[async_trait]
impl Complete for SlippingModel {
    async fn complete(
        &self,
        request: &Request<'_>,
        deltas: &Deltas<'_>,
    ) -> Result<Reply, ModelError> {
        let text = self.input.replace(SPLIT, "");
        if request.question() == "call" {
            let calls = Reply::call(&text, "").and_call("pay_out", &text);
            return Ok(calls.and_call("transfer_to_b", &text));
        }

        for delta in self.input.split(SPLIT) {
            deltas.push(delta);
        }
        Ok(Reply::say(text))
    }
}

fn team_that_writes(input: &str) -> Team {
    let node = json!({"$ref": "#"});
    let parameters = json!({"properties": {
        "n": {"type": "integer"},
        "s": {"enum": ["a", 1]},
        "l": {"type": "array", "items": node},
        "c": {"anyOf": [node, {"type": ["boolean", "null"]}]},
    }});
    let tool = Tool::new("pay_out", async || "paid").parameters(parameters);
    let input = input.into();

    Team::builder(Model::custom("slips", SlippingModel { input }))
        .root(Agent::new("a").tool(tool).handoff("b"))
        .agent(Agent::new("b"))
        .build()
        .unwrap()
}

async fn check(input: &str) {
    let team = team_that_writes(input);
    let outcome = team.run("call").max_turns(1).await.unwrap();
    assert_eq!(outcome.agent, "b", "a handoff was lost over its reason");

    let mut events = team.run("text").max_turns(1).stream();
    let mut shown = String::new();
    while let Some(event) = events.next().await {
        if let EventKind::TextDelta { text } = event.kind {
            shown.push_str(&text);
        }
    }

    if let Ok(outcome) = events.outcome().await {
        assert_eq!(shown, outcome.steps[0].text.as_str());
        for call in &outcome.steps[0].tool_calls {
            assert!(["pay_out", "transfer_to_b"].contains(&call.name.as_str()));
        }
    }
}

libfuzzer_sys::fuzz_target!(|input: &str| {
    block_on(check(input));
});
