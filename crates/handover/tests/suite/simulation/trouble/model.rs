//! A model that takes no notice of results, and so makes the same calls again and again.

use std::sync::Arc;

use handover::{Code, Complete, Deltas, Error, Message, ModelError, Reply, Request, async_trait};
use serde_json::{Value, json};

use super::process::Process;
use super::tally::Occurrence;
use super::team::{CASE, STAFF};
use super::world::World;

/// A `RepetitiveModel` acts on the latest message, such as `t0/m3 pay t0/c3a t0/c3b`.
///
/// A reply that pays always has all of that message's charges. The engine lets a call run again
/// once a different one has come after it, so a model that took them in turns would pay twice.
pub struct RepetitiveModel {
    pub process: Arc<Process>,
}

#[async_trait]
impl Complete for RepetitiveModel {
    async fn complete(&self, request: &Request<'_>, _: &Deltas<'_>) -> Result<Reply, ModelError> {
        self.process.wait_for_service(300).await;

        let world = &self.process.world;
        if world.strikes(Occurrence::ModelFailure, 60) {
            return Err(Error::new(Code::Provider, "the model is down", "try again").into());
        }
        if request.agent == "billing" {
            check_context(world, request);
        }
        Ok(draw_reply(world, request))
    }
}

/// Proves that billing takes no turn before its arrival tool has run, or without its tools' writes.
fn check_context(world: &World, request: &Request<'_>) {
    let context: Value = request.context.read().unwrap();
    if context[CASE].is_null() {
        world.report("a turn came before the arrival tool", request.question());
    }

    for result in request
        .messages
        .iter()
        .filter_map(|message| message.as_result())
    {
        if let Some(payment) = world.facts().payment_with(&result.output.to_text())
            && context[&payment.charge].is_null()
        {
            world.report("a model had a result without its write", &payment.charge);
        }
    }
}

fn draw_reply(world: &World, request: &Request<'_>) -> Reply {
    let question = request.question();
    let has_charges = question.contains("/c");
    if !has_charges || request.tools.is_empty() {
        return answer(world, request);
    }
    if request.agent == "triage" {
        return Reply::transfer("billing");
    }

    let has_just_called = matches!(request.messages.last().unwrap().as_ref(), Message::Tool(_));
    let is_stubborn = question.contains("now!");
    if has_just_called && !is_stubborn && !world.one_in(3) {
        return answer(world, request);
    }
    if request.agent == "billing" && world.one_in(40) {
        return Reply::transfer(STAFF);
    }
    if request.agent == "billing" && world.one_in(8) {
        world.count(Occurrence::ParallelDelegates);
        let task = json!({"task": question});
        return Reply::call("ask_clerk", &task).and_call("ask_clerk", &task);
    }
    pay_charges(world, question)
}

/// Gives an answer like no other, and notes which messages it is an answer to.
fn answer(world: &World, request: &Request<'_>) -> Reply {
    let mut seen = Vec::new();
    for message in &request.messages {
        if let Message::User(user) = message.as_ref() {
            seen.push(user.text.to_string());
        }
    }

    let answers = &mut world.facts().answers;
    let text = format!("Answer {}.", answers.len());
    answers.insert(text.clone(), seen);
    Reply::say(text)
}

/// Calls the message's tool for each of its charges, in any order and sometimes twice.
fn pay_charges(world: &World, question: &str) -> Reply {
    let tool = question.split(' ').nth(1).unwrap();
    let words = question.split(' ');
    let mut charges: Vec<&str> = words.filter(|word| word.contains("/c")).collect();
    if world.one_in(2) {
        charges.reverse();
    }
    if world.one_in(5) {
        world.count(Occurrence::CallTwiceInOneReply);
        charges.push(world.pick(&charges));
    }

    let mut reply = Reply::say("");
    for charge in charges {
        if world.facts().times_paid(charge) > 0 {
            world.count(Occurrence::CallOfAPaidCharge);
        }
        let arguments = match world.draw(0..3) {
            0 => format!(r#"{{"charge":"{charge}","cents":450}}"#),
            1 => format!(r#"{{"cents":450,"charge":"{charge}"}}"#),
            _ => format!(r#"{{ "cents": 450, "charge": "{charge}" }}"#),
        };
        reply = reply.and_call(tool, arguments);
    }
    reply
}
