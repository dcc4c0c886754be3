//! A value that all the work of a run can read, in whichever task it happens.

use std::any::Any;
use std::sync::Arc;

tokio::task_local! {
    static CURRENT: Option<RunLocal>;
}

/// A `RunLocal` is like a task-local value, but follows a run into the tasks that it starts.
///
/// Use it for something live that belongs to one request, such as a connection to its client. Data
/// belongs in the run's [`Context`](crate::Context), which outlasts a crash.
///
/// ```
/// # use handover::{Agent, Reply, RunLocal, Script, Team};
/// struct RequestId(u32);
///
/// async fn request_id() -> Option<u32> {
///     let id = RunLocal::get::<RequestId>()?;
///     Some(id.0)
/// }
///
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> Result<(), handover::Error> {
/// # let script = Script::new().agent("a", [Reply::call("request_id", "{}"), Reply::say("Done.")]);
/// # let team = Team::builder(script).root(Agent::new("a").tool(request_id)).build()?;
/// let outcome = RunLocal::new(RequestId(7)).scope(team.run("Hi.")).await?;
/// assert_eq!(outcome.steps[0].tool_results[0].output.as_str(), "7");
/// # Ok(())
/// # }
/// ```
#[derive(Clone)]
pub struct RunLocal(Arc<dyn Any + Send + Sync>);

impl RunLocal {
    /// Wraps a value.
    pub fn new(value: impl Any + Send + Sync) -> Self {
        Self(Arc::new(value))
    }

    /// Makes the value the current one for `work`, and for the runs that it awaits or starts.
    pub fn scope<W: IntoFuture>(self, work: W) -> impl Future<Output = W::Output> {
        CURRENT.scope(Some(self), work.into_future())
    }

    /// Returns the current value, if there is one and it is a `T`.
    pub fn get<T: Any + Send + Sync>() -> Option<Arc<T>> {
        let Self(value) = current()?;
        value.downcast().ok()
    }
}

/// Gives the current value to work that is about to become a task of its own.
pub(super) fn inherit<W: Future>(work: W) -> impl Future<Output = W::Output> {
    CURRENT.scope(current(), work)
}

fn current() -> Option<RunLocal> {
    CURRENT.try_get().unwrap_or_default()
}
