//! The parameters that a tool function can have, with and without shared state.

use std::sync::Arc;

use handover::{Call, Code, IntoToolOutput, Tool, ToolFn};
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::{Customer, Month, call_lookup, result_of, scenario_with, send_as_customer};
use crate::support::{Scenario, assert_contains, say};

/// State that records the months that were looked up.
type Lookups = Arc<Mutex<Vec<String>>>;

#[tokio::test]
async fn a_function_gives_the_tool_its_name_and_its_arguments_give_the_rest() {
    async fn lookup(arguments: Month) -> String {
        arguments.month
    }
    let scenario = scenario_with(lookup);

    send_as_customer(&scenario).await;

    let request = scenario.last_request("triage");
    let spec = request
        .tools
        .iter()
        .find(|tool| tool.name == "lookup")
        .unwrap();
    let schema: Value = spec.parameters.json().read().unwrap();
    assert_eq!(spec.description, "Look up the charges of one month.");
    assert_eq!(schema["required"], json!(["month"]));
}

#[tokio::test]
async fn a_function_may_take_arguments_and_a_call() {
    async fn lookup(arguments: Month, call: Call<Customer>) -> String {
        format!("{} of {}", arguments.month, call.context.id)
    }

    assert_eq!(result_of(lookup).await, "March of 7");
}

#[tokio::test]
async fn a_function_may_take_only_a_call() {
    async fn lookup(call: Call<Customer>) -> String {
        format!("{} asks for {}", call.agent, call.context.id)
    }

    assert_eq!(result_of(lookup).await, "triage asks for 7");
}

/// Returns a tool that echoes its untyped arguments, in which `month` must have this JSON type.
fn dynamic_lookup(month_type: &str) -> Tool {
    let schema = json!({ "properties": { "month": { "type": month_type } } });
    Tool::new("lookup", async |call: Call| call.arguments).parameters(schema)
}

#[tokio::test]
async fn a_dynamic_tool_gets_its_arguments_untyped() {
    let result = result_of(dynamic_lookup("string")).await;

    let echoed: Value = serde_json::from_str(&result).unwrap();
    assert_eq!(echoed, json!({ "month": "March" }));
}

#[tokio::test]
async fn a_dynamic_tool_is_not_called_with_arguments_that_break_its_schema() {
    let result = result_of(dynamic_lookup("integer")).await;

    assert_eq!(result, "invalid_arguments");
}

#[test]
fn try_parameters_reports_an_invalid_schema_at_once() {
    let tool = Tool::new("lookup", async || ());

    let error = tool
        .try_parameters(json!({ "type": "string" }))
        .err()
        .unwrap();

    assert_eq!(error.code(), Code::InvalidTeam);
    assert_contains(error.message(), "the schema of the arguments of `lookup`");
}

#[tokio::test]
async fn the_types_of_a_closures_parameters_may_be_inferred_from_its_body() {
    async fn describe(prefix: &str, arguments: Month, call: Call<Customer>) -> String {
        format!("{prefix} {} of {}", arguments.month, call.context.id)
    }
    let lookup = Tool::new("lookup", |arguments, call| {
        describe("paid", arguments, call)
    });

    assert_eq!(result_of(lookup).await, "paid March of 7");
}

#[tokio::test]
async fn generic_code_can_pass_a_function_on() {
    fn from_tool_fn(function: impl ToolFn<(Month,)>) -> Tool {
        Tool::new("lookup", function)
    }
    fn from_fn<Fut>(function: fn(Month) -> Fut) -> Tool
    where
        Fut: Future<Output: IntoToolOutput> + Send + 'static,
    {
        from_tool_fn(function)
    }

    let lookup = from_fn(|arguments| async { arguments.month });

    assert_eq!(result_of(lookup).await, "March");
}

#[tokio::test]
async fn all_calls_of_a_tool_share_its_state() {
    async fn record(lookups: Lookups, arguments: Month) {
        lookups.lock().push(arguments.month);
    }
    let lookups = Lookups::default();
    let lookup = Tool::with_state("lookup", lookups.clone(), record).idempotent();
    let scenario = Scenario::new()
        .agent("triage", |triage| triage.tool(lookup))
        .replies("triage", [call_lookup(), call_lookup(), say("Done.")]);

    send_as_customer(&scenario).await;

    assert_eq!(*lookups.lock(), ["March", "March"]);
}

#[tokio::test]
async fn state_may_be_the_only_parameter() {
    let lookup = Tool::with_state("lookup", 49, async |price: u32| price);

    assert_eq!(result_of(lookup).await, "49");
}

#[tokio::test]
async fn state_may_be_followed_by_a_call() {
    let lookup = Tool::with_state(
        "lookup",
        49,
        |price: u32, call: Call<Customer>| async move { format!("{price} for {}", call.context.id) },
    );

    assert_eq!(result_of(lookup).await, "49 for 7");
}

#[tokio::test]
async fn state_may_be_followed_by_arguments_and_a_call() {
    async fn describe(price: u32, arguments: Month, call: Call<Customer>) -> String {
        format!("{price} in {} for {}", arguments.month, call.context.id)
    }
    let lookup = Tool::with_state("lookup", 49, describe);

    assert_eq!(result_of(lookup).await, "49 in March for 7");
}
