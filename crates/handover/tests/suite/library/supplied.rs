//! Parts that a program supplies to a team file, and a team whose keys are given as JSON.

use handover::{
    Call, Code, Guardrail, Inspection, Reply, RunLocal, Script, Status, TeamLoader, Tool, Verdict,
};
use serde_json::{Value, json};

fn description() -> Value {
    json!({
        "model": "prepared",
        "agents": {
            "triage": {"handoffs": [{"to": "billing", "when": "is_pro", "view": "nothing"}]},
            "billing": {"tools": ["refund"], "input_guardrails": ["polite"]},
        },
        "tools": {"refund": {"command": ["false"], "approval": true}},
        "guardrails": {"polite": {"message": "Please be kind."}},
    })
}

fn loader(description: Value) -> TeamLoader {
    let script = Script::new()
        .agent("triage", [Reply::transfer("billing")])
        .agent(
            "billing",
            [Reply::call("refund", "{}"), Reply::say("Done.")],
        );
    let refund = Tool::new("refund", async |_: Call| {
        RunLocal::get::<u32>().map(|id| *id)
    });
    let polite = Guardrail::new("polite", async |inspection: Inspection| {
        if inspection.text.contains("idiot") {
            return Verdict::block("it is rude");
        }
        Verdict::Allow
    });

    TeamLoader::from_description(description)
        .custom_model("prepared", script.into())
        .tool("refund", refund)
        .guardrail("polite", polite)
        .condition("is_pro", |_| Ok(true))
        .view("nothing", |history| history.retain(|_| false))
}

#[tokio::test]
async fn a_supplied_tool_replaces_a_command_and_keeps_its_approval() {
    let team = loader(description()).load().unwrap().team;

    let paused = team.run("Refund me.").await.unwrap();
    let approval = team.carry(&paused.log).unwrap().approve();
    let started = RunLocal::new(7_u32).scope(approval.start()).await;
    let outcome = started.unwrap().await.unwrap();

    assert_eq!(team.name(), "triage");
    assert_eq!(paused.status, Status::Suspended);
    assert_eq!(outcome.steps[1].tool_results[0].output.as_str(), "7");
}

#[tokio::test]
async fn a_supplied_guardrail_has_the_message_of_its_table() {
    let team = loader(description()).load().unwrap().team;

    let outcome = team.run("Refund me, idiot.").await.unwrap();

    assert_eq!(outcome.text_for_user(), "Please be kind.");
}

#[test]
fn a_supplied_tool_that_no_agent_lists_is_a_mistake() {
    let misspelt = Tool::new("refnd", async || "refunded");

    let error = loader(description())
        .tool("refnd", misspelt)
        .load()
        .unwrap_err();

    assert_eq!(error.code(), Code::InvalidTeam);
    assert_eq!(error.hint(), "did you mean `refund`?");
}

#[test]
fn a_mistake_in_a_description_is_shown_by_its_path() {
    let mistakes = [
        (
            "/agents/triage/handoffs/0/view",
            json!("evrything"),
            "agents.triage.handoffs[0].view: ",
        ),
        (
            "/agents/billing/tools/0",
            json!(7),
            "agents.billing.tools[0]: ",
        ),
        (
            "/tools/refund",
            json!({"aproval": true}),
            "tools.refund.aproval: ",
        ),
    ];

    for (pointer, value, path) in mistakes {
        let mut description = description();
        *description.pointer_mut(pointer).unwrap() = value;

        let error = loader(description).load().unwrap_err();

        assert!(error.message().starts_with(path), "{error}");
    }
}
