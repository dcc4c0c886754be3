//! Routers that an application writes itself, and the built-in router as one of them.

mod later_messages;
#[cfg(feature = "router")]
mod learning;

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use handover::{Code, Error, Handoff, Route, RouteChoice, RouteRequest, async_trait};
use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::support::{QUESTION, Scenario, assert_contains, say};

/// A router that always makes the same choice, and records how it is used.
#[derive(Clone, Default)]
struct FixedRouter {
    choice: Option<RouteChoice>,
    requests: Arc<Mutex<Vec<RouteRequest>>>,
    preparations: Arc<AtomicUsize>,
}

impl FixedRouter {
    fn choosing(choice: RouteChoice) -> Self {
        Self {
            choice: Some(choice),
            ..Self::default()
        }
    }
}

#[async_trait]
impl Route for FixedRouter {
    async fn route(&self, request: &RouteRequest) -> Option<RouteChoice> {
        self.requests.lock().push(request.clone());
        self.choice.clone()
    }

    async fn prepare(&self) -> bool {
        self.preparations.fetch_add(1, Ordering::Relaxed);
        true
    }
}

/// Gives triage a router. Whichever of triage and billing is asked then answers.
fn with_router(scenario: Scenario, router: impl Route) -> Scenario {
    scenario
        .agent("triage", |triage| triage.router(router))
        .replies("triage", [say("Triage here."), say("Triage again.")])
        .replies("billing", [say("Billing here.")])
}

#[tokio::test]
async fn a_choice_is_a_transfer_with_no_model_call() {
    let router = FixedRouter::choosing(RouteChoice::to("billing").confidence(0.9));
    let scenario = with_router(Scenario::new(), router);

    let outcome = scenario.send(QUESTION).await;

    assert_eq!(outcome.path, ["triage", "billing"]);
    assert_eq!(scenario.callers(), ["billing"]);
    let handoff = &scenario.events_of("handoff.start")[0];
    assert_eq!(handoff["by"], "router");
    assert_eq!(handoff["confidence"], 0.9);
}

#[tokio::test]
async fn a_choice_need_not_state_a_confidence() {
    let router = FixedRouter::choosing(RouteChoice::to("billing"));
    let scenario = with_router(Scenario::new(), router);

    scenario.send(QUESTION).await;

    let handoff = &scenario.events_of("handoff.start")[0];
    assert_eq!(handoff["by"], "router");
    assert_eq!(handoff["confidence"], Value::Null);
}

#[tokio::test]
async fn without_a_choice_the_model_decides() {
    let scenario = with_router(Scenario::new(), FixedRouter::default());

    let outcome = scenario.send(QUESTION).await;

    assert_eq!(outcome.text(), "Triage here.");
}

#[tokio::test]
async fn an_audited_choice_is_logged_and_the_model_decides() {
    let router = FixedRouter::choosing(RouteChoice::to("billing").confidence(0.9).audit());
    let scenario = with_router(Scenario::new(), router);

    let outcome = scenario.send(QUESTION).await;

    assert_eq!(outcome.text(), "Triage here.");
    let audit = &scenario.events_of("router.audit")[0];
    assert_eq!(audit["to"], "billing");
    assert_eq!(audit["confidence"], 0.9);
}

#[tokio::test]
async fn a_router_is_not_asked_about_another_agents_message_unless_it_says_so() {
    let router = FixedRouter::choosing(RouteChoice::to("billing"));
    let scenario = with_router(Scenario::new(), router.clone())
        .agent("billing", |billing| billing.handoff("technical"))
        .replies("billing", [say("Billing again.")]);

    scenario.send(QUESTION).await;
    scenario.send("And April?").await;

    assert_eq!(router.requests.lock().len(), 1);
}

#[tokio::test]
async fn a_choice_that_is_no_handoff_is_left_to_the_model() {
    let router = FixedRouter::choosing(RouteChoice::to("sales"));
    let scenario = with_router(Scenario::new(), router);

    let outcome = scenario.send(QUESTION).await;

    assert_eq!(outcome.text(), "Triage here.");
}

#[tokio::test]
async fn a_router_is_told_the_agent_the_message_and_the_context() {
    let router = FixedRouter::default();
    let scenario = with_router(Scenario::new(), router.clone());
    let context = json!({ "plan": "pro" });

    scenario
        .thread()
        .send(QUESTION)
        .context(&context)
        .await
        .unwrap();

    let request = router.requests.lock().remove(0);
    assert_eq!(request.agent, "triage");
    assert_eq!(request.message, QUESTION);
    assert_eq!(request.handoffs, ["billing", "technical"]);
    assert_eq!(request.context.read::<Value>().unwrap(), context);
}

#[tokio::test]
async fn a_router_is_told_whether_there_were_earlier_messages() {
    let router = FixedRouter::default();
    let scenario = with_router(Scenario::new(), router.clone());

    scenario.send(QUESTION).await;
    scenario.send("And April?").await;

    let requests = router.requests.lock();
    assert!(!requests[0].has_earlier_messages);
    assert!(requests[1].has_earlier_messages);
}

#[tokio::test]
async fn a_handoff_whose_condition_is_false_is_neither_listed_nor_taken() {
    let router = FixedRouter::choosing(RouteChoice::to("billing"));
    let closed = Handoff::to("billing").when(|_: Value| false);
    let scenario = with_router(Scenario::new().edge(closed), router.clone());

    let outcome = scenario.send(QUESTION).await;

    assert_eq!(router.requests.lock()[0].handoffs, ["technical"]);
    assert_eq!(outcome.text(), "Triage here.");
}

#[tokio::test]
async fn preparing_the_team_prepares_its_routers() {
    let router = FixedRouter::default();
    let scenario = with_router(Scenario::new(), router.clone());

    scenario.team.prepare().await;

    assert_eq!(router.preparations.load(Ordering::Relaxed), 1);
}

/// A router that needs a handoff to billing, and warns of each other handoff.
struct BillingOnly;

#[async_trait]
impl Route for BillingOnly {
    async fn route(&self, _: &RouteRequest) -> Option<RouteChoice> {
        Some(RouteChoice::to("billing"))
    }

    fn errors(&self, agent: &str, handoffs: &[&str]) -> Vec<Error> {
        if handoffs.contains(&"billing") {
            return Vec::new();
        }
        let message = format!("`{agent}` cannot reach billing");
        vec![Error::new(Code::InvalidTeam, message, "add the handoff")]
    }

    fn warnings(&self, agent: &str, handoffs: &[&str]) -> Vec<Error> {
        handoffs
            .iter()
            .filter(|target| **target != "billing")
            .map(|target| format!("`{agent}` never routes to `{target}`"))
            .map(|message| Error::new(Code::InvalidTeam, message, "remove the handoff"))
            .collect()
    }
}

#[test]
fn an_error_of_a_router_keeps_the_team_from_being_built() {
    let team = Scenario::new().team.extend();

    let result = team
        .update("technical", |agent| agent.router(BillingOnly))
        .build();

    let error = result.err().unwrap();
    assert_contains(error.message(), "`technical` cannot reach billing");
}

/// Returns the messages of the team's warnings, one on each line.
fn warnings(scenario: &Scenario) -> String {
    let warnings = scenario.team.warnings();
    let messages: Vec<&str> = warnings.iter().map(Error::message).collect();
    messages.join("\n")
}

#[test]
fn the_warnings_of_a_router_are_among_those_of_the_team() {
    let scenario = with_router(Scenario::new(), BillingOnly);

    assert_contains(&warnings(&scenario), "`triage` never routes to `technical`");
}

#[cfg(feature = "router")]
mod built_in {
    use std::fs;
    use std::path::Path;
    use std::sync::Arc;
    use std::sync::atomic::{AtomicUsize, Ordering};
    use std::time::Duration;

    use handover::{Examples, Router};

    use super::{warnings, with_router};
    use crate::support::{QUESTION, Scenario, assert_contains, assert_lacks};

    /// Returns a router that has one example, in which billing has another letter case.
    fn router_for_billing() -> Router {
        Router::new(Examples::new([("Refund me.", "BILLING")]))
    }

    #[test]
    fn only_a_handoff_without_examples_is_warned_of() {
        let scenario = with_router(Scenario::new(), router_for_billing());

        let warnings = warnings(&scenario);

        assert_contains(&warnings, "no examples for `technical`");
        assert_lacks(&warnings, "no examples for `billing`");
    }

    #[tokio::test]
    async fn a_router_that_was_prepared_before_the_team_was_built_does_not_learn_again() {
        // With no model in its folder, the router gives a notice each time that it tries to learn.
        let empty_folder = tempfile::tempdir().unwrap();
        let notices = Arc::new(AtomicUsize::new(0));
        let counter = Arc::clone(&notices);
        let router = router_for_billing()
            .model_folder(empty_folder.path())
            .on_notice(move |_| {
                counter.fetch_add(1, Ordering::Relaxed);
            });
        assert!(!router.prepare().await);

        let outcome = with_router(Scenario::new(), router).send(QUESTION).await;

        assert_eq!(outcome.text(), "Triage here.");
        assert_eq!(notices.load(Ordering::Relaxed), 1);
    }

    const ROUTES: &str = concat!(
        env!("CARGO_MANIFEST_DIR"),
        "/../../examples/routed/routes.csv"
    );

    #[tokio::test]
    #[ignore = "downloads the embedding model"]
    async fn a_router_starts_to_route_once_its_model_can_be_loaded() {
        let router = Router::new(Examples::from_file(ROUTES).unwrap()).precision(0.95);
        assert!(router.prepare().await, "the model is in the cache now");
        let folder = tempfile::tempdir().unwrap();
        let router = router.model_folder(folder.path()).on_notice(|_| {});
        assert!(!router.prepare().await);

        copy_cached_model(folder.path());
        let is_on = async {
            while !router.prepare().await {
                tokio::time::sleep(Duration::from_millis(50)).await;
            }
        };
        tokio::time::timeout(Duration::from_secs(300), is_on)
            .await
            .unwrap();

        let scenario = with_router(Scenario::new(), router);
        scenario.send("I was charged twice for March.").await;
        assert_eq!(scenario.callers(), ["billing"]);
    }

    fn copy_cached_model(to: &Path) {
        let cache = std::env::var("HANDOVER_CACHE").expect("HANDOVER_CACHE must be set");
        let model = Path::new(&cache).join("models/sentence-transformers/all-MiniLM-L6-v2");
        let revision = fs::read_dir(model).unwrap().next().unwrap().unwrap();

        for file in handover_router::Encoder::FILES {
            let target = to.join(file);
            fs::create_dir_all(target.parent().unwrap()).unwrap();
            fs::copy(revision.path().join(file), target).unwrap();
        }
    }

    #[tokio::test]
    #[ignore = "downloads the embedding model"]
    async fn examples_may_spell_one_agent_in_several_letter_cases() {
        let mut pairs = Vec::new();
        for example in Examples::from_file(ROUTES).unwrap().rows() {
            let mut label = example.agent.as_deref().unwrap_or("none").to_owned();
            if example.row % 2 == 0 {
                label.make_ascii_uppercase();
            }
            pairs.push((example.text.clone(), label));
        }
        let router = Router::new(Examples::new(pairs)).precision(0.95);
        let scenario = with_router(Scenario::new(), router);

        scenario.send("I was charged twice for March.").await;

        assert_eq!(scenario.callers(), ["billing"]);
    }
}
