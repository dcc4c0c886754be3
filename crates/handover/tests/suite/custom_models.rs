//! A user's own model gets the retries and the classified errors of the built-in ones.
//!
//! The clock is paused in these tests, so a pause takes no real time and can be measured exactly.

use std::collections::VecDeque;
use std::error::Error as _;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use axum::http::HeaderMap;
use handover::{
    Agent, Code, Complete, Deltas, Error, Message, Model, ModelError, Outcome, ProviderFailure,
    Rejection, Reply, Request, Team, async_trait,
};
use parking_lot::Mutex;
use tokio::time::Instant;
use tracing::Dispatch;

use crate::support::{assert_contains, assert_lacks};

const ANSWER: &str = "Hello.";

/// A model that fails with prepared errors, and answers once it has none left.
#[derive(Clone, Default)]
struct Flaky {
    errors: Arc<Mutex<VecDeque<ModelError>>>,
    /// The text that the model streams before each failure.
    text_before_failure: &'static str,
    attempts: Arc<Mutex<Vec<Attempt>>>,
}

struct Attempt {
    at: Instant,
    messages: usize,
}

impl Flaky {
    fn failing_with(errors: impl IntoIterator<Item = impl Into<ModelError>>) -> Self {
        let errors = errors.into_iter().map(Into::into).collect();
        Self {
            errors: Arc::new(Mutex::new(errors)),
            ..Self::default()
        }
    }

    fn with_outages(count: usize) -> Self {
        Self::failing_with(std::iter::repeat_with(outage).take(count))
    }

    fn with_rate_limits(count: usize, retry_after: &str) -> Self {
        Self::failing_with(std::iter::repeat_with(|| rate_limit(retry_after)).take(count))
    }

    fn model(&self) -> Model {
        Model::custom("acme/flaky", self.clone())
    }

    fn attempts(&self) -> usize {
        self.attempts.lock().len()
    }

    /// Returns the time between each attempt and the next.
    fn pauses(&self) -> Vec<Duration> {
        let attempts = self.attempts.lock();
        attempts
            .array_windows()
            .map(|[earlier, later]| later.at - earlier.at)
            .collect()
    }
}

#[async_trait]
impl Complete for Flaky {
    async fn complete(
        &self,
        request: &Request<'_>,
        deltas: &Deltas<'_>,
    ) -> Result<Reply, ModelError> {
        self.attempts.lock().push(Attempt {
            at: Instant::now(),
            messages: request.messages.len(),
        });

        let Some(error) = self.errors.lock().pop_front() else {
            return Ok(Reply::say(ANSWER));
        };
        deltas.push(self.text_before_failure);
        Err(error)
    }
}

/// A model that passes each request on to another.
struct Wrapper(Model);

#[async_trait]
impl Complete for Wrapper {
    async fn complete(
        &self,
        request: &Request<'_>,
        deltas: &Deltas<'_>,
    ) -> Result<Reply, ModelError> {
        self.0.complete(request, deltas).await
    }
}

fn outage() -> ProviderFailure {
    ProviderFailure::from_status(503, "Down for maintenance.")
}

fn rate_limit(retry_after: &str) -> ProviderFailure {
    let mut headers = HeaderMap::new();
    headers.insert("retry-after", retry_after.parse().unwrap());
    ProviderFailure::from_status(429, "").with_headers(&headers)
}

fn team_of(agent: Agent, model: Model) -> Team {
    Team::builder(model).root(agent).build().unwrap()
}

async fn run_on(model: Model) -> Result<Outcome, Error> {
    team_of(Agent::new("assistant"), model).run("Hi.").await
}

#[tokio::test(start_paused = true)]
async fn an_outage_is_retried_with_growing_pauses_and_costs_no_turn() {
    let flaky = Flaky::with_outages(2);

    let outcome = run_on(flaky.model()).await.unwrap();

    assert_eq!(outcome.text(), ANSWER);
    assert_eq!(outcome.steps.len(), 1);
    // Jitter lengthens a pause to at most its double.
    let [first, second] = flaky.pauses().try_into().unwrap();
    assert!((250..=500).contains(&first.as_millis()), "{first:?}");
    assert!((500..=1000).contains(&second.as_millis()), "{second:?}");
}

#[tokio::test(start_paused = true)]
async fn the_last_error_is_returned_after_two_retries() {
    let flaky = Flaky::with_outages(10);

    let error = run_on(flaky.model()).await.unwrap_err();

    assert_eq!(flaky.attempts(), 3);
    assert_eq!(error.code(), Code::Provider);
    assert_eq!(error.provider_status(), Some(503));
    assert_contains(error.message(), "answered 503: Down for maintenance.");
}

#[tokio::test(start_paused = true)]
async fn the_number_of_retries_can_be_set() {
    for retries in [0, 5] {
        let flaky = Flaky::with_outages(10);

        run_on(flaky.model().retries(retries)).await.unwrap_err();

        assert_eq!(flaky.attempts(), retries + 1);
    }
}

#[tokio::test(start_paused = true)]
async fn the_pause_is_the_one_that_the_server_asks_for() {
    let flaky = Flaky::failing_with([rate_limit("60")]);

    run_on(flaky.model()).await.unwrap();

    assert_eq!(flaky.pauses(), [Duration::from_secs(60)]);
}

#[tokio::test(start_paused = true)]
async fn a_pause_is_never_shorter_than_our_own_backoff() {
    let flaky = Flaky::failing_with([rate_limit("0"), rate_limit("0")]);

    run_on(flaky.model()).await.unwrap();

    let [first, second] = flaky.pauses().try_into().unwrap();
    assert!(first >= Duration::from_millis(250), "{first:?}");
    assert!(second >= Duration::from_millis(500), "{second:?}");
}

#[tokio::test(start_paused = true)]
async fn a_rate_limit_is_retried_for_forty_seconds_whatever_pause_it_asks_for() {
    for retry_after in ["", "0", "1", "10"] {
        let flaky = Flaky::with_rate_limits(100, retry_after);

        let error = run_on(flaky.model()).await.unwrap_err();

        assert_eq!(error.provider_status(), Some(429));
        let waited: Duration = flaky.pauses().iter().sum();
        assert!((40..60).contains(&waited.as_secs()), "{waited:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_rate_limit_leaves_the_retries_for_an_outage_unspent() {
    let flaky = Flaky::with_rate_limits(4, "1");
    flaky
        .errors
        .lock()
        .extend([outage().into(), outage().into()]);

    let outcome = run_on(flaky.model()).await.unwrap();

    assert_eq!(outcome.text(), ANSWER);
}

#[tokio::test(start_paused = true)]
async fn a_set_number_of_retries_also_holds_for_a_rate_limit() {
    let flaky = Flaky::with_rate_limits(100, "1");

    run_on(flaky.model().retries(1)).await.unwrap_err();

    assert_eq!(flaky.attempts(), 2);
}

#[tokio::test(start_paused = true)]
async fn a_pause_of_more_than_a_minute_is_left_to_the_caller() {
    let flaky = Flaky::failing_with([rate_limit("61")]);

    let error = run_on(flaky.model()).await.unwrap_err();

    assert_eq!(flaky.attempts(), 1);
    assert_eq!(error.retry_after(), Some(Duration::from_secs(61)));
}

#[tokio::test(start_paused = true)]
async fn an_error_that_the_model_itself_marks_as_retryable_is_retried() {
    let error = Error::new(Code::Provider, "the model is loading", "wait")
        .with_retryable(true)
        .with_retry_after(Duration::from_secs(5));
    let flaky = Flaky::failing_with([error]);

    run_on(flaky.model()).await.unwrap();

    assert_eq!(flaky.pauses(), [Duration::from_secs(5)]);
}

#[tokio::test(start_paused = true)]
async fn a_plain_error_is_not_retried_whatever_its_code() {
    for code in [Code::Provider, Code::Overloaded, Code::Unavailable] {
        let flaky = Flaky::failing_with([Error::new(code, "it failed", "try later")]);

        let error = run_on(flaky.model()).await.unwrap_err();

        assert_eq!(error.code(), code);
        assert_eq!(flaky.attempts(), 1);
    }
}

#[tokio::test(start_paused = true)]
async fn nothing_is_retried_once_the_user_has_seen_text() {
    let mut flaky = Flaky::with_outages(1);
    flaky.text_before_failure = "Half";
    let shown = Mutex::new(String::new());
    let sink = |text: String| shown.lock().push_str(&text);
    let request = Request::new("", [Message::user("Hi.")]);

    let result = flaky.model().complete(&request, &Deltas::to(&sink)).await;

    assert!(result.is_err());
    assert_eq!(flaky.attempts(), 1);
    assert_eq!(*shown.lock(), "Half");
}

#[tokio::test(start_paused = true)]
async fn a_model_that_wraps_another_does_not_multiply_the_retries() {
    let flaky = Flaky::with_outages(10);
    let wrapper = Model::custom("wrapper", Wrapper(flaky.model()));

    run_on(wrapper).await.unwrap_err();

    assert_eq!(flaky.attempts(), 3);
}

#[tokio::test(start_paused = true)]
async fn a_fallback_model_has_retries_of_its_own() {
    let first = Flaky::with_outages(10);
    let fallback = Flaky::with_outages(2);
    let agent = Agent::new("assistant").fallback_model(fallback.model());

    let outcome = team_of(agent, first.model()).run("Hi.").await.unwrap();

    assert_eq!(outcome.text(), ANSWER);
    assert_eq!(first.attempts(), 3);
    assert_eq!(fallback.attempts(), 3);
}

#[tokio::test(start_paused = true)]
async fn too_long_a_context_is_trimmed_and_sent_again() {
    let complaint = r#"{"error": {"message": "The prompt is too long."}}"#;
    let flaky = Flaky::failing_with([ProviderFailure::from_status(400, complaint)]);
    let team = team_of(Agent::new("assistant"), flaky.model());
    let history = [Message::user("Old."), Message::assistant("Yes.")];

    team.run("Now.").history(history).await.unwrap();

    let attempts = flaky.attempts.lock();
    assert!(attempts[1].messages < attempts[0].messages);
}

#[test]
fn a_status_and_a_body_are_classified_by_the_built_in_rules() {
    let cases = [
        (401, "", false, None),
        (429, "", true, None),
        (429, r#"{"code": "insufficient_quota"}"#, false, None),
        (500, "<html>", true, None),
        (413, "", false, Some(Rejection::TooLong)),
        (400, "Context length: 8192", false, Some(Rejection::TooLong)),
        (400, "No such field.", false, Some(Rejection::Invalid)),
    ];

    for (status, body, is_retryable, rejection) in cases {
        let failed = ModelError::from(ProviderFailure::from_status(status, body));

        assert_eq!(failed.error.provider_status(), Some(status));
        assert_eq!(failed.error.is_retryable(), is_retryable, "{status} {body}");
        assert_eq!(failed.rejection, rejection, "{status} {body}");
    }
}

#[test]
fn a_lost_connection_is_retryable_and_keeps_its_cause() {
    let cause = io::Error::from(io::ErrorKind::ConnectionReset);

    let error = ModelError::from(ProviderFailure::from_connection_error(cause)).error;

    assert!(error.is_retryable());
    assert_contains(error.message(), "connection reset");
    let source: &io::Error = error.source().unwrap().downcast_ref().unwrap();
    assert_eq!(source.kind(), io::ErrorKind::ConnectionReset);
}

#[test]
fn a_key_that_the_server_quotes_can_be_masked() {
    let key = "sk-abcdefgh12345678";
    let failure = ProviderFailure::from_status(401, &format!("Wrong key: {key}")).mask(key);
    assert_lacks(&format!("{failure:?}"), key);

    let error = ModelError::from(failure).error;

    assert_eq!(
        error.message(),
        "the provider answered 401: Wrong key: [key]"
    );
}

#[tokio::test(start_paused = true)]
async fn each_retry_is_a_tracing_event_without_the_servers_text() {
    let log_file = tempfile::NamedTempFile::new().unwrap();
    let subscriber = tracing_subscriber::fmt()
        .with_writer(log_file.reopen().unwrap())
        .finish();
    // With only one subscriber, a test on another thread could turn the event off for all threads.
    let _second_subscriber = Dispatch::new(tracing_subscriber::registry());
    let _guard = tracing::subscriber::set_default(subscriber);
    let flaky = Flaky::failing_with([outage(), rate_limit("3")]);

    run_on(flaky.model()).await.unwrap();

    let log = std::fs::read_to_string(log_file.path()).unwrap();
    let retries: Vec<&str> = log
        .lines()
        .filter(|line| line.contains("retrying"))
        .collect();
    assert_eq!(retries.len(), 2);
    assert_contains(retries[0], r#"model="acme/flaky" retry=1 status=503"#);
    assert_contains(retries[1], "retry=2 status=429 pause=3s");
    assert_lacks(&log, "maintenance");
}
