//! A store, and what Python can ask of one without a team.

use std::path::PathBuf;
use std::sync::Arc;

use handover::store::{Import, Listing, Order, ReportQuery};
use handover::testing::thread_to_test;
use handover::{CancellationToken, Decider, Error, Name, Status, Timestamp};
use pyo3::prelude::*;
use serde::Deserialize;
use tokio::sync::OnceCell;
use tokio::task::block_in_place;

use crate::bridge::{Answer, Caller, Work};
use crate::json;
use crate::testing::words;

/// A store that opens at its first use. So a program can name one and then fork, as servers do.
#[derive(Clone)]
#[pyclass(frozen, from_py_object, module = "handover._native")]
pub struct Store {
    place: Arc<Place>,
    opened: Arc<OnceCell<handover::Store>>,
}

enum Place {
    Memory,
    Sqlite(PathBuf),
    Postgres(String),
}

#[pymethods]
impl Store {
    #[staticmethod]
    fn memory() -> Self {
        Self::at(Place::Memory)
    }

    #[staticmethod]
    fn sqlite(path: PathBuf) -> Self {
        Self::at(Place::Sqlite(path))
    }

    #[staticmethod]
    fn postgres(url: String) -> Self {
        Self::at(Place::Postgres(url))
    }

    /// Starts on a [`Request`].
    fn perform(&self, caller: Caller, request: String) -> Work {
        let store = self.clone();
        caller.clone().start(async move |cancel| {
            let request: Request = json::read("the request", &request)?;
            request.perform(store.open().await?, &caller, cancel).await
        })
    }
}

impl Store {
    fn at(place: Place) -> Self {
        Self {
            place: Arc::new(place),
            opened: Arc::default(),
        }
    }

    /// Returns the open store. If opening fails, the next use tries again.
    pub async fn open(&self) -> Result<&handover::Store, Error> {
        let open = async || match &*self.place {
            Place::Memory => Ok(handover::Store::memory()),
            Place::Sqlite(path) => block_in_place(|| handover::Store::sqlite(path)),
            Place::Postgres(url) => Box::pin(handover::Store::postgres(url)).await,
        };
        self.opened.get_or_try_init(open).await
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Request {
    Open {},
    List(Conditions),
    Import {
        thread: String,
        text: String,
    },
    Delete {
        thread: String,
    },
    ForgetUser {
        user: String,
    },
    Report {
        since: Option<String>,
        team: Option<Name>,
        limit: Option<usize>,
    },
    ToTest {
        thread: String,
        check_words: bool,
    },
    Follow {
        thread: String,
        after: usize,
        redacted: bool,
    },
}

impl Request {
    async fn perform(
        self,
        store: &handover::Store,
        caller: &Caller,
        cancel: CancellationToken,
    ) -> Result<Answer, Error> {
        match self {
            Self::Open {} => Ok(Answer::json(&())),
            Self::List(conditions) => Ok(Answer::json(&store.page(&conditions.into()).await?)),
            Self::Import { thread, text } => {
                let import = Import::parse(&text)?;
                store.import(&thread, &import.log).await?;
                let omissions: Vec<String> =
                    import.omissions.iter().map(ToString::to_string).collect();
                Ok(Answer::json(&omissions))
            }
            Self::Delete { thread } => Ok(Answer::json(&store.delete(&thread).await?)),
            Self::ForgetUser { user } => Ok(Answer::json(&store.forget_user(&user).await?)),
            Self::Report { since, team, limit } => {
                let query = ReportQuery {
                    since: since.as_deref().map(str::parse).transpose()?,
                    team,
                    threads: None,
                    limit,
                };
                Ok(Answer::json(&store.report(&query).await?))
            }
            Self::ToTest {
                thread,
                check_words,
            } => {
                let test = thread_to_test(store, &thread, words(check_words)).await?;
                Ok(Answer::json(&test))
            }
            Self::Follow {
                thread,
                after,
                redacted,
            } => {
                let mut follower = store.follow(&thread, after).await?;
                while let Some(next) = cancel.run_until_cancelled(follower.next()).await {
                    match next? {
                        Some(event) if redacted => caller.emit(&event.redacted()),
                        Some(event) => caller.emit(&event),
                        None => break,
                    }
                }
                Ok(Answer::json(&()))
            }
        }
    }
}

/// Which threads to list.
#[derive(Deserialize)]
struct Conditions {
    status: Option<Status>,
    user: Option<Name>,
    words: String,
    waits_for: Option<Decider>,
    incidents: bool,
    order: Order,
    after: Option<(Timestamp, Name)>,
    limit: Option<usize>,
}

impl From<Conditions> for Listing {
    fn from(conditions: Conditions) -> Self {
        Self {
            status: conditions.status,
            user: conditions.user,
            words: conditions.words,
            waits_for: conditions.waits_for,
            has_incidents: conditions.incidents,
            order: conditions.order,
            after: conditions.after,
            limit: conditions.limit,
            ..Self::default()
        }
    }
}
