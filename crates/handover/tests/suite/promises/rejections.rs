//! A view is narrowed only on proof, and only for the model that gave it.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use handover::{
    Attachment, Complete, Deltas, Model, ModelError, ProviderFailure, Reply, Request, async_trait,
};
use parking_lot::Mutex;

use crate::support::{Scenario, lines};

/// The status and the body of a provider's error.
type Failure = (u16, &'static str);

/// A function of a request's lines that says how the request fails, if it does.
type Rule = dyn Fn(&[String]) -> Option<Failure> + Send + Sync;

/// A model that answers "Yes." unless its rule has it fail.
#[derive(Clone)]
struct Picky {
    rule: Arc<Rule>,
    requests: Arc<Mutex<Vec<Vec<String>>>>,
}

impl Picky {
    fn new(rule: impl Fn(&[String]) -> Option<Failure> + Send + Sync + 'static) -> Self {
        Self {
            rule: Arc::new(rule),
            requests: Arc::default(),
        }
    }

    fn named(&self, name: &str) -> Model {
        Model::custom(name, self.clone()).retries(0)
    }

    fn last_request(&self) -> Vec<String> {
        self.requests.lock().last().unwrap().clone()
    }
}

#[async_trait]
impl Complete for Picky {
    async fn complete(&self, request: &Request<'_>, _: &Deltas<'_>) -> Result<Reply, ModelError> {
        let view = lines(request);
        self.requests.lock().push(view.clone());
        match (self.rule)(&view) {
            Some((status, body)) => Err(ProviderFailure::from_status(status, body).into()),
            None => Ok(Reply::say("Yes.")),
        }
    }
}

const TOO_LONG: Failure = (400, "This model's maximum context length is 8 tokens.");
const NO_CREDIT: Failure = (400, "Your credit balance is too low.");

/// Returns a switch, and a model that fails in this way while the switch is on.
fn failing_while_on(failure: Failure) -> (Arc<AtomicBool>, Picky) {
    let switch = Arc::new(AtomicBool::new(false));
    let is_on = Arc::clone(&switch);
    let model = Picky::new(move |_| is_on.load(Ordering::Relaxed).then_some(failure));
    (switch, model)
}

fn has_file(view: &[String]) -> bool {
    view.iter().any(|line| line.ends_with("+file"))
}

fn photo() -> Attachment {
    Attachment::bytes("photo.png", "image/png", &[0x89, 0xff])
}

async fn send_each(scenario: &Scenario, messages: impl IntoIterator<Item = &str>) {
    for message in messages {
        scenario.send(message).await;
    }
}

#[tokio::test]
async fn a_small_fallback_narrows_only_its_own_view() {
    let (outage, main) = failing_while_on((503, "Down."));
    let small = Picky::new(|view| (view.len() > 4).then_some(TOO_LONG));
    let scenario = Scenario::new().agent("triage", |triage| {
        triage
            .model(main.named("main"))
            .fallback_model(small.named("small"))
    });
    send_each(&scenario, ["One.", "Two.", "Three."]).await;

    outage.store(true, Ordering::Relaxed);
    assert_eq!(scenario.send("Four.").await.steps[0].model, "small");
    let rejected_before = small.requests.lock().len();
    scenario.send("Five.").await;
    assert!(small.requests.lock()[rejected_before].len() < 9);

    outage.store(false, Ordering::Relaxed);
    scenario.send("Six.").await;
    assert_eq!(main.last_request().len(), 11);
}

#[tokio::test]
async fn nothing_leaves_the_view_if_the_narrower_request_fails_too() {
    let (trouble, model) = failing_while_on(TOO_LONG);
    let scenario = Scenario::new().agent("triage", |triage| triage.model(model.named("main")));
    send_each(&scenario, ["One.", "Two."]).await;

    trouble.store(true, Ordering::Relaxed);
    scenario.thread().send("Three.").await.unwrap_err();
    trouble.store(false, Ordering::Relaxed);
    scenario.send("Four.").await;

    assert_eq!(model.last_request().len(), 6);
}

#[tokio::test]
async fn a_file_that_was_accepted_stays_when_one_request_is_rejected() {
    let rejects_once = Arc::new(AtomicBool::new(false));
    let is_due = Arc::clone(&rejects_once);
    let model = Picky::new(move |_| is_due.swap(false, Ordering::Relaxed).then_some(NO_CREDIT));
    let scenario = Scenario::new().agent("triage", |triage| triage.model(model.named("main")));
    scenario
        .thread()
        .send("Look.")
        .attach(photo())
        .await
        .unwrap();

    rejects_once.store(true, Ordering::Relaxed);
    scenario.thread().send("And?").await.unwrap_err();
    scenario.send("Hello?").await;

    assert!(has_file(&model.last_request()));
}

#[tokio::test]
async fn a_file_that_one_model_never_takes_leaves_only_that_models_view() {
    let blind = Picky::new(|view| has_file(view).then_some((400, "No images.")));
    let sighted = Picky::new(|_| None);
    let scenario = Scenario::new()
        .agent("triage", |triage| triage.model(blind.named("blind")))
        .agent("billing", |billing| billing.model(sighted.named("sighted")));
    scenario
        .thread()
        .send("Look.")
        .attach(photo())
        .await
        .unwrap_err();

    assert_eq!(scenario.send("Never mind.").await.text(), "Yes.");
    scenario
        .thread()
        .send("You look.")
        .to("billing")
        .await
        .unwrap();

    assert!(!has_file(&blind.last_request()));
    assert!(has_file(&sighted.last_request()));
}
