//! Two agents try to pass a question back and forth. The way back is refused, and the second one answers.

use handover::{Agent, Error, Reply, Script, Team};

#[tokio::main]
async fn main() -> Result<(), Error> {
    let model = Script::new()
        .agent("sales", [Reply::transfer("billing")])
        .agent(
            "billing",
            [
                Reply::transfer("sales"),
                Reply::say("The yearly plan costs 490 USD."),
            ],
        );
    let team = Team::builder(model)
        .root(Agent::new("sales").handoff("billing"))
        .agent(Agent::new("billing").handoff("sales"))
        .build()?;

    let outcome = team.run("What does a year cost?").traced().await?;
    assert_eq!(outcome.path, ["sales", "billing"]);
    println!("{}", outcome.text());
    Ok(())
}
