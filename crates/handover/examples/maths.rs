//! A specialist with a tool, and an answer that comes back as a Rust type.
//!
//! A tutor transfers a question to a maths agent, which works it out with its `multiply` tool. The
//! tutor is the root, so its output type holds for whichever agent answers. The caller parses that
//! answer into an `Answer`.
//!
//! Run it with `cargo run --example maths`. The model is scripted, so no key is needed.

use handover::{Agent, Error, Message, Reply, Request, Script, Team};
use schemars::JsonSchema;
use serde::Deserialize;

// The model is sent the schema of a tool's arguments, which follows serde's attributes. Their doc
// comment is the tool's description.

/// Multiplies two whole numbers exactly.
#[derive(Deserialize, JsonSchema)]
struct Factors {
    #[serde(rename = "a")]
    left: i64,
    #[serde(rename = "b")]
    right: i64,
}

/// The maths agent's tool. If it returns an error, the model reads that as the result.
async fn multiply(factors: Factors) -> Result<i64, &'static str> {
    let product = factors.left.checked_mul(factors.right);
    product.ok_or("the product is too large")
}

/// The result of a calculation.
#[derive(Debug, Deserialize, JsonSchema)]
struct Answer {
    value: i64,
}

#[tokio::main]
async fn main() -> Result<(), Error> {
    let tutor = Agent::new("tutor").handoff("maths").output::<Answer>();
    let maths = Agent::new("maths")
        .instructions("You do arithmetic. Use your tool.")
        .tool(multiply);
    let model = Script::from_fn(|request| Ok(scripted_reply(request)));
    let team = Team::builder(model).root(tutor).agent(maths).build()?;

    let outcome = team.run("What is 1234 times 5678?").traced().await?;
    let answer: Answer = outcome.parse()?;
    assert_eq!(answer.value, 7_006_652);

    println!("{answer:?}");
    Ok(())
}

/// Stands in for a model: it transfers, calls the tool, and then answers with the tool's result.
fn scripted_reply(request: &Request<'_>) -> Reply {
    if request.agent == "tutor" {
        return Reply::transfer("maths");
    }

    let last_message = request.messages.last().map(AsRef::as_ref);
    match last_message {
        Some(Message::Tool(product)) => Reply::say(format!(r#"{{"value": {}}}"#, product.output)),
        _ => Reply::call("multiply", r#"{"a": 1234, "b": 5678}"#),
    }
}
