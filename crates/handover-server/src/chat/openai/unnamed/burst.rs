//! Keeps a burst in one thread: messages that a user sends before the earlier ones are answered.
//!
//! A thread's end is free only once its client has an answer or has left, and it is known by the
//! answers in their order. Neither holds in a burst. So each request that names its user also
//! leaves a turn, which is free at once and is known by the user's messages alone. Whoever goes on
//! after that request must claim its turn. Other requests leave none, since they may be strangers'.

use std::time::Duration;

use handover::{Error, Store};
use tokio::time::{Instant, sleep};

use super::claim::{CANDIDATES, CLAIM_TIME, POLL_INTERVAL, keep_if_current};
use super::marks::{Kind, Mark, Search, Version};
use super::seat::ClaimedEnd;
use super::versions::is_at_work;
use crate::chat::openai::Chat;
use crate::chat::openai::digests::Digests;
use crate::chat::runs::ThreadRuns;

/// How long a message looks for the request before it, which it may have overtaken on the way.
pub(super) const OVERTAKING_TIME: Duration = Duration::from_millis(300);

/// How long a message waits for the one before it to be stored.
const MAX_WAIT: Duration = Duration::from_secs(60);

/// Returns whether a chat's previous message came in a request of its own, which a burst can follow.
pub(in crate::chat::openai) async fn follows_request(
    store: &Store,
    chat: &Chat,
) -> Result<bool, Error> {
    match search_previous_turn(&chat.digests) {
        Some(search) => Ok(!search.find(store).await?.is_empty()),
        None => Ok(false),
    }
}

/// Claims the turn after the previous message, if its client still waits for the answer.
pub(super) async fn claim_after_open_request(
    store: &Store,
    digests: &Digests,
) -> Result<Option<ClaimedEnd>, Error> {
    let Some(search) = Search::of_previous(Kind::End, digests, CANDIDATES) else {
        return Ok(None);
    };
    // Of equal requests the oldest is at work, and the others wait for it.
    for mark in search.find(store).await?.into_iter().rev() {
        if mark.is_held
            && let Some(end) = claim_turn(store, mark).await?
        {
            return Ok(Some(end));
        }
    }
    Ok(None)
}

/// Claims the turn after a message of a burst, wherever the client has put the burst's answers.
pub(super) async fn claim_after_burst(
    store: &Store,
    digests: &Digests,
) -> Result<Option<ClaimedEnd>, Error> {
    let Some(search) = search_previous_turn(digests) else {
        return Ok(None);
    };
    match search.find(store).await?.pop() {
        Some(mark) if mark.is_in_burst => claim_turn(store, mark).await,
        _ => Ok(None),
    }
}

fn search_previous_turn(digests: &Digests) -> Option<Search> {
    let questions = digests.previous_questions.as_ref()?;
    Some(Search::new(Kind::Turn, questions, 1))
}

async fn claim_turn(store: &Store, mut mark: Mark) -> Result<Option<ClaimedEnd>, Error> {
    mark.id = mark.version.turn_id();
    if store.claim_memo(&mark.id, CLAIM_TIME).await? && keep_if_current(store, &mark).await? {
        return Ok(Some(ClaimedEnd { mark, digest: None }));
    }
    Ok(None)
}

/// Claims the turn that goes with a claimed end, or else gives that end up.
pub(super) async fn add_turn(store: &Store, end: ClaimedEnd) -> Result<Option<ClaimedEnd>, Error> {
    let turn = end.mark.version.turn_id();
    if !end.mark.has_turn() || store.claim_memo(&turn, CLAIM_TIME).await? {
        return Ok(Some(end));
    }
    store.hold_memo(&end.mark.id, Duration::ZERO).await?;
    Ok(None)
}

/// Waits until the thread has an earlier request's message, so that a burst keeps its order.
///
/// Returns false if that request was withdrawn, and its message will never come.
pub(super) async fn wait_for_message(store: &Store, earlier: &Mark) -> Result<bool, Error> {
    let (Some(request), None) = (&earlier.request, earlier.status) else {
        return Ok(true);
    };
    let version = &earlier.version;
    let open = Search::new(Kind::End, request, 1).in_thread(&version.thread);
    let answered = Search::new(Kind::Asked, request, 1).in_thread(&version.thread);

    let deadline = Instant::now() + MAX_WAIT;
    while !is_stored(store, version).await? && Instant::now() < deadline {
        let Some(mark) = open.find(store).await?.pop() else {
            return Ok(!answered.find(store).await?.is_empty());
        };
        if !mark.is_held && !is_at_work(store, version).await? {
            break;
        }
        sleep(POLL_INTERVAL).await;
    }
    Ok(true)
}

async fn is_stored(store: &Store, version: &Version) -> Result<bool, Error> {
    let runs = ThreadRuns::read_with_queue(store, &version.thread).await?;
    Ok(runs.with_key(&version.key).is_some() || runs.is_queued(&version.key))
}
