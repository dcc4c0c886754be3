//! A driver's command line, and the measurement that it asks for.

use std::cell::RefCell;
use std::ops::Range;
use std::rc::Rc;
use std::time::Instant;

use serde::Deserialize;
use serde_json::json;
use tokio::task::{JoinSet, LocalSet};

use crate::{Result, Usage, WORK};

/// A driver exits with this status if its library has no feature for the scenario.
const UNSUPPORTED_STATUS: i32 = 3;

/// A driver does one warm-up run for this many timed runs.
const RUNS_PER_WARM_UP: usize = 5;

/// A `Scenario` is one way to run the workload.
#[derive(Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Scenario {
    /// One run at a time, with no store.
    Short,
    /// Each run starts with many earlier messages.
    Long,
    /// All replies are streamed.
    Stream,
    /// Many runs at once, against a slow model.
    Concurrent,
    /// Many streamed runs at once over TLS, whose deltas come one at a time.
    Live,
    /// Each run is kept in the library's own SQLite store.
    Stored,
    /// A single run, timed from the start of the process.
    Cold,
}

impl Scenario {
    /// Returns whether the replies are streamed.
    pub fn is_streamed(self) -> bool {
        matches!(self, Self::Stream | Self::Live)
    }
}

/// The author of an earlier message.
#[derive(Clone, Copy)]
pub enum Role {
    /// The user wrote the message.
    User,
    /// A model wrote the message.
    Assistant,
}

/// `Args` holds a driver's command line.
pub struct Args {
    /// The URL of the mock.
    pub base_url: String,
    /// The scenario to run.
    pub scenario: Scenario,
    /// The number of timed runs.
    runs: usize,
    /// The number of runs that are under way at once.
    concurrency: usize,
}

impl Args {
    /// Reads the command line. Exits with status 3 if it names a scenario in `unsupported`.
    pub fn parse(unsupported: &[Scenario]) -> Result<Self> {
        let scenario = serde_json::from_value(flag_value("--scenario")?.into())?;
        if unsupported.contains(&scenario) {
            std::process::exit(UNSUPPORTED_STATUS);
        }

        Ok(Self {
            base_url: flag_value("--base-url")?,
            scenario,
            runs: flag_value("--runs")?.parse()?,
            concurrency: flag_value("--concurrency")?.parse()?,
        })
    }

    /// Returns the number of all runs, the warm-up included.
    pub fn total_runs(&self) -> usize {
        self.warm_up_runs() + self.runs
    }

    fn warm_up_runs(&self) -> usize {
        self.runs / RUNS_PER_WARM_UP
    }

    /// Returns the earlier messages, each made by `message` from its role and its text.
    ///
    /// Only [`Scenario::Long`] has any.
    pub fn history<M>(&self, message: impl Fn(Role, String) -> M) -> Vec<M> {
        if self.scenario != Scenario::Long {
            return Vec::new();
        }

        let mut history = Vec::new();
        let roles = [Role::User, Role::Assistant].into_iter().cycle();
        for (index, role) in roles.take(WORK.history_messages).enumerate() {
            let text = format!("{} {index:03} {}", WORK.history_mark, WORK.history_filler);
            history.push(message(role, text));
        }
        history
    }

    /// Warms up, times the runs and prints the result line.
    ///
    /// `run` does one run. It is given the run's number, which is below [`Args::total_runs`].
    pub async fn measure(&self, run: impl AsyncFn(usize) -> Result<()> + 'static) -> Result<()> {
        let run = Rc::new(run);
        self.run_batch(&run, 0..self.warm_up_runs()).await?;

        let timed = self.warm_up_runs()..self.total_runs();
        let cpu_ms_before = Usage::of_self().cpu_ms;
        let start = Instant::now();
        self.run_batch(&run, timed).await?;
        let wall_ms = start.elapsed().as_secs_f64() * 1e3;
        let cpu_ms = Usage::of_self().cpu_ms - cpu_ms_before;

        let result = json!({"runs": self.runs, "cpu_ms": cpu_ms, "wall_ms": wall_ms});
        println!("{result}");
        Ok(())
    }

    /// Does one run for each number, on `concurrency` tasks of this thread.
    async fn run_batch<F>(&self, run: &Rc<F>, numbers: Range<usize>) -> Result<()>
    where
        F: AsyncFn(usize) -> Result<()> + 'static,
    {
        let worker_count = self.concurrency.min(numbers.len());
        let queue = Rc::new(RefCell::new(numbers));

        let local = LocalSet::new();
        let mut workers = JoinSet::new();
        for _ in 0..worker_count {
            workers.spawn_local_on(work(Rc::clone(run), Rc::clone(&queue)), &local);
        }

        let results = local.run_until(workers.join_all()).await;
        results.into_iter().collect()
    }
}

/// Takes numbers from a shared queue and does their runs, until the queue is empty.
async fn work<F>(run: Rc<F>, queue: Rc<RefCell<Range<usize>>>) -> Result<()>
where
    F: AsyncFn(usize) -> Result<()>,
{
    loop {
        let Some(number) = queue.borrow_mut().next() else {
            return Ok(());
        };
        run(number).await?;
    }
}

/// Returns the argument that follows the flag `name` on the command line.
fn flag_value(name: &str) -> Result<String> {
    let mut from_flag = std::env::args().skip_while(|argument| argument != name);
    match from_flag.nth(1) {
        Some(value) => Ok(value),
        None => Err(format!("missing {name}").into()),
    }
}
