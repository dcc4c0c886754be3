//! Bad names and arguments.

use handover::{Agent, Guardrail, Handoff, Reply, TeamBuilder, Tool};

use crate::support::*;

fn refusal(change: impl FnOnce(TeamBuilder) -> TeamBuilder) -> String {
    change(Scenario::new().team.extend())
        .build()
        .unwrap_err()
        .to_string()
}

#[test]
fn names_that_clash_are_both_named() {
    assert!(refusal(|team| team.agent(Agent::new("Billing"))).contains("`billing` and `Billing`"));
    let lookalike = Tool::new("transfer_to_billing", || async {});
    let message = refusal(|team| team.update("triage", |it| it.tool(lookalike)));
    assert!(
        message.contains("the tool `transfer_to_billing` and the handoff to `billing`"),
        "{message}"
    );
}

#[test]
fn an_id_that_makes_no_tool_name_is_refused_with_the_pattern() {
    for id in ["請求", &"a".repeat(53), "", "two words"] {
        assert!(refusal(|team| team.agent(Agent::new(id))).contains("[a-zA-Z0-9_-]{1,52}"));
    }
}

#[test]
fn all_problems_are_reported_at_once_each_with_a_remedy() {
    let agent = Agent::new("a")
        .handoff("a")
        .handoff("nobody")
        .tool(|| async {})
        .tool_guardrail_on(Guardrail::max_chars("short", 9), ["gone"]);
    let message = TeamBuilder::default()
        .root(agent)
        .build()
        .unwrap_err()
        .to_string();
    for problem in [
        "5 problems",
        "itself",
        "`nobody`",
        "closure",
        "`gone`",
        "no model",
    ] {
        assert!(message.contains(problem), "{message}");
    }
    assert_eq!(message.matches("help:").count(), 6);
}

#[tokio::test]
async fn a_misspelt_transfer_is_told_the_real_names() {
    let it = Scenario::new().replies("triage", [transfer("Billing"), say("Sorry.")]);
    let outcome = it.send(QUESTION).await;
    assert!(
        outcome.steps[0].tool_results[0]
            .output
            .as_str()
            .contains("`transfer_to_billing`, `transfer_to_technical`")
    );
    assert!(it.events_of("handoff.start").is_empty());
}

#[tokio::test]
async fn no_arguments_at_all_are_an_empty_object() {
    for arguments in ["", "null", " "] {
        let it = Scenario::new()
            .replies("triage", [Reply::call("transfer_to_billing", arguments)])
            .replies("billing", [say("Hi.")]);
        assert_eq!(it.send(QUESTION).await.agent, "billing");
    }
}

#[tokio::test]
async fn bad_input_for_a_transfer_is_explained_and_may_be_tried_again() {
    #[derive(serde::Deserialize, schemars::JsonSchema)]
    #[expect(dead_code)]
    struct Case {
        #[schemars(range(max = 3))]
        priority: u8,
    }
    let deep = format!(r#"{{"priority": {}"#, "[".repeat(100_000));
    let tries = [
        r#"{"priority": "#,
        "{}",
        r#"{"priority": 9}"#,
        "[1]",
        &deep,
        r#"{"priority": 1, "priority": 1}"#,
        r#"{"priority": 2}"#,
    ];
    let it = Scenario::new()
        .edge(Handoff::to("billing").input::<Case>())
        .replies("billing", [say("Hi.")]);
    let it = it.replies(
        "triage",
        tries.map(|arguments| Reply::call("transfer_to_billing", arguments)),
    );
    let outcome = it.send(QUESTION).await;
    for (step, fault) in outcome.steps.iter().zip([
        "EOF",
        "missing field `priority`",
        "maximum",
        "no object",
        "100 levels",
        "repeated",
    ]) {
        assert!(
            step.tool_results[0].output.as_str().contains(fault),
            "{step:?}"
        );
    }
    assert_eq!(
        it.sent_to("billing")[1..],
        [r#"[Handed off from "triage"] {"priority": 2}"#]
    );
}
