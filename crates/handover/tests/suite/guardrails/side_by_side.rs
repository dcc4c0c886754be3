//! Judges are asked side by side, and the result is that of asking them in order.

use std::sync::Arc;
use std::time::Duration;

use handover::{
    Complete, Deltas, Guardrail, Model, ModelError, Outcome, Reply, Request, Verdict, async_trait,
};
use parking_lot::Mutex;
use tokio::time::{Instant, sleep};

use super::{all_masks, deny};
use crate::support::{Scenario, say};

/// A `Bench` makes judges, and remembers which of them was shown which text.
#[derive(Clone, Default)]
struct Bench(Arc<Mutex<Vec<String>>>);

struct SlowModel {
    bench: Bench,
    seconds: u64,
    answer: &'static str,
}

#[async_trait]
impl Complete for SlowModel {
    async fn complete(&self, request: &Request<'_>, _: &Deltas<'_>) -> Result<Reply, ModelError> {
        let case = format!("{} {}", request.agent, request.question());
        self.bench.0.lock().push(case);
        sleep(Duration::from_secs(self.seconds)).await;
        Ok(say(self.answer).using(7, 1))
    }
}

impl Bench {
    fn judge(&self, name: &str, seconds: u64, answer: &'static str) -> Guardrail {
        let model = SlowModel {
            bench: self.clone(),
            seconds,
            answer,
        };
        Guardrail::judge(name, Model::custom("slow", model), "Be kind.")
    }

    fn cases(&self) -> Vec<String> {
        self.0.lock().clone()
    }
}

/// Sends a text past input guardrails.
async fn check(guardrails: impl IntoIterator<Item = Guardrail>, text: &str) -> Outcome {
    let mut scenario = Scenario::new().replies("triage", [say("Hi.")]);
    for guardrail in guardrails {
        scenario = scenario.agent("triage", |triage| triage.input_guardrail(guardrail));
    }
    scenario.send(text).await
}

#[tokio::test(start_paused = true)]
async fn two_judges_take_as_long_as_one_and_each_sees_the_masks_before_it() {
    let bench = Bench::default();
    let first = bench.judge("first", 5, "ALLOW");
    let second = bench.judge("second", 5, "ALLOW");
    let start = Instant::now();

    let outcome = check([first, all_masks(), second], "a@example.com").await;

    assert_eq!(start.elapsed().as_secs(), 5);
    assert_eq!(outcome.usage.input, 14);
    assert_eq!(
        bench.cases(),
        [r#"first "a@example.com""#, r#"second "[email]""#]
    );
}

#[tokio::test(start_paused = true)]
async fn the_first_objection_in_order_is_the_verdict_whichever_comes_sooner() {
    let bench = Bench::default();
    let later_guardrails = [
        bench.judge("second", 1, "BLOCK"),
        bench.judge("second", 1, "Hmm."),
        deny("tulip"),
    ];
    for later in later_guardrails {
        let outcome = check([bench.judge("first", 5, "BLOCK"), later], "tulip").await;

        assert_eq!(outcome.blocked.unwrap().guardrail, "first");
    }
}

#[tokio::test(start_paused = true)]
async fn no_judge_gets_a_text_that_an_earlier_rule_blocks() {
    let bench = Bench::default();
    let first = bench.judge("first", 5, "ALLOW");
    let second = bench.judge("second", 5, "ALLOW");

    let outcome = check([first, deny("tulip"), second], "tulip").await;

    assert_eq!(outcome.blocked.unwrap().guardrail, "no");
    assert_eq!(bench.cases(), [r#"first "tulip""#]);
}

#[tokio::test(start_paused = true)]
async fn no_closure_gets_a_text_that_an_earlier_judge_blocks() {
    let bench = Bench::default();
    let witness = bench.clone();
    let closure = Guardrail::new("closure", move |_| {
        witness.0.lock().push("closure".into());
        std::future::ready(Verdict::Allow)
    });

    check([bench.judge("first", 5, "BLOCK"), closure], "tulip").await;

    assert_eq!(bench.cases(), [r#"first "tulip""#]);
}
