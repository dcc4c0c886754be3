//! Conversation tests and replays, as Python asks for them.

use std::fmt::Display;
use std::path::PathBuf;

use handover::store::Since;
use handover::testing::{Replay, Runner, Test, Words};
use handover::{CancellationToken, Error, Store, Team};
use serde::{Deserialize, Serialize};

use crate::bridge::Answer;

/// Which tests to run, and how. A setting that is left out keeps the engine's default.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Tests {
    paths: Vec<PathBuf>,
    repeat: Option<usize>,
    min_pass_rate: Option<f64>,
    concurrency: Option<usize>,
    judge_model: Option<String>,
}

impl Tests {
    /// Runs the tests on a team.
    pub async fn perform(self, team: &Team, cancel: CancellationToken) -> Result<Answer, Error> {
        let tests = Test::find(&self.paths)?;

        let mut runner = Runner::new(team).cancel_on(cancel);
        if let Some(times) = self.repeat {
            runner = runner.repeat(times);
        }
        if let Some(share) = self.min_pass_rate {
            runner = runner.min_pass_rate(share);
        }
        if let Some(concurrency) = self.concurrency {
            runner = runner.concurrency(concurrency);
        }
        if let Some(name) = &self.judge_model {
            runner = runner.judge_named(name)?;
        }

        Ok(with_text(&runner.run(&tests).await?))
    }
}

/// Which stored messages to try again, and how.
#[derive(Deserialize)]
pub struct Messages {
    since: Option<String>,
    threads: Vec<String>,
    recorded_by: Option<String>,
    limit: Option<usize>,
    check_words: bool,
    concurrency: Option<usize>,
}

impl Messages {
    /// Replays the messages on a team.
    pub async fn perform(
        self,
        team: &Team,
        store: &Store,
        cancel: CancellationToken,
    ) -> Result<Answer, Error> {
        let mut replay = Replay::new(team, store)
            .words(words(self.check_words))
            .cancel_on(cancel);
        if let Some(start) = &self.since {
            replay = replay.since(start.parse::<Since>()?);
        }
        for thread in &self.threads {
            replay = replay.thread(thread);
        }
        if let Some(name) = &self.recorded_by {
            replay = replay.recorded_by(name);
        }
        if let Some(limit) = self.limit {
            replay = replay.limit(limit);
        }
        if let Some(concurrency) = self.concurrency {
            replay = replay.concurrency(concurrency);
        }

        let plan = replay.plan().await?;
        // A router that learns is tried as a server on this store would have it.
        team.learn(store).await?;
        Ok(with_text(&plan.run().await?))
    }
}

/// Returns what becomes of the wording of recorded answers.
pub fn words(is_checked: bool) -> Words {
    if is_checked {
        Words::Checked
    } else {
        Words::Shown
    }
}

/// Pairs a result's data with the text that the command prints of it.
fn with_text(result: &(impl Serialize + Display)) -> Answer {
    Answer::json(&(result, result.to_string()))
}
