//! The team that each replica runs, with tools and a guardrail that cannot be relied on.

use std::future::pending;
use std::panic::resume_unwind;
use std::sync::Arc;
use std::time::Duration;

use handover::{
    Agent, Call, EventKind, Guardrail, Headers, Inspection, Model, Notify, Stage, Team, Tool,
    ToolError, ToolOutput, Verdict,
};
use schemars::JsonSchema;
use serde::Deserialize;

use super::model::RepetitiveModel;
use super::process::Process;
use super::tally::Occurrence;
use super::world::Payment;

/// The guardrail blocks a message that has this word.
pub const INSULT: &str = "idiot";

/// The id of the agent that is a person.
pub const STAFF: &str = "staff";

/// The name of billing's arrival tool, and the key that it sets.
pub const CASE: &str = "case";

/// The name of the tool that the customer must confirm.
pub const ORDER: &str = "order";

pub const APPROVAL_TIMEOUT: Duration = Duration::from_secs(8);

const TOOL_TIMEOUT: Duration = Duration::from_secs(3);

#[derive(Deserialize, JsonSchema)]
pub struct Arguments {
    pub charge: String,
}

/// Builds a team in which `billing` pays, by itself or through its delegate `clerk`.
///
/// Each payment sets its charge in the context, and billing opens a case whenever it arrives.
pub fn build(process: &Arc<Process>) -> Team {
    let guard = guardrail("guard", process);
    let pay = payment_tool("pay", process);
    let refund = payment_tool("refund", process).needs_approval();
    let order = payment_tool(ORDER, process).confirm("Shall I order it?");

    let triage = Agent::new("triage")
        .input_guardrail(guard.clone())
        .handoff("billing");
    let billing = Agent::new("billing")
        .input_guardrail(guardrail("billings_guard", process))
        .result_guardrail(guard.clone())
        .tool(pay.clone())
        .tool(refund.clone())
        .tool(order.clone())
        .on_arrival(case_tool(process))
        .delegate("clerk")
        .handoff(STAFF);
    let clerk = Agent::new("clerk")
        .result_guardrail(guard)
        .tool(pay)
        .tool(refund)
        .tool(order);

    let model = RepetitiveModel {
        process: Arc::clone(process),
    };
    // The notices are read where they are stored, and are never sent.
    let notify = Notify::url("http://notices.invalid/", Headers::new()).unwrap();
    let world = Arc::clone(&process.world);
    Team::builder(Model::custom("repetitive", model).retries(0))
        .root(triage)
        .agent(billing)
        .agent(clerk)
        .agent(Agent::human(STAFF))
        .max_turns(8)
        .approval_timeout(APPROVAL_TIMEOUT)
        .notify(notify)
        .on_event(move |event| {
            if let EventKind::StoreWaiting { .. } = event.kind {
                world.count(Occurrence::ResultWaitedForStore);
            }
        })
        .build()
        .unwrap()
}

fn guardrail(name: &str, process: &Arc<Process>) -> Guardrail {
    let process = Arc::clone(process);
    Guardrail::fallible(name, move |inspection| {
        inspect(Arc::clone(&process), inspection)
    })
    // A guardrail that times out in a frozen process would withhold a result without a trace here.
    .timeout(Duration::from_hours(1))
}

async fn inspect(process: Arc<Process>, inspection: Inspection) -> Result<Verdict, &'static str> {
    process.wait_for_service(100).await;

    let world = &process.world;
    if world.strikes(Occurrence::NoVerdict, 40) {
        if inspection.stage == Stage::Result {
            let receipt = inspection.text.to_string();
            world.facts().unchecked_receipts.insert(receipt);
        }
        return Err("the judge is overloaded");
    }
    if inspection.text.contains(INSULT) {
        return Ok(Verdict::block("it is rude"));
    }
    Ok(Verdict::Allow)
}

fn payment_tool(name: &str, process: &Arc<Process>) -> Tool {
    let process = Arc::clone(process);
    let tool = Tool::new(name, move |arguments: Arguments, call: Call| {
        let charge = arguments.charge;
        let paying = pay(Arc::clone(&process), charge.clone(), call);
        async move { output_setting(&charge, paying.await?) }
    });
    tool.timeout(TOOL_TIMEOUT)
}

/// Opens a case, which costs a fee. So it must happen once under each key, as a payment must.
fn case_tool(process: &Arc<Process>) -> Tool {
    let process = Arc::clone(process);
    let tool = Tool::new(CASE, move |call: Call| {
        let charge = format!("{}/{}", case_of(call.thread.as_ref().unwrap()), call.key);
        let paying = pay(Arc::clone(&process), charge, call);
        async move { output_setting(CASE, paying.await?) }
    });
    tool.timeout(TOOL_TIMEOUT)
}

/// Returns what the charges of all of a thread's cases begin with.
pub fn case_of(thread: &str) -> String {
    format!("{thread}/{CASE}")
}

fn output_setting(key: &str, receipt: String) -> Result<ToolOutput, ToolError> {
    Ok(ToolOutput::json(&receipt)?.set(key, receipt))
}

/// Asks a bank to pay a charge. The bank ignores idempotency keys, so every request pays.
async fn pay(process: Arc<Process>, charge: String, call: Call) -> Result<String, ToolError> {
    let world = &process.world;
    let tenure = tenure_of(&process, &charge);
    process.wait_for_service(200).await;

    if world.strikes(Occurrence::PlainToolFailure, 8) {
        return Err(ToolError::Failed("the bank declined".into()));
    }
    if world.strikes(Occurrence::AmbiguityBeforePayment, 30) {
        return Err(fail_ambiguously(&process).await);
    }

    world.count(Occurrence::Payment);
    let number = {
        let payments = &mut world.facts().payments;
        payments.push(Payment {
            charge,
            key: call.key,
            receipt: None,
            tenure,
        });
        payments.len() - 1
    };

    process.wait_for_service(200).await;
    if world.strikes(Occurrence::AmbiguityAfterPayment, 20) {
        return Err(fail_ambiguously(&process).await);
    }
    let receipt = format!("receipt {number}.");
    world.facts().payments[number].receipt = Some(receipt.clone());
    Ok(receipt)
}

/// Returns the tenure under which a tool starts, which must be one of the tool's own process.
fn tenure_of(process: &Process, charge: &str) -> usize {
    let (thread, _) = charge.split_once('/').unwrap();
    let facts = process.world.facts();
    let index = facts.latest_tenure(thread).unwrap();

    if !std::ptr::eq(facts.tenures[index].process.as_ptr(), process) {
        let violation = "a replica that had been replaced started a tool";
        process.world.report(violation, charge);
    }
    index
}

async fn fail_ambiguously(process: &Process) -> ToolError {
    if process.world.strikes(Occurrence::ToolTimeout, 3) {
        pending::<()>().await;
    }
    if process.world.strikes(Occurrence::ToolPanic, 2) {
        // This is a panic that prints nothing.
        resume_unwind(Box::new("the tool has a bug"));
    }
    ToolError::Unknown("the connection was lost".into())
}
