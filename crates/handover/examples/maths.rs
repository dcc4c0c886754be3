//! A maths specialist with a tool, and an answer that comes back as a Rust type.

use handover::{Agent, Error, Reply, Script, Team};
use schemars::JsonSchema;
use serde::Deserialize;

/// Multiplies two whole numbers exactly.
#[derive(Deserialize, JsonSchema)]
struct Factors {
    a: i64,
    b: i64,
}

async fn multiply(Factors { a, b }: Factors) -> Result<i64, &'static str> {
    a.checked_mul(b).ok_or("the product is too large")
}

#[derive(Debug, Deserialize, JsonSchema)]
struct Answer {
    value: i64,
}

#[tokio::main]
async fn main() -> Result<(), Error> {
    let model = Script::from_fn(|request| {
        Ok(
            match (
                request.agent.as_str(),
                request.messages.last().map(|message| &**message),
            ) {
                ("tutor", _) => Reply::transfer("maths"),
                (_, Some(handover::Message::Tool(product))) => {
                    Reply::say(format!(r#"{{"value": {}}}"#, product.output))
                }
                _ => Reply::call("multiply", r#"{"a": 1234, "b": 5678}"#),
            },
        )
    });
    let team = Team::builder(model)
        .root(Agent::new("tutor").handoff("maths").output::<Answer>())
        .agent(
            Agent::new("maths")
                .instructions("You do arithmetic. Use your tool.")
                .tool(multiply),
        )
        .build()?;

    let answer: Answer = team
        .run("What is 1234 times 5678?")
        .traced()
        .await?
        .parse()?;
    assert_eq!(answer.value, 7_006_652);
    println!("{answer:?}");
    Ok(())
}
