//! Tasks that are lent out, and come back as reports.

use std::time::Duration;

use handover::*;
use serde_json::json;

use crate::support::*;

fn ask(agent: &str, task: &str) -> Reply {
    Reply::call(&format!("ask_{agent}"), json!({"task": task}))
}

fn ask_both() -> Reply {
    ask("billing", "Check March.").and_call("ask_technical", json!({"task": "Check the login."}))
}

/// Triage keeps the conversation, and may ask billing and technical.
fn lending() -> Scenario {
    Scenario::new().agent("triage", |_| {
        Agent::new("triage")
            .delegate("billing")
            .delegate("technical")
    })
}

#[tokio::test(start_paused = true)]
async fn three_delegates_work_at_once_and_only_tasks_and_reports_cross() {
    let slow = Tool::new("slow", async || {
        tokio::time::sleep(Duration::from_secs(1)).await
    });
    let mut it = lending()
        .team(|team| {
            team.agent(Agent::new("sales"))
                .update("triage", |triage| triage.delegate("sales"))
        })
        .replies(
            "triage",
            [
                ask_both().and_call("ask_sales", json!({"task": "Check the plan."})),
                say("All is well."),
            ],
        );
    for agent in ["billing", "technical", "sales"] {
        let replies = [
            call("slow").using(5, 1),
            say(&format!("{agent} is fine")).using(5, 1),
        ];
        it = it
            .agent(agent, |it| it.tool(slow.clone()))
            .replies(agent, replies);
    }
    let start = tokio::time::Instant::now();
    let outcome = it.send(QUESTION).await;

    assert_eq!(start.elapsed().as_secs(), 1);
    assert_eq!(
        (outcome.text(), &outcome.path[..], outcome.usage.input),
        ("All is well.", &["triage".into()][..], 30)
    );
    assert_eq!(
        it.sent_to("triage")[4..],
        [
            "result: billing is fine",
            "result: technical is fine",
            "result: sales is fine"
        ]
    );
    assert_eq!(it.sent_to("triage").len(), 7);
    assert_eq!(
        it.sent_to("billing"),
        ["user: Check March.", "call: slow", "result: null"]
    );
    assert_eq!(
        (it.streamed().as_str(), it.events_of("run.finish").len()),
        ("All is well.", 1)
    );
    assert_eq!(it.events_of("run.finish")[0]["turns"], 8);
    assert_eq!(
        it.events_of("delegate.start")[0]["child"]["parent"],
        "triage"
    );
}

#[tokio::test]
async fn a_typed_task_goes_in_and_a_typed_report_comes_out_through_a_handoff() {
    #[derive(serde::Deserialize, schemars::JsonSchema)]
    struct Count {
        n: u32,
    }
    let it = lending()
        .agent("triage", |_| {
            Agent::new("triage").delegate(Delegate::to("billing").task::<Count>())
        })
        .agent("billing", |billing| {
            billing.output::<Count>().handoff("technical")
        })
        .replies(
            "triage",
            [
                call("ask_billing"),
                Reply::call("ask_billing", r#"{"n":1}"#),
                say("Two."),
            ],
        )
        .replies("billing", [transfer("technical")])
        .replies("technical", [say("two"), say(r#"{"n":2}"#)]);
    let outcome = it.send(QUESTION).await;

    assert_eq!(results(&outcome, 0), ["invalid_arguments"]);
    assert_eq!(
        outcome.steps[1].tool_results[0]
            .output
            .read::<Count>()
            .unwrap()
            .n,
        2
    );
    assert_eq!(it.sent_to("billing"), [r#"user: {"n":1}"#]);
    assert_eq!(
        it.store.snapshot("t").await.unwrap().agent(),
        Some("triage")
    );
}

#[tokio::test]
async fn delegates_share_the_budget_and_cannot_overdraw_it() {
    let it = lending()
        .team(|team| team.max_turns(6))
        .replies("triage", [ask_both()])
        .replies("billing", vec![call("lookup_invoice"); 9])
        .replies("technical", vec![call("nothing"); 9]);
    let outcome = it.send(QUESTION).await;

    assert_eq!((outcome.status, it.callers().len()), (Status::TurnLimit, 6));
    assert_eq!(results(&outcome, 0), ["delegate_failed"; 2]);
}

#[tokio::test]
async fn an_agent_that_keeps_asking_itself_runs_out_of_depth() {
    let script = Script::from_fn(|request| {
        Ok(
            if request.messages.len() == 1 && !request.tools.is_empty() {
                ask("a", "Again.")
            } else {
                say("Done.")
            },
        )
    });
    let team = Team::builder(script.clone())
        .root(Agent::new("a").delegate("a"))
        .max_turns(99)
        .build()
        .unwrap();
    let mut events = team.run("Go.").stream();
    let mut depths = Vec::new();
    while let Some(event) = events.next().await {
        depths.extend(
            event
                .child
                .filter(|_| matches!(event.kind, EventKind::DelegateStart { .. }))
                .map(|it| it.depth),
        );
    }
    assert_eq!((depths, script.requests().len()), (vec![1, 2, 3], 7));
}

#[tokio::test]
async fn a_delegates_approval_suspends_the_parent_and_is_decided_there() {
    let it = lending()
        .replies("triage", [ask_both(), say("Refunded.")])
        .replies(
            "billing",
            [call("refund").using(7, 0), say("I refunded it.")],
        )
        .replies("technical", [say("No fault.")]);
    let waiting = it.send(QUESTION).await;
    assert_eq!(
        (
            waiting.status,
            waiting.pending[0].tool.as_str(),
            waiting.usage.input
        ),
        (Status::Suspended, "refund", 7)
    );
    assert_eq!(it.ran(), [""; 0]);

    let it = it.restart();
    let outcome = it
        .thread()
        .approve()
        .call(&waiting.pending[0].id)
        .await
        .unwrap();
    assert_eq!(
        (results(&outcome, 0), outcome.usage.input),
        (vec!["I refunded it.".into(), "No fault.".into()], 7)
    );
    assert_eq!((it.ran(), it.callers().len()), (vec!["refund".into()], 5));
}

#[tokio::test]
async fn a_delegates_approval_can_be_carried_with_no_store() {
    let it = lending()
        .replies("triage", [ask("billing", "Refund."), say("No.")])
        .replies("billing", [call("refund"), say("Denied.")]);
    let waiting = it.team.run(QUESTION).await.unwrap();
    let outcome = it.team.carry(&waiting.log).unwrap().deny().await.unwrap();
    assert_eq!((outcome.text(), it.ran().len()), ("No.", 0));
    assert_eq!(it.sent_to("billing")[2], "result: denied");
}

#[tokio::test]
async fn a_delegates_failure_is_a_result_that_names_what_it_had_done() {
    let it = lending()
        .team(|team| team.on_tool_error(OnToolError::Fail))
        .replies("triage", [ask("billing", "Refund."), say("Sorry.")])
        .replies("billing", [call("refund")]);
    it.send(QUESTION).await;
    let outcome = it.thread().approve().await.unwrap();

    assert_eq!(
        (outcome.text(), results(&outcome, 0)),
        ("Sorry.", vec!["delegate_failed".into()])
    );
    assert!(
        outcome.steps[0].tool_results[0]
            .output
            .as_str()
            .contains("already called `refund`")
    );
}

#[tokio::test]
async fn cancelling_reaches_a_delegate_and_the_next_one_may_not_simply_pay_again() {
    let stop = CancellationToken::new();
    let pay = Tool::new("pay", {
        let stop = stop.clone();
        move || {
            stop.cancel();
            std::future::pending::<()>()
        }
    });
    let it = lending()
        .agent("billing", |billing| billing.tool(pay))
        .replies("triage", vec![ask("billing", "Pay."); 2])
        .replies("billing", vec![call("pay"); 2]);
    let outcome = it
        .watch(it.thread().send(QUESTION).cancel_on(stop))
        .await
        .unwrap();
    assert_eq!(
        (
            outcome.status,
            &it.events_of("delegate.finish")[0]["status"]
        ),
        (Status::Cancelled, &json!("cancelled"))
    );

    let again = it.send("Try again.").await;
    assert!(
        again.pending[0]
            .reason
            .contains("may already have taken effect")
    );
    assert_eq!(it.thread().cancel().await.unwrap().pending, []);
}

#[tokio::test]
async fn a_delegate_keeps_its_own_guardrails_and_never_speaks_to_the_user() {
    let it = lending()
        .agent("triage", |triage| {
            triage.output_guardrail(Guardrail::mask("pii", [Personal::Email]))
        })
        .agent("technical", |it| {
            it.input_guardrail(Guardrail::deny("no_logins", "login").unwrap())
        })
        .replies("triage", [ask_both(), say("Write to a@example.com.")])
        .replies("billing", [say("It is a@example.com.")]);
    let outcome = it.send(QUESTION).await;

    assert_eq!(
        results(&outcome, 0),
        ["It is a@example.com.", "delegate_failed"]
    );
    let for_the_user = it
        .events()
        .into_iter()
        .filter(|event| event["type"] != "tool.end");
    assert!(
        !json!(Vec::from_iter(for_the_user))
            .to_string()
            .contains("a@example.com")
    );
}

#[tokio::test]
async fn a_delegate_that_is_gone_after_a_redeploy_runs_nothing() {
    let it = lending()
        .replies("triage", [ask("billing", "Refund."), say("I cannot.")])
        .replies("billing", [call("refund")]);
    it.send(QUESTION).await;
    let it = it.agent("triage", |_| Agent::new("triage"));
    let outcome = it.thread().approve().await.unwrap();
    assert_eq!(
        (results(&outcome, 0), it.ran().len()),
        (vec!["unknown_tool".into()], 0)
    );
}

#[tokio::test]
async fn a_task_whose_agent_is_gone_is_refused_by_name_until_an_alias_maps_it() {
    let it = lending()
        .agent("technical", |technical| technical.handoff("billing"))
        .replies("triage", [ask("technical", "Refund."), say("Done.")])
        .replies("technical", [transfer("billing")])
        .replies("billing", [call("refund")])
        .replies("payments", [say("I cannot.")]);
    it.send(QUESTION).await;
    let team = |payments| {
        let team =
            Team::builder(it.script.clone()).root(Agent::new("triage").delegate("technical"));
        team.agent(Agent::new("technical"))
            .agent(payments)
            .build()
            .unwrap()
            .thread(&it.store, "t")
    };
    let log = it.log().await;
    assert_eq!(
        team(Agent::new("payments"))
            .approve()
            .await
            .unwrap_err()
            .code(),
        Code::UnknownAgent
    );
    assert_eq!(it.log().await, log);
    assert_eq!(
        team(Agent::new("payments").alias("billing"))
            .approve()
            .await
            .unwrap()
            .text(),
        "Done."
    );
}

#[tokio::test(start_paused = true)]
async fn a_delegate_does_not_repeat_a_call_that_another_has_just_left_in_doubt() {
    let pay = Tool::new("pay", std::future::pending::<()>).timeout(Duration::from_secs(1));
    let slow = Tool::new("slow", async || {
        tokio::time::sleep(Duration::from_secs(2)).await
    });
    let it = lending()
        .agent("billing", |it| it.tool(pay.clone()))
        .agent("technical", |it| it.tool(pay).tool(slow))
        .replies("triage", [ask_both()])
        .replies("billing", [call("pay"), say("I do not know.")])
        .replies("technical", [call("slow"), call("pay")]);
    assert!(
        it.send(QUESTION).await.pending[0]
            .reason
            .contains("may already have taken effect")
    );
}

#[tokio::test]
async fn a_delegates_own_limit_holds_for_those_below_it() {
    let it = lending()
        .agent("technical", |it| it.max_turns(3).delegate("billing"))
        .replies("triage", [ask("technical", "Look."), say("Sorry.")])
        .replies("technical", [ask("billing", "Look.")])
        .replies("billing", vec![call("lookup_invoice"); 9]);
    assert_eq!(
        (it.send(QUESTION).await.text(), it.callers().len()),
        ("Sorry.", 5)
    );
}

#[tokio::test]
async fn middleware_that_refuses_an_approved_task_ends_it() {
    struct Once(std::sync::atomic::AtomicBool);
    #[async_trait]
    impl Middleware for Once {
        async fn tool_call(&self, call: Call, next: NextTool<'_>) -> Result<ToolOutput, ToolError> {
            let is_used = self.0.swap(true, std::sync::atomic::Ordering::Relaxed);
            if is_used {
                Err(ToolError::Failed("not again".into()))
            } else {
                next.run(call).await
            }
        }
    }
    let it = lending()
        .agent("triage", |triage| triage.middleware(Once(false.into())))
        .replies("triage", [ask("billing", "Refund."), say("Sorry.")])
        .replies("billing", [call("refund")]);
    it.send(QUESTION).await;
    assert_eq!(
        (it.thread().approve().await.unwrap().text(), it.ran().len()),
        ("Sorry.", 0)
    );
}

#[tokio::test]
async fn middleware_sees_the_call_and_may_change_the_report() {
    struct Censor;
    #[async_trait]
    impl Middleware for Censor {
        async fn tool_call(&self, call: Call, next: NextTool<'_>) -> Result<ToolOutput, ToolError> {
            next.run(call)
                .await
                .map(|_| Json::string("censored").into())
        }
    }
    let it = lending()
        .agent("triage", |triage| triage.middleware(Censor))
        .replies("triage", [ask("billing", "Look."), say("Done.")])
        .replies("billing", [say("secret")]);
    assert_eq!(results(&it.send(QUESTION).await, 0), ["censored"]);
}

#[test]
fn a_delegate_must_be_an_agent_with_a_model_and_is_no_dead_end() {
    let team = |to| {
        Team::builder(Script::new())
            .root(Agent::new("a").delegate(to))
            .agent(Agent::new("b"))
    };
    assert!(
        team("c")
            .build()
            .unwrap_err()
            .message()
            .contains("cannot delegate to `c`")
    );
    assert!(
        team("c")
            .agent(Agent::human("c"))
            .build()
            .unwrap_err()
            .message()
            .contains("is a person")
    );
    assert_eq!(team("b").build().unwrap().warnings(), []);
}
