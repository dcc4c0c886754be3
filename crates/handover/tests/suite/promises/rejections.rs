//! A view is narrowed only on proof, and only for the model that gave it.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use handover::{
    Attachment, Complete, ContextWindow, Deltas, EventKind, Model, ModelError, ProviderFailure,
    Reply, Request, Tool, async_trait,
};
use parking_lot::Mutex;

use crate::support::{Scenario, assert_contains, assert_lacks, call, lines, results, say};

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
    assert_eq!(scenario.send("And?").await.text(), "Yes.");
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

/// Creates a model that fails in this way on a request of more than `limit` bytes.
fn with_window(limit: usize, failure: Failure) -> Picky {
    Picky::new(move |view| (view.concat().len() > limit).then_some(failure))
}

/// Creates a scenario in which triage has this model, and ten exchanges of 1,000 bytes.
async fn long_thread(model: &Picky) -> Scenario {
    let scenario = Scenario::new().replies("triage", vec![say("Yes."); 10]);
    send_each(&scenario, ["word ".repeat(200).as_str(); 10]).await;
    scenario.agent("triage", |triage| triage.model(model.named("main")))
}

#[tokio::test]
async fn a_request_that_is_too_long_in_unknown_words_is_narrowed_for_good() {
    let model = with_window(4000, (400, "Eingabe zu groß."));
    let scenario = long_thread(&model).await;

    assert_eq!(scenario.send("Well?").await.text(), "Yes.");
    assert!(model.last_request().len() > 3);

    let requests = model.requests.lock().len();
    scenario.restart().send("And?").await;
    assert_eq!(model.requests.lock().len(), requests + 1);
}

#[tokio::test(start_paused = true)]
async fn a_failure_that_may_be_an_outage_narrows_only_one_request_and_without_retries() {
    for status in [429, 500] {
        let model = with_window(4000, (status, "Eingabe zu groß."));
        let scenario = long_thread(&model).await.agent("triage", |triage| {
            triage.model(model.named("main").retries(2))
        });

        assert_eq!(scenario.send("Well?").await.text(), "Yes.");
        let lengths: Vec<usize> = model.requests.lock().iter().map(Vec::len).collect();
        assert_eq!(lengths, [21, 21, 21, 11, 5]);

        scenario.send("And?").await;
        assert_eq!(model.requests.lock()[5].len(), 23);
    }
}

#[tokio::test]
async fn a_rejection_that_is_not_about_length_is_reported_and_narrows_nothing() {
    for failure in [(400, "Unknown field."), (500, "Unknown field.")] {
        let (trouble, model) = failing_while_on(failure);
        let scenario = long_thread(&model).await;

        trouble.store(true, Ordering::Relaxed);
        let error = scenario.thread().send("Well?").await.unwrap_err();
        trouble.store(false, Ordering::Relaxed);
        scenario.thread().resume().await.unwrap();

        assert!(error.message().ends_with("Unknown field."));
        assert_lacks(error.message(), "fallback");
        assert_eq!(model.last_request().len(), 21);
    }
}

/// Creates a scenario in which triage answers one message, and for the next calls a tool twice
/// that gives 100,000 bytes. This model gets all requests after those.
async fn with_huge_results(model: &Picky) -> Scenario {
    let dump = Tool::new("dump", async || "é ".repeat(33_334)).repeatable();
    let scenario = Scenario::new()
        .agent("triage", |triage| {
            triage.tool(dump).fallback_model(model.named("main"))
        })
        .replies("triage", [say("Yes."), call("dump").and_call("dump", "")]);
    scenario.send("Remember 42.").await;
    scenario
}

#[tokio::test]
async fn results_that_are_larger_than_the_window_are_shortened_in_the_view_and_say_so() {
    for failure in [TOO_LONG, (422, "Eingabe zu groß."), (500, "Oops.")] {
        let model = with_window(10_000, failure);
        let scenario = with_huge_results(&model).await;

        let outcome = scenario.send("Dump it.").await;

        let view = model.last_request();
        assert_eq!(view[0], "user: Remember 42.");
        for result in &view[5..] {
            assert!(result.len() > 2500);
            assert_contains(result, "of its 100002 bytes");
        }
        assert_eq!(results(&outcome, 0)[0].len(), 100_002);
        assert_eq!(scenario.send("And?").await.text(), "Yes.");
    }
}

#[tokio::test]
async fn a_context_window_shortens_results_before_any_model_rejects_them() {
    let model = with_window(10_000, TOO_LONG);
    let scenario = with_huge_results(&model)
        .await
        .team(|team| team.middleware(ContextWindow::new(3000)));

    scenario.send("Dump it.").await;

    assert_eq!(model.requests.lock().len(), 1);
    assert_contains(&model.last_request().concat(), "was shortened");
}

#[tokio::test]
async fn each_fallback_has_an_event_and_followers_get_the_answer_once() {
    let down = Picky::new(|_| Some((503, "Down.")));
    let scenario = Scenario::new().replies("triage", [say("Hi."), say("Here I am.")]);
    scenario.send("Hello.").await;
    let script = scenario.script.clone();
    let scenario = scenario.agent("triage", |triage| {
        triage
            .model(down.named("main"))
            .fallback_model(down.named("spare"))
            .fallback_model(script)
    });
    let stored = scenario.store.log("t").await.unwrap().len();
    let mut follower = scenario.store.follow("t", stored).await.unwrap();

    scenario.send("Anyone?").await;

    let mut told = Vec::new();
    loop {
        match follower.next().await.unwrap().unwrap().kind {
            EventKind::TextDelta { text } => told.push(text),
            EventKind::ModelFallback { from, to, status } => {
                told.push(format!("({from} {} {to})", status.unwrap()));
            }
            EventKind::RunFinish { .. } => break,
            _ => {}
        }
    }
    assert_eq!(
        told.concat(),
        "Here I am.(main 503 spare)(spare 503 script)"
    );
}
