//! The driver that compares handover with its peers.

use common::{Args, Role, Scenario, WORK};
use handover::{Message, Provider, Store};
use handover_bench::{Delivery, run_and_check, support_team};

#[tokio::main(flavor = "current_thread")]
async fn main() -> common::Result<()> {
    let args = Args::parse(&[])?;
    let model = Provider::builtin("openai")?
        .base_url(&args.base_url)?
        .api_key("unused")
        .model(&WORK.model);
    let team = support_team(model).build()?;

    let store = match args.scenario {
        Scenario::Stored => Some(Store::sqlite("threads.db")?),
        _ => None,
    };
    let delivery = if args.scenario.is_streamed() {
        Delivery::Streamed
    } else {
        Delivery::Whole
    };
    let history = args.history(message);

    args.measure(async move |number| {
        let run = match &store {
            Some(store) => team.thread(store, &number.to_string()).send(&WORK.question),
            None => team.run(&WORK.question),
        };
        run_and_check(run.history(history.iter().cloned()), delivery).await
    })
    .await
}

fn message(role: Role, text: String) -> Message {
    match role {
        Role::User => Message::user(text),
        Role::Assistant => Message::assistant(text),
    }
}
