//! Chooses and counts the messages of a replay, and then has them tried.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use futures_util::{FutureExt, StreamExt, TryStreamExt, stream};
use handover_core::{Code, Entry, Error, Name, Timestamp};
use serde::Serialize;

use super::trial::Trials;
use super::{Differences, Replay};
use crate::plumbing::clock::now;
use crate::plumbing::terminal::printable;
use crate::router::progress_bar;
use crate::run::trace::count;
use crate::store::Listing;
use crate::testing::recording::Recording;

/// The most threads that are listed at a time.
const PAGE_SIZE: usize = 1000;

/// A `Plan` says what a replay is going to try.
#[derive(Serialize)]
#[non_exhaustive]
#[must_use = "a plan tries nothing until it is run"]
pub struct Plan {
    /// The number of messages.
    pub messages: usize,
    /// The number of threads that they are in.
    pub threads: usize,
    /// The number of messages that are left out, because their text or their answer is not stored.
    pub skipped: usize,
    /// The number of threads that are left out, because they are another team's.
    pub other_threads: usize,
    /// Why each thread that cannot be read is left out.
    pub unreadable: Vec<Error>,
    #[serde(skip)]
    chosen: Vec<ChosenThread>,
    #[serde(skip)]
    replay: Replay,
}

/// The part of a thread that is to be tried. The thread itself is read again when its time comes.
pub(super) struct ChosenThread {
    pub id: Name,
    /// The length of the log when it was counted. What is added later is not tried.
    pub records: usize,
    /// The turns of each trial: a message, and the confirmations and decisions that followed it.
    pub trials: Vec<Range<usize>>,
}

/// A thread in a listing, and the team that wrote to it last. An imported one has none.
struct Listed {
    id: Name,
    team: Option<Name>,
}

impl Plan {
    pub(super) async fn make(replay: Replay) -> Result<Self, Error> {
        let cutoff = replay.since.map_or(0, |since| since.resolve(now()));
        let mut plan = Self {
            messages: 0,
            threads: 0,
            skipped: 0,
            other_threads: 0,
            unreadable: Vec::new(),
            chosen: Vec::new(),
            replay,
        };

        if plan.replay.threads.is_empty() {
            plan.add_listed_threads(cutoff).await?;
        }
        for id in plan.replay.threads.clone() {
            // This fails if there is no such thread.
            plan.replay.store.snapshot(&id).await?;
            let recording = plan.read(&id).await?;
            plan.add(id, &recording, cutoff);
        }

        if plan.messages == 0 {
            let message = format!("there are no messages to replay{}", plan.omissions());
            let hint = "check which store you use, the age that you ask for, and the team's name";
            return Err(Error::new(Code::WrongState, message, hint));
        }
        Ok(plan)
    }

    async fn add_listed_threads(&mut self, cutoff: Timestamp) -> Result<(), Error> {
        let mut listed = self.list(cutoff).await?;
        let total = listed.len();
        let own_name = Some(self.replay.team.name().clone());
        if self.replay.recorded_by.is_some() {
            listed.retain(|thread| thread.team == self.replay.recorded_by);
        } else if listed.iter().any(|thread| thread.team == own_name) {
            listed.retain(|thread| thread.team.is_none() || thread.team == own_name);
        }
        self.other_threads = total - listed.len();

        let bar = progress_bar(listed.len() as u64, "counting", "{pos}/{len}");
        for Listed { id, team } in listed {
            if self.messages >= self.replay.limit {
                break;
            }
            let is_named = team == own_name || self.replay.recorded_by.is_some();
            match self.read(&id).await {
                Ok(recording) if is_named || self.began_with_our_agent(&recording) => {
                    self.add(id, &recording, cutoff);
                }
                Ok(_) => self.other_threads += 1,
                Err(error) if matches!(error.code(), Code::Damaged | Code::NewerFormat) => {
                    self.unreadable.push(error);
                }
                Err(error) => return Err(error),
            }
            bar.inc(1);
        }
        Ok(())
    }

    /// Returns the threads that have changed since the cutoff, the latest first.
    async fn list(&self, cutoff: Timestamp) -> Result<Vec<Listed>, Error> {
        let mut listing = Listing {
            limit: Some(PAGE_SIZE),
            ..Listing::default()
        };
        let mut listed = Vec::new();
        loop {
            let mut page = self.replay.store.page(&listing).await?;
            page.retain(|thread| thread.updated >= cutoff);
            let is_last_page = page.len() < PAGE_SIZE;
            listing.after = page.last().map(|thread| thread.cursor());

            listed.extend(page.into_iter().map(|thread| Listed {
                id: thread.id,
                team: thread.summary.team.filter(|name| !name.is_empty()),
            }));
            if is_last_page {
                return Ok(listed);
            }
        }
    }

    /// Reads a thread without its large files, which only a trial needs.
    async fn read(&self, id: &Name) -> Result<Recording, Error> {
        let log = self.replay.store.read_log(id, 0).await?;
        Recording::of(log.records).map_err(|error| error.within(format_args!("`{id}`")))
    }

    /// A thread that has had no run has not begun with any other agent either.
    fn began_with_our_agent(&self, recording: &Recording) -> bool {
        let first_agent = recording
            .log()
            .iter()
            .find_map(|record| match &record.entry {
                Entry::RunStarted(start) => Some(&start.agent),
                _ => None,
            });
        first_agent.is_none_or(|agent| self.replay.team.present_id(agent).is_some())
    }

    /// Adds a thread's messages, the latest first as far as the limit goes.
    fn add(&mut self, id: Name, recording: &Recording, cutoff: Timestamp) {
        let mut trials = Vec::new();
        let mut end = recording.turns.len();
        for (start, turn) in recording.turns.iter().enumerate().rev() {
            // A "yes" on its own would inherit what the old guardrails said of the call.
            if !turn.is_new_request {
                continue;
            }
            if turn.at < cutoff || self.messages >= self.replay.limit {
                break;
            }

            let messages = recording.messages_in(start..end);
            if turn.lacks_message() || turn.lacks_answer() {
                self.skipped += messages;
            } else {
                self.messages += messages;
                trials.push(start..end);
            }
            end = start;
        }

        if !trials.is_empty() {
            trials.reverse();
            self.threads += 1;
            self.chosen.push(ChosenThread {
                id,
                records: recording.log().len(),
                trials,
            });
        }
    }

    /// Tries the messages, with a progress bar if standard error is a terminal.
    ///
    /// # Errors
    ///
    /// Fails if the store cannot be read, or if a model's key is missing or refused.
    pub async fn run(self) -> Result<Differences, Error> {
        let mut differences = Differences::new(self.messages);
        let cancel = self.replay.cancel.clone();
        match cancel
            .run_until_cancelled(self.run_into(&mut differences))
            .await
        {
            Some(result) => result?,
            None => differences.interrupted = true,
        }
        differences.sort();
        Ok(differences)
    }

    async fn run_into(self, differences: &mut Differences) -> Result<(), Error> {
        let replay = Arc::new(self.replay);
        replay.team.prepare().await;

        // A thread is in memory only while some of its messages are under way.
        let bar = progress_bar(self.messages as u64, "replaying", "{pos}/{len}");
        let mut results = stream::iter(self.chosen)
            .then(|thread| Trials::read(Arc::clone(&replay), thread).boxed())
            .map_ok(|trials| stream::iter(trials).map(Ok))
            .try_flatten()
            .try_buffer_unordered(replay.concurrency)
            .boxed();

        while let Some(tried) = results.try_next().await? {
            bar.inc(tried.messages as u64);
            differences.add(tried);
            // Scripted models never wait, and would keep a signal from being noticed.
            tokio::task::yield_now().await;
        }
        Ok(())
    }

    fn omissions(&self) -> String {
        let mut lines = Vec::new();
        if self.skipped > 0 {
            let messages = count(self.skipped, "message");
            lines.push(format!("{messages} with no stored text or no answer"));
        }
        if self.other_threads > 0 {
            let threads = count(self.other_threads, "thread");
            lines.push(format!("{threads} of other teams"));
        }
        for error in &self.unreadable {
            lines.push(error.message().replace('\n', " "));
        }
        let lines = lines.iter().map(|line| format!("\n  left out: {line}"));
        lines.collect()
    }
}

impl fmt::Display for Plan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let messages = count(self.messages, "message");
        let threads = count(self.threads, "thread");
        let omissions = self.omissions();
        write!(
            f,
            "{messages} to try, in {threads}{}",
            printable(&omissions)
        )
    }
}
