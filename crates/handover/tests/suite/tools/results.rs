//! The values and the errors that a tool function can return.

use std::collections::BTreeMap;
use std::error::Error as StdError;
use std::io;

use handover::{Code, Error, IntoToolOutput, Tool, ToolError, ToolOutput, Transfer};
use serde_json::Value;

use super::{result_of, scenario_with, send_as_customer};
use crate::support::{assert_contains, say};

#[derive(Clone, serde::Serialize)]
struct Invoice {
    cents: u32,
}

handover::impl_tool_output!(Invoice);

const INVOICE: Invoice = Invoice { cents: 4900 };

/// Returns the tool `lookup`, whose function returns what `make` does.
fn returning<T: IntoToolOutput + 'static>(make: fn() -> T) -> Tool {
    Tool::new("lookup", move || async move { make() })
}

/// Asserts that a call of `lookup` fails, and that the model reads `reason`.
async fn assert_fails_with(lookup: Tool, reason: &str) {
    let outcome = send_as_customer(&scenario_with(lookup)).await;

    let result = &outcome.steps[0].tool_results[0];
    let output: Value = result.output.read().unwrap();
    assert!(result.error, "{output}");
    assert_eq!(output["code"], "tool_error");
    assert_contains(result.output.as_str(), reason);
}

#[tokio::test]
async fn a_marked_struct_needs_no_result_around_it() {
    async fn lookup() -> Invoice {
        INVOICE
    }

    assert_eq!(result_of(lookup).await, r#"{"cents":4900}"#);
}

#[tokio::test]
async fn numbers_and_containers_are_encoded_as_json() {
    let cases = [
        (returning(|| 49_u32), "49"),
        (returning(|| vec![INVOICE]), r#"[{"cents":4900}]"#),
        (returning(|| Some(INVOICE)), r#"{"cents":4900}"#),
        (returning(|| None::<Invoice>), "null"),
        (
            returning(|| BTreeMap::from([("March", 49)])),
            r#"{"March":49}"#,
        ),
    ];

    for (lookup, expected) in cases {
        assert_eq!(result_of(lookup).await, expected);
    }
}

#[tokio::test]
async fn the_value_in_a_result_needs_only_serialize() {
    #[derive(serde::Serialize)]
    struct Receipt {
        paid: bool,
    }
    let lookup = returning(|| Ok::<_, String>(Receipt { paid: true }));

    assert_eq!(result_of(lookup).await, r#"{"paid":true}"#);
}

#[tokio::test]
async fn a_type_may_choose_its_own_output() {
    #[derive(serde::Serialize)]
    struct Cents(u32);

    impl IntoToolOutput for Cents {
        fn into_tool_output(self) -> Result<ToolOutput, ToolError> {
            format!("{} USD", self.0 / 100).into_tool_output()
        }
    }

    assert_eq!(result_of(returning(|| Cents(4900))).await, "49 USD");
}

#[tokio::test]
async fn an_err_of_any_kind_is_a_failure_that_the_model_reads() {
    type Boxed = Box<dyn StdError + Send + Sync>;
    const REASON: &str = "no such month";
    let lookups = [
        returning(|| Err::<Invoice, _>(REASON)),
        returning(|| Err::<Invoice, _>(REASON.to_owned())),
        returning(|| Err::<Invoice, _>(io::Error::other(REASON))),
        returning(|| Err::<Invoice, _>(Boxed::from(REASON))),
        returning(|| Err::<Invoice, _>(Error::new(Code::InvalidInput, REASON, "try another"))),
        returning(|| Err::<Invoice, _>(ToolError::Failed(REASON.into()))),
        returning(|| Err::<Transfer, _>(REASON)),
    ];

    for lookup in lookups {
        assert_fails_with(lookup, REASON).await;
    }
}

#[tokio::test]
async fn a_value_that_cannot_be_encoded_leaves_the_outcome_unknown() {
    // The keys of a JSON object cannot be pairs.
    let lookup = returning(|| BTreeMap::from([((2026, 3), INVOICE)]));

    assert_eq!(result_of(lookup).await, "outcome_unknown");
}

#[tokio::test]
async fn a_transfer_in_a_result_moves_the_conversation() {
    let lookup = returning(|| Ok::<_, io::Error>(Transfer::to("billing")));
    let scenario = scenario_with(lookup).replies("billing", [say("Billing here.")]);

    let outcome = send_as_customer(&scenario).await;

    assert_eq!(outcome.path, ["triage", "billing"]);
}
