//! Many runs of many tests, and how their results are told.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use handover::testing::{Results, Runner};
use handover::{
    Agent, CancellationToken, Complete, Deltas, Model, ModelError, Reply, Request, Script, Team,
    async_trait,
};
use tokio::sync::Barrier;

use super::{parse, run, usual_team};
use crate::support::{assert_contains, assert_lacks};

const GREETING: &str = "[[turn]]\nuser = 'Hi.'\nsays = 'Hello'";

fn team_on(model: impl Into<Model>) -> Team {
    Team::builder(model).root(Agent::new("a")).build().unwrap()
}

async fn with_every_fourth_reply_wrong(min_pass_rate: f64) -> Results {
    let replies = ["Hello.", "Hello.", "Hello.", "Go away."].repeat(2);
    let script = Script::new().agent("a", replies.into_iter().map(Reply::say));
    let runner = Runner::new(&team_on(script)).repeat(8);

    let runner = runner.min_pass_rate(min_pass_rate);
    runner.run(&[parse(GREETING)]).await.unwrap()
}

#[tokio::test]
async fn repeated_runs_give_a_pass_rate_which_must_reach_the_minimum() {
    let lenient = with_every_fourth_reply_wrong(0.75).await;
    let strict = with_every_fourth_reply_wrong(0.76).await;

    assert!(lenient.passed);
    assert!(!strict.passed);
    assert_eq!(strict.tests[0].pass_rate, 0.75);
    assert_contains(&strict.to_string(), "6 of 8 runs passed (75%)");
    assert_contains(&strict.to_string(), "turn 1, in 2 of 8 runs");
}

#[tokio::test]
async fn a_failure_shows_the_conversation_with_what_was_expected_and_what_came() {
    let test = "\
        tools.lookup.result = 'found'

        [[turn]]
        user = 'Hi.'

        [[turn]]
        user = 'front: lookup'
        path = ['front', 'billing']";

    let results = run(&usual_team(), test).await;

    let expected = "\
FAIL test.toml

    user> Hi.
    front> You said: Hi.
      completed
    user> front: lookup
      front → lookup {}
      front ← lookup found
    front> found
      completed

  test.toml:6: turn 2
    path
      expected: front → billing
      got:      front

1 test: 0 passed, 1 failed";
    assert_eq!(results.to_string(), expected);
}

#[tokio::test]
async fn what_a_model_says_stays_text_in_a_terminal_and_in_xml() {
    let script = Script::new().agent("a", [Reply::say("\u{1b}[2J]]></failure>\u{ffff}\nok   x")]);

    let results = run(&team_on(script), GREETING).await;

    let printed = results.to_string();
    assert_lacks(&printed, "\u{1b}");
    assert_lacks(&printed, "\nok");
    let junit = results.to_junit();
    assert_eq!(junit.matches("</failure>").count(), 1);
    assert!(!junit.contains(['\u{1b}', '\u{ffff}']));
}

/// A model that answers only once three requests are under way, and notes the most that were.
struct Crowd {
    barrier: Barrier,
    under_way: AtomicUsize,
    most: Arc<AtomicUsize>,
}

#[async_trait]
impl Complete for Crowd {
    async fn complete(&self, _: &Request<'_>, _: &Deltas<'_>) -> Result<Reply, ModelError> {
        let under_way = self.under_way.fetch_add(1, Ordering::Relaxed) + 1;
        self.most.fetch_max(under_way, Ordering::Relaxed);
        self.barrier.wait().await;
        self.under_way.fetch_sub(1, Ordering::Relaxed);
        Ok(Reply::say("Hello."))
    }
}

#[tokio::test]
async fn tests_run_side_by_side_up_to_the_limit_and_in_any_task() {
    let most = Arc::new(AtomicUsize::new(0));
    let crowd = Crowd {
        barrier: Barrier::new(3),
        under_way: AtomicUsize::new(0),
        most: Arc::clone(&most),
    };
    let runner = Runner::new(&team_on(Model::custom("crowd", crowd))).concurrency(3);

    let running = tokio::spawn(async move { runner.run(&vec![parse(GREETING); 9]).await });

    assert!(running.await.unwrap().unwrap().passed);
    assert_eq!(most.load(Ordering::Relaxed), 3);
}

#[tokio::test]
async fn a_runner_that_is_cancelled_keeps_the_results_so_far_and_does_not_pass() {
    let stop = CancellationToken::new();
    let stopper = stop.clone();
    let script = Script::from_fn(move |_| {
        stopper.cancel();
        Ok(Reply::say("Hello."))
    });
    let runner = Runner::new(&team_on(script)).concurrency(1).cancel_on(stop);

    let results = runner.run(&vec![parse(GREETING); 50]).await.unwrap();

    assert!(results.interrupted && !results.passed);
    assert_contains(&results.to_string(), "0 failed · interrupted");
    assert_contains(&results.to_junit(), "<skipped/>");
}
