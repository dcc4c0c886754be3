//! Bad names and arguments are explained to whoever gave them, be that a programmer or a model.

use handover::{Agent, Guardrail, Handoff, Reply, TeamBuilder, Tool};

use crate::support::{QUESTION, Scenario, assert_contains, say, transfer};

/// Returns a builder that has the agents triage, billing and technical.
fn support_team() -> TeamBuilder {
    Scenario::new().team.extend()
}

#[test]
fn ids_that_differ_only_in_case_are_refused_and_both_named() {
    let team = support_team().agent(Agent::new("Billing"));

    let error = team.build().unwrap_err();

    assert_contains(&error.to_string(), "`billing` and `Billing`");
}

#[test]
fn a_tool_with_the_name_of_a_transfer_is_refused_and_both_are_named() {
    let lookalike = Tool::new("transfer_to_billing", || async {});
    let team = support_team().update("triage", |triage| triage.tool(lookalike));

    let error = team.build().unwrap_err();

    assert_contains(
        &error.to_string(),
        "the tool `transfer_to_billing` and the handoff to `billing`",
    );
}

#[test]
fn an_id_that_makes_no_tool_name_is_refused_with_the_pattern() {
    let too_long = "a".repeat(53);

    for id in ["請求", &too_long, "", "two words"] {
        let error = support_team().agent(Agent::new(id)).build().unwrap_err();

        assert_contains(&error.to_string(), "[a-zA-Z0-9_-]{1,52}");
    }
}

#[test]
fn all_problems_are_reported_at_once_each_with_a_remedy() {
    let unnamed_tool = || async {};
    let agent = Agent::new("a")
        .handoff("a")
        .handoff("nobody")
        .tool(unnamed_tool)
        .tool_guardrail_on(Guardrail::max_chars("short", 9), ["gone"]);
    let team_without_a_model = TeamBuilder::default().root(agent);

    let report = team_without_a_model.build().unwrap_err().to_string();

    assert_contains(&report, "5 problems");
    for problem in ["itself", "`nobody`", "closure", "`gone`", "no model"] {
        assert_contains(&report, problem);
    }
    // Each problem has a remedy, and so has the report as a whole.
    assert_eq!(report.matches("help:").count(), 6);
}

#[tokio::test]
async fn a_misspelt_transfer_is_told_the_real_names() {
    let scenario = Scenario::new().replies("triage", [transfer("Billing"), say("Sorry.")]);

    let outcome = scenario.send(QUESTION).await;

    let refusal = &outcome.steps[0].tool_results[0];
    assert_contains(
        refusal.output.as_str(),
        "`transfer_to_billing`, `transfer_to_technical`",
    );
    assert!(scenario.events_of("handoff.start").is_empty());
}

#[tokio::test]
async fn no_arguments_at_all_are_an_empty_object() {
    for arguments in ["", "null", " "] {
        let scenario = Scenario::new()
            .replies("triage", [Reply::call("transfer_to_billing", arguments)])
            .replies("billing", [say("Hi.")]);

        let outcome = scenario.send(QUESTION).await;

        assert_eq!(outcome.agent, "billing", "with {arguments:?}");
    }
}

#[tokio::test]
async fn bad_input_for_a_transfer_is_explained_and_may_be_tried_again() {
    #[derive(serde::Deserialize, schemars::JsonSchema)]
    struct Case {
        #[schemars(range(max = 3))]
        #[expect(dead_code, reason = "the receiver is sent the input as JSON")]
        priority: u8,
    }

    let deeply_nested = format!(r#"{{"priority": {}"#, "[".repeat(100_000));
    let inputs_and_explanations = [
        (r#"{"priority": "#, "EOF"),
        ("{}", "missing field `priority`"),
        (r#"{"priority": 9}"#, "maximum"),
        ("[1]", "no object"),
        (&deeply_nested, "100 levels"),
        (r#"{"priority": 1, "priority": 1}"#, "repeated"),
    ];
    let bad_transfers =
        inputs_and_explanations.map(|(input, _)| Reply::call("transfer_to_billing", input));
    let good_transfer = Reply::call("transfer_to_billing", r#"{"priority": 2}"#);
    let scenario = Scenario::new()
        .edge(Handoff::to("billing").input::<Case>())
        .replies("triage", bad_transfers)
        .replies("triage", [good_transfer])
        .replies("billing", [say("Hi.")]);

    let outcome = scenario.send(QUESTION).await;

    for (step, (_, explanation)) in inputs_and_explanations.iter().enumerate() {
        let refusal = &outcome.steps[step].tool_results[0];
        assert_contains(refusal.output.as_str(), explanation);
    }
    assert_eq!(
        scenario.sent_to("billing")[1..],
        [r#"[Handed off from "triage"] {"priority": 2}"#]
    );
}
