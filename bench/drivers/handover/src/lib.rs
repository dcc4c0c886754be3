//! The workload's team, built as the README teaches.

use common::{SPECIALISTS, WORK};
use handover::{Agent, EventKind, Model, Run, Sending, Team, TeamBuilder, Tool};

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

/// Neither tool is marked idempotent, so a store has each start on disk before the tool runs.
pub fn support_team(model: impl Into<Model>) -> TeamBuilder {
    let agent = |id: &str| Agent::new(id).instructions(&WORK.instructions[id]);
    let team = Team::builder(model).root(
        SPECIALISTS
            .into_iter()
            .fold(agent("triage"), Agent::handoff),
    );
    SPECIALISTS
        .into_iter()
        .map(agent)
        .fold(team, TeamBuilder::agent)
        .update("billing", |billing| {
            billing
                .tool(
                    Tool::new("lookup_invoice", lookup_invoice)
                        .description(&WORK.tools["lookup_invoice"]),
                )
                .tool(
                    Tool::new("refund_invoice", refund_invoice)
                        .description(&WORK.tools["refund_invoice"]),
                )
        })
}

/// Does a run and checks its answer; if streamed, as joined from its deltas.
pub async fn check(run: Run<Sending>, streamed: bool) -> common::Result<()> {
    if !streamed {
        return common::check(run.await?.text());
    }
    let (mut events, mut answer) = (run.stream(), String::new());
    while let Some(event) = events.next().await {
        if let EventKind::TextDelta { text } = event.kind {
            answer.push_str(&text);
        }
    }
    events.outcome().await?;
    common::check(&answer)
}
