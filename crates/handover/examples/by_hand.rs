//! Orchestration by hand: your code, and not a model, decides which agent runs and what it sees.
//!
//! A writer is made to look up the day's outages, and drafts a status note. A reviewer is then
//! given the writer's messages, and returns its verdict as a Rust type. There are no handoffs.
//!
//! Run it with `cargo run --example by_hand`. The model is scripted, so no key is needed.

use handover::{Agent, Error, Reply, Script, Team, ToolChoice};
use schemars::JsonSchema;
use serde::Deserialize;

/// A reviewer's verdict on a draft.
#[derive(Deserialize, JsonSchema)]
struct Review {
    approved: bool,
}

/// The writer's tool. The model knows it by the name of this function.
async fn outages() -> &'static str {
    "09:10 to 09:40 UTC: sign-in was down"
}

#[tokio::main]
async fn main() -> Result<(), Error> {
    let team = Team::builder(scripted_model())
        .root(Agent::new("writer").tool(outages))
        .agent(Agent::new("reviewer").output::<Review>())
        .build()?;

    // The writer must call a tool before it may answer.
    let draft = team
        .run("Write today's status note.")
        .alone("writer")
        .tool_choice(ToolChoice::Required)
        .traced()
        .await?;

    // The reviewer sees the request, the tool's result and the draft.
    let outcome = team
        .run("Is it accurate?")
        .alone("reviewer")
        .history(draft.messages())
        .traced()
        .await?;
    let review: Review = outcome.parse()?;
    assert!(review.approved);

    println!("{}", draft.text());
    Ok(())
}

/// Returns a stand-in for a model, which gives each agent's replies in order.
fn scripted_model() -> Script {
    let writer_replies = [
        Reply::call("outages", ""),
        Reply::say("Sign-in was down for half an hour. We are sorry."),
    ];
    Script::new()
        .agent("writer", writer_replies)
        .agent("reviewer", [Reply::say(r#"{"approved": true}"#)])
}
