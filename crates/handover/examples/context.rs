//! How a handoff's filter decides what the receiver sees.
//!
//! The same conversation is transferred twice, and the receiver's messages are printed each time.
//! With `Filter::All` the receiver sees the whole conversation. With `Filter::LastUser` it sees
//! only the user's latest message. Either way, a last note tells it who handed off.
//!
//! Run it with `cargo run --example context`. The model is scripted, so no key is needed.

use std::borrow::Cow;

use handover::{Agent, Error, Filter, Handoff, Message, Reply, Script, Team};

#[tokio::main]
async fn main() -> Result<(), Error> {
    let whole_view = receivers_view(Filter::All).await?;
    print_view(Filter::All, &whole_view);
    assert_eq!(whole_view.len(), 4);

    let narrow_view = receivers_view(Filter::LastUser).await?;
    print_view(Filter::LastUser, &narrow_view);
    assert_eq!(narrow_view.len(), 2);

    Ok(())
}

/// Transfers a short conversation through `filter`, and returns the messages that the receiver got.
async fn receivers_view(filter: Filter) -> Result<Vec<Message>, Error> {
    let model = Script::new()
        .agent("triage", [Reply::transfer("technical")])
        .agent("technical", [Reply::say("On it.")]);
    let handoff = Handoff::to("technical").view(filter);
    let team = Team::builder(model.clone())
        .root(Agent::new("triage").handoff(handoff))
        .agent(Agent::new("technical"))
        .build()?;

    let earlier_messages = [
        Message::user("I have moved house."),
        Message::assistant("I have noted the new address."),
    ];
    team.run("The app crashes when it starts.")
        .history(earlier_messages)
        .await?;

    // A script keeps the requests that it gets. The first was triage's, and the second technical's.
    let request = model.requests().remove(1);
    Ok(request.messages.into_iter().map(Cow::into_owned).collect())
}

fn print_view(filter: Filter, messages: &[Message]) {
    println!("view = {filter:?}");
    for message in messages {
        println!("  {}", message.text());
    }
}
