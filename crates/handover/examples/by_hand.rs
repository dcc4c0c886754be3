//! Orchestration by hand: your code, and no model, decides which agent runs and what it is given.

use handover::{Agent, Error, Reply, Script, Team, ToolChoice};

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Review {
    approved: bool,
}

async fn outages() -> &'static str {
    "09:10 to 09:40 UTC: sign-in was down"
}

#[tokio::main]
async fn main() -> Result<(), Error> {
    let model = Script::new()
        .agent(
            "writer",
            [
                Reply::call("outages", ""),
                Reply::say("Sign-in was down for half an hour. We are sorry."),
            ],
        )
        .agent("reviewer", [Reply::say(r#"{"approved": true}"#)]);
    let team = Team::builder(model)
        .root(Agent::new("writer").tool(outages))
        .agent(Agent::new("reviewer").output::<Review>())
        .build()?;

    let draft = team
        .run("Write today's status note.")
        .alone("writer")
        .tool_choice(ToolChoice::Required)
        .traced()
        .await?;
    let review: Review = team
        .run("Is it accurate?")
        .alone("reviewer")
        .history(draft.messages())
        .traced()
        .await?
        .parse()?;
    assert!(review.approved);
    println!("{}", draft.text());
    Ok(())
}
