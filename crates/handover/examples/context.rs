//! Full against fresh context: what the receiver is sent under each filter.

use handover::{Agent, Error, Filter, Handoff, Message, Reply, Script, Team};

#[tokio::main]
async fn main() -> Result<(), Error> {
    for (filter, messages) in [(Filter::All, 4), (Filter::LastUser, 2)] {
        println!("view = {filter:?}");
        let model = Script::new()
            .agent("triage", [Reply::transfer("technical")])
            .agent("technical", [Reply::say("On it.")]);
        let team = Team::builder(model.clone())
            .root(Agent::new("triage").handoff(Handoff::to("technical").view(filter)))
            .agent(Agent::new("technical"))
            .build()?;

        let earlier = [
            Message::user("I have moved house."),
            Message::assistant("I have noted the new address."),
        ];
        team.run("The app crashes when it starts.")
            .history(earlier)
            .await?;

        let sent = model.requests().remove(1).messages;
        sent.iter()
            .for_each(|message| println!("  {}", message.text()));
        assert_eq!(sent.len(), messages);
    }
    Ok(())
}
