//! What answers a call in a test, and what never runs.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use handover::{
    Agent, Error, Route, RouteChoice, RouteRequest, Team, Tool, ToolSource, ToolsRequest, Traffic,
    async_trait,
};

use super::{Workshop, assert_passes, failed_checks, obedient_model, parse, run, usual_team};
use crate::support::assert_contains;

#[tokio::test]
async fn a_call_with_no_stand_in_fails_the_test_and_does_not_run() {
    let workshop = Workshop::default();
    let team = workshop.team().build().unwrap();
    let test = "[[turn]]\nuser = 'front: lookup'\nstatus = 'failed'";

    assert_eq!(failed_checks(&team, test).await, ["tools"]);
    assert!(workshop.calls().is_empty());
}

#[tokio::test]
async fn a_tool_runs_for_just_the_calls_that_the_test_marks_as_real() {
    let workshop = Workshop::default();
    let test = r#"
        tools.lookup = [{ arguments = { id = 1 }, real = true }, { result = "made up" }]

        [[turn]]
        user = 'front: lookup {"id": 2}; front: lookup {"id": 1}'
        says = "really ran lookup"
    "#;

    assert_passes(&workshop.team().build().unwrap(), test).await;

    assert_eq!(workshop.calls(), [r#"lookup {"id": 1}"#]);
}

#[tokio::test]
async fn the_closest_stand_in_answers_and_equal_ones_take_turns() {
    let mut test = String::from(
        r#"tools.lookup = [
            { result = "anything" },
            { arguments = { id = 1 }, error = "busy" },
            { arguments = { id = 1 }, result = "first" },
            { arguments = { id = 1, full = true }, result = "in full" },
        ]"#,
    );
    for (arguments, answer) in [
        (r#"{"id": 1, "full": true}"#, "^in full"),
        (r#"{"id": 1}"#, "busy.*tool_error"),
        (r#"{"id": 2}"#, "^anything"),
        (r#"{"id": 1}"#, "^first"),
        (r#"{"id": 1}"#, "^first"),
    ] {
        test += &format!("\n[[turn]]\nuser = 'front: lookup {arguments}'\nsays = '{answer}'");
    }

    assert_passes(&usual_team(), &test).await;
}

#[tokio::test]
async fn after_an_unknown_outcome_the_same_call_needs_approval() {
    let test = "
        tools.mail.unknown = 'it timed out'
        [[turn]]
        user = 'front: transfer_to_billing; billing: mail; billing: mail'
        waits_for = 'operator'
    ";

    assert_passes(&usual_team(), test).await;
}

#[tokio::test]
async fn a_result_sets_the_context_and_transfers_as_the_real_one_would() {
    let workshop = Workshop::default();
    let sign_in = workshop.tool("sign_in").sets(["customer"]).may_transfer();
    let account = workshop.tool("account").sets("account");
    let team = workshop
        .team()
        .update("front", |front| front.tool(sign_in))
        .update("billing", |billing| billing.on_arrival(account));
    let test = r#"
        tools.sign_in.result = '{"customer": 7, "note": null, "transfer_to": "billing"}'
        tools.account.result = { since = 2024-05-01 }

        [[turn]]
        user = "front: sign_in"
        path = ["front", "billing"]
        calls = ["sign_in", "account"]
        context = { customer = 7, account = { since = "2024-05-01" } }
    "#;

    assert_passes(&team.build().unwrap(), test).await;
    assert!(workshop.calls().is_empty());
}

#[tokio::test]
async fn a_stand_in_can_set_keys_transfer_and_attach_by_itself() {
    let model = obedient_model();
    let team = Workshop::default().team();
    let team = team.update("billing", |billing| billing.model(model.clone()));
    let test = r#"
        [tools.lookup]
        result = "found"
        sets = { customer = 7 }
        transfer = { to = "billing", reason = "They owe us." }
        attach = { name = "bill.txt", text = "49 dollars" }

        [[turn]]
        user = "front: lookup"
        agent = "billing"
        context = { customer = 7 }
    "#;

    assert_passes(&team.build().unwrap(), test).await;

    let sent = format!("{:?}", model.requests()[0].messages);
    assert_contains(&sent, "They owe us.");
    assert_contains(&sent, "49 dollars");
}

fn delegating_team(workshop: &Workshop) -> Team {
    let team = workshop.team();
    let team = team.update("front", |front| front.delegate("billing"));
    team.build().unwrap()
}

const TASK: &str = r#"
    [[turn]]
    user = 'front: ask_billing {"task": "billing: mail"}'
"#;

#[tokio::test]
async fn a_delegate_does_its_task_unless_it_has_a_stand_in() {
    let team = delegating_team(&Workshop::default());
    let at_work = format!("tools.mail.result = 'sent'{TASK}calls = ['ask_billing', 'mail']");
    let replaced = format!("tools.ask_billing.result = 'sent'{TASK}never_calls = ['mail']");

    assert_passes(&team, &format!("{at_work}\nsays = 'sent'")).await;
    assert_passes(&team, &format!("{replaced}\nsays = 'sent'")).await;
}

#[tokio::test]
async fn a_delegates_call_with_no_stand_in_fails_the_test_too() {
    let workshop = Workshop::default();

    let failed = failed_checks(&delegating_team(&workshop), TASK).await;

    assert_eq!(failed, ["tools"]);
    assert!(workshop.calls().is_empty());
}

/// Offers a second `lookup`, and `secret` to a customer who has signed in.
struct Catalog(Workshop);

#[async_trait]
impl ToolSource for Catalog {
    async fn tools(&self, request: &ToolsRequest) -> Result<Vec<Tool>, Error> {
        let mut tools = vec![self.0.tool("lookup")];
        if request.context.as_str().contains("customer") {
            tools.push(self.0.tool("secret"));
        }
        Ok(tools)
    }

    fn name(&self) -> Option<&str> {
        Some("catalog")
    }
}

#[tokio::test]
async fn the_tools_of_a_source_have_stand_ins_under_the_names_that_the_model_sees() {
    let workshop = Workshop::default();
    let catalog = Catalog(workshop.clone());
    let team = workshop.team();
    let team = team.update("front", |front| front.tool_source(catalog));
    let team = team.build().unwrap();
    let test = "
        tools.catalog_lookup = { result = 'signed in', sets = { customer = 7 } }
        tools.secret.result = 'hush'
        [[turn]]
        user = 'front: catalog_lookup; front: secret'
        says = 'hush'
    ";
    let misspelt = parse(&format!("{test}never_calls = ['secrte']"));

    assert_passes(&team, test).await;
    let runner = handover::testing::Runner::new(&team);
    let mistake = runner.run(&[misspelt]).await.unwrap_err();

    assert_eq!(mistake.hint(), "did you mean `secret`?");
    assert!(workshop.calls().is_empty());
}

/// A router that learns, and counts how often it is shown traffic.
struct Learner(Arc<AtomicUsize>);

#[async_trait]
impl Route for Learner {
    async fn route(&self, _: &RouteRequest) -> Option<RouteChoice> {
        Some(RouteChoice::to("billing").audit())
    }

    fn follows_traffic(&self) -> bool {
        true
    }

    fn follow(&self, _: Traffic) {
        self.0.fetch_add(1, Ordering::Relaxed);
    }
}

#[tokio::test]
async fn a_router_routes_but_neither_it_nor_an_observer_hears_of_the_test() {
    let heard = Arc::new(AtomicUsize::new(0));
    let router = Learner(Arc::clone(&heard));
    let observer = Arc::clone(&heard);
    let team = Team::builder(obedient_model())
        .root(Agent::new("front").handoff("billing").router(router))
        .agent(Agent::new("billing"))
        .on_event(move |_| _ = observer.fetch_add(1, Ordering::Relaxed));

    let results = run(
        &team.build().unwrap(),
        "[[turn]]\nuser = 'Hi.'\nagent = 'billing'",
    )
    .await;

    assert!(results.passed, "{results}");
    assert_eq!(heard.load(Ordering::Relaxed), 0);
}
