//! What makes a version of a team, and how a report tells versions apart.

use std::collections::BTreeSet;

use handover::{Agent, Handoff, Model, Name, Script, Team, Tool};

use super::report_of;
use crate::support::{QUESTION, Scenario, call, say};

fn version_with(change: impl FnOnce(Agent) -> Agent) -> Name {
    let scenario = Scenario::new().agent("billing", change);
    scenario.team.version().clone()
}

fn other_model() -> Model {
    Model::custom("other", Script::new())
}

#[test]
fn whatever_changes_a_prompt_or_a_model_makes_another_version() {
    let versions = [
        version_with(|agent| agent),
        version_with(|agent| agent.instructions("Handle billing. Be brief.")),
        version_with(|agent| agent.revision("2")),
        version_with(|agent| agent.description("Money")),
        version_with(|agent| agent.model(other_model())),
        version_with(|agent| agent.fallback_model(other_model())),
        version_with(|agent| agent.temperature(0.5)),
        version_with(|agent| agent.tool(Tool::new("pay", async || "paid"))),
        version_with(|agent| agent.handoff("technical")),
        version_with(|agent| agent.handoff(Handoff::to("technical").note("Be kind."))),
    ];

    assert_eq!(BTreeSet::from_iter(&versions).len(), versions.len());
}

#[test]
fn limits_and_the_order_of_agents_make_no_other_version() {
    let team_of = |ids: [&str; 2]| {
        let root = Agent::new("root").handoff("a").handoff("b");
        let team = Team::builder(Script::new()).root(root);
        team.agent(Agent::new(ids[0])).agent(Agent::new(ids[1]))
    };

    let one = team_of(["a", "b"]).build().unwrap();
    let other = team_of(["b", "a"]).max_turns(3).build().unwrap();

    assert_eq!(one.version(), other.version());
}

#[tokio::test(start_paused = true)]
async fn a_run_counts_for_the_version_that_began_it() {
    let before = Scenario::new().billing([call("refund"), say("Refunded.").using(7, 0)]);
    before.send(QUESTION).await;
    let old_version = before.team.version().clone();

    tokio::time::sleep(std::time::Duration::from_secs(1)).await;
    let after = before
        .agent("billing", |billing| billing.instructions("Be brief."))
        .replies("billing", [say("Yes.").using(3, 0)]);
    after.thread().approve().await.unwrap();
    after.send("Is it done?").await;

    let versions = report_of(&after.store).await.versions;
    let [old, new] = &versions[..] else {
        panic!("there are not two versions: {versions:?}");
    };
    assert_eq!(old.version, Some(old_version));
    assert_eq!(new.version.as_ref(), Some(after.team.version()));
    assert_eq!((old.totals.usage.input, new.totals.usage.input), (7, 3));
    assert_eq!(Vec::from_iter(new.agents.keys()), ["billing"]);
    assert_eq!(new.models, ["script"]);
}

#[tokio::test]
async fn a_run_that_records_its_version_can_still_be_read_by_the_first_release() {
    let scenario = Scenario::new().billing([say("Twice, yes.")]);
    scenario.send(QUESTION).await;

    let log = scenario.log().await;

    assert!(log.contains(scenario.team.version().as_str()));
    assert!(log.lines().all(|line| line.starts_with(r#"{"v":1,"#)));
}
