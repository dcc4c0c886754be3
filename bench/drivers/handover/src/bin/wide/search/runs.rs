//! Times stored runs with the index and without it.

use std::time::Duration;

use common::WORK;
use handover::store::{Acquired, Backend, Batch, BoxFuture, Lease, Signal};
use handover::{Agent, Error, Reply, Script, Store, Team, async_trait, new_id};

use crate::measure::measure;

const RUNS_PER_BATCH: usize = 200;

/// The number of runs that a long thread has had before it is timed.
const EARLIER_RUNS: usize = 2000;

/// Prints a row for each kind of run. Both backends are on the same database.
pub async fn report<B: Backend>(open: impl AsyncFn() -> common::Result<B>) -> common::Result<()> {
    let script = Script::from_fn(|_| Ok(Reply::say(&WORK.history_filler))).forgetful();
    let team = Team::builder(script).root(Agent::new("billing")).build()?;
    let indexed = Store::new(open().await?);
    let unindexed = Store::new(WithoutIndex(open().await?));

    for (what, store) in [("with", &indexed), ("without", &unindexed)] {
        let on_new_thread = time_runs(&team, store, || new_id().into()).await?;
        println!("| a run on a new thread, {what} the index | | {on_new_thread:.2} |");

        let id = new_id();
        for _ in 0..EARLIER_RUNS {
            team.thread(store, &id).send(&WORK.question).await?;
        }
        let on_long_thread = time_runs(&team, store, || id.to_string()).await?;
        println!("| a run after {EARLIER_RUNS} others, {what} the index | | {on_long_thread:.2} |");
    }
    Ok(())
}

async fn time_runs(
    team: &Team,
    store: &Store,
    thread_id: impl Fn() -> String,
) -> common::Result<f64> {
    let batch = async || {
        for _ in 0..RUNS_PER_BATCH {
            team.thread(store, &thread_id())
                .send(&WORK.question)
                .await?;
        }
        Ok(())
    };
    Ok(measure(RUNS_PER_BATCH, batch).await?.wall_ms)
}

/// A backend with only its required methods, which is therefore given no words.
struct WithoutIndex<B>(B);

#[async_trait]
impl<B: Backend> Backend for WithoutIndex<B> {
    fn lease_time(&self) -> Duration {
        self.0.lease_time()
    }

    async fn acquire(&self, thread: &str) -> Result<Acquired, Error> {
        self.0.acquire(thread).await
    }

    async fn renew(&self, lease: &Lease) -> Result<Signal, Error> {
        self.0.renew(lease).await
    }

    async fn append(&self, lease: &Lease, batch: Batch) -> Result<Signal, Error> {
        self.0.append(lease, batch).await
    }

    fn release(&self, lease: &Lease) -> BoxFuture<'static, ()> {
        self.0.release(lease)
    }

    async fn read(&self, thread: &str, from: usize) -> Result<Vec<String>, Error> {
        self.0.read(thread, from).await
    }
}
