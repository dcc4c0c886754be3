//! A workflow that can be killed and run again without repeating the steps that have finished.
//!
//! Three agents review an offer side by side, and an editor joins their reviews into a verdict.
//! The legal review takes two seconds, and the other steps are quick.
//!
//! Run it with `cargo run --example workflow -- store.db`, kill it after a second, and run it
//! again. The second run waits some seconds for the dead process's lease to expire, and then asks
//! only legal and the editor. Without the path of a store, nothing is kept. The model is a
//! stand-in, so no key is needed.

use std::time::Duration;

use handover::{
    Agent, Complete, Deltas, Error, Model, ModelError, Reply, Request, Role, Store, Team,
    async_trait,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A reviewer's opinion of an offer.
#[derive(Serialize, Deserialize, JsonSchema)]
struct Review {
    objects: bool,
}

#[tokio::main]
async fn main() -> Result<(), Error> {
    // A role is an agent together with the type that it takes and the type that it returns.
    let finance: Role<String, Review> = Role::new(Agent::new("finance"));
    let security: Role<String, Review> = Role::new(Agent::new("security"));
    let legal: Role<String, Review> = Role::new(Agent::new("legal"));
    let editor: Role<[Review; 3], String> = Role::new(Agent::new("editor"));
    let team = Team::builder(Model::custom("stand-in", StandInModel))
        .agent(finance.agent())
        .agent(security.agent())
        .agent(legal.agent())
        .agent(editor.agent())
        .build()?;

    let store = match std::env::args().nth(1) {
        Some(path) => Store::sqlite(path)?,
        None => Store::memory(),
    };

    // The store keeps the answer of each step under the workflow's id and the step's name.
    let workflow = team.workflow(&store, "offer-7");
    let offer = "Two years for the price of one.".to_owned();

    // Unlike `try_join!`, `join!` lets the other steps finish if one of them fails.
    let (finance_review, security_review, legal_review) = tokio::join!(
        workflow.step("finance", &finance, &offer),
        workflow.step("security", &security, &offer),
        workflow.step("legal", &legal, &offer),
    );
    let reviews = [finance_review?, security_review?, legal_review?];
    let verdict = workflow.step("verdict", &editor, &reviews).await?;

    println!("{verdict}");
    Ok(())
}

/// A stand-in for a model. It prints each call, so that you can see which steps are skipped.
struct StandInModel;

#[async_trait]
impl Complete for StandInModel {
    async fn complete(&self, request: &Request<'_>, _: &Deltas<'_>) -> Result<Reply, ModelError> {
        let agent = request.agent.as_str();
        println!("asking {agent}");

        let delay = match agent {
            "legal" => Duration::from_secs(2),
            _ => Duration::from_millis(100),
        };
        tokio::time::sleep(delay).await;

        let text = match agent {
            "editor" => "No one objects.",
            _ => r#"{"objects": false}"#,
        };
        Ok(Reply::say(text))
    }
}
