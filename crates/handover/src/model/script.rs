//! A model that gives prepared replies, for tests and demonstrations.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;

use async_trait::async_trait;
use handover_core::{Code, Error, ModelError, Name, Reply};
use parking_lot::Mutex;

use super::{Complete, Deltas, Model, Request};

/// A function that works out a reply from a request.
type Responder = dyn Fn(&Request<'_>) -> Result<Reply, ModelError> + Send + Sync;

/// A `Script` is a model that gives prepared replies, for your own tests.
///
/// Steps, events and traces mark its replies as scripted. Clones share their state, so keep one to
/// look at the requests afterwards.
///
/// ```
/// # use handover::{Agent, Reply, Script, Team};
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> Result<(), handover::Error> {
/// let script = Script::new()
///     .agent("triage", [Reply::transfer("billing")])
///     .agent("billing", [Reply::say("Done.")]);
/// let team = Team::builder(script.clone())
///     .root(Agent::new("triage").handoff("billing"))
///     .agent(Agent::new("billing"))
///     .build()?;
///
/// team.run("Refund me.").await?;
///
/// assert_eq!(script.requests()[1].question(), "Refund me.");
/// # Ok(())
/// # }
/// ```
#[derive(Clone, Default)]
pub struct Script {
    /// The replies that each agent has yet to give.
    queues: Arc<Mutex<HashMap<Name, VecDeque<Reply>>>>,
    /// The function that answers for an agent whose queue is empty.
    responder: Option<Arc<Responder>>,
    /// The requests so far, if the script keeps them.
    requests: Option<Arc<Mutex<Vec<Request<'static>>>>>,
}

impl Script {
    /// Creates a script that has no replies yet, and that keeps the requests it gets.
    pub fn new() -> Self {
        Self {
            requests: Some(Arc::default()),
            ..Self::default()
        }
    }

    /// Creates a script that works out each reply from its request, and that keeps the requests.
    pub fn from_fn(
        respond: impl Fn(&Request<'_>) -> Result<Reply, ModelError> + Send + Sync + 'static,
    ) -> Self {
        Self {
            responder: Some(Arc::new(respond)),
            ..Self::new()
        }
    }

    /// Stops keeping requests, which would fill the memory of a program that serves without end.
    #[must_use]
    pub fn forgetful(mut self) -> Self {
        self.requests = None;
        self
    }

    /// Adds replies that an agent gives, in this order.
    #[must_use]
    pub fn agent(self, agent: &str, replies: impl IntoIterator<Item = Reply>) -> Self {
        let mut queues = self.queues.lock();
        queues.entry(agent.into()).or_default().extend(replies);
        drop(queues);
        self
    }

    /// Returns the requests that the script has got so far.
    pub fn requests(&self) -> Vec<Request<'static>> {
        match &self.requests {
            Some(requests) => requests.lock().clone(),
            None => Vec::new(),
        }
    }

    fn next_reply(&self, request: &Request<'_>) -> Result<Reply, ModelError> {
        if let Some(reply) = self.take_queued(&request.agent) {
            return Ok(reply);
        }
        if let Some(respond) = &self.responder {
            return respond(request);
        }

        let error = Error::new(
            Code::Provider,
            format!("the script has no reply left for `{}`", request.agent),
            "give that agent another reply",
        );
        Err(error.into())
    }

    fn take_queued(&self, agent: &Name) -> Option<Reply> {
        self.queues.lock().get_mut(agent)?.pop_front()
    }
}

#[async_trait]
impl Complete for Script {
    async fn complete(
        &self,
        request: &Request<'_>,
        deltas: &Deltas<'_>,
    ) -> Result<Reply, ModelError> {
        if let Some(requests) = &self.requests {
            requests.lock().push(request.to_owned());
        }

        let mut reply = self.next_reply(request)?;
        reply.scripted = true;
        for word in reply.message.text.split_inclusive(' ') {
            deltas.push(word);
        }
        Ok(reply)
    }
}

impl From<Script> for Model {
    fn from(script: Script) -> Self {
        Self::custom("script", script)
    }
}
