//! The caller's context reaches tools, conditions and instructions as a type of the caller's.

use handover::{Call, Code, Handoff, Reply};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::support::{Scenario, results, say, transfer};

/// The context of the runs in this module.
#[derive(Serialize, Deserialize)]
struct Customer {
    name: String,
    pro: bool,
}

/// The balance of one account.
#[derive(Deserialize, JsonSchema)]
struct Account {
    number: u32,
}

async fn balance(account: Account, call: Call<Customer>) -> Result<Value, std::io::Error> {
    Ok(json!({"account": account.number, "owner": call.context.name}))
}

#[tokio::test]
async fn the_context_reaches_tools_conditions_and_instructions_and_carries_over() {
    let scenario = Scenario::new()
        .edge(Handoff::to("billing").when(|customer: Customer| customer.pro))
        .agent("triage", |triage| {
            triage
                .tool(balance)
                .instructions_from(|customer: Customer| format!("Help {}.", customer.name))
        })
        .agent("technical", |technical| {
            technical.instructions_from(|_: Customer| unreachable!("technical never acts"))
        })
        .replies("triage", [transfer("billing"), say("No.")])
        .replies("triage", [Reply::call("balance", r#"{"number": 7}"#)])
        .replies("triage", [say("Done.")]);

    // A message with no context gives an error, since triage needs a `Customer`.
    let error = scenario.thread().send("Hi.").await.unwrap_err();
    assert_eq!(error.code(), Code::InvalidContext);

    // This customer fails the condition, so the transfer to billing is not on offer.
    let customer = Customer {
        name: "acme".into(),
        pro: false,
    };
    let run = scenario.thread().send("Hi.").context(&customer);
    let outcome = run.await.unwrap();
    assert_eq!(results(&outcome, 0), ["unknown_tool"]);

    // The next message gives no context, and gets the stored one, even after a restart.
    let scenario = scenario.restart();
    let outcome = scenario.send("More.").await;
    assert_eq!(results(&outcome, 0), [r#"{"account":7,"owner":"acme"}"#]);
    let request = scenario.last_request("triage");
    assert_eq!(request.instructions, "Help acme.");
    assert_eq!(request.tool_names(), ["balance", "transfer_to_technical"]);
}

#[tokio::test]
async fn a_tool_is_described_by_the_doc_comment_of_its_arguments() {
    let scenario = Scenario::new()
        .agent("triage", |triage| triage.tool(balance))
        .replies("triage", [say("Hi.")]);

    scenario.send("Hi.").await;

    let request = scenario.last_request("triage");
    assert_eq!(request.tools[0].description, "The balance of one account.");
}
