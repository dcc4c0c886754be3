//! Gathers the tallies that a report is made of.
//!
//! A command stores the tallies of its runs with its last append, as it does its words, and the
//! same catching up makes good what is missing. If a backend keeps no tallies, its logs are read.

use futures_util::{StreamExt, TryStreamExt, stream};
use handover_core::{Code, Error, Name, Record, Report, ReportBuilder, Since, Tally, ThreadState};
use lru::LruCache;
use parking_lot::Mutex;

use super::backend::is_missing_method;
use super::threads::check_id;
use super::{Listing, Store};
use crate::plumbing::clock::now;

const DEFAULT_LIMIT: usize = 20;

/// The most conversations that a report can be asked to list of each kind.
pub const MAX_REPORT_LIMIT: usize = 1000;

/// How many logs are read at once, from a backend that keeps no tallies.
const READ_AT_ONCE: usize = 8;

/// The most ids that are remembered for a backend that cannot list its threads.
const MAX_WRITTEN_THREADS: usize = 100_000;

/// A `ReportQuery` says what [`Store::report`] covers. The default covers all runs.
#[derive(Clone, Debug, Default)]
pub struct ReportQuery {
    /// Covers only the runs that began since then.
    pub since: Option<Since>,
    /// Covers only the threads whose [`Summary::team`](super::Summary::team) is this one, and those
    /// that have none.
    pub team: Option<Name>,
    /// Covers exactly these threads, whatever their team, and reads their whole logs.
    pub threads: Option<Vec<Name>>,
    /// Lists at most this many conversations of each kind. The default is 20.
    pub limit: Option<usize>,
}

impl Store {
    /// Says what the stored runs did: by agent, by day and by version of the team.
    ///
    /// A run that is at work may count only once it has stopped. Of a backend that cannot
    /// [list](super::Backend::list), this covers [`ReportQuery::threads`], or else the threads that
    /// this store has written to since it was opened.
    pub async fn report(&self, query: &ReportQuery) -> Result<Report, Error> {
        query.validate()?;
        let since = query.since.map(|since| since.resolve(now()));
        let mut builder = ReportBuilder::new(since, query.limit.unwrap_or(DEFAULT_LIMIT));
        let team = query.team.as_deref();

        if let Some(threads) = &query.threads {
            self.add_logs(threads.clone(), &mut builder).await?;
            return Ok(builder.finish());
        }

        self.update_index().await?;
        match self.inner.backend.add_tallies(team, &mut builder).await {
            Ok(()) => Ok(builder.finish()),
            Err(error) if is_missing_method(&error) => self.report_from_logs(query, builder).await,
            Err(error) => Err(error),
        }
    }

    async fn report_from_logs(
        &self,
        query: &ReportQuery,
        mut builder: ReportBuilder,
    ) -> Result<Report, Error> {
        let listing = Listing {
            team: query.team.clone(),
            ..Listing::default()
        };
        let (threads, is_partial) = match self.inner.backend.list(&listing).await {
            Ok(listed) => (listed.into_iter().map(|thread| thread.id).collect(), false),
            Err(error) if is_missing_method(&error) => {
                (self.inner.written.of_team(query.team.as_ref()), true)
            }
            Err(error) => return Err(error),
        };

        self.add_logs(threads, &mut builder).await?;
        let mut report = builder.finish();
        report.partial = is_partial;
        Ok(report)
    }

    async fn add_logs(
        &self,
        mut threads: Vec<Name>,
        builder: &mut ReportBuilder,
    ) -> Result<(), Error> {
        threads.sort_unstable();
        threads.dedup();

        let reads = stream::iter(threads).map(|id| async move { self.tally_log(&id).await });
        let mut logs = reads.buffered(READ_AT_ONCE);
        while let Some(tallies) = logs.try_next().await? {
            for tally in tallies {
                builder.add(&tally.body);
            }
        }
        Ok(())
    }

    /// Returns all the tallies of a thread, as far as its log can be read.
    pub(super) async fn tally_log(&self, thread: &str) -> Result<Vec<Tally>, Error> {
        check_id(thread)?;
        let mut state = ThreadState::default();
        let folding = async {
            for line in self.inner.backend.read(thread, 0).await? {
                state.apply(&Record::decode(&line)?)?;
            }
            Ok::<(), Error>(())
        };

        match folding.await {
            Ok(()) => Ok(state.tallies(thread, 0)),
            Err(error) if matches!(error.code(), Code::Damaged | Code::NewerFormat) => {
                Ok(state.tallies_of_unreadable_log(thread))
            }
            Err(error) => Err(error),
        }
    }
}

impl ReportQuery {
    fn validate(&self) -> Result<(), Error> {
        if self.limit.is_some_and(|limit| limit > MAX_REPORT_LIMIT) {
            let message = format!("`limit` is more than {MAX_REPORT_LIMIT}");
            let hint = "ask for fewer conversations";
            return Err(Error::new(Code::InvalidInput, message, hint));
        }
        if let Some(team) = &self.team
            && team.contains(char::is_control)
        {
            let message = "`team` has a control character";
            let hint = "give the team's name as its file has it";
            return Err(Error::new(Code::InvalidInput, message, hint));
        }
        Ok(())
    }
}

/// `WrittenThreads` stands in for the list of a backend that has none.
pub(super) struct WrittenThreads {
    /// The team that last wrote to each thread, by the thread's id.
    teams: Mutex<LruCache<Name, Option<Name>>>,
}

impl WrittenThreads {
    pub(super) fn new() -> Self {
        Self {
            teams: Mutex::new(LruCache::unbounded()),
        }
    }

    pub(super) fn insert(&self, thread: &Name, team: Option<&Name>) {
        let mut teams = self.teams.lock();
        teams.put(thread.clone(), team.cloned());
        if teams.len() > MAX_WRITTEN_THREADS {
            teams.pop_lru();
        }
    }

    pub(super) fn remove(&self, thread: &str) {
        self.teams.lock().pop(thread);
    }

    fn of_team(&self, wanted: Option<&Name>) -> Vec<Name> {
        let teams = self.teams.lock();
        let is_wanted = |team: &Option<Name>| wanted.is_none() || team.as_ref() == wanted;
        let threads = teams.iter().filter(|(_, team)| is_wanted(team));
        threads.map(|(id, _)| id.clone()).collect()
    }
}
