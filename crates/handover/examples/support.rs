//! Customer support: a handoff, a tool that knows the customer, and a conversation that goes on.
//!
//! Triage transfers a question about an invoice to billing. Billing's tool reads the customer's
//! account from the run's context, which the model never sees. The customer's second message goes
//! straight to billing, because a thread stays with the agent that answered last.
//!
//! Run it with `cargo run --example support`. The model is scripted, so no key is needed. To use a
//! real model, add its name: `cargo run --example support -- openai/gpt-6-luna`.

use handover::{Agent, Call, Error, Model, Reply, Script, Store, Team, Tool};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The context of a run: what your application knows about the user.
#[derive(Serialize, Deserialize)]
struct Customer {
    account: u32,
}

// The doc comment on a tool's arguments is sent to the model as the tool's description.

/// The customer's charges in one month.
#[derive(Deserialize, JsonSchema)]
struct Month {
    month: String,
}

/// Billing's tool. The model chooses the month, and the context gives the account.
async fn lookup_invoice(arguments: Month, call: Call<Customer>) -> String {
    let account = call.context.account;
    let month = arguments.month;
    let times = if month == "March" { "twice" } else { "once" };
    format!("account {account}, {month}: 49.00 USD, paid {times}")
}

#[tokio::main]
async fn main() -> Result<(), Error> {
    let model = match std::env::args().nth(1) {
        Some(name) => Model::named(&name)?,
        None => Model::from(scripted_model()),
    };

    // Triage's model chooses between its handoffs by the descriptions of their targets.
    let triage = Agent::new("triage")
        .instructions("Hand the user to a specialist.")
        .handoff("billing")
        .handoff("technical");
    // A tool that only reads is idempotent, so it may run again after a crash.
    let lookup = Tool::new("lookup_invoice", lookup_invoice).idempotent();
    let billing = Agent::new("billing")
        .description("Invoices and refunds")
        .tool(lookup);
    let technical = Agent::new("technical").description("Bugs and outages");
    let team = Team::builder(model)
        .root(triage)
        .agent(billing)
        .agent(technical)
        .build()?;

    // `traced` prints each step to standard error.
    let store = Store::memory();
    let thread = team.thread(&store, "t1");
    let first = thread
        .send("I was charged twice for March.")
        .context(&Customer { account: 7 })
        .traced()
        .await?;
    println!("{}: {}", first.agent, first.text());

    // The thread remembers both the context and the agent that holds it.
    let second = thread.send("And April?").traced().await?;
    println!("{}: {}", second.agent, second.text());

    Ok(())
}

/// Returns a stand-in for a model, which gives each agent's replies in order.
fn scripted_model() -> Script {
    let billing_replies = [
        Reply::call("lookup_invoice", r#"{"month": "March"}"#),
        Reply::say("You did pay 49.00 USD twice in March."),
        Reply::call("lookup_invoice", r#"{"month": "April"}"#),
        Reply::say("April was paid once."),
    ];
    Script::new()
        .agent("triage", [Reply::transfer("billing")])
        .agent("billing", billing_replies)
}
