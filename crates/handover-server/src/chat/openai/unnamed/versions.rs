//! The earlier versions of a message that is regenerated or edited, and what they did.

use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};
use handover::{Effects, Error, Outcome, Status, Store, Timestamp};
use tokio::time::{Instant, sleep, timeout};

use super::marks::{Kind, Mark, Search, Version};
use super::presence::HOLD_TIME;
use crate::chat::openai::Chat;
use crate::chat::openai::digests::{Digest, Digests};
use crate::chat::runs::ThreadRuns;
use crate::clock::unix_millis;
use crate::state::ServerState;

/// How many of the newest versions of each kind are looked up.
const NEWEST: usize = 4;

/// The most versions whose calls one run is kept from repeating.
const MAX_VERSIONS: usize = 16;

/// How long a request waits for an equal one that is at work, unless it says that it is a retry.
const MAX_WAIT: Duration = Duration::from_secs(30);

/// How long a message that is not in its thread yet is taken to be at its guardrails.
const CHECK_MILLIS: Timestamp = 10_000;

/// The pauses between the looks at another request. They double up to a limit, and never run out.
const PAUSES: ExponentialBuilder = ExponentialBuilder::new()
    .with_min_delay(Duration::from_millis(10))
    .with_max_delay(Duration::from_millis(500))
    .without_max_times();

/// The runs that have had a request's message, or another one in its place.
#[derive(Default)]
pub(super) struct Versions {
    /// The runs of equal requests.
    equal: Vec<Mark>,
    /// The runs that came next after the same history.
    pub siblings: Vec<Mark>,
    /// The runs of the previous message, if the history has their answer or none.
    pub parents: Vec<Mark>,
    /// The runs of the previous message, if the history has another answer than theirs.
    misquoted: Vec<Mark>,
    /// Whether no thread ends with the request's history, which shows that its client has gone
    /// back. Otherwise the other versions may well be strangers'.
    has_gone_back: bool,
    /// Whether another message after the same history would count as an edit of this one.
    pub can_be_edited: bool,
}

impl Versions {
    /// Looks the versions up, for the request that has the mark `own`.
    pub async fn find(
        state: &ServerState,
        chat: &Chat,
        digests: &Digests,
        own: &Mark,
    ) -> Result<Self, Error> {
        let store = &state.store;
        let has_gone_back = !digests.is_first_message() && !own.continues_thread;
        let mut versions = Self {
            has_gone_back,
            equal: equal_requests(store, chat, &digests.request, own, has_gone_back).await?,
            // Without a user's name, nothing tells an edited first message from a stranger's.
            can_be_edited: chat.names_user || !digests.is_first_message(),
            ..Self::default()
        };

        if has_gone_back || chat.names_user {
            let search = Search::new(Kind::Next, &digests.history, NEWEST);
            versions.siblings = search.find(store).await?;
            versions.siblings.retain(|mark| mark.version != own.version);

            let waiting = wait_for_given_up_runs(state, &versions.siblings);
            if let Ok(result) = timeout(MAX_WAIT, waiting).await {
                result?;
            }
        }
        if has_gone_back {
            let marks = previous_requests(store, digests).await?.into_iter();
            (versions.parents, versions.misquoted) =
                marks.partition(|mark| mark.is_followed_by(digests));
            versions.misquoted.retain(|mark| mark.version.is_recent());
        } else {
            versions.equal.retain(|mark| mark.version.is_recent());
            versions.siblings.retain(|mark| mark.version.is_recent());
            for mark in versions.equal.iter_mut().chain(&mut versions.siblings) {
                mark.earlier.retain(Version::is_recent);
            }
        }
        Ok(versions)
    }

    /// Returns the outcome of a thread in which an equal request still waits for an approval.
    pub async fn awaited_approval(&self, store: &Store) -> Result<Option<Outcome>, Error> {
        for mark in &self.equal {
            if mark.status != Some(Status::Suspended) {
                continue;
            }
            let runs = ThreadRuns::read_with_queue(store, &mark.version.thread).await?;
            if let Some(outcome) = runs.approval_awaited_by(&mark.version.key) {
                return Ok(Some(outcome));
            }
        }
        Ok(None)
    }

    /// Returns the mark of an equal request whose message joined a run, or confirmed its calls.
    pub async fn equal_that_joined(&self, store: &Store) -> Result<Option<Mark>, Error> {
        for mark in &self.equal {
            let runs = ThreadRuns::read(store, &mark.version.thread).await?;
            if runs.has_joined(&mark.version.key) {
                return Ok(Some(mark.clone()));
            }
        }
        Ok(None)
    }

    /// Returns the versions that had effects, each with its effects.
    pub async fn effects(&self, store: &Store) -> Result<Vec<(Version, Effects)>, Error> {
        let mut found = Vec::new();
        for version in self.candidates() {
            let runs = ThreadRuns::read(store, &version.thread).await?;
            // A client that goes back gives up the later messages too. A stranger's are not its own.
            let effects = if self.has_gone_back {
                runs.effects_since(&version.key)
            } else {
                runs.effects_of(&version.key)
            };
            if !effects.is_empty() {
                found.push((version, effects));
            }
        }
        Ok(found)
    }

    /// Returns the versions that may have had effects.
    pub fn candidates(&self) -> Vec<Version> {
        let mut all = Vec::new();
        for mark in self.equal.iter().chain(&self.siblings) {
            all.extend(mark.earlier.iter().cloned());
            if self.has_gone_back || !mark.is_only_talk {
                all.push(mark.version.clone());
            }
        }
        // A copy denies the calls that wait for approval, and a new thread knows of no call at all.
        let is_waiting = |mark: &&Mark| matches!(mark.status, None | Some(Status::Suspended));
        let waiting_parents = self.parents.iter().filter(is_waiting);
        for mark in waiting_parents.chain(&self.misquoted) {
            all.push(mark.version.clone());
        }

        let mut distinct = Vec::new();
        for version in all {
            if distinct.len() < MAX_VERSIONS && !distinct.contains(&version) {
                distinct.push(version);
            }
        }
        distinct
    }
}

/// Returns the marks of the runs that had the user's previous message.
async fn previous_requests(store: &Store, digests: &Digests) -> Result<Vec<Mark>, Error> {
    let mut kinds = vec![Kind::Asked];
    // An answer that is named by its id may still be on its way to a client.
    if digests.previous_thread.is_some() {
        kinds.insert(0, Kind::End);
    }

    let mut marks = Vec::new();
    for kind in kinds {
        if let Some(search) = Search::of_previous(kind, digests, NEWEST) {
            marks.extend(search.find(store).await?);
        }
    }
    Ok(marks)
}

/// Returns the newest of the other requests with this digest, answered or not.
///
/// What a run will do is known only once it has ended, so this may first wait for the oldest.
async fn equal_requests(
    store: &Store,
    chat: &Chat,
    request: &Digest,
    own: &Mark,
    has_gone_back: bool,
) -> Result<Vec<Mark>, Error> {
    let unanswered = Search::new(Kind::End, request, MAX_VERSIONS).oldest_first();
    let answered = Search::new(Kind::Asked, request, NEWEST);

    // A request moves from the first kind to the second, so in this order none is missed.
    let open = unanswered.find(store).await?;
    let mut marks = answered.find(store).await?;

    // A common message has a recent answer to go by, and its senders need not wait for each other.
    let has_recent_answer = marks.iter().any(|mark| mark.version.is_recent());
    let may_be_strangers = !chat.is_retry && !chat.names_user && !has_gone_back;
    if let Some(oldest) = open.iter().find(|mark| mark.version.is_recent())
        && oldest.version != own.version
        && !(may_be_strangers && has_recent_answer)
    {
        let wait = wait_for_end(store, request, &oldest.version);
        if chat.is_retry {
            wait.await?;
        } else if let Ok(result) = timeout(MAX_WAIT, wait).await {
            result?;
        }
        marks = answered.find(store).await?;
    }

    marks.extend(open.into_iter().take(NEWEST));
    marks.retain(|mark| mark.version != own.version);
    Ok(marks)
}

/// Waits until a request has its answer, or has neither a client nor a run at work.
async fn wait_for_end(store: &Store, request: &Digest, version: &Version) -> Result<(), Error> {
    let search = Search::new(Kind::End, request, 1).in_thread(&version.thread);
    for pause in PAUSES.build() {
        let Some(mark) = search.find(store).await?.pop() else {
            break;
        };
        if !mark.is_held && !ThreadRuns::read(store, &version.thread).await?.is_running() {
            break;
        }
        sleep(pause).await;
    }
    Ok(())
}

/// Waits for the runs whose clients have left, as a user does who stops an answer to edit.
///
/// Such a run goes on, and what it will do is known only once it has ended.
async fn wait_for_given_up_runs(state: &ServerState, marks: &[Mark]) -> Result<(), Error> {
    // A hold by another server proves nothing until it has lasted longer than a dead server's could.
    let doubt_ends = Instant::now() + HOLD_TIME;

    for Mark { version, .. } in marks.iter().filter(|mark| mark.version.is_recent()) {
        let mark_id = version.mark_id("request");
        for pause in PAUSES.build() {
            if state.chats.is_connected(&mark_id) || !is_at_work(&state.store, version).await? {
                break;
            }

            // A claim for no time changes nothing, and succeeds only if no client holds the mark.
            let has_left = state.store.claim_memo(&mark_id, Duration::ZERO).await?;
            if !has_left && Instant::now() > doubt_ends {
                break;
            }
            sleep(pause).await;
        }
    }
    Ok(())
}

pub(super) async fn is_at_work(store: &Store, version: &Version) -> Result<bool, Error> {
    let runs = ThreadRuns::read_with_queue(store, &version.thread).await?;
    if let Some(run) = runs.with_key(&version.key) {
        return Ok(run.status == Status::Running);
    }
    if runs.is_queued(&version.key) {
        return Ok(runs.is_running());
    }
    let has_been_turned_away = runs.all().last().is_some_and(|run| run.key.is_none());
    Ok(!has_been_turned_away && unix_millis() < version.sent_at + CHECK_MILLIS)
}
