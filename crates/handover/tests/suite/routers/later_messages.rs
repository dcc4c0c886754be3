//! The root's router moves a conversation whose topic has changed.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use handover::{
    Agent, Filter, Guardrail, Handoff, Route, RouteChoice, RouteRequest, Status, Tool, Verdict,
    async_trait,
};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::time::timeout;

use crate::support::{Scenario, assert_contains, assert_lacks, call, say};

const FIRST: &str = "billing: I was charged twice.";
const CHANGE: &str = "technical: The app crashes.";

/// A router that chooses the agent which a message begins with.
#[derive(Clone, Default)]
struct ByPrefix {
    requests: Arc<Mutex<Vec<RouteRequest>>>,
}

#[async_trait]
impl Route for ByPrefix {
    async fn route(&self, request: &RouteRequest) -> Option<RouteChoice> {
        self.requests.lock().push(request.clone());
        let (agent, _) = request.message.split_once(':')?;
        Some(RouteChoice::to(agent).confidence(0.99))
    }

    fn reads_later_messages(&self) -> bool {
        true
    }
}

fn back_to_triage() -> Handoff {
    Handoff::to("triage").hand_back()
}

/// Creates a scenario in which billing has this handoff, and triage that one to technical.
fn team_with(from_billing: Handoff, to_technical: Handoff) -> Scenario {
    let triage = Agent::new("triage")
        .handoff("billing")
        .handoff(to_technical)
        .router(ByPrefix::default());
    Scenario::new()
        .replace_agent("triage", triage)
        .agent("billing", |billing| billing.handoff(from_billing))
        .replies("billing", [say("Sorry.")])
        .replies("technical", [say("Restart it.")])
}

fn usual_team() -> Scenario {
    team_with(back_to_triage(), Handoff::to("technical"))
}

/// Has the router give the thread to billing, which answers. Billing has one more answer ready.
async fn with_billing(scenario: Scenario) -> Scenario {
    scenario.send(FIRST).await;
    scenario.replies("billing", [say("Billing again.")])
}

#[tokio::test]
async fn a_change_of_topic_goes_back_through_the_root_with_no_model_call() {
    let scenario = with_billing(usual_team()).await;

    let outcome = scenario.send(CHANGE).await;

    assert_eq!(outcome.path, ["billing", "triage", "technical"]);
    assert_eq!(scenario.callers(), ["billing", "technical"]);
    for handoff in scenario.events_of("handoff.start") {
        assert_eq!(handoff["by"], "router");
        assert_eq!(handoff["confidence"], 0.99);
    }
}

#[tokio::test]
async fn a_direct_handoff_is_preferred_while_it_is_open() {
    for (is_open, hops) in [(true, 1), (false, 2)] {
        let direct = Handoff::to("technical").when(move |_: Value| is_open);
        let scenario = usual_team().agent("billing", |billing| billing.handoff(direct));
        let scenario = with_billing(scenario).await;

        let outcome = scenario.send(CHANGE).await;

        assert_eq!(outcome.agent, "technical");
        assert_eq!(outcome.path.len(), hops + 1);
    }
}

#[tokio::test]
async fn the_router_is_told_who_holds_the_thread_and_where_it_can_go() {
    let router = ByPrefix::default();
    let scenario = usual_team().agent("triage", |triage| triage.router(router.clone()));
    let scenario = with_billing(scenario).await;

    let outcome = scenario.send("And April?").await;

    assert_eq!(outcome.path, ["billing"]);
    let requests = router.requests.lock();
    assert_eq!(requests[0].holder, None);
    assert_eq!(requests[1].agent, "triage");
    assert_eq!(requests[1].holder.as_deref(), Some("billing"));
    assert_eq!(requests[1].handoffs, ["technical"]);
}

#[tokio::test]
async fn a_way_that_cannot_be_gone_to_its_end_is_not_begun() {
    let technical = || Handoff::to("technical");
    let never = |handoff: Handoff| handoff.when(|_: Value| false);
    let typed = |handoff: Handoff| handoff.input_schema(json!({"type": "object"}));
    let scenarios = [
        team_with(never(back_to_triage()), technical()),
        team_with(back_to_triage(), never(technical())),
        team_with(typed(back_to_triage()), technical()),
        team_with(back_to_triage(), typed(technical())),
        usual_team().agent("triage", |triage| triage.max_handoffs(1)),
        usual_team().agent("billing", |billing| billing.max_handoffs(0)),
        usual_team().replace_agent("billing", Agent::new("billing")),
    ];

    for (index, scenario) in scenarios.into_iter().enumerate() {
        let scenario = with_billing(scenario).await;

        let outcome = scenario.send(CHANGE).await;

        assert_eq!(outcome.path, ["billing"], "case {index}");
        assert!(scenario.events_of("handoff.refused").is_empty());
    }
}

#[tokio::test]
async fn the_filter_and_the_note_of_each_edge_apply() {
    let back = back_to_triage().view(Filter::LastUser);
    let scenario = with_billing(team_with(back, Handoff::to("technical").note("Be brief."))).await;

    scenario.send(CHANGE).await;

    let sent = scenario.sent_to("technical").concat();
    assert_contains(&sent, CHANGE);
    assert_contains(&sent, "Be brief.");
    assert_lacks(&sent, FIRST);
}

#[tokio::test]
async fn each_edge_waits_for_its_approval_in_whichever_process() {
    let onward = Handoff::to("technical").needs_approval();
    let scenario = with_billing(team_with(back_to_triage().needs_approval(), onward)).await;

    let first = scenario.send(CHANGE).await;
    let scenario = scenario.restart();
    let second = scenario.thread().approve().await.unwrap();
    let scenario = scenario.restart();
    let last = scenario.thread().approve().await.unwrap();

    assert_eq!(first.pending[0].tool, "transfer_to_triage");
    assert_eq!(second.pending[0].tool, "transfer_to_technical");
    assert_eq!(last.text(), "Restart it.");
    assert_eq!(scenario.callers(), ["billing", "technical"]);
}

#[tokio::test]
async fn a_way_that_is_denied_is_given_up() {
    let scenario = team_with(back_to_triage(), Handoff::to("technical").needs_approval());
    let scenario = with_billing(scenario.replies("triage", [say("I cannot.")])).await;
    scenario.send(CHANGE).await;

    let outcome = scenario.thread().deny().await.unwrap();

    assert_eq!(outcome.text(), "I cannot.");
}

#[tokio::test]
async fn the_arrival_tool_of_each_agent_on_the_way_runs() {
    let scenario = usual_team()
        .agent("triage", |triage| {
            triage.on_arrival(Tool::new("greet", async || "done"))
        })
        .agent("technical", |technical| {
            technical.on_arrival(Tool::new("load", async || "done"))
        });
    let scenario = with_billing(scenario).await;

    let outcome = scenario.send(CHANGE).await;

    assert_eq!(outcome.text(), "Restart it.");
    let started = scenario.events_of("tool.start");
    let tools = started.iter().filter_map(|event| event["tool"].as_str());
    let tools: Vec<&str> = tools.filter(|tool| !tool.starts_with("transfer")).collect();
    assert_eq!(tools, ["greet", "greet", "load"]);
}

#[tokio::test]
async fn the_receivers_guardrail_can_block_the_message_and_the_thread_stays() {
    let guardrail = Guardrail::new("strict", async |_| Verdict::block("No."));
    let scenario = usual_team().agent("technical", |technical| {
        technical.input_guardrail(guardrail)
    });
    let scenario = with_billing(scenario).await;

    let blocked = scenario.send(CHANGE).await;
    let next = scenario.send("And April?").await;

    assert_eq!(blocked.status, Status::Blocked);
    assert_eq!(next.path, ["billing"]);
}

#[tokio::test(start_paused = true)]
async fn a_run_that_crashed_on_its_way_goes_on_from_the_log() {
    let hangs = Arc::new(AtomicBool::new(false));
    let flag = Arc::clone(&hangs);
    let greet = Tool::new("greet", move || {
        let hangs = flag.swap(false, Ordering::Relaxed);
        async move {
            if hangs {
                std::future::pending::<()>().await;
            }
        }
    });
    let router = ByPrefix::default();
    let scenario = usual_team().agent("triage", |triage| {
        triage.on_arrival(greet.idempotent()).router(router.clone())
    });
    let scenario = with_billing(scenario).await;
    hangs.store(true, Ordering::Relaxed);
    let run = scenario.thread().send(CHANGE);
    timeout(Duration::from_secs(1), run).await.unwrap_err();

    let scenario = scenario.restart();
    let outcome = scenario.thread().resume().await.unwrap();

    assert_eq!(outcome.path, ["billing", "triage", "technical"]);
    assert_eq!(scenario.callers(), ["billing", "technical"]);
    assert_eq!(router.requests.lock().len(), 2);
}

#[tokio::test]
async fn a_log_that_ends_between_the_two_transfers_is_resumed_to_the_same_agent() {
    let scenario = with_billing(usual_team().replies("technical", [say("Resumed.")])).await;
    scenario.send(CHANGE).await;
    let log = scenario.thread().log().await.unwrap();
    let arrives = |record: &handover::Record| record.encode().contains(r#""to":"triage""#);
    let at_root = log.iter().position(arrives).unwrap();

    let thread = scenario.team.carry(&log[..=at_root]).unwrap();
    let outcome = thread.resume().await.unwrap();

    assert_eq!(outcome.path, ["billing", "triage", "technical"]);
    assert_eq!(outcome.text(), "Resumed.");
}

#[tokio::test]
async fn a_thread_is_never_taken_from_a_person() {
    let scenario = with_billing(usual_team().add_agent(Agent::human("desk"))).await;
    scenario.thread().reassign("desk").await.unwrap();

    let outcome = scenario.send(CHANGE).await;

    assert_eq!(outcome.status, Status::WithHuman);
    assert_eq!(outcome.path, ["desk"]);
}

#[tokio::test]
async fn a_message_that_declines_a_question_stays_and_the_next_one_may_move() {
    let cancel = Tool::new("cancel", async || "done").confirm("Cancel the plan?");
    let scenario = usual_team()
        .agent("billing", |billing| billing.tool(cancel))
        .replies("billing", [call("cancel")]);
    let scenario = with_billing(scenario).await;
    assert_eq!(scenario.send("Cancel it.").await.status, Status::Suspended);

    let declining = scenario.send(CHANGE).await;
    let next = scenario.send(CHANGE).await;

    assert_eq!(declining.path, ["billing"]);
    assert_eq!(next.agent, "technical");
}

#[tokio::test]
async fn a_message_that_declines_the_roots_own_question_is_not_routed() {
    let close = Tool::new("close", async || "done").confirm("Close the account?");
    let scenario = usual_team()
        .agent("triage", |triage| triage.tool(close))
        .replies("triage", [call("close"), say("It stays open.")]);
    scenario.send("Close it.").await;

    let declining = scenario.send(CHANGE).await;

    assert_eq!(declining.text(), "It stays open.");
}

#[tokio::test]
async fn a_message_after_one_that_went_unanswered_stays() {
    let scenario = usual_team();
    scenario.send(FIRST).await;
    scenario.thread().send("And April?").await.unwrap_err();
    let scenario = scenario.replies("billing", [say("Both are answered.")]);

    let outcome = scenario.send(CHANGE).await;

    assert_eq!(outcome.path, ["billing"]);
}

#[tokio::test]
async fn a_message_that_code_sends_to_an_agent_stays_there() {
    let scenario = with_billing(usual_team()).await;
    let scenario = scenario.replies("billing", [say("Still billing.")]);

    let directed = scenario.thread().send(CHANGE).to("billing").await.unwrap();
    let alone = scenario
        .thread()
        .send(CHANGE)
        .alone("billing")
        .await
        .unwrap();

    assert_eq!(directed.path, ["billing"]);
    assert_eq!(alone.path, ["billing"]);
}

#[cfg(feature = "router")]
#[tokio::test]
async fn an_evaluation_starts_each_turn_with_the_agent_of_the_turn_before() {
    let turns = [
        (FIRST, "billing"),
        ("And April?", "billing"),
        (CHANGE, "technical"),
        // Technical has no handoff.
        (FIRST, "billing"),
        ("technical: Is that a fee?", "billing"),
    ];
    let cases = handover::Examples::from_conversations([turns]);
    let evaluation = handover::Evaluation::of(&usual_team().team).router_only();

    let rows = evaluation.run(&cases).await.unwrap();

    let summaries: Vec<_> = rows
        .iter()
        .map(|row| {
            (
                row.from.as_deref(),
                row.got.as_deref(),
                row.is_right(),
                row.calls_saved,
            )
        })
        .collect();
    let expected = [
        (None, Some("billing"), true, 1),
        (Some("billing"), None, true, 0),
        (Some("billing"), Some("technical"), true, 2),
        (Some("technical"), None, false, 0),
        (Some("billing"), Some("technical"), false, 2),
    ];
    assert_eq!(summaries, expected);
}
