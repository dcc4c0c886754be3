//! Routing, a narrowed handover, a refused cycle and an approved transfer, in one run.

use handover::{
    Agent, Error, Filter, Guardrail, Handoff, Message, Personal, Reply, Script, Status, Store, Team,
};

#[tokio::main]
async fn main() -> Result<(), Error> {
    let model = Script::new()
        .agent("triage", [Reply::transfer("billing")])
        .agent(
            "billing",
            [
                Reply::transfer("triage"),
                Reply::call("transfer_to_refunds", r#"{"reason": "paid twice"}"#),
            ],
        )
        .agent("refunds", [Reply::say("I will refund the second charge.")]);
    let triage = Agent::new("triage")
        .input_guardrail(Guardrail::mask("cards", [Personal::Card]))
        .handoff(Handoff::to("billing").view(Filter::LastUser));
    let team = Team::builder(model)
        .root(triage)
        .agent(
            Agent::new("billing")
                .handoff("triage")
                .handoff(Handoff::to("refunds").needs_approval()),
        )
        .agent(Agent::new("refunds"))
        .build()?;

    let thread = team.thread(&Store::memory(), "t1");
    let small_talk = [
        Message::user("Lovely weather."),
        Message::assistant("It is."),
    ];
    let paused = thread
        .send("Card 4111 1111 1111 1111 was charged twice.")
        .history(small_talk)
        .traced()
        .await?;
    assert_eq!(paused.status, Status::Suspended);

    // This could be hours later, in another process.
    let outcome = thread
        .approve()
        .call(&paused.pending[0].id)
        .by("the duty manager")
        .traced()
        .await?;
    assert_eq!(outcome.path, ["triage", "billing", "refunds"]);
    println!("{}", outcome.text());
    Ok(())
}
