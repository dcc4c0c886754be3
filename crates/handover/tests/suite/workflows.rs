//! A workflow runs agents as typed steps, and skips the steps that have finished before.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use handover::{
    Agent, Code, Error, Guardrail, Middleware, ModelError, NextModel, Personal, Reply, Request,
    Role, Script, Store, Team, Workflow, async_trait,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio::time::Instant;

use crate::support::{Scenario, call, say};

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
struct Fact {
    about: String,
}

/// A `Delay` is middleware that makes each model call take a second.
#[derive(Clone, Default)]
struct Delay {
    /// While this is set, a call about the topic "c" takes forever.
    hangs_on_c: Arc<AtomicBool>,
}

#[async_trait]
impl Middleware for Delay {
    async fn model_call(
        &self,
        request: Request<'_>,
        next: NextModel<'_>,
    ) -> Result<Reply, ModelError> {
        let hangs = self.hangs_on_c.load(Ordering::Relaxed) && request.question() == "c";
        let duration = if hangs {
            Duration::MAX
        } else {
            Duration::from_secs(1)
        };
        tokio::time::sleep(duration).await;
        next.run(request).await
    }
}

/// A `Study` is a workflow that researches some topics side by side, and then joins the facts.
///
/// The agent `research` masks email addresses, takes a second, and returns `{"about": <topic>}`.
/// The agent `join` answers with its own input.
struct Study {
    model: Script,
    delay: Delay,
    research: Role<String, Fact>,
    join: Role<Vec<Fact>, String>,
    workflow: Workflow,
}

impl Study {
    fn new() -> Self {
        let model = Script::from_fn(|request| {
            let input = request.question();
            match request.agent.as_str() {
                "research" => Ok(say(&format!(r#"{{"about": "{input}"}}"#))),
                _ => Ok(say(input)),
            }
        });

        let delay = Delay::default();
        let researcher = Agent::new("research")
            .input_guardrail(Guardrail::mask("pii", [Personal::Email]))
            .middleware(delay.clone());
        let research = Role::new(researcher);
        let join = Role::new(Agent::new("join"));
        let team = Team::builder(model.clone())
            .agent(join.agent())
            .agent(research.agent())
            .build()
            .unwrap();

        Self {
            model,
            delay,
            research,
            join,
            workflow: team.workflow(&Store::memory(), "w"),
        }
    }

    /// Runs the steps `research.0`, `research.1` and so on, `at_once` at a time, and then `join`.
    async fn run(&self, topics: &[&str], at_once: usize) -> Result<String, Error> {
        let topics: Vec<_> = topics.iter().map(ToString::to_string).collect();
        let facts = self
            .workflow
            .fan_out("research", &self.research, &topics, at_once)
            .await?;
        self.workflow.step("join", &self.join, &facts).await
    }

    /// Returns the input of each model call so far.
    fn model_inputs(&self) -> Vec<String> {
        self.model
            .requests()
            .iter()
            .map(|request| request.question().to_owned())
            .collect()
    }
}

#[tokio::test(start_paused = true)]
async fn after_a_crash_the_model_is_called_only_for_the_steps_that_had_not_finished() {
    let study = Study::new();
    let topics = ["a", "b", "c"];

    // The timeout drops the workflow, as a crash would, while its third step hangs.
    study.delay.hangs_on_c.store(true, Ordering::Relaxed);
    let first_attempt = tokio::time::timeout(Duration::from_secs(2), study.run(&topics, 3)).await;
    assert!(first_attempt.is_err());
    assert_eq!(study.model_inputs(), ["a", "b"]);

    // The second attempt does the third step and the join.
    study.delay.hangs_on_c.store(false, Ordering::Relaxed);
    let facts = r#"[{"about":"a"},{"about":"b"},{"about":"c"}]"#;
    assert_eq!(study.run(&topics, 3).await.unwrap(), facts);
    assert_eq!(study.model_inputs(), ["a", "b", "c", facts]);

    // The third attempt finds every answer stored.
    assert_eq!(study.run(&topics, 3).await.unwrap(), facts);
    assert_eq!(study.model_inputs(), ["a", "b", "c", facts]);
}

#[tokio::test(start_paused = true)]
async fn a_fan_out_keeps_to_its_bound() {
    let study = Study::new();
    let start = Instant::now();

    study.run(&["a", "b", "c", "d", "e"], 2).await.unwrap();

    // Five steps of a second each, two at a time, take three seconds.
    assert_eq!(start.elapsed().as_secs(), 3);
}

/// Two topics, of which the second has an email address that the log holds only as a mask.
const TOPICS: [&str; 2] = ["a", "b for x@example.com"];

/// The model calls that a study of [`TOPICS`] takes: one for each topic, and one for the join.
const CALLS_FOR_TOPICS: usize = 3;

#[tokio::test(start_paused = true)]
async fn a_step_whose_input_was_masked_is_skipped_like_any_other() {
    let study = Study::new();
    let first_answer = study.run(&TOPICS, 2).await.unwrap();

    let second_answer = study.run(&TOPICS, 2).await.unwrap();

    assert_eq!(second_answer, first_answer);
    assert_eq!(study.model_inputs().len(), CALLS_FOR_TOPICS);
}

#[tokio::test(start_paused = true)]
async fn a_step_whose_input_has_changed_is_an_error_even_behind_a_mask() {
    let study = Study::new();
    study.run(&TOPICS, 2).await.unwrap();
    let plain_topic_changed = ["z", "b for x@example.com"];
    let masked_topic_changed = ["a", "z for x@example.com"];

    for topics in [plain_topic_changed, masked_topic_changed] {
        let error = study.run(&topics, 2).await.unwrap_err();

        assert_eq!(error.code(), Code::KeyReused);
        assert_eq!(study.model_inputs().len(), CALLS_FOR_TOPICS);
    }
}

#[tokio::test(start_paused = true)]
async fn a_step_whose_agent_has_changed_is_an_error() {
    let study = Study::new();
    study.run(&TOPICS, 2).await.unwrap();
    let other_role = Role::<String, String>::new(Agent::new("join"));
    let same_topic = TOPICS[0].to_owned();

    let step = study.workflow.step("research.0", &other_role, &same_topic);
    let error = step.await.unwrap_err();

    assert_eq!(error.code(), Code::KeyReused);
    assert_eq!(study.model_inputs().len(), CALLS_FOR_TOPICS);
}

#[tokio::test(start_paused = true)]
async fn a_step_whose_context_has_changed_is_an_error() {
    let study = Study::new();
    study.run(&TOPICS, 2).await.unwrap();
    let new_context = json!({"plan": "pro"});
    let workflow = study.workflow.clone().context(&new_context).unwrap();
    let same_topic = TOPICS[0].to_owned();

    let step = workflow.step("research.0", &study.research, &same_topic);
    let error = step.await.unwrap_err();

    assert_eq!(error.code(), Code::KeyReused);
    assert_eq!(study.model_inputs().len(), CALLS_FOR_TOPICS);
}

#[tokio::test]
async fn a_step_that_waits_for_approval_goes_on_once_it_is_given() {
    // A step needs no handoff that leads to its agent.
    let triage_without_handoffs = Agent::new("triage");
    let scenario = Scenario::new()
        .replace_agent("triage", triage_without_handoffs)
        .replies("billing", [call("refund"), say("Refunded.")]);
    let workflow = scenario.team.workflow(&scenario.store, "w");
    let billing = Role::<String, String>::new(Agent::new("billing"));
    let task = "Refund it.".to_owned();

    let error = workflow.step("refund", &billing, &task).await.unwrap_err();

    assert_eq!(error.code(), Code::Unfinished);
    assert_eq!(error.outcome().unwrap().pending.len(), 1);

    workflow.thread("refund").approve().await.unwrap();
    let answer = workflow.step("refund", &billing, &task).await.unwrap();

    assert_eq!(answer, "Refunded.");
    assert_eq!(scenario.ran(), ["refund"]);
    assert_eq!(scenario.callers(), ["billing", "billing"]);
}
