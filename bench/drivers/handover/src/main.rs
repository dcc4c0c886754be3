//! handover's driver for the comparison with its peers.

use common::{Args, WORK};
use handover::{Message, Provider, Store};

#[tokio::main(flavor = "current_thread")]
async fn main() -> common::Result<()> {
    let args = Args::parse(&[])?;
    let model = Provider::builtin("openai")?
        .base_url(&args.base_url)?
        .api_key("unused")
        .model(&WORK.model);
    let team = handover_bench::support_team(model).build()?;
    let store = (args.scenario == "stored")
        .then(|| Store::sqlite("threads.db"))
        .transpose()?;
    let message = |(role, text)| {
        if role == "user" {
            Message::user(text)
        } else {
            Message::assistant(text)
        }
    };
    let history: Vec<_> = args.history().into_iter().map(message).collect();
    let streamed = args.scenario == "stream";

    args.measure(async move |number| {
        let run = match &store {
            Some(store) => team.thread(store, &number.to_string()).send(&WORK.question),
            None => team.run(&WORK.question),
        };
        handover_bench::check(run.history(history.iter().cloned()), streamed).await
    })
    .await
}
