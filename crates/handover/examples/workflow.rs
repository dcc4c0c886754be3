//! A workflow that fans out to three agents and joins them.
//!
//! Give it the path of a store, kill it after a second, and run it again: only the slowest step and the join are done.

use std::time::Duration;

use handover::{
    Agent, Complete, Deltas, Error, Model, ModelError, Reply, Request, Role, Store, Team,
    async_trait,
};
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize, schemars::JsonSchema)]
struct Review {
    objects: bool,
}

/// A stand-in for a model, which tells of each call.
struct Reviewers;

#[async_trait]
impl Complete for Reviewers {
    async fn complete(&self, request: &Request<'_>, _: &Deltas<'_>) -> Result<Reply, ModelError> {
        println!("asking {}", request.agent);
        tokio::time::sleep(Duration::from_millis(if request.agent == "legal" {
            2000
        } else {
            100
        }))
        .await;
        Ok(Reply::say(if request.agent == "editor" {
            "No one objects."
        } else {
            r#"{"objects": false}"#
        }))
    }
}

#[tokio::main]
async fn main() -> Result<(), Error> {
    let [finance, security, legal] =
        ["finance", "security", "legal"].map(|id| Role::<String, Review>::new(Agent::new(id)));
    let editor = Role::<[Review; 3], String>::new(Agent::new("editor"));
    let team = Team::builder(Model::custom("stand-in", Reviewers))
        .agent(finance.agent())
        .agent(security.agent())
        .agent(legal.agent())
        .agent(editor.agent())
        .build()?;
    let store = std::env::args()
        .nth(1)
        .map_or_else(|| Ok(Store::memory()), Store::sqlite)?;

    let (flow, offer) = (
        team.workflow(&store, "offer-7"),
        "Two years for the price of one.".to_owned(),
    );
    let reviews = tokio::join!(
        flow.step("finance", &finance, &offer),
        flow.step("security", &security, &offer),
        flow.step("legal", &legal, &offer),
    );
    println!(
        "{}",
        flow.step("verdict", &editor, &[reviews.0?, reviews.1?, reviews.2?])
            .await?
    );
    Ok(())
}
