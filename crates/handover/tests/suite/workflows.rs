//! Typed steps that are skipped once they have finished.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use handover::*;
use serde::{Deserialize, Serialize};

use crate::support::*;

#[derive(Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
struct Fact {
    about: String,
}

/// Takes a second over each task, and while it is stuck, forever over "c".
#[derive(Clone)]
struct Slow {
    is_stuck: Arc<AtomicBool>,
}

#[async_trait]
impl Middleware for Slow {
    async fn model_call(
        &self,
        request: Request<'_>,
        next: NextModel<'_>,
    ) -> Result<Reply, ModelError> {
        let is_stuck = self.is_stuck.load(Relaxed) && request.question() == "c";
        tokio::time::sleep(if is_stuck {
            Duration::MAX
        } else {
            Duration::from_secs(1)
        })
        .await;
        next.run(request).await
    }
}

struct Study {
    script: Script,
    slow: Slow,
    research: Role<String, Fact>,
    join: Role<Vec<Fact>, String>,
    flow: Workflow,
}

impl Study {
    fn new() -> Self {
        let script = Script::from_fn(|request| match request.agent.as_str() {
            "research" => Ok(say(&format!(r#"{{"about": "{}"}}"#, request.question()))),
            _ => Ok(say(request.question())),
        });
        let slow = Slow {
            is_stuck: Arc::default(),
        };
        let research =
            Agent::new("research").input_guardrail(Guardrail::mask("pii", [Personal::Email]));
        let (research, join) = (
            Role::new(research.middleware(slow.clone())),
            Role::new(Agent::new("join")),
        );
        let team = Team::builder(script.clone())
            .agent(join.agent())
            .agent(research.agent())
            .build()
            .unwrap();
        Self {
            script,
            slow,
            research,
            join,
            flow: team.workflow(&Store::memory(), "w"),
        }
    }

    async fn run(&self, topics: &[&str], limit: usize) -> Result<String, Error> {
        let topics: Vec<_> = topics.iter().map(ToString::to_string).collect();
        let facts = self
            .flow
            .fan_out("research", &self.research, &topics, limit)
            .await?;
        self.flow.step("join", &self.join, &facts).await
    }

    fn questions(&self) -> Vec<String> {
        self.script
            .requests()
            .iter()
            .map(|request| request.question().into())
            .collect()
    }
}

#[tokio::test(start_paused = true)]
async fn run_again_after_a_crash_it_calls_the_model_only_for_what_had_not_finished() {
    let it = Study::new();
    it.slow.is_stuck.store(true, Relaxed);
    assert!(
        tokio::time::timeout(Duration::from_secs(2), it.run(&["a", "b", "c"], 3))
            .await
            .is_err()
    );
    assert_eq!(it.questions(), ["a", "b"]);

    it.slow.is_stuck.store(false, Relaxed);
    let joined = r#"[{"about":"a"},{"about":"b"},{"about":"c"}]"#;
    for _ in 0..2 {
        assert_eq!(it.run(&["a", "b", "c"], 3).await.unwrap(), joined);
        assert_eq!(it.questions(), ["a", "b", "c", joined]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_fan_out_keeps_to_its_bound() {
    let start = tokio::time::Instant::now();
    Study::new()
        .run(&["a", "b", "c", "d", "e"], 2)
        .await
        .unwrap();
    assert_eq!(start.elapsed().as_secs(), 3);
}

#[tokio::test(start_paused = true)]
async fn a_step_whose_input_or_agent_has_changed_is_an_error_even_behind_a_mask() {
    let it = Study::new();
    let first = it.run(&["a", "b for x@example.com"], 2).await.unwrap();
    assert_eq!(
        it.run(&["a", "b for x@example.com"], 2).await.unwrap(),
        first
    );
    for changed in [["z", "b for x@example.com"], ["a", "z for x@example.com"]] {
        assert!(it.run(&changed, 2).await.unwrap_err().code() == Code::KeyReused);
    }
    let other = Role::<String, String>::new(Agent::new("join"));
    assert_eq!(
        it.flow
            .step("research.0", &other, &"a".into())
            .await
            .unwrap_err()
            .code(),
        Code::KeyReused
    );
    let flow = it
        .flow
        .clone()
        .context(&serde_json::json!({"plan": "pro"}))
        .unwrap();
    assert_eq!(
        flow.step("research.0", &it.research, &"a".into())
            .await
            .unwrap_err()
            .code(),
        Code::KeyReused
    );
    assert_eq!(it.questions().len(), 3);
}

#[tokio::test]
async fn a_step_that_waits_for_approval_goes_on_once_it_is_given() {
    let it = Scenario::new()
        .agent("triage", |_| Agent::new("triage"))
        .replies("billing", [call("refund"), say("Refunded.")]);
    let (flow, billing) = (
        it.team.workflow(&it.store, "w"),
        Role::<String, String>::new(Agent::new("billing")),
    );
    let task = "Refund it.".to_owned();
    let waiting = flow.step("refund", &billing, &task).await.unwrap_err();
    assert_eq!(
        (waiting.code(), waiting.outcome().unwrap().pending.len()),
        (Code::Unfinished, 1)
    );

    flow.thread("refund").approve().await.unwrap();
    assert_eq!(
        flow.step("refund", &billing, &task).await.unwrap(),
        "Refunded."
    );
    assert_eq!((it.ran().len(), it.callers().len()), (1, 2));
}
