//! Two agents try to pass a question back and forth.
//!
//! Sales transfers the question to billing, and billing tries to transfer it back. Sales has had
//! this message already, so the transfer is refused. Billing's model reads the refusal, and answers
//! the question itself.
//!
//! Run it with `cargo run --example cycle`. The model is scripted, so no key is needed.

use handover::{Agent, Error, Reply, Script, Team};

#[tokio::main]
async fn main() -> Result<(), Error> {
    let team = Team::builder(scripted_model())
        .root(Agent::new("sales").handoff("billing"))
        .agent(Agent::new("billing").handoff("sales"))
        .build()?;

    // `traced` prints each step to standard error, including the refusal.
    let outcome = team.run("What does a year cost?").traced().await?;
    assert_eq!(outcome.path, ["sales", "billing"]);

    println!("{}", outcome.text());
    Ok(())
}

/// Returns a stand-in for a model, which gives each agent's replies in order.
fn scripted_model() -> Script {
    let billing_replies = [
        Reply::transfer("sales"),
        Reply::say("The yearly plan costs 490 USD."),
    ];
    Script::new()
        .agent("sales", [Reply::transfer("billing")])
        .agent("billing", billing_replies)
}
