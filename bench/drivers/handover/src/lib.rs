//! The workload in handover, written as the README teaches.

use common::{SPECIALISTS, WORK, check_answer};
use handover::{Agent, EventKind, Model, Run, Sending, Team, TeamBuilder, Tool};

/// `Delivery` says how a run's answer is received.
#[derive(Clone, Copy)]
pub enum Delivery {
    /// The answer is read from the run's outcome.
    Whole,
    /// The answer is joined from the run's deltas.
    Streamed,
}

// A doc comment on this type would be sent to the model, and make every request longer.
#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Month {
    month: String,
}

async fn lookup_invoice(_: Month) -> &'static str {
    &WORK.invoice
}

async fn refund_invoice(arguments: Month) -> String {
    arguments.month
}

/// Returns the workload's team: triage, and three specialists of which billing has two tools.
pub fn support_team(model: impl Into<Model>) -> TeamBuilder {
    let mut triage = agent("triage");
    for specialist in SPECIALISTS {
        triage = triage.handoff(specialist);
    }

    // Neither tool is marked idempotent, so a store has each start on disk before the tool runs.
    let lookup = Tool::new("lookup_invoice", lookup_invoice);
    let refund = Tool::new("refund_invoice", refund_invoice);
    let billing = agent("billing")
        .tool(lookup.description(&WORK.tools["lookup_invoice"]))
        .tool(refund.description(&WORK.tools["refund_invoice"]));

    Team::builder(model)
        .root(triage)
        .agent(billing)
        .agent(agent("technical"))
        .agent(agent("sales"))
}

fn agent(id: &str) -> Agent {
    Agent::new(id).instructions(&WORK.instructions[id])
}

/// Awaits a run, and returns an error unless the run gives the workload's answer.
pub async fn run_and_check(run: Run<Sending>, delivery: Delivery) -> common::Result<()> {
    match delivery {
        Delivery::Whole => {
            let outcome = run.await?;
            check_answer(outcome.text())
        }
        Delivery::Streamed => {
            let mut events = run.stream();
            let mut answer = String::new();
            while let Some(event) = events.next().await {
                if let EventKind::TextDelta { text } = event.kind {
                    answer.push_str(&text);
                }
            }
            events.outcome().await?;
            check_answer(&answer)
        }
    }
}
