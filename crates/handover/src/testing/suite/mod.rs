//! Runs tests side by side, and says how they did.

mod attempt;
mod checks;
mod judge;
mod junit;
mod results;
mod transcript;

use futures_util::{FutureExt, StreamExt, stream};
use handover_core::{Code, Error};
use tokio_util::sync::CancellationToken;

use self::attempt::Attempt;
pub use self::results::{Failure, Mismatch, Results, TestResult};
use super::file::{Test, join_mistakes};
use crate::model::{Model, Script};
use crate::router::progress_bar;
use crate::team::Team;

/// A `Runner` runs tests on a team.
///
/// The team's models, guardrails, routers and middleware are the real ones. No tool runs unless a
/// test says so, nothing is stored, and no notice is sent.
#[derive(Clone)]
#[must_use]
pub struct Runner {
    team: Team,
    repeat: usize,
    concurrency: usize,
    min_pass_rate: f64,
    judge: Option<Model>,
    cancel: CancellationToken,
}

impl Runner {
    /// Creates a runner that runs each test once.
    pub fn new(team: &Team) -> Self {
        Self {
            team: team.clone(),
            repeat: 1,
            concurrency: 8,
            min_pass_rate: 1.0,
            judge: None,
            cancel: CancellationToken::new(),
        }
    }

    /// Sets how many times each test is run, since a model's replies vary.
    pub fn repeat(mut self, times: usize) -> Self {
        self.repeat = times.max(1);
        self
    }

    /// Sets the share of its runs that each test must pass, from 0 to 1. The default is 1.
    pub fn min_pass_rate(mut self, share: f64) -> Self {
        self.min_pass_rate = share;
        self
    }

    /// Sets how many conversations are under way at once, which is 8 by default.
    pub fn concurrency(mut self, concurrency: usize) -> Self {
        self.concurrency = concurrency.max(1);
        self
    }

    /// Sets the model that decides the `judge` checks. The default is the root's.
    pub fn judge(mut self, model: impl Into<Model>) -> Self {
        self.judge = Some(model.into());
        self
    }

    /// Does what [`judge`](Self::judge) does, given `provider/model` or `script:FILE`.
    ///
    /// It prefers the team's own model of that name, which has its provider's settings and its price.
    pub fn judge_named(self, name: &str) -> Result<Self, Error> {
        if let Some(model) = self.team.model_named(name).cloned() {
            return Ok(self.judge(model));
        }
        match name.strip_prefix("script:") {
            Some(path) => Ok(self.judge(Script::from_file(path)?)),
            None => Ok(self.judge(Model::named(name)?)),
        }
    }

    /// Stops when the token is cancelled. The results are then those of the runs that had ended.
    pub fn cancel_on(mut self, token: CancellationToken) -> Self {
        self.cancel = token;
        self
    }

    /// Runs the tests, with a progress bar if standard error is a terminal.
    ///
    /// A test that fails is no error: look at [`Results::passed`].
    ///
    /// # Errors
    ///
    /// Fails if there are no tests, if one names an agent, a tool or a guardrail that the team does
    /// not have, or if a model's key is missing or refused.
    pub async fn run(&self, tests: &[Test]) -> Result<Results, Error> {
        if tests.is_empty() {
            let hint = "give at least one";
            return Err(Error::new(Code::InvalidInput, "there are no tests", hint));
        }

        let mut results = Results::of(tests);
        let running = self.run_into(&mut results, tests);
        if let Some(result) = self.cancel.run_until_cancelled(running).await {
            result?;
        }
        results.conclude(self.repeat, self.min_pass_rate);
        Ok(results)
    }

    async fn run_into(&self, results: &mut Results, tests: &[Test]) -> Result<(), Error> {
        let mut unseen_tools = Vec::new();
        let mut mistakes = Vec::new();
        for test in tests {
            match test.check_names(&self.team).await {
                Ok(unseen) => unseen_tools.push(unseen),
                Err(error) if error.code() == Code::InvalidInput => mistakes.push(error),
                Err(error) => return Err(error),
            }
        }
        join_mistakes(mistakes)?;
        self.team.prepare().await;

        let runs = tests.len().saturating_mul(self.repeat);
        let bar = progress_bar(runs as u64, "testing", "{pos}/{len}");
        let mut attempts = stream::iter(0..runs)
            .map(|number| {
                let index = number % tests.len();
                let attempt = Attempt::run(self, &tests[index], &unseen_tools[index]);
                attempt.map(move |attempt| (index, attempt)).boxed()
            })
            .buffer_unordered(self.concurrency);

        while let Some((index, attempt)) = attempts.next().await {
            results.tests[index].add(attempt?);
            bar.inc(1);
            // Scripted models never wait, and would keep a signal from being noticed.
            tokio::task::yield_now().await;
        }
        Ok(())
    }

    fn judge_model(&self) -> Option<&Model> {
        self.judge.as_ref().or(self.team.models(0).first())
    }
}
