//! A transfer that waits for a person's approval.
//!
//! A customer reports a double charge. Triage masks the card number, and passes only that message
//! on to billing. Billing tries to send the customer back, which is refused as a cycle. It then
//! asks to transfer to refunds, and the run is suspended until a manager approves.
//!
//! Run it with `cargo run --example approval`. The model is scripted, so no key is needed.

use handover::{
    Agent, Error, Filter, Guardrail, Handoff, Message, Personal, Reply, Script, Status, Store, Team,
};

#[tokio::main]
async fn main() -> Result<(), Error> {
    let triage = Agent::new("triage")
        .input_guardrail(Guardrail::mask("cards", [Personal::Card]))
        .handoff(Handoff::to("billing").view(Filter::LastUser));
    let billing = Agent::new("billing")
        .handoff("triage")
        .handoff(Handoff::to("refunds").needs_approval());
    let team = Team::builder(scripted_model())
        .root(triage)
        .agent(billing)
        .agent(Agent::new("refunds"))
        .build()?;

    // Triage sees this small talk, but its handoff hides it from billing.
    let small_talk = [
        Message::user("Lovely weather."),
        Message::assistant("It is."),
    ];
    let store = Store::memory();
    let thread = team.thread(&store, "t1");
    let suspended = thread
        .send("Card 4111 1111 1111 1111 was charged twice.")
        .history(small_talk)
        .traced()
        .await?;
    assert_eq!(suspended.status, Status::Suspended);

    // With a store on disk, the approval could come hours later, from another process.
    let transfer = &suspended.pending[0];
    let outcome = thread
        .approve()
        .call(&transfer.id)
        .by("the duty manager")
        .traced()
        .await?;
    assert_eq!(outcome.path, ["triage", "billing", "refunds"]);

    println!("{}", outcome.text());
    Ok(())
}

/// Returns a stand-in for a model, which gives each agent's replies in order.
fn scripted_model() -> Script {
    let billing_replies = [
        Reply::transfer("triage"),
        Reply::call("transfer_to_refunds", r#"{"reason": "paid twice"}"#),
    ];
    Script::new()
        .agent("triage", [Reply::transfer("billing")])
        .agent("billing", billing_replies)
        .agent("refunds", [Reply::say("I will refund the second charge.")])
}
