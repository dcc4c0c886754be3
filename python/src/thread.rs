//! A thread, and what Python can ask of one.

use handover::{CancellationToken, Error, Version};
use pyo3::prelude::*;
use serde::Deserialize;
use serde_json::json;

use crate::bridge::{Answer, Caller, Work};
use crate::runs::{Decide, Listening, NewMessage, set};
use crate::store::Store;
use crate::{json, messages};

/// One conversation of a team.
#[derive(Clone)]
#[pyclass(frozen, module = "handover._native")]
pub struct Thread(Place);

#[derive(Clone)]
enum Place {
    Stored {
        team: handover::Team,
        store: Store,
        id: String,
    },
    Carried(handover::Thread),
}

#[pymethods]
impl Thread {
    /// Starts on a [`Request`], which comes with its [`Terms`] and with what the caller listens to.
    fn perform(&self, caller: Caller, request: String) -> Work {
        let thread = self.clone();
        caller.clone().start(async move |cancel| {
            let (request, terms, listening) = json::read("the options", &request)?;
            thread
                .answer(request, terms, listening, caller, cancel)
                .await
        })
    }
}

impl Thread {
    /// Names a thread in a store.
    pub fn stored(team: handover::Team, store: Store, id: String) -> Self {
        Self(Place::Stored { team, store, id })
    }

    /// Wraps a thread whose log its caller keeps.
    pub fn carried(thread: handover::Thread) -> Self {
        Self(Place::Carried(thread))
    }

    async fn answer(
        &self,
        request: Request,
        terms: Terms,
        listening: Listening,
        caller: Caller,
        cancel: CancellationToken,
    ) -> Result<Answer, Error> {
        let thread = match &self.0 {
            Place::Stored { team, store, id } => team.thread(store.open().await?, id),
            Place::Carried(thread) => thread.clone(),
        };
        let thread = terms.apply(thread);

        match request {
            Request::Send(message) => {
                let run = message.into_run(|message| thread.send(message))?;
                listening.perform(run, caller, cancel).await
            }
            Request::Decide(decision, options) => {
                let run = options.apply(decision.run_on(&thread));
                listening.perform(run, caller, cancel).await
            }
            Request::Resume => listening.perform(thread.resume(), caller, cancel).await,
            Request::Recover => listening.perform(thread.recover(), caller, cancel).await,
            Request::Cancel => listening.perform(thread.cancel(), caller, cancel).await,
            Request::Change(change) => change.apply(&thread).await,
            Request::Read(part) => self.read(part, &thread).await,
        }
    }

    async fn read(&self, part: Part, thread: &handover::Thread) -> Result<Answer, Error> {
        match part {
            Part::Log => Ok(Answer::json(&thread.log().await?)),
            Part::Events { redacted } => {
                let mut events = thread.snapshot().await?.events().to_vec();
                if redacted {
                    events = events.into_iter().map(handover::Event::redacted).collect();
                }
                Ok(Answer::json(&events))
            }
            Part::View { agent } => {
                let view = thread.snapshot().await?.view(&agent);
                Ok(Answer::json(&messages::write_all(&view)))
            }
            Part::Outcome => match thread.snapshot().await?.outcome() {
                Some(outcome) => Ok(outcome.into()),
                None => Ok(Answer::json(&())),
            },
            Part::Snapshot => self.read_snapshot(thread).await,
        }
    }

    async fn read_snapshot(&self, thread: &handover::Thread) -> Result<Answer, Error> {
        let snapshot = thread.snapshot().await?;
        let queued = match &self.0 {
            Place::Stored { store, id, .. } => store.open().await?.queued(id).await?,
            Place::Carried(_) => Vec::new(),
        };

        let queued_texts: Vec<_> = queued.iter().map(|queued| &queued.message.text).collect();
        let pending = snapshot.outcome().map(|outcome| outcome.pending);
        Ok(Answer::json(&json!({
            "status": snapshot.status(),
            "agent": snapshot.agent(),
            "context": snapshot.context(),
            "user": snapshot.user(),
            "holder": snapshot.holder(),
            "pending": pending.unwrap_or_default(),
            "waits_for": snapshot.waits_for(),
            "waiting_since": snapshot.waiting_since(),
            "incidents": snapshot.incidents(),
            "queued": queued_texts,
            "version": snapshot.version(&queued),
        })))
    }
}

/// Who gives a command, and on what conditions.
#[derive(Deserialize)]
struct Terms {
    for_user: Option<String>,
    by_operator: Option<String>,
    once: Option<String>,
    if_unchanged: Option<Version>,
}

impl Terms {
    fn apply(self, mut thread: handover::Thread) -> handover::Thread {
        use handover::Thread;

        thread = set(thread, self.for_user.as_deref(), Thread::for_user);
        thread = set(thread, self.by_operator.as_deref(), Thread::by_operator);
        thread = set(thread, self.once.as_deref(), Thread::once);
        set(thread, self.if_unchanged, Thread::if_unchanged)
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Request {
    Send(Box<NewMessage>),
    Decide(Decision, Decide),
    Resume,
    Recover,
    Cancel,
    Change(Change),
    Read(Part),
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Decision {
    Approve,
    Deny,
    Confirm,
    Decline,
}

impl Decision {
    fn run_on(self, thread: &handover::Thread) -> handover::Run<handover::Deciding> {
        match self {
            Self::Approve => thread.approve(),
            Self::Deny => thread.deny(),
            Self::Confirm => thread.confirm(),
            Self::Decline => thread.decline(),
        }
    }
}

/// What a person does to a thread between runs.
#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Change {
    Reply {
        text: String,
        by: Option<String>,
        then: Option<String>,
    },
    Reassign {
        agent: String,
    },
    Settle {
        incidents: Vec<String>,
        by: Option<String>,
        note: Option<String>,
    },
}

impl Change {
    async fn apply(self, thread: &handover::Thread) -> Result<Answer, Error> {
        match self {
            Self::Reply { text, by, then } => {
                thread
                    .reply_then(text, by.as_deref(), then.as_deref())
                    .await?;
            }
            Self::Reassign { agent } => thread.reassign(&agent).await?,
            Self::Settle {
                incidents,
                by,
                note,
            } => {
                let incidents: Vec<&str> = incidents.iter().map(String::as_str).collect();
                thread
                    .settle(&incidents, by.as_deref(), note.as_deref())
                    .await?;
            }
        }
        Ok(Answer::json(&()))
    }
}

/// What can be read of a thread.
#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Part {
    Log,
    Events { redacted: bool },
    View { agent: String },
    Outcome,
    Snapshot,
}
