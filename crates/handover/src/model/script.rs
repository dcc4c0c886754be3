//! A model that says what it was told to, for tests and demonstrations.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;

use async_trait::async_trait;
use handover_core::{Code, Error, ModelError, Name, Reply};
use parking_lot::Mutex;

use super::{Complete, Deltas, Model, Request};

type Responder = dyn Fn(&Request<'_>) -> Result<Reply, ModelError> + Send + Sync;

/// A scripted model, for your own tests. Steps, events and traces mark its replies as scripted.
///
/// Clones share their state, so keep one to look at the requests afterwards.
///
/// ```
/// # use handover::{Agent, Reply, Script, Team};
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> Result<(), handover::Error> {
/// let script = Script::new().agent("triage", [Reply::transfer("billing")]).agent("billing", [Reply::say("Done.")]);
/// let team = Team::builder(script.clone())
///     .root(Agent::new("triage").handoff("billing"))
///     .agent(Agent::new("billing"))
///     .build()?;
/// team.run("Refund me.").await?;
/// assert_eq!(script.requests()[1].question(), "Refund me.");
/// # Ok(())
/// # }
/// ```
#[derive(Clone, Default)]
pub struct Script {
    queues: Arc<Mutex<HashMap<Name, VecDeque<Reply>>>>,
    responder: Option<Arc<Responder>>,
    requests: Option<Arc<Mutex<Vec<Request<'static>>>>>,
}

impl Script {
    /// A script with no replies yet. It keeps the requests that it gets.
    pub fn new() -> Self {
        Self {
            requests: Some(Arc::default()),
            ..Self::default()
        }
    }

    /// A script that works each reply out from the request. It keeps the requests that it gets.
    pub fn from_fn(
        respond: impl Fn(&Request<'_>) -> Result<Reply, ModelError> + Send + Sync + 'static,
    ) -> Self {
        Self {
            responder: Some(Arc::new(respond)),
            ..Self::new()
        }
    }

    /// Stops keeping requests, for a script that serves without end.
    #[must_use]
    pub fn forgetful(self) -> Self {
        Self {
            requests: None,
            ..self
        }
    }

    /// Adds replies that an agent gives, in this order.
    #[must_use]
    pub fn agent(self, agent: &str, replies: impl IntoIterator<Item = Reply>) -> Self {
        self.queues
            .lock()
            .entry(agent.into())
            .or_default()
            .extend(replies);
        self
    }

    /// The requests so far.
    pub fn requests(&self) -> Vec<Request<'static>> {
        self.requests
            .as_ref()
            .map(|requests| requests.lock().clone())
            .unwrap_or_default()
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
        let queued = self
            .queues
            .lock()
            .get_mut(&request.agent)
            .and_then(VecDeque::pop_front);
        let reply = match (queued, &self.responder) {
            (Some(reply), _) => reply,
            (None, Some(respond)) => respond(request)?,
            (None, None) => {
                let message = format!("the script has no reply left for `{}`", request.agent);
                return Err(
                    Error::new(Code::Provider, message, "add one with `Script::agent`").into(),
                );
            }
        };
        reply
            .message
            .text
            .split_inclusive(' ')
            .for_each(|word| deltas.push(word));
        Ok(Reply {
            scripted: true,
            ..reply
        })
    }
}

impl From<Script> for Model {
    fn from(script: Script) -> Self {
        Self::custom("script", script)
    }
}
