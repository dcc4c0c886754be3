//! The team that the tests talk to. The first word of a message decides what the team does.
//!
//! | First word | What happens |
//! | --- | --- |
//! | `fail` | The model's provider fails. |
//! | `person` | Triage transfers to the human agent `desk`. |
//! | `refund` | Billing calls a tool that needs approval. |
//! | `wait` | Billing calls a tool that returns only when the gate lets it through. |
//! | `ask_clerk` | Billing gives a task to its delegate. |
//! | any other | Billing repeats the message. |
//!
//! Every text that only operators may see contains the word "secret".

use std::sync::Arc;

use handover::{
    Agent, Code, Error, Filter, Guardrail, Handoff, Message, Personal, Reply, Script, Team,
    TeamBuilder, Tool,
};
use serde_json::json;
use tokio::sync::Semaphore;

/// Returns the model of all agents. Each reply uses 10 input tokens and 2 output tokens.
pub fn script() -> Script {
    Script::from_fn(|request| {
        let question = request.question();
        let first_word = question.split(' ').next().unwrap();
        if first_word == "fail" {
            return Err(provider_outage().into());
        }

        let last_message: &Message = request.messages.last().unwrap();
        let reply = match request.agent.as_str() {
            "triage" if first_word == "person" => Reply::transfer("desk"),
            "triage" => Reply::call("transfer_to_billing", json!({"reason": "secret reason"})),
            "clerk" => Reply::say("secret report"),
            _ => billing_reply(question, first_word, last_message),
        };
        Ok(reply.using(10, 2))
    })
}

fn billing_reply(question: &str, first_word: &str, last_message: &Message) -> Reply {
    if let Message::Tool(_) = last_message {
        return Reply::say("It is done.");
    }
    match first_word {
        "refund" | "wait" | "ask_clerk" => Reply::call(first_word, json!({"task": "secret task"})),
        _ => Reply::say(format!("You said {question}")),
    }
}

fn provider_outage() -> Error {
    Error::new(Code::Provider, "the secret is out", "none")
        .with_provider_status(503)
        .with_retryable(true)
}

/// Returns the team. Each call of its tool `wait` uses up one permit of the `gate`.
pub fn team(script: Script, gate: Arc<Semaphore>) -> TeamBuilder {
    let triage = Agent::new("triage")
        .instructions("Route.")
        .handoff(Handoff::to("billing").view(Filter::Last(2)))
        .handoff("desk")
        .input_guardrail(Guardrail::mask("cards", [Personal::Card]))
        .input_guardrail(Guardrail::deny("no_passwords", "password").unwrap());

    let wait = Tool::new("wait", move || {
        let gate = gate.clone();
        async move { gate.acquire().await.unwrap().forget() }
    });
    let refund = Tool::new("refund", async || "secret receipt");
    let billing = Agent::new("billing")
        .instructions("Bill.")
        .delegate("clerk")
        .tool(wait.idempotent())
        .tool(refund.needs_approval());

    Team::builder(script)
        .root(triage)
        .agent(billing)
        .agent(Agent::new("clerk"))
        .agent(Agent::human("desk"))
}
