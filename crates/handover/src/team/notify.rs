//! Telling a URL that a thread needs someone.
//!
//! A notice is stored with the records that cause it and removed once it is delivered, so no crash can lose one.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use handover_core::{Code, Context, Entry, Error, Record, Status, ThreadState};
use hyper::header::{CONTENT_TYPE, HeaderValue};
use serde_json::json;

use crate::plumbing::http::{Endpoint, SendError};
use crate::store::Notice;
use crate::{Headers, Store, Team};

const TIMEOUT: Duration = Duration::from_secs(10);
const AT_ONCE: usize = 64;
/// The wait after a failure doubles from a second up to this.
const LONGEST_WAIT: Duration = Duration::from_secs(300);

/// A URL that is sent a JSON POST, at least once, whenever a stored thread needs an approval or a person. A server
/// delivers these by itself; without one, call [`Team::send_notices`].
#[derive(Clone)]
pub struct Notify(Arc<(Endpoint, Headers)>);

impl Notify {
    /// Notices go to this URL, with these headers.
    pub fn url(url: &str, headers: Headers) -> Result<Self, Error> {
        Ok(Self(Arc::new((Endpoint::parse(url)?, headers))))
    }

    pub(crate) fn variables(&self) -> impl Iterator<Item = String> {
        self.0.1.variables().map(String::from)
    }

    async fn post(&self, body: String) -> Result<(), Error> {
        let (endpoint, mut headers) = (&self.0.0, self.0.1.resolve(&Context::default())?);
        headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
        let why = match tokio::time::timeout(TIMEOUT, endpoint.post(headers, body.into())).await {
            Ok(Ok(response)) if response.status().is_success() => return Ok(()),
            Ok(Ok(response)) => format!("it answered {}", response.status()),
            Ok(Err(SendError::Unreachable(why) | SendError::Lost(why))) => why.to_string(),
            Err(_) => format!("it did not answer in {TIMEOUT:?}"),
        };
        let message = format!("{} could not be notified: {why}", endpoint.origin());
        Err(Error::new(
            Code::Unavailable,
            message,
            "check `notify`; the notice is kept, and a server tries it again",
        ))
    }

    async fn deliver(
        &self,
        Notice { id, body, tries }: Notice,
        store: &Store,
    ) -> Result<(), Error> {
        let result = self.post(body).await;
        let wait =
            Duration::from_secs(2_u64.saturating_pow(tries.saturating_sub(1))).min(LONGEST_WAIT);
        store
            .backend()
            .settle_notice(id, result.is_err().then_some(wait))
            .await
            .and(result)
    }
}

impl Team {
    /// Delivers the notices that are due, if the team has a [`Notify`]. One that fails is kept for a later call.
    pub async fn send_notices(&self, store: &Store) -> Result<(), Error> {
        let Some(notify) = &self.0.source.notify else {
            return Ok(());
        };
        loop {
            let due = store
                .backend()
                .claim_notices(AT_ONCE, TIMEOUT * 3 / 2)
                .await?;
            let are_all = due.len() < AT_ONCE;
            let results =
                join_all(due.into_iter().map(|notice| notify.deliver(notice, store))).await;
            results.into_iter().collect::<Result<(), _>>()?;
            if are_all {
                return Ok(());
            }
        }
    }

    /// The notice to store with the last records of a command, if they leave the thread waiting.
    pub(crate) fn notice(
        &self,
        id: &str,
        thread: &ThreadState,
        records: &[Record],
    ) -> Option<String> {
        self.0.source.notify.as_ref()?;
        let cause = records
            .iter()
            .rfind(|it| matches!(it.entry, Entry::RunFinished { .. } | Entry::Moved(_)))?;
        let status = thread
            .status()
            .filter(|status| matches!(status, Status::Suspended | Status::WithHuman))?;
        let (agent, pending) = (thread.active(), thread.pending());
        let notice = json!({
            "id": crate::plumbing::id::new_id(), "thread": id, "status": status, "agent": agent, "pending": pending, "at": cause.at,
        });
        Some(notice.to_string())
    }
}
