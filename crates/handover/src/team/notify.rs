//! Tells a URL that a thread needs someone.
//!
//! A notice is stored together with the records that cause it, and is removed once it has been
//! delivered. So no crash can lose one.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use handover_core::{
    Code, Context, Decider, Entry, Error, Record, Status, ThreadState, Timestamp, UserMessage,
};
use hyper::header::{CONTENT_TYPE, HeaderValue};
use serde_json::json;

use crate::plumbing::backoff::Backoff;
use crate::plumbing::http::{Endpoint, Headers, SendError};
use crate::plumbing::id::new_id;
use crate::store::{Notice, Store};
use crate::team::Team;

const TIMEOUT: Duration = Duration::from_secs(10);

/// How long other processes leave a notice alone once this one has claimed it.
const CLAIM_TIME: Duration = Duration::from_secs(15);

/// The most notices that are delivered side by side.
const BATCH_SIZE: usize = 64;

const BACKOFF: Backoff = Backoff::new(Duration::from_secs(1), Duration::from_mins(5));

/// A `Notify` is a URL that is told whenever a stored thread needs a person.
///
/// That is when it waits for an approval, is with a person, or has a new [incident](crate::Incident).
/// Each notice is a JSON POST, and is sent at least once. A server delivers notices by itself.
/// Without one, call [`Team::send_notices`].
#[derive(Clone)]
pub struct Notify {
    endpoint: Arc<Endpoint>,
    headers: Headers,
}

impl Notify {
    /// Has notices sent to this URL, with these headers.
    pub fn url(url: &str, headers: Headers) -> Result<Self, Error> {
        let endpoint = Arc::new(Endpoint::parse(url)?);
        Ok(Self { endpoint, headers })
    }

    pub(super) fn secret_variables(&self) -> impl Iterator<Item = String> {
        self.headers.variables().map(String::from)
    }

    /// Posts a notice, and then removes it from the store or sets the time of its next try.
    async fn deliver(&self, notice: Notice, store: &Store) -> Result<(), Error> {
        let result = self.post(notice.body).await;
        let retry_in = match result {
            Ok(()) => None,
            Err(_) => Some(BACKOFF.pause_after(notice.tries)),
        };
        store.settle_notice(notice.id, retry_in).await?;
        result
    }

    async fn post(&self, body: String) -> Result<(), Error> {
        let mut headers = self.headers.resolve(&Context::default())?;
        headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));

        let request = self.endpoint.post(headers, body.into());
        let why = match tokio::time::timeout(TIMEOUT, request).await {
            Ok(Ok(response)) if response.status().is_success() => return Ok(()),
            Ok(Ok(response)) => format!("it answered {}", response.status()),
            Ok(Err(SendError::Unreachable(why) | SendError::Lost(why))) => why.to_string(),
            Err(_elapsed) => format!("it did not answer in {TIMEOUT:?}"),
        };
        Err(Error::new(
            Code::Unavailable,
            format!("{} could not be notified: {why}", self.endpoint.origin()),
            "check `notify`; the notice is kept, and a server tries it again",
        ))
    }
}

impl Team {
    /// Delivers the notices that are due, if the team has a [`Notify`].
    ///
    /// # Errors
    ///
    /// Returns the first failure. A notice that failed is kept for a later call.
    pub async fn send_notices(&self, store: &Store) -> Result<(), Error> {
        let Some(notify) = &self.inner.builder.notify else {
            return Ok(());
        };
        loop {
            let due = store
                .claim_notices(self.name(), BATCH_SIZE, CLAIM_TIME)
                .await?;
            let is_last_batch = due.len() < BATCH_SIZE;

            let deliveries = due.into_iter().map(|notice| notify.deliver(notice, store));
            for result in join_all(deliveries).await {
                result?;
            }
            if is_last_batch {
                return Ok(());
            }
        }
    }

    /// Returns the notice to store with these records, if they call for one.
    pub(crate) fn notice(
        &self,
        id: &str,
        thread: &ThreadState,
        records: &[Record],
    ) -> Option<String> {
        self.inner.builder.notify.as_ref()?;

        let is_with_human = thread.status() == Some(Status::WithHuman);
        let is_waiting = is_with_human || thread.waits_for() == Some(Decider::Operator);
        let calls_for_notice = |record: &&Record| {
            // A person's own reply leaves the thread with that person, and needs no notice.
            let has_stopped = matches!(record.entry, Entry::RunFinished { .. } | Entry::Moved(_));
            let has_new_incident =
                record.entry.may_raise_an_incident() && !thread.incidents().is_empty();
            (is_waiting && has_stopped) || has_new_incident
        };
        let cause = records.iter().rfind(calls_for_notice)?;
        self.write_notice(id, thread, thread.last_message(), cause.at)
    }

    /// Returns a notice of where a thread stands, with the last thing that its user wrote.
    ///
    /// There is none if the team has no one to notify.
    pub(crate) fn write_notice(
        &self,
        id: &str,
        thread: &ThreadState,
        message: Option<&UserMessage>,
        at: Timestamp,
    ) -> Option<String> {
        self.inner.builder.notify.as_ref()?;

        let notice = json!({
            "id": new_id(),
            "team": self.name(),
            "thread": id,
            "status": thread.status(),
            "agent": thread.active(),
            "message": message.map(|message| &message.text),
            "pending": thread.pending(),
            "incidents": thread.incidents(),
            "at": at,
        });
        Some(notice.to_string())
    }
}
