//! Support triage: a handoff, a tool that knows the customer, and a thread that stays with the specialist.
//!
//! `cargo run --example support` needs no key. Add a model's name, such as `openai/gpt-4o-mini`, for a real one.

use handover::{Agent, Call, Error, Model, Reply, Script, Store, Team};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize)]
struct Customer {
    account: u32,
}

/// The customer's charges in one month.
#[derive(Deserialize, JsonSchema)]
struct Month {
    month: String,
}

async fn lookup_invoice(Month { month }: Month, call: Call<Customer>) -> String {
    let times = if month == "March" { "twice" } else { "once" };
    format!(
        "account {}, {month}: 49.00 USD, paid {times}",
        call.context.account
    )
}

fn script() -> Script {
    let billing = [
        Reply::call("lookup_invoice", r#"{"month": "March"}"#),
        Reply::say("You did pay 49.00 USD twice in March."),
        Reply::call("lookup_invoice", r#"{"month": "April"}"#),
        Reply::say("April was paid once."),
    ];
    Script::new()
        .agent("triage", [Reply::transfer("billing")])
        .agent("billing", billing)
}

#[tokio::main]
async fn main() -> Result<(), Error> {
    let model = std::env::args()
        .nth(1)
        .map_or_else(|| Ok(script().into()), |name| Model::named(&name))?;
    let team = Team::builder(model)
        .root(
            Agent::new("triage")
                .instructions("Hand the user to a specialist.")
                .handoff("billing")
                .handoff("technical"),
        )
        .agent(
            Agent::new("billing")
                .description("Invoices and refunds")
                .tool(lookup_invoice),
        )
        .agent(Agent::new("technical").description("Bugs and outages"))
        .build()?;

    let thread = team.thread(&Store::memory(), "t1");
    let first = thread
        .send("I was charged twice for March.")
        .context(&Customer { account: 7 })
        .traced()
        .await?;
    println!("{}: {}", first.agent, first.text());
    let second = thread.send("And April?").traced().await?;
    println!("{}: {}", second.agent, second.text());
    Ok(())
}
