//! The built-in router learns from the models' routing in a store, and checks itself against it.
//!
//! The traffic is the messages of the manual's example, and a stand-in model routes by their labels.

use std::collections::HashMap;
use std::time::Duration;

use handover::{
    Agent, Examples, Guardrail, Handoff, Message, Outcome, Reply, Router, RouterStatus, Script,
    Store, Team, Verdict,
};
use tokio::time::{sleep, timeout};

const ROUTES: &str = concat!(
    env!("CARGO_MANIFEST_DIR"),
    "/../../examples/routed/routes.csv"
);
const SPECIALISTS: [&str; 2] = ["billing", "technical"];
const CLEAR_CASE: &str = "I was charged twice for March.";

fn routes() -> Examples {
    Examples::from_file(ROUTES).unwrap()
}

fn learning_router() -> Router {
    Router::new(Examples::default())
        .learn(true)
        .precision(0.9)
        .audit(0.0)
}

/// Returns a model that sends each known message to its label, after passing that through `rename`.
fn stand_in(rename: fn(&str) -> &str) -> Script {
    let mut labels = HashMap::new();
    for example in routes().rows() {
        if let Some(agent) = &example.agent {
            labels.insert(example.text.to_string(), rename(agent).to_owned());
        }
    }

    let script = Script::from_fn(move |request| {
        let mut messages = request.messages.iter();
        let last = messages.rfind(|message| matches!(message.as_ref(), Message::User(_)));
        Ok(match labels.get(last.unwrap().text()) {
            Some(agent) if request.agent == "triage" => Reply::transfer(agent),
            Some(agent) if request.agent != *agent => Reply::transfer("triage"),
            _ => Reply::say("Done."),
        })
    });
    script.forgetful()
}

fn team_of(model: Script, specialists: &[&str], router: Router) -> Team {
    let mut triage = Agent::new("triage").router(router);
    for specialist in specialists {
        triage = triage.handoff(*specialist);
    }
    let mut builder = Team::builder(model).root(triage);
    for specialist in specialists {
        builder = builder.agent(Agent::new(specialist).handoff(Handoff::to("triage").hand_back()));
    }
    builder.build().unwrap()
}

fn usual_team(router: Router) -> Team {
    team_of(stand_in(|agent| agent), &SPECIALISTS, router)
}

/// Sends each of the example's messages on a thread of its own, whose id begins with `prefix`.
async fn send_traffic(team: &Team, store: &Store, prefix: &str) -> Vec<Outcome> {
    let mut outcomes = Vec::new();
    for example in routes().rows() {
        let thread = team.thread(store, &format!("{prefix}{}", example.row));
        outcomes.push(thread.send(example.text.clone()).await.unwrap());
    }
    outcomes
}

/// Returns a store that holds the model's routing of every message.
async fn store_with_traffic() -> Store {
    let store = Store::memory();
    let only_models = usual_team(learning_router().audit(1.0));
    send_traffic(&only_models, &store, "first-").await;
    store
}

async fn status_after_learning(team: &Team, store: &Store) -> RouterStatus {
    team.learn(store).await.unwrap();
    team.routers().remove(0)
}

fn is_by_router(outcome: &Outcome) -> bool {
    outcome.steps[0].agent != "triage"
}

/// Waits until the background work has brought the team's router into some state.
async fn until(team: &Team, is_reached: impl Fn(&RouterStatus) -> bool) {
    let reached = async {
        while !is_reached(&team.routers()[0]) {
            sleep(Duration::from_millis(50)).await;
        }
    };
    timeout(Duration::from_secs(300), reached).await.unwrap();
}

#[test]
fn a_share_of_audits_that_is_no_share_is_refused() {
    for share in [-0.1, 2.0, f32::NAN] {
        let triage = Agent::new("triage").router(learning_router().audit(share));

        let error = Team::builder(Script::new())
            .root(triage)
            .build()
            .unwrap_err();

        assert!(error.message().contains("`audit`"), "{error}");
    }
}

#[tokio::test]
#[ignore = "downloads the embedding model"]
async fn it_starts_to_route_unasked_and_stops_once_the_threads_are_deleted() {
    let store = Store::memory();
    let team = usual_team(learning_router());
    assert!(!is_by_router(&team.run(CLEAR_CASE).await.unwrap()));

    send_traffic(&team, &store, "t").await;
    until(&team, |status| status.routes).await;
    assert!(is_by_router(&team.run(CLEAR_CASE).await.unwrap()));

    for thread in store.list(None).await.unwrap() {
        store.delete(&thread.id).await.unwrap();
    }
    until(&team, |status| status.learned == 0).await;
    assert!(!is_by_router(&team.run(CLEAR_CASE).await.unwrap()));
}

#[tokio::test]
#[ignore = "downloads the embedding model"]
async fn it_does_not_learn_from_its_own_choices_and_a_new_replica_learns_the_same() {
    let store = store_with_traffic().await;
    let team = usual_team(learning_router());
    let before = status_after_learning(&team, &store).await;

    let outcomes = send_traffic(&team, &store, "second-").await;
    let after = status_after_learning(&team, &store).await;

    let by_model = outcomes.iter().filter(|outcome| !is_by_router(outcome));
    assert_eq!(before.learned, routes().rows().len());
    assert_eq!(after.learned, before.learned + by_model.count());
    assert!(after.learned < before.learned * 3 / 2, "{after:?}");
    let replica = usual_team(learning_router());
    assert_eq!(status_after_learning(&replica, &store).await, after);
}

#[tokio::test]
#[ignore = "downloads the embedding model"]
async fn it_does_not_learn_from_blocked_runs_or_from_what_code_chose() {
    let store = Store::memory();
    let strict = Guardrail::new("strict", async |_| Verdict::block("No."));
    let team = usual_team(learning_router()).extend();
    let team = team.update("billing", |billing| billing.output_guardrail(strict));
    let team = team.build().unwrap();

    send_traffic(&team, &store, "t").await;
    let thread = team.thread(&store, "directed");
    thread.send("Hello").to("technical").await.unwrap();

    let examples = routes();
    let rows = examples.rows().iter();
    let unblocked = rows.filter(|row| row.agent.as_deref() != Some("billing"));
    assert_eq!(
        status_after_learning(&team, &store).await.learned,
        unblocked.count()
    );
}

#[tokio::test]
#[ignore = "downloads the embedding model"]
async fn a_change_of_agents_unlearns_what_no_longer_fits() {
    let store = store_with_traffic().await;
    let router = learning_router();
    let all = status_after_learning(&usual_team(router.clone()), &store).await;
    let team_with = |agents| team_of(Script::new(), agents, router.clone());

    let removed = status_after_learning(&team_with(&["billing"]), &store).await;
    let added =
        status_after_learning(&team_with(&["billing", "technical", "refunds"]), &store).await;
    let renamed = team_with(&["billing", "support"]).extend();
    let renamed = renamed.update("support", |support| support.alias("technical"));
    let renamed = status_after_learning(&renamed.build().unwrap(), &store).await;

    let examples = routes();
    let rows = examples.rows().iter();
    let of_technical = rows.filter(|row| row.agent.as_deref() == Some("technical"));
    assert_eq!(removed.learned, all.learned - of_technical.count());
    assert_eq!((added.learned, added.routes), (0, false));
    assert_eq!((renamed.learned, renamed.routes), (all.learned, true));
}

#[tokio::test]
#[ignore = "downloads the embedding model"]
async fn audits_that_agree_change_nothing_and_audits_that_do_not_stop_the_routing() {
    let router = || Router::new(routes()).precision(0.9).audit(1.0);
    let agreeing = usual_team(router());
    let swap: fn(&str) -> &str = |agent| SPECIALISTS[usize::from(agent == "billing")];
    let disagreeing = team_of(stand_in(swap), &SPECIALISTS, router());
    let stores = [Store::memory(), Store::memory()];

    let outcomes = send_traffic(&agreeing, &stores[0], "t").await;
    send_traffic(&disagreeing, &stores[1], "t").await;

    assert!(!outcomes.iter().any(is_by_router));
    let status = status_after_learning(&agreeing, &stores[0]).await;
    assert_eq!(
        (status.agreement(), status.routes, status.learned),
        (Some(1.0), true, 0)
    );
    let status = status_after_learning(&disagreeing, &stores[1]).await;
    assert_eq!((status.agreement(), status.routes), (Some(0.0), false));
}
