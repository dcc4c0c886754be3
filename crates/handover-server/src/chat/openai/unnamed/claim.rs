//! Claims a seat for a request: that of a client which has left, a thread's end, or a new thread.

use std::sync::Arc;
use std::time::Duration;

use handover::{Error, Name, Status, Store};
use tokio::time::{Instant, sleep};

use super::marks::{Kind, Mark, Search, Version};
use super::presence::HOLD_TIME;
use super::seat::{ClaimedEnd, Seat};
use super::{THREAD_PREFIX, burst};
use crate::chat::openai::Chat;
use crate::chat::openai::digests::{Digest, Digests};
use crate::chat::runs::ThreadRuns;
use crate::clock::unix_millis;
use crate::extract::ApiRequest;
use crate::state::ServerState;

/// What the idempotency keys of these runs begin with.
const KEY_PREFIX: &str = "chat:";

/// How many marks of one conversation a request looks at in one go.
pub(super) const CANDIDATES: usize = 8;

/// How long a claim on a thread's end lasts if its server dies before it has taken its seat.
pub(super) const CLAIM_TIME: Duration = Duration::from_secs(60);

/// How often a request looks again at another one that it waits for.
pub(super) const POLL_INTERVAL: Duration = Duration::from_millis(100);

/// Returns the seat from which a request is answered.
pub(super) async fn find_seat(
    request: &ApiRequest,
    chat: &Chat,
    digests: &Digests,
) -> Result<Seat, Error> {
    let state = &request.state;
    let Some(key) = request.idempotency_key()? else {
        return claim_seat(state, chat, digests, &handover::new_id()).await;
    };

    let keyed = digests.request.then(&["key", key]);
    let _turn = state.chats.take_turn(keyed.as_str()).await;
    let search = Search::new(Kind::Keyed, &keyed, 1);
    if let Some(mark) = search.find(&state.store).await?.pop() {
        return Seat::take_over(state, digests, mark).await;
    }

    // Replicas that get the request at the same moment come to the same id for a new thread.
    let mut seat = claim_seat(state, chat, digests, keyed.as_str()).await?;
    seat.add_mark(Kind::Keyed, &keyed).await?;
    Ok(seat)
}

/// Claims a seat. If that is for a new run, the run's key and any new thread are named after `id`.
async fn claim_seat(
    state: &Arc<ServerState>,
    chat: &Chat,
    digests: &Digests,
    id: &str,
) -> Result<Seat, Error> {
    if let Some(mark) = claim_abandoned(state, chat, digests).await? {
        return Seat::take_over(state, digests, mark).await;
    }

    let mut mark = Mark::new(Version {
        thread: format!("{THREAD_PREFIX}{id}").into(),
        key: format!("{KEY_PREFIX}{id}").into(),
        sent_at: unix_millis(),
    });
    let end = if chat.names_user {
        mark.request = Some(digests.request.clone());
        claim_users_end(state, digests).await?
    } else {
        claim_end(state, digests).await?
    };
    if let Some(end) = &end {
        mark.version.thread = end.mark.version.thread.clone();
        mark.continues_thread = true;
        mark.is_in_burst = end.digest.is_none();
    }
    mark.is_in_burst |= digests.lacks_last_answer();
    Seat::take(state, digests, mark, end).await
}

/// Claims an equal request whose client has left, or whose server has died.
async fn claim_abandoned(
    state: &ServerState,
    chat: &Chat,
    digests: &Digests,
) -> Result<Option<Mark>, Error> {
    let request = &digests.request;
    let search = Search::new(Kind::End, request, CANDIDATES);
    let mut marks = search.find(&state.store).await?;
    if chat.is_retry && marks.len() == CANDIDATES {
        // Newer requests may hide the one that this repeats.
        let unheld = Search::new(Kind::End, request, CANDIDATES).unheld();
        marks.extend(unheld.find(&state.store).await?);
    }

    // A hold by another server proves nothing until it has lasted longer than a dead server's could.
    let deadline = Instant::now() + HOLD_TIME + POLL_INTERVAL;
    marks.retain(|mark| mark.version.is_recent() && !state.chats.is_connected(&mark.id));
    let in_doubt: Vec<Name> = marks.iter().map(|mark| mark.id.clone()).collect();

    while !marks.is_empty() {
        for mark in marks {
            if mark.is_held {
                continue;
            }
            if has_failed_and_been_edited(&state.store, &mark, digests).await? {
                return Ok(None);
            }
            if state.store.claim_memo(&mark.id, HOLD_TIME).await? {
                return Ok(Some(mark));
            }
        }
        if Instant::now() >= deadline {
            break;
        }
        sleep(POLL_INTERVAL).await;

        marks = search.find(&state.store).await?;
        marks.retain(|mark| in_doubt.contains(&mark.id) && !state.chats.is_connected(&mark.id));
    }
    Ok(None)
}

/// Returns whether a run has failed, and another message has since come after the same history.
///
/// Such a run must not be resumed, because its thread does not know what that other message did.
async fn has_failed_and_been_edited(
    store: &Store,
    mark: &Mark,
    digests: &Digests,
) -> Result<bool, Error> {
    let search = Search::new(Kind::Next, &digests.history, 1);
    let newest = search.find(store).await?.pop();
    if newest.is_none_or(|newest| newest.version == mark.version) {
        return Ok(false);
    }

    let runs = ThreadRuns::read(store, &mark.version.thread).await?;
    let run = runs.with_key(&mark.version.key);
    Ok(run.is_some_and(|run| run.status == Status::Failed))
}

/// Claims the end of a named user's thread, which may be in the middle of a burst.
async fn claim_users_end(
    state: &ServerState,
    digests: &Digests,
) -> Result<Option<ClaimedEnd>, Error> {
    if digests.is_first_message() {
        return Ok(None);
    }
    let store = &state.store;
    let may_have_overtaken = digests.previous.as_ref() == Some(&digests.history);
    let deadline = Instant::now() + burst::OVERTAKING_TIME;

    loop {
        // An older chat may have begun with the same words, so a request at work comes first.
        if digests.lacks_last_answer()
            && let Some(end) = burst::claim_after_open_request(store, digests).await?
        {
            return Ok(Some(end));
        }
        if let Some(end) = claim_end(state, digests).await? {
            return burst::add_turn(store, end).await;
        }
        // The history may have the part of an answer that has been streamed so far.
        if let Some(end) = burst::claim_after_open_request(store, digests).await? {
            return Ok(Some(end));
        }

        let end = burst::claim_after_burst(store, digests).await?;
        if end.is_some() || !may_have_overtaken || Instant::now() >= deadline {
            return Ok(end);
        }
        sleep(POLL_INTERVAL).await;
    }
}

/// Claims the end of a thread whose conversation is the request's history.
async fn claim_end(state: &ServerState, digests: &Digests) -> Result<Option<ClaimedEnd>, Error> {
    let Some(previous) = &digests.previous else {
        return Ok(None);
    };
    if let Some(end) = claim_end_at(state, &digests.history, None).await? {
        return Ok(Some(end));
    }

    // In place of an answer that never came whole, a client may keep a part of it, or an apology.
    if *previous != digests.history
        && let Some(end) = claim_end_at(state, previous, digests.previous_thread.as_ref()).await?
    {
        return Ok(Some(end));
    }
    claim_end_with_dropped_answer(state, digests).await
}

/// Claims one of the threads that end with a conversation, or only this `thread` if one is given.
async fn claim_end_at(
    state: &ServerState,
    digest: &Digest,
    thread: Option<&Name>,
) -> Result<Option<ClaimedEnd>, Error> {
    while let Some(mark) = claim_any(state, digest, thread).await? {
        if keep_if_current(&state.store, &mark).await? {
            let digest = Some(digest.clone());
            return Ok(Some(ClaimedEnd { mark, digest }));
        }
    }
    Ok(None)
}

/// Claims the newest free mark of a conversation's end.
async fn claim_any(
    state: &ServerState,
    digest: &Digest,
    thread: Option<&Name>,
) -> Result<Option<Mark>, Error> {
    // Without turns, many equal requests would all race for the same few marks, again and again.
    let _turn = state.chats.take_turn(digest.as_str()).await;
    let mut search = Search::new(Kind::End, digest, CANDIDATES).unheld();
    if let Some(thread) = thread {
        search = search.in_thread(thread);
    }
    loop {
        let mut marks = search.find(&state.store).await?;
        marks.retain(|mark| !state.chats.is_connected(&mark.id));
        if marks.is_empty() {
            return Ok(None);
        }
        for mark in marks {
            if state.store.claim_memo(&mark.id, CLAIM_TIME).await? {
                return Ok(Some(mark));
            }
        }
    }
}

/// Claims a thread whose last answer the client does not have as it was first given.
///
/// Some clients drop an answer after `content_filter`, and some know it only by its id.
async fn claim_end_with_dropped_answer(
    state: &ServerState,
    digests: &Digests,
) -> Result<Option<ClaimedEnd>, Error> {
    let Some(search) = Search::of_previous(Kind::Asked, digests, 1) else {
        return Ok(None);
    };
    let Some(mut mark) = search.find(&state.store).await?.pop() else {
        return Ok(None);
    };
    let digest = mark.answered.clone();
    if digest.is_none() {
        return Ok(None);
    }

    mark.id = mark.version.mark_id("answer");
    if mark.is_followed_by(digests)
        && state.store.claim_memo(&mark.id, CLAIM_TIME).await?
        && keep_if_current(&state.store, &mark).await?
    {
        return Ok(Some(ClaimedEnd { mark, digest }));
    }
    Ok(None)
}

/// Returns whether a claimed mark still is its thread's end, and removes it if it is not.
///
/// The thread may have gone on by its id, with messages that must not reach a stranger.
pub(super) async fn keep_if_current(store: &Store, mark: &Mark) -> Result<bool, Error> {
    let runs = ThreadRuns::read_with_queue(store, &mark.version.thread).await?;
    // The mark's own message is missing if the guardrails turned it away behind an unfinished run.
    let has_other_route = match runs.keys().next_back() {
        Some(key) => !key.is_some_and(|key| key.starts_with(KEY_PREFIX)),
        None => false,
    };
    if !has_other_route && !runs.has_message_after(&mark.version.key) {
        return Ok(true);
    }
    store.remove_memo(&mark.id).await?;
    Ok(false)
}
