//! The runs of a stored thread, by the idempotency keys that chat clients' messages were given.

use handover::store::{QueuedMessage, Snapshot};
use handover::{
    Code, Decider, Effects, Error, Name, Outcome, RunSummary, Status, Store, UserMessage,
};

use crate::extract::ApiRequest;

/// The runs that a thread had when it was read. A thread that does not exist has none.
#[derive(Default)]
pub(super) struct ThreadRuns {
    id: Name,
    snapshot: Option<Snapshot>,
    runs: Vec<RunSummary>,
    /// The messages that wait for their turn, if those were read.
    queued: Vec<QueuedMessage>,
}

impl ThreadRuns {
    /// Reads a thread whoever it belongs to. If its id comes from a client, check that first.
    pub async fn read(store: &Store, thread: &str) -> Result<Self, Error> {
        Self::of(thread, store.snapshot(thread).await)
    }

    /// Does what [`Self::read`] does, and reads the messages that wait to become runs.
    pub async fn read_with_queue(store: &Store, thread: &str) -> Result<Self, Error> {
        // A message moves from the queue to the log, so in this order none is missed.
        let queued = store.queued(thread).await?;
        let mut runs = Self::read(store, thread).await?;
        runs.queued = queued;
        Ok(runs)
    }

    /// Reads a thread that a request names, with its queue. To a customer, another's has no runs.
    pub async fn read_named(request: &ApiRequest, thread: &str) -> Result<Self, Error> {
        let queued = request.state.store.queued(thread).await?;
        let mut runs = Self::of(thread, request.snapshot(thread).await)?;

        // A message may wait behind a first one that is still at its guardrails, and has no owner yet.
        if runs.snapshot.is_some() || request.caller.identity.customer_id().is_none() {
            runs.queued = queued;
        }
        Ok(runs)
    }

    fn of(thread: &str, snapshot: Result<Snapshot, Error>) -> Result<Self, Error> {
        let snapshot = match snapshot {
            Ok(snapshot) => snapshot,
            Err(error) if error.code() == Code::UnknownThread => return Ok(Self::default()),
            Err(error) => return Err(error),
        };
        Ok(Self {
            id: thread.into(),
            runs: snapshot.runs(),
            snapshot: Some(snapshot),
            queued: Vec::new(),
        })
    }

    pub fn snapshot(&self) -> Option<&Snapshot> {
        self.snapshot.as_ref()
    }

    pub fn queued(&self) -> &[QueuedMessage] {
        &self.queued
    }

    /// Returns the runs in their order, without those that were replaced.
    pub fn all(&self) -> &[RunSummary] {
        &self.runs
    }

    /// Returns the run that the message with this key began or joined.
    pub fn with_key(&self, key: &Name) -> Option<&RunSummary> {
        self.runs.iter().rfind(|run| has_key(run, key))
    }

    /// Returns whether the message with this key joined a run, or confirmed its calls.
    pub fn has_joined(&self, key: &Name) -> bool {
        self.with_key(key)
            .is_some_and(|run| run.key.as_ref() != Some(key))
    }

    /// Returns whether the thread has asked its user to confirm a call.
    pub fn asks_user(&self) -> bool {
        self.snapshot.as_ref().and_then(Snapshot::waits_for) == Some(Decider::User)
    }

    /// Returns the keys of the thread's messages in their order, the queued ones last.
    pub fn keys(&self) -> impl DoubleEndedIterator<Item = Option<&Name>> {
        // A run whose guardrails gave no verdict has neither a key nor a message.
        let has_message =
            |run: &&RunSummary| run.key.is_some() || run.message != UserMessage::default();
        let of_runs = self.runs.iter().filter(has_message).flat_map(keys_of);
        let of_queue = self.queued.iter().map(|message| &message.key);
        of_runs.chain(of_queue).map(Option::as_ref)
    }

    /// Returns whether the thread has the message with this key, and a later one too.
    pub fn has_message_after(&self, key: &Name) -> bool {
        let mut keys = self.keys();
        keys.next_back() != Some(Some(key)) && keys.any(|other| other == Some(key))
    }

    pub fn is_queued(&self, key: &Name) -> bool {
        let mut queued = self.queued.iter();
        queued.any(|message| message.key.as_ref() == Some(key))
    }

    pub fn is_running(&self) -> bool {
        self.status() == Some(Status::Running)
    }

    /// Returns the suspended run's outcome, if the message with this key is its own or is behind it.
    pub fn approval_awaited_by(&self, key: &Name) -> Option<Outcome> {
        let is_waiting = has_key(self.runs.last()?, key) || self.is_queued(key);
        if !is_waiting || self.status() != Some(Status::Suspended) {
            return None;
        }
        let mut outcome = self.snapshot.as_ref()?.outcome()?;
        outcome.thread = Some(self.id.clone());
        Some(outcome)
    }

    /// Returns the effects of the calls that the run with this key made itself.
    pub fn effects_of(&self, key: &Name) -> Effects {
        match (&self.snapshot, self.with_key(key)) {
            (Some(snapshot), Some(run)) => snapshot.effects_of(&run.id),
            _ => Effects::default(),
        }
    }

    /// Returns the effects of the calls that the run with this key, and all later ones, made.
    pub fn effects_since(&self, key: &Name) -> Effects {
        let mut effects = Effects::default();
        if let Some(snapshot) = &self.snapshot {
            let is_earlier = |run: &&RunSummary| !has_key(run, key);
            for run in self.runs.iter().skip_while(is_earlier) {
                effects.merge(snapshot.effects_of(&run.id));
            }
        }
        effects
    }

    fn status(&self) -> Option<Status> {
        self.snapshot.as_ref()?.status()
    }
}

/// Returns the keys of the message that began a run, and of those that joined it.
pub(super) fn keys_of(run: &RunSummary) -> impl DoubleEndedIterator<Item = &Option<Name>> {
    let joined = run.joined.iter().map(|message| &message.key);
    std::iter::once(&run.key).chain(joined)
}

fn has_key(run: &RunSummary, key: &Name) -> bool {
    keys_of(run).any(|other| other.as_ref() == Some(key))
}
